"""Words and sentences in any script, against ICU, sacremoses and Punkt."""

from functools import cache

import pyarrow as pa
import pytest
import regex
import tiny
from hypothesis import given, settings
from hypothesis import strategies as st
from icu4py.breakers import SentenceBreaker, WordBreaker
from sacremoses import MosesTokenizer

from lc_ray.corpus import letter_case, select
from lc_ray.corpus.phrases import PhraseList
from lc_ray.corpus.prose import sentences_in
from lc_ray.corpus.scripts import AnyScript
from lc_ray.corpus.written import word_spans

splitter = cache(AnyScript)
SOME = settings(derandomize=True, max_examples=200, deadline=None)
AS_ICU_SPLITS = {
    "Persian": "بچه\u200cها به خانه می\u200cروند.",
    "Sinhala": "ශ්\u200dරී ලංකාව ප්\u200dරසිද්ධයි.",
    "Malayalam": "അവന്\u200d വന്നു.",
    "Yoruba": "Ọ̀rọ̀ náà dára, ẹ̀gbọ́n mi.",
    "Russian with stress": "Э́то большо́й за́мок.",
    "Arabic": "ذَهَبَ الوَلَدُ، ودفع ٣٫٥ دينار؟",
    "Hebrew": "צה״ל קנה ג׳יפ בְּרֵאשִׁ֖ית.",
    "Armenian": "Ինչո՞ւ ես եկել։",
    "Korean": "나는 학교에 간다.",
    "Adlam": "𞤀𞤣𞤤𞤢𞤥 𞤆𞤵𞤤𞤢𞤪, 𞤀𞥄𞤣.",
    "Catalan": "El col·legi obre.",
    "soft hyphen": "Die Donau\xadschiffe fahren.",
    "skin tone": "Nice👏🏿👏🏻work",
    "joined emoji": "We 👩🏽\u200d🚀 👨\u200d👩\u200d👧 ❤\ufe0f\u200d🔥 🏳\ufe0f\u200d🌈 went",
    "flags": "Go 🇯🇵🇧🇷🇰🇪 🏴\U000e0067\U000e0062\U000e0077\U000e006c\U000e0073\U000e007f go",
    "keycaps": "Press 1\ufe0f\u20e3 or #\ufe0f\u20e3 now",
    "Chinese": "他在北京大学读书，喜欢音乐。",
    "Han in English": "The sign said 中华人民共和国 in red.",
    "Japanese": "コーヒーを飲みながらiPhoneで新聞を読む。",
    "Thai": "ฉันชอบกินข้าวผัด มาก",
    "Khmer": "ខ្ញុំស្រលាញ់អ្នក។",
    "Burmese": "မြန်မာစာသည်လှသည်။",
}


@pytest.mark.parametrize("language", ["en", "de"])
@pytest.mark.parametrize("kind", AS_ICU_SPLITS)
def test_words_are_those_of_icu(kind, language):
    text = AS_ICU_SPLITS[kind]
    assert splitter(language)(text) == [word for word in WordBreaker(text, "und") if word.strip()]


def test_no_mark_of_any_script_cuts_a_word():
    marks = regex.findall(r"\p{M}", "".join(map(chr, range(0x20000))))
    # Marks of the scripts without spaces are left to ICU's dictionaries.
    marks = [mark for mark in marks if not regex.match(r"[\p{Han}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]", mark)]
    assert [mark for mark in marks if len(splitter("en")(f"ab{mark}cd")) != 1] == []


def test_a_keycap_is_no_part_of_a_word():
    assert splitter("en")("Step1\ufe0f\u20e32\ufe0f\u20e3go") == ["Step", "1\ufe0f\u20e3", "2\ufe0f\u20e3", "go"]


@pytest.mark.parametrize("language", ["en", "fr", "de"])
@pytest.mark.parametrize("apostrophe", "’‘´＇")
def test_apostrophes_split_alike_and_keep_their_spelling(language, apostrophe):
    text = "We'd say l'été of the 1990's isn't the boys' rock'n'roll, O'Neil."
    expected = MosesTokenizer(language).tokenize(text, escape=False)
    assert splitter(language)(text.replace("'", apostrophe)) == [word.replace("'", apostrophe) for word in expected]


def test_a_typographic_quote_stands_alone():
    assert splitter("en")("‘It’s over’") == ["‘", "It", "’s", "over", "’"]


def test_a_clitic_is_a_function_word_with_either_apostrophe():
    vocabulary = pa.table({"word": ["'s", "’s", "’T", "boat"], "count": [1] * 4})
    assert select.eligible(vocabulary, select.Rule(drop_closed_class=True))["word"].to_pylist() == ["boat"]


def test_plain_english_gets_the_words_of_sacremoses():
    library = MosesTokenizer("en")
    texts = [text for text in tiny.SAMPLE if "’" not in text] + ["Wait... “café” costs €5,300.50 — Mr. Ż said…"]
    assert list(map(splitter("en"), texts)) == [library.tokenize(text, escape=False) for text in texts]


ANY_TEXT = st.text(" \n.,'’\"?;aB1é\u0301\u200d\ufe0f\u20e3\x01\xad👍🏽🇨中はก।。」α", max_size=14)


@SOME
@given(ANY_TEXT)
def test_words_are_pieces_of_their_text(text):
    assert word_spans(text, splitter("en")(text)) is not None


@SOME
@given(ANY_TEXT)
def test_sentences_are_at_their_offsets_and_lose_nothing(text):
    found = sentences_in(text, "en")
    assert all(sentence == text[offset : offset + len(sentence)] for offset, sentence in found)
    assert "".join("".join(sentence for _, sentence in found).split()) == "".join(text.split())


@pytest.mark.parametrize(
    "text",
    [
        "वह घर गया। क्या तुम आओगे? हाँ॥ ठीक है।",
        "আমি ভাত খাই। সে যায়।",
        "وہ گھر گیا۔ کیا تم آؤ گے؟ جی ہاں۔",
        "Նա տուն գնաց։ Ինչո՞ւ ես եկել։ Լավ։",
        "ሰላም ነው። እንዴት ነህ፧ ደህና።",
        "他走了。你来吗？好！",
        "ᱟᱢ ᱪᱮᱫ᱾ ᱤᱧ ᱵᱮᱥ᱾",
        "It rained. 他走了。Then we left.",
    ],
)
def test_sentences_are_those_of_icu(text):
    expected = [sentence.strip() for sentence in SentenceBreaker(text, "und")]
    assert len(expected) > 1
    assert [sentence for _, sentence in sentences_in(text, "en")] == expected


@pytest.mark.parametrize(
    "sentences",
    [
        ["Τι κάνεις;", "Είμαι καλά."],
        ["Let x be α; then stop."],
        ["သူလာသည်၊ ငါသွားသည်။", "ကောင်းသည်။"],
        ["Նա գնաց:", "Ես եկա:"],
        ["वह गया |", "मैं आया |"],
        ["डॉ. शर्मा घर पर है.", "वह सो रहा है."],
        ["धर्मक्षेत्रे ॥ १ ॥", "सञ्जय उवाच ।"],
        ["ང་འགྲོ། །", "ཁོ་ཡོང་།"],
        ["他说：“走吧。”", "“好。”"],
        ["「行こう。」と彼は言った。", "円周率は３．１４だ．", "はい。"],
        ["เขาเกิด พ.ศ. 2500 ที่นี่"],
        ["네.", "갑니다."],
        ["Wow‼\ufe0f", "Yes."],
        ['"Why?" she asked.', "I can't.", "Ask Dr. Li or J.K. Rowling... or me."],
        ["« C'est fini. »", "Il part."],
    ],
    ids=lambda sentences: sentences[0][:8],
)
def test_sentences_end_where_their_script_ends_them(sentences):
    assert [sentence for _, sentence in sentences_in(" ".join(sentences), "en")] == sentences


def test_a_line_ends_a_sentence_unless_the_text_is_wrapped():
    assert len(sentences_in("A title\n\nWe went to\nLondon by boat.", "en")) == 2
    assert len(sentences_in("A title\n" + "We went on and on, " * 20 + "and stopped.", "en")) == 2


def test_english_sentences_are_found_as_often_as_punkt_finds_them():
    text = " ".join(tiny.SAMPLE)
    ours, punkts = ({sentence for _, sentence in sentences_in(text, "en", name)} for name in ("unicode", "simple"))
    assert len(ours & set(tiny.SAMPLE)) >= len(punkts & set(tiny.SAMPLE)) > len(tiny.SAMPLE) / 2


def test_a_phrase_is_found_among_words_from_a_dictionary():
    words = splitter("en")("ฉันรักภาษาไทยมาก")
    found = PhraseList(["ภาษาไทย"], ignore_case=True).find(pa.array([words]))
    assert found.length.tolist() == [2]


@pytest.mark.parametrize(("language", "small"), [("tr", "ırmak izmir"), ("az", "ırmak izmir"), ("en", "irmak izmir")])
def test_small_letters_are_those_of_the_language(language, small):
    assert letter_case.lowered("IRMAK İZMİR", language) == small
    assert letter_case.folded("IRMAK İZMİR", language) == small
    assert letter_case.all_lowered(pa.array(["IRMAK İZMİR"]), language).to_pylist() == [small]


def test_without_a_language_every_case_of_a_word_is_alike():
    spellings = ["IŞIK İÇİN", "ışık için", "Işık İçin"]
    in_arrow = letter_case.all_loosely_lowered(pa.array(spellings)).to_pylist()
    assert {*map(letter_case.loosely_folded, spellings), *in_arrow} == {"işik için"}

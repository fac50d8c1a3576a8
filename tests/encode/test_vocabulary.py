"""Which words are whole entries of a model's vocabulary."""

import pyarrow as pa
import pytest
import tiny
import transformers as hf
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from lc_ray.encode.model import find
from lc_ray.encode.vocabulary import Vocabulary, load_vocabulary

PRIVATE = ["ann.lee@example.org", "MRN-4471902", "Zzyzxowski", "of the", "We saw the harbour .", "the" * 5000]
UNREADABLE = ["", " ", "☃", "the☃", "th\u200be", "[UNK]", "[MASK]", "<unk>", "<s>", "##ing", "▁the"]
TOKENIZERS = {
    "wordpiece": tiny.wordpiece,
    "byte-level": lambda: tiny.byte_level(framed=True),
    "sentencepiece": tiny.sentencepiece,
}


@pytest.mark.parametrize("kind", TOKENIZERS)
def test_only_a_word_that_one_entry_spells_is_held(kind):
    vocabulary = Vocabulary(TOKENIZERS[kind]())
    assert vocabulary.among(["the", *PRIVATE, ",", *UNREADABLE, "a", "the"]) == ["the", ",", "a", "the"]


def test_a_piece_that_only_continues_a_word_is_not_held():
    assert Vocabulary(tiny.wordpiece()).among(["ing", "ed"]) == []


def test_an_uncased_entry_stands_for_its_usual_spellings_and_no_others():
    backend = Tokenizer(models.WordPiece({"[UNK]": 0, "the": 1, "paris": 2}, unk_token="[UNK]"))
    backend.normalizer = normalizers.BertNormalizer(lowercase=True)
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    vocabulary = Vocabulary(hf.PreTrainedTokenizerFast(tokenizer_object=backend, unk_token="[UNK]"))
    words = ["paris", "Paris", "PARIS", "pArIs", "París", "Pa\u200bris", "Rome"]
    assert vocabulary.among(words) == ["paris", "Paris", "PARIS"]


def test_a_stored_model_gives_its_vocabulary_for_a_column_of_words(model_dir):
    vocabulary = load_vocabulary(find(model_dir))
    assert vocabulary.holds(pa.chunked_array([["the", None], ["THE"]])).tolist() == [True, False, False]
    assert vocabulary.holds([]).tolist() == []


@pytest.mark.models
@pytest.mark.parametrize("name", ["google/bert_uncased_L-2_H-128_A-2", "distilbert/distilgpt2", "google-t5/t5-small"])
def test_published_vocabularies(name):
    public = ["the", "The", "Monday", "Paris", ",", "a"]
    assert load_vocabulary(find(name)).among([*public, *PRIVATE, *UNREADABLE]) == public

"""A corpus of several languages: its sample, its words, its tags, and the concepts that the languages share."""

import json

import numpy as np
import pandas as pd
import pytest
import tiny

import lc_ray
from lc_ray import InputError, MissingPartError
from lc_ray.align.languages import kinds_of_concepts
from lc_ray.corpus.languages import code_of, equal_shares, language_in_name
from lc_ray.run.outdated import outdated_notes
from lc_ray.run.stored import open_finished

ENGLISH = tiny.SAMPLE[:60]
GERMAN = [f"Er sagte, dass die {noun} am {day}. Mai kommen." for noun in ("Kinder", "Hunde") for day in range(1, 11)]
SMALL = {"layers": [0, 2], "k": 12, "keep_all": True}


def two_files(folder, names=("en.txt", "news.de.txt")):
    for name, lines in zip(names, (ENGLISH, GERMAN), strict=True):
        (folder / name).write_text("\n".join(lines))
    return [folder / name for name in names]


def one_table(folder):
    rows = [(text, ["en", "English ", "", "en-US"][number % 4]) for number, text in enumerate(ENGLISH)]
    rows += [(text, ["DE", "deu_Latn", "german"][number % 3]) for number, text in enumerate(GERMAN)]
    pd.DataFrame(rows, columns=["text", "Language"]).to_csv(folder / "both.csv", index=False)
    return folder / "both.csv"


def test_a_language_is_known_by_any_of_its_names():
    assert {code_of(name) for name in ("zh", "zh-Hans", "zho", "chi", "cmn_Hans", "Chinese")} == {"zh"}
    assert code_of("python") is None
    named = [
        "a/de.txt",
        "news.de.gz",
        "de_pud-ud-test.conllu",
        "German_news.txt",
        "train.txt",
        "en-de.txt",
        "de/dev.txt",
    ]
    assert [language_in_name(name) for name in named] == ["de"] * 4 + [None] * 3


def test_a_small_language_leaves_its_share_to_the_others():
    assert equal_shares({"en": 900, "de": 500, "th": 10}, 100) == {"th": 10, "de": 45, "en": 45}


@pytest.mark.parametrize("make", [two_files, one_table])
def test_the_sample_is_balanced_and_each_language_is_split_and_tagged_as_itself(make, discover, tmp_path):
    run = discover(make(tmp_path), sample=30, **SMALL)
    sentences = run.sentences().to_pandas()
    assert sentences["language code"].value_counts().to_dict() == {"en": 15, "de": 15}
    alone = discover(GERMAN, tmp_path / "alone", language="de", sample=15, **SMALL).sentences().to_pandas()
    german = sentences[sentences["language code"] == "de"]
    assert [list(words) for words in german["words"]] == [list(words) for words in alone["words"]]

    is_german = sentences["language code"].to_numpy()[run.tokens()["sentence_id"].to_numpy()] == "de"
    blind = discover(sentences["words"].map(list).tolist(), tmp_path / "blind", **SMALL).tags("suffix").to_pandas()
    assert is_german[blind["token_id"]].any()
    assert run.tags("suffix").to_pandas().equals(blind[~is_german[blind["token_id"]]].reset_index(drop=True))
    assert is_german[run.tags("casing")["token_id"].to_numpy()].any()
    assert any("15 sentence(s) aren't in English" in note for note in run.notes)


def test_shared_and_single_concepts_are_those_of_a_plain_count(cli, model_dir, tmp_path):
    command = ["run", *two_files(tmp_path), "-o", tmp_path / "run", "--model", model_dir, "--layers", "0,2", "-k", 40]
    summary = cli(*command, "--json").json
    assert any("--sample 40" in note for note in summary["notes"])
    run = lc_ray.open_run(tmp_path / "run")
    language = run.sentences()["language code"].to_numpy()[run.tokens()["sentence_id"].to_numpy()]
    shares = pd.crosstab(run.concepts(2), language, normalize="index")
    single = shares.max(axis=1) >= 0.9
    shared = ~single & (shares >= 0.6 * pd.Series(language).value_counts(normalize=True)[shares.columns]).all(axis=1)
    found = run.languages().to_pandas().query("layer == 2")
    assert found["kind"].tolist() == np.where(single, "single", np.where(shared, "shared", "mixed")).tolist()
    figures = summary["layers"][1]["languages"]
    assert (figures["single"], figures["shared"]) == (single.sum(), shared.sum())
    assert figures["single"] > figures["single_by_chance"] and figures["shared"] < figures["shared_by_chance"]
    assert "shared by languages" in cli("run", "-o", tmp_path / "run").out


def test_two_equal_languages_share_a_concept_from_thirty_percent_on():
    counts = np.array([[30, 70], [70, 30], [29, 71], [71, 29], [10, 90], [90, 10]])
    assert kinds_of_concepts(counts, 0.9).tolist() == ["shared"] * 2 + ["mixed"] * 2 + ["single"] * 2


def test_languages_can_be_named_or_ignored(discover, tmp_path):
    files = two_files(tmp_path, ("a.txt", "b.txt"))
    with pytest.raises(MissingPartError, match="has one language"):
        discover(files, **SMALL).languages()
    with pytest.raises(InputError, match="a language for each file"):
        discover(files, languages="en")
    assert "occurrences_de" in discover(files, languages=["en", "German"]).languages().column_names
    ignored = discover(one_table(tmp_path), tmp_path / "ignored", languages="none", **SMALL)
    assert "language code" not in ignored.sentences().column_names


def test_a_run_from_before_languages_keeps_its_results(discover, tmp_path):
    tokens = discover(one_table(tmp_path), languages="none", sample=30, **SMALL).tokens()
    manifest = json.loads((tmp_path / "run/manifest.json").read_text())
    del manifest["current"]["settings"]["languages"]
    (tmp_path / "run/manifest.json").write_text(json.dumps(manifest))
    again = discover(None)
    assert again.tokens().equals(tokens) and any("--languages auto" in note for note in again.notes)


EVERY_WORD = {"layers": [0], "k": 2, "keep_all": True, "tagset": "casing"}


def test_text_without_spaces_gets_words_with_no_flag(discover, tmp_path):
    texts = ["我们今天在大学学习。", "私は東京の大学で勉強します。", "ฉันรักภาษาไทยและอาหารไทยมาก"]
    run = discover(texts, **EVERY_WORD)
    chinese, japanese, thai = words = run.sentences()["words"].to_pylist()
    assert chinese == ["我们", "今天", "在", "大学", "学习", "。"]
    assert "東京" in japanese
    assert "ภาษา" in thai
    assert not any("--word-splitter" in note for note in run.notes)
    assert any("--word-splitter unicode" in note for note in discover(None, word_splitter="simple").notes)
    assert discover(None, word_splitter="icu", language="zh").sentences()["words"].to_pylist() == words


def test_a_stored_run_keeps_its_words_and_its_sentences(discover, tmp_path):
    corpus = tmp_path / "a.txt"
    corpus.write_text("नदी बहती है। I don’t row. नाव जाती है।")
    stored = discover(corpus, split_sentences=True, word_splitter="simple", **EVERY_WORD).sentences()
    assert len(stored) == 2
    assert "’" in stored["words"][0].as_py()
    manifest = json.loads((tmp_path / "run/manifest.json").read_text())
    del manifest["current"]["settings"]["word_splitter"]
    (tmp_path / "run/manifest.json").write_text(json.dumps(manifest))
    assert discover(corpus).sentences().equals(stored)
    with pytest.raises(InputError, match="Name the corpus again"):
        discover(None, word_splitter="unicode")
    renewed = discover(corpus, word_splitter="unicode").sentences()["words"].to_pylist()
    assert renewed == [["नदी", "बहती", "है", "।"], ["I", "don", "’t", "row", "."], ["नाव", "जाती", "है", "।"]]


def test_lists_ignore_case_as_each_sentences_language_does(discover, tmp_path):
    rows = [("tr", "ILIK SU var"), ("tr", "İlik su değil"), ("az", "Ilık su"), ("en", "ILIK SU here")]
    corpus = tmp_path / "a.jsonl"
    corpus.write_text("\n".join(json.dumps({"text": text, "lang": code}) for code, text in rows))
    (tmp_path / "phrases.txt").write_text("ılık su\n")
    (tmp_path / "words.tsv").write_text("word\tcategory\nılık\twarm\nİlik\tmarrow\n")
    (tmp_path / "prefixes.txt").write_text("ıl\n")
    tagsets = [f"kind={tmp_path / 'words.tsv'}", f"prefix={tmp_path / 'prefixes.txt'}"]
    run = discover(corpus, **EVERY_WORD | {"tagset": tagsets}, unit="phrase", phrases=str(tmp_path / "phrases.txt"))
    tokens = run.tokens().to_pylist()
    assert [(row["sentence_id"], row["word"]) for row in tokens if row["length"] > 1] == [
        (0, "ILIK SU"),
        (2, "Ilık su"),
    ]

    def of_words(tagset):
        tagged = [(tokens[row["token_id"]], row["tag"]) for row in run.tags(tagset).to_pylist()]
        return [(token["sentence_id"], tag) for token, tag in tagged if token["length"] == 1]

    assert of_words("kind") == [(0, "warm"), (1, "marrow"), (2, "warm"), (3, "marrow")]
    assert of_words("prefix") == [(0, "ıl"), (2, "ıl")]


def test_turkish_phrases_of_the_first_version_are_outdated(discover, tmp_path):
    (tmp_path / "phrases.txt").write_text("ışık hızı\n")
    settings = {"language": "tr", "unit": "phrase", "phrases": str(tmp_path / "phrases.txt")}
    run = discover(["Işık hızı sabittir.", "Bu ışık hızı değil."], **EVERY_WORD, **settings)
    assert len(run.concepts_of("IŞIK", ignore_case=True))
    assert not outdated_notes(open_finished(run.path))
    manifest = json.loads((tmp_path / "run/manifest.json").read_text())
    manifest["current"]["versions"]["lc-ray"] = "0.1.0"
    (tmp_path / "run/manifest.json").write_text(json.dumps(manifest))
    assert "Turkish" in outdated_notes(open_finished(run.path))[0]


@pytest.mark.slow
def test_ray_and_a_bcn_split_each_language_as_the_run_did(discover, shared_ray, tmp_path):
    files = two_files(tmp_path)
    settings = SMALL | {"sample": 30, "layers": [2], "tagset": "suffix"}
    here = discover(files, **settings)
    there = discover(files, tmp_path / "there", engine="ray", workers=1, **settings)
    assert there.tokens().equals(here.tokens()) and there.tags("suffix").equals(here.tags("suffix"))
    assert there.languages().equals(here.languages())
    lc_ray.train_classifier(here, progress=False)
    lc_ray.build_bcn(here, files[1], tmp_path / "bcn", include_training=True, progress=False)
    assert "3." in pd.read_parquet(tmp_path / "bcn/sentences")["words"][2]

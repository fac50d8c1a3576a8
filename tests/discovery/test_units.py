"""Runs of sentences and of phrases, against the model itself and plain loops."""

import json
import math
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import planted
import pyarrow as pa
import pytest
import tiny
import torch

import lc_ray
from lc_ray import InputError
from lc_ray.corpus.phrases import PhraseList, read_phrases, tagged_phrases
from lc_ray.corpus.text import shipped_list
from lc_ray.labels.examples import tasks_for
from lc_ray.run.stored import open_finished

EXACT = {"layers": [2], "k": 4, "store_dtype": "float32"}
CONLL = "New B-LOC\nYork I-LOC\nand O\nParis B-LOC\nRome B-LOC\n\nin O\nNew B-ORG\nYork I-ORG\nTimes I-ORG\n\n"


def states(model, tokenizer, words, layer=2):
    inputs = planted.encoded(tokenizer, words)
    with torch.no_grad():
        return model(**inputs, output_hidden_states=True).hidden_states[layer][0].numpy(), inputs.word_ids()


def phrases_of(run):
    return [row for row in run.tokens().to_pylist() if row["length"] > 1]


@pytest.mark.parametrize(
    ("kind", "asked", "pool"),
    [
        ("bert", {}, lambda x: x[0]),
        ("bert", {"sentence_pooling": "mean"}, lambda x: x.mean(0)),
        ("bert", {"pooling": "last"}, lambda x: x[-1]),
        ("gpt2", {"encode": "words"}, lambda x: x[-1]),
    ],
)
def test_a_sentences_vector_is_what_the_head_reads(tmp_path, kind, asked, pool):
    model, tokenizer = tiny.build(kind)
    sentences = [*tiny.SAMPLE[:10], tiny.SAMPLE[0]]
    run = lc_ray.discover(sentences, tmp_path, model=model, tokenizer=tokenizer, unit="sentence", **EXACT, **asked)
    expected = [pool(states(model, tokenizer, words)[0]) for words in run.sentences()["words"].to_pylist()]
    np.testing.assert_allclose(run.vectors(2), expected, atol=1e-4)
    assert run.tokens()["sentence_id"].to_pylist() == list(range(11))
    assert lc_ray.status(run)["state"] == "complete"


def test_a_long_sentence_is_cut_and_an_unreadable_one_keeps_its_row(discover, bert):
    run = discover([["the", "city"] * 50, ["\u200b"], ["a", "day"]], unit="sentence", **EXACT | {"k": 2})
    expected = [states(*bert, words)[0][0] for words in (["the", "city"] * 31, ["\u200b"], ["a", "day"])]
    np.testing.assert_allclose(run.vectors(2), expected, atol=1e-4)
    assert any("1 sentence(s) exceed" in note for note in run.notes)


def test_a_sentence_transformer_says_how_it_pools(discover, bert, tmp_path):
    folder = Path(planted.saved(bert, tmp_path / "model"))
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text(json.dumps({"pooling_mode_mean_tokens": True}))
    run = discover(["the city", "a day"], model=folder, unit="sentence", layers=[2], k=2, store_dtype="float32")
    np.testing.assert_allclose(run.vectors(2)[0], states(*bert, ["the", "city"])[0].mean(0), atol=1e-4)


def test_concepts_of_sentences_follow_the_class_and_grow_into_a_bcn(tmp_path):
    model = planted.saved(planted.sentiment_model(), tmp_path / "model")
    corpus = planted.write_csv(tmp_path / "reviews.csv", planted.reviews(150))
    run = lc_ray.discover(corpus, tmp_path / "run", model=model, unit="sentence", layers=[0, 2], k=2)
    assert run.summary(0).num_rows == 1  # [CLS] has read nothing yet
    for row in run.summary(2).to_pylist():
        (tag,) = row["tags"]
        assert set(row["name"].split(", ")) == set(planted.GROUPS[tag.removeprefix("label:").lower()])
    (task,) = tasks_for(open_finished(run.path), 2, [0], seed=0)
    assert f"[{task.words[0]}]" in task.sentences[0]
    run.label(2, 0, "SEM:first")

    lc_ray.train_classifier(run)
    new = planted.reviews(20, seed=1)
    lc_ray.build_bcn(run, [text for text, _ in new], tmp_path / "bcn", threshold=0.5, include_training=True)
    instances = pd.read_parquet(tmp_path / "bcn/instances")
    assert instances["word"].tolist() == [text for text, _ in new]
    tags = run.summary(2)["tags"].to_pylist()
    assert [tags[concept] for concept in instances["concept"]] == [[f"label:{label}"] for _, label in new]
    assert run.assign([text for text, _ in new])["concept"].to_pylist() == instances["concept"].tolist()

    lc_ray.export_bcn(tmp_path / "bcn", tmp_path / "export")
    exported = pd.read_parquet(tmp_path / "export/data")
    assert (exported["length"] == exported["words"].map(len)).all()
    assert ((exported["concept"] == 0) == (exported["label_source"] == "consolidated")).all()
    with pytest.raises(InputError, match="label single words"):
        lc_ray.export_bcn(tmp_path / "bcn", format="parallel")
    with pytest.raises(InputError, match="only single words"):
        lc_ray.export_run(run, tmp_path / "peers", format="conceptx")


def test_a_phrase_is_added_to_its_words_and_pools_their_pieces(discover, bert, tmp_path):
    (tmp_path / "phrases.txt").write_text("new york\nNew York Times\nSt. Mary's\nLos Angeles\n")
    # The second sentence needs several windows.
    sentences = ["They read the New York Times at St. Mary's church.", "the city " * 60 + "of New York"]
    run = discover(sentences, phrases=tmp_path / "phrases.txt", keep_all=True, **EXACT)
    assert [row["word"] for row in phrases_of(run)] == ["New York", "New York Times", "St. Mary 's", "New York"]
    assert any("never occur" in note and "Los Angeles" in note for note in run.notes)

    of_words = discover(sentences, tmp_path / "words", keep_all=True, **EXACT)
    is_word = run.tokens()["length"].to_numpy() == 1
    assert run.tokens().filter(is_word)["word"].equals(of_words.tokens()["word"])
    np.testing.assert_allclose(run.vectors(2)[is_word][:12], of_words.vectors(2)[:12], atol=1e-4)
    vectors, word_ids = states(*bert, run.sentences()["words"][0].as_py())
    for row in phrases_of(run)[:3]:
        pieces = [
            i for i, word in enumerate(word_ids) if word in range(row["position"], row["position"] + row["length"])
        ]
        np.testing.assert_allclose(run.vectors(2)[row["token_id"]], vectors[pieces].mean(0), atol=1e-4)
    new, both, york = run.vectors(2)[-3:]
    sizes = [len(bert[1].tokenize(word)) for word in ("New", "York")]
    np.testing.assert_allclose(both, np.average([new, york], axis=0, weights=sizes), atol=1e-4)


def test_phrases_come_from_bio_tags_and_take_their_words_tags(discover, tmp_path):
    (tmp_path / "ner.conll").write_text(CONLL * 12)
    run = discover(tmp_path / "ner.conll", phrases=2, tagset=["ner=2", "casing", "last_word"], **EXACT)
    table = run.occurrences(2).to_pandas().query("length > 1")
    assert Counter(table["word"]) == {"New York": 10, "New York Times": 10}
    found = table[["word", "column2", "tag_ner", "tag_casing", "tag_last_word"]].fillna("").drop_duplicates()
    assert sorted(found.to_numpy().tolist()) == [
        ["New York", "B-LOC I-LOC", "B-LOC", "title", ""],
        ["New York Times", "B-ORG I-ORG I-ORG", "B-ORG", "title", "last_word"],
    ]


def test_a_sentence_has_the_tags_of_any_of_its_words(discover, tmp_path):
    (tmp_path / "ner.conll").write_text(CONLL)
    run = discover(tmp_path / "ner.conll", unit="sentence", tagset=["ner=2"], layers=[1], k=2)
    assert run.occurrences(1)["tag_ner"].to_pylist() == ["B-LOC|||I-LOC", "B-ORG|||I-ORG"]


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ("B-A I-A B-A I-A I-A O", [(0, 2), (2, 3)]),
        ("I-A I-A I-B O O O", [(0, 2)]),
        ("S-A B-A E-A B-A I-A E-A", [(1, 2), (3, 3)]),
        ("O O B I NN NN", [(2, 2)]),
        ("IN IN LS LS EX EX", []),
    ],
)
def test_the_ways_of_tagging_spans(tags, expected):
    spans = tagged_phrases(pa.array([None, tags.split()]))
    assert list(zip(spans.position, spans.length, strict=True)) == expected


def test_collocations_are_those_of_a_plain_count_and_a_bcn_finds_them_again(discover, tmp_path):
    names = ["New York", "the Bank of England", "a new city", "the prime minister"]
    planted_names = [f"{line[:-1]} for {names[number % 4]}." for number, line in enumerate(tiny.SAMPLE[200:224])]
    run = discover(tiny.SAMPLE[:150] + planted_names, unit="phrase", tagset="casing", max_occurrences=4, **EXACT)
    sentences = run.sentences()["words"].to_pylist()
    counts = Counter(tuple(w[i : i + n]) for w in sentences for n in (1, 2, 3) for i in range(len(w) - n + 1))
    total = sum(map(len, sentences))
    closed = shipped_list("closed_class")

    def score(gram, cut):
        together = counts[gram] / total
        return math.log(together / (counts[gram[:cut]] * counts[gram[cut:]] / total**2)) / -math.log(together)

    expected = {
        " ".join(gram): min(count, 4)
        for gram, count in counts.items()
        if len(gram) > 1
        and count >= 3
        and all(any(map(str.isalpha, word)) for word in gram)
        and not {gram[0].lower(), gram[-1].lower()} & set(closed)
        and all(score(gram, cut) >= 0.5 for cut in range(1, len(gram)))
    }
    assert {"New York", "prime minister"} <= set(expected)
    assert Counter(row["word"] for row in phrases_of(run)) == expected

    lc_ray.train_classifier(run)
    phrase = next(iter(expected))
    lc_ray.build_bcn(run, [f"the {phrase} fell"], tmp_path / "bcn", threshold=0, words="all")
    instances = pd.read_parquet(tmp_path / "bcn/instances")
    assert instances.query("length > 1")[["word", "position"]].to_numpy().tolist() == [[phrase, 1]]
    assert instances["concept"].tolist() == run.assign(f"the {phrase} fell")["concept"].to_pylist()


def test_a_phrase_and_its_first_word_stay_apart_in_an_export_and_a_comparison(discover, tmp_path, monkeypatch):
    monkeypatch.setattr("lc_ray.comparison.figures.render", lambda *_: {})
    (tmp_path / "phrases.txt").write_text("the city\n")
    settings = {"tagset": "casing", **EXACT}
    run = discover(tiny.SAMPLE[:100], phrases=tmp_path / "phrases.txt", **settings)
    lc_ray.train_classifier(run)
    new = [f"the city {word}" for word in ("fell", "rose", "slept")] + [f"the {n} men" for n in range(20)]
    lc_ray.build_bcn(run, new, tmp_path / "bcn", threshold=0, words="all")
    lc_ray.export_bcn(tmp_path / "bcn", tmp_path / "export", max_per_word=3, audit=99)
    counts = pd.read_parquet(tmp_path / "export/data")["word"].value_counts()
    assert (counts["the"], counts["the city"]) == (3, 3)
    assert "[[the city]] fell" in pd.read_csv(tmp_path / "export/audit.csv")["sentence"].tolist()

    of_words = discover(tiny.SAMPLE[:100], tmp_path / "words", **settings)
    notes = lc_ray.compare([run, of_words], tmp_path / "compared", stability=1).notes
    assert any(f"matched on the {of_words.tokens().num_rows:,} occurrences" in note for note in notes)


def test_going_back_to_words_reuses_the_old_results(discover, cli):
    run = discover(tiny.SAMPLE[:20], tagset="casing", **EXACT)
    discover(None, unit="sentence")
    assert cli("run", "-o", run.path, "--unit", "word", "--json").json["computed"] == []
    assert run.tokens().column_names == ["token_id", "sentence_id", "position", "word"]


@pytest.mark.parametrize("text", ["\ufeffNew York\r\n\r\n", "New_York\n", '"New York",,\n', "New\u00a0 York;;\n;;\n"])
def test_a_list_of_phrases_as_people_save_it(tmp_path, text):
    (tmp_path / "phrases.txt").write_bytes(text.encode())
    assert read_phrases(str(tmp_path / "phrases.txt")) == ["New York"]


def test_a_phrase_ends_where_a_word_does():
    spans = PhraseList(["New York", "北京 大学"], ignore_case=False).find(
        pa.array([["New", "Yorker"], ["New", "York-based"], ["new", "york"], list("在北京大学")])
    )
    assert [values.tolist() for values in spans] == [[3], [1], [4]]


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("York\n", {}, "no phrase of several words"),
        ("New York\t12\n", {}, "several columns"),
        ("a " * 40, {}, "over 32 words"),
        ("New York", {"unit": "sentence"}, "--phrases is for --unit phrase"),
        ("", {"phrases": "column:ner"}, "no such column"),
    ],
)
def test_bad_phrases_are_refused(discover, tmp_path, text, settings, message):
    (tmp_path / "phrases.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        discover(["the city"], **{"phrases": tmp_path / "phrases.txt"} | settings)

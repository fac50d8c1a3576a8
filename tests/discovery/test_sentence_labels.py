"""Tag sets that belong to whole sentences, and those of a model's predictions."""

import numpy as np
import pandas as pd
import planted
import pytest
import tiny
import torch

import lc_ray
from lc_ray import InputError
from lc_ray.tags.sentence_label import respellings

SMALL = {"layers": [1], "k": 3, "keep_all": True}


def by_sentence(run, tagset):
    table = run.occurrences(run.layers[0]).to_pandas().fillna({f"tag_{tagset}": ""})
    distinct = table.drop_duplicates(["sentence_id", f"tag_{tagset}"])
    return distinct[f"tag_{tagset}"].tolist()


@pytest.mark.parametrize("entry", ["mood=column:mood", "mood=Mood", "mood"])
def test_a_column_tags_every_word_of_its_sentence(discover, tmp_path, entry):
    rows = [("the city fell", "very  sad "), ("a fine day", "O"), ("the day", ""), ("a city", "a|||b")]
    discover(planted.write_csv(tmp_path / "x.csv", rows, ("text", "Mood")), tagset="casing", **SMALL)
    # The run's copy of the corpus serves.
    run = discover(None, tagset=entry)
    assert by_sentence(run, "mood") == ["very sad", "O", "", "a|||b"]


def test_a_column_takes_no_built_in_name_and_joins_no_run_unasked(discover, tmp_path):
    corpus = planted.write_csv(tmp_path / "x.csv", [("The city fell", "x", "y")], ("text", "casing", "label"))
    run = discover(corpus, **SMALL)
    assert "label" not in run.tagsets
    assert run.tags("casing")["tag"].to_pylist() == ["title"]
    with pytest.raises(InputError, match=r"no such column\. It has casing, label"):
        discover(None, tagset="mood=column:mood")


def test_the_file_is_a_tag_set_and_follows_a_rename(discover, tmp_path):
    (tmp_path / "news.txt").write_text("the city fell\n")
    planted.write_csv(tmp_path / "next.csv", [("a fine day", "web")], ("text", "source"))
    run = discover([tmp_path / "news.txt", tmp_path / "next.csv"], tagset=["source", "own=column:source"], **SMALL)
    assert by_sentence(run, "source") == ["news.txt", "next.csv"]
    assert by_sentence(run, "own") == ["", "web"]
    run = discover([(tmp_path / "news.txt").rename(tmp_path / "old.txt"), tmp_path / "next.csv"])
    assert by_sentence(run, "source") == ["old.txt", "next.csv"]


def test_chance_shuffles_sentences(discover, tmp_path):
    # Each sentence repeats a word of its own, so that each concept of the embeddings is one sentence.
    words = ["the", "a", "of", "in", "to", "and", "said", "for", "on", "was"]
    rows = [(" ".join([word] * 30), "ab"[number % 2]) for number, word in enumerate(words)]
    model, tokenizer = tiny.build("bert")
    model.embeddings.position_embeddings.weight.data.zero_()
    corpus = planted.write_csv(tmp_path / "x.csv", rows)
    run = discover(corpus, model=model, tokenizer=tokenizer, layers=[0], k=10, keep_all=True, tagset="label")
    figures = lc_ray.status(run)["layers"][0]["tagsets"]["label"]
    # Whatever label a sentence gets, its concept aligns. With occurrences shuffled, none would.
    assert (figures["aligned"], figures["chance"]) == (10, 10)


def test_chance_agrees_with_a_plain_shuffle_of_the_labels(discover, tmp_path):
    labels = np.random.default_rng(0).choice(["a", "b"], 80, p=[0.7, 0.3])
    corpus = planted.write_csv(tmp_path / "x.csv", zip(tiny.SAMPLE[:80], labels, strict=True))
    run = discover(corpus, layers=[3], k=250, tagset="label", threshold=0.8)
    table = run.occurrences(3).to_pandas()
    random = np.random.default_rng(1)
    counts = []
    for _ in range(60):
        is_a = pd.Series(random.permutation(labels)[table["sentence_id"]] == "a").groupby(table["concept"]).mean()
        counts.append(((is_a >= 0.8) | (is_a <= 0.2)).sum())
    chance = lc_ray.status(run)["layers"][0]["tagsets"]["label"]["chance"]
    assert not run.unions()
    assert chance == pytest.approx(np.mean(counts), abs=3 * np.std(counts) / 10**0.5)


@pytest.mark.parametrize("kind", ["bert", "gpt2"])
def test_a_text_classifiers_predictions(tmp_path, kind):
    model, tokenizer = planted.with_head(kind, "sequence")
    sentences = [line.split()[:8] for line in tiny.SAMPLE[:30]]
    with torch.no_grad():
        logits = torch.cat([model(**planted.encoded(tokenizer, words, as_written=True)).logits for words in sentences])
        if kind == "bert":
            model.classifier.bias -= logits.mean(0)
            logits -= logits.mean(0)
    expected = [planted.CLASSES[number] for number in logits.argmax(1)]
    assert len(set(expected)) == 2
    run = lc_ray.discover(sentences, tmp_path, model=model, tokenizer=tokenizer, tagset="prediction", **SMALL)
    assert by_sentence(run, "prediction") == expected


def test_a_token_classifiers_predictions(tmp_path):
    model, tokenizer = planted.with_head("bert", "token")
    sentences = [line.split()[:8] for line in tiny.SAMPLE[:10]]
    expected = []
    for words in sentences:
        inputs = planted.encoded(tokenizer, words)
        numbers = model(**inputs).logits[0].argmax(1)
        expected += [planted.TAGS[numbers[inputs.word_ids().index(word)]] for word in range(len(words))]
    run = lc_ray.discover(sentences, tmp_path, model=model, tokenizer=tokenizer, tagset="prediction", **SMALL)
    assert run.occurrences(1)["tag_prediction"].fill_null("O").to_pylist() == expected
    assert len(set(expected)) > 1


def test_a_model_without_a_head_takes_another_models_predictions(discover, tmp_path, cli):
    rows = planted.reviews(12)
    with pytest.raises(InputError, match=r"no head.*prediction=prediction:MODEL"):
        discover([text for text, _ in rows], tagset="prediction")
    classifier = planted.saved(planted.sentiment_model(), tmp_path / "classifier")
    run = discover(
        [text for text, _ in rows], tagset=["casing", f"a={classifier}", f"b=prediction:{classifier}"], **SMALL
    )
    assert by_sentence(run, "a") == by_sentence(run, "b") == [label for _, label in rows]
    assert cli("run", "-o", run.path, "--json").json["computed"] == []


def test_labels_that_differ_only_in_case_are_one_tag_unless_case_matters(discover, tmp_path):
    labels = ["POSITIVE", "positive", "positive", "Été|||ÉTÉ", "Été", "Maße", "Masse"]
    corpus = planted.write_csv(tmp_path / "x.csv", [(f"day {n}", label) for n, label in enumerate(labels)])
    run = discover(corpus, tagset=["label", "exact=cased:label"], **SMALL)
    assert by_sentence(run, "label") == ["positive"] * 3 + ["Été", "Été", "Maße", "Masse"]
    assert by_sentence(run, "exact")[:2] == ["POSITIVE", "positive"]
    (note,) = [note for note in discover(None).notes if "letter case" in note]
    assert "2 label(s) differ from another only in letter case, and count as that one: 'POSITIVE' is 'positive'" in note
    assert not lc_ray.status(run)["outdated"]


def test_turkish_labels_keep_their_two_letters_apart():
    counts = dict.fromkeys(["KIZGIN", "kızgın", "İYİ", "iyi", "sınır", "sinir", "NICE", "nice"], 1)
    assert respellings(counts) == {"KIZGIN": "kızgın", "İYİ": "iyi", "NICE": "nice"}


def test_a_stored_tag_set_that_is_split_by_case_is_outdated_until_a_rerun(discover, tmp_path, monkeypatch):
    rows = [("the city fell", "Sad", "x"), ("a fine day", "sad", "y")]
    with monkeypatch.context() as earlier:
        earlier.setattr("lc_ray.discovery.tagging.stage._STAGES", {})
        earlier.setattr("lc_ray.tags.sentence_label.respellings", lambda _: {})
        corpus = planted.write_csv(tmp_path / "x.csv", rows, ("text", "mood", "topic"))
        run = discover(corpus, tagset=["mood", "topic"], **SMALL)
    (note,) = [note for note in lc_ray.status(run)["notes"] if "outdated" in note]
    assert note.startswith("The tag set mood")
    assert by_sentence(discover(None), "mood") == ["sad", "sad"]
    assert not lc_ray.status(run)["outdated"]

"""Ablating a behaviour, and sets of concepts: on a decoder whose answer is known, and against a plain loop."""

import shutil
from pathlib import Path

import pandas as pd
import planted
import pytest
import tiny
import torch

import lc_ray

NEAREST = {"assign": "nearest", "words": "all", "device": "cpu", "progress": False}


@pytest.fixture(autouse=True)
def no_image_files(monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)


def trials_in(folder):
    return pd.concat(map(pd.read_parquet, sorted(Path(folder).glob("trials/*/*.parquet"))), ignore_index=True)


def log_odds(model, tokenizer, text, continuations, replaced=(), mean=None):
    """Compute the log-odds of two continuations by the model's own loss, with `mean` at some pieces of layer 2."""

    def replace(_, arguments):
        state = arguments[0].clone()
        for piece in replaced:
            state[0, piece] = mean
        return state, *arguments[1:]

    start = len(tokenizer(text)["input_ids"])
    sums = []
    for continuation in continuations:
        pieces = tokenizer(text + continuation, return_tensors="pt")["input_ids"]
        with torch.no_grad(), model.transformer.h[2].register_forward_pre_hook(replace):
            loss = model(pieces, labels=pieces.index_fill(1, torch.arange(start), -100)).loss
        sums.append(-loss.item() * (pieces.shape[1] - start))
    return sums[0] - sums[1]


def test_a_sets_effect_on_each_rows_outcome_is_that_of_a_plain_loop(random_run, tmp_path):
    run, model, tokenizer = random_run("gpt2", "causal")
    texts = [" ".join(word for word in line.split()[:6] if word.isalpha()) for line in tiny.SAMPLE[100:106]]
    typed = [("the", "a"), ("the government", "a"), ("in", "of the year"), (", and", "."), ("a", "the"), ("it", "Zq")]
    rows = [(text, *pair) for text, pair in zip(texts, typed, strict=True)]
    left_out = [("He said so", "", "a"), ("She said so", "a", "a"), ("the " * 80, "a", "the")]
    corpus = planted.write_csv(tmp_path / "texts.csv", rows + left_out, ("text", "Right", "wrong"))
    together = {"concepts": [0, 2, 3], "together": True, "outcome": "column:right", "against": "column:wrong"}
    found = lc_ray.ablate(run, corpus, tmp_path / "out", layer=2, **together, **NEAREST)

    mean = torch.tensor(run.vectors(2).mean(0))
    assigned = run.assign(texts, 2, words="all").to_pandas()
    expected = {}
    preferred = 0
    for number, (text, *pair) in enumerate(rows):
        spaced = [side if side[0] in ",." else f" {side}" for side in pair]
        positions = set(assigned.query("sentence_id == @number and concept in [0, 2, 3]")["position"])
        encoded = planted.encoded(tokenizer, text.split(), as_written=True)
        # A piece that is only a space is no word's.
        of_words = enumerate(zip(encoded.word_ids(), encoded.tokens(), strict=True))
        pieces = [place for place, (word, piece) in of_words if word in positions and piece != "Ġ"]
        before = log_odds(model, tokenizer, text, spaced)
        preferred += before > 0
        if pieces:
            expected[number] = before - log_odds(model, tokenizer, text, spaced, pieces, mean)
    assert len(expected) > 3
    trials = trials_in(tmp_path / "out")
    assert dict(zip(trials["sentence_id"], trials["effect"], strict=True)) == pytest.approx(expected, abs=1e-4)
    (row,) = found.effects.to_pylist()
    assert (row["concept"], row["concepts"], row["name"]) == (None, [0, 2, 3], "concepts 0, 2, 3")
    assert any(f"after {preferred} of 6 sentences" in note for note in found.notes)
    assert "2 sentence(s) lack two continuations that differ, and are left out." in found.notes
    assert any(note.startswith("1 sentence(s) are too long for the model to read a") for note in found.notes)


def test_only_the_concept_that_leads_to_the_outcome_beats_its_control(tmp_path_factory, cli, tmp_path):
    run = planted.decoder_run(tmp_path_factory.getbasetemp(), echoes=False)
    texts = [text.rpartition(" ")[0] for text, _ in planted.reviews(60, seed=1)]
    (tmp_path / "texts.txt").write_text("\n".join(texts))
    options = ["--assign", "nearest", "--outcome", "good", "--against", "film"]
    outcome = cli("ablate", run.path, tmp_path / "texts.txt", "-o", tmp_path / "out", *options)
    assert "the drop in the log-odds of 'good' against 'film'" in outcome.out
    beating = pd.read_parquet(tmp_path / "out/effects.parquet").query("beats_control")
    assert beating["concept"].tolist() == [planted.concept_of(run, "verbs")]
    assert beating["effect"].item() > 1


def test_a_label_takes_out_all_its_concepts_and_those_below(sentiment_run, cli, tmp_path):
    run = lc_ray.open_run(shutil.copytree(sentiment_run.path, tmp_path / "run"))
    labels = {"positive": "SEM:feeling:good", "negative": "SEM:feeling:bad", "places": "SEM:feelings"}
    for group, label in labels.items():
        run.label(1, planted.concept_of(run, group), label)
    texts = list(dict.fromkeys(text for text, _ in planted.reviews(40, seed=1)))
    (tmp_path / "texts.txt").write_text("\n".join(texts))
    arguments = ["ablate", run.path, tmp_path / "texts.txt", "--layer", 1, "-o", tmp_path / "out"]
    outcome = cli(*arguments, "--label", "sem:feeling", "--label", "SEM:feelings")
    assert "1 of 2 sets of concepts beat their control" in outcome.out
    feeling = pd.read_parquet(tmp_path / "out/effects.parquet").iloc[0]
    assert set(feeling["concepts"]) == {planted.concept_of(run, group) for group in ("positive", "negative")}
    assert feeling["sentences"] == len(texts)
    assert feeling["effect"] > 0.3
    assert "Its labels are SEM:feeling:bad" in cli(*arguments, "--label", "SEM:feel").err


def test_a_set_of_sentences_has_the_trials_of_its_concepts(sentiment_run, tmp_path):
    texts = list(dict.fromkeys(text for text, _ in planted.reviews(40, seed=1)))
    model = sentiment_run.settings["model"]
    run = lc_ray.discover(texts, tmp_path / "run", model=model, unit="sentence", layers=[2], k=4, tagset="prediction")
    apart = lc_ray.ablate(run, texts, tmp_path / "apart", concepts=[1, 3], **NEAREST).effects.to_pandas()
    (row,) = lc_ray.ablate(run, texts, tmp_path / "set", concepts=[1, 3], together=True, **NEAREST).effects.to_pylist()
    assert row["sentences"] == apart["sentences"].sum()
    assert row["effect"] == pytest.approx(apart["effect"] @ apart["sentences"] / row["sentences"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"outcome": "a"}, "Give both --outcome and --against"),
        ({"outcome": "a", "against": "a"}, "are the same"),
        ({"outcome": "column:next", "against": "a"}, "no column 'next'"),
        ({"outcome": "unheard", "against": "a"}, "can't write the continuation ' unheard'"),
        ({"together": True}, "--together needs --concepts"),
        ({"label": "A"}, "It has no labels yet"),
        ({"label": "A", "concepts": 1}, "Add --together"),
    ],
)
def test_each_slip_gets_its_remedy(tmp_path_factory, tmp_path, settings, message):
    run = planted.decoder_run(tmp_path_factory.getbasetemp(), echoes=False)
    with pytest.raises(lc_ray.InputError, match=message):
        lc_ray.ablate(run, ["the film was"], tmp_path, **settings, **NEAREST)


def test_a_classifier_has_no_continuations(sentiment_run, tmp_path):
    with pytest.raises(lc_ray.InputError, match="--outcome is for decoders"):
        lc_ray.ablate(sentiment_run, ["the film was"], tmp_path, layer=1, outcome="good", against="bad")

"""A classifier is given both texts of a pair, as `model(**tokenizer(first, second))` gives them."""

import json
from functools import cache

import numpy as np
import pandas as pd
import planted
import pyarrow.parquet as pq
import pytest
import tiny
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import lc_ray
from lc_ray import InputError
from lc_ray.corpus.pairs import Partner, find_partners

LONG = " ".join(tiny.SAMPLE[:8])
PAIRS = [
    ("When does the city vote?", "The city votes on Monday."),
    ("Who won the game?", "The city votes on Monday."),
    ("Is it a new plan", "It isn't, he said."),
    ("What was said?", LONG),
    (LONG, "Nothing was said there."),
    (LONG[40:], LONG),
]
PADDED = {"padding": True, "truncation": True, "return_tensors": "pt"}
QUICK = {"assign": "nearest", "steps": 2, "progress": False}


@cache
def _pair_run(base, kind):
    model, tokenizer = planted.with_head(kind, "sequence")
    if kind == "bert":
        tokenizer.model_input_names = ["input_ids", "token_type_ids", "attention_mask"]
        tokenizer.init_kwargs["model_input_names"] = tokenizer.model_input_names
        # A random head gives nearly every text one class, unless its bias is evened out.
        logits = model(**tokenizer(tiny.SAMPLE[:30], tiny.SAMPLE[30:60], **PADDED)).logits
        model.classifier.bias.data -= logits.detach().mean(0)
    folder = base / f"pairs-{kind}"
    name = planted.saved((model, tokenizer), folder / "model")
    settings = {"layers": [2], "k": 4, "keep_all": True, "tagset": "casing", "store_dtype": "float32"}
    run = lc_ray.discover(tiny.SAMPLE[:40], folder / "run", model=name, progress=False, **settings)
    if kind == "bert":
        lc_ray.train_classifier(run, layer=2, progress=False)
    # RoBERTa counts its positions from 2.
    limit = {"roberta": tiny.LENGTH - 2, "xlnet": 512}.get(kind, tiny.LENGTH)

    def probabilities(first, second):
        inputs = tokenizer(first, second, truncation=True, max_length=limit, return_tensors="pt")
        return model(**inputs).logits[0].softmax(0).detach().numpy()

    return run, probabilities


@pytest.fixture
def pair_run(tmp_path_factory):
    return lambda kind="bert": _pair_run(tmp_path_factory.getbasetemp(), kind)


def written(path, columns=("question", "sentence"), pairs=PAIRS):
    path.write_text("".join(json.dumps(dict(zip(columns, pair, strict=True))) + "\n" for pair in pairs))
    return path


@pytest.mark.parametrize("kind", ["bert", "roberta", pytest.param("xlnet", marks=pytest.mark.slow), "gpt2"])
def test_a_files_pairs_get_the_models_own_output(kind, pair_run, tmp_path):
    run, probabilities = pair_run(kind)
    found = lc_ray.explain(run, written(tmp_path / "qnli.jsonl"), **QUICK)
    expected = [probabilities(*pair).max() for pair in PAIRS]
    np.testing.assert_allclose(found.texts["probability"], expected, atol=1e-5)
    assert any("question and the text" in note for note in found.notes)
    assert found.faithfulness["texts"] == len(PAIRS)


def test_one_pair_on_the_command_line(pair_run, cli):
    run, probabilities = pair_run()
    first, second = PAIRS[0]
    found = cli("explain", run.path, first, "--pair", second, "--json").json
    alone = run.assign([first, second], layer=2)
    assert found["probability"] == pytest.approx(probabilities(first, second).max(), abs=1e-5)
    assert [word["word"] for word in found["words"]] == alone["word"].to_pylist()
    assert [word["concept"] for word in found["words"]] == alone["concept"].to_pylist()
    assert found["words"][found["second_starts"]]["word"] == "The"
    assert sum(word["attribution"] for word in found["words"]) == pytest.approx(found["change"], rel=0.02)


def test_faithfulness_takes_words_out_of_either_text(pair_run):
    run, probabilities = pair_run()
    first, second = "the city won the game", "he said the plan was new"
    found = lc_ray.explain(run, first, pair=second, **QUICK)
    left = sorted(found.words, key=lambda word: -word["attribution"])[found.faithfulness["removed"] :]
    left.sort(key=lambda word: word["position"])
    halves = [" ".join(word["word"] for word in left if (word["position"] < 5) == is_first) for is_first in (1, 0)]
    drops = probabilities(first, second) - probabilities(*halves)
    assert found.faithfulness["top"] == pytest.approx(drops[planted.CLASSES.index(found.explained)], abs=1e-5)


def test_a_list_of_pairs_and_a_row_without_a_second_text(pair_run):
    run, probabilities = pair_run()
    found = lc_ray.explain(run, [PAIRS[0], ("The city votes.", "")], **QUICK)
    expected = [probabilities(*PAIRS[0]).max(), probabilities("The city votes.", None).max()]
    np.testing.assert_allclose(found.texts["probability"], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("columns", "settings"),
    [
        (("premise", "hypothesis"), {}),
        (("premise", "hypothesis"), {"text_column": "premise"}),
        (("Sentence1", "Sentence2"), {}),
        (("question1", "question2"), {}),
        (("query", "passage"), {}),
        (("text", "text_pair"), {}),
        (("claim", "text"), {"text_column": "claim", "pair_column": "text"}),
    ],
)
def test_other_columns_of_pairs(columns, settings, pair_run, tmp_path):
    run, probabilities = pair_run()
    pd.DataFrame(PAIRS[:1], columns=columns).iloc[:, ::-1].to_csv(tmp_path / "pairs.csv", index=False)
    found = lc_ray.explain(run, tmp_path / "pairs.csv", **QUICK, **settings)
    assert found.texts["probability"][0].as_py() == pytest.approx(probabilities(*PAIRS[0]).max(), abs=1e-5)


def test_a_question_beside_a_text_is_no_pair():
    assert find_partners(["question"], ["text"], None, None) == []
    assert find_partners(["question"], None, None, None) == [Partner("question", comes_first=True)]


def test_pairs_that_cannot_be_read_are_refused(pair_run, random_run, tmp_path):
    file = written(tmp_path / "qnli.jsonl")
    with pytest.raises(InputError, match="columns beside the text are: question"):
        lc_ray.explain(pair_run()[0], file, pair_column="answer", **QUICK)
    with pytest.raises(InputError, match="--pair goes with one text"):
        lc_ray.explain(pair_run()[0], file, pair="more", **QUICK)
    with pytest.raises(InputError, match="--pair is for text classifiers"):
        lc_ray.explain(random_run("bert", "token")[0], "the city", pair="more", **QUICK)


def predictions_by_sentence(run):
    sentence_ids = run.tokens()["sentence_id"].to_pylist()
    by_sentence = {sentence_ids[row["token_id"]]: row["tag"] for row in run.tags("prediction").to_pylist()}
    return [by_sentence[number] for number in sorted(by_sentence)]


def test_predictions_are_of_pairs_and_a_rerun_redoes_those_of_halves(pair_run, discover, tmp_path):
    earlier, probabilities = pair_run()
    pairs = list(zip(tiny.SAMPLE[:30], tiny.SAMPLE[30:60], strict=True))
    of_pairs = [planted.CLASSES[probabilities(*pair).argmax()] for pair in pairs]
    of_halves = [planted.CLASSES[probabilities(second, None).argmax()] for _, second in pairs]
    settings = {"model": earlier.settings["model"], "layers": [2], "k": 3, "keep_all": True, "tagset": "prediction"}
    run = discover(written(tmp_path / "qnli.jsonl", pairs=pairs), pair_column="none", **settings)
    assert of_pairs != of_halves
    assert predictions_by_sentence(run) == of_halves
    run = lc_ray.discover(None, run.path, pair_column="auto", progress=False)
    assert predictions_by_sentence(run) == of_pairs
    assert "vectors/2" not in lc_ray.status(run)["computed"]


def test_an_ablation_takes_a_concept_out_of_the_whole_pair(pair_run, tmp_path):
    run, probabilities = pair_run()
    file = written(tmp_path / "qnli.jsonl")
    lc_ray.ablate(run, file, tmp_path / "out", layer=2, progress=False)
    trials = pq.read_table(sorted((tmp_path / "out/trials").rglob("*.parquet"))).to_pylist()
    assert {trial["sentence_id"] for trial in trials} == set(range(len(PAIRS)))

    model = AutoModelForSequenceClassification.from_pretrained(run.settings["model"])
    inputs = AutoTokenizer.from_pretrained(run.settings["model"])(*PAIRS[1], return_tensors="pt")
    words = run.assign(PAIRS[1], layer=2).to_pylist()
    concept_at = {(word["sentence_id"], word["position"]): word["concept"] for word in words}
    concepts = np.array([concept_at.get(place) for place in zip(inputs.sequence_ids(), inputs.word_ids(), strict=True)])
    before = probabilities(*PAIRS[1])
    mean = torch.tensor(run.vectors(2).mean(0))
    assert inputs["token_type_ids"].any()
    for trial in (trial for trial in trials if trial["sentence_id"] == 1):
        is_replaced = torch.tensor(concepts == trial["concept"])[None, :, None]
        layer = model.bert.encoder.layer[1]
        with layer.register_forward_hook(lambda _, __, state, marks=is_replaced: torch.where(marks, mean, state)):
            after = model(**inputs).logits[0].softmax(0).detach().numpy()
        assert trial["effect"] == pytest.approx((before - after)[before.argmax()], abs=1e-4)

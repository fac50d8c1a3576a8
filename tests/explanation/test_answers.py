"""Predictions are judged by what a file's answers mean, and attributions sum to what they should."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import planted
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tiny
import torch

import lc_ray
from lc_ray import InputError
from lc_ray.encode.reading import Reading
from lc_ray.encode.spec import BY_MODULES
from lc_ray.encode.tasks import Task
from lc_ray.explanation.explaining.answers import find_answers
from lc_ray.explanation.subject import Subject

TOPICS = ["food", "travel", "sport"]
REVIEWS = ["the film was great", "the film was awful"]


def with_class_names(path, numbers, names):
    features = {"label": {"names": names, "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(pa.table({"text": (REVIEWS * 2)[: len(numbers)], "label": numbers}, metadata=metadata), path)
    return path


@pytest.mark.parametrize("names", [["positive", "negative"], ["pos", "neg"]])
def test_a_parquet_files_class_names_decide_and_not_their_numbers(names, sentiment_run, tmp_path):
    found = lc_ray.explain(sentiment_run, with_class_names(tmp_path / "x.parquet", [0, 1, -1], names), steps=2)
    assert found.texts["answer"].to_pylist() == ["POSITIVE", "NEGATIVE", None]
    assert found.wrong == 0


def test_class_names_that_the_model_lacks_are_refused(sentiment_run, tmp_path):
    with pytest.raises(InputError, match="holds bad, good"):
        lc_ray.explain(sentiment_run, with_class_names(tmp_path / "x.parquet", [0, 1], ["good", "bad"]))


def test_a_sentences_class_names_are_its_tags(discover, tmp_path):
    file = with_class_names(tmp_path / "x.parquet", [0, 1], ["good", "bad"])
    run = discover(file, layers=[0], k=2, keep_all=True, tagset="label")
    assert run.sentences()["label"].to_pylist() == ["good", "bad"]


def answers(columns, classes=TOPICS, is_multi_label=True, recorded=None):
    subject = SimpleNamespace(classes=classes, is_multi_label=is_multi_label, task=Task.SEQUENCE)
    return find_answers(subject, pa.table(columns), None, recorded or {}).values


@pytest.mark.parametrize(
    "columns",
    [
        {"label": ["travel|||food", "sport", "", None]},
        {"topics": ["Food, Travel", "sport", " ", None]},
        {"label": ["food;travel", "sport", "", None]},
        {"labels": ['["food", "travel"]', '["sport"]', "[]", None]},
        {"labels": ["['food' 'travel']", "['sport']", "[]", None]},
        {"labels": ["[0, 1]", "[2]", "", None]},
        {"labels": ["0,1", "2", "", None]},
        {"labels": ["[1.0, 1.0, 0.0]", "[0.0, 0.0, 1.0]", "[0.0, 0.0, 0.0]", None]},
        {"labels": ["[1. 1. 0.]", "[0. 0. 1.]", "[0. 0. 0.]", None]},
        {"food": ["1", "0", "0", "-1"], "travel": ["True", "0", "0", "-1"], "sport": ["0", "1", "0", "-1"]},
    ],
)
def test_several_answers_in_each_usual_spelling(columns):
    assert answers(columns) == [("food", "travel"), ("sport",), (), None]


def test_a_model_without_class_names_goes_by_the_files_numbers():
    found = answers({"gold": ["no", "yes"]}, ["LABEL_0", "LABEL_1"], False, {"gold": ["yes", "no"]})
    assert found == [("LABEL_1",), ("LABEL_0",)]


def test_a_class_may_be_spelled_with_other_separators():
    classes = ["entailment", "not_entailment"]
    assert answers({"label": ["Not entailment"]}, classes, False) == [("not_entailment",)]


def test_a_multi_label_prediction_is_right_if_it_has_all_the_answers_and_no_others(discover, tmp_path):
    model, tokenizer = planted.with_head("bert", "token")
    config = model.config
    config.id2label = dict(enumerate(TOPICS))
    config.problem_type = "multi_label_classification"
    model = planted._HEADS["sequence"].from_config(config).eval()
    model.classifier.weight.data *= 0.01
    model.classifier.bias.data = torch.tensor([2.0, 1.0, -2.0])
    run = discover(tiny.SAMPLE[:10], model=model, tokenizer=tokenizer, layers=[1], k=3, tagset="casing")
    right = [["food", "travel"], ["food"], TOPICS, [], None]
    rows = [json.dumps({"text": text, "labels": labels}) for text, labels in zip(tiny.SAMPLE, right, strict=False)]
    (tmp_path / "x.jsonl").write_text("\n".join(rows))
    texts = lc_ray.explain(run, tmp_path / "x.jsonl", assign="nearest", steps=2).texts
    assert set(texts["prediction"].to_pylist()) == {"food|||travel"}
    assert texts["is_wrong"].to_pylist() == [False, True, True, True, None]
    assert texts["explained"].to_pylist() == ["food", "travel", "food", "food", "food"]


@pytest.mark.parametrize(("kind", "task"), [("bert", "sequence"), ("bert", "token"), ("llama", "causal")])
def test_attributions_converge_by_themselves(kind, task, discover):
    model, tokenizer = planted.with_head(kind, task)
    # Beside such large embeddings, nearly all of the change comes at the very start of the path.
    model.get_input_embeddings().weight.data *= 300
    run = discover(tiny.SAMPLE[:10], model=model, tokenizer=tokenizer, layers=[1], k=3, tagset="casing")
    few = lc_ray.explain(run, "the city fell on Monday", assign="nearest", steps=4)
    found = lc_ray.explain(run, "the city fell on Monday", assign="nearest")
    assert any("Leave out --steps" in note for note in few.notes)
    assert np.sum([word["attribution"] for word in found.words]) == pytest.approx(found.change, rel=0.01)
    assert not any("--steps" in note for note in found.notes)


def test_a_run_of_sentence_transformers_vectors_is_refused():
    stored = SimpleNamespace(reading=replace(Reading(), pooling=BY_MODULES))
    with pytest.raises(InputError, match="--sentence-pooling"):
        Subject(stored, None, Task.SEQUENCE)


@pytest.mark.parametrize(
    ("classes", "labels", "expected"),
    [
        ("ab", ["0", "1", "-1"], [("a",), ("b",), None]),
        ("ab", ["-1", "-1"], [None, None]),
        ("ab", ["0.0", "-1.0"], [("a",), None]),
        ("ab", ["1", "-100"], [("b",), None]),
        ("abc", ["0", "2", "-1"], [("a",), ("c",), None]),
        (["negative", "positive"], ["pos", "-1"], [("positive",), None]),
        (["-1", "0", "1"], ["-1", "1"], [("-1",), ("1",)]),
    ],
)
def test_minus_one_is_no_answer(classes, labels, expected):
    assert answers({"label": labels}, list(classes), False) == expected


def test_a_list_of_ticks_with_minus_one_is_no_answer():
    assert answers({"labels": ["[0, 0, 1]", "[-1, -1, -1]", "[1, -1, 0]"]}) == [("sport",), None, None]


@pytest.mark.parametrize(("classes", "labels"), [("abc", "-1 0 1"), ("ab", "-1 1"), ("abcde", "-2 -1 0 1 2")])
def test_a_scale_around_zero_is_not_taken_for_the_models_numbers(classes, labels):
    with pytest.raises(InputError, match="empty cell for no answer"):
        answers({"label": labels.split()}, list(classes), False)


def test_a_csv_with_minus_one_is_explained_with_a_note(sentiment_run, tmp_path):
    corpus = planted.write_csv(tmp_path / "x.csv", zip(REVIEWS * 2, [1, 0, -1], strict=False))
    found = lc_ray.explain(sentiment_run, corpus, steps=2)
    assert found.texts["answer"].to_pylist() == ["POSITIVE", "NEGATIVE", None]
    assert any("-1 is taken for no answer" in note for note in found.notes)


def test_packaging_is_not_explained_unless_that_is_asked_for(sentiment_run, tmp_path):
    file = tmp_path / "x.txt"
    file.write_text("<p>the film was great</p>\n" * 3)
    with pytest.raises(InputError, match="holds HTML or XML"):
        lc_ray.explain(sentiment_run, file)
    assert len(lc_ray.explain(sentiment_run, file, read_as="text", steps=2).texts) == 3

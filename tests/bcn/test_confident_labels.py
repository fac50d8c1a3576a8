"""Labels that are given by the sum of their concepts' probabilities, and thresholds that are chosen afterwards."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import tiny
from scipy.sparse import csr_array
from scipy.special import softmax

import lc_ray
from lc_ray.bcn.building import stages
from lc_ray.bcn.building.ledger import open_bcn
from lc_ray.bcn.packs import finding
from lc_ray.labels.answers import Answer
from lc_ray.labels.hierarchy import Hierarchy
from lc_ray.labels.store import LabelStore
from lc_ray.run.stored import open_finished

NEW = tiny.SAMPLE[500:560]
PLACE = ["sentence_id", "position"]
LABELS = {number: f"SEM:thing:{'small' if number < 4 else 'large'}:kind{number}" for number in range(8)}


def given(labels, probabilities, threshold):
    hierarchy = Hierarchy(labels)
    matrix = np.array(probabilities, float).reshape(-1, len(labels))
    columns = hierarchy.give(csr_array(matrix), matrix.argmax(1), threshold).columns(hierarchy.names)
    rows = zip(columns["labels"].to_pylist(), columns["label_confidences"].to_pylist(), strict=True)
    return [dict(zip(names, shares, strict=True)) for names, shares in rows]


def naive(labels, probabilities, threshold):
    """Work out one word's labels from the definition."""
    paths = [[label.split(":") for label in own] for own in labels]
    levels = {tuple(path[:depth]) for own in paths for path in own for depth in range(2, len(path) + 1)}
    sums = {}
    for level in levels:
        carries = [any(tuple(path[: len(level)]) == level for path in own) for own in paths]
        sums[":".join(level)] = probabilities[carries].sum()
    own = set(labels[probabilities.argmax()]) if probabilities.max() >= threshold else set()
    reached = {name for name in sums if sums[name] >= max(threshold, 0.5)}
    lowest = {name for name in reached if not any(other.startswith(f"{name}:") for other in reached | own)}
    return {name: sums[name] for name in own | lowest}


@pytest.mark.parametrize("threshold", [0, 0.3, 0.5, 0.8, 0.97, 1])
def test_labels_are_those_of_a_naive_loop(threshold):
    random = np.random.default_rng(0)
    names = ["SEM:a", "SEM:a:b", "SEM:a:b:c", "SEM:a:bc", "SEM:a:d", "SEM:e:b", "POS:noun", "POS:noun:plural"]
    labels = [list(random.choice(names, random.integers(4), replace=False)) for _ in range(9)]
    probabilities = random.dirichlet(np.full(9, 0.15), 150)
    for found, row in zip(given(labels, probabilities, threshold), probabilities, strict=True):
        assert found == pytest.approx(naive(labels, row, threshold))


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([["SEM:person:first"], ["SEM:person:last"]], ["SEM:person"]),
        ([["SEM:Person:first"], ["sem:person:last"]], ["SEM:Person"]),
        ([["animal:dog"], ["animal:cat"]], ["animal"]),
        ([["SEM:person"], ["SEM:place"]], []),
        ([["SEM"], ["SEM"]], ["SEM"]),
        ([["AUTO:0:a, b"], ["AUTO:1:c"]], []),
        ([["SEM:a:x", "SEM:a:y"], []], []),
        ([[], []], []),
    ],
)
def test_a_word_between_two_concepts_gets_what_they_share(labels, expected):
    assert list(given(labels, [0.5, 0.5], 0.97)[0]) == expected


def test_no_words_get_no_labels():
    assert given([["a"], ["b"]], [], 0.9) == []


@pytest.fixture(scope="module")
def made(trained_run, model_dir, tmp_path_factory):
    """A BCN, whose run is labelled after the build, and each new word's probabilities as NumPy computes them."""
    root = tmp_path_factory.mktemp("confident")
    run = lc_ray.open_run(shutil.copytree(trained_run[0].path, root / "run"))
    lc_ray.build_bcn(run, NEW, root / "bcn", words="all", shard_size=25, progress=False)
    for concept, label in LABELS.items():
        run.label(3, concept, [label])
    settings = {"layers": [3], "k": 2, "tagset": "casing", "keep_all": True, "store_dtype": "float32"}
    new = lc_ray.discover(NEW, root / "new", model=model_dir, progress=False, **settings)
    weights = safetensors.numpy.load_file(root / "bcn" / open_bcn(root / "bcn").spec.weights.path)
    logits = (new.vectors(3) - weights["mean"]) @ weights["weight"].T + weights["bias"]
    return root, new.tokens().select(PLACE).to_pandas(), softmax(logits, 1)


def exported(bcn, folder, **settings):
    lc_ray.export_bcn(bcn, folder, progress=False, **settings)
    return pd.read_parquet(folder / "data").sort_values(PLACE, ignore_index=True)


@pytest.mark.parametrize("threshold", [0.5, None, 0.99])
def test_an_export_has_the_words_that_the_whole_softmax_gives(made, tmp_path, threshold):
    root, places, probabilities = made
    rows = places.merge(exported(root / "bcn", tmp_path, threshold=threshold), "left", PLACE)
    least = threshold or 0.97
    assert rows["concept"].notna().tolist() == (probabilities.max(1) >= least).tolist()
    for label, concepts in {"SEM:thing": slice(8), "SEM:thing:small": slice(4)}.items():
        sums = probabilities[:, concepts].sum(1)
        found = np.array([any(name.startswith(label) for name in names) for names in rows["labels"].fillna("")])
        is_clear = np.abs(sums - least) > 0.003
        assert (found == (sums >= least))[is_clear].all()
        assert (found & rows["concept"].isna()).any()
    assert f"| Threshold | {least:g} |" in (tmp_path / "README.md").read_text()
    assert "| Held-out recall |" in (tmp_path / "README.md").read_text()


def test_a_pack_and_assign_give_the_labels_that_an_export_does(made, tmp_path):
    root = made[0]
    lc_ray.pack_concepts(root / "run", tmp_path / "a.lcpack")
    lc_ray.build_bcn(tmp_path / "a.lcpack", NEW, tmp_path / "low", threshold=0.6, progress=False)
    lc_ray.build_bcn(tmp_path / "a.lcpack", NEW, tmp_path / "high", progress=False)
    columns = [*PLACE, "word", "concept", "confidence", "start", "end"]
    low = pd.read_parquet(tmp_path / "low/instances")
    pd.testing.assert_frame_equal(exported(tmp_path / "high", tmp_path / "out", threshold=0.6)[columns], low[columns])

    def labelled(rows):
        return {(sentence, at): list(labels) for sentence, at, labels in rows[[*PLACE, "labels"]].values if len(labels)}

    stored = labelled(pd.read_parquet(tmp_path / "high/instances"))
    assert labelled(lc_ray.open_pack(tmp_path / "a.lcpack").assign(NEW).to_pandas()) == stored
    of_run = labelled(lc_ray.open_run(root / "run").assign(NEW).to_pandas())
    # A pack rounds its weights.
    assert np.mean([of_run.get(place) == labels for place, labels in stored.items()]) > 0.97


def test_an_export_takes_concepts_and_labels_without_a_concept(made, cli, tmp_path):
    bcn = made[0] / "bcn"
    every = exported(bcn, tmp_path / "all", threshold=0.7)
    flags = ["bcn", "export", bcn, "-o", tmp_path / "some", "--threshold", 0.7]
    assert cli(*flags, "--concept", 1, "--concept", "9,10").code == 0
    some = pd.read_parquet(tmp_path / "some/data")
    assert len(some) == every["concept"].isin([1, 9, 10]).sum()
    assert set(some["concept"]) == {1, 9, 10}
    assert "has concepts 0 to 11" in cli(*flags, "--concept", 12).err
    assert cli(*flags, "--threshold", 2).code == 2

    small = exported(bcn, tmp_path / "small", threshold=0.7, label="sem:thing:small")
    assert len(small) == sum(labels[0].startswith("SEM:thing:small") for labels in every["labels"])
    assert set(small["label_source"][small["concept"].isna()]) == {"consolidated"}
    assert pd.read_csv(tmp_path / "small/audit.csv")["concept"].isna().any()
    counted = pd.read_csv(tmp_path / "small/labels.csv").set_index("label")["tokens"]
    assert counted.to_dict() == small["labels"].explode().value_counts().to_dict()


def test_a_bcn_without_candidates_takes_a_higher_threshold_and_refuses_a_lower(made, cli, tmp_path, monkeypatch):
    pin = stages.pin
    # The first release kept no candidates.
    monkeypatch.setattr(stages, "pin", lambda *given: replace(pin(*given), keeps_candidates=False))
    lc_ray.build_bcn(made[0] / "run", NEW, tmp_path / "bcn", threshold=0.6, progress=False)
    assert not (tmp_path / "bcn/candidates").exists()
    confidence = pd.read_parquet(tmp_path / "bcn/instances")["confidence"]
    flags = ["bcn", "export", tmp_path / "bcn", "--json", "--threshold"]
    assert cli(*flags, 0.9).json["instances"] == (confidence >= 0.9).sum() < len(confidence)
    assert "kept nothing below" in cli(*flags, 0.5).err


def test_a_bcn_goes_on_after_its_shipped_pack_is_rebuilt(made, tmp_path, monkeypatch):
    monkeypatch.setattr(finding, "_SHIPPED", tmp_path)
    lc_ray.pack_concepts(made[0] / "run", tmp_path / "shipped.lcpack")
    lc_ray.build_bcn("shipped", NEW[:10], tmp_path / "bcn", progress=False)
    lc_ray.pack_concepts(made[0] / "run", tmp_path / "shipped.lcpack", about="Rebuilt.")
    summary = lc_ray.build_bcn("shipped", NEW[10:30], tmp_path / "bcn", progress=False)
    assert summary["sentences"] == 30
    assert "has been rebuilt" in summary["notes"][0]


def test_recall_is_the_share_that_is_kept_and_right(trained_run):
    summary = trained_run[1]
    by_concept = pd.read_csv(summary["files"][0])
    right = (by_concept["held_out_recall"] * by_concept["held_out_occurrences"]).sum()
    assert summary["held_out"]["recall"] == pytest.approx(right / summary["held_out"]["occurrences"], abs=1e-3)


def test_a_models_label_that_quotes_a_word_of_another_concept_is_withheld(own_run, bert, tmp_path):
    run = lc_ray.open_run(own_run)
    entries = bert[1].get_vocab()
    of_first, of_second = run.summary(3)["words"].to_pylist()[:2]
    secret = next(word for word in of_first if word.isalpha() and word not in entries and word not in of_second)
    stored = open_finished(own_run)
    labels = (f"SEM:{secret}", "SEM:xq9")
    LabelStore(stored.folder).add([Answer(3, stored["concepts/3"].digest, 1, "m", "q1", "yes", labels, model="m")])
    lc_ray.pack_concepts(run, tmp_path / "a.lcpack", suggestions=True)
    assert lc_ray.open_pack(tmp_path / "a.lcpack").concepts["labels"][1].as_py() == ["SEM:xq9"]
    lc_ray.build_bcn(run, NEW, tmp_path / "bcn", threshold=0.5, progress=False)
    rows = exported(tmp_path / "bcn", tmp_path / "out", text=False, suggestions=True)
    assert {label for label in rows["labels"].explode() if label.startswith("SEM")} == {"SEM:xq9"}


def test_assign_refuses_another_choice_of_words(trained_run):
    with pytest.raises(lc_ray.InputError, match="'known' or 'all'"):
        trained_run[0].assign("A word", words="Known")

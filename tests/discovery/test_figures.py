"""A layer's counts, and the notes that go with them."""

from collections import Counter, defaultdict

import numpy as np
import pytest
import tiny

from lc_ray.discovery.concentration import concentration_note
from lc_ray.run.shuffling import Shuffling
from lc_ray.run.status import status
from lc_ray.run.stored import open_finished


def aligned_with_any(run, donors):
    """Find the concepts in which 90% of the occurrences' donors share a tag or two letters, by plain counting."""
    marks = [{word[i : i + 2] for i in range(len(word) - 1)} for word in run.tokens()["word"].to_pylist()]
    for tagset in set(run.tagsets) - {"ngram"}:
        for row in run.tags(tagset).to_pylist():
            marks[row["token_id"]].add((tagset, row["tag"]))
    labels = run.concepts(0)
    sizes = np.bincount(labels)
    for of_round in donors:
        counts = defaultdict(Counter)
        for concept, donor in zip(labels.tolist(), of_round, strict=True):
            counts[concept].update(marks[donor])
        yield {concept for concept, own in counts.items() if max(own.values(), default=0) / sizes[concept] >= 0.9}


def test_any_has_its_chance_level_and_its_concepts_of_one_word(discover, cli, monkeypatch):
    monkeypatch.setattr("lc_ray.discovery.alignment._OCCURRENCES_A_TASK", 5000)
    run = discover(tiny.SAMPLE[:150], layers=[0], k=200, tagset=["ngram", "suffix", "casing"], shuffles=19)
    figures = status(run.path)["layers"][0]
    shuffling = Shuffling.of(open_finished(run.path), 0)
    shuffler = shuffling.read_shufflers(shuffling.read_words())["words"]
    true, *shuffles = aligned_with_any(run, [range(run.tokens().num_rows), *map(shuffler.donors, range(19))])
    counts = np.array([len(aligned) for aligned in shuffles])
    assert figures["chance"] == pytest.approx(counts.mean())
    assert figures["p_value"] == (1 + (counts >= len(true)).sum()) / 20
    assert (figures["chance_low"], figures["chance_high"]) == (counts.min(), counts.max())
    types = run.summary(0)["types"].to_pylist()
    assert figures["one_word"] == sum(types[concept] == 1 for concept in true) > 0
    printed = " ".join(cli("status", run.path).out.split())
    assert f"any {len(true)}{'*' * (figures['p_value'] <= 0.05)} ({figures['chance']:.0f})" in printed


def test_a_tag_sets_unions_never_outnumber_the_layers(news_run):
    for layer in status(news_run.path)["layers"]:
        unions = [row for row in news_run.unions().to_pylist() if row["layer"] == layer["layer"]]
        counted = {name: own["only_by_union"] for name, own in layer["tagsets"].items() if own.get("only_by_union")}
        assert counted == Counter(row["tagset"] for row in unions)


@pytest.mark.parametrize(
    ("normalize", "ending"),
    [("none", "Try --normalize standardize."), ("standardize", "has not evened it out."), ("l2", "align better.")],
)
def test_concentrated_variance_gets_one_piece_of_advice(normalize, ending):
    note = concentration_note({3: 0.9}, 5, {2: 0.8}, normalize)
    assert "layer 3 (90%)" in note and "layer 2 (80%)" in note and note.endswith(ending)
    assert note.lower().count("try ") <= 1

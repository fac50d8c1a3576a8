"""A layer's counts, and the notes that go with them."""

import json
import shutil
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest

from lc_ray.align.counts import shuffle_starts, shuffled
from lc_ray.discovery.concentration import concentration_note
from lc_ray.run.status import status


def aligned_with_any(run, labels):
    """Find the concepts in which 90% of the occurrences share a tag or two letters, by plain counting."""
    marks = [{word[i : i + 2] for i in range(len(word) - 1)} for word in run.tokens()["word"].to_pylist()]
    for tagset in set(run.tagsets) - {"ngram"}:
        for row in run.tags(tagset).to_pylist():
            marks[row["token_id"]].add((tagset, row["tag"]))
    counts = defaultdict(Counter)
    for concept, own in zip(labels.tolist(), marks, strict=True):
        counts[concept].update(own)
    sizes = np.bincount(labels)
    return {concept for concept, own in counts.items() if max(own.values(), default=0) / sizes[concept] >= 0.9}


def test_any_has_its_chance_level_and_its_concepts_of_one_word(news_run, cli):
    figures = status(news_run.path)["layers"][0]
    concepts = news_run.concepts(0)
    rounds = [concepts, *(shuffled(concepts, start) for start in shuffle_starts(len(concepts), 0))]
    true, *shuffles = (aligned_with_any(news_run, labels) for labels in rounds)
    assert figures["chance"] == pytest.approx(np.mean([len(aligned) for aligned in shuffles]))
    assert figures["chance"] > 0 and not figures["chance_is_bound"]
    types = news_run.summary(0)["types"].to_pylist()
    assert figures["one_word"] == sum(types[concept] == 1 for concept in true) > 0
    printed = " ".join(cli("status", news_run.path).out.split())
    assert f"any {len(true)} ({figures['chance']:.0f})" in printed and "of one word" in printed


def test_a_tag_sets_unions_never_outnumber_the_layers(news_run):
    for layer in status(news_run.path)["layers"]:
        unions = [row for row in news_run.unions().to_pylist() if row["layer"] == layer["layer"]]
        counted = {name: own["only_by_union"] for name, own in layer["tagsets"].items() if own.get("only_by_union")}
        assert counted == Counter(row["tagset"] for row in unions)


def test_an_alignment_without_its_shuffles_gives_a_bound(news_run, tmp_path):
    older = Path(shutil.copytree(news_run.path, tmp_path / "older"))
    for path in older.glob("alignment/*/result.json"):
        record = json.loads(path.read_text())
        del record["tables"]["shuffled"]
        path.write_text(json.dumps(record))
    exact, bound = (status(path)["layers"][0] for path in (news_run.path, older))
    assert bound["chance_is_bound"] and bound["chance"] >= exact["chance"]


@pytest.mark.parametrize(
    ("normalize", "ending"),
    [("none", "Try --normalize standardize."), ("standardize", "has not evened it out."), ("l2", "align better.")],
)
def test_concentrated_variance_gets_one_piece_of_advice(normalize, ending):
    note = concentration_note({3: 0.9}, 5, {2: 0.8}, normalize)
    assert "layer 3 (90%)" in note and "layer 2 (80%)" in note and note.endswith(ending)
    assert note.lower().count("try ") <= 1

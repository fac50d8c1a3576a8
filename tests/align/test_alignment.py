from collections import Counter, defaultdict
from itertools import combinations

import numpy as np
import pyarrow as pa
import pytest
import tiny
from hypothesis import given, settings
from hypothesis import strategies as st

from lc_ray.align.alignment import BY_ONE_TAG, BY_UNION, Concepts, align_tags, outcomes
from lc_ray.align.counts import Tagged, combination_numbers
from lc_ray.align.ngrams import align_ngrams, with_bigrams
from lc_ray.run.status import status


def naive_ngram(words):
    """Find the best n-gram of some words, and its count, by trying every one."""
    counts = Counter(g for w in words for g in {w[i:j] for i in range(len(w)) for j in range(i + 2, len(w) + 1)})
    best = min(counts, key=lambda gram: (-counts[gram], -len(gram), gram), default=None)
    return {best: counts[best]} if best else {}


def naive_alignment(run, layer, tagset, threshold, min_types):
    """Find a layer's aligned pairs by counting in plain Python."""
    words = run.tokens()["word"].to_pylist()
    members = defaultdict(list)
    tags = defaultdict(list)
    for token_id, concept in enumerate(run.concepts(layer).tolist()):
        members[concept].append(token_id)
    for row in [] if tagset == "ngram" else run.tags(tagset).to_pylist():
        tags[row["token_id"]].append(row["tag"])
    for concept, ids in members.items():
        own = [words[i] for i in ids]
        counts = naive_ngram(own) if tagset == "ngram" else Counter(tag for i in ids for tag in tags[i])
        for tag, count in counts.items():
            if count * 100 >= round(threshold * 100) * len(ids) and len(set(own)) >= min_types:
                yield layer, concept, tagset, tag, count / len(ids)


def aligned(concepts, tags, threshold=0.9):
    """Align concepts with single tags. `tags` has a tag or None for each occurrence."""
    concepts = np.array(concepts)
    names = sorted({tag for tag in tags if tag})
    table = pa.table({"token_id": range(len(tags)), "tag": tags}).drop_null()
    tagged = Tagged.of(combination_numbers(table, 0, len(tags), names), names)
    return align_tags(gathered(concepts, threshold), tagged, union=1)


def gathered(concepts, threshold):
    return Concepts.of(concepts, np.ones(concepts.max() + 1, bool), threshold)


@pytest.mark.parametrize(("threshold", "min_types"), [(0.9, 1), (0.3, 1), (0.5, 3)])
def test_alignment_and_coverage_match_a_naive_count(discover, corpus, monkeypatch, threshold, min_types):
    monkeypatch.setattr("lc_ray.discovery.tagging.stage._SHARD_SENTENCES", 19)
    run = discover(corpus, layers=[0, 2], k=300, threshold=threshold, min_types=min_types)
    found = [tuple(row.values()) for row in run.alignment().to_pylist()]
    expected = [p for n in (0, 2) for t in run.tagsets for p in naive_alignment(run, n, t, threshold, min_types)]
    assert sorted(found) == sorted(expected) and len({pair[2] for pair in found}) >= 3
    figures = status(run.path)["layers"][0]
    suffixes = [pair for pair in expected if pair[0] == 0 and pair[2] == "suffix"]
    assert figures["aligned"] == len({pair[1] for pair in expected if pair[0] == 0})
    assert figures["tagsets"]["suffix"]["aligned"] == len({pair[1] for pair in suffixes})
    present = set(run.tags("suffix")["tag"].to_pylist())
    assert figures["tagsets"]["suffix"]["coverage"] == len({pair[3] for pair in suffixes}) / len(present)


@pytest.mark.parametrize(
    ("threshold", "size", "enough"), [(0.9, 10, 9), (0.9, 70, 63), (0.55, 100, 55), (0.07, 100, 7)]
)
def test_exactly_the_threshold_counts_and_untagged_occurrences_stay_in_the_denominator(threshold, size, enough):
    tags = ["NN"] * enough + [None] * (size - enough) + ["NN"] * (enough - 1) + [None] * (size - enough + 1)
    assert aligned([0] * size + [1] * size, tags, threshold).pairs["concept"].to_pylist() == [0]


def test_tags_belong_to_occurrences_and_not_to_words(discover, tmp_path):
    def sentence(tag, before):
        words = [*["so"] * before, *"abcdef"]
        return "".join(f"{i}\t{w}\t_\tX\t{tag}\t_\t0\tdep\t_\t_\n" for i, w in enumerate(words, 1)) + "\n"

    (tmp_path / "a.conllu").write_text(sentence("NN", 0) + sentence("VB", 1))
    run = discover(tmp_path / "a.conllu", layers=[0], k=12, tagset=["xpos"])
    assert run.alignment()["tag"].to_pylist() == ["NN"] * 6 + ["VB"] * 6


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.text("abc", min_size=1, max_size=7), min_size=1, max_size=8))
def test_the_ngram_is_the_commonest_then_the_longest(words):
    names, types = np.unique(words, return_inverse=True)
    concepts = gathered(np.zeros(len(words), int), 0.01)
    pairs = align_ngrams(concepts, with_bigrams(types, pa.array(names)), pa.array(names)).pairs.to_pylist()
    assert {p["tag"]: round(p["share"] * len(words)) for p in pairs} == naive_ngram(words)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.lists(st.sets(st.sampled_from("abcdef"), max_size=3), min_size=1, max_size=14),
    st.sampled_from([0.5, 0.9, 1.0]),
    st.integers(2, 4),
)
def test_a_union_is_the_smallest_and_best_of_all_that_would_do(held, threshold, most):
    def share(tags):
        return sum(bool(own & set(tags)) for own in held) / len(held)

    rows = [(i, tag) for i, own in enumerate(held) for tag in sorted(own)]
    table = pa.table([[i for i, _ in rows], [t for _, t in rows]], pa.schema({"token_id": "int64", "tag": "string"}))
    names = sorted({"\t".join(sorted(own)) for own in held if own})
    tagged = Tagged.of(combination_numbers(table, 0, len(held), names), names)
    found = align_tags(gathered(np.zeros(len(held), int), threshold), tagged, most).unions.to_pylist()
    best = [(n, max(map(share, combinations("abcdef", n)))) for n in range(1, most + 1)]
    first = next((pair for pair in best if pair[1] >= threshold), (1, 0))
    assert [(len(row["tags"]), row["share"]) for row in found] == ([] if first[0] == 1 else [first])
    assert all(share(row["tags"]) == row["share"] for row in found)
    (outcome,) = outcomes(gathered(np.zeros(len(held), int), threshold), tagged, most)
    assert outcome == (BY_ONE_TAG if best[0][1] >= threshold else BY_UNION if found else 0)


def test_each_concept_is_aligned_or_a_union_or_unexplained(discover, tmp_path):
    tags = {"one": "A A A", "two": "A B B", "three": "A B C"}
    (tmp_path / "a.conll").write_text("\n".join(f"{w} {tag}\n" for w, own in tags.items() for tag in own.split()))
    run = discover(tmp_path / "a.conll", layers=[0], k=3, tagset=["column2"])
    assert run.summary(0)["unions"].to_pylist() == [[], ["column2:A + B"], []]
    assert run.unions().to_pylist() == [{"layer": 0, "concept": 1, "tagset": "column2", "tags": ["A", "B"], "share": 1}]
    assert run.unexplained(0)["name"].to_pylist() == ["three"]
    assert [status(run.path)["layers"][0][key] for key in ("aligned", "by_union", "unexplained")] == [1, 1, 1]
    assert [discover(None, union=n).unexplained(0).num_rows for n in (1, 3)] == [2, 0]


def test_the_rules_of_conceptx_against_a_plain_count(discover, tmp_path):
    sentences = tiny.SAMPLE[:120]
    words = sorted({word.lower() for sentence in sentences for word in sentence.split() if word.isalpha()})
    categories = {"short": [word for word in words if len(word) < 7], "long": [word for word in words if len(word) > 8]}
    (tmp_path / "sizes.tsv").write_text("".join("\t".join([name, *of]) + "\n" for name, of in categories.items()))
    tagsets = ["casing", "first_word", f"sizes={tmp_path / 'sizes.tsv'}"]
    run = discover(sentences, layers=[1], k=150, threshold=0.75, tagset=tagsets)
    usual = {(row["concept"], row["tagset"], row["tag"]) for row in run.alignment().to_pylist()}
    run = discover(None, rules="conceptx")
    expected = set()
    for concept, members in run.occurrences(1).to_pandas().groupby("concept"):
        known = members["tag_sizes"].dropna()
        shares = {
            ("casing", "title"): members["word"].str.fullmatch(r"(?=.*[A-Z])(?=.*[a-z])[A-Za-z]+").mean(),
            ("first_word", "first_word"): (members["position"] == 0).mean(),
        }
        if 5 * len(known) >= 3 * len(members):
            shares |= {("sizes", tag): (known == tag).mean() for tag in categories}
        expected |= {(concept, *pair) for pair, share in shares.items() if share > 0.75}
    found = {(row["concept"], row["tagset"], row["tag"]) for row in run.alignment().to_pylist()}
    assert found == expected
    assert found - usual
    assert usual - found

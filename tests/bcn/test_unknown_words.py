"""Words that are unlike anything that was clustered get no concept."""

import json
import zipfile
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import tiny
import torch
from scipy.spatial.distance import cdist

import lc_ray
from lc_ray.bcn.classifier.familiarity import fit_strangeness
from lc_ray.bcn.classifier.strangeness import UNKNOWN_WORD, Strangeness, in_strange_sentences

NEW = tiny.SAMPLE[500:560]


def planted(random, size, width=24):
    """Draw vectors of 8 concepts, of which some are wide and some tight. They hardly vary along the last axis."""
    centres = np.random.default_rng(0).normal(size=(8, width)) * 10
    centres[:, -1] = 0
    concepts = random.integers(8, size=size)
    spread = np.geomspace(1, 0.01, width) * np.where(concepts < 4, 0.5, 2)[:, None]
    return torch.tensor(centres[concepts] + spread * random.normal(size=(size, width))).float(), torch.tensor(concepts)


def fitted(vectors, concepts):
    measure = fit_strangeness(vectors, concepts, torch.arange(len(vectors)) % 5 == 0)
    return Strangeness.from_tensors(measure.to_tensors(), "cpu")


@pytest.mark.parametrize("scale", [1e-3, 1, 1e4])
def test_one_in_a_hundred_of_the_same_kind_is_unknown_and_planted_strangers_all_are(scale):
    random = np.random.default_rng(1)
    vectors, concepts = planted(random, 8000)
    measure = fitted(vectors * scale, concepts)
    new, new_concepts = planted(random, 4000)
    strangeness = measure(new * scale)
    assert 0.001 < (strangeness >= UNKNOWN_WORD).float().mean() < 0.025
    # A wide concept's words are no stranger than a tight one's.
    assert abs(strangeness[new_concepts < 4].float().mean() - strangeness[new_concepts >= 4].float().mean()) < 10
    # This step is small beside a concept's spread, but in a direction in which no clustered vector goes.
    new[:, -1] += 0.5
    assert (measure(new * scale) >= UNKNOWN_WORD).all()


def test_the_distance_is_scipys_mahalanobis_distance():
    vectors, concepts = planted(np.random.default_rng(1), 20_000, width=4)
    measure = fitted(vectors, concepts)
    means = np.stack([vectors[concepts == concept].mean(0) for concept in range(8)])
    covariance = np.cov((vectors.numpy() - means[concepts]).T)
    new = vectors[:50] + torch.tensor([3.0, 0, 0, 0.05])
    distances = cdist(new, means, "mahalanobis", VI=np.linalg.inv(covariance))
    expected = np.log(distances.min(1) ** 2 / 4) - measure.radii.numpy()[distances.argmin(1)]
    np.testing.assert_allclose(measure.scores(new)[0], expected, atol=0.15)


@pytest.mark.parametrize("size", [2, 60, 300])
def test_too_few_vectors_call_no_word_unknown(size):
    vectors, concepts = planted(np.random.default_rng(1), size)
    measure = fitted(vectors, concepts.unique(return_inverse=True)[1])
    assert (measure(vectors + 100) < UNKNOWN_WORD).all()


def test_a_word_beside_a_tight_concept_is_known_if_it_lies_within_a_wide_one():
    random = np.random.default_rng(0)
    concepts = torch.arange(4000) % 2
    spread = torch.where(concepts == 0, 1, 0.05)[:, None]
    vectors = torch.tensor(random.normal(size=(4000, 16))).float() * spread + 1.3 * concepts[:, None]
    measure = fitted(vectors, concepts)
    assert measure(torch.full((1, 16), 1.05)) == UNKNOWN_WORD - 1
    assert measure(torch.full((1, 16), 4.0)) == UNKNOWN_WORD


def test_concepts_of_equal_vectors_know_those_vectors():
    concepts = torch.arange(2000) % 7
    vectors = torch.eye(7)[concepts]
    measure = fitted(vectors, concepts)
    assert (measure(vectors) < UNKNOWN_WORD).all()
    assert (measure(vectors + 0.3) >= UNKNOWN_WORD).all()


def test_a_sentence_is_unknown_only_if_enough_of_its_content_words_are_strange():
    strangeness = np.array([90] * 5 + [10] + [90] * 4 + [99] * 3 + [90, 90, 90, 90, 20], np.uint8)
    sentence = np.repeat([0, 1, 3], [6, 7, 5])
    is_content = np.array([1] * 5 + [0] + [1] * 4 + [0] * 3 + [1] * 5, bool)
    assert in_strange_sentences(strangeness, sentence, is_content).tolist() == (sentence == 0).tolist()


def test_a_build_and_assign_leave_out_the_same_words_and_count_them(trained_run, tmp_path):
    run = trained_run[0]
    summary = lc_ray.build_bcn(run, NEW, tmp_path / "bcn", threshold=0, progress=False)
    assigned = run.assign(NEW).to_pandas()
    unknown = assigned[assigned["concept"].isna()]
    counts = Counter(word for words in run.sentences()["words"].to_pylist() for word in words)
    dropped = {word for word in assigned["word"] if counts[word] > 150}
    assert {"the", "."} <= dropped
    assert assigned["concept"][assigned["word"].isin(dropped)].isna().all()
    assert (~unknown["word"].isin(dropped)).sum() < 0.1 * len(assigned)
    assert (unknown["confidence"] == 0).all()
    assert summary["unknown"] == len(unknown)
    assert any(f"{len(unknown)} of {len(assigned)} word(s) are unlike" in note for note in summary["notes"])
    assert pd.read_parquet(tmp_path / "bcn/instances")["word"].tolist() == assigned.dropna()["word"].tolist()
    assert run.assign(NEW, words="all")["concept"].null_count == 0


def test_a_pack_of_an_earlier_release_goes_by_its_list_and_says_so(trained_run, tmp_path):
    lc_ray.pack_concepts(trained_run[0], tmp_path / "new", all_words=True)
    with zipfile.ZipFile(tmp_path / "new") as new, zipfile.ZipFile(tmp_path / "old", "w") as old:
        record = json.loads(new.read("pack.json"))
        del record["measures_strangeness"]
        tensors = safetensors.numpy.load(new.read("weights.safetensors"))
        old.writestr("pack.json", json.dumps(record))
        old.writestr("weights.safetensors", safetensors.numpy.save({n: tensors[n] for n in tensors if "/" not in n}))
    pack = lc_ray.open_pack(tmp_path / "old")
    assigned = pack.assign(NEW).to_pandas()
    assert assigned["concept"].isna().tolist() == assigned["word"].isin(pack.left_out_words).tolist()
    assert "An earlier release" in lc_ray.build_bcn(pack, NEW[:3], tmp_path / "bcn", progress=False)["notes"][0]


def test_without_a_classifier_assign_goes_by_the_nearest_centroid(news_run):
    layer = news_run.layers[-1]
    vectors = news_run.vectors(layer).astype(np.float32)
    concepts = news_run.concepts(layer)
    centroids = np.stack([vectors[concepts == concept].mean(0) for concept in range(concepts.max() + 1)])
    expected = news_run.tokens().to_pandas().assign(nearest=cdist(vectors, centroids).argmin(1))
    assigned = news_run.assign(news_run.sentences()["words"].to_pylist()[:40], words="all").to_pandas()
    both = assigned.merge(expected, on=["sentence_id", "position"])
    assert (both["concept"] == both["nearest"]).mean() > 0.99
    assert assigned["confidence"].isna().all()
    assert not assigned["confident"].any()

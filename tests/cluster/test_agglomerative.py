"""The scikit-learn estimator, against scikit-learn's own."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from cluster.ward.test_ward import one_thread  # noqa: F401
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn import cluster
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from lc_ray import AgglomerativeClustering, InputError, cut, ward
from lc_ray.cluster.ward import linkage

X, BLOB = make_blobs(90, 6, centers=3, random_state=0)
COSINE = {"linkage": "average", "metric": "cosine"}


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks():
    check_estimator(AgglomerativeClustering(device="cpu"))


@pytest.mark.parametrize(
    "settings",
    [
        *({"n_clusters": k} for k in (1, 2, 17, 90)),
        {"n_clusters": None, "distance_threshold": 5},
        {"n_clusters": None, "distance_threshold": 0},
        {"n_clusters": 11, **COSINE},
        {"n_clusters": None, "distance_threshold": 0.03, **COSINE},
    ],
)
def test_the_attributes_are_scikit_learns(settings):
    ours = AgglomerativeClustering(**settings, compute_distances=True, compute_full_tree=True).fit(X)
    theirs = cluster.AgglomerativeClustering(**settings, compute_distances=True).fit(X)
    for name in ("labels_", "children_", "n_clusters_", "n_leaves_", "n_connected_components_", "n_features_in_"):
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name), name, strict=True)
    np.testing.assert_allclose(ours.distances_, theirs.distances_, rtol=1e-9)
    assert ours.audit_ is None


def test_a_merge_at_the_threshold_is_not_made():
    assert AgglomerativeClustering(None, distance_threshold=5).fit([[0, 0], [3, 4]]).n_clusters_ == 2


def test_a_pipeline_passes_weights_and_predicts():
    weights = np.arange(90) % 3 + 1
    pipeline = make_pipeline(StandardScaler(), AgglomerativeClustering(3))
    labels = pipeline.fit_predict(X, agglomerativeclustering__sample_weight=weights)
    assert adjusted_rand_score(labels, BLOB) == 1
    np.testing.assert_array_equal(pipeline.predict(X), labels)
    mean = np.average(pipeline[0].transform(X)[labels == 0], 0, weights[labels == 0])
    np.testing.assert_allclose(pipeline[1].cluster_centers_[0], mean)


@pytest.mark.parametrize("shift", [0, 1e9])
def test_predict_finds_the_nearest_centre(shift):
    model = AgglomerativeClustering(12).fit(torch.tensor(X + shift, requires_grad=True))
    centres = [X[model.labels_ == label].mean(0) for label in range(12)]
    np.testing.assert_array_equal(model.predict(X[::-1] * 0.9 + shift), cdist(X[::-1] * 0.9, centres).argmin(1))


def test_predict_finds_the_least_mean_cosine_distance():
    model = AgglomerativeClustering(12, **COSINE).fit(X)
    distances = [cdist(X + 1, X[model.labels_ == label], "cosine").mean(1) for label in range(12)]
    np.testing.assert_array_equal(model.predict(X + 1), np.argmin(distances, 0))


def test_memory_keeps_the_tree_for_another_cut(tmp_path, monkeypatch):
    model = AgglomerativeClustering(memory=str(tmp_path)).fit(X)
    monkeypatch.delattr(linkage, "build_tree")
    assert adjusted_rand_score(model.set_params(n_clusters=3).fit_predict(X), BLOB) == 1


def test_an_approximate_tree_has_an_audit():
    model = AgglomerativeClustering(3, exact=False, device="cpu").fit(X)
    assert adjusted_rand_score(model.labels_, BLOB) == 1
    assert str(model.audit_)
    np.testing.assert_array_equal(model.linkage_matrix_, ward(X, exact=False, device="cpu"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"linkage": "complete"}, "'complete'.*isn't offered"),
        ({"linkage": "average"}, "metric='cosine'"),
        ({"metric": "cosine"}, "linkage='average'"),
        ({"metric": "precomputed"}, "pass the vectors"),
        ({"connectivity": np.eye(90)}, "connectivity"),
        ({"distance_threshold": 1}, "needs n_clusters=None"),
        ({"n_clusters": None, "distance_threshold": np.nan}, "0 or more"),
        ({"n_clusters": 91}, "from 1 to 90"),
        ({"n_clusters": 2.5}, "whole number"),
        ({"exact": "no"}, "True or False"),
        ({"exact": False, **COSINE}, "only for linkage='ward'"),
        ({"device": "abacus"}, "device"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(InputError, match=message):
        AgglomerativeClustering(**settings).fit(X)


def test_distances_are_not_taken_for_points():
    with pytest.raises(InputError, match="condensed distances of 90 points"):
        AgglomerativeClustering().fit(pdist(X))
    with pytest.warns(UserWarning, match="square matrix of distances"):
        ward(squareform(pdist(X[:9])))


def test_a_cut_at_a_height_is_scipys():
    tree = hierarchy.linkage(X, "ward")
    for height in (0, tree[40, 2], 6, np.inf):
        assert adjusted_rand_score(cut(tree, height=height), hierarchy.fcluster(tree, height, "distance")) == 1
    for arguments in ({}, {"k": 2, "height": 1}, {"height": -1}, {"height": np.nan}, {"height": "1"}):
        with pytest.raises(InputError):
            cut(tree, **arguments)
    with pytest.raises(InputError, match="don't ascend"):
        cut(hierarchy.linkage(X, "centroid"), height=1)


@pytest.mark.slow
def test_neither_ray_nor_transformers_is_imported():
    code = (
        "import sys, lc_ray\n"
        "for exact in (True, False): lc_ray.AgglomerativeClustering(exact=exact).fit([[0], [1], [5]]).predict([[2]])\n"
        "print({'ray', 'transformers'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, COSINE])
def test_bertopic_finds_and_assigns_topics(settings):
    bertopic = pytest.importorskip("bertopic")
    from sklearn.decomposition import PCA

    words = ["goal match league", "vote party senate", "star orbit planet"]
    documents = [words[blob] for blob in BLOB]
    model = bertopic.BERTopic(umap_model=PCA(3), hdbscan_model=AgglomerativeClustering(3, **settings))
    topics, _ = model.fit_transform(documents, X)
    assert adjusted_rand_score(topics, BLOB) == 1
    assert {word for word, _ in model.get_topic(topics[0])[:3]} == set(documents[0].split())
    assert list(model.transform(documents[:9], X[:9])[0]) == topics[:9]


def test_a_column_with_a_vector_in_each_cell_is_clustered_as_its_rows():
    x = np.random.default_rng(0).normal(size=(40, 3))
    column = pd.Series(list(x))
    model = AgglomerativeClustering(4).fit(column)
    np.testing.assert_array_equal(model.linkage_matrix_, ward(x))
    np.testing.assert_array_equal(ward(column), ward(x))
    np.testing.assert_array_equal(model.predict(column), model.predict(x))

"""The examples in the docstrings of k-means, the cut and PCA give what they show."""

import doctest
from importlib import import_module

import pytest


@pytest.mark.parametrize("name", ["kmeans", "lloyd", "tree", "pca"])
def test_the_examples_work(name):
    results = doctest.testmod(import_module(f"lc_ray.cluster.{name}"))
    assert results.attempted
    assert not results.failed

"""The examples in the docstrings of k-means, the cut, PCA and neighbour search give what they show."""

import doctest
from importlib import import_module

import pytest


@pytest.mark.parametrize("name", ["kmeans", "lloyd", "tree", "pca", "neighbours"])
def test_the_examples_work(name):
    results = doctest.testmod(import_module(f"lc_ray.cluster.{name}"))
    assert results.attempted
    assert not results.failed

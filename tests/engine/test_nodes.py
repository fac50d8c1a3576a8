"""The fault test that CI runs: a small version of tests/bcn_on_nodes.py, which holds its checks."""

import bcn_on_nodes
import pytest
import tiny

pytestmark = [pytest.mark.faults, pytest.mark.timeout(1200)]


def test_a_bcn_outlives_a_node_and_its_driver_and_labels_each_sentence_once():
    figures = bcn_on_nodes.trial(tiny.SAMPLE, 20_000, tiny.wordpiece(), shard_size=200)
    assert figures["instances"] > 20_000

"""The source stays plain: no hidden or shared assignments, and docstrings that start with a verb."""

from pathlib import Path

import pytest
from plain_code import faults_in, faults_under

import lc_ray


def test_the_package_has_no_faults():
    assert faults_under(Path(lc_ray.__file__).parent) == []


@pytest.mark.parametrize(
    ("source", "fault"),
    [
        ("if (a := 1): pass", "hides"),
        ("a, b = 1, 2", "share a line"),
        ("def cut(): pass", "no docstring"),
        ("def _cut():\n    'The labels.'", "verb"),
    ],
)
def test_planted_faults_are_found(source, fault):
    [(_, message)] = faults_in(source)
    assert fault in message

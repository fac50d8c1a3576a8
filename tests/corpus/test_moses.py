"""Our faster splitter, against sacremoses itself."""

from functools import cache

import pytest
import tiny
from hypothesis import given, settings
from hypothesis import strategies as st
from sacremoses import MosesTokenizer

from lc_ray.corpus.moses import Moses

PIECES = [
    *["", ".", "'", ",", '"', "`", "-", "1", "a", "B", "é", "Ж", "’", "\t", "\xa0", "\x01", "😀"],
    " ",
    " ",
    "Mr",
    "No",
    "U.S",
    "s",
    "..",
    "²",
    "𝐀",
]


@cache
def both(language):
    return Moses(language), MosesTokenizer(language)


@pytest.mark.parametrize("language", ["en", "fr", "de"])
@settings(derandomize=True, max_examples=300, deadline=None)
@given(text=st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
def test_any_text_gets_the_librarys_words(language, text):
    ours, library = both(language)
    assert ours(text) == library.tokenize(text, escape=False)


def test_the_sample_gets_the_librarys_words():
    ours, library = both("en")
    assert list(map(ours, tiny.SAMPLE)) == [library.tokenize(text, escape=False) for text in tiny.SAMPLE]

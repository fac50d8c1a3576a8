"""Quoting an occurrence as its sentence was written."""

import pytest
from sacremoses import MosesTokenizer

from lc_ray.corpus.written import excerpt


@pytest.mark.parametrize("text", ["I don’t,  O'Brien, (I) don't...", '"A&B" costs\t$3.50 🙂 a a', "שלום, עולם"])
def test_each_word_is_marked_in_the_text_as_written(text):
    words = MosesTokenizer().tokenize(text, escape=False)
    for position, word in enumerate(words):
        before, marked, after = excerpt(text, words, position)
        assert (before + marked + after, marked) == (text, word)
        assert "".join(before.split()) == "".join(words[:position])


def test_words_that_are_not_the_texts_pieces_are_joined_and_long_sentences_are_cut():
    assert excerpt("Il parle du chat.", ["Il", "parle", "de", "le", "chat", "."], 3) == (
        "Il parle de ",
        "le",
        " chat .",
    )
    assert excerpt(None, list("abcdefg"), 2, length=2, context=1) == ("… b ", "c d", " e …")

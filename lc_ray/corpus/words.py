"""Splitting sentences into words."""

import re
from collections.abc import Callable
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

WORDS = pa.list_(pa.string())
ENGLISH = "en"
_BY_CHARACTER = ("zh", "ja", "yue")
_WITHOUT_SPACES = ("th", "lo", "km", "my", "bo")
HAN_OR_KANA = re.compile("[\u3001-\u30ff\u3400-\u9fff\uf900-\ufaff\uff01-\uff0f\uff1a-\uff1f\U00020000-\U000323af]")


@cache
def _moses(language: str) -> Callable[[str], list[str]]:
    """Make the function that splits a sentence of this language into words."""
    from sacremoses import MosesTokenizer

    if language not in _BY_CHARACTER:
        return partial(MosesTokenizer(language).tokenize, escape=False)
    # Moses would take a whole clause for one word.
    return lambda text: _moses(ENGLISH)(HAN_OR_KANA.sub(r" \g<0> ", text))


def splitting_note(language: str) -> str | None:
    """Write a note for the user if this language is split into words only roughly, or else return None."""
    from sacremoses.corpus import NonbreakingPrefixes

    if language in _BY_CHARACTER:
        how = "each character counts as a word"
    elif language in _WITHOUT_SPACES:
        how = "all between two spaces counts as a word"
    elif language not in NonbreakingPrefixes().available_langs:
        how = "Moses has no rules, and goes by English abbreviations"
    else:
        return None
    return f"For --language {language}, {how}. For better words, split the text first and give --pretokenized."


def with_words(block: pa.Table, pretokenized: bool, language: str = ENGLISH) -> pa.Table:
    """Fill in `words` where the reader left it null: at spaces if pretokenized, or else by Moses."""
    if not block["words"].null_count:
        return block
    if pretokenized and block["words"].null_count == block.num_rows:
        words = _split_at_spaces(block["text"].combine_chunks())
    else:
        split = str.split if pretokenized else _moses(language)
        pairs = zip(block["text"].to_pylist(), block["words"].to_pylist(), strict=True)
        words = pa.array([split(text) if given is None else given for text, given in pairs], WORDS)
    return block.set_column(block.schema.get_field_index("words"), "words", words)


def _split_at_spaces(texts: pa.StringArray) -> pa.ListArray:
    """Split each text as `str.split` does, but without holding the GIL."""
    lists = pc.utf8_split_whitespace(texts)
    # Arrow gives an empty word for a space at either end of a text, and for an empty text.
    is_word = pc.binary_length(lists.values).to_numpy() > 0
    if is_word.all():
        return lists
    words_before = np.r_[0, np.cumsum(is_word)].astype(np.int32)
    return pa.ListArray.from_arrays(words_before[lists.offsets.to_numpy()], lists.values.filter(is_word))


def rows_of(types: pa.Array, vocabulary: pa.Array) -> np.ndarray:
    """Find each of some distinct words in a vocabulary, and return its row there, or -1."""
    # Arrow builds a hash table of the second argument, so that is the few types and not the whole vocabulary.
    type_of_row = pc.index_in(vocabulary, types).fill_null(-1).to_numpy()
    found = np.flatnonzero(type_of_row >= 0)
    rows = np.full(len(types), -1)
    rows[type_of_row[found]] = found
    return rows

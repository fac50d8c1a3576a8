"""Splitting sentences into words."""

import re
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.corpus.chat import MESSAGES, ROLE, Chat, parts_of
from lc_ray.corpus.languages import LANGUAGE_CODE

WORDS = pa.list_(pa.string())
ENGLISH = "en"
_BY_CHARACTER = ("zh", "ja", "yue")
_IN_DICTIONARIES = ("th", "lo", "km", "my")
_BY_SYLLABLE = ("bo", "dz")
# These are the values of --word-splitter. The last two are what version 0.1 had, and its runs keep them.
UNICODE = "unicode"
SIMPLE = "simple"
ICU = "icu"
SPLITTERS = (UNICODE, SIMPLE, ICU)
# Hardly a word or name in these scripts is so long.
_UNSPACED_RUN = r"[\p{Han}\p{Hiragana}\p{Katakana}]{8}|\p{Thai}{20}"
_REMEDY = f"For better words, give --word-splitter {UNICODE}."
UNSPLIT_NOTE = (
    f"{{:,}} sentence(s) have Chinese, Japanese or Thai text, in which a whole clause now counts as one word. {_REMEDY}"
)
_HAN_OR_KANA = re.compile("[\u3001-\u30ff\u3400-\u9fff\uf900-\ufaff\uff01-\uff0f\uff1a-\uff1f\U00020000-\U000323af]")
# This matches a character of Chinese, Japanese, Thai, Lao, Tibetan, Burmese or Khmer, where no spaces part the words.
UNSPACED = re.compile(_HAN_OR_KANA.pattern[:-1] + "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u31f0-\u31ff\uff66-\uff9f]")


@cache
def splitter_for(language: str, word_splitter: str) -> Callable[[str], list[str]]:
    """Make the function that splits a sentence of this language into words."""
    return lambda text: _spacer(language, word_splitter)(text).split()


@cache
def _spacer(language: str, word_splitter: str) -> Callable[[str], str]:
    """Make the function that puts spaces between the words of a sentence of this language."""
    from lc_ray.corpus.moses import Moses

    has_dictionary = language in (*_BY_CHARACTER, *_IN_DICTIONARIES)
    if word_splitter == UNICODE:
        from lc_ray.corpus.scripts import AnyScript

        # What such a text has in other scripts is most often English.
        return AnyScript(ENGLISH if has_dictionary else language).with_words_apart
    if word_splitter == ICU and has_dictionary:
        from icu4py.breakers import WordBreaker

        return lambda text: " ".join(WordBreaker(text, language))
    if language not in _BY_CHARACTER:
        return Moses(language).with_words_apart
    # Moses would take a whole clause for one word.
    return lambda text: _spacer(ENGLISH, SIMPLE)(_HAN_OR_KANA.sub(r" \g<0> ", text))


def splitting_note(language: str, word_splitter: str) -> str | None:
    """Write a note for the user if this language is split into words only roughly, or else return None."""
    from sacremoses.corpus import NonbreakingPrefixes

    if language in (*_BY_CHARACTER, *_IN_DICTIONARIES):
        how = "each character" if language in _BY_CHARACTER else "all between two spaces"
        return f"For --language {language}, {how} counts as a word. {_REMEDY}" if word_splitter == SIMPLE else None
    if language in _BY_SYLLABLE:
        how = "each syllable counts as a word"
    elif language not in NonbreakingPrefixes().available_langs:
        how = "Moses has no rules, and goes by English abbreviations"
    else:
        return None
    return f"For --language {language}, {how}. For better words, split the text first and give --pretokenized."


def count_unsplit(block: pa.Table, language: str) -> int:
    """Count the sentences in Chinese, Japanese or Thai script that an older splitter takes for spaced text."""
    codes = block[LANGUAGE_CODE] if LANGUAGE_CODE in block.column_names else pa.repeat(language, len(block))
    has_spaces = pc.invert(pc.is_in(codes, pa.array([*_BY_CHARACTER, *_IN_DICTIONARIES, *_BY_SYLLABLE])))
    suspects = block["text"].filter(pc.and_not(has_spaces, pc.string_is_ascii(block["text"])))
    return pc.sum(pc.match_substring_regex(suspects, _UNSPACED_RUN)).as_py() or 0


def with_words(block: pa.Table, pretokenized: bool, language: str = ENGLISH, word_splitter: str = UNICODE) -> pa.Table:
    """Fill in `words` where the reader left it null: at spaces if pretokenized, or else by the language's rules.

    If the block has the column `LANGUAGE_CODE`, that takes the place of `language`.
    """
    if not block["words"].null_count:
        return block
    codes = block[LANGUAGE_CODE].to_pylist() if LANGUAGE_CODE in block.column_names else [language] * len(block)
    if MESSAGES in block.column_names:
        splitters = [str.split if pretokenized else splitter_for(code, word_splitter) for code in codes]
        return _with_words_of_messages(block, splitters)
    texts = block["text"].combine_chunks()
    if not pretokenized:
        # Arrow cuts the texts at their spaces, since making a Python string of each word would take longer.
        spacers = {code: _spacer(code, word_splitter) for code in set(codes)}
        rows = zip(texts.to_pylist(), codes, strict=True)
        texts = pa.array([spacers[code](text) for text, code in rows], pa.string())
    words = _split_at_spaces(texts)
    if block["words"].null_count < block.num_rows:
        words = pc.coalesce(block["words"].combine_chunks().cast(WORDS), words)
    return block.set_column(block.schema.get_field_index("words"), "words", words)


def _with_words_of_messages(block: pa.Table, splitters: Sequence[Callable[[str], list[str]]]) -> pa.Table:
    """Split conversations a message at a time, and give each word its message's role if the block has that column."""
    words: list[list[str]] = []
    roles: list[list[str]] = []
    for stored, split in zip(block[MESSAGES].to_pylist(), splitters, strict=True):
        words.append([])
        roles.append([])
        for message in Chat.parse(stored).messages:
            of_message = [word for part in parts_of(message) for word in split(part)]
            words[-1] += of_message
            roles[-1] += [message["role"]] * len(of_message)
    for name, values in {"words": words, ROLE: roles}.items():
        if name in block.column_names:
            block = block.set_column(block.schema.get_field_index(name), name, pa.array(values, WORDS))
    return block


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

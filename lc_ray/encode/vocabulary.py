"""Telling which words are whole entries of a model's own vocabulary. A file made for sharing holds no others.

Such a word is public with the model, whatever text it was found in. An e-mail address, a record number or a rare
name is read as several pieces, and so is a phrase or a sentence, even one whose words are all entries.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from tokenizers import decoders

from lc_ray.encode.pieces import Splitter
from lc_ray.encode.spec import ModelSpec

# A long word is no entry, and tokenising it could take minutes.
_LONGEST_ENTRY = 256
# SentencePiece and byte-level BPE write a space so.
_SPACES = ("▁", "Ġ")
_BYTE_LEVEL = decoders.ByteLevel()


class Vocabulary:
    """The entries of a tokenizer's vocabulary: WordPiece, byte-level BPE or SentencePiece."""

    def __init__(self, tokenizer: Any) -> None:
        self._splitter = Splitter(tokenizer)
        self._backend = tokenizer.backend_tokenizer

    def holds(self, words: Sequence[str] | pa.Array | pa.ChunkedArray) -> np.ndarray:
        """Tell for each word whether it is a whole entry, as an array of booleans.

        The model must read the word, after a space, as one piece that spells it. The unknown piece spells nothing. An
        uncased model's entry `paris` also stands for `Paris` and `PARIS`, but not for a spelling that says more than
        the entry does, such as `pArIs` or `París`, or one with characters that the tokenizer drops.
        """
        texts = words.to_pylist() if isinstance(words, pa.Array | pa.ChunkedArray) else list(words)
        candidates = [text for text in dict.fromkeys(texts) if text and len(text) <= _LONGEST_ENTRY]
        entries = set()
        for word, pieces in zip(candidates, self._pieces_of(candidates), strict=True):
            if self._is_spelled_by_one(word, pieces):
                entries.add(word)
        return np.array([text in entries for text in texts], bool)

    def among(self, words: Sequence[str]) -> list[str]:
        """Select the words that are whole entries, in their order."""
        return [word for word, is_entry in zip(words, self.holds(words), strict=True) if is_entry]

    def _pieces_of(self, words: list[str]) -> list[np.ndarray]:
        """List each word's piece ids."""
        if not words:
            return []
        pieces, lengths = self._splitter.split(words)
        return np.split(pieces, np.cumsum(lengths)[:-1])

    def _is_spelled_by_one(self, word: str, pieces: np.ndarray) -> bool:
        """Tell whether a word's pieces are one entry that spells it."""
        if self._splitter.unknown_id in pieces:
            return False
        entries = [self._backend.id_to_token(piece) for piece in pieces]
        # Some tokenizers give the space before a comma or a digit a piece of its own.
        if len(entries) == 2 and entries[0] in _SPACES:
            del entries[0]
        return len(entries) == 1 and word in _spellings(entries[0])


def _spellings(entry: str) -> set[str]:
    """List the ways to write the word that an entry stands for, whichever marks its tokenizer puts around a word."""
    unmarked = entry.removeprefix("▁").removesuffix("</w>")
    plain = {unmarked, _BYTE_LEVEL.decode([unmarked]).strip()}
    return {spelling for text in plain for spelling in (text, text.capitalize(), text.upper())}


def load_vocabulary(
    spec: ModelSpec, model: Any = None, tokenizer: Any = None, trust_remote_code: bool = False
) -> Vocabulary:
    """Load the vocabulary of the model that `spec` describes, without its weights. The arguments are `recall`'s.

    Raises:
        InputError: The model can't be found, or is not the same one.
    """
    from lc_ray.encode.model import recall

    return Vocabulary(recall(spec, model, tokenizer, trust_remote_code).tokenizer())

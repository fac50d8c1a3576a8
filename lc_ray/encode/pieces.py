"""From words to the model's pieces.

Each word is tokenised alone, as it would be after a space. So its pieces are known exactly, and a word
type is tokenised once however often it occurs, which keeps the tokenizer ahead of a GPU.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from tokenizers import Tokenizer

_CACHED_TYPES = 1_000_000
MASK = "\0"  # stands for the mask token; no corpus file can hold it


class Splitter:
    def __init__(self, tokenizer: Any) -> None:
        self._known = {} if tokenizer.mask_token_id is None else {MASK: [tokenizer.mask_token_id]}
        self._backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        self._backend.no_padding()
        self._backend.no_truncation()
        self._backend.encode_special_tokens = True  # `[SEP]` in the text is text
        self.unknown_id: int | None = tokenizer.unk_token_id
        self.pad_id: int = tokenizer.pad_token_id or 0
        self._control = set(tokenizer.all_special_ids) - {self.unknown_id}
        self._cache: dict[str, list[int]] = dict(self._known)

        # Byte-level tokenizers mark a word's start only if they see the space; others add their own mark.
        first, alone, together = self._encode(["the", "the", "the the"])
        self._lead = "" if first + alone == together else " "

        framed = tokenizer("the", return_special_tokens_mask=True)
        inner = [i for i, special in enumerate(framed["special_tokens_mask"]) if not special]
        ids, types = framed["input_ids"], framed.get("token_type_ids")
        self.before: list[int] = ids[: inner[0]]  # such as [CLS]
        self.after: list[int] = ids[inner[-1] + 1 :]
        # Segment ids before, inside and after the text, for models such as XLNet that have any but 0.
        self.segments: tuple[list[int], int, list[int]] | None = (
            (types[: inner[0]], types[inner[0]], types[inner[-1] + 1 :]) if types and any(types) else None
        )

    def split(self, words: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """All the words' piece ids in a row, and each word's number of pieces: 0 if the tokenizer erases it."""
        if len(self._cache) > _CACHED_TYPES:
            self._cache = dict(self._known)
        cache = self._cache  # another thread may start a new one meanwhile
        new = [word for word in words if word not in cache]
        for word, ids in zip(new, self._encode([self._lead + word for word in new]), strict=True):
            cache[word] = ids if self._control.isdisjoint(ids) else self._spell_out(ids)
        pieces = [cache[word] for word in words]
        lengths = np.fromiter(map(len, pieces), np.int64, len(pieces))
        return np.array([piece for ids in pieces for piece in ids], np.int64), lengths

    def _encode(self, texts: list[str]) -> list[list[int]]:
        return [found.ids for found in self._backend.encode_batch_fast(texts, add_special_tokens=False)]

    def _spell_out(self, ids: list[int]) -> list[int]:
        """A SentencePiece vocabulary holds `<s>` as a piece and can match it in text. Use its characters."""
        spelled: list[int] = []
        for piece in ids:
            if piece in self._control:
                characters = self._backend.id_to_token(piece) or ""
                spelled += [token.id for c in characters for token in self._backend.model.tokenize(c)]
            else:
                spelled.append(piece)
        return spelled

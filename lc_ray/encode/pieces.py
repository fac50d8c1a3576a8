"""Splitting words into the model's pieces.

With `--encode words` each word is tokenised alone, as it would be after a space. So a word type is tokenised once
however often it occurs, which keeps the tokenizer ahead of a GPU. `--encode text` tokenises whole texts instead.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import Encoding, Tokenizer, normalizers

from lc_ray.corpus.words import rows_of

if TYPE_CHECKING:
    from lc_ray.encode.chat_templates import ChatTemplate
    from lc_ray.encode.reading import Embedder

_CACHED_TYPES = 1_000_000
# One task of the tokenizer's threads takes this many types.
_TYPES_AT_ONCE = 512
_PIECES = pa.large_list(pa.int64())
# This word stands for the mask token. No corpus file can hold it.
MASK = "\0"


@dataclass(frozen=True)
class _Types:
    """Distinct words, and the piece ids of each."""

    words: pa.LargeStringArray
    pieces: pa.LargeListArray


class PiecesOfTexts(NamedTuple):
    """Some texts' pieces, laid end to end.

    Attributes:
        ids: The piece ids.
        offsets: The range of its text's characters that each piece stands for, as (pieces, 2).
        bounds: Each text's first piece, and then the number of pieces.
    """

    ids: np.ndarray
    offsets: np.ndarray
    bounds: np.ndarray


class Splitter:
    """Splits words into pieces, and remembers the pieces of each word type.

    Any thread may call `split`. Its work is done in Arrow and in the tokenizer, which both release the GIL.

    Attributes:
        chat_template: The template for conversations. Without one they are plain text.
        prompt: The text that comes before each text that is tokenised whole.
        before: The special pieces that open a sentence, such as [CLS].
        after: The special pieces that close a sentence.
        segments: The segment ids before, inside and after the text, if the model has any but 0, as XLNet does.
    """

    def __init__(
        self, tokenizer: Any, chat_template: "ChatTemplate | None" = None, embedder: "Embedder | None" = None
    ) -> None:
        self.tokenizer = tokenizer
        self.chat_template = chat_template
        self.prompt = embedder.prompt if embedder else ""
        masks = {} if tokenizer.mask_token_id is None else {MASK: [tokenizer.mask_token_id]}
        self._always_known = _Types(pa.array(list(masks), pa.large_string()), pa.array(list(masks.values()), _PIECES))
        self._known = self._always_known
        self._learning = threading.Lock()
        self._backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        self._backend.no_padding()
        self._backend.no_truncation()
        if embedder and embedder.lower_case:
            own = [] if self._backend.normalizer is None else [self._backend.normalizer]
            self._backend.normalizer = normalizers.Sequence([normalizers.Lowercase(), *own])
        # Despite its name, this makes `[SEP]` in a corpus ordinary text.
        self._backend.encode_special_tokens = True
        self.unknown_id: int | None = tokenizer.unk_token_id
        self.pad_id: int = tokenizer.pad_token_id or 0
        self._control = sorted(set(tokenizer.all_special_ids) - {self.unknown_id})

        # Byte-level tokenizers mark a word's start only if they see the space; others add their own mark.
        alone = self._backend.encode("the", add_special_tokens=False).ids
        together = self._backend.encode("the the", add_special_tokens=False).ids
        self._lead = "" if alone + alone == together else " "

        framed = tokenizer("the", return_special_tokens_mask=True)
        inner = [i for i, special in enumerate(framed["special_tokens_mask"]) if not special]
        start = inner[0]
        stop = inner[-1] + 1
        self.before: list[int] = framed["input_ids"][:start]
        self.after: list[int] = framed["input_ids"][stop:]
        self.segments: tuple[list[int], int, list[int]] | None = None
        segment_ids = framed.get("token_type_ids")
        if segment_ids and any(segment_ids):
            self.segments = (segment_ids[:start], segment_ids[start], segment_ids[stop:])

    @property
    def sees_spaces(self) -> bool:
        """Whether the pieces show where a text has spaces beside its punctuation. With BERT's they don't."""
        texts = ['He said, "no".', 'He said , " no " .']
        written, word_by_word = self._backend.encode_batch(texts, add_special_tokens=False)
        return written.ids != word_by_word.ids

    @property
    def prompt_length(self) -> int:
        """The number of pieces before a text's own, as Sentence Transformers counts them. It is 0 without a prompt."""
        if not self.prompt:
            return 0
        pieces = [*self.before, *self._template_backend.encode(self.prompt, add_special_tokens=False).ids, *self.after]
        return len(pieces) - (pieces[-1] in self.tokenizer.all_special_ids)

    def split(self, words: Sequence[str] | pa.Array) -> tuple[np.ndarray, np.ndarray]:
        """Return all the words' piece ids in a row, and each word's number of pieces: 0 if the tokenizer erases it."""
        texts = words.cast(pa.large_string()) if isinstance(words, pa.Array) else pa.array(words, pa.large_string())
        types = texts.dictionary_encode()
        pieces = self._pieces_of(types.dictionary).take(types.indices)
        return pieces.flatten().to_numpy(), pieces.value_lengths().to_numpy()

    def split_texts(
        self, texts: list[str], own_parts: list[list[tuple[int, int]]], has_special_pieces: bool
    ) -> PiecesOfTexts:
        """Tokenise whole texts, without adding special pieces.

        Args:
            texts: The texts.
            own_parts: For each text, the ranges of characters that came from the corpus. In those, what looks like a
                special piece stays ordinary text.
            has_special_pieces: Whether the rest of a text has real special pieces, from a chat template or a mask.
        """
        backend = self._template_backend if has_special_pieces else self._backend
        encodings = backend.encode_batch(texts, add_special_tokens=False)
        ids = [encoding.ids for encoding in encodings]
        offsets = [encoding.offsets for encoding in encodings]
        for number in range(len(texts)):
            if not self._special.isdisjoint(ids[number]):
                self._spell_out_own(ids[number], offsets[number], own_parts[number])
        bounds = np.cumsum([0, *map(len, ids)])
        all_offsets = np.fromiter(chain.from_iterable(chain.from_iterable(offsets)), np.int64, 2 * bounds[-1])
        return PiecesOfTexts(np.fromiter(chain.from_iterable(ids), np.int64), all_offsets.reshape(-1, 2), bounds)

    def split_pairs(self, texts: list[tuple[str, str] | str], max_length: int) -> list[Encoding]:
        """Tokenise as `tokenizer(first, second, truncation=True)` does, with the special pieces and the segments."""
        with self._learning:
            self._pair_backend.enable_truncation(max_length, direction=self.tokenizer.truncation_side)
            return self._pair_backend.encode_batch(texts)

    @cached_property
    def _pair_backend(self) -> Tokenizer:
        backend = Tokenizer.from_str(self._backend.to_str())
        backend.encode_special_tokens = self.tokenizer.split_special_tokens
        return backend

    @cached_property
    def _template_backend(self) -> Tokenizer:
        backend = Tokenizer.from_str(self._backend.to_str())
        backend.encode_special_tokens = False
        return backend

    @cached_property
    def _special(self) -> set[int]:
        """The control pieces, with those that only a chat template uses."""
        added = {piece for piece, token in self._backend.get_added_tokens_decoder().items() if token.special}
        return {*self._control, *added} - {self.unknown_id}

    def _spell_out_own(self, ids: list[int], offsets: list[tuple[int, int]], own_parts: list[tuple[int, int]]) -> None:
        """Spell out, in place, the special pieces that a text's own parts happen to contain."""
        for place in np.flatnonzero(np.isin(ids, list(self._special)))[::-1]:
            first, last = offsets[place]
            # A special piece may take the spaces beside it along, so its middle decides where it is.
            if any(start <= (first + last) // 2 < stop for start, stop in own_parts):
                spelled = self._spell_out(ids[place])
                ids[place : place + 1] = spelled
                offsets[place : place + 1] = [offsets[place]] * len(spelled)

    def _pieces_of(self, types: pa.LargeStringArray) -> pa.LargeListArray:
        """Look up the pieces of distinct words, tokenising and remembering those that are new."""
        with self._learning:
            known = self._known if len(self._known.words) <= _CACHED_TYPES else self._always_known
            row = rows_of(types, known.words)
            new = np.flatnonzero(row < 0)
            if len(new):
                row[new] = len(known.words) + np.arange(len(new))
                known = self._with_words(known, types.take(new))
            self._known = known
        return known.pieces.take(row)

    def _with_words(self, known: _Types, words: pa.LargeStringArray) -> _Types:
        """Tokenise new words, and return the known types with these at the end."""
        spaced = pc.utf8_replace_slice(words, 0, 0, self._lead).to_pylist()
        groups = [spaced[start : start + _TYPES_AT_ONCE] for start in range(0, len(spaced), _TYPES_AT_ONCE)]
        # Each word of a group is still tokenised alone. A call for each word would hold the GIL many times as long.
        encodings = self._backend.encode_batch(groups, is_pretokenized=True, add_special_tokens=False)
        pieces = [self._by_word(encoding, len(group)) for encoding, group in zip(encodings, groups, strict=True)]
        return _Types(pa.concat_arrays([known.words, words]), pa.concat_arrays([known.pieces, *pieces]))

    def _by_word(self, encoding: Encoding, words: int) -> pa.LargeListArray:
        """Cut the piece ids of a group of words into a list for each word."""
        ids = encoding.ids
        owners = encoding.word_ids
        # Going backwards, a replacement moves none of the places that are still to come.
        for place in np.flatnonzero(np.isin(ids, self._control))[::-1]:
            spelled = self._spell_out(ids[place])
            ids[place : place + 1] = spelled
            owners[place : place + 1] = [owners[place]] * len(spelled)
        edges = np.searchsorted(np.array(owners), np.arange(words + 1))
        return pa.LargeListArray.from_arrays(edges, pa.array(ids, pa.int64()))

    def _spell_out(self, control: int) -> list[int]:
        """Return the pieces of a control token's characters. A SentencePiece vocabulary can match `<s>` in text."""
        characters = self._backend.id_to_token(control) or ""
        return [token.id for character in characters for token in self._backend.model.tokenize(character)]

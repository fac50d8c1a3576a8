"""The ways to turn a shard's sentences into pieces: word by word, as the text was written, or as pairs of texts."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from lc_ray.corpus.chat import MESSAGES
from lc_ray.corpus.written import PAIR, text_with_spans, texts_with_spans
from lc_ray.encode.pieces import MASK, Splitter


@dataclass(frozen=True)
class Tokenised:
    """Sentences as pieces. Words are numbered through all the sentences.

    Attributes:
        pieces: The piece ids of all the sentences, laid end to end.
        start: Each word's first piece, or -1 for a word that a chat template doesn't show.
        stop: The piece after each word's last.
        is_too_long: Whether a word has more pieces than a window. It keeps its first ones.
        bounds: Each sentence's first piece, and then the number of pieces.
        cuts: The places where a window may begin or end, ascending.
        counts: The counts that `spec.NOTES` explains.
        segments: For pairs, each piece's segment id, if the model takes those.
        is_cut_off: For pairs, whether a word lost pieces when its pair was shortened to fit the model.
    """

    pieces: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    is_too_long: np.ndarray
    bounds: np.ndarray
    cuts: np.ndarray
    counts: dict[str, int] = field(default_factory=dict)
    segments: np.ndarray | None = None
    is_cut_off: np.ndarray | None = None

    def cuts_of(self, sentence: int) -> np.ndarray:
        """Select the cuts of one sentence, with both its bounds."""
        first = np.searchsorted(self.cuts, self.bounds[sentence])
        stop = np.searchsorted(self.cuts, self.bounds[sentence + 1], "right")
        return self.cuts[first:stop]


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Join `arange(start, start + length)` for each pair of a start and a length."""
    edges = np.r_[0, np.cumsum(lengths)]
    # This is np.repeat of each pair's number, but np.repeat holds the GIL, which the model's thread needs.
    pair = pa.LargeListArray.from_arrays(edges, pa.nulls(edges[-1])).value_parent_indices().to_numpy()
    return np.arange(edges[-1]) + (starts - edges[:-1])[pair]


def word_by_word(splitter: Splitter, words: pa.ListArray, room: int) -> Tokenised:
    """Tokenise each word alone, and each word type only once. A window has `room` for so many pieces."""
    types = words.flatten().dictionary_encode()
    type_pieces, type_lengths = splitter.split(types.dictionary)
    type_starts = np.cumsum(type_lengths) - type_lengths
    type_of_word = types.indices.to_numpy()
    lengths = np.minimum(type_lengths, room)[type_of_word]
    pieces = type_pieces[ranges(type_starts[type_of_word], lengths)]
    edges = np.r_[0, np.cumsum(lengths)]
    first_words = words.offsets.to_numpy() - words.offsets[0].as_py()
    return Tokenised(pieces, edges[:-1], edges[1:], (type_lengths > room)[type_of_word], edges[first_words], edges)


def as_written(splitter: Splitter, words: pa.ListArray, written: pa.Table, room: int) -> Tokenised:
    """Tokenise each sentence's text whole. A word has the pieces that overlap it, so two words may share one.

    `written` has a row for each sentence, with those of the columns `corpus.written.WRITTEN` that the corpus has.
    """
    template = splitter.chat_template if are_conversations(written) else None
    if template:
        found = list(map(template.with_words, written[MESSAGES].to_pylist(), words.to_pylist()))
        texts = [conversation.text for conversation, _ in found]
        places = np.concatenate([spans for _, spans in found])
        own_parts = [conversation.own_parts for conversation, _ in found]
        counts = {"chat_adapted": sum(conversation.is_adapted for conversation, _ in found)}
    else:
        texts, places, respaced = texts_with_spans(written, words)
        texts = [splitter.prompt + text for text in texts]
        places += len(splitter.prompt)
        own_parts = [[(len(splitter.prompt), len(text))] for text in texts]
        counts = {"respaced": respaced}
    first_words = words.offsets.to_numpy() - words.offsets[0].as_py()
    masked = [row for row, text in enumerate(texts) if MASK in text and MASK in words[row].as_py()]
    for row in masked:
        of_row = slice(first_words[row], first_words[row + 1])
        spelled = _with_mask_token(texts[row], places[of_row], own_parts[row], splitter.tokenizer.mask_token)
        texts[row], places[of_row], own_parts[row] = spelled

    pieces, offsets, bounds = splitter.split_texts(texts, own_parts, bool(template or splitter.prompt or masked))
    # With the texts laid end to end, a character apart, one search serves them all.
    text_starts = np.cumsum([0, *(len(text) + 1 for text in texts)])
    sentence = np.repeat(np.arange(len(texts)), np.diff(first_words))
    offsets += np.repeat(text_starts[:-1], np.diff(bounds))[:, None]
    start, stop = _overlapping(offsets, places + text_starts[sentence, None])
    # A word without any piece at the end of its text gets that text's last.
    start = np.maximum(np.minimum(start, bounds[sentence + 1] - 1), bounds[sentence])
    stop = np.maximum(np.minimum(stop, bounds[sentence + 1]), start + 1)
    kept_stop = np.minimum(stop, start + room)
    start[places[:, 0] < 0] = -1
    return Tokenised(pieces, start, kept_stop, stop > kept_stop, bounds, np.arange(bounds[-1] + 1), counts)


def as_pairs(splitter: Splitter, words: pa.ListArray, written: pa.Table, max_length: int) -> Tokenised:
    """Tokenise each row's pair of texts as the tokenizer does, with its special pieces. Each fits in one window."""
    texts: list[tuple[str, str] | str] = []
    spans = []
    for sentence, row in zip(words.to_pylist(), written.to_pylist(), strict=True):
        pair = row[PAIR]
        halves = [(row, sentence)]
        if pair:
            count = pair["first_words"]
            halves = [({"text": pair["first"]}, sentence[:count]), ({"text": pair["second"]}, sentence[count:])]
        found = [text_with_spans(*half) for half in halves]
        texts.append((found[0][0], found[1][0]) if pair else found[0][0])
        spans.append([np.array(places, np.int64).reshape(-1, 2) for _, places, _ in found])

    encodings = splitter.split_pairs(texts, max_length)
    bounds = np.cumsum([0, *map(len, encodings)])
    starts = []
    stops = []
    cut_off = []
    for encoding, of_halves, begin in zip(encodings, spans, bounds[:-1], strict=True):
        for half, places in enumerate(of_halves):
            own = np.flatnonzero(np.array(encoding.sequence_ids) == half)
            offsets = np.array(encoding.offsets, np.int64).reshape(-1, 2)[own]
            start, stop = _overlapping(offsets, places)
            starts.append(begin + own[:1].sum() + start)
            stops.append(begin + own[:1].sum() + stop)
            is_read = (places[:, 0] >= offsets[:1, 0].sum()) & (places[:, 1] <= offsets[:, 1].max(initial=0))
            cut_off.append(~is_read & bool(encoding.overflowing))
    takes_segments = "token_type_ids" in splitter.tokenizer.model_input_names
    is_cut_off = np.concatenate(cut_off)
    return Tokenised(
        pieces=np.concatenate([encoding.ids for encoding in encodings]).astype(np.int64),
        start=np.concatenate(starts),
        stop=np.concatenate(stops),
        is_too_long=np.zeros_like(is_cut_off),
        bounds=bounds,
        cuts=np.arange(bounds[-1] + 1),
        counts={"cut_short": sum(bool(encoding.overflowing) for encoding in encodings)},
        segments=np.concatenate([encoding.type_ids for encoding in encodings]) if takes_segments else None,
        is_cut_off=is_cut_off,
    )


def _with_mask_token(
    text: str, places: np.ndarray, own: list[tuple[int, int]], mask_token: str
) -> tuple[str, np.ndarray, list[tuple[int, int]]]:
    """Spell out a text's one mask. Return the text, where its words are, and which of its parts are not that token."""
    at = text.index(MASK)
    growth = len(mask_token) - len(MASK)
    parts = []
    for start, stop in own:
        if start < at:
            parts.append((start, min(stop, at)))
        if stop > at + len(MASK):
            parts.append((max(start, at + len(MASK)) + growth, stop + growth))
    return text.replace(MASK, mask_token), places + growth * (places > at), parts


def are_conversations(written: pa.Table | None) -> bool:
    """Tell whether every one of some sentences is a conversation."""
    return written is not None and MESSAGES in written.column_names and not written[MESSAGES].null_count


def _overlapping(offsets: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find each word's range of pieces, given both as ranges of characters. A word without any gets the next piece."""
    start = np.searchsorted(np.maximum.accumulate(offsets[:, 1]), places[:, 0], "right")
    stop = np.searchsorted(np.maximum.accumulate(offsets[:, 0]), places[:, 1], "left")
    start = np.minimum(start, max(len(offsets) - 1, 0))
    return start, np.maximum(stop, start + 1)

"""Finding an occurrence in its sentence as that was written, before it was split into words."""

import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.corpus.chat import BETWEEN_MESSAGES, MESSAGES, Chat, text_of

# For --encode text, this column has a table's text with its line breaks and runs of spaces, which `text` lacks.
WITH_SPACING = "text with spacing"
# For a pair of texts that `pairs.paired` has joined, this column has the `first`, the `second`, and `first_words`,
# the number of words in the first. It is never stored.
PAIR = "pair of texts"
# These are all the columns that say how a sentence was written. A block always has the first.
WRITTEN = ["text", WITH_SPACING, MESSAGES, PAIR]
# Splitting a text changes only its spaces, and drops its control characters.
_KEPT = re.compile(r"[^\s\x00-\x1f]")
# This says the same of each code point. All those above U+3000 are kept, and share the last entry.
_IS_KEPT = np.array([bool(_KEPT.match(chr(code))) for code in range(0x3002)])


class Excerpt(NamedTuple):
    """A stretch of text in three pieces, of which the middle one is the occurrence."""

    before: str
    marked: str
    after: str


def with_spacing(text: str) -> str:
    """Give a text as the column `WITH_SPACING` holds it: whole, and the same whichever system saved it."""
    return text.replace("\r\n", "\n")


def excerpt(text: str | None, words: Sequence[str], position: int, length: int = 1, context: int = 40) -> Excerpt:
    """Cut out `length` words from `position` on, with up to `context` words on each side, as `text` has them.

    Where the words aren't simply the pieces of the text, as in a treebank that spells out "du" as "de le", they are
    joined by spaces instead. An ellipsis stands for what is left out.
    """
    if not words:
        return Excerpt("", "", "")
    spans = None if text is None else word_spans(text, words)
    if text is None or spans is None:
        text = " ".join(words)
        ends = list(accumulate(len(word) + 1 for word in words))
        spans = [(end - 1 - len(word), end - 1) for word, end in zip(words, ends, strict=True)]
    last = position + length - 1
    first_shown = max(0, position - context)
    last_shown = min(len(words) - 1, last + context)
    start = spans[position][0]
    stop = spans[last][1]
    before = ("… " if first_shown > 0 else "") + text[spans[first_shown][0] : start]
    after = text[stop : spans[last_shown][1]] + (" …" if last_shown < len(words) - 1 else "")
    return Excerpt(before, text[start:stop], after)


def word_spans(text: str, words: Sequence[str]) -> list[tuple[int, int]] | None:
    """Find where each word starts and stops in a text, or return None if the words aren't its pieces in order."""
    spans = []
    at = 0
    for word in words:
        start = None
        # A word may itself be several pieces with spaces between, as the target of a mask is.
        for piece in word.split():
            found = text.find(piece, at)
            if found < 0 or _KEPT.search(text, at, found):
                return None
            start = found if start is None else start
            at = found + len(piece)
        spans.append((at if start is None else start, at))
    return None if _KEPT.search(text, at) else spans


def text_with_spans(row: Mapping[str, Any], words: Sequence[str]) -> tuple[str, list[tuple[int, int]], bool]:
    """Give a sentence as it was written, and where its words are in that. `row` has the columns `WRITTEN`.

    Where the words aren't the pieces of the text, they are joined by spaces instead, and the last value is True.
    """
    text = row.get(WITH_SPACING) or row["text"]
    spans = word_spans(text, words)
    if spans is not None:
        return text, spans, False
    text = " ".join(words)
    return text, word_spans(text, words) or [], True


def texts_with_spans(written: pa.Table, words: pa.ListArray) -> tuple[list[str], np.ndarray, int]:
    """Do as `text_with_spans` does for many sentences, mostly without Python, so that a GPU isn't kept waiting.

    Returns:
        The texts; each word's start and stop in its text, as (words, 2); and how many texts were made from words.
    """
    column = pc.coalesce(*(written[name] for name in (WITH_SPACING, "text") if name in written.column_names))
    texts = column.to_pylist()
    first_words = words.offsets.to_numpy() - words.offsets[0].as_py()
    spans, is_found = _plain_spans(column.combine_chunks(), words.flatten(), first_words)
    respaced = 0
    for row in np.flatnonzero(~is_found):
        texts[row], found, is_respaced = text_with_spans({"text": texts[row]}, words[row].as_py())
        spans[first_words[row] : first_words[row + 1]] = np.reshape(found, (-1, 2))
        respaced += is_respaced
    return texts, spans, respaced


def _plain_spans(texts: pa.Array, words: pa.Array, first_words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the spans in the usual sentence, whose words are just its text without the spaces. Also mark those."""
    text_codes, text_edges = _code_points(texts)
    word_codes, word_edges = _code_points(words)
    kept = np.flatnonzero(_IS_KEPT[np.minimum(text_codes, len(_IS_KEPT) - 1)])
    kept_edges = np.searchsorted(kept, text_edges)
    is_found = np.diff(kept_edges) == np.diff(word_edges[first_words])
    lengths = np.diff(word_edges)
    if not len(kept) or not len(word_codes):
        return np.zeros((len(words), 2), np.int64), np.zeros_like(is_found)
    sentence = np.repeat(np.arange(len(texts)), np.diff(first_words))
    # A word starts at the kept character that has as many before it as the words before it have.
    shift = kept_edges[:-1] - word_edges[first_words[:-1]]
    starts = kept.take(word_edges[:-1] + shift[sentence], mode="clip")
    in_text = np.arange(len(word_codes)) + np.repeat(starts - word_edges[:-1], lengths)
    differs = text_codes.take(in_text, mode="clip") != word_codes
    differs |= ~_IS_KEPT[np.minimum(word_codes, len(_IS_KEPT) - 1)]
    is_found[sentence[np.searchsorted(word_edges, np.flatnonzero(differs), "right") - 1]] = False
    is_found[sentence[lengths == 0]] = False
    starts -= text_edges[sentence]
    return np.stack([starts, starts + lengths], 1), is_found


def _code_points(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Lay some strings' code points end to end, and give the edges between the strings."""
    texts = texts.cast(pa.large_string())
    all_in_one = pa.LargeListArray.from_arrays([0, len(texts)], texts)
    joined = pc.binary_join(all_in_one, pa.scalar("", pa.large_string()))[0].as_py()
    edges = np.r_[0, np.cumsum(pc.utf8_length(texts).to_numpy(), dtype=np.int64)]
    return np.frombuffer(joined.encode("utf-32-le"), np.uint32), edges


def edited(row: Mapping[str, Any], words: Sequence[str], changes: Mapping[int, str]) -> dict[str, Any]:
    """Write a sentence again, with other text in place of some words. `changes` has that text by position.

    `row` and the result have the columns `WRITTEN`. An empty text takes a word out, with a space beside it.
    """
    if row.get(PAIR):
        return _edited_pair(row[PAIR], words, changes)
    chat = Chat.parse(row[MESSAGES]) if row.get(MESSAGES) else None
    parts = [text_of(message) for message in chat.messages] if chat else []
    spans = word_spans(chat.text, words) if chat else None
    if spans is None:
        text, spans, _ = text_with_spans(row, words)
        chat = None
        parts = [text]
    starts = [0, *accumulate(len(part) + len(BETWEEN_MESSAGES) for part in parts)]
    # Going backwards, a change moves none of the words that are still to come.
    for position in sorted(changes, reverse=True):
        start, stop = spans[position]
        number = bisect_right(starts, start) - 1
        before = parts[number][: start - starts[number]]
        after = parts[number][stop - starts[number] :]
        if not changes[position] and not before.strip():
            after = after.lstrip()
        elif not changes[position] and not after[:1].strip():
            before = before.rstrip()
        parts[number] = before + changes[position] + after
    if chat is None:
        return {"text": parts[0]}
    pairs = zip(chat.messages, parts, strict=True)
    rewritten = [message if part == text_of(message) else message | {"content": part} for message, part in pairs]
    return {"text": BETWEEN_MESSAGES.join(parts), MESSAGES: Chat(rewritten, chat.arguments).to_json()}


def _edited_pair(pair: Mapping[str, Any], words: Sequence[str], changes: Mapping[int, str]) -> dict[str, Any]:
    """Do as `edited` does to each text of a pair."""
    count = pair["first_words"]
    in_first = {position: text for position, text in changes.items() if position < count}
    in_second = {position - count: text for position, text in changes.items() if position >= count}
    first = edited({"text": pair["first"]}, words[:count], in_first)["text"]
    second = edited({"text": pair["second"]}, words[count:], in_second)["text"]
    words_left = count - list(in_first.values()).count("")
    return {"text": f"{first} {second}", PAIR: {"first": first, "second": second, "first_words": words_left}}

"""Measuring how well predicted tags match the true ones."""

from collections.abc import Sequence
from typing import Any, NamedTuple

# Each sentence's tags. A word that the tokenizer erases has None for a prediction.
Tags = Sequence[Sequence[str | None]]
_SPAN_PREFIXES = ("B-", "I-")


class _Span(NamedTuple):
    """Consecutive words that are tagged as one thing, such as a name of two words."""

    sentence: int
    start: int
    stop: int
    kind: str


def score(true: Tags, predicted: Tags) -> dict[str, Any]:
    """Compute the accuracy by word. If the true tags are B-, I- and O, add the precision, recall and F1 of spans."""
    pairs: list[tuple[str | None, str | None]] = []
    for true_tags, predicted_tags in zip(true, predicted, strict=True):
        pairs.extend(zip(true_tags, predicted_tags, strict=True))
    right_words = sum(true_tag == predicted_tag for true_tag, predicted_tag in pairs)
    scores = {"sentences": len(true), "words": len(pairs), "accuracy": right_words / len(pairs)}
    if all(_is_span_tag(true_tag) for true_tag, _ in pairs):
        scores |= _span_scores(true, predicted)
    return scores


def _is_span_tag(tag: str | None) -> bool:
    return tag is not None and (tag == "O" or tag.startswith(_SPAN_PREFIXES))


def _span_scores(true: Tags, predicted: Tags) -> dict[str, float]:
    """Score whole spans, which are right only if both ends and the kind match. With no true span there is no score."""
    expected = _spans(true)
    if not expected:
        return {}
    found = _spans(predicted)
    right = len(expected & found)
    return {
        "span_precision": right / max(1, len(found)),
        "span_recall": right / len(expected),
        "span_f1": 2 * right / (len(expected) + len(found)),
    }


def _spans(sentences: Tags) -> set[_Span]:
    """Find the spans that the tags mark. As in the CoNLL tasks, an I- tag opens a span if none of its kind is open."""
    spans = set()
    for sentence, sentence_tags in enumerate(sentences):
        tags = [tag or "O" for tag in sentence_tags]
        tags.append("O")  # This closes a span that runs to the end of the sentence.
        start = 0
        open_kind = None
        for position, tag in enumerate(tags):
            if open_kind is not None:
                if tag == f"I-{open_kind}":
                    continue
                spans.add(_Span(sentence, start, position, open_kind))
            start = position
            open_kind = tag[2:] if tag.startswith(_SPAN_PREFIXES) else None
    return spans

"""How well predicted tags match the true ones."""

from collections.abc import Sequence
from typing import Any

Tags = Sequence[Sequence[str | None]]


def score(true: Tags, predicted: Tags) -> dict[str, Any]:
    """Accuracy by word, and for B-/I- tags the precision, recall and F1 of whole spans."""
    pairs = [pair for both in zip(true, predicted, strict=True) for pair in zip(*both, strict=True)]
    scores = {"sentences": len(true), "words": len(pairs), "accuracy": sum(a == b for a, b in pairs) / len(pairs)}
    if all(tag == "O" or (tag or "")[:2] in ("B-", "I-") for tag, _ in pairs) and (expected := _spans(true)):
        found = _spans(predicted)
        right = len(expected & found)
        scores["span_precision"], scores["span_recall"] = right / max(1, len(found)), right / len(expected)
        scores["span_f1"] = 2 * right / (len(expected) + len(found))
    return scores


def _spans(sentences: Tags) -> set[tuple[int, int, int, str]]:
    """(sentence, start, stop, kind). As in the CoNLL tasks, an I- tag opens a span where none of its kind is open."""
    spans = set()
    for number, tags in enumerate(sentences):
        start, kind = 0, None
        for position, tag in enumerate([*(tag or "O" for tag in tags), "O"]):
            if kind is None or tag != f"I-{kind}":
                if kind is not None:
                    spans.add((number, start, position, kind))
                start, kind = position, tag[2:] if tag[:2] in ("B-", "I-") else None
    return spans

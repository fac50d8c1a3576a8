"""What a reader without JavaScript sees: the notes, the alignment table and some concepts."""

from collections.abc import Iterable
from html import escape
from typing import Any

CONCEPTS_SHOWN = 30
WORDS_SHOWN = 12


def summary(data: dict[str, Any]) -> str:
    """Return HTML in which everything taken from `data` is escaped."""
    parts = [
        _element("h1", data["title"]),
        _element("p", f"{data['model']} on {', '.join(data['corpus'])}"),
        _element("p", "This is a summary. Turn on JavaScript to search every concept and read its sentences."),
        *(f'<p class="note">{escape(note)}</p>' for note in data["leftOut"]),
        *(f'<p class="note">{escape(note)}</p>' for note in data["notes"]),
        _alignment(data),
    ]
    if data["layers"]:
        parts.append(_concepts(max(data["layers"], key=lambda layer: layer["layer"])))
    parts += [_element("h2", "How this run was made"), _table(["Setting", "Value"], data["facts"])]
    if "methods" in data:
        paragraphs = [data["methods"]["advice"], data["methods"]["text"], *data["methods"]["references"]]
        parts += [_element("h2", "A methods paragraph"), *(_element("p", text) for text in paragraphs)]
    return "\n".join(parts)


def _alignment(data: dict[str, Any]) -> str:
    names = [tagset["name"] for tagset in data["tagsets"]]
    rows = (
        [
            layer["layer"],
            layer["k"],
            _score(layer),
            layer["one_word"],
            *(_score(layer["tagsets"].get(name)) for name in names),
        ]
        for layer in data["layers"]
    )
    rule = f"A concept aligns with a tag when at least {data['threshold'] * 100:g}% of its occurrences carry it."
    return (
        _element("h2", "Aligned concepts")
        + _element("p", rule)
        + _table(["Layer", "Concepts", "Any tag", "Of one word", *names], rows)
    )


def _score(score: dict[str, Any] | None) -> str:
    if score is None:
        return "–"
    chance = "unknown" if score["chance"] is None else f"{score['chance']:.1f}, p = {score['p_value']:.2g}"
    coverage = "" if score.get("coverage") is None else f", coverage {score['coverage']:.0%}"
    return f"{score['aligned']} (chance {chance}{coverage})"


def _concepts(layer: dict[str, Any]) -> str:
    rows = (
        [
            concept["concept"],
            ", ".join(word for word, _ in concept["words"][:WORDS_SHOWN]),
            ", ".join(f"{tagset}: {tag}" for tagset, tag, _ in concept["tags"]),
        ]
        for concept in sorted(layer["concepts"], key=lambda concept: -concept["types"])[:CONCEPTS_SHOWN]
    )
    heading = _element("h2", f"Layer {layer['layer']}: the concepts with the most word types")
    return heading + _table(["Concept", "Words", "Tags"], rows)


def _table(head: list[str], rows: Iterable[Iterable[object]]) -> str:
    lines = ["".join(_element("th", cell) for cell in head)]
    lines += ["".join(_element("td", cell) for cell in row) for row in rows]
    return '<div class="panel scroll"><table>' + "".join(f"<tr>{line}</tr>" for line in lines) + "</table></div>"


def _element(name: str, text: object) -> str:
    return f"<{name}>{escape(str(text))}</{name}>"

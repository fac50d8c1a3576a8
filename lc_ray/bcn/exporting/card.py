"""The data card. Its header tells Hugging Face `datasets` which files make up each split."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import yaml

_SOURCES = {
    "consolidated": "the agreed answer of the annotators named",
    "model": "model-labelled: proposed by the language model named, and checked by nobody",
    "automatic": "nobody has labelled the concept, and `AUTO:number:words` gives its most frequent words",
}


def data_card(
    facts: Mapping[str, Any],
    data_files: Mapping[str, str],
    splits: Mapping[str, int],
    labels: Sequence[Mapping[str, Any]],
    concepts: Sequence[Mapping[str, Any]],
    notes: Sequence[str],
) -> bytes:
    header: dict[str, Any] = {"pretty_name": "Latent concepts", "task_categories": ["token-classification"]}
    if data_files:
        listed = [{"split": split, "path": path} for split, path in data_files.items()]
        header["configs"] = [{"config_name": "default", "data_files": listed}]
    sections = [
        f"---\n{yaml.safe_dump(header, sort_keys=False)}---",
        "# Latent concepts",
        "Words in context, each with the latent concept that a classifier gave it, made with lc-ray after Dalvi et "
        "al. (2022). A model chose every instance. People, where any are named, labelled concepts and not instances. "
        "The text keeps the licence of its source.",
        _table([{"How it was made": name, "": value} for name, value in facts.items()]),
        "Held-out precision is agreement with the clustering, on the kind of word that was clustered. It says nothing "
        "of other words, nor of whether a label is apt.",
        *(f"Note: {_text(note)}" for note in notes),
        "## Splits",
        "A sentence's split follows from a hash of its text, so copies of a sentence share one.",
        _table([{"split": name, "tokens": count} for name, count in splits.items()]),
        "## Labels",
        "\n".join(f"- `{name}`: {text}." for name, text in _SOURCES.items()),
        _table(labels),
        "## Concepts",
        _table(concepts),
    ]
    return ("\n\n".join(sections) + "\n").encode()


def _table(rows: Sequence[Mapping[str, Any]]) -> str:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    head = [line(name.replace("_", " ") for name in rows[0]), line(["---"] * len(rows[0]))]
    return "\n".join(head + [line(map(_cell, row.values())) for row in rows])


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.1%}"
    return f"{value:,}" if isinstance(value, int) else _text("" if value is None else str(value))


def _text(text: str) -> str:
    """Users' text as text in Markdown: no markup, link, formula or broken table."""
    special = r"[\\`*\[\]<>&|$~]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\."
    return re.sub(special, lambda found: f"&#{ord(found[0])};", " ".join(text.split()))

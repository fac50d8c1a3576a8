"""The data card. Its header tells Hugging Face `datasets` which files make up each split."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import yaml

_SOURCES = {
    "consolidated": "the agreed answer of the annotators named",
    "model": "model-labelled: proposed by the language model named, and checked by nobody",
    "automatic": "nobody has labelled the concept, and `AUTO:number:words` gives three of its words",
}
# The characters that Markdown would read as something other than text.
_MARKUP = re.compile(
    r"""
    [\\`*\[\]<>&|$~]      # emphasis, code, links, HTML, table cells and formulas
    | (?<![^\W_])_        # an underscore that follows no letter or digit
    | _(?![^\W_])         # an underscore that no letter or digit follows
    | :(?=//)             # the colon of a URL
    | (?<=www)\.          # the first dot of a web address
    """,
    re.VERBOSE,
)


def data_card(
    facts: Mapping[str, Any],
    data_files: Mapping[str, str],
    splits: Mapping[str, int],
    labels: Sequence[Mapping[str, Any]],
    concepts: Sequence[Mapping[str, Any]],
    notes: Sequence[str],
    documents: str | None = None,
    split_by: str = "sentence",
) -> bytes:
    """Write the data set's README.md.

    Args:
        facts: How the data set was made, as names and values.
        data_files: The pattern that matches each split's files. It is empty if `datasets` can load none of them.
        splits: The number of instances in each split.
        labels: The rows of the table of labels.
        concepts: The rows of the table of concepts.
        notes: Warnings for the reader.
        documents: The pattern that matches the files of documents, if the data set has those apart.
        split_by: What has its split by a hash of its text.
    """
    header: dict[str, Any] = {"pretty_name": "Latent concepts", "task_categories": ["token-classification"]}
    if data_files:
        listed = [{"split": split, "path": path} for split, path in data_files.items()]
        header["configs"] = [{"config_name": "default", "data_files": listed}]
    if documents:
        header["configs"].append({"config_name": "documents", "data_files": [{"split": "train", "path": documents}]})
    sections = [
        f"---\n{yaml.safe_dump(header, sort_keys=False)}---",
        "# Latent concepts",
        "Words in context, each with the latent concept that a classifier gave it, made with lc-ray after Dalvi et "
        "al. (2022). A model chose every instance. People, where any are named, labelled concepts and not instances. "
        "The text keeps the licence of its source.",
        _table([{"How it was made": name, "": value} for name, value in facts.items()]),
        "A word is here if its concept's probability reaches the threshold, or a label's does. That of a label is "
        "the sum over the concepts that have it or a label below it. Where only a label reaches it, `concept` is null.",
        "Held-out precision and recall measure agreement with the clustering, on the kind of word that was clustered. "
        "They say nothing of other words, nor of whether a label is apt.",
        *(f"Note: {_escape(note)}" for note in notes),
        "## Splits",
        f"A {split_by}'s split follows from a hash of its text, so copies of a {split_by} share one.",
        _table([{"split": name, "tokens": count} for name, count in splits.items()]),
        "## Labels",
        "\n".join(f"- `{name}`: {text}." for name, text in _SOURCES.items()),
        _table(labels),
        "## Concepts",
        _table(concepts),
    ]
    return ("\n\n".join(sections) + "\n").encode()


def _table(rows: Sequence[Mapping[str, Any]]) -> str:
    """Format rows as a Markdown table, whose headings are the first row's keys."""
    headings = [name.replace("_", " ") for name in rows[0]]
    lines = [_table_line(headings), _table_line(["---"] * len(headings))]
    for row in rows:
        lines.append(_table_line(_cell(value) for value in row.values()))
    return "\n".join(lines)


def _table_line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _cell(value: Any) -> str:
    """Format one value of a table. Every float in the card is a share, and is shown as a percentage."""
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.1%}"
    if isinstance(value, int):
        return f"{value:,}"
    return _escape(str(value))


def _escape(text: str) -> str:
    """Escape a user's text, so that Markdown makes no markup, link or formula of it, and it can't break a table."""
    one_line = " ".join(text.split())
    return _MARKUP.sub(lambda match: f"&#{ord(match[0])};", one_line)

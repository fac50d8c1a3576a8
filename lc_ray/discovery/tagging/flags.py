"""Reading the --tagset flags: which tag sets the user asks for, and from where."""

import re
from dataclasses import dataclass
from pathlib import Path

from lc_ray.discovery.tagging.corpus_labels import CorpusLabels
from lc_ray.errors import InputError
from lc_ray.tags.catalogue import AUTOENCODER, DEFAULT_COLUMNS, PREDICTION
from lc_ray.tags.tag_set import NGRAM

_NAME = re.compile(r"[\w.-]{1,40}")
_KINDS = ("tagger", "dic", "table", "labels", "column", "cased", "coarse", PREDICTION, AUTOENCODER)


@dataclass(frozen=True)
class TagSource:
    """Where a tag set comes from."""

    kind: str  # one that the user can spell out, or "nltk", or "file" for any that must be looked at to tell
    place: str  # a path, a column, or the name of a tagger or of a finer tag set


def requested_tagsets(entries: list[str]) -> dict[str, str | None]:
    """Read entries such as "pos" and "sem=FILE" as each name's source, which is None for a bare name."""
    requested: dict[str, str | None] = {}
    for entry in entries:
        name, equals, source = (part.strip() for part in entry.partition("="))
        if not _NAME.fullmatch(name) or (equals and not source):
            raise InputError(f"--tagset {entry:.200}: give NAME or NAME=SOURCE, with a short name such as sem.")
        is_taken = name in (NGRAM, "default") or requested.get(name) not in (None, source)
        if equals and is_taken:
            raise InputError(f"--tagset {entry:.200}: the name {name} is taken. Give this tag set another.")
        requested[name] = source or requested.get(name)
    return requested


def parse_source(text: str, labels: CorpusLabels) -> TagSource:
    """Tell what kind of source follows "NAME=". `kind:place` says it outright."""
    kind, colon, place = text.partition(":")
    if colon and kind in _KINDS:
        return TagSource(kind, place)
    if text in labels.word_columns or text.isdigit() or text in DEFAULT_COLUMNS:
        return TagSource("column", text)
    if text == "nltk":
        return TagSource("nltk", "")
    # A file or a tagger's folder goes before a column of the same name.
    if _NAME.fullmatch(text) and not Path(text).exists():
        if text == PREDICTION:
            return TagSource(PREDICTION, "")
        if labels.of_column(text, text):
            return TagSource("column", text)
    return TagSource("file", text)

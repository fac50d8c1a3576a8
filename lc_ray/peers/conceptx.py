"""Clusters, sentences, labels and annotations, as ConceptX and Transformers Concept Net lay them out."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.corpus.text import composed, opening, read_json, read_lines
from lc_ray.errors import InputError

NO_LABEL = "N/A"
SEPARATOR = "|||"
# Transformers Concept Net opens only this name, whatever the number of clusters.
TCN_CLUSTERS = "clusters-600.txt"
# It also needs an annotation for every cluster. An automatic name begins with this, so an import can tell it apart.
UNLABELLED = "(no label) "
# Its first page is layer 0. In an export without that layer, the page's annotation begins with this.
SIGNPOST = "This export has no layer 0."


class _Member(NamedTuple):
    """The numbers that follow the word on one line of a clusters file."""

    nth: int  # which of the word's occurrences this is, from 1
    sentence: int
    position: int
    cluster: int


# What a table of clusters calls those numbers.
_COLUMNS = ("count", "sentence", "position", "cluster")


def read_strings(url: str, encoding: str) -> list[str]:
    """Read sentences or their labels, as one JSON list or a line each. Empty ones stay, since clusters count them."""
    file_name = url.lower().rpartition("/")[2]
    if ".json" not in file_name:
        return [line for _, line in read_lines(url, encoding, exact=True)]
    items = read_json(url, encoding) if opening(url, encoding).startswith("[") else None
    if items is None or not all(isinstance(item, str) for item in items):
        raise InputError(f"{url} must be one JSON list of strings, each with a sentence's words or labels.")
    return items


def read_clusters(url: str, encoding: str, sentences: Sequence[Sequence[str]], origin: str) -> pa.Table:
    """Read a clusters file, and check each word against `sentences`, which come from the file `origin`.

    Returns a row for each occurrence, in corpus order: count, sentence, position, cluster, and its order in the file.
    """
    members = []
    line_numbers = []
    for number, line in read_lines(url, encoding, exact=True):
        if line.strip():
            members.append(_parse_member(line, f"{url}, line {number}", sentences, origin))
            line_numbers.append(number)
    if not members:
        raise InputError(f"{url} holds no clusters.")
    values = np.array(members, np.int64)
    # A place is a sentence and a position.
    places = values[:, 1:3]
    order = np.lexsort((places[:, 1], places[:, 0]))
    repeats = np.flatnonzero(~np.diff(places[order], axis=0).any(1))
    if len(repeats):
        first = line_numbers[order[repeats[0]]]
        second = line_numbers[order[repeats[0] + 1]]
        raise InputError(f"{url}, lines {first} and {second} are about one occurrence. Keep one.")
    columns = dict(zip(_COLUMNS, values[order].T, strict=True))
    return pa.table(columns | {"order": order})


def _parse_member(line: str, where: str, sentences: Sequence[Sequence[str]], origin: str) -> _Member:
    """Read one line of a clusters file. `where` names the line in an error."""
    word, *cells = line.strip().rsplit(SEPARATOR, len(_COLUMNS))
    if len(cells) < len(_COLUMNS) or not all(re.fullmatch(r"\s*[0-9]{1,9}\s*", cell) for cell in cells):
        raise InputError(f"{where}: expected word|||count|||sentence|||position|||cluster.")
    member = _Member(*map(int, cells))
    words = sentences[member.sentence] if member.sentence < len(sentences) else []
    actual = words[member.position] if member.position < len(words) else None
    if actual is None or composed(actual) != composed(word.strip()):
        shown = "nothing" if actual is None else repr(actual)[:60]
        raise InputError(
            f"{where} has {word!r:.60} as word {member.position} of sentence {member.sentence}, both from 0, and "
            f"{origin} has {shown} there. Check that they belong together."
        )
    return member


def read_annotations(url: str, encoding: str) -> dict[int, str]:
    """Read the text that describes each cluster, by the cluster's number."""
    texts = read_json(url, encoding)
    if not isinstance(texts, dict) or not all(_is_annotation(key, text) for key, text in texts.items()):
        raise InputError(f'{url} must be one JSON object such as {{"c0": "River mammals"}}.')
    return {int(key.lstrip("c")): text for key, text in texts.items() if not text.startswith(UNLABELLED)}


def _is_annotation(key: str, text: object) -> bool:
    return re.fullmatch(r"c?[0-9]{1,9}", key) is not None and isinstance(text, str)


def write_clusters(file: IO[bytes], table: pa.Table, words: pa.Array) -> None:
    """Write rows of a clusters file from a table such as `read_clusters` returns, and each row's word."""
    numbers = [table[name].cast(pa.string()) for name in _COLUMNS]
    write_lines(file, pc.binary_join_element_wise(words, *numbers, SEPARATOR).to_pylist())


def write_lines(file: IO[bytes], lines: Iterable[str]) -> None:
    """Write lines of text in UTF-8."""
    file.writelines(f"{line}\n".encode() for line in lines)


def write_strings(file: IO[bytes], strings: Iterable[str]) -> None:
    """Write strings as one JSON list, without holding them all."""
    file.write(b"[")
    for number, string in enumerate(strings):
        file.write(b", " + json_bytes(string) if number else json_bytes(string))
    file.write(b"]")


def json_bytes(value: object) -> bytes:
    """Write a value as JSON in UTF-8."""
    return json.dumps(value, ensure_ascii=False).encode()

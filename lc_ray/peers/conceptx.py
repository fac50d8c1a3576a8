"""Clusters, sentences, labels and annotations, as ConceptX and Transformers Concept Net lay them out."""

import json
import re
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from lc_ray.corpus.text import composed, opening, read_json, read_lines
from lc_ray.errors import InputError

NO_LABEL = "N/A"
_MARK = "|||"
_COLUMNS = ("count", "sentence", "position", "cluster")


def read_strings(url: str, encoding: str) -> list[str]:
    """Sentences or their labels: one JSON list, or a line each. Clusters count them, so empty ones stay."""
    if ".json" not in url.lower().rpartition("/")[2]:
        return [line for _, line in read_lines(url, encoding, exact=True)]
    found = read_json(url, encoding) if opening(url, encoding).startswith("[") else None
    if found is None or not all(isinstance(item, str) for item in found):
        raise InputError(f"{url} must be one JSON list of strings, each with a sentence's words or labels.")
    return found


def read_clusters(url: str, encoding: str, sentences: Sequence[Sequence[str]], origin: str) -> pa.Table:
    """count, sentence, position, cluster and order, in corpus order. Each word is checked against its sentence."""
    rows, lines = [], []
    for number, line in read_lines(url, encoding, exact=True):
        if not line.strip():
            continue
        word, *cells = line.strip().rsplit(_MARK, len(_COLUMNS))
        if len(cells) < len(_COLUMNS) or not all(re.fullmatch(r"\s*[0-9]{1,9}\s*", cell) for cell in cells):
            raise InputError(f"{url}, line {number}: expected word|||count|||sentence|||position|||cluster.")
        _, sentence, position, _ = row = tuple(map(int, cells))
        there = sentences[sentence][position : position + 1] if sentence < len(sentences) else []
        if list(map(composed, there)) != [composed(word.strip())]:
            raise InputError(
                f"{url}, line {number} has {word!r:.60} as word {position} of sentence {sentence}, both from 0, and "
                f"{origin} has {repr(there[0])[:60] if there else 'nothing'} there. Check that they belong together."
            )
        rows.append(row)
        lines.append(number)
    if not rows:
        raise InputError(f"{url} holds no clusters.")
    values = np.array(rows, np.int64)
    order = np.lexsort((values[:, 2], values[:, 1]))
    if len(twice := np.flatnonzero(~np.diff(values[order, 1:3], axis=0).any(1))):
        first, second = (lines[i] for i in order[twice[0] : twice[0] + 2])
        raise InputError(f"{url}, lines {first} and {second} are about one occurrence. Keep one.")
    return pa.table(dict(zip(_COLUMNS, values[order].T, strict=True)) | {"order": order})


def read_annotations(url: str, encoding: str) -> dict[int, str]:
    found = read_json(url, encoding)
    if not isinstance(found, dict) or not all(
        re.fullmatch(r"c?[0-9]{1,9}", key) and isinstance(text, str) for key, text in found.items()
    ):
        raise InputError(f'{url} must be one JSON object such as {{"c0": "River mammals"}}.')
    return {int(key.lstrip("c")): text for key, text in found.items()}


def clusters_bytes(words: Iterable[str], table: pa.Table) -> bytes:
    rows = zip(words, *(table[name].to_pylist() for name in _COLUMNS), strict=True)
    return "".join(_MARK.join(map(str, row)) + "\n" for row in rows).encode()


def json_bytes(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode()

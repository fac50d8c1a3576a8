"""Turning rows of a data set into the content of a file, in each of the formats."""

import json
import re
from collections.abc import Sequence

import pyarrow as pa

from lc_ray.labels.consolidated import Naming
from lc_ray.store.folder import parquet_bytes

NO_LABEL = "N/A"


def as_parquet(rows: pa.Table) -> bytes:
    """Format the rows as a Parquet file."""
    return bytes(parquet_bytes(rows))


def as_jsonl(rows: pa.Table) -> bytes:
    """Format the rows as JSON, one on each line."""
    lines = []
    for batch in rows.to_batches(4096):
        for row in batch.to_pylist():
            # The text is escaped to ASCII, since some readers end a line at U+2028.
            lines.append(json.dumps(row) + "\n")
    return "".join(lines).encode()


def as_parallel(rows: pa.Table, namings: Sequence[Naming]) -> tuple[bytes, bytes]:
    """Format the rows as a file of words and a file of labels, which match line by line and word by word.

    Each sentence that holds an instance gets a line, so its rows must be adjacent. Its other words get NO_LABEL.
    """
    label_of_concept = ["|||".join(map(_one_word, naming.labels)) for naming in namings]
    sentence_ids = rows["sentence_id"].to_pylist()
    positions = rows["position"].to_pylist()
    concepts = rows["concept"].to_pylist()
    word_lines: list[str] = []
    label_lines: list[list[str]] = []
    last_sentence_id = None
    for row, sentence_id in enumerate(sentence_ids):
        if sentence_id != last_sentence_id:
            last_sentence_id = sentence_id
            words = rows["words"][row].as_py()
            word_lines.append(" ".join(map(_one_word, words)))
            label_lines.append([NO_LABEL] * len(words))
        label_lines[-1][positions[row]] = label_of_concept[concepts[row]]
    word_file = "".join(line + "\n" for line in word_lines)
    label_file = "".join(" ".join(labels) + "\n" for labels in label_lines)
    return word_file.encode(), label_file.encode()


def _one_word(text: str) -> str:
    """Replace white space, or an empty text, by an underscore, so that splitting a line at spaces keeps it whole."""
    return re.sub(r"\s+", "_", text) or "_"

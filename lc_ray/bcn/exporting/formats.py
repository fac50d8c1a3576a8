"""A shard of a data set, as the files of each format."""

import json
import re
from collections.abc import Sequence

import pyarrow as pa

from lc_ray.labels.consolidated import Naming
from lc_ray.store.folder import parquet_bytes

NO_LABEL = "N/A"


def as_parquet(rows: pa.Table) -> bytes:
    return bytes(parquet_bytes(rows))


def as_jsonl(rows: pa.Table) -> bytes:
    # Escaped to ASCII, since some readers end a line at U+2028.
    return "".join(json.dumps(row) + "\n" for batch in rows.to_batches(4096) for row in batch.to_pylist()).encode()


def as_parallel(rows: pa.Table, namings: Sequence[Naming]) -> tuple[bytes, bytes]:
    """A line of words and a line of labels for each sentence that holds an instance."""
    tags = ["|||".join(map(_one_word, naming.labels)) for naming in namings]
    words: list[str] = []
    labels: list[list[str]] = []
    last = None
    for i, (sentence, position, concept) in enumerate(
        zip(*(rows[name].to_pylist() for name in ("sentence_id", "position", "concept")), strict=True)
    ):
        if sentence != last:
            last, own = sentence, rows["words"][i].as_py()
            words.append(" ".join(map(_one_word, own)))
            labels.append([NO_LABEL] * len(own))
        labels[-1][position] = tags[concept]
    return "".join(f"{line}\n" for line in words).encode(), "".join(" ".join(row) + "\n" for row in labels).encode()


def _one_word(text: str) -> str:
    return re.sub(r"\s+", "_", text) or "_"

"""Choosing among a BCN's instances, a shard at a time."""

import difflib
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from lc_ray.bcn.building.ledger import Bcn
from lc_ray.bcn.building.shard_records import LabelledShard
from lc_ray.bcn.exporting.layers import Numbering
from lc_ray.corpus.sample import occurrence_hashes, text_hashes
from lc_ray.errors import InputError
from lc_ray.labels.answers import clean_label, is_under
from lc_ray.labels.consolidated import AUTOMATIC, Naming
from lc_ray.store.folder import Folder


def concepts_under(namings: Sequence[Naming], prefixes: Sequence[str], notes: Sequence[str]) -> np.ndarray:
    """Mark the concepts that have a label at or below one of the prefixes.

    Raises:
        InputError: A prefix matches no concept. The message ends with `notes`, which may explain why.
    """
    found = np.zeros(len(namings), bool)
    for prefix in map(clean_label, prefixes):
        matches = np.array([_has_label_under(naming, prefix) for naming in namings])
        if not matches.any():
            hint = _suggest_labels(namings, prefix)
            raise InputError(" ".join([f"No concept has the label {prefix}, or one below it.", hint, *notes]))
        found |= matches
    return found


def _has_label_under(naming: Naming, prefix: str) -> bool:
    return any(is_under(label, prefix) for label in naming.labels)


def _suggest_labels(namings: Sequence[Naming], prefix: str) -> str:
    """Write a sentence that names the labels most like a prefix that matched nothing."""
    known: set[str] = set()
    for naming in namings:
        if naming.source != AUTOMATIC:
            known.update(naming.labels)
    if not known:
        return "The run has no consolidated label for these concepts."
    nearest = difflib.get_close_matches(prefix, sorted(known), n=3, cutoff=0)
    return f"The nearest are {', '.join(nearest)}."


def hashed_instances(bcn: Bcn, wanted: np.ndarray, seed: int) -> Iterator[tuple[pa.Table, pa.Table]]:
    """Yield `read_shard` of each of a BCN's shards."""
    return (read_shard(bcn.folder, shard, Numbering.of(bcn), wanted, seed) for shard in bcn.shards())


def read_shard(
    folder: Folder, shard: LabelledShard, numbering: Numbering, wanted: np.ndarray, seed: int
) -> tuple[pa.Table, pa.Table]:
    """Read a shard's sentences, and its instances of the concepts that `wanted` marks, as `numbering` counts them.

    The instances get two more columns. `row` is the place of the instance's sentence in the shard. `hash` depends on
    the sentence's text, the position and the seed, and serves to draw instances at random.
    """
    sentences = folder.get_table(shard.sentences)
    all_instances = numbering.in_one_row(folder.get_table(shard.instances))
    if "labels" in all_instances.column_names:
        # These came from a pack. An export joins them again, in the same way as a run's.
        all_instances = all_instances.drop_columns("labels")
    instances = all_instances.filter(pa.array(wanted[all_instances["concept"].to_numpy()]))
    rows = np.searchsorted(sentences["sentence_id"].to_numpy(), instances["sentence_id"].to_numpy())
    sentence_hashes = text_hashes(sentences["text"], seed)[rows]
    hashes = occurrence_hashes(sentence_hashes, instances["position"].to_numpy())
    return sentences, instances.append_column("row", [rows]).append_column("hash", [hashes])

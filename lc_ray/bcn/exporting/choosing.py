"""Choosing among a BCN's instances, a shard at a time."""

import difflib
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from lc_ray.bcn.building.ledger import Bcn
from lc_ray.corpus.sample import occurrence_hashes, text_hashes
from lc_ray.errors import InputError
from lc_ray.labels.answers import clean_label, is_under
from lc_ray.labels.consolidated import AUTOMATIC, Naming


def concepts_under(namings: Sequence[Naming], prefixes: Sequence[str], notes: Sequence[str]) -> np.ndarray:
    """Whether each concept has a label at or below one of the prefixes."""
    found = np.zeros(len(namings), bool)
    for prefix in map(clean_label, prefixes):
        own = np.array([any(is_under(label, prefix) for label in naming.labels) for naming in namings])
        if not own.any():
            known = sorted({label for n in namings if n.source != AUTOMATIC for label in n.labels})
            near = ", ".join(difflib.get_close_matches(prefix, known, 3, 0))
            hint = f"The nearest are {near}." if known else "The run has no consolidated label for these concepts."
            raise InputError(" ".join([f"No concept has the label {prefix}, or one below it.", hint, *notes]))
        found |= own
    return found


def hashed_instances(bcn: Bcn, wanted: np.ndarray, seed: int) -> Iterator[tuple[pa.Table, pa.Table]]:
    """Each shard's sentences, and its instances of the wanted concepts.

    An instance gets `row`, its sentence's place in the shard, and a `hash` to be chosen by.
    """
    for sentences, instances in bcn.tables():
        instances = instances.filter(pa.array(wanted[instances["concept"].to_numpy()]))
        row = np.searchsorted(sentences["sentence_id"].to_numpy(), instances["sentence_id"].to_numpy())
        hashes = occurrence_hashes(text_hashes(sentences["text"], seed)[row], instances["position"].to_numpy())
        yield sentences, instances.append_column("row", [row]).append_column("hash", [hashes])

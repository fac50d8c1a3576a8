"""Choosing among a BCN's instances, a shard at a time."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lc_ray.bcn.building.shard_records import LabelledShard
from lc_ray.bcn.instances import InstanceReader, with_columns
from lc_ray.corpus.sample import occurrence_hashes, text_hashes
from lc_ray.errors import InputError
from lc_ray.labels.answers import CONSOLIDATED, clean_label, is_under
from lc_ray.labels.consolidated import AUTOMATIC, MODEL, Naming
from lc_ray.labels.hierarchy import GivenLabels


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
    is_suggested = any(naming.source == MODEL for naming in namings)
    hint = "" if is_suggested else " A language model's labels count only with --suggestions."
    if not known:
        return f"The run has no consolidated label for these concepts.{hint}"
    nearest = difflib.get_close_matches(prefix, sorted(known), n=3, cutoff=0)
    return f"The nearest are {', '.join(nearest)}.{hint}"


def concepts_numbered(numbers: Sequence[int], k: int, url: str) -> np.ndarray:
    """Mark some of the `k` concepts of the BCN at `url`. Raises InputError for a number that is none of them."""
    if max(numbers) >= k:
        raise InputError(f"--concept is {max(numbers)}, and {url} has concepts 0 to {k - 1}.")
    return np.isin(np.arange(k), numbers)


@dataclass(frozen=True)
class Choice:
    """Which instances are wanted: those that have a marked concept or a marked label.

    Attributes:
        reader: Reads the instances.
        concepts: Has a mark for each concept, as the reader numbers them.
        labels: Has a mark for each name in the reader's hierarchy.
        seed: Decides the instances' hashes.
    """

    reader: InstanceReader
    concepts: np.ndarray
    labels: np.ndarray
    seed: int

    def read(self, shard: LabelledShard) -> tuple[pa.Table, pa.Table]:
        """Read a shard's sentences, and all its instances with `labels`, `label_confidences` and `label_source`.

        The instances get two more columns. `wanted` says whether they are. `hash` depends on the sentence's text, the
        position and the seed, and serves to draw instances at random.
        """
        sentences = self.reader.folder.get_table(shard.sentences)
        instances, labels = self.reader.read_apart(shard)
        numbers = self.reader.numbering.numbers(instances)
        rows = np.searchsorted(sentences["sentence_id"].to_numpy(), instances["sentence_id"].to_numpy())
        sentence_hashes = text_hashes(sentences["text"], self.seed)[rows]
        columns = labels.columns(self.reader.hierarchy.names) | {
            "label_source": self._sources(numbers, labels),
            "wanted": ((numbers >= 0) & self.concepts[numbers]) | labels.any_among(self.labels),
            "hash": occurrence_hashes(sentence_hashes, instances["position"].to_numpy()),
        }
        return sentences, with_columns(instances, columns)

    def _sources(self, numbers: np.ndarray, labels: GivenLabels) -> pa.Array:
        """Say who made each instance's labels. Without a concept, one that a model had any part in is the model's."""
        sources = [naming.source for naming in self.reader.namings]
        by_model = labels.any_among(self.reader.hierarchy.carried_by(np.array(sources) == MODEL))
        places = np.where(numbers >= 0, numbers, len(sources) + by_model)
        return pa.array([*sources, CONSOLIDATED, MODEL]).take(places)

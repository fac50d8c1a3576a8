"""Reading a BCN's instances with their labels, at any threshold. Whatever reads a BCN's labels does so here."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from lc_ray.bcn.building.ledger import Bcn
from lc_ray.bcn.building.shard_records import LabelledShard
from lc_ray.bcn.classifier.candidates import OTHERS, probabilities_of
from lc_ray.errors import InputError
from lc_ray.labels.consolidated import Naming
from lc_ray.labels.hierarchy import GivenLabels, Hierarchy
from lc_ray.store.folder import Folder, StoredFile


@dataclass(frozen=True)
class Numbering:
    """Gives each layer's concepts numbers of their own, after those of the layers below.

    Attributes:
        layers: The layers, in ascending order.
        edges: The number of each layer's first concept, and last the number of them all.
    """

    layers: list[int]
    edges: list[int]

    @classmethod
    def of(cls, bcn: Bcn) -> "Numbering":
        """Number the concepts of a BCN's layers."""
        return cls(bcn.layers, np.cumsum([0, *(layer.spec.k for layer in bcn.pins.layers)]).tolist())

    def of_layer(self, layer: int) -> slice:
        """Give the numbers of one layer's concepts."""
        place = self.layers.index(layer)
        return slice(self.edges[place], self.edges[place + 1])

    def places(self, instances: pa.Table) -> np.ndarray:
        """Find each instance's place in `layers`."""
        if "layer" not in instances.column_names:
            return np.zeros(len(instances), np.int64)
        return np.searchsorted(self.layers, instances["layer"].to_numpy())

    def firsts(self, instances: pa.Table) -> np.ndarray:
        """Give the number of the first concept of each instance's layer."""
        return np.array(self.edges)[self.places(instances)]

    def numbers(self, instances: pa.Table) -> np.ndarray:
        """Give the number of each instance's concept, or -1 where it has none."""
        return pc.add(instances["concept"], self.firsts(instances)).fill_null(-1).to_numpy()


@dataclass(frozen=True)
class InstanceReader:
    """Reads the shards of a BCN. It is small, and can be sent to a worker.

    Attributes:
        folder: The BCN's folder.
        numbering: The layers that are read.
        namings: The labels of the concepts, as `numbering` counts those.
        hierarchy: The same labels, with every level above them.
        thresholds: The threshold of each layer.
        needs_candidates: Whether the stored instances may lack a word that is confident now, or its concept.
        labels_are_stored: Whether the stored instances have the labels that they would be given now, as a pack's do.
    """

    folder: Folder
    numbering: Numbering
    namings: list[Naming]
    hierarchy: Hierarchy
    thresholds: list[float]
    needs_candidates: bool
    labels_are_stored: bool = False

    @classmethod
    def of(
        cls, bcn: Bcn, run: str | None = None, suggestions: bool = False, threshold: float | None = None
    ) -> "InstanceReader":
        """Read with the labels that `Bcn.namings` gives. A `threshold` of None stands for the BCN's own."""
        namings = [naming for layer in bcn.layers for naming in bcn.only(layer).namings(run, suggestions)]
        are_stored = bcn.pins.pack is not None and bcn.pins.keeps_candidates and threshold is None
        return replace(cls.with_namings(bcn, namings, threshold), labels_are_stored=are_stored)

    @classmethod
    def with_namings(cls, bcn: Bcn, namings: list[Naming], threshold: float | None) -> "InstanceReader":
        """Read with the given labels.

        Raises:
            InputError: The threshold is lower than the BCN's, and the BCN kept nothing below that.
        """
        built_with = [layer.spec.threshold for layer in bcn.pins.layers]
        is_lower = threshold is not None and threshold < max(built_with)
        if is_lower and not bcn.pins.keeps_candidates:
            raise InputError(
                f"--threshold is {threshold:g}, and {bcn.folder.url} was begun by a release that kept nothing below "
                f"{max(built_with):g}. Give that or more, or build into a new folder."
            )
        hierarchy = Hierarchy([naming.labels for naming in namings])
        thresholds = built_with if threshold is None else [threshold] * len(built_with)
        needs_candidates = is_lower or bcn.pins.pack is not None or not hierarchy.is_automatic.all()
        return cls(bcn.folder, Numbering.of(bcn), namings, hierarchy, thresholds, needs_candidates)

    def probabilities(self, shard: LabelledShard) -> tuple[pa.Table, csr_array]:
        """Read all of a shard's words that have a likeliest concept, and a sparse matrix of (words, concepts)."""
        return self._probabilities(shard.candidates or shard.instances)

    def read(self, shard: LabelledShard) -> pa.Table:
        """Read a shard's instances, with `labels` and `label_confidences`.

        `concept` is null where only a label is confident. `confidence` is always that of the likeliest concept.
        """
        instances, labels = self.read_apart(shard)
        return with_columns(instances, labels.columns(self.hierarchy.names))

    def read_apart(self, shard: LabelledShard) -> tuple[pa.Table, GivenLabels]:
        """Do `read`, but give the labels as numbers beside the table."""
        words, probabilities = self._probabilities(self.file_of(shard))
        thresholds = np.array(self.thresholds)[self.numbering.places(words)]
        labels = self.hierarchy.give(probabilities, self.numbering.numbers(words), thresholds)
        return confident_words(words, labels, thresholds)

    def read_quickly(self, shard: LabelledShard) -> tuple[pa.Table, GivenLabels]:
        """Do `read_apart` for a caller that needs no automatic labels. Stored labels then spare it the candidates."""
        if not self.labels_are_stored:
            return self.read_apart(shard)
        instances = self.folder.get_table(shard.instances)
        lists = instances["labels"].combine_chunks()
        spelled = lists.flatten().dictionary_encode()
        places = {name.casefold(): place for place, name in enumerate(self.hierarchy.names)}
        known = np.array([places[name.casefold()] for name in spelled.dictionary.to_pylist()], np.int64)
        confidences = instances["label_confidences"].combine_chunks().flatten().to_numpy()
        labels = GivenLabels(lists.offsets.to_numpy(), known[spelled.indices.to_numpy()], confidences)
        return instances.drop_columns(["labels", "label_confidences"]), labels

    def file_of(self, shard: LabelledShard) -> StoredFile:
        """Choose the file that a shard's instances are read from."""
        return shard.candidates if shard.candidates and self.needs_candidates else shard.instances

    def _probabilities(self, file: StoredFile) -> tuple[pa.Table, csr_array]:
        words = self.folder.get_table(file)
        if "layer" in words.column_names:
            words = words.filter(pc.field("layer").isin(self.numbering.layers))
        matrix = probabilities_of(words, self.numbering.edges[-1], self.numbering.firsts(words))
        return words.select([name for name in words.column_names if name not in (*OTHERS, "labels")]), matrix


def confident_words(
    words: pa.Table, labels: GivenLabels, threshold: float | np.ndarray
) -> tuple[pa.Table, GivenLabels]:
    """Keep the words whose concept or some label is confident, and take the concept from those where it isn't."""
    has_concept = words["confidence"].to_numpy().astype(np.float64) >= threshold
    is_instance = has_concept | (np.diff(labels.edges) > 0)
    concept = pa.array(words["concept"].to_numpy(), mask=~has_concept)
    instances = words.set_column(words.column_names.index("concept"), "concept", concept).filter(is_instance)
    return instances, labels.take(is_instance)


def with_columns(table: pa.Table, columns: dict[str, pa.Array]) -> pa.Table:
    """Add columns at the end of a table."""
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | columns)

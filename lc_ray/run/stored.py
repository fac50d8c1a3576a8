"""One pass's results, found by their names in the manifest."""

import os
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Generic

import numpy as np
import pyarrow as pa

from lc_ray.corpus.units import SENTENCE
from lc_ray.encode.reading import Reading
from lc_ray.encode.spec import NEEDS_MODEL, ModelSpec
from lc_ray.errors import InputError, MissingPartError
from lc_ray.run import tables
from lc_ray.run.catalogue import CONCEPTS
from lc_ray.run.concepts import sentence_names, streamed_names
from lc_ray.run.manifest import R, State, require_manifest
from lc_ray.run.records import Result, Slot
from lc_ray.run.resolved import RunResolved
from lc_ray.run.settings import RunSettings
from lc_ray.store.folder import Folder


class StoredPass(Generic[R]):
    """The results of a pass on any kind of folder. `stored["vectors/12"]` gives one, or raises MissingPartError."""

    def __init__(self, folder: Folder, state: State[R]) -> None:
        self.folder = folder
        self.state = state
        self._results: dict[str, Result] = {}

    def find(self, name: str) -> Result | None:
        """Find a result by its name, or return None if the pass hasn't finished it."""
        path = self.state.results.get(name)
        if path and name not in self._results:
            result = Slot(self.folder, path).record()
            if result:
                self._results[name] = result
        return self._results.get(name)

    def __getitem__(self, name: str) -> Result:
        result = self.find(name)
        if result:
            return result
        stage, _, which = name.partition("/")
        available = self.state.under(stage)
        missing = f"{stage} for {which}" if which else stage
        if available and which not in available:
            raise MissingPartError(f"{self.folder.url} has no {missing}. It has them for {', '.join(available)}.")
        raise MissingPartError(f"{self.folder.url} has no {missing}. Run `lc-ray run` to finish it.")

    def table(self, name: str, table: str, columns: list[str] | None = None) -> pa.Table:
        """Read one of the named tables of the result `name`."""
        return self.folder.get_table(self[name].tables[table], columns)

    @property
    def layers(self) -> list[int]:
        """The layers that have vectors or concepts, in ascending order."""
        names = self.state.under("vectors") + self.state.under("concepts")
        return sorted({int(name) for name in names})


class Stored(StoredPass[RunResolved]):
    """The results of a pass of `lc-ray run`."""

    @cached_property
    def settings(self) -> RunSettings:
        """The settings that the pass was made with."""
        return RunSettings.of_record(self.state.settings)

    @property
    def model(self) -> ModelSpec:
        """The model that the run studies."""
        if self.state.resolved.model is None:
            raise MissingPartError(f"{self.folder.url} has no model. Run `lc-ray run` to finish it.")
        return self.state.resolved.model

    @property
    def reading(self) -> Reading:
        """How the run reads text."""
        return self.state.resolved.reading

    @property
    def unit(self) -> str:
        """What the run's occurrences are: "word", "phrase" (words and phrases) or "sentence"."""
        return self.reading.unit

    @property
    def width(self) -> int:
        """The length of the run's vectors."""
        return self.reading.width(self.model)

    @property
    def tagsets(self) -> dict[str, str]:
        """Each tag set's description, by name."""
        return self.state.resolved.tagsets or {}

    def vectors(self, layer: int) -> Result:
        """Return a layer's vectors. Raises MissingPartError if it has none, as in a run that starts at its concepts."""
        if layer in self.layers and f"vectors/{layer}" not in self.state.results:
            raise MissingPartError(f"Layer {layer} has no vectors. {NEEDS_MODEL}")
        return self[f"vectors/{layer}"]

    @property
    def normalising(self) -> str:
        """How the run rescales its layers, in a few words."""
        standardised = self.state.resolved.standardised
        if self.settings.normalize != "auto":
            return self.settings.normalize
        return f"standardize at layer {', '.join(map(str, standardised))}" if standardised else "none"

    def normalize(self, layer: int) -> str:
        """Tell how a layer's vectors are rescaled before they are clustered: "none", "standardize" or "l2"."""
        return self.state.resolved.normalize(self.settings.normalize, layer)

    def has_tree(self, layer: int) -> bool:
        """Tell whether the run clustered a layer, by a method that gives a tree."""
        clusters = self.find(f"clusters/{layer}")
        return clusters is not None and "tree" in clusters.tables

    def chosen_layer(self, layer: int | None) -> int:
        """Check the layer that --layer names. None stands for the run's last."""
        if layer is None:
            return self.layers[-1]
        if layer not in self.layers:
            available = ", ".join(map(str, self.layers))
            raise InputError(f"--layer is {layer}, and {self.folder.url} has {available}. Give one of those.")
        return layer

    def names(self, layer: int) -> pa.Array:
        """Make the automatic name of each of a layer's concepts, without holding every occurrence in memory."""
        concepts = self[f"concepts/{layer}"]
        if self.unit == SENTENCE:
            assignment = tables.read_concepts(self.folder, concepts.tables["concepts"])
            return sentence_names(self.table("occurrences", "tokens", ["word"]).append_column("concept", [assignment]))

        def members() -> Iterator[pa.Table]:
            parts = self.vectors(layer).parts
            words = self.folder.get_batches(self["occurrences"].tables["tokens"], ["word"])
            assigned = self.folder.get_batches(concepts.tables["concepts"], ["concept"])
            blocks = zip(tables.in_parts(words, parts), tables.in_parts(assigned, parts), strict=True)
            for word_block, concept_block in blocks:
                yield word_block.append_column("concept", concept_block["concept"])

        return streamed_names(members, self.table("occurrences", "vocabulary"), CONCEPTS.facts(concepts).k)

    def sentences_with(self, ids: np.ndarray) -> dict[int, list[str]]:
        """Read the words of the sentences with these ids, without holding the other sentences in memory."""
        read = partial(self.folder.get_table, columns=["sentence_id", "words"])
        rows = tables.take_rows(read, self["sentences"].parts, np.unique(ids))
        return dict(zip(rows["sentence_id"].to_pylist(), rows["words"].to_pylist(), strict=True))


def open_stored(path: str | os.PathLike[str]) -> Stored:
    """Open a run's last pass that ended, or else what there is of its first pass."""
    folder = Folder(path)
    manifest = require_manifest(folder, RunResolved)
    return Stored(folder, manifest.current or manifest.pending or State({}, RunResolved()))


def open_finished(path: str | os.PathLike[str]) -> Stored:
    """Open a run's last pass that ended. Raises InputError if none has."""
    folder = Folder(path)
    state = require_manifest(folder, RunResolved).current
    if state is None:
        raise InputError(f"{folder.url} is unfinished. `lc-ray run -o {folder.url}` resumes it.")
    return Stored(folder, state)

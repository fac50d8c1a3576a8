"""One pass's results, by their names in the manifest."""

import os
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from lc_ray.encode.spec import NEEDS_MODEL
from lc_ray.errors import InputError, MissingPartError
from lc_ray.run import tables
from lc_ray.run.concepts import streamed_names
from lc_ray.run.manifest import State, require_manifest
from lc_ray.run.records import Result, Slot
from lc_ray.store.folder import Folder


class Stored:
    def __init__(self, folder: Folder, state: State) -> None:
        self.folder, self.state = folder, state
        self._read: dict[str, Result] = {}

    def find(self, name: str) -> Result | None:
        path = self.state.results.get(name)
        if path and name not in self._read and (result := Slot(self.folder, path).record()):
            self._read[name] = result
        return self._read.get(name)

    def __getitem__(self, name: str) -> Result:
        if result := self.find(name):
            return result
        stage, _, which = name.partition("/")
        held = self.state.under(stage)
        reason = (
            f"It has them for {', '.join(held)}." if held and which not in held else "Run `lc-ray run` to finish it."
        )
        raise MissingPartError(f"{self.folder.url} has no {stage}{which and ' for ' + which}. {reason}")

    def vectors(self, layer: int) -> Result:
        if layer in self.layers and f"vectors/{layer}" not in self.state.results:
            raise MissingPartError(f"Layer {layer} has no vectors. {NEEDS_MODEL}")
        return self[f"vectors/{layer}"]

    def has_tree(self, layer: int) -> bool:
        return "imported" not in self[f"concepts/{layer}"].tables and "tree" in self[f"clusters/{layer}"].tables

    def table(self, name: str, table: str, columns: list[str] | None = None) -> pa.Table:
        return self.folder.get_table(self[name].tables[table], columns)

    @property
    def layers(self) -> list[int]:
        return sorted({int(layer) for stage in ("vectors", "concepts") for layer in self.state.under(stage)})

    @property
    def language(self) -> str:
        return self.state.settings.get("language", "en")

    @property
    def tagsets(self) -> dict[str, str]:
        """Each tag set's description, by name."""
        return self.state.resolved.get("tagsets", {})

    def chosen_layer(self, asked: int | None) -> int:
        """The layer that --layer names, or the last."""
        if asked is not None and asked not in self.layers:
            held = ", ".join(map(str, self.layers))
            raise InputError(f"--layer is {asked}, and {self.folder.url} has {held}. Give one of those.")
        return self.layers[-1] if asked is None else asked

    def names(self, layer: int) -> pa.Array:
        """Each concept's automatic name, without holding every occurrence."""
        concepts = self[f"concepts/{layer}"]

        def members() -> Iterator[pa.Table]:
            shards = self.vectors(layer).parts
            tokens = self.folder.get_batches(self["occurrences"].tables["tokens"], ["word"])
            labels = self.folder.get_batches(concepts.tables["concepts"], ["concept"])
            for words, own in zip(tables.in_parts(tokens, shards), tables.in_parts(labels, shards), strict=True):
                yield words.append_column("concept", own["concept"])

        return streamed_names(members, self.table("occurrences", "vocabulary"), concepts.info["k"])

    def sentences_with(self, ids: np.ndarray) -> dict[int, list[str]]:
        """The words of some sentences, without holding the others."""
        found = tables.take_rows(
            lambda file: self.folder.get_table(file, ["sentence_id", "words"]),
            self["sentences"].parts,
            np.unique(ids),
        )
        return dict(zip(found["sentence_id"].to_pylist(), found["words"].to_pylist(), strict=True))


def open_stored(path: str | os.PathLike[str]) -> Stored:
    folder = Folder(path)
    manifest = require_manifest(folder)
    return Stored(folder, manifest.current or manifest.pending or State())


def open_finished(path: str | os.PathLike[str]) -> Stored:
    folder = Folder(path)
    if (state := require_manifest(folder).current) is None:
        raise InputError(f"{folder.url} is unfinished. `lc-ray run -o {folder.url}` resumes it.")
    return Stored(folder, state)

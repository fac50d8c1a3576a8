"""`lc-ray export`: a run in the peers' formats. What was imported goes out with the numbers that it came with."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lc_ray.discovery.supplied_labels import as_labels
from lc_ray.errors import InputError
from lc_ray.labels.consolidated import AUTOMATIC, MODEL, Naming, name_concepts
from lc_ray.labels.store import LabelStore
from lc_ray.peers import conceptx, neurox
from lc_ray.peers.conceptx import NO_LABEL, json_bytes
from lc_ray.peers.neurox import Activations
from lc_ray.peers.settings import RunExportSettings
from lc_ray.run.outputs import Outputs, outputs
from lc_ray.run.reading import Run
from lc_ray.run.records import Slot
from lc_ray.run.resolved import FilesResolved
from lc_ray.run.stored import Stored, open_finished
from lc_ray.store.folder import Folder
from lc_ray.tags.catalogue import NGRAM

_CONTEXT = 12  # words on each side, in the atlas's text


@dataclass
class InterchangeResolved(FilesResolved):
    """What a pass of `lc-ray export` records."""

    KIND = "interchange"


def export_run(path: str, output: str, settings: RunExportSettings) -> dict[str, Any]:
    stored, formats = open_finished(path), dict.fromkeys(settings.format)
    if absent := set(settings.layers or []) - set(stored.layers):
        raise InputError(f"--layers has {min(absent)}, and {path} has {', '.join(map(str, stored.layers))}.")
    export = _Export(stored, settings.layers or stored.layers)
    if formats.keys() & {"neurox", "neurox-json", "atlas"}:
        export.check_vectors(every_word=bool(formats.keys() & {"neurox", "neurox-json"}))
    with outputs(Folder(output), InterchangeResolved, settings.model_dump()) as out:
        for name in formats:
            getattr(export, name.replace("-", "_"))(out)
    return {"folder": output, "files": list(dict.fromkeys(out.files)), "notes": list(dict.fromkeys(export.notes))}


class _Export:
    """A method for each format."""

    def __init__(self, stored: Stored, layers: list[int]) -> None:
        self._stored, self._run, self._layers, self.notes = stored, Run(stored), layers, list[str]()
        record = stored.state.resolved.imported
        self._imported = found.info if record and (found := Slot(stored.folder, record.result).record()) else {}
        self._table, tokens = self._run.sentences(), self._run.tokens()
        self._index = self._table["line"].to_numpy() - 1 if self._imported else np.arange(len(self._table))
        self._sentence, self._position = tokens["sentence_id"].to_numpy(), tokens["position"].to_numpy()
        plain = self._table["words"].to_pylist()
        self._words = [[_joined(word) for word in own] for own in plain]
        if spaced := sum(a != b for pair in zip(plain, self._words, strict=True) for a, b in zip(*pair, strict=True)):
            self.notes.append(f"{spaced:,} word(s) hold a space, which is written as _.")

    def conceptx(self, out: Outputs) -> None:
        self._clusters(out)
        columns = self._imported.get("labels", {})
        for name in self._run.tagsets:
            if name not in (NGRAM, *columns, *columns.values()):
                out.put({f"labels_{name}.json": json_bytes(self._lines(self._by_word(self._tags(name))))})
        for column, name in columns.items():
            out.put({f"labels_{name}.json": json_bytes(self._lines(self._table[column].to_pylist()))})

    def tcn(self, out: Outputs) -> None:
        self._clusters(out)
        for layer in self._layers:
            named = {number: came or "; ".join(_given(naming)) for number, naming, came in self._named(layer)}
            out.put(
                {f"layer{layer}/annotations.json": json_bytes({f"c{n}": named[n] for n in sorted(named) if named[n]})}
            )

    def parallel(self, out: Outputs) -> None:
        for layer in self._layers:
            names = ["|||".join(came.split("; ") if came else naming.labels) for _, naming, came in self._named(layer)]
            labels = self._by_word([names[concept] for concept in self._run.concepts(layer)])
            for ending, lines in (("word", self._texts), ("label", self._lines(labels))):
                out.put({f"layer{layer}/concepts.{ending}": "".join(f"{line}\n" for line in lines).encode()})

    def neurox(self, out: Outputs) -> None:
        with out.writing("activations.hdf5") as file:
            neurox.write_hdf5(file, self._layers, self._activations(self._layers))

    def neurox_json(self, out: Outputs) -> None:
        for layer in self._layers:
            with out.writing(f"activations-layer{layer}.json") as file:
                neurox.write_json(file, self._activations([layer]))

    def atlas(self, out: Outputs) -> None:
        places = zip(self._sentence.tolist(), self._position.tolist(), strict=True)
        table = self._run.tokens().append_column("text", [[_in_context(self._words[s], p) for s, p in places]])
        for name in (name for name in self._run.tagsets if name != NGRAM):
            table = table.append_column(f"tag_{name}", pa.array(self._tags(name), pa.string()))
        for layer in self._layers:
            concepts, names = self._run.concepts(layer), ["; ".join(naming.labels) for naming in self._namings(layer)]
            own = table.append_column("concept", [concepts]).append_column("label", pc.take(names, concepts))
            with out.writing(f"atlas-layer{layer}.parquet") as file:
                self._with_vectors(file, own, layer)

    def check_vectors(self, every_word: bool) -> None:
        for layer in self._layers:
            self._stored.vectors(layer)
        lacking = sum(map(len, self._words)) - len(self._sentence)
        if every_word and (not self._stored.state.settings["keep_all"] or (lacking and self._imported.get("clusters"))):
            remedy = (
                "Make a run of its sentences with --keep-all." if self._imported else "Run it with --keep-all first."
            )
            raise InputError(f"NeuroX's files have every word's vector, and the run lacks {lacking:,}. {remedy}")
        if every_word and lacking:
            self.notes.append(f"{lacking:,} word(s) have no vector, and get zeros in NeuroX's files.")

    @cached_property
    def _texts(self) -> list[str]:
        return self._lines([[text] for text in self._table["text"].to_pylist()] if self._imported else self._words)

    def _lines(self, by_sentence: list[list[str]]) -> list[str]:
        lines = [""] * self._imported.get("sentences", len(by_sentence))
        for index, own in zip(self._index, by_sentence, strict=True):
            lines[index] = " ".join(own)
        return lines

    def _by_word(self, labels: list[Any]) -> list[list[str]]:
        found = [[NO_LABEL] * len(own) for own in self._words]
        for sentence, position, label in zip(self._sentence, self._position, labels, strict=True):
            found[sentence][position] = _joined(label) if label else NO_LABEL
        return found

    def _tags(self, name: str) -> list[str | None]:
        found: list[str | None] = [None] * len(self._sentence)
        for token, tag in zip(*self._run.tags(name).to_pydict().values(), strict=True):
            found[token] = f"{found[token]}|||{tag}" if found[token] else tag
        return found

    def _kept(self, layer: int) -> bool:
        return "imported" in self._stored[f"concepts/{layer}"].tables

    def _numbered(self, layer: int) -> pa.Table:
        """A row an occurrence, as `conceptx.read_clusters` gives them."""
        if self._kept(layer):
            return self._stored.table(f"concepts/{layer}", "imported")
        concepts, words = self._run.concepts(layer), self._run.tokens()["word"].to_pandas()
        table = {"count": words.groupby(words).cumcount().to_numpy() + 1, "sentence": self._index[self._sentence]}
        return pa.table(table | {"position": self._position, "cluster": concepts, "order": concepts})

    def _clusters(self, out: Outputs) -> None:
        if "sentences.json" not in out.files:
            out.put({"sentences.json": json_bytes(self._texts)})
            for layer in self._layers:
                table = self._numbered(layer).append_column("word", self._run.tokens()["word"]).sort_by("order")
                name = f"layer{layer}/clusters-{self._stored[f'concepts/{layer}'].info['k']}.txt"
                out.put({name: conceptx.clusters_bytes(map(_joined, table["word"].to_pylist()), table)})

    def _named(self, layer: int) -> Iterator[tuple[int, Naming, str | None]]:
        """Each concept's number in the files, its labels, and the text that it came with if those still say that."""
        numbers = dict(
            zip(self._run.concepts(layer).tolist(), self._numbered(layer)["cluster"].to_pylist(), strict=True)
        )
        texts = self._imported["annotations"].get(str(layer), {}) if self._kept(layer) else {}
        for concept, naming in enumerate(self._namings(layer)):
            text = texts.get(str(numbers[concept]), "")
            yield numbers[concept], naming, text if as_labels(text) == _given(naming) else None

    def _namings(self, layer: int) -> list[Naming]:
        answers, names = LabelStore(self._stored.folder).answers(), self._run.summary(layer)["name"].to_pylist()
        namings = name_concepts(answers, layer, self._stored[f"concepts/{layer}"].digest, names, True)
        if count := sum(naming.source == MODEL for naming in namings):
            self.notes.append(f"{count:,} concept(s) of layer {layer} are model-labelled, which these files can't say.")
        return namings

    def _activations(self, layers: list[int]) -> Iterator[Activations]:
        def rows(layer: int) -> Iterator[np.ndarray]:
            for part in self._stored[f"vectors/{layer}"].parts:
                yield from self._stored.folder.get_vectors(part.file)

        streams, width = [rows(layer) for layer in layers], self._stored.model.width
        edges = np.searchsorted(self._index[self._sentence], np.arange(len(self._texts) + 1))
        for index, text in enumerate(self._texts):
            x = np.zeros((len(layers), len(text.split()), width), np.float32)
            for position in self._position[edges[index] : edges[index + 1]]:
                x[:, position] = [next(stream) for stream in streams]
            yield text, x

    def _with_vectors(self, file: IO[bytes], table: pa.Table, layer: int) -> None:
        with pq.ParquetWriter(file, table.schema.append(pa.field("vector", pa.list_(pa.float32())))) as writer:
            for part in self._stored[f"vectors/{layer}"].parts:
                x = self._stored.folder.get_vectors(part.file).astype(np.float32)
                vectors = pa.FixedSizeListArray.from_arrays(x.ravel(), x.shape[1]).cast(pa.list_(pa.float32()))
                writer.write_table(table.slice(part.start, len(x)).append_column("vector", vectors))


def _given(naming: Naming) -> tuple[str, ...]:
    return () if naming.source == AUTOMATIC else naming.labels


def _joined(word: str) -> str:
    return "_".join(word.split()) or "_"


def _in_context(words: list[str], at: int) -> str:
    return " ".join([*words[max(0, at - _CONTEXT) : at], f"[{words[at]}]", *words[at + 1 : at + 1 + _CONTEXT]])

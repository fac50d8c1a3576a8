"""`lc-ray import`: store the peers' files as they are. `imported.py` has the stages that make a run of them."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from lc_ray.config import Settings
from lc_ray.config.peers import RunImportSettings
from lc_ray.corpus.files import files_at, stamp
from lc_ray.corpus.readers import WORDS, CorpusFile, Reading
from lc_ray.errors import InputError
from lc_ray.peers import conceptx, neurox
from lc_ray.peers.bundle import Bundle, layer_in, sort_files
from lc_ray.pipeline.discover import discover
from lc_ray.pipeline.imported import NO_MODEL, VERSION
from lc_ray.pipeline.ingest import Source, read_source
from lc_ray.progress import Reporter
from lc_ray.store.folder import Folder
from lc_ray.store.lock import exclusive
from lc_ray.store.manifest import State, manifest_to_continue
from lc_ray.store.records import Part, Slot, digest
from lc_ray.tags.catalogue import BUILT_IN
from lc_ray.tags.tagging import tags_in

_PART_BYTES = 2**27
_FIRST_BIT = 32  # a place is sentence << 32 | position


def import_run(paths: list[str], output: str, settings: RunImportSettings) -> None:
    urls = list(dict.fromkeys(url for path in paths for url in files_at(path)))
    bundle, folder = sort_files(urls, settings.encoding), Folder(output)
    if not bundle.activations and not (bundle.sentences and (bundle.clusters or bundle.labels)):
        raise InputError(
            "Give NeuroX activations; or sentences (sentences.json, x.word, x.in) with clusters (clusters-N.txt) or "
            f"labels (x.label). The files are {', '.join(urls[:5])}."
        )
    used = [[url, stamp(url)] for url in urls if url not in bundle.others]
    reading = settings.model_dump(include={"layers", "encoding", "labelled_by"})
    slot, manifest = Slot.keyed(folder, "imported", VERSION, files=used, **reading), manifest_to_continue(folder)
    earlier = manifest.pending or manifest.current
    if earlier and earlier.resolved.get("imported", {}).get("result") != slot.path:
        raise InputError(f"{output} holds another run. Give -o a new folder.")
    if not earlier or not slot.finished():
        files = _Files(bundle, settings)
        with exclusive(folder):
            manifest.save(folder)
            manifest.pending = files.store(slot, Reporter())
            manifest.save(folder)
    discover(None, output, **settings.model_dump(include={"model", "k", "language", "device"}, exclude_unset=True))


class _Files:
    """All is read and checked, but for the activations' values, before the folder is touched."""

    def __init__(self, bundle: Bundle, settings: RunImportSettings) -> None:
        self._bundle, self._settings, encoding = bundle, settings, settings.encoding
        self.notes = (
            [f"{len(bundle.others):,} file(s) are of no known kind, and were left out: {bundle.others[0]}."]
            if bundle.others
            else []
        )
        texts = {url: conceptx.read_strings(url, encoding) for url in bundle.sentences}
        self._layers_of: dict[str, list[int]] = {}
        zeros: list[int] = []
        for url in bundle.activations:
            texts[url] = list(self._survey(url, zeros))
        self.origin, self.texts = next(iter(texts.items()))
        self.words = [text.split() for text in self.texts]
        for url, own in texts.items():
            if _trimmed([text.split() for text in own]) != _trimmed(self.words):
                raise InputError(f"{url} and {self.origin} hold different sentences. Import them one at a time.")
        self.labels = {name: self._labels(url) for name, url in bundle.labels.items()}
        self.clusters = {
            layer: conceptx.read_clusters(url, encoding, self.words, self.origin)
            for layer, url in self._by_layer(bundle.clusters).items()
        }
        self.annotations = {
            layer: conceptx.read_annotations(url, encoding) for layer, url in self._by_layer(bundle.annotations).items()
        }
        if not self.clusters and not bundle.activations:
            self._labels_as_clusters()
        for layer, notes in self.annotations.items():
            known = set(self.clusters[layer]["cluster"].to_pylist()) if layer in self.clusters else set()
            if strays := notes.keys() - known:
                raise InputError(f"The annotations of layer {layer} name c{min(strays)}, and no clusters file has it.")
        self.places = self._places(np.array(zeros, np.int64))

    def store(self, slot: Slot, reporter: Reporter) -> State:
        folder = slot.folder
        columns = {
            f"{name}_labels"
            if name in (*BUILT_IN, "default", "source", "line", "text", "words", "sentence_id")
            else name: name
            for name in self.labels
        }

        def sentences(_: Counter[str]) -> Iterator[dict[str, Any]]:
            for i, (text, words) in enumerate(zip(self.texts, self.words, strict=True)):
                if words:
                    labels = {column: self.labels[name][i] for column, name in columns.items()}
                    yield {"line": i + 1, "text": text, "words": words} | labels

        file = CorpusFile(self.origin, Reading(), sentences, dict.fromkeys(columns, WORDS))
        corpus = read_source(
            Source(self.origin, Slot.keyed(folder, "corpus", VERSION, imported=slot.path), list(columns), file)
        )
        vectors = {layer: path for url in self._layers_of for layer, path in self._vectors(slot, url, reporter).items()}
        tables = {f"clusters-{layer}": table for layer, table in self.clusters.items()}
        ids = np.cumsum([bool(words) for words in self.words]) - 1
        position = (self.places & (2**_FIRST_BIT - 1)).astype(np.int32)
        tables["places"] = pa.table({"sentence_id": ids[self.places >> _FIRST_BIT], "position": position})
        info = {"sentences": len(self.texts), "vectors": vectors, "clusters": sorted(self.clusters), "labels": columns}
        info |= {"annotations": self.annotations, "labelled_by": self._settings.labelled_by, "notes": self.notes}
        slot.publish(tables=tables, info=info)
        layers = sorted({*vectors, *self.clusters})
        settings = Settings(model=NO_MODEL, pretokenized=True, keep_all=True, layers=layers)
        imported = {"result": slot.path, "tagsets": list(columns), "own_clusters": False}
        return State(settings.model_dump(), {"imported": imported}, {"corpus/0": corpus.path})

    def _survey(self, url: str, zeros: list[int]) -> Iterator[str]:
        """The file's sentences. Its layers, and the words whose vectors are all zeros, are noted on the way."""
        count = 0
        for number, (sentence, x) in enumerate(neurox.read_activations(url, self._settings.encoding)):
            if sentence.split():
                count = len(x)
                zeros += ((number << _FIRST_BIT) + np.flatnonzero(~x.any((0, 2)))).tolist()
            yield sentence
        named = [layer] if count == 1 and (layer := layer_in(url)) is not None else None
        asked = self._settings.layers
        if count > 1 and asked and len(asked) == 1 and self._bundle.clusters:  # the flag is then about the clusters
            asked = None
        layers = neurox.stated_layers(url) or named or asked or (list(range(count)) if count > 1 else [])
        if len(layers) != count or not count:
            raise InputError(f"{url} has {count} layer(s) of vectors. Say which with --layers.")
        if any(set(layers) & set(other) for other in self._layers_of.values()):
            raise InputError(f"{url} has a layer that another of the files has too. Name only one.")
        self._layers_of[url] = layers

    def _by_layer(self, urls: list[str]) -> dict[int, str]:
        found: dict[int, str] = {}
        for url in urls:
            if found.setdefault(layer := self._layer(url), url) != url:
                raise InputError(f"{url} and {found[layer]} are both of layer {layer}. Name only one.")
        return found

    def _layer(self, url: str) -> int:
        asked = self._settings.layers or []
        if (layer := layer_in(url)) is None and len(asked) != 1:
            raise InputError(f"The path of {url} doesn't say its layer, as `layer12` would. Give it with --layers.")
        if layer is not None and asked and layer not in asked:
            raise InputError(
                f"The path of {url} says layer {layer}, and --layers doesn't. Leave it out, or move the file."
            )
        return asked[0] if layer is None else layer

    def _labels(self, url: str) -> list[list[str]]:
        labels = [text.split() for text in conceptx.read_strings(url, self._settings.encoding)]
        labels = _trimmed(labels) + [[]] * (len(self.words) - len(_trimmed(labels)))
        if len(labels) > len(self.words):
            raise InputError(f"{url} has {len(labels):,} lines, and {self.origin} has {len(self.words):,}.")
        for line, (words, own) in enumerate(zip(self.words, labels, strict=True), 1):
            if len(words) != len(own):
                raise InputError(
                    f"Line {line} has {len(words)} words in {self.origin}, and {len(own)} labels in {url}."
                )
        return labels

    def _labels_as_clusters(self) -> None:
        """As in BCN's extracts, where a word's label stands for its concept."""
        if len(self.labels) > 1:
            raise InputError("With no clusters file, one file of labels gives the concepts. Name only one.")
        (name, labels), ids, counts = next(iter(self.labels.items())), dict[str, int](), Counter[str]()
        rows: list[tuple[int, ...]] = []
        for s, p, label in (
            (s, p, label) for s, own in enumerate(labels) for p, label in enumerate(own) if tags_in(label)
        ):
            counts[self.words[s][p]] += 1
            rows.append((counts[self.words[s][p]], s, p, ids.setdefault(label, len(ids)), len(rows)))
        if not rows:
            raise InputError(f"No word has a label in {self._bundle.labels[name]}.")
        layer = self._layer(self._bundle.labels[name])
        self.clusters[layer] = pa.table(list(np.array(rows).T), ["count", "sentence", "position", "cluster", "order"])
        self.annotations[layer] = {number: "; ".join(tags_in(label)) for label, number in ids.items()}
        self.notes.append(f"With no clusters file, each of the {len(ids):,} labels became a concept.")

    def _places(self, zeros: np.ndarray) -> np.ndarray:
        every = np.array(
            [(s << _FIRST_BIT) + p for s, own in enumerate(self.words) for p in range(len(own))]
            if self._layers_of
            else [],
            np.int64,
        )
        by_layer = {
            layer: (table["sentence"].to_numpy() << _FIRST_BIT) + table["position"].to_numpy()
            for layer, table in self.clusters.items()
        }
        if not by_layer:
            if len(zeros := np.unique(zeros)):
                self.notes.append(f"{len(zeros):,} word(s) have a vector of zeros, and are left out.")
            return np.setdiff1d(every, zeros)
        first, places = next(iter(by_layer.items()))
        if other := [layer for layer, own in by_layer.items() if not np.array_equal(own, places)]:
            raise InputError(f"Layers {first} and {other[0]} cluster different occurrences. Import them one at a time.")
        if len(every) > len(places):
            self.notes.append(f"The vectors of the {len(every) - len(places):,} words in no cluster are left out.")
        return places

    def _vectors(self, imported: Slot, url: str, reporter: Reporter) -> dict[int, str]:
        slots = {
            n: Slot.keyed(imported.folder, "vectors", VERSION, imported=imported.path, layer=n)
            for n in self._layers_of[url]
        }
        parts: dict[int, list[Part]] = {layer: [] for layer in slots}

        def rows() -> Iterator[tuple[int, np.ndarray]]:
            size = 0
            with reporter.task("Reading", len(self.texts), "sentences") as advance:
                for s, (_, x) in enumerate(neurox.read_activations(url, self._settings.encoding)):
                    start, stop = np.searchsorted(self.places, [s << _FIRST_BIT, (s + 1) << _FIRST_BIT])
                    if start < stop:
                        own = x[:, self.places[start:stop] - (s << _FIRST_BIT)]
                        yield (size := size + own.nbytes) // _PART_BYTES, own
                    advance(1)

        start = width = 0
        for _, group in groupby(rows(), lambda row: row[0]):
            block = np.concatenate([x for _, x in group], 1)
            for (layer, slot), x in zip(slots.items(), block, strict=True):
                parts[layer].append(slot.add_part(start, start + len(x), x))
            start, width = start + block.shape[1], block.shape[2]
        for layer, slot in slots.items():
            slot.publish(
                parts=parts[layer], info={"width": width}, content=digest([p.file.checksum for p in parts[layer]])
            )
        return {layer: slot.path for layer, slot in slots.items()}


def _trimmed(rows: list[list[str]]) -> list[list[str]]:
    """Without the empty ones at the end."""
    return rows[: max((i + 1 for i, row in enumerate(rows) if row), default=0)]

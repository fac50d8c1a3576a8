"""`lc-ray import`: store the peers' files as they are. `imported.py` has the stages that make a run of them."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from lc_ray.corpus.files import files_at, stamp
from lc_ray.corpus.readers import WORDS, CorpusFile, Reading
from lc_ray.discovery.discover import discover
from lc_ray.discovery.settings import RunSettings
from lc_ray.discovery.supplied import NO_MODEL
from lc_ray.errors import InputError
from lc_ray.peers import neurox
from lc_ray.peers.bundle import sort_files
from lc_ray.peers.contents import SENTENCE_BIT, Contents
from lc_ray.peers.settings import RunImportSettings
from lc_ray.progress import Reporter
from lc_ray.run.manifest import State, manifest_to_continue
from lc_ray.run.passes import start_pass
from lc_ray.run.records import Part, Slot, digest
from lc_ray.run.resolved import RunResolved, Supplied
from lc_ray.run.stage import Stage
from lc_ray.stages.ingest import read_source
from lc_ray.stages.sources import CORPUS, Source
from lc_ray.stages.vectors import VECTORS
from lc_ray.store.folder import Folder
from lc_ray.tags.catalogue import BUILT_IN

IMPORTED = Stage("imported", version=1)
_PART_BYTES = 2**27
_TAKEN = {*BUILT_IN, "default", "sentence_id", "source", "line", "text", "words"}  # by tag sets and columns


def import_run(paths: list[str], output: str, settings: RunImportSettings) -> None:
    urls = list(dict.fromkeys(url for path in paths for url in files_at(path)))
    bundle, folder = sort_files(urls, settings.encoding), Folder(output)
    if not bundle.activations and not (bundle.sentences and (bundle.clusters or bundle.labels)):
        raise InputError(
            "Give NeuroX activations; or sentences (sentences.json, x.word, x.in) with clusters (clusters-N.txt) or "
            f"labels (x.label). The files are {', '.join(urls[:5])}."
        )
    used = [[url, stamp(url)] for url in urls if url not in bundle.others]
    slot = IMPORTED.slot(folder, settings, files=used)
    earlier = manifest_to_continue(folder, RunResolved).newest
    if earlier and (earlier.resolved.imported is None or earlier.resolved.imported.result != slot.path):
        raise InputError(f"{output} holds another run. Give -o a new folder.")
    if not earlier or not slot.finished():
        files = Contents(bundle, settings.encoding, settings.layers)  # before the folder is touched
        with start_pass(folder, RunResolved) as this_pass:
            this_pass.save()
            this_pass.begin(_store(files, settings, slot, Reporter()))
            this_pass.save()
    discover(None, output, **settings.model_dump(include={"model", "k", "language", "device"}, exclude_unset=True))


def _store(files: Contents, settings: RunImportSettings, slot: Slot, reporter: Reporter) -> State:
    folder = slot.folder
    columns = {f"{name}_labels" if name in _TAKEN else name: name for name in files.labels}

    def sentences(_: Counter[str]) -> Iterator[dict[str, Any]]:
        for i, (text, words) in enumerate(zip(files.texts, files.words, strict=True)):
            if words:
                labels = {column: files.labels[name][i] for column, name in columns.items()}
                yield {"line": i + 1, "text": text, "words": words} | labels

    file = CorpusFile(files.origin, Reading(), sentences, dict.fromkeys(columns, WORDS))
    corpus = read_source(Source(files.origin, CORPUS.slot(folder, None, imported=slot.path), list(columns), file))
    vectors = {
        layer: path
        for url in files.layers_of
        for layer, path in _vectors(files, settings.encoding, slot, url, reporter).items()
    }
    tables = {f"clusters-{layer}": table for layer, table in files.clusters.items()}
    ids = np.cumsum([bool(words) for words in files.words]) - 1
    position = (files.places & (2**SENTENCE_BIT - 1)).astype(np.int32)
    tables["places"] = pa.table({"sentence_id": ids[files.places >> SENTENCE_BIT], "position": position})
    info = {"sentences": len(files.texts), "vectors": vectors, "clusters": sorted(files.clusters), "labels": columns}
    info |= {"annotations": files.annotations, "labelled_by": settings.labelled_by, "notes": files.notes}
    slot.publish(tables=tables, info=info)
    layers = sorted({*vectors, *files.clusters})
    made = RunSettings(model=NO_MODEL, pretokenized=True, keep_all=True, layers=layers)
    imported = Supplied(slot.path, list(columns), own_clusters=False)
    return State(made.model_dump(), RunResolved(imported=imported), {"corpus/0": corpus.path})


def _vectors(files: Contents, encoding: str, imported: Slot, url: str, reporter: Reporter) -> dict[int, str]:
    slots = {n: VECTORS.slot(imported.folder, None, imported=imported.path, layer=n) for n in files.layers_of[url]}
    parts: dict[int, list[Part]] = {layer: [] for layer in slots}

    def rows() -> Iterator[tuple[int, np.ndarray]]:
        size = 0
        with reporter.task("Reading", len(files.texts), "sentences") as advance:
            for s, (_, x) in enumerate(neurox.read_activations(url, encoding)):
                start, stop = np.searchsorted(files.places, [s << SENTENCE_BIT, (s + 1) << SENTENCE_BIT])
                if start < stop:
                    own = x[:, files.places[start:stop] - (s << SENTENCE_BIT)]
                    yield (size := size + own.nbytes) // _PART_BYTES, own
                advance(1)

    start = width = 0
    for _, group in groupby(rows(), lambda row: row[0]):
        block = np.concatenate([x for _, x in group], 1)
        for (layer, slot), x in zip(slots.items(), block, strict=True):
            parts[layer].append(slot.add_part(start, start + len(x), x))
        start, width = start + block.shape[1], block.shape[2]
    for layer, slot in slots.items():
        slot.publish(parts=parts[layer], info={"width": width}, content=digest([p.file.checksum for p in parts[layer]]))
    return {layer: slot.path for layer, slot in slots.items()}

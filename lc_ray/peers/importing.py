"""`lc-ray import`: store other tools' files as results, and then make an ordinary run that starts from those.

`discovery/supplied.py` is where the run takes them up.
"""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, Unpack

import numpy as np
import pyarrow as pa

from lc_ray.corpus.files import files_at, stamp
from lc_ray.corpus.readers import WORDS, CorpusFile, FileReading
from lc_ray.discovery.discover import discover
from lc_ray.discovery.supplied import NO_MODEL
from lc_ray.errors import InputError
from lc_ray.peers.bundle import choose_clusters, sort_files
from lc_ray.peers.contents import SENTENCE_BIT, Contents
from lc_ray.peers.settings import RunImportSettings
from lc_ray.progress import Reporter, silenced
from lc_ray.run.catalogue import CORPUS, IMPORT, VECTORS
from lc_ray.run.context import Context
from lc_ray.run.facts import ImportFacts, VectorFacts
from lc_ray.run.manifest import State
from lc_ray.run.reading import Run
from lc_ray.run.records import Part, Result, Slot, digest
from lc_ray.run.resolved import RunResolved, Supplied
from lc_ray.run.settings import RunSettings
from lc_ray.settings import checked
from lc_ray.settings.options import Location, RunImportOptions
from lc_ray.stages.ingest import read_source
from lc_ray.stages.sources import Source
from lc_ray.store.folder import Folder
from lc_ray.tags.catalogue import BUILT_IN

_PART_BYTES = 2**27
# Tag sets and the sentences' own columns have these names, so imported labels can't.
_TAKEN_NAMES = {*BUILT_IN, "default", "sentence_id", "source", "line", "text", "words"}


def import_run(
    files: Location | Sequence[Location],
    output: Location,
    *,
    progress: bool = True,
    **settings: Unpack[RunImportOptions],
) -> Run:
    """Make a run from the clusters and labels of ConceptX or Transformers Concept Net, or from NeuroX activations.

    Args:
        files: The other tool's files, or a folder of them.
        output: The new run's folder.
        progress: Whether to show progress on stderr.
        **settings: The flags of `lc-ray import` with underscores.

    Returns:
        The finished run.

    Raises:
        InputError: The files can't be read or don't agree, or a setting or the folder can't be used.

    Examples:
        >>> summary = lc_ray.export_run("runs/bert", "for-conceptx", format="conceptx", progress=False)
        >>> run = lc_ray.import_run("for-conceptx", "runs/imported", progress=False)
        >>> run.layers == lc_ray.open_run("runs/bert").layers
        True
    """
    chosen = checked(settings, RunImportSettings)
    paths = [files] if isinstance(files, str | os.PathLike) else files
    with silenced(not progress):
        return _import([os.fspath(path) for path in paths], os.fspath(output), chosen)


def _import(paths: list[str], output: str, settings: RunImportSettings) -> Run:
    """Make a run in `output` from the files at `paths`. The same call again resumes."""
    urls = list(dict.fromkeys(url for path in paths for url in files_at(path)))
    bundle = sort_files(urls, settings.encoding)
    passed_on = {"model", "k", "language", "device"}
    if choose_clusters(bundle, settings.k):
        # Here -k named a file, and doesn't ask for a new clustering.
        passed_on.remove("k")
    folder = Folder(output)
    has_concepts = bundle.sentences and (bundle.clusters or bundle.labels)
    if not bundle.activations and not has_concepts:
        raise InputError(
            "Give NeuroX activations; or sentences (sentences.json, x.word, x.in) with clusters (clusters-N.txt) or "
            f"labels (x.label). The files are {', '.join(urls[:5])}."
        )
    slot = IMPORT.slot(folder, settings, files=[[url, stamp(url)] for url in urls if not bundle.is_ignored(url)])
    context = Context(folder, RunResolved, settings, Reporter())
    earlier = context.manifest.newest
    if earlier:
        supplied = earlier.resolved.imported
        if supplied is None or supplied.result != slot.path:
            raise InputError(f"{output} holds another run. Give -o a new folder.")
    if not earlier or not slot.finished():
        # The files are checked before the folder is touched.
        contents = Contents(bundle, settings.encoding, settings.layers)
        with context, context.holding():
            context.claim()
            context.state = _store(contents, settings, slot)
            # The pass stays pending, as if it had been interrupted here, and `discover` resumes it.
            context.begin()
    return discover(None, output, **settings.model_dump(include=passed_on, exclude_unset=True))


def _store(contents: Contents, settings: RunImportSettings, slot: Slot) -> State[RunResolved]:
    """Store the corpus, the vectors and the rest, and return the state of a run that has come that far."""
    tagset_of_column = {f"{name}_labels" if name in _TAKEN_NAMES else name: name for name in contents.labels}
    corpus = _store_corpus(contents, slot, tagset_of_column)
    vector_paths: dict[int, str] = {}
    for url in contents.layers_of:
        vector_paths |= _store_vectors(contents, slot, url)
    tables = {f"clusters-{layer}": table for layer, table in contents.clusters.items()}
    tables["places"] = _places_table(contents)
    annotations = {
        str(layer): {str(cluster): text for cluster, text in texts.items()}
        for layer, texts in contents.annotations.items()
    }
    info = ImportFacts(
        sentences=len(contents.texts),
        vectors={str(layer): path for layer, path in vector_paths.items()},
        clusters=sorted(contents.clusters),
        labels=tagset_of_column,
        annotations=annotations,
        labelled_by=settings.labelled_by,
        notes=contents.notes,
    )
    slot.publish(tables=tables, info=info)
    layers = sorted({*vector_paths, *contents.clusters})
    run_settings = RunSettings(model=NO_MODEL, pretokenized=True, keep_all=True, layers=layers)
    supplied = Supplied(slot.path, tagsets=list(tagset_of_column), own_clusters=False)
    return State(run_settings.model_dump(), RunResolved(imported=supplied), results={"corpus/0": corpus.path})


def _store_corpus(contents: Contents, import_slot: Slot, tagset_of_column: dict[str, str]) -> Result:
    """Store the sentences that have words as a corpus, with a column for each file of labels."""

    def sentences(_: Counter[str]) -> Iterator[dict[str, Any]]:
        for index, (text, words) in enumerate(zip(contents.texts, contents.words, strict=True)):
            if words:
                labels = {column: contents.labels[name][index] for column, name in tagset_of_column.items()}
                yield {"line": index + 1, "text": text, "words": words} | labels

    file = CorpusFile(contents.origin, FileReading(), sentences, dict.fromkeys(tagset_of_column, WORDS))
    slot = CORPUS.slot(import_slot.folder, None, imported=import_slot.path)
    return read_source(Source(contents.origin, slot, list(tagset_of_column), file))


def _places_table(contents: Contents) -> pa.Table:
    """Give each occurrence's sentence_id and position. Unlike the files, a run doesn't count empty sentences."""
    sentence_ids = np.cumsum([bool(words) for words in contents.words]) - 1
    position = (contents.places & (2**SENTENCE_BIT - 1)).astype(np.int32)
    return pa.table({"sentence_id": sentence_ids[contents.places >> SENTENCE_BIT], "position": position})


def _store_vectors(contents: Contents, import_slot: Slot, url: str) -> dict[int, str]:
    """Store the occurrences' vectors from one file of activations, and return each layer's STAGE/KEY."""
    slots = {
        layer: VECTORS.slot(import_slot.folder, None, imported=import_slot.path, layer=layer)
        for layer in contents.layers_of[url]
    }
    parts: dict[int, list[Part]] = {layer: [] for layer in slots}
    start = 0
    width = 0
    for _, sentences in groupby(_vectors_by_sentence(contents, url), key=itemgetter(0)):
        block = np.concatenate([vectors for _, vectors in sentences], 1)
        _, count, width = block.shape
        for (layer, slot), vectors in zip(slots.items(), block, strict=True):
            parts[layer].append(slot.add_part(start, start + count, vectors))
        start += count
    for layer, slot in slots.items():
        content = digest([part.file.checksum for part in parts[layer]])
        slot.publish(parts=parts[layer], info=VectorFacts(width), content=content)
    return {layer: slot.path for layer, slot in slots.items()}


def _vectors_by_sentence(contents: Contents, url: str) -> Iterator[tuple[int, np.ndarray]]:
    """Yield, for each sentence with occurrences, the number of its part and their (layers, occurrences, width)."""
    bytes_so_far = 0
    with Reporter().task("Reading", len(contents.texts), "sentences") as advance:
        for sentence, by_word in enumerate(contents.activations[url].word_vectors()):
            first_place = sentence << SENTENCE_BIT
            start, stop = np.searchsorted(contents.places, [first_place, (sentence + 1) << SENTENCE_BIT])
            if start < stop:
                vectors = by_word[:, contents.places[start:stop] - first_place]
                bytes_so_far += vectors.nbytes
                yield bytes_so_far // _PART_BYTES, vectors
            advance(1)

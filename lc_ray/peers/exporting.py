"""`lc-ray export`: writing a run in other tools' formats, with one function for each format."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import TypedDict, Unpack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lc_ray.corpus.units import SENTENCE, WORD
from lc_ray.errors import InputError
from lc_ray.peers import conceptx, neurox
from lc_ray.peers.conceptx import SEPARATOR, json_bytes
from lc_ray.peers.exported_run import Block, ExportedRun, NamedCluster, given_labels, without_spaces
from lc_ray.peers.settings import RunExportSettings
from lc_ray.progress import Reporter
from lc_ray.run.catalogue import CONCEPTS
from lc_ray.run.context import Context
from lc_ray.run.reading import RunLike, path_of
from lc_ray.run.resolved import FilesResolved
from lc_ray.run.stored import open_finished
from lc_ray.run.tables import in_parts
from lc_ray.settings import checked
from lc_ray.settings.options import Location, RunExportOptions
from lc_ray.store.folder import Folder
from lc_ray.store.outputs import Outputs
from lc_ray.tags.tag_set import NGRAM

# The atlas's text has this many words on each side of an occurrence.
_CONTEXT = 12
_BATCH_ROWS = 2**16


@dataclass
class InterchangeResolved(FilesResolved):
    """What a pass of `lc-ray export` records."""

    KIND = "interchange"


class RunExportSummary(TypedDict):
    """What `export_run` wrote."""

    folder: str
    files: list[str]
    notes: list[str]


def export_run(
    run: RunLike, output: Location, *, progress: bool = True, **settings: Unpack[RunExportOptions]
) -> RunExportSummary:
    """Write a run for ConceptX, Transformers Concept Net, NeuroX or embedding-atlas.

    Args:
        run: A `Run`, or the path or URL of its folder.
        output: The folder to write to. It is new, empty, or an earlier export.
        progress: Whether to show progress on stderr.
        **settings: The flags of `lc-ray export` with underscores, such as `format="conceptx"`.

    Returns:
        The summary of `lc-ray export --json`, which lists the `files`.

    Raises:
        InputError: The run lacks what the format needs, or a setting or the folder can't be used.

    Examples:
        >>> summary = lc_ray.export_run("runs/bert", "for-conceptx", format="conceptx", progress=False)
    """
    return _export(path_of(run), os.fspath(output), checked(settings, RunExportSettings), Reporter(not progress))


def _export(path: str, output: str, settings: RunExportSettings, reporter: Reporter) -> RunExportSummary:
    stored = open_finished(path)
    absent = set(settings.layers or []) - set(stored.layers)
    if absent:
        raise InputError(f"--layers has {min(absent)}, and {path} has {', '.join(map(str, stored.layers))}.")
    export = ExportedRun(stored, settings.layers or stored.layers)
    formats = list(dict.fromkeys(settings.format))
    if stored.unit != WORD and formats != ["atlas"]:
        raise InputError(
            f"{path} was made with --unit {stored.unit}, and the other tools' files hold only single words. "
            "Give --format atlas, or export a run of words."
        )
    for_neurox = "neurox" in formats or "neurox-json" in formats
    if for_neurox or "atlas" in formats:
        export.check_vectors(every_word=for_neurox)
    with Context(Folder(output), InterchangeResolved, settings, reporter) as context, context.writing():
        for name in formats:
            _WRITERS[name](export, context.outputs)
    return {"folder": output, "files": context.outputs.files, "notes": list(dict.fromkeys(export.notes))}


def _write_conceptx(export: ExportedRun, out: Outputs) -> None:
    """Write the clusters, and a file of labels for each tag set. Imported labels go out whole, as they came."""
    _write_sentences(export, out)
    for layer in export.layers:
        k = CONCEPTS.facts(export.stored[f"concepts/{layer}"]).k
        _put_clusters(out, f"layer{layer}/clusters-{k}.txt", export.clusters(layer))
    imported = export.imported_columns
    for name in export.run.tagsets:
        if name not in (NGRAM, *imported, *imported.values()):
            _put_strings(out, f"labels_{name}.json", _label_lines(export, export.joined_tags(name)))
    for column, name in imported.items():
        _put_strings(out, f"labels_{name}.json", export.lines(partial(_joined_column, column)))


def _label_lines(export: ExportedRun, labels_of: Callable[[slice], pa.Array]) -> Iterator[str]:
    """Yield lines that are parallel to the sentences, given a function from occurrences to their labels."""
    return export.lines(lambda block: block.label_lines(labels_of(block.tokens)))


def _joined_column(column: str, block: Block) -> pa.Array:
    return pc.binary_join(block.sentences[column], " ")


def _put_strings(out: Outputs, name: str, strings: Iterable[str]) -> None:
    with out.writing(name) as file:
        conceptx.write_strings(file, strings)


def _write_tcn(export: ExportedRun, out: Outputs) -> None:
    """Write the clusters, and an annotation for each, for Transformers Concept Net."""
    _write_sentences(export, out)
    first_pages = []
    for layer in export.layers:
        table = export.clusters(layer)
        # Its reader splits a line at every separator, so one such word would break the whole layer.
        readable = table.filter(pc.invert(pc.match_substring(table["word"].cast(pa.string()), SEPARATOR)))
        if len(readable) < len(table):
            export.notes.append(f"Words that hold {SEPARATOR} are left out of {conceptx.TCN_CLUSTERS}.")
        _put_clusters(out, f"layer{layer}/{conceptx.TCN_CLUSTERS}", readable)
        clusters = sorted(export.named_clusters(layer), key=lambda cluster: cluster.number)
        annotations = {f"c{cluster.number}": _annotation(cluster) for cluster in clusters}
        out.put({f"layer{layer}/annotations.json": json_bytes(annotations)})
        first_pages.append(f"/cluster/{layer}/{clusters[0].number}")
    if first_pages[0] != "/cluster/0/0":
        export.notes.append(f"In Transformers Concept Net, the first concept is at {first_pages[0]}.")
    if 0 not in export.layers:
        signpost = f"{conceptx.SIGNPOST} Choose a layer from the menu, or open {', '.join(first_pages)}."
        out.put({f"layer0/{conceptx.TCN_CLUSTERS}": b"(none)|||1|||0|||0|||0\n"})
        out.put({"layer0/annotations.json": json_bytes({"c0": signpost})})


def _annotation(cluster: NamedCluster) -> str:
    """Describe a cluster by its labels, or else by its automatic name."""
    text = cluster.original_text or "; ".join(given_labels(cluster.naming))
    return text or conceptx.UNLABELLED + "; ".join(cluster.naming.labels)


def _write_sentences(export: ExportedRun, out: Outputs) -> None:
    """Write the sentences, unless another format already has."""
    if "sentences.json" not in out.files:
        _put_strings(out, "sentences.json", export.lines(export.text_of))


def _put_clusters(out: Outputs, name: str, table: pa.Table) -> None:
    """Write a clusters file, unless another format already has written one of this name."""
    if name in out.files:
        return
    order = pc.sort_indices(table["order"])
    with out.writing(name) as file:
        for start in range(0, len(table), _BATCH_ROWS):
            rows = table.take(order[start : start + _BATCH_ROWS])
            conceptx.write_clusters(file, rows, without_spaces(rows["word"].cast(pa.string()).combine_chunks()))


def _write_parallel(export: ExportedRun, out: Outputs) -> None:
    """Write each layer as a file of words, and a parallel file of their concepts' labels."""
    for layer in export.layers:
        names = []
        for cluster in export.named_clusters(layer):
            labels = cluster.original_text.split("; ") if cluster.original_text else cluster.naming.labels
            names.append(SEPARATOR.join(labels))
        with out.writing(f"layer{layer}/concepts.word") as file:
            conceptx.write_lines(file, export.lines(export.text_of))
        with out.writing(f"layer{layer}/concepts.label") as file:
            conceptx.write_lines(file, _label_lines(export, partial(_by_concept, names, export.run.concepts(layer))))


def _by_concept(names: list[str], concepts: np.ndarray, tokens: slice) -> pa.Array:
    """Give some occurrences the names of their concepts."""
    return pa.array(names, pa.string()).take(concepts[tokens])


def _write_neurox(export: ExportedRun, out: Outputs) -> None:
    with out.writing("activations.hdf5") as file:
        neurox.write_hdf5(file, export.layers, export.activations(export.layers))


def _write_neurox_json(export: ExportedRun, out: Outputs) -> None:
    for layer in export.layers:
        with out.writing(f"activations-layer{layer}.json") as file:
            neurox.write_json(file, export.activations([layer]))


def _write_atlas(export: ExportedRun, out: Outputs) -> None:
    """Write a table of the occurrences for each layer, with their text, tags, concepts and vectors."""
    for layer in export.layers:
        with out.writing(f"atlas-layer{layer}.parquet") as file:
            tables = _atlas_tables(export, layer)
            first = next(tables)
            with pq.ParquetWriter(file, first.schema) as writer:
                for table in chain([first], tables):
                    writer.write_table(table)


def _atlas_tables(export: ExportedRun, layer: int) -> Iterator[pa.Table]:
    """Yield the atlas's rows for one stored part of a layer's vectors after another."""
    folder = export.stored.folder
    parts = export.stored[f"vectors/{layer}"].parts
    tags = {name: export.joined_tags(name) for name in export.run.tagsets if name != NGRAM}
    concepts = export.run.concepts(layer)
    names = ["; ".join(naming.labels) for naming in export.namings(layer)]
    token_tables = in_parts(folder.get_batches(export.stored["occurrences"].tables["tokens"], None), parts)
    text_tables = in_parts((pa.record_batch({"text": block.in_context(_CONTEXT)}) for block in export.blocks()), parts)
    for part, table, texts in zip(parts, token_tables, text_tables, strict=True):
        tokens = slice(part.start, part.stop)
        table = table.append_column("text", table["word"] if export.stored.unit == SENTENCE else texts["text"])
        for name, tags_of in tags.items():
            table = table.append_column(f"tag_{name}", tags_of(tokens))
        table = table.append_column("concept", [concepts[tokens]])
        table = table.append_column("label", _by_concept(names, concepts, tokens))
        x = folder.get_vectors(part.file).astype(np.float32)
        vectors = pa.FixedSizeListArray.from_arrays(x.ravel(), x.shape[1]).cast(pa.list_(pa.float32()))
        yield table.append_column("vector", vectors)


_WRITERS: dict[str, Callable[[ExportedRun, Outputs], None]] = {
    "conceptx": _write_conceptx,
    "tcn": _write_tcn,
    "parallel": _write_parallel,
    "neurox": _write_neurox,
    "neurox-json": _write_neurox_json,
    "atlas": _write_atlas,
}

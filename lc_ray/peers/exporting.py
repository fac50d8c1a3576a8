"""`lc-ray export`: writing a run in other tools' formats, with one function for each format."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lc_ray.errors import InputError
from lc_ray.peers import conceptx, neurox
from lc_ray.peers.conceptx import SEPARATOR, json_bytes
from lc_ray.peers.exported_run import ExportedRun, NamedCluster, given_labels, without_spaces
from lc_ray.peers.settings import RunExportSettings
from lc_ray.run.outputs import Outputs, outputs
from lc_ray.run.resolved import FilesResolved
from lc_ray.run.stored import Stored, open_finished
from lc_ray.store.folder import Folder
from lc_ray.tags.catalogue import NGRAM

# The atlas's text has this many words on each side of an occurrence.
_CONTEXT = 12


@dataclass
class InterchangeResolved(FilesResolved):
    """What a pass of `lc-ray export` records."""

    KIND = "interchange"


def export_run(path: str, output: str, settings: RunExportSettings) -> dict[str, Any]:
    """Write the run at `path` into the folder `output`, and return a summary that lists the files."""
    stored = open_finished(path)
    absent = set(settings.layers or []) - set(stored.layers)
    if absent:
        raise InputError(f"--layers has {min(absent)}, and {path} has {', '.join(map(str, stored.layers))}.")
    export = ExportedRun(stored, settings.layers or stored.layers)
    formats = list(dict.fromkeys(settings.format))
    for_neurox = "neurox" in formats or "neurox-json" in formats
    if for_neurox or "atlas" in formats:
        export.check_vectors(every_word=for_neurox)
    with outputs(Folder(output), InterchangeResolved, settings.to_record()) as out:
        for name in formats:
            _WRITERS[name](export, out)
    return {"folder": output, "files": list(dict.fromkeys(out.files)), "notes": list(dict.fromkeys(export.notes))}


def _write_conceptx(export: ExportedRun, out: Outputs) -> None:
    """Write the clusters, and a file of labels for each tag set. Imported labels go out whole, as they came."""
    _write_sentences(export, out)
    for layer in export.layers:
        k = export.stored[f"concepts/{layer}"].info["k"]
        _put_clusters(out, f"layer{layer}/clusters-{k}.txt", _clusters_with_words(export, layer))
    imported = export.imported_columns
    for name in export.run.tagsets:
        if name not in (NGRAM, *imported, *imported.values()):
            out.put({f"labels_{name}.json": json_bytes(export.label_lines(export.joined_tags(name)))})
    for column, name in imported.items():
        out.put({f"labels_{name}.json": json_bytes(export.as_lines(export.sentences[column].to_pylist()))})


def _write_tcn(export: ExportedRun, out: Outputs) -> None:
    """Write the clusters, and an annotation for each, for Transformers Concept Net."""
    _write_sentences(export, out)
    first_pages = []
    for layer in export.layers:
        table = _clusters_with_words(export, layer)
        # Its reader splits a line at every separator, so one such word would break the whole layer.
        readable = table.filter(pc.invert(pc.match_substring(table["word"], SEPARATOR)))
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
        out.put({"sentences.json": json_bytes(export.texts)})


def _clusters_with_words(export: ExportedRun, layer: int) -> pa.Table:
    """Give a row for each line of a layer's clusters file."""
    return export.clusters(layer).append_column("word", export.run.tokens()["word"]).sort_by("order")


def _put_clusters(out: Outputs, name: str, table: pa.Table) -> None:
    """Write a clusters file, unless another format already has written one of this name."""
    if name not in out.files:
        out.put({name: conceptx.clusters_bytes(map(without_spaces, table["word"].to_pylist()), table)})


def _write_parallel(export: ExportedRun, out: Outputs) -> None:
    """Write each layer as a file of words, and a parallel file of their concepts' labels."""
    for layer in export.layers:
        names = []
        for cluster in export.named_clusters(layer):
            labels = cluster.original_text.split("; ") if cluster.original_text else cluster.naming.labels
            names.append(SEPARATOR.join(labels))
        label_lines = export.label_lines([names[concept] for concept in export.run.concepts(layer)])
        for ending, lines in (("word", export.texts), ("label", label_lines)):
            out.put({f"layer{layer}/concepts.{ending}": "".join(f"{line}\n" for line in lines).encode()})


def _write_neurox(export: ExportedRun, out: Outputs) -> None:
    with out.writing("activations.hdf5") as file:
        neurox.write_hdf5(file, export.layers, export.activations(export.layers))


def _write_neurox_json(export: ExportedRun, out: Outputs) -> None:
    for layer in export.layers:
        with out.writing(f"activations-layer{layer}.json") as file:
            neurox.write_json(file, export.activations([layer]))


def _write_atlas(export: ExportedRun, out: Outputs) -> None:
    """Write a table of the occurrences for each layer, with their text, tags, concepts and vectors."""
    table = export.run.tokens()
    places = zip(table["sentence_id"].to_pylist(), table["position"].to_pylist(), strict=True)
    texts = [_in_context(export.words[sentence], position) for sentence, position in places]
    table = table.append_column("text", [texts])
    for name in export.run.tagsets:
        if name != NGRAM:
            table = table.append_column(f"tag_{name}", pa.array(export.joined_tags(name), pa.string()))
    for layer in export.layers:
        concepts = export.run.concepts(layer)
        names = ["; ".join(naming.labels) for naming in export.namings(layer)]
        layer_table = table.append_column("concept", [concepts]).append_column("label", pc.take(names, concepts))
        with out.writing(f"atlas-layer{layer}.parquet") as file:
            _write_with_vectors(file, layer_table, export.stored, layer)


def _write_with_vectors(file: IO[bytes], table: pa.Table, stored: Stored, layer: int) -> None:
    """Write a table of the occurrences as Parquet, adding a layer's vectors one part at a time."""
    vector_type = pa.list_(pa.float32())
    with pq.ParquetWriter(file, table.schema.append(pa.field("vector", vector_type))) as writer:
        for part in stored[f"vectors/{layer}"].parts:
            x = stored.folder.get_vectors(part.file).astype(np.float32)
            vectors = pa.FixedSizeListArray.from_arrays(x.ravel(), x.shape[1]).cast(vector_type)
            writer.write_table(table.slice(part.start, len(x)).append_column("vector", vectors))


def _in_context(words: list[str], position: int) -> str:
    """Quote the words around one, which is put in brackets."""
    before = words[max(0, position - _CONTEXT) : position]
    after = words[position + 1 : position + 1 + _CONTEXT]
    return " ".join([*before, f"[{words[position]}]", *after])


_WRITERS: dict[str, Callable[[ExportedRun, Outputs], None]] = {
    "conceptx": _write_conceptx,
    "tcn": _write_tcn,
    "parallel": _write_parallel,
    "neurox": _write_neurox,
    "neurox-json": _write_neurox_json,
    "atlas": _write_atlas,
}

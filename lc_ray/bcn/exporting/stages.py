"""`lc-ray bcn export`: join a BCN's instances with the run's current labels, and write a data set with a card."""

import os
import posixpath
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypedDict, Unpack

import numpy as np

from lc_ray.bcn.building.ledger import Bcn, open_bcn
from lc_ray.bcn.exporting.batches import Export
from lc_ray.bcn.exporting.card import data_card
from lc_ray.bcn.exporting.choosing import Choice, concepts_numbered, concepts_under
from lc_ray.bcn.exporting.columns import Columns
from lc_ray.bcn.exporting.contexts import LONGEST_WHOLE, REACH
from lc_ray.bcn.exporting.describing import audit_row, concept_rows, facts, label_rows, names_of_files
from lc_ray.bcn.exporting.withholding import Shared, withhold_words
from lc_ray.bcn.exporting.writing import SPLITS, DataWriter, has_documents_apart
from lc_ray.bcn.instances import InstanceReader, Numbering
from lc_ray.bcn.settings import ExportSettings
from lc_ray.corpus.units import WORD
from lc_ray.errors import InputError
from lc_ray.labels.answers import clean_label
from lc_ray.labels.consolidated import AUTOMATIC, Naming
from lc_ray.progress import Reporter
from lc_ray.run.context import Context
from lc_ray.run.resolved import FilesResolved
from lc_ray.settings import checked
from lc_ray.settings.options import ExportOptions, Location
from lc_ray.spreadsheet import csv_bytes
from lc_ray.store.folder import DAMAGED, UNVERIFIED, Folder
from lc_ray.store.outputs import Outputs

_LONG_LINES = (
    f"instance(s) are in lines of over {LONGEST_WHOLE} words. Their `words` reach {REACH} words to either side, "
    "and start `offset` words into the line. --rows sentences gives each line whole, and once"
)


@dataclass
class ExportResolved(FilesResolved):
    """What a pass of `lc-ray bcn export` records."""

    KIND = "export"


class ExportSummary(TypedDict):
    """What `export_bcn` wrote."""

    folder: str
    instances: int
    without_concept: int
    splits: dict[str, int]
    concepts: int
    labels: int
    concepts_by_source: dict[str, int]
    withheld: dict[str, int]
    files: list[str]
    notes: list[str]


def export_bcn(
    bcn: Location, output: Location | None = None, *, progress: bool = True, **settings: Unpack[ExportOptions]
) -> ExportSummary:
    """Join a BCN's instances with its run's labels, and write a data set with its card.

    Args:
        bcn: The folder that `build_bcn` made.
        output: The data set's folder. The default is `export` inside the BCN.
        progress: Whether to show progress on stderr.
        **settings: The flags of `lc-ray bcn export` with underscores.

    Returns:
        The summary of `lc-ray bcn export --json`.

    Raises:
        InputError: The BCN is unfinished, or a setting or the folder can't be used.

    Examples:
        >>> built = lc_ray.build_bcn("runs/bert", "news.txt", "bcn", threshold=0.5, progress=False)
        >>> lc_ray.export_bcn("bcn", "data-set", progress=False)["instances"] == built["instances"]
        True
    """
    chosen = checked(settings, ExportSettings)
    path = os.fspath(bcn)
    return _export(open_bcn(path), Folder(output or posixpath.join(path, "export")), chosen, Reporter(not progress))


def _export(bcn: Bcn, folder: Folder, settings: ExportSettings, reporter: Reporter) -> ExportSummary:
    if settings.layer is not None:
        bcn = bcn.only(settings.layer)
    _check_form(bcn, settings)
    columns = Columns.chosen(bcn, settings)
    numbering = Numbering.of(bcn)
    namings = [naming for layer in bcn.layers for naming in bcn.only(layer).namings(settings.run, settings.suggestions)]
    wanted = _wanted_concepts(bcn, namings, settings)
    shared = Shared([])
    for layer in bcn.layers:
        own = numbering.of_layer(layer)
        shared += withhold_words(bcn.only(layer), namings[own], wanted[own], settings)
    namings = shared.namings
    reader = InstanceReader.with_namings(bcn, namings, settings.threshold)
    choice = Choice(reader, wanted, _wanted_labels(reader, settings), settings.seed)
    names = names_of_files(bcn.files)
    file_names = {stretch.start: names[stretch.file] for stretch in bcn.pins.stretches}

    with Context(folder, ExportResolved, settings, reporter) as context, context.writing():
        out = context.outputs
        if not settings.text:
            _check_no_text_stays(out)
        data_writer = DataWriter(choice, folder, settings, file_names, columns)
        writer = Export(bcn, data_writer, context.engine, reporter)
        if not writer.has_instances():
            raise InputError(
                f"Nothing to export: {bcn.folder.url} has no instance of the {int(wanted.sum()):,} concept(s) "
                "asked for. Ask for more, give a lower --threshold, or build with more text."
            )
        word_counts = writer.write(out)

        concepts = concept_rows(bcn, namings, wanted, word_counts, settings.threshold)
        labels = label_rows(reader, word_counts)
        split_sizes = {split: writer.split_sizes[split] for split in SPLITS if writer.split_sizes[split]}
        notes = bcn.notes + _export_notes(writer, namings, concepts) + shared.notes
        if settings.audit and not settings.text and "audit" in settings.model_fields_set:
            notes.append("There is no audit.csv, since that would hold the text.")
        if columns.names:
            notes.append(f"The corpus's columns are in the data set: {', '.join(columns.names)}. See --columns.")
        made_by = facts(bcn, settings, columns)
        data_files = _data_files(settings, split_sizes)
        split_by = "document" if settings.rows == "documents" else "sentence"
        card = data_card(
            made_by, data_files, split_sizes, labels, concepts, notes, _document_files(bcn, settings), split_by
        )
        out.put({"README.md": card, "concepts.csv": csv_bytes(concepts), "labels.csv": csv_bytes(labels)})
        if writer.audit_sample:
            out.put({"audit.csv": csv_bytes([audit_row(row) for row in writer.audit_sample.to_pylist()])})

    with_instances = [row for row in concepts if row["tokens"]]
    return {
        "folder": folder.url,
        "instances": sum(split_sizes.values()),
        "without_concept": writer.without_concept,
        "splits": split_sizes,
        "concepts": len(with_instances),
        "labels": len(labels),
        "concepts_by_source": dict(Counter(row["label_source"] for row in with_instances)),
        "withheld": {"words": shared.words, "labels": shared.labels},
        "files": [folder.shown(name) for name in out.files],
        "notes": notes,
    }


def _check_form(bcn: Bcn, settings: ExportSettings) -> None:
    """Raise InputError if the BCN can't be written in the form that is asked for."""
    if settings.rows == "documents" and not bcn.pins.keeps_documents:
        raise InputError(f"{bcn.folder.url} was begun by a release that kept no documents. Build into a new folder.")
    if "parallel" not in settings.format:
        return
    if not settings.text:
        raise InputError("Parallel files are the text, and --no-text leaves it out. Give --format parquet or jsonl.")
    if bcn.spec.reading.unit != WORD:
        raise InputError(
            f"Parallel files label single words, and not a {bcn.spec.reading.unit}. Give --format parquet or jsonl."
        )
    if settings.rows == "documents":
        raise InputError("Parallel files have a sentence a line. Leave out --rows documents, or that format.")
    if len(bcn.layers) > 1:
        raise InputError(f"Parallel files have one layer's labels, and {bcn.folder.url} has several. Give --layer.")


def _wanted_concepts(bcn: Bcn, namings: list[Naming], settings: ExportSettings) -> np.ndarray:
    """Mark the concepts that --concept, --label and --labelled-only let through."""
    wanted = np.ones(len(namings), bool)
    if settings.concept:
        if len(bcn.layers) > 1:
            raise InputError(f"{bcn.folder.url} has several layers, so --concept needs --layer.")
        wanted &= concepts_numbered(settings.concept, len(namings), bcn.folder.url)
    if settings.label:
        wanted &= concepts_under(namings, settings.label, bcn.notes)
        if not wanted.any():
            raise InputError("None of the concepts of --concept has a label of --label. Leave out one of the two.")
    if settings.labelled_only:
        wanted &= [naming.source != AUTOMATIC for naming in namings]
    return wanted


def _wanted_labels(reader: InstanceReader, settings: ExportSettings) -> np.ndarray:
    """Mark the labels that let an instance through whatever its concept."""
    hierarchy = reader.hierarchy
    wanted = ~hierarchy.is_automatic & (not settings.concept)
    return wanted & hierarchy.under(list(map(clean_label, settings.label))) if settings.label else wanted


def _check_no_text_stays(out: Outputs) -> None:
    """Raise InputError if files of an earlier export, which may have the text, would stay beside one without it."""
    folder = out.folder
    set_aside = [*folder.sizes_below(DAMAGED), *folder.sizes_below(UNVERIFIED)]
    staying = set_aside + [path for path in out.unverified if folder.version(path)]
    if staying:
        raise InputError(
            f"{folder.url} has {len(staying):,} file(s) of an earlier export, such as {staying[0]}, which may hold the "
            "text. lc-ray can't tell that they are unedited, so it won't delete them. Delete them, or give -o a new "
            "folder."
        )


def _data_files(settings: ExportSettings, splits: Iterable[str]) -> dict[str, str]:
    """Give each split the pattern of the files that Hugging Face `datasets` should load. It can't load `parallel`."""
    if "parquet" in settings.format:
        return {split: f"data/{split}-*.parquet" for split in splits}
    if "jsonl" in settings.format:
        return {split: f"jsonl/{split}-*.jsonl" for split in splits}
    return {}


def _document_files(bcn: Bcn, settings: ExportSettings) -> str | None:
    """Give the pattern of the files of documents, if the data set has those apart from its rows."""
    if not bcn.pins.keeps_documents or not has_documents_apart(settings):
        return None
    return "documents/*.parquet" if "parquet" in settings.format else "documents/*.jsonl"


def _export_notes(writer: Export, namings: list[Naming], concepts: list[dict[str, Any]]) -> list[str]:
    """List what the export left out, and which of its concepts deserve a second look."""
    empty = sum(not row["tokens"] for row in concepts)
    unconsolidated = sum(naming.awaits_consolidation for naming in namings)
    meaningless = sum(row["meaningful"] == "no" for row in concepts if row["tokens"])
    findings = [
        (writer.without_concept, "instance(s) have a confident label and no confident concept, so `concept` is null"),
        (writer.unwanted, "instance(s) have concepts or labels that weren't asked for"),
        (writer.over_cap, "instance(s) are over the cap for their word type"),
        (writer.in_long_lines, _LONG_LINES),
        (empty, "concept(s) have no instance"),
        (unconsolidated, "concept(s) have answers that are not consolidated, and so not used"),
        (meaningless, "concept(s) here were judged not meaningful; --labelled-only leaves out those with no label"),
    ]
    return [f"{count:,} {text}." for count, text in findings if count]

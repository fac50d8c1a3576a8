"""`lc-ray bcn diff`: find the documents that count, add them up, test the groups, and draw examples for a page."""

import re
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypedDict, Unpack

import numpy as np
import pyarrow as pa

from lc_ray.bcn.asking.quoting import in_brackets
from lc_ray.bcn.asking.scanning import Scanner, in_batches, open_layer
from lc_ray.bcn.building.ledger import Bcn
from lc_ray.bcn.differing.counting import Adder, Targets, Totals
from lc_ray.bcn.differing.differences import Differences
from lc_ray.bcn.differing.documents import Batch, find_documents
from lc_ray.bcn.differing.examples import Examples, draw_examples
from lc_ray.bcn.differing.groups import Grouping, Groups, with_files
from lc_ray.bcn.differing.page import CONCEPTS_FILE, LABELS_FILE, render_page
from lc_ray.bcn.differing.settings import DiffSettings
from lc_ray.bcn.instances import InstanceReader
from lc_ray.corpus.units import SENTENCE
from lc_ray.errors import InputError
from lc_ray.labels.consolidated import AUTOMATIC, MODEL
from lc_ray.progress import Reporter
from lc_ray.run.context import Context
from lc_ray.run.manifest import REPORT
from lc_ray.run.resolved import FilesResolved
from lc_ray.settings import checked
from lc_ray.settings.options import DiffOptions, Location
from lc_ray.store.folder import Folder, parquet_bytes

# So many concepts are shown, and as many labels: of one group, and of all together.
_SHOWN_OF_GROUP = 10
_SHOWN = 150
_FEW_DOCUMENTS = 10
_FAR_LONGER = 3
_FAR_SURER = 1.25
_SCRATCH = re.compile(r"\.scratch-[0-9a-f]{32}")


@dataclass
class DiffResolved(FilesResolved):
    """What a pass of `lc-ray bcn diff` records."""

    KIND = "differences"


class DiffSummary(TypedDict):
    """What `diff_bcn` found. `concepts` and `labels` have the first differences of each group, as the page does."""

    by: str
    layer: int
    fdr: float
    groups: list[dict[str, Any]]
    missing: int
    differing_concepts: int
    differing_labels: int
    concepts: list[dict[str, Any]]
    labels: list[dict[str, Any]]
    files: list[str]
    notes: list[str]


def diff_bcn(bcn: Location, output: Location, *, progress: bool = True, **settings: Unpack[DiffOptions]) -> DiffSummary:
    """Find the concepts and labels that are commoner or rarer in one group of a BCN's documents than in the others.

    Args:
        bcn: The folder that `build_bcn` made.
        output: The folder for the page and the tables.
        progress: Whether to show progress on stderr.
        **settings: The flags of `lc-ray bcn diff` with underscores. `by` is needed.

    Returns:
        The summary of `lc-ray bcn diff --json`.

    Raises:
        InputError: The BCN is unfinished, `by` gives fewer than two groups or too many, or a setting can't be used.

    Examples:
        >>> corpus = {"a.txt": "The river rose.", "b.txt": "The bank cut its rates."}
        >>> for name, text in corpus.items():
        ...     with open(name, "w") as file:
        ...         print(text, file=file)
        >>> built = lc_ray.build_bcn("runs/bert", "[ab].txt", "bcn", progress=False)
        >>> found = lc_ray.diff_bcn("bcn", "differences", by="source", progress=False)
        >>> [group["group"] for group in found["groups"]], found["differing_concepts"]
        (['a.txt', 'b.txt'], 0)
    """
    chosen = checked(settings, DiffSettings)
    if not chosen.by:
        raise InputError("Give --by COLUMN: a column of the corpus, or source to compare its files.")
    summary = diff_in_pieces(open_layer(bcn, chosen.layer), Folder(output), chosen.by, chosen, Reporter(not progress))
    for row in summary["concepts"] + summary["labels"]:
        row["examples"] = list(map(in_brackets, row["examples"]))
    return summary


def diff_in_pieces(bcn: Bcn, folder: Folder, by: str, settings: DiffSettings, reporter: Reporter) -> DiffSummary:
    """Do `diff_bcn` for a page. Each example is a list of pieces, since a text may hold brackets itself."""
    grouping = Grouping.by(bcn, by)
    targets = Targets(InstanceReader.of(bcn, settings.run, settings.suggestions), bcn.spec.reading.unit == SENTENCE)
    batches = [Batch(number, shards) for number, shards in enumerate(with_files(bcn, in_batches(bcn.shards())))]
    left_out = bcn.totals.counts["left_out"]
    if not batches:
        raise InputError(f"{bcn.folder.url} has no sentence: its build left all out. See its --include-training.")
    if left_out:
        bcn.notes.append(f"The build left out {left_out:,} sentence(s), as the run's own or as those of another file.")
    concepts = slice(0, targets.k)
    labels = slice(targets.k, len(targets))

    with Context(folder, DiffResolved, settings, reporter) as context, context.writing():
        context.claim()
        scanner = Scanner(lambda: context.engine, reporter, [bcn.folder, folder])
        with _scratch(folder) as scratch:
            groups, counted, unwanted = find_documents(
                bcn.folder, batches, grouping, by, settings.group, (folder, scratch), scanner
            )
            totals = Totals(len(groups.names), len(targets))
            for sums in scanner.map("Counting", Adder(counted, targets), batches):
                totals.add(sums)
            found = Differences.of(totals, [concepts, labels], settings.fdr)
            shown_concepts = _shown(found, concepts, totals, targets)
            shown_labels = _shown(found, labels, totals, targets)
            examples = draw_examples(counted, targets, shown_concepts + shown_labels, batches, scanner)

        describe = _Describer(bcn, targets, groups, totals, found, examples)
        summary: DiffSummary = {
            "by": by,
            "layer": bcn.spec.layer,
            "fdr": settings.fdr,
            "groups": [describe.group(number) for number in range(len(groups.names))],
            "missing": groups.missing,
            "differing_concepts": int(found.differs[:, concepts].any(0).sum()),
            "differing_labels": int(found.differs[:, labels].any(0).sum()),
            "concepts": [describe.difference(*pair) for pair in shown_concepts],
            "labels": [describe.difference(*pair) for pair in shown_labels],
            "files": [folder.shown(name) for name in (REPORT, CONCEPTS_FILE, LABELS_FILE)],
            "notes": bcn.notes
            + _notes(by, groups, totals, targets, unwanted)
            + _cautions(groups, totals, targets, found),
        }
        of_concepts = found.table(concepts, "concept", pa.array(range(targets.k), pa.int32()), groups.names)
        of_labels = found.table(labels, "label", pa.array(targets.labels.names, pa.string()), groups.names)
        context.state.notes += summary["notes"]
        context.outputs.put(
            {
                REPORT: render_page(summary, bcn),
                CONCEPTS_FILE: parquet_bytes(of_concepts),
                LABELS_FILE: parquet_bytes(of_labels),
            }
        )
    return summary


@contextmanager
def _scratch(folder: Folder) -> Iterator[str]:
    """Name a directory for the workers' files, and remove it at the end, with any that a killed pass has left."""
    try:
        yield f".scratch-{uuid.uuid4().hex}"
    finally:
        for name in filter(_SCRATCH.fullmatch, folder.names("")):
            folder.remove(name, recursive=True)


def _shown(found: Differences, kind: slice, totals: Totals, targets: Targets) -> list[tuple[int, int]]:
    """Choose the first differences of each group, as pairs of a group and a target.

    With two groups, what is rarer in one is shown as commoner in the other. With more, some of the rarer are added.
    """
    groups, numbers = found.ranked(kind)
    differs = found.differs[groups, numbers]
    is_commoner = found.log_odds[groups, numbers] > 0
    rarer = np.flatnonzero(differs & ~is_commoner & (len(totals.documents) > 2))
    rarer = rarer[np.argsort(found.high[groups[rarer], numbers[rarer]], kind="stable")]
    is_redundant = targets.redundant()
    taken: Counter[tuple[int, bool]] = Counter()
    # Each pair comes with its place in its group's list, so that every group gets its first before any gets its last.
    chosen: list[tuple[int, int, int, int]] = []
    for row in np.concatenate([np.flatnonzero(differs & is_commoner), rarer]).tolist():
        own_list = (int(groups[row]), bool(is_commoner[row]))
        room = _SHOWN_OF_GROUP if is_commoner[row] else _SHOWN_OF_GROUP // 2
        if taken[own_list] < room and not is_redundant[numbers[row]]:
            chosen.append((taken[own_list], len(chosen), int(groups[row]), int(numbers[row])))
            taken[own_list] += 1
    return [(group, target) for _, _, group, target in sorted(sorted(chosen)[:_SHOWN], key=lambda item: item[1])]


class _Describer:
    """Makes the rows of the summary."""

    def __init__(
        self,
        bcn: Bcn,
        targets: Targets,
        groups: Groups,
        totals: Totals,
        found: Differences,
        examples: dict[tuple[int, int], Examples],
    ) -> None:
        self._names = bcn.concepts()["name"].to_pylist()
        self._targets = targets
        self._groups = groups
        self._totals = totals
        self._found = found
        self._examples = examples

    def group(self, group: int) -> dict[str, Any]:
        """Give a group's size, and count the concepts and the labels that are commoner and rarer in it."""
        documents = int(self._totals.documents[group])
        signs = np.sign(self._found.log_odds[group]) * self._found.differs[group]
        k = self._targets.k
        return {
            "group": self._groups.names[group],
            "documents": documents,
            "copies": self._groups.documents[group] - documents,
            "words": int(self._totals.words[group]),
            "with_concept": float(self._totals.share_of(slice(k))[group]),
            "commoner_concepts": int((signs[:k] > 0).sum()),
            "rarer_concepts": int((signs[:k] < 0).sum()),
            "commoner_labels": int((signs[k:] > 0).sum()),
            "rarer_labels": int((signs[k:] < 0).sum()),
        }

    def difference(self, group: int, target: int) -> dict[str, Any]:
        """Describe how a concept or a label differs in a group."""
        what: dict[str, Any]
        if target < self._targets.k:
            naming = self._targets.reader.namings[target]
            labels = [] if naming.source == AUTOMATIC else list(naming.labels)
            what = {"concept": target, "name": self._names[target], "labels": labels}
        else:
            what = {"label": self._targets.labels.names[target - self._targets.k]}
        figures = ("log_odds", "low", "high", "q_value", "share", "rest_share")
        holding = self._totals.holding[:, target]
        return {
            **what,
            "group": self._groups.names[group],
            **{name: float(getattr(self._found, name)[group, target]) for name in figures},
            "documents": int(holding[group]),
            "rest_documents": int(holding.sum() - holding[group]),
            "words": self._examples[group, target].words,
            "examples": self._examples[group, target].quotations,
        }


def _notes(by: str, groups: Groups, totals: Totals, targets: Targets, unwanted: int) -> list[str]:
    """List what was left out, and what could not be tested."""
    copies = sum(groups.documents) - int(totals.documents.sum())
    small = int((totals.documents < _FEW_DOCUMENTS).sum())
    unseen = int((~totals.holding[:, : targets.k].any(0)).sum())
    counted = [
        (groups.missing, f"document(s) have no {by}, and are left out"),
        (unwanted, "document(s) are in none of the chosen groups, and are left out"),
        (copies, "document(s) are copies of another in their group, and are left out"),
        (small, f"group(s) have under {_FEW_DOCUMENTS} documents, in which little can be shown to differ"),
        (unseen, "concept(s) have no instance in these documents, and are not tested"),
    ]
    notes = [f"{count:,} {text}." for count, text in counted if count]
    alike = groups.alike_but_for_case()
    if alike:
        notes.append(f"Values that differ only in letter case are separate groups: {', '.join(alike):.200}.")
    if not targets.labels.names:
        notes.append("No concept has a label yet, so the table of labels is empty.")
    return notes


def _cautions(groups: Groups, totals: Totals, targets: Targets, found: Differences) -> list[str]:
    """List what a reader of the differences should allow for."""
    notes = []
    sure = totals.share_of(slice(targets.k))
    if found.differs.any() and sure.max() > _FAR_SURER * sure.min():
        notes.append(
            f"The classifier is sure of a concept for {sure.max():.0%} of {groups.names[sure.argmax()]}, and for "
            f"{sure.min():.0%} of {groups.names[sure.argmin()]}. A small difference may only be that it knows one "
            "kind of text better."
        )
    lengths = totals.words / totals.documents
    if lengths.max() > _FAR_LONGER * lengths.min():
        notes.append(
            f"A document has {lengths.min():,.0f} words on average in {groups.names[lengths.argmin()]}, and "
            f"{lengths.max():,.0f} in {groups.names[lengths.argmax()]}. Shares allow for length, but a model may "
            "give a word another concept when it reads more text around it."
        )
    makers = sorted({naming.made_by for naming in targets.reader.namings if naming.source == MODEL})
    if makers:
        notes.append(f"Labels here are {'; '.join(makers)}.")
    return notes

"""`lc-ray bcn export`: the instances, joined with today's labels, as a data set with a card."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from lc_ray.bcn.building.ledger import Bcn, open_bcn
from lc_ray.bcn.exporting import formats
from lc_ray.bcn.exporting.card import data_card
from lc_ray.bcn.exporting.choosing import concepts_under, hashed_instances
from lc_ray.bcn.exporting.describing import audit_row, concept_rows, facts, label_rows
from lc_ray.bcn.settings import ExportSettings
from lc_ray.corpus.sample import fold, percentiles, text_hashes
from lc_ray.corpus.select import first_of_each
from lc_ray.errors import InputError
from lc_ray.labels.consolidated import AUTOMATIC, Naming
from lc_ray.progress import Reporter
from lc_ray.run.manifest import manifest_to_continue
from lc_ray.run.outputs import Outputs, outputs
from lc_ray.run.resolved import FilesResolved
from lc_ray.spreadsheet import csv_bytes
from lc_ray.store.folder import Folder

SPLITS = ("train", "validation", "test")
AUDIT = "audit.csv"
_FILE_BYTES = 2**26  # of rows in memory, before they become a file


@dataclass
class ExportResolved(FilesResolved):
    """What a pass of `lc-ray bcn export` records."""

    KIND = "export"

    audit: str | None = None  # a hash of the audit file as it was written, which shows whether it has been edited


def export_bcn(path: str, output: str | None, settings: ExportSettings) -> dict[str, Any]:
    bcn = open_bcn(path)
    folder, namings = Folder(output or posixpath.join(path, "export")), bcn.namings(settings.run, settings.suggestions)
    if "parallel" in settings.format and not settings.text:
        raise InputError("Parallel files are the text, and --no-text leaves it out. Give --format parquet or jsonl.")
    wanted = concepts_under(namings, settings.label, bcn.notes) if settings.label else np.ones(len(namings), bool)
    wanted &= [naming.source != AUTOMATIC or not settings.labelled_only for naming in namings]
    _protect_audit(folder)
    with outputs(folder, ExportResolved, settings.model_dump()) as out:
        export = _Export(bcn, namings, wanted, settings, out)
        with Reporter().task("Exporting", len(bcn.shards), "shards") as advance:
            pairs = fold(export.write(advance), _summed)
        if not pairs.num_rows:
            raise InputError(
                f"Nothing to export: {path} has no instance of the {int(wanted.sum()):,} concept(s) asked for. "
                "Ask for more, or build with more text, or into a new folder with a lower --threshold."
            )
        return export.describe(pairs)


def _protect_audit(folder: Folder) -> None:
    earlier = manifest_to_continue(folder, ExportResolved).current
    if not earlier or AUDIT not in folder.sizes():
        return
    if xxhash.xxh3_128_hexdigest(folder.fs.cat_file(folder.full(AUDIT))) != earlier.resolved.audit:
        raise InputError(f"{folder.shown(AUDIT)} has been edited, and would be replaced. Move it, or give a new -o.")


def _summed(pairs: pa.Table) -> pa.Table:
    summed = pairs.group_by(["concept", "word"]).aggregate([("tokens", "sum")])
    return summed.rename_columns({"tokens_sum": "tokens"}).select(["concept", "word", "tokens"])


class _Export:
    def __init__(
        self,
        bcn: Bcn,
        namings: list[Naming],
        wanted: np.ndarray,
        settings: ExportSettings,
        out: Outputs[ExportResolved],
    ) -> None:
        self._bcn, self._namings, self._wanted, self._settings, self._out = bcn, namings, wanted, settings, out
        self._labels = pa.array([naming.labels for naming in namings], pa.list_(pa.string()))
        self._sources = pa.array([naming.source for naming in namings])
        self._held: dict[str, list[pa.Table]] = defaultdict(list)
        self._tokens, self._files, self._capped = Counter[str](), Counter[str](), 0
        self._audit: pa.Table | None = None

    def write(self, advance: Callable[[int], None]) -> Iterator[pa.Table]:
        """Write the data, and yield each shard's concept, word, tokens."""
        settings, edges = self._settings, np.cumsum(self._settings.splits)[:2]
        for sentences, instances in self._chosen():
            own = sentences.take(instances["row"])
            rows = instances.select(["sentence_id", "position", "word", "concept", "confidence"])
            rows = rows.append_column("labels", self._labels.take(rows["concept"]))
            rows = rows.append_column("label_source", self._sources.take(rows["concept"]))
            rows = rows.append_column("words", own["words"]) if settings.text else _without_text(rows, own)
            spaceless = pc.replace_substring(sentences["text"], " ", "")
            split = np.searchsorted(edges, percentiles(spaceless, settings.seed), "right")[instances["row"].to_numpy()]
            for number, name in enumerate(SPLITS):
                self._held[name].append(rows.filter(pa.array(split == number)))
                if sum(table.nbytes for table in self._held[name]) > _FILE_BYTES:
                    self._flush(name)
            if settings.audit and settings.text:
                # By another hash than the cap's, which would favour rare words.
                drawn = rows.append_column("hash", [instances["hash"].to_numpy() * np.uint64(0x9E3779B97F4A7C15)])
                drawn = drawn if self._audit is None else pa.concat_tables([self._audit, drawn])
                self._audit = first_of_each(drawn, settings.audit, "concept")
            advance(1)
            yield instances.select(["concept", "word"]).append_column("tokens", [np.ones(len(rows), np.int64)])
        for name in SPLITS:
            self._flush(name)

    def _chosen(self) -> Iterator[tuple[pa.Table, pa.Table]]:
        shards, cap = (
            partial(hashed_instances, self._bcn, self._wanted, self._settings.seed),
            self._settings.max_per_word,
        )
        if not cap:
            yield from shards()
            return
        shrink = partial(first_of_each, cap=cap, by="word")
        kept = fold((shrink(instances) for _, instances in shards()), shrink)
        kept = kept.sort_by([("sentence_id", "ascending"), ("position", "ascending")])
        ids = kept["sentence_id"].to_numpy()
        for shard, (sentences, instances) in zip(self._bcn.shards, shards(), strict=True):
            first, stop = np.searchsorted(ids, [shard.start, shard.stop])
            self._capped += len(instances) - int(stop - first)
            yield sentences, kept.slice(first, stop - first)

    def _flush(self, split: str) -> None:
        held = self._held.pop(split, [])
        if not sum(map(len, held)):
            return
        rows, name = pa.concat_tables(held), f"{split}-{self._files[split]:05d}"
        self._files[split] += 1
        self._tokens[split] += len(rows)
        if "parquet" in self._settings.format:
            self._out.put({f"data/{name}.parquet": formats.as_parquet(rows)})
        if "jsonl" in self._settings.format:
            self._out.put({f"jsonl/{name}.jsonl": formats.as_jsonl(rows)})
        if "parallel" in self._settings.format:
            words, labels = formats.as_parallel(rows, self._namings)
            self._out.put({f"parallel/{name}.word": words, f"parallel/{name}.label": labels})

    def describe(self, pairs: pa.Table) -> dict[str, Any]:
        """Write the card, its tables and the audit sample."""
        concepts, labels = concept_rows(self._bcn, self._namings, self._wanted, pairs), label_rows(self._namings, pairs)
        tokens = {name: self._tokens[name] for name in SPLITS if self._tokens[name]}
        pattern = {"parquet": "data/{}-*.parquet", "jsonl": "jsonl/{}-*.jsonl"}
        loaded = next((pattern[kind] for kind in pattern if kind in self._settings.format), None)
        data_files = {name: loaded.format(name) for name in tokens} if loaded else {}
        notes = self._notes(concepts)
        card = data_card(facts(self._bcn, self._settings), data_files, tokens, labels, concepts, notes)
        self._out.put({"README.md": card, "concepts.csv": csv_bytes(concepts), "labels.csv": csv_bytes(labels)})
        if self._audit:
            self._out.put({AUDIT: (content := csv_bytes(list(map(audit_row, self._audit.to_pylist()))))})
            self._out.resolved.audit = xxhash.xxh3_128_hexdigest(content)
        return {
            "folder": self._out.folder.url,
            "instances": sum(tokens.values()),
            "splits": tokens,
            "concepts": sum(row["tokens"] > 0 for row in concepts),
            "labels": len(labels),
            "concepts_by_source": dict(Counter(row["label_source"] for row in concepts if row["tokens"])),
            "files": [self._out.folder.shown(name) for name in self._out.files],
            "notes": notes,
        }

    def _notes(self, concepts: list[dict[str, Any]]) -> list[str]:
        left_out = sum(shard.instances.rows for shard in self._bcn.shards) - self._tokens.total() - self._capped
        counts = {
            "instance(s) belong to concepts that weren't asked for": left_out,
            "instance(s) are over the cap for their word type": self._capped,
            "concept(s) have no instance": sum(not row["tokens"] for row in concepts),
            "concept(s) have answers that are not consolidated, and so not used": sum(
                naming.awaits_consolidation for naming in self._namings
            ),
            "concept(s) here were judged not meaningful; --labelled-only leaves out those with no label": sum(
                row["meaningful"] == "no" for row in concepts
            ),
        }
        return self._bcn.notes + [f"{count:,} {text}." for text, count in counts.items() if count]


def _without_text(rows: pa.Table, sentences: pa.Table) -> pa.Table:
    """Where each instance stands, for those who have the corpus. The words go too: they spell out much of it."""
    names = pc.replace_substring_regex(sentences["source"], r".*[/\\]", "")
    hashes = pa.array([f"{value:016x}" for value in text_hashes(sentences["text"], 0).tolist()], pa.string())
    rows = rows.drop_columns("word").append_column("source", names).append_column("line", sentences["line"])
    return rows.append_column("text_hash", hashes)

"""Writing the data files of a data set, a shard of the BCN at a time."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.bcn.building.ledger import Bcn
from lc_ray.bcn.exporting import formats
from lc_ray.bcn.exporting.choosing import hashed_instances
from lc_ray.bcn.settings import ExportSettings
from lc_ray.corpus.sample import fold, percentiles, text_hashes
from lc_ray.corpus.select import first_of_each
from lc_ray.labels.consolidated import Naming
from lc_ray.run.outputs import Outputs

SPLITS = ("train", "validation", "test")
_FILE_BYTES = 2**26  # A split's rows become a file once they take more memory than this.
_REHASH = np.uint64(0x9E3779B97F4A7C15)  # Multiplying by this odd number puts hashes in another order.


class DataWriter:
    """Writes the instances of the wanted concepts, and keeps what the card and the audit need to know of them.

    Attributes:
        split_sizes: How many instances have been written to each split.
        over_cap: How many instances --max-per-word has left out.
        audit_sample: A few random rows of each concept, or None if no audit is wanted.
    """

    def __init__(
        self, bcn: Bcn, namings: list[Naming], wanted: np.ndarray, settings: ExportSettings, out: Outputs
    ) -> None:
        self._bcn = bcn
        self._namings = namings
        self._wanted = wanted
        self._settings = settings
        self._out = out
        self._labels = pa.array([naming.labels for naming in namings], pa.list_(pa.string()))
        self._label_sources = pa.array([naming.source for naming in namings])
        self._unwritten: dict[str, list[pa.Table]] = defaultdict(list)
        self._file_counts: Counter[str] = Counter()
        self.split_sizes: Counter[str] = Counter()
        self.over_cap = 0
        self.audit_sample: pa.Table | None = None

    def write(self, advance: Callable[[int], None]) -> pa.Table:
        """Write every data file, and report each shard to `advance`.

        Returns:
            A row for each concept and word type that were written, with their number of instances in `tokens`.
        """
        return fold(self._write_shards(advance), _sum_tokens)

    def _write_shards(self, advance: Callable[[int], None]) -> Iterator[pa.Table]:
        """Write the shards. For each, yield its instances' concepts and words, with 1 in the column `tokens`."""
        for sentences, instances in self._chosen_instances():
            rows = self._data_rows(sentences, instances)
            self._add_to_splits(rows, self._split_numbers(sentences, instances))
            if self._settings.audit and self._settings.text:
                self._add_to_audit(rows, instances["hash"].to_numpy())
            advance(1)
            yield instances.select(["concept", "word"]).append_column("tokens", [np.ones(len(rows), np.int64)])
        for split in SPLITS:
            self._flush(split)

    def _chosen_instances(self) -> Iterator[tuple[pa.Table, pa.Table]]:
        """Yield each shard's sentences, and its instances that are wanted and within the cap for their word type."""
        read_shards = partial(hashed_instances, self._bcn, self._wanted, self._settings.seed)
        cap = self._settings.max_per_word
        if not cap:
            yield from read_shards()
            return
        # The cap is for the whole BCN, so a first reading chooses the instances and a second fetches their sentences.
        apply_cap = partial(first_of_each, cap=cap, by="word")
        kept = fold((apply_cap(instances) for _, instances in read_shards()), apply_cap)
        kept = kept.sort_by([("sentence_id", "ascending"), ("position", "ascending")])
        sentence_ids = kept["sentence_id"].to_numpy()
        for shard, (sentences, instances) in zip(self._bcn.shards, read_shards(), strict=True):
            first, stop = np.searchsorted(sentence_ids, [shard.start, shard.stop])
            self.over_cap += len(instances) - int(stop - first)
            yield sentences, kept.slice(first, stop - first)

    def _data_rows(self, sentences: pa.Table, instances: pa.Table) -> pa.Table:
        """Make the data set's rows: each instance with its concept's labels and its sentence."""
        sentence_of_instance = sentences.take(instances["row"])
        rows = instances.select(["sentence_id", "position", "word", "concept", "confidence"])
        rows = rows.append_column("labels", self._labels.take(rows["concept"]))
        rows = rows.append_column("label_source", self._label_sources.take(rows["concept"]))
        if self._settings.text:
            return rows.append_column("words", sentence_of_instance["words"])
        return _without_text(rows, sentence_of_instance)

    def _split_numbers(self, sentences: pa.Table, instances: pa.Table) -> np.ndarray:
        """Give each instance its place in SPLITS, by a hash of its sentence without the spaces."""
        edges = np.cumsum(self._settings.splits)[:2]
        spaceless = pc.replace_substring(sentences["text"], " ", "")
        split_of_sentence = np.searchsorted(edges, percentiles(spaceless, self._settings.seed), "right")
        return split_of_sentence[instances["row"].to_numpy()]

    def _add_to_splits(self, rows: pa.Table, split_numbers: np.ndarray) -> None:
        """Hold each row for its split, and write the splits that have gathered enough for a file."""
        for number, split in enumerate(SPLITS):
            unwritten = self._unwritten[split]
            unwritten.append(rows.filter(pa.array(split_numbers == number)))
            if sum(table.nbytes for table in unwritten) > _FILE_BYTES:
                self._flush(split)

    def _add_to_audit(self, rows: pa.Table, hashes: np.ndarray) -> None:
        """Let a shard's rows compete for a place in the audit sample."""
        # Drawing by the same hashes as the cap did would favour rare words.
        candidates = rows.append_column("hash", [hashes * _REHASH])
        if self.audit_sample is not None:
            candidates = pa.concat_tables([self.audit_sample, candidates])
        self.audit_sample = first_of_each(candidates, self._settings.audit, "concept")

    def _flush(self, split: str) -> None:
        """Write the rows that are held for a split, if there are any, as its next file in each format."""
        tables = self._unwritten.pop(split, [])
        if not any(len(table) for table in tables):
            return
        rows = pa.concat_tables(tables)
        name = f"{split}-{self._file_counts[split]:05d}"
        self._file_counts[split] += 1
        self.split_sizes[split] += len(rows)
        if "parquet" in self._settings.format:
            self._out.put({f"data/{name}.parquet": formats.as_parquet(rows)})
        if "jsonl" in self._settings.format:
            self._out.put({f"jsonl/{name}.jsonl": formats.as_jsonl(rows)})
        if "parallel" in self._settings.format:
            words, labels = formats.as_parallel(rows, self._namings)
            self._out.put({f"parallel/{name}.word": words, f"parallel/{name}.label": labels})


def _sum_tokens(counts: pa.Table) -> pa.Table:
    """Merge the rows that have the same concept and word, adding up their `tokens`."""
    summed = counts.group_by(["concept", "word"]).aggregate([("tokens", "sum")])
    return summed.rename_columns({"tokens_sum": "tokens"}).select(["concept", "word", "tokens"])


def _without_text(rows: pa.Table, sentences: pa.Table) -> pa.Table:
    """Give each row its sentence's file, line and hash, by which those who have the corpus can find the text.

    The column `word` is dropped too, because the instances' words spell out much of the corpus.
    """
    file_names = pc.replace_substring_regex(sentences["source"], r".*[/\\]", "")
    hashes = [f"{value:016x}" for value in text_hashes(sentences["text"], 0).tolist()]
    rows = rows.drop_columns("word")
    rows = rows.append_column("source", file_names)
    rows = rows.append_column("line", sentences["line"])
    return rows.append_column("text_hash", pa.array(hashes, pa.string()))

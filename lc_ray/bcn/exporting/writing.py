"""Writing the data files of a data set. A worker takes a *batch* of the BCN's shards, and writes its files itself."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.bcn.building.shard_records import LabelledShard
from lc_ray.bcn.exporting import formats
from lc_ray.bcn.exporting.choosing import read_shard
from lc_ray.bcn.exporting.contexts import Contexts
from lc_ray.bcn.settings import ExportSettings
from lc_ray.corpus.sample import percentiles, text_hashes
from lc_ray.corpus.select import first_of_each
from lc_ray.corpus.spans import packed_places, place_columns
from lc_ray.labels.consolidated import Naming
from lc_ray.store.folder import Folder
from lc_ray.store.outputs import Staged, stage_streamed

SPLITS = ("train", "validation", "test")
_REHASH = np.uint64(0x9E3779B97F4A7C15)  # Multiplying by this odd number puts hashes in another order.
_AUDIT_REACH = 60  # The audit shows this many words on either side of an instance.


class Batch(NamedTuple):
    """Consecutive shards, whose instances go into one file for each split and format."""

    number: int
    shards: list[LabelledShard]
    within_cap: pa.Table | None = None  # With --max-per-word, the `sentence_id` and `position` of those to write.


class Written(NamedTuple):
    """What the card and the audit need to know of a batch."""

    files: list[Staged]
    split_sizes: Counter[str]
    over_cap: int  # how many instances --max-per-word has left out
    in_long_lines: int  # how many rows show only a part of their line
    word_counts: pa.Table  # `concept`, `word`, and their number of instances in `tokens`
    audit_sample: pa.Table | None  # a few random rows of each concept, with their `hash`


@dataclass(frozen=True)
class DataWriter:
    """Writes the instances of the `wanted` concepts from the BCN in `source` into the data set in `target`."""

    source: Folder
    target: Folder
    namings: list[Naming]
    wanted: np.ndarray
    settings: ExportSettings
    file_names: dict[int, str]  # The name of each corpus file, by its first sentence_id.

    def has_wanted(self, batch: Batch) -> bool:
        """Tell whether a batch has any instance to write."""
        concepts = (self.source.get_table(shard.instances, ["concept"])["concept"] for shard in batch.shards)
        return any(self.wanted[column.to_numpy()].any() for column in concepts)

    def first_of_each_word(self, batch: Batch) -> pa.Table:
        """Choose the instances of a batch that may be within the cap for their word type."""
        _, instances = self._read(batch)
        instances = instances.select(["word", "hash", *place_columns(instances)])
        return first_of_each(instances, self.settings.max_per_word, by="word")

    def write(self, batch: Batch) -> Written:
        """Write a batch's files, under temporary names."""
        sentences, instances = self._read(batch)
        uncapped = len(instances)
        if batch.within_cap is not None:
            instances = instances.filter(np.isin(packed_places(instances), packed_places(batch.within_cap)))
        split_numbers = self._split_numbers(sentences)[instances["row"].to_numpy()]
        files = []
        split_sizes: Counter[str] = Counter()
        for number in np.unique(split_numbers):
            rows = self._rows(sentences, instances.filter(split_numbers == number))
            split_sizes[SPLITS[number]] = len(rows.instances)
            for path, write in self._files(rows, f"{SPLITS[number]}-{batch.number:05d}"):
                files.append(stage_streamed(self.target, path, write))
        ones = np.ones(len(instances), np.int64)
        word_counts = sum_tokens(instances.select(["concept", "word"]).append_column("tokens", [ones]))
        over_cap = uncapped - len(instances)
        in_long_lines = self._count_in_long_lines(sentences, instances)
        return Written(files, split_sizes, over_cap, in_long_lines, word_counts, self._audit(sentences, instances))

    def _count_in_long_lines(self, sentences: pa.Table, instances: pa.Table) -> int:
        """Count the instances whose rows have only a part of their line as `words`."""
        settings = self.settings
        if not settings.text or settings.rows == "sentences" or set(settings.format) == {"parallel"}:
            return 0
        return Contexts.of(sentences["words"], instances["row"].to_numpy(), instances).count_partial()

    def _read(self, batch: Batch) -> tuple[pa.Table, pa.Table]:
        """Do `read_shard` for a whole batch."""
        shards = [read_shard(self.source, shard, self.wanted, self.settings.seed) for shard in batch.shards]
        sentences = pa.concat_tables(sentences for sentences, _ in shards).combine_chunks()
        instances = pa.concat_tables(instances for _, instances in shards).drop_columns("row")
        rows = np.searchsorted(sentences["sentence_id"].to_numpy(), instances["sentence_id"].to_numpy())
        return sentences, instances.append_column("row", [rows])

    def _split_numbers(self, sentences: pa.Table) -> np.ndarray:
        """Give each sentence its place in SPLITS, by a hash of its text without the spaces."""
        edges = np.cumsum(self.settings.splits)[:2]
        spaceless = pc.replace_substring(sentences["text"], " ", "")
        return np.searchsorted(edges, percentiles(spaceless, self.settings.seed), "right")

    def _rows(self, sentences: pa.Table, instances: pa.Table) -> formats.Rows:
        """Make the data set's rows: each instance with its concept's labels and its sentence."""
        used, sentence = np.unique(instances["row"].to_numpy(), return_inverse=True)
        labelled = self._with_labels(instances.drop_columns(["row", "hash"]))
        if self.settings.text:
            return formats.Rows(labelled, sentences.select(["words"]).take(used), sentence)
        # The instances' words are left out too, because they spell out much of the corpus.
        return formats.Rows(labelled.drop_columns("word"), self._without_text(sentences.take(used)), sentence)

    def _with_labels(self, instances: pa.Table) -> pa.Table:
        labels = pa.array([naming.labels for naming in self.namings], pa.list_(pa.string()))
        sources = pa.array([naming.source for naming in self.namings])
        instances = instances.append_column("labels", labels.take(instances["concept"]))
        return instances.append_column("label_source", sources.take(instances["concept"]))

    def _without_text(self, sentences: pa.Table) -> pa.Table:
        """Give each sentence its file, line and hash, by which those who have the corpus can find the text."""
        files = np.searchsorted(list(self.file_names), sentences["sentence_id"].to_numpy(), "right") - 1
        sources = pa.array(self.file_names.values(), pa.string()).take(files)
        hashes = [f"{value:016x}" for value in text_hashes(sentences["text"], 0).tolist()]
        return pa.table({"source": sources, "line": sentences["line"], "text_hash": pa.array(hashes, pa.string())})

    def _files(self, rows: formats.Rows, stem: str) -> Iterator[tuple[str, Callable[[IO[bytes]], None]]]:
        """Yield the path of each file that the rows go into, and the function that writes it."""
        by_sentence = self.settings.rows == "sentences"
        if "parquet" in self.settings.format:
            yield f"data/{stem}.parquet", partial(formats.write_parquet, rows, by_sentence)
        if "jsonl" in self.settings.format:
            yield f"jsonl/{stem}.jsonl", partial(formats.write_jsonl, rows, by_sentence)
        if "parallel" in self.settings.format:
            yield f"parallel/{stem}.word", partial(formats.write_words, rows)
            yield f"parallel/{stem}.label", partial(formats.write_labels, rows, self.namings)

    def _audit(self, sentences: pa.Table, instances: pa.Table) -> pa.Table | None:
        """Draw the batch's candidates for the audit sample, if one is wanted."""
        if not self.settings.audit or not self.settings.text:
            return None
        # Drawing by the same hashes as the cap did would favour rare words.
        rehashed = instances.drop_columns("hash").append_column("hash", [instances["hash"].to_numpy() * _REHASH])
        drawn = self._with_labels(first_of_each(rehashed, self.settings.audit, "concept"))
        if not len(drawn):
            return None
        contexts = Contexts.of(sentences["words"], drawn["row"].to_numpy(), drawn, _AUDIT_REACH, longest_whole=0)
        words = contexts.words(slice(None)).cast(pa.list_(pa.string()))
        return drawn.append_column("offset", [contexts.offset]).append_column("words", words)


def sum_tokens(counts: pa.Table) -> pa.Table:
    """Merge the rows that have the same concept and word, adding up their `tokens`."""
    summed = counts.group_by(["concept", "word"]).aggregate([("tokens", "sum")])
    return summed.rename_columns({"tokens_sum": "tokens"}).select(["concept", "word", "tokens"])

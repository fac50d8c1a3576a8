"""Writing the data files of a data set. A worker takes a *batch* of the BCN's shards, and writes its files itself."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.bcn.building.shard_records import LabelledShard
from lc_ray.bcn.exporting import formats
from lc_ray.bcn.exporting.choosing import Choice
from lc_ray.bcn.exporting.columns import Columns
from lc_ray.bcn.exporting.contexts import Contexts
from lc_ray.bcn.settings import ExportSettings
from lc_ray.corpus.sample import percentiles, text_hashes
from lc_ray.corpus.select import first_of_each
from lc_ray.corpus.spans import packed_places, place_columns
from lc_ray.run.tables import concat
from lc_ray.store.folder import Folder, parquet_bytes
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
    unwanted: int  # how many instances weren't asked for
    without_concept: int  # how many of those written have only labels
    over_cap: int  # how many instances --max-per-word has left out
    in_long_lines: int  # how many rows show only a part of their line
    word_counts: pa.Table  # see `count_words`
    audit_sample: pa.Table | None  # a few random rows of each `group`, with their `hash`


@dataclass(frozen=True)
class DataWriter:
    """Writes the instances that `choice` wants into the data set in `target`."""

    choice: Choice
    target: Folder
    settings: ExportSettings
    file_names: dict[int, str]  # The name of the corpus file of each stretch, by its first sentence_id.
    columns: Columns

    @property
    def source(self) -> Folder:
        """The BCN's folder."""
        return self.choice.reader.folder

    def has_wanted(self, batch: Batch) -> bool:
        """Tell whether a batch has any instance to write."""
        return any(pc.any(self.choice.read(shard)[1]["wanted"]).as_py() for shard in batch.shards)

    def first_of_each_word(self, batch: Batch) -> pa.Table:
        """Choose the instances of a batch that may be within the cap for their word type, in their layer."""
        _, instances, _ = self._read(batch)
        layer = self.choice.reader.numbering.places(instances)
        types = pc.binary_join_element_wise(pa.array(layer).cast(pa.string()), instances["word"], " ")
        places = instances.select(["hash", *place_columns(instances)]).append_column("layer", [layer])
        return first_of_each(places.append_column("word", types), self.settings.max_per_word, by="word")

    def write(self, batch: Batch) -> Written:
        """Write a batch's files, under temporary names."""
        sentences, instances, unwanted = self._read(batch)
        uncapped = len(instances)
        if batch.within_cap is not None:
            instances = instances.filter(self._are_among(instances, batch.within_cap))
        stored = [self.source.get_table(shard.documents) for shard in batch.shards if shard.documents]
        documents = concat(stored) if stored else None
        split_numbers = self._split_numbers(sentences, documents)[instances["row"].to_numpy()]
        writers: list[tuple[str, Callable[[IO[bytes]], Any]]] = []
        split_sizes: Counter[str] = Counter()
        for number in np.unique(split_numbers):
            rows = self._rows(sentences, documents, instances.filter(split_numbers == number))
            split_sizes[SPLITS[number]] = len(rows.instances)
            writers += self._files(rows, f"{SPLITS[number]}-{batch.number:05d}")
        if documents and len(instances) and has_documents_apart(self.settings):
            used, _ = self._documents_of(documents, instances)
            writers += self._document_files(used, f"documents/{batch.number:05d}")
        files = [stage_streamed(self.target, path, write) for path, write in writers]
        return Written(
            files,
            split_sizes,
            unwanted=unwanted,
            without_concept=instances["concept"].null_count,
            over_cap=uncapped - len(instances),
            in_long_lines=self._count_in_long_lines(sentences, instances),
            word_counts=self.count_words(instances),
            audit_sample=self._audit(sentences, instances),
        )

    def count_words(self, instances: pa.Table) -> pa.Table:
        """Count in `tokens` the instances that each `word` has in each `group`.

        A group is a concept, as the reader numbers them. After those come the names of the reader's hierarchy.
        """
        reader = self.choice.reader
        numbers = reader.numbering.numbers(instances)
        with_concept = np.flatnonzero(numbers >= 0)
        labels = instances["labels"].combine_chunks()
        names = pc.index_in(labels.flatten(), pa.array(reader.hierarchy.names)).to_numpy()
        groups = np.concatenate([numbers[with_concept], len(reader.namings) + names])
        words = instances["word"].take(np.concatenate([with_concept, labels.value_parent_indices().to_numpy()]))
        return sum_tokens(pa.table({"group": groups, "word": words, "tokens": np.ones(len(groups), np.int64)}))

    def _are_among(self, instances: pa.Table, chosen: pa.Table) -> np.ndarray:
        """Mark the instances that have the place and the layer of a chosen one."""
        marks = np.zeros(len(instances), bool)
        layers = self.choice.reader.numbering.places(instances)
        for layer in np.unique(layers):
            is_chosen = np.isin(packed_places(instances), packed_places(chosen.filter(pc.field("layer") == layer)))
            marks |= is_chosen & (layers == layer)
        return marks

    def _count_in_long_lines(self, sentences: pa.Table, instances: pa.Table) -> int:
        """Count the instances whose rows have only a part of their line as `words`."""
        settings = self.settings
        if not settings.text or settings.rows != "instances" or set(settings.format) == {"parallel"}:
            return 0
        return Contexts.of(sentences["words"], instances["row"].to_numpy(), instances).count_partial()

    def _read(self, batch: Batch) -> tuple[pa.Table, pa.Table, int]:
        """Read a batch's sentences, and its wanted instances with the `row` of their sentence. Count the others."""
        shards = [self.choice.read(shard) for shard in batch.shards]
        sentences = concat(sentences for sentences, _ in shards).combine_chunks()
        all_instances = pa.concat_tables(instances for _, instances in shards)
        instances = all_instances.filter(all_instances["wanted"]).drop_columns("wanted")
        rows = np.searchsorted(sentences["sentence_id"].to_numpy(), instances["sentence_id"].to_numpy())
        return sentences, instances.append_column("row", [rows]), len(all_instances) - len(instances)

    def _split_numbers(self, sentences: pa.Table, documents: pa.Table | None) -> np.ndarray:
        """Give each sentence its place in SPLITS, by a hash of its text or its document's, without the spaces."""
        by_document = documents is not None and self.settings.rows == "documents"
        texts = documents["text"] if documents is not None and by_document else sentences["text"]
        spaceless = pc.replace_substring(texts, " ", "")
        numbers = np.searchsorted(
            np.cumsum(self.settings.splits)[:2], percentiles(spaceless, self.settings.seed), "right"
        )
        return numbers[_document_rows(documents, sentences)] if by_document else numbers

    def _rows(self, sentences: pa.Table, documents: pa.Table | None, instances: pa.Table) -> formats.Rows:
        """Make the data set's rows: each instance with its labels, its sentence and its document."""
        labelled = instances.drop_columns(["row", "hash"])
        if not self.settings.text:
            # The instances' words are left out too, because they spell out much of the corpus.
            labelled = labelled.drop_columns("word")
        if documents is not None and self.settings.rows == "documents":
            used_documents, document = self._documents_of(documents, instances)
            return formats.Rows(labelled, used_documents.drop_columns("document_id"), document, "document_id")
        used, sentence = np.unique(instances["row"].to_numpy(), return_inverse=True)
        own = sentences.take(used)
        columns = {"words": own["words"]} if self.settings.text else self._without_text(own, "sentence_id")
        if documents is not None:
            short = self.columns.of(documents, only_short=True)
            columns |= {name: column.take(_document_rows(documents, own)) for name, column in short.items()}
        return formats.Rows(labelled, pa.table(columns), sentence)

    def _documents_of(self, documents: pa.Table, instances: pa.Table) -> tuple[pa.Table, np.ndarray]:
        """Make the data set's rows of the documents that hold some instances. Also give each instance's row there."""
        used, document = np.unique(_document_rows(documents, instances), return_inverse=True)
        own = documents.take(used)
        if self.settings.text:
            about = {"source": self._sources(own["document_id"]), "line": own["line"], "text": own["text"]}
        else:
            about = self._without_text(own, "document_id")
        return pa.table({"document_id": own["document_id"], **about, **self.columns.of(own)}), document

    def _sources(self, sentence_ids: pa.ChunkedArray) -> pa.Array:
        """Name the file of each sentence, without the folders that aren't needed to tell it."""
        stretches = np.searchsorted(list(self.file_names), sentence_ids.to_numpy(), "right") - 1
        return pa.array(self.file_names.values(), pa.string()).take(stretches)

    def _without_text(self, texts: pa.Table, ids: str) -> dict[str, pa.Array]:
        """Give each sentence or document its file, line and hash, by which those who have the corpus can find it."""
        hashes = pa.array([f"{value:016x}" for value in text_hashes(texts["text"], 0).tolist()], pa.string())
        return {"source": self._sources(texts[ids]), "line": texts["line"], "text_hash": hashes}

    def _document_files(self, documents: pa.Table, stem: str) -> Iterator[tuple[str, Callable[[IO[bytes]], Any]]]:
        if "parquet" in self.settings.format:
            yield f"{stem}.parquet", lambda file: file.write(parquet_bytes(documents))
        if "jsonl" in self.settings.format:
            yield f"{stem}.jsonl", partial(formats.write_table_as_jsonl, documents)

    def _files(self, rows: formats.Rows, stem: str) -> Iterator[tuple[str, Callable[[IO[bytes]], None]]]:
        """Yield the path of each file that the rows go into, and the function that writes it."""
        by_sentence = self.settings.rows != "instances"
        if "parquet" in self.settings.format:
            yield f"data/{stem}.parquet", partial(formats.write_parquet, rows, by_sentence)
        if "jsonl" in self.settings.format:
            yield f"jsonl/{stem}.jsonl", partial(formats.write_jsonl, rows, by_sentence)
        if "parallel" in self.settings.format:
            yield f"parallel/{stem}.word", partial(formats.write_words, rows)
            yield f"parallel/{stem}.label", partial(formats.write_labels, rows)

    def _audit(self, sentences: pa.Table, instances: pa.Table) -> pa.Table | None:
        """Draw the batch's candidates for the audit sample, if one is wanted."""
        if not self.settings.audit or not self.settings.text:
            return None
        # Drawing by the same hashes as the cap did would favour rare words.
        rehashed = instances.drop_columns("hash").append_column("hash", [instances["hash"].to_numpy() * _REHASH])
        grouped = rehashed.append_column("group", self._audit_groups(instances))
        drawn = first_of_each(grouped, self.settings.audit, "group")
        if not len(drawn):
            return None
        contexts = Contexts.of(sentences["words"], drawn["row"].to_numpy(), drawn, _AUDIT_REACH, longest_whole=0)
        words = contexts.words(slice(None)).cast(pa.list_(pa.string()))
        return drawn.append_column("offset", [contexts.offset]).append_column("words", words)

    def _audit_groups(self, instances: pa.Table) -> pa.ChunkedArray:
        """Group the instances for the audit: by their concept, or else by their first label."""
        reader = self.choice.reader
        numbers = reader.numbering.numbers(instances)
        first_labels = pc.index_in(pc.list_element(instances["labels"], 0), pa.array(reader.hierarchy.names))
        return pa.chunked_array([np.where(numbers >= 0, numbers, len(reader.namings) + first_labels.to_numpy())])


def has_documents_apart(settings: ExportSettings) -> bool:
    """Tell whether the documents of a BCN that keeps them go into files of their own, beside the rows."""
    return settings.text and settings.rows != "documents" and set(settings.format) != {"parallel"}


def _document_rows(documents: pa.Table, others: pa.Table) -> np.ndarray:
    """Find the document of each sentence or instance."""
    return np.searchsorted(documents["document_id"].to_numpy(), others["document_id"].to_numpy())


def sum_tokens(counts: pa.Table) -> pa.Table:
    """Merge the rows that have the same group and word, adding up their `tokens`."""
    summed = counts.group_by(["group", "word"]).aggregate([("tokens", "sum")])
    return summed.rename_columns({"tokens_sum": "tokens"}).select(["group", "word", "tokens"])

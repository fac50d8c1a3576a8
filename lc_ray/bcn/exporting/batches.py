"""Dealing a BCN's shards out to the workers of an export, and adding up what they report."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from lc_ray.bcn.building.ledger import Bcn
from lc_ray.bcn.exporting.writing import Batch, DataWriter, sum_tokens
from lc_ray.corpus.sample import fold
from lc_ray.corpus.select import first_of_each
from lc_ray.corpus.spans import place_columns
from lc_ray.engine.base import Engine
from lc_ray.progress import Reporter
from lc_ray.store.outputs import Outputs

# A batch ends once it has this many instances and sentences together, or its sentences have this many words.
BATCH_ROWS = 400_000
BATCH_WORDS = 8_000_000
# Threads finish this many batches in about the time that processes take to start.
_WORTH_PROCESSES = 8


class Export:
    """The writing of all of a data set's files.

    Attributes:
        split_sizes: How many instances have been written to each split.
        unwanted: How many instances weren't asked for.
        without_concept: How many of those written have only labels.
        over_cap: How many instances --max-per-word has left out.
        in_long_lines: How many rows show only a part of their line.
        audit_sample: A few random rows of each concept, or None if no audit is wanted.
    """

    def __init__(self, bcn: Bcn, writer: DataWriter, engine: Engine, reporter: Reporter) -> None:
        self._bcn = bcn
        self._writer = writer
        self._engine = engine
        self._reporter = reporter
        self._batch_count = sum(1 for _ in self._batches())
        self.split_sizes: Counter[str] = Counter()
        self.unwanted = 0
        self.without_concept = 0
        self.over_cap = 0
        self.in_long_lines = 0
        self.audit_sample: pa.Table | None = None

    def has_instances(self) -> bool:
        """Tell whether there is anything to write. This stops at the first instance."""
        return any(self._engine.map(self._writer.has_wanted, self._batches()))

    def write(self, out: Outputs) -> pa.Table:
        """Write every data file, and return the `word_counts` of them all."""
        batches = self._capped_batches() if self._writer.settings.max_per_word else self._batches()

        def word_counts() -> Iterator[pa.Table]:
            for written in self._on_workers("Exporting", self._writer.write, batches):
                for file in written.files:
                    out.add(file)
                self.split_sizes += written.split_sizes
                self.unwanted += written.unwanted
                self.without_concept += written.without_concept
                self.over_cap += written.over_cap
                self.in_long_lines += written.in_long_lines
                self._add_to_audit(written.audit_sample)
                yield written.word_counts

        return fold(word_counts(), sum_tokens)

    def _batches(self) -> Iterator[Batch]:
        batch = Batch(0, [])
        rows = 0
        words = 0
        for shard in self._bcn.shards():
            if rows >= BATCH_ROWS or words >= BATCH_WORDS:
                yield batch
                batch = Batch(batch.number + 1, [])
                rows = 0
                words = 0
            batch.shards.append(shard)
            rows += self._writer.choice.reader.file_of(shard).rows + shard.sentences.rows
            words += shard.counts["words"]
        yield batch

    def _capped_batches(self) -> Iterator[Batch]:
        """Choose the instances within --max-per-word, which holds for the whole BCN, and give each batch its own."""
        apply_cap = partial(first_of_each, cap=self._writer.settings.max_per_word, by="word")
        kept = fold(self._on_workers("Choosing", self._writer.first_of_each_word, self._batches()), apply_cap)
        kept = kept.select(["layer", *place_columns(kept)]).sort_by("sentence_id")
        sentence_ids = kept["sentence_id"].to_numpy()

        def with_its_own(batch: Batch) -> Batch:
            first, stop = np.searchsorted(sentence_ids, [batch.shards[0].start, batch.shards[-1].stop])
            return batch._replace(within_cap=kept.take(np.arange(first, stop)))

        return map(with_its_own, self._batches())

    def _on_workers(self, title: str, function: Callable[[Batch], Any], batches: Iterable[Batch]) -> Iterator[Any]:
        """Yield `function(batch)` for each batch, and show the progress."""
        # No other process can see a folder that is in memory.
        in_memory = any("memory" in folder.fs.protocol for folder in (self._writer.source, self._writer.target))
        needs_processes = self._batch_count > _WORTH_PROCESSES and not in_memory
        run = self._engine.map_in_processes if needs_processes else self._engine.map
        with self._reporter.task(title, self._batch_count, "batches of shards") as advance:
            for result in run(function, batches):
                advance(1)
                yield result

    def _add_to_audit(self, candidates: pa.Table | None) -> None:
        if candidates is None:
            return
        if self.audit_sample is not None:
            candidates = pa.concat_tables([self.audit_sample, candidates])
        self.audit_sample = first_of_each(candidates, self._writer.settings.audit, "group")

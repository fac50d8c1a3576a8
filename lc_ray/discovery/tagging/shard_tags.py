"""What every way of tagging a shard shares: the words to tag, and having a pool of models tag them."""

from collections.abc import Callable

import pyarrow as pa

from lc_ray.discovery.context import RunContext
from lc_ray.engine.base import Worker
from lc_ray.run.catalogue import OCCURRENCES
from lc_ray.run.records import Result, Slot
from lc_ray.stages import shards
from lc_ray.tags.tagging import Occurrences


def occurrences_of(job: shards.ShardJob[str], sentences: pa.Table, unit: str) -> Occurrences:
    """Find the words to tag for a shard's occurrences. `sentences` are the shard's."""
    return Occurrences(sentences["words"].combine_chunks(), job.sentence, job.position, job.length, unit, job.start)


def tag_in_pool(
    context: RunContext,
    slots: dict[str, Slot],
    sentences: Result,
    occurrences: Result,
    make_worker: Callable[[str], Worker],
    row_bytes: int = 0,
) -> None:
    """Have workers store the parts that the slots lack. A worker holds `row_bytes` for each occurrence of a shard."""
    engine = context.engine
    size = context.settings.shard_size
    if size is None:
        sentence_count = shards.count_used_sentences(context.folder, occurrences)
        all_bytes = OCCURRENCES.facts(occurrences).occurrences * row_bytes
        size = shards.shard_size(engine.device, engine.workers, sentence_count, all_bytes)
    jobs = shards.Jobs(context.folder, slots, sentences, occurrences, size)
    with context.reporter.task(f"Tagging {', '.join(slots)}", jobs.sentence_count, "sentences") as advance:
        if jobs:
            for _ in engine.pool(make_worker, jobs, advance):
                pass

"""Handing a BCN's unfinished shards to the workers: CPUs split the sentences, and the devices label the words."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from lc_ray.bcn.building.ledger import Bcn, CorpusFile
from lc_ray.bcn.building.shard_labeller import ShardLabeller
from lc_ray.bcn.building.shard_records import Totals, Volume
from lc_ray.bcn.building.shard_splitter import SplitJob, split_shard
from lc_ray.encode.model import ModelSource
from lc_ray.engine.base import Engine
from lc_ray.errors import InputError
from lc_ray.progress import Reporter
from lc_ray.run.records import Slot

# Moses splits fewer sentences than this in less time than processes take to start.
_WORTH_PROCESSES = 20_000

# Marks the shards of each file that are still to be labelled.
Unfinished = dict[CorpusFile, np.ndarray]


def unfinished_shards(bcn: Bcn) -> tuple[Unfinished, Totals]:
    """Find the shards that are still to be labelled, and add up the others. This brings the indices up to date."""
    files = bcn.files
    marks = [np.ones(math.ceil(file.sentences / file.shard_size), bool) for file in files]
    totals = Totals()
    for volume in bcn.volumes:
        for shard in volume.index():
            number = bisect_right(files, shard.start, key=lambda file: file.start) - 1
            marks[number][(shard.start - files[number].start) // files[number].shard_size] = False
            totals += Totals.of(shard)
    return {file: marked for file, marked in zip(files, marks, strict=True) if marked.any()}, totals


def index_volumes(bcn: Bcn, engine: Engine) -> Totals:
    """Have the workers index the new shards, and add up all the shards. Raises InputError if any is missing."""
    totals = sum(engine.map(_index_and_add_up, bcn.volumes), Totals())
    bcn.check_finished(totals.covered)
    return totals


def _index_and_add_up(volume: Volume) -> Totals:
    return sum(map(Totals.of, volume.index()), Totals())


def label_shards(
    bcn: Bcn,
    unfinished: Unfinished,
    get_model: Callable[[], ModelSource],
    get_engine: Callable[[], Engine],
    reporter: Reporter,
) -> int:
    """Label the shards that aren't finished, and return how many sentences they hold.

    If nothing is left to do, the model is not looked for and the engine is not started.
    """
    if not unfinished:
        return 0
    shard_count = 0
    sentences = 0
    sentences_for_moses = 0
    for file, shards in unfinished.items():
        size = sum(len(rows) for rows in _rows_of(file, shards))
        shard_count += int(shards.sum())
        sentences += size
        if not file.pretokenized:
            sentences_for_moses += size

    engine = get_engine()
    training_hashes = None if bcn.pins.include_training else bcn.pins.tables["training"]
    split = partial(split_shard, bcn.folder, training_hashes, bcn.spec.reading)
    jobs = _split_jobs(bcn, unfinished)
    # No other process can see a folder that is in memory.
    in_memory = "memory" in bcn.folder.fs.protocol
    use_processes = engine.name == "ray" or (sentences_for_moses >= _WORTH_PROCESSES and not in_memory)
    split_shards = engine.feed(split, jobs) if use_processes else engine.map(split, jobs)

    make_labeller = partial(ShardLabeller, bcn, get_model())
    with reporter.task("Labelling", sentences, "sentences") as advance:
        # The workers store their results themselves, so this loop only waits for them.
        for _ in engine.pool(make_labeller, split_shards, advance, shard_count):
            pass
    return sentences


def _rows_of(file: CorpusFile, shards: np.ndarray) -> Iterator[range]:
    """Yield the rows of each shard of a file that is marked."""
    for start in map(int, np.flatnonzero(shards) * file.shard_size):
        yield range(start, min(start + file.shard_size, file.sentences))


def _split_jobs(bcn: Bcn, unfinished: Unfinished) -> Iterator[SplitJob]:
    """Yield a job for each unfinished shard, with the stored blocks that hold its sentences."""
    for file, shards in unfinished.items():
        copy = Slot(bcn.folder, file.corpus).finished()
        if copy is None:
            raise InputError(f"The copy of {file.source} in {bcn.folder.url} is incomplete. Name that file again.")
        for rows in _rows_of(file, shards):
            blocks = copy.covering(rows.start, rows.stop)
            yield SplitJob(file.start, rows.start, rows.stop, blocks, file.pretokenized, file.repeated)

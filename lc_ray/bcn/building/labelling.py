"""Handing a BCN's unfinished shards to the workers: CPUs split the sentences, and the devices label the words."""

from collections.abc import Callable, Iterator
from functools import partial

from lc_ray.bcn.building.ledger import Bcn, CorpusFile
from lc_ray.bcn.building.shard_labeller import ShardLabeller
from lc_ray.bcn.building.shard_splitter import SplitJob, split_shard
from lc_ray.encode.model import ModelSource
from lc_ray.engine.base import Engine
from lc_ray.errors import InputError
from lc_ray.progress import Reporter
from lc_ray.run.records import Slot

# Moses splits fewer sentences than this in less time than processes take to start.
_WORTH_PROCESSES = 20_000

# The shards that are still to be labelled, by file. A shard is a range of its file's rows.
Unfinished = dict[CorpusFile, list[range]]


def label_shards(
    bcn: Bcn,
    finished_starts: set[int],
    get_model: Callable[[], ModelSource],
    get_engine: Callable[[], Engine],
    reporter: Reporter,
) -> int:
    """Label the shards that aren't finished, and return how many sentences they hold.

    `finished_starts` has the first sentence_id of each finished shard. If nothing is left to do, the model is not
    looked for and the engine is not started.
    """
    unfinished = _unfinished_shards(bcn, finished_starts)
    if not unfinished:
        return 0
    shard_count = 0
    sentences = 0
    sentences_for_moses = 0
    for file, shards in unfinished.items():
        size = sum(len(rows) for rows in shards)
        shard_count += len(shards)
        sentences += size
        if not file.pretokenized:
            sentences_for_moses += size

    engine = get_engine()
    training_hashes = None if bcn.pins.include_training else bcn.pins.tables["training"]
    split = partial(split_shard, bcn.folder, training_hashes, bcn.spec.language)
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


def _unfinished_shards(bcn: Bcn, finished_starts: set[int]) -> Unfinished:
    """Cut each file into shards, and leave out those that are finished."""
    unfinished: Unfinished = {}
    for file in bcn.files:
        shards = []
        for start in range(0, file.sentences, file.shard_size):
            if file.start + start not in finished_starts:
                stop = min(start + file.shard_size, file.sentences)
                shards.append(range(start, stop))
        if shards:
            unfinished[file] = shards
    return unfinished


def _split_jobs(bcn: Bcn, unfinished: Unfinished) -> Iterator[SplitJob]:
    """Yield a job for each unfinished shard, with the stored blocks that hold its sentences."""
    for file, shards in unfinished.items():
        copy = Slot(bcn.folder, file.corpus).finished()
        if copy is None:
            raise InputError(f"The copy of {file.source} in {bcn.folder.url} is incomplete. Name that file again.")
        for rows in shards:
            blocks = copy.covering(rows.start, rows.stop)
            yield SplitJob(file.start, rows.start, rows.stop, blocks, file.pretokenized)

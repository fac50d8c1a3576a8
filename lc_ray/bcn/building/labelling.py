"""Handing a BCN's unfinished shards to the workers, while the next round of the corpus is being read."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import lru_cache, partial
from itertools import chain

from lc_ray.bcn.building.intake import Intake, Round
from lc_ray.bcn.building.ledger import Bcn, Stretch
from lc_ray.bcn.building.shard_labeller import ShardLabeller
from lc_ray.bcn.building.shard_records import Totals, Volume
from lc_ray.bcn.building.shard_text import ShardJob
from lc_ray.encode.model import ModelSource
from lc_ray.engine.base import Engine
from lc_ray.errors import FaultError, InputError
from lc_ray.progress import Reporter
from lc_ray.run.records import Slot


def finished_shards(bcn: Bcn) -> tuple[set[int], Totals]:
    """Find where the finished shards start, and add them up. This brings the indices up to date."""
    starts = set()
    totals = Totals()
    for volume in bcn.volumes:
        for shard in volume.index():
            starts.add(shard.start)
            totals += Totals.of(shard)
    return starts, totals


def index_volumes(bcn: Bcn, engine: Engine) -> Totals:
    """Have the workers index the new shards, and add up all the shards. Raises InputError if any is missing."""
    totals = sum(engine.map(_index_and_add_up, bcn.volumes), Totals())
    bcn.check_finished(totals.covered)
    return totals


def _index_and_add_up(volume: Volume) -> Totals:
    return sum(map(Totals.of, volume.index()), Totals())


@contextmanager
def reading_ahead(intake: Intake) -> Iterator[Iterator[Round]]:
    """Give the intake's rounds. Once one has been drawn, a thread reads the next, and no further."""
    rounds = intake.rounds()

    def one_ahead(thread: ThreadPoolExecutor) -> Iterator[Round]:
        # The first is read here, since that may start Ray.
        current = next(rounds, None)
        while current:
            following = thread.submit(next, rounds, None)
            yield current
            current = following.result()

    with closing(rounds), ThreadPoolExecutor(1) as thread:
        try:
            yield one_ahead(thread)
        finally:
            intake.stop.set()


def label_shards(
    bcn: Bcn,
    rounds: Iterator[Round],
    get_model: Callable[[], ModelSource],
    get_engine: Callable[[], Engine],
    reporter: Reporter,
) -> int:
    """Label the shards that aren't finished, set `bcn.totals`, and return how many sentences were labelled.

    The ledger has each of the `rounds` once that is drawn. If nothing is left to do, the model is not looked for and
    the engine is not started.
    """
    first = next(rounds)
    finished, bcn.totals = finished_shards(bcn)
    done_before = bcn.totals.covered
    latest = first
    failures: list[Exception] = []

    def jobs() -> Iterator[ShardJob]:
        nonlocal latest
        dealt = 0
        try:
            for current in chain([first], rounds):
                latest = current
                yield from _jobs(bcn, current.stretches[dealt:], finished)
                dealt = len(current.stretches)
        except (InputError, FaultError) as error:
            # The shards under way are sound, and are finished first.
            failures.append(error)

    def total() -> int | None:
        return None if latest.expected is None else latest.expected - done_before

    all_jobs = jobs()
    first_job = next(all_jobs, None)
    if first_job:
        make_labeller = partial(ShardLabeller, bcn.without_ledger(), get_model())
        with reporter.task("Labelling", total, "sentences") as advance:
            # The workers store their results themselves, so this loop only waits for them.
            for _ in get_engine().pool(make_labeller, chain([first_job], all_jobs), advance):
                pass
    if failures:
        raise failures[0]
    if first_job:
        bcn.totals = index_volumes(bcn, get_engine())
    return bcn.length - done_before


def _jobs(bcn: Bcn, stretches: list[Stretch], finished: set[int]) -> Iterator[ShardJob]:
    """Yield a job for each unfinished shard of some stretches, with the stored blocks that hold its sentences."""
    copy_at = lru_cache(1)(lambda place: Slot(bcn.folder, place).finished())
    for stretch in stretches:
        file = bcn.files[stretch.file]
        for start, stop in stretch.shards():
            if start in finished:
                continue
            copy = copy_at(file.corpus)
            if copy is None:
                raise InputError(f"The copy of {file.source} in {bcn.folder.url} is incomplete. Name that file again.")
            row = stretch.first_row + start - stretch.start
            yield ShardJob(start, stop, row, copy.covering(row, row + stop - start), file.pretokenized, file.repeated)

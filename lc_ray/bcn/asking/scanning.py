"""Opening one layer of a BCN, and dealing its shards out to workers in batches."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from lc_ray.bcn.building.ledger import Bcn, open_bcn
from lc_ray.bcn.building.shard_records import LabelledShard
from lc_ray.engine.base import Engine, Item, Out
from lc_ray.errors import InputError
from lc_ray.progress import Reporter
from lc_ray.settings.options import Location
from lc_ray.store.folder import Folder

# A batch ends once its sentences have this many words.
BATCH_WORDS = 1_000_000
# Threads finish this many batches in about the time that processes take to start.
_WORTH_PROCESSES = 4


def open_layer(path: Location, layer: int | None) -> Bcn:
    """Open a BCN as if it had one layer. Raises InputError if it has several, and `layer` doesn't choose."""
    bcn = open_bcn(path)
    if layer is not None:
        return bcn.only(layer)
    if len(bcn.layers) > 1:
        listed = ", ".join(map(str, bcn.layers))
        raise InputError(f"{bcn.folder.url} has instances of layers {listed}. Say with --layer which is meant.")
    return bcn


def in_batches(shards: Iterable[LabelledShard]) -> Iterator[list[LabelledShard]]:
    """Gather consecutive shards into batches, without the shards whose sentences were all left out."""
    batch: list[LabelledShard] = []
    words = 0
    for shard in shards:
        if shard.sentences.rows:
            batch.append(shard)
            words += shard.counts["words"]
        if words >= BATCH_WORDS:
            yield batch
            batch = []
            words = 0
    if batch:
        yield batch


@dataclass(frozen=True)
class Scanner:
    """Runs a function over batches on an engine, which is started only if there is a batch.

    Attributes:
        get_engine: Gives the engine.
        reporter: Shows the progress.
        folders: The folders that the workers use.
    """

    get_engine: Callable[[], Engine]
    reporter: Reporter
    folders: Sequence[Folder]

    def map(
        self, title: str, function: Callable[[Item], Out], batches: Sequence[Item], unit: str = "batches of shards"
    ) -> Iterator[Out]:
        """Yield `function(batch)` for each batch, in order."""
        if not batches:
            return
        engine = self.get_engine()
        # No other process can see a folder that is in memory.
        in_memory = any("memory" in folder.fs.protocol for folder in self.folders)
        run = engine.map_in_processes if len(batches) > _WORTH_PROCESSES and not in_memory else engine.map
        with self.reporter.task(title, len(batches), unit) as advance:
            for result in run(function, batches):
                advance(1)
                yield result

"""Passing texts through the model on the engine's workers, and gathering what they find for each text."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from functools import partial

import numpy as np
import pyarrow as pa

from lc_ray.encode.tasks import Task
from lc_ray.engine.base import Worker
from lc_ray.run.context import Context
from lc_ray.scoring.dictionaries import Dictionary, opening_of
from lc_ray.scoring.losses import LossMeter
from lc_ray.scoring.summaries import WORD_COUNTS, Place, Shard, Summariser, Wanted

Arrays = dict[Hashable, np.ndarray]
_SHARD_TEXTS = {"cpu": 256, "gpu": 2048}
# The loss takes a pass of the model for each dictionary, so its shards are shorter.
_SHARE_FOR_LOSS = 8
NO_WORDS = "no_words"


class Passes:
    """Runs the model over texts, and keeps in `counts` what `spec.NOTES` explains."""

    def __init__(self, context: Context, place: Place) -> None:
        self._context = context
        self._place = place
        self.counts: Counter[str] = Counter()

    def summaries(self, name: str, texts: pa.Table, wanted: Mapping[Hashable, Wanted], opening: int | None) -> Arrays:
        """Compute some summaries of each text, and its `WORD_COUNTS`. `name` is for the progress bar."""
        build = partial(Summariser, self._place, wanted, opening)
        arrays, counts = self._gathered(name, build, texts, self._shard_size(len(texts)))
        if opening is None:
            self.counts += counts + Counter({NO_WORDS: int((arrays[WORD_COUNTS] == 0).sum())})
        return arrays

    def summaries_as_trained(self, name: str, texts: pa.Table, wanted: Mapping[Hashable, Wanted]) -> Arrays:
        """Do as `summaries` does, with a second pass for a dictionary that needs an opening piece."""
        arrays: Arrays = {}
        for opening in dict.fromkeys(opening_of(one.dictionary) for one in wanted.values()):
            own = {key: one for key, one in wanted.items() if opening_of(one.dictionary) == opening}
            arrays |= self.summaries(name, texts, own, opening)
        return arrays

    def losses(
        self, name: str, texts: pa.Table, task: Task, dictionaries: Mapping[Hashable, Dictionary], opening: int | None
    ) -> Arrays:
        """Compute each text's loss under each dictionary, as `LossMeter` does."""
        build = partial(LossMeter, self._place, task, self._context.settings.seed, dictionaries, opening)
        arrays, counts = self._gathered(name, build, texts, max(1, self._shard_size(len(texts)) // _SHARE_FOR_LOSS))
        if opening is None:
            self.counts += counts
        return arrays

    def _shard_size(self, total: int) -> int:
        engine = self._context.engine
        usual = _SHARD_TEXTS["cpu" if engine.device == "cpu" else "gpu"]
        return usual if engine.workers == 1 else min(usual, max(1, total // engine.workers))

    def _gathered(
        self, name: str, build: Callable[[str], Worker], texts: pa.Table, size: int
    ) -> tuple[Arrays, Counter[str]]:
        """Deal the texts out in shards, and join the workers' arrays in the order of the texts."""
        # Unlike a slice, a table of taken rows travels without the other rows.
        bounds = [(start, min(start + size, len(texts))) for start in range(0, len(texts), size)]
        shards = [Shard(start, texts.take(np.arange(start, stop))) for start, stop in bounds]
        arrays: Arrays = {}
        counts: Counter[str] = Counter()
        with self._context.reporter.task(name, len(texts), "texts") as advance:
            for results in self._context.engine.pool(build, shards, advance):
                counts += results.counts
                for key, values in results.arrays.items():
                    if key not in arrays:
                        arrays[key] = np.zeros((len(texts), *values.shape[1:]), values.dtype)
                    arrays[key][results.start : results.start + len(values)] = values
        return arrays, counts

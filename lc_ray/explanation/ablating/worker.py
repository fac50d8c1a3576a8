"""The worker that holds the model: it reads a shard's sentences, runs their trials and stores the outcomes."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import torch

from lc_ray.corpus.pairs import Partner, paired
from lc_ray.corpus.written import WRITTEN
from lc_ray.devices import BUSY
from lc_ray.encode.reading import Reading
from lc_ray.encode.whole import WholeModel
from lc_ray.engine.base import Advance
from lc_ray.explanation.ablating.trials import TRIALS, Ablator, Design
from lc_ray.run.records import Part, Slot
from lc_ray.run.tables import take_rows


@dataclass(frozen=True)
class TrialJob:
    """The sentences start..stop-1, the stored blocks that hold them, and the `ids` of those that are tried."""

    start: int
    stop: int
    blocks: tuple[Part, ...]
    ids: np.ndarray


class TrialWorker:
    """Stores the trials of each shard that it is called with, as a part of `slot`.

    A sentence is read together with the text in one of the `partners`, which `reading` splits.
    """

    def __init__(
        self,
        slot: Slot,
        load_model: Callable[[str], WholeModel],
        design: Design,
        partners: list[Partner],
        reading: Reading,
        device: str,
    ) -> None:
        self._slot = slot
        self._model = load_model(device)
        self._ablator = Ablator(self._model, design)
        self._pair = partial(paired, partners=partners, split=reading.split)
        columns = None if partners or design.outcome else ["words", *WRITTEN]
        self._read = lru_cache(2)(partial(slot.folder.get_table, columns=columns))
        self._lock = threading.Lock()
        self._threads = torch.get_num_threads()

    def __call__(self, job: TrialJob, advance: Advance) -> None:
        if not len(job.ids):
            self._slot.add_part(job.start, job.stop, TRIALS.empty_table())
            return
        sentences = self._pair(take_rows(self._read, job.blocks, job.ids))
        with self._lock, BUSY.working():
            torch.set_num_threads(self._threads)
            trials, counts = self._ablator.trials(sentences, job.ids, advance)
        self._slot.add_part(job.start, job.stop, trials, **counts)

    def close(self) -> None:
        """Abandon the shard under way."""
        self._model.cancelled.set()

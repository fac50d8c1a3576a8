"""The worker that holds a sparse autoencoder, and counts where its features fire in a shard of occurrences."""

import threading
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse

from lc_ray.align.counts import cross
from lc_ray.devices import BUSY
from lc_ray.engine.base import Advance
from lc_ray.run.records import Result
from lc_ray.stages.autoencoder_inputs import AutoencoderInputs, InputReader
from lc_ray.stages.shards import ShardJob
from lc_ray.store.folder import Folder

# A feature is shown by the words of so many of its strongest occurrences.
STRONGEST = 8


@dataclass(frozen=True)
class FiringJob:
    """The concepts of some occurrences from the token_id `start` on, and their `shard` if they are read again."""

    start: int
    concept: np.ndarray
    shard: ShardJob | None = None


@dataclass(frozen=True)
class Firings:
    """What the features do on some occurrences. Two of these can be added, in any order.

    Attributes:
        together: (concepts, features): the occurrences of each concept on which each feature fires.
        strongest: (STRONGEST, features): each feature's largest activations, without their signs.
        strongest_ids: The token_id of each of those.
        squared_error: The sum of the vectors' squared distances from their reconstructions. A transcoder has 0.
        squares: The sum of the vectors' squared lengths.
        total: The sum of the vectors.
    """

    together: sparse.csr_array
    strongest: np.ndarray
    strongest_ids: np.ndarray
    squared_error: float
    squares: float
    total: np.ndarray

    def __add__(self, other: "Firings") -> "Firings":
        values = np.concatenate([self.strongest, other.strongest])
        ids = np.concatenate([self.strongest_ids, other.strongest_ids])
        kept = np.lexsort((ids, -values), axis=0)[:STRONGEST]
        return Firings(
            self.together + other.together,
            np.take_along_axis(values, kept, 0),
            np.take_along_axis(ids, kept, 0),
            self.squared_error + other.squared_error,
            self.squares + other.squares,
            self.total + other.total,
        )

    def variance_explained(self, occurrences: int) -> float | None:
        """Compute the share of the vectors' variance that the reconstructions keep, unless they have none."""
        variance = self.squares - float(self.total @ self.total) / occurrences
        return 1 - self.squared_error / variance if variance > 1e-9 * self.squares else None


class Counted(NamedTuple):
    """What a worker finds in some occurrences, of which the first has the token_id `start`.

    `fired` is a table of (occurrences, features), which is true where the feature fires.
    """

    start: int
    firings: Firings
    fired: sparse.csr_array


class FiringCounter:
    """A worker that returns what it has `Counted` in each job."""

    def __init__(self, folder: Folder, inputs: AutoencoderInputs, stored: Result, k: int, device: str) -> None:
        self._reader = InputReader(folder, inputs, stored, device)
        self._autoencoder = inputs.autoencoder.to(device)
        self._shape = (k, inputs.autoencoder.features)
        self._device = device
        self._cancelled = threading.Event()

    def __call__(self, job: FiringJob, advance: Advance) -> Counted:
        vectors = self._reader.vectors(job.start, job.start + len(job.concept), job.shard)
        size = self._autoencoder.batch_rows
        firings = None
        fired = []
        for start in range(0, len(vectors), size):
            if self._cancelled.is_set():
                raise InterruptedError
            batch = vectors[start : start + size]
            with BUSY.working():
                of_batch = self._count(job, start, torch.tensor(batch, device=self._device))
            firings = of_batch.firings if firings is None else firings + of_batch.firings
            fired.append(of_batch.fired)
            advance(len(batch))
        assert firings is not None
        return Counted(job.start, firings, sparse.vstack(fired, "csr"))

    def close(self) -> None:
        """Abandon the jobs in flight."""
        self._cancelled.set()
        self._reader.close()

    def _count(self, job: FiringJob, start: int, stored: torch.Tensor) -> Counted:
        """Count the firings on a batch, which begins at row `start` of the job."""
        vectors = self._autoencoder.as_trained(stored)
        activations, squared_errors = self._autoencoder.encode(vectors)
        row, feature = activations.nonzero().cpu().numpy().T
        strongest, rows = activations.abs().topk(min(STRONGEST, len(vectors)), dim=0)
        precise = vectors.cpu().double()
        firings = Firings(
            cross(job.concept[start + row], feature, self._shape).astype(np.int64),
            strongest.cpu().numpy(),
            job.start + start + rows.cpu().numpy(),
            0.0 if squared_errors is None else float(squared_errors.cpu().double().sum()),
            float(precise.square().sum()),
            precise.sum(0).numpy(),
        )
        places = (row.astype(np.int32), feature.astype(np.int32))
        fired = sparse.csr_array((np.ones(len(row), bool), places), shape=activations.shape)
        return Counted(job.start + start, firings, fired)

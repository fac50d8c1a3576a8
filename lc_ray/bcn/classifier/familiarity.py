"""The stage `familiarity`: what it takes to tell the words that a layer's concepts know. It is made when first needed.

See `strangeness.py` for the measure.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import safetensors.torch
import torch
from torch import Tensor

from lc_ray.bcn.classifier.run_words import count_run_words, listed_words
from lc_ray.bcn.classifier.splits import unseen_words
from lc_ray.bcn.classifier.strangeness import Strangeness, are_function_words, log_distance
from lc_ray.run.catalogue import FAMILIARITY
from lc_ray.run.records import Slot
from lc_ray.run.stored import Stored
from lc_ray.run.tables import read_concepts

# The measure is fitted on evenly spaced vectors that have about this many values in all.
_MOST_VALUES = 2**28
_MOST_FOR_COVARIANCE = 50_000
_MOST_FOR_PERCENTILES = 10_000
_BLOCK_ROWS = 4096
# A concept's radius is pulled toward that of all concepts, as if it had this many more vectors.
_PRIOR_VECTORS = 2
_LARGEST_FLOAT16 = 65_504


@dataclass(frozen=True)
class Familiarity:
    """What a layer's concepts know.

    Attributes:
        tensors: Those of a `Strangeness`, serialised.
        left_out: The function words and punctuation that the run's selection dropped. Their vectors are not always far
            from the concepts, but no concept is theirs.
        place: Its STAGE/KEY in the run.
    """

    tensors: bytes
    left_out: list[str]
    place: str

    @classmethod
    def read(cls, slot: Slot) -> "Familiarity | None":
        """Read the stage's result, if it is there."""
        result = slot.finished()
        if result is None:
            return None
        row = slot.folder.get_table(result.tables["familiarity"]).to_pylist()[0]
        return cls(row["tensors"], row["left_out"], slot.path)

    def added_to(self, weights: bytes) -> bytes:
        """Add the tensors to those of a serialised `Classifier`."""
        return safetensors.torch.save(safetensors.torch.load(weights) | safetensors.torch.load(self.tensors))


def familiarity(stored: Stored, layer: int) -> Familiarity:
    """Read what a layer's present concepts know, or else work it out and store it."""
    slot = FAMILIARITY.slot(
        stored.folder,
        None,
        vectors=stored.vectors(layer).digest,
        concepts=stored[f"concepts/{layer}"].digest,
        normalize=stored.normalize(layer),
    )
    found = Familiarity.read(slot)
    if found:
        return found
    dropped = listed_words(stored, count_run_words(stored), "similar")
    left_out = dropped.filter(are_function_words(dropped)).to_pylist()
    tensors = safetensors.torch.save(fit_strangeness(*_sample(stored, layer)).to_tensors())
    table = pa.table({"tensors": [tensors], "left_out": pa.array([left_out], pa.list_(pa.string()))})
    slot.offer({"familiarity": table})
    return Familiarity(tensors, left_out, slot.path)


def _sample(stored: Stored, layer: int) -> tuple[Tensor, Tensor, Tensor]:
    """Read some of a layer's vectors and their concepts, and mark those of a tenth of the word types."""
    concepts = read_concepts(stored.folder, stored[f"concepts/{layer}"].tables["concepts"])
    step = math.ceil(len(concepts) * stored.width / _MOST_VALUES)
    # However small a concept is, its first vector is among them.
    rows = np.union1d(np.arange(0, len(concepts), step), np.unique(concepts, return_index=True)[1])
    vectors = torch.empty(len(rows), stored.width)
    for part in stored.vectors(layer).parts:
        first, stop = np.searchsorted(rows, [part.start, part.stop])
        vectors[first:stop] = torch.from_numpy(stored.folder.get_vectors(part.file)[rows[first:stop] - part.start])
    if stored.normalize(layer) == "l2":
        torch.nn.functional.normalize(vectors, out=vectors)
    unseen = unseen_words(stored.table("occurrences", "tokens", ["word"])["word"].take(rows), seed=0)
    return vectors, torch.from_numpy(concepts[rows]).long(), torch.from_numpy(unseen)


def fit_strangeness(vectors: Tensor, concepts: Tensor, unseen: Tensor) -> Strangeness:
    """Fit the measure to clustered vectors. `unseen` marks those that stand in for new words, to set its percentiles.

    A percentile that too few of those vouch for is infinite, so a very small run takes every word for known.
    """
    all_rows = torch.arange(len(vectors))
    seen_rows = all_rows[~unseen] if not unseen.all() else all_rows
    space = _space(vectors, concepts, seen_rows)
    first_fit = _with_concepts(space, vectors, concepts, seen_rows)
    new_rows = _thinned(all_rows[unseen], _MOST_FOR_PERCENTILES)
    scores = [first_fit.scores(vectors[block]) for block in new_rows.split(_BLOCK_ROWS)]
    from_nearest, from_any = (_percentiles(torch.cat(blocks)) for blocks in zip(*scores, strict=True))
    whole_fit = _with_concepts(space, vectors, concepts, all_rows)
    return replace(whole_fit, percentiles=from_nearest, far_from_all=from_any[-1].clone())


def _percentiles(scores: Tensor) -> Tensor:
    """Find the percentiles from 1 to 99. As in conformal prediction, a new word counts as one more among the scores."""
    ascending = torch.cat([scores.sort().values, torch.tensor([math.inf])])
    percentiles = ascending[(torch.arange(1, 100) * len(ascending) + 99) // 100 - 1]
    # Where a concept's vectors are all equal, only rounding orders them. About the usual distance is never strange.
    percentiles[49:].clamp_(min=torch.linspace(0.01, 0.1, 50))
    return percentiles


def _thinned(rows: Tensor, most: int) -> Tensor:
    return rows[:: max(1, math.ceil(len(rows) / most))]


def _means(vectors: Tensor, concepts: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    """Give each concept's mean and its number of vectors, among some rows."""
    sizes = torch.bincount(concepts[rows], minlength=int(concepts.max()) + 1)
    sums = torch.zeros(len(sizes), vectors.shape[1], dtype=torch.float64)
    for block in rows.split(_BLOCK_ROWS):
        sums.index_add_(0, concepts[block], vectors[block].double())
    return (sums / sizes.clamp(min=1)[:, None]).float(), sizes


def _space(vectors: Tensor, concepts: Tensor, rows: Tensor) -> Strangeness:
    """Find the scale and the whitening. The measure that is returned has no concepts yet."""
    means, sizes = _means(vectors, concepts, rows)
    width = vectors.shape[1]
    chosen = _thinned(rows, _MOST_FOR_COVARIANCE)
    covariance = torch.zeros(width, width, dtype=torch.float64)
    for block in chosen.split(_BLOCK_ROWS):
        differences = vectors[block] - means[concepts[block]]
        covariance += (differences.T @ differences).double() / len(chosen)
    between = means[sizes > 0].var(0, correction=0)
    variance = covariance.diagonal() + 1e-4 * between + 1e-8 * between.mean()
    scale = variance.sqrt().where(variance > 0, 1)
    # Few vectors leave directions in which they seem not to vary. A new vector does, so those get some variance.
    shrinkage = 0.01 + width / len(chosen)
    correlation = covariance / scale / scale[:, None] + shrinkage * torch.eye(width)
    factor = torch.linalg.cholesky(correlation)
    whitening = torch.linalg.solve_triangular(factor, torch.eye(width).double(), upper=False)
    nothing = [torch.empty(0)] * 4
    return Strangeness(means[sizes > 0].mean(0), scale.float(), _rounded(whitening.T), *nothing)


def _with_concepts(space: Strangeness, vectors: Tensor, concepts: Tensor, rows: Tensor) -> Strangeness:
    """Add the centroids and the radii of the concepts that some rows have."""
    means, sizes = _means(vectors, concepts, rows)
    # Eighths are fine enough beside a spread of 1, and take less than half the room in a pack.
    centroids = _rounded((space.whitened(means) * 8).round() / 8)
    # A concept of one vector says nothing of its radius.
    measured = _thinned(rows[sizes[concepts[rows]] > 1], _MOST_FOR_COVARIANCE)
    totals = torch.zeros(len(sizes))
    for block in measured.split(_BLOCK_ROWS):
        own = concepts[block]
        # This gives the distance from the mean of the concept's other vectors, as a new vector's would be.
        leaving_out = sizes[own] / (sizes[own] - 1)
        differences = (space.whitened(vectors[block]) - centroids[own]) * leaving_out[:, None]
        totals.index_add_(0, own, log_distance(differences))
    counts = torch.bincount(concepts[measured], minlength=len(sizes))
    overall = totals.sum() / max(1, len(measured))
    radii = (totals + _PRIOR_VECTORS * overall) / (counts + _PRIOR_VECTORS)
    return replace(space, centroids=centroids[sizes > 0], radii=radii[sizes > 0])


def _rounded(matrix: Tensor) -> Tensor:
    """Round a matrix as it will be stored."""
    return matrix.clamp(-_LARGEST_FLOAT16, _LARGEST_FLOAT16).half().float().contiguous()

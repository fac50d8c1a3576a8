"""Checking and timing the classifier's training on a GPU, from stored shards to stored weights and predictions."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import pairwise_distances_argmin

from lc_ray.bcn.classifier.fitting import FitPlan, train
from lc_ray.bcn.classifier.model import Classifier
from lc_ray.bcn.classifier.passes import TrainingShard
from lc_ray.bcn.classifier.splits import CALIBRATION, HELD_OUT, TRAIN
from lc_ray.bench.gpu.inputs import Inputs
from lc_ray.bench.gpu.machine import timed
from lc_ray.run.facts import FitFacts
from lc_ray.run.records import Slot
from lc_ray.store.folder import Folder, StoredFile

Row = dict[str, Any]
_SHARDS = 4
_SHARES = {TRAIN: 0.85, CALIBRATION: 0.05, HELD_OUT: 0.1}
_UNSEEN_SHARE = 0.1
# The most by which the loss may exceed scikit-learn's, as a share of it. Both fits stop a little short of the least.
_MOST_EXTRA_LOSS = 5e-3
_ALLOWED_IN_A_PROBABILITY = 1e-3


@dataclass(frozen=True)
class _Data:
    """Vectors, and for each its concept, its split, and whether the first fit leaves it out."""

    x: np.ndarray
    concept: np.ndarray
    split: np.ndarray
    unseen: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, k: int) -> "_Data":
        """Give each vector the concept of the nearest of `k` of them, and a split at random."""
        random = np.random.default_rng(0)
        exact = x.astype(np.float32)
        nearest = pairwise_distances_argmin(exact, exact[random.permutation(len(x))[:k]])
        split = random.choice(list(_SHARES), len(x), p=list(_SHARES.values())).astype(np.int8)
        return cls(x, np.unique(nearest, return_inverse=True)[1], split, random.random(len(x)) < _UNSEEN_SHARE)


@dataclass(frozen=True)
class _Trained:
    """What a training has stored, and how long it took."""

    classifier: Classifier
    facts: FitFacts
    held_out: pa.Table  # the predictions for that split
    seconds: float


class _UncheckedFolder(Folder):
    """A folder whose files have no checksums, since a machine that only checks its GPU may lack xxhash."""

    def _put_named_by_checksum(self, stem: str, suffix: str, chunks: Sequence[memoryview], rows: int) -> StoredFile:
        file = StoredFile(f"{stem}.{suffix}", rows, sum(chunk.nbytes for chunk in chunks), "")
        self.put_chunks(file.path, chunks)
        return file

    def get_checked(self, file: StoredFile) -> bytes:
        """Read a file's bytes."""
        return self._get(file.path)


def check(inputs: Inputs) -> Iterator[Row]:
    """Demand a loss as low as scikit-learn's, and stored predictions that follow from the weights in float64."""
    data = _Data.of(inputs.some_vectors(400 if inputs.quick else 5000), 5 if inputs.quick else 20)
    trained = _train(data, inputs.device)
    centred = data.x.astype(np.float64) - trained.classifier.mean.numpy()
    learned = data.split == TRAIN
    peer = LogisticRegression(tol=1e-7, max_iter=2000).fit(centred[learned], data.concept[learned])
    # The stored weights were divided by the temperature after the fit.
    weight = trained.classifier.weight.double().numpy()
    bias = trained.classifier.bias.double().numpy()
    temperature = trained.facts.temperature
    loss = _loss(centred[learned], data.concept[learned], weight * temperature, bias * temperature)
    places = np.searchsorted(peer.classes_, data.concept[learned])
    extra = loss / _loss(centred[learned], places, peer.coef_, peer.intercept_) - 1
    if not extra <= _MOST_EXTRA_LOSS:
        raise AssertionError(f"The classifier's loss is {extra:.2%} above scikit-learn's.")
    yield {"check": "the loss against scikit-learn's", "above it by": extra, "allowed": _MOST_EXTRA_LOSS}

    rows = trained.held_out["token_id"].to_numpy()
    probabilities = np.exp(log_softmax(centred[rows] @ weight.T + bias, axis=1))
    of_predicted = probabilities[np.arange(len(rows)), trained.held_out["predicted"].to_numpy()]
    confidences = trained.held_out["confidence"].to_numpy()
    worst = float(np.abs(probabilities.max(1) - np.stack([of_predicted, confidences])).max())
    if not worst <= _ALLOWED_IN_A_PROBABILITY:
        raise AssertionError(f"A stored prediction's probability is off by {worst:.3g}.")
    yield {"check": "held-out predictions against float64", "worst error": worst, "allowed": _ALLOWED_IN_A_PROBABILITY}


def measure(inputs: Inputs) -> Iterator[Row]:
    """Time both fits, their calibration and their predictions, on the smallest size. No checksum is computed."""
    x = inputs.some_vectors(400 if inputs.quick else min(inputs.sizes))
    data = _Data.of(x, 5 if inputs.quick else min(1000, len(x) // 20 + 2))
    trained = _train(data, inputs.device)
    right = trained.held_out["predicted"].to_numpy() == trained.held_out["concept"].to_numpy()
    yield {
        "what": "lc-ray, both fits",
        "vectors": len(x),
        "concepts": len(trained.classifier.bias),
        "seconds": round(trained.seconds, 3),
        "passes": trained.facts.passes,
        "converged": trained.facts.converged,
        "held-out accuracy": round(float(right.mean()), 4),
    }


def _loss(x: np.ndarray, concepts: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> float:
    """Compute what both fits minimise: the summed cross-entropy, plus half the squared weights."""
    log_probabilities = log_softmax(x @ weight.T + bias, axis=1)
    return float(np.square(weight).sum() / 2 - log_probabilities[np.arange(len(x)), concepts].sum())


def _train(data: _Data, device: str) -> _Trained:
    """Store the data in a scratch folder as a run would, and train on it as `bcn train` does."""
    with tempfile.TemporaryDirectory(prefix="lc-ray-") as scratch:
        folder = _UncheckedFolder(scratch)
        targets = pa.table({"concept": data.concept, "split": data.split, "unseen": data.unseen})
        shards = []
        for number in range(_SHARDS):
            start = len(data.x) * number // _SHARDS
            stop = len(data.x) * (number + 1) // _SHARDS
            vectors = Slot(folder, "vectors").add_part(start, stop, data.x[start:stop])
            shards.append(TrainingShard(vectors, Slot(folder, "splits").add_part(start, stop, targets[start:stop])))
        plan = FitPlan(Slot(folder, "fit"), shards, int(data.concept.max()) + 1, data.x.shape[1], "none", penalty=1.0)
        _, seconds = timed(partial(train, plan, 0, 1, device, lambda _: None), device)

        result = plan.slot.finished()
        assert result
        classifier = Classifier.from_bytes(folder.get_checked(result.tables["weights"]), "cpu")
        predictions = pa.concat_tables(folder.get_table(part.file) for part in result.parts)
        held_out = predictions.filter(np.array(predictions["group"].to_pylist()) == "held_out")
        return _Trained(classifier, FitFacts.parse(result.info), held_out, seconds)

"""Checking and timing labelling on a GPU: from split text to every word's concept and confidence on the host."""

from contextlib import closing
from functools import partial

import numpy as np
import torch
from scipy.special import softmax

from lc_ray.bcn.classifier.assigner import Assigner
from lc_ray.bcn.classifier.labeller import Labeller
from lc_ray.bcn.classifier.model import Classifier
from lc_ray.bench.gpu import models
from lc_ray.bench.gpu.inputs import Inputs
from lc_ray.bench.gpu.models import Row
from lc_ray.encode.reading import Reading

_CONCEPTS = 1000
_LOGIT_SPREAD = 4.0  # with this, the confidences range from a few percent to nearly 1
_ALLOWED = {"float32": 1e-3, "float16": 0.05}  # the largest error in a probability
_CHECKED_SHARDS = 6


def check(inputs: Inputs) -> list[Row]:
    """Compare the GPU's concepts and confidences with a float64 softmax over the CPU's vectors."""
    expected = models.reference(inputs, models.model_source(inputs))
    classifier = _random_classifier(expected.vectors)
    centred = expected.vectors.astype(np.float64) - classifier.mean.numpy()
    probabilities = softmax(centred @ classifier.weight.numpy().T + classifier.bias.numpy(), axis=1)
    highest = probabilities.max(1)[expected.rows]
    size = len(expected.sentences) // _CHECKED_SHARDS
    rows = []
    for dtype, allowed in _ALLOWED.items():
        with closing(_labeller(inputs, classifier, dtype)) as labeller:
            assign = partial(labeller.assign, advance=models.ignore_progress)
            shards = models.in_shards(inputs, expected.sentences, size, assign)
        concept = np.concatenate([shard.concept for shard in shards])
        confidence = np.concatenate([shard.confidence for shard in shards])
        rows.append(models.compared(f"{dtype} confidences against the CPU's", abs(confidence - highest), allowed))
        # Rounding may swap two concepts that are nearly as likely as each other, but no others.
        shortfall = highest - probabilities[expected.rows, concept]
        name = f"{dtype} concepts: how much likelier the CPU finds its own choice"
        rows.append(models.compared(name, shortfall, allowed))
    return rows


def measure(inputs: Inputs) -> list[Row]:
    """Time labelling in float16. Loading the model is not timed, and no file is written."""
    source = models.model_source(inputs)
    classifier = _random_classifier(models.reference(inputs, source).vectors)
    with closing(_labeller(inputs, classifier, "float16")) as labeller:
        assign = partial(labeller.assign, advance=models.ignore_progress)
        what = "lc-ray, from split text to concepts on the host"
        return models.measure_beside_peers(inputs, what, source, "float16", labeller, assign)


def _random_classifier(vectors: np.ndarray) -> Classifier:
    """Make a classifier whose scale suits these vectors."""
    random = np.random.default_rng(0)
    mean = vectors.mean(0)
    scale = _LOGIT_SPREAD / float(np.linalg.norm(vectors - mean, axis=1).mean())
    weight = scale * random.standard_normal((_CONCEPTS, vectors.shape[1]), np.float32)
    bias = random.standard_normal(_CONCEPTS, np.float32)
    return Classifier(torch.from_numpy(weight), torch.from_numpy(bias), torch.from_numpy(mean), unit=False)


def _labeller(inputs: Inputs, classifier: Classifier, dtype: str) -> Labeller:
    source = models.model_source(inputs)
    assigner = Assigner(source.spec.depth, Reading(), None, classifier.to_bytes(), threshold=0.0, digest=[])
    return Labeller(assigner, source, dtype, inputs.device)

"""Finding the concepts of new words with a model that has its head, as `Run.assign` finds them without."""

from collections.abc import Callable

import numpy as np
import torch

from lc_ray.encode.intervening import Intervention
from lc_ray.encode.whole import WholeModel
from lc_ray.encode.words import Words

Classify = Callable[[torch.Tensor], tuple[torch.Tensor, torch.Tensor]]


def concepts_of(
    model: WholeModel, layer: Intervention, classify: Classify, units: Words
) -> tuple[Words, np.ndarray, np.ndarray]:
    """Return those of some words that lie in the model's first window, with their concepts and confidences."""
    if not len(units.position):
        return units, np.empty(0, np.int64), np.empty(0, np.float32)
    layout = model.reader.layout(units, one_window=True)
    concepts = np.empty(layout.rows, np.int64)
    confidences = np.empty(layout.rows, np.float32)
    for batch in model.batches(layout):
        with torch.no_grad():
            state, _ = layer.read(model.upload(batch.inputs))
            found, confidence = classify(model.pool(state, batch))
        concepts[batch.rows] = found.cpu().numpy()
        confidences[batch.rows] = confidence.cpu().numpy()
    return units.take(layout.kept), concepts, model.check_finite(confidences)

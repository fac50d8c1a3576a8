"""Finding the concepts of new words with a model that has its head, as `Run.assign` finds them without."""

import numpy as np
import torch

from lc_ray.bcn.classifier.assigner import Assigner
from lc_ray.bcn.classifier.model import Classifier
from lc_ray.encode.intervening import Intervention
from lc_ray.encode.whole import WholeModel
from lc_ray.encode.words import Words

NO_CONCEPT = -1


def concepts_of(
    model: WholeModel, layer: Intervention, assigner: Assigner, classify: Classifier, units: Words
) -> tuple[Words, np.ndarray, np.ndarray]:
    """Return those of some words that lie in the model's first window, with their concepts and confidences.

    A word that is unlike anything clustered has NO_CONCEPT.
    """
    if not len(units.position):
        return units, np.empty(0, np.int64), np.empty(0, np.float32)
    layout = model.reader.layout(units, one_window=True)
    concepts = np.empty(layout.rows, np.int64)
    confidences = np.empty(layout.rows, np.float32)
    strangeness = np.empty(layout.rows, np.int64)
    for batch in model.batches(layout):
        with torch.no_grad():
            state, _ = layer.read(model.upload(batch.inputs))
            vectors = model.pool(state, batch)
            found, confidence = classify(vectors)
            strangeness[batch.rows] = classify.strangeness_of(vectors).cpu().numpy()
        concepts[batch.rows] = found.cpu().numpy()
        confidences[batch.rows] = confidence.cpu().numpy()
    kept = units.take(layout.kept)
    return kept, np.where(assigner.known(kept, strangeness), concepts, NO_CONCEPT), model.check_finite(confidences)

"""The mean vector of a layer and of each of its concepts, as the model gives them. They are kept in the run."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from lc_ray.explanation.subject import Subject
from lc_ray.run.catalogue import CONCEPTS, MEANS
from lc_ray.run.stored import Stored
from lc_ray.run.tables import in_parts


@dataclass(frozen=True)
class Means:
    """Float32 means over a run's occurrences, before any --normalize."""

    of_concepts: np.ndarray  # (K, width)
    of_layer: np.ndarray  # (width,)

    def direction(self, concept: int) -> np.ndarray:
        """Return the step from the layer's mean to a concept's centroid."""
        return self.of_concepts[concept] - self.of_layer


def layer_means(subject: Subject, layer: int) -> Means:
    """Average a layer's vectors. Where a text's first word is special, those count only for a concept of no others."""
    stored = subject.stored
    slot = MEANS.slot(
        stored.folder,
        None,
        vectors=stored.vectors(layer).digest,
        concepts=stored[f"concepts/{layer}"].digest,
        without_first_words=subject.first_piece_is_special,
    )
    result = slot.finished()
    if result:
        column = stored.folder.get_table(result.tables["means"])["vector"].combine_chunks()
        rows = np.array(column.flatten()).reshape(len(column), -1)
    else:
        rows = _average(stored, layer, subject.first_piece_is_special)
        table = pa.table({"vector": pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])})
        # A run that can only be read costs this work each time.
        slot.offer({"means": table})
    return Means(of_concepts=rows[:-1], of_layer=rows[-1])


def _average(stored: Stored, layer: int, without_first_words: bool) -> np.ndarray:
    """Compute (K + 1, width): a row for each concept, and last the layer's. One part is read at a time."""
    folder = stored.folder
    concepts = stored[f"concepts/{layer}"]
    k = CONCEPTS.facts(concepts).k
    parts = stored.vectors(layer).parts
    positions = in_parts(folder.get_batches(stored["occurrences"].tables["tokens"], ["position"]), parts)
    assigned = in_parts(folder.get_batches(concepts.tables["concepts"], ["concept"]), parts)
    # Group c has concept c's ordinary occurrences, and group k + c those that are set aside.
    sums = np.zeros((2 * k, stored.width))
    sizes = np.zeros(2 * k)
    for part, places, block in zip(parts, positions, assigned, strict=True):
        is_set_aside = (places["position"].to_numpy() == 0) & without_first_words
        group = block["concept"].to_numpy() + k * is_set_aside
        membership = csr_array((np.ones(len(group)), (group, np.arange(len(group)))), (2 * k, len(group)))
        sums += membership @ folder.get_vectors(part.file).astype(np.float64)
        sizes += np.bincount(group, minlength=2 * k)
    used = np.where(sizes[:k] > 0, np.arange(k), k + np.arange(k))
    in_mean = slice(0, k) if sizes[:k].any() else slice(k, None)
    of_layer = sums[in_mean].sum(0) / sizes[in_mean].sum()
    return np.vstack([sums[used] / sizes[used, None], of_layer]).astype(np.float32)

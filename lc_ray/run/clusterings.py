"""Every clustering that a run has had. People's answers name one by its id, and so outlive a change of K."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from lc_ray.corpus.sample import occurrence_hashes, text_hashes
from lc_ray.errors import InputError
from lc_ray.run.records import Slot
from lc_ray.run.stored import Stored
from lc_ray.store.folder import Folder

_DIRECTORY = "clusterings"
_SHORTEST_ID = 4


@dataclass(frozen=True)
class StoredClustering:
    """One way in which a run has divided a layer into concepts, now or in an earlier pass."""

    folder: Folder
    layer: int
    id: str
    k: int
    concepts: str  # STAGE/KEY of its result

    @cached_property
    def siblings(self) -> list[int | None]:
        """Each concept's sibling, or None where it has none."""
        result = Slot(self.folder, self.concepts).record()
        if result is None:
            raise InputError(f"{self.folder.shown(self.concepts)} is missing. Run the command that made it again.")
        return self.folder.get_table(result.tables["about"], ["sibling"])["sibling"].to_pylist()

    def sample(self, size: int | None, seed: int) -> list[int]:
        """Draw `size` concepts, or all, in an order that the seed decides. A larger sample begins with a smaller."""
        id_hash = text_hashes(pa.chunked_array([[self.id]]), seed)
        concept_hashes = occurrence_hashes(id_hash, np.arange(self.k))
        return np.argsort(concept_hashes, kind="stable")[:size].tolist()

    def partner(self, concept: int, question: str) -> int | None:
        """Find the other concept that a question is about: the sibling for q2, and None for q1.

        Raises InputError if the concept doesn't exist, or has no sibling for q2.
        """
        if not 0 <= concept < self.k:
            raise InputError(f"Layer {self.layer} has concepts 0 to {self.k - 1}, and no {concept}.")
        if question != "q2":
            return None
        if self.siblings[concept] is None:
            raise InputError(
                f"Concept {concept} of layer {self.layer} has no sibling among the concepts, so it has no q2."
            )
        return self.siblings[concept]


def current_clustering(stored: Stored, layer: int) -> StoredClustering:
    """Return the clustering that gives a layer's present concepts."""
    result = stored[f"concepts/{layer}"]
    return StoredClustering(stored.folder, layer, result.digest, result.info["k"], result.path)


def register_clusterings(stored: Stored) -> None:
    """Record each of a pass's clusterings under its id, so that it can be found once the manifest has moved on."""
    registered = set(stored.folder.names(_DIRECTORY))
    for layer in stored.layers:
        if not stored.find(f"concepts/{layer}"):
            continue
        clustering = current_clustering(stored, layer)
        name = f"{layer}-{clustering.id}.json"
        if name in registered:
            continue
        record = {
            "layer": layer,
            "id": clustering.id,
            "k": clustering.k,
            "concepts": clustering.concepts,
            "sentences": stored.state.results["sentences"],
            "occurrences": stored.state.results["occurrences"],
        }
        stored.folder.put_json(f"{_DIRECTORY}/{name}", record)


def clusterings(stored: Stored, layer: int) -> list[StoredClustering]:
    """List every clustering that a layer has had. The present one, if the run still has the layer, comes first."""
    found = [current_clustering(stored, layer)] if layer in stored.layers else []
    for name in sorted(stored.folder.names(_DIRECTORY)):
        if not name.startswith(f"{layer}-"):
            continue
        record = stored.folder.get_json(f"{_DIRECTORY}/{name}")
        if record and all(record["id"] != other.id for other in found):
            found.append(StoredClustering(stored.folder, layer, record["id"], record["k"], record["concepts"]))
    return found


def find_clustering(stored: Stored, layer: int, name: str) -> StoredClustering:
    """Find a layer's clustering by its id, a prefix of the id, or "current". The name may be empty if there is one.

    Raises InputError unless exactly one clustering fits.
    """
    known = clusterings(stored, layer)
    name = name.lower()
    if not known or (name == "current" and layer not in stored.layers):
        raise InputError(f"The run has no layer {layer}. It has {', '.join(map(str, stored.layers))}.")
    if name == "current":
        return known[0]
    matching = [clustering for clustering in known if clustering.id.startswith(name)]
    is_too_short = 0 < len(name) < _SHORTEST_ID
    if len(matching) == 1 and not is_too_short:
        return matching[0]
    listed = ", ".join(f"{clustering.id} (K={clustering.k})" for clustering in known)
    problem = f"has no clustering {name!r:.40}" if name else "has been clustered in several ways"
    raise InputError(
        f"Layer {layer} {problem}. It has {listed}; the present one is first. Name one, or `current`, in a "
        "`clustering` column or with --clustering."
    )

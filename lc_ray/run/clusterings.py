"""Every clustering that a run has had. Answers name one by its id, and outlive a change of K."""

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
class Clustering:
    folder: Folder
    layer: int
    id: str
    k: int
    concepts: str  # STAGE/KEY of its result

    @cached_property
    def siblings(self) -> list[int | None]:
        result = Slot(self.folder, self.concepts).record()
        if result is None:
            raise InputError(f"{self.folder.shown(self.concepts)} is missing. Run the command that made it again.")
        return self.folder.get_table(result.tables["about"], ["sibling"])["sibling"].to_pylist()

    def sample(self, size: int | None, seed: int) -> list[int]:
        """Concepts in a seeded order, the same for everyone. A larger sample begins with a smaller one."""
        start = text_hashes(pa.chunked_array([[self.id]]), seed)
        return np.argsort(occurrence_hashes(start, np.arange(self.k)), kind="stable")[:size].tolist()

    def partner(self, concept: int, question: str) -> int | None:
        """The other concept that a question is about. Raises InputError if it can't be asked."""
        if not 0 <= concept < self.k:
            raise InputError(f"Layer {self.layer} has concepts 0 to {self.k - 1}, and no {concept}.")
        if question == "q2" and self.siblings[concept] is None:
            raise InputError(
                f"Concept {concept} of layer {self.layer} has no sibling among the concepts, so it has no q2."
            )
        return self.siblings[concept] if question == "q2" else None


def current_clustering(stored: Stored, layer: int) -> Clustering:
    result = stored[f"concepts/{layer}"]
    return Clustering(stored.folder, layer, result.digest, result.info["k"], result.path)


def register_clusterings(stored: Stored) -> None:
    known = set(stored.folder.names(_DIRECTORY))
    for layer in (layer for layer in stored.layers if stored.find(f"concepts/{layer}")):
        found = current_clustering(stored, layer)
        if (name := f"{layer}-{found.id}.json") not in known:
            record = {"layer": layer, "id": found.id, "k": found.k, "concepts": found.concepts}
            made_from = {name: stored.state.results[name] for name in ("sentences", "occurrences")}
            stored.folder.put_json(f"{_DIRECTORY}/{name}", record | made_from)


def clusterings(stored: Stored, layer: int) -> list[Clustering]:
    """The layer's present clustering first, if it has one."""
    found = [current_clustering(stored, layer)] if layer in stored.layers else []
    for name in sorted(stored.folder.names(_DIRECTORY)):
        record = name.startswith(f"{layer}-") and stored.folder.get_json(f"{_DIRECTORY}/{name}")
        if record and all(record["id"] != other.id for other in found):
            found.append(Clustering(stored.folder, layer, record["id"], record["k"], record["concepts"]))
    return found


def find_clustering(stored: Stored, layer: int, asked: str) -> Clustering:
    """By `current`, or by its id or the start of that. Nothing will do where the layer has had only one."""
    known, asked = clusterings(stored, layer), asked.lower()
    if not known or (asked == "current" and layer not in stored.layers):
        raise InputError(f"The run has no layer {layer}. It has {', '.join(map(str, stored.layers))}.")
    matching = [c for c in known if not asked or (len(asked) >= _SHORTEST_ID and c.id.startswith(asked))]
    if asked == "current" or len(matching) == 1:
        return known[0] if asked == "current" else matching[0]
    listed = ", ".join(f"{c.id} (K={c.k})" for c in known)
    problem = f"has no clustering {asked!r:.40}" if asked else "has been clustered in several ways"
    raise InputError(
        f"Layer {layer} {problem}. It has {listed}; the present one is first. Name one, or `current`, in a "
        "`clustering` column or with --clustering."
    )

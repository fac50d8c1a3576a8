"""Every clustering that a run has had. People's answers name one by its id, and so outlive a change of K."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from lc_ray.corpus.sample import occurrence_hashes, text_hashes
from lc_ray.errors import InputError
from lc_ray.run.catalogue import CONCEPTS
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
    k: int  # 0 if its record is damaged
    concepts: str  # STAGE/KEY of its result

    @cached_property
    def siblings(self) -> list[int | None]:
        """Each concept's sibling, or None where it has none."""
        result = Slot(self.folder, self.concepts).record()
        if result is None:
            raise InputError(
                f"The run no longer has the concepts of the clustering {self.id}, so their siblings are unknown. "
                f"`lc-ray run -o {self.folder.url} -k {self.k}` makes them again, if no other setting has changed."
            )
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
        if not self.k:
            record = self.folder.shown(f"{_DIRECTORY}/{self.layer}-{self.id}.json")
            raise InputError(f"{record} is damaged. Restore it, or run again with the settings of that clustering.")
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
    return StoredClustering(stored.folder, layer, result.digest, CONCEPTS.facts(result).k, result.path)


def register_clusterings(stored: Stored) -> None:
    """Record each of a pass's clusterings under its id, so that it can be found once the manifest has moved on."""
    for layer in stored.layers:
        if not stored.find(f"concepts/{layer}"):
            continue
        clustering = current_clustering(stored, layer)
        path = f"{_DIRECTORY}/{layer}-{clustering.id}.json"
        record = {
            "layer": layer,
            "id": clustering.id,
            "k": clustering.k,
            "concepts": clustering.concepts,
            "sentences": stored.state.results["sentences"],
            "occurrences": stored.state.results["occurrences"],
        }
        # The same concepts may have been made again in another place, after `gc` freed the first.
        if stored.folder.get_json(path) != record:
            stored.folder.put_json(path, record)


def places_of(record: dict[str, Any]) -> set[str]:
    """Give the results, as STAGE/KEY, that a clustering's stored record names."""
    return {record[stage] for stage in ("concepts", "sentences", "occurrences") if stage in record}


def clusterings(stored: Stored, layer: int) -> list[StoredClustering]:
    """List every clustering that a layer has had, also before a `gc`. The present one, if there is one, comes first."""
    found = [current_clustering(stored, layer)] if layer in stored.layers else []
    for name in sorted(stored.folder.names(_DIRECTORY)):
        named = re.fullmatch(rf"{layer}-(\w+)\.json", name)
        if not named or any(named[1] == other.id for other in found):
            continue
        # A clustering whose record is damaged still counts, or a sheet that was typed for it would pass as current.
        record = stored.folder.get_json(f"{_DIRECTORY}/{name}") or {"k": 0, "concepts": ""}
        found.append(StoredClustering(stored.folder, layer, named[1], record["k"], record["concepts"]))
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
    listed = ", ".join(f"{clustering.id} (K={clustering.k or '?'})" for clustering in known)
    problem = f"has no clustering {name!r:.40}" if name else "has been clustered in several ways"
    raise InputError(
        f"Layer {layer} {problem}. It has {listed}; the present one is first. Name one, or `current`, in a "
        "`clustering` column or with --clustering."
    )

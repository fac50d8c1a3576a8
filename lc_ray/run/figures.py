"""A layer's counts of aligned concepts, as plain JSON values."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

import numpy as np

from lc_ray.align.chance import against_chance
from lc_ray.run.catalogue import ALIGNMENT, CONCEPTS
from lc_ray.run.outdated import has_wrong_chance
from lc_ray.run.records import Result
from lc_ray.run.stored import Stored

# What goes before the names of the chance levels that a stored result can have, by the count that each is for.
_CHANCE_PREFIXES = {"aligned": "", "by_union": "by_union_", "shared": "shared_by_", "single": "single_by_"}


def layer_figures(stored: Stored, layer: int, tagsets: Iterable[str] | None = None) -> dict[str, Any]:
    """Count a layer's aligned concepts as in the paper's Table 1, and those that suggest a poor choice of K.

    The counts are over the named `tagsets`, or else over all of the run's. `one_word` counts the aligned concepts that
    hold a single word type. A tag set's `by_union` includes concepts that align with a tag of another set, and its
    `only_by_union` leaves those out, as the layer's own `by_union` does. A run of several languages also has
    `languages`, with the counts of shared and single-language concepts. An outdated chance level is given as None.
    """
    concepts = stored[f"concepts/{layer}"]
    k = CONCEPTS.facts(concepts).k
    names = stored.tagsets if tagsets is None else tagsets
    alignments = {name: stored[f"alignment/{layer}/{name}"] for name in names}
    aligned: set[int] = set()
    for result in alignments.values():
        aligned |= _concepts_in(stored, result, "pairs")

    by_union: set[int] = set()
    by_tagset = {}
    for name, result in alignments.items():
        by_tagset[name] = _trusted_figures(result)
        if "unions" in result.tables:
            only_by_union = _concepts_in(stored, result, "unions") - aligned
            by_tagset[name]["only_by_union"] = len(only_by_union)
            by_union |= only_by_union

    types = stored.table(f"concepts/{layer}", "about", ["types"])["types"].to_pylist()
    sharing = stored.find(f"sharing/{layer}")
    aligned_in_shuffles, unions_in_shuffles = _counts_in_shuffles(stored, list(alignments.values()), k)
    return {
        "layer": layer,
        "clustering": concepts.digest,
        **asdict(CONCEPTS.facts(concepts)),
        "aligned": len(aligned),
        **against_chance(len(aligned), aligned_in_shuffles),
        "one_word": sum(types[concept] == 1 for concept in aligned),
        "by_union": len(by_union),
        **against_chance(len(by_union), unions_in_shuffles, "by_union_"),
        "unexplained": k - len(aligned) - len(by_union),
        "tagsets": by_tagset,
        **({"languages": _trusted_figures(sharing)} if sharing else {}),
    }


def _concepts_in(stored: Stored, result: Result, table: str) -> set[int]:
    return set(stored.folder.get_table(result.tables[table], ["concept"])["concept"].to_pylist())


def _trusted_figures(result: Result) -> dict[str, Any]:
    """Copy a result's figures, with None for each chance level if those are outdated."""
    figures = dict(result.info)
    if has_wrong_chance(result):
        for count, prefix in _CHANCE_PREFIXES.items():
            if count in figures:
                figures |= against_chance(figures[count], None, prefix)
    return figures


def _counts_in_shuffles(stored: Stored, alignments: list[Result], k: int) -> tuple[np.ndarray | None, ...]:
    """Count, in each shuffle, the concepts that align with any tag set, and those that only a union explains."""
    if any(map(has_wrong_chance, alignments)):
        return None, None
    shape = (ALIGNMENT.facts(alignments[0]).shuffles if alignments else 1, k)
    aligns = np.zeros(shape, bool)
    is_explained = np.zeros(shape, bool)
    for result in alignments:
        rows = stored.folder.get_table(result.tables["shuffled"])
        shuffle, concept, by_union = (rows[name].to_numpy() for name in ("shuffle", "concept", "by_union"))
        is_explained[shuffle, concept] = True
        aligns[shuffle[~by_union], concept[~by_union]] = True
    return aligns.sum(1), (is_explained & ~aligns).sum(1)

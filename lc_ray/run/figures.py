"""A layer's counts of aligned concepts, as plain JSON values."""

from typing import Any

from lc_ray.align.counts import SHUFFLES
from lc_ray.run.records import Result
from lc_ray.run.stored import Stored


def layer_figures(stored: Stored, layer: int) -> dict[str, Any]:
    """Count a layer's aligned concepts as in the paper's Table 1, and those that suggest a poor choice of K.

    `one_word` counts the aligned concepts that hold a single word type. A tag set's `by_union` includes concepts that
    align with a tag of another set, and its `only_by_union` leaves those out, as the layer's own `by_union` does.
    A run of several languages also has `languages`, with the counts of shared and single-language concepts.
    """
    concepts = stored[f"concepts/{layer}"]
    alignments = {name: stored[f"alignment/{layer}/{name}"] for name in stored.tagsets}
    aligned: set[int] = set()
    for result in alignments.values():
        aligned |= _concepts_in(stored, result, "pairs")

    by_union: set[int] = set()
    tagsets = {}
    for name, result in alignments.items():
        tagsets[name] = dict(result.info)
        if "unions" in result.tables:
            only_by_union = _concepts_in(stored, result, "unions") - aligned
            tagsets[name]["only_by_union"] = len(only_by_union)
            by_union |= only_by_union

    types = stored.table(f"concepts/{layer}", "about", ["types"])["types"].to_pylist()
    sharing = stored.find(f"sharing/{layer}")
    return {
        "layer": layer,
        "clustering": concepts.digest,
        **concepts.info,
        "aligned": len(aligned),
        **_chance_of_any(stored, list(alignments.values()), concepts.info["k"]),
        "one_word": sum(types[concept] == 1 for concept in aligned),
        "by_union": len(by_union),
        "unexplained": concepts.info["k"] - len(aligned) - len(by_union),
        "tagsets": tagsets,
        **({"languages": sharing.info} if sharing else {}),
    }


def _concepts_in(stored: Stored, result: Result, table: str) -> set[int]:
    return set(stored.folder.get_table(result.tables[table], ["concept"])["concept"].to_pylist())


def _chance_of_any(stored: Stored, alignments: list[Result], k: int) -> dict[str, Any]:
    """Give the mean number of concepts that align with any tag set in a shuffle, as `chance`.

    An alignment from lc-ray 0.1 has its count by chance, but not which concepts those were. Then `chance` is the most
    that the number can be, and `chance_is_bound` says so.
    """
    known: set[tuple[int, int]] = set()
    unknown = []
    for result in alignments:
        chance = result.info.get("chance", 0)
        if chance and "shuffled" in result.tables:
            shuffled = stored.folder.get_table(result.tables["shuffled"])
            known.update(zip(shuffled["shuffle"].to_pylist(), shuffled["concept"].to_pylist(), strict=True))
        elif chance:
            unknown.append(chance)
    may_overlap = len(unknown) > 1 or bool(unknown and known)
    return {"chance": min(k, round(len(known) / SHUFFLES + sum(unknown), 6)), "chance_is_bound": may_overlap}

"""Setting runs' counts of aligned concepts side by side, layer by layer, and finding where they differ most."""

from collections.abc import Iterable
from typing import Any, NamedTuple

Row = dict[str, Any]
ANY = "any"
_LARGEST_SHOWN = 5


class Counts(NamedTuple):
    """A table of aligned concepts.

    Attributes:
        layers: Every layer that some run has.
        rows: For each tag set and run, its count by layer. The first tag set is "any".
        never_aligned: The tag sets that are 0 in every run and layer, and so have no rows.
    """

    layers: list[int]
    rows: dict[tuple[str, str], dict[int, int]]
    never_aligned: list[str]


def counts_by_layer(totals: list[Row], alignment: list[Row]) -> Counts:
    """Arrange the tables `totals` and `alignment` with a row for each tag set and run."""
    by_tagset: dict[str, dict[str, dict[int, int]]] = {}
    for row in [*(total | {"tagset": ANY} for total in totals), *alignment]:
        by_tagset.setdefault(row["tagset"], {}).setdefault(row["run"], {})[row["layer"]] = row["aligned"]
    rows: dict[tuple[str, str], dict[int, int]] = {}
    never_aligned = []
    for tagset, by_run in by_tagset.items():
        if tagset == ANY or any(any(counts.values()) for counts in by_run.values()):
            rows |= {(tagset, run): counts for run, counts in by_run.items()}
        else:
            never_aligned.append(tagset)
    return Counts(sorted({row["layer"] for row in totals}), rows, never_aligned)


def largest_differences(alignment: list[Row], pairs: Iterable[tuple[str, int, str, int]]) -> list[str]:
    """Describe the largest differences between paired layers, each given as (run, layer, other run, other layer)."""
    counts: dict[tuple[str, int], dict[str, int]] = {}
    for row in alignment:
        counts.setdefault((row["run"], row["layer"]), {})[row["tagset"]] = row["aligned"]
    found = []
    for run, layer, other_run, other_layer in pairs:
        theirs = counts.get((other_run, other_layer), {})
        for tagset, count in counts.get((run, layer), {}).items():
            if theirs.get(tagset, count) != count:
                text = (
                    f"{count:,} concepts align with {tagset} in {run} at layer {layer}, "
                    f"and {theirs[tagset]:,} in {other_run} at layer {other_layer}."
                )
                found.append((abs(count - theirs[tagset]), text))
    return [text for _, text in sorted(found, key=lambda one: -one[0])[:_LARGEST_SHOWN]]

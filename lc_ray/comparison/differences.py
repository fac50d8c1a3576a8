"""Setting runs' counts of aligned concepts side by side, layer by layer, and finding where they differ most."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from lc_ray.align.chance import beside_chance

Row = dict[str, Any]
ANY = "any"
_LARGEST_SHOWN = 5


class Counts(NamedTuple):
    """A table of aligned concepts.

    Attributes:
        layers: Every layer that some run has.
        rows: For each tag set and run, its count by layer, spelled with its chance level. The first tag set is "any".
        never_aligned: The tag sets that are 0 in every run and layer, and so have no rows.
    """

    layers: list[int]
    rows: dict[tuple[str, str], dict[int, str]]
    never_aligned: list[str]


def counts_by_layer(totals: list[Row], alignment: list[Row]) -> Counts:
    """Arrange the tables `totals` and `alignment` with a row for each tag set and run."""
    every_row = [*(total | {"tagset": ANY} for total in totals), *alignment]
    tagsets = dict.fromkeys(row["tagset"] for row in every_row)
    ever_aligned = {ANY} | {row["tagset"] for row in alignment if row["aligned"]}
    rows: dict[tuple[str, str], dict[int, str]] = {}
    for tagset in filter(ever_aligned.__contains__, tagsets):
        for row in every_row:
            if row["tagset"] == tagset:
                rows.setdefault((tagset, row["run"]), {})[row["layer"]] = beside_chance(row["aligned"], row)
    never_aligned = [tagset for tagset in tagsets if tagset not in ever_aligned]
    return Counts(sorted({row["layer"] for row in totals}), rows, never_aligned)


def largest_differences(alignment: list[Row], pairs: Iterable[tuple[str, int, str, int]]) -> list[str]:
    """Describe the largest differences between paired layers, each given as (run, layer, other run, other layer).

    A difference is measured between what the counts have above chance, since a run's concepts decide its chance level.
    """
    rows: dict[tuple[str, int], dict[str, Row]] = {}
    for row in alignment:
        rows.setdefault((row["run"], row["layer"]), {})[row["tagset"]] = row
    found = []
    for run, layer, other_run, other_layer in pairs:
        for tagset, ours in rows.get((run, layer), {}).items():
            theirs = rows.get((other_run, other_layer), {}).get(tagset, ours)
            if theirs["aligned"] == ours["aligned"]:
                continue
            difference = ours["aligned"] - theirs["aligned"]
            text = (
                f"{ours['aligned']:,} concepts align with {tagset} in {run} at layer {layer}, "
                f"and {theirs['aligned']:,} in {other_run} at layer {other_layer}."
            )
            if None not in (ours["chance"], theirs["chance"]):
                difference -= ours["chance"] - theirs["chance"]
                text += f" Chance gives {ours['chance']:,.0f} and {theirs['chance']:,.0f}."
            found.append((abs(difference), text))
    return [text for _, text in sorted(found, key=lambda one: -one[0])[:_LARGEST_SHOWN]]

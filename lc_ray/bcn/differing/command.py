"""The command `bcn diff`."""

from typing import Annotated, Any

import typer

from lc_ray import terminal
from lc_ray.bcn.asking.settings import BcnArgument
from lc_ray.bcn.differing.settings import DiffSettings
from lc_ray.commands import Command, Summary, required

_PRINTED_GROUPS = 20
_PRINTED_OF_GROUP = 5


def diff(
    bcn: BcnArgument = None,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="DIR", help="The folder for the page and the tables.")
    ] = None,
    **given: Any,
) -> Summary:
    """Find the concepts and labels that set one source, year or other group of documents apart from the rest."""
    bcn = required(bcn, "the folder that `bcn build` made")
    output = required(output, "a folder with -o DIR")
    from lc_ray.bcn.differing.stages import diff_bcn

    return diff_bcn(bcn, output, **given)


def _show(summary: Summary) -> None:
    terminal.say(
        f"{summary['differing_concepts']:,} concept(s) and {summary['differing_labels']:,} label(s) differ by "
        f"{summary['by']}, at a false discovery rate of {summary['fdr']:g}."
    )
    groups = summary["groups"][:_PRINTED_GROUPS]
    counts = ("documents", "words", "commoner_concepts", "commoner_labels")
    rows = [[group["group"], *(f"{group[name]:,}" for name in counts)] for group in groups]
    terminal.show_table(["Group", "Documents", "Words", "Commoner concepts", "Commoner labels"], rows)
    if len(groups) < len(summary["groups"]):
        terminal.say(f"The page has all {len(summary['groups']):,} groups.")
    rows = []
    for group in groups:
        commoner = [row for row in summary["concepts"] if row["group"] == group["group"] and row["log_odds"] > 0]
        for row in commoner[:_PRINTED_OF_GROUP]:
            odds = f"{row['log_odds']:.1f} ({row['low']:.1f} to {row['high']:.1f})"
            rows.append([row["group"], row["concept"], odds, f"{', '.join(row['words'][:4]):.60}"])
    if rows:
        terminal.show_table(["Commoner in", "Concept", "Log-odds", "Its words there"], rows, left=(0, 3))
    terminal.show_notes(summary)
    terminal.say(f"Open {summary['files'][0]} for labels and examples.")


DIFF = Command("diff", diff, _show, "lc-ray bcn diff bcn --by year -o by-year", DiffSettings)

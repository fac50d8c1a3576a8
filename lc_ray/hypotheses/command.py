"""The command that starts from a hypothesis."""

from typing import Annotated, Any

import typer

from lc_ray import terminal
from lc_ray.align.chance import SIGNIFICANT
from lc_ray.commands import Command, RunArgument, Summary, optional, required
from lc_ray.errors import InputError
from lc_ray.hypotheses.settings import FindSettings

_TABLES = ("lists", "fits", "near_misses", "separation")
_NEAR_MISSES_SHOWN = 12
_LAYERS_IN_A_TABLE = 5
_WORDS_HELP = "A list of words, one a line. Give several files, or a table of words and categories, to compare lists."
_EXAMPLES_HELP = "Sentences, one a line, each with a word in [brackets]. Give several files to compare them."


def find(
    run: RunArgument = None,
    # An option takes one value, so the further files of `--words a.txt b.txt` arrive as arguments.
    files: Annotated[list[str] | None, typer.Argument(metavar="FILE", help="Further lists, after the first.")] = None,
    words: Annotated[list[str] | None, typer.Option("--words", metavar="FILE...", help=_WORDS_HELP)] = None,
    examples: Annotated[list[str] | None, typer.Option("--examples", metavar="FILE...", help=_EXAMPLES_HELP)] = None,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="DIR", help="A new folder for tables and figures.")
    ] = None,
    **given: Any,
) -> Summary:
    """Find the node of each layer's tree that best fits some words, and test whether several lists lie apart."""
    run = required(run, "a run folder")
    if bool(words) == bool(examples):
        raise InputError("Give either --words FILE or --examples FILE, after the run.")
    from lc_ray.hypotheses.finding import find
    from lc_ray.hypotheses.lists import named_files

    lists = named_files([*_as_list(words or examples), *_as_list(files)])
    output = optional(output, "a folder with -o DIR")
    found = find(run, lists if words else None, lists if examples else None, output, **given)
    tables = {name: getattr(found, name).to_pylist() for name in _TABLES}
    about = {"run": run, "given": "words" if words else "examples", "shuffles": found.shuffles}
    return {**about, **tables, "folder": output, "files": found.files, "notes": found.notes}


def _as_list(files: str | list[str] | None) -> list[str]:
    """List the files of a flag. A config file may give one alone."""
    return [required(file, "a file") for file in ([files] if isinstance(files, str) else files or [])]


def _show(summary: Summary) -> None:
    for counts in summary["lists"]:
        _show_list(summary, counts)
    if summary["separation"]:
        _show_separation(summary["separation"])
    terminal.say(f"A star marks a figure beyond chance (p ≤ {SIGNIFICANT:g}), allowing for the search.")
    terminal.say("Precision counts every unlisted word as wrong. The score doesn't.")
    terminal.show_notes(summary)
    if summary["folder"]:
        terminal.say(f"Tables and figures: {summary['folder']}")


def _show_list(summary: Summary, counts: dict[str, Any]) -> None:
    name = counts["list"]
    fits = [fit for fit in summary["fits"] if fit["list"] == name]
    terminal.say(
        f"{name}: {counts['words']:,} word(s) with {counts['occurrences']:,} occurrences, "
        f"from {counts['given']:,} {summary['given']} given."
    )
    headers = ["Layer", "Best node", "Size", "Precision", "Recall", "Score", "Chance", "p"]
    terminal.show_table(headers, map(_fit_row, fits), left=(1,))
    best = max(fits, key=lambda fit: fit["score"])
    if not best["significant"]:
        terminal.say("No node fits this list better than the best nodes of random words fit those.")
    if best["name"] is not None:
        terminal.say(f"The best is in layer {best['layer']}: {_address(best)}.")
        own = [row for row in summary["near_misses"] if (row["list"], row["layer"]) == (name, best["layer"])]
        for kind, heading in (("unlisted", "Unlisted words in it"), ("missed", "Listed words mostly outside it")):
            shown = [row["word"] for row in own if row["kind"] == kind][:_NEAR_MISSES_SHOWN]
            if shown:
                more = ", ..." if best[kind] > len(shown) else ""
                terminal.say(f"{heading} ({best[kind]:,}): {', '.join(shown)}{more}")
    terminal.say()


def _fit_row(fit: dict[str, Any]) -> list[Any]:
    node = [fit["name"] or "–", f"{fit['size'] or 0:,}"]
    shares = [terminal.percent(fit["precision"]), terminal.percent(fit["recall"])]
    score = f"{fit['score']:.2f}{'*' if fit['significant'] else ' '}"
    return [fit["layer"], *node, *shares, score, f"{fit['chance']:.2f}", f"{fit['p_value']:.2g}"]


def _address(fit: dict[str, Any]) -> str:
    count = len(fit["concepts"])
    of_run = f"the run's concept {fit['concepts'][0]}" if count == 1 else f"{count:,} of the run's concepts"
    return of_run if fit["k"] is None else f"concept {fit['concept']} at K = {fit['k']:,}, which overlaps {of_run}"


def _show_separation(rows: list[dict[str, Any]]) -> None:
    terminal.say("How often the nearest listed neighbours are from the same list, and (by chance):")
    layers = list(dict.fromkeys(row["layer"] for row in rows))
    pairs: dict[tuple[str, str], list[str]] = {}
    for row in rows:
        cell = f"{row['accuracy']:.0%}{'*' if row['significant'] else ''} ({row['chance']:.0%})"
        pairs.setdefault((row["list"], row["other_list"]), []).append(cell)
    for first in range(0, len(layers), _LAYERS_IN_A_TABLE):
        part = slice(first, first + _LAYERS_IN_A_TABLE)
        cells = [[*names, *own[part]] for names, own in pairs.items()]
        terminal.show_table(["List", "Against", *map(str, layers[part])], cells, left=(0, 1))


COMMANDS = [Command("find", find, _show, "lc-ray find runs/bert --words women.txt men.txt -o names", FindSettings)]

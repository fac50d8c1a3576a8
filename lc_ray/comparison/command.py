"""The commands that set runs side by side, and a run beside a sparse autoencoder."""

import posixpath
from typing import Annotated, Any

import typer

from lc_ray import terminal
from lc_ray.align.chance import STAR_MEANING
from lc_ray.commands import Command, RunArgument, Summary, required
from lc_ray.comparison.differences import counts_by_layer
from lc_ray.comparison.settings import AutoencoderSettings, CompareSettings

_LAYERS_IN_A_TABLE = 5
_MATCHES_SHOWN = 6


def compare(
    runs: Annotated[list[str] | None, typer.Argument(metavar="RUN", help="One run folder or more.")] = None,
    output: Annotated[str | None, typer.Option("--output", "-o", metavar="DIR", help="A new folder.")] = None,
    **given: Any,
) -> Summary:
    """Draw runs side by side, layer by layer, and match the concepts of those over the same occurrences."""
    output = required(output, "a folder with -o DIR")
    from lc_ray.comparison.compare import compare

    found = compare(runs or [], output, **given)
    short: Summary = {
        name: found.tables[name].to_pylist() if name in found.tables else []
        for name in ("alignment", "totals", "flow", "matching")
    }
    about = {"folder": found.path, "report": posixpath.join(found.path, "report.html"), "files": found.files}
    return {**about, **short, "differences": found.differences, "notes": found.notes}


def _show(summary: Summary) -> None:
    _show_alignment(summary)
    if summary["matching"]:
        _show_matching(summary["matching"])
    terminal.show_notes(summary)
    terminal.say(f"Report: {summary['report']}. Its figures and tables are beside it, as PNG, PDF, SVG and CSV.")


def _show_alignment(summary: Summary) -> None:
    """Print every layer's counts. Any one layer, such as the best, could hide where two runs part."""
    counts = counts_by_layer(summary["totals"], summary["alignment"])
    terminal.say(f"Concepts that align with a tag set by layer, and (by chance). {STAR_MEANING}")
    for first in range(0, len(counts.layers), _LAYERS_IN_A_TABLE):
        layers = counts.layers[first : first + _LAYERS_IN_A_TABLE]
        rows = [[*key, *(own.get(layer, "") for layer in layers)] for key, own in counts.rows.items()]
        terminal.show_table(["Tag set", "Run", *map(str, layers)], rows, left=(0, 1))
    if counts.never_aligned:
        terminal.say(f"No concept in any layer aligns with {', '.join(counts.never_aligned)}.")
    if summary["differences"]:
        terminal.say("The largest differences:")
    for difference in summary["differences"]:
        terminal.say(f"  {difference}")


def _show_matching(matching: list[dict[str, Any]]) -> None:
    rows = []
    for row in matching:
        verdicts = ("shared", "particular", "unstable")
        counts = [f"{row[verdict]:,} ({row[verdict + '_against_itself']:,})" for verdict in verdicts]
        rows.append([row["run"], row["layer"], row["other_run"], row["other_layer"], *counts])
    terminal.say("Concepts matched between models, and (against the model itself, resampled).")
    terminal.show_table(["Run", "Layer", "Against", "Layer", "Shared", "Particular", "Unstable"], rows, left=(0, 2))


def sae(
    run: RunArgument = None,
    autoencoder: Annotated[
        str | None,
        typer.Argument(
            metavar="SAE", help="RELEASE/ID in SAELens's registry, a folder, or OWNER/REPOSITORY/FOLDER on the hub."
        ),
    ] = None,
    output: Annotated[str | None, typer.Option("--output", "-o", metavar="DIR", help="A new folder.")] = None,
    **given: Any,
) -> Summary:
    """Match a layer's concepts with the features of a sparse autoencoder from SAELens or sparsify."""
    run = required(run, "a run folder")
    autoencoder = required(autoencoder, "a sparse autoencoder")
    output = required(output, "a folder with -o DIR")
    from lc_ray.comparison.autoencoders.matching import compare_sae

    found = compare_sae(run, autoencoder, output, **given)
    best = found.concepts.drop_null().sort_by([("f1", "descending")]).slice(0, _MATCHES_SHOWN)
    return found.summary | {"best_matches": best.to_pylist()}


def _show_sae(summary: Summary) -> None:
    from lc_ray.comparison.autoencoders import page

    terminal.say(f"The autoencoder reads layer {summary['layer']}. {page.quality(summary)}")
    terminal.say(f"A concept and a feature match if their F1 is at least {summary['match']:g}.")
    terminal.show_table(page.SIDES_HEAD, page.sides_rows(summary))
    rows = []
    for pair in summary["best_matches"]:
        scores = [f"{pair[name]:.2f}" for name in ("precision", "recall")]
        rows.append([pair["concept"], pair["name"], pair["size"], f"f{pair['feature']}", *scores])
    terminal.show_table(["#", "Concept", "Size", "Feature", "Precision", "Recall"], rows, left=(1,))
    terminal.show_notes(summary)
    terminal.say(f"Report: {summary['report']}. The tables are beside it.")


COMMANDS = [
    Command("compare", compare, _show, "lc-ray compare runs/bert runs/roberta -o figures", CompareSettings),
    Command(
        "sae",
        sae,
        _show_sae,
        "lc-ray sae runs/gpt2 gpt2-small-res-jb/blocks.8.hook_resid_pre -o matches",
        AutoencoderSettings,
    ),
]

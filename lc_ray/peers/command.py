"""The commands that move a run in from other tools, and out to them."""

from typing import Annotated, Any

import typer

from lc_ray import terminal
from lc_ray.commands import Command, RunArgument, RunOutput, Summary, required
from lc_ray.discovery.printing import show_run
from lc_ray.peers.settings import RunExportSettings, RunImportSettings


def import_(
    files: Annotated[list[str] | None, typer.Argument(metavar="FILES", help="Files, or a folder of them.")] = None,
    output: RunOutput = None,
    **given: Any,
) -> Summary:
    """Make a run from the clusters and labels of ConceptX or Transformers Concept Net, or from NeuroX activations."""
    # A config file may name one file as a string.
    named = [files] if isinstance(files, str | None) else files
    paths = [required(path, "the files to import") for path in named]
    output = required(output, "the run folder with -o RUN")
    from lc_ray.peers.importing import import_run
    from lc_ray.run.status import status

    import_run(paths, output, **given)
    return status(output)


def export(
    run: RunArgument = None,
    output: Annotated[str | None, typer.Option("--output", "-o", metavar="DIR", help="A new folder.")] = None,
    **given: Any,
) -> Summary:
    """Write a run for ConceptX, Transformers Concept Net, NeuroX or embedding-atlas."""
    path = required(run, "the run folder")
    folder = required(output, "a folder with -o DIR")
    from lc_ray.peers.exporting import export_run

    return export_run(path, folder, **given)


def _show_export(summary: Summary) -> None:
    terminal.show_notes(summary)
    terminal.say(f"In {summary['folder']}: {', '.join(summary['files'])}")


COMMANDS = [
    Command("import", import_, show_run, "lc-ray import tcn-data -o runs/tcn", RunImportSettings),
    Command("export", export, _show_export, "lc-ray export runs/bert -o atlas --format atlas", RunExportSettings),
]

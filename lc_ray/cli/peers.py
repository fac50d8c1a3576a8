"""The commands that move a run in from other tools, and out to them."""

from typing import Annotated, Any

import typer

from lc_ray.cli import tables
from lc_ray.cli.options import RunArgument, Summary, add_command, required
from lc_ray.cli.runs import Output, status
from lc_ray.config import checked
from lc_ray.config.peers import RunExportSettings, RunImportSettings


def import_(
    files: Annotated[list[str] | None, typer.Argument(metavar="FILES", help="Files, or a folder of them.")] = None,
    output: Output = None,
    **given: Any,
) -> Summary:
    """Make a run from the clusters and labels of ConceptX or Transformers Concept Net, or from NeuroX activations."""
    paths = [required(path, "the files to import") for path in ([files] if isinstance(files, str | None) else files)]
    output, settings = required(output, "the run folder with -o RUN"), checked(given, RunImportSettings)
    from lc_ray.pipeline.importing import import_run

    import_run(paths, output, settings)
    return status(output)


def export(
    run: RunArgument = None,
    output: Annotated[str | None, typer.Option("--output", "-o", metavar="DIR", help="A new folder.")] = None,
    **given: Any,
) -> Summary:
    """Write a run for ConceptX, Transformers Concept Net, NeuroX or embedding-atlas."""
    arguments = required(run, "the run folder"), required(output, "a folder with -o DIR")
    settings = checked(given, RunExportSettings)
    from lc_ray.pipeline.exporting import export_run

    return export_run(*arguments, settings)


def _show_export(summary: Summary) -> None:
    tables.show_notes(summary)
    tables.say(f"In {summary['folder']}: {', '.join(summary['files'])}")


def register(app: typer.Typer) -> None:
    add_command(app, "import", import_, tables.show_run, "lc-ray import tcn-data -o runs/tcn", RunImportSettings)
    add_command(
        app, "export", export, _show_export, "lc-ray export runs/bert -o atlas --format atlas", RunExportSettings
    )

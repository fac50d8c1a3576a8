"""The command that serves the explorer."""

import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer

from lc_ray import terminal
from lc_ray.commands import Command, Summary, required
from lc_ray.explorer.settings import ServeSettings
from lc_ray.settings import checked

_FolderArgument = Annotated[str | None, typer.Argument(metavar="RUN", help="A run's folder, or a BCN's.")]


def serve(run: _FolderArgument = None, **given: Any) -> tuple[Summary, Callable[[], None]]:
    """Browse a run's concepts in a web page, and annotate them, alone or as a team. Or search a BCN."""
    run = required(run, "the run folder")
    settings = checked(given, ServeSettings)
    from lc_ray.explorer.serve import open_explorer

    explorer = open_explorer(run, settings, prepare=True)

    def keep_serving() -> None:
        sys.stdout.flush()
        explorer.run()

    return {"run": run, "url": explorer.url, "needs_token": explorer.needs_token}, keep_serving


def _show(summary: Summary) -> None:
    ending = "?token=... with the value of LC_RAY_TOKEN" if summary["needs_token"] else ""
    terminal.say(f"Open {summary['url']}{ending}")
    terminal.say("Ctrl-C stops the explorer. Answers are saved as they are given.")


COMMANDS = [
    Command("serve", serve, _show, "lc-ray serve runs/bert --port 8350", ServeSettings),
]

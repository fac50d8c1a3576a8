"""The command `reproduce`."""

from typing import Annotated, Any

import typer

from lc_ray import terminal
from lc_ray.commands import Command, Summary, optional, required
from lc_ray.reproduction.settings import ReproduceSettings


def reproduce(
    news: Annotated[str | None, typer.Argument(metavar="NEWS", help="English news, a sentence a line.")] = None,
    output: Annotated[str | None, typer.Option("--output", "-o", metavar="DIR", help="The page's folder.")] = None,
    **given: Any,
) -> Summary:
    """Make both papers' tables and figures again, as one page with their values beside ours. Run it again to resume."""
    output = required(output, "a folder with -o DIR")
    from lc_ray.reproduction import stages

    return stages.reproduce(optional(news, "one file of news"), output, **given)


def _show(summary: Summary) -> None:
    for section in summary["sections"]:
        terminal.say(f"{section['title']}. {section['about']}")
        if section["rows"]:
            terminal.show_table(section["head"], section["rows"], left=range(len(section["head"])))
        terminal.show_notes(section)
    terminal.say(f"Report: {summary['report']}")


COMMANDS = [
    Command("reproduce", reproduce, _show, "lc-ray reproduce news.txt --semcor semcor.zip -o papers", ReproduceSettings)
]

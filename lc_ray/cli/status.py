"""The commands that describe, check, repair and tidy any folder that lc-ray writes."""

import posixpath
from collections.abc import Callable
from typing import Any

import typer

from lc_ray import terminal
from lc_ray.commands import Command, RunArgument, Summary, required
from lc_ray.discovery.printing import show_figures
from lc_ray.progress import readable_size
from lc_ray.settings import checked
from lc_ray.settings.effects import NO_RESULT
from lc_ray.settings.fields import Base, setting
from lc_ray.watching import STARVED, in_words

_DAMAGE_SHOWN = 10
# The command that resumes each kind of folder that can be resumed from the folder alone.
_RESUMING = {"concepts": "lc-ray run -o {}", "pov": "lc-ray pov -o {}", "bcn": "lc-ray bcn build RUN -o {}"}


class StatusSettings(Base):
    """The settings of `lc-ray status`."""

    check: bool = setting(False, None, "Read every stored file, and verify its checksum.", affects=NO_RESULT)
    repair: bool = setting(
        False, None, "As --check; then move damaged files to DIR/damaged, and make them again.", affects=NO_RESULT
    )


def status(run: RunArgument = None, **given: Any) -> tuple[Summary, Callable[[], None]]:
    """Show how far a run or any other output folder has come, and its figures. Exits 1 if a file is damaged."""
    path = required(run, "the run folder")
    settings = checked(given, StatusSettings)
    from lc_ray.upkeep import status

    summary = status(path, check=settings.check, repair=settings.repair)

    def end() -> None:
        if summary["damage"]:
            raise typer.Exit(1)

    return summary, end


def _show(summary: Summary) -> None:
    made_by = "" if summary["kind"] in ("concepts", None) else f", made by `{summary['made_by']}`,"
    terminal.say(f"{summary['run']}{made_by} is {summary['state']}.{_how_to_resume(summary)}")
    for figures in summary["progress"]:
        terminal.say(f"{figures['stage']}: {in_words(figures)} (as of {figures['age']:.0f} s ago)")
        if figures["starved"]:
            terminal.say(STARVED)
    _show_damage(summary)
    rows = []
    for name, stage in summary["stages"].items():
        seconds = "" if stage["seconds"] is None else f"{stage['seconds']:.1f}"
        rate = "{per_second:,.1f} {unit}".format(**stage["rate"]) if stage["rate"] else ""
        rows.append([name, f"{int(stage['done'] * 100)}%", seconds, rate])
    if rows:
        terminal.show_table(["Stage", "Done", "Seconds", "A second"], rows, left=(0, 3))
    if summary["kind"] == "concepts" and summary["state"] == "complete":
        show_figures(summary)
    if summary.get("files"):
        terminal.say(f"It holds {len(summary['files']):,} file(s), such as {', '.join(summary['files'][:3])}.")
    terminal.show_notes(summary)
    if summary["report"]:
        terminal.say(f"Report: {summary['report']}")


def _how_to_resume(summary: Summary) -> str:
    """Say which command finishes the folder, if it is unfinished."""
    if summary["state"] != "unfinished":
        return ""
    resume = _RESUMING.get(summary["kind"], "").format(summary["run"])
    return f" `{resume}` resumes it." if resume else " The command that made it resumes it."


def _show_damage(summary: Summary) -> None:
    """Print what a repair did, which files are damaged or edited, and what to do about them."""
    if summary.get("repaired"):
        terminal.say(f"Repaired {len(summary['repaired']):,} file(s).")
    if summary.get("set_aside"):
        moved = [item["path"] for item in summary["set_aside"]]
        place = posixpath.join(summary["run"], "damaged")
        terminal.say(f"Moved {len(moved):,} file(s) to {place} without making them again, such as {moved[0]}.")
    for item in summary["damage"][:_DAMAGE_SHOWN]:
        terminal.say(f"{item['path']} is {item['problem']}.")
    if len(summary["damage"]) > _DAMAGE_SHOWN:
        terminal.say(f"{len(summary['damage']) - _DAMAGE_SHOWN:,} more files are damaged. --json lists them all.")
    for advice in summary["advice"]:
        terminal.say(advice)
    for path in summary["edited"]:
        terminal.say(f"{path} has been edited since it was written. No command will replace it.")


class GarbageSettings(Base):
    """The settings of `lc-ray gc`."""

    dry_run: bool = setting(False, None, "Say what would be freed, and delete nothing.", affects=NO_RESULT)


def gc(run: RunArgument = None, **given: Any) -> Summary:
    """Free the results that later settings have superseded. Whatever a label, classifier or BCN needs is kept."""
    path = required(run, "the run folder")
    settings = checked(given, GarbageSettings)
    from lc_ray.run.garbage import collect_garbage

    return collect_garbage(path, dry_run=settings.dry_run)


def _show_garbage(summary: Summary) -> None:
    kept = readable_size(summary["kept"])
    if summary["left"]:
        terminal.say(
            f"{len(summary['left']):,} file(s) in superseded results are not as lc-ray wrote them, and stay, such as "
            f"{summary['left'][0]}."
        )
    if not summary["stages"]:
        terminal.say(f"{summary['run']} has nothing to free. It takes {kept}.")
        return
    rows = [
        [name, f"{stage['results']:,}", f"{stage['bytes'] / 2**20:,.1f}"] for name, stage in summary["stages"].items()
    ]
    terminal.show_table(["Stage", "Superseded results", "MiB"], rows)
    action = "Would free" if summary["dry_run"] else "Freed"
    terminal.say(f"{action} {readable_size(summary['freed'])}, which leaves {kept} in {summary['run']}.")


COMMANDS = [
    Command("status", status, _show, "lc-ray status runs/bert --check", StatusSettings),
    Command("gc", gc, _show_garbage, "lc-ray gc runs/bert --dry-run", GarbageSettings),
]

"""Printing the summary of a `--dry-run`."""

from lc_ray import terminal
from lc_ray.commands import Summary
from lc_ray.progress import readable_size


def show_estimate(summary: Summary) -> None:
    """Print each stage's time and storage, and then the totals."""
    about = "" if summary["sentences_counted"] else "about "
    unit = "occurrences" if "occurrences" in summary else "instances"
    terminal.say(
        f"An estimate for {about}{summary['sentences']:,} sentences, about {summary['words']:,} words and about "
        f"{summary[unit]:,} {unit}, from {summary['measured_sentences']:,} sentences on this machine "
        f"({summary['device']}). Nothing was stored."
    )
    rows = []
    for name, stage in summary["stages"].items():
        rows.append([name, _readable_time(stage["seconds"]), readable_size(stage["bytes"]) if stage["bytes"] else ""])
    rows.append(["In all", _readable_time(summary["seconds"]), readable_size(summary["storage_bytes"])])
    terminal.show_table(["Stage", "Time", "Storage"], rows)
    on_gpu = f", and {readable_size(summary['gpu_memory_bytes'])} on the GPU" if summary["gpu_memory_bytes"] else ""
    terminal.say(f"Memory: {readable_size(summary['memory_bytes'])} of RAM{on_gpu}.")
    projection = summary["projection"]
    line = f"On {projection['machines']} such machines, at best: {_readable_time(projection['seconds'])}"
    if "clustering_bytes" in projection:
        line += f", with {readable_size(projection['clustering_bytes'])} on each to cluster a layer"
    terminal.say(f"{line}. --workers N projects another number.")
    terminal.show_notes(summary)


def _readable_time(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:,.1f} h"

"""Printing a benchmark's rows in a terminal."""

from lc_ray.commands import Summary
from lc_ray.terminal import say, show_table


def show_bench(summary: Summary) -> None:
    """Print a benchmark's rows as a table of the columns that they have, and then the rows that didn't run."""
    columns = {
        "seconds": ("Seconds", "{:,.2f}", 1),
        "median_seconds": ("Median", "{:,.3f}", 1),
        "first_seconds": ("First call", "{:,.2f}", 1),
        "rate": ("A second", "{:,.1f}", 1),
        "cpu_seconds": ("CPU seconds", "{:,.2f}", 1),
        "rate_a_core": ("A second a core", "{:,.0f}", 1),
        "cores_for_h100": ("Cores for an H100", "{:,.0f}", 1),
        "peak_bytes": ("RAM GiB", "{:.2f}", 2**30),
        "working_bytes": ("Working GiB", "{:.2f}", 2**30),
        "peak_gpu_bytes": ("GPU GiB", "{:.2f}", 2**30),
        "clusters": ("Clusters", "{:,.0f}", 1),
        "error": ("Error", "{:.5g}", 1),
        "agreement": ("ARI", "{:.3f}", 1),
        "aligned": ("Aligned", "{:,.0f}", 1),
        "other_words": ("Lines unlike sacremoses", "{:,.0f}", 1),
        "precision": ("Precision", "{:.1%}", 1),
        "recall": ("Recall", "{:.1%}", 1),
        "loss": ("Loss", "{:,.1f}", 1),
        "accuracy": ("Accuracy", "{:.2%}", 1),
        "instances": ("Instances", "{:,.0f}", 1),
        "difference": ("Difference", "{:.0e}", 1),
    }
    done = [row for row in summary["rows"] if row["status"] == "ok"]
    columns = {key: column for key, column in columns.items() if any(row.get(key) is not None for row in done)}
    rows = []
    for row in done:
        cells = [row["contender"], f"{row['size']:,}"]
        for key, (_, template, unit) in columns.items():
            cells.append("" if row.get(key) is None else template.format(row[key] / unit))
        rows.append(cells)
    say(f"Data: {summary['data']}")
    show_table(["", summary["unit"].capitalize(), *(column[0] for column in columns.values())], rows)
    for row in summary["rows"]:
        if row not in done:
            say(f"{row['contender']}, {row['size']:,}: {row['status']}")
    say(f"Saved: {', '.join(summary['files'])}")

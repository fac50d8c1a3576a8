"""The page and the figures of `lc-ray bench scale`. The page is one file, and names no path or address."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from lc_ray.bench.figures import draw_by_size, draw_by_workers
from lc_ray.bench.harness import OK, Row
from lc_ray.plots import image_files
from lc_ray.web.document import definitions, figure, joined, note, paragraph, table, tag
from lc_ray.web.page import render_document

_GIB = 2**30
_TERMS = {
    "Seconds": "For lc-ray, from reading the vectors to the stored tree, with its checkpoints, on the slowest worker. "
    "Starting the workers and compiling are left out. For a peer, from an array in memory to its clusters.",
    "With start-up": "The same, with the time that Ray takes to start and end the workers.",
    "Peak": "The most RAM that one process held, its libraries included. For lc-ray that is the largest worker.",
    "Working": "What that worker needed for the tree: its peak less what it held before, or its peak on a GPU.",
    "Clusters": "How many clusters it made. Not every peer can make as many as it is asked for.",
    "Error": "The mean squared distance from a vector to its cluster’s mean. Lower is tighter. Ward and k-means aim at "
    "that, and genieclust and EVoC at other things.",
    "Result": "Whether the tree has the same bits as that of the fewest workers. For a peer, the adjusted Rand index "
    "between its clusters and lc-ray’s, where 1 means the same clusters.",
}


def scale_files(summary: dict[str, Any]) -> dict[str, bytes]:
    """Make the page, and its figures as PNG, PDF and SVG, by file name."""
    done = [row for row in summary["rows"] if row["status"] == OK]
    ours = [row for row in done if "workers" in row]
    images = image_files("scale-vectors", partial(draw_by_size, done, "vectors", []))
    images |= image_files("scale-workers", partial(draw_by_workers, ours))
    parts = [
        tag("h1", "Ward clustering at scale"),
        paragraph(_setting(summary)),
        map(note, _warnings(ours)),
        figure(images, "scale-vectors", "Time and memory against vectors", "Each line is one contender."),
        figure(
            images,
            "scale-workers",
            "Speed and memory against workers",
            "Each line is one number of vectors, compared with the fewest workers. The dotted line is an even split.",
        ),
        tag("h2", "All the figures"),
        table(
            ["", "Vectors", "Seconds", "With start-up", "Peak, GiB", "Working, GiB", "Clusters", "Error", "Result"],
            map(_cells, summary["rows"]),
        ),
        definitions(_TERMS),
        paragraph("Versions: " + ", ".join(f"{name} {version}" for name, version in summary["versions"].items()) + "."),
    ]
    return {"scale.html": render_document("Ward at scale", joined(parts)).encode(), **images}


def _setting(summary: dict[str, Any]) -> str:
    machine = summary["machine"]
    described = f"{machine['processor']} with {machine['memory_bytes'] / _GIB:,.0f} GiB of RAM"
    where = f"lc-ray’s workers ran on a Ray cluster, and the peers on {described}."
    if not summary["on_a_cluster"]:
        where = f"Everything ran on {described}, and lc-ray’s device was {machine['device']}."
    return (
        f"Measured by lc-ray bench scale on {summary['data']}. {where} Each worker had {summary['threads_a_worker']} "
        f"thread(s). lc-ray was timed once at each size, and a peer was stopped after {summary['caps']['seconds']:g} s."
    )


def _warnings(ours: list[Row]) -> Iterator[str]:
    crowded = sorted({row["workers"] for row in ours if row["shares_cores"]})
    if crowded:
        yield f"With {crowded[0]} workers or more there were too few cores. Those rows show memory, and not speed."
    if not all(row["same_tree"] for row in ours):
        yield "Some trees differ between numbers of workers, which should never happen."


def _cells(row: Row) -> list[str]:
    cells = [row["contender"], f"{row['size']:,}"]
    if row["status"] != OK:
        # A failure's message may name paths of the machine. It stays in scale.json.
        return [*cells, *[""] * 6, "failed" if row["status"].startswith("failed") else row["status"]]
    for name, unit, digits in (
        ("seconds", 1, 1),
        ("whole_seconds", 1, 1),
        ("peak_bytes", _GIB, 2),
        ("working_bytes", _GIB, 2),
    ):
        cells.append(f"{row[name] / unit:,.{digits}f}" if name in row else "")
    cells += [f"{row['clusters']:,}", f"{row['error']:.4g}"]
    if "same_tree" in row:
        return [*cells, "the same tree" if row["same_tree"] else "another tree"]
    return [*cells, f"{row['agreement']:.3f}" if "agreement" in row else ""]

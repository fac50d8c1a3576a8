"""The benchmarks' figures: time and memory against the size of the job, and against the number of workers."""

from typing import Any

from matplotlib.axis import Axis
from matplotlib.ticker import LogLocator

from lc_ray import lettering, plots
from lc_ray.bench.harness import Row
from lc_ray.plots import GREY, Plot

_GIB = 2**30


def draw_by_size(rows: list[Row], unit: str, about: list[str]) -> Plot:
    """Draw each contender's time and peak memory against the size of its job.

    Args:
        rows: The finished measurements.
        unit: What a size counts, such as "vectors".
        about: Sentences on the data and the machine, which go under the figure.
    """
    figure, grid = plots.panels(2, 2, 2.5)
    labels = lettering.legible_names(dict.fromkeys(row["contender"] for row in rows), 2.6)
    sizes = sorted({row["size"] for row in rows})
    measures = (("seconds", 1, "Time (s)"), ("peak_bytes", _GIB, "Peak RAM of one process (GiB)"))
    for axes, (name, scale, title) in zip(grid, measures, strict=True):
        axes.set(xlabel=unit.capitalize(), ylabel=title)
        for number, contender in enumerate(labels):
            points = [row for row in rows if row["contender"] == contender]
            values = [row[name] / scale for row in points]
            width = 1.8 if "lc-ray" in contender else 0.8
            axes.loglog([row["size"] for row in points], values, **plots.series(number), lw=width)
        if rows:
            _label_sizes(axes.xaxis, sizes)
            _label_plainly(axes.yaxis)
    plots.add_legend(figure, zip(labels.values(), grid[0].lines, strict=True))
    figure.notes += [lettering.legible(sentence, 6, keep_end=True) for sentence in about]
    figure.notes.append("Both axes are logarithmic." if rows else "No measurement finished.")
    return figure


def draw_by_workers(rows: list[Row]) -> Plot:
    """Draw, for each number of vectors, the speed and a worker's memory relative to those of the fewest workers."""
    figure, (speed, memory) = plots.panels(2, 2, 2.3)
    entries = []
    for number, size in enumerate(sorted({row["size"] for row in rows})):
        points = [row for row in rows if row["size"] == size]
        first = points[0]
        style = plots.series(number)
        timed = [row for row in points if not row["shares_cores"]]
        speed.plot([row["workers"] for row in timed], [first["seconds"] / row["seconds"] for row in timed], **style)
        shares = [100 * row["working_bytes"] / max(first["working_bytes"], 1) for row in points]
        memory.plot([row["workers"] for row in points], shares, **style)
        entries.append((f"{size:,} vectors", plots.key(**style)))
    counts = sorted({row["workers"] for row in rows})
    even: dict[str, Any] = {"color": GREY, "ls": ":", "zorder": 1}
    speed.plot(counts, [count / counts[0] for count in counts], **even)
    memory.plot(counts, [100 * counts[0] / count for count in counts], **even)
    for axes, title in ((speed, "Speed-up (times)"), (memory, "A worker’s working memory (%)")):
        axes.set(xlabel="Workers", ylabel=title, ylim=(0, None))
        if counts:
            plots.whole_ticks(axes, counts, most=9)
    plots.add_legend(figure, [*entries, ("An even split", plots.key(**even))])
    figure.notes.append("Both are relative to the fewest workers.")
    return figure


def _label_sizes(axis: Axis, sizes: list[int]) -> None:
    """Label a logarithmic axis at the sizes, and leave out a label that would run into the one before."""
    least_ratio = (sizes[-1] / sizes[0]) ** 0.24
    labelled = sizes[:1]
    for size in sizes[1:]:
        if size >= least_ratio * labelled[-1]:
            labelled.append(size)
    axis.set_ticks(labelled, [f"{size:,}" for size in labelled])
    axis.set_ticks(sizes, minor=True)
    axis.set_minor_formatter("")


def _label_plainly(axis: Axis) -> None:
    """Label a logarithmic axis with plain numbers. The shared style doesn't typeset powers."""
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 1000 * low else (1,)))
    axis.set_major_formatter("{x:,g}")
    axis.set_minor_formatter("")

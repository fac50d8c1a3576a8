"""A benchmark's output: the rows with the machine that made them, as JSON and a log-log plot."""

import io
import platform
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from lc_ray.bench.harness import OK, Caps, Row
from lc_ray.progress import Reporter
from lc_ray.run.manifest import library_versions
from lc_ray.store.folder import Folder


class Record:
    """A benchmark's rows. They are saved after each, so that a benchmark that is stopped keeps what it measured."""

    def __init__(self, name: str, output: str, caps: Caps, device: str, unit: str, data: str) -> None:
        self._folder = Folder(output)
        self._name = name
        self._reporter = Reporter()
        self.rows: list[Row] = []
        self.summary: dict[str, Any] = {
            "benchmark": name,
            "data": data,
            "unit": unit,
            "machine": _machine(device),
            "caps": {"seconds": caps.seconds, "bytes": caps.memory},
            "versions": library_versions("fastcluster", "faiss-cpu", "faiss-gpu", "cuml-cu13"),
            "files": [self._folder.shown(f"{name}.{suffix}") for suffix in ("json", "png")],
            "rows": self.rows,
        }
        self._reporter.say(f"Data: {data}")

    def add(self, contender: str, size: int, row: Row) -> Row:
        """Add, show and save one contender's row, and return the row."""
        row = {"contender": contender, "size": size, **row}
        self.rows.append(row)
        outcome = f"{row['seconds']:.2f} s" if row["status"] == OK else row["status"]
        self._reporter.say(f"{contender}, {size:,} {self.summary['unit']}: {outcome}")
        self._folder.put_json(f"{self._name}.json", self.summary)
        return row

    def finish(self) -> dict[str, Any]:
        """Save the rows and their plot, and return the summary."""
        self._folder.put_json(f"{self._name}.json", self.summary)
        self._folder.put(f"{self._name}.png", _plot(self.summary))
        return self.summary


def _machine(device: str) -> dict[str, Any]:
    import torch

    processor = platform.processor() or platform.machine()
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        processor = next(line for line in lines if line.startswith("model name")).partition(":")[2].strip()
    return {
        "processor": processor,
        "threads": torch.get_num_threads(),
        "memory_bytes": psutil.virtual_memory().total,
        "device": torch.cuda.get_device_name(device) if device.startswith("cuda") else device,
    }


def _plot(summary: dict[str, Any]) -> bytes:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4.2), layout="constrained")
    rows = [row for row in summary["rows"] if row["status"] == OK]
    panels = (("seconds", 1, "Seconds"), ("peak_bytes", 2**30, "Peak RAM of the process, GiB"))
    for axes, (key, scale, label) in zip(figure.subplots(1, 2), panels, strict=True):
        for contender in dict.fromkeys(row["contender"] for row in rows):
            points = [row for row in rows if row["contender"] == contender]
            width = 2.8 if "lc-ray" in contender else 1.2
            axes.loglog(
                [r["size"] for r in points], [r[key] / scale for r in points], "o-", lw=width, ms=4, label=contender
            )
        axes.set(xlabel=summary["unit"].capitalize(), ylabel=label)
        axes.grid(alpha=0.25, which="both")
    if rows:
        figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    machine = summary["machine"]
    title = f"{summary['data']}\n{machine['processor']}, {machine['threads']} threads; device {machine['device']}"
    figure.suptitle(title, fontsize=10, parse_math=False)
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=130)
    return image.getvalue()

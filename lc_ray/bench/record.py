"""A benchmark's output: the rows with the machine that made them, as JSON and a log-log plot."""

import json
import platform
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePath
from typing import Any

import psutil

from lc_ray.bench.harness import OK, Caps, Row
from lc_ray.progress import Reporter
from lc_ray.run.manifest import library_versions
from lc_ray.store.folder import Folder
from lc_ray.store.outputs import Outputs, WrittenRecord
from lc_ray.store.set_aside import SetAside


class Record:
    """A benchmark's rows. They are saved after each, so that a benchmark that is stopped keeps what it measured."""

    def __init__(self, name: str, output: str, caps: Caps, device: str, unit: str, data: str) -> None:
        self._folder = Folder(output)
        self._name = name
        # Several benchmarks share a folder, so each has a record of its own.
        earlier_files = partial(_files_without_checksums, self._folder, name)
        self._outputs = Outputs(self._folder, earlier_files, record=f".{name}-written.json")
        self._set_aside = SetAside(self._folder)
        self._reporter = Reporter()
        self.rows: list[Row] = []
        self.summary: dict[str, Any] = {
            "benchmark": name,
            "data": data,
            "unit": unit,
            "machine": _machine(device),
            "caps": {"seconds": caps.seconds, "bytes": caps.memory},
            "versions": library_versions("fastcluster", "faiss-cpu", "faiss-gpu", "cuml-cu13", "genieclust", "evoc"),
            "files": [self._folder.shown(f"{name}.{suffix}") for suffix in ("json", "png", "pdf", "svg")],
            "rows": self.rows,
        }
        self._reporter.say(f"Data: {data}")

    def add(self, contender: str, size: int, row: Row) -> Row:
        """Add, show and save one contender's row, and return the row."""
        row = {"contender": contender, "size": size, **row}
        self.rows.append(row)
        outcome = f"{row['seconds']:.2f} s" if row["status"] == OK else row["status"]
        self._reporter.say(f"{contender}, {size:,} {self.summary['unit']}: {outcome}")
        self._save({}, is_last=False)
        return row

    def finish(self, files: dict[str, bytes] | None = None) -> dict[str, Any]:
        """Save the rows with their plot, or with `files` in its place, and return the summary."""
        if files:
            self.summary["files"] = [self._folder.shown(name) for name in (*files, f"{self._name}.json")]
        self._save(files or _plot(self.summary), is_last=True)
        for note in self._set_aside.notes():
            self._reporter.say(f"Note: {note}", "yellow")
        return self.summary

    def _save(self, files: dict[str, bytes], is_last: bool) -> None:
        """Write the summary as JSON, with some other files."""
        self._outputs.put({f"{self._name}.json": json.dumps(self.summary, indent=1).encode(), **files})
        self._outputs.publish(is_last)


def _files_without_checksums(folder: Folder, name: str) -> WrittenRecord:
    """Work out which files a benchmark wrote before from its summary, if the folder has no record of them."""
    summary = folder.get_json(f"{name}.json")
    if not isinstance(summary, dict) or summary.get("benchmark") != name:
        return WrittenRecord()
    return WrittenRecord(unverified=[PurePath(file).name for file in summary.get("files", [])])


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


def _plot(summary: dict[str, Any]) -> dict[str, bytes]:
    """Draw the rows that finished, and return the image files by name."""
    from lc_ray.bench.figures import draw_by_size
    from lc_ray.plots import image_files

    rows = [row for row in summary["rows"] if row["status"] == OK]
    machine = summary["machine"]
    about = [f"Data: {summary['data']}.", f"{machine['processor']}, {machine['threads']} thread(s)."]
    about.append(f"Device: {machine['device']}.")
    return image_files(summary["benchmark"], partial(draw_by_size, rows, summary["unit"], about))

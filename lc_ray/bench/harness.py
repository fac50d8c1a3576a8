"""Running one contender in a process of its own, under a time and a memory cap."""

import importlib
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

Row = dict[str, Any]
OK = "ok"
OUT_OF_TIME = "over the time cap"
OUT_OF_MEMORY = "over the memory cap"


@dataclass(frozen=True)
class Caps:
    """The limits past which a contender is stopped."""

    seconds: float
    memory: int  # bytes of RAM, for the process and its children

    @classmethod
    def of(cls, seconds: float, gibibytes: float | None) -> "Caps":
        """Make caps from the flags. Without a limit on memory, it is 80% of what is free."""
        return cls(seconds, int(gibibytes * 2**30 if gibibytes else 0.8 * psutil.virtual_memory().available))


def measure(function: Callable[..., Row], caps: Caps, **arguments: Any) -> Row:
    """Call `function(**arguments)` in a new process, and return its row with `status` and `peak_bytes` added.

    The arguments and the row must be JSON values.
    """
    with tempfile.TemporaryDirectory(prefix="lc-ray-") as scratch:
        result = Path(scratch, "result.json")
        log = Path(scratch, "log")
        call = json.dumps([function.__module__, function.__name__, arguments, str(result)])
        with log.open("wb") as output:
            child = psutil.Popen([sys.executable, "-m", __name__, call], stdout=output, stderr=subprocess.STDOUT)
            status, peak = _watch(child, caps)
        if status == OK and not result.exists():
            said = log.read_text(errors="replace").strip().splitlines() or [f"exit status {child.returncode}"]
            status = f"failed: {said[-1][:300]}"
        row = json.loads(result.read_text()) if status == OK else {}
    peak = max(peak, row.get("peak_bytes", 0))
    return {"status": OUT_OF_MEMORY} if peak > caps.memory else row | {"status": status, "peak_bytes": peak}


def _watch(child: psutil.Popen, caps: Caps) -> tuple[str, int]:
    """Wait for the child, and kill it and its children at a cap. Return the status and their highest memory."""
    began = time.monotonic()
    peak = 0
    listed = 0.0
    family: list[psutil.Process] = [child]
    try:
        while child.poll() is None:
            with suppress(psutil.NoSuchProcess):
                if time.monotonic() - listed > 1:  # listing children reads every process, which would steal time
                    listed = time.monotonic()
                    family = [child, *child.children(recursive=True)]
                peak = max(peak, sum(process.memory_info().rss for process in family))
            if peak > caps.memory:
                return OUT_OF_MEMORY, peak
            if time.monotonic() - began > caps.seconds:
                return OUT_OF_TIME, peak
            time.sleep(0.05)
        return OK, peak
    finally:
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        child.wait()


def own_peaks() -> Row:
    """Return this process's exact peaks where the system keeps them, since polling can miss a short one."""
    peaks = {}
    with suppress(OSError, StopIteration):
        line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
        peaks["peak_bytes"] = int(line.split()[1]) * 1024
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized():
        peaks["peak_gpu_bytes"] = max(map(torch.cuda.max_memory_allocated, range(torch.cuda.device_count())))
    return peaks


if __name__ == "__main__":
    module, name, given, path = json.loads(sys.argv[1])
    returned = getattr(importlib.import_module(module), name)(**given)
    Path(path).write_text(json.dumps(returned | own_peaks()))

"""The state of the simulated device, and its counts."""

import sys
import threading
from collections import Counter
from pathlib import Path

import torch

from simulated_cuda.generators import Generator
from simulated_cuda.memory import Memory
from simulated_cuda.streams import Timeline

NAME = "Simulated CUDA device"
_PRODUCT = "/lc_ray/"
_MACHINERY = (str(Path(__file__).parent) + "/", str(Path(torch.__file__).parent) + "/")


class Device:
    """One simulated GPU. The three Counters are by source line, such as "cluster/lloyd.py:104".

    Attributes:
        launches: Operations, Triton kernels and copies given to the device. Views and `empty` cost none.
        waits: Times that the host stood still until the device had finished.
        copies: Copies between the host and the device, in either direction.
        kernels: Launches of Triton kernels, by the kernel's name.
        memory: Has `allocated`, `peak` and the card's `size`, in bytes. A test may set `size`.
        cards: How many GPUs torch is told of. A test may raise it. They are all this one, with one memory.
        capability: The compute capability that torch is told of, an H100's. A test may set another.
    """

    def __init__(self, size):
        self.launches = Counter()
        self.waits = Counter()
        self.copies = Counter()
        self.kernels = Counter()
        self.memory = Memory(size)
        self.timeline = Timeline()
        self.generator = Generator("cuda").manual_seed(0)
        self.cards = 1
        self.capability = (9, 0)
        self.is_on = True
        self._lock = threading.Lock()

    def reset(self):
        """Set the counts to zero, and the peak to what is allocated now."""
        with self._lock:
            for counts in (self.launches, self.waits, self.copies, self.kernels):
                counts.clear()
        self.memory.reset_peak()

    def launch(self, read=(), written=()):
        """Count one launch on the current stream, which reads and writes these device tensors."""
        self._count(self.launches)
        self.timeline.enqueue(read, written)

    def count_copy(self):
        self._count(self.copies)

    def wait(self, progress=None):
        """Count one wait, for the work up to `progress`, or else for all the work of the current stream."""
        self._count(self.waits)
        self.timeline.finish(self.timeline.current.progress if progress is None else progress)

    def switch_off(self):
        """Let threads that outlive the simulation use torch as usual, and deliver the copies still on their way."""
        self.is_on = False
        self.timeline.finish(self.timeline.everything(), check=False)

    def report(self, lines):
        """Describe the counts, with the `lines` busiest source lines of each."""
        parts = [f"{NAME}: {self.memory.peak:,} bytes at the peak"]
        for title in ("launches", "waits", "copies", "kernels"):
            counts = getattr(self, title)
            parts.append(f"{counts.total():,} {title}")
            parts += [f"{count:>12,}  {line}" for line, count in counts.most_common(lines)]
        return "\n".join(parts)

    def _count(self, counts):
        line = source_line()
        with self._lock:
            counts[line] += 1


def source_line():
    """Name the innermost running line of lc_ray, or else the innermost outside torch and the simulator."""
    outside = None
    frame = sys._getframe()
    while frame is not None:
        path = frame.f_code.co_filename
        if _PRODUCT in path:
            return f"{path.rpartition(_PRODUCT)[2]}:{frame.f_lineno}"
        if outside is None and not path.startswith(_MACHINERY):
            outside = f"{Path(path).name}:{frame.f_lineno}"
        frame = frame.f_back
    return outside

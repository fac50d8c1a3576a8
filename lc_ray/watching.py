"""The figures of the work under way: its rate, the time left, and how busy its devices are.

A `Task` measures them. The log, the folder's lease and Ray's metrics each read them at their own pace.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypedDict

# A task's size: a number, None if it isn't known, or a function that gives the present estimate.
Total = int | Callable[[], int | None] | None

# The rate and the busy share are those of about the last so many seconds.
WINDOW_SECONDS = 60.0
_STARVED_BELOW = 0.6
STARVED = (
    "The GPUs often wait for work: reading, splitting or writing can't keep up with them. "
    "Give each GPU more cores or faster storage, or use fewer GPUs."
)


class Figures(TypedDict):
    """How one stage's work stands. A figure that isn't known is None.

    Attributes:
        stage: What is being done, such as "Extracting".
        unit: What `done`, `total` and `per_second` count.
        done: How much this command has done. What an earlier one did is in neither this nor `total`.
        total: How much there is to do, which may be an estimate.
        seconds: How long the stage has run.
        per_second: The recent rate.
        seconds_left: How long the rest of the stage takes at that rate.
        device: The workers' device.
        workers: How many workers have loaded their model.
        busy: The share of the recent time in which a worker's device had work, on average over the workers.
        starved: Whether GPUs have had too little work for a whole window, with more than a window still to go.
    """

    stage: str
    unit: str
    done: int
    total: int | None
    seconds: float
    per_second: float | None
    seconds_left: float | None
    device: str | None
    workers: int | None
    busy: float | None
    starved: bool


class DeviceUse(NamedTuple):
    """The time of a pool's workers so far, summed over them, and the part of it in which their devices had work."""

    device: str
    workers: int
    seconds: float
    busy_seconds: float
    workers_per_gpu: int = 1


class Task:
    """One stage's work while it lasts. Any thread may call `advance` and read `figures`, which `measure` renews."""

    def __init__(self, name: str, total: Total, unit: str, clock: Callable[[], float] = time.monotonic) -> None:
        self._name = name
        self._total = total
        self._unit = unit
        self._clock = clock
        self._began = clock()
        self._lock = threading.Lock()
        self._done = 0
        # The times at which the count was seen to have changed, each with the count.
        self._counts = deque([(self._began, 0)])
        self._uses: deque[tuple[float, DeviceUse]] = deque()
        self.device_use: Callable[[], DeviceUse] | None = None
        self.figures = self.measure()

    def advance(self, steps: int) -> None:
        """Count some more steps as done."""
        with self._lock:
            self._done += int(steps)

    def measure(self) -> Figures:
        """Work out the figures as they are now, and keep them in `figures`. Only one thread at a time may call this."""
        now = self._clock()
        done = self._done
        total = self._total() if callable(self._total) else self._total
        # An estimate may have been overtaken.
        total = None if total is None else max(int(total), done)
        rate = self._rate(now, done)
        left = (total - done) / rate if rate and total is not None else None
        use = self.device_use() if self.device_use else None
        busy = self._busy_share(now, use) if use else None
        starved = False
        if use and busy is not None and use.device.startswith("cuda"):
            # Devices also stand idle as the first jobs are prepared and as the last ones end, which is no fault.
            is_midway = now - self._uses[0][0] >= WINDOW_SECONDS and (left is None or left > WINDOW_SECONDS)
            starved = is_midway and busy * use.workers_per_gpu < _STARVED_BELOW
        self.figures = Figures(
            stage=self._name,
            unit=self._unit,
            done=done,
            total=total,
            seconds=now - self._began,
            per_second=rate,
            seconds_left=left,
            device=use.device if use else None,
            workers=use.workers if use else None,
            busy=busy,
            starved=starved,
        )
        return self.figures

    def _rate(self, now: float, done: int) -> float | None:
        """Measure the rate from a window before the last step until now, so that it falls while the work stands."""
        if done != self._counts[-1][1]:
            self._counts.append((now, done))
            while now - self._counts[1][0] >= WINDOW_SECONDS:
                self._counts.popleft()
        then, done_then = self._counts[0]
        return (done - done_then) / (now - then) if done > done_then and now > then else None

    def _busy_share(self, now: float, use: DeviceUse) -> float | None:
        """Measure the busy share of the last window. The time before any device had work is left out."""
        if not use.busy_seconds:
            return None
        self._uses.append((now, use))
        while len(self._uses) > 1 and now - self._uses[1][0] >= WINDOW_SECONDS:
            self._uses.popleft()
        _, earlier = self._uses[0]
        seconds = use.seconds - earlier.seconds
        return min(1.0, (use.busy_seconds - earlier.busy_seconds) / seconds) if seconds > 0 else None


class _OfThread(threading.local):
    """What belongs to one thread. A program may run a command in each of several."""

    def __init__(self) -> None:
        self.tasks: list[Task] = []


_of_thread = _OfThread()


def open_tasks() -> list[Task]:
    """Return the list of this thread's tasks under way. It stays up to date, so another thread can watch it."""
    return _of_thread.tasks


def report_devices(advance: Callable[[int], None], use: Callable[[], DeviceUse]) -> None:
    """Tell a task how to measure its devices. It is the task whose `advance` this is, or else the newest."""
    tasks = [task for task in open_tasks() if task.advance == advance] or open_tasks()
    if tasks:
        tasks[-1].device_use = use


@contextmanager
def every(seconds: float, function: Callable[[], None]) -> Iterator[None]:
    """Call a function at intervals, in another thread, while the block lasts."""
    ended = threading.Event()

    def repeat() -> None:
        while not ended.wait(seconds):
            function()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def in_words(figures: Figures) -> str:
    """Write the figures that are known, such as "800 of 9,000 sentences, 40.0 a second, 3 min 25 s left"."""
    out_of = "" if figures["total"] is None else f" of {figures['total']:,}"
    parts = [f"{figures['done']:,}{out_of} {figures['unit']}"]
    rate = figures["per_second"]
    if rate:
        parts.append(_readable_rate(rate))
    if figures["seconds_left"]:
        parts.append(f"{_readable_time(figures['seconds_left'])} left")
    if figures["busy"] is not None:
        kind = "CPU" if figures["device"] == "cpu" else "GPU"
        parts.append(f"{figures['workers']} {kind} worker(s) {figures['busy']:.0%} busy")
    return ", ".join(parts)


def _readable_rate(per_second: float) -> str:
    if per_second >= 100:
        return f"{per_second:,.0f} a second"
    return f"{per_second:.1f} a second" if per_second >= 1 else f"{per_second * 60:.2g} a minute"


def _readable_time(seconds: float) -> str:
    minutes, rest = divmod(max(1, round(seconds)), 60)
    if minutes >= 60:
        return f"{minutes // 60:,} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"

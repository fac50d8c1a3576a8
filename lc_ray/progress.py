"""Progress and notes, on stderr: bars in a terminal or notebook, an occasional line in a log."""

import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from lc_ray.urls import redacted

_LOG_SECONDS = 15.0
# A task's size: a number, None if it isn't known, or a function that gives the present estimate.
Total = int | Callable[[], int | None] | None
_is_silenced = ContextVar("is_silenced", default=False)


def printable(text: str) -> str:
    """Make users' text safe to print: spell out the control characters, and mask the secrets in URLs."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], redacted(text))


def readable_size(size: float) -> str:
    """Write a number of bytes in MiB or GiB."""
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{max(1, size / 2**20):,.0f} MiB"


@contextmanager
def silenced(silent: bool) -> Iterator[None]:
    """Make every reporter that this thread makes inside the block a quiet one, if `silent`."""
    token = _is_silenced.set(silent)
    try:
        yield
    finally:
        _is_silenced.reset(token)


class Reporter:
    """Tells the user how the work goes, on stderr. A quiet one says nothing."""

    def __init__(self, quiet: bool = False) -> None:
        quiet = quiet or _is_silenced.get()
        self._console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False)
        self.counted = (0, "")  # the steps that the last finished task counted, and their unit

    def say(self, text: str, style: str | None = None) -> None:
        """Print one message. `style` is a colour or another of rich's styles."""
        self._console.print(printable(text), style=style, soft_wrap=True)

    @contextmanager
    def task(self, name: str, total: Total, unit: str) -> Iterator[Callable[[int], None]]:
        """Show the progress of a block of work, and its time at the end.

        The block gets a function `advance(steps)`, which any thread may call.
        """
        name = printable(name)
        began = time.monotonic()
        lock = threading.Lock()
        can_draw = self._console.is_terminal or self._console.is_jupyter
        done = 0
        last_logged = began
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TextColumn("{task.fields[count]}"),
        )
        bar = Progress(
            *columns,
            TimeElapsedColumn(),
            TimeRemainingColumn(),
            console=self._console,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
        )

        def size() -> int | None:
            return total() if callable(total) else total

        def count() -> str:
            return f"{done:,} {unit}" if size() is None else f"{done:,} of {size():,} {unit}"

        def advance(steps: int) -> None:
            nonlocal done, last_logged
            with lock:
                done += steps
                bar.update(row, completed=done, total=size(), count=count())
                if not can_draw and time.monotonic() - last_logged > _LOG_SECONDS:
                    last_logged = time.monotonic()
                    self.say(f"{name}: {count()}")

        row = bar.add_task(name, total=size(), count=count())
        if can_draw:
            with bar:
                yield advance
        else:
            yield advance
        self.counted = done, unit
        self.say(f"{name}: {done:,} {unit} in {time.monotonic() - began:.1f} s")

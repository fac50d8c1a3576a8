"""Progress and notes, on stderr: bars in a terminal or notebook, an occasional line in a log."""

import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from lc_ray.urls import redacted

_LOG_SECONDS = 15.0


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that it can't drive the terminal, and no secrets."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], redacted(text))


def readable_size(size: float) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{max(1, size / 2**20):,.0f} MiB"


class Reporter:
    def __init__(self, quiet: bool = False) -> None:
        self._console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False)
        self.counted = 0, ""  # by the last task that ended, with its unit

    def say(self, text: str, style: str | None = None) -> None:
        self._console.print(printable(text), style=style, soft_wrap=True)

    @contextmanager
    def task(self, name: str, total: int | None, unit: str) -> Iterator[Callable[[int], None]]:
        """Gives `advance(steps)`, which any thread may call."""
        name, began, lock = printable(name), time.monotonic(), threading.Lock()
        live = self._console.is_terminal or self._console.is_jupyter
        done, logged = 0, began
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

        def count() -> str:
            return f"{done:,}{'' if total is None else f' of {total:,}'} {unit}"

        def advance(steps: int) -> None:
            nonlocal done, logged
            with lock:
                done += steps
                bar.update(row, completed=done, count=count())
                if not live and time.monotonic() - logged > _LOG_SECONDS:
                    logged = time.monotonic()
                    self.say(f"{name}: {count()}")

        row = bar.add_task(name, total=total, count=count())
        if live:
            with bar:
                yield advance
        else:
            yield advance
        self.counted = done, unit
        self.say(f"{name}: {done:,} {unit} in {time.monotonic() - began:.1f} s")

"""Progress and notes, on stderr: bars in a terminal or notebook, an occasional line in a log."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from lc_ray.urls import redacted
from lc_ray.watching import STARVED, Task, Total, every, in_words, open_tasks

_LOG_SECONDS = 15.0
_MEASURE_SECONDS = 0.25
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


class _Console(Console):
    """A console that falls silent when its reader has gone. Rich's own would end the program."""

    def on_broken_pipe(self) -> None:
        """Say nothing more."""
        self.quiet = True


class Reporter:
    """Tells the user how the work goes, on stderr. A quiet one says nothing. The work goes on if stderr fails."""

    def __init__(self, quiet: bool = False) -> None:
        quiet = quiet or _is_silenced.get()
        self._console = _Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False)
        self.counted = (0, "")  # the steps that the last finished task counted, and their unit

    def say(self, text: str, style: str | None = None) -> None:
        """Print one message. `style` is a colour or another of rich's styles."""
        with suppress(OSError):
            self._console.print(printable(text), style=style, soft_wrap=True)

    @contextmanager
    def task(self, name: str, total: Total, unit: str) -> Iterator[Callable[[int], None]]:
        """Show the progress of a block of work, and its time at the end.

        The block gets a function `advance(steps)`, which any thread may call. If `total` is a function, another thread
        calls it now and then. Even a quiet reporter's task can be watched with `status`, and in Ray's metrics.
        """
        name = printable(name)
        task = Task(name, total, unit)
        can_draw = self._console.is_terminal or self._console.is_jupyter
        bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TextColumn("{task.fields[figures]}", markup=False),
            TimeElapsedColumn(),
            console=self._console,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
        )
        row = bar.add_task(name, total=task.figures["total"], figures=in_words(task.figures))
        logged_at = 0.0
        has_warned = False

        def show() -> None:
            nonlocal logged_at, has_warned
            figures = task.measure()
            if can_draw:
                bar.update(row, completed=figures["done"], total=figures["total"], figures=in_words(figures))
            elif figures["seconds"] - logged_at >= _LOG_SECONDS:
                logged_at = figures["seconds"]
                self.say(f"{name}: {in_words(figures)}")
            if figures["starved"] and not has_warned:
                has_warned = True
                self.say(STARVED, "yellow")

        tasks = open_tasks()
        tasks.append(task)
        try:
            with bar if can_draw else nullcontext(), every(_MEASURE_SECONDS, show):
                yield task.advance
            last = task.measure()
        finally:
            tasks.remove(task)
        self.counted = last["done"], unit
        self.say(f"{name}: {last['done']:,} {unit} in {last['seconds']:.1f} s")

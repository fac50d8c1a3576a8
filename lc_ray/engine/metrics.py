"""Passing the figures of the work under way to Ray's metrics, which each node serves to Prometheus."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

from ray.util.metrics import Gauge

from lc_ray.urls import redacted
from lc_ray.watching import Task, every, open_tasks

_PUBLISH_SECONDS = 1.0
# Each gauge is named for its figure, and Ray puts `ray_` before the name.
_DESCRIPTIONS = {
    "done": "How many units of the stage this command has done.",
    "total": "How many units there are to do, which may be an estimate.",
    "per_second": "Units a second, over about the last minute.",
    "seconds_left": "How long the rest of the stage takes at that rate.",
    "workers": "How many workers have loaded their model.",
    "busy": "The share of the last minute in which a worker's device had work.",
    "starved": "1 while the GPUs often wait for work, or else 0.",
}
# Ray serves a value for some time after it was last set, so the others are withdrawn when the stage ends.
_LASTING = ("done", "total")


@contextmanager
def published(folder: str) -> Iterator[None]:
    """Keep gauges of this thread's tasks while the block lasts. Setting NaN makes Ray leave a figure out."""
    gauges = {name: Gauge(f"lc_ray_{name}", text, ("folder", "stage", "unit")) for name, text in _DESCRIPTIONS.items()}
    tasks = open_tasks()
    last_seen: list[Task] = []

    def set_gauges(task: Task, has_ended: bool) -> None:
        figures = cast(dict[str, Any], task.figures)
        labels = {"folder": redacted(folder), "stage": figures["stage"], "unit": figures["unit"]}
        for name, gauge in gauges.items():
            is_known = figures[name] is not None and (name in _LASTING or not has_ended)
            gauge.set(float(figures[name]) if is_known else math.nan, labels)

    def publish() -> None:
        under_way = list(tasks)
        for task in last_seen:
            if task not in under_way:
                set_gauges(task, has_ended=True)
        for task in under_way:
            set_gauges(task, has_ended=False)
        last_seen[:] = under_way

    try:
        with every(_PUBLISH_SECONDS, publish):
            yield
    finally:
        for task in last_seen:
            set_gauges(task, has_ended=True)

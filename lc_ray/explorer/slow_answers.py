"""Answers that take seconds or minutes to work out."""

import threading
from collections.abc import Callable, Hashable

from lc_ray.explorer.views import Json

_KEPT = 8


class SlowAnswers:
    """Works out one answer at a time, and keeps the last few.

    A reader who asks again while waiting, or who comes back to a view, therefore starts no work anew.
    """

    def __init__(self) -> None:
        self._one_at_a_time = threading.Lock()
        self._kept: dict[Hashable, Json] = {}

    def answer(self, key: Hashable, work: Callable[[], Json]) -> Json:
        """Return the answer that `work` gives. `key` must hold everything that the answer depends on."""
        with self._one_at_a_time:
            if key not in self._kept:
                recent = list(self._kept.items())[1 - _KEPT :]
                self._kept = dict([*recent, (key, work())])
            return self._kept[key]

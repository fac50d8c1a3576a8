"""Following a run that may be run again while the explorer serves it."""

import threading
import time
from contextlib import suppress

from lc_ray.errors import InputError, MissingPartError
from lc_ray.explorer import preparing
from lc_ray.explorer.views import Views
from lc_ray.labels.store import LabelStore
from lc_ray.run.stored import Stored, open_finished

# Reading the manifest costs a request in an object store, so there it is read at most this often.
_SECONDS_BETWEEN_LOOKS = 2


class Site:
    """The run that is served. `views` always gives its newest finished pass."""

    def __init__(self, stored: Stored) -> None:
        self._folder = stored.folder
        self._store = LabelStore(stored.folder)
        self._views = Views(stored, self._store)
        self._looking = threading.Lock()
        self._last_look = time.monotonic()
        self._prepares_in_background = False

    def views(self) -> Views:
        """Return the views of the run as it is now."""
        with self._looking:
            if self._folder.on_disk or time.monotonic() - self._last_look > _SECONDS_BETWEEN_LOOKS:
                stored = open_finished(self._folder.url)
                self._last_look = time.monotonic()
                if stored.state.results != self._views.stored.state.results:
                    self._views = Views(stored, self._store)
                    if self._prepares_in_background:
                        self.prepare_in_background()
            return self._views

    def prepare(self) -> None:
        """Prepare every page ahead of need. This stops early if the run changes."""
        views = self._views
        # A page that needs what is missing or damaged meets the same error, and shows it.
        with suppress(InputError, MissingPartError, OSError):
            for _ in preparing.steps(views):
                if views is not self._views:
                    return

    def prepare_in_background(self) -> None:
        """Prepare every page in a thread, now and whenever the run changes."""
        self._prepares_in_background = True
        threading.Thread(target=self.prepare, daemon=True).start()

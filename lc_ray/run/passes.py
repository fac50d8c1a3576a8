"""How every command writes a folder: its pass is pending while it works, and becomes current only when it ends.

Readers follow the current pass, so a rerun that fails leaves the folder as it was.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Generic

from lc_ray.run.lock import exclusive
from lc_ray.run.manifest import R, State, manifest_to_continue
from lc_ray.store.folder import Folder


class Pass(Generic[R]):
    """One execution of a command, on a folder that it holds."""

    def __init__(self, folder: Folder, kind: type[R]) -> None:
        self.folder = folder
        # Another command may have written the folder before the lock was taken, so the manifest is read again.
        self.manifest = manifest_to_continue(folder, kind)
        self._interrupted = self.manifest.pending

    def begin(self, state: State[R]) -> None:
        """Make `state` the pending pass. The folder doesn't show this until `save` or `commit`."""
        self.manifest.pending = state

    def save(self) -> None:
        """Write the manifest as it stands. This comes before any other file, so that a rerun knows the folder."""
        self.manifest.save(self.folder)

    def forget_current(self) -> None:
        """Drop the last pass that ended, because this one is about to replace its files."""
        self.manifest.current = None

    def withdraw(self) -> None:
        """Put back the pending pass that this one found, so that a rerun inherits nothing from this one."""
        self.manifest.pending = self._interrupted
        self.save()

    def commit(self) -> None:
        """Make the pending pass the current one."""
        self.manifest.current = self.manifest.pending
        self.manifest.pending = None
        self.save()


@contextmanager
def start_pass(folder: Folder, kind: type[R]) -> Iterator[Pass[R]]:
    """Hold a folder for one pass. `kind` is the record of that kind of folder, such as `RunResolved`.

    Raises InputError if another command holds the folder, or if it is of another kind.
    """
    with exclusive(folder):
        yield Pass(folder, kind)

"""How every command writes a folder: its pass is pending while it works, and becomes current only when it ends.

Readers follow the current pass, so a rerun that fails leaves the folder as it was.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Generic

from lc_ray.progress import Reporter
from lc_ray.run.lock import exclusive
from lc_ray.run.manifest import R, State, files_without_checksums, manifest_to_continue
from lc_ray.store.folder import Folder
from lc_ray.store.outputs import Outputs, discard_staged
from lc_ray.store.set_aside import SetAside


class Pass(Generic[R]):
    """One execution of a command, on a folder that it holds.

    Attributes:
        folder: The folder.
        manifest: Its manifest.
        outputs: Takes the pass's files for people, such as a report. They replace the earlier ones at `commit`.
    """

    def __init__(self, folder: Folder, kind: type[R]) -> None:
        self.folder = folder
        # Another command may have written the folder before the lock was taken, so the manifest is read again.
        self.manifest = manifest_to_continue(folder, kind)
        self._interrupted = self.manifest.pending
        self.outputs = Outputs(folder, partial(files_without_checksums, folder, kind), self.save)
        self._set_aside = SetAside(folder)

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
        """Put the pass's files for people in their places, and make the pending pass the current one."""
        assert self.manifest.pending
        if self.outputs.files:
            self.outputs.publish()
        for note in self._set_aside.notes():
            self.manifest.pending.notes.append(note)
            Reporter().say(f"Note: {note}", "yellow")
        self.manifest.current = self.manifest.pending
        self.manifest.pending = None
        self.save()


@contextmanager
def start_pass(folder: Folder, kind: type[R]) -> Iterator[Pass[R]]:
    """Hold a folder for one pass. `kind` is the record of that kind of folder, such as `RunResolved`.

    Raises InputError if another command holds the folder, if it is of another kind, or if one of its files for people
    has been edited.
    """
    with exclusive(folder):
        try:
            yield Pass(folder, kind)
        finally:
            # The next pass does this too, and a failure here must not hide what went wrong before.
            with suppress(OSError):
                discard_staged(folder)

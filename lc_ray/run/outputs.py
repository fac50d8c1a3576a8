"""A folder of files for people, which the same command may write again."""

import posixpath
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Generic, TypeVar

from lc_ray.run.manifest import State, library_versions, manifest_to_continue
from lc_ray.run.passes import Pass, start_pass
from lc_ray.run.resolved import FilesResolved
from lc_ray.store.folder import Folder
from lc_ray.urls import in_bucket, reaching

R = TypeVar("R", bound=FilesResolved)


class Outputs(Generic[R]):
    """The files that one pass writes.

    An earlier pass's files are removed when the first new one comes. Left there, they would pass for this pass's.
    """

    def __init__(self, this_pass: Pass[R], settings: dict[str, Any]) -> None:
        self.folder = this_pass.folder
        self.resolved = this_pass.manifest.kind()
        self._pass = this_pass
        self._state = State(settings, self.resolved, versions=library_versions())

    @property
    def files(self) -> list[str]:
        """The names of the files written so far."""
        return self.resolved.files

    def put(self, files: Mapping[str, bytes]) -> None:
        """Write files, given as their contents by name."""
        self.announce(files)
        for name, content in files.items():
            self.folder.put(name, content)

    @contextmanager
    def writing(self, name: str) -> Iterator[IO[bytes]]:
        """Open a temporary file that is then copied into the folder, for content that may not fit in memory."""
        with tempfile.TemporaryDirectory(prefix="lc-ray-") as scratch:
            with Path(scratch, "file").open("w+b") as file:
                yield file
            self.announce([name])
            if not in_bucket(self.folder.url):
                self.folder.fs.makedirs(posixpath.dirname(self.folder.full(name)), exist_ok=True)
            with reaching(self.folder.url):
                self.folder.fs.put_file(file.name, self.folder.full(name))

    def announce(self, names: Iterable[str]) -> None:
        """List files in the manifest before they are written, so that the next pass finds them after a kill."""
        if not self.files:
            self._remove_earlier_files()
            self._pass.forget_current()
            self._pass.begin(self._state)
        self.files.extend(names)
        self._pass.save()

    def _remove_earlier_files(self) -> None:
        manifest = self._pass.manifest
        for state in filter(None, (manifest.current, manifest.pending)):
            for name in reversed(state.resolved.files):
                is_inside = ".." not in name and not name.startswith("/")
                if is_inside:
                    self.folder.remove(name)


@contextmanager
def outputs(folder: Folder, kind: type[R], settings: dict[str, Any]) -> Iterator[Outputs[R]]:
    """Hold a folder while a pass writes its files, and commit the pass if it ends."""
    # Taking the lock makes a file, so a folder that isn't ours is refused first.
    manifest_to_continue(folder, kind)
    with start_pass(folder, kind) as this_pass:
        yield Outputs(this_pass, settings)
        this_pass.commit()

"""A folder of files for people, which the same command may write again."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from lc_ray.run.lock import exclusive
from lc_ray.run.manifest import Manifest, State, library_versions, manifest_to_continue
from lc_ray.store.folder import Folder
from lc_ray.urls import reaching


class Outputs:
    """An earlier pass's files go when the first new one comes: left there, they would pass for this pass's."""

    def __init__(self, folder: Folder, manifest: Manifest, settings: dict[str, Any]) -> None:
        self.folder, self._manifest = folder, manifest
        self.files: list[str] = []
        self.resolved: dict[str, Any] = {"files": self.files}
        self._state = State(settings, self.resolved, versions=library_versions())

    def put(self, files: Mapping[str, bytes]) -> None:
        self._list(files)
        for name, content in files.items():
            self.folder.put(name, content)

    @contextmanager
    def writing(self, name: str) -> Iterator[IO[bytes]]:
        """For a file that may not fit in memory."""
        with tempfile.TemporaryDirectory(prefix="lc-ray-") as scratch:
            with Path(scratch, "file").open("w+b") as file:
                yield file
            self._list([name])
            with reaching(self.folder.url):
                self.folder.fs.put_file(file.name, self.folder.full(name))

    def _list(self, names: Iterable[str]) -> None:
        """Before they are written, so that the next pass finds them even if this one is killed."""
        if not self.files:
            self._clear()
        self.files += names
        self._manifest.save(self.folder)

    def _clear(self) -> None:
        manifest, folder = self._manifest, self.folder
        for state in filter(None, (manifest.current, manifest.pending)):
            for name in reversed(state.resolved["files"]):
                if ".." not in name and not name.startswith("/"):
                    folder.remove(name)
        manifest.current, manifest.pending = None, self._state


@contextmanager
def outputs(folder: Folder, kind: str, settings: dict[str, Any]) -> Iterator[Outputs]:
    manifest_to_continue(folder, kind)
    with exclusive(folder):
        yield Outputs(folder, manifest := manifest_to_continue(folder, kind), settings)
        manifest.current, manifest.pending = manifest.pending, None
        manifest.save(folder)

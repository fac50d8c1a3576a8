"""A folder of files for people, which the same command may write again."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from lc_ray.store.folder import Folder
from lc_ray.store.lock import exclusive
from lc_ray.store.manifest import Manifest, State, library_versions, manifest_to_continue


class Outputs:
    """An earlier pass's files go when the first new one comes: left there, they would pass for this pass's."""

    def __init__(self, folder: Folder, manifest: Manifest, settings: dict[str, Any]) -> None:
        self.folder, self._manifest = folder, manifest
        self.files: list[str] = []
        self.resolved: dict[str, Any] = {"files": self.files}
        self._state = State(settings, self.resolved, versions=library_versions())

    def put(self, files: Mapping[str, bytes]) -> None:
        if not self.files:
            self._clear()
        self.files += files  # listed first, so that the next pass finds them even if this one is killed
        self._manifest.save(self.folder)
        for name, content in files.items():
            self.folder.put(name, content)

    def _clear(self) -> None:
        manifest, folder = self._manifest, self.folder
        for state in filter(None, (manifest.current, manifest.pending)):
            for name in reversed(state.resolved["files"]):
                if ".." not in name and not name.startswith("/") and folder.fs.exists(folder.full(name)):
                    folder.fs.rm_file(folder.full(name))
        manifest.current, manifest.pending = None, self._state


@contextmanager
def outputs(folder: Folder, kind: str, settings: dict[str, Any]) -> Iterator[Outputs]:
    manifest_to_continue(folder, kind)
    with exclusive(folder):
        yield Outputs(folder, manifest := manifest_to_continue(folder, kind), settings)
        manifest.current, manifest.pending = manifest.pending, None
        manifest.save(folder)

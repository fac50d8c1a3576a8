"""A folder of files for people, which the same command may write again."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from lc_ray.store.folder import Folder
from lc_ray.store.lock import exclusive
from lc_ray.store.manifest import State, library_versions, manifest_to_continue


class Outputs:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.files: list[str] = []
        self.resolved: dict[str, Any] = {}

    def put(self, files: Mapping[str, bytes]) -> None:
        for name, content in files.items():
            self.folder.put(name, content)
            self.files.append(name)


@contextmanager
def outputs(folder: Folder, kind: str, settings: dict[str, Any]) -> Iterator[Outputs]:
    """What an earlier pass wrote and this one didn't is removed at the end: it would pass for this one's."""
    manifest, written = manifest_to_continue(folder, kind), Outputs(folder)
    with exclusive(folder):
        manifest.save(folder)
        yield written
        for name in set(manifest.current.resolved["files"] if manifest.current else []) - set(written.files):
            if ".." not in name and not name.startswith("/") and folder.fs.exists(folder.full(name)):
                folder.fs.rm_file(folder.full(name))
        manifest.current = State(settings, written.resolved | {"files": written.files}, versions=library_versions())
        manifest.save(folder)

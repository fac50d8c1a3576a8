"""Files with fixed names, such as a report or a data set, which a command writes anew each time.

Their names can't carry a checksum, so a record in the folder has those. New files wait under temporary names until
all are written. They then take the place of the earlier ones, if each of those is still as it was written.
"""

import re
import tempfile
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import IO, NamedTuple

from lc_ray.errors import InputError
from lc_ray.store.checksums import Bytes, checksum_of, checksum_of_file
from lc_ray.store.folder import TEMPORARY, UNVERIFIED, Folder, StoredFile

RECORD = ".written.json"
_WAITING = f"{TEMPORARY}output-"
_WAITING_NAME = re.compile(re.escape(_WAITING) + "[0-9a-f]{32}")
_FILES_AT_ONCE = 8
_NAMES_SHOWN = 3


@dataclass
class WrittenRecord:
    """What a folder's record says was written there. It counts no rows, so each file's `rows` is 0."""

    files: list[StoredFile] = field(default_factory=list)
    incoming: list[StoredFile] = field(default_factory=list)  # The new files, while they take their places.
    unverified: list[str] = field(default_factory=list)  # Files that were written with no checksum on record.

    @classmethod
    def read(cls, folder: Folder, name: str = RECORD) -> "WrittenRecord | None":
        """Read a folder's record, or return None if it has no readable one."""
        record = folder.get_json(name)
        try:
            files = [StoredFile(**file) for file in record["files"]]
            incoming = [StoredFile(**file) for file in record["incoming"]]
            return cls(files, incoming, record["unverified"])
        except (KeyError, TypeError):
            return None

    @property
    def paths(self) -> list[str]:
        """The paths of all the files, without any that would lead out of the folder."""
        paths = [file.path for file in self.files + self.incoming] + self.unverified
        return [path for path in dict.fromkeys(paths) if ".." not in path.split("/") and not path.startswith("/")]


class Staged(NamedTuple):
    """A new file that waits at the path `temporary` to become `file`."""

    temporary: str
    file: StoredFile


def stage(folder: Folder, path: str, content: Bytes) -> Staged:
    """Store the content of a new file under a temporary name. A worker may do this, and return the result."""
    temporary = _WAITING + uuid.uuid4().hex
    folder.put(temporary, content)
    return Staged(temporary, StoredFile(path, 0, memoryview(content).nbytes, checksum_of(content)))


def stage_streamed(folder: Folder, path: str, write: Callable[[IO[bytes]], object]) -> Staged:
    """Do `stage` for content that may not fit in memory. `write` writes it to an open file."""
    staged: list[Staged] = []
    with _staging(folder, path, staged.append) as file:
        write(file)
    return staged[0]


@contextmanager
def _staging(folder: Folder, path: str, receive: Callable[[Staged], None]) -> Iterator[IO[bytes]]:
    """Open a file on a disk to write a new file's content to. At the end, stage that and pass it to `receive`."""
    temporary = _WAITING + uuid.uuid4().hex
    with tempfile.TemporaryDirectory(prefix="lc-ray-") as scratch:
        local = Path(folder.full(temporary)) if folder.on_disk else Path(scratch, temporary)
        with local.open("w+b") as file:
            yield file
        with local.open("rb") as file:
            checksum = checksum_of_file(file)
        if not folder.on_disk:
            folder.upload(temporary, local)
        receive(Staged(temporary, StoredFile(path, 0, local.stat().st_size, checksum)))


def discard_staged(folder: Folder) -> None:
    """Remove the new files that never took their places. Only the command that holds the folder may call this."""
    for name in folder.sizes_starting("", _WAITING):
        if _WAITING_NAME.fullmatch(name):
            folder.remove(name)


class Outputs:
    """The files with fixed names that one command writes into a folder.

    Attributes:
        folder: The folder.
        files: The paths of the new files so far.
    """

    def __init__(
        self,
        folder: Folder,
        without_record: Callable[[], WrittenRecord],
        before_replacing: Callable[[], None] = lambda: None,
        record: str = RECORD,
    ) -> None:
        """Read what was written before, and raise InputError if any of it has changed since.

        Args:
            folder: The folder.
            without_record: Works out which files the command wrote before, for a folder that has no record of them.
            before_replacing: Is called once the checks have passed, before any file takes its place.
            record: The name of the record. Commands that share a folder have one each.
        """
        self.folder = folder
        self.files: list[str] = []
        self._before_replacing = before_replacing
        self._record_name = record
        self._record = WrittenRecord.read(folder, record) or without_record()
        self._staged: dict[str, Staged] = {}
        self._checksums_by_version: dict[tuple[str, str], str | None] = {}
        self._check(self._record.paths)

    @property
    def unverified(self) -> list[str]:
        """The paths of the earlier files that have no checksum on record."""
        return self._record.unverified

    def put(self, files: Mapping[str, Bytes]) -> None:
        """Add new files, given as their contents by path."""
        for path, content in files.items():
            self.add(stage(self.folder, path, content))

    @contextmanager
    def writing(self, path: str) -> Iterator[IO[bytes]]:
        """Add a new file whose content may not fit in memory. The block writes it to the open file."""
        with _staging(self.folder, path, self.add) as file:
            yield file

    def add(self, staged: Staged) -> None:
        """Add a new file that has been staged."""
        path = staged.file.path
        if path in self._staged:
            self.folder.remove(self._staged[path].temporary)
        elif path not in self.files:
            self.files.append(path)
        self._staged[path] = staged

    def publish(self, is_last: bool = True) -> None:
        """Put the new files in their places.

        If these are the last, also remove the earlier files that none has replaced, which would pass for new ones.

        Raises:
            InputError: A file that would be replaced or removed is not as it was written, or was never written by
                this command. No file in the folder has then been changed.
        """
        record = self._record
        outdated = sorted(set(record.paths) - set(self.files)) if is_last else []
        affected = [*self._staged, *outdated]
        if not affected:
            return
        unverified = self._check(affected)
        self._before_replacing()
        for path in unverified:
            self.folder.set_aside(path, UNVERIFIED)

        # If the command is killed from here on, the record vouches for the earlier files and for the new ones.
        new_files = [staged.file for staged in self._staged.values()]
        record.incoming += new_files
        self._save()
        with ThreadPoolExecutor(1 if self.folder.on_disk else _FILES_AT_ONCE) as threads:
            list(threads.map(self._put_in_place, self._staged.values()))
            list(threads.map(self.folder.remove, outdated))
        self.folder.remove_empty_directories(outdated)

        settled = set(affected)
        self._record = WrittenRecord(
            files=[file for file in record.files if file.path not in settled] + new_files,
            incoming=[file for file in record.incoming if file.path not in settled],
            unverified=[path for path in record.unverified if path not in settled],
        )
        self._save()
        self._staged = {}

    def _check(self, paths: list[str]) -> list[str]:
        """Raise InputError unless the files at these paths may be replaced, and list those to set aside first."""
        known: dict[str, set[str]] = defaultdict(set)
        for file in self._record.files + self._record.incoming + [staged.file for staged in self._staged.values()]:
            known[file.path].add(file.checksum)
        with ThreadPoolExecutor(_FILES_AT_ONCE) as threads:
            found = dict(zip(paths, threads.map(self._checksum_now, paths), strict=True))
        differing = [path for path in paths if found[path] is not None and found[path] not in known[path]]

        ours = set(self._record.paths)
        unverified = set(self._record.unverified)
        foreign = [path for path in differing if path not in ours]
        # A file that was cut to nothing has nothing left to lose.
        changed = [path for path in differing if path in ours and found[path] != checksum_of()]
        edited = [path for path in changed if path not in unverified]
        if edited:
            raise self._refusal(edited, "has been edited or damaged since lc-ray wrote it")
        if foreign:
            raise self._refusal(foreign, "was not written by this command")
        return changed

    def _checksum_now(self, path: str) -> str | None:
        """Return the checksum of the file at a path, or None if there is none. An untouched file is read only once."""
        version = self.folder.version(path)
        if version is None:
            return None
        if (path, version) not in self._checksums_by_version:
            self._checksums_by_version[path, version] = self.folder.checksum(path)
        return self._checksums_by_version[path, version]

    def _refusal(self, paths: list[str], reason: str) -> InputError:
        others = f" The same holds for {_some_of(paths[1:])}." if len(paths) > 1 else ""
        return InputError(
            f"{self.folder.shown(paths[0])} {reason}, and would be lost.{others} Nothing was replaced. "
            "Move such files elsewhere, or give -o a new folder."
        )

    def _put_in_place(self, staged: Staged) -> None:
        self.folder.move(staged.temporary, staged.file.path)

    def _save(self) -> None:
        self.folder.put_json(self._record_name, asdict(self._record))


def _some_of(paths: list[str]) -> str:
    """Name the first few paths, and count the rest."""
    rest = f" and {len(paths) - _NAMES_SHOWN:,} more" if len(paths) > _NAMES_SHOWN else ""
    return ", ".join(paths[:_NAMES_SHOWN]) + rest

"""Whole files in a folder on any fsspec file system. Nothing here needs a rename or a memory map.

The store has one rule: a file is removed or replaced only if its checksum shows that it is as lc-ray wrote it. A data
file has its checksum in its name or in its record, and `outputs.py` records those of the files for people. `put` and
`remove` check nothing, so they are for lc-ray's own records and checkpoints, and for files that have been checked.
"""

import io
import json
import os
import posixpath
import re
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.implementations.local import LocalFileSystem

from lc_ray.errors import FaultError, InputError
from lc_ray.store import fence
from lc_ray.store.checksums import Bytes, checksum_of, checksum_of_file
from lc_ray.urls import in_bucket, locate, reaching

TEMPORARY = ".writing-"
# Where a file is set aside that is in the way, if it differs from what was written, or if nothing says what was.
DAMAGED = "damaged"
UNVERIFIED = "unverified"
_CHECKSUM_IN_NAME = re.compile(r".*-([0-9a-f]{8})\.(?:parquet|arrow|safetensors)")
_REQUESTS_AT_ONCE = 16


@dataclass(frozen=True)
class StoredFile:
    """An immutable file, as its record describes it.

    Attributes:
        path: Where the file is, relative to the folder.
        rows: The number of rows or vectors in it.
        size: Its length in bytes.
        checksum: The XXH3-128 of its bytes.
    """

    path: str
    rows: int
    size: int
    checksum: str


def parquet_bytes(table: pa.Table, rising: Sequence[str] = ()) -> memoryview:
    """Write a table as a compressed Parquet file in memory.

    `rising` names any columns of integers that mostly grow in small steps. Stored as those, they take a third.
    """
    flat = [field for field in table.schema if not pa.types.is_nested(field.type)]
    in_steps = {name: "DELTA_BINARY_PACKED" for name in rising if name in table.column_names}
    listed = [f"{field.name}.list.element" for field in table.schema if pa.types.is_list(field.type)]
    # Floats seldom repeat: with a dictionary they take nine times as long to write, and more room.
    repeating = [field.name for field in flat if not pa.types.is_floating(field.type) and field.name not in in_steps]
    # Readers skip rows by a column's least and greatest value, but not by those inside its lists.
    searchable = [field.name for field in flat]
    sink = pa.BufferOutputStream()
    pq.write_table(
        table,
        sink,
        compression="zstd",
        use_dictionary=repeating + listed,
        write_statistics=searchable,
        column_encoding=in_steps or None,
    )
    return memoryview(sink.getvalue())


def _is_marker(entry: dict[str, Any], directory: str) -> bool:
    """Tell whether a listed entry is the empty object that a cloud's console makes to stand for the directory.

    s3fs lists it as a file with a closing slash, and gcsfs as a directory without one.
    """
    name = entry["name"]
    return name.rstrip("/") == directory.rstrip("/") and (name.endswith("/") or entry["type"] == "directory")


class _Chunks(io.RawIOBase):
    """A file that keeps what Arrow writes to it without a copy. A shard's vectors can be hundreds of megabytes."""

    def __init__(self) -> None:
        self.chunks: list[memoryview] = []

    def writable(self) -> bool:
        """Tell Arrow that this file takes writes."""
        return True

    def write(self, data: Any) -> int:
        """Keep a view of the data, and return its length."""
        self.chunks.append(memoryview(data))
        return self.chunks[-1].nbytes


class Folder:
    """A folder on a disk or in an object store. Its methods take paths relative to it.

    Attributes:
        url: The folder, as the user spelled it.
        fs: Its fsspec file system.
        root: Its path in that file system.
        on_disk: Whether that is the local file system.
        check_lease: While a command holds the folder by a lease, this raises FaultError if that is no longer so.
            It travels with the folder to the workers.
    """

    def __init__(self, url: str | os.PathLike[str]) -> None:
        self.url = os.fspath(url)
        self.fs, self.root = locate(url)
        self.on_disk = isinstance(self.fs, LocalFileSystem)
        self.check_lease: Callable[[Folder], None] | None = None

    def _confirm(self) -> None:
        """Raise FaultError if this process has been given up for lost, and so must change nothing."""
        if self.check_lease:
            self.check_lease(self)
        for check in list(fence.CHECKS_OF_PROCESS):
            check()

    def full(self, path: str) -> str:
        """Turn a path inside the folder into a path of its file system."""
        return posixpath.join(self.root, path) if path else self.root

    def shown(self, path: str) -> str:
        """Spell a path inside the folder for a message, starting as the user spelled the folder."""
        return posixpath.join(self.url, path)

    def is_file(self) -> bool:
        """Tell whether a file stands in the folder's place. In a bucket none does, since a name can be both."""
        return not in_bucket(self.url) and self.fs.isfile(self.root)

    def remove(self, path: str, recursive: bool = False) -> None:
        """Delete a file, if it exists. `recursive` is only for a scratch directory that has a random name."""
        self._confirm()
        with suppress(FileNotFoundError), reaching(self.url):
            if recursive:
                self.fs.rm(self.full(path), recursive=True)
            else:
                self.fs.rm_file(self.full(path))

    def is_as_named(self, path: str) -> bool:
        """Tell whether a file has the checksum that its name carries, as each that `put_immutable` wrote has."""
        named = _CHECKSUM_IN_NAME.fullmatch(path)
        return named is not None and (self.checksum(path) or "").startswith(named[1])

    def checksum(self, path: str) -> str | None:
        """Read a file for its checksum. Return None if there is no such file, and "" for a directory."""
        try:
            with reaching(self.url), self.fs.open(self.full(path), "rb") as file:
                return checksum_of_file(file)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except IsADirectoryError:
            return ""

    def version(self, path: str) -> str | None:
        """Return a text that changes whenever a file does, without reading the file. None means there is no file."""
        self.fs.invalidate_cache()
        try:
            with reaching(self.url):
                return self.fs.ukey(self.full(path))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def set_aside(self, path: str, directory: str) -> str:
        """Move a file to the same path under `directory`, and return its new path. If that is taken, number it."""
        first = PurePosixPath(directory, path)
        numbered = (first.with_stem(f"{first.stem}.{number}") for number in count(2))
        target = first
        while self.version(str(target)) is not None:
            target = next(numbered)
        self.move(path, str(target))
        return str(target)

    def move(self, path: str, target: str) -> None:
        """Give a file another path, so that a reader sees all of it there or none."""
        self._confirm()
        self._make_parent(target)
        with reaching(self.url):
            if self.on_disk:
                shutil.move(self.full(path), self.full(target))
            elif in_bucket(self.url):
                self.fs.cp_file(self.full(path), self.full(target))
            else:
                with self.fs.open(self.full(path), "rb") as source, self.fs.open(self.full(target), "wb") as copy:
                    shutil.copyfileobj(source, copy)
        self.remove(path)

    def upload(self, path: str, local: Path) -> None:
        """Copy a file of this machine into the folder."""
        self._confirm()
        self._make_parent(path)
        with reaching(self.url):
            self.fs.put_file(str(local), self.full(path))

    def remove_empty_directories(self, removed: Iterable[str]) -> None:
        """Remove those directories above some removed files that are now empty. A bucket has no directories."""
        if in_bucket(self.url):
            return
        directories = {str(parent) for path in removed for parent in PurePosixPath(path).parents[:-1]}
        for directory in sorted(directories, reverse=True):
            # This fails for a directory that still holds something.
            with suppress(OSError):
                self.fs.rmdir(self.full(directory))

    def sizes_below(self, directory: str = "") -> dict[str, int]:
        """Return the size of every file in or below a directory, by its path in the folder."""
        self.fs.invalidate_cache()
        with reaching(self.url):
            entries = self.fs.find(self.full(directory), detail=True)
        files = {name: entry for name, entry in entries.items() if not name.endswith("/")}
        return {name.removeprefix(self.root).lstrip("/"): entry["size"] for name, entry in files.items()}

    def sizes(self, directory: str = "") -> dict[str, int]:
        """Return the size of each entry of a directory, by name. A missing directory has no entries."""
        self.fs.invalidate_cache()
        try:
            with reaching(self.url):
                entries = self.fs.ls(self.full(directory), detail=True)
        except (FileNotFoundError, NotADirectoryError):
            return {}
        listed = [entry for entry in entries if not _is_marker(entry, self.full(directory))]
        return {posixpath.basename(entry["name"].rstrip("/")): entry["size"] for entry in listed}

    def sizes_starting(self, directory: str, prefix: str) -> dict[str, int]:
        """Return the sizes of those files in a directory whose names start with `prefix`, without listing the rest."""
        if self.on_disk:
            with suppress(FileNotFoundError), os.scandir(self.full(directory)) as entries:
                return {entry.name: entry.stat().st_size for entry in entries if entry.name.startswith(prefix)}
            return {}
        if not in_bucket(self.url):
            return {name: size for name, size in self.sizes(directory).items() if name.startswith(prefix)}
        with reaching(self.url):
            found = self.fs.find(self.full(directory), prefix=prefix, detail=True)
        return {posixpath.basename(name): entry["size"] for name, entry in found.items()}

    def names(self, directory: str) -> list[str]:
        """List the names in a directory. On a disk this is quicker than `sizes`, which looks at each file."""
        if not self.on_disk:
            return list(self.sizes(directory))
        try:
            return os.listdir(self.full(directory))  # noqa: PTH208
        except (FileNotFoundError, NotADirectoryError):
            return []

    def put(self, path: str, data: bytes | memoryview, durable: bool = False) -> None:
        """Write a whole file, so that a reader sees all of it or none. `durable` is for what can't be made again."""
        self.put_chunks(path, [data], durable)

    def _make_parent(self, path: str) -> None:
        # In an object store, making the directories would make a bucket of a mistyped name.
        if not in_bucket(self.url):
            self.fs.makedirs(posixpath.dirname(self.full(path)), exist_ok=True)

    def put_chunks(self, path: str, chunks: Sequence[Bytes], durable: bool = False) -> None:
        """Do as `put` does, for content that is in several pieces."""
        full = self.full(path)
        self._make_parent(path)
        if not self.on_disk:
            try:
                # An object store's PUT is atomic, so it needs no temporary file.
                with reaching(self.url):
                    return self._put_remotely(full, b"".join(chunks))
            except FileNotFoundError:
                raise InputError(f"The bucket of {self.url} doesn't exist. Check its name, or create it.") from None
        # A pipeline clears such files from the root as it starts, and durable ones are written outside its lock.
        temporary = Path(Path(full).parent if durable else self.root, TEMPORARY + uuid.uuid4().hex)
        try:
            with temporary.open("wb") as file:
                file.writelines(chunks)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            self._confirm()
            temporary.replace(full)
        except FaultError:
            raise
        except OSError as error:
            raise OSError(error.errno, error.strerror, self.shown(path)) from error
        finally:
            temporary.unlink(missing_ok=True)

    def _put_remotely(self, full: str, content: bytes) -> None:
        # A late write does no harm where the name decides the content.
        if self.check_lease and self.url.startswith(("s3://", "s3a://")) and not _CHECKSUM_IN_NAME.fullmatch(full):
            fence.put_on_s3(self.fs, full, content, self._confirm)
        else:
            self._confirm()
            self.fs.pipe_file(full, content)

    def put_json(self, path: str, value: Any) -> None:
        """Write a value as a JSON file, replacing any that is there."""
        self.put(path, json.dumps(value, indent=1).encode())

    def get_json(self, path: str) -> Any:
        """Read a JSON file, or return None if it is missing or cut short."""
        self.fs.invalidate_cache()
        try:
            return json.loads(self._get(path))
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return None

    def get_jsons(self, paths: Sequence[str]) -> list[Any]:
        """Do `get_json` for many files. An object store is asked for several at once."""
        if self.on_disk:
            return [self.get_json(path) for path in paths]
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
            return list(threads.map(self.get_json, paths))

    def put_table(self, stem: str, table: pa.Table) -> StoredFile:
        """Write a table as an immutable Parquet file whose path starts with `stem`."""
        return self.put_immutable(stem, "parquet", parquet_bytes(table), table.num_rows)

    def get_table(self, file: StoredFile, columns: list[str] | None = None) -> pa.Table:
        """Read a Parquet file, or some of its columns, after checking its checksum."""
        return pq.ParquetFile(pa.BufferReader(self.get_checked(file))).read(columns)

    def get_batches(self, file: StoredFile, columns: list[str] | None, rows: int = 2**16) -> Iterator[pa.RecordBatch]:
        """Read a long table `rows` at a time. Only its compressed bytes are held whole."""
        return pq.ParquetFile(pa.BufferReader(self.get_checked(file))).iter_batches(rows, columns=columns)

    def put_vectors(self, stem: str, vectors: np.ndarray) -> StoredFile:
        """Write an array of (rows, width) as an immutable Arrow file whose path starts with `stem`."""
        column = pa.FixedSizeListArray.from_arrays(vectors.reshape(-1), vectors.shape[1])
        batch = pa.record_batch({"vector": column})
        sink = _Chunks()
        with pa.ipc.new_file(sink, batch.schema) as writer:
            writer.write_batch(batch)
        return self._put_named_by_checksum(stem, "arrow", sink.chunks, len(vectors))

    def get_vectors(self, file: StoredFile) -> np.ndarray:
        """Read a file of vectors as a read-only array of (rows, width), in the type that they were stored in."""
        column = pa.ipc.open_file(pa.BufferReader(self.get_checked(file))).get_batch(0).column("vector")
        return column.flatten().to_numpy().reshape(file.rows, -1)

    def put_as(self, path: str, data: memoryview, rows: int) -> StoredFile:
        """Write a file at exactly this path, with no checksum in its name.

        This is for a directory that is read as one data set, where a second attempt must take the first's place.
        """
        return self._put_data(StoredFile(path, rows, data.nbytes, checksum_of(data)), [data])

    def put_immutable(self, stem: str, suffix: str, data: memoryview, rows: int) -> StoredFile:
        """Write bytes to `STEM-CHECKSUM.SUFFIX`, and return the description that a record keeps of the file."""
        return self._put_named_by_checksum(stem, suffix, [data], rows)

    def _put_named_by_checksum(self, stem: str, suffix: str, chunks: Sequence[memoryview], rows: int) -> StoredFile:
        # The checksum is in the name, so two writers can never put different bytes at one path.
        checksum = checksum_of(*chunks)
        path = f"{stem}-{checksum[:8]}.{suffix}"
        return self._put_data(StoredFile(path, rows, sum(chunk.nbytes for chunk in chunks), checksum), chunks)

    def _put_data(self, file: StoredFile, chunks: Sequence[memoryview]) -> StoredFile:
        """Write a data file. A file with other content in its place may be somebody's edit, and is set aside."""
        # There is seldom such a file, and asking for its content finds that out in one request.
        with suppress(FileNotFoundError):
            if checksum_of(self._get(file.path)) != file.checksum:
                self.set_aside(file.path, DAMAGED)
        self.put_chunks(file.path, chunks)
        return file

    def get_checked(self, file: StoredFile) -> bytes:
        """Read a file's bytes, and raise InputError if it is missing or its checksum is wrong."""
        shown = self.shown(file.path)
        remedy = f"Run `lc-ray status {self.url} --repair`."
        try:
            data = self._get(file.path)
        except FileNotFoundError:
            raise InputError(f"{shown} is missing. {remedy}") from None
        if checksum_of(data) != file.checksum:
            raise InputError(f"{shown} is damaged: its checksum differs from its record's. {remedy}")
        return data

    def get_range(self, path: str, start: int, stop: int) -> bytes:
        """Read some bytes of a file, unchecked."""
        with reaching(self.url):
            return self.fs.cat_file(self.full(path), start=start, end=stop)

    def _get(self, path: str) -> bytes:
        with reaching(self.url):
            return self.fs.cat_file(self.full(path))

"""Where the workers that build an approximate tree keep their results: beside the tree that they will publish."""

import itertools
import json
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
import xxhash

from lc_ray.errors import InputError
from lc_ray.store.folder import Bytes, Folder

Arrays = dict[str, np.ndarray]
_SUFFIX = ".bundles"
# A file begins with three such numbers for each bundle: where it starts, where it stops, and its checksum.
_NUMBER = np.dtype("<u8")
_ENTRY_BYTES = 3 * _NUMBER.itemsize
_REQUESTS_AT_ONCE = 16


class DamagedShelfError(InputError):
    """A file of work in progress is missing or changed."""


@dataclass(frozen=True)
class StoredShelf:
    """The `Shelf` in one directory of a folder. That protocol describes the methods.

    A list is one file, of which a reader fetches only the bundle that it wants.
    """

    folder: Folder
    directory: str

    def put(self, name: str, bundles: Sequence[Arrays]) -> None:
        """Write a list's file."""
        contents = list(map(_chunks_of, bundles))
        lengths = [sum(map(len, chunks)) for chunks in contents]
        edges = np.cumsum([_ENTRY_BYTES * len(contents), *lengths]).astype(_NUMBER)
        checksums = np.array(list(map(_checksum, contents)), _NUMBER)
        index = np.column_stack([edges[:-1], edges[1:], checksums])
        self.folder.put_chunks(self._path(name), [index.tobytes(), *itertools.chain(*contents)])

    def get(self, names: Sequence[str], number: int = 0) -> list[Arrays]:
        """Read one bundle of each of some files. Raises DamagedShelfError."""
        with ThreadPoolExecutor(1 if self.folder.on_disk else _REQUESTS_AT_ONCE) as threads:
            return list(threads.map(partial(self._read, number), names))

    def names(self) -> set[str]:
        """List the names that have a file."""
        return {name.removesuffix(_SUFFIX) for name in self.folder.names(self.directory) if name.endswith(_SUFFIX)}

    def drop(self, names: Sequence[str]) -> None:
        """Delete some files."""
        paths = list(map(self._path, names))
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
            list(threads.map(self.folder.remove, paths))
        self.folder.remove_empty_directories(paths)

    def _read(self, number: int, name: str) -> Arrays:
        path = self._path(name)
        try:
            entry = self.folder.get_range(path, number * _ENTRY_BYTES, (number + 1) * _ENTRY_BYTES)
            start, stop, checksum = np.frombuffer(entry, _NUMBER).tolist()
            content = self.folder.get_range(path, start, stop)
            if _checksum([content]) == checksum:
                return _bundle_in(content)
        except (FileNotFoundError, ValueError, OverflowError):
            pass
        raise DamagedShelfError(
            f"{self.folder.shown(path)} is missing or damaged. The same command builds that tree again from its start."
        )

    def _path(self, name: str) -> str:
        return f"{self.directory}/{name}{_SUFFIX}"


def _chunks_of(bundle: Arrays) -> list[Bytes]:
    """Spell a bundle as a line of JSON and its arrays' own memory, each padded to a multiple of 8 bytes.

    safetensors would copy the arrays twice, and hold up the thread that drives the GPU meanwhile.
    """
    described = json.dumps([(key, array.dtype.str, array.shape) for key, array in bundle.items()])
    chunks: list[Bytes] = [f"{described}\n".encode()]
    chunks += [np.ravel(array).view(np.uint8).data for array in bundle.values()]
    return [piece for chunk in chunks for piece in (chunk, bytes(-len(chunk) % 8))]


def _bundle_in(content: bytes) -> Arrays:
    """Undo `_chunks_of`. The arrays are views of the content, and can't be changed."""
    position = content.index(b"\n") + 1
    bundle = {}
    for key, dtype, shape in json.loads(content[:position]):
        position += -position % 8
        bundle[key] = np.frombuffer(content, dtype, math.prod(shape), position).reshape(shape)
        position += bundle[key].nbytes
    return bundle


def _checksum(chunks: Sequence[Bytes]) -> int:
    state = xxhash.xxh3_64()
    for chunk in chunks:
        state.update(chunk)
    return state.intdigest()

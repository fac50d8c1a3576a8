"""Results and their parts. Files are written first and a record last; readers follow the records."""

import hashlib
import json
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from lc_ray.store.folder import Folder, StoredFile

Name = TypeVar("Name")


def digest(*values: Any) -> str:
    """A short fixed hash of JSON values and integer arrays."""
    state = hashlib.sha256()
    for value in values:
        if isinstance(value, np.ndarray):
            state.update(b"%d:" % len(value))
            state.update(np.ascontiguousarray(value, "<i8").data)
        else:
            state.update(json.dumps(value, sort_keys=True).encode() + b"\n")
    return state.hexdigest()[:20]


@dataclass(frozen=True)
class Part:
    """The file that covers ids start..stop-1 of a result."""

    start: int
    stop: int
    file: StoredFile
    info: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def parse(cls, record: dict[str, Any]) -> "Part":
        return cls(record["start"], record["stop"], StoredFile(**record["file"]), record["info"])


@dataclass(frozen=True)
class Result:
    """A finished stage: one long table in parts, or a few named tables."""

    path: str
    digest: str  # stands for the content in the keys of later stages
    parts: tuple[Part, ...]
    tables: dict[str, StoredFile]
    info: dict[str, Any]

    @property
    def files(self) -> list[StoredFile]:
        return [part.file for part in self.parts] + list(self.tables.values())

    def covering(self, start: int, stop: int) -> tuple[Part, ...]:
        return tuple(part for part in self.parts if part.start < stop and start < part.stop)


@dataclass(frozen=True)
class Slot:
    """The place of one result, finished or not."""

    folder: Folder
    path: str  # STAGE/KEY

    @classmethod
    def keyed(cls, folder: Folder, stage: str, version: int, **inputs: Any) -> "Slot":
        """Inputs that are None stay out of the key: a setting added later passes None for the old behaviour."""
        given = {name: value for name, value in inputs.items() if value is not None}
        return cls(folder, f"{stage}/{digest(stage, version, given)}")

    def record(self) -> Result | None:
        """The result as its record describes it, without a look at the files."""
        record = self.folder.get_json(f"{self.path}/result.json")
        if record is None:
            return None
        parts = tuple(Part.parse(part) for part in record["parts"])
        tables = {name: StoredFile(**file) for name, file in record["tables"].items()}
        return Result(self.path, record["digest"], parts, tables, record["info"])

    def finished(self) -> Result | None:
        """The result, if it has a record and none of its files is missing or cut short."""
        result = self.record()
        if result is None:
            return None
        sizes = self.folder.sizes(self.path)
        return result if all(_whole(file, sizes) for file in result.files) else None

    def publish(
        self,
        *,
        parts: Sequence[Part] = (),
        tables: Mapping[str, pa.Table] | None = None,
        files: Mapping[str, StoredFile] | None = None,
        info: dict[str, Any] | None = None,
        content: str | None = None,
    ) -> Result:
        """Finish the result. `content` is its digest; the key serves where the inputs decide the content."""
        named = {name: self.folder.put_table(f"{self.path}/{name}", t) for name, t in (tables or {}).items()}
        named |= files or {}
        result = Result(self.path, content or posixpath.basename(self.path), tuple(parts), named, info or {})
        self.folder.put_json(f"{self.path}/result.json", asdict(result))
        return result

    def add_part(self, start: int, stop: int, data: pa.Table | np.ndarray, **info: Any) -> Part:
        """Store a table, or an array of vectors, for ids start..stop-1."""
        name = f"{start:010d}-{stop:010d}"
        put = self.folder.put_vectors if isinstance(data, np.ndarray) else self.folder.put_table
        part = Part(start, stop, put(f"{self.path}/{name}", data), info)
        self.folder.put_json(f"{self.path}/parts/{name}.json", asdict(part))
        return part

    def parts(self) -> list[Part]:
        """The whole parts so far, in order. Runs with other shard sizes can leave overlaps, which are dropped."""
        sizes = self.folder.sizes(self.path)
        parts: list[Part] = []
        for name in sorted(self.folder.sizes(f"{self.path}/parts")):
            record = self.folder.get_json(f"{self.path}/parts/{name}")
            if record is None:
                continue
            part = Part.parse(record)
            if _whole(part.file, sizes) and (not parts or part.start >= parts[-1].stop):
                parts.append(part)
        return parts


def _whole(file: StoredFile, sizes: dict[str, int]) -> bool:
    return sizes.get(posixpath.basename(file.path)) == file.size


def gaps(done: Mapping[Name, Sequence[Part]], total: int) -> Iterator[tuple[int, int, list[Name]]]:
    """Ranges of 0..total-1 that some results still lack, each with the results that lack it."""
    edges = {0, total} | {edge for parts in done.values() for p in parts for edge in (p.start, p.stop)}
    starts = {name: np.array([p.start for p in parts]) for name, parts in done.items()}
    for start, stop in pairwise(sorted(edges)):
        before = {name: int(np.searchsorted(starts[name], start, "right")) for name in done}
        lacking = [name for name, i in before.items() if i == 0 or done[name][i - 1].stop <= start]
        if lacking:
            yield start, stop, lacking

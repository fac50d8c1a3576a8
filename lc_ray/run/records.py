"""Results and their parts. A result's files are written first and its record last, and readers follow the records."""

import hashlib
import json
import posixpath
import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from lc_ray.run.facts import Facts
from lc_ray.run.upgrading import version_of_result
from lc_ray.store.folder import Folder, StoredFile

Name = TypeVar("Name")
DIGEST = re.compile(r"[0-9a-f]{20}")
PLACE = re.compile(rf"[a-z_]+/{DIGEST.pattern}")  # STAGE/KEY


def digest(*values: Any) -> str:
    """Hash JSON values and integer arrays to 20 hexadecimal digits, the same on every machine."""
    state = hashlib.sha256()
    for value in values:
        if isinstance(value, np.ndarray):
            state.update(b"%d:" % len(value))
            state.update(np.ascontiguousarray(value, "<i8").data)
        else:
            state.update(json.dumps(value, sort_keys=True).encode() + b"\n")
    return state.hexdigest()[:20]


def place_of(path: str) -> str | None:
    """Return the STAGE/KEY that a file is under, or None if it is under none."""
    place = "/".join(path.split("/")[:2])
    return place if place != path and PLACE.fullmatch(place) else None


@dataclass(frozen=True)
class Part:
    """The file that covers ids start..stop-1 of a result."""

    start: int
    stop: int
    file: StoredFile
    info: dict[str, Any] = field(default_factory=dict)

    @property
    def counts(self) -> Counter[str]:
        """What the worker counted in this part, such as words that were cut."""
        return Counter(self.info)

    @classmethod
    def parse(cls, record: dict[str, Any]) -> "Part":
        """Make a part from its stored JSON."""
        return cls(record["start"], record["stop"], StoredFile(**record["file"]), record["info"])


@dataclass(frozen=True)
class Result:
    """What a stage has finished: one long table in parts, or a few named tables."""

    path: str  # STAGE/KEY
    digest: str  # stands for the content in the keys of later stages
    parts: tuple[Part, ...]
    tables: dict[str, StoredFile]
    info: dict[str, Any]  # as stored; `Stage.facts` gives it with types
    version: int = 1  # that of the stage which made it

    @property
    def counts(self) -> Counter[str]:
        """The sums of its parts' counts, for a stage that stores those as its facts."""
        return Counter(self.info)

    @property
    def files(self) -> list[StoredFile]:
        """All the files of the result."""
        return [part.file for part in self.parts] + list(self.tables.values())

    def covering(self, start: int, stop: int) -> tuple[Part, ...]:
        """Select the parts that hold any of the ids start..stop-1."""
        first = bisect_right(self.parts, start, key=lambda part: part.stop)
        return self.parts[first : bisect_left(self.parts, stop, key=lambda part: part.start)]


@dataclass(frozen=True)
class Slot:
    """The place of one result, finished or not. `Stage.slot` finds it from what the result depends on."""

    folder: Folder
    path: str  # STAGE/KEY
    made_from: tuple[str, ...] = field(default=(), compare=False)  # the digests that are in its key
    version: int = field(default=1, compare=False)  # that of its stage

    def record(self) -> Result | None:
        """Read the result as its record describes it, without a look at its files. None means it has no record."""
        record = self.folder.get_json(f"{self.path}/result.json")
        if record is None:
            return None
        parts = tuple(Part.parse(part) for part in record["parts"])
        tables = {name: StoredFile(**file) for name, file in record["tables"].items()}
        return Result(self.path, record["digest"], parts, tables, record["info"], version_of_result(record))

    def finished(self) -> Result | None:
        """Return the result if it has a record and none of its files is missing or cut short, or else None."""
        result = self.record()
        if result is None:
            return None
        sizes = self.folder.sizes(self.path)
        return result if all(_is_whole(file, sizes) for file in result.files) else None

    def publish(
        self,
        *,
        parts: Sequence[Part] = (),
        tables: Mapping[str, pa.Table] | None = None,
        files: Mapping[str, StoredFile] | None = None,
        info: Facts | dict[str, Any] | None = None,
        content: str | None = None,
    ) -> Result:
        """Finish the result by writing its record.

        Args:
            parts: The parts that `add_part` stored.
            tables: Tables to store now, by name.
            files: Files that are stored already, to be listed among the tables.
            info: The stage's facts, or the sums of the parts' counts.
            content: The result's digest. By default the key serves, which is right where the inputs decide the content.
        """
        named = {}
        for name, table in (tables or {}).items():
            named[name] = self.folder.put_table(f"{self.path}/{name}", table)
        named |= files or {}
        key = posixpath.basename(self.path)
        stored_info = asdict(info) if isinstance(info, Facts) else info or {}
        result = Result(self.path, content or key, tuple(parts), named, stored_info, self.version)
        self.folder.put_json(f"{self.path}/result.json", asdict(result) | {"made_from": self.made_from})
        return result

    def offer(self, tables: Mapping[str, pa.Table], info: Facts | None = None) -> None:
        """Publish what a reader of the folder has worked out, if the folder can be written.

        A reader takes no lock and ends no pass. That is safe, since any two writers of one key store the same.
        """
        with suppress(OSError):
            self.publish(tables=tables, info=info)

    def add_part(self, start: int, stop: int, data: pa.Table | np.ndarray, **info: Any) -> Part:
        """Store a table, or an array of vectors, for ids start..stop-1."""
        name = f"{start:010d}-{stop:010d}"
        put = self.folder.put_vectors if isinstance(data, np.ndarray) else self.folder.put_table
        part = Part(start, stop, put(f"{self.path}/{name}", data), info)
        self.folder.put_json(f"{self.path}/parts/{name}.json", asdict(part))
        return part

    def parts(self) -> list[Part]:
        """List the whole parts so far, in order. Overlaps, which another shard size can leave, are dropped."""
        sizes = self.folder.sizes(self.path)
        parts: list[Part] = []
        names = sorted(self.folder.names(f"{self.path}/parts"))
        for record in self.folder.get_jsons([f"{self.path}/parts/{name}" for name in names]):
            if record is None:
                continue
            part = Part.parse(record)
            overlaps = bool(parts) and part.start < parts[-1].stop
            if _is_whole(part.file, sizes) and not overlaps:
                parts.append(part)
        return parts


def _is_whole(file: StoredFile, sizes: dict[str, int]) -> bool:
    return sizes.get(posixpath.basename(file.path)) == file.size


class Gap(NamedTuple, Generic[Name]):
    """The ids start..stop-1, and the results that lack them."""

    start: int
    stop: int
    lacking: list[Name]


def gaps(done: Mapping[Name, Sequence[Part]], total: int) -> Iterator[Gap[Name]]:
    """Find the ranges of ids below `total` that some results still lack. `done` has each result's parts, in order."""
    edges = {0, total}
    for parts in done.values():
        edges.update(part.start for part in parts)
        edges.update(part.stop for part in parts)
    starts = {name: np.array([part.start for part in parts]) for name, parts in done.items()}
    for start, stop in pairwise(sorted(edges)):
        lacking = []
        for name, parts in done.items():
            # Only the last part that begins at or before `start` can cover the range.
            begun = int(np.searchsorted(starts[name], start, "right"))
            if begun == 0 or parts[begun - 1].stop <= start:
                lacking.append(name)
        if lacking:
            yield Gap(start, stop, lacking)

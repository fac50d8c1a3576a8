"""Sorting a BCN's documents into groups, by a column of the corpus or by their files."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.bcn.building.ledger import Bcn
from lc_ray.bcn.building.shard_records import LabelledShard
from lc_ray.bcn.exporting.describing import names_of_files
from lc_ray.corpus.delimited import column_key
from lc_ray.corpus.text import composed
from lc_ray.errors import InputError
from lc_ray.store.folder import Folder

MOST_GROUPS = 1000
_FOR_FILES = ("source", "file")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
# A column of whole numbers that has a gap is often stored as floats.
_WHOLE_AS_FLOAT = r"^(-?\d+)\.0+$"
# Among numbers these stand for a missing value. Among words they may be real, as NA is for Namibia.
_NO_NUMBER = {"nan", "na", "n/a", "<na>", "null", "none"}


class ShardOfFile(NamedTuple):
    """A shard, and the name of the corpus file that it is from."""

    shard: LabelledShard
    file: str


@dataclass(frozen=True)
class Grouping:
    """What tells a document's group: a stored `column`, or its file if that is None."""

    column: str | None

    @classmethod
    def by(cls, bcn: Bcn, name: str) -> "Grouping":
        """Settle --by. The corpus's own column comes before the files. Raises InputError if there is neither."""
        files = bcn.files if bcn.pins.keeps_documents else []
        kinds = {column: kind for file in files for column, kind in file.columns.items()}
        key = column_key(name)
        column = next((own for own in (key, f"corpus_{key}") if own in kinds), None)
        if column is None and key in _FOR_FILES:
            return cls(None)
        if column is None:
            known = f"Its corpus has {', '.join(kinds):.400}" if kinds else "It keeps no columns"
            raise InputError(
                f"--by is {name!r:.60}, which {bcn.folder.url} lacks. {known}. --by source compares files."
            )
        if any(file.columns.get(column) == "words" for file in files):
            raise InputError(f"--by is {name!r:.60}, which has a value for each word. Give one with one a document.")
        if key == "source" and len(files) > 1:
            bcn.notes.append("The groups are from the corpus's own column `source`. --by file compares the files.")
        return cls("corpus_document_id" if column == "document_id" else column)

    def values(self, folder: Folder, job: ShardOfFile, count: int) -> pa.Array:
        """Give the value of each of a shard's `count` documents, without the space around it. A missing one is ""."""
        if self.column is None:
            return pa.repeat(job.file, count)
        assert job.shard.documents is not None
        documents = folder.get_table(job.shard.documents, [self.column])
        if self.column not in documents.column_names:
            return pa.repeat("", count)
        return pc.utf8_trim_whitespace(documents[self.column].combine_chunks().cast(pa.string()).fill_null(""))


def with_files(bcn: Bcn, batches: Iterable[list[LabelledShard]]) -> list[list[ShardOfFile]]:
    """Name each shard's file as the column `source` does. Files that were given under one name are told apart."""
    given = Counter(file.source for file in bcn.files)
    names = [
        file.source if given[file.source] == 1 else own
        for file, own in zip(bcn.files, names_of_files(bcn.files), strict=True)
    ]
    stretches = bcn.pins.stretches

    def with_file(shard: LabelledShard) -> ShardOfFile:
        after = bisect_right(stretches, shard.start, key=lambda stretch: stretch.start)
        return ShardOfFile(shard, names[stretches[after - 1].file])

    return [list(map(with_file, batch)) for batch in batches]


def keys_of(values: pa.Array) -> pa.Array:
    """Spell values so that those of one group are equal, as 2020 and 2020.0 are."""
    return pc.replace_substring_regex(values, _WHOLE_AS_FLOAT, r"\1")


def keys_of_texts(values: Iterable[str]) -> list[str]:
    """Do `keys_of` for a few values, which a person may have typed."""
    return keys_of(pa.array([composed(value.strip()) for value in values], pa.string())).to_pylist()


@dataclass(frozen=True)
class Groups:
    """The groups of a BCN's documents.

    Attributes:
        names: Each group's value. Numbers are in ascending order, and other values in alphabetical order.
        keys: The same as `keys_of` spells them.
        documents: How many documents each has, with their copies.
        missing: How many documents have no value.
    """

    names: list[str]
    keys: list[str]
    documents: list[int]
    missing: int

    @classmethod
    def of(cls, counts: Mapping[str, int], by: str, wanted: Sequence[str]) -> "Groups":
        """Make groups from the number of documents that have each value.

        Raises:
            InputError: There are fewer than two, or one that is `wanted` has no document.
        """
        values = sorted(filter(None, counts), key=lambda value: (len(value), value))
        numbers = [value for value in values if _NUMBER.fullmatch(value)]
        if numbers and all(value.casefold() in _NO_NUMBER for value in set(values) - set(numbers)):
            values = numbers
        names: dict[str, str] = {}
        documents: Counter[str] = Counter()
        for value, key in zip(values, keys_of(pa.array(values, pa.string())).to_pylist(), strict=True):
            names.setdefault(key, value)
            documents[key] += counts[value]
        for value, key in zip(wanted, keys_of_texts(wanted), strict=True):
            if key not in names:
                raise InputError(f"--group is {value!r:.80}, and no document has that {by}.")
        if len(names) < 2:
            found = f"only {values[0]!r:.80}" if values else "no value"
            remedy = "Give --group twice or more." if wanted else "Give another --by, or add files to the BCN."
            raise InputError(f"A comparison needs two groups, and --by {by} gives {found}. {remedy}")
        keys = sorted(names, key=lambda key: (float(key) if values is numbers else 0, key.casefold(), key))
        missing = sum(counts.values()) - documents.total()
        return cls([names[key] for key in keys], keys, [documents[key] for key in keys], missing)

    def alike_but_for_case(self) -> list[str]:
        """List the names that differ from another only in their letter case."""
        counts = Counter(name.casefold() for name in self.names)
        return [name for name in self.names if counts[name.casefold()] > 1]

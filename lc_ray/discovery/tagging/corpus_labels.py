"""The tag sets that a corpus brings along: its columns, and the names of its files."""

import os
from functools import cached_property

import pyarrow as pa

from lc_ray.corpus.chat import MESSAGES, ROLE
from lc_ray.corpus.delimited import column_key
from lc_ray.corpus.formats import PLAIN_TEXT, format_of
from lc_ray.corpus.languages import LANGUAGE_COLUMNS
from lc_ray.corpus.written import WRITTEN
from lc_ray.errors import InputError
from lc_ray.stages.sources import Source, is_table
from lc_ray.tags.catalogue import SOURCE, from_column, from_files, from_sentence_column
from lc_ray.tags.tag_set import TagSet

# These columns hold the text and its place, and no label.
_ALWAYS_THERE = {"source", "line", "words", *WRITTEN}


class CorpusLabels:
    """What a corpus offers as tag sets.

    Attributes:
        word_columns: The columns that have a value for each word.
        has_several_files: Whether the files' names tell any sentences apart.
    """

    def __init__(self, sources: list[Source]) -> None:
        self._sources = sources
        self.word_columns = {column for source in sources for column in source.word_columns}
        self.has_several_files = len(sources) > 1

    @cached_property
    def sentence_columns(self) -> set[str]:
        """The columns that have one value for a sentence. Finding them may take reading a block of each file."""
        columns = {column for source in self._sources for column in _columns_of(source)}
        return columns - self.word_columns - _ALWAYS_THERE

    @property
    def text_columns(self) -> list[str] | None:
        """The columns that the tables' text is taken from, or None if the corpus is the run's own copy."""
        files = [source.file for source in self._sources if source.file]
        return sorted({file.text_column for file in files if file.text_column}) if files else None

    @cached_property
    def has_languages(self) -> bool:
        """Whether some file has a column of languages."""
        # The run's copy of plain text isn't opened, since it has no columns.
        tables = [
            source
            for source in self._sources
            if source.file or is_table(source) or format_of(source.name) != PLAIN_TEXT
        ]
        return any(set(LANGUAGE_COLUMNS) & set(_columns_of(source)) for source in tables)

    @cached_property
    def is_chat(self) -> bool:
        """Whether the corpus holds conversations. Raises InputError if only some of its files do."""
        if ROLE not in self.word_columns:
            return False
        others = [source.name for source in self._sources if MESSAGES not in _columns_of(source)]
        if 0 < len(others) < len(self._sources):
            raise InputError(f"Some files hold conversations, and {others[0]} doesn't. Make a run for each kind.")
        return not others

    @property
    def columns(self) -> list[str]:
        """The names of all the columns, sorted."""
        return sorted(self.word_columns | self.sentence_columns)

    def of_files(self, name: str) -> TagSet:
        """Describe a tag set of the files' names, without the folder that they share."""
        # The names may be URLs, so they are compared as text.
        shared = os.path.commonprefix([source.name for source in self._sources])  # noqa: RUF071
        return from_files(name, shared[: shared.rfind("/") + 1])

    def of_column(self, name: str, spelled: str) -> TagSet | None:
        """Describe a tag set from the column that the user `spelled`, or return None if there is no such column."""
        key = column_key(spelled)
        # A table's own `source` or `line` column is stored under another name.
        candidates = [spelled, key, f"corpus_{key}", f"column{spelled}"]
        for column in candidates:
            if column in self.word_columns:
                return from_column(name, column)
        for column in candidates:
            if column in self.sentence_columns:
                return from_sentence_column(name, column)
        return self.of_files(name) if key == SOURCE else None


def _columns_of(source: Source) -> list[str]:
    """List a source's columns, from its file or else from the run's copy."""
    if source.file is not None:
        return list(source.file.columns)
    result = source.slot.record()
    if result is None or not result.parts:
        return []
    block: pa.Table = source.slot.folder.get_table(result.parts[0].file)
    return block.column_names

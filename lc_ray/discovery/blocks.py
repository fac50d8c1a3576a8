"""Having the workers read a run's sentences, a block each."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.corpus.chat import MESSAGES
from lc_ray.discovery.context import RunContext
from lc_ray.run.catalogue import SENTENCES
from lc_ray.run.records import Result
from lc_ray.store.folder import Folder, StoredFile

if TYPE_CHECKING:
    from lc_ray.encode.chat_templates import ChatTemplate

# No corpus file can hold this word.
HIDDEN = "\0"
OnBlock = Callable[[pa.Table], pa.Table]
# The arguments are a title for the progress bar, the columns to read, and what to make of each block.
OverBlocks = Callable[[str, list[str] | None, OnBlock], Iterator[pa.Table]]


def map_blocks(
    context: RunContext, sentences: Result, title: str, columns: list[str] | None, function: OnBlock
) -> Iterator[pa.Table]:
    """Have the workers apply `function` to some columns of each block of sentences, and show their progress."""
    files = [part.file for part in sentences.parts]
    tables = context.engine.map(partial(_on_block, context.folder, columns, function), files)
    with context.reporter.task(title, SENTENCES.facts(sentences).sentences, "sentences") as advance:
        for file, table in zip(files, tables, strict=True):
            advance(file.rows)
            yield table


def map_shown_blocks(
    context: RunContext,
    sentences: Result,
    template: "ChatTemplate | None",
    title: str,
    columns: list[str] | None,
    function: OnBlock,
) -> Iterator[pa.Table]:
    """Do as `map_blocks` does, with `HIDDEN` in place of each word that the run's chat `template` doesn't show."""
    if template is None:
        return map_blocks(context, sentences, title, columns, function)
    return map_blocks(context, sentences, title, columns and [*columns, MESSAGES], partial(_shown, template, function))


def _shown(template: "ChatTemplate", function: OnBlock, block: pa.Table) -> pa.Table:
    words = block["words"].combine_chunks()
    shown = pc.if_else(template.hidden_words(words, block), HIDDEN, words.flatten())
    lists = pa.ListArray.from_arrays(pc.subtract(words.offsets, words.offsets[0]), shown)
    return function(block.set_column(block.schema.get_field_index("words"), "words", lists))


def _on_block(folder: Folder, columns: list[str] | None, function: OnBlock, file: StoredFile) -> pa.Table:
    return function(folder.get_table(file, columns))

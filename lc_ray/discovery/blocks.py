"""Having the workers read a run's sentences, a block each."""

from collections.abc import Callable, Iterator
from functools import partial

import pyarrow as pa

from lc_ray.discovery.context import RunContext
from lc_ray.run.catalogue import SENTENCES
from lc_ray.run.records import Result
from lc_ray.store.folder import Folder, StoredFile

OnBlock = Callable[[pa.Table], pa.Table]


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


def _on_block(folder: Folder, columns: list[str] | None, function: OnBlock, file: StoredFile) -> pa.Table:
    return function(folder.get_table(file, columns))

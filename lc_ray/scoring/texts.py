"""New text for the scorecard, read as the run reads it, and finding text that the run didn't cluster."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from lc_ray.corpus.chat import MESSAGES
from lc_ray.corpus.files import data_files_at
from lc_ray.corpus.formats import open_file
from lc_ray.corpus.readers import FileReading
from lc_ray.corpus.sample import copy_hashes, first_copies, occurrence_hashes
from lc_ray.corpus.written import WRITTEN
from lc_ray.encode.reading import Reading
from lc_ray.run.stored import Stored
from lc_ray.run.tables import concat

_ORDER = "random order"


def how_to_read(reading: Reading, text_column: str | None) -> FileReading:
    """Say how to read a file for a run with this reading."""
    return FileReading(
        text_column=text_column,
        language=reading.language,
        splitter=reading.word_splitter,
        as_written=reading.as_written,
        prefers_messages=reading.chat_template is not None,
    )


def as_typed(block: pa.Table, reading: Reading) -> pa.Table:
    """Split a block's texts as raw text, and keep only the columns that say what the model reads."""
    return _for_model(reading.for_typed_text.split(block), reading)


def as_in_corpus(block: pa.Table, reading: Reading) -> pa.Table:
    """Do as `as_typed` does, but split the texts as the run's corpus was split."""
    return _for_model(reading.split(block), reading)


def _for_model(block: pa.Table, reading: Reading) -> pa.Table:
    """Make plain text a user's turn in a run of conversations, and drop the columns that the model doesn't read."""
    if MESSAGES not in block.column_names:
        block = reading.as_user_turns(block)
    return block.select([name for name in ("words", *WRITTEN) if name in block.column_names])


def blocks_of_files(url: str, encoding: str, how: FileReading, tally: Counter[str]) -> Iterator[pa.Table]:
    """Read a file, a folder or a pattern as blocks of sentences, and count in `tally` what is left out."""
    for name in data_files_at(url)[0]:
        file = open_file(name, encoding, how)
        file.check_is_prose()
        yield from file.blocks(tally)


def blocks_of_corpus(stored: Stored) -> Iterator[pa.Table]:
    """Read the run's own copy of its corpus, which also has the sentences that --sample passed over."""
    for number in stored.state.under("corpus"):
        result = stored.find(f"corpus/{number}")
        for part in result.parts if result else ():
            yield stored.folder.get_table(part.file)


def hashes_of_sentences(stored: Stored) -> np.ndarray:
    """Give each of the run's sentences, by its id, the hash that its copies share."""
    blocks = (stored.folder.get_table(part.file, ["text"]) for part in stored["sentences"].parts)
    return np.concatenate([copy_hashes(block["text"]) for block in blocks])


def random_order(hashes: np.ndarray, seed: int) -> np.ndarray:
    """Give texts random sort keys that depend only on their hashes and the seed."""
    return occurrence_hashes(hashes, np.full(len(hashes), seed))


def draw_unseen(blocks: Iterable[pa.Table], seen: np.ndarray, count: int, seed: int) -> tuple[pa.Table, Counter[str]]:
    """Draw up to `count` different sentences whose hashes aren't among those `seen`, in a random order.

    Also count the sentences that were `read`, and those of them that were `seen`. The table is empty if all were.
    """
    tally: Counter[str] = Counter()
    drawn = pa.table({_ORDER: pa.array([], pa.uint64())})
    for block in blocks:
        hashes = copy_hashes(block["text"])
        is_seen = np.isin(hashes, seen)
        tally.update(read=len(block), seen=int(is_seen.sum()))
        unseen = block.append_column(_ORDER, [random_order(hashes, seed)]).filter(~is_seen)
        together = concat([drawn, unseen])
        drawn = together.filter(first_copies(together[_ORDER].to_numpy())).sort_by(_ORDER).slice(0, count)
    return drawn.drop_columns(_ORDER), tally

"""The blocks of a BCN's copy of a corpus file. Workers that read the corpus import this, so it imports no torch.

A block keeps its words as their lengths, which take a sixth of the room that the words would.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.run.records import Part, Slot
from lc_ray.run.tables import take_rows
from lc_ray.store.folder import Folder, StoredFile

# These are the names of the column of lengths in bytes, by whether the text was split at spaces.
_LENGTHS = {False: "lengths of words", True: "lengths of words between spaces"}


def store_block(pretokenized: bool, slot: Slot, name: str, block: pa.Table, words: pa.ChunkedArray) -> StoredFile:
    """Store a block, with the lengths of its words wherever those are just its text without the spaces."""
    lists = words.combine_chunks()
    edges = lists.offsets.to_numpy() - lists.offsets[0].as_py()
    lengths = pa.ListArray.from_arrays(edges, pc.binary_length(lists.flatten()))
    is_plain = pc.equal(pc.binary_join(lists, ""), _spaceless(block["text"]))
    rows = pc.if_else(pc.and_(is_plain, block["words"].is_null()), np.arange(len(block)), None)
    return slot.folder.put_table(f"{slot.path}/{name}", block.append_column(_LENGTHS[pretokenized], lengths.take(rows)))


def read_rows(folder: Folder, blocks: Sequence[Part], rows: np.ndarray, pretokenized: bool) -> pa.Table:
    """Read some rows of a copy, with those of their words that it has for this way of splitting."""
    lines_before = {block.file: block.info.get("lines_before", 0) for block in blocks}

    def read(file: StoredFile) -> pa.Table:
        block = folder.get_table(file)
        return block.set_column(1, "line", pc.add(block["line"], lines_before[file]))

    table = take_rows(read, blocks, rows)
    if _LENGTHS[pretokenized] in table.column_names:
        words = _words_of(table["text"], table[_LENGTHS[pretokenized]].combine_chunks())
        table = table.set_column(table.column_names.index("words"), "words", pc.coalesce(table["words"], words))
    return table.drop_columns(set(_LENGTHS.values()) & set(table.column_names))


def _words_of(texts: pa.ChunkedArray, lengths: pa.ListArray) -> pa.ListArray:
    """Cut each text into words of these lengths. A text without lengths gives null."""
    characters = _spaceless(texts.filter(lengths.is_valid())).buffers()[2] or pa.py_buffer(b"")
    word_edges = np.r_[0, np.cumsum(lengths.flatten().to_numpy())].astype(np.int32)
    words = pa.StringArray.from_buffers(len(word_edges) - 1, pa.py_buffer(word_edges), characters)
    edges = np.r_[0, np.cumsum(lengths.value_lengths().fill_null(0).to_numpy())].astype(np.int32)
    return pa.ListArray.from_arrays(edges, words, mask=lengths.is_null())


def _spaceless(texts: pa.ChunkedArray) -> pa.StringArray:
    return pc.replace_substring(texts.combine_chunks(), " ", "")

"""Counting words and choosing occurrences, a block at a time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.corpus.sample import fold, occurrence_hashes, text_hashes
from lc_ray.corpus.text import shipped_list


@dataclass(frozen=True)
class Rule:
    """Which word types to keep, and how many occurrences of each. The defaults keep everything.

    Attributes:
        min_count: A type that occurs less often is dropped.
        max_occurrences: The most occurrences that are chosen of one type.
        drop_above: A type that occurs more often is dropped.
        drop_closed_class: Whether to drop function words, such as "the" and "of".
        always: Types that are kept whatever the other fields say.
    """

    min_count: int = 1
    max_occurrences: int | None = None
    drop_above: int | None = None
    drop_closed_class: bool = False
    always: Sequence[str] = ()


def count_words(block: pa.Table) -> pa.Table:
    """Count the words of a block of sentences, as a table with the columns `word` and `count`."""
    counted = pc.value_counts(pc.list_flatten(block["words"]))
    return pa.table({"word": counted.field("values"), "count": counted.field("counts")})


def total_counts(counts: Iterable[pa.Table]) -> pa.Table:
    """Add up the blocks' tables of counts, and sort the result by word."""

    def add(table: pa.Table) -> pa.Table:
        summed = table.group_by("word").aggregate([("count", "sum")])
        return pa.table({"word": summed["word"], "count": summed["count_sum"]})

    return fold(counts, add).sort_by("word")


def closed_class_spellings() -> set[str]:
    """List each function word in lower case, with a capital, and in upper case."""
    return {spelling for word in _closed_class() for spelling in (word, word.capitalize(), word.upper())}


def _closed_class() -> list[str]:
    """List the function words in lower case, with either apostrophe."""
    return sorted({spelling for word in shipped_list("closed_class") for spelling in (word, word.replace("'", "’"))})


def eligible(vocabulary: pa.Table, rule: Rule) -> pa.Table:
    """Select the rows of a vocabulary whose words the rule keeps."""
    keep = pc.field("count") >= rule.min_count
    if rule.drop_above is not None:
        keep &= pc.field("count") <= rule.drop_above
    if rule.drop_closed_class:
        keep &= ~pc.utf8_lower(pc.field("word")).isin(_closed_class())
    if rule.always:
        keep |= pc.field("word").isin(list(rule.always))
    return vocabulary.filter(keep)


def candidates(block: pa.Table, words: pa.Array, cap: int | None, seed: int, first_position: int = 0) -> pa.Table:
    """Find a block's occurrences of `words` that could be among the `cap` that are chosen for each word.

    The result has the columns `type` (an index into `words`), `hash`, `sentence_id` and `position`. Words that come
    before `first_position` in their sentences are left out.
    """
    lists = block["words"].combine_chunks()
    types = pc.index_in(lists.flatten(), words).fill_null(-1).to_numpy()
    # These are indices into all the block's words, laid end to end.
    matches = np.flatnonzero(types >= 0)
    row = pc.list_parent_indices(lists).to_numpy()[matches]
    offsets = lists.offsets.to_numpy()
    position = matches - (offsets[row] - offsets[0])
    found = {
        "type": types[matches],
        "hash": occurrence_hashes(text_hashes(block["text"], seed)[row], position),
        "sentence_id": block["sentence_id"].to_numpy()[row],
        "position": position.astype(np.int32),
    }
    table = pa.table(found)
    if first_position:
        table = table.filter(position >= first_position)
    return _lowest_of_each_type(table, cap)


def choose(found: Iterable[pa.Table], words: pa.Array, cap: int | None) -> pa.Table:
    """Narrow the blocks' candidates to the chosen occurrences, and number those in corpus order.

    The result has the columns `token_id`, `sentence_id`, `position` and `word`.
    """
    chosen = fold(found, lambda table: _lowest_of_each_type(table, cap))
    chosen = chosen.sort_by([("sentence_id", "ascending"), ("position", "ascending")])
    return pa.table(
        {
            "token_id": np.arange(chosen.num_rows),
            "sentence_id": chosen["sentence_id"],
            "position": chosen["position"],
            "word": words.take(chosen["type"].combine_chunks()),
        }
    )


def _lowest_of_each_type(table: pa.Table, cap: int | None) -> pa.Table:
    """Keep the rows that `first_of_each` keeps, in any order, without sorting the whole table."""
    if cap is None or not table.num_rows:
        return table
    types = table["type"].to_numpy()
    # One number orders the rows by type, and then by the upper half of the hash. NumPy sorts those quickly.
    keys = (types.astype(np.uint64) << np.uint64(32)) | (table["hash"].to_numpy() >> np.uint64(32))
    counts = np.bincount(types)
    last_kept = np.cumsum(counts) - counts + np.minimum(counts, min(cap, table.num_rows)) - 1
    kept = keys <= np.sort(keys)[last_kept][types]
    # A type keeps too many rows where keys are equal, as in a repeated sentence. The whole order settles those.
    too_many = np.bincount(types[kept], minlength=len(counts)) > cap
    tied = kept & too_many[types]
    return pa.concat_tables([table.filter(kept & ~tied), first_of_each(table.filter(tied), cap)])


def first_of_each(table: pa.Table, cap: int | None, by: str = "type") -> pa.Table:
    """Keep the `cap` rows with the lowest `hash` for each value of the column `by`. No cap keeps all the rows."""
    if cap is None:
        return table
    table = table.sort_by([(name, "ascending") for name in (by, "hash", "sentence_id", "position")])
    types = table[by].combine_chunks().dictionary_encode().indices.to_numpy()
    rank_in_type = np.arange(len(types)) - np.searchsorted(types, types)
    return table.filter(rank_in_type < cap)

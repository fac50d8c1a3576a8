"""The word types of a run's sentences, and which of them the run clustered."""

from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.corpus import select
from lc_ray.corpus.units import PHRASE, SENTENCE
from lc_ray.run.stored import Stored


def count_run_words(stored: Stored) -> pa.Table:
    """Count each word type in a run's sentences, and each of its phrases."""
    blocks = (stored.folder.get_table(part.file, ["words"]) for part in stored["sentences"].parts)
    of_phrases = [stored.table("occurrences", "phrases")] if stored.unit == PHRASE else []
    return select.total_counts(chain(map(select.count_words, blocks), of_phrases))


def listed_words(stored: Stored, word_counts: pa.Table, choice: str) -> pa.Array:
    """List the word types that a value of --words singles out: for "selected" those to label, and else those not to.

    "selected" means the types that the run clustered. "similar" adds those that were too rare for the run or absent
    from it. Such types can't be listed, so that lists the types that the run left out for another reason.
    """
    selected = stored.table("occurrences", "vocabulary")["word"].combine_chunks()
    run_settings = stored.settings
    keeps_all = run_settings.keep_all or stored.unit == SENTENCE
    if choice == "all" or (choice == "similar" and keeps_all):
        return pa.array([], pa.string())
    if choice == "selected":
        return selected

    frequent_enough = word_counts.filter(pc.field("count") >= run_settings.min_count)
    left_out = set(frequent_enough["word"].to_pylist())
    if run_settings.drop_closed_class:
        left_out |= select.closed_class_spellings()
    left_out -= set(selected.to_pylist())
    return pa.array(sorted(left_out), pa.string())

"""The word types of a run's sentences, and which of them the run clustered."""

from dataclasses import dataclass
from itertools import chain
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.corpus import select
from lc_ray.corpus.units import PHRASE, SENTENCE
from lc_ray.run.stored import Stored


@dataclass(frozen=True)
class WordFilter:
    """The word types that a BCN labels: only `words`, or all except `words`."""

    words: pa.Array
    mode: Literal["only", "except"]


def count_run_words(stored: Stored) -> pa.Table:
    """Count each word type in a run's sentences, and each of its phrases."""
    blocks = (stored.folder.get_table(part.file, ["words"]) for part in stored["sentences"].parts)
    of_phrases = [stored.table("occurrences", "phrases")] if stored.unit == PHRASE else []
    return select.total_counts(chain(map(select.count_words, blocks), of_phrases))


def word_filter(stored: Stored, word_counts: pa.Table, choice: str) -> WordFilter:
    """Work out which word types to label, where `choice` is the setting --words.

    "selected" means the types that the run clustered. "similar" adds those that were too rare for the run or absent
    from it. Such types can't be listed, so that filter lists the types that the run left out for another reason.
    """
    selected = stored.table("occurrences", "vocabulary")["word"].combine_chunks()
    run_settings = stored.settings
    keeps_all = run_settings.keep_all or stored.unit == SENTENCE
    if choice == "all" or (choice == "similar" and keeps_all):
        return WordFilter(pa.array([], pa.string()), mode="except")
    if choice == "selected":
        return WordFilter(selected, mode="only")

    frequent_enough = word_counts.filter(pc.field("count") >= run_settings.min_count)
    left_out = set(frequent_enough["word"].to_pylist())
    if run_settings.drop_closed_class:
        left_out |= select.closed_class_spellings()
    left_out -= set(selected.to_pylist())
    return WordFilter(pa.array(sorted(left_out), pa.string()), mode="except")

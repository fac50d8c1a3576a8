"""Collocations: runs of two or three words that stand together far more often than chance would have them.

The score is normalised pointwise mutual information, log(p(xy) / (p(x) p(y))) / -log p(xy). It is 0 for parts that
meet only by chance, and 1 for parts that never occur apart.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.corpus.spans import Spans
from lc_ray.corpus.text import shipped_list

FEWEST_OCCURRENCES = 3
LEAST_SCORE = 0.5


def joinable_words(word_counts: pa.Table) -> pa.Array:
    """Select the words that a collocation may hold: those that are frequent enough, and have a letter and no space."""
    has_letter = pc.match_substring_regex(pc.field("word"), r"^\S*\pL\S*$")
    return word_counts.filter(has_letter & (pc.field("count") >= FEWEST_OCCURRENCES))["word"].combine_chunks()


def count_runs(block: pa.Table, joinable: pa.Array) -> pa.Table:
    """Count a block's runs of two and of three `joinable` words, as a table with the columns `word` and `count`."""
    sentences = block["words"].combine_chunks()
    is_joinable = pc.is_in(sentences.flatten(), joinable).to_numpy(zero_copy_only=False)
    sentence = pc.list_parent_indices(sentences).to_numpy()
    offsets = sentences.offsets.to_numpy()
    position = np.arange(len(sentence)) - (offsets[sentence] - offsets[0])
    begins_pair = is_joinable[:-1] & is_joinable[1:] & (sentence[:-1] == sentence[1:])
    begins_triple = begins_pair[:-1] & begins_pair[1:]
    texts = []
    for length, begins in ((2, begins_pair), (3, begins_triple)):
        first = np.flatnonzero(begins)
        texts.append(Spans(sentence[first], position[first], np.full(len(first), length)).texts(sentences))
    counted = pc.value_counts(pa.concat_arrays(texts))
    return pa.table({"word": counted.field("values"), "count": counted.field("counts")})


def collocations(word_counts: pa.Table, run_counts: pa.Table) -> list[str]:
    """List the runs whose score is high enough wherever they are cut in two.

    A run that begins or ends with an English function word is left out: `Bank of England` is kept, and not `Bank of`.
    """
    total = pc.sum(word_counts["count"]).as_py()
    is_frequent = pc.field("count") >= FEWEST_OCCURRENCES
    word_count = _as_dictionary(word_counts.filter(is_frequent))
    run_count = _as_dictionary(run_counts.filter(is_frequent))
    # The parts of a frequent run are at least as frequent, so all of them are here.
    count_of = word_count | run_count
    function_words = set(shipped_list("closed_class"))

    def score(words: list[str], cut: int) -> float:
        together = count_of[" ".join(words)] / total
        by_chance = count_of[" ".join(words[:cut])] / total * count_of[" ".join(words[cut:])] / total
        return np.log(together / by_chance) / -np.log(together)

    found = []
    for run in run_count:
        words = run.split(" ")
        if words[0].lower() in function_words or words[-1].lower() in function_words:
            continue
        if all(score(words, cut) >= LEAST_SCORE for cut in range(1, len(words))):
            found.append(run)
    return found


def _as_dictionary(counts: pa.Table) -> dict[str, int]:
    return dict(zip(counts["word"].to_pylist(), counts["count"].to_pylist(), strict=True))

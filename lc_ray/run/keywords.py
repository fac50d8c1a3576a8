"""The words that set each concept of sentences apart. They stand in for its members, which are too long to list."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MOST_KEYWORDS = 60


def ranked_keywords(tokens: pa.Table) -> pa.Table:
    """Rank each concept's words by how much commoner they are in its sentences than in all.

    `tokens` has each sentence's `concept`, and its words joined by spaces as `word`. The result has `concept`, `word`,
    and the `count` of the concept's sentences that hold the word. It is sorted by concept, and the best word is first.
    """
    word_lists = pc.split_pattern(tokens["word"], " ").combine_chunks()
    in_sentences = pa.table({"row": pc.list_parent_indices(word_lists), "word": word_lists.flatten()})
    distinct = in_sentences.group_by(["row", "word"]).aggregate([])
    pairs = pa.table({"concept": tokens["concept"].take(distinct["row"]), "word": distinct["word"]})
    counted = pairs.group_by(["concept", "word"]).aggregate([([], "count_all")]).rename_columns({"count_all": "count"})

    count = counted["count"].to_numpy()
    word_number = counted["word"].combine_chunks().dictionary_encode().indices.to_numpy()
    share_of_all = np.bincount(word_number, count)[word_number] / len(tokens)
    sizes = np.bincount(tokens["concept"].to_numpy())
    share_of_concept = count / sizes[counted["concept"].to_numpy()]
    # Less one, a word of a single sentence scores nothing, however rare it is elsewhere.
    score = (count - 1) * np.log(share_of_concept / share_of_all)
    has_letter = pc.match_substring_regex(counted["word"], r"\pL")

    scored = counted.append_column("has_letter", has_letter).append_column("score", [score])
    best_first = [(name, "descending") for name in ("has_letter", "score", "count")]
    ranked = scored.sort_by([("concept", "ascending"), *best_first, ("word", "ascending")])
    concept = ranked["concept"].to_numpy()
    rank = np.arange(len(concept)) - np.searchsorted(concept, concept)
    return ranked.filter(rank < MOST_KEYWORDS).select(["concept", "word", "count"])

"""Which concepts several languages share, and which belong to one."""

import numpy as np

from lc_ray.align.counts import cross

SHARED = "shared"
SINGLE = "single"
MIXED = "mixed"
# A language is well represented in a concept if its share there is this much of its share of all the occurrences.
# With two languages of equal size, that is 30% of the concept.
WELL_REPRESENTED = 0.6


def language_counts(concept: np.ndarray, language: np.ndarray, k: int, languages: int) -> np.ndarray:
    """Count the occurrences of each concept in each language, as an array of (k, languages)."""
    return cross(concept, language, (k, languages)).toarray()


def kinds_of_concepts(counts: np.ndarray, threshold: float) -> np.ndarray:
    """Call each concept single, shared or mixed, given its `language_counts`.

    It is single if one language has the share `threshold` of its occurrences. Otherwise it is shared if at least two
    languages are well represented, and mixed if they aren't.
    """
    sizes = counts.sum(1, keepdims=True)
    shares = counts / np.maximum(sizes, 1)
    overall = counts.sum(0) / max(counts.sum(), 1)
    # The margin keeps a share of exactly 30% from failing by rounding.
    is_represented = (counts > 0) & (shares >= WELL_REPRESENTED * overall - 1e-12)
    kinds = np.where(is_represented.sum(1) >= 2, SHARED, MIXED)
    return np.where(shares.max(1) >= threshold, SINGLE, kinds)


def in_one_language(word_type: np.ndarray, language: np.ndarray, languages: int) -> np.ndarray:
    """Mark the occurrences of words that only one language has. Numbers, names and punctuation are often in several."""
    table = cross(word_type, language, (int(word_type.max()) + 1, languages))
    table.sum_duplicates()
    return (np.diff(table.indptr) == 1)[word_type]

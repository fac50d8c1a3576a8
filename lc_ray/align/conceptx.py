"""Where ConceptX, the code of the first paper's authors, counts aligned concepts otherwise than their paper says.

`--rules conceptx` follows it in these three things.
"""

import math
from dataclasses import replace

import numpy as np
import pyarrow as pa

from lc_ray.align.alignment import Concepts
from lc_ray.align.counts import Tagged, membership

MOST_UNTAGGED = 0.4


def just_above(threshold: float) -> float:
    """Return the least share that is more than the threshold. In ConceptX, exactly 90% is not enough."""
    return math.nextafter(threshold, math.inf)


def among_tagged(concepts: Concepts, tagged: Tagged) -> Concepts:
    """Leave the words that a lexicon lacks out of each concept's size. A concept with too many of them can't align."""
    combination_has_tags = np.diff(tagged.holds.indptr) > 0
    sizes = concepts.count(tagged) @ combination_has_tags.astype(np.int64)
    has_enough = (concepts.sizes - sizes) / np.maximum(concepts.sizes, 1) <= MOST_UNTAGGED
    return replace(concepts, sizes=np.maximum(sizes, 1), varied=concepts.varied & has_enough)


def with_casing(types: np.ndarray, words: pa.Array) -> Tagged:
    """Tag the occurrences with ConceptX's only tag of casing. `types` gives each occurrence's place in `words`.

    A word has the tag if it is all letters, and neither all in lower case nor all in upper case.
    """
    is_title = (word.isalpha() and not word.islower() and not word.isupper() for word in words.to_pylist())
    return Tagged(types, *membership(["title"] if flag else [] for flag in is_title))

"""The chance level of a tag set whose tags belong to whole sentences.

All the words of a sentence share its label, and a concept may hold many words of few sentences. Shuffling single
occurrences would break that tie, and so make chance look too low. Here the concepts stay as they are, and the labels
are dealt out again among the sentences.
"""

from dataclasses import replace

import numpy as np

from lc_ray.align.counts import ShuffleStart, Tagged, shuffled


def with_sentences_shuffled(tagged: Tagged, begins_sentence: np.ndarray, start: ShuffleStart) -> Tagged:
    """Give each sentence's occurrences the tags of another sentence. `begins_sentence` marks each one's first."""
    firsts = np.flatnonzero(begins_sentence)
    by_sentence = shuffled(tagged.combination[firsts], start)
    return replace(tagged, combination=np.repeat(by_sentence, np.diff(firsts, append=len(begins_sentence))))

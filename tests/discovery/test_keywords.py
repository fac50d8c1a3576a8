"""The words that stand for a group of sentences."""

import numpy as np
import pyarrow as pa

from lc_ray.run.keywords import Keywords


def test_a_topic_outranks_a_word_that_half_of_the_corpus_has():
    of_group = [f"link otter a{n}" for n in range(5)] + [f"link b{n}" for n in range(15)]
    others = [f"{'link' if n < 180 else 'plain'} c{n}" for n in range(380)]
    keywords = Keywords(pa.array(of_group + others), np.ones(400, int))
    assert keywords.of(np.arange(20), np.ones(20, int))[:2] == [("otter", 5), ("link", 20)]

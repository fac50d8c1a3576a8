"""Finding many sentences' words at once, against finding each sentence's alone."""

import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from lc_ray.corpus.written import text_with_spans, texts_with_spans

TEXT = st.text("ab \n\x01é😀\u3000", max_size=8)
SPLIT = TEXT.flatmap(lambda text: st.tuples(st.just(text), st.sampled_from([text.split(), list(text), [text]])))


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(SPLIT | st.tuples(TEXT, st.lists(TEXT, max_size=3)), min_size=1, max_size=5))
def test_the_spans_of_many_sentences_are_those_of_each(rows):
    expected = [text_with_spans({"text": text}, words) for text, words in rows]
    words = pa.array([["sliced off"], *(words for _, words in rows)], pa.list_(pa.string()))[1:]
    texts, spans, respaced = texts_with_spans(pa.table({"text": [text for text, _ in rows]}), words)
    assert texts == [text for text, _, _ in expected]
    assert spans.tolist() == [list(span) for _, found, _ in expected for span in found]
    assert respaced == sum(is_respaced for *_, is_respaced in expected)

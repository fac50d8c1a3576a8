"""Jobs that are planned from a stream of occurrences, against a plain loop."""

import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from lc_ray.run.records import Gap, Result
from lc_ray.stages.shards import _jobs


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.lists(st.integers(0, 4), min_size=1, max_size=30).filter(any), st.integers(1, 9), st.integers(1, 4), st.data()
)
def test_jobs_cover_the_gaps_however_the_occurrences_are_batched(per_sentence, batch_rows, size, data):
    sentence_id = np.repeat(np.arange(len(per_sentence)), per_sentence)
    table = pa.table({"sentence_id": sentence_id, "position": np.arange(len(sentence_id))})
    edges = sorted(data.draw(st.sets(st.integers(0, len(table)), min_size=2)))
    gaps = [Gap(start, stop, []) for start, stop in zip(edges[::2], edges[1::2], strict=False)]
    expected = []
    for gap in gaps:
        ids = sorted(set(sentence_id[gap.start : gap.stop]))
        for first in range(0, len(ids), size):
            expected.append(
                [row for row in range(gap.start, gap.stop) if sentence_id[row] in ids[first : first + size]]
            )
    jobs = list(_jobs({}, Result("", "", (), {}, {}), gaps, table.to_batches(batch_rows), size))
    assert [list(range(job.start, job.stop)) for job in jobs] == [job.position.tolist() for job in jobs] == expected
    assert all((job.sentence_ids[job.sentence] == sentence_id[job.start : job.stop]).all() for job in jobs)

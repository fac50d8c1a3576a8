"""`lc-ray bench pipeline`: the whole job at one layer, beside the usual way to its clusters."""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lc_ray.bench.harness import OK, Caps, Row, measure
from lc_ray.bench.record import Record
from lc_ray.run.reading import open_run
from lc_ray.run.status import status


def bench_pipeline(
    output: str, corpus: str, sizes: Sequence[int], device: str, caps: Caps, **settings: Any
) -> dict[str, Any]:
    """Time the whole job and the usual way at each size, with imports and loading. `settings` go to `discover`."""
    from lc_ray.encode.model import find

    layer = find(settings["model"]).depth
    data = f"{Path(corpus).name}; {settings['model']}, layer {layer}"
    record = Record("pipeline", output, caps, device, "sentences", data)
    for n in sorted(sizes):
        with tempfile.TemporaryDirectory(prefix="lc-ray-") as run:
            ours = measure(whole_job, caps, corpus=corpus, run=run, sample=n, layers=[layer], device=device, **settings)
            size = ours.get("sentences", n)
            record.add("lc-ray, corpus to report", size, ours)
            peer = measure(usual_way, caps, run=run, device=device) if ours["status"] == OK else {"status": "not run"}
            record.add("one at a time, then SciPy", size, peer)
    return record.finish()


def whole_job(corpus: str, run: str, **settings: Any) -> Row:
    """Time `discover`, from the corpus to the report."""
    began = time.perf_counter()
    from lc_ray.discovery.discover import discover

    discover(corpus, run, progress=False, **settings)
    seconds = time.perf_counter() - began
    summary = status(run)
    stages = {name: stage["seconds"] for name, stage in summary["stages"].items()}
    return {"seconds": seconds, "stages": stages, **summary["counts"]}


def usual_way(run: str, device: str) -> Row:
    """Time one sentence at a time followed by SciPy's Ward.

    This peer gets the run's split sentences and its selection for free, and neither tags, aligns nor reports.
    """
    ours = open_run(run)
    (layer,) = ours.layers
    tokens = ours.tokens()
    sentences = ours.sentences()["words"].to_pylist()
    concepts = ours.concepts(layer)
    sentence_ids, first = np.unique(tokens["sentence_id"].to_numpy(), return_index=True)
    positions = np.split(tokens["position"].to_numpy(), first[1:])

    began = time.perf_counter()
    from scipy.cluster.hierarchy import fcluster, linkage
    from sklearn.metrics import adjusted_rand_score

    from lc_ray.bench.plain import Plain

    plain = Plain.load(ours.settings["model"], "float32", device)
    vectors = []
    for sentence_id, chosen in zip(sentence_ids, positions, strict=True):
        vectors.append(plain.one_sentence(sentences[sentence_id], layer)[chosen])
    x = np.concatenate(vectors)
    labels = fcluster(linkage(x, "ward"), concepts.max() + 1, "maxclust")
    return {"seconds": time.perf_counter() - began, "agreement": adjusted_rand_score(concepts, labels)}

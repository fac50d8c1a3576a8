"""Which concepts two models share, and which are particular to one."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from lc_ray.align.overlap import best_matches
from lc_ray.comparison.settings import CompareSettings
from lc_ray.devices import clustering_device, local_device
from lc_ray.discovery.clustering import load_layer
from lc_ray.discovery.clustering_plan import SHARDED
from lc_ray.encode.spec import IMPORTED
from lc_ray.progress import Reporter
from lc_ray.run.reading import Run
from lc_ray.run.stage import Stage
from lc_ray.run.stored import Stored
from lc_ray.run.tables import read_table
from lc_ray.store.folder import Folder

STABILITY = Stage("stability", version=1)
Row = dict[str, Any]
VERDICTS = ("shared", "particular", "unstable")


@dataclass
class Side:
    """One of the runs compared."""

    name: str
    stored: Stored
    run: Run


def common_occurrences(a: Side, b: Side) -> tuple[np.ndarray, np.ndarray] | None:
    """The token ids, in each, of the occurrences that both have. None if their sentences differ."""
    if not _same_sentences(a, b):
        return None
    ours, theirs = (
        t["sentence_id"].to_numpy() << 31 | t["position"].to_numpy() for t in (a.run.tokens(), b.run.tokens())
    )
    _, in_a, in_b = np.intersect1d(ours, theirs, assume_unique=True, return_indices=True)
    return in_a, in_b


def _same_sentences(a: Side, b: Side) -> bool:
    """By their words, since an import has those and not the text as it was written."""
    if a.stored["sentences"].digest == b.stored["sentences"].digest:
        return True
    ours, theirs = (read_table(side.stored.folder, side.stored["sentences"].parts, ["words"]) for side in (a, b))
    return bool(ours.equals(theirs))


def paired_layers(a: Side, b: Side) -> list[tuple[int, int]]:
    """Layers at the same share of each model's depth, to the nearest layer of the deeper one."""
    depth_a, depth_b = (side.stored.model.depth for side in (a, b))
    if any(side.stored.model.origin == IMPORTED for side in (a, b)):  # its depth isn't known
        return [(n, n) for n in a.run.layers if n in b.run.layers]
    if depth_a > depth_b:
        return [(ours, theirs) for theirs, ours in paired_layers(b, a)]
    return [(n, m) for n in a.run.layers if (m := round(n * depth_b / depth_a)) in b.run.layers]


class Matcher:
    """Scores from resampling are kept in the comparison's folder. The runs are only read."""

    def __init__(self, folder: Folder, settings: CompareSettings, reporter: Reporter) -> None:
        self._folder, self._settings, self._reporter = folder, settings, reporter

    def concepts(self, a: Side, b: Side, layers: tuple[int, int], rows: tuple[np.ndarray, np.ndarray]) -> Iterator[Row]:
        """A row for each of `a`'s concepts, with its best match in `b`."""
        ours, theirs = a.run.summary(layers[0]).to_pylist(), b.run.summary(layers[1])["name"].to_pylist()
        labels = a.run.concepts(layers[0])[rows[0]], b.run.concepts(layers[1])[rows[1]]
        stability, again = self._resampled(a, layers[0])
        for concept, match, overlap in zip(ours, *best_matches(*labels, len(ours)), strict=True):
            score = stability[concept["concept"]]
            yield {
                "run": a.name,
                "layer": layers[0],
                "concept": concept["concept"],
                "name": concept["name"],
                "size": concept["size"],
                "stability": None if np.isnan(score) else round(float(score), 4),
                "other_run": b.name,
                "other_layer": layers[1],
                "match": None if match < 0 else int(match),
                "match_name": None if match < 0 else theirs[match],
                "overlap": round(float(overlap), 4),
                "verdict": self._verdict(overlap if match >= 0 else np.nan, score),
                "verdict_against_itself": self._verdict(again[concept["concept"]], score),
            }

    def _verdict(self, overlap: float, stability: float) -> str:
        """An overlap of NaN means that none of the concept's occurrences was there to compare."""
        if overlap >= self._settings.overlap:
            return "shared"
        return "particular" if stability >= self._settings.stable and not np.isnan(overlap) else "unstable"

    def _resampled(self, side: Side, layer: int) -> tuple[np.ndarray, np.ndarray]:
        """Each concept's stability, and its overlap with one more subsample, which had no part in that score."""
        own, used = side.run.summary(layer)["stability"], side.run.settings
        if not side.stored.find(f"vectors/{layer}"):  # imported clusters alone can't be resampled
            return np.full(len(own), np.nan), np.full(len(own), np.nan)
        scored = bool(used["stability"])
        seed = used["seed"] if scored else self._settings.seed
        stability = own.to_numpy() if scored else self._score(side, layer, self._settings.stability, seed)
        return stability, self._score(side, layer, 1, (seed + 1 + self._settings.seed) % 2**63)

    def _score(self, side: Side, layer: int, rounds: int, seed: int) -> np.ndarray:
        stored, used = side.stored, side.run.settings
        backend = stored.state.resolved.backend
        how = {"method": used["method"], "backend": "torch" if backend == SHARDED else backend, "seed": seed}
        inputs = {"vectors": stored.vectors(layer).digest, "concepts": stored[f"concepts/{layer}"].digest}
        slot = STABILITY.slot(self._folder, self._settings, **inputs, **how, rounds=rounds, normalize=used["normalize"])
        if not (result := slot.finished()):
            from lc_ray.cluster.stability import stability

            device = clustering_device(local_device(self._settings.device))
            rescaler = "cpu" if backend == "sklearn" else device
            x = load_layer(stored.folder, stored[f"vectors/{layer}"], used["normalize"], rescaler)
            with self._reporter.task(f"Resampling {side.name}, layer {layer}", rounds, "subsamples") as advance:
                scores = stability(x, side.run.concepts(layer), rounds=rounds, **how, device=device, progress=advance)
            result = slot.publish(tables={"stability": pa.table({"stability": scores})})
        return self._folder.get_table(result.tables["stability"])["stability"].to_numpy()

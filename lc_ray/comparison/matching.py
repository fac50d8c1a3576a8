"""Which concepts two models share, and which are particular to one."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from lc_ray.align.overlap import best_matches
from lc_ray.comparison.settings import CompareSettings
from lc_ray.corpus.spans import packed_places
from lc_ray.corpus.units import SENTENCE
from lc_ray.devices import clustering_device, local_device
from lc_ray.discovery.clustering import load_layer
from lc_ray.discovery.clustering_plan import SHARDED
from lc_ray.discovery.resamples import keeping_trees
from lc_ray.encode.spec import IMPORTED
from lc_ray.progress import Reporter
from lc_ray.run.catalogue import STABILITY
from lc_ray.run.reading import Run
from lc_ray.run.stored import Stored
from lc_ray.run.tables import read_table
from lc_ray.store.folder import Folder

Row = dict[str, Any]
VERDICTS = ("shared", "particular", "unstable")


@dataclass
class Side:
    """One of the runs compared."""

    name: str
    stored: Stored
    run: Run


def common_occurrences(a: Side, b: Side) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the token_ids, in each run, of the occurrences that both have, or None if their sentences differ."""
    # A sentence of one word has the place of that word, but another vector.
    if (a.stored.unit == SENTENCE) != (b.stored.unit == SENTENCE) or not _same_sentences(a, b):
        return None
    _, in_a, in_b = np.intersect1d(_places(a), _places(b), assume_unique=True, return_indices=True)
    return in_a, in_b


def _places(side: Side) -> np.ndarray:
    return packed_places(side.run.tokens())


def _same_sentences(a: Side, b: Side) -> bool:
    """Compare two runs' sentences by their words, since an import lacks the text as it was written."""
    if a.stored["sentences"].digest == b.stored["sentences"].digest:
        return True
    ours, theirs = (read_table(side.stored.folder, side.stored["sentences"].parts, ["words"]) for side in (a, b))
    return bool(ours.equals(theirs))


def paired_layers(a: Side, b: Side) -> list[tuple[int, int]]:
    """Pair the layers that lie at the same share of each model's depth, to the nearest layer of the deeper model."""
    if IMPORTED in (a.stored.model.origin, b.stored.model.origin):  # an imported model's depth isn't known
        return [(layer, layer) for layer in a.run.layers if layer in b.run.layers]
    depth_a = a.stored.model.depth
    depth_b = b.stored.model.depth
    if depth_a > depth_b:
        return [(in_a, in_b) for in_b, in_a in paired_layers(b, a)]
    pairs = [(layer, round(layer * depth_b / depth_a)) for layer in a.run.layers]
    return [(in_a, in_b) for in_a, in_b in pairs if in_b in b.run.layers]


class Matcher:
    """Matches concepts between runs. It keeps its scores from resampling in the comparison's folder."""

    def __init__(self, folder: Folder, settings: CompareSettings, reporter: Reporter) -> None:
        self._folder = folder
        self._settings = settings
        self._reporter = reporter

    def concepts(self, a: Side, b: Side, layers: tuple[int, int], rows: tuple[np.ndarray, np.ndarray]) -> Iterator[Row]:
        """Yield a row for each of `a`'s concepts, with its best match in `b`.

        `layers` and `rows` give, for `a` and for `b`, the layer and the token_ids of the occurrences that both have.
        """
        ours = a.run.summary(layers[0]).to_pylist()
        theirs = b.run.summary(layers[1]).select(["name", "tags", "unions"]).to_pylist()
        labels = a.run.concepts(layers[0])[rows[0]], b.run.concepts(layers[1])[rows[1]]
        stability, against_itself = self._resampled(a, layers[0])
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
                "match_name": None if match < 0 else theirs[match]["name"],
                "overlap": round(float(overlap), 4),
                "verdict": self._verdict(overlap if match >= 0 else np.nan, score),
                "verdict_against_itself": self._verdict(against_itself[concept["concept"]], score),
                "tags": concept["tags"] or concept["unions"],
                "match_tags": [] if match < 0 else theirs[match]["tags"] or theirs[match]["unions"],
            }

    def _verdict(self, overlap: float, stability: float) -> str:
        """Judge a concept. An overlap of NaN means that none of its occurrences was there to compare."""
        if overlap >= self._settings.overlap:
            return "shared"
        return "particular" if stability >= self._settings.stable and not np.isnan(overlap) else "unstable"

    def _resampled(self, side: Side, layer: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each concept's stability, and its overlap with one more subsample, which had no part in that score."""
        stored_scores = side.run.summary(layer)["stability"]
        if not side.stored.find(f"vectors/{layer}"):  # imported clusters alone can't be resampled
            unknown = np.full(len(stored_scores), np.nan)
            return unknown, unknown
        if side.stored.settings.stability:
            seed = side.stored.settings.seed
            stability = stored_scores.to_numpy()
        else:
            seed = self._settings.seed
            stability = self._score(side, layer, self._settings.stability, seed)
        fresh_seed = (seed + 1 + self._settings.seed) % 2**63
        return stability, self._score(side, layer, 1, fresh_seed)

    def _score(self, side: Side, layer: int, rounds: int, seed: int) -> np.ndarray:
        """Score a layer's concepts over `rounds` subsamples, unless an earlier comparison has done so."""
        stored = side.stored
        run_settings = side.stored.settings
        backend = stored.state.resolved.backend
        options: dict[str, Any] = {
            "method": run_settings.method,
            "backend": "torch" if backend == SHARDED else backend,
            "seed": seed,
        }
        inputs = {"vectors": stored.vectors(layer).digest, "concepts": stored[f"concepts/{layer}"].digest}
        normalize = stored.normalize(layer)
        slot = STABILITY.slot(self._folder, self._settings, **inputs, **options, rounds=rounds, normalize=normalize)
        result = slot.finished()
        if result is None:
            from lc_ray.cluster.stability import resampled_overlap

            device = clustering_device(local_device(self._settings.device))
            rescaler = "cpu" if backend == "sklearn" else device
            load = partial(load_layer, stored.folder, stored[f"vectors/{layer}"], normalize, rescaler)
            again = keeping_trees(
                self._folder, [inputs["vectors"], normalize], load, options["method"], options["backend"], device
            )
            with self._reporter.task(f"Resampling {side.name}, layer {layer}", rounds, "subsamples") as advance:
                scores = resampled_overlap(side.run.concepts(layer), again, rounds, seed, advance)
            result = slot.publish(tables={"stability": pa.table({"stability": scores})})
        return self._folder.get_table(result.tables["stability"])["stability"].to_numpy()

"""A point-of-view study, opened for reading."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from lc_ray.run import tables
from lc_ray.run.resolved import SharedResolved
from lc_ray.run.stored import StoredPass

SPLITS = ("train", "eval", "test")
SCORES = pa.schema(
    {"layer": pa.int32(), "probe": pa.string(), "target": pa.string(), "split": pa.string()}
    | {"score": pa.float64(), "control": pa.float64()}
)


@dataclass
class StudyResolved(SharedResolved):
    """What a pass of `lc-ray pov` resolves. Each is kept so that a rerun needn't load what it came from."""

    KIND = "pov"

    synsets: dict[str, tuple[str, ...]] | None = None  # WordNet's keys for each synset mask
    can_mask: str | None = None  # the revision of the model that was seen to have a mask token
    tags: str | None = None  # where the pos probe's tags come from: a column, or "nltk"
    backend: str | None = None  # the library that found the principal components


class Study:
    """What `pov` returns. Row i of every table but the scores is instance i."""

    def __init__(self, stored: StoredPass[StudyResolved]) -> None:
        self._stored, self.path, self.layers = stored, stored.folder.url, stored.layers
        self.settings: dict[str, Any] = dict(stored.state.settings)
        self.notes = list(stored.state.notes)

    def __repr__(self) -> str:
        return f"<lc_ray study {self.path!r}: {', '.join(self.settings['mask'])}, layers {self.layers}>"

    def instances(self) -> pa.Table:
        """source, line, mask, words (with the target as one), position, offset, tags, split."""
        return tables.read_table(self._stored.folder, self._stored["instances"].parts)

    def vectors(self, layer: int) -> np.ndarray:
        return tables.read_vectors(self._stored.folder, self._stored[f"vectors/{layer}"].parts, np.float32)

    def features(self, layer: int) -> pa.Table:
        """pc1, pc2, and the clusters k2, k5 and best."""
        return self._stored.table(f"structure/{layer}", "features")

    def silhouettes(self, layer: int) -> dict[int, float]:
        return {int(k): value for k, value in self._stored[f"structure/{layer}"].info["silhouettes"].items()}

    def scores(self) -> pa.Table:
        """layer, probe, target, split, score, and control: the same probe's score on shuffled targets."""
        rows = []
        for name in self._stored.state.under("probes"):
            (layer, probe, target), info = name.split("/"), self._stored[f"probes/{name}"].info
            about = {"layer": int(layer), "probe": probe, "target": target}
            rows += [about | {"split": s, "score": info["real"][s], "control": info["control"][s]} for s in SPLITS[1:]]
        return pa.Table.from_pylist(rows, SCORES)

    def summary(self) -> dict[str, Any]:
        stored = self._stored
        cleaned = stored.find("cleaned")
        return {
            "run": self.path,
            "model": self.settings["model"],
            **{name: stored["instances"].info[name] for name in ("instances", "by_mask")},
            "cleaning": cleaned and cleaned.info["steps"],
            "best_k": {layer: stored[f"structure/{layer}"].info["best_k"] for layer in self.layers},
            "scores": self.scores().to_pylist(),
            "computed": stored.state.computed,
            "seconds": stored.state.timings,
            "report": stored.folder.shown("report.html"),
            "notes": self.notes,
        }

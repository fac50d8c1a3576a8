"""A point-of-view study, opened for reading."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.arguments import checking_methods
from lc_ray.point_of_view.findings import Separation, about_clusters, about_probes, about_targets, separation
from lc_ray.point_of_view.settings import PovSettings
from lc_ray.run import tables
from lc_ray.run.catalogue import CLEANED, INSTANCES, PROBES, STRUCTURE
from lc_ray.run.records import Result
from lc_ray.run.resolved import SharedResolved
from lc_ray.run.stored import StoredPass
from lc_ray.store.folder import Folder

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


def settings_of(stored: StoredPass[StudyResolved]) -> PovSettings:
    """Read the settings that a study was made with."""
    return PovSettings.of_record(stored.state.settings)


def count_tested(folder: Folder, instances: Result) -> int:
    """Count the instances of the test split."""
    return tables.read_table(folder, instances.parts, ["split"])["split"].to_pylist().count("test")


def target_numbers(stored: StoredPass[StudyResolved]) -> np.ndarray:
    """Give each instance's target, as its place among the study's masks."""
    masks = tables.read_table(stored.folder, stored["instances"].parts, ["mask"])["mask"]
    return pc.index_in(masks, pa.array(list(INSTANCES.facts(stored["instances"]).by_mask))).to_numpy()


def separations(stored: StoredPass[StudyResolved], layer: int) -> dict[str, Separation]:
    """Measure how far a layer's clusters separate the targets, at k = 2, k = 5 and any other best k."""
    features = stored.table(f"structure/{layer}", "features")
    targets = target_numbers(stored)
    names = ["k2", "k5"] if STRUCTURE.facts(stored[f"structure/{layer}"]).best_k in (2, 5) else ["k2", "k5", "best"]
    return {name: separation(features[name].to_numpy(), targets) for name in names}


@checking_methods
class Study:
    """A finished point-of-view study, as `pov` returns it. Row i of every table but the scores is instance i.

    Attributes:
        path: The study's folder.
        layers: The layers that were studied.
        settings: The settings that it was made with.
        notes: Warnings, and counts of whatever was sampled or left out.
    """

    def __init__(self, stored: StoredPass[StudyResolved]) -> None:
        self._stored = stored
        self.path = stored.folder.url
        self.layers = stored.layers
        self.settings: dict[str, Any] = dict(stored.state.settings)
        self.notes = list(stored.state.notes)

    def __repr__(self) -> str:
        return f"<lc_ray study {self.path!r}: {', '.join(settings_of(self._stored).mask)}, layers {self.layers}>"

    def instances(self) -> pa.Table:
        """Read the instances.

        Returns:
            A table of `source`, `line`, `mask`, `words` (with the target as one word), the target's `position` among
                them, its `offset` from 0 at the text's start to 1 at its end, `tags` and `split`.

        Examples:
            >>> study.instances()["mask"][0].as_py()
            'word:the'
        """
        return tables.read_table(self._stored.folder, self._stored["instances"].parts)

    def vectors(self, layer: int) -> np.ndarray:
        """Read the vector at each instance's target.

        Args:
            layer: One of `layers`.

        Returns:
            A float32 array of (instances, width).

        Raises:
            MissingPartError: If the layer wasn't studied.

        Examples:
            >>> len(study.vectors(12)) == len(study.instances())
            True
        """
        return tables.read_vectors(self._stored.folder, self._stored[f"vectors/{layer}"].parts, np.float32)

    def features(self, layer: int) -> pa.Table:
        """Read what the probes predict.

        Args:
            layer: One of `layers`.

        Returns:
            A table of the two principal components, and each instance's cluster at k = 2, k = 5 and the best k.

        Raises:
            MissingPartError: If the layer wasn't studied.

        Examples:
            >>> study.features(12).column_names
            ['pc1', 'pc2', 'k2', 'k5', 'best']
        """
        return self._stored.table(f"structure/{layer}", "features")

    def silhouettes(self, layer: int) -> dict[int, float]:
        """Read how well the clusters are separated at each k that was tried.

        Args:
            layer: One of `layers`.

        Returns:
            The mean silhouette, from -1 to 1, by k.

        Raises:
            MissingPartError: If the layer wasn't studied.

        Examples:
            >>> min(study.silhouettes(12))
            2
        """
        return {int(k): value for k, value in STRUCTURE.facts(self._stored[f"structure/{layer}"]).silhouettes.items()}

    def scores(self) -> pa.Table:
        """Read the probes' scores: macro-F1 for clusters, and R² for components.

        Returns:
            A table of `layer`, `probe`, `target`, `split`, `score`, and `control`, which is the same probe's score on
            shuffled targets.

        Examples:
            >>> study.scores()["split"].unique().to_pylist()
            ['eval', 'test']
        """
        rows = []
        for name in self._stored.state.under("probes"):
            layer, probe, target = name.split("/")
            scores = PROBES.facts(self._stored[f"probes/{name}"])
            for split in ("eval", "test"):
                about = {"layer": int(layer), "probe": probe, "target": target, "split": split}
                rows.append(about | {"score": scores.real[split], "control": scores.control[split]})
        return pa.Table.from_pylist(rows, SCORES)

    def findings(self, layer: int) -> list[str]:
        """Say what the study found in a layer, as its report does.

        Args:
            layer: One of `layers`.

        Returns:
            Sentences on how distinct the clusters are, whether they separate several targets, and what predicts them.

        Raises:
            MissingPartError: If the layer wasn't studied.

        Examples:
            >>> study.findings(12)[0].startswith("The vectors divide best into 2 clusters")
            True
        """
        stored = self._stored
        sentences = [about_clusters(STRUCTURE.facts(stored[f"structure/{layer}"]), settings_of(stored).max_k)]
        if len(INSTANCES.facts(stored["instances"]).by_mask) > 1:
            sentences.append(about_targets(separations(stored, layer)))
        scores = [row for row in self.scores().to_pylist() if (row["layer"], row["split"]) == (layer, "test")]
        return sentences + about_probes(scores, count_tested(stored.folder, stored["instances"]))

    def summary(self) -> dict[str, Any]:
        """Gather the study's figures, as `lc-ray pov --json` prints them.

        Returns:
            JSON values: the counts of instances, each layer's best k and the largest that was tried, the scores, the
            findings, the timings and notes.

        Examples:
            >>> study.summary()["instances"] == len(study.instances())
            True
        """
        stored = self._stored
        cleaned = stored.find("cleaned")
        return {
            "run": self.path,
            "model": settings_of(stored).model,
            "instances": INSTANCES.facts(stored["instances"]).instances,
            "by_mask": INSTANCES.facts(stored["instances"]).by_mask,
            "cleaning": CLEANED.facts(cleaned).steps if cleaned else None,
            "best_k": {layer: STRUCTURE.facts(stored[f"structure/{layer}"]).best_k for layer in self.layers},
            "max_k": settings_of(stored).max_k,
            "scores": self.scores().to_pylist(),
            "findings": {layer: self.findings(layer) for layer in self.layers},
            "computed": stored.state.computed,
            "seconds": stored.state.timings,
            "report": stored.folder.shown("report.html"),
            "notes": self.notes,
        }

"""The description of a trained classifier. A run keeps one with each classifier, and a BCN keeps a copy."""

from dataclasses import dataclass
from typing import Any

from lc_ray.encode.precision import setting_for_new_text
from lc_ray.encode.reading import Reading
from lc_ray.encode.spec import ModelSpec
from lc_ray.engine.base import Engine
from lc_ray.run.resolved import parse_record
from lc_ray.run.upgrading import upgraded_classifier
from lc_ray.stages.precision import dtype_on_workers
from lc_ray.store.folder import StoredFile


@dataclass(frozen=True)
class ClassifierSpec:
    """All that is needed to give new words their concepts: the weights, and how to split and encode the text."""

    layer: int
    clustering: str  # The id of the clustering whose concepts were learned.
    k: int
    threshold: float  # The least confidence at which an occurrence is kept.
    weights: StoredFile
    model: ModelSpec
    reading: Reading
    dtype: str  # The run's setting, which may be "auto".
    trained_in: str  # The dtype that the run's vectors were made in.
    phrases: StoredFile | None = None  # The phrases that a run of phrases clustered, which are looked for in new text.

    @classmethod
    def parse(cls, record: dict[str, Any]) -> "ClassifierSpec":
        """Rebuild a spec from the dictionary that was stored as JSON."""
        return parse_record(cls, upgraded_classifier(record))

    def dtype_on(self, engine: Engine, setting: str = "auto") -> str:
        """Say which precision a value of --dtype means on an engine's workers. `auto` stands for the run's setting."""
        if setting == "auto":
            setting = setting_for_new_text(self.dtype, engine.device)
        return dtype_on_workers(setting, self.model, engine)

"""All that is needed to give new words their concepts. A run keeps it with each classifier, and a BCN pins a copy."""

from dataclasses import dataclass, replace
from typing import Any

from lc_ray.devices import dtype_on
from lc_ray.encode.spec import ModelSpec
from lc_ray.store.folder import StoredFile


@dataclass(frozen=True)
class ClassifierSpec:
    layer: int
    clustering: str
    k: int
    threshold: float
    weights: StoredFile
    model: ModelSpec
    pooling: str
    pretokenized: bool
    dtype: str  # the run's setting, which may be auto
    trained_in: str  # the dtype that the run's vectors were made in
    language: str

    @classmethod
    def parse(cls, record: dict[str, Any]) -> "ClassifierSpec":
        return replace(cls(**record), weights=StoredFile(**record["weights"]), model=ModelSpec(**record["model"]))

    def dtype_on(self, device: str) -> str:
        return dtype_on(device, self.dtype)

"""The description of a trained classifier. A run keeps one with each classifier, and a BCN keeps a copy."""

from dataclasses import dataclass, replace
from typing import Any

from lc_ray.corpus.units import WORD
from lc_ray.corpus.words import SIMPLE
from lc_ray.devices import dtype_on
from lc_ray.encode.spec import ModelSpec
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
    pooling: str
    pretokenized: bool
    dtype: str  # The run's setting, which may be "auto".
    trained_in: str  # The dtype that the run's vectors were made in.
    language: str
    unit: str = WORD
    phrases: StoredFile | None = None  # The phrases that a run of phrases clustered, which are looked for in new text.
    drops_first_word: bool = False  # Whether the run left out each sentence's first word, as a BCN then does.
    word_splitter: str = SIMPLE
    has_languages: bool = False  # Whether the run split each sentence by its own language, as a BCN then does.

    @classmethod
    def parse(cls, record: dict[str, Any]) -> "ClassifierSpec":
        """Rebuild a spec from the dictionary that was stored as JSON."""
        weights = StoredFile(**record["weights"])
        model = ModelSpec.parse(record["model"])
        phrases = StoredFile(**record["phrases"]) if record.get("phrases") else None
        return replace(cls(**record), weights=weights, model=model, phrases=phrases)

    def dtype_on(self, device: str) -> str:
        """Return the dtype in which to run the model on `device`."""
        return dtype_on(device, self.dtype)

"""What identifies a tagger. Importing this is cheap, so a rerun needs no torch to read it."""

from dataclasses import dataclass
from typing import Any

from lc_ray.encode.spec import ModelSpec
from lc_ray.errors import InputError
from lc_ray.run.manifest import require_manifest
from lc_ray.run.records import digest
from lc_ray.store.folder import Folder

ENCODER = "encoder"  # a fine-tuned model's place in the tagger's folder


@dataclass(frozen=True)
class TaggerSpec:
    url: str
    content: str  # a hash of all that decides its tags
    encoder: ModelSpec
    layers: list[int]  # the head reads these side by side
    pooling: str
    tags: list[str]
    head: dict[str, Any] | None  # ours: `hidden`, `fine_tuned` and `file`. None for a Hugging Face model's own

    @property
    def shares(self) -> tuple[str, str]:
        """Taggers that agree in this read the same vectors, and so share a pass over the text."""
        return self.encoder.revision, self.pooling


def read_tagger(url: str) -> TaggerSpec:
    """A folder made by `lc-ray tagger train`."""
    state = require_manifest(Folder(url), "tagger").current
    if state is None:
        raise InputError(f"The tagger {url} is unfinished. Run the same `lc-ray tagger train` again.")
    made = state.resolved
    encoder, head = ModelSpec(**made["encoder"]), made["head"]
    content = digest(encoder.revision, made["layers"], made["tags"], head["file"]["checksum"])
    return TaggerSpec(url, content, encoder, made["layers"], "mean", made["tags"], head)

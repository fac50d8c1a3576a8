"""What identifies a tagger. Importing this is cheap, so a rerun needs no torch to read it."""

from dataclasses import dataclass, field

from lc_ray.encode.spec import ModelSpec
from lc_ray.errors import InputError
from lc_ray.run.manifest import require_manifest
from lc_ray.run.records import digest
from lc_ray.run.resolved import Resolved
from lc_ray.store.folder import Folder, StoredFile

ENCODER = "encoder"  # a fine-tuned model's place in the tagger's folder


@dataclass(frozen=True)
class HeadSpec:
    """The head that `lc-ray tagger train` put on an encoder."""

    hidden: int  # the width of its hidden layer, or 0 if it has none
    fine_tuned: bool  # whether the encoder was trained with it
    file: StoredFile  # its weights


@dataclass
class TaggerResolved(Resolved):
    """What `lc-ray tagger train` made. It is empty until the training ends."""

    KIND = "tagger"

    encoder: ModelSpec | None = None
    head: HeadSpec | None = None
    dev_accuracy: list[float] = field(default_factory=list)  # after each epoch
    layers: list[int] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    sentences: int = 0  # how many it was trained on


@dataclass(frozen=True)
class TaggerSpec:
    url: str
    content: str  # a hash of all that decides its tags
    encoder: ModelSpec
    layers: list[int]  # the head reads these side by side
    pooling: str
    tags: list[str]
    head: HeadSpec | None  # None for a Hugging Face model, which has its own

    @property
    def shares(self) -> tuple[str, str]:
        """Taggers that agree in this read the same vectors, and so share a pass over the text."""
        return self.encoder.revision, self.pooling


def read_tagger(url: str) -> TaggerSpec:
    """A folder made by `lc-ray tagger train`."""
    state = require_manifest(Folder(url), TaggerResolved).current
    made = state.resolved if state else TaggerResolved()
    if made.encoder is None or made.head is None:
        raise InputError(f"The tagger {url} is unfinished. Run the same `lc-ray tagger train` again.")
    content = digest(made.encoder.revision, made.layers, made.tags, made.head.file.checksum)
    return TaggerSpec(url, content, made.encoder, made.layers, "mean", made.tags, made.head)

"""What identifies a tagger. Importing this is cheap, so a rerun needs no torch to read it."""

from dataclasses import dataclass, field

from lc_ray.encode.spec import ModelSpec
from lc_ray.errors import InputError
from lc_ray.run.manifest import require_manifest
from lc_ray.run.records import digest
from lc_ray.run.resolved import Resolved
from lc_ray.store.folder import Folder, StoredFile

ENCODER = "encoder"  # The subfolder of a tagger's folder that holds a fine-tuned model.


@dataclass(frozen=True)
class HeadSpec:
    """The head that `lc-ray tagger train` put on an encoder."""

    hidden: int  # The width of the hidden layer, or 0 if there is none.
    fine_tuned: bool  # Whether the encoder was trained together with the head.
    file: StoredFile  # The head's weights.


@dataclass
class TaggerResolved(Resolved):
    """What `lc-ray tagger train` made. It is empty until the training ends."""

    KIND = "tagger"

    encoder: ModelSpec | None = None
    head: HeadSpec | None = None
    dev_accuracy: list[float] = field(default_factory=list)  # The accuracy after each epoch.
    layers: list[int] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    sentences: int = 0  # The size of the training set.


@dataclass(frozen=True)
class TaggerSpec:
    """A finished tagger: one of ours, or a Hugging Face model for token classification."""

    url: str
    content: str  # A hash of all that decides which tags the tagger gives.
    encoder: ModelSpec
    layers: list[int]  # The head reads these layers side by side.
    pooling: str
    tags: list[str]
    head: HeadSpec | None  # This is None for a Hugging Face model, whose head is part of the model.

    @property
    def shares(self) -> tuple[str, str]:
        """The encoder's revision and the pooling. Taggers that agree in both can share one pass over the text."""
        return self.encoder.revision, self.pooling


def read_tagger(url: str) -> TaggerSpec:
    """Read the spec of the tagger that `lc-ray tagger train` made in the folder at `url`.

    Raises:
        InputError: The folder holds no tagger, or an unfinished one.
    """
    state = require_manifest(Folder(url), TaggerResolved).current
    trained = state.resolved if state else TaggerResolved()
    if trained.encoder is None or trained.head is None:
        raise InputError(f"The tagger {url} is unfinished. Run the same `lc-ray tagger train` again.")
    content = digest(trained.encoder.revision, trained.layers, trained.tags, trained.head.file.checksum)
    return TaggerSpec(url, content, trained.encoder, trained.layers, "mean", trained.tags, trained.head)

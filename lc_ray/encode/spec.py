"""What a run records about its model. Importing this is cheap, so a rerun needs no torch to read it."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

# This is the origin of a model that is known only by its clusters or vectors.
IMPORTED = "imported"
NEEDS_MODEL = (
    "The run was imported without its model. Name that with `lc-ray run -o RUN --model NAME`, which extracts afresh."
)

# A pooling such as "sentence_first" gives one vector for a whole sentence, from its special pieces too.
OF_SENTENCE = "sentence_"
RESIDUAL = "residual"

# The user gets one of these notes for each count that encoding returns, unless it is zero.
NOTES = {
    "windowed": "{:,} sentence(s) exceed the model's length and were read in overlapping windows.",
    "truncated": "{:,} word(s) exceed the model's length by themselves; their vectors come from their first pieces.",
    "cut_short": "{:,} sentence(s) exceed the model's length, and only their beginnings were read.",
    "respaced": "{:,} sentence(s) have words that their text lacks, and were read as their words with spaces between.",
    "chat_kept": "The chat template would edit a message in {:,} conversation(s). Those messages were read unedited.",
    "first_words": "{:,} word(s) begin a sentence, and get no concept, since the run left such words out.",
    "loaded_whole": "This model's blocks can't be loaded apart, so those above the highest layer took memory too.",
    "out_of_memory": "The device ran out of memory {:,} time(s), and went on with smaller batches.",
    "full_pass": "This model's layers can't be read out early, so all of them were run.",
    "unpacked": "oneDNN's faster linear layers don't work with this model and this torch, so torch's own were run. "
    "The vectors are as exact, and may have taken longer.",
    "partly_float": "Some of this model's linear layers have a size that --dtype int16 can't take, and ran in float32.",
}


@dataclass(frozen=True)
class Site:
    """A place inside each block where vectors are read, in place of the residual stream.

    Attributes:
        name: What --site called it.
        module: The path of the module whose output is read, within a block.
        only_layer: The one layer that the name stands for, if it is a module's full name.
        residual_width: The width of the model's residual stream.
    """

    name: str
    module: str
    only_layer: int | None = None
    residual_width: int = 0


@dataclass(frozen=True)
class ModelSpec:
    """The identity and the size of a model, and how it is read.

    Attributes:
        name: The model's name on the hub, or its folder.
        origin: "hub", "folder" (on a disk or at a URL), "memory" or "imported".
        revision: The hub's commit, or a hash of the content.
        depth: The highest layer. Layer 0 is the embeddings.
        width: The length of a vector.
        parameters: A rough count, from the config.
        base: For an adapter, the name, origin and revision of its base model, and then the adapter's revision.
        is_decoder: Whether it reads from left to right. Runs of earlier releases didn't record this.
        as_written: Whether it is given each sentence's text whole, and not word by word.
        site: Where the vectors are read, if that is not the residual stream. `width` is then the site's.
    """

    name: str
    origin: str
    revision: str
    depth: int
    width: int
    parameters: int
    base: list[str] | None = None
    is_decoder: bool = field(default=False, compare=False)
    as_written: bool = False
    site: Site | None = None

    @classmethod
    def parse(cls, record: dict[str, Any]) -> "ModelSpec":
        """Rebuild a spec from the dictionary that was stored as JSON."""
        site = Site(**record["site"]) if record.get("site") else None
        return replace(cls(**record), site=site)

    @property
    def key(self) -> dict[str, Any]:
        """The fields that stand for the model in a key. How it is read shows in the digest of its vectors."""
        return {
            name: getattr(self, name) for name in ("name", "origin", "revision", "depth", "width", "parameters", "base")
        }

    def to_record(self) -> dict[str, Any]:
        """Give the spec as JSON values, without the ways of reading that it doesn't use."""
        return {name: value for name, value in asdict(self).items() if value or name in self.key}

    def plain(self) -> "ModelSpec":
        """Describe the same model as it is read by default: word by word, in its residual stream."""
        return replace(self, as_written=False, site=None, width=self.site.residual_width if self.site else self.width)

    def read_like(self, other: "ModelSpec") -> "ModelSpec":
        """Describe this model as read in the way of `other`, which may be a copy of it in another place."""
        return replace(self, as_written=other.as_written, site=other.site, width=other.width)

"""What a run records about its model. Importing this is cheap, so a rerun needs no torch to read it."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

# This is the origin of a model that is known only by its clusters or vectors.
IMPORTED = "imported"
NEEDS_MODEL = (
    "The run was imported without its model. Name that with `lc-ray run -o RUN --model NAME`, which extracts afresh."
)

# A pooling such as "sentence_first" gives one vector for a whole sentence, from its special pieces too.
OF_SENTENCE = "sentence_"
# With this pooling, a sentence's vector is what the modules of a Sentence Transformers model give.
BY_MODULES = OF_SENTENCE + "modules"
RESIDUAL = "residual"

# The user gets one of these notes for each count that encoding returns, unless it is zero.
NOTES = {
    "windowed": "{:,} sentence(s) exceed the model's length and were read in overlapping windows.",
    "truncated": "{:,} word(s) exceed the model's length by themselves; their vectors come from their first pieces.",
    "cut_short": "{:,} sentence(s) exceed the model's length, and only their beginnings were read, or their ends "
    "if the tokenizer cuts on the left.",
    "respaced": "{:,} sentence(s) have words that their text lacks, and were read as their words with spaces between.",
    "chat_adapted": "The chat template can't take the contents of {:,} conversation(s) as they are, such as null or in "
    "parts, and was given them in the form that it takes.",
    "no_template": "The model has no chat template, so {:,} conversation(s) were read as plain text.",
    "hidden": "{:,} word(s) of the messages are left out: the chat template drops them, as some do with earlier "
    "reasoning, or takes them for its own markup, such as <think>.",
    "first_words": "{:,} word(s) begin a sentence, and get no concept, since the run left such words out.",
    "loaded_whole": "This model's blocks can't be loaded apart, so those above the highest layer took memory too.",
    "out_of_memory": "The device ran out of memory {:,} time(s), and went on with smaller batches.",
    "full_pass": "This model's layers can't be read out early, so all of them were run.",
    "unpacked": "oneDNN's faster linear layers don't work with this model and this torch, so torch's own were run. "
    "The vectors are as exact, and may have taken longer.",
    "widened": "Some of this model's values are beyond float16, so its vectors are stored in float32.",
    "partly_float": "Some of this model's linear layers have a size that --dtype int16 can't take, and ran in float32.",
}


@dataclass(frozen=True)
class ModelSpec:
    """The identity and the size of a model.

    Attributes:
        name: The model's name on the hub, or its folder.
        origin: "hub", "folder" (on a disk or at a URL), "memory" or "imported".
        revision: The hub's commit, or a hash of the content.
        depth: The highest layer. Layer 0 is the embeddings.
        width: The length of a vector in its residual stream.
        parameters: A rough count, from the config.
        base: For an adapter, the name, origin and revision of its base model, and then the adapter's revision.
        is_decoder: Whether it reads from left to right.
        saved_in: The precision of its checkpoint, or of the model as it was loaded, if that is known.
        overflows_float16: Whether its family has values beyond float16's range, whatever the checkpoint's precision.
        is_quantised: Whether it has quantised weights. `saved_in` is then the precision of the others.
    """

    name: str
    origin: str
    revision: str
    depth: int
    width: int
    parameters: int
    base: list[str] | None = None
    is_decoder: bool = field(default=False, compare=False)
    saved_in: Literal["float32", "float16", "bfloat16"] | None = field(default=None, compare=False)
    overflows_float16: bool = field(default=False, compare=False)
    is_quantised: bool = field(default=False, compare=False)

    @property
    def has_fixed_precision(self) -> bool:
        """Whether the user has loaded it with quantised weights, so that it can't be cast."""
        return self.is_quantised and self.origin == "memory"

    @property
    def key(self) -> dict[str, Any]:
        """The fields that stand for the model in a key."""
        return {
            name: getattr(self, name) for name in ("name", "origin", "revision", "depth", "width", "parameters", "base")
        }

    def to_record(self) -> dict[str, Any]:
        """Give the spec as JSON values."""
        return {name: value for name, value in asdict(self).items() if value or name in self.key}

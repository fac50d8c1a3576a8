"""What a run records about its model. Importing this is cheap, so a rerun needs no torch to read it."""

from dataclasses import dataclass

IMPORTED = "imported"  # the origin of a model that is known only by its clusters or vectors
NEEDS_MODEL = (
    "The run was imported without its model. Name that with `lc-ray run -o RUN --model NAME`, which extracts afresh."
)

# What the user is told of the counts that encoding returns.
NOTES = {
    "windowed": "{:,} sentence(s) exceed the model's length and were read in overlapping windows.",
    "truncated": "{:,} word(s) exceed the model's length by themselves; their vectors come from their first pieces.",
    "out_of_memory": "The device ran out of memory {:,} time(s), and went on with smaller batches.",
    "full_pass": "This model's layers can't be read out early, so all of them were run.",
}


@dataclass(frozen=True)
class ModelSpec:
    name: str
    origin: str  # hub, folder (on a disk or at a URL), memory or imported
    revision: str  # the hub's commit, or a hash of the content
    depth: int  # layers run from 0, the embeddings, to depth
    width: int
    parameters: int  # roughly, from the config
    base: list[str] | None = (
        None  # of an adapter: the model's name, origin and revision, and the adapter's own revision
    )

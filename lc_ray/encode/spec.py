"""What a run records about its model. Importing this is cheap, so a rerun needs no torch to read it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ModelSpec:
    name: str
    origin: str  # hub, folder or memory
    revision: str  # the hub's commit, or a hash of the content
    depth: int  # layers run from 0, the embeddings, to depth
    width: int
    parameters: int  # roughly, from the config
    base: list[str] | None = (
        None  # of an adapter: the model's name, origin and revision, and the adapter's own revision
    )

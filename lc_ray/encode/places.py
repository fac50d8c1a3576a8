"""`Site`: where inside each block a run reads its vectors. Importing this needs no torch."""

from dataclasses import dataclass

from lc_ray.errors import InputError

ATTENTION = "attention"
MLP = "mlp"
HEADS = "heads"
MIDDLE = "middle"
MLP_INPUT = "mlp_input"
# These name a part that a tensor plays in a block, and not a module. Each is found by watching the block.
ROLES = {
    ATTENTION: "what attention adds to the residual stream",
    MLP: "what the MLP adds to the residual stream",
    HEADS: "the outputs of the attention heads",
    MIDDLE: "the residual stream between attention and the MLP",
    MLP_INPUT: "the input of the MLP",
}
# After a module's path, these say which side of the module is meant.
INPUT = ".input"
OUTPUT = ".output"


@dataclass(frozen=True)
class Place:
    """A tensor in one block.

    Attributes:
        module: The path of a module within the block.
        is_input: Whether the tensor is that module's input, and not its output.
        scale: What the block multiplies the tensor by, before it adds it to the stream.
        with_stream: Whether the stream is meant, just after the tensor has been added to it.
    """

    module: str
    is_input: bool = False
    scale: float = 1.0
    with_stream: bool = False

    def __str__(self) -> str:
        path = self.module + INPUT if self.is_input else self.module
        scaled = path if self.scale == 1 else f"{self.scale:g} * {path}"
        return f"stream + {scaled}" if self.with_stream else scaled


@dataclass(frozen=True)
class Site:
    """A place inside each block where vectors are read, in place of the residual stream.

    Attributes:
        name: What --site called it.
        module: The path of the module that is read, within the first block that was asked for.
        width: The length of the vectors.
        only_layer: The one layer that the name stands for, if it is a module's full name.
        places: The place in each block, or None where a block lacks it. Without these, it is the output of `module`.
    """

    name: str
    module: str
    width: int
    only_layer: int | None = None
    places: tuple[Place | None, ...] = ()

    @property
    def is_unchecked(self) -> bool:
        """Whether version 0.1 chose the module by its name, so that it may not be what the block adds."""
        return self.name in (ATTENTION, MLP) and not self.places

    @property
    def description(self) -> str:
        """Words for the vectors, as a paper would put them."""
        if self.name in ROLES and self.places:
            return ROLES[self.name]
        return f"the {'input' if self.places else 'output'} of {self.name if self.only_layer else self.module}"

    @property
    def key(self) -> str:
        """Text that differs between two sites if their vectors do."""
        names = [str(place) for place in self.places if place] or [self.module]
        return names[0] if len(set(names)) == 1 else ", ".join(map(str, self.places))

    def place_in(self, layer: int) -> Place | None:
        """Give the place in the block that makes a layer, if that has one. Layer L is made by block L - 1."""
        if layer == 0 or self.only_layer not in (None, layer):
            return None
        if not self.places:
            return Place(self.module)
        return self.places[layer - 1] if layer <= len(self.places) else None


def lacking_site(name: str, layer: int, others: list[int]) -> InputError:
    """Make the error for a layer whose block lacks a site. `others` are the layers that have it."""
    remedy = f"Choose --layers from {','.join(map(str, others))}" if others else "No layer has. Give another --site"
    return InputError(f"Layer {layer} has no place for --site {name}. {remedy}.")

"""How a setting declares what it affects, so that the stages' keys can be derived from the fields.

A new setting usually names its stage and no more: `setting(..., affects="vectors")`. It is then part of that stage's
key unless it has the value that its absence from a stored folder means, so the results stored before it existed keep
their keys. Later stages need not be named, since their keys hold this stage's digest.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any


@dataclass(frozen=True)
class InKey:
    """The setting's value is part of a stage's key.

    Attributes:
        stage: The stage's name.
        always: Whether every value is in the key, even what absence means.
            Only a setting as old as its stage may say so.
        when: Tells from the command's settings whether the setting matters. It stays out of the key where it doesn't.
        name: The value's name in the key, if that isn't the setting's name.
    """

    stage: str
    always: bool = False
    when: Callable[[Any], bool] | None = None
    name: str | None = None


@dataclass(frozen=True)
class Indirect:
    """The stage puts in its key what the setting turns out to mean, such as a model's revision or a file's words."""

    stage: str


class Unkeyed(Enum):
    """The reasons for which a setting may be in no key."""

    NO_RESULT = "It changes where or how fast the work is done, and no result."
    WRITTEN_ANEW = "It changes only files that every pass writes again."
    PINNED = "The folder records it when it is begun, and refuses another value."


NO_RESULT = Unkeyed.NO_RESULT
WRITTEN_ANEW = Unkeyed.WRITTEN_ANEW
PINNED = Unkeyed.PINNED

Effect = InKey | Indirect | Unkeyed
Affects = str | Effect | Sequence[str | Effect]


def always(stage: str, when: Callable[[Any], bool] | None = None, name: str | None = None) -> InKey:
    """Declare a setting that is in a stage's key whatever its value. See `InKey` for the arguments."""
    return InKey(stage, always=True, when=when, name=name)


def as_effects(affects: Affects) -> list[Effect]:
    """Spell out a declaration, in which a bare name stands for `InKey` of that stage."""
    declared = [affects] if isinstance(affects, str | Effect) else affects
    return [InKey(effect) if isinstance(effect, str) else effect for effect in declared]

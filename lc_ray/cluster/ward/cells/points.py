"""The weighted points of one level, and the shelf on which the steps leave their results for each other."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

Arrays = dict[str, np.ndarray]


class Shelf(Protocol):
    """Holds lists of bundles of arrays, by name. Every worker sees the same."""

    def put(self, name: str, bundles: Sequence[Arrays]) -> None:
        """Store a list, so that a reader sees all of it or none."""

    def get(self, names: Sequence[str], number: int = 0) -> list[Arrays]:
        """Read one bundle of each of some lists."""

    def names(self) -> set[str]:
        """List the names that are stored."""

    def drop(self, names: Sequence[str]) -> None:
        """Forget some lists, if they are there."""


class ShelfInMemory:
    """A `Shelf` for one process."""

    def __init__(self) -> None:
        self._lists: dict[str, Sequence[Arrays]] = {}

    def put(self, name: str, bundles: Sequence[Arrays]) -> None:
        """Store a list."""
        self._lists[name] = bundles

    def get(self, names: Sequence[str], number: int = 0) -> list[Arrays]:
        """Read one bundle of each of some lists."""
        return [self._lists[name][number] for name in names]

    def names(self) -> set[str]:
        """List the names that are stored."""
        return set(self._lists)

    def drop(self, names: Sequence[str]) -> None:
        """Forget some lists."""
        for name in names:
            self._lists.pop(name, None)


class Points(NamedTuple):
    """Clusters, each of which stands for its rows as one weighted point.

    Attributes:
        x: Their centroids, (m, d).
        name: Each one's lowest row among all the vectors.
        weight: The sum of its rows' weights, in float64.
        size: The number of its rows.
    """

    x: np.ndarray
    name: np.ndarray
    weight: np.ndarray
    size: np.ndarray

    @classmethod
    def joined(cls, bundles: Sequence[Arrays]) -> "Points":
        """Put stored points end to end."""
        return cls(*(np.concatenate([bundle[field] for bundle in bundles]) for field in cls._fields))

    def take(self, rows: np.ndarray) -> "Points":
        """Select some of the points."""
        return Points(*(column[rows] for column in self))


class Merges(NamedTuple):
    """Merges in an order in which they can be made. The cluster `kept` takes in `absorbed`, and then has `size` rows.

    The two are names, or rows of some `Points`. `kept` is always the one with the lower name.
    """

    kept: np.ndarray
    absorbed: np.ndarray
    height: np.ndarray
    size: np.ndarray

    @classmethod
    def joined(cls, bundles: Sequence[Arrays]) -> "Merges":
        """Put stored merges end to end."""
        return cls(*(np.concatenate([bundle[field] for bundle in bundles]) for field in cls._fields))

    def take(self, rows: np.ndarray) -> "Merges":
        """Select some of the merges."""
        return Merges(*(column[rows] for column in self))

    def renamed(self, names: np.ndarray) -> "Merges":
        """Put `names[i]` in the place of each cluster i."""
        return self._replace(kept=names[self.kept], absorbed=names[self.absorbed])


def lots(names: np.ndarray, salt: int) -> np.ndarray:
    """Draw a number from 0 to 1 for each name, which depends on nothing but the name and `salt`."""
    state = (names.astype(np.uint64) + np.uint64(salt << 40)) * np.uint64(0x9E3779B97F4A7C15)
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        state = (state ^ (state >> np.uint64(30))) * np.uint64(multiplier)
    return state / 2.0**64

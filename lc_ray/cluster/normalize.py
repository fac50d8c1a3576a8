"""Measuring where a layer's variance lies, and rescaling the vectors to even it out."""

from dataclasses import dataclass

import numpy as np

_BLOCK_VALUES = 2**22
# A few dimensions, or the sentences' first words, decide the clusters if they hold over this share of the variance.
MOST_VARIANCE = 0.5


@dataclass(frozen=True)
class Moments:
    """Sums over vectors, which add up across shards.

    In each array, row 0 is for all the vectors, and row 1 is for those of sentences' first words.

    Attributes:
        count: The number of vectors, as (2,).
        sums: Their sum, as (2, d).
        squares: The sum of their squares, as (2, d).
    """

    count: np.ndarray
    sums: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, first: np.ndarray) -> "Moments":
        """Add up the rows of `x` in float64. `first` marks the rows whose word is the first of its sentence."""
        sums = np.zeros((2, x.shape[1]))
        squares = np.zeros((2, x.shape[1]))
        for rows in _blocks(x):
            block = x[rows].astype(np.float64)
            for row, part in enumerate((block, block[first[rows]])):
                sums[row] += part.sum(0)
                squares[row] += np.einsum("ij,ij->j", part, part)
        return cls(np.array([len(x), first.sum()]), sums, squares)

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.count + other.count, self.sums + other.sums, self.squares + other.squares)

    @property
    def mean(self) -> np.ndarray:
        """The mean of all the vectors."""
        return self.sums[0] / self.count[0]

    @property
    def variance(self) -> np.ndarray:
        """The variance of each dimension, over all the vectors."""
        variance = self.squares[0] / self.count[0] - self.mean**2
        # A variance below this is only the rounding of the subtraction.
        return np.where(variance > 1e-13 * self.mean**2, variance, 0)

    def concentration(self) -> dict[str, float]:
        """Measure how much of the variance lies in a few dimensions, and how much in sentences' first words.

        Returns:
            `dimensions` is how many of the largest are counted, and `in_dimensions` is their share of the variance.
            `first_words` is the share of the vectors that are first words, and `in_first_words` is theirs.
        """
        few = int(np.clip(len(self.mean) // 32, 1, 5))
        # Where nothing varies, dividing by infinity makes both shares 0.
        total = self.variance.sum() or np.inf
        # This is the sum of the first words' squared distances from the mean of all the vectors.
        first = (self.squares[1] - 2 * self.mean * self.sums[1] + self.count[1] * self.mean**2).sum()
        return {
            "dimensions": few,
            "in_dimensions": float(np.sort(self.variance)[-few:].sum() / total),
            "first_words": float(self.count[1] / self.count[0]),
            "in_first_words": float(first / self.count[0] / total),
        }


def normalized(x: np.ndarray, how: str, moments: Moments | None = None) -> np.ndarray:
    """Rescale vectors: each dimension to mean 0 and variance 1 if `how` is "standardize", or else each row to length 1.

    The result is a float32 copy, except that "none" returns `x` itself. If `x` is a shard, give the layer's `moments`.
    """
    if how == "none":
        return x
    if how == "standardize" and moments is None:
        moments = Moments.of(x, np.zeros(len(x), bool))
    out = np.empty(x.shape, np.float32)
    for rows in _blocks(x):
        block = x[rows].astype(np.float64)
        if how == "standardize":
            assert moments is not None
            block = block - moments.mean
            scale = np.sqrt(moments.variance)
        else:
            scale = np.linalg.norm(block, axis=1, keepdims=True)
        out[rows] = block / np.where(scale > 0, scale, 1)
    return out


def block_rows(width: int) -> int:
    """Return how many rows are added up at once."""
    return max(1, _BLOCK_VALUES // width)


def _blocks(x: np.ndarray) -> list[slice]:
    step = block_rows(x.shape[1])
    return [slice(start, start + step) for start in range(0, len(x), step)]

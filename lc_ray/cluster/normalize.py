"""Where a layer's variance lies, and rescaling that evens it out."""

from dataclasses import dataclass

import numpy as np

_BLOCK_VALUES = 2**22


@dataclass(frozen=True)
class Moments:
    """Sums over vectors, which add up across shards. Row 0 is for all of them, row 1 for sentences' first words."""

    count: np.ndarray  # (2,)
    sums: np.ndarray  # (2, d)
    squares: np.ndarray  # (2, d)

    @classmethod
    def of(cls, x: np.ndarray, first: np.ndarray) -> "Moments":
        sums, squares = np.zeros((2, 2, x.shape[1]))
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
        return self.sums[0] / self.count[0]

    @property
    def variance(self) -> np.ndarray:
        variance = self.squares[0] / self.count[0] - self.mean**2
        return np.where(variance > 1e-13 * self.mean**2, variance, 0)  # below that it is rounding

    def concentration(self) -> dict[str, float]:
        """The share of the variance in the largest few dimensions, and in first words."""
        few = int(np.clip(len(self.mean) // 32, 1, 5))
        total = self.variance.sum() or np.inf
        first = (self.squares[1] - 2 * self.mean * self.sums[1] + self.count[1] * self.mean**2).sum()
        return {
            "dimensions": few,
            "in_dimensions": float(np.sort(self.variance)[-few:].sum() / total),
            "first_words": float(self.count[1] / self.count[0]),
            "in_first_words": float(first / self.count[0] / total),
        }


def normalized(x: np.ndarray, how: str, moments: Moments | None = None) -> np.ndarray:
    """`x` itself for "none", or else a float32 copy. Where `x` is a shard, give the whole layer's moments."""
    if how == "none":
        return x
    if how == "standardize" and moments is None:
        moments = Moments.of(x, np.zeros(len(x), bool))
    out = np.empty(x.shape, np.float32)
    for rows in _blocks(x):
        block = x[rows].astype(np.float64)
        if how == "standardize":
            assert moments is not None
            block, scale = block - moments.mean, np.sqrt(moments.variance)
        else:
            scale = np.linalg.norm(block, axis=1, keepdims=True)
        out[rows] = block / np.where(scale > 0, scale, 1)
    return out


def _blocks(x: np.ndarray) -> list[slice]:
    step = max(1, _BLOCK_VALUES // x.shape[1])
    return [slice(start, start + step) for start in range(0, len(x), step)]

"""What every part of the GPU check works on."""

import gzip
import lzma
from collections.abc import Callable
from dataclasses import dataclass
from importlib import resources
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from lc_ray.bench.synthetic import synthetic_vectors

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".xz": lzma.open}
_LARGEST_USUAL = 1_000_000


@dataclass(frozen=True)
class Inputs:
    """The user's choices. With none made, the check needs no file but the package's own.

    Attributes:
        device: "cuda" or "cuda:N".
        quick: Whether to use tiny sizes and a tiny model, which shows that the check runs and times nothing of use.
        model: A model's folder or name. None stands for BERT-base with random weights.
        corpus: A text file with a sentence a line, and spaces between words. None stands for the shipped sample.
        vectors: A .npy file of vectors to cluster, or a run whose last layer is clustered.
            None stands for synthetic ones.
        sizes: The numbers of vectors on which clustering is timed.
        decoder: A decoder's folder or name. None stands for a small Llama with random weights.
    """

    device: str = "cuda"
    quick: bool = False
    model: str | None = None
    corpus: str | None = None
    vectors: str | None = None
    sizes: tuple[int, ...] = (200_000, 1_000_000, 5_000_000)
    decoder: str | None = None

    def usual_sizes(self) -> list[int]:
        """List the sizes that take seconds. The part `large_ward` times the others."""
        return [size for size in self.sizes if size <= _LARGEST_USUAL]

    def sentences(self, count: int) -> pa.ListArray:
        """Return the corpus's first `count` sentences as lists of words. A short corpus is repeated."""
        path = Path(self.corpus or str(resources.files("lc_ray") / "data" / "sample.txt"))
        opener = _OPENERS.get(path.suffix, open)
        with opener(path, "rt", encoding="utf-8-sig") as file:
            split_lines = (line.split() for line in file)
            found = list(islice(filter(None, split_lines), count))
        if not found:
            raise ValueError(f"{path} holds no sentences.")
        return pa.array(found, pa.list_(pa.string())).take(np.arange(count) % len(found))

    def some_vectors(self, count: int) -> np.ndarray:
        """Return `count` vectors in RAM, evenly spread over the user's, or all of theirs if they have fewer."""
        if self.vectors is None:
            return synthetic_vectors(count, 32 if self.quick else 768, self.device)
        if Path(self.vectors).suffix == ".npy":
            x = np.load(self.vectors, mmap_mode="r")
        else:
            from lc_ray.run.reading import open_run  # whoever has a run has the libraries that this needs

            run = open_run(self.vectors)
            x = run.vectors(max(run.layers))
        count = min(count, len(x))
        return np.asarray(x[np.arange(count) * len(x) // count])

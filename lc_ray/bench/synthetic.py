"""Made-up vectors for benchmarks that were given no real ones."""

import numpy as np
import torch

_BLOCK = 65_536


def synthetic_vectors(n: int, width: int = 768, device: str = "cpu") -> np.ndarray:
    """Draw (n, width) float16 vectors on `device`, and return them in RAM.

    They are shaped like word vectors: topics hold words, a word has about ten occurrences, and the spectrum decays.
    """
    generator = torch.Generator(device).manual_seed(0)
    scale = torch.arange(1, width + 1, device=device) ** -0.35

    def noise(rows: int) -> torch.Tensor:
        return torch.randn(rows, width, generator=generator, device=device) * scale

    def near(centres: torch.Tensor, rows: int) -> torch.Tensor:
        return centres[torch.randint(len(centres), (rows,), generator=generator, device=device)] + noise(rows)

    topics = noise(min(1000, round(2 * n**0.5)))
    words = near(topics, n // 10 + 1)
    x = np.empty((n, width), np.float16)
    for start in range(0, n, _BLOCK):
        rows = min(_BLOCK, n - start)
        x[start : start + rows] = near(words, rows).half().cpu().numpy()
    return x

"""The prompts of a steering experiment: those on which a strength is chosen, and the others, on which it is tested."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass
from importlib import resources

import numpy as np

from lc_ray.corpus.formats import format_of
from lc_ray.corpus.text import read_lines
from lc_ray.errors import InputError
from lc_ray.explanation.explaining.texts import is_one_text

Prompts = str | os.PathLike[str] | Iterable[str] | None

LONGEST_PROMPT = 100_000
MOST_PROMPTS = 10_000
# With fewer test prompts than this, a test over prompts would have no power, and so it is over texts.
FEWEST_PROMPTS_AS_UNITS = 5
# Without --samples, each prompt is continued often enough to give so many texts.
_TUNING_TEXTS = 20
_TEST_TEXTS = 40


@dataclass(frozen=True)
class Draws:
    """Texts to be written. Text i follows prompt `prompt[i]`, and `number[i]` decides its random numbers."""

    prompt: np.ndarray
    number: np.ndarray

    @classmethod
    def of(cls, prompts: np.ndarray, samples: int, first_number: int = 0) -> "Draws":
        """Plan `samples` texts for each of these prompts."""
        repeated = np.repeat(prompts, samples)
        return cls(repeated, first_number + np.arange(len(repeated)))

    def __len__(self) -> int:
        return len(self.prompt)

    @property
    def units(self) -> np.ndarray:
        """Number the texts by the independent observation that each belongs to: its prompt, or else itself."""
        prompts, of_text = np.unique(self.prompt, return_inverse=True)
        return of_text if len(prompts) >= FEWEST_PROMPTS_AS_UNITS else np.arange(len(self))

    def by_unit(self, values: np.ndarray) -> np.ndarray:
        """Average a value for each text over each of the `units`."""
        return np.bincount(self.units, values) / np.bincount(self.units)


def read_prompts(given: Prompts, encoding: str) -> tuple[list[str], list[str]]:
    """List the distinct prompts of a text, a list or a file, and notes on them. None stands for the shipped ones."""
    if given is None:
        return _lines_of(str(resources.files("lc_ray") / "data" / "prompts.txt"), "utf-8"), []
    if isinstance(given, str) and (not given.strip() or is_one_text(given)):
        prompts = [given]
    elif isinstance(given, str | os.PathLike):
        prompts = _lines_of(os.fspath(given), encoding)
    else:
        prompts = list(given)
    if not prompts:
        raise InputError("There is no prompt. Give a text, or a file with a prompt a line.")
    if len(prompts) > MOST_PROMPTS:
        raise InputError(f"Give at most {MOST_PROMPTS:,} prompts.")
    if not all(isinstance(prompt, str) and prompt.strip() and len(prompt) <= LONGEST_PROMPT for prompt in prompts):
        raise InputError(f"Give a prompt: a text of at most {LONGEST_PROMPT:,} characters.")
    distinct = list(dict.fromkeys(prompts))
    repeats = len(prompts) - len(distinct)
    return distinct, [f"{repeats:,} prompt(s) repeat an earlier one, and are left out."] if repeats else []


def _lines_of(url: str, encoding: str) -> list[str]:
    """Read a file's lines that aren't blank. It stops one past the limit, so that a corpus is refused quickly."""
    if format_of(url) != "text":
        raise InputError(f"{url} is no plain text. Give a .txt file with a prompt a line.")
    lines = []
    for _, line in read_lines(url, encoding):
        if line.strip():
            lines.append(line.strip())
        if len(lines) > MOST_PROMPTS:
            break
    return lines


def split_prompts(count: int, samples: int | None, is_tuned: bool, seed: int) -> tuple[Draws, Draws]:
    """Plan the texts on which the strength is chosen, and those of the test.

    A third of the prompts are for the choice. A single prompt serves for both, with other random numbers.
    """
    order = np.random.default_rng([seed, 2]).permutation(count)
    for_tuning = np.sort(order[: max(1, count // 3) if is_tuned else 0])
    for_test = np.sort(order[len(for_tuning) :]) if count > 1 else order
    test = Draws.of(for_test, samples or math.ceil(_TEST_TEXTS / len(for_test)))
    tuning = Draws.of(for_tuning, samples or math.ceil(_TUNING_TEXTS / max(1, len(for_tuning))), len(test))
    return tuning, test

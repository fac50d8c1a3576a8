"""Loss recovered and variance explained: how much is kept when each method rebuilds the vectors of unseen text."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from lc_ray.encode.tasks import Task
from lc_ray.scoring.card import LOSS, VARIANCE, Card
from lc_ray.scoring.dictionaries import AutoencoderFeatures, Dictionary, Dimensions, opening_of
from lc_ray.scoring.intervals import of_ratio
from lc_ray.scoring.losses import PIECE_COUNTS, UNCHANGED, ZEROED
from lc_ray.scoring.methods import Cut, Entry
from lc_ray.scoring.passes import Passes
from lc_ray.scoring.summaries import WORD_COUNTS, Summary, Wanted
from lc_ray.scoring.unseen import Unseen
from lc_ray.scoring.wording import AUTOENCODER

# This has, for each dictionary, what it gains on each text and what it could gain there.
_Gains = dict[Hashable, tuple[np.ndarray, np.ndarray]]
_Measuring = Callable[[pa.Table, Mapping[Any, Dictionary], int | None], _Gains]
# A total that is below this share of its terms is only their rounding.
_ROUNDING = 1e-5


class _NothingToGainError(Exception):
    """A measure has no meaning here. The message says why."""


@dataclass(frozen=True)
class Rebuilder:
    """Scores the `methods` on `unseen` text, tries the tree's `cuts` on other such text, and fills in the `card`."""

    passes: Passes
    methods: Mapping[Entry, Dictionary]
    cuts: Mapping[Cut, Dictionary]
    unseen: Unseen
    seed: int
    card: Card

    def loss_recovered(self, task: Task) -> None:
        """Measure the share of the loss from zeroing the layer that is won back by rebuilding it instead."""
        self._measure(LOSS, partial(self._of_loss, task))

    def variance_explained(self, width: int) -> None:
        """Measure the share of the words' variance that their rebuilt vectors keep."""
        self._measure(VARIANCE, partial(self._of_variance, width))

    def _measure(self, measure: str, measuring: _Measuring) -> None:
        methods = {entry: one for entry, one in self.methods.items() if not _is_transcoder(one)}
        if len(methods) < len(self.methods):
            self.card.left_out[f"the {AUTOENCODER}'s {measure}"] = "A transcoder doesn't rebuild the vectors it reads."
        gains: _Gains = {}
        try:
            for opening in dict.fromkeys(map(opening_of, methods.values())):
                own = {entry: one for entry, one in methods.items() if opening_of(one) == opening}
                gains |= measuring(self.unseen.test, own, opening)
        except _NothingToGainError as error:
            self.card.left_out[measure] = str(error)
            self.card.basis.pop(measure, None)
            return
        self.card.add(measure, {entry: of_ratio(*gains[entry], self.seed) for entry in methods})
        texts = f"{len(self.unseen.test):,} texts {self.unseen.origin}. The intervals come from resampling them."
        self.card.basis[measure] = f"{texts} {self.card.basis.get(measure, '')}".strip()
        if self.cuts:
            self._try_cuts(measure, measuring)

    def _try_cuts(self, measure: str, measuring: _Measuring) -> None:
        try:
            gains = measuring(self.unseen.choosing, self.cuts, None)
        except _NothingToGainError as error:
            self.card.left_out[f"{measure} at other values of K"] = str(error)
            return
        for cut in self.cuts:
            gained, possible = gains[cut]
            self.card.cuts.append({"measure": measure, "k": cut.k, "score": float(gained.sum() / possible.sum())})

    def _of_loss(
        self, task: Task, texts: pa.Table, dictionaries: Mapping[Any, Dictionary], opening: int | None
    ) -> _Gains:
        is_test = texts is self.unseen.test
        losses = self.passes.losses("Measuring the loss" if is_test else "Trying K", texts, task, dictionaries, opening)
        possible = losses[ZEROED] - losses[UNCHANGED]
        if possible.sum() <= _ROUNDING * losses[UNCHANGED].sum():
            hint = " A masked model's last layer never does. Give a lower --layer." if task is Task.MASKED else ""
            raise _NothingToGainError(f"Zeroing the words' vectors in this layer doesn't raise the loss.{hint}")
        if is_test and opening is None:
            unchanged, zeroed = (losses[name].sum() / losses[PIECE_COUNTS].sum() for name in (UNCHANGED, ZEROED))
            self.card.basis[LOSS] = f"The loss is {unchanged:.2f} nats a piece, and {zeroed:.2f} with the layer zeroed."
        return {name: (losses[ZEROED] - losses[name], possible) for name in dictionaries}

    def _of_variance(
        self, width: int, texts: pa.Table, dictionaries: Mapping[Any, Dictionary], opening: int | None
    ) -> _Gains:
        wanted = {name: Wanted(one, Summary.ERROR) for name, one in dictionaries.items()}
        wanted |= {summary: Wanted(Dimensions(width), summary) for summary in (Summary.MEAN, Summary.SQUARES)}
        name = "Measuring the variance" if texts is self.unseen.test else "Trying K"
        found = self.passes.summaries(name, texts, wanted, opening)
        counts = found[WORD_COUNTS]
        sums = found[Summary.MEAN].astype(np.float64) * counts[:, None]
        mean = sums.sum(0) / max(counts.sum(), 1)
        squares = found[Summary.SQUARES][:, 0].astype(np.float64)
        # This is the sum of the squared distances of each text's words from the mean of all the words.
        possible = squares - 2 * sums @ mean + counts * (mean @ mean)
        if possible.sum() <= _ROUNDING * squares.sum():
            raise _NothingToGainError("The texts' vectors don't vary in this layer.")
        return {name: (possible - found[name][:, 0], possible) for name in dictionaries}


def _is_transcoder(dictionary: Dictionary) -> bool:
    return isinstance(dictionary, AutoencoderFeatures) and dictionary.autoencoder.is_transcoder

"""The worker that measures a language model's loss when a layer's vectors are rebuilt from a dictionary."""

import threading
from collections import Counter
from collections.abc import Callable, Hashable, Mapping

import numpy as np
import torch
from torch import Tensor

from lc_ray.corpus.sample import copy_hashes
from lc_ray.devices import BUSY
from lc_ray.encode.batches import Batch, Pieces
from lc_ray.encode.intervening import Intervention
from lc_ray.encode.tasks import Task
from lc_ray.encode.whole import WholeModel
from lc_ray.encode.words import Words
from lc_ray.engine.base import Advance
from lc_ray.explanation.readout import LOG_PROBABILITY, value_of
from lc_ray.scoring.dictionaries import Dictionary
from lc_ray.scoring.summaries import Place, Shard, ShardResults

# Beside the dictionaries' losses, a shard's results have these: the loss of the model as it is, the loss when the
# vectors are replaced by zeros, and the number of pieces that were predicted.
UNCHANGED = "unchanged"
ZEROED = "zeroed"
PIECE_COUNTS = "pieces"
# A masked language model's loss is measured on this share of a text's words, as in BERT's training.
_MASKED_SHARE = 0.15


class LossMeter:
    """A worker that returns each text's summed loss under each of the `dictionaries`, by their names.

    Every piece of every word that the run would study is rebuilt from its own vector. Special pieces, blank space
    and a first word that the reading drops stay as they are. `opening` is a piece to put before each text.
    """

    def __init__(
        self,
        place: Place,
        task: Task,
        seed: int,
        dictionaries: Mapping[Hashable, Dictionary],
        opening: int | None,
        device: str,
    ) -> None:
        self._model = WholeModel(place.source, task, place.dtype, device, place.reading)
        self._intervention = Intervention(self._model, place.layer, place.reading.site)
        if opening is not None:
            self._model.reader.splitter.before = [opening]
        self._seed = seed
        self._rebuilders: dict[Hashable, Callable[[Tensor], Tensor]] = {ZEROED: torch.zeros_like}
        for name, dictionary in dictionaries.items():
            rebuilt = dictionary.on(device).rebuilt
            assert rebuilt is not None
            self._rebuilders[name] = rebuilt
        self._lock = threading.Lock()
        self._threads = torch.get_num_threads()

    def __call__(self, job: Shard, advance: Advance) -> ShardResults:
        reader = self._model.reader
        texts = job.texts
        words = reader.studied(Words.every(texts["words"].combine_chunks()).written_as(texts)).words
        names = [UNCHANGED, PIECE_COUNTS, *self._rebuilders]
        arrays: dict[Hashable, np.ndarray] = {name: np.zeros(len(texts)) for name in names}
        counts = Counter(self._model.counts)
        if len(words.sentence):
            layout = reader.layout(words, one_window=True)
            counts.update(layout.counts)
            text_of_word = words.sentence[layout.kept]
            hashes = copy_hashes(texts["text"])
            with self._lock, BUSY.working(), torch.inference_mode():
                torch.set_num_threads(self._threads)
                for batch in self._model.batches(layout):
                    pieces = layout.pieces_of(batch)
                    rows = np.empty(len(batch.inputs["input_ids"]), np.int64)
                    rows[pieces.window] = text_of_word[batch.rows]
                    for name, values in self._measure(batch, pieces, hashes[rows]).items():
                        arrays[name][rows] = values
        advance(len(texts))
        return ShardResults(job.start, arrays, counts)

    def close(self) -> None:
        """Abandon the shard under way."""
        self._model.cancelled.set()

    def _measure(self, batch: Batch, pieces: Pieces, hashes: np.ndarray) -> dict[Hashable, np.ndarray]:
        """Compute every loss for each of a batch's windows, whose texts have these `hashes`."""
        piece_ids = batch.inputs["input_ids"]
        of_words = pieces.masks(piece_ids.shape[1])
        is_replaced = np.zeros(piece_ids.shape, bool)
        np.logical_or.at(is_replaced, pieces.window, of_words)
        if self._model.task is Task.MASKED:
            is_counted = self._masked_pieces(of_words, pieces.window, hashes)
            # The mask is a special piece, whose vector is unlike any that was clustered.
            is_replaced &= ~is_counted
            shown_ids = np.where(is_counted, self._model.tokenizer.mask_token_id, piece_ids)
            targets = piece_ids
        else:
            # A place predicts the next piece. It counts if its own vector is replaced, and a next piece exists.
            is_counted = is_replaced.copy()
            is_counted[:, -1] = False
            shown_ids = piece_ids
            targets = np.roll(piece_ids, -1, axis=1)
        inputs = self._model.upload(batch.inputs | {"input_ids": shown_ids})
        marks = self._model.upload({"targets": targets, "counted": is_counted, "replaced": np.flatnonzero(is_replaced)})

        def summed_loss(logits: Tensor) -> Tensor:
            log_probabilities = value_of(logits, marks["targets"], LOG_PROBABILITY, is_multi_label=False)
            return -torch.where(marks["counted"], log_probabilities, 0).sum(1)

        state, logits = self._intervention.read(inputs)
        losses: dict[Hashable, Tensor] = {UNCHANGED: summed_loss(logits)}
        by_piece = state.flatten(0, 1)
        vectors = by_piece[marks["replaced"]].float()
        for name, rebuilt in self._rebuilders.items():
            replacements = rebuilt(vectors) if len(vectors) else vectors
            changed = by_piece.index_copy(0, marks["replaced"], replacements.to(state.dtype))
            losses[name] = summed_loss(self._intervention.resume(inputs, changed.reshape(state.shape)))
        on_host = self._model.check_finite(torch.stack(list(losses.values())).cpu().numpy())
        return {**dict(zip(losses, on_host, strict=True)), PIECE_COUNTS: is_counted.sum(1)}

    def _masked_pieces(self, of_words: np.ndarray, window_of_word: np.ndarray, hashes: np.ndarray) -> np.ndarray:
        """Choose the words to hide behind a mask, and mark their pieces. A text's choice depends only on the text."""
        is_masked = np.zeros((len(hashes), of_words.shape[1]), bool)
        for window, text_hash in enumerate(hashes.tolist()):
            candidates = of_words[window_of_word == window]
            count = max(1, round(_MASKED_SHARE * len(candidates)))
            random = np.random.default_rng([self._seed, text_hash])
            is_masked[window] = random.choice(candidates, count, replace=False).any(0)
        return is_masked

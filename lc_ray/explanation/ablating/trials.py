"""The trials of an ablation. Each takes one concept out of one sentence, and then as many random words instead.

The layers below are run once for a sentence. Its trials then differ only in which of its vectors are replaced.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import torch

from lc_ray.bcn.classifier.assigner import Assigner
from lc_ray.corpus.pairs import halves_of
from lc_ray.corpus.units import SENTENCE
from lc_ray.corpus.written import PAIR
from lc_ray.encode.batches import Batch, Pieces
from lc_ray.encode.intervening import Intervention
from lc_ray.encode.layers import Inputs
from lc_ray.encode.tasks import CLASSIFIERS, Task
from lc_ray.encode.whole import WholeModel
from lc_ray.encode.words import Words
from lc_ray.explanation.assigning import NO_CONCEPT, concepts_of
from lc_ray.explanation.readout import LOG_PROBABILITY, value_of

TRIALS = pa.schema(
    {
        "sentence_id": pa.int64(),
        "concept": pa.int32(),
        "occurrences": pa.int32(),
        "effect": pa.float32(),
        "control": pa.float32(),
    }
)
# A masked language model's loss is measured on this share of a sentence's words, as in BERT's training.
_MASKED_SHARE = 0.15


@dataclass(frozen=True)
class Design:
    """What an ablation does to each sentence.

    Attributes:
        assigner: Finds the concepts' occurrences.
        mean: The vector that replaces theirs.
        concepts: The concepts to test, or None for all.
        measure: What is measured of a classifier's class.
        target: That class, or None for the one that the model predicts.
        spares_first_piece: Whether a control leaves the first piece alone, since its vector is of another kind.
        seed: Decides the random words, together with the sentence's id.
    """

    assigner: Assigner
    mean: np.ndarray
    concepts: list[int] | None
    measure: str
    target: int | None
    spares_first_piece: bool
    seed: int


@dataclass(frozen=True)
class _Trial:
    """One concept in one window. Each mask marks the pieces that are replaced."""

    window: int
    concept: int
    occurrences: int
    of_concept: np.ndarray
    of_control: np.ndarray


@dataclass(frozen=True)
class _Scoring:
    """How a batch's output is scored: a weighted sum of the values of `classes`. Both are (windows, places)."""

    classes: torch.Tensor
    weights: torch.Tensor


class Ablator:
    """Runs the trials of sentences on a whole model."""

    def __init__(self, model: WholeModel, design: Design) -> None:
        self._model = model
        self._design = design
        self._classify = design.assigner.on(model.device)
        self._intervention = Intervention(model, design.assigner.layer, design.assigner.reading.site)
        self._mean = torch.tensor(design.mean, device=model.device)
        self._measure = design.measure if model.task in CLASSIFIERS else LOG_PROBABILITY
        self._unknown = 0  # The words of the present table that are unlike anything clustered.
        self._of_sentences = design.assigner.reading.unit == SENTENCE

    def trials(
        self, table: pa.Table, sentence_ids: np.ndarray, advance: Callable[[int], None]
    ) -> tuple[pa.Table, dict[str, int]]:
        """Run every trial of a table's sentences. Returns a table of `TRIALS`, and counts of what was left out."""
        reader = self._model.reader
        words, concepts = self._occurrences(table)
        tables = [TRIALS.empty_table()]
        self._unknown = 0
        counts = {"unreadable": len(table)}
        if len(words.sentence):
            if PAIR in table.column_names:
                layout = reader.layout_for_head(words, reader.reading.pooling, one_window=True)
            else:
                layout = reader.layout(words, one_window=True)
            words = words.take(layout.kept)
            counts = {"unreadable": len(table) - len(layout.windows), **layout.counts}
            with torch.inference_mode():
                for batch in self._model.batches(layout):
                    pieces = layout.pieces_of(batch)
                    known = None if concepts is None else concepts[layout.kept[batch.rows]]
                    tables.append(self._batch_trials(batch, pieces, words.take(batch.rows), known, sentence_ids))
                    advance(batch.sentences)
        advance(counts["unreadable"])
        trials = pa.concat_tables(tables).sort_by([("sentence_id", "ascending"), ("concept", "ascending")])
        fallbacks = self._model.counts | {"all_layers": int(not self._intervention.skips_layers_below)}
        return trials, counts | fallbacks | {"unfamiliar": self._unknown}

    def _occurrences(self, table: pa.Table) -> tuple[Words, np.ndarray | None]:
        """Choose the units that the run would study. Also give their concepts if the trials' own pass can't.

        That is so for the words of pairs, since the run's concepts are those of texts that were read alone.
        """
        assigner = self._design.assigner
        reader = self._model.reader
        if PAIR not in table.column_names or self._of_sentences:
            return reader.studied(assigner.reading.units(table, assigner.phrases)).words, None
        halves = halves_of(table)
        units = reader.studied(assigner.reading.units(halves.table, assigner.phrases)).words
        units, concepts, _ = concepts_of(self._model, self._intervention, assigner, self._classify, units)
        position = units.position + halves.position[units.sentence]
        in_pairs = Words(table["words"].combine_chunks(), halves.row[units.sentence], position, units.length)
        return in_pairs.written_as(table), concepts

    def _batch_trials(
        self, batch: Batch, pieces: Pieces, words: Words, concepts: np.ndarray | None, sentence_ids: np.ndarray
    ) -> pa.Table:
        """Run the trials of one batch. `words` are its occurrences, and `concepts` theirs if those are known."""
        piece_ids = batch.inputs["input_ids"]
        windows, length = piece_ids.shape
        masks = pieces.masks(length)
        is_word = words.spans.length == 1
        id_of_window = np.empty(windows, np.int64)
        id_of_window[pieces.window] = sentence_ids[words.sentence]
        randoms = [np.random.default_rng([self._design.seed, number]) for number in id_of_window.tolist()]

        hidden = np.zeros((windows, length), bool)
        if self._model.task is Task.MASKED:
            for window, random in enumerate(randoms):
                candidates = masks[is_word & (pieces.window == window)]
                count = max(1, round(_MASKED_SHARE * len(candidates)))
                hidden[window] = random.choice(candidates, count, replace=False).any(0)
        mask_id = self._model.tokenizer.mask_token_id or 0
        inputs = self._model.upload(batch.inputs | {"input_ids": np.where(hidden, mask_id, piece_ids)})
        state, logits = self._intervention.read(inputs)
        scoring = self._scoring(logits, piece_ids, pieces, hidden)
        is_open = ~(masks & hidden[pieces.window]).any(1)
        if concepts is None:
            concepts = self._concepts(self._model.pool(state, batch), words, is_open)
        self._unknown += int((concepts[is_open] == NO_CONCEPT).sum())

        can_be_control = is_word & ((pieces.start > 0) | (not self._design.spares_first_piece))
        trials: list[_Trial] = []
        for window, random in enumerate(randoms):
            rows = is_open & (pieces.window == window)
            trials += self._window_trials(window, concepts[rows], masks[rows], masks[rows & can_be_control], random)
        if not trials:
            return TRIALS.empty_table()

        trial_windows = np.array([trial.window for trial in trials])
        replaced = np.array([trial.of_concept for trial in trials] + [trial.of_control for trial in trials])
        after = self._scores_without(inputs, state, scoring, np.tile(trial_windows, 2), replaced)
        before = self._scores(logits, scoring).cpu().numpy()[trial_windows]
        effect, control = before - self._model.check_finite(after).reshape(2, -1)
        columns = {
            "sentence_id": id_of_window[trial_windows],
            "concept": [trial.concept for trial in trials],
            "occurrences": [trial.occurrences for trial in trials],
            "effect": effect,
            "control": control,
        }
        return pa.table(columns, TRIALS)

    def _concepts(self, vectors: torch.Tensor, words: Words, is_open: np.ndarray) -> np.ndarray:
        """Give the words their concepts. Those that aren't open are behind a mask, and get NO_CONCEPT."""
        found, confidences = self._classify(vectors)
        self._model.check_finite(confidences.cpu().numpy())
        strangeness = self._classify.strangeness_of(vectors).cpu().numpy()
        is_known = is_open.copy()
        is_known[is_open] = self._design.assigner.known(words.take(is_open), strangeness[is_open])
        return np.where(is_known, found.cpu().numpy(), NO_CONCEPT)

    def _window_trials(
        self, window: int, concepts: np.ndarray, masks: np.ndarray, word_masks: np.ndarray, random: np.random.Generator
    ) -> Iterator[_Trial]:
        """Plan a trial for each wanted concept among a window's occurrences. Controls are drawn from `word_masks`."""
        for concept in np.unique(concepts[concepts != NO_CONCEPT]).tolist():
            of_concept = masks[concepts == concept].any(0)
            occurrences = int((concepts == concept).sum())
            if self._of_sentences:
                # A sentence's control is another sentence, so every sentence is tried whatever its concept.
                yield _Trial(window, concept, occurrences, of_concept, of_concept)
                continue
            # The draw is made for every concept, so that a concept's control doesn't depend on --concepts.
            is_covered = (word_masks & of_concept).any(1)
            # The other words come first, in a random order. The concept's own are drawn only if those run out.
            order = np.argsort(is_covered + random.random(len(word_masks)))
            of_control = word_masks[order[: max(1, is_covered.sum())]].max(0, initial=False)
            if self._design.concepts is None or concept in self._design.concepts:
                yield _Trial(window, concept, occurrences, of_concept, of_control)

    def _scoring(self, logits: torch.Tensor, piece_ids: np.ndarray, pieces: Pieces, hidden: np.ndarray) -> _Scoring:
        """Decide from the unchanged output which classes are followed, and at which places."""
        task = self._model.task
        counted = np.zeros(piece_ids.shape, np.float32)
        if task is Task.SEQUENCE:
            counted = np.ones((len(piece_ids), 1), np.float32)
        elif task is Task.TOKEN:
            counted[pieces.window, pieces.start] = 1
        elif task is Task.CAUSAL:
            counted[:, :-1] = 1
        else:
            counted[hidden] = 1
        weights = counted / np.maximum(counted.sum(1, keepdims=True), 1)
        if task in CLASSIFIERS:
            predicted = _by_place(logits).argmax(-1).cpu().numpy()
            classes = predicted if self._design.target is None else np.full_like(predicted, self._design.target)
        else:
            classes = np.roll(piece_ids, -1, axis=1) if task is Task.CAUSAL else piece_ids
        return _Scoring(**self._model.upload({"classes": classes, "weights": weights}))

    def _scores(self, logits: torch.Tensor, scoring: _Scoring) -> torch.Tensor:
        values = value_of(_by_place(logits), scoring.classes, self._measure, self._model.is_multi_label)
        return (values * scoring.weights).sum(1)

    def _scores_without(
        self, inputs: Inputs, state: torch.Tensor, scoring: _Scoring, windows: np.ndarray, replaced: np.ndarray
    ) -> np.ndarray:
        """Score each of `windows` with the layer's mean at the pieces that its row of `replaced` marks."""
        # One concept's control is often another's trial, so each distinct change is run once.
        distinct, which = np.unique(np.column_stack([windows, replaced]), axis=0, return_inverse=True)
        on_device = self._model.upload({"windows": distinct[:, 0], "replaced": distinct[:, 1:].astype(bool)})
        at_once = max(1, self._model.budget // replaced.shape[1])
        scores = []
        for rows, marks in zip(on_device["windows"].split(at_once), on_device["replaced"].split(at_once), strict=True):
            changed = torch.where(marks[:, :, None], self._mean, state[rows])
            logits = self._intervention.resume({name: values[rows] for name, values in inputs.items()}, changed)
            scores.append(self._scores(logits, _Scoring(scoring.classes[rows], scoring.weights[rows])))
        return torch.cat(scores).cpu().numpy()[which]


def _by_place(logits: torch.Tensor) -> torch.Tensor:
    """Give logits the shape (windows, places, classes). A text classifier has one place."""
    return logits if logits.ndim == 3 else logits[:, None]


def head_reads_words(model: WholeModel) -> bool:
    """Tell whether a text classifier's output depends on the last layer's vectors of any word."""
    intervention = Intervention(model, model.spec.depth, model.reader.reading.site)
    length = model.probe["input_ids"].shape[1]
    splitter = model.reader.splitter
    of_words = slice(len(splitter.before), length - len(splitter.after))
    with torch.inference_mode():
        state, logits = intervention.read(model.probe)
        # Reversing and shifting gives vectors that are unlike the words' own in every dimension.
        state[:, of_words] = state[:, of_words].flip(-1) + 1
        return not torch.allclose(intervention.resume(model.probe, state), logits, rtol=0, atol=1e-6)

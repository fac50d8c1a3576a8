"""The trials of an ablation. Each takes one concept out of one sentence, and then as many random words instead.

The layers below are run once for a sentence. Its trials then differ only in which of its vectors are replaced.
"""

from collections import Counter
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
from lc_ray.explanation.ablating.outcomes import ContinuationPieces, Outcome, awaiting_replies, continued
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
        sets: The sets of concepts that are taken out together, or None if each is taken out alone. A trial's
            `concept` is then the number of its set.
        outcome: The two continuations whose log-odds are measured of a decoder, or None for its loss.
        measure: What is measured of a classifier's class.
        target: That class, or None for the one that the model predicts.
        spares_first_piece: Whether a control leaves the first piece alone, since its vector is of another kind.
        seed: Decides the random words, together with the sentence's id.
    """

    assigner: Assigner
    mean: np.ndarray
    concepts: list[int] | None
    sets: list[list[int]] | None
    outcome: Outcome | None
    measure: str
    target: int | None
    spares_first_piece: bool
    seed: int


@dataclass(frozen=True)
class _Windows:
    """A batch's windows, each of which is a sentence.

    Attributes:
        batch: The model's inputs.
        pieces: Where the occurrences lie.
        ids: The sentences' ids.
        closing: The number of special pieces at the end of each.
        continuations: The outcome's two continuations for each, if there is an outcome.
    """

    batch: Batch
    pieces: Pieces
    ids: np.ndarray
    closing: int
    continuations: list[tuple[str, ...]] | None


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


@dataclass(frozen=True)
class _Pass:
    """A batch as the model reads it, the layer's states for that, and the unchanged score of each window.

    The score is the sum over `scorings`. An outcome may need a pass for each continuation, and their scores add up.
    """

    inputs: Inputs
    state: torch.Tensor
    scorings: list[_Scoring]
    scores: np.ndarray


class Ablator:
    """Runs the trials of sentences on a whole model."""

    def __init__(self, model: WholeModel, design: Design) -> None:
        self._model = model
        self._design = design
        self._classify = design.assigner.on(model.device)
        self._intervention = Intervention(model, design.assigner.layer, design.assigner.reading.site)
        self._mean = torch.tensor(design.mean, device=model.device)
        self._measure = design.measure if model.task in CLASSIFIERS else LOG_PROBABILITY
        self._continuation_pieces = ContinuationPieces(model.reader.splitter)
        self._counts: Counter[str] = Counter()  # These are of the present table.
        self._of_sentences = design.assigner.reading.unit == SENTENCE

    def trials(
        self, table: pa.Table, sentence_ids: np.ndarray, advance: Callable[[int], None]
    ) -> tuple[pa.Table, dict[str, int]]:
        """Run every trial of a table's sentences. Returns a table of `TRIALS`, and counts of what was left out."""
        reader = self._model.reader
        outcome = self._design.outcome
        words, concepts = self._occurrences(awaiting_replies(table) if outcome else table)
        continuations = list(zip(*(side.of_rows(table) for side in outcome or ()), strict=True))
        tables = [TRIALS.empty_table()]
        self._counts = Counter()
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
                    of_batch = words.take(batch.rows)
                    row_of_window = np.empty(len(batch.inputs["input_ids"]), np.int64)
                    row_of_window[pieces.window] = of_batch.sentence
                    following = [continuations[row] for row in row_of_window] if outcome else None
                    windows = _Windows(batch, pieces, sentence_ids[row_of_window], layout.closing_pieces, following)
                    tables.append(self._batch_trials(windows, of_batch, known))
                    advance(batch.sentences)
        advance(counts["unreadable"])
        trials = pa.concat_tables(tables).sort_by([("sentence_id", "ascending"), ("concept", "ascending")])
        fallbacks = self._model.counts | {"all_layers": int(not self._intervention.skips_layers_below)}
        return trials, counts | fallbacks | self._counts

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

    def _batch_trials(self, of_batch: _Windows, words: Words, concepts: np.ndarray | None) -> pa.Table:
        """Run the trials of one batch. `words` are its occurrences, and `concepts` theirs if those are known."""
        batch = of_batch.batch
        pieces = of_batch.pieces
        windows, length = batch.inputs["input_ids"].shape
        masks = pieces.masks(length)
        is_word = words.spans.length == 1
        randoms = [np.random.default_rng([self._design.seed, number]) for number in of_batch.ids.tolist()]

        hidden = np.zeros((windows, length), bool)
        if self._model.task is Task.MASKED:
            for window, random in enumerate(randoms):
                candidates = masks[is_word & (pieces.window == window)]
                count = max(1, round(_MASKED_SHARE * len(candidates)))
                hidden[window] = random.choice(candidates, count, replace=False).any(0)
        is_open = ~(masks & hidden[pieces.window]).any(1)
        if of_batch.continuations is None:
            passes = [self._own_pass(of_batch, hidden)]
        else:
            passes, is_measured = self._passes_of_outcome(of_batch, of_batch.continuations)
            is_open &= is_measured[pieces.window]
        if concepts is None:
            concepts = self._concepts(self._model.pool(passes[0].state[:, :length], batch), words, is_open)
        self._counts["unfamiliar"] += int((concepts[is_open] == NO_CONCEPT).sum())

        can_be_control = is_word & ((pieces.start > 0) | (not self._design.spares_first_piece))
        trials: list[_Trial] = []
        for window, random in enumerate(randoms):
            rows = is_open & (pieces.window == window)
            trials += self._window_trials(window, concepts[rows], masks[rows], masks[rows & can_be_control], random)
        if not trials:
            return TRIALS.empty_table()

        trial_windows = np.array([trial.window for trial in trials])
        replaced = np.array([trial.of_concept for trial in trials] + [trial.of_control for trial in trials])
        after = np.sum([self._scores_without(one, np.tile(trial_windows, 2), replaced) for one in passes], axis=0)
        before = np.sum([one.scores for one in passes], axis=0)[trial_windows]
        effect, control = before - self._model.check_finite(after).reshape(2, -1)
        columns = {
            "sentence_id": of_batch.ids[trial_windows],
            "concept": [trial.concept for trial in trials],
            "occurrences": [trial.occurrences for trial in trials],
            "effect": effect,
            "control": control,
        }
        return pa.table(columns, TRIALS)

    def _own_pass(self, windows: _Windows, hidden: np.ndarray) -> _Pass:
        """Read a batch with masks at the `hidden` pieces, to score it as the model's head does."""
        piece_ids = windows.batch.inputs["input_ids"]
        mask_id = self._model.tokenizer.mask_token_id or 0
        inputs = self._model.upload(windows.batch.inputs | {"input_ids": np.where(hidden, mask_id, piece_ids)})
        state, logits = self._intervention.read(inputs)
        scorings = [self._scoring(logits, piece_ids, windows.pieces, hidden)]
        return _Pass(inputs, state, scorings, self._scores(logits, scorings).cpu().numpy())

    def _passes_of_outcome(
        self, windows: _Windows, continuations: list[tuple[str, ...]]
    ) -> tuple[list[_Pass], np.ndarray]:
        """Read a batch with each of its two continuations, and mark the windows that have an outcome.

        Two continuations of one piece each need only one pass, since a last piece is predicted and not read.
        """
        given = windows.batch.inputs
        length = given["input_ids"].shape[1]
        texts = given["input_ids"][:, : length - windows.closing]
        pairs = []
        for pair, last in zip(continuations, texts[:, -1].tolist(), strict=True):
            first, second = (self._continuation_pieces(continuation, last) for continuation in pair)
            fits = length + max(len(first), len(second)) <= self._model.reader.max_length
            kind = "no_outcome" if not first or not second or first == second else "asked" if fits else "no_room"
            self._counts[kind] += 1
            pairs.append((first, second) if kind == "asked" else ([], []))
        width = max(length, texts.shape[1] + max(len(side) for pair in pairs for side in pair) - 1)
        padded = {name: np.pad(values, ((0, 0), (0, width - length)), "edge") for name, values in given.items()}
        by_rows: dict[bytes, tuple[np.ndarray, list[_Scoring]]] = {}
        for side, sign in enumerate((1, -1)):
            rows, predicted = continued(texts, [pair[side] for pair in pairs], width)
            arrays = {"classes": predicted.clip(0), "weights": (sign * (predicted >= 0)).astype(np.float32)}
            by_rows.setdefault(rows.tobytes(), (rows, []))[1].append(_Scoring(**self._model.upload(arrays)))
        passes = []
        for rows, scorings in by_rows.values():
            inputs = self._model.upload(padded | {"input_ids": rows})
            state, logits = self._intervention.read(inputs)
            passes.append(_Pass(inputs, state, scorings, self._scores(logits, scorings).cpu().numpy()))
        self._counts["preferred"] += int((np.sum([one.scores for one in passes], axis=0) > 0).sum())
        return passes, np.array([bool(first) for first, _ in pairs])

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
        for concept, is_member in self._members(concepts):
            of_concept = masks[is_member].any(0)
            occurrences = int(is_member.sum())
            if self._of_sentences:
                # A sentence's control is another sentence, so every sentence is tried whatever its concept.
                yield _Trial(window, concept, occurrences, of_concept, of_concept)
                continue
            # The draw is made for every concept, so that a concept's control doesn't depend on --concepts.
            is_covered = (word_masks & of_concept).any(1)
            # The other words come first, in a random order. The concept's own are drawn only if those run out.
            order = np.argsort(is_covered + random.random(len(word_masks)))
            of_control = word_masks[order[: max(1, is_covered.sum())]].max(0, initial=False)
            if self._design.sets or self._design.concepts is None or concept in self._design.concepts:
                yield _Trial(window, concept, occurrences, of_concept, of_control)

    def _members(self, concepts: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Yield the number of each concept or set that is among some occurrences' concepts, and a mask of its own."""
        if self._design.sets is None or self._of_sentences:
            yield from ((one, concepts == one) for one in np.unique(concepts[concepts != NO_CONCEPT]).tolist())
            return
        for number, of_set in enumerate(self._design.sets):
            is_member = np.isin(concepts, of_set)
            if is_member.any():
                yield number, is_member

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

    def _scores(self, logits: torch.Tensor, scorings: list[_Scoring]) -> torch.Tensor:
        sums = []
        for scoring in scorings:
            values = value_of(_by_place(logits), scoring.classes, self._measure, self._model.is_multi_label)
            sums.append((values * scoring.weights).sum(1))
        return torch.stack(sums).sum(0)

    def _scores_without(self, read: _Pass, windows: np.ndarray, replaced: np.ndarray) -> np.ndarray:
        """Score each of `windows` with the layer's mean at the pieces that its row of `replaced` marks."""
        width = read.state.shape[1]
        replaced = np.pad(replaced, ((0, 0), (0, width - replaced.shape[1])))
        # One concept's control is often another's trial, so each distinct change is run once.
        distinct, which = np.unique(np.column_stack([windows, replaced]), axis=0, return_inverse=True)
        on_device = self._model.upload({"windows": distinct[:, 0], "replaced": distinct[:, 1:].astype(bool)})
        at_once = max(1, self._model.budget // width)
        scores = []
        for rows, marks in zip(on_device["windows"].split(at_once), on_device["replaced"].split(at_once), strict=True):
            changed = torch.where(marks[:, :, None], self._mean, read.state[rows])
            logits = self._intervention.resume({name: values[rows] for name, values in read.inputs.items()}, changed)
            scorings = [_Scoring(scoring.classes[rows], scoring.weights[rows]) for scoring in read.scorings]
            scores.append(self._scores(logits, scorings))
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

"""Explaining one text on one device: its prediction, its words' attributions and concepts, and their faithfulness."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from scipy import special

from lc_ray.bcn.classifier.assigner import Assigner
from lc_ray.corpus.pairs import halves_of
from lc_ray.corpus.sample import text_hashes
from lc_ray.corpus.units import SENTENCE
from lc_ray.corpus.written import PAIR, edited
from lc_ray.encode.batches import Pieces
from lc_ray.encode.intervening import Intervention
from lc_ray.encode.pieces import MASK
from lc_ray.encode.predicting import chosen_classes, logits_of_rows
from lc_ray.encode.spec import OF_SENTENCE
from lc_ray.encode.tasks import Task
from lc_ray.encode.whole import WholeModel
from lc_ray.encode.words import Words
from lc_ray.errors import InputError
from lc_ray.explanation.assigning import NO_CONCEPT, concepts_of
from lc_ray.explanation.explaining.answers import BETWEEN_CLASSES
from lc_ray.explanation.explaining.attribution import Output, attribute
from lc_ray.explanation.readout import PROBABILITY, value_of

# Faithfulness removes this share of a text's words: once those with the highest attributions, and then at random.
REMOVED_SHARE = 0.2
RANDOM_REMOVALS = 5
_LISTED_CLASSES = 10
_NO_ENTITY = "O"

Record = dict[str, Any]
Classes = tuple[str, ...]
_UNKNOWN: Record = {"concept": None, "confidence": 0.0}


@dataclass(frozen=True)
class Question:
    """What is asked of each text.

    Attributes:
        assigner: Finds the words' concepts.
        target: The class to explain, or None for the predicted one.
        position: The word whose tag is explained. By default it is the first wrong one, or else the surest entity.
        steps: The steps of integrated gradients, or None for as many as they need.
        seed: Decides the words that are removed at random, together with the text.
    """

    assigner: Assigner
    target: int | None
    position: int | None
    steps: int | None
    seed: int


class Explainer:
    """A whole model that explains texts. Only one thread at a time may use it.

    The prediction and the attributions are those for the text as it was written. The concepts come from a second
    pass, over the pieces that the run's reading gives, so that they are the ones that `Run.assign` finds.
    """

    def __init__(self, model: WholeModel, question: Question) -> None:
        if model.module.config.is_encoder_decoder:
            raise InputError(f"{model.spec.name} has an encoder and a decoder, and only models with one are explained.")
        self.model = model
        self.question = question
        self._classify = question.assigner.on(model.device)
        self._layer = Intervention(model, question.assigner.layer, question.assigner.reading.site)

    @classmethod
    def load(cls, load_model: Callable[[str], WholeModel], question: Question, device: str) -> "Explainer":
        """Load a model on a device, to explain its texts."""
        return cls(load_model(device), question)

    def explain(self, text: pa.Table, answer: Classes | list[Classes | None] | None = None) -> Record | None:
        """Explain the text in a table's one row, or return None if the model can read none of it.

        `answer` has the right classes if those are known, or for a token classifier each word's right tags.
        """
        model = self.model
        words = text["words"][0].as_py()
        readable, _ = Words.every([words]).written_as(text).readable(model.reader.splitter)
        if not len(readable.position):
            return None
        layout = model.reader.layout_for_head(readable, "mean", one_window=True)
        if not layout.rows:
            return None
        readable = readable.take(layout.kept)
        batch = next(model.batches(layout))
        pieces = layout.pieces_of(batch)
        inputs = model.upload(batch.inputs)
        with torch.no_grad():
            all_logits = model.check_finite(model.logits(inputs)[0].cpu().numpy())

        row = self._row_explained(readable, pieces, all_logits, answer)
        position = None if row is None else int(readable.position[row])
        piece = None if row is None else int(pieces.start[row])
        if model.task is Task.CAUSAL:
            piece = len(all_logits) - 1
        logits = all_logits if piece is None else all_logits[piece]
        predicted = int(logits.argmax())
        chosen = chosen_classes(model, logits[None])[0] if model.classes else [self._name_of(predicted)]
        right: Any = answer[position] if isinstance(answer, list) and position is not None else answer
        explained = self._class_explained(logits, right)

        masks = pieces.masks(batch.inputs["input_ids"].shape[1])
        if model.task is Task.MASKED:
            masks[row] = False
        attributed = attribute(model, inputs, masks.max(0), Output(explained, piece), self.question.steps)
        attributions = np.zeros(len(words))
        # Two words may share a piece, as in `don’t`, and then share its attribution.
        attributions[readable.position] = masks @ (attributed.pieces / np.maximum(masks.sum(0), 1))

        probabilities = self._probabilities(logits)
        pair = text[PAIR][0].as_py() if PAIR in text.column_names else None
        record = {
            "prediction": BETWEEN_CLASSES.join(chosen),
            "probability": float(probabilities[predicted]),
            "probabilities": self._likeliest(probabilities),
            "explained": self._name_of(explained),
            "position": position,
            "second_starts": pair["first_words"] if pair else None,
            "answer": None if right is None else BETWEEN_CLASSES.join(right),
            "is_wrong": None if right is None else self._is_wrong(chosen, right),
            "change": attributed.change,
            "steps": attributed.steps,
            "is_rough": attributed.is_rough,
            "cut_short": bool(layout.counts["cut_short"]),
            "faithfulness": self._faithfulness(readable, attributions, position, explained),
        }
        return record | self._units(text, attributions)

    def _is_wrong(self, chosen: list[str], right: Classes) -> bool:
        """Judge a prediction. A multi-label model must choose all the right classes, and any other one of them."""
        return set(chosen) != set(right) if self.model.is_multi_label else chosen[0] not in right

    def _class_explained(self, logits: np.ndarray, right: Classes | None) -> int:
        """Choose the target, or else the likeliest of the wrongly chosen classes, or else the likeliest of all."""
        if self.question.target is not None:
            return self.question.target
        if self.model.is_multi_label and right is not None:
            is_mistake = (logits > 0) & ~np.isin(self.model.classes, right)
            if is_mistake.any():
                return int(np.where(is_mistake, logits, -np.inf).argmax())
        return int(logits.argmax())

    def _row_explained(self, words: Words, pieces: Pieces, logits: np.ndarray, answer: Any) -> int | None:
        """Choose the word at which the output is read, as a row of `words`. Some heads read at no word."""
        if self.model.task is Task.MASKED:
            texts = words.texts.to_pylist()
            if MASK not in texts:
                raise InputError(f"The blank is beyond the {self.model.reader.max_length} pieces that the model reads.")
            return texts.index(MASK)
        if self.model.task is not Task.TOKEN:
            return None
        positions = words.position.tolist()
        asked = self.question.position
        if asked is not None:
            if asked not in positions:
                raise InputError(f"--position is {asked}, and the model reads words 0 to {positions[-1]} of the text.")
            return positions.index(asked)
        probabilities = np.array([self._probabilities(row) for row in logits[pieces.start]])
        tags = [self.model.classes[number] for number in probabilities.argmax(1)]
        chosen = chosen_classes(self.model, logits[pieces.start])
        for row, position in enumerate(positions):
            if answer and answer[position] is not None and self._is_wrong(chosen[row], answer[position]):
                return row
        is_entity = np.array(tags) != _NO_ENTITY
        return int(np.argmax(is_entity + probabilities.max(1)))

    def _concepts(self, text: pa.Table) -> Iterator[tuple[int, int, Record]]:
        """Yield the position and the length of each unit that the run would study, with its concept and confidence."""
        model = self.model
        assigner = self.question.assigner
        halves = halves_of(text)
        units = model.reader.studied(assigner.reading.units(halves.table, assigner.phrases)).words
        units, concepts, confidences = concepts_of(model, self._layer, assigner, self._classify, units)
        spans = units.spans
        positions = spans.position + halves.position[spans.sentence]
        for position, length, concept, confidence in zip(positions, spans.length, concepts, confidences, strict=True):
            assigned = {
                "concept": int(concept),
                "confidence": None if assigner.threshold is None else float(confidence),
            }
            yield int(position), int(length), _UNKNOWN if concept == NO_CONCEPT else assigned

    def _units(self, text: pa.Table, attributions: np.ndarray) -> Record:
        """List the `words` and the `phrases`, with their concepts. In a run of sentences, a word has its sentence's."""
        words = text["words"][0].as_py()
        shown = [self.model.tokenizer.mask_token if word == MASK else word for word in words]

        def entry(position: int, length: int) -> Record:
            span = slice(position, position + length)
            return {"word": " ".join(shown[span]), "position": position, "attribution": float(attributions[span].sum())}

        entries = [entry(position, 1) | {"concept": None, "confidence": None} for position in range(len(words))]
        phrases = []
        for position, length, assigned in self._concepts(text):
            if length > 1 and self.question.assigner.reading.unit != SENTENCE:
                phrases.append(entry(position, length) | assigned | {"length": length})
            else:
                for word in entries[position : position + length]:
                    word.update(assigned)
        return {"words": entries, "phrases": phrases}

    def _faithfulness(self, words: Words, attributions: np.ndarray, kept: int | None, explained: int) -> Record | None:
        """Measure how far the class's probability falls without the top words, and without as many random ones.

        The word at the position `kept`, whose output is explained, is never removed.
        """
        all_words = words.sentences[0].as_py()
        removable = words.position[words.position != kept]
        if len(removable) < 2:
            return None
        count = max(1, round(REMOVED_SHARE * len(removable)))
        top = removable[np.argsort(-attributions[removable], kind="stable")[:count]]
        random = np.random.default_rng(text_hashes(pa.chunked_array([[" ".join(all_words)]]), self.question.seed))
        removals = [top[:0], top, *(random.choice(removable, count, replace=False) for _ in range(RANDOM_REMOVALS))]
        written = words.as_written().to_pylist()[0]
        texts = []
        for gone in removals:
            left = [word for position, word in enumerate(all_words) if position not in gone]
            texts.append({"words": left, **edited(written, all_words, dict.fromkeys(gone.tolist(), ""))})
        places = [sum(position not in gone for position in range(kept or 0)) for gone in removals]
        whole, without_top, *without_random = self._probability_in(pa.Table.from_pylist(texts), places, explained)
        return {"removed": count, "top": whole - without_top, "random": whole - float(np.mean(without_random))}

    def _probability_in(self, texts: pa.Table, positions: Sequence[int], number: int) -> list[float]:
        """Compute a class's probability for each text. A head that reads at a word does so at `positions`."""
        sentences = Words.of_sentences(texts)
        if self.model.task in (Task.TOKEN, Task.MASKED):
            words = replace(sentences, position=np.array(positions), length=None)
            layout = self.model.reader.layout_for_head(words, "first")
        else:
            layout = self.model.reader.layout_for_head(sentences, OF_SENTENCE + "last")
        logits = torch.from_numpy(logits_of_rows(self.model, layout))
        return value_of(logits, torch.full((len(texts),), number), PROBABILITY, self.model.is_multi_label).tolist()

    def _probabilities(self, logits: np.ndarray) -> np.ndarray:
        """Turn one row of logits into probabilities. A head with one output gives a score, which stays as it is."""
        if self.model.is_multi_label:
            return special.expit(logits)
        return logits if len(logits) == 1 else special.softmax(logits)

    def _likeliest(self, probabilities: np.ndarray) -> dict[str, float]:
        order = np.argsort(-probabilities, kind="stable")[:_LISTED_CLASSES]
        return {self._name_of(number): float(probabilities[number]) for number in order.tolist()}

    def _name_of(self, number: int) -> str:
        """Name a class, or spell a piece of a language model's vocabulary."""
        return self.model.classes[number] if self.model.classes else self.model.tokenizer.decode([number])

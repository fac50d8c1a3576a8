"""A run as other tools count it: by line and position. What was imported keeps the numbers that it came with."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from lc_ray.discovery.supplied_labels import as_labels
from lc_ray.errors import InputError
from lc_ray.labels.consolidated import AUTOMATIC, MODEL, Naming, name_concepts
from lc_ray.labels.store import LabelStore
from lc_ray.peers.conceptx import NO_LABEL, SEPARATOR
from lc_ray.peers.neurox import Activations
from lc_ray.run.reading import Run
from lc_ray.run.records import Slot
from lc_ray.run.stored import Stored


@dataclass(frozen=True)
class NamedCluster:
    """A concept as the exported files know it."""

    number: int
    naming: Naming
    original_text: str | None  # the annotation that it was imported with, if its labels still say the same


class ExportedRun:
    """The parts of a run that the exported formats are made from.

    Attributes:
        stored: The run's results.
        run: The same, for reading.
        layers: The layers to export.
        sentences: The run's table of sentences.
        words: Each sentence's words, without spaces in them.
        notes: What the user should be told.
    """

    def __init__(self, stored: Stored, layers: list[int]) -> None:
        self.stored = stored
        self.run = Run(stored)
        self.layers = layers
        self.notes: list[str] = []
        self.sentences = self.run.sentences()
        self._import_info = _import_info(stored)
        # This has each sentence's line in the files, from 0. An import's empty lines are put back.
        self._line = self.sentences["line"].to_numpy() - 1 if self._import_info else np.arange(len(self.sentences))
        self._sentence_id = self.run.tokens()["sentence_id"].to_numpy()
        self._position = self.run.tokens()["position"].to_numpy()
        self.words = self._spaceless_words()

    @property
    def imported_columns(self) -> dict[str, str]:
        """The name that each column of imported labels came with."""
        return self._import_info.get("labels", {})

    @cached_property
    def texts(self) -> list[str]:
        """The lines of the file of sentences."""
        if self._import_info:
            return self.as_lines([[text] for text in self.sentences["text"].to_pylist()])
        return self.as_lines(self.words)

    def check_vectors(self, every_word: bool) -> None:
        """Refuse a run that lacks a layer's vectors or, with `every_word`, one that has them only for some words."""
        for layer in self.layers:
            self.stored.vectors(layer)
        if not every_word:
            return
        lacking = sum(map(len, self.words)) - len(self._sentence_id)
        has_only_clustered_words = lacking and self._import_info.get("clusters")
        if not self.stored.state.settings["keep_all"] or has_only_clustered_words:
            remedy = "Run it with --keep-all first."
            if self._import_info:
                remedy = "Make a run of its sentences with --keep-all."
            raise InputError(f"NeuroX's files have every word's vector, and the run lacks {lacking:,}. {remedy}")
        if lacking:
            self.notes.append(f"{lacking:,} word(s) have no vector, and get zeros in NeuroX's files.")

    def as_lines(self, by_sentence: list[list[str]]) -> list[str]:
        """Join each sentence's words or labels with spaces, and put them on the sentence's line."""
        lines = [""] * self._import_info.get("sentences", len(by_sentence))
        for line, items in zip(self._line, by_sentence, strict=True):
            lines[line] = " ".join(items)
        return lines

    def label_lines(self, labels: list[Any]) -> list[str]:
        """Lay out a label for each occurrence as lines parallel to `texts`. Every other word gets NO_LABEL."""
        by_sentence = [[NO_LABEL] * len(words) for words in self.words]
        for sentence, position, label in zip(self._sentence_id, self._position, labels, strict=True):
            if label:
                by_sentence[sentence][position] = without_spaces(label)
        return self.as_lines(by_sentence)

    def joined_tags(self, tagset: str) -> list[str | None]:
        """Give each occurrence's tags from a tag set as one string, or None where it has none."""
        joined: list[str | None] = [None] * len(self._sentence_id)
        tags = self.run.tags(tagset)
        for token, tag in zip(tags["token_id"].to_pylist(), tags["tag"].to_pylist(), strict=True):
            joined[token] = f"{joined[token]}{SEPARATOR}{tag}" if joined[token] else tag
        return joined

    def clusters(self, layer: int) -> pa.Table:
        """Give a row for each occurrence, as `conceptx.read_clusters` does."""
        if self._has_imported_clusters(layer):
            return self.stored.table(f"concepts/{layer}", "imported")
        concepts = self.run.concepts(layer)
        words = self.run.tokens()["word"].to_pandas()
        columns = {
            "count": words.groupby(words).cumcount().to_numpy() + 1,
            "sentence": self._line[self._sentence_id],
            "position": self._position,
            "cluster": concepts,
            "order": concepts,
        }
        return pa.table(columns)

    def named_clusters(self, layer: int) -> list[NamedCluster]:
        """List a layer's concepts with their numbers in the files and their labels."""
        cluster_numbers = self.clusters(layer)["cluster"].to_pylist()
        number_of = dict(zip(self.run.concepts(layer).tolist(), cluster_numbers, strict=True))
        texts = self._import_info["annotations"].get(str(layer), {}) if self._has_imported_clusters(layer) else {}
        named = []
        for concept, naming in enumerate(self.namings(layer)):
            text = texts.get(str(number_of[concept]), "")
            still_holds = as_labels(text) == given_labels(naming)
            named.append(NamedCluster(number_of[concept], naming, text if still_holds else None))
        return named

    def namings(self, layer: int) -> list[Naming]:
        """Name a layer's concepts by their consolidated labels, or else a language model's, or else automatically."""
        answers = LabelStore(self.stored.folder).answers()
        automatic_names = self.run.summary(layer)["name"].to_pylist()
        namings = name_concepts(answers, layer, self.stored[f"concepts/{layer}"].digest, automatic_names, True)
        by_model = sum(naming.source == MODEL for naming in namings)
        if by_model:
            self.notes.append(
                f"{by_model:,} concept(s) of layer {layer} are model-labelled, which these files can't say."
            )
        return namings

    def activations(self, layers: list[int]) -> Iterator[Activations]:
        """Yield each line's vectors in these layers, reading one part at a time. A word without a vector gets zeros."""

        def rows_of(layer: int) -> Iterator[np.ndarray]:
            for part in self.stored[f"vectors/{layer}"].parts:
                yield from self.stored.folder.get_vectors(part.file)

        streams = [rows_of(layer) for layer in layers]
        first_token = np.searchsorted(self._line[self._sentence_id], np.arange(len(self.texts) + 1))
        for line, text in enumerate(self.texts):
            vectors = np.zeros((len(layers), len(text.split()), self.stored.model.width), np.float32)
            for position in self._position[first_token[line] : first_token[line + 1]]:
                vectors[:, position] = [next(stream) for stream in streams]
            yield Activations(text, vectors)

    def _has_imported_clusters(self, layer: int) -> bool:
        return "imported" in self.stored[f"concepts/{layer}"].tables

    def _spaceless_words(self) -> list[list[str]]:
        sentences = []
        changed = 0
        for words in self.sentences["words"].to_pylist():
            spaceless = [without_spaces(word) for word in words]
            changed += sum(before != after for before, after in zip(words, spaceless, strict=True))
            sentences.append(spaceless)
        if changed:
            self.notes.append(f"{changed:,} word(s) hold a space, which is written as _.")
        return sentences


def _import_info(stored: Stored) -> dict[str, Any]:
    """Read what `lc-ray import` recorded of its files. It is empty for a run that wasn't imported."""
    supplied = stored.state.resolved.imported
    result = Slot(stored.folder, supplied.result).record() if supplied else None
    return result.info if result else {}


def given_labels(naming: Naming) -> tuple[str, ...]:
    """Return the labels that a person or a language model gave a concept, and none for an automatic name."""
    return () if naming.source == AUTOMATIC else naming.labels


def without_spaces(word: str) -> str:
    """Put _ for the spaces in a word or label, since the files separate them by spaces."""
    return "_".join(word.split()) or "_"

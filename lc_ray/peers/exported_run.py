"""A run as other tools count it: by line and position. What was imported keeps the numbers that it came with."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice, repeat

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.align.counts import JOINER, combinations
from lc_ray.discovery.supplied_labels import as_labels
from lc_ray.errors import InputError
from lc_ray.labels.consolidated import AUTOMATIC, MODEL, Naming, name_concepts
from lc_ray.labels.store import LabelStore
from lc_ray.peers.conceptx import NO_LABEL, SEPARATOR
from lc_ray.peers.neurox import Activations
from lc_ray.run.catalogue import CONCEPTS, IMPORT
from lc_ray.run.facts import ImportFacts
from lc_ray.run.reading import Run
from lc_ray.run.records import Slot
from lc_ray.run.stored import Stored
from lc_ray.run.tables import concat
from lc_ray.stages.shards import places


def without_spaces(texts: pa.Array) -> pa.Array:
    """Put _ for the spaces in words or labels, since the files separate them by spaces."""
    encoded = texts.dictionary_encode()
    spellings = ["_".join(text.split()) or "_" for text in encoded.dictionary.to_pylist()]
    return pa.array(spellings, pa.string()).take(encoded.indices)


def joined(offsets: pa.Array | np.ndarray, items: pa.Array) -> pa.Array:
    """Join the items from each offset up to the next with spaces."""
    return pc.binary_join(pa.ListArray.from_arrays(offsets, items), " ")


@dataclass(frozen=True)
class Block:
    """Consecutive sentences, and their occurrences.

    Attributes:
        sentences: Their rows of the run's table of sentences.
        line: Each sentence's line in the files, from 0.
        tokens: The ids of their occurrences.
        sentence: Each occurrence's row in `sentences`.
        position: Each occurrence's position in its sentence.
    """

    sentences: pa.Table
    line: np.ndarray
    tokens: slice
    sentence: np.ndarray
    position: np.ndarray

    @cached_property
    def words(self) -> pa.ListArray:
        """Each sentence's words, without spaces in them."""
        words = self.sentences["words"].combine_chunks()
        return pa.ListArray.from_arrays(words.offsets, without_spaces(words.values))

    @property
    def places(self) -> np.ndarray:
        """Where each occurrence is among all the block's words."""
        return self.words.offsets.to_numpy()[self.sentence] + self.position

    def changed_words(self) -> int:
        """Count the words that `without_spaces` has changed."""
        return pc.sum(pc.not_equal(pc.list_flatten(self.sentences["words"]), self.words.values)).as_py() or 0

    def label_lines(self, labels: pa.Array) -> pa.Array:
        """Lay out a label for each occurrence as a line for each sentence. Every other word gets NO_LABEL."""
        labels = pc.if_else(pc.equal(labels, ""), NO_LABEL, labels).fill_null(NO_LABEL)
        choices = pa.concat_arrays([without_spaces(labels), pa.array([NO_LABEL])])
        choice_of_word = np.full(len(self.words.values), len(labels))
        choice_of_word[self.places] = np.arange(len(labels))
        return joined(self.words.offsets, choices.take(choice_of_word))

    def in_context(self, reach: int) -> pa.Array:
        """Quote up to `reach` words on each side of each occurrence, which is put in brackets."""
        offsets = self.words.offsets.to_numpy()
        places = self.places
        first = np.maximum(places - reach, offsets[self.sentence])
        lengths = np.minimum(places + reach + 1, offsets[self.sentence + 1]) - first
        edges = np.r_[0, np.cumsum(lengths)]
        quoted = np.arange(edges[-1]) + np.repeat(first - edges[:-1], lengths)
        # The words in brackets are put after the block's own, and each takes the place of its occurrence.
        words = self.words.values
        bracketed = pc.binary_join_element_wise("[", words.take(places), "]", "")
        quoted[edges[:-1] + places - first] = len(words) + np.arange(len(places))
        return joined(edges.astype(np.int32), pa.concat_arrays([words, bracketed]).take(quoted))


def _file_lines(blocks: Iterator[Block], text_of: Callable[[Block], pa.Array], count: int) -> Iterator[str]:
    """Yield the `count` lines of a file that has `text_of` each sentence on that sentence's line."""
    next_line = 0
    for block in blocks:
        for line, text in zip(block.line.tolist(), text_of(block).to_pylist(), strict=True):
            yield from [""] * (line - next_line)
            yield text
            next_line = line + 1
    yield from [""] * (count - next_line)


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
        notes: What the user should be told.
    """

    def __init__(self, stored: Stored, layers: list[int]) -> None:
        self.stored = stored
        self.run = Run(stored)
        self.layers = layers
        self.notes: list[str] = []
        self._imported = _import_facts(stored)
        self._places = places(stored.folder, stored["occurrences"])
        changed = sum(block.changed_words() for block in self.blocks())
        if changed:
            self.notes.append(f"{changed:,} word(s) hold a space, which is written as _.")

    @property
    def imported_columns(self) -> dict[str, str]:
        """The name that each column of imported labels came with."""
        return self._imported.labels if self._imported else {}

    def blocks(self) -> Iterator[Block]:
        """Yield the run's sentences and occurrences, a stored block at a time."""
        sentence_id = self._places.sentence_id
        position = self._places.position
        for part in self.stored["sentences"].parts:
            sentences = self.stored.folder.get_table(part.file)
            # An import's empty lines are put back.
            line = sentences["line"].to_numpy() - 1 if self._imported else np.arange(part.start, part.stop)
            tokens = slice(*np.searchsorted(sentence_id, [part.start, part.stop]).tolist())
            yield Block(sentences, line, tokens, sentence_id[tokens] - part.start, position[tokens])

    def lines(self, text_of: Callable[[Block], pa.Array]) -> Iterator[str]:
        """Yield the lines of a file that has `text_of` each sentence."""
        return _file_lines(self.blocks(), text_of, self._imported.sentences if self._imported else 0)

    def text_of(self, block: Block) -> pa.Array:
        """Give each sentence of a block its text in the file of sentences."""
        return block.sentences["text"] if self._imported else pc.binary_join(block.words, " ")

    def check_vectors(self, every_word: bool) -> None:
        """Refuse a run that lacks a layer's vectors or, with `every_word`, one that has them only for some words."""
        for layer in self.layers:
            self.stored.vectors(layer)
        if not every_word:
            return
        lacking = sum(len(block.words.values) - len(block.position) for block in self.blocks())
        has_only_clustered_words = lacking and self._imported and self._imported.clusters
        if not self.stored.settings.keep_all or has_only_clustered_words:
            remedy = "Run it with --keep-all first."
            if self._imported:
                remedy = "Make a run of its sentences with --keep-all."
            raise InputError(f"NeuroX's files have every word's vector, and the run lacks {lacking:,}. {remedy}")
        if lacking:
            self.notes.append(f"{lacking:,} word(s) have no vector, and get zeros in NeuroX's files.")

    def joined_tags(self, tagset: str) -> Callable[[slice], pa.Array]:
        """Make a function that gives some occurrences' tags, each as one string, or as null where it has none."""
        result = self.stored[f"tags/{tagset}"]
        read = lru_cache(1)(self.stored.folder.get_table)

        def of_tokens(tokens: slice) -> pa.Array:
            count = tokens.stop - tokens.start
            if not count:
                return pa.nulls(0, pa.string())
            tags = concat(read(part.file) for part in result.covering(tokens.start, tokens.stop))
            first, stop = np.searchsorted(tags["token_id"].to_numpy(), [tokens.start, tokens.stop])
            token_ids, names = combinations(tags[first:stop])
            name_of_token = np.full(count, -1)
            name_of_token[token_ids - tokens.start] = np.arange(len(token_ids))
            return pc.replace_substring(names, JOINER, SEPARATOR).take(pa.array(name_of_token, mask=name_of_token < 0))

        return of_tokens

    def clusters(self, layer: int) -> pa.Table:
        """Give a row for each occurrence, as `conceptx.read_clusters` does, and add its `word`."""
        words = self.stored.table("occurrences", "tokens", ["word"])["word"].dictionary_encode().combine_chunks()
        if self._has_imported_clusters(layer):
            return self.stored.table(f"concepts/{layer}", "imported").append_column("word", words)
        concepts = self.run.concepts(layer)
        types = pd.Series(words.indices.to_numpy())
        columns = {
            "count": types.groupby(types).cumcount().to_numpy() + 1,
            "sentence": np.concatenate([block.line[block.sentence] for block in self.blocks()]),
            "position": self._places.position,
            "cluster": concepts,
            "order": concepts,
            "word": words,
        }
        return pa.table(columns)

    def named_clusters(self, layer: int) -> list[NamedCluster]:
        """List a layer's concepts with their numbers in the files and their labels."""
        number_of = np.arange(CONCEPTS.facts(self.stored[f"concepts/{layer}"]).k)
        texts = {}
        if self._imported and self._has_imported_clusters(layer):
            number_of[self.run.concepts(layer)] = self.stored.table(f"concepts/{layer}", "imported")["cluster"]
            texts = self._imported.annotations.get(str(layer), {})
        named = []
        for concept, naming in enumerate(self.namings(layer)):
            text = texts.get(str(number_of[concept]), "")
            still_holds = as_labels(text) == given_labels(naming)
            named.append(NamedCluster(int(number_of[concept]), naming, text if still_holds else None))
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
        lines = self.lines(self.text_of)
        next_line = 0
        for block in self.blocks():
            first_token = np.searchsorted(block.sentence, np.arange(len(block.line) + 1))
            for row, line in enumerate(block.line.tolist()):
                yield from map(self._zeros, islice(lines, line - next_line), repeat(layers))
                sentence = self._zeros(next(lines), layers)
                for position in block.position[first_token[row] : first_token[row + 1]]:
                    sentence.vectors[:, position] = [next(stream) for stream in streams]
                yield sentence
                next_line = line + 1
        yield from map(self._zeros, lines, repeat(layers))

    def _zeros(self, text: str, layers: list[int]) -> Activations:
        return Activations(text, np.zeros((len(layers), len(text.split()), self.stored.width), np.float32))

    def _has_imported_clusters(self, layer: int) -> bool:
        return "imported" in self.stored[f"concepts/{layer}"].tables


def _import_facts(stored: Stored) -> ImportFacts | None:
    """Read what `lc-ray import` recorded of its files. It is None for a run that wasn't imported."""
    supplied = stored.state.resolved.imported
    result = Slot(stored.folder, supplied.result).record() if supplied else None
    return IMPORT.facts(result) if result else None


def given_labels(naming: Naming) -> tuple[str, ...]:
    """Return the labels that a person or a language model gave a concept, and none for an automatic name."""
    return () if naming.source == AUTOMATIC else naming.labels

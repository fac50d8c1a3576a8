"""A layer's concepts as the pages ask about them: at the run's own K, or at one that the reader tries."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from lc_ray.explorer.explaining import Explanation
from lc_ray.explorer.index import Index
from lc_ray.explorer.lazy import lazy_property
from lc_ray.explorer.tree import Stretch, Tree
from lc_ray.run.alignments import aligned_pairs, aligned_unions, explanations
from lc_ray.run.stored import Stored
from lc_ray.run.tables import read_concepts
from lc_ray.run.word_index import Members, WordCounts, count_words

# A portrait keeps this many words. Any others are counted again when they are asked for.
PORTRAIT_WORDS = 80
_EXPLAINED_AT_ONCE = 500


@dataclass(frozen=True)
class Portrait:
    """What a card shows of one group of occurrences."""

    name: str
    size: int
    types: int
    commonest: WordCounts
    explanation: Explanation
    keywords: list[tuple[str, int]] | None  # shown in place of the commonest, where those are sentences

    @classmethod
    def of(cls, index: Index, counted: WordCounts, explanation: Explanation) -> "Portrait":
        """Make a portrait from all of a group's counted words."""
        commonest = WordCounts(counted.words[:PORTRAIT_WORDS].copy(), counted.counts[:PORTRAIT_WORDS].copy())
        keywords = index.words.keywords(counted)
        name = index.words.name(counted, keywords)
        return cls(name, int(counted.counts.sum()), len(counted.words), commonest, explanation, keywords)

    def card(self, index: Index, words: int) -> dict[str, Any]:
        """Describe the group as `web/static/source.js` describes a concept, with this many words."""
        listed = self.keywords[:words] if self.keywords else index.words.spelled(self.commonest, 0, words)
        return {
            "name": self.name,
            "size": self.size,
            "types": self.types,
            "words": listed,
            "tags": self.explanation.tags,
            "unions": self.explanation.unions,
            "stability": None,
            "ofSentences": index.words.of_sentences,
        }


class Groups(ABC):
    """All occurrences of a layer, divided into k concepts.

    Attributes:
        sizes: Each concept's number of occurrences.
        types: Each concept's number of word types.
        stability: Each concept's score, if there are scores.
    """

    def __init__(self, sizes: np.ndarray, types: np.ndarray, stability: list[float | None] | None) -> None:
        self.k = len(sizes)
        self.sizes = sizes
        self.types = types
        self.stability = stability

    @abstractmethod
    def assignment(self) -> np.ndarray:
        """Give each occurrence's concept."""

    @abstractmethod
    def members(self, concept: int) -> np.ndarray:
        """Return the token_ids of a concept's occurrences."""

    @abstractmethod
    def portraits(self, concepts: Sequence[int]) -> list[Portrait]:
        """Portray some concepts."""

    @abstractmethod
    def explanations(self) -> list[Explanation]:
        """Explain every concept. At a trial K of a large run this is slow, so it is only for pages that need it."""


class RunConcepts(Groups):
    """The concepts at the run's own K, with the tags that the run has stored."""

    def __init__(self, stored: Stored, index: Index, layer: int) -> None:
        about = stored.table(f"concepts/{layer}", "about", ["size", "types"])
        stability = None
        if stored.find(f"stability/{layer}"):
            stability = stored.table(f"stability/{layer}", "stability")["stability"].to_pylist()
        super().__init__(about["size"].to_numpy(), about["types"].to_numpy(), stability)
        self._stored = stored
        self._index = index
        self._layer = layer
        self._portraits: dict[int, Portrait] = {}

    def assignment(self) -> np.ndarray:
        """Give each occurrence's concept."""
        return self._assignment

    def members(self, concept: int) -> np.ndarray:
        """Return the token_ids of a concept's occurrences, ascending."""
        return self._members[concept]

    def portraits(self, concepts: Sequence[int]) -> list[Portrait]:
        """Portray some concepts."""
        new = [concept for concept in concepts if concept not in self._portraits]
        if new:
            # Until all occurrences are numbered, a look-up passes over the whole vocabulary. So there is only one.
            numbers = self._index.words.numbers(np.concatenate([self.members(concept) for concept in new]))
            for concept, own in zip(new, np.split(numbers, np.cumsum(self.sizes[new])[:-1]), strict=True):
                self._portraits[concept] = Portrait.of(self._index, count_words(own), self._explanations[concept])
        return [self._portraits[concept] for concept in concepts]

    def explanations(self) -> list[Explanation]:
        """Explain every concept."""
        return self._explanations

    def name(self, concept: int) -> str:
        """Name a concept after the words that set it apart."""
        return self.portraits([concept])[0].name

    @lazy_property
    def _assignment(self) -> np.ndarray:
        file = self._stored[f"concepts/{self._layer}"].tables["concepts"]
        return read_concepts(self._stored.folder, file).astype(np.min_scalar_type(self.k))

    @lazy_property
    def _members(self) -> Members:
        return Members(self._assignment)

    @lazy_property
    def _explanations(self) -> list[Explanation]:
        tags = explanations(aligned_pairs(self._stored, self._layer), "tag")
        unions = explanations(aligned_unions(self._stored, self._layer), "tags")
        return [Explanation(tags[concept], unions[concept]) for concept in range(self.k)]


class Nodes:
    """The nodes of one layer's tree, each portrayed when it is first shown.

    Attributes:
        of_concepts: The node of each of the run's own concepts.
    """

    def __init__(self, index: Index, tree: Tree, concepts: RunConcepts) -> None:
        self.tree = tree
        self.of_concepts = tree.cut(concepts.k)
        self._index = index
        self._concepts = concepts
        self._concept_at = {stretch: concept for concept, stretch in enumerate(self.of_concepts)}
        self._portraits: dict[Stretch, Portrait] = {}

    def portraits(self, stretches: Sequence[Stretch]) -> list[Portrait]:
        """Portray some nodes. One that is a concept of the run has the tags that the run has stored."""
        new = []
        for stretch in stretches:
            if stretch in self._concept_at:
                self._portraits[stretch] = self._concepts.portraits([self._concept_at[stretch]])[0]
            elif stretch not in self._portraits:
                new.append(stretch)
        for first in range(0, len(new), _EXPLAINED_AT_ONCE):
            self._portray(new[first : first + _EXPLAINED_AT_ONCE])
        return [self._portraits[stretch] for stretch in stretches]

    def _portray(self, stretches: list[Stretch]) -> None:
        # Ascending ids make every look-up a sweep through memory.
        groups = [np.sort(self.tree.members(stretch)).astype(np.intp) for stretch in stretches]
        words = [self._index.words.count(token_ids) for token_ids in groups]
        explained = self._index.explainer.explain(groups, words)
        self._portraits.update(zip(stretches, map(partial(Portrait.of, self._index), words, explained), strict=True))


class TrialConcepts(Groups):
    """The concepts at another K than the run's.

    Attributes:
        stretches: Each concept's node.
    """

    def __init__(self, nodes: Nodes, k: int) -> None:
        self._nodes = nodes
        self.stretches = nodes.tree.cut(k)
        sizes = np.array([stretch.size for stretch in self.stretches])
        super().__init__(sizes, nodes.tree.types(self.stretches), None)

    def assignment(self) -> np.ndarray:
        """Give each occurrence's concept."""
        return self._assignment

    def members(self, concept: int) -> np.ndarray:
        """Return the token_ids of a concept's occurrences."""
        return self._nodes.tree.members(self.stretches[concept])

    def portraits(self, concepts: Sequence[int]) -> list[Portrait]:
        """Portray some concepts."""
        return self._nodes.portraits([self.stretches[concept] for concept in concepts])

    def explanations(self) -> list[Explanation]:
        """Explain every concept."""
        return self._explanations

    @lazy_property
    def _assignment(self) -> np.ndarray:
        return self._nodes.tree.labels(self.stretches)

    @lazy_property
    def _explanations(self) -> list[Explanation]:
        return [portrait.explanation for portrait in self.portraits(range(self.k))]

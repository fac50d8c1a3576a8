"""The part of `Run` that looks a word up, and draws."""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.corpus.text import composed
from lc_ray.corpus.units import SENTENCE
from lc_ray.errors import MissingPartError
from lc_ray.run.alignments import aligned_pairs
from lc_ray.run.geometry import concept_map, geometry
from lc_ray.run.reading_concepts import RunConcepts

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_OF_WORD = pa.schema(
    {"layer": pa.int32(), "concept": pa.int32(), "name": pa.string(), "count": pa.int64(), "share": pa.float64()}
)


class RunViews(RunConcepts):
    """A run's concepts as someone explores them."""

    def concepts_of(
        self, word: str, layer: int | None = None, k: int | None = None, *, ignore_case: bool = False
    ) -> pa.Table:
        """Look up the concepts that a word's occurrences fall into.

        Args:
            word: A word or a phrase, as the corpus spells it. In a run of sentences, the occurrences are the
                sentences that hold it.
            layer: One of `layers`. The default is all of them.
            k: Use another cut, as `concepts` numbers it.
            ignore_case: Whether `Bank` counts as `bank`.

        Returns:
            A row for each `layer` and `concept` that has the word, with the concept's `name`, and the `count` and
            `share` of the word's occurrences in it. A layer's commonest is first.

        Raises:
            MissingPartError: The run lacks the layer, or has no occurrence of the word.

        Examples:
            >>> word = run.tokens()["word"][0].as_py()
            >>> round(sum(run.concepts_of(word, 12)["share"].to_pylist()), 6)
            1.0
        """
        token_ids = self._occurrences_of(word, ignore_case)
        rows = []
        for number in self.layers if layer is None else [layer]:
            counts = np.bincount(self._assignment(number, k)[token_ids])
            names = self.summary(number, k)["name"].to_pylist()
            for concept in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist():
                figures = {"count": counts[concept], "share": counts[concept] / len(token_ids)}
                rows.append({"layer": number, "concept": concept, "name": names[concept], **figures})
        return pa.Table.from_pylist(rows, _OF_WORD)

    def _occurrences_of(self, word: str, ignore_case: bool) -> np.ndarray:
        def matches(wanted: str, spellings: pa.ChunkedArray) -> np.ndarray:
            if self._stored.unit == SENTENCE:
                spaced = pc.binary_join_element_wise("", spellings, "", " ")
                return np.flatnonzero(pc.match_substring(spaced, f" {wanted} "))
            return np.flatnonzero(pc.equal(spellings, wanted))

        typed = composed(" ".join(word.split()))
        words = self._tokens["word"]
        in_any_case = matches(pc.utf8_lower(typed).as_py(), pc.utf8_lower(words))
        found = in_any_case if ignore_case else matches(typed, words)
        if not len(found):
            hint = "It may be too rare, or absent from the corpus."
            if len(in_any_case):
                hint = "It has it in another case, which ignore_case=True finds."
            raise MissingPartError(f"{self.path} has no occurrence of {word!r:.60}. {hint}")
        return found

    def plot_map(self, layer: int, tagset: str | None = None, names: int = 30) -> "Figure":
        """Draw a layer's concepts as dots. Near concepts stay near, and long distances mean little.

        Args:
            layer: One of `layers`.
            tagset: Colour each concept by the tag of this tag set that it aligns with.
            names: How many concepts to name, from the largest down, as far as there is room.

        Returns:
            A Matplotlib figure, which a notebook shows and `savefig` writes.

        Raises:
            MissingPartError: The run lacks the layer, its vectors, or the tag set.

        Examples:
            >>> run.plot_map(12, tagset="casing").savefig("map.png")
        """
        from lc_ray.run.drawing import draw_map

        summary = self.summary(layer)
        groups: list[str | None] = [None] * len(summary)
        if tagset is not None:
            if tagset not in self.tagsets:
                raise MissingPartError(f"{self.path} has no tag set {tagset}. It has {', '.join(self.tagsets)}.")
            pairs = aligned_pairs(self._stored, layer).filter(pc.field("tagset") == tagset)
            # A concept that aligns with several tags ends up with that of the highest share.
            for pair in pairs.sort_by("share").to_pylist():
                groups[pair["concept"]] = pair["tag"]
        places = concept_map(self._stored, layer, geometry(self._stored, layer).centroids)
        return draw_map(places, summary, groups, names, f"Layer {layer}: {len(summary):,} concepts")

    def plot_concept(self, layer: int, concept: int, k: int | None = None, words: int = 20) -> "Figure":
        """Draw a concept's words as bars.

        Args:
            layer: One of `layers`.
            concept: The concept's number in that layer.
            k: The K that the number comes from, if it isn't the run's own.
            words: How many words to draw.

        Returns:
            A Matplotlib figure, which a notebook shows and `savefig` writes.

        Raises:
            MissingPartError: The run lacks the layer, or the layer has no such concept.

        Examples:
            >>> run.plot_concept(12, 0).savefig("words.png")
        """
        from lc_ray.run.drawing import draw_words

        return draw_words(self.concept(layer, concept, k), words)

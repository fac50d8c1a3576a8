"""The part of `Run` that describes concepts, at the run's own K or at another."""

import warnings
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.align.overlap import flow
from lc_ray.cluster.tree import cut, distinct_points
from lc_ray.errors import InputError, MissingPartError
from lc_ray.run import tables
from lc_ray.run.alignments import aligned_pairs, aligned_unions
from lc_ray.run.concepts import Concept, summarise
from lc_ray.run.other_cuts import summarise_cut
from lc_ray.run.reading_tables import RunTables
from lc_ray.run.stored import Stored


class RunConcepts(RunTables):
    """A run's concepts."""

    def __init__(self, stored: Stored) -> None:
        super().__init__(stored)
        self._summaries: dict[int, pa.Table] = {}
        # The other K at which `concepts` last cut each layer. Its numbers would name other concepts in `concept`.
        self._last_other_k: dict[int, int] = {}

    def concepts(self, layer: int, k: int | None = None) -> np.ndarray:
        """Give each occurrence's concept in a layer.

        Args:
            layer: One of `layers`.
            k: Cut the tree into this many concepts instead of the run's own number. The run is left as it is.
                Their numbers differ from the run's, so give `concept` and `summary` the same `k`.

        Returns:
            An integer for each `token_id`. Concepts are numbered from 0, in the order of their first occurrences.

        Raises:
            MissingPartError: The run lacks the layer, or has no tree to cut for another `k`.
            InputError: `k` is below 1, or above the number of distinct vectors.

        Examples:
            >>> sorted(set(run.concepts(12, k=3).tolist()))
            [0, 1, 2]
        """
        assignment = self._assignment(layer, k)
        if self._is_own_k(layer, k):
            self._last_other_k.pop(layer, None)
        else:
            self._last_other_k[layer] = int(assignment.max()) + 1
        return assignment

    def summary(self, layer: int, k: int | None = None) -> pa.Table:
        """Describe every concept of a layer.

        Args:
            layer: One of `layers`.
            k: Describe the concepts of another cut, as `concepts` numbers them. Those have their tags, but no
                n-grams, unions or stability.

        Returns:
            A row for each concept, whose columns are as the attributes of `Concept`: `concept`, `name`, `size`,
            `types`, `words`, `counts`, `tags`, `unions`, `sibling` and `stability`.

        Raises:
            MissingPartError: The run lacks the layer.

        Examples:
            >>> largest = run.summary(12).sort_by([("size", "descending")])[:5]
            >>> len(largest["name"].to_pylist())
            5
        """
        assignment = self._assignment(layer, k)
        if not self._is_own_k(layer, k):
            return summarise_cut(self._stored, self._tokens, self.tree(layer), assignment)
        if layer not in self._summaries:
            stored = self._stored
            is_scored = stored.find(f"stability/{layer}") is not None
            self._summaries[layer] = summarise(
                stored.table(f"concepts/{layer}", "about"),
                self._tokens.append_column("concept", [assignment]),
                stored.table("occurrences", "vocabulary"),
                aligned_pairs(stored, layer),
                aligned_unions(stored, layer),
                stored.table(f"stability/{layer}", "stability")["stability"] if is_scored else None,
                stored.unit,
            )
        return self._summaries[layer]

    def concept(self, layer: int, concept: int, k: int | None = None) -> Concept:
        """Gather one concept's words, tags and sentences.

        Args:
            layer: One of `layers`.
            concept: The concept's number in that layer, from 0.
            k: The K that the number comes from, as given to `concepts`. By default it is the run's own, with a
                warning if `concepts` was last called with another.

        Returns:
            The concept, which a notebook shows as a cloud of words with example sentences.

        Raises:
            MissingPartError: The run lacks the layer, or the layer has no such concept.

        Examples:
            >>> first = run.concept(12, 0)
            >>> run.tokens()["word"][0].as_py() in first.words
            True
        """
        summary = self.summary(layer, k)
        self._check_number(layer, concept, k)
        members = self._tokens.filter(self._assignment(layer, k) == concept)
        sentence_ids, sentence = np.unique(members["sentence_id"].to_numpy(), return_inverse=True)
        read = partial(self._folder.get_table, columns=["words", "text"])
        sentences = tables.take_rows(read, self._stored["sentences"].parts, sentence_ids).take(sentence)
        occurrences = members.append_column("words", sentences["words"]).append_column("text", sentences["text"])
        row = summary.slice(concept, 1).to_pylist()[0]
        return Concept(layer=layer, **row, occurrences=occurrences)

    def unexplained(self, layer: int) -> pa.Table:
        """List the concepts of a layer that neither a tag nor a union explains.

        Args:
            layer: One of `layers`.

        Returns:
            Those concepts' rows of `summary`.

        Raises:
            MissingPartError: The run lacks the layer.

        Examples:
            >>> any(run.unexplained(12)["tags"].to_pylist())
            False
        """
        explanations = pc.list_value_length(pc.field("tags")) + pc.list_value_length(pc.field("unions"))
        return self.summary(layer).filter(explanations == 0)

    def flow(self, layer: int) -> pa.Table:
        """Follow each concept's occurrences into the concepts of the run's next layer.

        Args:
            layer: One of `layers`, but not the last.

        Returns:
            A row for each concept and each `next_concept` that takes some of its occurrences, with their `count` and
            `share`. A concept's `fate` is "split" if no next concept takes most of its occurrences. Otherwise it is
            "kept" if they make up most of that next concept, and "merged" if they don't.

        Raises:
            MissingPartError: The run lacks the layer, or has no later one.

        Examples:
            >>> run.flow(run.layers[0]).column_names
            ['concept', 'fate', 'next_concept', 'count', 'share']
        """
        before = self._assignment(layer)
        if layer == self.layers[-1]:
            raise MissingPartError(f"Layer {layer} is the last of {self.path}, so its concepts go nowhere.")
        next_layer = self.layers[self.layers.index(layer) + 1]
        return flow(before, self._assignment(next_layer))

    def _is_own_k(self, layer: int, k: int | None) -> bool:
        return k is None or k == self._stored[f"concepts/{layer}"].info["k"]

    def _assignment(self, layer: int, k: int | None = None) -> np.ndarray:
        result = self._stored[f"concepts/{layer}"]
        if k is None or k == result.info["k"]:
            return tables.read_concepts(self._folder, result.tables["concepts"])
        tree = self.tree(layer)
        assignment = cut(tree, k)
        distinct = distinct_points(tree)
        if k > distinct:
            raise InputError(f"k is {k}, and layer {layer} has only {distinct} distinct vectors. Give a lower k.")
        return assignment

    def _check_number(self, layer: int, concept: int, k: int | None) -> None:
        """Refuse a number that no concept has, and warn if it may come from another cut."""
        summary = self.summary(layer, k)
        if k is None and layer in self._last_other_k:
            other = self._last_other_k[layer]
            warnings.warn(
                f"This is concept {concept} of the run's {summary.num_rows} in layer {layer}. For a number from "
                f"concepts({layer}, k={other}), call concept({layer}, {concept}, k={other}).",
                stacklevel=3,
            )
        if not isinstance(concept, int | np.integer) or not 0 <= concept < summary.num_rows:
            raise MissingPartError(f"Layer {layer} has concepts 0 to {summary.num_rows - 1}, and no {concept!r}.")

"""The part of `Run` that reads what the stages stored, as it is."""

from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from lc_ray.errors import MissingPartError
from lc_ray.run import tables
from lc_ray.run.alignments import UNIONS, aligned_pairs, aligned_unions
from lc_ray.run.stored import Stored


class RunTables:
    """A run's settings and stored tables."""

    def __init__(self, stored: Stored) -> None:
        self._stored = stored
        self._folder = stored.folder

    @property
    def path(self) -> str:
        """The run folder's path or URL."""
        return self._folder.url

    @property
    def settings(self) -> dict[str, Any]:
        """The settings that the run was made with, by the names that `discover` takes."""
        return dict(self._stored.state.settings)

    @property
    def layers(self) -> list[int]:
        """The layers that the run studies, in ascending order."""
        return self._stored.layers

    @property
    def tagsets(self) -> list[str]:
        """The names of the tag sets that the concepts were aligned with."""
        return list(self._stored.tagsets)

    @property
    def notes(self) -> list[str]:
        """Warnings, and counts of whatever was sampled, left out or changed."""
        return list(self._stored.state.notes)

    def sentences(self) -> pa.Table:
        """Read the sentences that the run uses.

        Returns:
            A row for each sentence: `sentence_id`, the `source` file and `line` that it came from, its `text`, its
            `words`, and the corpus's other columns.

        Raises:
            MissingPartError: The run was stopped before it split its corpus.

        Examples:
            >>> run.sentences()["sentence_id"][:3].to_pylist()
            [0, 1, 2]
        """
        return tables.read_table(self._folder, self._stored["sentences"].parts)

    def tokens(self) -> pa.Table:
        """Read the occurrences that the run studies.

        Returns:
            A row for each occurrence, in corpus order. Row i has `token_id` i, and `position` counts from 0.
            In a run of phrases or of sentences, `length` counts an occurrence's words, and `word` has them all.

        Raises:
            MissingPartError: The run was stopped before it chose its occurrences.

        Examples:
            >>> run.tokens().column_names
            ['token_id', 'sentence_id', 'position', 'word']
        """
        return self._tokens

    def vectors(self, layer: int) -> np.ndarray:
        """Read a layer's vectors as the model gave them, before any `normalize`.

        Args:
            layer: One of `layers`.

        Returns:
            A float32 array of shape (occurrences, width). Row i belongs to `token_id` i.

        Raises:
            MissingPartError: The run lacks the layer, or was imported without its vectors.

        Examples:
            >>> len(run.vectors(12)) == run.tokens().num_rows
            True
        """
        return tables.read_vectors(self._folder, self._stored.vectors(layer).parts, np.float32)

    def tree(self, layer: int) -> np.ndarray:
        """Read the tree of merges that a layer's concepts are cut from.

        Args:
            layer: One of `layers`.

        Returns:
            A SciPy linkage matrix of shape (occurrences - 1, 4). Leaf i is `token_id` i.

        Raises:
            MissingPartError: The run lacks the layer, or its clusters have no tree, as after k-means or an import.

        Examples:
            >>> run.tree(12).shape == (run.tokens().num_rows - 1, 4)
            True
        """
        stored = self._stored
        if stored.find(f"concepts/{layer}") and f"clusters/{layer}" not in stored.state.results:
            raise MissingPartError(f"{self.path} has no tree: its clusters were imported. Run it with --method ward.")
        files = stored[f"clusters/{layer}"].tables
        if "tree" not in files:
            raise MissingPartError(
                f"{self.path} has no tree: it was clustered by {self.settings['method']} "
                f"({stored.state.resolved.backend}). Run it again with --method ward."
            )
        return tables.read_tree(self._folder, files["tree"])

    def tags(self, tagset: str) -> pa.Table:
        """Read the occurrences' tags from one tag set.

        Args:
            tagset: One of `tagsets`.

        Returns:
            A row for each tag that an occurrence has. An occurrence may have none, or several.

        Raises:
            MissingPartError: The run lacks the tag set, or it is "ngram", whose tags belong to whole concepts.

        Examples:
            >>> run.tags("casing").column_names
            ['token_id', 'tag']
        """
        if tagset == "ngram":
            raise MissingPartError("N-grams belong to concepts, not to occurrences. See run.alignment().")
        return tables.read_table(self._folder, self._stored[f"tags/{tagset}"].parts)

    def alignment(self) -> pa.Table:
        """List the concepts that align with a tag, in every layer.

        Returns:
            A row for each aligned pair of a concept and a tag. `share` is the share of the concept's occurrences that
            carry the tag.

        Raises:
            MissingPartError: The run was stopped before it aligned its concepts.

        Examples:
            >>> run.alignment().column_names
            ['layer', 'concept', 'tagset', 'tag', 'share']
        """
        if not self.layers:
            raise MissingPartError(f"{self.path} has no alignment. Run `lc-ray run` to finish it.")
        return pa.concat_tables(aligned_pairs(self._stored, layer) for layer in self.layers)

    def unions(self) -> pa.Table:
        """List the concepts that align with no single tag, but with several of one tag set taken together.

        Returns:
            A row for each such concept and tag set, in every layer. `share` is the share of the concept's occurrences
            that carry any of the `tags`.

        Raises:
            MissingPartError: The run was stopped before it aligned its concepts.

        Examples:
            >>> run.unions().column_names
            ['layer', 'concept', 'tagset', 'tags', 'share']
        """
        by_layer = [aligned_unions(self._stored, layer) for layer in self.layers]
        return pa.concat_tables([UNIONS.empty_table(), *by_layer])

    def languages(self) -> pa.Table:
        """Say how the corpus's languages share each concept, in every layer.

        Returns:
            A row for each concept. Its `kind` is "single" if one language has nearly all its occurrences, "shared" if
            several are well represented, and otherwise "mixed". `by_own_words` marks those that are still shared
            without the words that several languages have. Columns such as `occurrences_de` have the counts.

        Raises:
            MissingPartError: The run has only one language.

        Examples:
            >>> both = lc_ray.discover(["en.txt", "de.txt"], "runs/both", layers=[12], progress=False)
            >>> both.languages().column_names
            ['layer', 'concept', 'kind', 'by_own_words', 'occurrences_de', 'occurrences_en']
        """
        if not self._stored.state.under("sharing"):
            raise MissingPartError(f"{self.path} has one language. Give a `language` column, or a file for each.")
        by_layer = {layer: self._stored.table(f"sharing/{layer}", "concepts") for layer in self.layers}
        return pa.concat_tables(
            table.add_column(0, "layer", pa.repeat(layer, len(table))) for layer, table in by_layer.items()
        )

    @cached_property
    def _tokens(self) -> pa.Table:
        return self._stored.table("occurrences", "tokens")

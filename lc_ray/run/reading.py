"""`Run`, the public view of a run folder."""

import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.align.overlap import flow
from lc_ray.cluster.tree import cut, distinct_points
from lc_ray.errors import InputError, MissingPartError
from lc_ray.run import tables
from lc_ray.run.alignments import UNIONS, aligned_pairs, aligned_unions
from lc_ray.run.classifiers import classifier_of
from lc_ray.run.concepts import Concept, summarise
from lc_ray.run.other_cuts import summarise_cut
from lc_ray.run.stored import Stored, open_stored


def open_run(path: str | os.PathLike[str]) -> "Run":
    """Open a run folder for reading.

    Args:
        path: The folder that `discover` or `lc-ray run` wrote, as a path or an fsspec URL.

    Returns:
        The run as its last finished pass left it. If no pass has finished, what there is so far of the first.

    Raises:
        InputError: The folder is not a run, or was made by a later version of lc-ray.

    Examples:
        >>> run = lc_ray.open_run("runs/bert")
        >>> 12 in run.layers
        True
    """
    return Run(open_stored(path))


class Run:
    """A run's results, as Arrow tables and NumPy arrays. `discover` and `open_run` return one.

    Results are read from the folder when they are asked for. A table's `to_pandas()` gives a data frame.

    Examples:
        >>> run = lc_ray.open_run("runs/bert")
        >>> words = run.tokens().to_pandas()
        >>> words["concept"] = run.concepts(12)
    """

    def __init__(self, stored: Stored, loaded: tuple[Any, Any] | None = None) -> None:
        self._stored = stored
        self._folder = stored.folder
        # These are the model and its tokenizer, where the run was just made from a model loaded in Python.
        self._loaded = loaded
        self._summaries: dict[int, pa.Table] = {}
        # The other K at which `concepts` last cut each layer. Its numbers would name other concepts in `concept`.
        self._last_other_k: dict[int, int] = {}
        # This holds a model, so it has at most one entry, by the classifier's path and the device.
        self._assigners: dict[tuple[str, str], Callable[..., pa.Table]] = {}

    def __repr__(self) -> str:
        return f"<lc_ray.Run {self.path!r}: {self.settings.get('model')}, layers {self.layers}>"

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
        if k is None and layer in self._last_other_k:
            other = self._last_other_k[layer]
            warnings.warn(
                f"This is concept {concept} of the run's {summary.num_rows} in layer {layer}. For a number from "
                f"concepts({layer}, k={other}), call concept({layer}, {concept}, k={other}).",
                stacklevel=2,
            )
        if not isinstance(concept, int | np.integer) or not 0 <= concept < summary.num_rows:
            raise MissingPartError(f"Layer {layer} has concepts 0 to {summary.num_rows - 1}, and no {concept!r}.")
        members = self._tokens.filter(self._assignment(layer, k) == concept)
        words_by_id = self._stored.sentences_with(members["sentence_id"].to_numpy())
        sentences = [words_by_id[sentence_id] for sentence_id in members["sentence_id"].to_pylist()]
        occurrences = members.append_column("words", pa.array(sentences))
        row = summary.slice(concept, 1).to_pylist()[0]
        return Concept(layer=layer, **row, occurrences=occurrences)

    def assign(
        self,
        sentences: str | Iterable[str | Sequence[str]],
        layer: int | None = None,
        *,
        model: Any = None,
        tokenizer: Any = None,
        device: str = "auto",
        trust_remote_code: bool = False,
    ) -> pa.Table:
        """Give each word of new text one of the run's concepts, with the classifier that `train_classifier` made.

        Args:
            sentences: One sentence, or several. A string is split as the run's corpus was, and a list of words is
                taken as it is.
            layer: The layer whose concepts are given. The default is the last that has a classifier.
            model: The run's model, if it has moved or was loaded in Python: a folder, or the loaded model.
            tokenizer: The tokenizer of a loaded model.
            device: Where the model runs: "auto", "cpu", "cuda", "cuda:N" or "mps".
            trust_remote_code: Whether to run Python code that comes with the model.

        Returns:
            A row for each word. `sentence_id` is the sentence's index in `sentences`, and `confident` says whether
            `confidence` reaches the classifier's threshold. A word that the tokenizer erases has no `concept`.

        Raises:
            MissingPartError: The layer has no classifier for its present concepts.
            InputError: The model can't be found, or is not the one that the run was made with.

        Examples:
            >>> figures = lc_ray.train_classifier(run, progress=False)
            >>> run.assign("The bank opens on Monday.").column_names
            ['sentence_id', 'position', 'word', 'concept', 'confidence', 'confident']
        """
        from lc_ray.bcn.classifier.assigning import Assigner
        from lc_ray.bcn.classifier.spec import ClassifierSpec

        classifier = classifier_of(self._stored, layer)
        key = (classifier.path, device)
        if key not in self._assigners:
            spec = ClassifierSpec.parse(classifier.info["spec"])
            if model is None:
                model, tokenizer = self._loaded or (None, None)
            self._assigners = {key: Assigner(self._folder, spec, model, tokenizer, device, trust_remote_code)}
        return self._assigners[key]([sentences] if isinstance(sentences, str) else list(sentences))

    @cached_property
    def _tokens(self) -> pa.Table:
        return self._stored.table("occurrences", "tokens")

"""`Run`, the public view of a run folder."""

import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.align.overlap import flow
from lc_ray.arguments import checking_methods
from lc_ray.cluster.tree import cut, distinct_points
from lc_ray.corpus.letter_case import all_lowered
from lc_ray.corpus.text import composed
from lc_ray.corpus.units import SENTENCE
from lc_ray.errors import InputError, MissingPartError
from lc_ray.run import tables
from lc_ray.run.alignments import UNIONS, aligned_pairs, aligned_unions
from lc_ray.run.catalogue import CONCEPTS
from lc_ray.run.classifiers import classifiers
from lc_ray.run.concepts import Concept, summarise
from lc_ray.run.geometry import concept_map, geometry
from lc_ray.run.occurrence_table import occurrence_table
from lc_ray.run.other_cuts import summarise_cut
from lc_ray.run.stored import Stored, open_stored

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_OF_WORD = pa.schema(
    {"layer": pa.int32(), "concept": pa.int32(), "name": pa.string(), "count": pa.int64(), "share": pa.float64()}
)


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


@checking_methods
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
        self._summaries: dict[int, pa.Table] = {}
        # The other K at which `concepts` last cut each layer. Its numbers would name other concepts in `concept`.
        self._last_other_k: dict[int, int] = {}
        # These are the model and its tokenizer, where the run was just made from a model loaded in Python.
        self._loaded = loaded
        # This holds a model, so it has at most one entry, by the classifier's path and the device.
        self._assigners: dict[tuple[Any, ...], Callable[..., pa.Table]] = {}
        # So does this, by the layer and the device.
        self._scorers: dict[tuple[int, str], Callable[..., pa.Table]] = {}

    def __repr__(self) -> str:
        return f"<lc_ray.Run {self.path!r}: {self._stored.settings.model}, layers {self.layers}>"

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
                f"{self.path} has no tree: it was clustered by {self._stored.settings.method} "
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

    def occurrences(self, layer: int, k: int | None = None) -> pa.Table:
        """Gather all that is known of each occurrence in a layer, in one table.

        Args:
            layer: One of `layers`.
            k: Give the concepts of another cut, as `concepts` numbers them. Those have no labels.

        Returns:
            A row for each occurrence, in the order of `vectors`. It has the columns of `tokens`; the `sentence` as
            text, with its `source`, `line` and the corpus's other columns; the `concept` with its `name` and `labels`;
            and a column `tag_NAME` for each tag set. Several labels are joined by "; ", and several tags by "|||".
            A column of the corpus whose name is taken gets `corpus_` in front.

        Raises:
            MissingPartError: The run lacks the layer, or has no tree to cut for another `k`.

        Examples:
            >>> frame = run.occurrences(12).to_pandas()
            >>> {"word", "sentence", "concept", "labels", "tag_casing"} <= set(frame.columns)
            True
        """
        assignment = self._assignment(layer, k)
        labels = pa.nulls(len(assignment), pa.string())
        if self._is_own_k(layer, k):
            joined = pc.binary_join(self.labels(layer)["labels"], "; ")
            labels = pc.if_else(pc.equal(joined, ""), None, joined).take(assignment)
        names = self.summary(layer, k)["name"].take(assignment)
        return occurrence_table(self._stored, self._tokens, {"concept": assignment, "name": names, "labels": labels})

    def labels(self, layer: int, annotator: str | None = None) -> pa.Table:
        """Read the labels of a layer's concepts.

        Args:
            layer: One of `layers`.
            annotator: Whose labels to read. By default they are the consolidated ones, or else a language model's.

        Returns:
            A row for each concept: its `name`, its list of `labels`, their `label_source`, and the answer to whether
            it is `meaningful`.

        Raises:
            MissingPartError: The run lacks the layer.

        Examples:
            >>> run.labels(12).column_names
            ['concept', 'name', 'labels', 'label_source', 'meaningful']
        """
        from lc_ray.labels.of_layer import labels_of_layer

        return labels_of_layer(self._stored, layer, self.summary(layer)["name"].to_pylist(), annotator)

    def label(
        self, layer: int, concept: int, labels: str | Sequence[str] | None, annotator: str = "consolidated"
    ) -> None:
        """Label a concept, in place of the annotator's earlier answer. The explorer and a BCN's export see it at once.

        Args:
            layer: One of `layers`.
            concept: The concept's number at the run's own K.
            labels: One label such as "SEM:place", or a list of them. None takes back the answer.
            annotator: Who gives the answer. The default is the agreed answer, which data sets use.

        Raises:
            InputError: A text is not a label.
            MissingPartError: The run lacks the layer, or the layer has no such concept.

        Examples:
            >>> run.label(12, 0, "SEM:place")
            >>> run.labels(12)["labels"][0].as_py()
            ['SEM:place']
        """
        from lc_ray.labels.of_layer import label_concept

        self._check_number(layer, concept, None)
        label_concept(self._stored, layer, int(concept), labels, annotator)

    def assign(
        self,
        sentences: str | Iterable[str | Sequence[str]],
        layer: int | None = None,
        *,
        words: Literal["known", "all"] = "known",
        model: Any = None,
        tokenizer: Any = None,
        device: str = "auto",
        trust_remote_code: bool = False,
    ) -> pa.Table:
        """Give each word of new text one of the run's concepts.

        This uses the classifier that `train_classifier` made. A layer without one goes by the nearest centroid, which
        gives no `confidence`.

        Args:
            sentences: One sentence, or several. A string is raw text, which is split by the rules of the run's
                language. A list of words is taken as it is.
            layer: The layer whose concepts are given. The default is the last that has a classifier, or else the last.
            words: With "known", a word that is unlike anything that was clustered gets no concept, and a
                `confidence` of 0. With "all" it gets the likeliest.
            model: The run's model, if it has moved or was loaded in Python: a folder, or the loaded model.
            tokenizer: The tokenizer of a loaded model.
            device: Where the model runs: "auto", "cpu", "cuda", "cuda:N" or "mps".
            trust_remote_code: Whether to run Python code that comes with the model.

        Returns:
            A row for each word. `sentence_id` is the sentence's index in `sentences`, and `confident` says whether
            `confidence` reaches the classifier's threshold. A word that the tokenizer erases has no `concept`.
            A run of phrases or of sentences gives rows for those, and a column `length`. A layer that has a classifier
            and consolidated labels also gives the `labels` that reach the threshold, and their `label_confidences`.

        Raises:
            MissingPartError: The run lacks the layer.
            InputError: The model can't be found, or is not the one that the run was made with.

        Examples:
            >>> figures = lc_ray.train_classifier(run, progress=False)
            >>> run.assign("The bank opens on Monday.").column_names
            ['sentence_id', 'position', 'word', 'concept', 'confidence', 'confident']
        """
        from lc_ray.bcn.classifier.assigner import CLASSIFIER, NEAREST, Assigner
        from lc_ray.bcn.classifier.typed_text import TypedText, hierarchy_of_run
        from lc_ray.encode.model import recall

        stored = self._stored
        trained = classifiers(stored)
        layer = stored.chosen_layer(max(trained, default=None) if layer is None else layer)
        classifier = trained.get(layer)
        key = (layer, classifier and classifier.path, words, device)
        if key not in self._assigners:
            if model is None:
                model, tokenizer = self._loaded or (None, None)
            source = recall(stored.model, model, tokenizer, trust_remote_code)
            assigner = Assigner.of_run(stored, layer, CLASSIFIER if classifier else NEAREST, words)
            self._assigners = {key: TypedText(assigner, source, stored.settings.dtype, device)}
        hierarchy = hierarchy_of_run(stored, layer) if classifier else None
        return self._assigners[key]([sentences] if isinstance(sentences, str) else list(sentences), hierarchy)

    def features(
        self,
        texts: str | Iterable[str | Sequence[str]],
        layer: int | None = None,
        k: int | None = None,
        *,
        model: Any = None,
        tokenizer: Any = None,
        device: str = "auto",
        trust_remote_code: bool = False,
    ) -> pa.Table:
        """Give each word of new text a graded score for each concept, as a sparse autoencoder does for its features.

        A score is the cosine between the word's vector and the concept's mean, after each dimension is standardised.
        A word keeps its 16 highest scores, and has 0 in place of the others and of any below 0.

        Args:
            texts: One text, or several. A string is raw text, which is split by the rules of the run's language.
                A list of words is taken as it is.
            layer: One of `layers`. The default is the last.
            k: Score the concepts of another level of the tree, as `concepts` numbers them.
            model: The run's model, if it has moved or was loaded in Python: a folder, or the loaded model.
            tokenizer: The tokenizer of a loaded model.
            device: Where the model runs: "auto", "cpu", "cuda", "cuda:N" or "mps".
            trust_remote_code: Whether to run Python code that comes with the model.

        Returns:
            A row for each word. `sentence_id` is its text's index in `texts`, and `scores` is a list with a number
            from 0 to 1 for each concept. A word that gets no vector, such as a decoder's first, has only zeros.
            A run of phrases or of sentences gives rows for those, and a column `length`.

        Raises:
            MissingPartError: The run lacks the layer's vectors, or has no tree to cut for another `k`.
            InputError: The run lacks the layer, or its model can't be found or is not the same one.

        Examples:
            >>> import numpy as np
            >>> table = run.features("The bank opens on Monday.", 12, k=8)
            >>> np.stack(table["scores"].to_numpy()).shape
            (6, 8)
        """
        from lc_ray.encode.model import recall
        from lc_ray.scoring.features import TypedFeatures

        layer = self._stored.chosen_layer(layer)
        assignment = self._assignment(layer, k)
        if (layer, device) not in self._scorers:
            if model is None:
                model, tokenizer = self._loaded or (None, None)
            source = recall(self._stored.model, model, tokenizer, trust_remote_code)
            self._scorers = {(layer, device): TypedFeatures(self._stored, layer, source, device)}
        return self._scorers[layer, device]([texts] if isinstance(texts, str) else list(texts), assignment)

    @cached_property
    def _tokens(self) -> pa.Table:
        return self._stored.table("occurrences", "tokens")

    def _is_own_k(self, layer: int, k: int | None) -> bool:
        return k is None or k == CONCEPTS.facts(self._stored[f"concepts/{layer}"]).k

    def _assignment(self, layer: int, k: int | None = None) -> np.ndarray:
        result = self._stored[f"concepts/{layer}"]
        if k is None or k == CONCEPTS.facts(result).k:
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
                stacklevel=4,
            )
        if not isinstance(concept, int | np.integer) or not 0 <= concept < summary.num_rows:
            raise MissingPartError(f"Layer {layer} has concepts 0 to {summary.num_rows - 1}, and no {concept!r}.")

    def _occurrences_of(self, word: str, ignore_case: bool) -> np.ndarray:
        def matches(wanted: str, spellings: pa.ChunkedArray) -> np.ndarray:
            if self._stored.unit == SENTENCE:
                spaced = pc.binary_join_element_wise("", spellings, "", " ")
                return np.flatnonzero(pc.match_substring(spaced, f" {wanted} "))
            return np.flatnonzero(pc.equal(spellings, wanted))

        typed = composed(" ".join(word.split()))
        words = self._tokens["word"]
        language = self._stored.reading.language
        in_any_case = matches(all_lowered(pa.array([typed]), language)[0].as_py(), all_lowered(words, language))
        found = in_any_case if ignore_case else matches(typed, words)
        if not len(found):
            hint = "It may be too rare, or absent from the corpus."
            if len(in_any_case):
                hint = "It has it in another case, which ignore_case=True finds."
            raise MissingPartError(f"{self.path} has no occurrence of {word!r:.60}. {hint}")
        return found


RunLike = Run | str | os.PathLike[str]


def path_of(run: RunLike) -> str:
    """Give the path or URL of a run that a public function was handed."""
    return run.path if isinstance(run, Run) else os.fspath(run)

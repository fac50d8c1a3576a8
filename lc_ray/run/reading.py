"""`Run`, the public view of a run folder.

Its methods are in four files, each of which builds on the one before: `reading_tables.py`, `reading_concepts.py`,
`reading_views.py`, and this one, which has those that need labels or a model.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.run.classifiers import classifier_of
from lc_ray.run.occurrence_table import occurrence_table
from lc_ray.run.reading_views import RunViews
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


class Run(RunViews):
    """A run's results, as Arrow tables and NumPy arrays. `discover` and `open_run` return one.

    Results are read from the folder when they are asked for. A table's `to_pandas()` gives a data frame.

    Examples:
        >>> run = lc_ray.open_run("runs/bert")
        >>> words = run.tokens().to_pandas()
        >>> words["concept"] = run.concepts(12)
    """

    def __init__(self, stored: Stored, loaded: tuple[Any, Any] | None = None) -> None:
        super().__init__(stored)
        # These are the model and its tokenizer, where the run was just made from a model loaded in Python.
        self._loaded = loaded
        # This holds a model, so it has at most one entry, by the classifier's path and the device.
        self._assigners: dict[tuple[str, str], Callable[..., pa.Table]] = {}

    def __repr__(self) -> str:
        return f"<lc_ray.Run {self.path!r}: {self.settings.get('model')}, layers {self.layers}>"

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
        model: Any = None,
        tokenizer: Any = None,
        device: str = "auto",
        trust_remote_code: bool = False,
    ) -> pa.Table:
        """Give each word of new text one of the run's concepts, with the classifier that `train_classifier` made.

        Args:
            sentences: One sentence, or several. A string is raw text, which is split by the rules of the run's
                language. A list of words is taken as it is.
            layer: The layer whose concepts are given. The default is the last that has a classifier.
            model: The run's model, if it has moved or was loaded in Python: a folder, or the loaded model.
            tokenizer: The tokenizer of a loaded model.
            device: Where the model runs: "auto", "cpu", "cuda", "cuda:N" or "mps".
            trust_remote_code: Whether to run Python code that comes with the model.

        Returns:
            A row for each word. `sentence_id` is the sentence's index in `sentences`, and `confident` says whether
            `confidence` reaches the classifier's threshold. A word that the tokenizer erases has no `concept`.
            A run of phrases or of sentences gives rows for those, and a column `length`.

        Raises:
            MissingPartError: The layer has no classifier for its present concepts.
            InputError: The model can't be found, or is not the one that the run was made with.

        Examples:
            >>> figures = lc_ray.train_classifier(run, progress=False)
            >>> run.assign("The bank opens on Monday.").column_names
            ['sentence_id', 'position', 'word', 'concept', 'confidence', 'confident']
        """
        from lc_ray.bcn.classifier.assigner import CLASSIFIER, Assigner
        from lc_ray.bcn.classifier.typed_text import TypedText
        from lc_ray.encode.model import recall

        classifier = classifier_of(self._stored, layer)
        key = (classifier.path, device)
        if key not in self._assigners:
            assigner = Assigner.of_run(self._stored, layer, CLASSIFIER)
            if model is None:
                model, tokenizer = self._loaded or (None, None)
            source = recall(self._stored.model, model, tokenizer, trust_remote_code)
            self._assigners = {key: TypedText(assigner, source, self._stored.state.settings["dtype"], device)}
        return self._assigners[key]([sentences] if isinstance(sentences, str) else list(sentences))

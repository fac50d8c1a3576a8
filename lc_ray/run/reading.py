"""A run folder, opened for reading."""

import os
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
from lc_ray.run.classifiers import classifier_of
from lc_ray.run.concepts import Concept, summarise
from lc_ray.run.stored import Stored, open_stored

_ALIGNMENT = pa.schema(
    {
        "layer": pa.int32(),
        "concept": pa.int32(),
        "tagset": pa.string(),
        "tag": pa.string(),
        "share": pa.float64(),
    }
)
_UNIONS = _ALIGNMENT.set(3, pa.field("tags", pa.list_(pa.string())))


def open_run(path: str | os.PathLike[str]) -> "Run":
    """Open a run folder, given as a path or an fsspec URL.

    It shows the last pass that ended, or what there is so far of a first pass that hasn't.
    """
    return Run(open_stored(path))


class Run:
    """What `discover` and `open_run` return. Asking for a part that the run lacks raises MissingPartError."""

    def __init__(self, stored: Stored, loaded: tuple[Any, Any] | None = None) -> None:
        self._stored, self._folder, self._loaded = stored, stored.folder, loaded
        self._assigner: tuple[tuple[str, str], Callable[..., pa.Table]] | None = None
        self._summaries: dict[int, pa.Table] = {}

    def __repr__(self) -> str:
        return f"<lc_ray.Run {self.path!r}: {self.settings.get('model')}, layers {self.layers}>"

    @property
    def path(self) -> str:
        return self._folder.url

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self._stored.state.settings)

    @property
    def layers(self) -> list[int]:
        return self._stored.layers

    @property
    def tagsets(self) -> list[str]:
        return list(self._stored.tagsets)

    @property
    def notes(self) -> list[str]:
        """Warnings, and counts of whatever was sampled, left out or changed."""
        return list(self._stored.state.notes)

    def sentences(self) -> pa.Table:
        """sentence_id, source, line, text, words, and the corpus's other columns."""
        return tables.read_table(self._folder, self._stored["sentences"].parts)

    def tokens(self) -> pa.Table:
        """token_id, sentence_id, position, word: the chosen occurrences, in corpus order."""
        return self._tokens

    def vectors(self, layer: int) -> np.ndarray:
        """float32 (n, d), as the model gave them, before any --normalize. Row i is token_id i."""
        return tables.read_vectors(self._folder, self._stored.vectors(layer).parts, np.float32)

    def tree(self, layer: int) -> np.ndarray:
        """The SciPy linkage matrix, with a leaf for each token_id."""
        if self._stored.find(f"concepts/{layer}") and f"clusters/{layer}" not in self._stored.state.results:
            raise MissingPartError(f"{self.path} has no tree: its clusters were imported. Run it with --method ward.")
        files = self._stored[f"clusters/{layer}"].tables
        if "tree" not in files:
            raise MissingPartError(
                f"{self.path} has no tree: it was clustered by {self.settings['method']} "
                f"({self._stored.state.resolved.backend}). Run it again with --method ward."
            )
        return tables.read_tree(self._folder, files["tree"])

    def concepts(self, layer: int, k: int | None = None) -> np.ndarray:
        """Each occurrence's concept, numbered by smallest token_id. With `k`, the tree is cut again."""
        stored = self._stored[f"concepts/{layer}"]
        if k is None or k == stored.info["k"]:
            return tables.read_concepts(self._folder, stored.tables["concepts"])
        tree = self.tree(layer)
        labels = cut(tree, k)
        if k > (distinct := distinct_points(tree)):
            raise InputError(f"k is {k}, and layer {layer} has only {distinct} distinct vectors. Give a lower k.")
        return labels

    def tags(self, tagset: str) -> pa.Table:
        """token_id, tag: a row for each tag that an occurrence has."""
        if tagset == "ngram":
            raise MissingPartError("N-grams belong to concepts, not to occurrences. See run.alignment().")
        return tables.read_table(self._folder, self._stored[f"tags/{tagset}"].parts)

    def alignment(self) -> pa.Table:
        """layer, concept, tagset, tag, share: the aligned pairs."""
        if not self.layers:
            raise MissingPartError(f"{self.path} has no alignment. Run `lc-ray run` to finish it.")
        return pa.concat_tables(map(self._aligned, self.layers))

    def unions(self) -> pa.Table:
        """layer, concept, tagset, tags, share: for concepts that align with no one tag, the tags that do together."""
        return pa.concat_tables([_UNIONS.empty_table(), *map(self._unions, self.layers)])

    def unexplained(self, layer: int) -> pa.Table:
        """The rows of `summary` for the model's own concepts: neither a tag nor a union explains them."""
        explanations = pc.list_value_length(pc.field("tags")) + pc.list_value_length(pc.field("unions"))
        return self.summary(layer).filter(explanations == 0)

    def flow(self, layer: int) -> pa.Table:
        """concept, fate, next_concept, count, share: where the occurrences go in the run's next layer.

        `fate` is split if no next concept takes most of them; else kept if they are most of that one; else merged.
        """
        before = self.concepts(layer)
        if layer == self.layers[-1]:
            raise MissingPartError(f"Layer {layer} is the last of {self.path}, so its concepts go nowhere.")
        return flow(before, self.concepts(self.layers[self.layers.index(layer) + 1]))

    def summary(self, layer: int) -> pa.Table:
        """A row a concept: concept, name, size, types, words, counts, tags, unions, sibling, stability.

        `words` go from the most frequent down, with their `counts`; `tags` read `tagset:tag`, and `unions`
        `tagset:tag + tag`.
        """
        layer_concepts = self.concepts(layer)
        if layer not in self._summaries:
            stored, scored = self._stored, self._stored.find(f"stability/{layer}")
            self._summaries[layer] = summarise(
                stored.table(f"concepts/{layer}", "about"),
                self._tokens.append_column("concept", [layer_concepts]),
                stored.table("occurrences", "vocabulary"),
                self._aligned(layer),
                self._unions(layer),
                stored.table(f"stability/{layer}", "stability")["stability"] if scored else None,
            )
        return self._summaries[layer]

    def concept(self, layer: int, concept: int) -> Concept:
        """One concept's words, tags and sentences. It shows itself in a notebook."""
        summary = self.summary(layer)
        if not isinstance(concept, int | np.integer) or not 0 <= concept < summary.num_rows:
            raise MissingPartError(f"Layer {layer} has concepts 0 to {summary.num_rows - 1}, and no {concept!r}.")
        members = self._tokens.filter(self.concepts(layer) == concept)
        words = self._stored.sentences_with(members["sentence_id"].to_numpy())
        contexts = [words[sentence_id] for sentence_id in members["sentence_id"].to_pylist()]
        occurrences = members.append_column("words", pa.array(contexts))
        return Concept(layer=layer, **summary.slice(concept, 1).to_pylist()[0], occurrences=occurrences)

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
        """sentence_id, position, word, concept, confidence, confident: a row for each word of new text.

        Sentences are strings, which are split as the run's were, or lists of words; `sentence_id` is their place
        in the list. `confident` says whether the classifier's threshold is reached. A word that the tokenizer
        erases has no concept. It needs `train_classifier` first; `layer` is by default the last that has one.
        `model` is for a run whose model has moved, or was loaded in Python.
        """
        from lc_ray.bcn.classifier.assigning import Assigner
        from lc_ray.bcn.classifier.spec import ClassifierSpec

        result = classifier_of(self._stored, layer)
        if self._assigner is None or self._assigner[0] != (result.path, device):
            spec = ClassifierSpec.parse(result.info["spec"])
            model, tokenizer = (model, tokenizer) if model is not None else self._loaded or (None, None)
            self._assigner = (
                (result.path, device),
                Assigner(self._folder, spec, model, tokenizer, device, trust_remote_code),
            )
        return self._assigner[1]([sentences] if isinstance(sentences, str) else list(sentences))

    @cached_property
    def _tokens(self) -> pa.Table:
        return self._stored.table("occurrences", "tokens")

    def _aligned(self, layer: int) -> pa.Table:
        return self._of_all_tagsets(layer, "pairs", _ALIGNMENT)

    def _unions(self, layer: int) -> pa.Table:
        unions = self._of_all_tagsets(layer, "unions", _UNIONS)
        return unions.filter(pc.invert(pc.is_in(unions["concept"], self._aligned(layer)["concept"].unique())))

    def _of_all_tagsets(self, layer: int, table: str, schema: pa.Schema) -> pa.Table:
        found = [schema.empty_table()]
        for name in self.tagsets:
            if file := self._stored[f"alignment/{layer}/{name}"].tables.get(table):
                rows = self._folder.get_table(file)
                constants = {"layer": pa.repeat(layer, rows.num_rows), "tagset": pa.repeat(name, rows.num_rows)}
                found.append(pa.table(constants | {c: rows[c] for c in rows.column_names}, schema))
        joined = pa.concat_tables(found)
        return joined.take(pc.sort_indices(joined["concept"]))  # stable, so tag sets keep their order

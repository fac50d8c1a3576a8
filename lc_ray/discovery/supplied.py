"""The start of a run that is handed its occurrences, and perhaps its vectors and concepts, as by `lc-ray import`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.corpus import select
from lc_ray.discovery.concepts import NO_SIBLING, clustering_id, publish_concepts
from lc_ray.discovery.context import RunContext
from lc_ray.discovery.occurrences import RULE_SETTINGS, Listed, occurrences_digest, sort_by_pieces, tally
from lc_ray.discovery.start import Start
from lc_ray.discovery.supplied_labels import store_annotations
from lc_ray.encode.spec import IMPORTED, ModelSpec
from lc_ray.errors import InputError
from lc_ray.run.catalogue import CONCEPTS, IMPORT, OCCURRENCES, VECTORS
from lc_ray.run.facts import OccurrenceFacts
from lc_ray.run.records import Result, Slot
from lc_ray.run.resolved import Supplied
from lc_ray.settings import flag
from lc_ray.stages.model import Model
from lc_ray.store.folder import Folder

if TYPE_CHECKING:
    from lc_ray.encode.model import ModelSource

# The `model` setting of a run that has none.
NO_MODEL = "(imported)"
# These settings choose the occurrences, so they can't change.
_CHOOSING = (
    "preset",
    "pretokenized",
    "sample",
    "keep_all",
    "words",
    "unit",
    "phrases",
    "drop_first_word",
    "languages",
    *RULE_SETTINGS,
)
# Giving one of these asks the run to cluster for itself.
_CLUSTERING = {"k", "method", "normalize", "backend"}


def find_start(context: RunContext, has_new_corpus: bool) -> Start:
    """Find where a run starts, from what its folder holds. Raises InputError if the pass would undo that start."""
    supplied = context.previous.resolved.imported
    if supplied is None:
        return Start(context)
    _check_same_occurrences(context, has_new_corpus)
    if context.settings.model == NO_MODEL:
        return _StartAtVectors(context, supplied)
    return _StartAtOccurrences(context, supplied)


def _check_same_occurrences(context: RunContext, has_new_corpus: bool) -> None:
    changed = [flag(name) for name in _CHOOSING if name in context.given and not context.unchanged(name)]
    if has_new_corpus or changed:
        change = "another corpus" if has_new_corpus else changed[0]
        raise InputError(
            f"{context.folder.url} was imported, so its occurrences are fixed. For {change}, give a new -o."
        )


class _StartAtOccurrences(Start):
    """A run that is handed its occurrences and any concepts, and extracts vectors with its model.

    What it is handed are no results of its own settings, so their keys hold none of those.
    """

    def __init__(self, context: RunContext, supplied: Supplied) -> None:
        super().__init__(context)
        result = Slot(context.folder, supplied.result).finished()
        if result is None:
            raise InputError(f"The imported files of {context.folder.url} are incomplete. Run `lc-ray import` again.")
        own_clusters = supplied.own_clusters or bool(_CLUSTERING & context.given)
        context.state.resolved.imported = replace(supplied, own_clusters=own_clusters)
        self._tagsets = supplied.tagsets
        self._supplied = result
        self._facts = IMPORT.facts(result)
        self._clustered_layers: list[int] = [] if own_clusters else self._facts.clusters

    def tagsets(self) -> list[str]:
        """Name the columns of labels that came with the sentences."""
        return self._tagsets

    def occurrences(self, sentences: Result, listed: Listed, model: Model) -> Result:
        """Return the supplied occurrences, without any that the model's tokenizer erases."""
        context = self.context
        slot = OCCURRENCES.slot(
            context.folder, None, sentences=sentences.digest, imported=self._supplied.digest, model=model.spec.revision
        )
        result = context.result(OCCURRENCES.name, slot, lambda: self._publish_occurrences(slot, sentences, model))
        for note in self._facts.notes:
            context.note(note)
        erased = OCCURRENCES.facts(result).erased
        if erased and erased["occurrences"]:
            context.note(f"The tokenizer erases {erased['occurrences']:,} imported occurrence(s), which are left out.")
        return result

    def concepts(self, occurrences: Result, layers: Sequence[int]) -> dict[int, Result]:
        """Return the concepts of the layers that keep their supplied clusters."""
        context = self.context
        inputs = {"occurrences": occurrences.digest, "imported": self._supplied.digest}
        kept_layers = [layer for layer in layers if layer in self._clustered_layers]
        slots = {layer: CONCEPTS.slot(context.folder, None, layer=layer, **inputs) for layer in kept_layers}
        is_annotated = any(self._facts.annotations.get(str(layer)) for layer in kept_layers)
        if is_annotated and not self._facts.labelled_by:
            context.note(
                "The imported annotations count as consolidated labels. If a model wrote them, see --labelled-by."
            )

        def make(unfinished: dict[int, Slot]) -> list[Result]:
            return [self._publish_concepts(slot, occurrences, layer) for layer, slot in unfinished.items()]

        return context.results(CONCEPTS.name, slots, make)

    def _readable_words(self, vocabulary: pa.Table, model: Model) -> tuple[pa.Table, pa.Table]:
        """Return the words that have vectors, and those of them that the model knows only as unknown."""
        words = sort_by_pieces(vocabulary, model)
        return words.kept, words.unknown

    def _publish_occurrences(self, slot: Slot, sentences: Result, model: Model) -> Result:
        places = slot.folder.get_table(self._supplied.tables["places"])
        words, counts = _words_at(slot.folder, sentences, places)
        tokens = places.append_column("word", words).append_column("row", [np.arange(len(places))])
        vocabulary = counts.filter(pc.field("word").isin(tokens["word"].unique()))
        vocabulary, unknown = self._readable_words(vocabulary, model)
        tokens = tokens.filter(pc.is_in(tokens["word"], vocabulary["word"].combine_chunks()))
        if not tokens.num_rows:
            raise InputError(f"The tokenizer of {model.spec.name} erases every imported word. Check --model.")
        tables = {
            # This says which of the supplied occurrences each remaining one is.
            "rows": tokens.select(["row"]),
            "vocabulary": vocabulary,
            "tokens": tokens.drop_columns("row").add_column(0, "token_id", [np.arange(len(tokens))]),
        }
        info = OccurrenceFacts(
            occurrences=len(tokens),
            word_types=len(vocabulary),
            unknown=tally(unknown, None),
            erased={"occurrences": len(places) - len(tokens)},
        )
        return slot.publish(tables=tables, info=info, content=occurrences_digest(sentences, tokens))

    def _publish_concepts(self, slot: Slot, occurrences: Result, layer: int) -> Result:
        folder = slot.folder
        rows = folder.get_table(occurrences.tables["rows"])["row"]
        clusters = folder.get_table(self._supplied.tables[f"clusters-{layer}"]).take(rows)
        # This numbers the concepts by their first occurrence, and the dictionary keeps the supplied numbers.
        renumbered = clusters["cluster"].combine_chunks().dictionary_encode()
        assignment = renumbered.indices.to_numpy()
        texts = self._facts.annotations.get(str(layer), {})
        annotations = [texts.get(str(number), "") for number in renumbered.dictionary.to_pylist()]
        # The labels are stored before the record, so that a pass which is killed here stores them when it resumes.
        clustering = clustering_id(occurrences, assignment)
        store_annotations(folder, layer, clustering, annotations, self._facts.labelled_by)
        words = folder.get_table(occurrences.tables["tokens"], ["word"])["word"]
        siblings = np.full(len(annotations), NO_SIBLING)
        return publish_concepts(slot, occurrences, assignment, siblings, words, imported=clusters)


class _StartAtVectors(_StartAtOccurrences):
    """A run without a model, whose only vectors are those that it is handed."""

    def __init__(self, context: RunContext, supplied: Supplied) -> None:
        super().__init__(context, supplied)
        paths = self._facts.vectors
        self._vector_slots = {int(layer): Slot(context.folder, path) for layer, path in paths.items()}

    def model(self, adopted: "ModelSource | None") -> Model:
        """Describe the missing model as far as the supplied layers tell."""
        records = filter(None, (slot.record() for slot in self._vector_slots.values()))
        width = max((VECTORS.facts(record).width for record in records), default=0)
        depth = max([*self._vector_slots, *self._facts.clusters])
        spec = ModelSpec(NO_MODEL, IMPORTED, self._supplied.digest, depth, width, parameters=0)
        self.context.state.resolved.model = spec
        return Model(spec, trust_remote_code=False, verified=True)

    def vectors(self, layers: Sequence[int], extract: Callable[[], dict[int, Result]]) -> dict[int, Result]:
        """Return the supplied vectors. A layer may do without them while no stage needs them."""
        for layer in layers:
            is_needed = layer not in self._clustered_layers or self.context.settings.stability
            if is_needed and layer not in self._vector_slots:
                raise InputError(
                    f"Layer {layer} was imported without vectors. Name its model with --model to extract them."
                )

        def refuse(_: object) -> list[Result]:
            raise InputError("Some imported vectors are missing. Import them again, into a new folder.")

        slots = {layer: self._vector_slots[layer] for layer in layers if layer in self._vector_slots}
        return self.context.results("vectors", slots, refuse)

    def _readable_words(self, vocabulary: pa.Table, model: Model) -> tuple[pa.Table, pa.Table]:
        """Keep every word, since there is no tokenizer to erase one."""
        return vocabulary, vocabulary.slice(0, 0)


def _words_at(folder: Folder, sentences: Result, places: pa.Table) -> tuple[pa.ChunkedArray, pa.Table]:
    """Read the word at each place, and count every word of the corpus on the way."""
    sentence_id = places["sentence_id"].to_numpy()
    position = places["position"].to_numpy()
    words = []
    counts = []
    for part in sentences.parts:
        block = folder.get_table(part.file, ["words"])
        inside = slice(*np.searchsorted(sentence_id, [part.start, part.stop]))
        word_lists = block["words"].combine_chunks()
        sentence_offsets = word_lists.offsets.to_numpy()[sentence_id[inside] - part.start]
        words.append(word_lists.values.take(sentence_offsets + position[inside]))
        counts.append(select.count_words(block))
    return pa.chunked_array(words), select.total_counts(counts)

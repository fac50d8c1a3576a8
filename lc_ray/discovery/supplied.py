"""The stages of an imported run, whose occurrences are fixed, and whose vectors and concepts may be."""

import re
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.corpus import select
from lc_ray.discovery.concepts import publish_concepts
from lc_ray.discovery.occurrences import RULE_SETTINGS, by_tokenizer, tally
from lc_ray.encode.spec import IMPORTED, ModelSpec
from lc_ray.errors import InputError
from lc_ray.labels.answers import CONSOLIDATED, LONGEST_LABEL, MOST_LABELS, Answer, clean_annotator, clean_label
from lc_ray.labels.store import LabelStore
from lc_ray.run.records import Result, Slot, digest
from lc_ray.settings import flag
from lc_ray.stages.context import Context
from lc_ray.stages.model import Model

VERSION = 1
NO_MODEL = "(imported)"
_CHOOSING = ("preset", "pretokenized", "sample", "keep_all", "words", *RULE_SETTINGS)
_CLUSTERING = {"k", "method", "normalize", "backend"}


class Imported:
    def __init__(self, context: Context, new_corpus: bool) -> None:
        self._context, record = context, context.previous.resolved["imported"]
        changed = [
            n for n in _CHOOSING if n in context.given and getattr(context.settings, n) != context.previous.settings[n]
        ]
        if new_corpus or changed:
            what = "another corpus" if new_corpus else flag(changed[0])
            raise InputError(
                f"{context.folder.url} was imported, so its occurrences are fixed. For {what}, give a new -o."
            )
        if (result := Slot(context.folder, record["result"]).finished()) is None:
            raise InputError(f"The imported files of {context.folder.url} are incomplete. Run `lc-ray import` again.")
        self._result, self.has_model = result, context.settings.model != NO_MODEL
        own = record["own_clusters"] or bool(_CLUSTERING & context.given)
        context.state.resolved["imported"] = record | {"own_clusters": own}
        self._clustered: list[int] = [] if own else result.info["clusters"]
        self._vectors = {int(layer): Slot(context.folder, path) for layer, path in result.info["vectors"].items()}

    def stand_in(self) -> Model:
        """In place of a model, for a run that has none."""
        widths = [vectors.info["width"] for slot in self._vectors.values() if (vectors := slot.record())]
        depth = max([*self._vectors, *self._result.info["clusters"]])
        spec = ModelSpec(NO_MODEL, IMPORTED, self._result.digest, depth, max(widths, default=0), 0)
        self._context.state.resolved["model"] = asdict(spec)
        return Model(spec, False, True)

    def occurrences(self, sentences: Result, model: Model) -> Result:
        context, folder = self._context, self._context.folder
        inputs = {"sentences": sentences.digest, "imported": self._result.digest, "model": model.spec.revision}
        slot = Slot.keyed(folder, "occurrences", VERSION, **inputs)

        def make() -> Result:
            places = folder.get_table(self._result.tables["places"])
            ids, position, words, counts = places["sentence_id"].to_numpy(), places["position"].to_numpy(), [], []
            for part in sentences.parts:
                block, own = (
                    folder.get_table(part.file, ["words"]),
                    slice(*np.searchsorted(ids, [part.start, part.stop])),
                )
                lists = block["words"].combine_chunks()
                words.append(lists.values.take(lists.offsets.to_numpy()[ids[own] - part.start] + position[own]))
                counts.append(select.count_words(block))
            tokens = places.append_column("word", pa.chunked_array(words)).append_column("row", [np.arange(len(ids))])
            vocabulary = select.total_counts(counts).filter(pc.field("word").isin(tokens["word"].unique()))
            unknown = vocabulary.slice(0, 0)
            if self.has_model:
                vocabulary, _, unknown = by_tokenizer(vocabulary, model)
            if not (tokens := tokens.filter(pc.is_in(tokens["word"], vocabulary["word"].combine_chunks()))):
                raise InputError(f"The tokenizer of {model.spec.name} erases every imported word. Check --model.")
            info = {"occurrences": len(tokens), "word_types": len(vocabulary), "unknown": tally(unknown, None)}
            tables = {"rows": tokens.select(["row"]), "vocabulary": vocabulary}
            tables["tokens"] = tokens.drop_columns("row").add_column(0, "token_id", [np.arange(len(tokens))])
            content = digest(sentences.digest, tokens["sentence_id"].to_numpy(), tokens["position"].to_numpy())
            return slot.publish(
                tables=tables, info=info | {"erased": {"occurrences": len(ids) - len(tokens)}}, content=content
            )

        result = context.result("occurrences", slot, make)
        for note in self._result.info["notes"]:
            context.note(note)
        if erased := result.info["erased"]["occurrences"]:
            context.note(f"The tokenizer erases {erased:,} imported occurrence(s), which are left out.")
        return result

    def vectors(self, layers: Sequence[int]) -> dict[int, Result]:
        """Those that came with the import. A layer may do without while nothing needs them."""
        needed = [n for n in layers if n not in self._clustered or self._context.settings.stability]
        if lacking := [n for n in needed if n not in self._vectors]:
            raise InputError(
                f"Layer {lacking[0]} was imported without vectors. Name its model with --model to extract them."
            )

        def lost(_: object) -> list[Result]:
            raise InputError("Some imported vectors are missing. Import them again, into a new folder.")

        return self._context.results("vectors", {n: self._vectors[n] for n in layers if n in self._vectors}, lost)

    def concepts(self, occurrences: Result, layers: Sequence[int]) -> dict[int, Result]:
        """Of the layers that keep their imported clusters."""
        context, folder, info = self._context, self._context.folder, self._result.info

        def one(layer: int, slot: Slot) -> Result:
            rows = folder.get_table(occurrences.tables["rows"])["row"]
            theirs = folder.get_table(self._result.tables[f"clusters-{layer}"]).take(rows)
            ids = theirs["cluster"].combine_chunks().dictionary_encode()  # numbered by first occurrence
            labels, words = ids.indices.to_numpy(), folder.get_table(occurrences.tables["tokens"], ["word"])["word"]
            # Before the record, so that a pass which is killed here stores them when it resumes.
            self._annotate(layer, digest(occurrences.digest, labels), ids.dictionary.to_pylist())
            return publish_concepts(slot, occurrences, labels, np.full(len(ids.dictionary), -1), words, imported=theirs)

        inputs = {"occurrences": occurrences.digest, "imported": self._result.digest}
        slots = {n: Slot.keyed(folder, "concepts", VERSION, layer=n, **inputs) for n in layers if n in self._clustered}
        if any(info["annotations"].get(str(layer)) for layer in slots) and not info["labelled_by"]:
            context.note(
                "The imported annotations count as consolidated labels. If a model wrote them, see --labelled-by."
            )
        return context.results("concepts", slots, lambda todo: [one(layer, slot) for layer, slot in todo.items()])

    def _annotate(self, layer: int, clustering: str, their_ids: list[int]) -> None:
        store, model = LabelStore(self._context.folder), self._result.info["labelled_by"]
        texts, name = self._result.info["annotations"].get(str(layer), {}), clean_annotator(model or CONSOLIDATED)
        answers = (
            Answer(layer, clustering, concept, name, "q1", "yes", labels, model=model)
            for concept, theirs in enumerate(their_ids)
            if (labels := as_labels(texts.get(str(theirs), "")))
        )
        standing = {answer.key for answer in store.answers()}
        store.add([answer for answer in answers if answer.key not in standing])


def as_labels(annotation: str) -> tuple[str, ...]:
    """Free text as labels. The text itself stays with the import, for an export."""
    parts = re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", annotation).split(";")
    paths = (":".join(filter(str.strip, part[:LONGEST_LABEL].split(":"))) for part in parts)
    # A colon after a comma would pass for the start of a second label.
    return tuple(
        dict.fromkeys(
            clean_label(re.sub(r"(,\s*\w+)\s*:", r"\1 ", path))
            for path in paths
            if path and not path.startswith("AUTO:")
        )
    )[:MOST_LABELS]

"""Stage `sharing`: for a corpus of several languages, each layer's shared and single-language concepts."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.align.chance import against_chance, hardest
from lc_ray.align.counts import Tagged, in_fewest_bytes
from lc_ray.align.languages import SHARED, SINGLE, in_one_language, kinds_of_concepts, language_counts
from lc_ray.align.shuffles import units_to_move
from lc_ray.corpus.languages import LANGUAGE_CODE
from lc_ray.discovery.context import RunContext
from lc_ray.run.catalogue import CONCEPTS, SENTENCES, SHARING
from lc_ray.run.records import Result, Slot
from lc_ray.run.shuffling import Shuffling
from lc_ray.run.tables import read_concepts


@dataclass(frozen=True)
class _Question:
    """What is the same for every layer."""

    shuffling: Shuffling
    languages: list[str]
    threshold: float


def find_sharing(context: RunContext, shuffling: Shuffling, concepts: dict[int, Result]) -> None:
    """Sort each layer's concepts by how the languages share them. A run in one language has nothing to sort."""
    languages = sorted(SENTENCES.facts(shuffling.sentences).languages)
    if len(languages) < 2:
        return
    question = _Question(shuffling, languages, context.settings.threshold)
    inputs = shuffling.key_inputs | {"sentences": shuffling.sentences.digest, "threshold": question.threshold}
    slots = {layer: context.slot(SHARING, concepts=result.digest, **inputs) for layer, result in concepts.items()}

    def make(unfinished: dict[int, Slot]) -> list[Result]:
        layers = [(slot, concepts[layer]) for layer, slot in unfinished.items()]
        return list(context.engine.map(partial(_sort_layer, question), layers))

    context.results(SHARING.name, slots, make)


def _sort_layer(question: _Question, layer: tuple[Slot, Result]) -> Result:
    """Store one layer's table of concepts, and its counts beside those with the languages shuffled."""
    slot, concepts = layer
    shuffling = question.shuffling
    k = CONCEPTS.facts(concepts).k
    concept = read_concepts(slot.folder, concepts.tables["concepts"])
    sentence_ids = slot.folder.get_table(shuffling.occurrences.tables["tokens"], ["sentence_id"])["sentence_id"]
    language = _languages_of_sentences(slot, question)[sentence_ids.to_numpy()]
    language_count = len(question.languages)
    words = shuffling.read_words()
    is_own_word = in_one_language(words.of_occurrence, language, language_count)

    def kinds(language: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        return kinds_of_concepts(language_counts(concept[rows], language[rows], k, language_count), question.threshold)

    found = kinds(language)
    by_own_words = (found == SHARED) & (kinds(language, is_own_word) == SHARED)
    shufflers = shuffling.read_shufflers(words)
    shuffled = {}
    for unit in units_to_move(shufflers, Tagged.of(language, question.languages)):
        all_donors = map(shufflers[unit].donors, range(shuffling.count))
        shuffled[unit] = np.array([kinds(language[donors]) for donors in all_donors])
    # The finding is that concepts keep the languages apart, so the hardest shuffles are those that share the fewest.
    unit = hardest({name: of_unit != SHARED for name, of_unit in shuffled.items()})

    counts = language_counts(concept, language, k, language_count)
    columns = {"concept": np.arange(k, dtype=np.int32), "kind": found, "by_own_words": by_own_words}
    columns |= {f"occurrences_{code}": counts[:, number] for number, code in enumerate(question.languages)}
    main_language = counts.argmax(1)[found == SINGLE]
    shared = int((found == SHARED).sum())
    info = {
        "shared": shared,
        "shared_by_own_words": int(by_own_words.sum()),
        **against_chance(shared, (shuffled[unit] == SHARED).sum(1), "shared_by_", fewer=True),
        "single": len(main_language),
        **against_chance(len(main_language), (shuffled[unit] == SINGLE).sum(1), "single_by_"),
        "single_in": {code: int((main_language == number).sum()) for number, code in enumerate(question.languages)},
        "shuffles": shuffling.count,
        "shuffled_by": unit,
    }
    return slot.publish(tables={"concepts": pa.table(columns)}, info=info)


def _languages_of_sentences(slot: Slot, question: _Question) -> np.ndarray:
    """Read each sentence's language, as its place in the list of languages."""
    numbers = []
    for part in question.shuffling.sentences.parts:
        codes = slot.folder.get_table(part.file, [LANGUAGE_CODE])[LANGUAGE_CODE]
        numbers.append(pc.index_in(codes, pa.array(question.languages)).to_numpy())
    return in_fewest_bytes(np.concatenate(numbers), len(question.languages))

"""Stage `sharing`: for a corpus of several languages, each layer's shared and single-language concepts."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.align.counts import SHUFFLES, in_fewest_bytes
from lc_ray.align.languages import SHARED, SINGLE, in_one_language, kinds_of_concepts, language_counts
from lc_ray.corpus.languages import LANGUAGE_CODE
from lc_ray.discovery.context import RunContext
from lc_ray.run.records import Result, Slot
from lc_ray.run.stage import Stage
from lc_ray.run.tables import read_concepts

SHARING = Stage("sharing", version=1)


@dataclass(frozen=True)
class _Question:
    """What is the same for every layer."""

    sentences: Result
    occurrences: Result
    languages: list[str]
    threshold: float
    seed: int


def find_sharing(context: RunContext, sentences: Result, occurrences: Result, concepts: dict[int, Result]) -> None:
    """Sort each layer's concepts by how the languages share them. A run in one language has nothing to sort."""
    languages = sorted(sentences.info.get("languages", {}))
    if len(languages) < 2:
        return
    settings = context.settings
    question = _Question(sentences, occurrences, languages, settings.threshold, settings.seed)
    inputs = {"sentences": sentences.digest, "threshold": settings.threshold, "seed": settings.seed}
    slots = {layer: context.slot(SHARING, concepts=result.digest, **inputs) for layer, result in concepts.items()}

    def make(unfinished: dict[int, Slot]) -> list[Result]:
        layers = [(slot, concepts[layer]) for layer, slot in unfinished.items()]
        return list(context.engine.map(partial(_sort_layer, question), layers))

    context.results(SHARING.name, slots, make)


def _sort_layer(question: _Question, layer: tuple[Slot, Result]) -> Result:
    """Store one layer's table of concepts, and its counts beside those with the languages shuffled among sentences."""
    slot, concepts = layer
    k = concepts.info["k"]
    concept = read_concepts(slot.folder, concepts.tables["concepts"])
    tokens = slot.folder.get_table(question.occurrences.tables["tokens"], ["sentence_id", "word"])
    used_ids, sentence = np.unique(tokens["sentence_id"].to_numpy(), return_inverse=True)
    of_sentence = _languages_of_sentences(slot, question)[used_ids]
    word_type = tokens["word"].combine_chunks().dictionary_encode().indices.to_numpy()
    language_count = len(question.languages)
    is_own_word = in_one_language(word_type, of_sentence[sentence], language_count)

    def kinds(language: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        return kinds_of_concepts(language_counts(concept[rows], language[rows], k, language_count), question.threshold)

    language = of_sentence[sentence]
    found = kinds(language)
    by_own_words = (found == SHARED) & (kinds(language, is_own_word) == SHARED)
    random = np.random.default_rng(question.seed)
    shuffled = np.array([kinds(random.permutation(of_sentence)[sentence]) for _ in range(SHUFFLES)])
    counts = language_counts(concept, language, k, language_count)
    columns = {"concept": np.arange(k, dtype=np.int32), "kind": found, "by_own_words": by_own_words}
    columns |= {f"occurrences_{code}": counts[:, number] for number, code in enumerate(question.languages)}
    main_language = counts.argmax(1)[found == SINGLE]
    info = {
        "shared": int((found == SHARED).sum()),
        "shared_by_own_words": int(by_own_words.sum()),
        "shared_by_chance": float((shuffled == SHARED).sum() / SHUFFLES),
        "single": len(main_language),
        "single_by_chance": float((shuffled == SINGLE).sum() / SHUFFLES),
        "single_in": {code: int((main_language == number).sum()) for number, code in enumerate(question.languages)},
    }
    return slot.publish(tables={"concepts": pa.table(columns)}, info=info)


def _languages_of_sentences(slot: Slot, question: _Question) -> np.ndarray:
    """Read each sentence's language, as its place in the list of languages."""
    numbers = []
    for part in question.sentences.parts:
        codes = slot.folder.get_table(part.file, [LANGUAGE_CODE])[LANGUAGE_CODE]
        numbers.append(pc.index_in(codes, pa.array(question.languages)).to_numpy())
    return in_fewest_bytes(np.concatenate(numbers), len(question.languages))

"""The occurrences that a hypothesis is tested on: the run's own for lists of words, or those of the examples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.align.shuffles import Shuffler, swap_by_size
from lc_ray.corpus.letter_case import all_lowered
from lc_ray.errors import InputError
from lc_ray.hypotheses.layers import Vocabulary
from lc_ray.hypotheses.lists import Example
from lc_ray.hypotheses.settings import FindSettings
from lc_ray.progress import Reporter
from lc_ray.run.stored import Stored

Note = Callable[[str], None]
_NAMED_IN_A_NOTE = 8
# One word is a lookup, and no hypothesis.
_LEAST_WORDS = 2


@dataclass(frozen=True)
class Evidence:
    """Some occurrences, and the lists that they are on.

    Attributes:
        vocabulary: Their words.
        sentence: The number of each one's sentence.
        listed: Marks the occurrences of each list, by its name.
        missing: For each list, what was given and has no occurrence.
        given: How many words or examples each list was given.
        shuffled: Takes a shuffle's number, lets words of like frequency swap places, and lists each list's occurrences.
        concepts: For examples, each occurrence's concept by layer, or -1. None means that they are the run's own.
    """

    vocabulary: Vocabulary
    sentence: np.ndarray
    listed: dict[str, np.ndarray]
    missing: dict[str, list[str]]
    given: dict[str, int]
    shuffled: Callable[[int], dict[str, np.ndarray]]
    concepts: dict[int, np.ndarray] | None = None


def shuffle_words(listed: dict[str, np.ndarray], shuffler: Shuffler, number: int) -> dict[str, np.ndarray]:
    """Do `Evidence.shuffled` for lists of a run's words."""
    donors = shuffler.donors(number)
    return {name: np.flatnonzero(own[donors]) for name, own in listed.items()}


def shuffle_marks(
    listed: dict[str, np.ndarray], word: np.ndarray, frequencies: np.ndarray, seed: int, number: int
) -> dict[str, np.ndarray]:
    """Do `Evidence.shuffled` for examples. A word takes as many marks as its donor has, or all that it can hold."""
    random = np.random.default_rng([seed, number])
    donors = swap_by_size(frequencies, random)
    order = np.lexsort((random.random(len(word)), word))
    rank = np.arange(len(word)) - np.searchsorted(word[order], word[order])
    return {name: order[rank < np.bincount(word, own)[donors[word[order]]]] for name, own in listed.items()}


def look_up(
    lists: dict[str, list[str]], vocabulary: Vocabulary, language: str, ignore_case: bool, note: Note
) -> tuple[dict[str, np.ndarray], dict[str, list[str]]]:
    """Mark each list's occurrences in a run, and list its entries that have none.

    Raises:
        InputError: The run has too few of a list's words.
    """
    spellings = [word.replace("’", "'") for word in vocabulary.spellings]
    lowered = _lowered(spellings, language)
    listed = {}
    missing = {}
    for name, entries in lists.items():
        typed = [entry.replace("’", "'") for entry in entries]
        in_any_case = _matches(_lowered(typed, language), lowered)
        matches = in_any_case if ignore_case else _matches(typed, spellings)
        words = {word for found in matches for word in found}
        listed[name] = np.isin(vocabulary.word, list(words))
        missing[name] = [entry for entry, found in zip(entries, matches, strict=True) if not found]
        lack = f"The run lacks {len(missing[name]):,} of the {len(entries):,} words of {name}: {some(missing[name])}."
        in_other_case = sum(map(bool, in_any_case)) - sum(map(bool, matches))
        if in_other_case:
            lack += f" It has {in_other_case:,} of them in another case, which --ignore-case finds."
        if any(" " in entry for entry in missing[name]):
            lack += " Only a run with --phrases has entries of several words."
        if len(words) < _LEAST_WORDS:
            raise InputError(
                f"{lack if missing[name] else f'{name} has only one word.'} A list needs at least {_LEAST_WORDS} that "
                "the run has. --examples takes any word, also one that is too rare or too frequent for the run."
            )
        if missing[name]:
            note(lack)
    return listed, missing


def of_examples(
    lists: dict[str, list[Example]],
    stored: Stored,
    layers: Sequence[int],
    settings: FindSettings,
    loaded: tuple[Any, Any],
    reporter: Reporter,
    note: Note,
) -> Evidence:
    """Read the examples as the run read its corpus, and give all their words concepts, marked or not."""
    examples = [example for own in lists.values() for example in own]
    # A sentence that is given twice, with other marks, is read once.
    number_of = {text: number for number, text in enumerate(dict.fromkeys(example.text for example in examples))}
    blocks = stored.reading.split_typed(number_of)
    words = [sentence for block in blocks for sentence in block["words"].to_pylist()]
    marked_words = {
        name: [_marked_words(example, words[number_of[example.text]]) for example in own] for name, own in lists.items()
    }
    assigned = _assign(list(number_of), stored, layers, settings, loaded, reporter, note)
    rows = assigned[layers[0]]
    sentence = rows["sentence_id"].to_numpy()
    position = rows["position"].to_numpy()
    length = rows["length"].to_numpy() if "length" in rows.column_names else np.ones_like(position)
    row_at = {place: row for row, place in enumerate(zip(sentence, position, length, strict=True))}
    concepts = {layer: table["concept"].fill_null(-1).to_numpy() for layer, table in assigned.items()}

    listed = {}
    for name, own in lists.items():
        listed[name] = np.zeros(len(rows), bool)
        for example, spans in zip(own, marked_words[name], strict=True):
            number = number_of[example.text]
            for span in spans:
                phrase = row_at.get((number, span.start, len(span)))
                listed[name][[row_at[number, word, 1] for word in span] if phrase is None else phrase] = True
        _note_unknown(name, listed[name], concepts, note)

    encoded = rows["word"].combine_chunks().dictionary_encode()
    spelling = encoded.indices.to_numpy()
    vocabulary = Vocabulary.of(encoded.dictionary, spelling, stored.reading.language if settings.ignore_case else None)
    for name, own_rows in listed.items():
        if len(np.unique(vocabulary.word[own_rows])) == 1:
            note(
                f"{name} marks only one word. Any word's occurrences lie together, so its node can hardly beat chance. "
                "To test a sense of the word, compare it with examples of another."
            )
    of_run = stored.table("occurrences", "vocabulary")
    in_corpus = of_run["count"].take(pc.index_in(rows["word"], of_run["word"].combine_chunks())).fill_null(0)
    # A word that the run lacks has only its count in the examples.
    frequencies = np.bincount(vocabulary.word, 1 + in_corpus.to_numpy() / np.bincount(spelling)[spelling]).round()
    shuffled = partial(shuffle_marks, listed, vocabulary.word, frequencies, settings.seed)
    given = {name: len(own) for name, own in lists.items()}
    return Evidence(vocabulary, sentence, listed, {name: [] for name in lists}, given, shuffled, concepts)


def some(words: Sequence[str]) -> str:
    """Spell the first few of some words for a message."""
    rest = len(words) - _NAMED_IN_A_NOTE
    return ", ".join(word[:40] for word in words[:_NAMED_IN_A_NOTE]) + (f" and {rest:,} more" if rest > 0 else "")


def _lowered(words: list[str], language: str) -> list[str]:
    return all_lowered(pa.array(words, pa.string()), language).to_pylist()


def _matches(entries: list[str], spellings: list[str]) -> list[list[int]]:
    """List the spellings that each entry stands for. As in a lexicon, a final `*` stands for any ending."""
    numbers: dict[str, list[int]] = {}
    for number, spelling in enumerate(spellings):
        numbers.setdefault(spelling, []).append(number)

    def with_stem(stem: str) -> list[int]:
        return [number for number, spelling in enumerate(spellings) if spelling.startswith(stem)]

    return [with_stem(entry[:-1]) if entry[1:].endswith("*") else numbers.get(entry, []) for entry in entries]


def _marked_words(example: Example, words: list[str]) -> list[range]:
    """Give the positions of the words that each of an example's marks touches."""
    ends = np.cumsum([len(word.replace(" ", "")) for word in words], dtype=np.int64)
    if not words or ends[-1] != len(example.text.replace(" ", "")):
        raise InputError(f"{example.where} has invisible characters that hide which word is marked. Remove them.")
    spans = np.searchsorted(ends, [(start, stop - 1) for start, stop in example.marks], "right")
    return [range(first, last + 1) for first, last in spans.tolist()]


def _assign(
    sentences: list[str],
    stored: Stored,
    layers: Sequence[int],
    settings: FindSettings,
    loaded: tuple[Any, Any],
    reporter: Reporter,
    note: Note,
) -> dict[int, pa.Table]:
    """Give each word of some sentences its concept in each layer. The model is loaded once."""
    from lc_ray.bcn.classifier.assigner import CLASSIFIER, Assigner, best_way
    from lc_ray.bcn.classifier.typed_text import TypedText
    from lc_ray.encode.model import recall

    model, tokenizer = loaded
    source = recall(stored.model, settings.model if model is None else model, tokenizer, settings.trust_remote_code)
    ways = {layer: best_way(stored, layer) for layer in layers}
    by_classifier = [str(layer) for layer in layers if ways[layer] == CLASSIFIER]
    if 0 < len(by_classifier) < len(layers):
        note(f"A classifier places the examples in layer {', '.join(by_classifier)}, and centroids in the others.")
    typed_text = None
    assigned = {}
    with reporter.task("Reading the examples", len(layers), "layers") as advance:
        for layer in layers:
            assigner = Assigner.of_run(stored, layer, ways[layer])
            typed_text = typed_text or TypedText(assigner, source, stored.settings.dtype, settings.device, True)
            typed_text.use(assigner)
            assigned[layer] = typed_text(sentences)
            advance(1)
    return assigned


def _note_unknown(name: str, listed: np.ndarray, concepts: dict[int, np.ndarray], note: Note) -> None:
    counts = {layer: int((own[listed] < 0).sum()) for layer, own in concepts.items()}
    by_layer = ", ".join(f"{count:,} in layer {layer}" for layer, count in counts.items() if count)
    if by_layer:
        note(
            f"Of the {int(listed.sum()):,} marked words of {name}, some get no concept, and count as outside every "
            f"node: {by_layer}. They are unlike what the run clustered, or are words that it doesn't read."
        )

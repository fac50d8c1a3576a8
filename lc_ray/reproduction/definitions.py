"""Table 1's n-grams and WordNet classes under other definitions.

The paper doesn't say which n-grams or senses it counts, and ConceptX lacks the code that made those two tag sets.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import partial

from lc_ray.align.conceptx import MOST_UNTAGGED
from lc_ray.reproduction.findings import Section, mean_and_spread
from lc_ray.run.reading import Run

_THRESHOLD = 0.9
TagsOfWord = Callable[[str], Iterable[str]]


def section(runs: list[Run], paper_ngrams: int, paper_wordnet: int) -> Section:
    """Count the aligned concepts of some runs of one model under each definition."""
    from lc_ray.encode.model import ModelSource, find
    from lc_ray.tags import nltk_tags

    samples = [_words_by_concept(run) for run in runs]

    def row(title: str, paper: int, tags_of: TagsOfWord, is_lexicon: bool = False) -> list[str]:
        counts = [1000 * count_aligned(concepts, tags_of, is_lexicon) / len(concepts) for concepts in samples]
        return [title, str(paper), mean_and_spread(counts)]

    tokenizer = ModelSource(find(runs[0].settings["model"])).tokenizer()
    rows = [row(f"N-grams of {n} or more characters", paper_ngrams, partial(_ngrams, n)) for n in (2, 3, 4)]
    rows.append(row("N-grams that are the model's pieces of the word", paper_ngrams, tokenizer.tokenize))
    if "wordnet" in runs[0].tagsets:
        classes = nltk_tags.lexicographer_classes
        rows.append(row("WordNet: the word's first sense", paper_wordnet, lambda word: classes(word)[:1], True))
        rows.append(row("WordNet: all the word's senses", paper_wordnet, classes, True))
    return Section(
        "Table 1 under other definitions",
        "Concepts in 1,000 that align, by ConceptX's rules. These two rows of WordNet ignore the part of speech.",
        ["Definition", "Paper", "Ours"],
        rows,
    )


def count_aligned(concepts: list[Counter[str]], tags_of: TagsOfWord, is_lexicon: bool) -> int:
    """Count the concepts that have one tag on more than 90% of their occurrences. A concept is its words' counts.

    For a lexicon, words without any tag are left out, unless they are too large a share of the concept.
    """
    aligned = 0
    for words in concepts:
        by_tag: Counter[str] = Counter()
        untagged = 0
        for word, count in words.items():
            tags = set(tags_of(word))
            by_tag.update(dict.fromkeys(tags, count))
            untagged += 0 if tags else count
        if untagged / words.total() > MOST_UNTAGGED:
            continue
        size = words.total() - untagged if is_lexicon else words.total()
        aligned += max(by_tag.values()) / size > _THRESHOLD
    return aligned


def _words_by_concept(run: Run) -> list[Counter[str]]:
    concepts: dict[int, Counter[str]] = defaultdict(Counter)
    for word, concept in zip(run.tokens()["word"].to_pylist(), run.concepts(run.layers[-1]).tolist(), strict=True):
        concepts[concept][word] += 1
    return list(concepts.values())


def _ngrams(length: int, word: str) -> list[str]:
    """List a word's n-grams of one length. Words that share a longer n-gram share one of these too."""
    return [word[start : start + length] for start in range(len(word) - length + 1)]

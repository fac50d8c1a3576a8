"""Concepts as people read them: named, with their words and tags."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.corpus.units import SENTENCE, WORD
from lc_ray.corpus.written import excerpt
from lc_ray.run.keywords import ranked_keywords
from lc_ray.run.names import CANDIDATES, by_distinctiveness, name_of
from lc_ray.web.templating import fill

_MEMBERS_AT_ONCE = 500_000
# How much of a concept a notebook shows.
_SHOWN_WORDS = 60
_SHOWN_SENTENCES = 8
_SHOWN_CONTEXT = 25


@dataclass(frozen=True, eq=False)
class Concept:
    """One concept, as `Run.concept` returns it. A notebook shows it as a cloud of words with example sentences.

    Attributes:
        layer: The layer that the concept is in.
        concept: The concept's number in that layer.
        name: The three words that most set it apart: frequent in it, and much less so in the corpus.
        size: How many occurrences it has.
        types: How many different words it has.
        words: Those words, from the most frequent down. A concept of sentences has instead the words that set them
            apart from other sentences, and is named after the first three.
        counts: How many occurrences each of `words` has in the concept.
        tags: The tags that it aligns with, each as `tagset:tag`.
        unions: If it aligns with no single tag, the tags that it aligns with together, as `tagset:tag + tag`.
        sibling: The concept that it merges with next in the tree, or None if that isn't a single concept.
        stability: Its score from 0 to 1, or None if the run was made without `stability`.
        occurrences: A row for each occurrence: `token_id`, `sentence_id`, `position`, `word`, and the sentence's
            `words` and `text`. Phrases and sentences also have their `length`.

    Examples:
        >>> concept = run.concept(12, 0)
        >>> len(concept.sentences) == concept.size == sum(concept.counts)
        True
    """

    layer: int
    concept: int
    name: str
    size: int
    types: int
    words: list[str] = field(repr=False)
    counts: list[int] = field(repr=False)
    tags: list[str]
    unions: list[str]
    sibling: int | None
    stability: float | None
    occurrences: pa.Table = field(repr=False)

    @property
    def sentences(self) -> list[str]:
        """Each occurrence's sentence, with its words joined by spaces."""
        return [" ".join(words) for words in self.occurrences["words"].to_pylist()]

    def _repr_html_(self) -> str:
        kinds = "words" if "length" not in self.occurrences.column_names else "types"
        facts = [f"layer {self.layer}, concept {self.concept}", f"{self.size:,} occurrences of {self.types:,} {kinds}"]
        if self.stability is not None:
            facts.append(f"stability {self.stability:.2f}")
        frequent = zip(self.words[:_SHOWN_WORDS], self.counts, strict=False)
        cloud = [(word, count / max(self.counts)) for word, count in frequent]
        evenly_spread = np.unique(np.linspace(0, self.size - 1, _SHOWN_SENTENCES).astype(int))
        examples = [
            excerpt(row["text"], row["words"], row["position"], row.get("length", 1), _SHOWN_CONTEXT)
            for row in self.occurrences.take(evenly_spread).to_pylist()
        ]
        facts += self.tags + self.unions
        return fill("concept.html", name=self.name, facts=facts, cloud=cloud, examples=examples)


def ranked_words(tokens: pa.Table, vocabulary: pa.Table) -> pa.Table:
    """Count each concept's words, and rank them from the most frequent down.

    `tokens` has token_id, word and concept. The result has concept, word, count, and the word's first token_id there.
    With a cap on occurrences many words tie, and those commoner in the corpus then go first.
    """
    counted = tokens.group_by(["concept", "word"]).aggregate([("token_id", "count"), ("token_id", "min")])
    counted = counted.rename_columns({"token_id_count": "count", "token_id_min": "token_id"})
    in_corpus = vocabulary["count"].take(pc.index_in(counted["word"], vocabulary["word"].combine_chunks()))
    order = [("concept", "ascending"), ("count", "descending"), ("in_corpus", "descending"), ("word", "ascending")]
    return counted.append_column("in_corpus", in_corpus).sort_by(order).drop_columns("in_corpus")


def streamed_names(members: Callable[[], Iterable[pa.Table]], vocabulary: pa.Table, k: int) -> pa.Array:
    """Name `k` concepts as `summarise` does, in little memory. `members()` gives blocks of concept and word.

    A long run is read several times, each time for a share of the concepts.
    """
    rounds = 1 + sum(map(len, members())) // _MEMBERS_AT_ONCE
    edges = np.unique(np.arange(rounds + 1) * k // rounds)
    names = []
    for first, stop in pairwise(edges):
        in_share = (pc.field("concept") >= first) & (pc.field("concept") < stop)
        rows = pa.concat_tables(block.filter(in_share) for block in members())
        counted = rows.group_by(["concept", "word"], use_threads=False).aggregate([([], "count_all")])
        ranked = by_distinctiveness(counted.rename_columns({"count_all": "count"}), vocabulary)
        names.append(_names(ranked, k)[first:stop])
    return pa.concat_arrays(names)


def sentence_names(tokens: pa.Table) -> pa.Array:
    """Name concepts of sentences as `summarise` does. `tokens` has each sentence's word and concept."""
    return _names(ranked_keywords(tokens), pc.max(tokens["concept"]).as_py() + 1)


def by_concept(table: pa.Table, values: pa.ChunkedArray, k: int) -> pa.ListArray:
    """Group values into a list for each of `k` concepts. They belong to the rows of `table`, sorted by concept."""
    offsets = np.searchsorted(table["concept"].to_numpy(), np.arange(k + 1)).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, values.combine_chunks())


def summarise(
    about: pa.Table,
    tokens: pa.Table,
    vocabulary: pa.Table,
    aligned: pa.Table,
    unions: pa.Table,
    stability: pa.ChunkedArray | None,
    unit: str = WORD,
) -> pa.Table:
    """Make the table that `Run.summary` returns.

    Args:
        about: Each concept's size, types and sibling.
        tokens: Each occurrence's token_id, word and concept.
        vocabulary: Each word's count in the corpus.
        aligned: The layer's aligned pairs, sorted by concept.
        unions: The layer's unions, sorted by concept.
        stability: Each concept's score, if there are scores.
        unit: What the occurrences are.
    """
    k = about.num_rows
    ranked = ranked_keywords(tokens) if unit == SENTENCE else ranked_words(tokens, vocabulary)
    names = _names(ranked if unit == SENTENCE else by_distinctiveness(ranked, vocabulary), k)
    tag_texts = pc.binary_join_element_wise(aligned["tagset"], aligned["tag"], ":")
    union_texts = pc.binary_join_element_wise(unions["tagset"], pc.binary_join(unions["tags"], " + "), ":")
    return pa.table(
        {
            "concept": about["concept"],
            "name": names,
            "size": about["size"],
            "types": about["types"],
            "words": by_concept(ranked, ranked["word"], k),
            "counts": by_concept(ranked, ranked["count"], k),
            "tags": by_concept(aligned, tag_texts, k),
            "unions": by_concept(unions, union_texts, k),
            "sibling": about["sibling"],
            "stability": pa.nulls(k, pa.float32()) if stability is None else stability,
        }
    )


def _names(ranked: pa.Table, k: int) -> pa.Array:
    """Name each of `k` concepts after its first words in a table of `concept` and `word`, sorted by concept."""
    candidates = pc.list_slice(by_concept(ranked, ranked["word"], k), 0, CANDIDATES)
    return pa.array(map(name_of, candidates.to_pylist()), pa.string())

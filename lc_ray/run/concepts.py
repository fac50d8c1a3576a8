"""Concepts as people read them: named, with their words and tags."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from html import escape
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_WORDS_IN_NAME = 3
_MEMBERS_AT_ONCE = 500_000
_SHOWN_WORDS, _SHOWN_SENTENCES, _SHOWN_CONTEXT = 60, 8, 25


@dataclass(frozen=True, eq=False)
class Concept:
    """A row of `Run.summary`, and the occurrences behind it."""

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
    occurrences: pa.Table = field(repr=False)  # token_id, sentence_id, position, word, and the sentence's words

    @property
    def sentences(self) -> list[str]:
        """Each occurrence's sentence."""
        return [" ".join(words) for words in self.occurrences["words"].to_pylist()]

    def _repr_html_(self) -> str:
        facts = [
            f"layer {self.layer}, concept {self.concept}",
            f"{self.size:,} occurrences of {self.types:,} words",
        ]
        facts += [] if self.stability is None else [f"stability {self.stability:.2f}"]
        cloud = " ".join(
            f'<span style="font-size:{0.9 + 0.8 * n / self.counts[0]:.2f}em;margin-right:.4em">{escape(word)}</span>'
            for word, n in zip(self.words[:_SHOWN_WORDS], self.counts, strict=False)
        )
        spread = np.unique(np.linspace(0, self.size - 1, _SHOWN_SENTENCES).astype(int))
        examples = "".join(_marked(row["words"], row["position"]) for row in self.occurrences.take(spread).to_pylist())
        # The two classes keep a notebook from reading dollar signs as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><h4>{escape(self.name)}</h4>'
            f"<p>{escape(' · '.join(facts + self.tags + self.unions))}</p><p>{cloud}</p><ul>{examples}</ul></div>"
        )


def _marked(words: list[str], at: int) -> str:
    before, after = words[max(0, at - _SHOWN_CONTEXT) : at], words[at + 1 : at + 1 + _SHOWN_CONTEXT]
    return f"<li>{escape(' '.join(before))} <mark>{escape(words[at])}</mark> {escape(' '.join(after))}</li>"


def ranked_words(tokens: pa.Table, vocabulary: pa.Table) -> pa.Table:
    """concept, word, count, token_id (the first), from each concept's most frequent word down.

    With a cap on occurrences many words tie. Those commoner in the corpus go first: they make better names.
    """
    counted = tokens.group_by(["concept", "word"]).aggregate([("token_id", "count"), ("token_id", "min")])
    return _ranked(counted.rename_columns({"token_id_count": "count", "token_id_min": "token_id"}), vocabulary)


def streamed_names(members: Callable[[], Iterable[pa.Table]], vocabulary: pa.Table, k: int) -> pa.Array:
    """The names that `summarise` gives, from `members()`: blocks of concept and word.

    A long run is read several times, each time for a share of the concepts.
    """
    rounds = 1 + sum(map(len, members())) // _MEMBERS_AT_ONCE
    names = []
    for first, stop in pairwise(np.unique(np.arange(rounds + 1) * k // rounds)):
        own = (pc.field("concept") >= first) & (pc.field("concept") < stop)
        held = pa.concat_tables(block.filter(own) for block in members())
        counted = held.group_by(["concept", "word"], use_threads=False).aggregate([([], "count_all")])
        ranked = _ranked(counted.rename_columns({"count_all": "count"}), vocabulary)
        names.append(_names(by_concept(ranked, ranked["word"], k))[first:stop])
    return pa.concat_arrays(names)


def _names(words: pa.ListArray) -> pa.Array:
    return pc.binary_join(pc.list_slice(words, 0, _WORDS_IN_NAME), ", ")


def _ranked(counted: pa.Table, vocabulary: pa.Table) -> pa.Table:
    in_corpus = vocabulary["count"].take(pc.index_in(counted["word"], vocabulary["word"].combine_chunks()))
    order = [
        ("concept", "ascending"),
        ("count", "descending"),
        ("in_corpus", "descending"),
        ("word", "ascending"),
    ]
    return counted.append_column("in_corpus", in_corpus).sort_by(order).drop_columns("in_corpus")


def by_concept(table: pa.Table, values: pa.ChunkedArray, k: int) -> pa.ListArray:
    """A list of values for each concept, from a table that is in order of concept."""
    offsets = np.searchsorted(table["concept"].to_numpy(), np.arange(k + 1)).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, values.combine_chunks())


def summarise(
    about: pa.Table,
    tokens: pa.Table,
    vocabulary: pa.Table,
    aligned: pa.Table,
    unions: pa.Table,
    stability: pa.ChunkedArray | None,
) -> pa.Table:
    k, ranked = about.num_rows, ranked_words(tokens, vocabulary)
    words = by_concept(ranked, ranked["word"], k)
    joined = pc.binary_join(unions["tags"], " + ")
    return pa.table(
        {
            "concept": about["concept"],
            "name": _names(words),
            "size": about["size"],
            "types": about["types"],
            "words": words,
            "counts": by_concept(ranked, ranked["count"], k),
            "tags": by_concept(aligned, pc.binary_join_element_wise(aligned["tagset"], aligned["tag"], ":"), k),
            "unions": by_concept(unions, pc.binary_join_element_wise(unions["tagset"], joined, ":"), k),
            "sibling": about["sibling"],
            "stability": pa.nulls(k, pa.float32()) if stability is None else stability,
        }
    )

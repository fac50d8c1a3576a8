"""The occurrences that are several words long: a run's phrases, or its sentences."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from lc_ray.corpus import collocations, select
from lc_ray.corpus.languages import LANGUAGE_CODE
from lc_ray.corpus.phrases import PhraseList, find_each, lists_by_language, tagged_phrases
from lc_ray.corpus.sample import fold, occurrence_hashes, text_hashes
from lc_ray.corpus.spans import Spans
from lc_ray.discovery.blocks import OverBlocks, map_blocks
from lc_ray.discovery.context import RunContext
from lc_ray.discovery.units import PhraseSource
from lc_ray.run.records import Result

# A finder gives the spans of a block of sentences.
_Finder = Callable[[pa.Table], Spans]
_COLUMNS = ["sentence_id", "position", "word", "length"]


@dataclass(frozen=True)
class Chosen:
    """Some occurrences, with the columns sentence_id, position, word and length, and each type's count."""

    tokens: pa.Table
    vocabulary: pa.Table


def every_sentence(context: RunContext, sentences: Result) -> Chosen:
    """Make an occurrence of each sentence."""
    rows = partial(_span_rows, _whole_sentences, 0)
    tokens = pa.concat_tables(map_blocks(context, sentences, "Selecting", ["sentence_id", "text", "words"], rows))
    return Chosen(tokens.select(_COLUMNS), select.total_counts([tokens.select(["word", "count"])]))


def choose_phrases(
    context: RunContext, over_blocks: OverBlocks, source: PhraseSource, word_counts: pa.Table, cap: int | None
) -> Chosen:
    """Choose at most `cap` occurrences of each phrase, however rare it is. `word_counts` has every word's count."""
    find = _finder(over_blocks, source, word_counts)
    if context.state.resolved.reading.drops_first_word:
        find = partial(_after_first_word, find)
    rows = partial(_span_rows, find, context.settings.seed)

    def shrink(table: pa.Table) -> pa.Table:
        # The first row of each phrase carries its whole count, so the counts survive the cap.
        totals = select.total_counts([table.select(["word", "count"])])
        kept = select.first_of_each(table, cap or len(table), by="word")
        is_first = np.diff(kept["word"].combine_chunks().dictionary_encode().indices.to_numpy(), prepend=-1) != 0
        counts = np.zeros(len(kept), np.int64)
        counts[is_first] = totals["count"].to_numpy()
        return kept.drop_columns("count").append_column("count", [counts])

    chosen = fold(over_blocks("Finding phrases", None, rows), shrink)
    return Chosen(chosen.select(_COLUMNS), select.total_counts([chosen.select(["word", "count"])]))


def numbered(*tokens: pa.Table) -> pa.Table:
    """Put tables of occurrences in corpus order, and number them. A word comes before a phrase that it begins."""
    order = [(name, "ascending") for name in ("sentence_id", "position", "length")]
    joined = pa.concat_tables(table.select(_COLUMNS) for table in tokens).sort_by(order)
    return joined.add_column(0, "token_id", [np.arange(len(joined))])


def absent_phrases(source: PhraseSource, found: pa.Table) -> list[str]:
    """List the phrases of the user's list that aren't in the vocabulary `found`."""
    present = set(lists_by_language(found["word"].to_pylist(), source.languages).values())
    return [phrase for phrase in source.listed or [] if not any(phrase in listed for listed in present)]


def _finder(over_blocks: OverBlocks, source: PhraseSource, word_counts: pa.Table) -> _Finder:
    if source.column:
        return partial(_tagged, source.column)
    if source.listed:
        return partial(_listed_by_language, lists_by_language(source.listed, source.languages))
    count_runs = partial(collocations.count_runs, joinable=collocations.joinable_words(word_counts))
    run_counts = select.total_counts(over_blocks("Counting pairs", ["words"], count_runs))
    return partial(_listed, PhraseList(collocations.collocations(word_counts, run_counts), ignore_case=False))


def _after_first_word(find: _Finder, block: pa.Table) -> Spans:
    spans = find(block)
    return Spans(*(column[spans.position > 0] for column in spans))


def _whole_sentences(block: pa.Table) -> Spans:
    return Spans.whole(block["words"].combine_chunks())


def _listed(phrases: PhraseList, block: pa.Table) -> Spans:
    return phrases.find(block["words"].combine_chunks())


def _listed_by_language(lists: dict[str, PhraseList], block: pa.Table) -> Spans:
    if LANGUAGE_CODE not in block.column_names:
        return _listed(next(iter(lists.values())), block)
    return find_each([lists[code] for code in block[LANGUAGE_CODE].to_pylist()], block["words"].combine_chunks())


def _tagged(column: str, block: pa.Table) -> Spans:
    # In a corpus of several files, these sentences may be from one that lacks the column.
    tags = block[column].combine_chunks() if column in block.column_names else pa.nulls(len(block))
    return tagged_phrases(tags)


def _span_rows(find: _Finder, seed: int, block: pa.Table) -> pa.Table:
    """Make a row for each span of a block, with the hash that decides whether it is within the cap."""
    spans = find(block)
    return pa.table(
        {
            "sentence_id": block["sentence_id"].to_numpy()[spans.sentence],
            "position": spans.position.astype(np.int32),
            "word": spans.texts(block["words"].combine_chunks()),
            "length": spans.length.astype(np.int32),
            "hash": occurrence_hashes(text_hashes(block["text"], seed)[spans.sentence], spans.position),
            "count": np.ones(len(spans.sentence), np.int64),
        }
    )

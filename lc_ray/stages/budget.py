"""`--max-words` for a run: finding where in the corpus the budget ends, so that nothing after that is read."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import takewhile

import numpy as np

from lc_ray.corpus.readers import CorpusFile, Sentence
from lc_ray.engine.local import LocalEngine
from lc_ray.errors import InputError
from lc_ray.progress import Reporter
from lc_ray.run.records import digest
from lc_ray.stages.sources import Source, Unopened, check_columns_agree
from lc_ray.stages.streaming import WORTH_PROCESSES, Split, Start, read_pieces

# A word takes about so many bytes.
_WORD_BYTES = 5


def within_budget(files: list[Unopened], budget: int, split: Split, reporter: Reporter) -> list[Source]:
    """Open the first files, as far as their whole documents have at most `budget` words. The last may be cut short.

    Raises:
        InputError: The first document is over the budget.
    """
    engine = LocalEngine(None, "cpu")
    feed = engine.feed if budget * _WORD_BYTES > WORTH_PROCESSES else engine.map
    sources: list[Source] = []
    left = budget
    rows_seen = 0
    starts = (Start(_checked(file.open()), split) for file in files)
    with closing(read_pieces(starts, feed)) as pieces, reporter.task("Counting", budget, "words") as advance:
        for piece in pieces:
            measures = piece.measures[max(0, rows_seen - piece.cursor.row) :]
            rows_seen += len(measures)
            so_far = np.cumsum(measures["words"].to_numpy())
            fitting = int(np.searchsorted(so_far, left, "right"))
            words = int(so_far[fitting - 1]) if fitting else 0
            advance(words)
            left -= words
            if fitting < len(measures):
                sources.append(_cut_at(piece.source, measures["line"][fitting].as_py(), budget, is_first=not sources))
                break
            if piece.is_last:
                sources.append(piece.source)
                rows_seen = 0
    check_columns_agree(sources)
    return sources


def over_budget(source: str, budget: int) -> InputError:
    """Make the error for a corpus of which nothing fits the budget."""
    return InputError(f"The first document of {source} has more words than --max-words {budget:,}. Give more.")


def stopped_note(source: str, line: int, budget: int) -> str:
    """Say where the budget ended the reading."""
    return f"--max-words is {budget:,}, so reading stopped before line {line:,} of {source}. The rest is not used."


def _checked(source: Source) -> Source:
    assert source.file
    source.file.check_is_prose()
    return source


def _cut_at(source: Source, line: int, budget: int, is_first: bool) -> Source:
    """Make a source of the documents before a line."""
    assert source.file
    sentences = partial(_before, source.file, line)
    if is_first and next(sentences(Counter()), None) is None:
        raise over_budget(source.name, budget)
    notes = (*source.file.notes, stopped_note(source.name, line, budget))
    slot = replace(source.slot, path=f"corpus/{digest(source.slot.path, line, budget)}")
    return replace(source, slot=slot, file=replace(source.file, sentences=sentences, ranges=None, notes=notes))


def _before(file: CorpusFile, line: int, tally: Counter[str]) -> Iterator[Sentence]:
    return takewhile(lambda sentence: sentence["line"] < line, file.sentences(tally))

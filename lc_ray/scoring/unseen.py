"""Finding text that the concepts weren't made from, on which to rebuild vectors."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lc_ray.corpus.readers import NOTES
from lc_ray.errors import InputError
from lc_ray.run.stored import Stored
from lc_ray.scoring.benchmarks import Benchmark
from lc_ray.scoring.settings import ScoreSettings
from lc_ray.scoring.texts import (
    as_in_corpus,
    blocks_of_corpus,
    blocks_of_files,
    draw_unseen,
    hashes_of_sentences,
    how_to_read,
)
from lc_ray.stages.shards import places
from lc_ray.urls import redacted

_FEWEST_TEXTS = 9
# One in so many of the texts is for choosing K, and the others are for the test.
_CHOOSING_ONE_IN = 3
# Where there is no other text, one in so many of the run's own sentences may be set aside.
_SET_ASIDE_ONE_IN = 5


@dataclass(frozen=True)
class Unseen:
    """Texts that weren't clustered, split into words.

    Attributes:
        test: The texts that give the scores.
        choosing: Other texts, on which K is chosen.
        origin: Where they come from, as words that follow "100 texts".
        others: If the texts are the run's own, the token ids of the other sentences, which must be clustered again.
    """

    test: pa.Table
    choosing: pa.Table
    origin: str
    others: np.ndarray | None = None

    @classmethod
    def of(cls, texts: pa.Table, origin: str, others: np.ndarray | None = None) -> "Unseen":
        """Divide some texts, which are in a random order."""
        for_choosing = len(texts) // _CHOOSING_ONE_IN
        return cls(texts.slice(for_choosing), texts.slice(0, for_choosing), origin, others)


def find_unseen(
    stored: Stored, settings: ScoreSettings, benchmarks: Sequence[Benchmark], note: Callable[[str], None]
) -> Unseen | None:
    """Take the first that there is of: --text, the corpus beyond the run's sample, and the benchmarks' texts.

    Without any, and without benchmarks, set some of the run's own sentences aside. Return None if nothing serves.

    Raises:
        InputError: --text has too few sentences that the run lacks.
    """
    seen = hashes_of_sentences(stored)
    if settings.text:
        return _from_file(stored, settings, seen, note)
    if stored.settings.sample:
        texts, _ = draw_unseen(blocks_of_corpus(stored), seen, settings.sentences, settings.seed)
        if len(texts) >= _FEWEST_TEXTS:
            return Unseen.of(as_in_corpus(texts, stored.reading), "of the corpus that the run's sample left out")
    if benchmarks:
        texts, _ = draw_unseen((one.texts for one in benchmarks), seen, settings.sentences, settings.seed)
        return Unseen.of(texts, "of the labelled tables that the run lacks") if len(texts) >= _FEWEST_TEXTS else None
    return _set_aside(stored, settings, seen)


def _from_file(stored: Stored, settings: ScoreSettings, seen: np.ndarray, note: Callable[[str], None]) -> Unseen:
    assert settings.text
    name = redacted(settings.text)
    skipped: Counter[str] = Counter()
    how = how_to_read(stored.reading, settings.text_column)
    blocks = blocks_of_files(settings.text, settings.encoding, how, skipped)
    texts, tally = draw_unseen(blocks, seen, settings.sentences, settings.seed)
    if len(texts) < _FEWEST_TEXTS:
        raise InputError(
            f"{name} has {len(texts)} different sentence(s) that the run lacks, among {tally['read']:,}. "
            f"Give --text at least {_FEWEST_TEXTS} that the run didn't cluster."
        )
    for kind, text in NOTES.items():
        if skipped[kind]:
            note(f"{name}: {text.format(skipped[kind])}")
    if tally["seen"]:
        note(f"{tally['seen']:,} sentence(s) of {name} are in the run, and are left out.")
    return Unseen.of(as_in_corpus(texts, stored.reading), f"of {name}")


def _set_aside(stored: Stored, settings: ScoreSettings, hashes: np.ndarray) -> Unseen | None:
    """Set some of the run's sentences aside together with their copies. `hashes` are those of all its sentences."""
    count = min(settings.sentences, len(np.unique(hashes)) // _SET_ASIDE_ONE_IN)
    if count < _FEWEST_TEXTS:
        return None
    blocks = (stored.folder.get_table(part.file) for part in stored["sentences"].parts)
    texts, _ = draw_unseen(blocks, hashes[:0], count, settings.seed)
    is_set_aside = np.isin(hashes, hashes[texts["sentence_id"].to_numpy()])
    others = np.flatnonzero(~is_set_aside[places(stored.folder, stored["occurrences"]).sentence_id])
    if len(others) < 2:
        return None
    return Unseen.of(as_in_corpus(texts, stored.reading), "of the run that were set aside", others)

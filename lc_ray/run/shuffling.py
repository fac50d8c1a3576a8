"""Reading which word, sentence and document each occurrence of a run belongs to, for shuffles that move them whole."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.align.chance import shuffle_count
from lc_ray.align.counts import in_fewest_bytes
from lc_ray.align.shuffles import Shuffler, shufflers
from lc_ray.corpus.sample import copy_hashes
from lc_ray.run.records import Result
from lc_ray.run.stored import Stored
from lc_ray.store.folder import Folder

# A table of the occurrences is read in batches of at least this many rows.
_LEAST_BATCH = 2**18


class WordTypes:
    """The word type of each occurrence, as its index in `spellings`."""

    def __init__(self, folder: Folder, occurrences: Result) -> None:
        self.spellings = folder.get_table(occurrences.tables["vocabulary"])["word"].combine_chunks()
        # Each look-up hashes the whole vocabulary first, so a batch is no shorter than that.
        batches = folder.get_batches(occurrences.tables["tokens"], ["word"], max(_LEAST_BATCH, len(self.spellings)))
        numbers = (pc.index_in(batch["word"], self.spellings).to_numpy() for batch in batches)
        self.of_occurrence = np.concatenate([in_fewest_bytes(batch, len(self.spellings)) for batch in numbers])


@dataclass(frozen=True)
class Shuffling:
    """How a run's occurrences are shuffled for its chance levels.

    Attributes:
        folder: The run's folder.
        sentences: The run's sentences.
        occurrences: The run's occurrences.
        has_documents: Whether the run split its texts into sentences. Those of one line or row are then a document.
        count: The number of shuffles.
        seed: Decides the shuffles.
    """

    folder: Folder
    sentences: Result
    occurrences: Result
    has_documents: bool
    count: int
    seed: int

    @classmethod
    def of(cls, stored: Stored, seed: int) -> "Shuffling":
        """Settle the shuffles of a run, or of a pass that has come as far as its occurrences."""
        settings = stored.settings
        occurrences = stored["occurrences"]
        count = settings.shuffles or shuffle_count(occurrences.tables["tokens"].rows)
        return cls(stored.folder, stored["sentences"], occurrences, bool(settings.split_sentences), count, seed)

    @property
    def key_inputs(self) -> dict[str, Any]:
        """What goes into the key of a result that is shuffled so, beside the digest of its concepts."""
        # The sentences' digest leaves out which lines they came from, and their path doesn't.
        documents = self.sentences.path if self.has_documents else None
        return {"shuffles": self.count, "seed": self.seed, "documents": documents}

    def read_words(self) -> WordTypes:
        """Read each occurrence's word type."""
        return WordTypes(self.folder, self.occurrences)

    def read_shufflers(self, words: WordTypes) -> dict[str, Shuffler]:
        """Make the shufflers, by the kind of unit that each moves."""
        tokens = self.folder.get_table(self.occurrences.tables["tokens"], ["sentence_id", "position"])
        # The occurrences are in the order of their sentences.
        used_ids, counts = np.unique(tokens["sentence_id"].to_numpy(), return_counts=True)
        hashes, places = _read_sentences(self.folder, self.sentences, used_ids)
        sentence = np.repeat(_numbers(hashes), counts)
        document = np.repeat(_documents(places, hashes), counts) if self.has_documents else None
        position = tokens["position"].to_numpy()
        return shufflers(words.of_occurrence, words.spellings, sentence, position, document, self.seed)


def read_documents(folder: Folder, sentences: Result) -> np.ndarray:
    """Read the number of each sentence's document: the line or row that it was split from."""
    hashes, places = _read_sentences(folder, sentences, np.arange(sentences.parts[-1].stop))
    return _documents(places, hashes)


def _read_sentences(folder: Folder, sentences: Result, ids: np.ndarray) -> tuple[np.ndarray, pa.Table]:
    """Read the hashes of some sentences' texts, and a table of their `source` and `line`."""
    hashes = []
    places = []
    for part in sentences.parts:
        first, stop = np.searchsorted(ids, [part.start, part.stop])
        if first < stop:
            rows = folder.get_table(part.file, ["source", "line", "text"]).take(ids[first:stop] - part.start)
            hashes.append(copy_hashes(rows["text"]))
            places.append(rows.select(["source", "line"]))
    return np.concatenate(hashes), pa.concat_tables(places)


def _documents(places: pa.Table, hashes: np.ndarray) -> np.ndarray:
    """Give each sentence the number of its document. Documents of the same sentences have the same number."""
    file = places["source"].combine_chunks().dictionary_encode().indices.to_numpy()
    begins = (np.diff(file, prepend=-1) != 0) | (np.diff(places["line"].to_numpy(), prepend=-1) != 0)
    return _numbers(np.add.reduceat(hashes, np.flatnonzero(begins)))[np.cumsum(begins) - 1]


def _numbers(hashes: np.ndarray) -> np.ndarray:
    return in_fewest_bytes(np.unique(hashes, return_inverse=True)[1], len(hashes))

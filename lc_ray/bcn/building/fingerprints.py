"""Knowing a run of sentences again by one number, which is made from their hashes and their order."""

from dataclasses import dataclass

import numpy as np

from lc_ray.corpus.sample import occurrence_hashes, text_hashes
from lc_ray.run.records import Result
from lc_ray.store.folder import Folder

# A file's *opening* is its first so many sentences. Fewer may recur anywhere by chance.
OPENING = 10


def fingerprint(hashes: np.ndarray, first_row: int = 0) -> int:
    """Give the fingerprint of some sentences. Those of consecutive runs add up, if each is given its first row."""
    return int(occurrence_hashes(hashes, first_row + np.arange(len(hashes))).sum())


def of_beginnings(hashes: np.ndarray) -> np.ndarray:
    """Give the fingerprint of the first sentence, that of the first two, and so on."""
    return np.cumsum(occurrence_hashes(hashes, np.arange(len(hashes))))


def of_windows(hashes: np.ndarray) -> np.ndarray:
    """Give the fingerprint of the OPENING sentences from each row on, as far as there are so many."""
    count = max(0, len(hashes) - OPENING + 1)
    sums = np.zeros(count, np.uint64)
    for place in range(OPENING):
        sums += occurrence_hashes(hashes[place : place + count], np.array([place]))
    return sums


@dataclass(frozen=True)
class Marks:
    """What the sentences of a file are known by.

    Attributes:
        opening: The fingerprint of its opening.
        whole: The fingerprint of them all.
        last_two: The hashes of the last two.
    """

    opening: int = 0
    whole: int = 0
    last_two: tuple[int, ...] = ()

    def extended(self, hashes: np.ndarray, first_row: int) -> "Marks":
        """Return the marks of the file once it has these sentences too."""
        opening = self.opening + fingerprint(hashes[: max(0, OPENING - first_row)], first_row)
        whole = self.whole + fingerprint(hashes, first_row)
        return Marks(opening % 2**64, whole % 2**64, (*self.last_two, *hashes[-2:].tolist())[-2:])

    def count_in(self, hashes: np.ndarray, sentences: int) -> int:
        """Count how many of the file's `sentences` some others begin with: all, all but the last, or else none.

        The last may have been half written when the file was read. A short file must be there whole.
        """
        if len(hashes) < sentences or hashes[max(0, sentences - 2)] != self.last_two[0]:
            return 0
        with_our_last = np.append(hashes[: sentences - 1], np.uint64(self.last_two[-1]))
        if fingerprint(with_our_last) != self.whole:
            return 0
        if hashes[sentences - 1] == self.last_two[-1]:
            return sentences
        return sentences - 1 if sentences > OPENING else 0


def hashes_in_copy(folder: Folder, copy: Result, start: int, stop: int) -> np.ndarray:
    """Hash the sentences of a file's copy from one row up to another."""
    hashes = [np.zeros(0, np.uint64)]
    for part in copy.covering(start, stop):
        texts = folder.get_table(part.file, ["text"])["text"]
        hashes.append(text_hashes(texts[max(0, start - part.start) : stop - part.start], 0))
    return np.concatenate(hashes)


def marks_of_copy(folder: Folder, copy: Result) -> Marks:
    """Work out the marks of a file from its copy."""
    marks = Marks()
    for part in copy.parts:
        marks = marks.extended(hashes_in_copy(folder, copy, part.start, part.stop), part.start)
    return marks

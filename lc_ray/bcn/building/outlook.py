"""Estimating how much of a corpus is still to come, so that a build can say how long it will take."""

from statistics import fmean

from lc_ray.bcn.building.arrival import Arrival
from lc_ray.bcn.building.ledger import Stretch
from lc_ray.corpus.measuring import estimate_lines


class Outlook:
    """Scales the sentences read so far by the sizes of the files, which are known for those opened so far."""

    def __init__(self, file_count: int, encoding: str) -> None:
        self._file_count = file_count
        self._encoding = encoding
        self._sizes: list[int] = []  # by their place among the named files; 0 for a file that isn't read
        self._whole_bytes = 0
        self._whole_sentences = 0
        self._lines: dict[str, float | None] = {}

    @property
    def known_bytes(self) -> int:
        """The size of the files that have been opened."""
        return sum(self._sizes)

    @property
    def has_unknown_sizes(self) -> bool:
        """Whether some files haven't been opened yet."""
        return len(self._sizes) < self._file_count

    def note_sizes(self, place: int, sizes: list[int]) -> None:
        """Take note of the sizes of the files from a place on."""
        self._sizes[place:] = sizes

    def finish(self, place: int, sentences: int) -> None:
        """Take note that a file has been read to its end."""
        self._whole_bytes += self._sizes[place]
        self._whole_sentences += sentences

    def sentences_to_come(self, place: int, arrival: Arrival, last: Stretch, words_left: int | None) -> int | None:
        """Estimate the sentences after the stretch `last`, while the file at `place` is the one being read."""
        estimates = []
        if words_left is not None and last.words:
            estimates.append(words_left * (last.stop - last.start) / last.words)
        per_byte = self._sentences_a_byte(arrival)
        if per_byte:
            usual_size = fmean(size for size in self._sizes if size)
            later_bytes = sum(self._sizes[place + 1 :]) + usual_size * (self._file_count - len(self._sizes))
            in_this_file = 0 if arrival.is_read else max(0, per_byte * arrival.opened.size - arrival.entry.sentences)
            estimates.append(in_this_file + per_byte * later_bytes)
        return round(min(estimates)) if estimates else None

    def _sentences_a_byte(self, arrival: Arrival) -> float | None:
        """Go by the files that have ended, or else by the share of this file's lines that have been read."""
        if self._whole_bytes:
            return self._whole_sentences / self._whole_bytes
        file = arrival.opened.source.file
        waiting = arrival.waiting
        if file is None or not arrival.opened.size or not len(waiting):
            return None
        if file.name not in self._lines:
            self._lines[file.name] = estimate_lines(file.name, file.file_format, self._encoding)
        per_line = (arrival.entry.sentences + len(waiting)) / waiting["line"][-1].as_py()
        return per_line * (self._lines[file.name] or 0) / arrival.opened.size

"""Passing numbers from many workers to many others through a folder, so that the driver never holds them."""

from dataclasses import dataclass

import numpy as np

from lc_ray.store.folder import Folder

_BYTES = 8


@dataclass(frozen=True)
class Exchange:
    """One round in which each sender writes a file, and each receiver then reads its own part of every file.

    A file begins with the place at which each receiver's numbers start, and last their count.
    """

    folder: Folder
    directory: str
    senders: int
    receivers: int

    def send(self, sender: int, rows: np.ndarray, receiver_of_row: np.ndarray) -> None:
        """Write all that one sender has to say. `rows` has 64-bit integers, with a row or a number for each message."""
        order = np.argsort(receiver_of_row, kind="stable")
        width = rows.size // max(len(rows), 1)
        edges = np.searchsorted(receiver_of_row[order], np.arange(self.receivers + 1)) * width
        self.folder.put(
            f"{self.directory}/{sender}", edges.astype("<i8").tobytes() + rows[order].astype("<i8").tobytes()
        )

    def receive(self, receiver: int) -> np.ndarray:
        """Read the numbers for one receiver, laid end to end in the order in which they were sent."""
        parts = []
        for sender in range(self.senders):
            start, stop = self._read(sender, receiver, receiver + 2) + self.receivers + 1
            parts.append(self._read(sender, int(start), int(stop)))
        return np.concatenate(parts)

    def _read(self, sender: int, start: int, stop: int) -> np.ndarray:
        # An object store refuses an empty range.
        if start == stop:
            return np.empty(0, np.int64)
        return np.frombuffer(self.folder.get_range(f"{self.directory}/{sender}", start * _BYTES, stop * _BYTES), "<i8")

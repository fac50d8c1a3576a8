"""One worker's share of the vectors, and where every other row is."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from lc_ray.cluster.ward import inputs
from lc_ray.cluster.ward.blocks import guest_count
from lc_ray.cluster.ward.duplicates import first_equal, row_hashes
from lc_ray.cluster.ward.spread.group import Columns, Group

# 2**32 divided by the golden ratio. Its multiples follow no short pattern.
_SCATTER = 0x9E3779B1


class Block(NamedTuple):
    """Consecutive vectors that one worker has read."""

    start: int  # the number of the first row
    vectors: Tensor


class Parcel(NamedTuple):
    """One part of what travels when a cluster visits another worker."""

    read: Callable[[Tensor], Columns]  # takes places
    write: Callable[[Tensor, Columns], None]  # takes places, and what `read` gave at the clusters' homes
    # Given names, marks the clusters that have this part. None stands for all of them.
    only: Callable[[Tensor], Tensor] | None = None


Cargo = Sequence[Parcel]


class Share:
    """The rows that one worker holds, and a few spare places for *guests* from other workers.

    Rows are dealt like cards, so that the shares shrink evenly as clusters merge. Each hand starts with another
    worker, since in regular input the lower row of every pair might otherwise fall to the same one.

    Attributes:
        n: The number of rows of all the workers together.
        x: The vectors by place: this worker's own, and then the guests'.
        names: The row that is at each place now.
        count: How many rows this worker holds.
        guests: How many guests there is room for.
        first_guest: The place of the first guest.
    """

    def __init__(self, group: Group, shape: tuple[int, int], dtype: torch.dtype) -> None:
        self.group = group
        self.n, width = shape
        self.first_guest = math.ceil(self.n / group.size)
        self.guests = min(guest_count(width, group.device), self.first_guest)
        self.x = torch.zeros(self.first_guest + self.guests, width, dtype=dtype, device=group.device)
        places = torch.arange(len(self.x), device=group.device)
        self.names = places * group.size + (group.rank - _first_of_hand(places)) % group.size
        self.count = int((self.names[: self.first_guest] < self.n).sum())

    def home(self, names: Tensor) -> Tensor:
        """Return the rank of the worker that holds each row."""
        return (names + _first_of_hand(self.place(names))) % self.group.size

    def place(self, names: Tensor) -> Tensor:
        """Return where each row is at its home. Places ascend with names."""
        return names // self.group.size

    def holds(self, names: Tensor) -> Tensor:
        """Mark the rows that this worker holds."""
        return self.home(names) == self.group.rank

    def mine(self, names: Tensor) -> Tensor:
        """Select the rows that this worker holds."""
        return names[self.holds(names)]

    def deal(self, blocks: Iterable[Block]) -> float:
        """Send the rows that this worker has read to their homes. Return the largest absolute value of any worker.

        Raises InputError for NaN or infinity.
        """
        largest = 0.0
        nothing = Block(0, self.x[:0])
        for start, vectors in itertools.chain(self._cut(blocks), itertools.repeat(nothing)):
            if not self.group.largest(len(vectors)):
                break
            if len(vectors):
                largest = max(largest, inputs.largest_magnitude(vectors, first_row=start))
            names = torch.arange(start, start + len(vectors), device=self.x.device)
            names, vectors = self.group.send(self.home(names), names, vectors)
            self.x[self.place(names)] = vectors
        (of_each,) = self.group.gather(torch.tensor([largest], dtype=torch.float64, device=self.x.device))
        return float(of_each.max())

    def first_equal_rows(self) -> Tensor:
        """Return, for each of the n rows, the lowest row with the same values."""
        hashes = self.known_to_all(self.names[: self.count], row_hashes(self.x[: self.count]), self.n)
        vectors = [Parcel(lambda places: [self.x[places]], self._write_vectors)]

        def equal_here(a: Tensor, b: Tensor) -> Tensor:
            return (self.x[a] == self.x[b]).all(1)

        def are_equal(a: Tensor, b: Tensor) -> Tensor:
            own = self.holds(a).nonzero()[:, 0]
            same = torch.empty_like(own, dtype=torch.bool)
            for part in self.group.in_step(len(own), self.guests):
                pairs = own[part]
                same[part] = equal_here(self.place(a[pairs]), self.invite(b[pairs], vectors))
            return self.known_to_all(own, same, len(a))

        return first_equal(hashes, are_equal)

    def known_to_all(self, indices: Tensor, values: Tensor, length: int) -> Tensor:
        """Put together an array of `length`, of which each worker gives the values at some indices."""
        indices, values = self.group.gather(indices, values)
        return values.new_empty(length).index_copy_(0, indices, values)

    def invite(self, names: Tensor, cargo: Cargo) -> Tensor:
        """Copy up to `guests` clusters here, in place of the last guests, and return their places.

        A cluster that this worker holds stays where it is.
        """
        places = self.place(names)
        homes, by_home = self.home(names).sort(stable=True)
        is_stranger = homes != self.group.rank
        strangers = by_home[is_stranger]
        wanted = names[strangers]
        guest_places = self.first_guest + torch.arange(len(wanted), device=names.device)
        wanted_from = homes[is_stranger]
        receive_counts = torch.bincount(wanted_from, minlength=self.group.size).tolist()
        send_counts = self.group.counts_for_me(receive_counts)
        (asked_for,) = self.group.swap([wanted], receive_counts, send_counts)
        for parcel in cargo:
            sent, sent_counts = _those_with(parcel, asked_for, send_counts)
            coming, coming_counts = _those_with(parcel, wanted, receive_counts)
            arrived = self.group.swap(parcel.read(self.place(asked_for[sent])), sent_counts, coming_counts)
            parcel.write(guest_places[coming], arrived)
        self.names[guest_places] = wanted
        return places.index_copy_(0, strangers, guest_places)

    def measure(self, a: Tensor, b: Tensor, cargo: Cargo, by_places: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        """Compute a float64 for each pair of clusters a[i] and b[i], by calling `by_places` at the home of b[i].

        A cluster that is repeated in a row in `a` travels to each worker only once.
        """

        def answer(a: Tensor, b: Tensor) -> Columns:
            results = torch.empty(len(a), dtype=torch.float64, device=a.device)
            visitors, visitor_of_pair = a.unique_consecutive(return_inverse=True)
            for part in self.group.in_step(len(visitors), self.guests):
                places = self.invite(visitors[part], cargo)
                edges = torch.tensor([part.start, part.stop], device=a.device)
                pairs = slice(*torch.searchsorted(visitor_of_pair, edges).tolist())
                results[pairs] = by_places(places[visitor_of_pair[pairs] - part.start], self.place(b[pairs]))
            return [results]

        return self.group.ask(self.home(b), [a, b], answer)[0]

    def _cut(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """Cut blocks into pieces that are small enough to send at once."""
        for start, vectors in blocks:
            for first in range(0, len(vectors), self.guests):
                yield Block(start + first, vectors[first : first + self.guests].to(self.x.device))

    def _write_vectors(self, places: Tensor, columns: Columns) -> None:
        self.x[places] = columns[0]


def _those_with(parcel: Parcel, names: Tensor, counts: list[int]) -> tuple[Tensor | slice, list[int]]:
    """Select the clusters that have a parcel, and count them by worker. `counts` is how many of `names` each has."""
    if parcel.only is None:
        return slice(None), counts
    has_parcel = parcel.only(names)
    return has_parcel, torch.stack([part.sum() for part in has_parcel.split(counts)]).tolist()


def _first_of_hand(places: Tensor) -> Tensor:
    """Return a scattered number for each hand of the deal. The first hand's is 0, so the first worker has row 0."""
    return places * _SCATTER % 2**32 >> 16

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
from lc_ray.cluster.ward.spread.group import Columns, Group, Shipment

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
# A tensor for each worker, in order of rank.
ByWorker = Sequence[Tensor]


class Share:
    """The rows that one worker holds, and a few spare places for *guests* from other workers.

    Rows are dealt like cards, so that the shares shrink evenly as clusters merge. Each hand starts with another
    worker, since in regular input the lower row of every pair might otherwise fall to the same one.

    Every worker knows which clusters take part in a step, and their homes. So it can work out what it will be sent,
    and no exchange is spent on asking or on counts.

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
        self._others = max(group.size - 1, 1)
        self.guests = max(min(guest_count(width, group.device), self.first_guest * self._others), self._others)
        self.x = torch.zeros(self.first_guest + self.guests, width, dtype=dtype, device=group.device)
        places = torch.arange(len(self.x), device=group.device)
        self.names = places * group.size + (group.rank - _first_of_hand(places)) % group.size
        self.count = int((self.names[: self.first_guest] < self.n).sum())
        everyone = torch.arange(self.n, device=group.device)
        self._homes = ((everyone + _first_of_hand(self.place(everyone))) % group.size).int()
        self._places_here = self.place(everyone).int().masked_fill_(self._homes != group.rank, -1)

    def home(self, names: Tensor) -> Tensor:
        """Return the rank of the worker that holds each row."""
        return self._homes.take(names)

    def place(self, names: Tensor) -> Tensor:
        """Return where each row is at its home. Places ascend with names."""
        return names // self.group.size

    def place_here(self, names: Tensor) -> Tensor:
        """Return the int32 place of each row that this worker holds, and -1 for the others."""
        return self._places_here.take(names)

    def holds(self, names: Tensor) -> Tensor:
        """Mark the rows that this worker holds."""
        return self.home(names) == self.group.rank

    def mine(self, names: Tensor) -> Tensor:
        """Select the rows that this worker holds."""
        return names[self.holds(names)]

    def by_home(self, names: Tensor) -> ByWorker:
        """Return the positions in `names` of each worker's rows, ascending."""
        homes = self.home(names)
        return homes.argsort(stable=True).split(torch.bincount(homes, minlength=self.group.size).tolist())

    def blocks(self, rows: ByWorker, to_all: bool = False) -> Iterator[tuple[slice, ByWorker]]:
        """Cut each worker's rows into equally many blocks, so that none waits for another and the guests have room.

        Yield this worker's slice of its rows, and every worker's block. `to_all` leaves room for all the blocks
        to visit one worker together.
        """
        longest = self.guests // self._others if to_all else self.guests
        lengths = [len(part) for part in rows]
        count = math.ceil(max(lengths) / longest)
        for number in range(count):
            parts = [slice(length * number // count, length * (number + 1) // count) for length in lengths]
            yield parts[self.group.rank], [whole[part] for whole, part in zip(rows, parts, strict=True)]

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
            by_home = self.by_home(a)
            own = by_home[self.group.rank]
            same = torch.empty_like(own, dtype=torch.bool)
            for part, block in self.blocks(by_home):
                guests = self.invite([b[pairs] for pairs in block], vectors)
                same[part] = equal_here(self.place(a[own[part]]), guests)
            return self.known_to_all(own, same, len(a))

        return first_equal(hashes, are_equal)

    def known_to_all(self, indices: Tensor, values: Tensor, length: int) -> Tensor:
        """Put together an array of `length`, of which each worker gives the values at some indices."""
        indices, values = self.group.gather(indices, values)
        return values.new_empty(length).index_copy_(0, indices, values)

    def invite(self, wanted: ByWorker, cargo: Cargo) -> Tensor:
        """Copy to each worker the clusters that it wants, in one exchange. Return the places of this worker's.

        A cluster that its home wants stays where it is.
        """
        names = wanted[self.group.rank]
        strangers = self.for_others(self.by_home(names))
        leaving = self.for_others([self.mine(theirs) for theirs in wanted])
        guest_places, _ = self._host(leaving, [names[positions] for positions in strangers], cargo, ())
        return self.place(names).index_copy_(0, torch.cat(strangers), guest_places)

    def visit(
        self, leaving: ByWorker, coming: ByWorker, cargo: Cargo, luggage: Columns, receive: Callable[..., Columns]
    ) -> list[Tensor]:
        """Send clusters to other workers and return their answers, in two exchanges.

        Args:
            leaving: The names of the clusters that go to each worker.
            coming: The names of those that each worker sends here.
            cargo: What is copied of a cluster.
            luggage: A table with a row for each cluster that leaves.
            receive: Called with the places of the clusters that have come, and the columns of their luggage.
        """
        places, arrived = self._host(leaving, coming, cargo, luggage)
        return self.group.swap(receive(places, *arrived), _counts(coming), _counts(leaving))

    def for_others(self, rows: ByWorker) -> list[Tensor]:
        """Empty this worker's own entry."""
        return [part[:0] if rank == self.group.rank else part for rank, part in enumerate(rows)]

    def _host(self, leaving: ByWorker, coming: ByWorker, cargo: Cargo, luggage: Columns) -> tuple[Tensor, Columns]:
        """Take in the `coming` clusters, in place of the last guests. Return their places and their luggage."""
        sent = torch.cat(list(leaving))
        guests = torch.cat(list(coming))
        send_counts = _counts(leaving)
        receive_counts = _counts(coming)
        places = torch.arange(self.first_guest, self.first_guest + len(guests), device=guests.device)
        shipments = [Shipment(luggage, send_counts, receive_counts)]
        targets = []
        for parcel in cargo:
            senders, sender_counts = _those_with(parcel, sent, send_counts)
            receivers, receiver_counts = _those_with(parcel, guests, receive_counts)
            shipments.append(Shipment(parcel.read(self.place(sent[senders])), sender_counts, receiver_counts))
            targets.append(places[receivers])
        arrived_luggage, *arrived = self.group.swap_all(shipments)
        for parcel, target, columns in zip(cargo, targets, arrived, strict=True):
            parcel.write(target, columns)
        self.names[places] = guests
        return places, arrived_luggage

    def _cut(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """Cut blocks into pieces that are small enough to send at once."""
        for start, vectors in blocks:
            for first in range(0, len(vectors), self.guests):
                yield Block(start + first, vectors[first : first + self.guests].to(self.x.device))

    def _write_vectors(self, places: Tensor, columns: Columns) -> None:
        self.x[places] = columns[0]


def _counts(rows: ByWorker) -> list[int]:
    return [len(part) for part in rows]


def _those_with(parcel: Parcel, names: Tensor, counts: list[int]) -> tuple[Tensor | slice, list[int]]:
    """Select the clusters that have a parcel, and count them by worker. `counts` is how many of `names` each has."""
    if parcel.only is None:
        return slice(None), counts
    has_parcel = parcel.only(names)
    return has_parcel, torch.stack([part.sum() for part in has_parcel.split(counts)]).tolist()


def _first_of_hand(places: Tensor) -> Tensor:
    """Return a scattered number for each hand of the deal. The first hand's is 0, so the first worker has row 0."""
    return places * _SCATTER % 2**32 >> 16

"""Passing rows of tensors between workers. Every worker must make the same calls in the same order."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

# A table: tensors of any types, with the same number of rows.
Columns = Sequence[Tensor]
# The bytes of the widest type that travels.
_ALIGNMENT = 8


class Shipment(NamedTuple):
    """A table on its way: so many consecutive rows go to each worker, and so many come from each."""

    columns: Columns
    send_counts: list[int]
    receive_counts: list[int]


class Group:
    """The workers that torch.distributed has joined, as one of them sees it.

    Attributes:
        rank: This worker's number, from 0.
        size: The number of workers.
        device: The device of every tensor that this worker sends or receives.
    """

    def __init__(self, rank: int, size: int, device: torch.device) -> None:
        self.rank = rank
        self.size = size
        self.device = device

    def all_to_all(self, received: Tensor, sent: Tensor, receive_counts: list[int], send_counts: list[int]) -> None:
        """Send consecutive rows to each worker in turn, and receive theirs. All else here is built on this call."""
        if self.device.type != "cpu":
            torch.distributed.all_to_all_single(received, sent, receive_counts, send_counts)
            return
        # gloo hands its own all-to-all to another thread, which doubles the time of a small exchange.
        incoming = received.split(receive_counts)
        outgoing = sent.split(send_counts)
        others = [(self.rank + step) % self.size for step in range(1, self.size)]
        requests = [torch.distributed.irecv(incoming[rank], rank) for rank in others if receive_counts[rank]]
        requests += [torch.distributed.isend(outgoing[rank], rank) for rank in others if send_counts[rank]]
        incoming[self.rank].copy_(outgoing[self.rank])
        for request in filter(None, requests):
            request.wait()

    def swap(self, columns: Columns, send_counts: list[int], receive_counts: list[int]) -> list[Tensor]:
        """Do `all_to_all` for a table."""
        return self.swap_all([Shipment(columns, send_counts, receive_counts)])[0]

    def swap_all(self, shipments: Sequence[Shipment]) -> list[list[Tensor]]:
        """Do `all_to_all` for several tables. They travel as bytes, so that one exchange carries them all."""
        if self.size == 1:
            return [list(shipment.columns) for shipment in shipments]
        columns = [column for shipment in shipments for column in shipment.columns]
        widths = [math.prod(column.shape[1:]) * column.element_size() for column in columns]
        send_counts = [shipment.send_counts for shipment in shipments for _ in shipment.columns]
        receive_counts = [shipment.receive_counts for shipment in shipments for _ in shipment.columns]

        # A worker's message is its piece of every column, each padded so that the next can be read where it lies.
        padding = torch.empty(_ALIGNMENT, dtype=torch.uint8, device=self.device)
        outgoing = _layout(send_counts, widths)
        as_bytes = [_as_bytes(column) for column in columns]
        pieces = [padding[:0]]
        for piece in outgoing.pieces:
            pieces.append(as_bytes[piece.column][piece.start_in_column : piece.start_in_column + piece.length])
            if piece.length % _ALIGNMENT:
                pieces.append(padding[piece.length % _ALIGNMENT :])
        incoming = _layout(receive_counts, widths)
        received = padding.new_empty(sum(incoming.lengths))
        self.all_to_all(received, torch.cat(pieces), incoming.lengths, outgoing.lengths)

        parts: list[list[Tensor]] = [[] for _ in columns]
        for piece in incoming.pieces:
            parts[piece.column].append(received[piece.start : piece.start + piece.length])
        results = map(_from_bytes, parts, columns)
        return [list(itertools.islice(results, len(shipment.columns))) for shipment in shipments]

    def counts_for_me(self, counts: list[int]) -> list[int]:
        """Tell worker i the number counts[i], and return what each worker has told this one."""
        one_each = [1] * self.size
        (told,) = self.swap([torch.tensor(counts, device=self.device)], one_each, one_each)
        return told.tolist()

    def largest(self, number: int) -> int:
        """Return the largest of the workers' numbers."""
        return max(self.counts_for_me([number] * self.size))

    def gather(self, *columns: Tensor, counts: list[int] | None = None) -> list[Tensor]:
        """Give every worker all the workers' rows, in order of rank. Knowing their `counts` saves an exchange."""
        send_counts = [len(columns[0])] * self.size
        copies = [torch.cat([column] * self.size) for column in columns]
        return self.swap(copies, send_counts, counts or self.counts_for_me(send_counts))

    def from_first(self, tensor: Tensor) -> Tensor:
        """Give every worker the first worker's tensor. The others' must have its type, and rows of its shape."""
        return self.gather(tensor if self.rank == 0 else tensor[:0])[0]

    def send(self, hosts: Tensor, *columns: Tensor) -> list[Tensor]:
        """Send row i to the worker hosts[i], and return the rows that come here."""
        order = hosts.argsort(stable=True)
        send_counts = torch.bincount(hosts, minlength=self.size).tolist()
        return self.swap([column[order] for column in columns], send_counts, self.counts_for_me(send_counts))


class _Piece(NamedTuple):
    """What one worker's message holds of one column. The other fields count bytes."""

    column: int
    start_in_column: int
    start: int  # from the beginning of the first worker's message
    length: int


class _Layout(NamedTuple):
    pieces: list[_Piece]  # in order, and without the empty ones
    lengths: list[int]  # of each worker's message


def _layout(counts: list[list[int]], widths: list[int]) -> _Layout:
    """Lay out all the workers' messages. Column c has counts[c][rank] rows for a worker, of widths[c] bytes each."""
    layout = _Layout([], [])
    taken = [0] * len(widths)
    end = 0
    for rows_by_column in zip(*counts, strict=True):
        beginning = end
        for column, rows in enumerate(rows_by_column):
            length = rows * widths[column]
            if length:
                layout.pieces.append(_Piece(column, taken[column], end, length))
            taken[column] += length
            end += length + -length % _ALIGNMENT
        layout.lengths.append(end - beginning)
    return layout


def _as_bytes(column: Tensor) -> Tensor:
    return column.contiguous().as_strided((column.numel(),), (1,)).view(torch.uint8)


def _from_bytes(parts: list[Tensor], like: Tensor) -> Tensor:
    """Join pieces of a column that has the type and the rows of `like`. A single piece is not copied."""
    if not parts:
        return like.new_empty(0, *like.shape[1:])
    joined = parts[0] if len(parts) == 1 else torch.cat(parts)
    return joined.view(like.dtype).view(-1, *like.shape[1:])

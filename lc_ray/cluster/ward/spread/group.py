"""Passing rows of tensors between workers. Every worker must make the same calls in the same order."""

import math
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

# A table: tensors of any types, with the same number of rows.
Columns = Sequence[Tensor]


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
        """Do `all_to_all` for a table. It travels as bytes, so that one call carries all its columns."""
        if self.size == 1:
            return list(columns)
        if len(columns) == 1:
            result = columns[0].new_empty(sum(receive_counts), *columns[0].shape[1:])
            self.all_to_all(_as_bytes(result), _as_bytes(columns[0].contiguous()), receive_counts, send_counts)
            return [result]
        parts = [_as_bytes(column.contiguous()) for column in columns]
        sent = torch.cat(parts, 1)
        received = sent.new_empty(sum(receive_counts), sent.shape[1])
        self.all_to_all(received, sent, receive_counts, send_counts)
        del sent
        results = [column.new_empty(len(received), *column.shape[1:]) for column in columns]
        for result, part in zip(results, received.split([part.shape[1] for part in parts], 1), strict=True):
            _as_bytes(result).copy_(part)
        return results

    def counts_for_me(self, counts: list[int]) -> list[int]:
        """Tell worker i the number counts[i], and return what each worker has told this one."""
        one_each = [1] * self.size
        (told,) = self.swap([torch.tensor(counts, device=self.device)], one_each, one_each)
        return told.tolist()

    def largest(self, number: int) -> int:
        """Return the largest of the workers' numbers."""
        return max(self.counts_for_me([number] * self.size))

    def gather(self, *columns: Tensor) -> list[Tensor]:
        """Give every worker all the workers' rows, in order of rank."""
        counts = [len(columns[0])] * self.size
        copies = [torch.cat([column] * self.size) for column in columns]
        return self.swap(copies, counts, self.counts_for_me(counts))

    def from_first(self, tensor: Tensor) -> Tensor:
        """Give every worker the first worker's tensor. The others' must have its type, and rows of its shape."""
        return self.gather(tensor if self.rank == 0 else tensor[:0])[0]

    def send(self, hosts: Tensor, *columns: Tensor) -> list[Tensor]:
        """Send row i to the worker hosts[i], and return the rows that come here."""
        order, send_counts, receive_counts = self._route(hosts)
        return self.swap([column[order] for column in columns], send_counts, receive_counts)

    def ask(self, hosts: Tensor, questions: Columns, answer: Callable[..., Columns]) -> list[Tensor]:
        """Send row i of `questions` to the worker hosts[i], and return that worker's answer as row i.

        Each worker calls `answer` once, with the columns of all the rows that have come to it. Rows that
        are in order of their hosts save a copy of the answers.
        """
        order, send_counts, receive_counts = self._route(hosts)
        arrived = self.swap([column[order] for column in questions], send_counts, receive_counts)
        answers = self.swap(answer(*arrived), receive_counts, send_counts)
        if torch.equal(hosts[order], hosts):
            return answers
        original_order = order.argsort()
        return [column.index_select(0, original_order) for column in answers]

    def in_step(self, count: int, length: int) -> Iterator[slice]:
        """Cut `count` rows into slices of `length`. Every worker gets as many slices, so a slice may be empty."""
        for start in range(0, self.largest(count), length):
            yield slice(min(start, count), min(start + length, count))

    def _route(self, hosts: Tensor) -> tuple[Tensor, list[int], list[int]]:
        """Return the order that groups rows by host, and how many go to and come from each worker."""
        send_counts = torch.bincount(hosts, minlength=self.size).tolist()
        return hosts.argsort(stable=True), send_counts, self.counts_for_me(send_counts)


def _as_bytes(column: Tensor) -> Tensor:
    """View a contiguous tensor as (rows, bytes a row)."""
    row_bytes = math.prod(column.shape[1:]) * column.element_size()
    flat = column.as_strided((column.numel(),), (1,))
    return flat.view(torch.uint8).view(len(column), row_bytes)

"""The order of work on the device, and the races that a missing wait would cause.

The CPU does each piece of work at once, but the work counts as unfinished until the host has waited for it. Each piece
gets a ticket, which counts up. A `progress` is a dict from a queue to a ticket, and stands for all the work of those
queues up to those tickets.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass

import torch

from simulated_cuda.memory import allocation_of, is_pinned, unobserved


class RaceError(AssertionError):
    """A real GPU would sometimes give a wrong answer here, and raise nothing."""


class Queue:
    """The work of one stream. `progress` is all that must finish before its next piece starts."""

    def __init__(self):
        self.progress = {}


@dataclass(frozen=True)
class Work:
    """A piece of work, and the addresses that it writes."""

    queue: Queue
    ticket: int
    addresses: range

    def is_within(self, progress):
        return progress.get(self.queue, 0) >= self.ticket


@dataclass(frozen=True)
class Copy:
    """A non-blocking copy that the host hasn't waited for. `land` ends it, and tells whether it was left intact."""

    work: Work
    line: str
    land: Callable[[], bool]


class Timeline:
    """The queues of one device, and how far the host knows them to have come."""

    def __init__(self):
        self.default = Queue()
        self._queues = [self.default]
        self._chosen = threading.local()
        self._ticket = 0
        self._finished = {}
        self._copies = []
        self._lock = threading.RLock()

    @property
    def current(self):
        """The queue that this thread gives its work to."""
        return getattr(self._chosen, "queue", self.default)

    def choose(self, queue):
        self._chosen.queue = queue

    def new_queue(self):
        self._queues.append(Queue())
        return self._queues[-1]

    def everything(self):
        """Return the progress that stands for all the work given so far."""
        return dict.fromkeys(self._queues, self._ticket)

    def enqueue(self, read, written):
        """Add a piece of work to the current queue. Raise if another queue may still be writing what it uses."""
        queue = self.current
        with self._lock:
            for tensor in read:
                self._check_order(tensor, queue)
            self._ticket += 1
            queue.progress = queue.progress | {queue: self._ticket}
            for tensor in written:
                allocation_of(tensor).last_write = Work(queue, self._ticket, _addresses(tensor))

    def order_after(self, queue, progress):
        """Make the later work of `queue` start after `progress`, without stopping the host."""
        with self._lock:
            queue.progress = _furthest(queue.progress, progress)

    def upload(self, source, line):
        """Note that the last piece of work reads pinned memory, which must stay as it is until a wait."""
        with unobserved():
            sent = _bytes_of(source).clone()
        self._begin(range(0), line, lambda: torch.equal(_bytes_of(source), sent))

    def download(self, target, line):
        """Hold back what the last piece of work wrote to pinned memory, until a wait.

        Meanwhile the memory holds NaN, or -1. That spoils a read through NumPy, which the simulator can't see.
        """
        with unobserved():
            received = _bytes_of(target).clone()
            _bytes_of(target).fill_(255)

        def land():
            _bytes_of(target).copy_(received)
            return True

        self._begin(_addresses(target), line, land)

    def check_arrived(self, tensor):
        """Raise if a copy into this host tensor may still be on its way."""
        if not self._copies or not is_pinned(tensor):
            return
        for copy in list(self._copies):
            if _overlap(copy.work.addresses, _addresses(tensor)):
                raise RaceError(f"The host uses the result of the non-blocking copy at {copy.line} before any wait.")

    def finish(self, progress, check=True):
        """Note that the work up to `progress` is done, and land its copies."""
        with self._lock, unobserved(), torch.inference_mode():
            self._finished = _furthest(self._finished, progress)
            done = [copy for copy in self._copies if copy.work.is_within(self._finished)]
            self._copies = [copy for copy in self._copies if not copy.work.is_within(self._finished)]
            spoilt = [copy for copy in done if not copy.land()]
        if spoilt and check:
            raise RaceError(f"The host changed the source of the non-blocking copy at {spoilt[0].line} before a wait.")

    def _begin(self, addresses, line, land):
        queue = self.current
        with self._lock:
            self._copies.append(Copy(Work(queue, queue.progress[queue], addresses), line, land))

    def _check_order(self, tensor, queue):
        write = allocation_of(tensor).last_write
        if write is None or write.queue is queue or write.queue not in self._queues:
            return
        if write.is_within(queue.progress) or write.is_within(self._finished):
            return
        if _overlap(write.addresses, _addresses(tensor)):
            raise RaceError("A stream uses a tensor that another may still be writing. Call wait_stream or wait_event.")


def _furthest(first, second):
    return {queue: max(first.get(queue, 0), second.get(queue, 0)) for queue in first | second}


def _addresses(tensor):
    """Return the addresses of a contiguous tensor. Others get none, since they may interleave without touching."""
    with torch._C.DisableTorchFunction():
        if not tensor.is_contiguous():
            return range(0)
        return range(tensor.data_ptr(), tensor.data_ptr() + tensor.nbytes)


def _overlap(first, second):
    return max(first.start, second.start) < min(first.stop, second.stop)


def _bytes_of(tensor):
    """View a contiguous tensor as bytes, in which NaN equals NaN."""
    return tensor.detach().as_strided((tensor.numel(),), (1,)).view(torch.uint8)

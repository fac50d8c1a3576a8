"""One tree over several workers, against one device's. The workers are threads here; tests/engine has them on Ray."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from cluster.ward.test_ward import compiled, one_thread  # noqa: F401
from cluster.ward.test_ward_cases import CASES, assert_is_scipys, normal

from lc_ray import InputError
from lc_ray.cluster.ward import ward
from lc_ray.cluster.ward.kernels import PORTABLE, triton_kernels
from lc_ray.cluster.ward.spread import Block, Group, linkage, share, spread_ward


class Threads:
    """Workers that take turns, since Triton's interpreter and the simulated GPU can serve only one at a time."""

    def __init__(self, size):
        self.size, self.barrier, self.turn, self.posted = size, threading.Barrier(size), threading.Lock(), {}
        self.bytes_sent = 0

    def wait(self):
        self.turn.release()
        try:
            self.barrier.wait(60)
        finally:
            self.turn.acquire()

    def run(self, work, device):
        def one(rank):
            with self.turn:
                try:
                    return work(ThreadGroup(self, rank, device))
                except threading.BrokenBarrierError:
                    return None
                except BaseException:
                    self.barrier.abort()
                    raise

        with ThreadPoolExecutor(self.size) as pool:
            return list(pool.map(one, range(self.size)))


class ThreadGroup(Group):
    def __init__(self, threads, rank, device):
        super().__init__(rank, threads.size, torch.device(device))
        self.threads, self.calls = threads, 0

    def all_to_all(self, received, sent, receive_counts, send_counts):
        assert sent.is_contiguous() and sent.device.type == received.device.type == self.device.type
        self.calls += 1
        posted = self.threads.posted
        posted[self.calls % 2, self.rank] = sent.split(send_counts)
        self.threads.wait()
        parts = [posted[self.calls % 2, rank][self.rank] for rank in range(self.size)]
        assert [len(part) for part in parts] == receive_counts
        torch.cat(parts, out=received)


def spread(x, workers, device="cpu", checkpoints=None, progress=None):
    def work(group):
        starts = range(group.rank * 37, len(x), workers * 37)
        blocks = (Block(start, torch.from_numpy(x[start : start + 37])) for start in starts)
        report = progress if group.rank == 0 else None
        return spread_ward(group, x.shape, torch.from_numpy(x).dtype, blocks, report, checkpoints)

    return Threads(workers).run(work, device)[0]


def using(monkeypatch, kernels, guests=None, **changes):
    monkeypatch.setattr(linkage, "kernels_for", lambda _: replace(kernels, **changes))
    if guests:
        monkeypatch.setattr(share, "guest_count", lambda *_: guests)


@pytest.mark.parametrize(("number", "case"), list(enumerate(CASES)))
def test_hard_input_gives_one_devices_bits(number, case, monkeypatch):
    x = CASES[case]
    x = np.r_[x[:24], x[-12:]]
    using(monkeypatch, PORTABLE, guests=7, candidates=3)
    np.testing.assert_array_equal(spread(x, workers=2 + number % 3), ward(x, device="cpu"))


@pytest.mark.parametrize("case", ["bits", "near copies", "uneven simplex", "groups tighter than a float64 product"])
def test_compiled_kernels_give_the_same_bits_on_hard_input(case, monkeypatch):
    using(monkeypatch, compiled("avx2"), candidates=3)
    np.testing.assert_array_equal(spread(CASES[case], workers=3), ward(CASES[case], device="cpu"))


@pytest.mark.parametrize(("case", "workers", "most"), [("plain", 2, 12), ("bits", 5, 15)])
def test_a_round_takes_few_exchanges(case, workers, most, monkeypatch):
    x = CASES[case][:100]
    using(monkeypatch, PORTABLE, candidates=3)

    def work(group):
        counts = []
        blocks = [Block(0, torch.from_numpy(x))] if group.rank == 0 else []
        spread_ward(group, x.shape, torch.float64, blocks, lambda _: counts.append(group.calls))
        return np.diff(counts[1:]).max()

    assert Threads(workers).run(work, "cpu") == [most] * workers


@pytest.mark.parametrize(("name", "workers", "turned"), [("avx2", 2, True), ("avx512-vnni", 3, False)])
def test_compiled_kernels_give_scipys_tree(name, workers, turned, monkeypatch):
    x = (normal(0, 500, 130) * np.linspace(1, 0, 130) ** 8).astype(np.float16)
    using(monkeypatch, compiled(name), guests=100, turned=turned)
    tree = spread(x, workers)
    assert_is_scipys(x, tree)
    np.testing.assert_array_equal(tree, ward(x, device="cpu"))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("with_triton", [pytest.param(True, marks=pytest.mark.slow), False])
def test_gpus_give_the_same_bits(with_triton, cuda, monkeypatch):
    if with_triton:
        pytest.importorskip("triton")
    x = normal(1, 12, 5).astype(np.float32)
    using(monkeypatch, triton_kernels() if with_triton else PORTABLE, candidates=2)
    np.testing.assert_array_equal(spread(x, 2, cuda), ward(x, device="cpu"))


@pytest.mark.parametrize("x", [normal(2, 1, 3), normal(3, 3, 2), np.ones((9, 2)), normal(4, 30, 2) * 1e250])
@pytest.mark.parametrize("workers", [1, 5])
def test_a_worker_may_have_nothing_to_hold(x, workers):
    np.testing.assert_array_equal(spread(x, workers), ward(x, device="cpu"))


def test_pairs_that_all_fall_to_one_worker_find_room():
    holder = share.Share(Group(0, 2, torch.device("cpu")), (200, 1), torch.float64)
    names = torch.arange(200)
    lower, upper = names[holder.holds(names)][:40], names[~holder.holds(names)][-40:]
    x = normal(5, 200, 8)
    rest = np.setdiff1d(names, np.r_[lower, upper])
    x[upper] = x[lower] + 1e-3
    x[rest[1::2]] = x[rest[::2]] + 1e-3
    np.testing.assert_array_equal(spread(x, 2), ward(x, device="cpu"))


def test_a_value_that_is_not_finite_is_named_by_its_row():
    x = normal(6, 100, 3)
    x[50, 1] = np.nan
    with pytest.raises(InputError, match="row 50 holds nan in column 1"):
        spread(x, 2)


class InMemory:
    """Keeps a checkpoint after every round, and loses the workers once a given number of rounds are saved."""

    least_seconds = 0

    def __init__(self):
        self.pieces, self.last, self.lost_after = {}, (0, 0), None

    def write(self, rounds, number, piece):
        self.pieces[rounds, number] = piece

    def commit(self, rounds, pieces):
        self.last = rounds, pieces
        if rounds == self.lost_after:
            raise ConnectionError

    def piece_count(self):
        return self.last[1]

    def read(self, number):
        return self.pieces[self.last[0], number]


@pytest.mark.parametrize("case", ["plain", "bits"])
def test_other_workers_go_on_from_a_checkpoint_and_repeat_no_merge(case):
    x, checkpoints, merges = CASES[case][:90], InMemory(), []
    for workers, checkpoints.lost_after in [(3, 1), (2, 4), (4, 7)]:
        with pytest.raises(ConnectionError):
            spread(x, workers, checkpoints=checkpoints, progress=merges.append)
    checkpoints.lost_after = None
    tree = spread(x, 3, checkpoints=checkpoints, progress=merges.append)
    np.testing.assert_array_equal(tree, ward(x, device="cpu"))
    # Equal rows are joined again at each start.
    copies = len(x) - len(np.unique(x, axis=0))
    assert sum(merges) == len(x) - 1 + 3 * copies

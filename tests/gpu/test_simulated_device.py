"""The simulated device itself. Tests with the fixture `cuda` also run on a real GPU, which checks the simulation."""

import copy
import os
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import simulated_cuda
import torch
from simulated_cuda import RaceError


@pytest.fixture
def t(cuda):
    """Some tensors to try operations on."""
    return SimpleNamespace(
        x=torch.arange(6.0, device=cuda),
        square=torch.eye(3, device=cuda),
        index=torch.tensor([1, 2, 2], device=cuda),
        mask=torch.arange(6, device=cuda) > 3,
        number=torch.ones((), device=cuda),
        host=torch.arange(6.0),
        pinned=torch.arange(6.0).pin_memory(),
    )


def put(tensor, index, value):
    tensor[index] = value


WAITING = {
    "item": lambda t: t.number.item(),
    "bool": lambda t: bool(t.mask.any()),
    "float": lambda t: float(t.x.sum()),
    "format": lambda t: f"{t.number:.1f}",
    "tolist": lambda t: t.x.tolist(),
    "cpu": lambda t: t.x.cpu(),
    "equal": lambda t: torch.equal(t.x, t.x + 1),
    "allclose": lambda t: torch.allclose(t.x, t.x + 1),
    "nonzero": lambda t: t.mask.nonzero(),
    "where without values": lambda t: torch.where(t.mask),
    "read by a mask": lambda t: t.x[t.mask],
    "masked_select": lambda t: t.x.masked_select(t.mask),
    "write tensor by a mask": lambda t: put(t.x, t.mask, t.square[0, :2]),
    "bincount": lambda t: torch.bincount(t.index, minlength=5),
    "unique": lambda t: t.index.unique(),
    "unique_consecutive": lambda t: t.index.unique_consecutive(),
    "repeat_interleave": lambda t: t.index.repeat_interleave(t.index),
    "write number by indices": lambda t: put(t.x, t.index, 1.0),
    "write number at a place": lambda t: put(t.x, 0, 1.0),
    "index by a list": lambda t: t.x[[0, 1]],
    "index by an array": lambda t: t.x[np.arange(2)],
    "index by a device number": lambda t: t.x[t.index[0]],
    "slice by a device number": lambda t: t.x[: t.index[0]],
    "masked_fill with a device number": lambda t: t.x.masked_fill(t.mask, t.number),
    "tensor": lambda t: torch.tensor([1, 2], device="cuda"),
    "as_tensor": lambda t: torch.as_tensor(np.ones(2), device="cuda"),
    "new_tensor": lambda t: t.x.new_tensor([1, 2]),
    "upload": lambda t: t.host.to("cuda"),
    "upload pinned": lambda t: t.x.copy_(t.pinned),
    "download pinned": lambda t: t.pinned.copy_(t.x),
    "eigh": lambda t: torch.linalg.eigh(t.square),
    "inverse": lambda t: torch.linalg.inv(t.square),
    "stream": lambda t: torch.cuda.current_stream().synchronize(),
}
NOT_WAITING = {
    "arithmetic": lambda t: (t.x * 2 + torch.tensor(1.0)).sum(),
    "factory": lambda t: torch.full((3,), 2.0, device="cuda"),
    "as_tensor in place": lambda t: torch.as_tensor(t.x, device="cuda"),
    "where": lambda t: torch.where(t.mask, t.x, 0.0),
    "sort": lambda t: t.x.sort(stable=True),
    "topk": lambda t: t.x.topk(2),
    "cumsum": lambda t: t.mask.cumsum(0),
    "searchsorted": lambda t: torch.searchsorted(t.x, t.x),
    "read by indices": lambda t: t.x[t.index],
    "write tensor by indices": lambda t: put(t.x, t.index, t.number),
    "accumulate": lambda t: t.x.index_put_((t.index,), t.square[0], accumulate=True),
    "write number by a mask": lambda t: put(t.x, t.mask, 1.0),
    "write number to a slice": lambda t: put(t.x, slice(0, 2), 1.0),
    "index_fill": lambda t: t.x.index_fill_(0, t.index, 1.0),
    "scatter a number": lambda t: t.x.scatter_(0, t.index, 1.0),
    "repeat_interleave with a size": lambda t: t.index.repeat_interleave(t.index, output_size=5),
    "repeat_interleave by a number": lambda t: t.index.repeat_interleave(2),
    "nonzero_static": lambda t: torch.nonzero_static(t.mask, size=2),
    "non-blocking upload": lambda t: t.pinned.to("cuda", non_blocking=True),
    "non-blocking download": lambda t: t.x.to("cpu", non_blocking=True),
    "non-blocking copy_": lambda t: t.pinned.copy_(t.x, non_blocking=True),
    "backward": lambda t: t.x.requires_grad_()[1:].square().mean().backward(),
    "deepcopy": lambda t: copy.deepcopy(t.x),
}
MISTAKES = {
    "host and device": (lambda t: t.x + t.host, "same device"),
    "forgotten device": (lambda t: t.x * torch.ones(6), "same device"),
    "cat": (lambda t: torch.cat([t.x, t.host]), "same device"),
    "into a host number": (lambda t: torch.zeros(()).add_(t.number), "device"),
    "host index_select": (lambda t: t.x.index_select(0, torch.tensor([0])), "same device"),
    "device index on host": (lambda t: t.host[t.index], "indices should be"),
    "host values": (lambda t: put(t.x, t.index, t.host[:3]), "same device"),
    "module left behind": (lambda t: torch.nn.Linear(3, 2)(t.square), "same device"),
    "numpy": (lambda t: t.x.numpy(), "can't convert cuda"),
    "asarray": (lambda t: np.asarray(t.x), "can't convert cuda"),
    "host generator": (lambda t: torch.rand(2, device="cuda", generator=torch.Generator()), "generator"),
    "host generator in place": (lambda t: t.x.normal_(generator=torch.Generator()), "generator"),
    "device generator": (lambda t: torch.randperm(4, generator=torch.Generator("cuda")), "generator"),
    "integer product": (lambda t: t.square.long() @ t.square.long(), "not implemented for"),
    "pinning device memory": (lambda t: t.x.pin_memory(), "pin"),
}


@contextmanager
def seen_waits(request):
    """Yield a list that afterwards has the block's waits: as simulated, or as torch reports them on a real GPU."""
    found = []
    if "simulated" in request.fixturenames:
        device = request.getfixturevalue("simulated")
        device.reset()
        yield found
        found += device.waits.elements()
        return
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield found
        finally:
            torch.cuda.set_sync_debug_mode("default")
    found += [warning for warning in said if "called a synchronizing" in str(warning.message)]


@pytest.mark.parametrize("name", [*WAITING, *NOT_WAITING])
def test_which_operations_wait(name, t, request):
    with seen_waits(request) as waits:
        (WAITING | NOT_WAITING)[name](t)
    assert bool(waits) == (name in WAITING)


@pytest.mark.parametrize("name", MISTAKES)
def test_planted_mistakes_raise(name, t):
    mistake, message = MISTAKES[name]
    with pytest.raises((RuntimeError, TypeError), match=message):
        mistake(t)


def test_inference_mode_counts_the_same(simulated):
    x = torch.arange(6.0, device="cuda")
    counts = []
    for mode in (torch.no_grad, torch.inference_mode):
        simulated.reset()
        with mode():
            y = x.reshape(2, 3).T.contiguous().double().to("cuda")
            assert bool(y.any())
            assert y.cpu().tolist() == [[0, 3], [1, 4], [2, 5]]
        counts.append((simulated.launches.total(), simulated.waits.total(), simulated.copies.total()))
    # The launches: contiguous, double, any, bool's read and the copy.
    assert counts == [(5, 2, 1)] * 2


def test_counts_are_by_source_line(simulated):
    line = sys._getframe().f_lineno
    x = torch.ones(4, device="cuda")
    (x[:2].view(2, 1) + 1).sum().item()
    here = Path(__file__).name
    assert simulated.launches == {f"{here}:{line + 1}": 1, f"{here}:{line + 2}": 3}
    assert simulated.waits == {f"{here}:{line + 2}": 1}


def test_training_stays_on_the_device_and_matches_the_cpu(cuda, request):
    def train(model, x):
        optimizer = torch.optim.AdamW(model.parameters(), 0.1, fused=True)
        for _ in range(3):
            optimizer.zero_grad()
            model(x)[:, 0].square().mean().backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
        return model(x).detach()

    torch.manual_seed(0)
    model, x = torch.nn.Linear(4, 2), torch.randn(8, 4)
    moved, moved_x = copy.deepcopy(model).to(cuda), x.to(cuda)
    with seen_waits(request) as waits:
        result = train(moved, moved_x)
    assert not waits
    assert moved.weight.grad.is_cuda
    torch.testing.assert_close(result.cpu(), train(model, x), atol=1e-4, rtol=1e-4)


def test_a_seed_gives_other_numbers_than_on_the_cpu(cuda):
    def draw(device):
        torch.manual_seed(1)
        own = torch.rand(4, device=device, generator=torch.Generator(device).manual_seed(1))
        return own.tolist(), torch.rand(4, device=device).tolist()

    assert draw(cuda) == draw(cuda)
    assert not set(np.ravel(draw(cuda))) & set(np.ravel(draw("cpu")))


class TestCopies:
    def test_pageable_memory_makes_a_non_blocking_copy_wait(self, simulated):
        x = torch.ones(4, 4).to("cuda", non_blocking=True)
        torch.empty(4, 4).copy_(x, non_blocking=True)
        torch.empty(4, 8, pin_memory=True)[:, :4].copy_(x, non_blocking=True)
        assert simulated.waits.total() == simulated.copies.total() == 3

    @pytest.mark.parametrize("read", [torch.Tensor.numpy, torch.Tensor.tolist, torch.sum, lambda x: int(x[0])])
    def test_reading_a_download_before_a_wait_raises(self, simulated, read):
        result = torch.ones(3, device="cuda").to("cpu", non_blocking=True)
        with pytest.raises(RaceError, match="before any wait"):
            read(result)
        torch.cuda.synchronize()
        assert result.tolist() == [1, 1, 1]

    def test_an_array_shows_a_download_only_after_its_own_event(self, simulated):
        buffer = torch.zeros(2, 3, pin_memory=True)
        array, events = buffer.numpy(), []
        for row in range(2):
            buffer[row].copy_(torch.ones(3, device="cuda"), non_blocking=True)
            events.append(torch.cuda.current_stream().record_event())
        assert np.isnan(array).all()
        events[0].synchronize()
        assert buffer[0].tolist() == [1, 1, 1]
        assert np.isnan(array[1]).all()
        assert simulated.waits.total() == 1

    def test_waiting_for_another_stream_is_not_enough(self, simulated):
        side = torch.cuda.Stream()
        with torch.cuda.stream(side):
            result = torch.ones(3, device="cuda").to("cpu", non_blocking=True)
        torch.cuda.current_stream().synchronize()
        with pytest.raises(RaceError):
            result.tolist()
        side.synchronize()
        assert result.tolist() == [1, 1, 1]

    def test_changing_the_source_of_an_upload_raises(self, simulated):
        buffer = torch.zeros(3, pin_memory=True)
        x = buffer.to("cuda", non_blocking=True)
        buffer.numpy()[0] = 1
        with pytest.raises(RaceError, match="changed the source"):
            x.cpu()

    def test_a_stream_must_wait_for_the_one_that_writes(self, simulated):
        side = torch.cuda.Stream()
        with torch.cuda.stream(side):
            x = torch.ones(3, pin_memory=True).to("cuda", non_blocking=True)
        with pytest.raises(RaceError, match="wait_stream"):
            x.sum()
        torch.cuda.current_stream().wait_stream(side)
        x.record_stream(torch.cuda.current_stream())
        total = x.sum()
        assert not simulated.waits
        assert total.item() == 3


class TestMemory:
    def test_bytes_follow_the_living_storages(self, cuda):
        before = torch.cuda.memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        x = torch.ones(1000, device=cuda)
        view = (x + x)[:10]
        assert torch.cuda.memory_allocated() - before == 2 * 4096
        del x
        assert torch.cuda.memory_allocated() - before == 4096
        del view
        assert torch.cuda.memory_allocated() == before
        assert torch.cuda.max_memory_allocated() - before == 2 * 4096

    def test_a_full_card_raises_and_recovers(self, simulated):
        simulated.memory.size = 10_240
        x = torch.ones(1024, device="cuda")
        assert torch.cuda.mem_get_info() == (6144, 10_240)
        with pytest.raises(torch.OutOfMemoryError, match="CUDA out of memory"):
            x.double()
        with pytest.raises(torch.OutOfMemoryError):
            torch.ones(2048).cuda()
        assert x.half().sum().item() == 1024


def test_a_triton_kernel_is_one_launch_and_refuses_host_tensors(simulated):
    kernel = pytest.importorskip("triton_sample").row_sums
    language = dict(vars(sys.modules["triton.language.core"]))
    x, sums = torch.arange(12.0, device="cuda").view(3, 4), torch.empty(3, device="cuda")
    simulated.reset()
    kernel[(3,)](x, sums, WIDTH=4)
    assert (simulated.launches.total(), simulated.waits.total(), simulated.kernels) == (1, 0, {"row_sums": 1})
    assert sums.tolist() == [6, 22, 38]
    assert vars(sys.modules["triton.language.core"]) == language  # or else no kernel would compile afterwards
    with pytest.raises(ValueError, match="cpu tensor"):
        kernel[(3,)](x, torch.empty(3), WIDTH=4)


def test_threads_are_covered_and_everything_is_undone():
    def state():
        return dict(vars(torch.cuda)), torch.Generator, threading.Thread.start, subprocess.Popen.__init__

    with simulated_cuda.simulate():  # the first use imports modules, which may add names
        pass
    before = state()
    with ThreadPoolExecutor(1) as threads:
        with simulated_cuda.simulate() as device:
            x = threads.submit(torch.ones, 2, device="cuda").result()
            assert x.is_cuda
            with pytest.raises(RuntimeError, match="same device"):
                threads.submit(torch.add, x, torch.ones(2)).result()
        assert threads.submit(lambda: (x + torch.ones(2)).device.type).result() == "cpu"
    assert device.launches.total() == 1
    assert state() == before
    assert torch._C._len_torch_function_stack() == torch._C._len_torch_dispatch_stack() == 0


def test_a_module_runs_under_it_without_the_heavy_libraries(tmp_path):
    script = (
        "import sys, torch\n"
        "print(torch.ones(int(sys.argv[1]), device='cuda').sum().item())\n"
        "print(sorted({'pydantic', 'dask', 'ray'} & set(sys.modules)))\n"
        "sys.exit(3)\n"
    )
    (tmp_path / "adding.py").write_text(script)
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    command = [sys.executable, "-m", "simulated_cuda", "adding", "5"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (3, "5.0\n[]\n"), done.stderr
    assert "3 launches\n           3  adding.py:2\n1 waits" in done.stderr

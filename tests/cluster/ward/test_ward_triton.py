"""Ward on a GPU: a real one where there is one, and otherwise the simulated one with Triton's interpreter."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from cluster.ward.test_ward_cases import CASES, assert_bounds_hold, assert_is_scipys, half_merged, normal

from lc_ray.cluster.ward import kernels, memory_needed, precise, ward
from lc_ray.cluster.ward.kernels import PORTABLE, triton_kernels
from lc_ray.cluster.ward.linkage import build_tree

gpu = pytest.importorskip("lc_ray.cluster.ward.gpu")
search = pytest.importorskip("lc_ray.cluster.ward.gpu.search")

needs_real_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="too large for Triton's interpreter")
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "error:Ward runs in plain torch")


def tree_on(device, x, progress=None, **changes):
    return build_tree(torch.from_numpy(x).to(device), replace(triton_kernels(), **changes), progress)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(search, "_LEAST_BLOCK", 256)
    monkeypatch.setattr(search, "_MOST_VALUES", 256 * 64)


@pytest.mark.parametrize("d", [1, 63, 64, 130])
def test_bounds_hold_at_any_width(cuda, d):
    clusters, copy = half_merged(normal(d, 520, d), triton_kernels(), cuda)
    rows = clusters.alive[::3]
    found = gpu.tiled_search(copy, rows, clusters.alive, 2)
    assert_bounds_hold(clusters, rows, *found, copy.unit, tight=0.99 if d > 1 else 0)


@pytest.mark.parametrize("case", CASES)
def test_bounds_hold_on_hard_input(cuda, case):
    clusters, copy = half_merged(CASES[case], triton_kernels(), cuda)
    rows = clusters.alive
    assert_bounds_hold(clusters, rows, *gpu.tiled_search(copy, rows, rows, 2), copy.unit)


@pytest.mark.parametrize("every", [1, 2], ids=["by symmetry", "some rows"])
@pytest.mark.parametrize("levels", [2, 9])
def test_bounds_hold_over_many_blocks(cuda, small_blocks, monkeypatch, every, levels):
    monkeypatch.setattr(search, "_levels", lambda *_: levels)
    clusters, copy = half_merged(normal(0, 800, 10), triton_kernels(), cuda)
    rows = clusters.alive[::every]
    assert_bounds_hold(clusters, rows, *gpu.tiled_search(copy, rows, clusters.alive, 8), copy.unit, tight=0.99)


def test_the_first_pass_multiplies_each_pair_once(cuda, monkeypatch):
    products = []
    monkeypatch.setattr(search, "_pack", lambda copy, names, span: span)
    monkeypatch.setattr(search, "_compare", lambda rows, columns, *_, **__: products.append(len(rows) * len(columns)))
    _, copy = half_merged(normal(0, 10, 768), triton_kernels(), cuda)
    rows = torch.arange(200_000, device=cuda)
    gpu.tiled_search(copy, rows, rows, 2)
    assert 0.5 < sum(products) / len(rows) ** 2 < 0.54


@pytest.mark.parametrize(("d", "dtype"), [(1, "f8"), (31, "f4"), (64, "f2"), (200, "f8")])
def test_centroids_and_costs_match_torch_bit_for_bit(cuda, d, dtype):
    x = normal(d, 70, d).astype(dtype)
    clusters, _ = half_merged(x, triton_kernels(), cuda)
    plain, _ = half_merged(x)
    costs = clusters.costs(clusters.alive[1:], clusters.alive[:-1])
    assert torch.equal(costs.cpu(), plain.costs(plain.alive[1:], plain.alive[:-1]))


SLOW_CASES = [
    pytest.param(case, marks=pytest.mark.slow)
    for case in ("groups tighter than a float64 product", "uneven simplex", "copies")
]


@pytest.mark.parametrize("case", ["plain", "grid", *SLOW_CASES])
def test_the_kernels_give_the_cpus_tree(cuda, case):
    x = CASES[case][:100]
    np.testing.assert_array_equal(tree_on(cuda, x, candidates=2), ward(x, device="cpu"))


@pytest.mark.parametrize("case", ["two tight groups", "simplex"])
def test_a_gpu_without_triton_gives_the_cpus_tree(cuda, case):
    x = CASES[case][::3].copy()
    np.testing.assert_array_equal(build_tree(torch.from_numpy(x).to(cuda), PORTABLE), ward(x, device="cpu"))


def test_a_t4_searches_in_plain_torch_and_says_so(simulated):
    simulated.capability = (7, 5)
    x = normal(0, 1000, 4)
    with pytest.warns(UserWarning, match=r"plain torch.*tensor cores.*has 7\.5"):
        tree = ward(x, device="cuda")
    assert not simulated.kernels
    assert_is_scipys(x, tree)


@pytest.mark.slow
def test_a_round_takes_few_launches_and_waits(simulated):
    x = normal(0, 300, 12)
    rounds = []

    def count(_):
        rounds.append((simulated.launches.total(), simulated.waits.total(), simulated.kernels["compare_blocks"]))
        simulated.reset()

    assert_is_scipys(x, tree_on("cuda", x, count, candidates=4))
    # The first count includes the first pass, and the last round has nothing to repair.
    with_search = {(launches, waits) for launches, waits, searches in rounds[1:-1] if searches}
    without_search = {(launches, waits) for launches, waits, searches in rounds[1:-1] if not searches}
    assert with_search == {(39, 3)}
    assert without_search == {(28, 2)}


def test_the_kernels_are_tried_before_their_first_use(cuda, monkeypatch):
    is_supported = gpu.is_supported.__wrapped__
    assert is_supported(torch.device(cuda), 7, torch.float16, 2)
    join = gpu.GpuClusters.join

    def join_badly(clusters, *arguments):
        join(clusters, *arguments)
        clusters.offsets *= 1 + 1e-14

    monkeypatch.setattr(gpu.GpuClusters, "join", join_badly)
    with pytest.warns(UserWarning, match="plain torch.*other costs"):
        assert not is_supported(torch.device(cuda), 7, torch.float16, 2)


def test_the_real_peak_is_within_the_estimate(cuda, monkeypatch):
    """Near copies send every row through the float64 searches too, which take the most memory."""
    monkeypatch.setattr(kernels, "_WORTH_COMPILING", 2)
    monkeypatch.setattr(gpu, "is_supported", lambda *_: True)
    x = CASES["groups tighter than a float64 product"][40:80]
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    ward(x, device=cuda)
    assert x.nbytes < torch.cuda.max_memory_allocated() - before <= memory_needed(*x.shape, cuda, x.itemsize)


@needs_real_gpu
@pytest.mark.parametrize("case", CASES)
def test_a_gpu_gives_the_cpu_tree_on_hard_input(case):
    np.testing.assert_array_equal(tree_on("cuda", CASES[case]), ward(CASES[case], device="cpu"))


@needs_real_gpu
@pytest.mark.parametrize(("d", "dtype"), [(768, "f2"), (100, "f4")])
def test_a_gpu_gives_the_cpu_tree_on_sorted_groups(d, dtype, monkeypatch):
    x = (normal(0, 600, d).repeat(60, 0) + normal(1, 36_000, d)).astype(dtype)
    expected = ward(x, device="cpu")
    monkeypatch.delattr(precise, "exhaustive_search")
    with torch.autocast("cuda", torch.bfloat16):
        np.testing.assert_array_equal(ward(torch.from_numpy(x).cuda()), expected)

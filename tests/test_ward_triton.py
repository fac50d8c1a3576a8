"""The Triton kernels: interpreted on the CPU, compiled for real GPUs, and run where there is one."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from test_ward_cases import CASES, assert_bounds_hold, half_merged, normal

from lc_ray.cluster.ward import ward
from lc_ray.cluster.ward.clusters import LANES, squared_distances
from lc_ray.cluster.ward.coarse import PADDING
from lc_ray.cluster.ward.kernels import PORTABLE, Kernels
from lc_ray.cluster.ward.linkage import build_tree

triton = pytest.importorskip("triton")
gpu = pytest.importorskip("lc_ray.cluster.ward.gpu")

INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
DEVICE = "cpu" if INTERPRETED else "cuda"
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.skipif(INTERPRETED, reason="already in the interpreter")
def test_in_the_interpreter():
    # Triton picks the interpreter when it is imported, so this takes a process of its own.
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", f"{__file__}::TestKernels"]
    done = subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "1"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "skipped" not in done.stdout


class TestKernels:
    __test__ = INTERPRETED or torch.cuda.is_available()

    @pytest.mark.parametrize("d", [1, 63, 64, 130])
    def test_bounds_hold_at_any_width(self, d):
        clusters, copy = half_merged(normal(d, 520, d), torch.float16, DEVICE)
        rows = clusters.alive[::3]
        found = gpu.tiled_search(copy, rows, clusters.alive, 2)
        assert_bounds_hold(clusters, rows, *found, copy.unit, tight=0.99 if d > 1 else 0)

    @pytest.mark.parametrize("case", ["two tight groups", "one far row", "beyond float16"])
    def test_bounds_hold_on_hard_input(self, case):
        clusters, copy = half_merged(CASES[case], torch.float16, DEVICE)
        rows = clusters.alive
        assert_bounds_hold(clusters, rows, *gpu.tiled_search(copy, rows, rows, 1), copy.unit)

    @pytest.mark.parametrize(("d", "dtype"), [(1, "f8"), (31, "f4"), (64, "f2"), (100, "f8")])
    def test_distances_match_torch_bit_for_bit(self, d, dtype):
        clusters, _ = half_merged(normal(d, 40, d).astype(dtype), torch.float16, DEVICE)
        a, b = clusters.alive[1:], clusters.alive[:-1]
        assert torch.equal(gpu.distances(clusters, a, b), squared_distances(clusters, a, b))

    def test_a_whole_tree(self):
        def search(copy, rows, columns, k):
            enough = len(columns) > k * gpu.TILE
            return (gpu.tiled_search if enough else gpu.search)(copy, rows, columns, k)

        x = torch.from_numpy(normal(0, 270, 10))
        tree = build_tree(x.to(DEVICE), Kernels(search, gpu.distances, torch.float16, candidates=1))
        np.testing.assert_array_equal(tree, build_tree(x, PORTABLE))

    def test_the_check_before_first_use(self, monkeypatch):
        assert gpu.is_supported(torch.device(DEVICE), 70, torch.float16)
        monkeypatch.setattr(gpu, "distances", lambda *args: squared_distances(*args) * (1 + 1e-15))
        with pytest.warns(UserWarning, match="plain torch.*rounds differently"):
            assert not gpu.is_supported(torch.device(DEVICE), 5, torch.float32)


@pytest.mark.skipif(INTERPRETED, reason="the interpreter compiles nothing")
def test_kernels_compile_for_an_h100(tmp_path, monkeypatch):
    from triton.backends.compiler import GPUTarget

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))

    def ptx(kernel, kinds, constants, options):
        kinds = kinds.split()
        signature = dict(zip(kernel.arg_names, kinds + ["constexpr"] * len(constants), strict=True))
        aligned = {(i,): [["tt.divisibility", 16]] for i, kind in enumerate(kinds) if kind[0] == "*"}
        source = triton.compiler.ASTSource(kernel, signature, constants, aligned)
        return triton.compile(source, GPUTarget("cuda", 90, 32), options).asm["ptx"]

    search = ptx(
        gpu.lowest_two,
        "*fp16 *fp32 *fp32 *fp32 *i32 *i32 *i32 *i32 i32 i32 i32",
        {"WIDTH": 768, "SIDE": gpu.TILE, "DEPTH": PADDING},
        gpu.SEARCH_OPTIONS,
    )
    assert ".f32.f16.f16" in search  # tensor cores, summing in float32
    assert "cp.async" in search  # loads overlap the products
    distances = ptx(
        gpu.squared_gaps,
        "*fp16 *fp64 *i64 *i64 *i64 *fp64 i32",
        {"WIDTH": 768, "PAIRS": gpu.PAIRS_PER_PROGRAM, "TOTALS": LANES},
        gpu.DISTANCE_OPTIONS,
    )
    assert "fma." not in distances


@needs_cuda
@pytest.mark.parametrize("case", CASES)
def test_a_gpu_gives_the_cpu_tree_on_hard_input(case):
    np.testing.assert_array_equal(ward(CASES[case], device="cuda"), ward(CASES[case], device="cpu"))


@needs_cuda
@pytest.mark.filterwarnings("error:Ward runs in plain torch")
@pytest.mark.parametrize(("d", "dtype"), [(768, "f2"), (100, "f4")])
def test_a_gpu_gives_the_cpu_tree_at_a_size_that_is_tiled(d, dtype):
    x = (normal(0, 400, d).repeat(60, 0) + normal(1, 24_000, d)).astype(dtype)
    with torch.autocast("cuda", torch.bfloat16):
        tree = ward(torch.from_numpy(x).cuda())
    np.testing.assert_array_equal(tree, ward(x, device="cpu"))

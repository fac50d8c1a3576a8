"""Ward's Triton kernels compile for real GPUs, within their shared memory and without spilling registers."""

import pytest
import torch

triton = pytest.importorskip("triton")

from triton_compiling import compile_for, recorded_launches  # noqa: E402

from lc_ray.cluster.ward.gpu import search  # noqa: E402
from lc_ray.cluster.ward.kernels import triton_kernels  # noqa: E402

pytestmark = pytest.mark.skipif(triton.knobs.runtime.interpret, reason="the interpreter compiles nothing")

# The most shared memory that one program may ask for: on an A100, on an L4 or RTX 4090, and on an H100.
SHARED_KIB = {80: 163, 89: 99, 90: 227}


def every_launch():
    """Record the launches of a first pass and a round on 768-wide float16, one for each version of a kernel."""
    kernels = triton_kernels()
    with recorded_launches() as launches:
        clusters = kernels.clusters(torch.zeros(600, 768, dtype=torch.float16), torch.ones(600))
        copy = kernels.copy(clusters, 1.0)
        lists = kernels.lists(clusters, kernels.candidates)
        lists.adopt(clusters.alive, *kernels.search(copy, clusters.alive, clusters.alive, lists.k), copy.unit)
        kept, absorbed = torch.tensor([0]), torch.tensor([1])
        lists.announce(kept, absorbed, clusters.costs(kept, absorbed))
        clusters.merge(kept, absorbed)
        lists.repair(kept, absorbed)
    return {(launch.kernel.fn.__name__, *launch.keywords.values()): launch for launch in launches}.values()


@pytest.mark.parametrize("capability", [80, *(pytest.param(other, marks=pytest.mark.slow) for other in (89, 90))])
def test_every_kernel_fits_the_card(capability, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: divmod(capability, 10))
    monkeypatch.setattr(search, "_tile", lambda _, both, choose=search._tile: choose(torch.device("cuda"), both))
    monkeypatch.setattr(search, "_LEAST_BLOCK", 256)
    names = set()
    for launch in every_launch():
        name = launch.kernel.fn.__name__
        names.add(name)
        compiled = compile_for(launch, capability, tmp_path)
        print(f"sm_{capability} {name}: {compiled.registers} registers, {compiled.shared_bytes} bytes shared")
        assert compiled.shared_bytes <= SHARED_KIB[capability] * 1024, name
        assert compiled.spilled_bytes == 0, name
        if name == "compare_blocks":
            assert ".f32.f16.f16" in compiled.ptx  # tensor cores, summing in float32
            assert "cp.async" in compiled.ptx  # loads overlap the products
        else:
            assert "fma." not in compiled.ptx, name
    assert len(names) == 9


@pytest.mark.slow
def test_the_search_has_no_tensor_cores_on_a_t4(tmp_path, monkeypatch):
    """This is why `lack_of_tensor_cores` keeps the kernels from such a card. If it fails, they may serve there."""
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    launch = next(launch for launch in every_launch() if launch.kernel.fn.__name__ == "compare_blocks")
    assert "mma." not in compile_for(launch, 75, tmp_path).ptx

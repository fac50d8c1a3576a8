"""What `ward` accepts, what it refuses, and its memory."""

import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from cluster.ward.test_ward_cases import assert_is_scipys, normal
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.metrics import adjusted_rand_score

from lc_ray.cluster.ward import check_fits, inputs, memory, memory_needed, ward
from lc_ray.errors import InputError

# Whole numbers that every type below holds exactly.
X = np.random.default_rng(0).integers(0, 128, (25, 6))
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="limits are read on Linux")


def python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    "x",
    [
        *(X.astype(kind) for kind in ("f2", "f4", "f8", "g", ">f4", "u1", "i2", "u4", "i8")),
        *(torch.tensor(X).to(kind) for kind in (torch.bfloat16, torch.float16, torch.int8, torch.int64)),
        torch.tensor(X, dtype=torch.float32, requires_grad=True),
        torch.tensor(X.T.copy(), dtype=torch.float32).T,
        np.asfortranarray(X, float),
        X[::-1].astype(float)[::-1],
        X.tolist(),
    ],
    ids=lambda x: f"{type(x).__name__}-{getattr(x, 'dtype', '')}",
)
def test_any_real_matrix(x):
    assert_is_scipys(X, ward(x))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_a_read_only_file_is_used_in_place(tmp_path, dtype):
    np.save(tmp_path / "x.npy", X.astype(dtype))
    x = np.load(tmp_path / "x.npy", mmap_mode="r")
    assert inputs.to_device(inputs.as_matrix(x), torch.device("cpu")).data_ptr() == x.ctypes.data
    assert_is_scipys(X, ward(x))


@pytest.mark.parametrize("scale", [1, 1e300])
def test_the_vectors_are_left_alone(scale):
    x = normal(0, 30, 4) * scale
    ward(x)
    np.testing.assert_array_equal(x, normal(0, 30, 4) * scale)


def test_the_smallest_inputs():
    assert ward([[1, 2]]).shape == (0, 4)
    assert ward([[0, 0], [3, 4]]).tolist() == [[0, 1, 5, 2]]
    assert ward(np.zeros((3, 2))).tolist() == [[0, 1, 0, 2], [2, 3, 0, 3]]


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("dtype", ["f2", "f8"])
def test_a_value_that_is_not_finite_is_located(value, dtype):
    x = X.astype(dtype)
    x[[17, 20], 3] = value
    with pytest.raises(InputError, match=f"row 17 holds {value} in column 3 .2 of 25 rows"):
        ward(x)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([1, 2, 3, 4], "reshape"),
        ([1, -2, 3], "reshape"),
        (np.ones(190), "condensed distances of 20 points.*pass the vectors"),
        (torch.ones(6), "condensed distances of 4 points"),
        ([], "shape"),
        (np.zeros((0, 3)), r"\(0, 3\)"),
        (np.zeros((3, 0)), r"\(3, 0\)"),
        (np.zeros((2, 2, 2)), "shape"),
        ([[1, 2], [3]], "one length"),
        ([["a"], ["b"]], "real numbers"),
        (None, "real numbers"),
        (torch.ones(2, 2, dtype=torch.complex64), "real numbers"),
        (scipy.sparse.eye(3), "toarray"),
        (torch.eye(3).to_sparse(), "dense"),
        (np.ma.masked_equal(np.eye(3), 1), "masked"),
        ([[-1.5e308], [1.5e308]], "overflow"),
    ],
)
def test_bad_vectors(x, message):
    with pytest.raises(InputError, match=message):
        ward(x)


@pytest.mark.parametrize("device", ["abacus", "meta", "cuda:99"])
def test_bad_devices(device):
    with pytest.raises(InputError, match="device"):
        ward(X, device=device)


def test_a_job_that_cannot_fit_is_refused_before_it_is_read():
    x = np.broadcast_to(np.float32(1), (2 * 10**9, 768))
    with pytest.raises(
        InputError, match=r"2,000,000,000 vectors.*needs about [\d,.]+ GiB.*--approximate.*exact=False.*kmeans"
    ):
        ward(x, device="cpu")


def test_estimates_for_the_sizes_we_name():
    assert memory_needed(200_000, 768, "cpu", 4) < 2 * 2**30
    assert memory_needed(5_000_000, 768, "cuda", 2) < 40 * 2**30


def test_loaded_vectors_are_not_counted_twice(monkeypatch):
    free = memory_needed(10**5, 768, "cpu", 4) - 1
    monkeypatch.setattr(memory, "_headroom", lambda device: [(free, "in RAM")])
    check_fits(10**5, 768, "cpu", 4, loaded=True)
    with pytest.raises(InputError, match="float16"):
        check_fits(10**5, 768, "cpu", 4)


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/pod/app",
            {
                "pod/app/memory.max": "max",
                "pod/memory.max": "1000",
                "pod/memory.current": "900",
                "pod/memory.stat": "anon 700\nactive_file 50\ninactive_file 150",
            },
        ),
        (
            "5:cpu,cpuacct:/docker/a\n4:memory:/docker/a",
            {
                "memory/memory.limit_in_bytes": "1000",
                "memory/memory.usage_in_bytes": "900",
                "memory/memory.stat": "total_inactive_file 200",
            },
        ),
    ],
    ids=["v2", "v1"],
)
def test_a_containers_limit(tmp_path, membership, files):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert list(memory.cgroup_headroom(tmp_path / "membership", tmp_path)) == [300]


@linux_only
@pytest.mark.slow
def test_a_job_runs_within_its_estimate_and_a_larger_one_is_refused():
    # All the pairwise distances of these 70,000 points would take 18 GiB.
    output = python("""
import resource, sys, numpy as np, psutil, torch
from lc_ray.cluster.ward import check_fits, memory_needed, ward
torch.set_num_threads(1)
x = np.random.default_rng(0).standard_normal((70_000, 8), np.float32)
ward(x[:1000], device="cpu")
assert memory_needed(*x.shape, "cpu", 4) < 2**30
limit = psutil.Process().memory_info().vms + memory_needed(*x.shape, "cpu", 4) + 2**22
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
print(len(ward(x, device="cpu")), {"ray", "dask", "scipy.cluster"} & set(sys.modules))
try:
    check_fits(100_000, 768, "cpu", 4)
except ValueError as error:
    print(error)
""")
    assert output.startswith("69999 set()")
    assert "ulimit -v" in output


@pytest.mark.slow
def test_the_command_gives_scipys_tree_where_llvmlite_cannot_be_imported(tmp_path):
    """This is the path of Apple and ARM machines, on enough vectors to take several blocks."""
    blocker = tmp_path / "arm" / "llvmlite.py"
    blocker.parent.mkdir()
    asked = tmp_path / "asked"
    blocker.write_text(f"open({str(asked)!r}, 'w').close()\nraise ModuleNotFoundError('no llvmlite on ARM')")
    x = (normal(0, 450, 96).repeat(10, 0) + normal(1, 4500, 96)).astype(np.float32)
    x = np.random.default_rng(2).permutation(x)
    np.save(tmp_path / "x.npy", x)

    flags = ["-k", "90", "--device", "cpu", "--json", "-o", tmp_path / "out"]
    command = [sys.executable, "-m", "lc_ray", "cluster", tmp_path / "x.npy", *flags]
    path = os.pathsep.join(filter(None, [str(blocker.parent), os.environ.get("PYTHONPATH")]))
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert asked.exists()
    assert_is_scipys(x, pd.read_parquet(json.loads(done.stdout)["tree"]).to_numpy())
    concepts = pd.read_parquet(tmp_path / "out" / "concepts.parquet")["concept"]
    assert adjusted_rand_score(concepts, fcluster(linkage(x, "ward"), 90, "maxclust")) == 1

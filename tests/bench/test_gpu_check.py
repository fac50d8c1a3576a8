"""`make gpu-check`, rehearsed on the simulated GPU of a machine that has few libraries and no network."""

import json
import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from scipy.cluster.hierarchy import linkage

from lc_ray.bench.gpu import ward
from lc_ray.bench.gpu.inputs import Inputs

ROOT = Path(__file__).parents[2]
BARE = ["torch", "triton", "transformers", "pyarrow", "scikit-learn"]
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Triton, and parts that are forked")

# Run in place of `python -m MODULE ARGUMENTS`.
BARE_PYTHON = """
import runpy, socket, sys
from importlib.util import find_spec
assert not any(map(find_spec, ['ray', 'dask', 'pydantic', 'nltk', 'psutil', 'xxhash', 'llvmlite', 'pandas']))
socket.socket.connect = socket.getaddrinfo = None
import simulated_cuda
from lc_ray.cluster.ward.gpu import launching
launching.ROWS = 256
del sys.argv[:2]
{planted}
with simulated_cuda.simulate():
    runpy.run_module(sys.argv[0], run_name="__main__")
"""


def required_by(names):
    """Name these distributions and all that they need, without extras."""
    found = set()
    waiting = list(names)
    while waiting:
        name = canonicalize_name(waiting.pop())
        if name not in found:
            found.add(name)
            needs = map(Requirement, metadata.requires(name) or [])
            waiting += [need.name for need in needs if not need.marker or need.marker.evaluate({"extra": ""})]
    return found


def link_bare_libraries(folder):
    """Fill a folder with links to the bare machine's libraries, to stand in for site-packages."""
    folder.mkdir()
    for name in required_by(BARE) - {"pydantic"}:  # only recent versions of their needs bring it
        distribution = metadata.distribution(name)
        for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (folder / top).exists():
                (folder / top).symlink_to(distribution.locate_file(top))
    return folder


def gpu_check(tmp_path, arguments, planted=""):
    """Run the make target in a folder without .venv, and return its exit status, its output and its results."""
    script = tmp_path / "bare.py"
    script.write_text(BARE_PYTHON.format(planted=planted))
    path = os.pathsep.join(map(str, [ROOT, ROOT / "tests", link_bare_libraries(tmp_path / "libraries")]))
    done = subprocess.run(
        ["make", "-f", ROOT / "Makefile", "gpu-check", f"PYTHON={sys.executable} -S {script}", f"ARGS={arguments}"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": path, "HF_HOME": str(tmp_path / "no-models")},
        capture_output=True,
        text=True,
    )
    results = tmp_path / "gpu-check.json"
    assert results.exists(), done.stdout + done.stderr
    return done.returncode, done.stdout, json.loads(results.read_text())


@pytest.mark.slow
def test_every_part_passes_on_a_bare_machine(tmp_path):
    code, output, results = gpu_check(tmp_path, "--quick")
    assert code == 0, output
    assert list(results["parts"]) == ["kmeans", "extraction", "labelling", "ward"]
    assert all(part["checks"] and part["timings"] for part in results["parts"].values())
    assert results["machine"]["gpu"] == "Simulated CUDA device"
    assert str(tmp_path) not in json.dumps(results)


@pytest.mark.slow
def test_a_part_that_is_wrong_crashes_or_hangs_stops_no_other(tmp_path):
    planted = """
import os, time, types
def part(name, check):
    sys.modules["lc_ray.bench.gpu." + name] = types.SimpleNamespace(check=check, measure=lambda _: [{"seconds": 1}])
def wrong(inputs):
    yield {"check": "the first"}
    raise AssertionError("The second is off.")
part("kmeans", wrong)
part("extraction", lambda _: os._exit(9))
part("labelling", lambda _: time.sleep(1000))
part("ward", lambda _: [{"check": "fine"}])
"""
    code, _, results = gpu_check(tmp_path, "--minutes 0.6", planted)
    wrong, crashed, hung, fine = results["parts"].values()
    assert code != 0
    assert (wrong["status"], wrong["checks"]) == ("failed: The second is off.", [{"check": "the first"}])
    assert "timings" not in wrong
    assert crashed["status"] == "failed: its process ended with status 9"
    assert hung["status"].startswith("stopped after")
    assert (fine["status"], fine["timings"]) == ("passed", [{"seconds": 1}])


def test_without_a_gpu_it_says_so(tmp_path):
    command = [sys.executable, "-m", "lc_ray.bench.gpu", "-o", tmp_path / "results.json"]
    done = subprocess.run(command, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, capture_output=True, text=True)
    assert done.returncode == 2
    assert "sees no CUDA GPU" in done.stderr


def test_the_audit_accepts_scipys_tree_and_rejects_others():
    x = np.random.default_rng(0).standard_normal((200, 5))
    assert ward._audit(x, linkage(x, "ward"), "cpu") < 1e-12
    # Any tree's costs add up to the squared error, so only the test of nearer vectors can reject this one.
    other = linkage(x * [1, 1, 1, 1, 2], "ward")
    members = [[row] for row in range(len(x))]
    for merge in other:
        left, right = members[int(merge[0])], members[int(merge[1])]
        gap = np.linalg.norm(x[left].mean(0) - x[right].mean(0))
        merge[2] = gap * np.sqrt(2 / (1 / len(left) + 1 / len(right)))
        members.append(left + right)
    for wrong in (other, linkage(x * 0.999, "ward")):
        with pytest.raises(AssertionError, match="fails its audit"):
            ward._audit(x, wrong, "cpu")


def test_a_size_that_does_not_fit_is_reported_and_not_run(simulated):
    simulated.memory.size = 2**30
    [row] = ward.measure(Inputs(sizes=(5_000_000,)))
    assert "is free on cuda" in row["not run"]

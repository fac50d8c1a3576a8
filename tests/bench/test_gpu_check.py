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

from lc_ray.bcn.classifier.passes import Passes
from lc_ray.bench.gpu import approximate, average, classifier, decoder, large_ward, runner, ward
from lc_ray.bench.gpu.inputs import Inputs
from lc_ray.encode.transfers import CudaTransfers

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
    assert list(results["parts"]) == list(runner.PARTS)
    assert all(part["checks"] and part["timings"] for part in results["parts"].values())
    assert "not run" not in json.dumps(results)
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
from lc_ray.bench.gpu import runner
runner.PARTS.update(labelling=5, ward=20)
part("kmeans", wrong)
part("extraction", lambda _: os._exit(9))
part("labelling", lambda _: time.sleep(1000))
part("ward", lambda _: [{"check": "fine"}])
"""
    code, _, results = gpu_check(tmp_path, "--minutes 0.45 --parts kmeans extraction labelling ward", planted)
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
    assert ward.audit(x, linkage(x, "ward"), "cpu") < 1e-12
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
            ward.audit(x, wrong, "cpu")


def test_a_size_that_does_not_fit_is_reported_and_not_run(simulated):
    simulated.memory.size = 2**30
    [row] = large_ward.measure(Inputs(sizes=(5_000_000,)))
    assert "is free on cuda" in row["not run"]


@pytest.mark.slow
def test_a_check_that_is_killed_leaves_its_rows_so_far(tmp_path):
    planted = """
import json, os, pathlib, signal, time, types
def killing_the_check(inputs):
    yield {"check": "the first"}
    while "the first" not in pathlib.Path("gpu-check.json").read_text():
        time.sleep(0.05)
    os.kill(os.getppid(), signal.SIGKILL)
    os._exit(0)
sys.modules["lc_ray.bench.gpu.ward"] = types.SimpleNamespace(check=killing_the_check)
"""
    _, _, results = gpu_check(tmp_path, "--parts ward kmeans", planted)
    assert results["parts"]["ward"] == {"status": "unfinished", "checks": [{"check": "the first"}]}
    assert results["parts"]["kmeans"] == {"status": "not run"}


def test_the_first_parts_get_their_time_and_a_part_that_hangs_leaves_the_others_theirs():
    parts = list(runner.PARTS)
    own, *later = runner.PARTS.values()
    assert own + sum(later) <= 9.5 * 60
    assert runner.time_limit(parts, 120) == own
    assert runner.time_limit(parts, 10) == 10
    assert runner.time_limit(parts, 3600) == 3600 - sum(later)
    assert runner.time_limit(parts[-1:], 3600) == 3600


def test_the_audit_of_average_linkage_accepts_scipys_tree_and_rejects_others():
    x = np.random.default_rng(0).standard_normal((200, 5))
    assert average.audit(x, linkage(x, "average", "cosine"), "cpu") < 1e-12
    for wrong in (linkage(x, "weighted", "cosine"), linkage(x * [1, 1, 1, 1, 1.01], "average", "cosine")):
        with pytest.raises(AssertionError, match="fails its audit"):
            average.audit(x, wrong, "cpu")


def test_an_approximate_tree_must_have_true_heights_and_tight_clusters():
    x = Inputs("cpu", quick=True).some_vectors(400).astype(np.float64)
    exact = linkage(x, "ward")
    assert approximate.worst_height(x, exact) < 1e-12
    assert approximate.worst_height(x, linkage(x * 1.001, "ward")) > 1e-3
    assert approximate.extra_errors(x, exact, exact, "cpu") == {200: 0, 20: 0, 4: 0}
    with pytest.raises(AssertionError, match="above the exact tree's"):
        approximate.extra_errors(x, linkage(x[:, :2], "ward"), exact, "cpu")


@pytest.mark.slow
def test_the_classifiers_check_notices_a_shard_that_the_fit_left_out(cuda, monkeypatch):
    blocks = Passes._training_blocks
    monkeypatch.setattr(Passes, "_training_blocks", lambda *arguments: list(blocks(*arguments))[1:])
    with pytest.raises(AssertionError, match="above scikit-learn's"):
        list(classifier.check(Inputs(quick=True)))


@pytest.mark.slow
def test_the_decoders_check_notices_a_fault_that_only_bfloat16_has(cuda, monkeypatch):
    queue = CudaTransfers.queue

    def scaling_16_bits(self, vectors, *others):
        return queue(self, vectors * 1.1 if vectors.itemsize == 2 else vectors, *others)

    monkeypatch.setattr(CudaTransfers, "queue", scaling_16_bits)
    with pytest.raises(AssertionError, match=r"bfloat16 vectors.*the worst error is"):
        list(decoder.check(Inputs(quick=True)))


@pytest.mark.slow
def test_a_t4_is_checked_on_the_paths_that_it_takes(simulated, monkeypatch):
    simulated.capability = (7, 5)
    monkeypatch.setattr("torch.cuda.is_bf16_supported", lambda **_: False)
    with pytest.warns(UserWarning, match="tensor cores"):
        assert len(list(ward.check(Inputs(quick=True)))) == 5
    assert "no bfloat16" in list(decoder.check(Inputs(quick=True)))[-1]["not run"]

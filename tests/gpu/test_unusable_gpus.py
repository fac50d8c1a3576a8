"""GPUs that torch counts and can't use. Every place that chooses a device must refuse them, and say why."""

import re
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers

import lc_ray
from lc_ray import devices, engine
from lc_ray.doctor.examining import examine
from lc_ray.doctor.settings import DoctorSettings
from lc_ray.encode.encoder import Encoder
from lc_ray.encode.model import ModelSource, find
from lc_ray.encode.reading import Reading
from lc_ray.engine.actors import on_device
from lc_ray.errors import FaultError, InputError

# What torch's build for CUDA 13.0 holds.
KERNELS = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]
TOO_OLD = "The NVIDIA driver on your system is too old (found version 12020). Please update your GPU driver."
NO_SETUP = SimpleNamespace(apply=lambda: None)
POINTS = np.arange(8.0).reshape(4, 2)


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Give a function that makes torch and Linux answer as they do on a machine with these GPUs."""

    def make(*cards, driver="580.82.07", cuda="13.0", fails=None, counted=True, kernels=KERNELS):
        def init():
            if fails:
                raise RuntimeError(fails)

        def properties(number):
            init()
            return SimpleNamespace(name=cards[number][0], total_memory=2**34)

        for number in range(len(cards)):
            (tmp_path / f"nvidia{number}").touch()
        (tmp_path / "version").write_text(f"NVRM version: NVIDIA UNIX x86_64 Kernel Module  {driver}  Tue Jun 25\n")
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(devices, "_DEVICE_FILES", tmp_path)
        monkeypatch.setattr(devices, "_DRIVER_VERSION", tmp_path / "version")
        monkeypatch.setattr(torch.version, "cuda", cuda)

        def card(device):
            return cards[int(str(device).removeprefix("cuda:"))]

        monkeypatch.setattr(torch.cuda, "init", init)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(cards and cuda and not fails))
        monkeypatch.setattr(torch.cuda, "is_initialized", torch.cuda.is_available)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(cards) if counted and cuda else 0)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: kernels)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: card(device)[0])
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: card(device)[1])
        monkeypatch.setattr(torch.cuda, "get_device_properties", properties)

    return make


H100 = ("NVIDIA H100", (9, 0))
V100 = ("Tesla V100", (7, 0))
FAULTS = {
    "old driver": ((H100,), {"driver": "535.104.05", "fails": TOO_OLD}, r"driver is 535\.104\.05.* needs 580 or later"),
    "old card": ((V100,), {}, r"Tesla V100, has compute capability 7\.0.* only for 7\.5, 8\.0.* an older CUDA"),
    "broken driver": ((H100,), {"fails": "Error 803: mismatch", "counted": False}, "Error 803.* driver 580 or later"),
}


def start(*arguments, **options):
    with engine.start(*arguments, **options):
        pytest.fail("The engine started.")


def work_on_a_worker():
    with on_device(NO_SETUP, "cuda", torch.get_num_threads()):
        pytest.fail("The work began.")


CHOOSERS = {
    "auto": lambda: start("auto", None, None, "auto"),
    "cuda": lambda: start("local", None, None, "cuda"),
    "Ray on this machine": lambda: start("ray", None, None, "auto"),
    "a worker of Ray": work_on_a_worker,
    "ward": lambda: lc_ray.ward(POINTS),
    "approximate ward": lambda: lc_ray.ward(POINTS, exact=False, device="cuda"),
    "k-means": lambda: lc_ray.kmeans(POINTS, 2),
    "the estimator": lambda: lc_ray.AgglomerativeClustering().fit(POINTS),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("chooser", CHOOSERS)
def test_an_unusable_gpu_is_refused_with_its_cause(machine, monkeypatch, fault, chooser):
    cards, state, cause = FAULTS[fault]
    machine(*cards, **state)
    monkeypatch.setattr(engine, "_is_connected", lambda: False)  # other tests of this process may share a Ray
    with pytest.raises(InputError, match=f"{cause}.*(--device cpu|device='cpu')"):
        CHOOSERS[chooser]()


@pytest.mark.parametrize("fault", FAULTS)
def test_the_doctor_gives_the_cause_and_the_cpu_still_works(machine, fault):
    cards, state, cause = FAULTS[fault]
    machine(*cards, **state)
    (problem,) = examine([], None, DoctorSettings())["problems"]
    assert re.search(f"^this machine: .*{cause}", problem)
    assert len(lc_ray.ward(POINTS, device="cpu")) == 3


def test_a_run_names_the_driver_and_not_the_model(machine, discover, corpus):
    machine(H100, driver="535.104.05", fails=TOO_OLD)
    with pytest.raises(InputError, match=r"^The NVIDIA driver is 535"):
        discover(corpus, layers=[1], k=3)


@pytest.mark.parametrize(
    ("capability", "kernels", "runs"),
    [
        ((7, 5), KERNELS, True),
        ((8, 9), KERNELS, True),
        ((12, 1), KERNELS, True),
        ((9, 0), ["sm_90a"], True),
        ((13, 0), [*KERNELS, "compute_120"], True),
        ((9, 4), ["gfx942"], True),
        ((13, 0), KERNELS, False),
        ((8, 0), ["sm_86", "compute_86"], False),
    ],
)
def test_a_card_needs_code_of_its_generation_or_earlier_ptx(machine, capability, kernels, runs):
    machine(("A card", capability), kernels=kernels)
    assert (devices.gpu_problem() is None) == runs


def test_an_old_second_card_matters_only_to_a_job_that_would_use_it(machine, monkeypatch):
    machine(H100, V100)
    monkeypatch.setattr(engine, "_is_connected", lambda: False)
    with engine.start("auto", None, 1, "auto") as started:
        assert started.device == "cuda"
    with pytest.raises(InputError, match=r"GPU 1, Tesla V100.*CUDA_VISIBLE_DEVICES"):
        start("auto", None, None, "auto")
    with pytest.raises(InputError, match="GPU 1, Tesla V100"):
        start("local", None, None, "auto", per_model=2)


def test_a_torch_without_cuda_takes_the_cpu_and_says_so(machine):
    machine(H100, cuda=None)
    with pytest.warns(UserWarning, match="built without CUDA.*the CPU computes"):
        assert devices.local_device("auto") == "cpu"
    with pytest.raises(InputError, match="built without CUDA"):
        devices.local_device("cuda")


@pytest.mark.parametrize("visible", ["", "-1", "NoDevFiles"])
def test_a_gpu_that_the_user_has_hidden_is_no_problem(machine, monkeypatch, visible):
    machine(H100, fails="No CUDA GPUs are available", counted=False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    with warnings.catch_warnings(action="error"):
        assert devices.local_device("auto") == "cpu"


@pytest.mark.parametrize("step", ["to", "forward"])
def test_a_gpu_that_fails_under_a_model_is_blamed_itself(model_dir, monkeypatch, step):
    def busy(*_, **__):
        raise torch.AcceleratorError("CUDA error: CUDA-capable device(s) is/are busy or unavailable\nCompile with")

    source = ModelSource(find(model_dir))
    monkeypatch.setattr(transformers.BertModel, step, busy)
    with pytest.raises(FaultError, match=r"The GPU of .* busy or unavailable. See in `nvidia-smi`"):
        Encoder(source, "float32", "cpu", Reading())


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_worker_without_the_gpu_that_ray_counts_does_not_blame_the_model(model_dir):
    source = ModelSource(find(model_dir))
    with pytest.raises(InputError, match=r"^Ray counts a GPU"), on_device(NO_SETUP, "cuda", torch.get_num_threads()):
        source.model(torch.float32, "cuda")

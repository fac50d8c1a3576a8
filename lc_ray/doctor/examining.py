"""`lc-ray doctor`: what each node has, where the nodes differ, and whether they can work together."""

import os
import socket
import uuid
from collections.abc import Sequence
from functools import partial
from importlib import resources
from pathlib import Path
from typing import Any

import psutil
import xxhash

from lc_ray import engine
from lc_ray.devices import gpu_problem, lack_of_tensor_cores
from lc_ray.doctor.settings import DoctorSettings
from lc_ray.doctor.trial import try_together
from lc_ray.engine.connect import connected
from lc_ray.errors import InputError
from lc_ray.progress import Reporter
from lc_ray.run.manifest import library_versions
from lc_ray.store.folder import TEMPORARY, Folder
from lc_ray.urls import is_url, locate, reaching

_OPTIONAL = ("faiss-cpu", "faiss-gpu", "cuml-cu13", "peft", "s3fs", "gcsfs")
_OK = "ok"


def examine(places: Sequence[str], output: str | None, settings: DoctorSettings) -> dict[str, Any]:
    """Describe this machine and every node of the cluster, try their devices together, and list the problems found.

    Each node tries to read `places`, and to write to `output`.
    """
    places = [_absolute(place) for place in places]
    output = _absolute(output) if output else None
    look = partial(_look, places, output)
    nodes: list[dict[str, Any]] = [{"node": "this machine"} | look()]
    summary: dict[str, Any] = {"nodes": nodes, "trial": None, "problems": [], "notes": []}
    address = settings.address or ("auto" if engine.inside_ray_job() else None)
    # A run on several GPUs of one machine would start Ray too.
    several_gpus = settings.device != "cpu" and len(nodes[0]["gpus"]) > 1 and not nodes[0]["gpu_problem"]
    if address or settings.workers or several_gpus:
        with connected(address):
            from lc_ray.engine.survey import survey

            # The trial goes first, since it may make an autoscaler add nodes.
            summary |= _trial(settings)
            if address:
                nodes += survey(look, [str(_existing(output))] if output and not is_url(output) else [])
    problems = [f"{node['node']}: {problem}" for node in nodes for problem in _problems(node)]
    problems += _differences([node for node in nodes if "error" not in node])
    notes = [f"{node['node']}: {note}" for node in nodes for note in node.get("gpu_notes", [])]
    return summary | {"problems": problems + summary["problems"], "notes": notes + summary["notes"]}


def _trial(settings: DoctorSettings) -> dict[str, Any]:
    """Run the trial on the cluster. Return its figures, or the problem or note that says why there are none."""
    from lc_ray.engine.survey import is_in_use, whole_cluster

    device, workers = whole_cluster(settings.device)
    up_before = workers
    if settings.workers:
        device = settings.device
        workers = settings.workers
    elif not workers:
        return {"notes": ["No such worker is up, so none was tried. With --workers 2, an autoscaler starts two."]}
    elif is_in_use(device):
        return {"notes": ["Other work holds some devices, so none was tried. With --workers N, this waits for N."]}
    try:
        with engine.start("ray", None, workers, device, say=Reporter().say) as started:
            trial = started.train(try_together, lambda _: None, everyone=True)
    except Exception as error:  # Whatever fails here would fail a job, and the nodes' tables may tell why.
        return {"problems": [f"The trial on {workers} worker(s) failed. {error}"]}
    # The trial starts again without a node that is lost, as a job would, and so its success hides the loss.
    lost = up_before - whole_cluster(settings.device)[1]
    problems = [f"{lost} of {up_before} worker(s) were lost with their nodes during the trial."] if lost > 0 else []
    return {"trial": trial, "problems": problems}


def _absolute(place: str) -> str:
    return place if is_url(place) else locate(place)[1]


def _differences(nodes: list[dict[str, Any]]) -> list[str]:
    """List the libraries and data in which the nodes differ."""
    problems = []
    for library in dict.fromkeys(library for node in nodes for library in node["versions"]):
        # Builds of one release for a CPU and for CUDA work together, so what follows a + doesn't count.
        by_node = {node["node"]: node["versions"].get(library, "none").partition("+")[0] for node in nodes}
        versions = set(by_node.values())
        if library in (*_OPTIONAL, "triton"):  # only some nodes need these
            versions.discard("none")
        if len(versions) > 1:
            listed = ", ".join(f"{version} on {node}" for node, version in by_node.items())
            problems.append(f"{library} differs: {listed}")
    if len({tuple(node["nltk_missing"]) for node in nodes}) > 1:
        problems.append("Only some nodes have NLTK's data. Run `lc-ray setup` on each, or in their image.")
    return problems


def _problems(node: dict[str, Any]) -> list[str]:
    """List what is wrong with one node by itself."""
    if "error" in node:
        return [node["error"]]
    found = [outcome for outcome in node["storage"].values() if outcome != _OK]
    if node["gpu_problem"]:
        found.append(node["gpu_problem"])
    elif node.get("ray_gpus", 0) > len(node["gpus"]):
        found.append(
            f"Ray counts {node['ray_gpus']} GPU(s), and torch sees {len(node['gpus'])}. Check the driver and image."
        )
    return found


def _look(places: Sequence[str], output: str | None) -> dict[str, Any]:
    """Describe the node that this runs on."""
    import torch
    from huggingface_hub import get_token

    from lc_ray.cluster.backends import BACKENDS, is_installed
    from lc_ray.tags.nltk_tags import missing

    problem = gpu_problem()
    # With an old driver, torch counts GPUs that it can't describe.
    described = torch.cuda.device_count() if torch.cuda.is_initialized() else 0
    gpus = [torch.cuda.get_device_properties(i) for i in range(described)]
    storage = {place: _try(_read, place) for place in places}
    if output:
        storage[output] = _try(_write, output)
    return {
        "host": socket.gethostname(),
        "cpus": os.cpu_count(),
        "memory": psutil.virtual_memory().total,
        "gpus": [f"{gpu.name}, {gpu.total_memory / 2**30:.0f} GiB" for gpu in gpus],
        "gpu_problem": problem,
        "gpu_notes": sorted(filter(None, {lack_of_tensor_cores(f"cuda:{number}") for number in range(described)})),
        "backends": [name for name in BACKENDS[1:] if is_installed(name)],
        "nltk_missing": missing(),
        "hugging_face_token": bool(get_token()),
        "storage": storage,
        "versions": library_versions(*_OPTIONAL) | {"lc-ray's code": _code_hash()},
    }


def _try(attempt: Any, place: str) -> str:
    """Return "ok", or the reason why the attempt failed."""
    try:
        attempt(place)
    except FileNotFoundError:
        return f"{place} doesn't exist."
    except (OSError, InputError) as error:
        return str(error)
    return _OK


def _read(place: str) -> None:
    fs, path = locate(place)
    with reaching(place):
        if fs.info(path)["type"] == "file":
            fs.cat_file(path, 0, 1)
        else:
            fs.ls(path)


def _existing(path: str) -> Path:
    """Return the nearest folder that exists, at or above `path`, so that a check makes no folder."""
    return next(folder for folder in (Path(path), *Path(path).parents) if folder.exists())


def _write(place: str) -> None:
    folder = Folder(place if is_url(place) else _existing(place))
    name = TEMPORARY + uuid.uuid4().hex
    folder.put(name, b"{}")
    folder.get_json(name)
    folder.remove(name)


def _code_hash() -> str:
    """Hash lc-ray's source, which tells two copies apart even if they have the same version."""
    files = sorted(Path(str(resources.files("lc_ray"))).rglob("*.py"))
    return xxhash.xxh3_64_hexdigest(b"".join(path.read_bytes() for path in files))[:8]

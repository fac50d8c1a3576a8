"""`lc-ray doctor`: what each node has, and where the nodes differ."""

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
from lc_ray.errors import InputError
from lc_ray.run.manifest import library_versions
from lc_ray.store.folder import TEMPORARY, Folder
from lc_ray.urls import is_url, locate, reaching

_OPTIONAL = ("faiss-cpu", "faiss-gpu", "cuml-cu13", "peft", "s3fs", "gcsfs")
_OK = "ok"


def examine(places: Sequence[str], output: str | None, address: str | None) -> dict[str, Any]:
    """`places` are to be read, and `output` written to."""
    places = [place if is_url(place) else locate(place)[1] for place in places]
    output = output and (output if is_url(output) else locate(output)[1])
    look = partial(_look, places, output)
    nodes: list[dict[str, Any]] = [{"node": "this machine"} | look()]
    if address or engine.inside_ray_job():
        from lc_ray.engine.survey import survey

        nodes += survey(address or "auto", look, [str(_existing(output))] if output and not is_url(output) else [])
    problems = [f"{node['node']}: {problem}" for node in nodes for problem in _problems(node)]
    answered = [node for node in nodes if "error" not in node]
    for name in dict.fromkeys(name for node in answered for name in node["versions"]):
        # Builds of one release for a CPU and for CUDA work together, and only GPU nodes need the GPU libraries.
        found = {node["node"]: node["versions"].get(name, "none").partition("+")[0] for node in answered}
        if len(set(found.values()) - ({"none"} if name in (*_OPTIONAL, "triton") else set())) > 1:
            problems.append(f"{name} differs: " + ", ".join(f"{version} on {node}" for node, version in found.items()))
    if len({tuple(node["nltk_missing"]) for node in answered}) > 1:
        problems.append("Only some nodes have NLTK's data. Run `lc-ray setup` on each, or in their image.")
    idle = len(nodes) > 1 and not any(node.get("ray_cpus") for node in nodes)
    notes = ["No worker is up, so only the head was checked. Run this again during a job."] if idle else []
    return {"nodes": nodes, "problems": problems, "notes": notes}


def _problems(node: dict[str, Any]) -> list[str]:
    if "error" in node:
        return [node["error"]]
    found = [outcome for outcome in node["storage"].values() if outcome != _OK]
    if node.get("ray_gpus", 0) > len(node["gpus"]):
        found.append(
            f"Ray counts {node['ray_gpus']} GPU(s), and torch sees {len(node['gpus'])}. Check the driver and image."
        )
    return found


def _look(places: Sequence[str], output: str | None) -> dict[str, Any]:
    import torch
    from huggingface_hub import get_token

    from lc_ray.cluster.backends import BACKENDS, is_installed
    from lc_ray.tags.nltk_tags import missing

    gpus = [torch.cuda.get_device_properties(i) for i in range(torch.cuda.device_count())]
    storage = {place: _try(_read, place) for place in places} | ({output: _try(_write, output)} if output else {})
    return {
        "host": socket.gethostname(),
        "cpus": os.cpu_count(),
        "memory": psutil.virtual_memory().total,
        "gpus": [f"{gpu.name}, {gpu.total_memory / 2**30:.0f} GiB" for gpu in gpus],
        "backends": [name for name in BACKENDS[1:] if is_installed(name)],
        "nltk_missing": missing(),
        "hugging_face_token": bool(get_token()),
        "storage": storage,
        "versions": library_versions(*_OPTIONAL) | {"lc-ray's code": _code_hash()},
    }


def _try(attempt: Any, place: str) -> str:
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
        fs.cat_file(path, 0, 1) if fs.info(path)["type"] == "file" else fs.ls(path)


def _existing(path: str) -> Path:
    """No folder is made: the nearest that there is stands in for it."""
    return next(folder for folder in (Path(path), *Path(path).parents) if folder.exists())


def _write(place: str) -> None:
    folder, name = Folder(place if is_url(place) else _existing(place)), TEMPORARY + uuid.uuid4().hex
    folder.put(name, b"{}")
    folder.get_json(name)
    folder.remove(name)


def _code_hash() -> str:
    files = sorted(Path(str(resources.files("lc_ray"))).rglob("*.py"))
    return xxhash.xxh3_64_hexdigest(b"".join(path.read_bytes() for path in files))[:8]

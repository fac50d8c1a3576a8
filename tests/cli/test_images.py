"""What the Docker images install, and how `make check-images` tells a wrong image from a registry that is away."""

import importlib.util
import os
import socket
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
DOCKERFILE = (ROOT / "docker/Dockerfile").read_text()

_spec = importlib.util.spec_from_file_location("check_images", ROOT / "docker/check.py")
check = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(check)
PINS = check.read_pins((ROOT / "docker/constraints.txt").read_text())


def extras_of(target):
    (package,) = (text for text in check.read_image(DOCKERFILE, target).requirements() if text.startswith("/"))
    return Requirement(Path(package).name).extras


@pytest.mark.parametrize(("target", "left_out"), [("cpu", "cuda"), ("cuda", "faiss")])
def test_each_image_has_every_extra_that_suits_its_device(target, left_out):
    assert extras_of(target) == PROJECT["optional-dependencies"].keys() - {"dev", left_out}


def test_each_requirement_has_a_pin_in_its_range():
    extras = [PROJECT["optional-dependencies"][extra] for extra in extras_of("cpu") | extras_of("cuda")]
    for need in (Requirement(text) for texts in (PROJECT["dependencies"], *extras) for text in texts):
        assert PINS[canonicalize_name(need.name)] in need.specifier, need


def test_a_target_is_read_with_its_base_and_without_the_other():
    text = """# RUN pip install nothing
FROM python:3.12.1-slim AS base
ENV PIP_CONSTRAINT=/app/pins.txt
COPY a b /app/
FROM base AS one
# pip install neither
RUN pip install --no-deps --index-url https://example.org/cpu torch \\
    && pip install '/app[x,y]' \\
    boto3
FROM base AS other
RUN pip install more
"""
    image = check.read_image(text, "one")
    assert (image.python, image.constraints, image.copies) == ("3.12", "/app/pins.txt", [(["a", "b"], "/app/")])
    assert image.requirements() == ["torch", "/app[x,y]", "boto3"]


def test_a_package_without_its_pin_fails_with_the_line_to_add():
    installed = check.read_pins("torch==2.13.0+cpu\net_xmlfile==2.0.0\nsix==1.17.0\n")
    with pytest.raises(check.CheckError, match=r"Add: six==1\.17\.0$"):
        check.check_pinned("cpu", installed, {"torch": "2.13.0", "et-xmlfile": "2.0.0"})


def test_a_registry_that_gives_no_answer_is_skipped_aloud():
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        index = f"http://127.0.0.1:{silent.getsockname()[1]}/simple"
        environment = {"PATH": os.environ["PATH"], "PIP_CONFIG_FILE": os.devnull, "PIP_INDEX_URL": index}
        environment |= {"PIP_RETRIES": "0", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
        command = [sys.executable, ROOT / "docker/check.py"]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0
    assert "Skipped the rest of the images' check" in done.stderr

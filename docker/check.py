"""Check the images of docker/Dockerfile on a machine that has no Docker engine. `make check-images` runs this.

The requirements, the files and the Python version are read from the Dockerfile. Both images are resolved, and every
package must have its pin. The CPU image is then installed into a scratch environment, and runs a job on Ray.
uv stands in for pip, since it resolves CUDA's wheels without downloading them. This needs only the standard library.
"""

import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
UV = "uv==0.14.0"
# Debian 12 on x86, as the images are.
PLATFORM = "x86_64-manylinux_2_36"
# What pip and uv print when they get no answer from a registry, and never for a version that it lacks.
UNREACHABLE = re.compile(
    r"error sending request|Request failed after|operation timed out|HTTP status server error|could not be queried"
    r"|connection broken by|Max retries exceeded|Read timed out|from versions: none"
)
WITHOUT_NETWORK = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]


class CheckError(Exception):
    """An image would not build, or would not run a job."""


class UnreachableError(Exception):
    """A registry gave no answer, which says nothing about the images."""


@dataclass(frozen=True)
class Image:
    """What the Dockerfile puts into one image. Paths in the image are absolute.

    Attributes:
        python: The version of Python, such as "3.11".
        copies: The sources in the repository of each COPY, and its destination.
        constraints: The path of the file of pins.
        installs: The arguments of each `pip install`.
    """

    python: str
    copies: list[tuple[list[str], str]]
    constraints: str
    installs: list[list[str]]

    def requirements(self) -> list[str]:
        """List what the image asks pip for, without pip's options."""
        commands = (re.sub(r"--index-url \S+|--no-deps", "", shlex.join(install)) for install in self.installs)
        return [requirement for command in commands for requirement in shlex.split(command)]


def read_image(dockerfile: str, target: str) -> Image:
    """Read one target of a Dockerfile's text, with the stages that it is built on."""
    stages: dict[str, str] = {}
    for parent, name, body in re.findall(r"^FROM (\S+) AS (\S+)$(.*?)(?=^FROM |\Z)", dockerfile, re.M | re.S):
        stages[name] = stages.get(parent, f"FROM {parent}") + re.sub(r"^#.*\n|\\\n", "", body, flags=re.M)
    text = stages[target]
    copies = [line.split() for line in re.findall(r"^COPY (.*)", text, re.M)]
    return Image(
        python=re.findall(r"^FROM python:(\d+\.\d+)", text)[0],
        copies=[(paths[:-1], paths[-1]) for paths in copies],
        constraints=re.findall(r"PIP_CONSTRAINT=(\S+)", text)[0],
        installs=[shlex.split(arguments) for arguments in re.findall(r"pip install ([^&\n]*)", text)],
    )


def read_pins(text: str) -> dict[str, str]:
    """Read lines such as `torch==2.13.0+cpu` as versions by normalised name. What follows a + is left out."""
    pins = re.findall(r"^([\w.-]+)==([^\s+;]+)", text, re.M)
    return {re.sub(r"[-_.]+", "-", name).lower(): version for name, version in pins}


def check_pinned(target: str, packages: Mapping[str, str], pins: Mapping[str, str]) -> None:
    """Raise CheckError unless each of an image's packages has its pin."""
    loose = [f"{name}=={version}" for name, version in packages.items() if pins.get(name) != version]
    if loose:
        raise CheckError(f"The {target} image has packages that docker/constraints.txt lacks. Add: {' '.join(loose)}")


def run(command: Sequence[str | Path], asks_registry: bool = True, **options: Any) -> str:
    """Run a command, and return what it prints. Raise CheckError or UnreachableError if it fails."""
    done = subprocess.run(command, capture_output=True, text=True, **options)
    if done.returncode:
        output = (done.stdout + done.stderr).strip()
        if asks_registry and UNREACHABLE.search(output):
            raise UnreachableError(output[-600:])
        raise CheckError(f"{shlex.join(map(str, command))}\n{output[-6000:]}")
    return done.stdout


class Workshop:
    """A scratch folder that stands for an image's file system, and a uv to fill it with."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        run([sys.executable, "-m", "pip", "install", "--target", folder / "uv", UV])
        # uv doesn't read pip's settings, so it is told of a mirror.
        mirrors = re.findall(r"\.index-url='(.*)'", run([sys.executable, "-m", "pip", "config", "list"]))
        self._environment = os.environ | {"UV_CACHE_DIR": str(folder / "cache"), "UV_PYTHON": sys.executable}
        self._environment |= {"UV_DEFAULT_INDEX": mirrors[0]} if mirrors else {}
        # The CPU image has no compiler, so a package that needs one must fail here too.
        self._environment |= {"CC": "false", "CXX": "false"}

    def copy_files(self, image: Image) -> None:
        """Do an image's COPY lines, so that a file which they leave out is missed here too."""
        for sources, destination in image.copies:
            place = Path(self._inside(destination))
            place.mkdir(parents=True, exist_ok=True)
            for source in (ROOT / source for source in sources):
                if source.is_dir():
                    shutil.copytree(source, place, ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True)
                else:
                    shutil.copy(source, place)

    def resolve(self, image: Image) -> dict[str, str]:
        """Find the versions that an image would get from PyPI."""
        wanted = "\n".join(map(self._inside, image.requirements()))
        where = ["--python-version", image.python, "--python-platform", PLATFORM]
        return read_pins(self._uv("pip", "compile", "-", *where, *self._pinned(image), input=wanted))

    def install(self, image: Image, pins: Mapping[str, str]) -> dict[str, str]:
        """Do an image's `pip install` lines in a new environment, and return the versions that it then has."""
        self._uv("venv", self._python.parents[1])
        for arguments in image.installs:
            if "--index-url" in arguments:
                self._install_torch(image, arguments, pins["torch"])
            else:
                requirements = map(self._inside, arguments)
                self._uv("pip", "install", "--python", self._python, *self._pinned(image), *requirements)
        self._uv("pip", "check", "--python", self._python)
        return read_pins(self._uv("pip", "freeze", "--python", self._python))

    def run_job(self, image: Image) -> str:
        """Run docker/trial.py in the installed image, without a network where Linux allows. Return what it prints."""
        home = self._folder / "home"
        home.mkdir()
        path = os.pathsep.join([str(self._python.parent), os.environ["PATH"]])
        environment = {"PATH": path, "HOME": str(home), "HF_HUB_OFFLINE": "1", "OMP_WAIT_POLICY": "PASSIVE"}
        jobs = next(self._inside(destination) for sources, destination in image.copies if sources == ["jobs"])
        requirements = map(self._inside, image.requirements())
        command = [*_without_network(), str(self._python), str(ROOT / "docker/trial.py"), jobs, *requirements]
        return run(command, asks_registry=False, cwd=home, env=environment)

    def _install_torch(self, image: Image, arguments: list[str], version: str) -> None:
        """Install torch's CPU build from where pip is set to look, or else from the index that the image names."""
        fetch = [sys.executable, "-m", "pip", "download", "--no-deps", "--dest", str(self._folder / "wheels")]
        try:
            run([*fetch, f"torch=={version}+cpu"])
        except CheckError:
            run([*fetch, *self._pinned(image), *arguments])
        self._uv("pip", "install", "--python", self._python, "--no-deps", *(self._folder / "wheels").iterdir())

    @property
    def _python(self) -> Path:
        return self._folder / "environment/bin/python"

    def _inside(self, text: str) -> str:
        """Turn a path in the image into one in the scratch folder, and leave other text as it is."""
        return f"{self._folder}/root{text}" if text.startswith("/") else text

    def _pinned(self, image: Image) -> list[str]:
        return ["--constraint", self._inside(image.constraints)]

    def _uv(self, *arguments: str | Path, **options: Any) -> str:
        return run([self._folder / "uv/bin/uv", *arguments], cwd=self._folder, env=self._environment, **options)


def _without_network() -> list[str]:
    """Give the words that start a command in a network of its own, or none if this machine can't make one."""
    can = shutil.which("unshare") and subprocess.run([*WITHOUT_NETWORK, "true"], capture_output=True).returncode == 0
    return WITHOUT_NETWORK if can else []


def check(folder: Path) -> Iterator[str]:
    """Check both images in a scratch folder, and yield a line for each step that has passed."""
    dockerfile = (ROOT / "docker/Dockerfile").read_text(encoding="utf-8")
    pins = read_pins((ROOT / "docker/constraints.txt").read_text(encoding="utf-8"))
    images = {target: read_image(dockerfile, target) for target in ("cuda", "cpu")}
    workshop = Workshop(folder)
    unused = set(pins)
    for target, image in images.items():
        workshop.copy_files(image)
        packages = workshop.resolve(image)
        check_pinned(target, packages, pins)
        unused -= set(packages)
        yield f"The {target} image resolves, and each package has its pin."
    if unused:
        raise CheckError(f"No image has {', '.join(sorted(unused))}. Remove those lines of docker/constraints.txt.")

    image = images["cpu"]
    here = f"{sys.version_info.major}.{sys.version_info.minor}"
    if (sys.platform, platform.machine(), here) != ("linux", "x86_64", image.python):
        yield f"Skipped installing the cpu image, which needs Python {image.python} under Linux on x86."
        return
    installed = workshop.install(image, pins)
    check_pinned("cpu", installed, pins)
    yield f"The cpu image's {len(installed)} packages install, and meet each other's requirements."
    yield workshop.run_job(image).splitlines()[-1]


def main() -> int:
    """Run the check, and return 1 if an image is wrong."""
    began = time.monotonic()
    try:
        with tempfile.TemporaryDirectory(prefix="lc-ray-images-") as folder:
            for line in check(Path(folder)):
                print(f"{time.monotonic() - began:4.0f} s  {line}", flush=True)
    except UnreachableError as error:
        print(f"Skipped the rest of the images' check, since a registry can't be reached:\n{error}", file=sys.stderr)
    except CheckError as error:
        print(f"The images' check failed. {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())

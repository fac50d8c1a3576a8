"""The command that sends a job to a cluster."""

import os
import shlex
import shutil
import stat
import sys
import tempfile
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import Annotated, Any

import typer

from lc_ray import terminal
from lc_ray.cli.config_file import read_config
from lc_ray.cli.job_settings import JOBS, SubmitSettings
from lc_ray.commands import Command, Summary, required
from lc_ray.errors import InputError
from lc_ray.settings import checked
from lc_ray.urls import redacted

_JOB_HELP = f"One of {', '.join(JOBS)}; or a preset that is named after one, such as jobs/bcn.yaml."


def submit(
    job: Annotated[str | None, typer.Argument(metavar="JOB", help=_JOB_HELP)] = None,
    arguments: Annotated[list[str] | None, typer.Argument(metavar="ARGUMENTS", help="The job's own.")] = None,
    **given: Any,
) -> tuple[Summary, Callable[[], None]]:
    """Run a job on a Ray cluster with this copy of lc-ray, follow its log, and exit as it does.

    Keys of --config that are not this command's go to the job. Submitting again follows the job, or resumes it.
    """
    from lc_ray.engine.submission import Dashboard
    from lc_ray.run.records import digest

    name, preset = _find_job(required(job, f"a job: {', '.join(JOBS)}"))
    values = (read_config(preset) if preset else {}) | given
    # What is left in `values` after this is the job's.
    for_submit = {key: values.pop(key) for key in SubmitSettings.model_fields if key in values}
    settings = checked(for_submit, SubmitSettings)
    if isinstance(arguments, str):  # a config file may give them as one line
        arguments = shlex.split(arguments)
    command = shlex.join(["python", "-m", "lc_ray.cli.jobs", name, *(arguments or [])])
    if redacted(command) != command:
        raise InputError("An argument holds a password or a signature, which Ray would log. Put it in --config.")
    # The config is private too, since its URLs may hold passwords.
    private = {"variables": _variables(settings), "config": values}
    with tempfile.TemporaryDirectory(prefix="lc-ray-") as scratch:
        _pack(Path(scratch), settings)
        dashboard = Dashboard(settings.address)
        identity = digest(command, values)
        running = dashboard.running(identity)
        job_id = running or dashboard.submit(command, Path(scratch), identity, private)
    print(f"{'Already running' if running else 'Submitted'} as {job_id}. `ray job stop {job_id}` stops it.")
    summary: dict[str, Any] = {"job": name, "id": job_id, "status": "SUBMITTED", "exit_status": 0, "message": ""}
    if settings.wait:
        print("Ctrl-C leaves it running, and the same command follows it again.")
        summary |= dashboard.follow(job_id, lambda text: print(text, end="", file=sys.stderr, flush=True))

    def end() -> None:
        if summary["exit_status"]:
            raise typer.Exit(summary["exit_status"])

    return summary, end


def _find_job(job: str) -> tuple[str, str | None]:
    """Return the job's name, and the file of presets if the job was given as a path."""
    path = Path(job)
    if path.stem not in JOBS or path.suffix not in ("", ".py", ".yaml", ".yml"):
        raise InputError(f"There is no job {job!r:.80}. {_JOB_HELP} Give settings of your own with --config.")
    if job in JOBS:
        return job, None
    preset = job if path.suffix == ".yml" else str(path.with_suffix(".yaml"))
    return path.stem, preset


def _variables(settings: SubmitSettings) -> dict[str, str]:
    """Collect the environment variables for the job: those that --env names, and the Hugging Face token."""
    from huggingface_hub import get_token

    for name in settings.env:
        if name not in os.environ:
            raise InputError(
                f"--env takes the name of a variable that is set, and {name.partition('=')[0]} is not one."
            )
    variables = {name: os.environ[name] for name in settings.env}
    token = get_token()
    if token:
        variables["HF_TOKEN"] = token
    return variables


def _pack(folder: Path, settings: SubmitSettings) -> None:
    """Fill the folder that Ray ships with this copy of lc-ray and the --ship files."""
    package = Path(str(resources.files("lc_ray")))
    for path in [package, *(Path(shipped).resolve() for shipped in settings.ship)]:
        target = folder / path.name
        if not path.exists() or target.exists():
            raise InputError(f"--ship {path} must exist, and have a name of its own.")
        if path.is_dir():
            shutil.copytree(path, target, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(path, target)
    # A shipped file may be a key, and Ray gives each file the same mode on the nodes.
    for file in folder.rglob("*"):
        file.chmod(file.stat().st_mode & stat.S_IRWXU)


def _show(summary: Summary) -> None:
    reason = f" {summary['message']}" if summary["exit_status"] else ""
    terminal.say(f"Job {summary['id']}: {summary['status'].lower()}.{reason}")


COMMANDS = [
    Command(
        "submit",
        submit,
        _show,
        "lc-ray submit discover --address http://127.0.0.1:8265 s3://data/news.txt -o s3://data/bert",
        SubmitSettings,
        passes_on=True,
    ),
]

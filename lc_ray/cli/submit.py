"""The command that sends a job to a cluster."""

import json
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import Annotated, Any

import typer

from lc_ray import terminal
from lc_ray.cli.flags import read_config
from lc_ray.cli.job_settings import JOBS, SECRETS, SubmitSettings
from lc_ray.commands import Command, Summary, required
from lc_ray.errors import InputError
from lc_ray.settings import checked
from lc_ray.urls import redacted

_CONFIG = ".job.yaml"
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

    name, preset = _job(required(job, f"a job: {', '.join(JOBS)}"))
    values = (read_config(preset) if preset else {}) | given
    settings = checked({key: values.pop(key) for key in SubmitSettings.model_fields if key in values}, SubmitSettings)
    arguments = shlex.split(arguments) if isinstance(arguments, str) else arguments or []
    command = shlex.join(["python", "-m", "lc_ray.cli.jobs", name, "--config", _CONFIG, *arguments])
    if redacted(command) != command:
        raise InputError("An argument holds a password or a signature, which Ray would log. Put it in --config.")
    with tempfile.TemporaryDirectory(prefix="lc-ray-") as scratch:
        _pack(Path(scratch), values, settings)
        dashboard, identity = Dashboard(settings.address), digest(command, values)
        running = dashboard.running(identity)
        started = running or dashboard.submit(command, Path(scratch), identity)
    print(f"{'Already running' if running else 'Submitted'} as {started}. `ray job stop {started}` stops it.")
    summary: Summary = {"job": name, "id": started, "status": "SUBMITTED", "exit_status": 0, "message": ""}
    if settings.wait:
        print("Ctrl-C leaves it running, and the same command follows it again.")
        summary |= dashboard.follow(started, lambda text: print(text, end="", file=sys.stderr, flush=True))

    def end() -> None:
        if summary["exit_status"]:
            raise typer.Exit(summary["exit_status"])

    return summary, end


def _job(job: str) -> tuple[str, str | None]:
    path = Path(job)
    if path.stem not in JOBS or path.suffix not in ("", ".py", ".yaml", ".yml"):
        raise InputError(f"There is no job {job!r:.80}. {_JOB_HELP} Give settings of your own with --config.")
    return path.stem, None if job in JOBS else job if path.suffix == ".yml" else str(path.with_suffix(".yaml"))


def _pack(folder: Path, values: dict[str, Any], settings: SubmitSettings) -> None:
    import yaml
    from huggingface_hub import get_token

    if unset := [name for name in settings.env if name not in os.environ]:
        raise InputError(
            f"--env takes the name of a variable that is set, and {unset[0].partition('=')[0]} is not one."
        )
    # In a file, since Ray writes a job's environment variables to its logs.
    secrets = {name: os.environ[name] for name in settings.env} | (
        {"HF_TOKEN": token} if (token := get_token()) else {}
    )
    (folder / SECRETS).write_text(json.dumps(secrets), encoding="utf-8")
    (folder / _CONFIG).write_text(yaml.safe_dump(values), encoding="utf-8")
    for path in (Path(str(resources.files("lc_ray"))), *(Path(path).resolve() for path in settings.ship)):
        if not path.exists() or (target := folder / path.name).exists():
            raise InputError(f"--ship {path} must exist, and have a name of its own.")
        if path.is_dir():
            shutil.copytree(path, target, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(path, target)


def _show(summary: Summary) -> None:
    terminal.say(
        f"Job {summary['id']}: {summary['status'].lower()}." + f" {summary['message']}" * bool(summary["exit_status"])
    )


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

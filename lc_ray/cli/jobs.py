"""The jobs: what runs on a cluster's head node. Each is a command, or a few in a row."""

import os
import posixpath
import sys
import tempfile
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import Annotated, Any

import typer
import yaml

from lc_ray import cli, engine, terminal
from lc_ray.bcn import command as bcn
from lc_ray.bench import command as bench
from lc_ray.bench.printing import show_bench
from lc_ray.bench.settings import ClusterSettings
from lc_ray.cli.flags import add_commands
from lc_ray.cli.job_settings import BcnJob, PaperJob
from lc_ray.commands import CORPUS_HELP, Command, RunArgument, RunOutput, Summary, required
from lc_ray.discovery import command as discovery
from lc_ray.discovery.printing import show_run
from lc_ray.doctor import command as doctor
from lc_ray.doctor.settings import DoctorSettings
from lc_ray.engine.sealing import unseal
from lc_ray.errors import InputError
from lc_ray.point_of_view import command as pov
from lc_ray.point_of_view.settings import PovSettings
from lc_ray.run.settings import RunSettings
from lc_ray.settings import checked
from lc_ray.urls import is_url

Corpus = Annotated[list[str] | None, typer.Argument(metavar="CORPUS", help=CORPUS_HELP)]


def paper(corpus: Corpus = None, output: RunOutput = None, **given: Any) -> Summary:
    """Run the paper's recipe for each model, into DIR/NAME, and compare the runs in DIR/comparison.

    This job takes --models in place of --model.
    """
    output = required(output, "a folder with -o DIR")
    models = checked(given, PaperJob).models
    if "model" in given:
        raise InputError("This job takes --models, and not --model.")
    names = [model.rstrip("/").rpartition("/")[2] for model in models]
    if len({*names, "comparison"}) <= len(names):
        raise InputError("Each of --models needs a last part of its own, which names its run.")
    settings: dict[str, Any] = {"preset": "dalvi2022"}
    settings |= {name: value for name, value in given.items() if name != "models"}
    places = [posixpath.join(output, name) for name in names]
    made = [discovery.run(corpus, place, model=model, **settings) for model, place in zip(models, places, strict=True)]
    compared = _on_a_worker(partial(_compare, places, posixpath.join(output, "comparison")), output, given)
    return {"runs": made, "comparison": compared}


def bcn_job(run: RunArgument = None, corpus: Corpus = None, output: RunOutput = None, **given: Any) -> Summary:
    """Train the run's classifier, and label a corpus with it."""
    required(output, "a folder with -o DIR")
    training_names = {"engine", "address", "workers", "device", "layer", "layers", "precision"}
    for_training = {name: value for name, value in given.items() if name in training_names}
    for_building = {name: value for name, value in given.items() if name != "precision"}
    trained = bcn.train(run, **for_training)
    return {"classifier": trained, **bcn.build(run, corpus, output, **for_building)}


def bench_job(output: bench.Output = None, **given: Any) -> Summary:
    """Time clustering on one of the cluster's workers."""
    output = required(output, "a folder with -o DIR")
    return _on_a_worker(partial(bench.cluster, output, **given), output, given)


def _compare(places: list[str], output: str) -> list[str]:
    from lc_ray.comparison.compare import compare

    return compare(places, output).files


def _on_a_worker(work: Callable[[], Any], output: str, given: dict[str, Any]) -> Any:
    """Do work that holds vectors on a worker, since a head node has neither the memory nor the device for it."""
    wanted = given.get("engine", "auto"), given.get("address"), None, given.get("device", "auto")
    with engine.start(*wanted, folders=[output]) as started:
        return next(started.map_on_devices(lambda *_: work(), [None], lambda _: None))


def _show_paper(summary: Summary) -> None:
    for run in summary["runs"]:
        show_run(run)
    terminal.say(f"Compared: {', '.join(summary['comparison'])}")


def _with_lasting_output(work: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a job so that it refuses an output folder that Ray would delete when the job ends."""

    @wraps(work)
    def checking(**given: Any) -> Any:
        output = str(given.get("output", "/"))
        if engine.inside_ray_job() and not is_url(output) and not Path(output.removeprefix("file://")).is_absolute():
            raise InputError(
                f"-o {output} would lie in the job's own folder, which Ray deletes. Give an s3:// or gs:// URL, or "
                "the absolute path of a folder that every node mounts."
            )
        return work(**given)

    return checking


app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for _name, _work, _show, _arguments, _settings in (
    ("discover", discovery.run, discovery.show, "s3://data/news.txt -o s3://data/bert", RunSettings),
    ("paper", paper, _show_paper, "s3://data/news.txt -o s3://data/paper", PaperJob),
    ("bcn", bcn_job, bcn.show_build, "s3://data/bert s3://data/crawl -o s3://data/bcn", BcnJob),
    ("pov", pov.pov, pov.show, "s3://data/news.txt -o s3://data/bank --mask word:bank", PovSettings),
    ("bench", bench_job, show_bench, "-o s3://data/bench", ClusterSettings),
    ("doctor", doctor.doctor, doctor.show, "-o s3://data/runs", DoctorSettings),
):
    add_commands(
        app,
        [
            Command(
                _name,
                _with_lasting_output(_work),
                _show,
                f"lc-ray submit {_name} --address URL {_arguments}",
                _settings,
            )
        ],
    )


def run_job(entry_point: str) -> None:
    """Run the job that an entry point is named after, with the YAML preset beside it unless --config gives another."""
    script = Path(entry_point)
    cli.main(app, [script.stem, "--config", str(script.with_suffix(".yaml")), *sys.argv[1:]])


def run_submitted() -> None:
    """Run the job that `lc-ray submit` has sent, with the variables and the config that came sealed with it."""
    private = unseal(Path.cwd())
    os.environ.update(private["variables"])
    job, *arguments = sys.argv[1:]
    # Only this user can enter a temporary directory.
    with tempfile.TemporaryDirectory(prefix="lc-ray-") as scratch:
        config = Path(scratch, "job.yaml")
        config.write_text(yaml.safe_dump(private["config"]), encoding="utf-8")
        cli.main(app, [job, "--config", str(config), *arguments])


if __name__ == "__main__":
    run_submitted()

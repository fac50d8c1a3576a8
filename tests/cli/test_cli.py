import subprocess
import sys

import pytest
import typer

import lc_ray
from lc_ray.cli import app
from lc_ray.run.settings import RunSettings, run_settings
from lc_ray.settings import flag


def commands(group=None, path=()):
    for name, command in (group or typer.main.get_command(app)).commands.items():
        yield from commands(command, (*path, name)) if hasattr(command, "commands") else [(*path, name)]


@pytest.mark.parametrize("command", list(commands()), ids=" ".join)
def test_every_command_has_help_with_an_example(cli, command):
    shown = cli(*command, "--help")
    assert shown.code == 0 and f"Example: lc-ray {' '.join(command)}" in shown.out and "--json" in shown.out


def test_every_setting_is_a_flag(cli):
    shown = cli("run", "--help").out
    assert [name for name in RunSettings.model_fields if flag(name) not in shown] == []


def test_help_imports_nothing_heavy():
    code = "import sys, lc_ray.cli; print(sorted({'torch', 'numpy', 'ray', 'dask', 'pyarrow'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


def test_run_prints_an_estimate_first_and_ends_with_a_table_and_concepts(cli, corpus, model_dir, tmp_path):
    done = cli("run", corpus, "-o", tmp_path, "--model", model_dir, "--layers", "0,2-3", "-k", "40")
    assert done.code == 0 and 0 <= done.err.index("Estimate:") < done.err.index("Extracting")
    assert all(text in done.out for text in ("casing", "Some concepts of layer 3", "report.html", "lc-ray setup"))
    summary = cli("status", tmp_path, "--json").json
    assert [(layer["layer"], layer["k"]) for layer in summary["layers"]] == [(0, 40), (2, 40), (3, 40)]
    assert summary["counts"]["occurrences"] == lc_ray.open_run(tmp_path).tokens().num_rows
    assert list(summary["tagsets_left_out"]) == ["pos", "pos_coarse", "wordnet"]
    assert "is complete" in cli("status", tmp_path).out


def test_demo_runs_on_the_shipped_sample(cli, model_dir, tmp_path):
    summary = cli("demo", "-o", tmp_path, "--model", model_dir, "--layers", "1", "--json").json
    assert summary["counts"]["sentences"] == 800


def test_words_are_not_terminal_markup(cli, model_dir, tmp_path):
    (tmp_path / "a.txt").write_text("[/bold] a\x1b[2J :smile:\n" * 2)
    done = cli("run", tmp_path / "a.txt", "-o", tmp_path / "run", "--model", model_dir, "--pretokenized")
    assert all(word in done.out for word in ("[/bold]", "a\\x1b[2J", ":smile:")) and "\x1b" not in done.out


def test_a_config_file_gives_any_flag_and_the_command_line_wins(cli, corpus, model_dir, tmp_path):
    config = tmp_path / "job.yaml"
    config.write_text(
        f"corpus: {corpus}\noutput: {tmp_path / 'run'}\nmodel: {model_dir}\nlayers: [1]\nk: 010\n"
        "min-count: 3\nkeep_all: no\ntagset: casing\njson: true\nsample:\n"
    )
    settings = cli("run", "--config", config, "--min-count", "4").json["settings"]
    assert [settings[n] for n in ("layers", "k", "min_count", "keep_all", "tagset")] == [[1], 10, 4, False, ["casing"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("treshold: 0.8", "Did you mean 'threshold'?"),
        ("progress: false", "no setting 'progress'"),
        ("k: 5\nk: 6", "line 2: k is set twice"),
        ("k: [", "not valid YAML"),
        ("- k", "key: value"),
        ("k: {a: 1}", "line 1: give a single value"),
    ],
)
def test_a_bad_config_names_the_cause(cli, corpus, tmp_path, text, message):
    (tmp_path / "job.yaml").write_text(text)
    done = cli("run", corpus, "-o", tmp_path / "run", "--config", tmp_path / "job.yaml")
    assert done.code == 2 and message in done.err


def test_settings_are_layered():
    saved = run_settings({"preset": "dalvi2022", "k": 50, "revision": "v1", "trust_remote_code": True}, {}).model_dump()
    assert (saved["k"], saved["drop_above"]) == (50, 10)
    again = run_settings({"sample": "all", "model": "other"}, saved)
    assert (again.k, again.sample, again.revision, again.trust_remote_code) == (50, None, None, False)
    assert run_settings({"preset": "dalvi2022"}, saved).k == 1000


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--layers", "4"], "has layers 0 to 3"),
        (["--layers", "-1"], "--layers is '-1'"),
        (["--model", "no-such/model"], "Can't load the model no-such/model"),
        (["--model", "."], "no config.json"),
        (["-k", "0"], "-k is '0'"),
        (["-k", "many"], "-k is 'many'"),
        (["-k", "99999"], "occurrences were selected"),
        (["--min-count", "99999"], "Nothing is left after selection"),
        (["--threshold", "90"], "--threshold is '90'"),
        (["--threshold", "nan"], "--threshold is 'nan'"),
        (["--pooling", "max"], "'mean', 'first' or 'last'"),
        (["--words", "absent.txt"], "Can't read absent.txt"),
        (["--encoding", "gzip"], "--encoding is 'gzip'"),
        (["--device", "cuda:99"], "--device cpu"),
        (["--backend", "cuml"], "single linkage only"),
        (["--backend", "faiss"], "no hierarchical clustering"),
        (["--engine", "local", "--address", "auto"], "Leave out one"),
    ],
)
def test_bad_settings_exit_2_before_extraction(cli, corpus, model_dir, tmp_path, flags, message):
    done = cli("run", corpus, "-o", tmp_path / "run", "--model", model_dir, *flags)
    assert (done.code, done.out) == (2, "") and message in done.err and "Traceback" not in done.err
    assert not (tmp_path / "run" / "vectors").exists()


@pytest.mark.parametrize(("text", "message"), [(None, "doesn't exist"), ("", "is empty"), ("\n \n", "is empty")])
def test_a_missing_or_empty_corpus(cli, model_dir, tmp_path, text, message):
    if text is not None:
        (tmp_path / "my news").write_text(text)
    done = cli("run", tmp_path / "my news", "-o", tmp_path / "run", "--model", model_dir)
    assert done.code == 2 and message in done.err and "my news" in done.err


@pytest.mark.parametrize("name", ["thesis.tex", "manifest.json"])
def test_a_folder_that_holds_something_else_is_left_alone(cli, corpus, model_dir, tmp_path, name):
    (tmp_path / name).write_text("{}")
    for arguments in (["run", corpus, "-o", tmp_path], ["run", corpus, "-o", tmp_path / name], ["status", tmp_path]):
        assert cli(*arguments).code == 2
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "{}"}


def test_too_little_disk_or_memory_is_refused_before_extraction(cli, corpus, model_dir, tmp_path, monkeypatch):
    from types import SimpleNamespace

    arguments = ["run", corpus, "-o", tmp_path, "--model", model_dir]
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=10))
    assert "fewer --layers" in cli(*arguments).err
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=10, total=10))
    assert "--method kmeans" in cli(*arguments, "--device", "cpu").err
    assert not (tmp_path / "vectors").exists()

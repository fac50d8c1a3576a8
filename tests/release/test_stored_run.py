"""What users stored, installed and copied from the docs goes on working."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from scipy.cluster.hierarchy import linkage

import lc_ray
from lc_ray.run.status import status

ROOT = Path(__file__).parents[2]


@pytest.fixture
def stored(tmp_path):
    """A run with labels and a classifier, and its BCN, in format 1. Never make this archive again: add another."""
    with zipfile.ZipFile(ROOT / "tests/stored/format-1.zip") as archive:
        archive.extractall(tmp_path)
    return tmp_path


def test_a_run_of_format_1_opens_whole(stored, cli):
    run, expected = lc_ray.open_run(stored / "run"), json.loads((stored / "expected.json").read_text())
    assert run.tokens()["word"].to_pylist() == expected["words"] and run.concepts(3).tolist() == expected["concepts"]
    assert run.alignment().to_pylist() == expected["alignment"] and status(run.path)["state"] == "complete"
    np.testing.assert_allclose(run.tree(3)[:, 2], linkage(run.vectors(3), "ward")[:, 2], atol=1e-4)
    assert "SEM:example" in cli("labels", "export", run.path).out
    trained = lc_ray.train_classifier(run, progress=False)
    assert (
        trained["held_out"].items() >= expected["held_out"].items() and len(list((stored / "run/fit").iterdir())) == 1
    )
    exported = cli("bcn", "export", stored / "bcn", "--run", run.path, "--json").json
    assert exported["instances"] == expected["instances"] and exported["concepts_by_source"]["consolidated"] == 1


def test_a_run_of_format_1_is_cut_again_with_nothing_else_redone(stored):
    lc_ray.discover(None, stored / "run", k=3, progress=False)
    assert {name.split("/")[0] for name in status(stored / "run")["computed"]} == {"concepts", "alignment"}


def test_a_bcn_of_format_1_resumes_with_nothing_to_label(stored):
    summary = lc_ray.build_bcn(stored / "run", None, stored / "bcn", progress=False)
    assert summary["labelled_now"] == 0
    assert summary["instances"] == json.loads((stored / "expected.json").read_text())["instances"]


@pytest.mark.slow
def test_the_notebook_runs_in_a_real_kernel(model_dir, tmp_path, monkeypatch):
    import nbformat
    from nbclient import NotebookClient

    notebook = nbformat.read(ROOT / "examples/tour.ipynb", 4)
    next(cell for cell in notebook.cells if cell.cell_type == "code").source += f"\nMODEL = {model_dir!r}\nLAYER = 3"
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    NotebookClient(notebook, timeout=240, kernel_name="python3", resources={"metadata": {"path": tmp_path}}).execute()
    shown = [
        output.get("data", {}).get("text/html", "") for cell in notebook.cells for output in cell.get("outputs", [])
    ]
    assert any("<mark>" in html for html in shown) and "confidence" in shown[-1]


@pytest.mark.slow
def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    # Without isolation, the build downloads nothing. The wheel is made from the sdist, so this checks both.
    command = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(command, check=True, capture_output=True)
    files = (path for path in (ROOT / "lc_ray").rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    packed = set(zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist())
    assert {path.relative_to(ROOT).as_posix() for path in files} <= packed

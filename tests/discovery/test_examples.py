"""The examples in the docstrings of `discover`, `open_run`, `Run` and `Concept` work."""

import doctest
from functools import partial
from pathlib import Path

import pytest
import tiny

import lc_ray
from lc_ray.run.concepts import Concept


@pytest.fixture
def twelve_layers(tmp_path, monkeypatch):
    """A folder to work in, with news.txt and a tiny model that has as many layers as BERT-base."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    monkeypatch.setitem(tiny.SIZES, "num_hidden_layers", 12)
    for part in tiny.build("bert"):
        part.save_pretrained("model")
    Path("news.txt").write_text("\n".join(tiny.SAMPLE[:200]), encoding="utf-8")
    Path("en.txt").write_text("The cat saw the other cat.")
    Path("de.txt").write_text("Die Katze sah die andere Katze.")
    monkeypatch.setattr(lc_ray, "discover", partial(lc_ray.discover, model="model"))


def run_examples(documented, **names):
    runner = doctest.DocTestRunner()
    for test in doctest.DocTestFinder().find(documented, globs={"lc_ray": lc_ray, **names}):
        runner.run(test)
    assert runner.tries and not runner.failures


def test_the_examples_work(twelve_layers):
    run_examples(lc_ray.discover.func)
    for documented in (lc_ray.open_run, *lc_ray.Run.__mro__[:-1], Concept):
        run_examples(documented, run=lc_ray.open_run("runs/bert"))

"""The examples in the docstrings of `train_classifier` and `build_bcn` work."""

import doctest
import shutil
from pathlib import Path

import tiny

import lc_ray


def test_the_examples_work(trained_run, tmp_path, monkeypatch):
    shutil.copytree(trained_run[0].path, tmp_path / "runs/bert")
    monkeypatch.chdir(tmp_path)
    Path("news.txt").write_text("\n".join(tiny.SAMPLE[:50]), encoding="utf-8")
    for documented in (lc_ray.train_classifier, lc_ray.build_bcn):
        runner = doctest.DocTestRunner()
        for test in doctest.DocTestFinder().find(documented, globs={"lc_ray": lc_ray}):
            runner.run(test)
        assert runner.tries and not runner.failures

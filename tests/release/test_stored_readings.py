"""A run, a classifier, a BCN and a pack of format 1 still read text as they did when they were stored."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import tiny
from released_readings import RUNS, TEXT

import lc_ray
from lc_ray.encode.places import Site
from lc_ray.encode.reading import OWN_TEMPLATE, Reading
from lc_ray.run.stored import open_finished

READINGS = {
    "site": Reading(
        language="de", as_written=True, drops_first_word=True, pooling="last", site=Site("mlp.c_fc", "mlp.c_fc", 128)
    ),
    "chat": Reading(as_written=True, chat_template=OWN_TEMPLATE, unit="sentence", pooling="sentence_last"),
    "languages": Reading(by_language=True),
}


@pytest.fixture
def expected(tmp_path, monkeypatch):
    """The concepts that each stored run gave `TEXT`. The folders are in the working directory."""
    shutil.unpack_archive(Path(__file__).parents[1] / "stored/format-1-readings.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("expected.json").read_text())


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_run_keeps_its_reading_and_its_results(expected, name):
    assert open_finished(name).reading == READINGS[name]
    assert open_finished(name).model.width == 32
    run = lc_ray.discover(None, name, progress=False)
    assert {result.split("/")[0] for result in lc_ray.status(name)["computed"]} <= {"alignment", "sharing"}
    assert open_finished(name).reading == READINGS[name]
    assert run.assign(TEXT, model="model")["concept"].to_pylist() == expected[name]


def test_a_stored_pack_keeps_its_reading(expected):
    assert lc_ray.open_pack("site.lcpack").assign(TEXT, model="model")["concept"].to_pylist() == expected["site"]


def test_a_stored_bcn_labels_new_text_as_its_run_does(expected):
    before = len(pd.read_parquet("bcn/instances"))
    summary = lc_ray.build_bcn("site", tiny.SAMPLE[70:71], "bcn", model="model", progress=False)
    assigned = lc_ray.open_run("site").assign(tiny.SAMPLE[70], model="model").to_pandas().query("confident")
    assert pd.read_parquet("bcn/instances")["concept"][before:].tolist() == assigned["concept"].tolist()
    assert not any("have changed" in note for note in summary["notes"])

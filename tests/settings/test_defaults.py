"""A default may change, and a stored run keeps its meaning and its results."""

import json
from pathlib import Path

import pytest
import tiny

import lc_ray
from lc_ray.bcn.settings import BuildSettings, TrainSettings
from lc_ray.discovery.settings import VectorSettings
from lc_ray.explanation.settings import AblateSettings, SteerSettings
from lc_ray.point_of_view.settings import PovSettings
from lc_ray.run.settings import RunSettings, run_settings
from lc_ray.settings import checked, layered
from lc_ray.settings.fields import Base, setting
from lc_ray.tagger.settings import TaggerSettings

# What the absence of each setting means. A new setting adds a line here, and no line ever changes.
ABSENT = Path(__file__).parents[1] / "stored/absent-settings.json"
KINDS = [RunSettings, VectorSettings, PovSettings, TrainSettings, BuildSettings, AblateSettings, TaggerSettings]
KINDS += [SteerSettings]


class Before(Base):
    rule: str = setting("old", None, "", affects="stage")


class After(Base):
    rule: str = setting("new", None, "", affects="stage", absent="old")


@pytest.mark.parametrize("kind", KINDS)
def test_what_an_absent_setting_means_never_changes(kind):
    assert json.loads(json.dumps(kind.completed({}))) == json.loads(ABSENT.read_text())[kind.__name__]


def test_a_changed_default_reaches_new_folders_and_no_stored_one():
    new = layered(After, {}, {}, saved={})
    assert new.rule == "new"
    assert new.key_inputs("stage") == {"rule": "new"}
    assert layered(After, {}, {}, saved=Before().to_record()).key_inputs("stage") == Before().key_inputs("stage")
    assert After.completed({})["rule"] == "old"


def test_a_run_keeps_the_k_that_auto_became(discover, monkeypatch):
    k = discover(tiny.SAMPLE[:30], layers=[0], tagset="casing").summary(0).num_rows
    monkeypatch.setattr("lc_ray.discovery.clustering_plan.auto_k", lambda _: 3)
    run = discover(None)
    assert run.summary(0).num_rows == k
    assert lc_ray.status(run)["computed"] == []
    assert discover(None, min_count=3).summary(0).num_rows == 3


@pytest.mark.parametrize("preset", ["none", "dalvi2022"])
def test_leaving_a_preset_takes_back_what_it_set_and_keeps_the_users_own(preset):
    saved = run_settings({"preset": "decoder", "normalize": "l2"}, {}).to_record()
    assert run_settings({"preset": preset}, saved) == run_settings({"preset": preset, "normalize": "l2"}, {})


@pytest.mark.parametrize("phrases", ["collocations", "list.txt"])
def test_phrases_alone_make_a_run_of_phrases(phrases):
    assert run_settings({"phrases": phrases}, {}).unit == "phrase"


def test_a_concepts_number_may_be_higher_than_any_layers():
    assert checked({"concepts": "12000,3-4"}, AblateSettings).concepts == [3, 4, 12000]

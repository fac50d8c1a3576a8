"""`bcn train --layers` gives what one command for each layer gives."""

import shutil

import pytest
import tiny

import lc_ray
from lc_ray import InputError
from lc_ray.engine.local import LocalEngine
from lc_ray.run.classifiers import classifiers
from lc_ray.run.stored import open_finished


@pytest.fixture(scope="module")
def three_layers(model_dir, tmp_path_factory):
    settings = {"layers": [1, 2, 3], "k": 4, "tagset": "casing", "drop_above": 50, "progress": False}
    return lc_ray.discover(tiny.SAMPLE[:200], tmp_path_factory.mktemp("layers"), model=model_dir, **settings).path


@pytest.fixture
def run(three_layers, tmp_path):
    return shutil.copytree(three_layers, tmp_path / "run")


def in_use(run):
    return {layer: result.digest for layer, result in classifiers(open_finished(run)).items()}


def test_one_team_trains_each_layer_as_alone_and_without_the_model(run, tmp_path, cli, monkeypatch):
    alone = shutil.copytree(run, tmp_path / "alone")
    expected = [lc_ray.train_classifier(alone, layer=layer, progress=False) for layer in (1, 3)]
    teams = []
    real = LocalEngine.train
    monkeypatch.setattr(LocalEngine, "train", lambda *args: teams.append(real(*args)))
    monkeypatch.delattr("lc_ray.encode.model.ModelSource.model")
    found = cli("bcn", "train", run, "--layers", "1,3", "--json").json
    assert len(teams) == 1
    assert in_use(run) == in_use(alone)
    assert [one["held_out"] for one in found["layers"]] == [one["held_out"] for one in expected]
    assert found["layer"] == 3
    assert "layers" not in expected[0]


def test_all_layers_each_keep_their_own_settings(run, cli):
    lc_ray.train_classifier(run, layers=iter([2]), threshold=0.5, progress=False)
    lines = [line for line in cli("bcn", "train", run, "--layers", "all").out.splitlines() if line.startswith("Layer")]
    thresholds = {1: 0.97, 2: 0.5, 3: 0.97}
    assert lines == [f"Layer {layer}, 4 concepts. The threshold is {at}." for layer, at in thresholds.items()]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"layers": "1,7"}, "--layers has 7, .* has concepts at 1, 2, 3"),
        ({"layers": [1], "layer": 2}, "not both"),
        ({"layers": "first"}, "--layers"),
        ({"layers": "1-2", "precision": 0.9999}, "(?s)Layer 1: .*Layer 2: .*No layer's classifier was changed"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_no_classifier(run, settings, said):
    with pytest.raises(InputError, match=said):
        lc_ray.train_classifier(run, progress=False, **settings)
    assert in_use(run) == {}


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_two_workers_on_ray_train_several_layers(shared_ray, run, tmp_path):
    alone = shutil.copytree(run, tmp_path / "alone")
    expected = lc_ray.train_classifier(alone, layers=[1, 2], progress=False)["layers"]
    found = lc_ray.train_classifier(run, layers=[1, 2], engine="ray", workers=2, device="cpu", progress=False)["layers"]
    assert [one["loss"] for one in found] == pytest.approx([one["loss"] for one in expected], rel=0.01)

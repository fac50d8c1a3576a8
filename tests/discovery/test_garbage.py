"""`lc-ray gc` frees what is superseded, and nothing that a label, a classifier or a BCN needs."""

import json
import shutil
from pathlib import Path

import pytest
import tiny

import lc_ray
from lc_ray.run.garbage import collect_garbage
from lc_ray.run.geometry import geometry
from lc_ray.run.lock import exclusive
from lc_ray.run.status import status
from lc_ray.run.stored import open_finished
from lc_ray.store.folder import Folder


def size_of(run):
    return sum(path.stat().st_size for path in Path(run).rglob("*") if path.is_file())


def results_of(run):
    return json.loads(Path(run, "manifest.json").read_text())["current"]["results"]


@pytest.fixture(scope="module")
def passes(model_dir, tmp_path_factory):
    """A run that has had three passes, each with other vectors, and the results of each."""
    run, results = tmp_path_factory.mktemp("passes"), []
    for layer, sample in [(1, 30), (2, 31), (3, 32)]:
        settings = {"layers": [layer], "sample": sample, "k": 5, "tagset": "casing", "stability": 1}
        lc_ray.discover(tiny.SAMPLE[:40], run, model=model_dir, progress=False, **settings)
        geometry(open_finished(run), layer)
        results.append(results_of(run))
        if layer == 1:
            assert collect_garbage(run)["freed"] == 0
    return run, results


@pytest.fixture
def run(passes, tmp_path):
    return shutil.copytree(passes[0], tmp_path / "run")


def label_layer_1(cli, run):
    (run.parent / "labels.csv").write_text("layer,concept,annotator,question,answer,labels\n1,2,ann,q1,yes,SEM:x\n")
    assert cli("labels", "import", run, run.parent / "labels.csv").code == 0


def test_only_the_last_pass_is_left_and_the_bytes_are_counted(run, passes, cli):
    (run / "notes.txt").write_text("mine")
    before, concepts = size_of(run), lc_ray.open_run(run).concepts(3)
    planned = cli("gc", run, "--dry-run", "--json").json
    assert size_of(run) == before
    summary = cli("gc", run, "--json").json
    assert summary["freed"] == planned["freed"] == before - size_of(run) and summary["kept"] == size_of(run)
    assert {stage["results"] for stage in summary["stages"].values()} == {2} and "resamples" in summary["stages"]
    assert all((run / place).exists() for place in passes[1][2].values()) and (run / "notes.txt").exists()
    assert len(list((run / "centroids").iterdir())) == 1
    assert not status(run, check_sums=True)["damage"] and (lc_ray.open_run(run).concepts(3) == concepts).all()
    lc_ray.discover(None, run, progress=False)
    assert json.loads((run / "manifest.json").read_text())["current"]["computed"] == []
    assert "nothing to free" in cli("gc", run).out


def test_a_users_files_and_edits_stay_in_a_superseded_result(run, passes, cli):
    superseded = run / passes[1][0]["vectors/1"]
    backup = shutil.copytree(superseded, run / "backup" / superseded.name)
    backed_up = size_of(backup)
    mine = [next(superseded.glob("*.arrow")), superseded / "notes.txt", superseded / "parts/notes.txt"]
    for path in mine:
        path.write_text("mine")
    summary = cli("gc", run, "--json").json
    assert {path for path in superseded.rglob("*") if path.is_file()} == set(mine)
    assert set(mine) <= {run / path for path in summary["left"]}
    assert size_of(backup) == backed_up
    assert "nothing to free" in cli("gc", run).out


@pytest.mark.parametrize("from_an_earlier_version", [False, True])
def test_a_labelled_clustering_comes_back_without_extracting_or_clustering(run, passes, cli, from_an_earlier_version):
    label_layer_1(cli, run)
    if from_an_earlier_version:
        for path in run.rglob("result.json"):
            path.write_text(json.dumps({k: v for k, v in json.loads(path.read_text()).items() if k != "made_from"}))
    collect_garbage(run)
    assert not (run / passes[1][1]["vectors/2"]).exists()
    lc_ray.discover(None, run, layers=[1], sample=30, progress=False)
    computed = json.loads((run / "manifest.json").read_text())["current"]["computed"]
    assert {name.split("/")[0] for name in computed} == {"tags", "alignment"} and results_of(run) == passes[1][0]


def test_a_bcn_and_its_classifier_outlive_the_runs_later_passes(own_run, cli, tmp_path):
    first = results_of(own_run)
    built = lc_ray.build_bcn(own_run, tiny.SAMPLE[500:510], tmp_path / "bcn", threshold=0.5, progress=False)
    for layer in (1, 2):
        lc_ray.discover(None, own_run, layers=[layer], sample=20, k=3, progress=False)
    assert collect_garbage(own_run)["stages"]["vectors"]["results"] == 1
    assert (own_run / first["vectors/3"]).exists()
    assert cli("bcn", "export", tmp_path / "bcn", "--json").json["instances"] == built["instances"]
    assert lc_ray.build_bcn(own_run, tiny.SAMPLE[510:515], tmp_path / "bcn", progress=False)["labelled_now"] == 5


def test_a_kill_at_any_step_leaves_a_whole_run(run, monkeypatch):
    expected, remove = collect_garbage(run, dry_run=True)["kept"], Folder.remove
    done = set()

    def one_more_then_killed(folder, path, recursive=False):
        if path not in done:
            done.add(path)
            remove(folder, path, recursive)
            raise KeyboardInterrupt

    monkeypatch.setattr(Folder, "remove", one_more_then_killed)
    while size_of(run) > expected:
        with pytest.raises(KeyboardInterrupt):
            collect_garbage(run)
        assert not status(run, check_sums=True)["damage"]
    assert len(done) > 40 and size_of(run) == expected


def test_it_refuses_a_busy_run_a_damaged_label_file_and_a_strange_folder(run, cli, tmp_path):
    label_layer_1(cli, run)
    with exclusive(Folder(run)):
        assert "Another lc-ray" in cli("gc", run).err
    next((run / "labels").glob("*.json")).write_text("{")
    before = size_of(run)
    assert "nothing was deleted" in cli("gc", run).err and size_of(run) == before
    assert cli("gc", tmp_path / "nowhere").code == 2 and not (tmp_path / "nowhere").exists()


def test_a_file_of_labels_that_names_no_clustering_stops_it(run):
    (run / "labels").mkdir()
    (run / "labels/1.json").write_text('{"format": 1, "answers": [{"layer": 1}]}')
    with pytest.raises(lc_ray.InputError, match="damaged, so nothing was deleted"):
        collect_garbage(run)


def test_in_a_bucket(run, s3):
    for stage in ("sentences", "occurrences", "tags", "alignment", "stability", "resamples", "centroids", "clusters"):
        shutil.rmtree(run / stage)  # this server is slow
    expected = collect_garbage(run, dry_run=True)
    s3.fs.put(str(run), url := f"{s3.bucket()}/run", recursive=True)
    assert collect_garbage(url)["stages"] == expected["stages"] and s3.fs.du(url) == expected["kept"]

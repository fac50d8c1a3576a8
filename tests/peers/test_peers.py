"""Importing and exporting the files of ConceptX, Transformers Concept Net and NeuroX."""

import json

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest
import requests
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.metrics import adjusted_rand_score

import lc_ray
from lc_ray.labels.store import LabelStore
from lc_ray.store.folder import Folder

SENTENCES = ["the otter  swam .", "", "a|b otter ran", "the otter  swam ."]
FILES = {
    "sentences.json": json.dumps(SENTENCES),
    "labels_POS.json": json.dumps(["DT NN VBD N/A", "", "POS_UNK NN|||X VBD", "DT NN VBD N/A"]),
    "layer2/clusters-3.txt": "ran|||1|||2|||2|||7\nswam|||1|||0|||2|||7\notter|||2|||2|||1|||3\n"
    "otter|||1|||0|||1|||3\na|b|||1|||2|||0|||0\n",
    "layer2/annotations.json": json.dumps({"c3": "River  mammals", "c7": "Verbs: motion, tense: past; other"}),
}


@pytest.fixture
def theirs(tmp_path):
    (tmp_path / "theirs/layer2").mkdir(parents=True)
    for name, text in FILES.items():
        (tmp_path / "theirs" / name).write_text(text)
    return tmp_path / "theirs"


def labels_of(run):
    return {answer.concept: answer.labels for answer in LabelStore(Folder(run)).answers()}


def test_clusters_are_aligned_explored_and_exported_as_they_came(cli, serve, theirs, tmp_path):
    assert cli("import", theirs, "-o", tmp_path / "run", "--json").json["state"] == "complete"
    assert cli("import", theirs, "-o", tmp_path / "run", "--json").json["computed"] == []
    run = lc_ray.open_run(tmp_path / "run")
    assert run.tokens()["word"].to_pylist() == ["otter", "swam", "a|b", "otter", "ran"]
    assert run.concepts(2).tolist() == [0, 1, 2, 0, 1] and labels_of(run.path)[0] == ("River mammals",)
    aligned = [(row["concept"], row["tag"]) for row in run.alignment().to_pylist() if row["tagset"] == "POS"]
    assert aligned == [(0, "NN"), (1, "VBD")]
    for ask in (run.vectors, run.tree):
        with pytest.raises(lc_ray.MissingPartError):
            ask(2)
    with requests.Session() as client:
        client.trust_env, url = False, serve(run.path)
        assert client.get(f"{url}api/concept?layer=2&concept=0").json()["concept"]["size"] == 2
        assert "--model" in client.get(f"{url}api/map?layer=2").json()["error"]
    assert (
        "--model" in cli("run", "-o", run.path, "-k", 2).err
        and "fixed" in cli("run", "-o", run.path, "--sample", 1).err
    )
    cli("import", theirs, "-o", tmp_path / "twin")
    matches = lc_ray.compare([run, tmp_path / "twin"], tmp_path / "both", progress=False).tables["matches"]
    assert set(matches["verdict"].to_pylist()) == {"shared"}
    assert cli("export", run.path, "-o", tmp_path / "back").code == 0
    exported = {name: (tmp_path / "back" / name).read_text() for name in FILES}
    annotations = json.loads(exported["layer2/annotations.json"])
    assert annotations.pop("c0").startswith("(no label) ")
    assert exported | {"layer2/annotations.json": json.dumps(annotations)} == FILES
    assert cli("import", tmp_path / "back", "-o", tmp_path / "again").code == 0
    assert labels_of(tmp_path / "again") == labels_of(run.path)

    # Transformers Concept Net begins at layer 0, opens one name, and looks up every cluster's annotation.
    for layer in ("layer0", "layer2"):
        lines = (tmp_path / "back" / layer / "clusters-600.txt").read_text().splitlines()
        annotated = json.loads((tmp_path / "back" / layer / "annotations.json").read_text())
        assert "c0" in annotated and {"c" + line.split("|||")[4] for line in lines} == set(annotated)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("layer2/clusters-3.txt", "otter|||1|||0|||2|||3", "line 1 has 'otter' as word 2 of sentence 0"),
        ("layer2/clusters-3.txt", "otter|||1|||0|||1|||3\n\notter|||1|||0|||1|||7", "lines 1 and 3"),
        ("layer2/clusters-3.txt", "otter 1 0 1 3", "line 1: expected word|||"),
        ("layer2/annotations.json", '{"c9": "x"}', "name c9"),
        ("labels_POS.json", '["DT NN"]', "Line 1 has 4 words"),
        ("clusters-9.txt", "otter|||1|||0|||1|||3", "--layers"),
        ("x.hdf5", "not HDF5", "Can't read"),
    ],
)
def test_files_that_do_not_fit_leave_no_folder(cli, theirs, tmp_path, name, text, message):
    (theirs / name).write_text(text)
    done = cli("import", theirs, "-o", tmp_path / "run")
    assert done.code == 2 and message in done.err and not (tmp_path / "run").exists()


def test_activations_are_clustered_and_go_back_unchanged(cli, tmp_path):
    random, names = np.random.default_rng(0), ["a b c d", "e f g", "a b c d (Occurrence 2)"]
    arrays = [random.normal(size=(2, n, 5)).astype(np.float32) for n in (4, 3, 4)]
    arrays[1][:, 1] = 0
    with h5py.File(tmp_path / "x.hdf5", "w") as file:
        for number, x in enumerate(arrays):
            file[str(number)] = x
        file.create_dataset(
            "sentence_to_index", data=[json.dumps({n: str(i) for i, n in enumerate(names)})], dtype=h5py.string_dtype()
        )
    assert "1 word(s) have a vector of zeros" in cli("import", tmp_path / "x.hdf5", "-o", tmp_path / "run", "-k", 3).out
    run, x = lc_ray.open_run(tmp_path / "run"), np.delete(np.concatenate(arrays, 1), 5, 1)
    np.testing.assert_array_equal(run.vectors(1), x[1])
    assert adjusted_rand_score(run.concepts(1), fcluster(linkage(x[1], "ward"), 3, "maxclust")) == 1

    assert cli("export", run.path, "-o", tmp_path / "out", "--format", "neurox,neurox-json").code == 0
    with h5py.File(tmp_path / "out/activations.hdf5") as file:
        assert list(json.loads(file["sentence_to_index"][0])) == names
        assert all(np.array_equal(file[str(number)], x) for number, x in enumerate(arrays))
    assert cli("import", tmp_path / "out/activations-layer1.json", "-o", tmp_path / "again").code == 0
    np.testing.assert_array_equal(lc_ray.open_run(tmp_path / "again").vectors(1), x[1])


@pytest.mark.parametrize("form", ["tcn", "parallel"])
def test_a_run_goes_out_and_back_and_its_labels_train_a_bcn(cli, own_run, model_dir, corpus, tmp_path, form):
    back = tmp_path / "back"
    (tmp_path / "l.csv").write_text("layer,concept,annotator,question,answer,labels\n3,4,consolidated,q1,yes,SEM:x")
    cli("labels", "import", own_run, tmp_path / "l.csv")
    assert cli("export", own_run, "-o", tmp_path / "out", "--format", form).code == 0
    done = cli("import", tmp_path / "out", "-o", back)
    assert done.code == 0 and "manifest.json" not in done.out + done.err
    assert "--model" in cli("bcn", "train", back).err
    assert cli("run", "-o", back, "--model", model_dir).code == 0
    ours, imported = lc_ray.open_run(own_run), lc_ray.open_run(back)
    assert imported.tokens().equals(ours.tokens()) and labels_of(back) == {4: ("SEM:x",)}
    np.testing.assert_array_equal(imported.concepts(3), ours.concepts(3))
    np.testing.assert_allclose(imported.vectors(3), ours.vectors(3), rtol=2e-3, atol=1e-4)
    if form == "tcn":
        assert not imported.sentences()["text"].equals(ours.sentences()["text"])
        matches = lc_ray.compare([ours, back], tmp_path / "both", stability=1, progress=False).tables["matches"]
        assert set(matches["overlap"].to_pylist()) == {1}
        assert (
            cli("bcn", "train", back).code
            == cli("bcn", "build", back, corpus, "-o", tmp_path / "bcn", "--threshold", 0.5).code
            == 0
        )
        assert cli("bcn", "export", tmp_path / "bcn", "--label", "SEM", "--json").json["concepts"] == 1
    else:
        assert len(lc_ray.discover(None, back, k=5, progress=False).tree(3)) == len(ours.tokens()) - 1


def test_the_atlas_table_and_what_neurox_needs(cli, trained_run, tmp_path):
    run = trained_run[0]
    assert "--keep-all" in cli("export", run.path, "-o", tmp_path, "--format", "neurox").err
    assert cli("export", run.path, "-o", tmp_path, "--format", "atlas").code == 0
    table = pq.read_table(tmp_path / "atlas-layer3.parquet")
    np.testing.assert_array_equal(table["vector"].to_pylist(), run.vectors(3))
    assert table["concept"].to_pylist() == run.concepts(3).tolist()
    assert all(f"[{row['word']}]" in row["text"] for row in table.select(["word", "text"]).to_pylist())

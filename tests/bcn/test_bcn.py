"""`bcn build`, `bcn export` and `bcn neurons`."""

import gzip
import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import tiny
import yaml
from sklearn.linear_model import LogisticRegression

import lc_ray
from lc_ray.bcn.building import shard_labeller, shard_records
from lc_ray.bcn.exporting import batches
from lc_ray.bcn.exporting import stages as export
from lc_ray.bcn.neurons import probing as neurons
from lc_ray.store.folder import Folder

NEW = tiny.SAMPLE[500:]
HEADER = "layer,concept,annotator,question,answer,labels\n"


def write(path, lines):
    with (gzip.open if path.suffix == ".gz" else open)(path, "wt", encoding="utf-8") as file:
        file.write("\n".join(lines) + "\n")
    return path


def instances(folder):
    return pd.read_parquet(folder / "instances")


def same(a, b):
    pd.testing.assert_frame_equal(a, b, atol=1e-4)


@pytest.fixture(scope="module")
def built(trained_run, tmp_path_factory):
    root = tmp_path_factory.mktemp("bcn")
    corpus = write(root / "new.txt.gz", [*tiny.SAMPLE[:20], *NEW, NEW[0], "=1+1 <b> \u200b | x"])
    summary = lc_ray.build_bcn(
        trained_run[0], corpus, root / "bcn", threshold=0.6, shard_size=70, words="all", progress=False
    )
    return root / "bcn", corpus, summary


@pytest.fixture
def build(trained_run, tmp_path):
    def call(corpus, run=trained_run[0], **settings):
        return lc_ray.build_bcn(
            run, corpus, tmp_path / "bcn", progress=False, **{"threshold": 0.6, "words": "all"} | settings
        )

    return call


def test_instances_are_the_confident_words_of_the_new_sentences(built, trained_run):
    (folder, _, summary), run = built, trained_run[0]
    sentences = pd.read_parquet(folder / "sentences")
    assert sentences["text"].tolist()[:-2] == NEW and sentences["sentence_id"].tolist() == list(range(20, 322))
    every = run.assign(sentences["text"].tolist(), words="all").to_pandas().dropna()
    expected = every[every["confidence"] >= 0.6].drop(columns="confident").reset_index(drop=True)
    same(
        instances(folder).iloc[:, :5],
        expected.assign(sentence_id=expected["sentence_id"] + 20).astype({"concept": "int32"}),
    )
    assert (summary["left_out"], summary["classified"], summary["instances"]) == (20, len(every), len(expected))
    counts = Counter(word for words in run.sentences()["words"].to_pylist() for word in words)
    assert summary["yield"][0]["kept"] == sum(word not in counts for word in expected["word"])
    assert summary["yield"][2]["classified"] == sum(2 <= counts[word] <= 10 for word in every["word"])
    assert any("erases 1 word" in note for note in summary["notes"]) and not list(folder.rglob("*.arrow"))


@pytest.mark.parametrize("words", ["selected", "similar"])
def test_words_follow_the_runs_selection(built, trained_run, build, tmp_path, words):
    build(built[1], words=words)
    run, every = trained_run[0], instances(built[0])
    counts = Counter(word for row in run.sentences()["words"].to_pylist() for word in row)
    least = 2 if words == "selected" else 0
    expected = every[[least <= counts[word] <= 150 for word in every["word"]]].reset_index(drop=True)
    assert len(expected) < len(every)
    same(instances(tmp_path / "bcn"), expected)


def test_the_runs_sentences_are_left_out_however_they_are_split(build, trained_run):
    split = [" ".join(words) for words in trained_run[0].sentences()["words"].to_pylist()[:9]]
    assert build(split, pretokenized=True)["sentences"] == 0
    assert build(None, include_training=True)["sentences"] == 9


def test_an_interrupted_build_resumes_by_shard(built, build, tmp_path, monkeypatch):
    real = shard_labeller.ShardLabeller.__call__

    def failing(self, job, advance):
        if job.start >= 140:
            raise KeyboardInterrupt
        real(self, job, advance)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shard_labeller.ShardLabeller, "__call__", failing)
        build(built[1], shard_size=70)
    with pytest.raises(lc_ray.InputError, match="unfinished: 140 of its 322"):
        export.export_bcn(str(tmp_path / "bcn"))
    first = min((tmp_path / "bcn/instances").iterdir())
    first.write_bytes(first.read_bytes()[:50])
    assert build(None, shard_size=11)["labelled_now"] == 322 - 70
    same(instances(tmp_path / "bcn"), instances(built[0]))


def test_added_files_cost_only_themselves_and_renumber_nothing(build, tmp_path, own_run):
    b, a = write(tmp_path / "b.txt", NEW[:40]), write(tmp_path / "a.txt", NEW[40:70])
    build(b, own_run)
    before = instances(tmp_path / "bcn")
    lc_ray.train_classifier(lc_ray.discover(None, own_run, k=4, progress=False), progress=False)
    b.touch()
    summary = build([a, b, shutil.copy(b, tmp_path / "c.txt")], own_run)
    after = instances(tmp_path / "bcn")
    assert summary["labelled_now"] == 30 and after[: len(before)].equals(before)
    assert after[len(before) :]["sentence_id"].min() >= 40 and after[len(before) :]["concept"].max() > 4
    assert "keeps to those" in summary["notes"][0] and "another name" in summary["notes"][1]
    for settings, said in (({"threshold": 0.7}, "begun with --threshold 0.6"), ({"words": "selected"}, "--words all")):
        with pytest.raises(lc_ray.InputError, match=said):
            build(a, own_run, **settings)
    with pytest.raises(lc_ray.InputError, match="has changed since"):
        build(write(a, NEW[40:71]), own_run)
    assert instances(tmp_path / "bcn").equals(after) and build(None, own_run)["labelled_now"] == 0


def test_a_rerun_keeps_its_settings_and_knows_a_file_that_moved(trained_run, tmp_path):
    def build(corpus, **settings):
        return lc_ray.build_bcn(trained_run[0], corpus, tmp_path / "bcn", progress=False, **settings)

    build(write(tmp_path / "a.txt", NEW[:20]), threshold=0.5, words="selected", pretokenized=True)
    build([(tmp_path / "a.txt").rename(tmp_path / "moved.txt"), write(tmp_path / "b.txt", NEW[20:40])])
    before = instances(tmp_path / "bcn")
    assert pd.read_parquet(tmp_path / "bcn/sentences")["words"].map(" ".join).tolist() == NEW[:40]
    for directory in ("sentences", "corpus"):
        shutil.rmtree(tmp_path / "bcn" / directory)
    (tmp_path / "b.txt").touch()
    assert build([tmp_path / "b.txt", tmp_path / "moved.txt"])["labelled_now"] == 40
    same(instances(tmp_path / "bcn"), before)
    with pytest.raises(lc_ray.InputError, match="has changed since"):
        build(write(tmp_path / "moved.txt", NEW[:21]))


def test_a_file_added_by_mistake_blocks_nothing(build, tmp_path, monkeypatch):
    first, real = build(NEW[:20]), shard_labeller.ShardLabeller.__call__

    def failing(self, job, advance):
        real(self, job, advance)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shard_labeller.ShardLabeller, "__call__", failing)
        build(NEW[20:], shard_size=20)
    found = export.export_bcn(str(tmp_path / "bcn"))
    assert found["instances"] == first["instances"] and "yet to finish" in found["notes"][0]
    assert build(None, drop_unfinished=True)["instances"] == len(instances(tmp_path / "bcn")) == first["instances"]


def test_an_interrupted_export_leaves_nothing_in_the_next(labelled, tmp_path, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(batches, "BATCH_ROWS", 300)
        patch.setattr(export, "data_card", stop)
        assert labelled[0]().code == 130
    assert labelled[0]().json["instances"] == len(exported(tmp_path / "out"))


def test_moses_in_processes_changes_nothing(built, build, tmp_path, monkeypatch):
    monkeypatch.setattr("lc_ray.stages.streaming.WORTH_PROCESSES", 0)
    build(built[1], shard_size=70, workers=1)
    same(instances(tmp_path / "bcn"), instances(built[0]))


@pytest.mark.slow
def test_actors_on_every_cpu_are_still_fed(shared_ray, built, build, tmp_path):
    build(built[1], shard_size=30, engine="ray", workers=2, device="cpu")
    same(instances(tmp_path / "bcn"), instances(built[0]))


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("auto", 0.05)])
def test_on_a_gpu(cuda, build, trained_run, tmp_path, dtype, tolerance):
    build(NEW[:30], device=cuda, dtype=dtype, threshold=0, shard_size=12)
    found = instances(tmp_path / "bcn")
    expected = trained_run[0].assign(NEW[:30], words="all", device="cpu").to_pandas()
    assert found["word"].tolist() == expected["word"].tolist()
    np.testing.assert_allclose(found["confidence"], expected["confidence"], atol=tolerance)
    # Above one half, no other concept can be nearly as likely, so rounding can't change the choice.
    clear = expected["confidence"] > 0.5 + tolerance
    assert clear.any() and found["concept"][clear].tolist() == expected["concept"][clear].tolist()


def test_a_build_needs_a_classifier(news_run, corpus, cli, tmp_path):
    outcome = cli("bcn", "build", news_run.path, corpus, "-o", tmp_path / "bcn")
    assert outcome.code == 2 and "lc-ray bcn train" in outcome.err and not (tmp_path / "bcn").exists()


@pytest.fixture
def labelled(built, own_run, cli, tmp_path):
    """An exporter, with two siblings labelled together, one of them also alone, and two other concepts."""
    siblings = lc_ray.open_run(own_run).summary(3)["sibling"].to_pylist()
    a, b = next(pair for pair in enumerate(siblings) if pair[1] is not None)
    c, d, e = [n for n in range(12) if n not in (a, b)][:3]
    rows = [
        f"3,{b},consolidated,q2,yes,SEM:origin:europe",
        f"3,{a},consolidated,q1,yes,SEM:origin:europe:north sea;=LEX|<b>",
        f"3,{a},first,q1,yes,SEM:other",
        f"3,{c},consolidated,q1,yes,SEM:originality",
        f"3,{d},first,q1,yes,SEM:origin:asia",
        f"3,{e},consolidated,q1,no,",
    ]
    assert cli("labels", "import", own_run, write(tmp_path / "labels.csv", [HEADER, *rows])).code == 0

    def call(*flags):
        return cli("bcn", "export", built[0], "--run", own_run, "-o", tmp_path / "out", "--json", *flags)

    return call, (a, b, c, d)


def exported(folder):
    files = sorted((folder / "data").iterdir())
    rows = pd.concat(pd.read_parquet(file).assign(split=file.name.split("-")[0]) for file in files)
    return rows.sort_values(["sentence_id", "position"], ignore_index=True)


def with_concepts(rows):
    """The first columns of those exported rows that have a concept, in the form of stored instances."""
    return rows.dropna(subset="concept").iloc[:, :8].astype({"concept": "int32"}).reset_index(drop=True)


def test_every_format_holds_every_instance_with_todays_labels(built, labelled, tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_ROWS", 600)
    (call, (a, b, _, d)), out = labelled, tmp_path / "out"
    summary, rows = call("--format", "parquet,jsonl,parallel").json, exported(out)
    same(with_concepts(rows), instances(built[0]))
    assert all(words[at] == word for words, at, word in rows[["words", "position", "word"]].values)
    labels = {n: (list(own["labels"].iloc[0]), own["label_source"].iloc[0]) for n, own in rows.groupby("concept")}
    assert labels[a] == (["SEM:origin:europe:north sea", "=LEX|<b>", "SEM:origin:europe"], "consolidated")
    assert labels[b] == (["SEM:origin:europe"], "consolidated")
    assert labels[d][0][0].startswith(f"AUTO:{d}:") and labels[d][1] == "automatic"
    assert rows.groupby(rows["words"].map(tuple))["split"].nunique().max() == 1
    assert summary["splits"] == rows["split"].value_counts().to_dict() and len(list(out.glob("data/train*"))) > 1

    lines = [json.loads(line) for file in out.glob("jsonl/*") for line in file.read_text().splitlines()]
    assert sorted((r["sentence_id"], r["position"], r["word"]) for r in lines) == list(map(tuple, rows.values[:, :3]))
    tagged = Counter(
        pair
        for file in out.glob("parallel/*.word")
        for pair in zip(file.read_text().split(), file.with_suffix(".label").read_text().split(), strict=True)
        if pair[1] != "N/A"
    )
    assert tagged == Counter(zip(rows["word"], ("|||".join(x).replace(" ", "_") for x in rows["labels"]), strict=True))

    europe, own = (
        pd.read_csv(out / "labels.csv").set_index("label").loc["SEM:origin:europe"],
        rows[["SEM:origin:europe" in labels for labels in rows["labels"]]],
    )
    assert (europe["tokens"], europe["types"]) == (len(own), own["word"].nunique()) and "first" in europe["made_by"]
    card = (out / "README.md").read_text()
    assert "<b>" not in card and "'=LEX" in (out / "labels.csv").read_text() and str(tmp_path.parent) not in card
    patterns = yaml.safe_load(card.split("---")[1])["configs"][0]["data_files"]
    assert sum(len(list(out.glob(entry["path"]))) for entry in patterns) == len(list(out.glob("data/*")))
    assert pd.read_csv(out / "audit.csv")["concept"].value_counts().to_dict() == (
        rows["concept"].value_counts().clip(upper=5).to_dict()
    )


def test_a_row_for_each_sentence_holds_the_same_instances(labelled, tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_ROWS", 600)
    call, out = labelled[0], tmp_path / "out"
    call()
    expected = exported(out)
    assert str(pq.read_schema(next(out.glob("data/*"))).field("words").type) == "list<element: string>"
    summary = call("--rows", "sentences", "--format", "parquet,jsonl").json
    rows = pd.concat(map(pd.read_parquet, out.glob("data/*"))).sort_values("sentence_id")
    assert rows["sentence_id"].is_unique and all(Path(file).exists() for file in summary["files"])
    lists = ["position", "word", "concept", "confidence", "labels", "label_source"]
    found = rows.explode(lists, ignore_index=True)
    for column in ["sentence_id", *lists, "words"]:
        np.testing.assert_equal(*([np.asarray(c).tolist() for c in table[column]] for table in (found, expected)))
    lines = [json.loads(line) for file in out.glob("jsonl/*") for line in file.read_text().splitlines()]
    assert {row["sentence_id"]: row["word"] for row in lines} == dict(
        zip(rows["sentence_id"], map(list, rows["word"]), strict=True)
    )


@pytest.mark.slow
def test_rays_workers_write_the_same_data_set(shared_ray, labelled, tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_ROWS", 600)
    contents = []
    for engine in ("local", "ray"):
        files = labelled[0]("--engine", engine, "--max-per-word", 3).json["files"]
        contents.append({file: Path(file).read_bytes() for file in files})
    assert contents[0] == contents[1]


def test_each_shards_record_is_read_once_and_a_lost_index_loses_nothing(build, tmp_path, monkeypatch):
    monkeypatch.setattr(shard_records, "VOLUME_DIGITS", 1)
    reads, get_json = Counter(), Folder.get_json
    monkeypatch.setattr(Folder, "get_json", lambda self, path: reads.update([path]) or get_json(self, path))
    build(NEW[:22], shard_size=4)
    whole = build(NEW[22:31], shard_size=4)
    export.export_bcn(str(tmp_path / "bcn"))
    assert [count for path, count in reads.items() if path.startswith("shards/")] == [1] * 9
    expected = instances(tmp_path / "bcn")
    (tmp_path / "bcn/ledger/00000000001.json").write_text("{")
    (tmp_path / "bcn/instances/000000000022.parquet").unlink()
    again = build(None)
    assert again["labelled_now"] == 4 and (again["instances"], again["yield"]) == (whole["instances"], whole["yield"])
    same(instances(tmp_path / "bcn"), expected)


def test_filters_caps_and_the_form_without_text(built, labelled, tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_ROWS", 600)
    (call, (a, b, c, _)), out, every = labelled, tmp_path / "out", instances(built[0])
    assert call("--label", "sem:origin", "--format", "jsonl,parquet").code == 0
    same(with_concepts(exported(out)), every[every["concept"].isin([a, b])].reset_index(drop=True))
    call("--labelled-only")
    capped = exported(out)["word"].value_counts().clip(upper=2)
    assert set(exported(out)["concept"].dropna()) == {a, b, c}
    assert call("--labelled-only", "--max-per-word", "2", "--splits", "100,0,0").json["splits"].keys() == {"train"}
    assert exported(out)["word"].value_counts().to_dict() == capped.to_dict() and not list(out.glob("jsonl/*"))
    summary = call("--no-text").json
    assert summary["instances"] - summary["without_concept"] == len(every)
    assert not {"word", "words"} & set(exported(out)) and not (out / "audit.csv").exists()
    assert exported(out).dropna(subset="concept")["line"].tolist() == (every["sentence_id"] + 1).tolist()
    assert "SEM:origin:europe" in call("--label", "SEM:origin:eur").err and call("--splits", "80,10").code == 2


def test_a_filled_in_audit_is_never_replaced(labelled, tmp_path):
    labelled[0]()
    (audit := tmp_path / "out/audit.csv").write_text("checked")
    assert "has been edited" in labelled[0]().err and audit.read_text() == "checked"


def test_hugging_face_datasets_loads_the_export(built, labelled, tmp_path):
    datasets = pytest.importorskip("datasets")
    summary = labelled[0]().json
    assert datasets.load_dataset(str(tmp_path / "out"), cache_dir=tmp_path / "cache").num_rows == summary["splits"]


def test_the_elastic_net_is_scikit_learns():
    random = np.random.default_rng(0)
    x = random.normal(size=(300, 20))
    y = (x[:, 0] - x[:, 1] + random.normal(size=300) > 0.5).astype(int)
    peer = LogisticRegression(solver="saga", l1_ratio=0.75, C=1 / (300 * 0.04), tol=1e-8, max_iter=5000).fit(x, y)
    w, bias, _ = neurons.elastic_net(x, y, 0.03, 0.01)
    np.testing.assert_allclose([*w, bias], [*peer.coef_[0], *peer.intercept_], atol=2e-3)


def test_planted_neurons_are_found_and_the_baselines_fail():
    random, planted = np.random.default_rng(0), [17, 140, 141, 299]
    x = random.normal(size=(3000, 300)) * random.uniform(0.1, 30, 300)
    y = ((x / x.std(0))[:, planted] @ [1, -1, 1, 1] > 0).astype(int)
    split = random.choice(3, 3000, p=[0.8, 0.1, 0.1])
    found = neurons.analyse(x, y, random.integers(2, size=3000), split, l1=0.01, l2=0.01, margin=0.02, seed=0)
    assert found["fewest"] == 4 and sorted(found["order"][:4]) == planted and found["fewest_accuracy"] > 0.95
    assert max(found["control"], found["fewest_control"], found["random_accuracy"]) < 0.62


def test_neurons_of_a_concept_and_a_tag(built, cli, tmp_path):
    concept = instances(built[0])["concept"].mode()[0]
    found = cli("bcn", "neurons", built[0], "--concept", concept, "--size", 200, "-o", tmp_path / "a", "--json").json
    assert found["neurons"] == 4 * 32 and found["accuracy"] > 0.75 and found["instances"] == 200
    assert len(pd.read_csv(tmp_path / "a/neurons.csv")) == 128 and all(Path(file).exists() for file in found["files"])
    shown = cli("bcn", "neurons", built[0], "--tag", "casing:title", "--size", 100, "--layers", 0, "-o", tmp_path / "b")
    assert "100 instances" in shown.out and "All 32" in shown.out
    for flags, said in (([], "Give one of"), (["--tag", "casing:x"], "title"), (["--label", "A"], "no consolidated")):
        assert said in cli("bcn", "neurons", built[0], *flags).err

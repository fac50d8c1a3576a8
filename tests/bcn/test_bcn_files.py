"""A BCN's files: what it takes in, what it leaves alone, how it is repaired, and what its exports hold."""

import json
import shutil
import tracemalloc
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tiny

import lc_ray
from lc_ray.bcn.building import shard_labeller
from lc_ray.bcn.exporting import formats
from lc_ray.bcn.exporting.contexts import LONGEST_WHOLE, REACH
from lc_ray.labels.answers import Answer
from lc_ray.labels.store import LabelStore
from lc_ray.store.folder import Folder

NEW = list(dict.fromkeys(tiny.SAMPLE[500:]))


def write(path, lines):
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


@pytest.fixture
def bcn(tmp_path):
    return tmp_path / "bcn"


@pytest.fixture
def build(trained_run, bcn):
    def call(corpus, run=trained_run[0], **settings):
        return lc_ray.build_bcn(run, corpus, bcn, progress=False, **{"threshold": 0.3, "shard_size": 10} | settings)

    return call


def texts(bcn):
    return pd.read_parquet(bcn / "sentences")["text"].tolist()


def test_a_build_leaves_a_users_files_alone(build, bcn, tmp_path):
    corpus = write(tmp_path / "a.txt", NEW[:12])
    build(corpus)
    with pytest.raises(lc_ray.InputError, match="not valid JSON"):
        build([write(tmp_path / "b.txt", NEW[12:20]), write(tmp_path / "c.jsonl", ['"Fine."'] * 300 + ["{"])])
    in_use = json.loads((bcn / "manifest.json").read_text())["current"]["resolved"]["files"][0]["corpus"]
    (copy,) = set((bcn / "corpus").iterdir()) - {bcn / in_use}
    places = [bcn / "corpus", bcn / "corpus/mine", copy, bcn / "shards", bcn / "ledger", bcn / "instances"]
    mine = [write(place / "000000-notes.txt", ["mine"]) for place in places]
    summary = build(corpus.rename(tmp_path / "moved.txt"))
    assert all(path.read_text() == "mine\n" for path in mine)
    assert list(copy.iterdir()) == [mine[2]]
    assert any("1 file(s) in unused copies" in note for note in summary["notes"])


def test_dropping_an_unfinished_build_keeps_an_edited_shard(build, bcn, monkeypatch):
    build(NEW[:10])
    label = shard_labeller.ShardLabeller.__call__

    def label_one(self, job, advance):
        if job.start > 10:
            raise KeyboardInterrupt
        label(self, job, advance)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shard_labeller.ShardLabeller, "__call__", label_one)
        build(NEW[10:30])
    (bcn / "instances/000000000010.parquet").write_text("my edit")
    build(None, drop_unfinished=True)
    assert texts(bcn) == NEW[:10]
    assert (bcn / "damaged/instances/000000000010.parquet").read_text() == "my edit"


@pytest.mark.parametrize(
    ("later", "repeated"),
    [
        (NEW[:30], 20),
        ([*NEW[20:25], *NEW[:20], *NEW[25:30]], 20),
        ([*NEW[:19], f"{NEW[19]} And more.", NEW[20]], 19),
        ([*NEW[:9], NEW[40], *NEW[10:21]], 0),
    ],
    ids=["grown", "grown at both ends", "grown in its last line", "another file"],
)
def test_a_file_that_has_grown_and_moved_is_taken_in_once(build, bcn, tmp_path, monkeypatch, later, repeated):
    monkeypatch.setattr("lc_ray.corpus.readers.BLOCK_SENTENCES", 7)
    build(write(tmp_path / "a.txt", NEW[:20]))
    summary = build(write(tmp_path / "b.txt", later))
    added = [line for line in later if line not in NEW[:20]] if repeated else later
    assert texts(bcn) == NEW[:20] + added
    assert (summary["repeated"], summary["left_out"]) == (repeated, 0)
    assert build(tmp_path / "b.txt")["labelled_now"] == 0


def test_versions_of_one_file_in_one_build_count_once(build, bcn, tmp_path):
    build([write(tmp_path / f"{length}.txt", NEW[:length]) for length in (25, 3, 14)])
    assert Counter(texts(bcn)) == Counter(NEW[:25])


def test_a_file_is_recognised_in_a_bcn_that_recorded_no_marks(build, bcn):
    build(NEW[:12])
    manifest = json.loads((bcn / "manifest.json").read_text())
    for name in ("marks", "repeated", "stamp"):
        del manifest["current"]["resolved"]["files"][0][name]
    (bcn / "manifest.json").write_text(json.dumps(manifest))
    build(NEW[:15])
    assert texts(bcn) == NEW[:15]


@pytest.mark.parametrize("pattern", ["shards/*", "ledger/*", "pinned/*", "corpus/*/*.parquet", "instances/*"])
@pytest.mark.parametrize("is_lost", [False, True], ids=["cut short", "lost"])
def test_a_repair_brings_every_file_back(build, bcn, cli, tmp_path, pattern, is_lost):
    build(write(tmp_path / "a.txt", NEW[:10]))
    whole = {path: path.read_bytes() for path in bcn.glob(pattern)}
    for path in whole:
        path.unlink() if is_lost else path.write_bytes(whole[path][:20])
    if pattern == "ledger/*" and is_lost:
        assert cli("status", bcn, "--check").code == 0
        return
    assert cli("status", bcn, "--check").code == 1
    summary = cli("status", bcn, "--repair", "--json").json
    assert (summary["state"], len(summary["repaired"]), summary["set_aside"]) == ("complete", len(whole), [])
    assert {path: path.read_bytes() for path in whole} == whole


def test_a_repair_keeps_to_the_pinned_classifier_after_the_run_has_moved_on(build, bcn, cli, own_run):
    build(NEW[:10], own_run)
    expected = pd.read_parquet(bcn / "instances")
    lc_ray.train_classifier(lc_ray.discover(None, own_run, k=3, sample=200, progress=False), progress=False)
    lc_ray.collect_garbage(own_run)
    for pattern in ("pinned/weights*", "shards/*", "ledger/*"):
        next(bcn.glob(pattern)).unlink()
    assert cli("status", bcn, "--repair").code == 0
    pd.testing.assert_frame_equal(pd.read_parquet(bcn / "instances"), expected)

    next(bcn.glob("pinned/training*")).unlink()
    outcome = cli("status", bcn, "--repair")
    assert outcome.code == 1
    assert "no longer has the sentences" in outcome.out
    assert "Repaired" not in outcome.out


def test_status_tells_an_exports_damage_from_its_edits(build, bcn, cli):
    build(NEW[:10])
    cli("bcn", "export", bcn, "--splits", "100,0,0")
    write(bcn / "export/audit.csv", ["checked"])
    assert cli("status", bcn / "export", "--repair", "--json").json["edited"] == ["audit.csv"]
    (bcn / "export/audit.csv").rename(bcn / "checked.csv")
    (bcn / "export/data/train-00000.parquet").write_bytes(b"")
    assert "train-00000.parquet is cut short" in cli("status", bcn / "export", "--check").out
    outcome = cli("status", bcn / "export", "--repair")
    assert outcome.code == 1
    assert "Repaired" not in outcome.out
    assert cli("bcn", "export", bcn).code == 0
    assert cli("status", bcn / "export", "--check").code == 0


def test_a_row_shows_only_a_part_of_a_very_long_line(build, bcn, cli, monkeypatch):
    monkeypatch.setattr(formats, "PIECE_WORDS", 5000)
    words = " ".join(NEW).split()
    lines = [words[:LONGEST_WHOLE], words[300 : 300 + 2 * LONGEST_WHOLE]]
    build([" ".join(line) for line in lines], pretokenized=True)
    summary = cli("bcn", "export", bcn, "--format", "parquet,jsonl", "--splits", "100,0,0", "--json").json
    rows = pd.read_parquet(bcn / "export/data")
    instances = pd.read_parquet(bcn / "instances")
    assert (rows["position"] + rows["offset"]).tolist() == instances["position"].tolist()
    for row, place in zip(rows.itertuples(), instances["position"], strict=True):
        line = lines[row.sentence_id]
        assert list(row.words) == (line[max(0, place - REACH) : place + REACH + 1] if row.sentence_id else line)
        assert row.words[row.position] == row.word
    as_json = pd.read_json(bcn / "export/jsonl/train-00000.jsonl", lines=True, dtype=False)
    assert as_json["words"].tolist() == rows["words"].map(list).tolist()
    assert as_json[["position", "offset"]].values.tolist() == rows[["position", "offset"]].values.tolist()
    assert summary["notes"][0].startswith(f"{(rows['sentence_id'] == 1).sum():,} instance(s) are in lines of over")


@pytest.mark.parametrize("write_rows", [formats.write_parquet, formats.write_jsonl])
def test_memory_and_output_grow_with_a_lines_length_and_not_its_square(write_rows, tmp_path):
    def measure(length):
        instances = pa.table({"sentence_id": np.zeros(length, int), "position": np.arange(length, dtype=np.int32)})
        sentences = pa.table({"words": [[f"w{number}" for number in range(length)]]})
        tracemalloc.start()
        with (tmp_path / "file").open("wb") as file:
            write_rows(formats.Rows(instances, sentences, np.zeros(length, int)), False, file)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return np.array([peak, (tmp_path / "file").stat().st_size])

    assert (measure(4000) < 6 * measure(1000)).all()


def test_without_text_files_of_one_name_are_told_apart(build, bcn, cli, tmp_path, monkeypatch):
    for year, lines in (("y24", NEW[:3]), ("y25", NEW[3:6])):
        monkeypatch.chdir(write(tmp_path / year / "part-0.txt", lines).parent)
        build("part-0.txt")
    build(write(tmp_path / "y25/other.txt", NEW[6:9]))
    build(NEW[9:12])
    build(NEW[12:15])
    cli("bcn", "export", bcn, "--no-text")
    rows = pd.read_parquet(bcn / "export/data")
    names = ["y24/part-0.txt", "y25/part-0.txt", "other.txt", "<list> 4", "<list> 5"]
    assert rows["source"].tolist() == [names[sentence_id // 3] for sentence_id in rows["sentence_id"]]
    assert "y24/part-0.txt, y25/part-0.txt, other.txt" in (bcn / "export/README.md").read_text()


def all_text_in(folder):
    tables = [pd.read_parquet(path).to_json() for path in folder.rglob("*.parquet")]
    others = [path.read_text() for path in folder.rglob("*") if path.is_file() and path.suffix != ".parquet"]
    return "\n".join(tables + others)


def test_without_text_only_entries_of_the_vocabulary_are_written(bert, discover, model_dir, build, bcn, cli, tmp_path):
    secret = "qzx48213kv"
    lines = [f"{secret} {secret} {line}" for line in NEW[:120]]
    model = shutil.copytree(model_dir, tmp_path / "model")
    run = discover(lines, model=model, layers=[0], k=6, tagset="casing", pretokenized=True, keep_all=True)
    clustering = lc_ray.train_classifier(run, progress=False)["clustering"]
    build(lines[:20], run, include_training=True, threshold=0)
    concept = int(run.concepts(0)[0])
    suggestion = Answer(0, clustering, concept, "a-model", "q1", "yes", (f"SEM:id:{secret}", "SEM:id"), model="m")
    LabelStore(Folder(run.path)).add([suggestion])

    def export(*flags):
        summary = cli("bcn", "export", bcn, "--no-text", "--format", "parquet,jsonl", "--json", *flags).json
        names = pd.read_csv(bcn / "export/concepts.csv").query("label_source == 'automatic'")["labels"]
        words = [word for name in names for word in name.split(":", 2)[2].split(", ") if word]
        return summary["withheld"], words, secret in all_text_in(bcn / "export")

    _, every_word, has_secret = export("--all-words")
    assert has_secret
    entries = [word for word in every_word if bert[1].tokenize(word) == [word]]
    assert export() == ({"words": len(every_word) - len(entries), "labels": 0}, entries, False)
    withheld, _, has_secret = export("--suggestions")
    assert (withheld["labels"], has_secret) == (1, False)
    moved = model.rename(tmp_path / "moved")
    assert export() == ({"words": len(every_word), "labels": 0}, [], False)
    assert export("--model", moved)[1] == entries


def test_an_export_without_text_never_lies_beside_an_earlier_ones_text(build, bcn, cli):
    build(NEW[:10])
    cli("bcn", "export", bcn)
    (bcn / "export/.written.json").unlink()
    refused = cli("bcn", "export", bcn, "--no-text")
    assert refused.code == 2
    assert "may hold the text" in refused.err

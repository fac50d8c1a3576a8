"""A BCN of a corpus that is read while it is labelled: documents, budgets, layers, and each sentence once."""

import json
import random
import shutil
import unicodedata

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tiny
import yaml
from pyarrow import feather

import lc_ray
from lc_ray.bcn.building import intake, shard_labeller
from lc_ray.corpus import ranges, readers
from lc_ray.encode.encoder import Encoder
from lc_ray.stages import streaming

NEW = list(dict.fromkeys(tiny.SAMPLE[500:]))
ODD = [
    "Cafe\u0301 in Malmo\u0308 is open.",
    "We  met\u00a0Zoe\u0308 \U0001f469\u200d\U0001f4bb there.",
    "我们学习。他们也学习。",
]


def documents(count, first=0):
    """Make documents of a few sentences, with every kind of space between them."""
    draw = random.Random(first)
    rows = []
    for number in range(first, first + count):
        sentences = [*NEW[3 * number : 3 * number + 3], ODD[number % 3]]
        text = "".join(draw.choice([" ", "\n", "\r\n\r\n", " \t "]) + sentence for sentence in sentences) + "\n"
        rows.append({"id": f"doc-{number}", "url": f"https://example.org/{number}", "word": "ours", "text": text})
    return rows


def save(path, rows):
    """Save documents in the format that the name says."""
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=4)
    elif path.suffix == ".arrow":
        feather.write_feather(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".csv":
        pd.DataFrame(rows).to_csv(path, index=False)
    else:
        with pa.output_stream(path) as file:
            file.write("".join(json.dumps(row) + "\n" for row in rows).encode())
    return path


def write(path, lines):
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


@pytest.fixture
def small_rounds(monkeypatch):
    monkeypatch.setattr(intake, "FIRST_ROUND", 1500)
    monkeypatch.setattr(ranges, "RANGE_BYTES", 900)
    monkeypatch.setattr(ranges, "_STEP_BYTES", 100)
    monkeypatch.setattr(readers, "BLOCK_SENTENCES", 7)


@pytest.fixture
def build(trained_run, tmp_path):
    def call(corpus, output="bcn", run=trained_run[0], **settings):
        return lc_ray.build_bcn(run, corpus, tmp_path / output, progress=False, **{"threshold": 0} | settings)

    return call


@pytest.fixture
def table(tmp_path):
    return lambda name, output="bcn": pd.read_parquet(tmp_path / output / name)


@pytest.fixture
def interrupt(monkeypatch):
    """Run a build until it comes to a sentence_id."""

    def call(at, build):
        label = shard_labeller.ShardLabeller.__call__

        def failing(self, job, advance):
            if job.start >= at:
                raise KeyboardInterrupt
            label(self, job, advance)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(shard_labeller.ShardLabeller, "__call__", failing)
            build()

    return call


def assert_offsets_are_right(rows):
    assert len(rows)
    for text, start, end, word in rows[["text", "start", "end", "word"]].values:
        assert unicodedata.normalize("NFC", text[start:end]) == word


@pytest.mark.parametrize("name", ["a.jsonl.zst", "a.parquet", "a.arrow", "in Python"])
@pytest.mark.parametrize("split_sentences", [True, False])
def test_documents_are_kept_as_the_corpus_has_them(small_rounds, build, table, tmp_path, name, split_sentences):
    rows = documents(12)
    corpus = pd.DataFrame(rows) if name == "in Python" else save(tmp_path / name, rows)
    summary = build(corpus, split_sentences=split_sentences)
    kept = table("documents")
    assert kept[["id", "url", "word", "text"]].to_dict("records") == rows
    assert kept["line"].tolist() == list(range(1, 13))
    assert (summary["sentences"] > 40) == split_sentences
    assert_offsets_are_right(table("instances").merge(kept.drop(columns="word"), on="document_id"))


def test_a_heading_is_a_sentence_of_its_own_in_a_run_and_a_bcn(build, table, discover):
    corpus = pd.DataFrame({"text": [f"The news\n\n{line}" for line in NEW[:30]]})
    build(corpus, split_sentences=True)
    texts = table("sentences")["text"].tolist()
    run = discover(corpus, split_sentences=True, layers=[0], k=3, tagset="casing")
    assert texts.count("The news") == 30
    assert run.sentences()["text"].to_pylist() == texts


def test_a_web_page_is_one_document(small_rounds, build, table, tmp_path):
    pages = [f"{NEW[number]}  {NEW[number + 1]}\n\n{NEW[number + 2]}" for number in range(0, 30, 3)]
    with (tmp_path / "a.wet").open("wb") as file:
        for number, page in enumerate(map(str.encode, pages)):
            head = f"WARC/1.0\r\nWARC-Type: conversion\r\nWARC-Target-URI: u{number}\r\nContent-Length: {len(page)}"
            file.write(head.encode() + b"\r\n\r\n" + page + b"\r\n\r\n")
    build(tmp_path / "a.wet", split_sentences=True)
    assert table("documents")[["url", "text"]].values.tolist() == [[f"u{n}", page] for n, page in enumerate(pages)]
    assert_offsets_are_right(table("instances").merge(table("documents"), on="document_id"))


def test_words_that_are_not_in_the_text_have_no_offsets(build, table, tmp_path):
    rows = [
        "# text = He went du town",
        *(f"{n}\t{word}" + "\t_" * 8 for n, word in enumerate(["He", "went", "de", "le", "town"], 1)),
    ]
    summary = build(write(tmp_path / "a.conllu", rows))
    assert table("instances")["start"].isna().all()
    assert any("5 instance(s) have no `start`" in note for note in summary["notes"])


def test_an_export_leads_back_to_the_documents(small_rounds, build, table, cli, tmp_path):
    rows = [row | {"html": "<p>" * 400} for row in documents(12)]
    other = [{"text": row["text"], "topic": "sport"} for row in documents(3, 12)]
    build([save(tmp_path / "a.jsonl", rows), save(tmp_path / "b.jsonl", other)], split_sentences=True)
    command = ["bcn", "export", tmp_path / "bcn", "-o", tmp_path / "out", "--format", "parquet,jsonl"]
    assert "id, url, corpus_word, html, topic" in cli(*command).out.replace("\n", " ")
    exported = table("data", "out")
    kept = pd.concat(map(pd.read_parquet, (tmp_path / "out/documents").glob("*.parquet")))
    assert "html" not in exported
    assert kept["html"].notna().sum() == 12
    assert set(exported.query("topic == 'sport'")["url"].isna()) == {True}
    assert_offsets_are_right(exported.merge(pd.DataFrame(rows)[["id", "text"]], on="id"))
    assert_offsets_are_right(exported.merge(kept[["document_id", "text"]], on="document_id"))
    lines = [json.loads(line) for file in (tmp_path / "out/jsonl").iterdir() for line in file.open()]
    assert {(row["url"], row["start"]) for row in lines if row["url"]} == set(
        exported[["url", "start"]].dropna().itertuples(False, None)
    )
    card = yaml.safe_load((tmp_path / "out/README.md").read_text().split("---")[1])
    assert card["configs"][1]["data_files"][0]["path"] == "documents/*.parquet"

    cli(*command, "--rows", "documents", "--columns", "URL")
    whole = table("data", "out")
    assert sorted(whole["text"]) == sorted(row["text"] for row in rows + other)
    assert_offsets_are_right(whole.explode(["start", "end", "word"]))
    assert not list((tmp_path / "out").glob("documents/*"))

    cli(*command, "--no-text")
    assert not {"id", "url", "text", "topic"} & set(table("data", "out"))
    cli(*command, "--no-text", "--columns", "id")
    assert table("data", "out")["id"].nunique() == 12
    assert "Its corpus has id, url" in cli(*command, "--columns", "title").err


@pytest.mark.parametrize(
    "name", ["a.jsonl.zst", *(pytest.param(name, marks=pytest.mark.slow) for name in ("a.parquet", "a.csv"))]
)
def test_labelling_begins_before_the_corpus_is_read_and_resumes_there(
    small_rounds, build, table, interrupt, cli, tmp_path, monkeypatch, name
):
    corpus = [save(tmp_path / f"{number}{name}", documents(30, 30 * number)) for number in range(2)]
    build(corpus, "whole", split_sentences=True)
    interrupt(30, lambda: build(corpus, split_sentences=True, shard_size=9))
    assert len(list((tmp_path / "bcn/corpus").glob("*/result.json"))) == 1
    assert "unfinished" in cli("bcn", "export", tmp_path / "bcn").err
    done = len(list((tmp_path / "bcn/shards").iterdir()))
    assert done
    read = []
    read_job = streaming._read
    monkeypatch.setattr(streaming, "_read", lambda store, job, line: read.append(job) or read_job(store, job, line))
    monkeypatch.chdir(tmp_path.parent)
    summary = build(None)
    assert summary["labelled_now"] <= summary["sentences"] - 30
    assert not read[0].name.endswith("00000000")
    for directory in ("documents", "sentences", "instances"):
        pd.testing.assert_frame_equal(table(directory), table(directory, "whole"), atol=1e-4)
    assert cli("status", tmp_path / "bcn", "--check").code == 0


def test_a_fault_far_into_a_file_names_its_line_and_costs_no_work(small_rounds, build, table, tmp_path):
    corpus = save(tmp_path / "a.jsonl", [{"text": line} for line in NEW[:250]])
    sound = corpus.read_text()
    lines = sound.splitlines()
    write(corpus, [*lines[:239], "{oops", *lines[240:]])
    with pytest.raises(lc_ray.InputError, match="line 240 is not valid JSON"):
        build(corpus)
    corpus.write_text(sound)
    assert build(corpus)["labelled_now"] < 100
    assert table("sentences")["text"].tolist() == NEW[:250]


def test_a_file_that_turns_out_to_have_no_ranges_is_read_once(small_rounds, build, table, tmp_path, monkeypatch):
    monkeypatch.setattr(ranges, "_LONGEST_LINE_BYTES", 1000)
    lines = [*NEW[:60], " ".join(NEW[60:110]), *NEW[110:130]]
    build(write(tmp_path / "a.txt", lines))
    assert table("sentences")[["line", "text"]].values.tolist() == [list(pair) for pair in enumerate(lines, 1)]


def test_a_budget_takes_whole_documents_and_a_higher_one_goes_on(small_rounds, build, table, cli, tmp_path):
    corpus = [save(tmp_path / f"{number}.jsonl", documents(10, 10 * number)) for number in range(3)]
    build(corpus, "whole", split_sentences=True)
    every = table("sentences", "whole")
    so_far = every["words"].map(len).groupby(every["document_id"]).sum().cumsum()
    with pytest.raises(lc_ray.InputError, match="first document"):
        build(corpus, split_sentences=True, max_words=5)
    for named, budget in ((corpus, so_far.iloc[3] - 1), (corpus, so_far.iloc[9]), (None, so_far.iloc[14] + 1)):
        summary = build(named, split_sentences=True, max_words=int(budget))
        assert summary["words"] == so_far[so_far <= budget].max()
        assert any("reading stopped" in note for note in summary["notes"])
        assert cli("status", tmp_path / "bcn", "--check").code == 0
    assert build(corpus)["labelled_now"] == 0
    assert build(None, max_words="all")["files"] == 3
    pd.testing.assert_frame_equal(table("instances"), table("instances", "whole"), atol=1e-4)


@pytest.mark.parametrize(
    ("given", "words"), [("100M", 10**8), ("1.5b", 15 * 10**8), ("2e6", 2 * 10**6), ("1,000", 1000)]
)
def test_a_budget_may_be_written_short(given, words):
    from lc_ray.bcn.settings import BuildSettings

    assert BuildSettings(max_words=given).max_words == words


def test_a_runs_budget_opens_no_file_that_it_doesnt_need(discover, tmp_path, monkeypatch):
    monkeypatch.setattr(streaming, "LOCAL_FILES_AHEAD", 2)
    corpus = [write(tmp_path / f"{number}.txt", NEW[20 * number : 20 * number + 20]) for number in range(12)]
    corpus.append(write(tmp_path / "broken.jsonl", ["{"]))
    so_far = pd.Series([len(line.split()) for line in NEW]).cumsum()
    settings = {"pretokenized": True, "layers": [0], "k": 3, "tagset": "casing"}
    run = discover(corpus, max_words=int(so_far[64]) + 1, **settings)
    assert run.sentences()["text"].to_pylist() == NEW[:65]
    assert any("before line 6 of" in note for note in lc_ray.status(run)["notes"])
    with pytest.raises(lc_ray.InputError, match="Name the corpus again"):
        lc_ray.discover(None, run.path, max_words="1M", progress=False)


@pytest.mark.parametrize("seed", range(6))
def test_files_that_hold_each_other_give_each_sentence_once(small_rounds, build, table, tmp_path, seed):
    draw = random.Random(seed)
    parts = [NEW[:45], NEW[45:57], NEW[57:130]]
    contents = [*parts, parts[0] + parts[1] + parts[2] + NEW[130:140], parts[2], NEW[140:150]]
    draw.shuffle(contents)
    summary = build([write(tmp_path / f"{number}.txt", lines) for number, lines in enumerate(contents)])
    assert sorted(table("sentences")["text"]) == sorted(NEW[:150])
    assert summary["sentences"] == 150


def test_files_that_only_overlap_are_kept_whole(small_rounds, build, table, tmp_path):
    contents = [NEW[:60], NEW[30:100], [*NEW[:15], *NEW[100:130]]]
    build([write(tmp_path / f"{number}.txt", lines) for number, lines in enumerate(contents)])
    assert table("sentences")["text"].tolist() == [line for lines in contents for line in lines]


def test_a_file_that_moved_halfway_goes_on_where_it_was(small_rounds, build, table, interrupt, tmp_path):
    corpus = write(tmp_path / "a.txt", NEW[:200])
    interrupt(20, lambda: build(corpus))
    moved = corpus.rename(tmp_path / "b.txt")
    with pytest.raises(lc_ray.InputError, match="doesn't exist"):
        build(None)
    assert build(moved)["files"] == 1
    assert table("sentences")[["sentence_id", "text"]].values.tolist() == [list(pair) for pair in enumerate(NEW[:200])]


def test_a_copy_with_other_ids_changes_nothing_of_the_first_file(build, table, cli, tmp_path):
    first, second = ([{"id": f"{mark}{n}", "text": line} for n, line in enumerate(NEW[:20])] for mark in "ab")
    assert build([save(tmp_path / "a.jsonl", first), save(tmp_path / "b.jsonl", second)])["files"] == 1
    next((tmp_path / "bcn/documents").iterdir()).unlink()
    assert cli("status", tmp_path / "bcn", "--repair").code == 0
    assert table("documents")[["id", "text"]].to_dict("records") == first


def test_a_half_read_file_is_not_taken_over_by_one_that_begins_alike(build, table, tmp_path):
    first = write(tmp_path / "a.txt", NEW[:40])
    build(first, max_words=200)
    build(write(tmp_path / "b.txt", NEW[:25] + NEW[50:60]), max_words="all")
    assert table("sentences")["text"].is_unique
    build(first)
    own = table("sentences").query("source == @first.as_posix()")
    assert own[["line", "text"]].values.tolist() == [list(pair) for pair in enumerate(NEW[:40], 1)]


def test_no_column_is_lost_and_no_stray_character_stops_a_build(build, table, cli, tmp_path):
    rows = [{"ID": "A", "id": "b", "word": "c", "corpus_word": "d", "url": None, "text": line} for line in NEW[:110]]
    rows[-1] |= {"url": "late\0", "text": "A stray \0 and \ud83d here."}
    summary = build(save(tmp_path / "a.jsonl", rows))
    assert any(note.startswith("2 cell(s)") for note in summary["notes"])
    cli("bcn", "export", tmp_path / "bcn")
    last = table("export/data").query("word == 'here' and sentence_id == 109").iloc[0]
    assert last[["id_2", "id", "corpus_corpus_word", "corpus_word", "url"]].tolist() == [*"Abcd", "late\ufffd"]
    assert rows[-1]["text"][last["start"] : last["end"]] == "here"


def test_a_corpus_on_the_hub_is_fetched_only_as_far_as_the_budget(served_hub, build, table, tmp_path, monkeypatch):
    monkeypatch.setattr(streaming, "REMOTE_FILES_AHEAD", 1)
    monkeypatch.setattr(intake.Outlook, "has_unknown_sizes", False)
    files = {f"data/{n:02d}.parquet": save(tmp_path / "a.parquet", documents(4, 4 * n)).read_bytes() for n in range(20)}
    served_hub.sets["town/web"] = files | {"README.md": b"A card."}
    served_hub.limited = {"later page", "resolve"}
    summary = build("hf://datasets/town/web/data/*.parquet", split_sentences=True, max_words=600, workers=1)
    kept = table("documents")
    assert 500 < summary["words"] <= 600
    assert kept["id"].tolist() == [f"doc-{number}" for number in range(len(kept))]
    assert len(served_hub.fetched) < 8


@pytest.fixture(scope="module")
def layered_run(trained_run, tmp_path_factory):
    own_run = shutil.copytree(trained_run[0].path, tmp_path_factory.mktemp("layers") / "run")
    lc_ray.discover(None, own_run, layers=[0, 3], progress=False)
    lc_ray.train_classifier(own_run, layer=0, progress=False)
    return own_run


def test_several_layers_take_one_pass_and_give_what_each_gives_alone(
    build, table, layered_run, cli, tmp_path, monkeypatch
):
    for layer in (0, 3):
        build(NEW[:40], f"only-{layer}", layered_run, layer=layer, threshold=0.5)
    passes = []
    stream = Encoder.stream
    monkeypatch.setattr(Encoder, "stream", lambda self, *args: passes.append(args[1]) or stream(self, *args))
    summary = build(NEW[:40], run=layered_run, layers="0,3", threshold=0.5)
    assert passes == [[0, 3]]
    both = table("instances")
    command = ["bcn", "export", "--max-per-word", 2, "--splits", "100,0,0"]
    cli(*command, tmp_path / "bcn")
    for about in summary["layers"]:
        layer = about["layer"]
        alone = table("instances", f"only-{layer}")
        assert about["instances"] == len(alone)
        pd.testing.assert_frame_equal(both.query("layer == @layer").drop(columns="layer").reset_index(drop=True), alone)
        cli(*command, tmp_path / f"only-{layer}")
        cli(*command, tmp_path / "bcn", "--layer", layer, "-o", tmp_path / "one")
        for found in (table("export/data").query("layer == @layer"), table("data", "one")):
            found = found.drop(columns="layer").reset_index(drop=True)
            pd.testing.assert_frame_equal(found, table("export/data", f"only-{layer}"))
        concepts = pd.read_csv(tmp_path / "bcn/export/concepts.csv").query("layer == @layer").drop(columns="layer")
        assert concepts.reset_index(drop=True).equals(pd.read_csv(tmp_path / f"only-{layer}/export/concepts.csv"))
    assert "--layer" in cli("bcn", "neurons", tmp_path / "bcn", "--concept", 1).err
    with pytest.raises(lc_ray.InputError, match="begun with --layer 0,3"):
        build(None, run=layered_run, layer=3, threshold=0.5)
    for path in (tmp_path / "bcn").glob("pinned/weights*"):
        path.unlink()
    assert cli("status", tmp_path / "bcn", "--repair").code == 0


def test_several_layers_on_a_gpu(cuda, build, table, layered_run):
    build(NEW[:20], "cpu", layered_run, layers="all", device="cpu")
    build(NEW[:20], run=layered_run, layers="all", device=cuda, dtype="float32")
    pd.testing.assert_frame_equal(table("instances"), table("instances", "cpu"), atol=1e-4)


@pytest.mark.slow
def test_ray_reads_and_labels_the_same(shared_ray, small_rounds, build, table, tmp_path):
    corpus = [
        save(tmp_path / name, documents(20, 20 * n)) for n, name in enumerate(["a.jsonl.zst", "b.csv", "c.arrow"])
    ]
    build(corpus, "local", split_sentences=True, max_words=3500)
    build(corpus, split_sentences=True, max_words=3500, engine="ray", workers=2, device="cpu")
    for directory in ("documents", "instances"):
        pd.testing.assert_frame_equal(table(directory), table(directory, "local"), atol=1e-4)


@pytest.mark.slow
def test_the_manuals_example_from_the_hub_to_a_bucket(served_hub, s3, layered_run, cli, tmp_path, monkeypatch):
    import datasets
    import hub

    rows = documents(40)
    served_hub.sets["town/web"] = {
        f"data/{n}.parquet": save(tmp_path / "a.parquet", rows[n : n + 5]).read_bytes() for n in range(0, 40, 5)
    }
    served_hub.gated = {"town/web"}
    bcn = f"{s3.bucket()}/bcn"
    command = ["bcn", "build", layered_run, "hf://datasets/town/web/data/*.parquet", "--layers", "0,3"]
    command += ["--max-words", "1K", "--threshold", 0.5, "--json"]
    assert "gated" in cli(*command, "-o", bcn).err
    monkeypatch.setenv("HF_TOKEN", hub.TOKEN)
    estimate = cli(*command, "--dry-run").json
    built = cli(*command, "-o", bcn).json
    assert 900 < built["words"] <= estimate["words"] == 1000
    assert 0.7 < estimate["instances"] / built["instances"] < 1.4
    assert cli("bcn", "export", bcn, "--layer", 3, "-o", tmp_path / "out").code == 0
    loaded = datasets.load_dataset(str(tmp_path / "out"), "documents", cache_dir=tmp_path / "cache")["train"]
    assert loaded[0]["text"] == rows[0]["text"]
    instances = datasets.load_dataset(str(tmp_path / "out"), cache_dir=tmp_path / "cache")["train"].to_pandas()
    assert_offsets_are_right(instances.merge(pd.DataFrame(rows)[["url", "text"]], on="url"))

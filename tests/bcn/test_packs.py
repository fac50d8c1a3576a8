"""Concept packs: making one, reading one, and labelling text with it."""

import csv
import doctest
import io
import json
import shutil
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import tiny

import lc_ray
from lc_ray.bcn.packs import finding, kept_labels
from lc_ray.labels.answers import Answer
from lc_ray.labels.store import LabelStore
from lc_ray.run.manifest import MANIFEST
from lc_ray.run.stored import open_finished

NEW = tiny.SAMPLE[500:540]
RARE_SECRETS = ("ann.lee@example.org", "MRN-4471902")
FREQUENT_SECRET = "desk@example.org"


@pytest.fixture(scope="module")
def packed(trained_run, tmp_path_factory):
    """A run with a label by people and one by a model, and its pack."""
    root = tmp_path_factory.mktemp("packed")
    run = lc_ray.open_run(shutil.copytree(trained_run[0].path, root / "run"))
    run.label(3, 0, ["SEM:place", "=POS:noun"])
    stored = open_finished(run.path)
    suggestion = Answer(3, stored["concepts/3"].digest, 1, "tiny", "q1", "yes", ("LEX:short",), model="tiny")
    LabelStore(stored.folder).add([suggestion])
    lc_ray.pack_concepts(run, root / "a.lcpack", suggestions=True, about="A <b>test</b>.", sheet=root / "kept.csv")
    return run, root / "a.lcpack"


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewritten(path, contents, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return path


def test_a_pack_assigns_as_its_run_does(packed):
    run, file = packed
    expected = run.assign([*NEW, "a \u200b b"]).to_pandas()
    found = lc_ray.open_pack(file).assign([*NEW, "a \u200b b"]).to_pandas()
    np.testing.assert_allclose(found["confidence"], expected["confidence"], atol=3e-3)
    assert (found["concept"] == expected["concept"])[expected["confidence"] > 0.51].all()
    labels = {row.concept: tuple(row.labels) for row in found[found["confident"]].itertuples()}
    assert (labels[0], labels[1], labels[2]) == (("SEM:place", "=POS:noun"), ("LEX:short",), ())


def test_a_pack_has_the_runs_words_and_scores_and_none_of_its_sentences(packed, trained_run, bert, tmp_path):
    run, file = packed
    pack = lc_ray.open_pack(file)
    entries = bert[1].get_vocab()
    of_run = run.summary(3)["words"].to_pylist()
    assert pack.concepts["words"].to_pylist() == [[word for word in words if word in entries][:30] for words in of_run]
    lc_ray.pack_concepts(run, tmp_path / "all", all_words=True)
    assert lc_ray.open_pack(tmp_path / "all").concepts["words"].to_pylist() == [words[:30] for words in of_run]
    at_default = next(row for row in pack.card["thresholds"] if row["threshold"] == 0.97)
    assert at_default["precision"] == trained_run[1]["held_out"]["precision"]
    assert pack.card["made_by"] == {"consolidated": 1, "model-labelled by tiny": 1}
    contents = members(file)
    assert set(contents) == {"pack.json", "weights.safetensors"}
    text = contents["pack.json"].decode()
    assert not any(" ".join(sentence.split()[:3]) in text for sentence in tiny.SAMPLE[:500])
    without = lc_ray.pack_concepts(run, tmp_path / "b")
    assert without["labelled"] == 1
    assert "--suggestions" in without["notes"][0]
    lc_ray.pack_concepts(run, tmp_path / "b", suggestions=True, about="A <b>test</b>.")
    assert (tmp_path / "b").read_bytes() == file.read_bytes()


def test_a_bcn_from_a_pack_is_the_runs_with_labels_and_exports_without_either(packed, cli, tmp_path):
    run, file = packed
    copy = shutil.copy(file, tmp_path / "copy")
    for name, origin in (("of-run", run), ("of-pack", copy)):
        lc_ray.build_bcn(origin, NEW, tmp_path / name, threshold=0, words="similar", progress=False)
    expected, found = (pd.read_parquet(tmp_path / name / "instances") for name in ("of-run", "of-pack"))
    pd.testing.assert_frame_equal(found[["sentence_id", "word"]], expected[["sentence_id", "word"]])
    assert (found["concept"] == expected["concept"]).mean() > 0.99
    assert [list(labels) == ["LEX:short"] for labels in found["labels"]] == (found["concept"] == 1).tolist()
    assert lc_ray.build_bcn(lc_ray.open_pack(file), NEW[:3], tmp_path / "of-pack", progress=False)["labelled_now"] == 3
    for origin, folder in ((run.path, "of-pack"), (file, "of-run")):
        assert "a new -o" in cli("bcn", "build", origin, "-o", tmp_path / folder).err

    copy.unlink()
    exported = lc_ray.export_bcn(tmp_path / "of-pack", tmp_path / "data", progress=False)
    assert exported["concepts_by_source"] == {"consolidated": 1, "model": 1, "automatic": 10}
    card = (tmp_path / "data/README.md").read_text()
    assert "model-labelled by tiny" in card
    assert "a.lcpack. A &#60;b" in card
    assert "built from a pack" in cli("bcn", "neurons", tmp_path / "of-pack", "--tag", "casing:title").err


def test_show_prints_words_or_the_card_from_a_file_or_a_url(packed, cli, monkeypatch):
    run, file = packed
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=file.parent))
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    url = f"http://127.0.0.1:{server.server_port}"
    try:
        words = cli("bcn", "show", f"{url}/a.lcpack", NEW[0], "--json").json["words"]
        missing = cli("bcn", "show", f"{url}/none.lcpack")
    finally:
        server.shutdown()
        server.server_close()
    assert [word["concept"] for word in words] == run.assign(NEW[0])["concept"].to_pylist()
    assert (missing.code, "404" in missing.err) == (2, True)
    assert "Unlike anything clustered" in cli("bcn", "show", file, "We saw the harbour.").out
    assert "(the)" in cli("bcn", "show", file, "We saw the harbour.", "--words", "all").out
    assert "1 model-labelled by tiny" in cli("bcn", "show", file).out


def test_another_model_is_refused_and_a_moved_one_is_not(packed, cli, model_dir, corpus, tmp_path):
    model, tokenizer = tiny.build("bert")
    next(model.parameters()).data *= 2
    for part in (model, tokenizer):
        part.save_pretrained(tmp_path / "other")
    for command in (["show", packed[1], "A word."], ["build", packed[1], corpus, "-o", tmp_path / "bcn"]):
        refused = cli("bcn", *command, "--model", tmp_path / "other")
        assert (refused.code, "not the one that the pack was made with" in refused.err) == (2, True)
    assert cli("bcn", "show", packed[1], "A word.", "--model", shutil.copytree(model_dir, tmp_path / "moved")).code == 0


def test_kept_labels_follow_their_words_and_not_their_numbers(packed, trained_run, cli, tmp_path):
    rows = list(csv.DictReader(io.StringIO((packed[1].parent / "kept.csv").read_text("utf-8-sig"))))
    # Rounding elsewhere has changed the numbers, and which words a concept has.
    for row in rows:
        row["concept"] = 0
        row["words"] = " | ".join(row["words"].split(" | ")[1:])
    rows.append({"labels": "SEM:gone", "words": "| 2 | aardvark 3"})
    with (tmp_path / "kept.csv").open("w", newline="") as sheet:
        writer = csv.DictWriter(sheet, list(rows[0]))
        writer.writeheader()
        writer.writerows(reversed(rows))
    command = ["bcn", "pack", trained_run[0].path, "-o", tmp_path / "b", "--labels", tmp_path / "kept.csv"]
    assert "2 of the sheet's 3 labelled rows matched" in cli(*command).out
    columns = ["labels", "label_source", "made_by"]
    rebuilt, original = (lc_ray.open_pack(file).concepts.select(columns) for file in (tmp_path / "b", packed[1]))
    assert rebuilt == original
    assert "would lose" in cli(*command, "--sheet", tmp_path / "kept.csv").err
    (tmp_path / "kept.csv").write_text("labels,model,words\nSEM:place,,Paris\n")
    assert "line 2: `words` has 'Paris'" in cli(*command).err


def test_a_pack_holds_only_words_of_the_vocabulary_and_counts_the_rest(discover, bert, cli, tmp_path):
    secrets = [f"Ask {RARE_SECRETS[0]} about {RARE_SECRETS[1]} ."] * 2 + [f"the {FREQUENT_SECRET} ."] * 30
    selection = {"drop_above": 20, "drop_closed_class": True, "pretokenized": True}
    run = discover([*tiny.SAMPLE[:60], *secrets], layers=[1], k=4, tagset="casing", **selection)
    lc_ray.train_classifier(run, progress=False)
    of_run = run.summary(1)["words"].to_pylist()
    concept = next(number for number, words in enumerate(of_run) if RARE_SECRETS[1] in words)
    clustering = open_finished(run.path)["concepts/1"].digest
    quoting = Answer(1, clustering, concept, "tiny", "q1", "yes", ("LEX:mrn_4471902", "LEX:code"), model="tiny")
    LabelStore(open_finished(run.path).folder).add([quoting])
    made = cli("bcn", "pack", run.path, "-o", tmp_path / "a", "--suggestions", "--json").json

    entries = bert[1].get_vocab()
    text = members(tmp_path / "a")["pack.json"].decode()
    record = json.loads(text)
    held = {word for concept in record["concepts"] for word in concept["words"]} | set(record["left_out_words"])
    assert held
    assert held <= set(entries)
    assert not any(secret in text for secret in ("4471902", "example.org"))
    assert record["concepts"][concept]["labels"] == ["LEX:code"]
    others = {word for words in of_run for word in words if word not in entries}
    assert made["withheld"] == {"words": len(others), "left_out_words": 1, "phrases": 0, "labels": 1}
    assert f"Withheld: {len(others)} word(s) of its concepts, 1 frequent" in cli("bcn", "show", tmp_path / "a").out

    assert cli("bcn", "pack", run.path, "-o", tmp_path / "all", "--all-words", "--json").json["withheld"] is None
    default, whole = (lc_ray.open_pack(tmp_path / name) for name in ("a", "all"))
    assert set(whole.left_out_words) - set(default.left_out_words) == {FREQUENT_SECRET}
    assert default.assign(NEW).select(["concept", "confidence"]) == whole.assign(NEW).select(["concept", "confidence"])
    built = lc_ray.build_bcn(default, NEW, tmp_path / "bcn", words="similar", progress=False)
    assert "withholds 1 of the words" in built["notes"][0]


def test_without_its_model_a_pack_holds_no_word(discover, model_dir, tmp_path):
    model = shutil.copytree(model_dir, tmp_path / "model")
    run = discover(tiny.SAMPLE[:60], layers=[1], k=3, tagset="casing", model=str(model))
    lc_ray.train_classifier(run, progress=False)
    moved = model.rename(tmp_path / "moved")
    assert any("holds no word at all" in note for note in lc_ray.pack_concepts(run, tmp_path / "a")["notes"])
    assert set(lc_ray.open_pack(tmp_path / "a").concepts["name"].to_pylist()) == {"(words withheld)"}
    lc_ray.pack_concepts(run, tmp_path / "a", model=moved)
    assert all(lc_ray.open_pack(tmp_path / "a").concepts["words"].to_pylist())


def test_a_sheet_is_not_rewritten_at_the_cost_of_what_was_typed_in_it(packed, cli, tmp_path):
    sheet = shutil.copy(packed[1].parent / "kept.csv", tmp_path)
    command = ["bcn", "pack", packed[0].path, "-o", tmp_path / "a", "--labels", sheet, "--sheet", sheet]
    assert cli(*command).code == 0
    text = Path(sheet).read_text("utf-8-sig")
    for edited in (text.replace("SEM:place", "SEM:mine"), text.replace("\n", ",mine\n").replace("mine", "note", 1)):
        Path(sheet).write_text(edited, "utf-8")
        assert "would lose" in cli(*command).err
        assert Path(sheet).read_text("utf-8") == edited


def test_a_pack_of_phrases_finds_them_only_with_all_words(discover, cli, tmp_path):
    (tmp_path / "phrases.txt").write_text("of the\n")
    run = discover(tiny.SAMPLE[:150], layers=[1], k=3, phrases=tmp_path / "phrases.txt", tagset="casing")
    lc_ray.train_classifier(run, progress=False)
    lc_ray.pack_concepts(run, tmp_path / "a")
    assert b"of the" not in members(tmp_path / "a")["pack.json"]
    shown = cli("bcn", "show", tmp_path / "a", "one of the best", "--json").json
    assert [word["word"] for word in shown["words"]] == ["one", "of", "the", "best"]
    assert "only words get a concept" in shown["notes"][0]
    lc_ray.pack_concepts(run, tmp_path / "a", all_words=True)
    assert "of the" in lc_ray.open_pack(tmp_path / "a").assign("one of the best")["word"].to_pylist()


def test_what_a_pack_cannot_do_is_refused(packed, cli, corpus, tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    build = ["build", packed[1], corpus, "-o", tmp_path / "bcn"]
    for arguments, reason in [
        (["pack", packed[0].path, "-o", tmp_path / "thesis.txt"], "exists and is no pack"),
        (["pack", packed[0].path, "-o", tmp_path / "a", "--sheet", tmp_path / "thesis.txt"], "may hold labels"),
        ([*build, "--layer", 2], "is for layer 3"),
        ([*build, "--words", "selected"], "which a pack lacks"),
        (["build", tmp_path / "none.lcpack", corpus, "-o", tmp_path / "bcn"], "doesn't exist"),
        (["show", packed[0].path], "is not a file"),
        (["show", tmp_path / "thesis.txt"], "no whole zip archive"),
        (["show", packed[1], " "], "text is empty"),
    ]:
        outcome = cli("bcn", *arguments)
        assert (outcome.code, reason in outcome.err) == (2, True), outcome.err
    assert (tmp_path / "thesis.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("path", "value", "reason"),
    [
        (["format"], 3, "Upgrade lc-ray"),
        (["application"], "other", "another program's"),
        (["concepts"], [], "k is not valid"),
        (["concepts", 0, "labels"], ["a\x1b[2J"], "control character"),
        (["concepts", 0, "counts"], [], "a count for each word"),
        (["classifier"], {}, "Field required"),
        (["classifier", "layer"], 99, "layer is not valid"),
        (["classifier", "threshold"], "high", "valid number"),
        (["classifier", "reading", "language"], "../..", "two-letter code"),
        (["classifier", "new_idea"], 1, "a later lc-ray"),
        (["classifier", "model", "width"], 5, "vectors 5 wide"),
        (["classifier", "model", "depth"], 50, "of 50 layers"),
    ],
)
def test_a_wrong_record_is_refused(packed, cli, tmp_path, path, value, reason):
    contents = members(packed[1])
    record = parent = json.loads(contents["pack.json"])
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    outcome = cli("bcn", "show", rewritten(tmp_path / "a", contents | {"pack.json": json.dumps(record)}), "A word.")
    assert (outcome.code, reason in outcome.err) == (2, True), outcome.err


def test_wrong_members_are_refused(packed, tmp_path):
    contents = members(packed[1])
    weights = safetensors.numpy.load(contents["weights.safetensors"])
    not_finite = safetensors.numpy.save(weights | {"bias": weights["bias"] * np.nan})
    for changed, reason in [
        ({"pack.json": contents["pack.json"]}, "has no weights"),
        (contents | {"pack.json": b"[" * 100_000}, "not JSON"),
        (contents | {"pack.json": b" " * (2**26 + 1)}, "is over"),
        (contents | {"weights.safetensors": b"\x80\x04N."}, "can't be read"),
        (contents | {"weights.safetensors": not_finite}, "not finite"),
    ]:
        with pytest.raises(lc_ray.InputError, match=reason):
            lc_ray.open_pack(rewritten(tmp_path / "a", changed))
    with pytest.raises(lc_ray.InputError, match="unknown way"):
        lc_ray.open_pack(rewritten(tmp_path / "a", contents, zipfile.ZIP_LZMA))


def test_a_damaged_file_is_refused_or_unchanged(packed, tmp_path):
    content = packed[1].read_bytes()
    expected = lc_ray.open_pack(packed[1]).concepts
    refused = 0
    for place in [*range(0, len(content), 97), *range(60), *range(len(content) - 150, len(content))]:
        (tmp_path / "a").write_bytes(content[:place] + bytes([content[place] ^ 0x55]) + content[place + 1 :])
        try:
            assert lc_ray.open_pack(tmp_path / "a").concepts == expected
        except lc_ray.InputError:
            refused += 1
    assert refused > len(content) // 97


def test_of_rows_with_the_same_word_a_concept_takes_that_of_its_size_or_number(packed):
    blank = lc_ray.open_pack(packed[1])._record.concepts[0]
    concepts = [blank.model_copy(update={"words": ["than"], "counts": [count]}) for count in (40, 9, 20, 20)]
    rows = [kept_labels.KeptRow((), None, None, {"than": count}) for count in (10, 39, 20, 20)]
    assert kept_labels.match_rows(concepts, rows) == [1, 0, 2, 3]


def test_the_examples_work(packed, tmp_path, monkeypatch):
    shutil.copytree(packed[0].path, tmp_path / "runs/bert")
    monkeypatch.chdir(tmp_path)
    names = {"lc_ray": lc_ray, "pack": lc_ray.open_pack(packed[1])}
    for documented in (lc_ray.pack_concepts, lc_ray.open_pack, lc_ray.Pack):
        runner = doctest.DocTestRunner()
        for test in doctest.DocTestFinder().find(documented, globs=names):
            runner.run(test)
        assert runner.tries
        assert not runner.failures


def test_the_shipped_pack_is_small_and_has_the_kept_labels(tmp_path, monkeypatch):
    root = Path(__file__).parents[2]
    assert (root / "lc_ray/data/bert-news.lcpack").stat().st_size <= 4_500_000
    # A run of the same name hides the pack only where a run may be meant.
    monkeypatch.chdir(tmp_path)
    assert finding.is_pack("bert-news")
    Path("bert-news").mkdir()
    Path("bert-news", MANIFEST).write_text("{}")
    assert not finding.is_pack("bert-news")

    pack = lc_ray.open_pack("bert-news")
    kept = pd.read_csv(root / "packs/bert-news.csv", keep_default_na=False)["labels"]
    assert [set(labels) for labels in pack.concepts["labels"].to_pylist()] == [
        set(filter(None, cell.split("; "))) for cell in kept
    ]
    assert list(pack.card["made_by"]) == ["model-labelled by Claude"]
    assert (pack.card["model"], pack.card["layer"], pack.card["concepts"]) == ("google-bert/bert-base-cased", 9, 1683)


def test_a_secret_that_sets_a_concept_apart_is_kept_out_of_its_name(discover, tmp_path):
    texts = [f"{RARE_SECRETS[1]} {line}" for line in tiny.SAMPLE[:60]]
    run = discover(texts, layers=[0], k=30, tagset="casing", pretokenized=True)
    assert any(RARE_SECRETS[1] in name for name in run.summary(0)["name"].to_pylist())
    lc_ray.train_classifier(run, progress=False)
    lc_ray.pack_concepts(run, tmp_path / "own.lcpack")
    assert RARE_SECRETS[1] not in lc_ray.open_pack(tmp_path / "own.lcpack")._record.model_dump_json()

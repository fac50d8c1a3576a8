"""`lc-ray reproduce`, with tiny models. Its figures are checked against plain counts."""

import doctest
import shutil
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
import tiny

import lc_ray
from lc_ray.point_of_view import fitting
from lc_ray.reproduction import definitions, findings, settings


def section(summary, words):
    (found,) = (found for found in summary["sections"] if words in found["title"])
    return found


def test_table_1_is_a_mean_over_samples_and_resumes(corpus, model_dir, cli, tmp_path):
    flags = ["--parts", "table1,pov", "--samples", 2, "--sentences", 120, "-k", 40, "--no-causes", "--model", model_dir]
    summary = cli("reproduce", corpus, "-o", tmp_path / "out", *flags, "--json").json
    counts = []
    for seed in range(2):
        occurrences = lc_ray.open_run(tmp_path / f"out/work/sample-{seed}").occurrences(3).to_pandas()
        first_words = (occurrences["position"] == 0).groupby(occurrences["concept"]).mean()
        counts.append(25 * (first_words > 0.9).sum())
    rows = {row[0]: row for row in section(summary, "Table 1")["rows"]}
    assert rows["First word"][1::3] == ["35", f"{pd.Series(counts).mean():.0f} ± {pd.Series(counts).std():.0f}"]
    assert rows["SEM"][-1] == "not run"
    assert "needs --semcor" in section(summary, "person.n.01")["about"]
    assert f"| {' | '.join(rows['Casing'])} |" in (tmp_path / "out/report.md").read_text("utf-8")
    assert "unfinished" not in (tmp_path / "out/report.html").read_text("utf-8")

    vectors = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.arrow")}
    assert cli("reproduce", corpus, "-o", tmp_path / "out", *flags, "--json").json == summary
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.arrow")} == vectors


def test_other_definitions_are_counted_by_conceptxs_rules(own_run):
    tags = {"cat": ["animal", "animal"], "dog": ["animal", "food"], "Rex": []}
    concepts = [Counter(cat=6, Rex=4), Counter(cat=5, Rex=5), Counter(cat=9, Rex=1), Counter(cat=1, dog=1)]
    assert definitions.count_aligned(concepts, tags.get, is_lexicon=True) == 3
    assert definitions.count_aligned(concepts, tags.get, is_lexicon=False) == 1

    run = lc_ray.discover(None, own_run, tagset="ngram", rules="conceptx", k=1000, progress=False)
    aligned = lc_ray.status(run)["layers"][-1]["tagsets"]["ngram"]["aligned"]
    assert aligned and definitions.section([run], 20, 39).rows[0][-1] == str(aligned)


def test_a_packs_labels_are_counted_against_tags(own_run, tmp_path):
    run = lc_ray.open_run(own_run)
    for concept in range(4):
        run.label(3, concept, "POS:noun:plural")
    lc_ray.train_classifier(run, threshold=0.5, progress=False)
    lc_ray.pack_concepts(run, tmp_path / "a.lcpack")
    sentences = [line.split() for line in tiny.SAMPLE[500:530]]
    blocks = ("".join(f"{word} {'NN' if len(word) > 4 else 'DT'} O\n" for word in words) for words in sentences)
    (tmp_path / "tagged.txt").write_text("\n".join(blocks), "utf-8")
    given = {"parts": "pack", "pack": tmp_path / "a.lcpack", "conll2000": tmp_path / "tagged.txt"}
    summary = lc_ray.reproduce(None, tmp_path / "out", progress=False, **given)

    words = lc_ray.open_pack(tmp_path / "a.lcpack").assign(sentences).to_pandas()
    has_label = words["labels"].map(len) > 0
    has_tag = words["word"].str.len() > 4
    row = section(summary, "public tags")["rows"][1]
    assert row[1:3] == ["POS:noun", f"{has_tag[has_label].mean():.1%} ({has_label.sum()})"]
    assert row[3:] == [f"{has_label[has_tag].mean():.1%}", f"{has_tag.mean():.1%}"]


def test_bad_input_is_refused_before_any_work(corpus, cli, tmp_path):
    for arguments, reason in [
        ([], "Give news"),
        ([corpus, "--semcor", tmp_path / "none.zip"], "none.zip doesn't exist"),
        ([corpus, "--parts", "table9"], "--parts"),
    ]:
        outcome = cli("reproduce", *arguments, "-o", tmp_path / "out")
        assert (outcome.code, reason in outcome.err) == (2, True)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("ours", "paper", "verdict"),
    [([120, 130], 100, "close"), ([126], 100, "higher"), ([0], 5, "close"), ([0], 6, "lower")],
)
def test_the_verdict_on_a_count(ours, paper, verdict):
    assert findings.count_verdict(ours, paper) == verdict


@pytest.mark.slow
def test_every_part_that_needs_no_wordnet(trained_run, corpus, model_dir, tmp_path, monkeypatch):
    monkeypatch.setitem(settings.SIZES, "quick", settings.Size(150, 6, 100, 20, 50, 1, 200, 150, fine_tunes=True))
    monkeypatch.setattr(fitting, "quick_budget", lambda _: fitting.Budget(16, 64, 1e-2, 5, None))
    monkeypatch.chdir(tmp_path)
    run = lc_ray.open_run(shutil.copytree(trained_run[0].path, "runs/bert"))
    for concept in range(6):
        run.label(3, concept, "SEM:named_entity:person")
    lc_ray.train_classifier(run, threshold=0.5, progress=False)
    lc_ray.pack_concepts(run, "a.lcpack")
    rows = [
        [f"{word} X{len(word) % 2} B-{len(word) % 3} P{len(word) % 4} n{len(word) % 5}\n" for word in line.split()]
        for line in tiny.SAMPLE[:60]
    ]
    Path("tagged.txt").write_text("\n".join(map("".join, rows)), "utf-8")
    for part in tiny.build("roberta"):
        part.save_pretrained("second")
    data = {"other_news": corpus, "pmb": "tagged.txt", "conll2000": "tagged.txt", "tweets": corpus, "pack": "a.lcpack"}
    models = {"model": model_dir, "second_model": "second", "pov_model": model_dir}
    summary = lc_ray.reproduce(corpus, "out", samples=1, progress=False, **data, **models)
    assert [found["title"] for found in summary["sections"] if not found["rows"]] == [
        section(summary, "person.n.01")["title"]
    ]
    assert all(section(summary, "What moves")["rows"][-2])
    assert section(summary, "neurons")["rows"][1][-1] != "not run"
    assert Path("out/report.html").read_text("utf-8").count("data:image/png") >= 3

    Path("news.txt").write_text("\n".join(tiny.SAMPLE[:50]), "utf-8")
    runner = doctest.DocTestRunner()
    for test in doctest.DocTestFinder().find(lc_ray.reproduce, globs={"lc_ray": lc_ray}):
        runner.run(test)
    assert runner.tries
    assert not runner.failures

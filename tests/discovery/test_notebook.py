"""What a run offers for analysis in a notebook."""

from collections import Counter

import pandas as pd
import planted
import pytest

import lc_ray
from lc_ray import InputError, MissingPartError


def test_one_table_has_what_the_separate_calls_give(own_run):
    run = lc_ray.open_run(own_run)
    run.label(3, 2, ["SEM:a", "POS:b"])
    found = run.occurrences(3).to_pandas()
    expected = run.tokens().to_pandas().merge(run.sentences().to_pandas(), on="sentence_id")
    expected = expected.merge(run.tags("casing").to_pandas(), "left", on="token_id")
    assert found["sentence"].tolist() == expected["text"].tolist()
    assert found["line"].tolist() == expected["line"].tolist()
    assert found["tag_casing"].fillna("").tolist() == expected["tag"].fillna("").tolist()
    assert found["concept"].tolist() == run.concepts(3).tolist()
    assert found.groupby("concept")["name"].first().tolist() == run.summary(3)["name"].to_pylist()
    assert found.dropna(subset="labels").groupby("concept")["labels"].first().to_dict() == {2: "SEM:a; POS:b"}
    other = run.occurrences(3, k=5)
    assert other["concept"].to_pylist() == run.concepts(3, k=5).tolist()
    assert other["labels"].null_count == len(other)


def test_a_column_of_the_corpus_never_hides_one_of_the_run(discover, tmp_path):
    corpus = planted.write_csv(
        tmp_path / "x.csv", [("the city fell", "c", "w", 7)], ("text", "concept", "word", "stars")
    )
    row = discover(corpus, layers=[1], k=1, keep_all=True, tagset="casing").occurrences(1).to_pylist()[0]
    assert [row[name] for name in ("concept", "word", "corpus_concept", "corpus_word", "stars")] == [
        0,
        "the",
        "c",
        "w",
        "7",
    ]


def test_looking_up_a_word(trained_run):
    run = trained_run[0]
    words = pd.Series(run.tokens()["word"].to_pylist())
    expected = Counter(run.concepts(3, k=30)[words == "city"].tolist())
    found = run.concepts_of("city", k=30).to_pylist()
    assert {row["concept"]: row["count"] for row in found} == expected
    assert found[0]["share"] == max(expected.values()) / expected.total()
    with pytest.raises(MissingPartError, match="ignore_case"):
        run.concepts_of("CITY")
    assert sum(run.concepts_of("CITY", 3, ignore_case=True)["count"].to_pylist()) == (words.str.lower() == "city").sum()


def test_labels_are_written_read_and_taken_back(own_run):
    run = lc_ray.open_run(own_run)
    run.label(3, 1, "SEM : place", annotator="Ann")
    assert run.labels(3)["labels"][1].as_py() == []
    assert run.labels(3, annotator="ann")["labels"][1].as_py() == ["SEM:place"]
    assert [(row["annotator"], row["labels"]) for row in lc_ray.export_labels(run)["rows"]] == [("Ann", "SEM:place")]
    run.label(3, 1, None, annotator="Ann")
    assert lc_ray.export_labels(run)["answers"] == 0
    with pytest.raises(MissingPartError, match="concepts 0 to 11"):
        run.label(3, 12, "SEM:place")
    with pytest.raises(InputError, match="not a label"):
        run.label(3, 1, "SEM::place")


def test_the_figures_show_the_runs_concepts(own_run):
    run = lc_ray.open_run(own_run)
    axes = run.plot_map(3, names=2).axes[0]
    assert len(axes.collections[0].get_offsets()) == 12
    largest = run.summary(3).sort_by([("size", "descending")]).to_pylist()[0]
    assert axes.texts[0].get_text().startswith(f"{largest['concept']}: {largest['name'][:3]}")
    figure = run.plot_concept(3, 1, k=4, words=5)
    concept = run.concept(3, 1, k=4)
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == concept.words[:5]
    assert [bar.get_width() for bar in figure.axes[0].patches] == concept.counts[:5]
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_any_command_can_be_called_and_gives_its_json(trained_run, cli, capsys, tmp_path):
    run = trained_run[0]
    assert lc_ray.run_command("status", run) == cli("status", run.path, "--json").json
    (tmp_path / "x.txt").write_text("A day.")
    summary = lc_ray.run_command("bcn build", run, tmp_path / "x.txt", output=tmp_path / "bcn", progress=False)
    assert summary["sentences"] == 1
    assert capsys.readouterr().err == ""
    with pytest.raises(InputError, match="Choose from run, "):
        lc_ray.run_command("stat")
    with pytest.raises(InputError, match="too many"):
        lc_ray.run_command("status", run, run)

"""`bcn diff` from a corpus to its tables and its page. test_odds.py has the statistics."""

import shutil

import numpy as np
import pandas as pd
import pytest
import spelled
from scipy.special import logit

import lc_ray
from lc_ray.bcn.asking import scanning
from lc_ray.bcn.differing import documents, groups
from lc_ray.store.folder import Folder

MARKUP = "<img src=x onerror=alert(1)>"
BACKGROUND = ["c0", "c1", "c2", "c4", "h6", "namea", "so", "so", "so"]


def make_rows():
    """Make 1,500 bursty documents. Concept 7 is planted in 2% of side a, and 3 in one document and its copies."""
    random = np.random.default_rng(0)
    rows = []
    for number in range(1500):
        words = random.choice(BACKGROUND, random.integers(4, 12), p=random.dirichlet(np.full(9, 0.3)))
        topic = ["c7a", "c7b"] if number % 100 == 0 else []
        text = " ".join([*words, *topic, f"<i>{number}"])
        halves = {f"half{seed}": int(side) for seed, side in enumerate(random.integers(2, size=4))}
        year = [9, 10, "10.0", 2020, None, "", "NaN"][number % 7]
        rows.append({"text": text, "side": ["a", MARKUP][number % 2], "year": year, "id": number, "one": "x", **halves})
    copies = [rows[1] | {"text": text} for text in ["c3 c3 so", "C3 c3  SO"] * 40]
    for place, copy in enumerate(copies):
        rows.insert(19 * place, copy)
    return rows


ROWS = make_rows()


@pytest.fixture(scope="module")
def built(trained_run, tmp_path_factory):
    root = tmp_path_factory.mktemp("diff")
    run = shutil.copytree(trained_run[0].path, root / "run")
    spelled.give_labels(run, spelled.LABELS)
    files = [
        spelled.write_rows(root / "first.jsonl", ROWS[:900]),
        spelled.write_rows(root / "second.jsonl", ROWS[900:]),
    ]
    return spelled.build(run, files, root / "bcn", shard_size=300, pretokenized=True)


@pytest.fixture(autouse=True)
def several_batches_and_parts(monkeypatch):
    monkeypatch.setattr(scanning, "BATCH_WORDS", 4000)
    monkeypatch.setattr(documents, "PART_DOCUMENTS", 600)


@pytest.fixture
def diff(built, tmp_path):
    def call(by, bcn=built, **settings):
        summary = lc_ray.diff_bcn(bcn, tmp_path / "out", by=by, progress=False, **settings)
        tables = [
            pd.read_parquet(tmp_path / "out" / name) for name in ("differences.parquet", "label_differences.parquet")
        ]
        return summary, *tables

    return call


def share_of(texts, concepts):
    different = {"".join(text.lower().split()): text.split() for text in texts}.values()
    return np.mean([spelled.confidence(word, concepts) > 0 for words in different for word in words])


def test_the_log_odds_are_those_of_a_loop(diff):
    _, concepts, labels = diff("year")
    year_of = {9: "9", 10: "10", "10.0": "10", 2020: "2020"}
    texts = {year: [row["text"] for row in ROWS if year_of.get(row["year"]) == year] for year in ("9", "10", "2020")}
    found = (
        concepts.set_index(["concept", "group"])["log_odds"].to_dict()
        | labels.set_index(["label", "group"])["log_odds"].to_dict()
    )
    for target, members in {1: {1}, 4: {4}, "SEM:person": {4, 5}, "SEM:person:first": {4}, "SEM:place": {6, 7}}.items():
        for year, own in texts.items():
            rest = [text for other in texts.values() if other is not own for text in other]
            expected = logit(share_of(own, members)) - logit(share_of(rest, members))
            assert found[target, year] == pytest.approx(expected)


def test_the_table_has_every_concept_in_every_group(diff, tmp_path):
    _, concepts, _ = diff("year")
    assert list(concepts) == ["concept", "group", "log_odds", "low", "high", "q_value", "differs"]
    assert len(concepts.drop_duplicates(["concept", "group"])) == len(concepts) == 12 * 3
    assert np.isfinite(concepts[["log_odds", "low", "high", "q_value"]]).all(axis=None)
    assert not list((tmp_path / "out").glob(".scratch*"))


def test_numbers_are_in_order_and_missing_values_and_copies_are_counted(diff):
    summary, _, _ = diff("Year")
    sizes = [(group["group"], group["documents"], group["copies"]) for group in summary["groups"]]
    assert sizes == [("9", 215, 0), ("10", 215 + 214 + 1, 79), ("2020", 214, 0)]
    assert summary["missing"] == 3 * 214
    assert "642 document(s) have no Year, and are left out." in summary["notes"]


def test_a_planted_topic_comes_first_and_a_copied_document_is_no_topic(diff):
    summary, concepts, labels = diff("side")
    assert concepts[concepts["differs"]][["concept", "group"]].values.tolist() == [[7, "a"], [7, MARKUP]]
    assert concepts["concept"][0] == 7
    assert concepts["log_odds"][0] == -concepts["log_odds"][1] > 0
    assert set(labels["label"][labels["differs"]]) == {"SEM:place:country", "<b>odd</b>"}
    [shown] = summary["concepts"]
    assert (shown["documents"], shown["rest_documents"], shown["words"]) == (15, 0, ["c7a"])
    assert ["[[c7a]] c7b" in example for example in shown["examples"]] == [True] * 3


@pytest.mark.parametrize("seed", range(4))
def test_random_halves_differ_in_nothing(diff, seed):
    summary, _, _ = diff(f"half{seed}")
    assert (summary["differing_concepts"], summary["differing_labels"]) == (0, 0)


def test_files_are_groups_and_groups_can_be_chosen(diff, built):
    assert [group["group"] for group in diff("source")[0]["groups"]] == sorted(
        set(pd.read_parquet(built / "documents")["source"])
    )
    summary, _, _ = diff("year", group=[2020, "9"])
    assert [group["group"] for group in summary["groups"]] == ["9", "2020"]
    assert "723 document(s) are in none of the chosen groups, and are left out." in summary["notes"]


@pytest.mark.slow
def test_long_documents_of_the_same_sentences_do_not_differ(trained_run, diff, tmp_path):
    sentences = [f"So {row['text'].partition('<')[0]}x{row['id']} ." for row in ROWS[1:19] + ROWS[1510:1570]]
    short = [{"text": text, "source": "short"} for text in sentences]
    long = [{"text": " ".join(sentences[start : start + 6]), "source": "long"} for start in range(0, len(sentences), 6)]
    files = [
        spelled.write_rows(tmp_path / "rows.jsonl", short[::-1] + long),
        spelled.write_rows(tmp_path / "other.jsonl", [{"text": "c1"}]),
    ]
    summary, concepts, _ = diff("source", spelled.build(trained_run[0], files, tmp_path / "bcn", split_sentences=True))
    assert [(group["group"], group["documents"]) for group in summary["groups"]] == [("long", 13), ("short", 78)]
    assert summary["missing"] == 1
    assert concepts["log_odds"].abs().max() < 1e-9
    assert any("Shares allow for length" in note for note in summary["notes"])


@pytest.mark.slow
def test_many_groups_each_show_what_is_commoner_and_rarer(trained_run, diff, tmp_path):
    rows = [
        {"text": f"c{group} {'so' if group == 1 else 'c9'} x{n}", "g": group} for group in range(5) for n in range(20)
    ]
    summary, _, _ = diff(
        "g", spelled.build(trained_run[0], spelled.write_rows(tmp_path / "g.jsonl", rows), tmp_path / "bcn")
    )
    shown = [(row["group"], row["concept"]) for row in summary["concepts"] if abs(row["log_odds"]) > 4]
    assert shown == [(str(group), group) for group in range(5)] + [("1", 9)]


@pytest.mark.slow
def test_a_bcn_of_the_first_release_is_compared_by_its_files(tmp_path, monkeypatch, diff):
    monkeypatch.chdir(tmp_path)
    spelled.go_on_with_an_old_bcn({f"{n}.txt": "".join(f"The c{n} x{line}\n" for line in range(12)) for n in (1, 2)})
    summary, _, _ = diff("source", "bcn")
    assert [(row["group"], row["concept"]) for row in summary["concepts"]] == [("1.txt", 1), ("2.txt", 2)]


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ([], "Give --by"),
        (["--by", "yaer"], "Its corpus has side, year"),
        (["--by", "one"], "gives only 'x'"),
        (["--by", "id"], f"over {groups.MOST_GROUPS:,} groups"),
        (["--by", "year", "--group", 9], "Give --group twice"),
        (["--by", "year", "--group", 9, "--group", 1999], "no document has that year"),
        (["--by", "year", "--fdr", 2], "--fdr"),
    ],
)
def test_a_bad_question_names_its_cause(built, cli, tmp_path, flags, said):
    outcome = cli("bcn", "diff", built, "-o", tmp_path / "out", *flags)
    assert outcome.code == 2
    assert said in outcome.err
    assert not list(tmp_path.glob("out/.scratch*"))


def test_the_command_takes_a_config_and_keeps_out_of_the_bcn(built, cli, diff, tmp_path):
    (tmp_path / "c.yaml").write_text(f"by: side\nfdr: 0.1\noutput: {tmp_path / 'out'}\n")
    assert cli("bcn", "diff", built, "--config", tmp_path / "c.yaml", "--json").json == diff("side", fdr=0.1)[0]
    assert (
        "1 concept(s) and 2 label(s) differ by side" in cli("bcn", "diff", built, "--config", tmp_path / "c.yaml").out
    )
    assert "Give another folder" in cli("bcn", "diff", built, "--by", "side", "-o", built).err
    assert cli("status", tmp_path / "out").code == 0


@pytest.mark.slow
def test_the_page_shows_users_text_as_text(diff, visit, tmp_path):
    diff("side")
    page = visit((tmp_path / "out/report.html").as_uri())
    assert page.locator("h1").inner_text() == f"{MARKUP} and a"
    assert page.locator("img, i").count() == 0
    assert page.locator("mark").all_inner_texts() == ["c7a"] * 9
    assert "<b>odd</b>" in page.locator(".concept b").all_inner_texts()


@pytest.mark.slow
def test_batches_and_engines_change_nothing(shared_ray, diff, monkeypatch):
    on_ray = diff("side", engine="ray")
    assert diff("side")[0] == on_ray[0]
    monkeypatch.undo()
    summary, concepts, _ = diff("side")
    assert summary["concepts"][0]["examples"] == on_ray[0]["concepts"][0]["examples"]
    pd.testing.assert_frame_equal(concepts, on_ray[1])


@pytest.mark.slow
def test_a_bucket_holds_the_bcn_and_the_workers_files(s3, built, diff):
    bucket = f"s3://{s3.bucket()}"
    target = Folder(f"{bucket}/bcn")
    for path in Folder(built).sizes_below():
        target.put(path, (built / path).read_bytes())
    summary = lc_ray.diff_bcn(target.url, f"{bucket}/out", by="side", progress=False)
    assert summary["concepts"] == diff("side")[0]["concepts"]
    assert not [path for path in Folder(f"{bucket}/out").sizes_below() if "scratch" in path]


@pytest.mark.slow
def test_groups_that_the_classifier_knows_unequally_get_a_caution(trained_run, diff, tmp_path):
    rows = [{"text": f"{text} x{n}", "g": text} for text in ("c1 c2 c3", "c1 so so") for n in range(20)]
    corpus = spelled.write_rows(tmp_path / "g.jsonl", rows)
    summary, _, _ = diff("g", spelled.build(trained_run[0], corpus, tmp_path / "bcn"))
    assert [group["with_concept"] for group in summary["groups"]] == [0.75, 0.25]
    assert any("sure of a concept for 75% of c1 c2 c3, and for 25%" in note for note in summary["notes"])

"""The label store, its CSV, and agreement."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lc_ray
from lc_ray.labels import store
from lc_ray.labels.agreement import figures
from lc_ray.labels.answers import Answer
from lc_ray.store.folder import Folder

HEADER = "layer,concept,annotator,question,answer,labels\n"
CLEAN = HEADER + '3,0,Zoë,q1,yes,"SEM:a, b;LEX:c"\n3,1,NA,q1,unsure,\n3,2,007,q1,yes,=1+1\n'


@pytest.fixture
def load(own_run, cli, tmp_path):
    def call(text, *flags, run=own_run):
        (tmp_path / "labels.csv").write_bytes(text.encode())
        return cli("labels", "import", run, tmp_path / "labels.csv", "--json", *flags)

    return call


def standing(run):
    return [(a.concept, a.annotator, a.answer, a.labels) for a in store.LabelStore(Folder(run)).answers()]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n").rstrip(),
        "Our labels,,\n\n" + CLEAN.replace(HEADER, " Layer , Concept,ANNOTATOR,Question,Answer,Labels,\n") + ",,,,,\n",
        "sep=;\n"
        + HEADER.replace(",", ";")
        + '3;0;Zoe\u0308;Q1;Yes;"SEM : a, b; LEX:c;"\n3,0;1;NA;q1;can\'t judge\n3;2;007;q1;y;=1+1',
        "note\tlabels\tanswer\tquestion\tannotator\tconcept\tlayer\nx\tSEM:a, b;LEX:c\tyes\tq1\tZoë\t0.0\t3\n"
        "\t\tunsure\tq1\tNA\t1\t3\n\t'=1+1\tyes\tq1\t007\t2\t3\n\t\t\tq1\tZoë\t5\t3\n",
    ],
)
def test_a_file_as_people_save_it_gives_the_same_answers(load, own_run, text):
    assert load(text).json["added"] == 3
    assert standing(own_run) == [
        (0, "Zoë", "yes", ("SEM:a, b", "LEX:c")),
        (1, "NA", "unsure", ()),
        (2, "007", "yes", ("=1+1",)),
    ]


@pytest.mark.parametrize(
    ("row", "said"),
    [
        ("3,12,a,q1,no,", "concepts 0 to 11"),
        ("2,0,a,q1,no,", "no layer 2"),
        ("3,x,a,q1,no,", "Give its number"),
        ("3,0,,q1,no,", "needs a name"),
        ("3,0,a,q3,no,", "q1 or q2"),
        ("3,0,a,q1,maybe,", "yes or no or unsure"),
        ("3,0,a,q1,no,SEM:x", "only a yes"),
        ("3,0,a,q1,yes,SEM::x", "not a label"),
        ("3,0,a,q1,yes,SEM:x,SEM:y", "double quotes"),
        ('3,0,a,q1,yes,"SEM:x', "not valid CSV"),
        ('3,0,a,q1,yes,"SEM:x, SEM:y"', "several labels"),
        ('3,0,a,q1,yes,"SEM:x\nSEM:y"', "several labels"),
        ("3,0,ZOË,q1,no,", "two ways"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_stored(load, own_run, row, said):
    outcome = load(f"{CLEAN}{row}\n")
    assert (
        outcome.code == 2
        and said in outcome.err
        and "5" in outcome.err.split("labels.csv")[1]
        and not standing(own_run)
    )


def test_q2_is_about_a_pair_of_siblings(load, own_run):
    siblings = lc_ray.open_run(own_run).summary(3)["sibling"].to_pylist()
    a, b = next(pair for pair in enumerate(siblings) if pair[1] is not None)
    assert load(f"{HEADER}3,{a},x,q2,no,\n").json["added"] == load(f"{HEADER}3,{b},x,q2,yes,L\n").json["replaced"] == 1
    assert standing(own_run) == [(b, "x", "yes", ("L",))]
    assert "no sibling" in load(f"{HEADER}3,{siblings.index(None)},x,q2,no,\n").err


def test_export_is_inert_and_reads_back(load, own_run, cli, tmp_path):
    other = shutil.copytree(own_run, tmp_path / "other")
    load(CLEAN + "3,3,-x,q1,yes,''=odd\n")
    load(HEADER + "3,0,Zoë,q1,yes,guess\n", "--model", "some/model")
    text = cli("labels", "export", own_run).out
    assert "'=1+1" in text and "'-x" in text and load(text).json["unchanged"] == 5
    assert load(text, run=other).json["added"] == 5 and sorted(standing(other)) == sorted(standing(own_run))
    assert cli("labels", "export", own_run, "-o", tmp_path / "out.csv").code == 0
    assert (tmp_path / "out.csv").read_text("utf-8-sig") == text


def test_answers_outlive_another_k_and_then_must_name_their_clustering(load, own_run, cli):
    load(CLEAN)
    before = cli("labels", "export", own_run).out
    lc_ray.discover(None, own_run, k=5, progress=False)
    assert cli("labels", "export", own_run).out == before and load(before).json["unchanged"] == 3
    assert "(K=5)" in load(CLEAN).err and "(K=12)" in load(CLEAN).err
    assert load(CLEAN, "--clustering", "current").json["added"] == 3


def test_writers_need_no_lock_and_a_slow_clock_buries_nothing(tmp_path, monkeypatch):
    def annotate(name):
        own = store.LabelStore(Folder(tmp_path))
        for concept in range(20):
            own.add([Answer(0, "c", concept, name, "q1", "no")])

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(annotate, "abc"))
    monkeypatch.setattr(store.time, "time_ns", lambda: 0)
    store.LabelStore(Folder(tmp_path)).add([Answer(0, "c", 0, "a", "q1", "yes"), Answer(0, "c", 1, "a", "q1", None)])
    assert len(standing(tmp_path)) == 59 and standing(tmp_path)[-1] == (0, "a", "yes", ())
    (tmp_path / "labels/1-cut.json").write_text('{"format": 1, "ans')
    with pytest.raises(lc_ray.InputError, match=r"1-cut\.json"):
        standing(tmp_path)


@pytest.mark.parametrize(
    ("old", "new"),
    [('"yes"', '"yez"'), ('"concept": 0', '"concept": null'), ('"answers": [', '"answers": [], "x": ['), ("}", "")],
)
def test_a_damaged_file_of_answers_stops_whatever_reads_them(load, own_run, cli, tmp_path, old, new):
    load(CLEAN)
    (file,) = (own_run / "labels").iterdir()
    file.write_text(file.read_text().replace(old, new))
    for command in (
        ["labels", "export"],
        ["labels", "agreement"],
        ["labels", "undo"],
        ["bcn", "pack", "-o", tmp_path / "a"],
    ):
        outcome = cli(*command, own_run)
        assert outcome.code == 2
        assert file.name in outcome.err


def test_fleiss_kappa_on_the_published_example():
    """The worked example in Wikipedia's article on Fleiss' kappa: 14 raters, 10 subjects."""
    counts = [[0, 0, 0, 0, 14], [0, 2, 6, 4, 2], [0, 0, 3, 5, 6], [0, 3, 9, 2, 0], [2, 2, 8, 1, 1]]
    counts += [[7, 7, 0, 0, 0], [3, 2, 6, 3, 0], [2, 5, 3, 2, 2], [6, 5, 2, 1, 0], [0, 2, 2, 3, 7]]
    found = figures(np.array(counts))
    assert (found["fleiss_kappa"], found["observed"]) == pytest.approx((0.210, 0.378), abs=5e-4)


def test_alpha_on_the_published_example_with_missing_answers():
    """Krippendorff, "Computing Krippendorff's Alpha-Reliability" (2011), example C: 4 observers, 12 units."""
    observers = ["123321412...", "1233224125.3", ".3332342251.", "12332441251."]
    counts = [[unit.count(value) for value in "12345"] for unit in zip(*observers, strict=True)]
    found = figures(np.array(counts))
    assert found["krippendorff_alpha"] == pytest.approx(0.743, abs=5e-4) and (found["items"], found["kappa_items"]) == (
        11,
        8,
    )


def test_agreement_counts_only_peoples_own_answers(load, own_run, cli):
    said = {"a": "yynn", "b": "ynn", "consolidated": "yynn"}
    load(HEADER + "".join(f"3,{n},{who},q1,{x},\n" for who, own in said.items() for n, x in enumerate(own)))
    load(HEADER + "3,3,b,q1,yes,guess\n", "--model", "m")
    found = cli("labels", "agreement", own_run, "--json").json
    q1 = found["q1"]
    assert (q1["observed"], q1["fleiss_kappa"], q1["krippendorff_alpha"]) == pytest.approx((2 / 3, 1 / 3, 4 / 9))
    assert q1["against_consolidated"]["a"]["fleiss_kappa"] == 1 and found["q2"]["observed"] is None
    assert len(found["notes"]) == 2 and "0.333" in cli("labels", "agreement", own_run).out
    assert figures(np.array([[2, 0, 0]] * 3))["fleiss_kappa"] is None

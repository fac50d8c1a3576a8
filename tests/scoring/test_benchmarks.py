"""Reading labelled tables as people save them."""

import pandas as pd
import pytest

from lc_ray import InputError
from lc_ray.encode.reading import Reading
from lc_ray.scoring.benchmarks import read_benchmark
from lc_ray.scoring.settings import ScoreSettings

TABLE = pd.DataFrame(
    [(f"Text number {i}, about a {label}", label) for label in ("café", "dog", "tram") for i in range(15)],
    columns=["text", "label"],
)


def read(*paths, **settings):
    return read_benchmark(list(map(str, paths)), ScoreSettings(**settings), Reading())


def contents(benchmark):
    """Each task's training texts and test texts, each with whether it has the label."""
    texts = benchmark.texts["text"].to_pylist()
    return {
        task.name: [
            {texts[row]: bool(truth) for row, truth in zip(*part, strict=True)} for part in (task.train, task.test)
        ]
        for task in benchmark.tasks
    }


def saved(table, path, **options):
    table.to_csv(path, index=False, **options)
    return path


@pytest.fixture
def clean(tmp_path):
    return contents(read(saved(TABLE, tmp_path / "clean.csv")))


def test_each_label_stands_against_the_others_and_a_third_is_for_the_test(clean):
    train, test = clean["dog"]
    assert train | test == {text: label == "dog" for text, label in TABLE.to_numpy()}
    assert (len(train), len(test), sum(test.values())) == (30, 15, 5)


FORMS = {
    "semicolons.csv": lambda path: saved(TABLE, path, sep=";", encoding="utf-8-sig", lineterminator="\r\n"),
    "reversed.csv": lambda path: saved(TABLE[::-1][["label", "text"]], path),
    "padded.csv": lambda path: saved(TABLE.assign(label=" " + TABLE.label + " "), path),
    "named.tsv": lambda path: saved(TABLE.set_axis(["Customer Message", "Reason"], axis=1), path, sep="\t"),
    "index.csv": lambda path: TABLE.to_csv(path),
    "title.csv": lambda path: path.write_text("My labels\n\n" + TABLE.to_csv(index=False) + ",\n", "utf-8"),
    "sheet.xlsx": lambda path: TABLE.to_excel(path, index=False),
    "lists.jsonl": lambda path: TABLE.assign(label=[[label] for label in TABLE.label]).to_json(
        path, orient="records", lines=True
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_table_as_people_save_it_gives_the_same_tasks(name, clean, tmp_path):
    FORMS[name](tmp_path / name)
    assert contents(read(tmp_path / name)) == clean


@pytest.mark.parametrize("named", [["a.train.csv"], ["a.test.csv"], ["a.train.csv", "a.test.csv"], ["a.*.csv"]])
def test_files_of_training_and_test_texts_find_each_other(named, tmp_path):
    saved(TABLE[::2], tmp_path / "a.train.csv")
    saved(TABLE[1::2], tmp_path / "a.test.csv")
    train, test = contents(read(*(tmp_path / name for name in named)))["dog"]
    assert set(train) == set(TABLE.text[::2])
    assert set(test) == set(TABLE.text[1::2])


def test_a_test_text_is_never_trained_on_however_it_is_spelled(tmp_path):
    table = TABLE.assign(split=["Train", "test", "train"] * 15)
    copies = table.query("split == 'test'").assign(split="train", text=lambda rows: rows.text.str.upper())
    benchmark = read(saved(pd.concat([table, copies]), tmp_path / "a.csv"))
    assert set(contents(benchmark)["dog"][0]) == set(table.query("split != 'test'").text)
    assert "a.csv: 15 row(s) repeat another row or a test text, and are left out." in benchmark.notes


def test_whatever_is_left_out_is_counted(tmp_path):
    extra = pd.DataFrame([("A text of no kind", ""), ("", "dog"), ("The one zebra", "zebra")], columns=TABLE.columns)
    notes = " ".join(read(saved(pd.concat([TABLE, extra]), tmp_path / "a.csv")).notes)
    assert "1 row(s) have no text" in notes
    assert "1 row(s) have no label" in notes
    assert "1 label(s) are left out, such as 'zebra'" in notes
    assert "A sample of 44 of its 45 rows" in " ".join(read(saved(TABLE, tmp_path / "b.csv"), sample=44).notes)


@pytest.mark.parametrize("spelling", [{True: 1.0, False: 0.0}, {True: "TRUE", False: "FALSE"}])
def test_a_column_of_yes_and_no_is_one_label(spelling, tmp_path):
    found = contents(read(saved(TABLE.assign(label=(TABLE.label == "dog").map(spelling)), tmp_path / "a.csv")))
    ((train, test),) = found.values()
    assert train | test == {text: label == "dog" for text, label in TABLE.to_numpy()}


def test_the_tasks_of_several_tables_keep_their_own_texts(clean, tmp_path):
    other = saved(TABLE.assign(text="Other " + TABLE.text), tmp_path / "other.csv")
    pooled = contents(read(other, tmp_path / "clean.csv"))
    assert len(pooled) == 6
    assert pooled["clean.csv: dog"] == clean["dog"]


def test_axbench_trains_against_its_genre_and_tests_without_hard_negatives(tmp_path):
    def rows(concept, category, genre, split):
        shared = {"input": "Write me some words", "output_concept": f"mentions of number {concept}"}
        shared |= {"concept_id": concept, "category": category, "concept_genre": genre}
        return [{"output": f"{split} {concept} {category} {genre} #{i}", **shared} for i in range(4)]

    train = rows(-1, "negative", "text", "train") + rows(-1, "negative", "code", "train")
    test = []
    for concept, genre in enumerate(["text", "code"]):
        train += rows(concept, "positive", genre, "train")
        for category in ("positive", "negative", "hard negative"):
            test += rows(concept, category, genre, "test")
    pd.DataFrame(train).to_parquet(tmp_path / "x.train.parquet")
    pd.DataFrame(test).to_parquet(tmp_path / "x.test.parquet")
    benchmark = read(tmp_path / "x.test.parquet")
    kinds = [
        {(text.partition(" #")[0], truth) for text, truth in part.items()}
        for part in contents(benchmark)["mentions of number 1"]
    ]
    assert kinds[0] == {("train 1 positive code", True), ("train -1 negative code", False)}
    assert kinds[1] == {("test 1 positive code", True), ("test 1 negative code", False)}
    assert "8 row(s) are neither positive nor negative" in " ".join(benchmark.notes)


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        (TABLE[["text"]], {}, "no column of labels"),
        (TABLE[:0], {}, "no row with a text"),
        (TABLE.assign(topic="x"), {}, "Give --label-column one of: label, topic"),
        (TABLE, {"label_column": "kind"}, "no column 'kind'"),
        (TABLE.assign(split="dev"), {}, "the column split holds 'dev'"),
        (TABLE.assign(label="same"), {}, "no label with 4 texts that have it and 4 that don't"),
    ],
)
def test_a_table_that_cant_serve_is_refused_with_the_cause(table, settings, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(saved(table, tmp_path / "a.csv"), **settings)

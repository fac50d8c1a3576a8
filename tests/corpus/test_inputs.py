"""Every form of corpus, as people save it, and the limits."""

import csv
import gzip
import io
import json
import unicodedata
from collections import Counter

import pandas as pd
import pytest
from hypothesis import HealthCheck, assume, example, given, settings
from hypothesis import strategies as st

import lc_ray
from lc_ray import InputError
from lc_ray.cli.config_file import read_config
from lc_ray.corpus import prose
from lc_ray.corpus.formats import open_file
from lc_ray.corpus.readers import FileReading
from lc_ray.corpus.text import LONGEST_LINE, LONGEST_WORD
from lc_ray.peers.conceptx import read_clusters
from lc_ray.tags.lexicon import read_lexicon

TEXTS = ["The café opened, at last.", "NA", "007", 'She said "no"; twice.', "null"]
FRAME = pd.DataFrame({"id": range(5), "text": TEXTS})
CSV = FRAME.to_csv(index=False)
QUICK = settings(derandomize=True, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck))
SMALL = {"keep_all": True, "layers": [1], "k": 2}


@pytest.fixture
def read(tmp_path):
    """Give a function that saves a file and reads its sentences. Its `tally` counts what the last call left out."""

    def call(name, content, **reading):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        call.tally = Counter()
        blocks = open_file(str(path), "utf-8", FileReading(**reading)).blocks(call.tally)
        return [row for block in blocks for row in block.to_pylist()]

    return call


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CSV),
        ("a.CSV.gz", gzip.compress(CSV.encode())),
        ("a.csv", FRAME.to_csv()),
        ("a.csv", "\ufeff" + FRAME.to_csv(index=False, sep=";", lineterminator="\r\n")),
        ("a.csv", "sep=,\nText,\n,\n" + CSV.replace("id,text", " ID , Text ").replace("\n2,", "\n,\n\n2,")),
        ("a.csv", "Survey of 2020, part 2.\n\n" + CSV.replace("text", "Sentence")),
        ("a.csv", unicodedata.normalize("NFD", CSV)),
        ("a.csv", FRAME[["text"]].to_csv(index=False)),
        ("a.csv", "utterance\n" + "\n".join(TEXTS)),
        ("a.csv", CSV + "id,text\n"),
        ("a.tsv", FRAME.to_csv(index=False, sep="\t")),
        ("a.jsonl", FRAME.to_json(orient="records", lines=True).replace("\n", "\r\n\r\n")),
        ("a.json", FRAME.rename(columns=str.upper).to_json(orient="records", indent=1)),
        ("a.json", json.dumps(TEXTS)),
        ("a.parquet", FRAME.to_parquet()),
    ],
    ids=range(15),
)
def test_every_form_gives_the_same_sentences(read, name, content):
    assert [row["text"] for row in read(name, content)] == TEXTS


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("a.csv", 'id,text\n1,a\n2,"Menu\nhome, content, about\nend"', ["a", "Menu home, content, about end"]),
        ("a.tsv", "id\ttext\n1\ta\n2\theart, soul, body, mind", ["a", "heart, soul, body, mind"]),
        (
            "a.csv",
            "type,message\nmail,How are you now\ntext,Hello there my friend",
            ["How are you now", "Hello there my friend"],
        ),
        ("a.csv", "review\nIt was fine.\nContent", ["It was fine.", "Content"]),
        ("a.csv", "text\nYes, please\nNo, thanks", ["Yes, please", "No, thanks"]),
        ("a.csv", "review,words\nThe cat sat down,4", ["The cat sat down"]),
        ("a.csv", ",0\n0,The cat sat down", ["The cat sat down"]),
        ("a.tsv", 'id\ttext\n1\t"I never.\n2\tHe left.\n3\tSo."', ['"I never.', "He left.", 'So."']),
        ("a.parquet", pd.DataFrame({"text": ["café".encode()]}).to_parquet(), ["café"]),
        ("a.ndjson", '["a", "b"]\n["c"]', ["a b", "c"]),
    ],
    ids=range(10),
)
def test_a_row_is_not_mistaken_for_something_else(read, name, content, texts):
    assert [row["text"] for row in read(name, content)] == texts


def test_other_columns_come_along_and_a_number_stays_as_typed(read):
    rows = read("a.jsonl", '{"text": 1.50, "source": "x", "meta": {"a": [1]}}\n{"text": null}\n{"text": 1990}')
    assert [(r["line"], r["text"], r["corpus_source"]) for r in rows] == [(1, "1.50", "x"), (3, "1990", None)]
    assert read.tally["no_text"] == 1
    assert read("a.tsv", 'text\tn\n"Well," he said.\t1')[0]["text"] == '"Well," he said.'


def test_words_and_their_tags_in_a_table_or_in_parallel_files(discover, tmp_path):
    words = [["Go", "e-bike", "."], ["Stop", "."]]
    tags = [["V", "N", "N/A"], ["V", "N/A"]]
    pd.DataFrame({"tokens": words, "label": tags}).to_parquet(tmp_path / "a.parquet")
    folder = tmp_path / "parallel"
    folder.mkdir()
    for ending, rows in (("word", words), ("label", tags)):
        (folder / f"a.{ending}").write_text("\n".join(map(" ".join, rows)))
    for number, corpus in enumerate((tmp_path / "a.parquet", folder)):
        run = discover(corpus, tmp_path / f"run{number}", **SMALL)
        assert run.sentences()["words"].to_pylist() == words
        assert run.tags("label").to_pydict() == {"token_id": [0, 1, 3], "tag": ["V", "N", "V"]}
    (folder / "a.label").write_text("V N N/A\nV N/A X")
    with pytest.raises(InputError, match=r"a\.word, line 2 has 2 words, and .*a\.label, line 2 has 3"):
        discover(folder, **SMALL)


def test_a_guessed_column_is_named_and_another_can_be_given(discover, tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("Report\nid,kind,remark\n1,x,It rained all day.\n2,y,We stayed at home.\n")
    assert any("column remark" in note for note in discover(path, **SMALL).notes)
    assert discover(path, text_column="Kind").sentences()["text"].to_pylist() == ["x", "y"]
    with pytest.raises(InputError, match="Name the corpus again"):
        discover(None, text_column="remark")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "q,a\nWho is it now,It is me again\nAnd who is that,That is my dog", "--text-column one of: q, a"),
        ("a.csv", "text,sentence\na,b", "--text-column one of"),
        ("a.csv", "1,It rained all day.\n2,We stayed in.", "no header row"),
        ("a.csv", "It rained all day.\nWe stayed in.", "no header row"),
        ("a.csv", "id,text\n1,Well, no", "line 2 has a cell under no heading"),
        ("a.csv", 'id,text\n1,"Well\n2,no', "line 2 is not valid CSV"),
        ("a.jsonl", '{"text": "a"}\n{"text": a}', "line 2 is not valid JSON"),
        ("a.jsonl", '{"text": {"a": 1}}', "neither text nor a list of words"),
        ("a.jsonl", "[" * 100_000, "too deeply"),
        ("a.tsv", "pos\tgreat movie overall\nneg\tfar too long", "no header row"),
        ("a.json", '{"text": ["The cat sat.", "The dog ran."]}', "hold sentences"),
        ("a.json", '{\n"data": []}', "one JSON object"),
        ("a.parquet", FRAME.to_parquet()[:-20], "not a whole Parquet file"),
    ],
    ids=range(13),
)
def test_an_ambiguous_or_broken_table_names_the_cause(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(name, content)


@pytest.mark.parametrize("chunk", [10, 20_000])
def test_prose_is_split_into_sentences(read, monkeypatch, chunk):
    monkeypatch.setattr(prose, "_CHUNK", chunk)
    text = "A title\n\nDr. Lee paid 3.50 for\nit. “Why?” Nobody\nknew.\n\n他来了。她走了！"
    rows = read("a.txt", text, split_sentences=True)
    assert [(row["line"], row["text"]) for row in rows] == [
        *[(1, "A title"), (3, "Dr. Lee paid 3.50 for it."), (4, "“Why?”"), (4, "Nobody knew.")],
        *[(7, "他来了。"), (7, "她走了！")],
    ]
    rows = read("a.csv", "id,text\n7,It rained. We left.", split_sentences=True)
    assert [(row["id"], row["text"]) for row in rows] == [("7", "It rained."), ("7", "We left.")]


def test_the_language_reaches_moses_and_english_tag_sets_step_aside(discover, tmp_path):
    sentences = ["Er kam am 3. Mai , z.B. Abends."]
    assert "3" in discover(sentences, **SMALL).tokens()["word"].to_pylist()
    run = discover(None, language="de-DE")
    assert "3." in run.tokens()["word"].to_pylist() and not {"suffix", "pos"} & set(run.tagsets)
    assert any("left out, since --language is de: prefix, suffix, pos" in note for note in run.notes)
    with pytest.raises(InputError, match="suffix is for English"):
        discover(None, tagset="suffix")
    run = discover(["我爱GPU，好。"], tmp_path / "zh", language="zh", word_splitter="simple", **SMALL)
    assert run.sentences()["words"].to_pylist() == [["我", "爱", "GPU", "，", "好", "。"]]


@pytest.mark.parametrize(
    ("name", "head", "form"), [("a.txt", "", "{}"), ("a.csv", "text\n", '"{}"'), ("a.jsonl", "", '"{}"')]
)
@pytest.mark.parametrize("bad", ["a " * LONGEST_LINE, "a" * (LONGEST_WORD + 1)], ids=["line", "word"])
def test_a_line_past_a_limit_is_refused_or_skipped_and_counted(read, name, head, form, bad):
    content = head + "\n".join(map(form.format, ["Go", bad, "b" * LONGEST_WORD, "好" * 2 * LONGEST_WORD]))
    with pytest.raises(InputError, match=rf"line {2 + bool(head)} .*--skip-long-lines"):
        read(name, content)
    assert [row["line"] - bool(head) for row in read(name, content, skip_long_lines=True)] == [1, 3, 4]
    assert read.tally["too_long"] == 1


def test_skipped_lines_are_shown_by_each_command(discover, trained_run, tmp_path):
    path = tmp_path / "a.txt"
    path.write_text(f"Go home .\n{'a' * 2 * LONGEST_WORD}\nStay here .")
    built = lc_ray.build_bcn(trained_run[0], path, tmp_path / "bcn", skip_long_lines=True, progress=False)
    for notes in (discover(path, skip_long_lines=True, **SMALL).notes, built["notes"]):
        assert any(note.startswith("1 line(s) were skipped") for note in notes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("k: " + "[" * 5000, "nested too deeply"),
        (f"a: &a {'x' * 100_000}\nb: [{'*a,' * 50}]", "aliases"),
        ("# padding\n" * 200_000, "over 1 MiB"),
    ],
    ids=range(3),
)
def test_a_config_past_a_limit_is_refused(tmp_path, text, message):
    path = tmp_path / "c.yaml"
    path.write_text(text)
    with pytest.raises(InputError, match=message):
        read_config(str(path))


CELLS = st.text('ab ,;"\t\n|é\u2028', max_size=8)


@QUICK
@given(st.lists(st.tuples(CELLS, CELLS), max_size=5), st.sampled_from(",;\t"))
@example([('""a"" b\n""c"" d', "x")], "\t")
@example([("", '\t";')], "\t")
def test_what_pythons_csv_writes_is_read_back(read, rows, separator):
    # In a TSV file, a cell with both a line break and a tab can't be told from rows with stray quotes.
    assume(separator != "\t" or not any("\n" in "".join(row) and "\t" in "".join(row) for row in rows))
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows([("note", "text"), *rows])
    expected = [(note.strip(), " ".join(text.split())) for note, text in rows if text.split()]
    assert [(row["note"], row["text"]) for row in read("a.csv", file.getvalue())] == expected


@QUICK
@given(st.lists(st.text('Ab .?"。', max_size=12), max_size=8))
def test_splitting_prose_loses_no_character(lines):
    found = list(prose.from_paragraphs(enumerate(lines, 1), "en"))
    assert "".join("".join(row["text"] for row in found).split()) == "".join("".join(lines).split())
    assert all(row["text"][0] in lines[row["line"] - 1] for row in found)


PIECES = [
    "text",
    "a",
    "1",
    "1-2",
    "#",
    "%",
    "_",
    "\t",
    "\n",
    " ",
    ",",
    '"',
    "[",
    "]",
    "{",
    "}",
    ":",
    "|||",
    "<s>",
    "</s>",
    "<wf>",
    "</wf>",
    "*",
]


@QUICK
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_no_text_makes_a_parser_fail_but_by_an_input_error(read, tmp_path, text):
    path = tmp_path / "any"
    path.write_text(text)
    attempts = [
        lambda e=ending: read(f"a.{e}", text) for ending in ("csv", "tsv", "json", "jsonl", "conll", "conllu", "xml")
    ]
    attempts += [lambda k=kind: read_lexicon(str(path), k) for kind in ("dic", "table")]
    for attempt in (*attempts, lambda: read_config(str(path)), lambda: read_clusters(str(path), "utf-8", [["a"]], "s")):
        try:
            attempt()
        except InputError as error:
            assert str(tmp_path) in str(error)

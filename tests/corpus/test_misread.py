"""A file whose shape contradicts the usual reading is read rightly, or refused with the flag that settles it."""

import gzip
import json
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lc_ray import InputError
from lc_ray.corpus import text
from lc_ray.corpus.delimited import read_rows
from lc_ray.corpus.formats import open_file
from lc_ray.corpus.labelled import read_labelled
from lc_ray.corpus.readers import FileReading
from lc_ray.tags.lexicon_files import read_table

SMALL = {"keep_all": True, "layers": [0], "k": 2}
WORDS = ["Ana", "sails", "to", "Oslo"]
TAGS = ["B-PER", "O", "O", "B-LOC"]
COLUMNS = "Ana B-PER\nsails O\nto O\nOslo B-LOC\n\n"
CLASSES = {"names": ["O", "B-PER", "I-PER", "B-ORG", "I-ORG", "B-LOC"], "_type": "ClassLabel"}


@pytest.fixture
def save(tmp_path):
    """Give a function that saves a text under a name, and returns the path."""

    def call(name, content):
        (tmp_path / name).write_text(content, "utf-8")
        return str(tmp_path / name)

    return call


def read(path, tally=None, **reading):
    """List a file's sentences."""
    blocks = open_file(str(path), "utf-8", FileReading(**reading)).blocks(Counter() if tally is None else tally)
    return [row for block in blocks for row in block.to_pylist()]


@pytest.mark.parametrize(
    "content",
    [
        COLUMNS,
        COLUMNS.replace(" ", "\t").strip(),
        "-DOCSTART- -X-\n\n# id = 1\n" + COLUMNS,
        "Ana NNP\nsails VBZ\nto TO\nOslo NNP\n",
        "Ana noun\nsails verb\nto other\nOslo noun\n\nBo noun\nrows verb\n",
        "1 Ana\n2 sails\n3 to\n4 Oslo\n\n1 Bo\n2 rows\n",
        "Ana\nsails\nto\nOslo\n.\n\nBo\nrows\n.\n",
    ],
)
def test_columns_in_a_text_file_are_refused_until_a_flag_settles_it(save, content):
    path = save("a.txt", content)
    for url in (path, f"file://{path}"):
        with pytest.raises(InputError, match=r"--read-as conll.*--read-as text"):
            read(url)
    assert read(path, read_as="conll")[0]["words"][:4] == WORDS
    assert len(read(path, read_as="text")) >= 4


@pytest.mark.parametrize(
    "content",
    [
        "Go home\nStay here\nCome back\n",
        "GO HOME\nSTAY HERE\nCOME BACK\n",
        "Plan A\nPlan B\nPlan O\n",
        "Go home .\nStay here .\n\nCome back .\nSit down .\n",
        "他来了。\n她走了。\n\n下雨了。\n天晴了。\n",
        "1 Go home\n2 Stay here\n3 Come back\n",
        "\tGo home now\n\tStay here\n\tCome back\n",
    ],
)
def test_short_sentences_are_still_text(save, content):
    assert [row["text"] for row in read(save("a.txt", content))] == [
        line.strip() for line in content.splitlines() if line
    ]


@pytest.mark.parametrize(
    ("name", "content", "flag"),
    [
        ("a.txt", "1\tGo home now.\n2\tStay here.\n3\tCome back.\n", "--read-as csv"),
        ("a.tsv", COLUMNS.replace(" ", "\t"), "--read-as conll"),
        ("a.tsv", "tokens\ttags\n" + COLUMNS.replace(" ", "\t"), "--read-as conll"),
        ("a.conll", "doc 0 Ana\ndoc 1 sails\ndoc 2 on\n", "--text-column"),
        ("a.conll", "1-1 Ana B-PER\n1-2 sails O\n1-3 on O\n", "--text-column"),
    ],
)
def test_other_misplaced_columns_name_their_flag(save, name, content, flag):
    with pytest.raises(InputError, match=flag):
        read(save(name, content))


@pytest.mark.parametrize("first", [0, 1, 17])
def test_a_column_that_counts_the_words_is_not_the_words(save, first):
    lines = [f"{number}\t{line}\n" for number, line in enumerate(COLUMNS.strip().replace(" ", "\t").split("\n"), first)]
    path = save("a.conll", "#\tsource\t2009\n" + "".join(lines))
    (row,) = read(path)
    assert (row["words"], row["column3"]) == (WORDS, TAGS)
    assert read(path, text_column="3")[0]["words"] == TAGS
    labelled = read_labelled(path, None)
    assert (labelled.words, labelled.tags) == ([WORDS], [TAGS])


def test_a_run_says_where_it_found_the_words_and_takes_the_flags(discover, save, tmp_path):
    run = discover(save("a.conll", "1\tAna\tB-PER\n2\tsails\tO\n"), tagset="ner=3", **SMALL)
    assert run.tags("ner").to_pydict() == {"token_id": [0], "tag": ["B-PER"]}
    assert any("taken from column 2" in note for note in run.notes)
    run = discover(save("a.txt", COLUMNS), tmp_path / "other", read_as="conll", **SMALL)
    assert run.tokens()["word"].to_pylist() == WORDS
    with pytest.raises(InputError, match="conll, conllu"):
        discover(None, read_as="columns")


def save_classes(path, classes, feature):
    """Save one sentence as Hugging Face `datasets` does, or without its metadata if there is no `feature`."""
    metadata = {"huggingface": json.dumps({"info": {"features": {"ner_tags": feature}}})} if feature else None
    pq.write_table(pa.table({"tokens": [WORDS], "ner_tags": [classes]}, metadata=metadata), path)
    return path


@pytest.mark.parametrize("feature", [{"feature": CLASSES, "_type": "List"}, [CLASSES]])
def test_class_numbers_get_the_names_that_the_file_records(tmp_path, feature):
    path = tmp_path / "a.parquet"
    assert read(save_classes(path, [1, 0, -1, 5], feature))[0]["ner_tags"] == ["B-PER", "O", None, "B-LOC"]
    with pytest.raises(InputError, match="class 6"):
        read(save_classes(path, [1, 0, 0, 6], feature))


def test_named_classes_are_a_runs_tags_and_nameless_ones_get_a_note(discover, tmp_path):
    run = discover(save_classes(tmp_path / "a.parquet", [1, 0, 0, 5], [CLASSES]), tagset="ner=ner_tags", **SMALL)
    assert run.tags("ner").to_pydict() == {"token_id": [0, 3], "tag": ["B-PER", "B-LOC"]}
    run = discover(save_classes(tmp_path / "b.parquet", [1, 0, 0, 5], None))
    assert any("ner_tags are numbers" in note for note in run.notes)


@pytest.mark.parametrize(
    "content",
    [
        'text\n"I never.\nHe left.\nSo."\n',
        'text\tid\n"I never.\t1\nHe left.\nSo."\t3\n',
        'id\ttext\tkind\n1\t"I never.\ta\n2\tHe left.\n3\tSo."\tb\n',
    ],
)
def test_quotes_that_would_merge_rows_of_tsv_need_a_flag(save, content):
    path = save("a.tsv", content)
    with pytest.raises(InputError, match=r"lines 2 to 4 .*--quoting none"):
        read(path)
    assert [row["text"] for row in read(path, quoting="none")] == ['"I never.', "He left.", 'So."']
    assert len(read(path, quoting="csv")) == 1


def test_quotes_that_would_merge_rows_of_a_lexicon_or_of_labels_are_refused(save):
    lexicon = save("marks.tsv", 'word\tcategory\n"\topen\nbank\tplace\n"\tclose\n')
    with pytest.raises(InputError, match=r"lines 2 to 4 .*save the file as CSV"):
        list(read_table(str(lexicon)))
    labels = save("labels.tsv", 'concept\tanswer\tnote\n1\tyes\t"odd\n2\tno\n3\tyes\tend"\n')
    with pytest.raises(InputError, match=r"lines 2 to 4 .*save the file as CSV"):
        list(read_rows(str(labels), "utf-8", lambda names: "answer" in names, "answer"))


def test_a_quoted_cell_of_several_lines_in_tsv_is_counted(save):
    tally = Counter()
    assert [row["text"] for row in read(save("a.tsv", 'id\ttext\n1\t"Go\nhome"\n'), tally)] == ["Go home"]
    assert tally["several_lines"] == 1


@pytest.mark.parametrize("space", [" ", "  ", "\u00a0"])
def test_a_word_that_is_a_space_is_left_out_and_counted(save, space):
    pairs = [(space, "SPACE"), ("Ana", "PROPN"), (space, "SPACE"), ("sails", "VERB")]
    conllu = "".join(f"{n}\t{word}\t{word}\t{tag}\t_\t_\t0\tdep\t_\t_\n" for n, (word, tag) in enumerate(pairs, 1))
    conll = "".join(f"{word}\t{tag}\n" for word, tag in pairs)
    for name, content, column in (("a.conllu", conllu, "upos"), ("a.conll", conll, "column2")):
        tally = Counter()
        (row,) = read(save(name, content), tally)
        assert (row["words"], row[column], tally["blank_word"]) == (["Ana", "sails"], ["PROPN", "VERB"], 2)


@pytest.mark.parametrize(("name", "content"), [("a.txt", "Go"), ("a.csv", "text\nGo"), ("a.jsonl", '"Go"')])
def test_a_flood_of_blank_lines_is_passed_over_in_bulk(tmp_path, name, content):
    path = tmp_path / f"{name}.gz"
    head, _, last = content.rpartition("\n")
    path.write_bytes(gzip.compress((head + " \n" * 1_000_000 + last).encode()))
    assert len(list(text.read_lines(str(path)))) < 200
    assert [(row["line"], row["text"]) for row in read(path)] == [(1_000_001, "Go")]


@settings(derandomize=True, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.sampled_from(["a", " ", "\n", "\n" * 1100]), max_size=12).map("".join), st.sampled_from([1, 3, 2500])
)
def test_lines_keep_their_numbers_wherever_a_chunk_ends(save, monkeypatch, content, chunk):
    monkeypatch.setattr(text, "_CHUNK", chunk)
    path = save("a.txt", content)
    expected = list(enumerate(content.splitlines(), 1))
    assert list(text.read_lines(path, exact=True)) == expected
    assert [line for line in text.read_lines(path) if line[1].strip()] == [line for line in expected if line[1].strip()]

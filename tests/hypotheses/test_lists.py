"""Reading lists of words and marked sentences, as people save them."""

from pathlib import Path

import pytest

from lc_ray import InputError
from lc_ray.hypotheses.lists import example_lists, named_files, word_lists


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.txt", "\ufeffJohn \r\n\r\nNew  York\r\nJohn\r\n1,000\r\n,\r\n", {"a": ["John", "New York", "1,000", ","]}),
        ("a.txt", "name\nword\n", {"a": ["name", "word"]}),
        ("a.csv", 'Name,,\n"John",,\n,,\n"Smith, Jr",,\n', {"a": ["John", "Smith, Jr"]}),
        ("a.csv", "word;category\nJohn;men\nMary;women\nTom;men\n", {"men": ["John", "Tom"], "women": ["Mary"]}),
        ("a.csv", "My list\nword\nJohn\nTom\n", {"a": ["John", "Tom"]}),
        ("a.csv", "word,category\nJohn,men\nTom,MEN\n", {"men": ["John", "Tom"]}),
        ("a.tsv", "men\tJohn\tTom\nwomen\tMary\tAnn\n", {"men": ["John", "Tom"], "women": ["Mary", "Ann"]}),
        ("a.dic", "%\n1\tcare\n%\nkind*\t1\nhelp\t1\n", {"care": ["kind*", "help"]}),
    ],
)
def test_a_file_gives_its_lists(tmp_path, name, text, expected):
    (tmp_path / name).write_bytes(text.encode())
    assert word_lists(tmp_path / name) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [("John, Mary\n", "line 1 has several"), ("\nJohn\t3\n", "line 2 has several"), ("\n", "no words")],
)
def test_a_file_that_is_no_list_is_refused(tmp_path, text, cause):
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(InputError, match=cause):
        word_lists(tmp_path / "a.txt")


def test_lists_may_be_given_in_python(tmp_path):
    (tmp_path / "a.txt").write_text("x\ny\n")
    assert word_lists(["b", "a"]) == {"words": ["b", "a"]}
    assert word_lists([Path(tmp_path, "a.txt")]) == {"a": ["x", "y"]}
    assert word_lists({"one": {"z"}, "two": str(tmp_path / "a.txt")}) == {"one": ["z"], "two": ["x", "y"]}
    with pytest.raises(InputError, match="from 1 to 20"):
        word_lists({str(number): ["a"] for number in range(21)})


def test_files_of_one_name_are_told_apart():
    assert list(named_files(["a/x.txt", "b/x.txt", "y.txt.gz"])) == ["a/x.txt", "b/x.txt", "y"]


@pytest.mark.parametrize(
    ("line", "text"),
    [
        ("The [bank] fell.", "The bank fell."),
        ("The *bank* fell.", "The bank fell."),
        ("The **bank** fell * 2.", "The bank fell * 2."),
        ("The [[bank]] fel [sic].", "The bank fel [sic]."),
    ],
)
def test_a_mark_is_found_and_removed(line, text):
    [example] = example_lists([line, line])["examples"]
    assert example.text == text
    assert example.marks == [(3, 7)]


def test_a_sentence_without_a_mark_is_refused(tmp_path):
    (tmp_path / "a.txt").write_text("A [bank].\n\nA bank [ ].\n")
    with pytest.raises(InputError, match="line 3 has no marked word"):
        example_lists(tmp_path / "a.txt")

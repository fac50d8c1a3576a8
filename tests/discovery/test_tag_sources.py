"""Tag sets from lexicons, label files and columns."""

import pytest
from tags.test_tags import ALL, tagged

from lc_ray import InputError
from lc_ray.tags.lexicon import read_lexicon

HEAD = "%\n1\tcare\n02\tfood (Things to eat)\n3\tjoy\n%\n"
DIC = HEAD + "kind*\t1\nkindergarten\t3\n24/7\t3\nice cream*\t2\t3\nlike\t(1 2)3/1\n"
TEXT = ["Kindness and ice creams", "kindergarten ice , like cream", "ice"]


def test_a_liwc_dictionary(discover, tmp_path):
    (tmp_path / "own.dic").write_text(DIC)
    run = discover(TEXT, tagset=[f"liwc={tmp_path / 'own.dic'}"], **ALL)
    in_phrase = [(word, tag) for word in ("ice", "creams") for tag in ("food", "joy")]
    assert tagged(run, "liwc") == [("Kindness", "care"), *in_phrase, ("kindergarten", "joy")]
    assert "1 conditional entries left out" in (tmp_path / "run" / "report.html").read_text(encoding="utf-8")
    (tmp_path / "own.dic").unlink()
    assert tagged(discover(None, k=3), "liwc") == tagged(run, "liwc")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.tsv", "food\tice_cream\tNA\t\npet\tcat\tNA\n"),
        ("a.csv", "\ufeffMy lexicon;;\r\n;;\r\nfood;Ice cream;NA\r\npet; cat;NA\r\n"),
        ("a.csv", 'Word,Category\n"ice cream",food\nNA,food\n,\ncat,pet\nNA,pet\n'),
        ("a.csv", "Lexicon\ncategory;term;note\nfood;ice cream;cold\nfood;NA\npet;cat;soft\npet;NA;\n"),
        ("a.tsv", "category\twords\nfood\tice cream\tNA\npet\tcat\tNA\n"),
        ("a.csv", "DicTerm,food,pet\nice cream,X,\nNA,1,1\ncat,0,x\n"),
        ("a.dic", "%\n1 food\n2 pet\n%\n\nice cream 1\nNA   1 2\ncat\t2\t\t\n"),
    ],
)
def test_every_form_gives_the_same_lexicon(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    lexicon = read_lexicon(str(tmp_path / name), "dic" if name == "a.dic" else "table")
    assert lexicon.entries == {("ice", "cream"): {"food"}, ("na",): {"food", "pet"}, ("cat",): {"pet"}}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "cat,pet\ndog,pet\n", "header row"),
        ("a.csv", 'pet,"cat,dog\n', "quotation"),
        ("a.csv", "category,word\npet,cat\n,dog\n", "'dog' has no category"),
        ("a.tsv", "word\tcategory\tassociation\nhappy\tanger\t0\nhappy\tjoy\t1\n", "holds 0 and 1"),
        ("a.tsv", "happy\tanger\t0\nhappy\tjoy\t1\n", "header row"),
        ("a.csv", "word,emotion,score\nhappy,joy,0.9\n", "Head the column"),
        ("a.csv", "word,category\nhappy,joy,positive\n", "longer than the header"),
        ("a.csv", "\n", "no word"),
        ("a.dic", "cat\t1\n", "two % lines"),
        ("a.dic", "%\n1\tpet\n%\ncat\t7\n", "line 4"),
    ],
)
def test_a_bad_lexicon_is_refused_before_any_work(discover, tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        discover(TEXT, tagset=[f"own={tmp_path / name}"], **ALL)
    assert not (tmp_path / "run").exists()


def test_a_label_file_follows_the_corpus_through_a_sample(discover, tmp_path, monkeypatch):
    monkeypatch.setattr("lc_ray.corpus.readers.BLOCK_SENTENCES", 7)
    for name, numbers in (("a.txt", range(20)), ("b.txt", range(20, 40))):
        (tmp_path / name).write_text("".join(f"the {n} end\n\n" for n in numbers))
    (tmp_path / "own.label").write_text("".join(f"N/A n{n}|||any {'O' if n % 2 else 'SEM_UNK'}\n" for n in range(40)))
    corpus = [tmp_path / "a.txt", tmp_path / "b.txt"]
    run = discover(corpus, sample=15, tagset=[f"own={tmp_path / 'own.label'}"], **ALL)
    numbers = [words[1] for words in run.sentences()["words"].to_pylist()]
    assert len(numbers) == 15 and tagged(run, "own") == [(n, tag) for n in numbers for tag in (f"n{n}", "any")]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("A\nA B C D E\n", r"a\.txt, line 2 has 4 words, and .*a\.label, line 2 has 5 labels"),
        ("A\n", r"ends before .*a\.txt, line 2"),
        ("A\nA B C D\nA\n", "line 3 is past"),
    ],
)
def test_a_label_file_that_does_not_fit_is_refused_before_extraction(discover, tmp_path, labels, message):
    (tmp_path / "a.txt").write_text("one\none two three four\n")
    (tmp_path / "a.label").write_text(labels)
    for _ in range(2):
        with pytest.raises(InputError, match=message):
            discover(tmp_path / "a.txt", tagset=[f"own={tmp_path / 'a.label'}"], **ALL)
    assert not (tmp_path / "run" / "vectors").exists()


def test_columns_of_the_corpus_and_coarse_classes(discover, tmp_path):
    (tmp_path / "a.conll").write_text("Dogs NNS B-NP\nran VBD B-VP\n# $x O\n")
    run = discover(tmp_path / "a.conll", tagset=["pos=2", "chunk=column3", "wide=coarse:chunk"], **ALL)
    assert tagged(run, "chunk") == tagged(run, "wide") == [("Dogs", "B-NP"), ("ran", "B-VP")]
    assert tagged(run, "pos_coarse") == [("Dogs", "noun"), ("ran", "verb"), ("#", "$x")]
    assert tagged(discover(None, tagset=["pos=coarse:column2"]), "pos_coarse") == tagged(run, "pos_coarse")
    with pytest.raises(InputError, match="It has column2, column3"):
        discover(None, tagset=["ner=4"])

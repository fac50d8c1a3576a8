import gzip
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
import tiny
import xxhash
from sacremoses import MosesTokenizer

from lc_ray import InputError
from lc_ray.corpus import readers, select
from lc_ray.corpus.formats import read_file
from lc_ray.corpus.sample import occurrence_hashes
from lc_ray.corpus.words import WORDS, with_words

FAST = {"layers": [0], "tagset": ["casing"]}
CLEAN = "red kite flies\nNA null 007\nthe end\n"


def row(number, word, upos="X", xpos="_"):
    """Write one word's line of CoNLL-U."""
    return "\t".join([str(number), word, "_", upos, xpos, "_", "0", "dep", "_", "_"]) + "\n"


def rows(path, encoding="utf-8"):
    """Read a corpus file, and list its sentences as dictionaries."""
    return [sentence for block in read_file(str(path), encoding) for sentence in block.to_pylist()]


def places(run):
    """Describe the chosen occurrences in terms that don't depend on corpus order."""
    texts = run.sentences()["text"].to_pylist()
    return {(texts[t["sentence_id"]], t["position"]) for t in run.tokens().to_pylist()}


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n \n"),
        CLEAN.rstrip(),
        *(CLEAN.replace(" ", space) for space in ("  ", "\t", "\u00a0", "\u2028", "\f", "\x85")),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(tmp_path, saved):
    (tmp_path / "a.txt").write_bytes(saved.encode())
    assert [s["text"] for s in rows(tmp_path / "a.txt")] == CLEAN.splitlines()


def test_gzip_and_other_encodings(tmp_path):
    (tmp_path / "a.txt.gz").write_bytes(gzip.compress("café\n\nthé\n".encode("cp1252")))
    assert [(s["line"], s["text"]) for s in rows(tmp_path / "a.txt.gz", "cp1252")] == [(1, "café"), (3, "thé")]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.txt", "café".encode("cp1252"), "a.txt is not utf-8 text.*--encoding"),
        ("a.txt", "plain".encode("utf-16-le"), "NUL.*--encoding"),
        ("a.txt.gz", gzip.compress(CLEAN.encode() * 99, mtime=0)[:-20], "Can't read .*a.txt.gz"),
        ("a.txt.gz", CLEAN.encode(), "Can't read .*a.txt.gz"),
        ("a.txt", row(1, "Go").encode(), "line 1 looks like CoNLL-U"),
        ("a.xls", b"PK", ".xls files can't be read"),
        ("a.conllu", (row(1, "Go") + "2 on _ X\n").encode(), "line 2: a CoNLL-U word has 10 columns"),
        ("a.conllu", (row(1, "Go") + row(3, "on")).encode(), "line 2: expected word 2"),
    ],
)
def test_unreadable_files_name_the_cause(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match=message):
        rows(tmp_path / name)


def test_conllu_keeps_odd_words_and_drops_ranges_and_empty_nodes(tmp_path):
    first = "# sent_id = a\n" + row("1-2", "zum") + row(1, "zu", "ADP", "APPR") + row(2, "#") + row("2.1", "ghost")
    (tmp_path / "a.conllu").write_text(first + row(3, "_") + "\n" + row(1, "10 000", "NUM"))
    one, two = rows(tmp_path / "a.conllu")
    assert (one["words"], one["upos"], one["xpos"]) == (["zu", "#", "_"], ["ADP", "X", "X"], ["APPR", None, None])
    assert (one["sent_id"], one["line"], two["words"]) == ("a", 3, ["10 000"])


def test_moses_splits_raw_text_without_escaping(discover):
    lines = ['"R&D isn\'t <cheap>," she said.', *tiny.SAMPLE[:5]]
    expected = [MosesTokenizer("en").tokenize(line, escape=False) for line in lines]
    assert discover(lines, **FAST).sentences()["words"].to_pylist() == expected
    assert "&" in expected[0]


def test_the_hash_of_an_occurrence_is_splitmix64():
    published = [6457827717110365317, 3203168211198807973, 9817491932198370423]  # the generator seeded 1234567
    assert occurrence_hashes(np.full(3, 1234567, np.uint64), np.arange(3)).tolist() == published


def test_a_sample_is_the_lowest_hashes_with_ties_in_corpus_order(discover, monkeypatch):
    monkeypatch.setattr(readers, "BLOCK_SENTENCES", 17)
    lines = tiny.SAMPLE[:60] * 2
    lowest = sorted(range(120), key=lambda i: (xxhash.xxh3_64_intdigest(lines[i].encode(), 5), i))[:31]
    run = discover(lines, sample=31, seed=5, **FAST)
    assert run.sentences()["line"].to_pylist() == [i + 1 for i in sorted(lowest)]
    assert run.sentences()["sentence_id"].to_pylist() == list(range(31))
    assert "sample of 31 of the corpus's 120" in run.notes[0]


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ({}, lambda word, n: min(n, 10) * (n >= 2)),
        ({"min_count": 3, "max_occurrences": 4}, lambda word, n: min(n, 4) * (n >= 3)),
        ({"drop_above": 10}, lambda word, n: n * (2 <= n <= 10)),
        ({"keep_all": True}, lambda word, n: n),
    ],
)
def test_selection_matches_a_naive_count(discover, corpus, monkeypatch, settings, kept):
    monkeypatch.setattr(readers, "BLOCK_SENTENCES", 23)
    run = discover(corpus, **settings, **FAST)
    sentences = run.sentences()["words"].to_pylist()
    tokens = run.tokens().to_pylist()
    counts = Counter(word for words in sentences for word in words)
    assert Counter(t["word"] for t in tokens) == {w: kept(w, n) for w, n in counts.items() if kept(w, n)}
    assert all(sentences[t["sentence_id"]][t["position"]] == t["word"] for t in tokens)
    assert [t["token_id"] for t in tokens] == list(range(len(tokens)))
    order = [(t["sentence_id"], t["position"]) for t in tokens]
    assert order == sorted(set(order))


def test_the_choice_depends_on_the_seed_but_not_on_order_or_blocks(discover, tmp_path, monkeypatch):
    lines = tiny.SAMPLE[:150]
    first = places(discover(lines, tmp_path / "a", **FAST))
    monkeypatch.setattr(readers, "BLOCK_SENTENCES", 7)
    assert places(discover(lines[::-1], tmp_path / "b", **FAST)) == first
    assert places(discover(lines, tmp_path / "c", seed=1, **FAST)) != first


def test_the_papers_preset_keeps_rare_open_class_words(discover):
    lines = ["Although otters swim", "Although otters dive", *["cats"] * 11, *["dogs"] * 10]
    run = discover(lines, preset="dalvi2022", k=2, **FAST)
    assert Counter(run.tokens()["word"].to_pylist()) == {"otters": 2, "dogs": 10}
    assert run.settings["sample"] == 250_000


def test_listed_words_are_kept_up_to_the_cap_and_the_run_keeps_the_list(discover, tmp_path):
    listed = tmp_path / "words.txt"
    listed.write_text("cats\nswim\nunicorn\n")
    run = discover(["otters swim", "otters dive", *["cats"] * 12], words=listed, drop_above=5, **FAST)
    assert Counter(run.tokens()["word"].to_pylist()) == {"otters": 2, "swim": 1, "cats": 10}
    assert any("never occur, such as 'unicorn'" in note for note in run.notes)
    listed.unlink()
    assert discover(None, max_occurrences=3).tokens().num_rows == 6


def test_a_folder_of_text_and_conllu(discover, tmp_path):
    folder = tmp_path / "in"
    folder.mkdir()
    (folder / "a.txt").write_text("dogs bark\n")
    (folder / "b.conllu").write_text(row(1, "dogs", "NOUN") + row(2, "bark", "VERB"))
    (folder / ".hidden").write_bytes(b"\0")
    run = discover(folder, layers=[0])
    assert run.sentences()["upos"].to_pylist() == [None, ["NOUN", "VERB"]]
    assert run.tags("upos").to_pydict() == {"token_id": [2, 3], "tag": ["NOUN", "VERB"]}


def test_split_text_has_the_words_of_str_split():
    every_character = [chr(point) for point in range(1, 0x3100)] + ["\ufeff", "\U0001f600"]
    texts = [f"{character}a{character}{character}b{character}" for character in every_character] + ["", " ", "a b"]
    block = pa.table({"text": texts, "words": pa.nulls(len(texts), WORDS)})
    for part in (block, block.slice(25, 20), block.slice(len(texts) - 1)):
        expected = [text.split() for text in part["text"].to_pylist()]
        assert with_words(part, True)["words"].to_pylist() == expected


@pytest.mark.parametrize("cap", [1, 3, 2**70])
def test_the_lowest_hashes_are_chosen_even_where_they_are_equal_or_nearly(cap):
    random = np.random.default_rng(0)
    types = random.choice([0, 2, 3, 7], 300, p=[0.01, 0.09, 0.3, 0.6])
    hashes = random.integers(8, size=300, dtype=np.uint64) << np.uint64(61) | random.integers(3, size=300, dtype="u8")
    table = pa.table({"type": types, "hash": hashes, "sentence_id": np.arange(300), "position": np.zeros(300, "i4")})
    chosen = select.choose([table.slice(start, 70) for start in range(0, 300, 70)], pa.array(list("abcdefgh")), cap)
    expected = []
    for own in set(types):
        expected += sorted(np.flatnonzero(types == own), key=lambda row: (hashes[row], row))[:cap]
    assert chosen["sentence_id"].to_pylist() == sorted(expected)

"""`bcn search`, against loops over the corpus."""

import json
import math
import shutil
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
import spelled
import tiny

import lc_ray
from lc_ray.bcn.asking import scanning
from lc_ray.bcn.asking.quoting import in_brackets, quote
from lc_ray.bcn.searching import index, ranking
from lc_ray.bcn.searching.example import without_marks
from lc_ray.store.folder import Folder

VOCABULARY = ["c1", "c1a", "C1A", "h1b", "c2", "c4a", "h5a", "namea", "nameb", "c6a", "c6b", "h7a", *["so"] * 14]
MEMBERS = {"SEM:person": {4, 5}, "sem:PERSON:first": {4}, "SEM:place": {6, 7}, "<b>odd</b>": {7}}


def random_documents(count, seed):
    """Make documents as lists of sentences, some of which are copies in other letter case."""
    random = np.random.default_rng(seed)
    sentences = [" ".join(["The", *random.choice(VOCABULARY, random.integers(1, 35)), "."]) for _ in range(count)]
    sentences += [sentence.upper() for sentence in sentences[::3]]
    documents = [list(map(str, random.choice(sentences, random.integers(1, 4)))) for _ in range(count)]
    return documents + documents[::4]


DOCUMENTS = random_documents(60, 0)


def write(path, documents):
    return spelled.write_rows(path, [{"text": " ".join(own), "url": f"u{n}"} for n, own in enumerate(documents)])


@pytest.fixture(scope="module")
def built(trained_run, tmp_path_factory):
    root = tmp_path_factory.mktemp("search")
    run = shutil.copytree(trained_run[0].path, root / "run")
    spelled.give_labels(run, spelled.LABELS)
    return spelled.build(run, write(root / "a.jsonl", DOCUMENTS), root / "bcn", split_sentences=True, shard_size=25)


@pytest.fixture
def own(built, tmp_path):
    return shutil.copytree(built, tmp_path / "bcn")


@pytest.fixture(autouse=True)
def several_batches(monkeypatch):
    monkeypatch.setattr(scanning, "BATCH_WORDS", 1200)


def search(bcn, **settings):
    return lc_ray.search_bcn(bcn, progress=False, **settings)


def found(bcn, **settings):
    return [(hit["text"], hit["score"]) for hit in search(bcn, **settings)["hits"]]


def texts_of(documents, rows):
    return [" ".join(own) for own in documents] if rows == "documents" else [text for own in documents for text in own]


def ranked(texts, score, top):
    best = {}
    for text in sorted(texts, key=lambda text: -score(text)):
        if score(text):
            best.setdefault(text.lower(), (text, pytest.approx(score(text), abs=1e-4)))
    return list(best.values())[:top]


def by_loop(concepts, rows, top, documents=DOCUMENTS):
    def score(text):
        total = sum(spelled.confidence(word, concepts) for word in sorted(set(text.lower().split())))
        return round(total / math.sqrt(max(len(text.split()), 20)), 4)

    return ranked(texts_of(documents, rows), score, top)


@pytest.mark.parametrize("rows", ["sentences", "documents"])
@pytest.mark.parametrize("top", [7, 500])
def test_the_best_texts_are_those_of_a_loop(built, rows, top):
    assert found(built, concept=1, rows=rows, top=top) == by_loop({1}, rows, top)
    for label, concepts in MEMBERS.items():
        assert found(built, label=label, rows=rows, top=top) == by_loop(concepts, rows, top)


def test_a_hit_marks_its_words_and_says_where_it_is(built):
    for hit in search(built, label="SEM:person", top=30)["hits"]:
        words = hit["text"].split()
        places = [place for place, word in enumerate(words) if spelled.confidence(word, {4, 5})]
        assert [(word["position"], word["word"]) for word in hit["words"]] == [(at, words[at]) for at in places]
        expected = " ".join(f"[[{word}]]" if place in places else word for place, word in enumerate(words))
        assert hit["marked"] == expected.replace("]] [[", " ")
        assert hit["text"] in DOCUMENTS[hit["line"] - 1]
        assert hit["columns"] == {"url": f"u{hit['line'] - 1}"}


def test_after_a_build_a_search_reads_only_the_shards_that_it_quotes(built, monkeypatch):
    read = []
    real = Folder.get_table
    monkeypatch.setattr(Folder, "get_table", lambda *given: read.append(given[1].path) or real(*given))
    search(built, label="SEM:place", top=1)
    search(built, concept=2, top=1)
    assert len([path for path in read if path.startswith(("instances", "candidates"))]) == 2


def test_an_index_that_is_too_shallow_for_all_texts_has_the_best(own, monkeypatch):
    monkeypatch.setattr(index, "DEPTH", 3)
    assert found(own, label="SEM:person", top=3) == by_loop({4, 5}, "sentences", 3)
    assert found(own, label="SEM:person", top=4) == by_loop({4, 5}, "sentences", 4)


def test_the_index_follows_new_labels_and_new_files(built, own, tmp_path):
    run = shutil.copytree(built.parent / "run", tmp_path / "run")
    spelled.give_labels(run, {1: "SEM:place:river"})
    assert found(own, label="SEM:place", run=run) == by_loop({1, 6, 7}, "sentences", 10)
    more = random_documents(20, 1) + DOCUMENTS[::2]
    spelled.build(run, write(tmp_path / "b.jsonl", more), own)
    assert found(own, label="SEM:place", top=40) == by_loop({1, 6, 7}, "sentences", 40, DOCUMENTS + more)


@pytest.mark.parametrize("name", ["concepts-3.json", "concepts-3.parquet"])
def test_a_damaged_index_is_made_again(own, name):
    whole = (own / "search" / name).read_bytes()
    (own / "search" / name).write_bytes(whole[:-20])
    assert found(own, concept=1) == by_loop({1}, "sentences", 10)
    assert (own / "search" / name).read_bytes() == whole


def test_a_bcn_that_cannot_be_written_is_searched_all_the_same(own, monkeypatch):
    def refuse(*_):
        raise PermissionError("Read-only")

    shutil.rmtree(own / "search")
    monkeypatch.setattr(Folder, "put", refuse)
    summary = search(own, concept=1)
    assert len(summary["hits"]) == 10
    assert "can't be stored" in summary["notes"][0]


def cosine(first, second):
    one, other = (np.array([spelled.probabilities(word).get(n, 0) for n in range(12)]) for word in (first, second))
    return one @ other / np.linalg.norm(one) / np.linalg.norm(other)


@pytest.mark.parametrize("example", ["We met [[namez]] there.", "c2 so [[c6z c5]]", "c2 so c6z nameq"])
def test_an_example_finds_the_sentences_with_the_likest_words(built, example):
    asked = (example.partition("[[")[2].partition("]]")[0] or example).split()
    sentences = texts_of(DOCUMENTS, "sentences")
    likest = {
        text: np.array([max(cosine(one, other) for other in set(text.split())) for one in asked])
        for text in set(sentences)
    }
    rarity = np.log((len(sentences) + 1) / (sum(likest[text] for text in sentences) + 0.5))
    with spelled.classifier():
        hits = found(built, like=example, top=500)
    assert hits == ranked(sentences, lambda text: round(likest[text] @ rarity / rarity.sum(), 2), 500)


@pytest.mark.slow
def test_a_search_by_example_stops_early_with_the_same_answer(built, monkeypatch):
    with spelled.classifier():
        every = found(built, like="[[c2]]", top=500)
        batches = []
        monkeypatch.setattr(
            "lc_ray.bcn.searching.search.best_in", lambda *given: batches.append(1) or ranking.best_in(*given)
        )
        assert found(built, like="[[c2]]", top=2, workers=1) == every[:2]
    assert len(batches) <= 2


@pytest.mark.slow
def test_with_the_real_classifier_a_sentence_is_likest_to_itself(trained_run, tmp_path):
    lines = tiny.SAMPLE[500:540]
    lc_ray.build_bcn(trained_run[0], lines, tmp_path / "bcn", words="all", progress=False)
    first = search(tmp_path / "bcn", like=lines[17])["hits"][0]
    assert (first["text"], first["score"]) == (lines[17], 1)


@pytest.mark.slow
def test_a_concept_and_an_example_need_no_run(trained_run, own_run, tmp_path):
    bcn = spelled.build(own_run, ["The c1 rose.", "A c2 fell."], tmp_path / "bcn")
    shutil.rmtree(own_run)
    assert search(bcn, concept=2)["hits"][0]["marked"] == "A [[c2]] fell."
    with spelled.classifier():
        assert search(bcn, like="[[c1]]", rows="documents")["hits"][0]["marked"] == "The [[c1]] rose."


@pytest.mark.slow
def test_a_bcn_of_the_first_release_is_searched(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spelled.go_on_with_an_old_bcn({"a.txt": "The c1 rose.\nA c2 fell.\nSo c1 c1a did.\n"})
    for rows in ("sentences", "documents"):
        hits = search("bcn", concept=1, rows=rows)["hits"]
        assert [(hit["line"], hit["document_id"]) for hit in hits] == [(3, None), (1, None)]
    with spelled.classifier():
        assert found("bcn", like="a [[c2]]", model="model") == [("A c2 fell.", 1)]


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ([], "Give one of"),
        (["--concept", 1, "--label", "SEM"], "Give one of"),
        (["--concept", 12], "concepts 0 to 11"),
        (["--label", "SEM:plac"], "The nearest are SEM:place"),
        (["--label", "AUTO"], "Give --concept"),
        (["--concept", 1, "--top", 0], "--top"),
        (["--concept", 1, "--layer", 2], "has instances of layer 3"),
        (["--like", " "], "is empty"),
        (["--like", "a [[b c"], "between each"),
        (["--like", "a [[ ]] c"], "between each"),
    ],
)
def test_a_bad_question_names_its_cause(built, cli, flags, said):
    outcome = cli("bcn", "search", built, *flags)
    assert outcome.code == 2
    assert said in outcome.err


def test_the_command_prints_marked_text_and_takes_a_config(built, cli, tmp_path):
    (tmp_path / "c.yaml").write_text("label: AUTO:2\ntop: 2\nrows: documents\n")
    summary = cli("bcn", "search", built, "--config", tmp_path / "c.yaml", "--json").json
    assert summary == search(built, concept=2, top=2, rows="documents")
    assert f"2. {summary['hits'][1]['marked']}" in cli("bcn", "search", built, "--config", tmp_path / "c.yaml").out
    assert "Nothing matches concept 9" in cli("bcn", "search", built, "--concept", 9).out


def test_an_example_that_is_unlike_anything_clustered_gets_a_note(built):
    with spelled.classifier():
        assert "is like strange, so" in search(built, like="so [[strange c1]]")["notes"][0]


def test_marks_are_taken_out_of_an_example():
    assert without_marks(" a  [[b c]], [[[]] ") == ("a b c, [", [(2, 5), (7, 8)])


def test_a_long_text_is_quoted_around_its_marks():
    words = [f"w{number}" for number in range(200)]
    sentences = pa.table({"sentence_id": [7], "text": [" ".join(words)], "words": [words]})
    marks = pa.table({"sentence_id": [7, 7], "position": [20, 198], "length": [1, 2]})
    shown = ["…", *words[12:20], "[[w20]]", *words[21:29], "…", *words[190:198], "[[w198 w199]]"]
    assert in_brackets(quote(sentences, marks)) == " ".join(shown)


@pytest.mark.slow
def test_a_search_by_name_imports_no_torch(built):
    program = (
        "import sys, lc_ray.cli; lc_ray.cli.app(sys.argv[1:], standalone_mode=False); assert 'torch' not in sys.modules"
    )
    command = [sys.executable, "-c", program, "bcn", "search", built, "--label", "SEM", "--json"]
    assert json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)["hits"]


@pytest.mark.slow
def test_rays_workers_make_the_same_index(shared_ray, built, own):
    shutil.rmtree(own / "search")
    assert found(own, label="SEM:person", engine="ray") == by_loop({4, 5}, "sentences", 10)
    assert (own / "search/labels-3.parquet").read_bytes() == (built / "search/labels-3.parquet").read_bytes()

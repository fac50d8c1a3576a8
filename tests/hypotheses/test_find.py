"""`lc-ray find` on a run with planted kinds of word, and on examples that a tiny model reads."""

import json
import shutil

import h5py
import numpy as np
import pandas as pd
import pytest
import tiny

import lc_ray
from lc_ray.hypotheses import figures

KINDS = {"she": 30, "he": 30, "other": 240}
WORDS = [f"{kind}{number}" for kind, count in KINDS.items() for number in range(count)]
SHE = WORDS[:8]
HE = WORDS[30:38]


def imported(folder, **settings):
    """Layer 0 knows only which word it is. Layer 1 has the names together, and layer 2 has their two kinds apart."""
    random = np.random.default_rng(0)
    word = random.permutation(np.repeat(np.arange(len(WORDS)), random.integers(1, 5, len(WORDS))))[:700]
    word = np.concatenate([np.arange(len(WORDS)), word[: len(word) // 10 * 10]]).reshape(-1, 10)
    x = random.normal(size=(3, len(WORDS), 8))[:, word] + 0.2 * random.normal(size=(3, *word.shape, 8))
    x[1:, ..., 0] += 30 * (word < 60)
    x[2, ..., 1] += 20 * (word < 30)
    with h5py.File(folder / "activations.hdf5", "w") as file:
        for number in range(len(word)):
            file[str(number)] = x[:, number].astype(np.float32)
        index = {" ".join(WORDS[each] for each in row): str(number) for number, row in enumerate(word)}
        file.create_dataset("sentence_to_index", data=[json.dumps(index)], dtype=h5py.string_dtype())
    return lc_ray.import_run(folder / "activations.hdf5", folder / "run", k=40, progress=False, **settings)


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    return imported(tmp_path_factory.mktemp("planted"))


@pytest.fixture
def lists(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "she.txt").write_text("\n".join([*SHE, "Zelda", "SHE9", "she1 she2"]))
    (tmp_path / "he.txt").write_text("\n".join(HE))


def find(*arguments, **settings):
    return lc_ray.find(*arguments, progress=False, **settings)


def test_a_few_words_find_their_whole_kind_and_the_others_are_suggested(planted):
    found = find(planted, SHE, top=100)
    fits = found.fits.to_pandas()
    assert fits["significant"].tolist() == [False, True, True]
    assert (fits["score"] > fits["chance_high"]).tolist() == [False, True, True]
    assert fits["types"][1:].tolist() == [60, 30]
    assert fits["recall"][1:].tolist() == [1, 1]
    assert fits["score"][2] == pytest.approx(np.log2(10))
    near = found.near_misses.to_pandas().query("layer == 2")
    assert set(near["word"]) == set(WORDS[8:30])
    assert set(near["kind"]) == {"unlisted"}


def test_the_figures_are_those_of_the_concept_that_is_named(planted):
    listed = [*SHE, "other3"]
    found = find(planted, listed)
    is_listed = planted.tokens().to_pandas()["word"].isin(listed).to_numpy()
    for fit in found.fits.to_pylist():
        inside = planted.concepts(fit["layer"], fit["k"]) == fit["concept"]
        assert fit["size"] == inside.sum() == planted.tree(fit["layer"])[fit["node"] - len(inside), 3]
        assert fit["precision"] == pytest.approx(is_listed[inside].mean())
        assert fit["recall"] == pytest.approx(inside[is_listed].mean())
        assert set(fit["concepts"]) == set(planted.concepts(fit["layer"])[inside])
    [missed] = found.near_misses.to_pandas().query("layer == 2 and kind == 'missed'").to_dict("records")
    assert missed["word"] == "other3"
    assert missed["concept"] == planted.concepts_of("other3", 2)["concept"][0].as_py()


def test_the_command_compares_lists_and_shows_what_the_run_lacks(planted, lists, cli):
    summary = cli("find", planted.path, "--words", "she.txt", "he.txt", "-o", "out", "--json").json
    assert [row["significant"] for row in summary["separation"]] == [False, False, True]
    assert summary["separation"][2]["accuracy"] == 1
    assert summary["lists"][0]["missing"] == ["Zelda", "SHE9", "she1 she2"]
    assert "3 of the 11" in summary["notes"][0]
    assert "1 of them in another case" in summary["notes"][0]
    assert pd.read_csv("out/fits.csv")["score"].tolist() == pytest.approx([fit["score"] for fit in summary["fits"]])
    assert {"fits.svg", "separation.png", "near_misses.csv"} <= {name.split("/")[-1] for name in summary["files"]}
    assert lc_ray.status("out")["state"] == "complete"


def test_a_config_file_stands_for_the_flags(planted, lists, cli, tmp_path):
    (tmp_path / "c.yaml").write_text(f"run: {planted.path}\nwords: she.txt\nlayers: 2\nignore-case: true\nshuffles: 19")
    shown = cli("find", "--config", "c.yaml").out
    assert "she: 9 word(s)" in shown
    assert "Unlisted words in it (21)" in shown
    assert "The run lacks 2 of the 11" in shown


def test_a_star_stands_for_any_ending(planted):
    assert find(planted, ["she*"], layers=2).fits["precision"].to_pylist() == [1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "either --words"),
        (["--words", "he.txt", "--examples", "he.txt"], "either --words"),
        (["--words", "absent.txt"], "Can't read absent.txt"),
        (["--words", "he.txt", "--layers", "7"], "only 0, 1, 2"),
        (["--examples", "he.txt"], "line 1 has no marked word"),
        (["--words", "he.txt", "-o", "."], "lc-ray"),
    ],
)
def test_bad_input_is_refused(planted, lists, cli, arguments, cause):
    outcome = cli("find", planted.path, *arguments)
    assert outcome.code == 2
    assert cause in outcome.err


def test_a_list_that_the_run_lacks_is_refused(planted):
    with pytest.raises(lc_ray.InputError, match="lacks 2 of the 3 words of words: a, b"):
        find(planted, ["a", "b", "he1"])


@pytest.mark.slow
def test_concepts_of_kmeans_are_joined_by_their_centroids(tmp_path, discover):
    run = discover(tiny.SAMPLE[:60], layers=[0], k=30, method="kmeans", keep_all=True, tagset="casing")
    found = find(run, ["the", "The", "a", "of"])
    [fit] = found.fits.to_pylist()
    assert fit["size"] == np.isin(run.concepts(0), fit["concepts"]).sum()
    assert fit["k"] is None
    assert "centroids" in found.notes[0]


@pytest.mark.slow
def test_a_run_without_tree_or_vectors_is_searched_concept_by_concept(planted, tmp_path):
    lc_ray.export_run(planted, tmp_path / "files", format="conceptx", progress=False)
    run = lc_ray.import_run(tmp_path / "files", tmp_path / "run", progress=False)
    found = find(run, {"she": SHE, "he": HE}, layers=2)
    assert [len(concepts) for concepts in found.fits["concepts"].to_pylist()] == [1, 1]
    assert found.separation["significant"].to_pylist() == [True]
    assert "neither a tree nor vectors" in " ".join(found.notes)


@pytest.mark.slow
def test_phrases_are_listed_and_marked_whole(discover, tmp_path):
    (tmp_path / "phrases.txt").write_text("of the\nin the\n")
    run = discover(tiny.SAMPLE[:60], layers=[1], k=10, phrases=str(tmp_path / "phrases.txt"), tagset="casing")
    words = run.tokens()["word"].to_pylist()
    found = find(run, ["of the", "in  the"])
    assert found.lists["occurrences"].to_pylist() == [words.count("of the") + words.count("in the")]
    marked = find(run, examples=["It is one [of the] best.", "It is [very good]."])
    assert marked.lists["occurrences"].to_pylist() == [3]


@pytest.mark.slow
def test_a_run_of_sentences_is_refused(discover):
    run = discover(tiny.SAMPLE[:30], layers=[1], k=3, unit="sentence")
    with pytest.raises(lc_ray.InputError, match="run of sentences"):
        find(run, ["the", "of"])


@pytest.mark.slow
def test_many_pairs_and_one_layer_are_drawn(planted):
    found = find(planted, {f"_{start}$": WORDS[start : start + 6] for start in range(0, 60, 12)}, layers=2, shuffles=19)
    assert len(found.separation) == 10
    for count in (1, 10):
        files = figures.render(found.fits.to_pylist(), found.separation.to_pylist()[:count])
        assert b"_0$ / _12$" in files["separation.svg"]


def test_examples_go_where_the_run_assigns_their_marked_words(trained_run, tmp_path):
    run = lc_ray.open_run(shutil.copytree(trained_run[0].path, tmp_path / "run"))
    examples = {
        "first": ["The [bank], he said, fell.", "A [bank] isn't  open.", "Their old [bank] rose."],
        "second": ["He sat by the river *bank*.", "The [bank] was steep.", "Up the [bank] we went."],
    }
    found = find(run, examples=examples)
    assert found.lists["occurrences"].to_pylist() == [3, 3]
    assert "first marks only one word" in " ".join(found.notes)
    assert found.separation["unit"].to_pylist() == ["example"]
    for fit, sentences in zip(found.fits.to_pylist(), examples.values(), strict=True):
        assigned = run.assign([text.translate({ord(mark): None for mark in "[]*"}) for text in sentences]).to_pandas()
        concepts = assigned.query("word == 'bank'")["concept"]
        assert fit["recall"] == pytest.approx(concepts.isin(fit["concepts"]).mean())
        assert fit["size"] == np.isin(run.concepts(3), fit["concepts"]).sum()

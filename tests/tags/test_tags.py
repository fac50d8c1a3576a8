from pathlib import Path

import pytest

from lc_ray import InputError, MissingPartError
from lc_ray.tags import nltk_tags
from lc_ray.tags.rules.casing import casing

ALL = {"keep_all": True, "pretokenized": True, "layers": [0], "k": 2}


def tagged(run, tagset):
    """List a tag set's rows as pairs of a word and a tag."""
    words = run.tokens()["word"].to_pylist()
    return [(words[row["token_id"]], row["tag"]) for row in run.tags(tagset).to_pylist()]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("Oslo I Wal-Mart Anti-war Émile", ["title"]),
        ("NATO U.S. COVID-19", ["upper"]),
        ("iPod McCain anti-NATO", ["mixed"]),
        ("otter 42nd 1990 , 茶", []),
    ],
)
def test_casing(words, expected):
    assert [casing(word) for word in words.split()] == [expected] * len(words.split())


def test_affixes_and_places(discover):
    run = discover(['Unkindness is " less " . )', "ing 5 %", "?"], **ALL)
    assert tagged(run, "prefix") == [("Unkindness", "un"), ("ing", "in")]
    assert tagged(run, "suffix") == [("Unkindness", "ess"), ("Unkindness", "ness"), ("less", "ess")]
    assert [word for word, _ in tagged(run, "first_word")] == ["Unkindness", "ing", "?"]
    assert [word for word, _ in tagged(run, "last_word")] == ["less", "%"]


def test_a_users_affix_list_replaces_ours_and_keeps_the_other_tag_sets(discover, tmp_path):
    (tmp_path / "endings.txt").write_text("-ung\nKEIT\n")
    run = discover(["Zeitung Heiterkeit kindness"], tagset=[f"suffix={tmp_path / 'endings.txt'}"], **ALL)
    assert tagged(run, "suffix") == [("Zeitung", "ung"), ("Heiterkeit", "keit")]
    assert "casing" in run.tagsets


def test_without_nltk_data_the_run_goes_on_and_says_so(news_run):
    assert "pos" not in news_run.tagsets
    with open(f"{news_run.path}/report.html", encoding="utf-8") as report:  # noqa: PTH123
        for text in (" ".join(news_run.notes), report.read()):
            assert "pos, pos_coarse, wordnet" in text and "lc-ray setup" in text
    with pytest.raises(MissingPartError, match="no tags for pos"):
        news_run.tags("pos")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("pos", "lc-ray setup"),
        ("upos", "CoNLL-U"),
        ("colour", "Choose from ngram"),
        ("own=x", "no file, column or usable tagger"),
    ],
)
def test_a_missing_tag_set_is_an_error_before_any_work(discover, tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        discover(["a b"], tagset=[name], **ALL)
    assert not (tmp_path / "run").exists()


def test_setup_asks_nltk_for_what_is_missing(cli, monkeypatch):
    asked = []
    monkeypatch.setattr("nltk.download", lambda package, quiet: asked.append(package) or True)
    assert cli("setup", "--json").json["downloaded"] == asked == ["averaged_perceptron_tagger_eng", "wordnet"]
    monkeypatch.setattr("nltk.download", lambda package, quiet: False)
    assert cli("setup").code == 2


def test_nltk_tags_and_a_rerun_where_the_data_is_gone(discover, no_nltk_data, monkeypatch):
    monkeypatch.setattr("nltk.data.path", [*no_nltk_data, str(Path(__file__).parents[2] / "build/nltk_data")])
    if nltk_tags.missing():
        pytest.skip("needs NLTK's data: `lc-ray setup`, NLTK_DATA, or `python .ci/nltk_data.py`")
    run = discover(['The geese ate " bread " in Paris .', "President Bush ran to the door ."], **ALL)
    pos = dict(tagged(run, "pos"))
    assert [pos[word] for word in ("The", "bread", "Paris", "ran", '"')] == ["DT", "NN", "NNP", "VBD", "''"]
    classes = dict(tagged(run, "wordnet"))
    expected = {"bread": "noun.food", "Paris": "noun.location", "Bush": "noun.person", "ran": "verb.motion"}
    assert expected.items() <= classes.items() and "in" not in classes
    monkeypatch.setattr("nltk.data.path", [])
    assert dict(tagged(discover(None, k=3), "wordnet")) == classes

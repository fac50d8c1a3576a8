"""The explorer's server, over HTTP on loopback."""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import requests
import tiny
from scipy.cluster.hierarchy import linkage, to_tree
from scipy.spatial.distance import cdist
from sklearn.preprocessing import StandardScaler, normalize

import lc_ray
from lc_ray.explorer.guard import LARGEST_BODY
from lc_ray.explorer.messages import for_page
from lc_ray.explorer.serve import open_explorer
from lc_ray.explorer.settings import ServeSettings
from lc_ray.explorer.slow_answers import SlowAnswers
from lc_ray.explorer.tree import Tree, in_leaf_order
from lc_ray.labels.store import LabelStore
from lc_ray.store.folder import Folder

TOKEN = "0123456789abcdef"


class Client(requests.Session):
    def __init__(self, url):
        super().__init__()
        self.url, self.trust_env = url, False

    def ask(self, path, **query):
        response = self.get(f"{self.url}api/{path}", params=query, timeout=60)
        assert response.ok, response.text
        return response.json()

    def send_to(self, path, body, **options):
        return self.post(f"{self.url}api/{path}", json=body, timeout=60, **options)

    def answer(self, annotator, concept, answer, *labels, question="q1"):
        clustering = self.ask("run")["layers"][-1]["clustering"]
        about = {"layer": 3, "clustering": clustering, "concept": concept, "question": question}
        return self.send_to("answer", about | {"annotator": annotator, "answer": answer, "labels": labels})


@pytest.fixture(scope="module")
def news(news_run):
    with open_explorer(news_run.path, ServeSettings(port=0)).in_thread() as url:
        yield Client(url)


@pytest.fixture
def team(own_run, serve):
    return Client(serve(own_run, sample=6))


def test_the_tree_is_scipys():
    x = np.random.default_rng(0).normal(size=(60, 3))
    matrix = linkage(np.r_[x, x[:5]], "ward")
    words = np.random.default_rng(1).integers(9, size=65)
    tree, (_, nodes) = Tree(in_leaf_order(matrix, words), 60), to_tree(matrix, rd=True)
    for node in nodes:
        stretch = tree.stretch_of(node.id)
        assert tree.members(stretch).tolist() == node.pre_order() and tree.number_of(stretch) == node.id
        children = tree.children(stretch)
        assert list(map(tree.number_of, children)) == ([node.left.id, node.right.id] if node.dist else [])
        assert all(tree.parent(child) == stretch for child in children)
    for k in (1, 2, 17, 60):
        concepts, labels = tree.cut(k), lc_ray.cut(matrix, k)
        assert (tree.labels(concepts) == labels).all() and max(map(tree.fewest_k, concepts)) == k
        assert tree.types(concepts).tolist() == [len(set(words[labels == n])) for n in range(k)]


def test_the_list_is_the_runs_summary(news, news_run):
    summary, listed = news_run.summary(2).to_pylist(), news.ask("concepts", layer=2, sort="size", limit=200)["concepts"]
    assert [card["size"] for card in listed] == sorted((row["size"] for row in summary), reverse=True)
    for card in listed:
        row = summary[card["concept"]]
        assert (card["name"], card["types"], [f"{a}:{b}" for a, b, _ in card["tags"]]) == (
            row["name"],
            row["types"],
            row["tags"],
        )
    unexplained = set(news_run.unexplained(2)["concept"].to_pylist())
    first = news.ask("concepts", layer=2, sort="unexplained", limit=len(unexplained))["concepts"]
    assert {card["concept"] for card in first} == unexplained
    for q in ("ING", "casing:title", "' OR 1=1 --", "%", "_"):
        expected = {
            row["concept"]
            for row in summary
            if all(t in "\n".join(row["words"] + row["tags"] + row["unions"]).lower() for t in q.lower().split())
        }
        assert {card["concept"] for card in news.ask("concepts", layer=2, q=q, limit=200)["concepts"]} == expected


def test_a_search_finds_whatever_a_card_shows(news):
    cards = news.ask("concepts", layer=2, limit=200)["concepts"]

    def found(q):
        return [card["concept"] for card in news.ask("concepts", layer=2, q=q, limit=200)["concepts"]]

    with_comma = [card for card in cards if "," in dict(card["words"][:3])]
    with_union = [card for card in cards if card["unions"]]
    assert with_union and found("#91") == found("concept 91") == [91]
    for card in cards[:5] + with_comma[:2] + with_union[:5]:
        unions = [f"{tagset} {' + '.join(tags)}" for tagset, tags, _ in card["unions"]]
        tags = [f"{tagset} {tag}" for tagset, tag, _ in card["tags"]]
        assert all(card["concept"] in found(q) for q in [card["name"], *unions, *tags])
    assert set(found("unexplained")) == {card["concept"] for card in cards if not card["tags"] + card["unions"]}


def explained(card):
    return [f"{a}:{b}" for a, b, _ in card["tags"]], [f"{a}:{' + '.join(b)}" for a, b, _ in card["unions"]]


def test_another_k_and_a_node_are_explained_as_a_rerun_would(news, news_run, tmp_path):
    rerun = lc_ray.discover(None, shutil.copytree(news_run.path, tmp_path / "rerun"), k=200, layers=[0], progress=False)
    summary = rerun.summary(0).to_pylist()
    assert any(row["unions"] for row in summary) and any("ngram" in str(row["tags"]) for row in summary)
    listed = news.ask("concepts", layer=0, k=200, limit=200)["concepts"]
    assert {c["concept"]: (c["name"], c["size"], c["types"], *explained(c)) for c in listed} == {
        row["concept"]: (row["name"], row["size"], row["types"], row["tags"], row["unions"]) for row in summary
    }
    assert news.ask("concepts", layer=0, k=200, filter="unexplained")["total"] == rerun.unexplained(0).num_rows
    parts = [part for n in range(30) for part in news.ask("relatives", layer=0, concept=n)["tree"]["parts"]]
    by_name = {(row["name"], row["size"]): (row["tags"], row["unions"]) for row in summary}
    in_rerun = [part for part in parts if (part["name"], part["size"]) in by_name]
    assert in_rerun and all(explained(part) == by_name[part["name"], part["size"]] for part in in_rerun)


def test_a_concept_has_its_relatives_neighbours_and_ways(news, news_run):
    summary, labels, x = news_run.summary(2).to_pylist(), news_run.concepts(2), news_run.vectors(2)
    row = next(row for row in summary if row["sibling"] is not None and row["size"] > 8)
    n, found = row["concept"], news.ask("concept", layer=2, concept=row["concept"])
    (parent,), (sibling,) = found["tree"]["parent"], found["tree"]["sibling"]
    assert sibling["concept"] == row["sibling"] and parent["size"] == row["size"] + sibling["size"]
    above = news.ask("concept", layer=2, node=parent["node"])
    assert {part["concept"] for part in above["tree"]["parts"]} == {n, row["sibling"]}
    centroids = np.stack([x[labels == c].mean(0) for c in range(len(summary))])
    assert [card["concept"] for card in found["nearest"]] == np.argsort(cdist(centroids, centroids)[n])[1:7].tolist()
    way = next(way for way in news_run.flow(2).to_pylist() if way["concept"] == n)
    assert (found["flow"]["fate"], found["flow"]["to"][0]["concept"]["concept"]) == (way["fate"], way["next_concept"])
    assert found["origin"]["to"][0]["concept"]["concept"] == np.bincount(news_run.concepts(1)[labels == n]).argmax()
    pages = [news.ask("sentences", layer=2, concept=n, offset=at)["sentences"] for at in range(0, row["size"], 8)]
    assert Counter(s["words"][s["position"]] for page in pages for s in page) == dict(
        zip(row["words"], row["counts"], strict=True)
    )


def test_a_words_senses_and_the_map(news, news_run):
    own = news_run.tokens().to_pandas()["word"] == "the"
    senses = news.ask("word", layer=3, word=" the")["senses"]
    assert {s["concept"]["concept"]: s["count"] for s in senses} == Counter(news_run.concepts(3)[own].tolist())
    points = news.ask("map", layer=3, filter="aligned")["points"]
    assert [point["found"] for point in points] == [bool(tags) for tags in news_run.summary(3)["tags"].to_pylist()]
    apart = cdist(*[[(point["x"], point["y"]) for point in points]] * 2)
    nearest = [news.ask("concept", layer=3, concept=n)["nearest"][0]["concept"] for n in range(20)]
    assert apart[range(20), nearest].mean() < apart.mean() / 2


def test_a_word_is_counted_in_its_own_spelling_and_the_others_are_offered(news, news_run):
    counts = Counter(news_run.tokens()["word"].to_pylist())
    for word, others in (("The", ["the"]), ("the", ["The"]), ("THE", ["the", "The"])):
        found = news.ask("word", layer=3, word=word)
        assert found["occurrences"] == counts[word]
        assert found["spellings"] == [[other, counts[other]] for other in others]
        assert all(word in other or word.islower() for other in found["similar"])


def test_a_search_leads_with_the_concept_that_holds_most_of_the_word(news, news_run):
    tokens = news_run.tokens().to_pandas().assign(concept=news_run.concepts(3))
    words = [word for word in tokens["word"].value_counts().index[:60] if word.isalpha()]
    for word in words:
        counts = tokens[tokens["word"] == word]["concept"].value_counts()
        first = news.ask("concepts", layer=3, q=word, limit=1)["concepts"][0]
        assert counts[first["concept"]] == counts.max()
        assert first["holds"] == [counts.max(), counts.sum()]
        assert news.ask("map", layer=3, q=word)["order"][0] == first["concept"]


def test_a_label_is_found_by_whole_levels_and_a_half_typed_one_is_completed(team):
    team.answer("consolidated", 0, "yes", "SEM:g10")
    found = team.ask("concepts", layer=3, q="label:SEM:g1")
    assert (found["concepts"], found["labels"]) == ([], ["SEM:g10"])
    team.answer("consolidated", 1, "yes", "SEM:g1:x")
    assert [card["concept"] for card in team.ask("concepts", layer=3, q="label:SEM:g1")["concepts"]] == [1]


@pytest.mark.parametrize("typed", ["n", "NO", "no.", "can't judge", "Can’t  judge", "cannot_judge", "c", "?", "yes"])
def test_an_answer_is_never_saved_as_a_label(team, own_run, typed):
    assert "is an answer" in team.answer("a", 0, "yes", "SEM:x", typed).json()["error"]
    assert team.answer("a", 0, "yes", f"LEX:{typed}").ok
    renamed = team.send_to("rename", {"kind": "label", "old": "LEX", "new": typed})
    assert "is an answer" in renamed.json()["error"]


def test_someone_who_works_alone_accepts_their_own_answers(team, own_run):
    def accept(alone, by="Ann"):
        shown = {"layer": 3, "clustering": team.ask("run")["layers"][0]["clustering"], "until": alone["until"]}
        return team.send_to("alone", shown | {"by": by}).json()["accepted"]

    def labels():
        return lc_ray.open_run(own_run).labels(3)["labels"].to_pylist()[:3]

    team.answer("consolidated", 2, "yes", "SEM:imported")
    team.answer("Ann", 2, "yes", "SEM:mine")
    first = team.answer("Ann", 0, "yes", "SEM:a").json()["alone"]
    both = team.answer("ann", 1, "no").json()["alone"]
    assert (first["count"], both["count"]) == (1, 2)
    assert len(team.ask("consolidation", layer=3, annotator="Ann", by="Ann")["questions"]) == 3
    assert accept(both, by="Bob") == 0
    assert accept(first) == 1  # The other answer is newer than that page.
    assert accept(both) == 1
    assert labels() == [["SEM:a"], [], ["SEM:imported"]]

    corrected = team.answer("Ann", 0, "yes", "SEM:b").json()["alone"]
    assert accept(corrected) == 1
    assert labels()[0] == ["SEM:b"]
    last = team.answer("Ann", 3, "no").json()["alone"]
    team.answer("Bob", 4, "no")
    assert accept(last) == 0
    assert team.ask("questions", layer=3, annotator="Ann")["alone"] is None


def test_a_typed_list_finds_what_find_does(news, news_run):
    days = ["Monday", "Tuesday", "Friday"]
    others = ["said", "told", "added"]
    expected = lc_ray.find(news_run, {"List 1": days, "List 2": others}, progress=False)
    for typed in ("Monday, Tuesday,Friday,", "Monday Tuesday  Friday", "Monday\r\nTuesday;\n\nFriday\t"):
        found = news.send_to("find", {"words": typed, "against": " ".join(others)}).json()
        assert found["fits"] == expected.fits.to_pylist()
        assert found["separation"] == expected.separation.to_pylist()
    for fit in found["fits"]:
        node = news.ask("concept", layer=fit["layer"], node=fit["node"])["concept"]
        assert (node["name"], node["size"]) == (fit["name"], fit["size"])
    assert any("too short for any separation" in note for note in found["notes"])
    lacking = news.send_to("find", {"words": "friday Zzyzx"}).json()["error"]
    assert "“Any letter case” finds" in lacking
    assert "--" not in lacking
    assert news.send_to("find", {"words": "friday tuesday", "any_case": True}).ok


def test_text_that_is_too_long_is_refused_with_its_length(news):
    for route in ("read", "explain"):
        error = news.send_to(route, {"layer": 3, "text": "word " * 2001}).json()["error"]
        assert error == "That has 10,005 characters, and this field takes 10,000. Shorten it."
    assert "301 characters" in news.get(f"{news.url}api/concepts?layer=3&q={'x' * 301}").json()["error"]


@pytest.mark.parametrize(
    ("message", "on_a_page"),
    [
        ("The sum is off. It may jump. Leave out --steps if you gave it.", "The sum is off. It may jump."),
        ("--position is 9, and there are 3 words.", "Position is 9, and there are 3 words."),
        (
            "--like is 'a --b. c'. Give --like without marks.",
            "The example is 'a --b. c'. Give the example without marks.",
        ),
        ("No head. Make the run with a fine-tuned --model.", "No head. Make the run with a fine-tuned model."),
        ("It differs. Give --model a copy.", "It differs. Give --model a copy."),
        ("None. Run `lc-ray bcn train RUN --layer 3`.", "None. Run `lc-ray bcn train RUN --layer 3`."),
    ],
)
def test_a_page_advises_no_flag_that_it_lacks(message, on_a_page):
    assert for_page(message) == on_a_page


def test_a_slow_answer_is_worked_out_once_however_often_it_is_asked_for():
    answers = SlowAnswers()
    calls = []

    def ask(key):
        return answers.answer(key, lambda: calls.append(key) or {"key": key})

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(ask, "aaab")) == [{"key": key} for key in "aaab"]
    assert sorted(calls) == ["a", "b"]
    for key in "cdefghijka":
        ask(key)
    assert calls.count("a") == 2


def test_a_typed_sentence_goes_by_the_classifier_or_else_by_centroids(team, trained_run, news, news_run):
    expected = trained_run[0].assign("The bank fell, again.")
    words, concepts, confidences = zip(
        *team.send_to("read", {"layer": 3, "text": "The bank fell, again."}).json()["words"], strict=True
    )
    assert [list(words), list(concepts)] == [expected[name].to_pylist() for name in ("word", "concept")]
    np.testing.assert_allclose(confidences, expected["confidence"], atol=1e-4)
    found = news.send_to("read", {"layer": 1, "text": news_run.sentences()["text"][0].as_py()}).json()
    x, labels, own = news_run.vectors(1), news_run.concepts(1), news_run.tokens().to_pandas().query("sentence_id == 0")
    nearest = cdist(x[own.index], [x[labels == c].mean(0) for c in range(150)]).argmin(1)
    assert found["threshold"] is None and [found["words"][at][1] for at in own["position"]] == nearest.tolist()


@pytest.mark.parametrize("how", ["l2", "standardize"])
def test_the_nearest_centroid_is_that_of_the_space_that_was_clustered(discover, serve, how):
    run = discover(tiny.SAMPLE[:12], layers=[2], k=9, keep_all=True, normalize=how, tagset="casing")
    x = normalize(run.vectors(2)) if how == "l2" else StandardScaler().fit_transform(run.vectors(2))
    nearest = cdist(x, [x[run.concepts(2) == c].mean(0) for c in range(9)]).argmin(1)
    client = Client(serve(run.path))
    read = [client.send_to("read", {"layer": 2, "text": text}).json() for text in tiny.SAMPLE[:12]]
    assert [concept for sentence in read for _, concept, _ in sentence["words"]] == nearest.tolist()


def test_annotators_get_one_sample_and_see_only_their_own_answers(team, own_run):
    asked = team.ask("questions", layer=3, annotator="a")["questions"]
    siblings = lc_ray.open_run(own_run).summary(3)["sibling"].to_pylist()
    sample = [q["concept"] for q in asked if q["question"] == "q1"]
    pairs = [frozenset((q["concept"], q["sibling"])) for q in asked if q["question"] == "q2"]
    assert len(set(sample)) == 6 and len(set(pairs)) == len(pairs)
    assert set(pairs) == {frozenset((n, siblings[n])) for n in sample if siblings[n] is not None}
    assert team.answer("a", sample[0], "yes", "SEM : secret").ok and team.answer("a", sample[1], "no").ok
    theirs = team.ask("questions", layer=3, annotator="b")
    assert theirs["questions"] == asked and theirs["vocabulary"] == ["SEM:secret"]
    assert "secret" not in json.dumps([team.ask("concept", layer=3, concept=sample[0]), team.ask("concepts", layer=3)])
    assert team.ask("concepts", layer=3, q="secret")["total"] == 0
    assert team.ask("consolidation", layer=3, annotator="b")["questions"] == []

    team.answer("b", sample[0], "yes", "SEM:secret"), team.answer("b", sample[1], "unsure")
    assert team.ask("consolidation", layer=3, annotator="b")["questions"] == []

    def verdicts():
        return {q["concept"]: q["verdict"] for q in team.ask("consolidation", layer=3)["questions"]}

    assert verdicts() == {sample[0]: "unanimous", sample[1]: "disputed"}
    shown = {"layer": 3, "clustering": theirs["clustering"], "until": 2**62}
    assert team.send_to("unanimous", shown | {"until": 0}).json() == {"accepted": 0}
    assert team.send_to("unanimous", shown).json() == {"accepted": 1} and verdicts()[sample[0]] == "settled"
    assert team.answer("c", sample[0], "no").ok and verdicts()[sample[0]] == "disputed"
    assert "Reload" in team.get(f"{team.url}api/shown?layer=3&concept=0&clustering=earlier").text
    for q in ("label:sem", "label:SEM:", "label: SEM : secret", "label:", "SEM:secret"):
        assert [card["concept"] for card in team.ask("concepts", layer=3, q=q)["concepts"]] == sample[:1]


def test_confirmed_answers_survive_each_other_a_kill_and_a_rerun(own_run):
    command = [sys.executable, "-m", "lc_ray", "serve", own_run, "--port", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | {"LC_RAY_TOKEN": ""}) as server:
        try:
            url = json.loads("".join(iter(server.stdout.readline, "}\n")) + "}")["url"]
            with ThreadPoolExecutor(4) as threads:
                given = [(name, n) for n in range(12) for name in "abcd"]
                assert all(threads.map(lambda pair: Client(url).answer(*pair, "no").ok, given))
        finally:
            server.kill()
    lc_ray.discover(None, own_run, k=4, progress=False)
    assert sorted((a.annotator, a.concept) for a in LabelStore(Folder(own_run)).answers()) == sorted(given)


def test_requests_from_elsewhere_or_too_large_are_refused(team, own_run):
    def status(**headers):
        return team.get(f"{team.url}api/run", headers={k.replace("_", "-"): v for k, v in headers.items()}).status_code

    assert status(host="localhost:1") == status(origin=team.url.rstrip("/")) == 200
    for headers in (
        {"host": "example.test"},
        {"host": "a@localhost"},
        {"origin": "null"},
        {"origin": "http://127.0.0.1:1"},
        {"sec_fetch_site": "cross-site"},
    ):
        assert status(**headers) == 403
    assert team.post(f"{team.url}api/unanimous", data='{"layer": 3}').status_code == 415
    assert team.answer("a", 0, "yes", "x" * LARGEST_BODY).status_code == 413
    assert team.get(f"{team.url}api/concepts?layer=3&q={'x' * 9000}").status_code == 414
    for bad in (
        ("a", 12, "no"),
        ("", 0, "no"),
        ("a", 0, "maybe"),
        ("a", 0, "no", "L"),
        ("a\0", 0, "no"),
        ("a", 0, "yes", "\ud800"),
    ):
        assert team.answer(*bad).status_code == 400
    for query in (
        "layer=9&concept=0",
        "layer=3&concept=-1",
        "layer=3&node=99999999",
        "layer=3&k=0&concept=0",
        "layer=3",
    ):
        assert team.get(f"{team.url}api/concept?{query}").status_code in (400, 404)
    assert not LabelStore(Folder(own_run)).answers()


def test_a_shared_explorer_needs_its_token(own_run, serve, cli, monkeypatch):
    monkeypatch.delenv("LC_RAY_TOKEN", raising=False)
    for flags in (["--host", "0.0.0.0"], ["--allow-host", "lab.test"]):  # refused before anything listens
        outcome = cli("serve", own_run, *flags)
        assert outcome.code == 2 and "LC_RAY_TOKEN" in outcome.err
    monkeypatch.setenv("LC_RAY_TOKEN", TOKEN)
    client = Client(serve(own_run))
    assert client.get(client.url).status_code == client.get(f"{client.url}?token=é").status_code == 401
    assert client.get(f"{client.url}api/run", headers={"authorization": f"Bearer {TOKEN}"}).ok
    assert client.get(f"{client.url}?token={TOKEN}").url == client.url and client.ask("run")["served"]

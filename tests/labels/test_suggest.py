"""`labels suggest`, against a chat server of our own on loopback."""

import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import tiny
import torch
import transformers

import lc_ray
from lc_ray.labels import chat
from lc_ray.labels.prompts import Task, read_label, suggest_by_list
from lc_ray.labels.prompts import suggest as suggest_one
from lc_ray.labels.store import LabelStore
from lc_ray.store.folder import Folder

KEY = "sk-not-a-real-key"


class Server(ThreadingHTTPServer):
    """Knows every concept's words, unless `guessing`. `trouble(n, body)` may answer request n in its place."""

    def __init__(self, words):
        super().__init__(("127.0.0.1", 0), Handler)
        self.words, self.guessing, self.trouble = words, False, lambda n, body: None
        self.seen, self.busy, self.most, self.lock = [], 0, 0, threading.Lock()

    def reply(self, prompt):
        if test := re.match(r'Which .*"SEM:c(\d+)": "(.*)" or "(.*)"\?', prompt):
            return test[2] if self.guessing or test[2] in self.words[int(test[1])] else f'It is "{test[3]}".'
        shown = set(re.search("The words: (.*)", prompt)[1].split(", "))
        return f"Label: `SEM:c{max(range(len(self.words)), key=lambda n: len(shown & set(self.words[n])))}`"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["content-length"])))
        with server.lock:
            server.seen.append(
                (self.path, self.headers["authorization"], body["messages"][0]["content"], time.monotonic())
            )
            server.busy, server.most, number = server.busy + 1, max(server.most, server.busy + 1), len(server.seen)
        time.sleep(0.003)
        message = {"content": server.reply(body["messages"][0]["content"])}
        status, headers, answer = server.trouble(number, body) or (200, {}, {"choices": [{"message": message}]})
        with server.lock:
            server.busy -= 1
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(own_run, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(chat, "BACKOFF_SECONDS", 0.001)
    with Server(lc_ray.open_run(own_run).summary(3)["words"].to_pylist()) as started:
        threading.Thread(target=started.serve_forever, daemon=True).start()
        yield started
        started.shutdown()


@pytest.fixture
def suggest(server, own_run, cli):
    url = f"http://127.0.0.1:{server.server_port}/v1/"
    return lambda *flags: cli("labels", "suggest", own_run, "--endpoint", url, "--model", "m", "--json", *flags)


def test_a_true_label_scores_one_and_guessing_a_half(suggest, server, own_run, cli, tmp_path):
    (tmp_path / "l.csv").write_text("layer,concept,annotator,question,answer,labels\n3,0,m,q1,yes,MINE\n")
    cli("labels", "import", own_run, tmp_path / "l.csv")
    found = suggest("--concurrency", 3).json
    assert {row["concept"]: row["label"] for row in found["suggestions"]} == {n: f"SEM:c{n}" for n in range(12)}
    assert found["mean_score"] > 0.98 and 1 < server.most <= 3
    assert {request[:2] for request in server.seen} == {("/v1/chat/completions", f"Bearer {KEY}")}
    mine, *made = LabelStore(Folder(own_run)).answers()
    assert (mine.labels, mine.model) == (("MINE",), None) and {answer.model for answer in made} == {"m"}
    for answer in made:
        tested = {
            w
            for _, _, text, _ in server.seen
            if f'"{answer.labels[0]}"' in text
            for w in re.findall(r'[:r] "(\w+)"', text)
        }
        shown = re.search("The words: (.*)", answer.prompt)[1].split(", ")
        assert tested and not tested & set(shown)
    assert not any(KEY.encode() in path.read_bytes() for path in own_run.rglob("*") if path.is_file())
    assert cli("labels", "agreement", own_run, "--json").json["q1"]["items"] == 0
    server.guessing = True
    guessed = suggest("--model", "other", "--sample", 3).json
    assert guessed["mean_score"] == 0.5
    assert (found["above_chance"], guessed["above_chance"]) == (True, False)
    assert "can't be told from guessing" in guessed["notes"][-1]


def test_it_backs_off_and_resumes(suggest, server):
    def trouble(number, body):
        if "temperature" in body:
            return 400, {}, {"error": "temperature is not supported"}
        if number in (2, 3, 4):
            return 429, {"Retry-After": "1"} if number == 2 else {}, {}
        return (401, {}, {"error": f"{KEY} has expired"}) if number > 30 else None

    server.trouble = trouble
    failed = suggest("--concurrency", 1)
    assert failed.code == 2 and "OPENAI_API_KEY" in failed.err and KEY not in failed.err
    assert server.seen[2][3] - server.seen[1][3] >= 1
    server.trouble = lambda *_: None
    found = suggest().json
    assert len(found["suggestions"]) == 12 and 8 <= found["suggested_now"] < 12
    asked = len(server.seen)
    assert suggest().json["suggested_now"] == 0 and len(server.seen) == asked


def test_a_reply_in_parts_gives_its_text_and_not_its_thinking(server):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Perhaps SEM:fish"}]}
    content = [thinking, {"type": "text", "text": "SEM:"}, {"type": "text", "text": "otter"}]
    server.trouble = lambda *_: (200, {}, {"choices": [{"message": {"content": content}}]})
    endpoint = chat.Endpoint(f"http://127.0.0.1:{server.server_port}", "m", "OPENAI_API_KEY", 30, 1)
    assert endpoint("The words: otter", 10) == "SEM:otter"


@pytest.mark.parametrize(("status", "wait"), [(429, "0.05"), (529, "0.05"), (503, "soon")])
def test_an_overloaded_endpoint_is_asked_again(server, status, wait):
    server.trouble = lambda number, _: (status, {"Retry-After": wait}, {}) if number == 1 else None
    endpoint = chat.Endpoint(f"http://127.0.0.1:{server.server_port}", "m", "OPENAI_API_KEY", 30, 1)
    assert endpoint("The words: otter", 10).startswith("Label:") and len(server.seen) == 2


def test_one_refused_prompt_stops_nothing_and_another_seed_asks_again(suggest, server):
    server.trouble = lambda number, _: (400, {}, {"error": "filtered"}) if number == 1 else None
    found = suggest("--concurrency", 1).json
    assert found["suggested_now"] == 11 and "filtered" in found["notes"][0]
    assert suggest("--seed", 1).json["suggested_now"] == 12
    server.trouble = lambda *_: (400, {}, {})
    assert suggest("--model", "unknown").code == 2


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ((429, {}, {}), "lower --concurrency"),
        ((200, {}, []), "Check --endpoint"),
        ((307, {"Location": "/x"}, {}), "307"),
    ],
)
def test_an_endpoint_that_fails_is_named(suggest, server, answer, said):
    server.trouble = lambda *_: answer
    outcome = suggest("--sample", 1)
    assert outcome.code == 2 and said in outcome.err and len(server.seen) <= chat.RETRIES + 1


@pytest.mark.parametrize(
    ("reply", "label"),
    [
        ("The label is **SEM: origin: north europe**.", "SEM:origin:north_europe"),
        ('<think>POS:noun?</think>\nLabel: "Days of the week".\nBecause...', "Days_of_the_week"),
        ("", None),
        ("word " * 40, None),
    ],
)
def test_a_label_is_read_out_of_a_reply(reply, label):
    assert read_label(reply) == label


def test_a_local_model(own_run, cli, tmp_path, model_dir):
    tokenizer = tiny.byte_level(False)
    tokenizer.chat_template = "{{ messages[0].content }}</s>"
    torch.manual_seed(0)
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**tiny.SIZES, vocab_size=len(tokenizer)))
    for part in (tokenizer, model):
        part.save_pretrained(tmp_path / "chat")
    found = cli("labels", "suggest", own_run, "--model", tmp_path / "chat", "--sample", 1, "--json").json
    assert found["model"] == "chat" and found["suggested_now"] + ("held no label" in str(found["notes"])) == 1
    assert "--prompt list" in found["notes"][0]
    asked = cli("labels", "suggest", own_run, "--model", tmp_path / "chat", "--sample", 1, "--prompt", "chat", "--json")
    assert "--prompt list" not in str(asked.json["notes"])
    assert ("made again" in str(asked.json["notes"])) == bool(found["suggested_now"])
    words = ["a", "harbour", "</s>"]
    expected = []
    for word in words:
        opening, ending = tokenizer(
            ["Some:", f" {word},"], add_special_tokens=False, split_special_tokens=True
        ).input_ids
        loss = model.eval()(
            torch.tensor([opening + ending]), labels=torch.tensor([[-100] * len(opening) + ending])
        ).loss
        expected.append(-loss.item() * len(ending))
    local = chat.LocalModel(str(tmp_path / "chat"), "cpu")
    assert local.log_likelihoods("Some:", words) == pytest.approx(expected, abs=1e-3)
    pieces = tokenizer("Some:").input_ids
    for _ in range(3):
        pieces.append(int(model(torch.tensor([pieces])).logits[0, -1].argmax()))
    assert local.finish_line("Some:", 3) == tokenizer.decode(pieces[-3:], skip_special_tokens=True).partition("\n")[0]
    assert "no chat template" in cli("labels", "suggest", own_run, "--model", model_dir).err


def test_a_list_ends_with_the_concepts_words_and_its_first_category_is_the_label():
    def likelihoods(start, words):
        return [float("tall trees" in start and word == "larch") for word in words]

    task = Task(0, ["fir", "elm"], [], [("larch", "dog")])
    made = suggest_by_list(lambda *_: " tall trees, wood", task, likelihoods)
    assert made.prompt.endswith("Words: fir, elm\nCategory:")
    assert (made.label, made.score) == ("tall_trees", 1)
    assert suggest_by_list(lambda *_: "", task, likelihoods).label is None


def test_an_endpoint_is_not_given_a_list(suggest, server):
    assert "needs a local model" in suggest("--prompt", "list").err
    assert not server.seen


def test_likelihoods_score_a_label_by_what_it_adds_and_not_by_how_common_a_word_is():
    def likelihoods(start, words):
        return [-len(word) + ("tree" in start and word in ("sycamore", "larch")) for word in words]

    task = Task(0, ["oak"], [], [("sycamore", "cat"), ("larch", "dog")])
    assert suggest_one(lambda *_: "SEM:plant:tree", task, likelihoods).score == 1

"""Training and scoring taggers, on tags that the tiny model can learn."""

import copy
import gzip
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import tiny
import torch
import transformers as hf

from lc_ray import InputError
from lc_ray.corpus.labelled import read_labelled
from lc_ray.encode.encoder import Encoder
from lc_ray.tagger import stages as taggers
from lc_ray.tagger.checkpoint import Checkpoint
from lc_ray.tagger.scores import score

WORDS = ["the", "a", "of", "in", "said", "city", "#", "_"]
KINDS = dict(zip(WORDS, ["DT", "DT", "IN", "IN", "VBD", "NN", "O", "O"], strict=True))


def sentences(seed, count):
    random = np.random.default_rng(seed)
    return [random.choice(WORDS, random.integers(2, 6)).tolist() for _ in range(count)]


def columns(path, rows):
    """Column 2 follows from the word, and column 3 from its place."""
    blocks = ("".join(f"{w} {KINDS[w]} {'later' if i else 'first'}\n" for i, w in enumerate(words)) for words in rows)
    path.write_text("\n".join(blocks))
    return str(path)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tagged")
    sizes = {"train": 200, "dev": 30, "test": 40}
    return {name: columns(folder / f"{name}.conll", sentences(n, n)) for name, n in sizes.items()}


@pytest.fixture(scope="module")
def train(data, model_dir):
    def call(output, **settings):
        usual = {"dev": data["dev"], "column": 2, "model": model_dir, "learning_rate": 0.01}
        return taggers.train_tagger(data["train"], str(output), **usual | {"layers": "0,1"} | settings)

    return call


@pytest.fixture(scope="module")
def trained(train, tmp_path_factory):
    folder = tmp_path_factory.mktemp("taggers")
    train(folder / "kind")
    train(folder / "place", column=3)
    return folder


def accuracy(folder, data):
    return taggers.evaluate_tagger(str(folder), data["test"])["accuracy"]


def tags_of(run, name):
    return dict(zip(*run.tags(name).to_pydict().values(), strict=True))


def test_train_and_eval_on_the_command_line(cli, data, model_dir, tmp_path):
    command = ["tagger", "train", data["train"], "--column", 2, "--model", model_dir, "-o", tmp_path / "t"]
    made = cli(*command, "--layers", 0, "--learning-rate", 0.01, "--json").json
    assert set(made["tags"]) == set(KINDS.values()) and "held out" in made["notes"][0]
    assert cli("tagger", "eval", tmp_path / "t", data["test"], "--json").json["accuracy"] > 0.97
    other = cli("tagger", "eval", tmp_path / "t", data["test"], "--column", 3, "--json").json
    assert other["accuracy"] == 0 and "that the tagger lacks" in other["notes"][0]
    assert cli(*command, "--layers", 0, "--learning-rate", 0.01, "--json").json == made
    refused = cli(*command)
    assert refused.code == 2 and "other data or settings" in refused.err


def test_fine_tuning_changes_the_encoder_and_saves_it_as_a_model(train, data, discover, bert, tmp_path):
    train(tmp_path / "t", fine_tune=True, layers=3, epochs=6, learning_rate=0.005)
    shutil.move(tmp_path / "t", tmp_path / "moved")
    assert accuracy(tmp_path / "moved", data) > 0.95
    options = {"keep_all": True, "pretokenized": True, "k": 2, "layers": [3], "tagset": ["casing"]}
    run = discover(["the city said"], model=tmp_path / "moved" / "encoder", **options)
    assert np.abs(run.vectors(3) - tiny.expected_vectors(run, *bert)[3]).max() > 0.1


@pytest.mark.parametrize("options", [{}, {"fine_tune": True}], ids=["frozen", "fine-tuned"])
def test_resumed_training_ends_as_an_undisturbed_one(train, tmp_path, monkeypatch, options):
    whole, save = train(tmp_path / "whole", epochs=3, **options), Checkpoint.save

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "save", save_and_stop)
        train(tmp_path / "cut", epochs=3, **options)
    with pytest.raises(InputError, match="unfinished"):
        taggers.evaluate_tagger(str(tmp_path / "cut"), "unused")
    resumed = train(tmp_path / "cut", epochs=3, **options)
    assert resumed["notes"] == ["Training resumed after epoch 1."]
    assert resumed["dev_accuracy_by_epoch"] == whole["dev_accuracy_by_epoch"]
    heads = [safetensors.torch.load_file(next((tmp_path / name).glob("head-*"))) for name in ("whole", "cut")]
    torch.testing.assert_close(*heads)


@pytest.mark.parametrize(
    ("raised", "seen", "message"),
    [
        (torch.OutOfMemoryError("CUDA out of memory"), InputError, "ran out of memory.*leave out --fine-tune"),
        (RuntimeError("DefaultCPUAllocator: can't allocate memory"), InputError, "ran out of memory"),
        (RuntimeError("another cause"), RuntimeError, "another cause"),
    ],
)
def test_training_out_of_memory_names_the_remedy(train, tmp_path, monkeypatch, raised, seen, message):
    def fail(*_):
        raise raised

    monkeypatch.setattr(torch.Tensor, "backward", fail)
    with pytest.raises(seen, match=message):
        train(tmp_path / "t", fine_tune=True)


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_two_ray_train_workers_survive_a_loss_and_match_one_process(shared_ray, train, tmp_path, monkeypatch):
    marker = tmp_path / "died"

    def without_dropout(plan, team, advance):
        from lc_ray.tagger import training

        def epoch(self, number, real=training._Worker._epoch):
            if team.rank == 1 and number == 2 and not marker.exists():
                marker.touch()
                os._exit(1)
            for module in self.head.modules():
                module.p = 0.0
            real(self, number)

        worker = type("Worker", (training._Worker,), {"_epoch": epoch})
        worker(plan, team.rank, team.size, team.device, advance).run()

    monkeypatch.setattr(taggers, "_on_worker", without_dropout)
    train(tmp_path / "one", epochs=3, engine="local", device="cpu")
    spread = train(tmp_path / "two", epochs=3, engine="ray", workers=2, device="cpu")
    assert marker.exists() and "resumed after epoch" in spread["notes"][0]
    one, two = (safetensors.torch.load_file(next((tmp_path / name).glob("head-*"))) for name in ("one", "two"))
    assert all((one[name] - two[name]).norm() < 0.02 * one[name].norm() for name in one)


@pytest.mark.parametrize("own_model", [True, False])
def test_heads_on_one_encoder_share_one_pass(discover, trained, monkeypatch, own_model):
    passes, real = [], Encoder.launch
    monkeypatch.setattr(Encoder, "launch", lambda self, *rest: passes.append(rest[1]) or real(self, *rest))
    model = {} if own_model else dict(zip(("model", "tokenizer"), tiny.build("gpt2"), strict=True))
    asked = [f"pos={trained / 'kind'}", f"place={trained / 'place'}"]
    run = discover(sentences(9, 30), keep_all=True, k=3, layers=[3], tagset=asked, **model)
    assert passes == ([[0, 1, 3]] if own_model else [[3], [0, 1]]) and run.layers == [3]
    tokens, kinds, places = run.tokens().to_pylist(), tags_of(run, "pos"), tags_of(run, "place")
    assert np.mean([kinds.get(t["token_id"], "O") == KINDS[t["word"]] for t in tokens]) > 0.95
    assert np.mean([(places[t["token_id"]] == "first") == (t["position"] == 0) for t in tokens]) > 0.95
    assert "O" not in kinds.values() and set(tags_of(run, "pos_coarse").values()) == {"function", "noun", "verb"}


def test_a_rerun_needs_the_tagger_only_for_new_occurrences(discover, trained, tmp_path):
    folder = shutil.copytree(trained / "kind", tmp_path / "tagger")
    before = discover(sentences(9, 30), k=3, layers=[0], tagset=[f"kind={folder}"]).tags("kind")
    shutil.rmtree(folder)
    assert discover(None, k=4).tags("kind").equals(before)
    shutil.copytree(trained / "place", folder)
    with pytest.raises(InputError, match="has changed"):
        discover(None, keep_all=True)


@pytest.mark.parametrize("kind", ["bert", "modernbert"])
def test_a_hugging_face_tagger_gives_its_own_answers(discover, tmp_path, kind):
    encoder, tokenizer = tiny.build(kind)
    config = copy.deepcopy(encoder.config)
    config.id2label = dict(enumerate(["O", "B-PER", "I-PER"]))
    model = hf.AutoModelForTokenClassification.from_config(config).eval()
    for part in (model, tokenizer):
        part.save_pretrained(tmp_path / "ner")
    lines = [line.split()[:6] for line in tiny.SAMPLE[:12]]
    run = discover(lines, keep_all=True, k=2, layers=[0], tagset=[f"ner={tmp_path / 'ner'}"])
    expected = []
    for words in lines:
        inputs = tokenizer([" " + word for word in words], is_split_into_words=True, return_tensors="pt")
        best = model(**inputs).logits[0].argmax(1).tolist()
        expected += [config.id2label[best[inputs.word_ids().index(i)]] for i in range(len(words))]
    assert tags_of(run, "ner") == {i: tag for i, tag in enumerate(expected) if tag != "O"} and len(set(expected)) > 1


def test_a_model_without_a_tagging_head_is_refused_before_any_work(discover, model_dir, tmp_path):
    with pytest.raises(InputError, match="not a token-classification model"):
        discover(["a b"], tagset=[f"ner={model_dir}"])
    assert not (tmp_path / "run").exists()


def test_span_scores():
    true = [["B-NP", "I-NP", "B-NP", "O", "B-VP"], ["B-PP"]]
    found = score(true, [["B-NP", "I-NP", "I-NP", None, "I-VP"], ["B-PP"]])
    assert found["accuracy"] == 3 / 6 and (found["span_precision"], found["span_recall"]) == (2 / 3, 2 / 4)
    assert found["span_f1"] == pytest.approx(4 / 7) and "span_f1" not in score([["NN"]], [["NN"]])


@pytest.mark.parametrize(
    ("name", "text", "column"),
    [
        ("a.txt", "-DOCSTART- -X- O\n\n# # A\n_ x B\n\n\n#tag y C", "3"),
        ("a.conll", "### Made by hand\n# a:b\tc\n# text = # _\n#\tA\n_\tB\n\t\n# id = 2\n#tag\tC\n", None),
        ("a.txt.gz", "\ufeff#  A \r\n_ B\r\n\r\n#tag C\r\n", None),
        ("a.conllu", "1\t#\t_\tA{0}2\t_\t_\tB{0}\n1-1\tx\t_\t_{0}1\t#tag\t_\tC{0}".format("\t_" * 6 + "\n"), "UPOS"),
        ("a.word", "# _\n\n#tag\n", None),
    ],
)
def test_every_form_gives_the_same_sentences(tmp_path, name, text, column):
    (tmp_path / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    (tmp_path / "a.label").write_text("A B\nC\n")
    data = read_labelled(str(tmp_path / name), column)
    assert (data.words, data.tags) == ([["#", "_"], ["#tag"]], [["A", "B"], ["C"]])


@pytest.mark.parametrize(
    ("name", "text", "column", "message"),
    [
        ("a.txt", "a X Y\nb X\n", "2", "line 2 has 2 column"),
        ("a.txt", "a X Y\n", None, "from 2 to 3"),
        ("a.txt", "a X Y\n", "1", "counted from 1"),
        ("a.txt", "\n", None, "no sentence"),
        ("a.txt", "1" + "\tx" * 9, "4", "CoNLL-U"),
        ("a.conllu", "1" + "\tx" * 9, "colour", "upos"),
        ("a.in", "x\n\none two three four\n", None, r"a\.in, line 3 has 4 words, and .*a\.label, line 2 has 5"),
        ("a.in", "x\n", None, r"nothing for line 2 of .*a\.label"),
    ],
)
def test_bad_files_are_named(tmp_path, name, text, column, message):
    Path(tmp_path, name).write_text(text)
    (tmp_path / "a.label").write_text("A\nA B C D E\n")
    with pytest.raises(InputError, match=message):
        read_labelled(str(tmp_path / name), column)


def test_divergence_is_reported_however_short_the_epoch(train, tmp_path, monkeypatch):
    monkeypatch.setattr("lc_ray.tagger.head.Head.forward", lambda head, x: head.net(x.float()) * torch.nan)
    with pytest.raises(InputError, match="diverged in epoch 1"):
        train(tmp_path)

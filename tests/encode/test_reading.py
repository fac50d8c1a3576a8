"""Under every way of reading, every feature shows the model the run's own pieces and finds the same concepts."""

import json
import shutil
from collections import Counter
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import planted
import pytest
import safetensors.numpy
import tiny
import torch
import transformers

import lc_ray
from lc_ray.corpus.written import edited
from lc_ray.encode.reading import Reading
from lc_ray.explorer.settings import ServeSettings
from lc_ray.explorer.site import Site
from lc_ray.explorer.typed_text import SentenceReader
from lc_ray.run.stored import open_finished

TEMPLATE = (
    "{% for message in messages %}<s>{{ message.role }}: {{ message.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant:{% endif %}"
)
TEXT = "I'm sorry, Dr. Li: the old town's shut z. B. 今天在大学."
LAYER = 2
# A field of `Reading`, and the settings of a run that change it.
OPTIONS = {
    "default": {},
    "pretokenized": {"pretokenized": True},
    "language": {"language": "de"},
    "by_language": {"languages": "de,en"},
    "word_splitter": {"language": "zh", "word_splitter": "icu"},
    "as_written": {"encode": "text"},
    "chat_template": {"encode": "auto"},
    "template_for_tools": {"encode": "auto"},
    "embedder": {"encode": "auto"},
    "unit": {"unit": "phrase", "phrases": "phrases.txt"},
    "unit of sentences": {"unit": "sentence"},
    "drops_first_word": {"encode": "auto", "drop_first_word": None},
    "pooling": {"pooling": "last"},
    "site": {"site": "mlp.c_fc"},
}
# These fields come from files of the model.
MODEL_FILES = {
    "template_for_tools": {"additional_chat_templates/tool_use.jinja": "{{ tools[0].name }}" + TEMPLATE},
    "embedder": {
        "modules.json": '[{"path": "", "type": "sentence_transformers.models.Transformer"}]',
        "config_sentence_transformers.json": '{"prompts": {"query": "Find: "}, "default_prompt_name": "query"}',
    },
}


@pytest.fixture(autouse=True)
def no_image_files(monkeypatch):
    monkeypatch.setattr("lc_ray.bcn.classifier.judging.curve_files", lambda *_: {"curve.png": b"", "curve.svg": b""})
    monkeypatch.setattr("lc_ray.plots.image_files", lambda *_: {})


def save_gpt2(task, folder):
    """Save a tiny GPT-2 with a head and a chat template, whose window holds 128 pieces."""
    model, tokenizer = planted.with_head("gpt2", task)
    model.config.n_positions = 128
    torch.manual_seed(0)
    model = type(model)(model.config).eval()
    tokenizer.chat_template = TEMPLATE
    planted.saved((model, tokenizer), folder)
    return model, tokenizer


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classifier") / "model"
    return str(folder), *save_gpt2("sequence", folder)


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("decoder") / "model"
    return str(folder), *save_gpt2("causal", folder)


@contextmanager
def pieces_shown(tokenizer):
    """Collect each row of piece ids that any model embeds, without its padding."""
    rows = []

    def note(module, inputs):
        if isinstance(module, torch.nn.Embedding) and module.num_embeddings == len(tokenizer):
            rows.extend(np.trim_zeros(row, "b").tolist() for row in inputs[0].numpy())

    with torch.nn.modules.module.register_module_forward_pre_hook(note):
        yield rows


def write_corpus(name, texts, are_conversations):
    if not are_conversations:
        Path(name + ".txt").write_text("\n".join(texts), "utf-8")
        return name + ".txt"
    rows = (
        {
            "messages": [{"role": "user", "content": text}, {"role": "assistant", "content": "Yes."}],
            "tools": [{"name": "map"}],
        }
        for text in texts
    )
    Path(name + ".jsonl").write_text("\n".join(map(json.dumps, rows)))
    return name + ".jsonl"


def units_of(rows):
    return [(row["position"], row["word"], row["concept"]) for row in rows if row["concept"] is not None]


def test_every_field_of_the_reading_is_tried():
    assert {field.name for field in fields(Reading)} <= OPTIONS.keys()


@pytest.mark.parametrize("option", OPTIONS)
def test_every_feature_reads_as_the_run_did(option, classifier, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder, _, tokenizer = classifier
    Path("phrases.txt").write_text("old town\n")
    is_chat = option in ("chat_template", "template_for_tools")
    if option in MODEL_FILES:
        folder = shutil.copytree(folder, "model")
        for name, text in MODEL_FILES[option].items():
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).write_text(text)
    file = write_corpus("de", [TEXT], is_chat)
    others = write_corpus("others", tiny.SAMPLE[:60], is_chat)
    settings = {"layers": [LAYER], "k": 8, "keep_all": True, "store_dtype": "float32", "tagset": "casing"}
    settings |= {"encode": "words", "drop_first_word": False}
    with pieces_shown(tokenizer) as shown_by_run:
        run = lc_ray.discover([file, others], "run", model=folder, progress=False, **settings | OPTIONS[option])
    stored = open_finished("run")
    if option in vars(stored.reading):
        assert getattr(stored.reading, option) != getattr(Reading(), option)
    (pieces,) = [row for row in shown_by_run if "Li:" in tokenizer.decode(row).replace(" ", "").replace("Ġ", "")]

    # The concepts to expect are the classifier's, worked out here from the vectors that the run stored.
    lc_ray.train_classifier(run, threshold=0, progress=False)
    weights = safetensors.numpy.load_file(next(Path("run").glob("fit/*/weights-*")))
    concepts = ((run.vectors(LAYER) - weights["mean"]) @ weights["weight"].T + weights["bias"]).argmax(1)
    own = run.tokens().append_column("concept", [concepts]).to_pandas().query("sentence_id == 0")
    expected = units_of(own.to_dict("records"))

    def built():
        lc_ray.build_bcn(run, file, "bcn", include_training=True, progress=False)
        return units_of(pd.read_parquet("bcn/instances").to_dict("records"))

    def explained():
        words = lc_ray.explain(run, file, steps=2, progress=False).words.to_pylist()
        if stored.unit == "sentence":
            return [(0, " ".join(word["word"] for word in words), words[0]["concept"])]
        return units_of(sorted(words, key=lambda word: (word["position"], word["length"])))

    def packed():
        lc_ray.pack_concepts(run, "mine.lcpack", all_words=True)
        return units_of(lc_ray.open_pack("mine.lcpack").assign([given]).to_pylist())

    def explored():
        views = Site(stored).views()
        words = SentenceReader(ServeSettings()).read(views, LAYER, TEXT)["words"]
        found = [(word, concept) for word, concept, _ in words if concept is not None]
        return [(position, *unit) for (position, *_), unit in zip(expected, found, strict=True)]

    features = [built, explained]
    # A typed text has no file to give it roles or a language, and is raw even where the corpus came split.
    given = TEXT.split() if option == "pretokenized" else TEXT
    if not is_chat and option != "by_language":
        features += [lambda: units_of(run.assign([given]).to_pylist()), packed]
    if not is_chat and option not in ("by_language", "pretokenized"):
        features.append(explored)
    for feature in features:
        with pieces_shown(tokenizer) as shown:
            assert feature() == expected, feature.__name__
        assert pieces in shown, feature.__name__

    with pieces_shown(tokenizer) as shown:
        effects = lc_ray.ablate(run, file, "ablated", layer=LAYER, progress=False).effects.to_pylist()
    assert {row["concept"]: row["occurrences"] for row in effects} == Counter(concept for *_, concept in expected)
    assert pieces in shown

    if not is_chat and option != "by_language":
        with pieces_shown(tokenizer) as shown:
            scored = [row for row in run.features([given], LAYER).to_pylist() if any(row["scores"])]
        assert [(row["position"], row["word"]) for row in scored] == [unit[:2] for unit in expected]
        assert pieces in shown


@pytest.mark.slow
@pytest.mark.parametrize("option", sorted(OPTIONS.keys() - MODEL_FILES.keys() - {"by_language"}))
def test_the_scorecard_reads_as_a_run_does(option, decoder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("lc_ray.scoring.figures.render", lambda *_: {})
    folder, _, tokenizer = decoder
    Path("phrases.txt").write_text("old town\n")
    file = write_corpus("new", [TEXT, *tiny.SAMPLE[60:68]], option == "chat_template")
    others = write_corpus("others", [*tiny.SAMPLE[:30], "An old town", "The old town"], option == "chat_template")
    settings = {"model": folder, "layers": [LAYER], "k": 4, "keep_all": True, "tagset": "casing", "progress": False}
    settings |= {"encode": "words", "drop_first_word": False} | OPTIONS[option]
    with pieces_shown(tokenizer) as shown_by_run:
        lc_ray.discover(file, "of_new", **settings)
    (pieces,) = [row for row in shown_by_run if "Li:" in tokenizer.decode(row).replace(" ", "").replace("Ġ", "")]
    run = lc_ray.discover(others, "run", **settings)
    with pieces_shown(tokenizer) as shown:
        lc_ray.score(run, "card", text=file, progress=False)
    of_text = [row for row in shown if "Li:" in tokenizer.decode(row).replace(" ", "").replace("Ġ", "")]
    assert set(map(tuple, of_text)) == {tuple(pieces)}


def test_a_typed_string_is_raw_text_although_the_corpus_came_split(discover, classifier):
    run = discover(tiny.SAMPLE[:60], model=classifier[0], pretokenized=True, layers=[LAYER], k=4, tagset="casing")
    lc_ray.train_classifier(run, progress=False)
    words = ["It", "opens", "on", "Monday", "."]
    assert run.assign("It opens on Monday.")["word"].to_pylist() == words
    assert [word["word"] for word in lc_ray.explain(run, "It opens on Monday.", steps=2, progress=False).words] == words


@pytest.mark.parametrize("encode", ["words", "text"])
def test_a_prediction_is_for_the_users_own_string(discover, decoder, classifier, tmp_path, encode):
    folder, model, tokenizer = decoder
    text = "I'm sorry, but I don’t"
    run = discover(tiny.SAMPLE[:30], model=folder, layers=[LAYER], k=4, tagset="casing", encode=encode)
    explanation = lc_ray.explain(run, text, assign="nearest", progress=False)
    with torch.no_grad():
        probabilities = model(**tokenizer(text, return_tensors="pt")).logits[0, -1].softmax(-1)
    assert explanation.prediction == tokenizer.decode([int(probabilities.argmax())])
    assert explanation.probability == pytest.approx(float(probabilities.max()), rel=1e-3)

    with pieces_shown(tokenizer) as shown:
        discover([text], tmp_path / "tagged", model=classifier[0], layers=[0], k=2, keep_all=True, tagset="prediction")
    assert tokenizer(text)["input_ids"] in shown


def test_a_conversation_longer_than_the_window_is_ablated_from_its_beginning(discover, decoder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = discover(write_corpus("a", tiny.SAMPLE[:20], True), model=decoder[0], layers=[LAYER], k=4, tagset="role")
    long = write_corpus("long", [" ".join(tiny.SAMPLE[:20])], True)
    found = lc_ray.ablate(run, long, "ablated", layer=LAYER, assign="nearest", progress=False)
    assert found.notes[0].startswith("1 sentence(s) exceed the model's length, and only their beginnings were read")
    assert 20 < sum(found.effects["occurrences"].to_pylist()) < 128


def test_steering_a_run_of_conversations_replies_to_the_prompt(discover, decoder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder, _, tokenizer = decoder
    run = discover(write_corpus("a", tiny.SAMPLE[:20], True), model=folder, layers=[LAYER], k=4, tagset="role")
    with pieces_shown(tokenizer) as shown:
        lc_ray.steer(run, "Where is it?", concept=0, samples=2, length=2, progress=False)
    assert tokenizer("<s>user: Where is it?</s><s>assistant:")["input_ids"] in shown


def test_an_outcome_in_a_conversation_is_the_assistants_reply(discover, decoder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder, _, tokenizer = decoder
    run = discover(write_corpus("a", tiny.SAMPLE[:20], True), model=folder, layers=[LAYER], k=4, tagset="role")
    asked = pd.DataFrame({"messages": [[{"role": "user", "content": "Where is it?"}]]})
    with pieces_shown(tokenizer) as shown:
        lc_ray.ablate(run, asked, "out", assign="nearest", outcome="in the", against="of the", progress=False)
    assert tokenizer("<s>user: Where is it?</s><s>assistant: in")["input_ids"] in shown


def test_a_site_is_ablated_and_steered_where_it_was_read(discover, decoder, tmp_path):
    folder, model, tokenizer = decoder
    settings = {"site": "mlp", "encode": "text", "drop_first_word": True, "store_dtype": "float32", "tagset": "casing"}
    run = discover(tiny.SAMPLE[:30], model=folder, layers=[LAYER], k=1, **settings)
    inputs = tokenizer("The city fell", return_tensors="pt")
    first_word = len(tokenizer("The")["input_ids"])

    def replace(_module, _inputs, output):
        output[:, first_word:] = torch.tensor(run.vectors(LAYER).mean(0))

    with torch.no_grad():
        before = model(**inputs, labels=inputs["input_ids"]).loss
        with model.transformer.h[LAYER - 1].mlp.register_forward_hook(replace):
            after = model(**inputs, labels=inputs["input_ids"]).loss
    found = lc_ray.ablate(run, ["The city fell"], tmp_path / "ablated", layer=LAYER, assign="nearest", progress=False)
    assert found.effects["effect"].to_pylist() == pytest.approx([float(after - before)], abs=1e-4)

    steering = lc_ray.steer(
        discover(None, model=folder, k=4), "The city", concept=1, strength=50, samples=2, length=4, progress=False
    )
    assert steering.steered["texts"] != steering.unsteered["texts"]
    assert steering.notes == []


def test_a_model_on_two_gpus_is_explained_ablated_and_steered_as_on_the_cpu(discover, decoder, simulated, tmp_path):
    run = discover(tiny.SAMPLE[:20], model=decoder[0], layers=[LAYER], k=3, tagset="casing", device="cpu")
    simulated.cards = 2
    found = []
    for number, place in enumerate([{"device": "cpu"}, {"device": "cuda", "gpus_per_model": 2}]):
        options = {"layer": LAYER, "progress": False, **place}
        explanation = lc_ray.explain(run, "The city fell", assign="nearest", steps=2, **options)
        ablation = lc_ray.ablate(
            run, ["The city fell"], tmp_path / str(number), assign="nearest", engine="local", **options
        )
        steering = lc_ray.steer(run, "The city", concept=0, samples=2, length=2, **options)
        attributions = [word["attribution"] for word in explanation.words]
        found.append([*attributions, *ablation.effects["effect"].to_pylist(), steering.steered["perplexity"]])
    assert found[1] == pytest.approx(found[0], rel=1e-2, abs=1e-3)
    simulated.cards = 1
    with pytest.raises(lc_ray.InputError, match="--gpus-per-model is 2"):
        lc_ray.steer(run, "The city", concept=0, **options)


def test_a_masked_study_can_read_the_text_as_it_was_written(tmp_path, monkeypatch):
    monkeypatch.setattr("lc_ray.point_of_view.stages.fit_probes", lambda *_: None)
    monkeypatch.setattr("lc_ray.point_of_view.figures.render", lambda *_: {})
    model, tokenizer = tiny.build("roberta")
    tokenizer.add_special_tokens({"mask_token": transformers.AddedToken("<mask>", lstrip=True, special=True)})
    model.resize_token_embeddings(len(tokenizer))
    texts = [f"It's {number}, in town." for number in range(60)]
    options = {"mask": "word:in", "layers": [2], "max_k": 2, "probes": "bow", "store_dtype": "float32"}
    study = lc_ray.pov(texts, tmp_path, model=model, tokenizer=tokenizer, encode="text", progress=False, **options)
    masked = "It's 0, <mask> town."
    expected = tiny.vector_by_offsets(model, tokenizer, masked, masked.index("<"), masked.index(">"), 2)
    np.testing.assert_allclose(study.vectors(2)[0], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [({0: ""}, "don't, Sam.\nGo"), ({4: "", 6: ""}, "I don't, .\n"), ({1: "X"}, "I X't, Sam.\nGo")],
)
def test_a_text_is_edited_without_changing_its_other_words(changes, expected):
    words = ["I", "don", "'t", ",", "Sam", ".", "Go"]
    messages = [{"role": "user", "content": "I don't, Sam."}, {"role": "assistant", "content": "Go"}]
    chat = edited({"text": "", "chat messages": json.dumps(messages)}, words, changes)
    assert "\n".join(message["content"] for message in json.loads(chat["chat messages"])) == expected
    assert edited({"text": "I don't, Sam.\nGo"}, words, changes)["text"].strip() == expected.strip()

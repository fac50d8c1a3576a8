"""Explanations on a model whose answer is known, and against plain integration on random ones."""

import shutil

import numpy as np
import pandas as pd
import planted
import pytest
import tiny
import torch

import lc_ray
from lc_ray import InputError


def test_the_planted_word_drives_the_prediction(sentiment_run, cli, tmp_path):
    run = lc_ray.open_run(shutil.copytree(sentiment_run.path, tmp_path / "run"))
    negative = planted.concept_of(run, "negative")
    run.label(1, negative, "SEM:<bad>")
    found = cli("explain", run.path, "the film in Oslo was awful", "--json").json
    assert (found["prediction"], found["layer"]) == ("NEGATIVE", 1)
    groups = ["others", "things", "others", "places", "verbs", "negative"]
    assert [word["concept"] for word in found["words"]] == [planted.concept_of(run, group) for group in groups]
    assert [word["position"] for word in found["words"]] == list(range(6))
    *others, awful = (word["attribution"] for word in found["words"])
    assert awful == pytest.approx(found["change"], rel=0.01) and awful > 1
    assert np.abs(others).max() < 1e-4
    concept = found["concepts"][0]
    assert (concept["concept"], concept["label"], concept["class_shares"]) == (negative, "SEM:<bad>", {"NEGATIVE": 1})
    assert concept["counted"] == concept["size"]
    assert all(example["sentence"].split()[-1] in planted.GROUPS["negative"] for example in concept["examples"])
    assert found["faithfulness"]["top"] > found["faithfulness"]["random"]

    assert "[SEM:<bad>]" in cli("explain", run.path, "the film was awful").out
    page = lc_ray.explain(run, "the <b> film was awful", pretokenized=True)._repr_html_()
    assert "&lt;b&gt;" in page and "SEM:&lt;bad&gt;" in page and "<b>" not in page
    against = lc_ray.explain(run, "the film was awful", target="positive")
    assert against.words[-1]["attribution"] < -1


def test_a_typed_text_is_split_at_spaces_only_when_that_is_asked(sentiment_run, discover, cli):
    model = sentiment_run.settings["model"]
    run = discover(["the film was awful ."] * 3, model=model, pretokenized=True, layers=[1], k=2, tagset="casing")
    assert lc_ray.explain(run, "the film was awful.", assign="nearest").words[-1]["word"] == "."
    asked = cli("explain", run.path, "the film was awful.", "--assign", "nearest", "--pretokenized", "--json").json
    assert asked["words"][-1]["word"] == "awful."


@pytest.mark.parametrize(
    ("kind", "task"), [("bert", "sequence"), ("bert", "token"), ("gpt2", "causal"), ("bert", "masked")]
)
def test_attributions_and_faithfulness_are_those_of_a_plain_loop(random_run, kind, task):
    run, model, tokenizer = random_run(kind, task)
    words = ["the", "Zyx", "[MASK]" if task == "masked" else "city", "fell", "on", "Monday"]
    position = {"position": 2} if task == "token" else {}
    found = lc_ray.explain(run, " ".join(words), assign="nearest", layer=2, steps=200, device="cpu", **position)

    def logits_of(words, at, **inputs):
        encoded = planted.encoded(tokenizer, words, as_written=True)
        logits = model(**(inputs or encoded)).logits
        return logits if task == "sequence" else logits[:, -1 if task == "causal" else encoded.word_ids().index(at)]

    encoded = planted.encoded(tokenizer, words, as_written=True)
    probabilities = logits_of(words, 2)[0].softmax(0).detach()
    number = int(probabilities.argmax())
    assert found.probability == pytest.approx(probabilities[number].item(), abs=1e-4)
    embed = model.get_input_embeddings()
    real = embed(encoded["input_ids"]).detach()
    blank = real.clone()
    # A piece that is only a space belongs to no word.
    owners = [None if piece == "Ġ" else word for piece, word in zip(encoded.tokens(), encoded.word_ids(), strict=True)]
    for piece, word in enumerate(owners):
        if word is not None and words[word] != "[MASK]":
            blank[0, piece] = 0 if task == "causal" else embed.weight[tokenizer.pad_token_id].detach()
    path = (blank + (torch.arange(500)[:, None, None] + 0.5) / 500 * (real - blank)).requires_grad_()
    chosen = logits_of(words, 2, inputs_embeds=path).softmax(1)[:, number]
    (gradients,) = torch.autograd.grad(torch.logit(chosen).sum(), path)
    of_pieces = (gradients.mean(0) * (real - blank)[0]).sum(1).numpy()
    expected = [of_pieces[[word == asked for word in owners]].sum() for asked in range(len(words))]
    np.testing.assert_allclose([word["attribution"] for word in found.words], expected, atol=0.02)

    removable = [word for word in range(len(words)) if word != found.position]
    top = max(removable, key=lambda word: expected[word])
    without = logits_of(words[:top] + words[top + 1 :], 2 - (top < 2))[0].softmax(0)[number].item()
    assert found.faithfulness["top"] == pytest.approx(found.probability - without, abs=1e-4)


def test_concepts_are_those_that_assign_gives_and_shares_can_be_sampled(tmp_path):
    model, tokenizer = planted.with_head("bert", "token")
    settings = {"layers": [2], "k": 5, "tagset": "casing", "pooling": "first", "phrases": tmp_path / "phrases.txt"}
    phrase = "the city"
    (tmp_path / "phrases.txt").write_text(phrase)
    run = lc_ray.discover(tiny.SAMPLE[:150], tmp_path / "run", model=model, tokenizer=tokenizer, **settings)
    lc_ray.train_classifier(run)
    text = f"Zyx saw \u200b {phrase} fall."
    found = lc_ray.explain(run, text)
    units = sorted(found.words + found.phrases, key=lambda unit: unit["position"])
    assert [unit["concept"] for unit in units] == run.assign(text)["concept"].to_pylist()
    assert [unit["word"] for unit in found.phrases] == [phrase]
    assert {concept["counted"] for concept in found.concepts} == {20}
    assert all(sum(concept["class_shares"].values()) == pytest.approx(1) for concept in found.concepts)
    assert any("Only its beginning was read" in note for note in lc_ray.explain(run, "the city " * 50, steps=2).notes)


@pytest.mark.parametrize(("header", "spell"), [("label", str.lower), ("Label", planted.CLASSES.index), ("gold", str)])
def test_a_file_ranks_the_concept_behind_wrong_predictions(sentiment_run, cli, tmp_path, header, spell):
    # Here `fine` is meant ironically, which the model can't know.
    rows = [(text, "NEGATIVE" if "fine" in text else label) for text, label in planted.reviews(20, seed=2)]
    planted.write_csv(tmp_path / "x.csv", [(text, spell(label)) for text, label in rows], ("text", header))
    found = cli("explain", sentiment_run.path, tmp_path / "x.csv", "-o", tmp_path / "out", "--steps", 4, "--json").json
    assert [text["is_wrong"] for text in found["texts"]] == ["fine" in text for text, _ in rows]
    first = found["concepts"][0]
    assert first["concept"] == planted.concept_of(sentiment_run, "positive")
    assert (first["wrong_texts"], first["wrong_words"]) == (found["wrong"], ["fine"])
    assert first["wrong_share"] > 0.99 > first["right_share"]
    assert found["faithfulness"]["low"] > 0.1
    assert len(pd.read_parquet(tmp_path / "out/words.parquet")) == sum(len(text.split()) for text, _ in rows)


def test_a_file_without_answers_and_a_sample(sentiment_run, cli, tmp_path):
    (tmp_path / "x.txt").write_text("\n".join(text for text, _ in planted.reviews(20)))
    outcome = cli("explain", sentiment_run.path, tmp_path / "x.txt", "--sample", 6, "--steps", 4)
    assert "6 texts are explained." in outcome.out and "no prediction counts as wrong" in outcome.out


def test_copies_of_a_text_do_not_narrow_the_interval_of_faithfulness(sentiment_run):
    texts = list(dict.fromkeys(text for text, _ in planted.reviews(4, seed=1)))
    once = lc_ray.explain(sentiment_run, texts, layer=1, progress=False)
    repeated = lc_ray.explain(sentiment_run, texts * 3, layer=1, progress=False)
    assert repeated.faithfulness == once.faithfulness
    assert len(repeated.texts) == 3 * len(texts)


def test_a_token_classifier_explains_the_first_wrong_word(random_run, tmp_path):
    run, model, tokenizer = random_run("bert", "token")
    words = ["the", "city", "said", "a"]
    numbers = model(**planted.encoded(tokenizer, words)).logits[0, 1:-1].argmax(1).numpy()
    numbers[2] = (numbers[2] + 1) % 3
    (tmp_path / "x.conll").write_text("".join(f"{w} {planted.TAGS[n]}\n" for w, n in zip(words, numbers, strict=True)))
    (text,) = lc_ray.explain(run, tmp_path / "x.conll", assign="nearest", steps=2).texts.to_pylist()
    assert (text["position"], text["is_wrong"], text["answer"]) == (2, True, planted.TAGS[numbers[2]])


@pytest.mark.parametrize("labels", [("1", "2"), ("-1", "1"), ("yes", "no")])
def test_answers_that_are_not_the_models_classes_are_refused(sentiment_run, tmp_path, labels):
    corpus = planted.write_csv(tmp_path / "x.csv", [("the film was good", label) for label in labels])
    with pytest.raises(InputError, match="classes are NEGATIVE, POSITIVE"):
        lc_ray.explain(sentiment_run, corpus)


def test_each_lack_gets_its_remedy(sentiment_run, trained_run, random_run, cli):
    cases = [
        ([trained_run[0].path, "the city"], "has no head"),
        ([random_run("bert", "masked")[0].path, "the city"], "Put [MASK]"),
        ([sentiment_run.path, "good", "--layer", 2], "lc-ray bcn train"),
        ([sentiment_run.path, " "], "The text is empty"),
        ([sentiment_run.path, "\u200b"], "erases every word"),
        ([sentiment_run.path, "missing.csv"], "missing.csv"),
        ([sentiment_run.path, "good", "--position", 0], "for token classifiers"),
    ]
    for arguments, message in cases:
        outcome = cli("explain", *arguments)
        assert outcome.code == 2 and message in outcome.err, outcome.err

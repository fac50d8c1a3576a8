"""Steering, against a model's own forward pass and on a decoder whose directions are known."""

import numpy as np
import pandas as pd
import planted
import pytest
import torch
import transformers as hf

import lc_ray


@pytest.fixture(scope="module")
def echo_run(tmp_path_factory):
    return planted.decoder_run(tmp_path_factory.getbasetemp(), echoes=True)


def test_the_concepts_words_appear_more_often_than_with_a_random_direction(echo_run, cli):
    places = planted.concept_of(echo_run, "places")
    arguments = ["steer", echo_run.path, "the film", "--layer", 1, "--concept", places, "--length", 10, "--strength", 4]
    arguments += ["--direction", "centroid"]
    found = cli(*arguments, "--json").json
    assert found["steered"]["rate"] > 0.5 > 2 * max(found["unsteered"]["rate"], found["random"]["rate"])
    assert found["gain"]["low"] > 0.2
    assert found["steered"]["topic"] > 0.9
    assert set(found["promotes"][:3]) == set(planted.GROUPS["places"])
    assert cli(*arguments, "--json").json == found
    assert "The steered texts beat the control" in cli(*arguments).out
    away = lc_ray.steer(echo_run, "the film", concept=places, length=10, strength=-4, direction="centroid")
    assert away.steered["rate"] < away.unsteered["rate"]
    assert "Oslo" in away._repr_html_()


def test_no_strength_changes_nothing_and_perplexity_is_the_models_own(echo_run):
    found = lc_ray.steer(echo_run, "the film", concept=0, strength=0, samples=3, length=6)
    assert found.steered == found.unsteered == found.random
    assert len(set(found.unsteered["texts"])) == 3
    model = hf.AutoModelForCausalLM.from_pretrained(echo_run.settings["model"])
    tokenizer = hf.AutoTokenizer.from_pretrained(echo_run.settings["model"])
    piece_ids = torch.tensor([tokenizer(f"the film {text}")["input_ids"] for text in found.unsteered["texts"]])
    loss = model(piece_ids, labels=piece_ids.index_fill(1, torch.arange(2), -100)).loss
    assert found.unsteered["perplexity"] == pytest.approx(loss.exp().item(), rel=1e-4)


def test_a_blank_is_filled_as_the_model_itself_fills_it_with_the_direction_added(random_run):
    run, model, tokenizer = random_run("bert", "masked")
    found = lc_ray.steer(run, "the ___ fell", layer=2, concept=1, strength=3, samples=2, device="cpu")
    vectors = run.vectors(2)
    added = torch.zeros(1, len(tokenizer("the [MASK] fell")["input_ids"]), 32)
    added[0, 2] = 3 * torch.tensor(vectors[run.concepts(2) == 1].mean(0) - vectors.mean(0))
    inputs = tokenizer("the [MASK] fell", return_tensors="pt")
    before = model(**inputs).logits[0, 2].softmax(0)
    with model.bert.encoder.layer[2].register_forward_pre_hook(lambda _, a: (a[0] + added, *a[1:])):
        after = model(**inputs).logits[0, 2].softmax(0)
    pieces = [tokenizer.vocab[word] for word in run.concept(2, 1).words if word in tokenizer.vocab]
    assert found.unsteered["rate"] == pytest.approx(before[pieces].sum().item(), abs=1e-5)
    assert found.steered["rate"] == pytest.approx(after[pieces].sum().item(), abs=1e-5)
    assert found.steered["perplexity"] == pytest.approx((-after @ before.log()).exp().item(), rel=1e-3)
    assert found.steered["texts"][0] == tokenizer.decode([after.argmax()])


def test_promoted_words_are_the_heads_own_answer(random_run):
    run, model, tokenizer = random_run("bert", "masked")
    vectors = run.vectors(3)
    both = torch.tensor(np.stack([vectors[run.concepts(3) == 2].mean(0), vectors.mean(0)]))
    at_centroid, at_mean = model.cls(both).log_softmax(1).detach()
    gains = pd.Series(at_centroid - at_mean, tokenizer.convert_ids_to_tokens(range(len(tokenizer))))
    expected = gains[~gains.index.str.match(r"##|\[\w")].sort_values(ascending=False)[:20]
    found = lc_ray.promoted_words(run, 3, 2, device="cpu")
    assert found["word"].to_pylist() == expected.index.tolist()
    np.testing.assert_allclose(found["gain"], expected, atol=1e-4)


def test_each_lack_gets_its_remedy(echo_run, sentiment_run, trained_run, random_run, cli):
    cases = [
        ([trained_run[0].path, "the", "--concept", 0], "has no head"),
        ([sentiment_run.path, "the", "--concept", 0], "see `lc-ray explain`"),
        ([echo_run.path, "the"], "Give --concept"),
        ([echo_run.path, "the", "--concept", 6], "concepts 0 to 5"),
        ([echo_run.path, "the", "--concept", 0, "--length", 32], "Together they may have 32"),
        ([random_run("bert", "masked")[0].path, "[MASK] [MASK]", "--concept", 0], "2 blanks"),
        ([random_run("bert", "masked")[0].path, "--concepts", 0], "Give prompts that each have one [MASK]"),
        ([random_run("bert", "masked")[0].path, "a ___", "--concept", 0, "--direction", "context"], "for a decoder"),
        ([echo_run.path, "the", "--concept", 0, "--concepts", 1], "--concept or --concepts"),
        ([echo_run.path, "the", "--strengths", "-1,1"], "Give one sign"),
        ([echo_run.path, "the", "--strengths", "strong"], "--strengths is 'strong'"),
        ([echo_run.path, "the", "--concepts", "0-6"], "concepts 0 to 5"),
        ([echo_run.path, "the", "--layers", "1,2"], "has 1"),
        ([echo_run.path, " ", "--concept", 0], "Give a prompt"),
        ([echo_run.path, "absent.txt", "--concepts", 0], "absent.txt"),
        ([echo_run.path, "prompts.csv", "--concepts", 0], "a prompt a line"),
    ]
    for arguments, message in cases:
        outcome = cli("steer", *arguments)
        assert outcome.code == 2 and message in outcome.err, outcome.err

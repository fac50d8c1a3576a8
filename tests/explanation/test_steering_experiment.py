"""Steering as an experiment: its direction, draws, choice of strength and test, each against a known answer."""

import numpy as np
import pandas as pd
import planted
import pytest
import tiny
import torch
from scipy import stats

import lc_ray
from lc_ray.explanation.settings import SteerSettings
from lc_ray.explanation.steering.planning import drawn_concepts
from lc_ray.explanation.steering.prompts import read_prompts
from lc_ray.explanation.steering.topics import Topics
from lc_ray.explanation.steering.trials import Steerer
from lc_ray.explanation.steering.writing import Continuer
from lc_ray.explanation.subject import Subject

PROMPTS = list(dict.fromkeys(text for text, _ in planted.reviews(12, seed=2)))
QUICK = {"length": 6, "progress": False, "device": "cpu"}


@pytest.fixture
def grammar_run(tmp_path_factory):
    return planted.decoder_run(tmp_path_factory.getbasetemp(), echoes=False)


@pytest.fixture(autouse=True)
def no_image_files(request, monkeypatch):
    if "cli" not in request.fixturenames:
        monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)


def test_a_centroid_brings_what_follows_its_words_and_the_context_brings_the_words(grammar_run):
    options = {"concept": planted.concept_of(grammar_run, "verbs"), "strength": 3, **QUICK}
    by_context = lc_ray.steer(grammar_run, "the film", **options)
    by_centroid = lc_ray.steer(grammar_run, "the film", direction="centroid", **options)
    assert by_context.steered["rate"] > 1.5 * by_context.unsteered["rate"]
    assert by_centroid.steered["rate"] < by_centroid.unsteered["rate"]


def test_the_direction_is_that_of_a_plain_loop(random_run, discover, monkeypatch):
    original, model, tokenizer = random_run("gpt2", "causal")
    sentences = [line.split()[:8] for line in tiny.SAMPLE[:12]]
    plainly = {"encode": "words", "normalize": "none", "store_dtype": "float32", "keep_all": True, "tagset": "casing"}
    run = discover(sentences, model=original.settings["model"], layers=[2], k=3, **plainly)
    rows = []
    for token, concept in zip(run.tokens().to_pylist(), run.concepts(2), strict=True):
        inputs = planted.encoded(tokenizer, sentences[token["sentence_id"]])
        with torch.no_grad():
            states = model(**inputs, output_hidden_states=True).hidden_states[2][0].numpy()
        start = inputs.word_ids().index(token["position"])
        rows.append((concept, states[start - 1] if start > 1 else np.full(32, np.nan), states[1:].mean(0)))
    concepts, before, sentence = map(np.array, zip(*rows, strict=True))
    steps = [np.nanmean(states[concepts == 1], 0) - np.nanmean(states, 0) for states in (before, sentence)]
    expected = sum(step / np.linalg.norm(step) for step in steps)
    vectors = run.vectors(2)
    expected *= 2 * np.linalg.norm(vectors[concepts == 1].mean(0) - vectors.mean(0)) / np.linalg.norm(expected)

    added = []
    write = Continuer.write
    monkeypatch.setattr(Continuer, "write", lambda *given: added.append(given[-1]) or write(*given))
    lc_ray.steer(run, "The city", concept=1, strength=2, samples=2, **QUICK)
    unsteered, steered, random = added
    assert not unsteered.any()
    np.testing.assert_allclose(steered, [expected] * 2, atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(random, axis=1), np.linalg.norm(expected), rtol=1e-4)


def test_pieces_are_drawn_with_the_models_own_probabilities(random_run):
    run, model, tokenizer = random_run("gpt2", "causal")
    found = lc_ray.steer(run, ["The city"], concepts=0, strength=0, samples=200, **QUICK | {"length": 1})
    with torch.no_grad():
        logits = model(**tokenizer("The city", return_tensors="pt")).logits[0, -1]
    logits[model.generation_config.eos_token_id] = -torch.inf
    top = logits.topk(50)
    expected = pd.Series(top.values.softmax(0).numpy(), tokenizer.batch_decode(top.indices[:, None]))
    expected = expected.groupby(level=0).sum().astype(float)
    drawn = found.texts.to_pandas().query("condition == 'unsteered'")["text"].value_counts()
    assert set(drawn.index) <= set(expected.index)
    counts = drawn.reindex(expected.index, fill_value=0)
    assert stats.chisquare(counts, 200 * expected / expected.sum()).pvalue > 0.001


def test_a_text_is_the_same_beside_prompts_of_other_lengths(random_run, monkeypatch):
    run, _, _ = random_run("gpt2", "causal")
    prompts = ["The", "The city", "He said that the", "In the end it"]
    together = lc_ray.steer(run, prompts, concepts=1, strength=5, samples=2, **QUICK | {"length": 12})
    monkeypatch.setattr("lc_ray.explanation.steering.writing._PIECES_AT_ONCE", 1)
    alone = lc_ray.steer(run, prompts, concepts=1, strength=5, samples=2, **QUICK | {"length": 12})
    pd.testing.assert_frame_equal(together.texts.to_pandas(), alone.texts.to_pandas(), atol=1e-4)


def test_the_table_follows_from_the_texts_as_scipy_has_it(grammar_run, cli, tmp_path):
    (tmp_path / "prompts.txt").write_text("\ufeff" + " \r\n\r\n".join([*PROMPTS, PROMPTS[0]]), "utf-8", newline="")
    options = ["--concepts", "all", "--strengths", "0.5,2,8", "--length", 6, "--max-perplexity", 4, "--samples", 10]
    outcome = cli("steer", grammar_run.path, tmp_path / "prompts.txt", "-o", tmp_path / "out", *options)
    assert "1 prompt(s) repeat an earlier one" in outcome.out
    assert (tmp_path / "out/steering.png").stat().st_size > 10_000
    assert lc_ray.status(tmp_path / "out")["state"] == "complete"
    effects = pd.read_parquet(tmp_path / "out/steering.parquet").set_index("concept")
    texts = pd.read_parquet(tmp_path / "out/texts.parquet")
    tuning, test = (set(texts["prompt"][texts["part"] == part]) for part in ("tuning", "test"))
    assert sorted([*tuning, *test]) == sorted(PROMPTS)
    assert effects["beats_control"][planted.concept_of(grammar_run, "verbs")]
    assert f"{effects['beats_control'].sum()} of 6 concepts beat their control" in outcome.out
    np.testing.assert_allclose(effects["q_value"], stats.false_discovery_control(effects["p_value"]))

    for concept, row in effects.iterrows():
        own = texts[texts["concept"] == concept]
        means = own[own["part"] == "test"].pivot_table(["topic", "loss"], "prompt", "condition")
        steered, random, unsteered = (means["topic", name] for name in ("steered", "random", "unsteered"))
        assert [row["effect"], row["control"]] == pytest.approx(
            [(steered - unsteered).mean(), (random - unsteered).mean()]
        )
        assert row["perplexity"] == pytest.approx(np.exp(means["loss", "steered"].mean()))
        one_sided = [stats.ttest_rel(steered, other, alternative="greater").pvalue for other in (random, unsteered)]
        assert row["p_value"] == pytest.approx(min(1, 2 * max(np.nan_to_num(one_sided, nan=1))), abs=1e-9)
        tried = own[own["part"] == "tuning"].groupby("strength")[["topic", "loss"]].mean()
        is_allowed = tried["loss"] - tried["loss"][0] <= np.log(4)
        assert row["strength"] == 0.5 or is_allowed[row["strength"]]
        assert tried["topic"][row["strength"]] >= tried["topic"][0.5 : row["strength"]].max()
    assert effects["strength"].nunique() > 1


def test_a_strength_that_makes_the_model_repeat_itself_is_not_chosen(grammar_run):
    options = {"concepts": planted.concept_of(grammar_run, "verbs"), "max_perplexity": 1000, **QUICK | {"length": 24}}
    (forced,) = lc_ray.steer(grammar_run, PROMPTS, strength=30, **options).effects.to_pylist()
    assert forced["variety_ratio"] < 0.85
    assert not forced["is_fluent"]
    (chosen,) = lc_ray.steer(grammar_run, PROMPTS, strengths=[0.1, 30], **options).effects.to_pylist()
    assert (chosen["strength"], chosen["is_fluent"]) == (0.1, True)


def test_adding_nothing_beats_no_control(grammar_run):
    found = lc_ray.steer(grammar_run, PROMPTS, concepts="all", strength=0, **QUICK)
    assert found.effects["q_value"].to_pylist() == [1] * 6


def test_a_negative_strength_is_tested_for_a_fall(grammar_run):
    verbs = planted.concept_of(grammar_run, "verbs")
    (row,) = lc_ray.steer(grammar_run, PROMPTS, concepts=verbs, strength=-3, **QUICK).effects.to_pylist()
    assert row["effect"] < 0
    assert row["beats_control"]


def test_the_topic_score_credits_other_words_of_the_topic():
    vectors = {"police": [1, 0, 0], "judge": [0.9, 0.1, 0], "rain": [0, 1, 0], "goal": [0, 0, 1], "snow": [0, 0.9, 0.1]}
    topics = Topics(
        lambda texts: np.array([np.sum([vectors[word] for word in words], 0) for words in texts]),
        [["police"], ["rain"], ["goal"]],
    )
    assert topics.scores([["judge"], ["snow"]], 0).tolist() == [1, 0]


def test_an_outside_judge_scores_as_sentence_transformers_does(random_run):
    from sentence_transformers import SentenceTransformer

    run, _, _ = random_run("gpt2", "causal")
    judge = random_run("bert", "masked")[0].settings["model"]
    found = lc_ray.steer(run, ["The"], concepts=2, strength=1, judge=judge, samples=6, **QUICK | {"length": 1})
    texts = found.texts.to_pandas()
    texts = texts[texts["text"].str.strip().str.isalpha()]
    embedder = SentenceTransformer(judge, device="cpu")
    described = [" ".join(words[:20]) for words in run.summary(3)["words"].to_pylist()]
    concepts = embedder.encode(described, normalize_embeddings=True)
    similar = embedder.similarity(embedder.encode(texts["text"].tolist()), concepts - concepts.mean(0)).numpy()
    assert len(texts) > 3
    np.testing.assert_allclose(texts["topic"], (similar < similar[:, [2]]).sum(1) / 5)


def test_a_masked_model_is_tried_on_its_blanks(random_run):
    run, _, _ = random_run("bert", "masked")
    prompts = ["the ___ fell", "he said [MASK] today"]
    found = lc_ray.steer(run, prompts, layers="2,3", concepts=1, strength=3, samples=2, device="cpu", progress=False)
    assert sorted(found.effects["layer"].to_pylist()) == [2, 3]
    texts = found.texts.to_pandas().query("layer == 2 and condition == 'steered'")
    for prompt in prompts:
        alone = lc_ray.steer(run, prompt, layer=2, concept=1, strength=3, samples=2, device="cpu", progress=False)
        assert texts["rate"][texts["prompt"] == prompt].tolist() == pytest.approx([alone.steered["rate"]] * 2)


def test_concepts_of_content_words_are_drawn(random_run, discover):
    model = random_run("gpt2", "causal")[0].settings["model"]
    run = discover(tiny.SAMPLE[:60], model=model, layers=[0], k=60, tagset="casing")
    drawn, note = drawn_concepts(Subject.of(run, None, None, SteerSettings(), "steer"), 0, seed=0)
    assert f"{len(drawn)} of layer 0's" in note and "concepts of content words" in note
    for concept in drawn:
        found = run.concept(0, concept)
        assert found.types >= 5
        assert not {"the", "of", ",", "."} & set(found.words[:1])


def test_the_shipped_prompts_are_distinct():
    prompts, _ = read_prompts(None, "utf-8")
    assert len(set(prompts)) == 60


def test_finished_concepts_are_kept(grammar_run, tmp_path, monkeypatch):
    options = {"strengths": [1, 2], **QUICK}
    lc_ray.steer(grammar_run, PROMPTS, tmp_path, concepts=[0, 1], **options)
    tried = []
    trial = Steerer.trial
    monkeypatch.setattr(Steerer, "trial", lambda self, target: tried.append(target.concept) or trial(self, target))
    resumed = lc_ray.steer(grammar_run, PROMPTS, tmp_path, concepts=[0, 1, 2], fdr=0.1, **options)
    assert tried == [2]
    assert resumed.effects == lc_ray.steer(grammar_run, PROMPTS, concepts=[0, 1, 2], fdr=0.1, **options).effects


@pytest.mark.slow
def test_ray_gives_the_same_texts(grammar_run, shared_ray, tmp_path):
    options = {"concepts": "all", "strengths": [1, 2], **QUICK}
    on_ray = lc_ray.steer(grammar_run, PROMPTS, tmp_path, engine="ray", workers=2, **options)
    local = lc_ray.steer(grammar_run, PROMPTS, engine="local", **options)
    pd.testing.assert_frame_equal(on_ray.texts.to_pandas(), local.texts.to_pandas(), atol=1e-5)

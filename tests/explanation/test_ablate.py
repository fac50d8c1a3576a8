"""Ablation on a model whose answer is known, and against a plain loop on random ones."""

from pathlib import Path

import numpy as np
import pandas as pd
import planted
import pyarrow as pa
import pytest
import tiny
import torch
from scipy import stats

import lc_ray
from lc_ray.explanation.ablating.effects import summarise_trials
from lc_ray.explanation.ablating.worker import TrialWorker

TEXTS = list(dict.fromkeys(text for text, _ in planted.reviews(60, seed=1)))


@pytest.fixture(autouse=True)
def no_image_files(request, monkeypatch):
    """Draw the figure without saving it, which takes most of a small ablation's time."""
    if "cli" not in request.fixturenames:
        monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)


def trials_in(folder):
    return pd.concat(map(pd.read_parquet, sorted(Path(folder).glob("trials/*/*.parquet"))), ignore_index=True)


def test_only_the_planted_concepts_beat_their_control(sentiment_run, cli, tmp_path):
    (tmp_path / "new.txt").write_text("\n".join(TEXTS))
    outcome = cli("ablate", sentiment_run.path, tmp_path / "new.txt", "--layer", 1, "-o", tmp_path / "out")
    assert "2 of 6 concepts beat their control" in outcome.out
    effects = pd.read_parquet(tmp_path / "out/effects.parquet")
    assert list(effects)[:7] == ["layer", "concept", "occurrences", "effect", "control", "low", "high"]
    effects = effects.set_index("concept")
    for group, words in planted.GROUPS.items():
        row = effects.loc[planted.concept_of(sentiment_run, group)]
        assert row["occurrences"] == sum(word in words for text in TEXTS for word in text.split())
        assert row["low"] <= row["effect"] <= row["high"]
        is_used = group in ("positive", "negative")
        assert row["beats_control"] == is_used
        assert (row["effect"] > 0.3 and abs(row["control"]) < 0.03) if is_used else abs(row["effect"]) < 0.03
    assert lc_ray.status(tmp_path / "out")["state"] == "complete"


def test_copies_of_a_sentence_are_no_further_evidence(sentiment_run, tmp_path):
    texts = TEXTS[:12]
    once = lc_ray.ablate(sentiment_run, texts, tmp_path / "once", layer=1)
    copies = texts * 7 + [text.upper() for text in texts]
    repeated = lc_ray.ablate(sentiment_run, copies, tmp_path / "repeated", layer=1, shard_size=12)
    assert repeated.effects == once.effects
    assert "84 sentence(s) repeat an earlier one, and are left out." in repeated.notes


def test_the_sentences_of_one_document_are_one_observation(sentiment_run, tmp_path):
    documents = [" ".join(f"{text} !" for text in TEXTS[start : start + 8]) for start in (0, 8, 16, 24)]
    found = lc_ray.ablate(sentiment_run, documents, tmp_path / "four", layer=1, split_sentences=True, shard_size=5)
    trials = trials_in(tmp_path / "four")
    assert trials["sentence_id"].max() == 31
    means = trials.groupby(["concept", trials["sentence_id"] // 8])[["effect", "control"]].mean().astype(float)
    concept = planted.concept_of(sentiment_run, "positive")
    row = found.effects.to_pandas().set_index("concept").loc[concept]
    effect, control = means.loc[concept].to_numpy().T
    assert row["sentences"] == (trials["concept"] == concept).sum() > len(effect)
    assert row["p_value"] == pytest.approx(stats.ttest_rel(effect, control).pvalue, rel=1e-2)
    assert [row["low"], row["high"]] == pytest.approx(stats.ttest_1samp(effect, 0).confidence_interval(), rel=1e-3)

    alone = lc_ray.ablate(sentiment_run, [" ".join(documents)], tmp_path / "one", layer=1, split_sentences=True)
    assert not any(alone.effects["beats_control"].to_pylist())
    assert any("occur in only one line or row" in note for note in alone.notes)


def test_a_target_class_gives_the_two_concepts_opposite_signs(sentiment_run, tmp_path):
    asked = [planted.concept_of(sentiment_run, group) for group in ("positive", "negative", "places")]
    texts = [text for text in TEXTS if len(text.split()) == 4]
    found = lc_ray.ablate(
        sentiment_run, texts, tmp_path, layer=1, concepts=asked, target="positive", measure="log-odds"
    )
    effect = dict(zip(found.effects["concept"].to_pylist(), found.effects["effect"].to_pylist(), strict=True))
    assert effect[asked[0]] > 2 and effect[asked[1]] < -2
    assert effect[asked[2]] is None
    assert any("1 concept(s) don't occur" in note for note in found.notes)


def plain_score(model, inputs, task, replaced, mean, classes):
    """Score one sentence by the model's own forward pass, with `mean` at some pieces of layer 2."""

    def replace(_, arguments):
        state = arguments[0].clone()
        state[0, replaced] = mean
        return state, *arguments[1:]

    blocks = model.transformer.h if task == "causal" else model.bert.encoder.layer
    with torch.no_grad(), blocks[2].register_forward_pre_hook(replace):
        if task == "causal":
            return -model(**inputs, labels=inputs["input_ids"]).loss.item(), None
        probabilities = model(**inputs).logits[0].softmax(-1)
    if task == "token":
        probabilities = probabilities[
            [inputs.word_ids().index(word) for word in sorted(set(inputs.word_ids()) - {None})]
        ]
    classes = probabilities.argmax(-1, keepdim=True) if classes is None else classes
    return probabilities.gather(-1, classes).mean().item(), classes


@pytest.mark.parametrize(("kind", "task"), [("bert", "sequence"), ("bert", "token"), ("gpt2", "causal")])
def test_effects_and_controls_are_those_of_a_plain_loop(random_run, discover, tmp_path, kind, task):
    run, model, tokenizer = random_run(kind, task)
    if task == "causal":
        # The loop below reads word by word, and checks that no control takes a first word that has a concept.
        plainly = {"encode": "words", "drop_first_word": False, "normalize": "none", "store_dtype": "float32"}
        run = discover(tiny.SAMPLE[:40], model=run.settings["model"], layers=[2], k=6, tagset="casing", **plainly)
    sentences = [line.split()[:6] for line in tiny.SAMPLE[100:106]]
    lc_ray.ablate(run, sentences, tmp_path / "out", layer=2, assign="nearest", device="cpu")
    trials = trials_in(tmp_path / "out").set_index(["sentence_id", "concept"])

    vectors = run.vectors(2)
    centroids = pd.DataFrame(vectors).groupby(run.concepts(2)).mean().to_numpy()
    first = int(task == "causal")
    mean = torch.tensor(vectors[run.tokens()["position"].to_numpy() >= first].mean(0))
    seen = 0
    for sentence_id, words in enumerate(sentences):
        inputs = planted.encoded(tokenizer, words)
        plain = tiny.plain_vectors(model, tokenizer, words)
        concept_of = {word: np.square(centroids - plain[word][2]).sum(1).argmin() for word in range(len(words))}
        before, classes = plain_score(model, inputs, task, [], mean, None)

        def drop(chosen, inputs=inputs, before=before, classes=classes):
            pieces = [i for i, word in enumerate(inputs.word_ids()) if word in chosen]
            return before - plain_score(model, inputs, task, pieces, mean, classes)[0]

        for concept in set(concept_of.values()):
            own = [word for word in concept_of if concept_of[word] == concept]
            trial = trials.loc[sentence_id, concept]
            assert (trial["occurrences"], trial["effect"]) == (len(own), pytest.approx(drop(own), abs=1e-4))
            if len(own) == 1:
                others = [word for word in range(first, len(words)) if word not in own]
                assert min(abs(trial["control"] - drop([word])) for word in others) < 1e-4
            seen += 1
    assert seen == len(trials)


def test_a_masked_models_loss_is_that_of_a_word_it_cannot_see(random_run, tmp_path):
    run, model, tokenizer = random_run("bert", "masked")
    lc_ray.ablate(run, [["the", "city"]], tmp_path, layer=2, assign="nearest", device="cpu")
    (effect,) = trials_in(tmp_path)["effect"]
    mean = torch.tensor(run.vectors(2).mean(0))
    piece_ids = planted.encoded(tokenizer, ["the", "city"])["input_ids"]
    rises = []
    for hidden, other in ((1, 2), (2, 1)):
        masked = piece_ids.index_fill(1, torch.tensor([hidden]), tokenizer.mask_token_id)
        labels = torch.where(masked == piece_ids, -100, piece_ids)
        before = model(masked, labels=labels).loss.item()
        is_other = (torch.arange(4) == other)[:, None]
        block = model.bert.encoder.layer[2]
        with block.register_forward_pre_hook(
            lambda _, a, is_other=is_other: (torch.where(is_other, mean, a[0]), *a[1:])
        ):
            rises.append(model(masked, labels=labels).loss.item() - before)
    assert np.abs(np.array(rises) - effect).min() < 1e-4 < abs(effect)


def test_a_concept_of_sentences_is_set_beside_other_sentences(sentiment_run, tmp_path):
    model = sentiment_run.settings["model"]
    run = lc_ray.discover(TEXTS, tmp_path / "run", model=model, unit="sentence", layers=[2], k=2, tagset="prediction")
    found = lc_ray.ablate(run, TEXTS, tmp_path / "out", assign="nearest", target="POSITIVE").effects.to_pylist()
    for row in found:
        sign = 1 if run.concept(2, row["concept"]).tags == ["prediction:POSITIVE"] else -1
        assert sign * row["effect"] > 0.3 > abs(row["control"])
    assert [row["beats_control"] for row in found] == [True, True]


@pytest.mark.slow
def test_an_interrupted_ablation_resumes_and_agrees_with_ray(sentiment_run, shared_ray, tmp_path, monkeypatch):
    work = TrialWorker.__call__
    done = []

    def stopping(worker, job, advance):
        if job.start == 20 and not done.count("stopped"):
            done.append("stopped")
            raise KeyboardInterrupt
        work(worker, job, advance)
        done.append(job.start)

    with monkeypatch.context() as patch:
        patch.setattr(TrialWorker, "__call__", stopping)
        with pytest.raises(KeyboardInterrupt):
            lc_ray.ablate(sentiment_run, TEXTS[:30], tmp_path / "local", layer=1, shard_size=10)
        local = lc_ray.ablate(sentiment_run, TEXTS[:30], tmp_path / "local", layer=1, shard_size=10)
    assert done.count(0) == done.count(10) == done.count(20) == 1
    on_ray = lc_ray.ablate(sentiment_run, TEXTS[:30], tmp_path / "ray", layer=1, shard_size=7, engine="ray", workers=1)
    pd.testing.assert_frame_equal(trials_in(tmp_path / "ray"), trials_in(tmp_path / "local"), atol=1e-5)
    assert on_ray.effects["beats_control"].equals(local.effects["beats_control"])


def test_the_statistics_are_scipys_and_chance_gives_no_discoveries():
    random = np.random.default_rng(0)
    concept = np.repeat(np.arange(200), 30)
    effect, control = random.exponential(size=(2, len(concept)))
    effect[concept < 3] += 2
    trials = pa.table({"concept": concept, "occurrences": np.ones_like(concept), "effect": effect, "control": control})
    found = summarise_trials([trials.slice(0, 1000), trials.slice(1000)], 200, None, 0.05).to_pandas()
    effect = effect.reshape(200, 30)
    control = control.reshape(200, 30)
    p_value = np.where(effect.mean(1) > control.mean(1), stats.ttest_rel(effect, control, axis=1).pvalue, 1)
    np.testing.assert_allclose(found["q_value"], stats.false_discovery_control(p_value))
    np.testing.assert_allclose(found[["low", "high"]].T, stats.ttest_1samp(effect, 0, axis=1).confidence_interval())
    assert (found["p_value"] < 0.05).sum() > 3
    assert found.query("beats_control")["concept"].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--layer", 2], "[CLS]. Replacing the vectors of words can't affect its output. Give --layer one of 1."),
        (["--layer", 1, "--concepts", 6], "concepts 0 to 5"),
        (["--layer", 1, "--concepts", "a"], "concepts' numbers"),
        (["--layer", 1, "--target", "NEUTRAL"], "NEGATIVE, POSITIVE"),
        (["--layer", 0], "has 1, 2"),
    ],
)
def test_what_cannot_be_tested_is_refused_before_any_work(sentiment_run, cli, corpus, tmp_path, flags, message):
    outcome = cli("ablate", sentiment_run.path, corpus, "-o", tmp_path / "out", *flags)
    assert outcome.code == 2 and message in outcome.err
    assert not (tmp_path / "out").exists()

"""`Run.features` and `lc-ray score`, against plain computations with the whole model and on a planted signal."""

import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import planted
import pytest
import tiny
import torch
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score

import lc_ray
from lc_ray.scoring import figures, methods

LAYER = 2
# A sentence of few pieces fits in the tiny models' window.
SHORT = [line for line in tiny.SAMPLE[100:] if len(line) < 75]
UNSEEN = SHORT[:12]
AS_SHIPPED = [(figures, "render"), (methods, "DRAWS"), (methods, "_MULTIPLES_OF_K")]
AS_SHIPPED = [(module, name, getattr(module, name)) for module, name in AS_SHIPPED]


@pytest.fixture(autouse=True)
def quickly(monkeypatch):
    """Draw no figure, and make fewer dictionaries. One test undoes this."""
    monkeypatch.setattr("lc_ray.scoring.figures.render", lambda *_: {})
    monkeypatch.setattr("lc_ray.scoring.methods.DRAWS", 1)
    monkeypatch.setattr("lc_ray.scoring.methods._MULTIPLES_OF_K", [1 / 2])


@pytest.fixture
def random_run(tmp_path_factory):
    return partial(planted.random_run, tmp_path_factory.getbasetemp())


@pytest.fixture
def sentiment_run(tmp_path_factory):
    return planted.sentiment_run(tmp_path_factory.getbasetemp())


@pytest.fixture
def unseen(tmp_path):
    path = tmp_path / "unseen.txt"
    path.write_text("\n".join(UNSEEN), "utf-8")
    return path


@pytest.fixture
def score(tmp_path):
    return lambda run, **settings: lc_ray.score(run, tmp_path / "card", **{"progress": False} | settings)


@pytest.fixture
def tested_texts(monkeypatch):
    """Collects the texts on which vectors are rebuilt for the scores."""
    from lc_ray.scoring import stages

    texts = []
    find_unseen = stages.find_unseen

    def noting(*arguments):
        found = find_unseen(*arguments)
        texts.extend(found.test["text"].to_pylist())
        return found

    monkeypatch.setattr(stages, "find_unseen", noting)
    return texts


def value(card, measure, method="concepts", column="score"):
    return card.scores.to_pandas().set_index(["measure", "method"]).loc[(measure, method), column]


def matrix(table):
    return np.stack(table["scores"].to_numpy())


def concept_means(run, layer, k=None):
    return pd.DataFrame(run.vectors(layer)).groupby(run.concepts(layer, k)).mean().to_numpy()


@pytest.mark.parametrize("k", [None, 40])
def test_a_score_is_a_standardised_cosine_and_a_word_keeps_its_highest(random_run, k):
    run, model, tokenizer = random_run("bert", "masked")
    words = ["The", "city", "fell", "on", "Monday"]
    vectors = np.stack([found[LAYER] for found in tiny.plain_vectors(model, tokenizer, words).values()])
    later = run.vectors(LAYER)[run.tokens()["position"].to_numpy() > 0]
    standardised = [(x - later.mean(0)) / later.std(0) for x in (vectors, concept_means(run, LAYER, k))]
    expected = (1 - cdist(*standardised, "cosine")).clip(0)
    np.put_along_axis(expected, np.argsort(-expected)[:, 16:], 0, axis=1)
    table = run.features([words], LAYER, k)
    assert table["word"].to_pylist() == words
    np.testing.assert_allclose(matrix(table), expected, atol=1e-4)


def test_a_words_highest_score_is_for_its_planted_concept(sentiment_run):
    table = sentiment_run.features("the film was awful", 1)
    groups = ["others", "things", "verbs", "negative"]
    assert matrix(table).argmax(1).tolist() == [planted.concept_of(sentiment_run, group) for group in groups]


def test_blank_texts_keep_their_numbers_and_a_decoders_first_word_has_zeros(random_run):
    run = random_run("gpt2", "causal")[0]
    table = run.features(["", "Hello", "The city"], LAYER)
    assert table["sentence_id"].to_pylist() == [1, 2, 2]
    assert matrix(table).any(1).tolist() == [False, False, True]
    assert run.features([], LAYER).schema == table.schema


@pytest.mark.parametrize(
    ("arguments", "message"), [((3,), "texts must be"), (("a", 9), "--layer is 9"), (("a", 2, 0), "k must be")]
)
def test_bad_arguments_to_features_are_refused(random_run, arguments, message):
    with pytest.raises(lc_ray.InputError, match=message):
        random_run("gpt2", "causal")[0].features(*arguments)


def plain_loss_recovered(model, tokenizer, texts, rebuild, opening=()):
    """Replace the input of a block of GPT-2 at the pieces of every word but the first, a text at a time."""
    totals = np.zeros(3)
    for text in texts:
        ids = torch.tensor([[*opening, *tokenizer(text)["input_ids"]]])
        first = len(opening) + len(tokenizer(text.split()[0])["input_ids"])
        places = [i for i in range(first, ids.shape[1] - 1) if ids[0, i] != tokenizer.convert_tokens_to_ids("Ġ")]
        for number, change in enumerate([lambda x: x, torch.zeros_like, rebuild]):

            def replace(_, inputs, change=change, places=places):
                inputs[0][0, places] = change(inputs[0][0, places])

            with torch.no_grad(), model.transformer.h[LAYER].register_forward_pre_hook(replace):
                logits = model(ids).logits[0]
            totals[number] += torch.nn.functional.cross_entropy(logits[places], ids[0, 1:][places], reduction="sum")
    unchanged, zeroed, rebuilt = totals
    return (zeroed - rebuilt) / (zeroed - unchanged)


@pytest.fixture(scope="module")
def trained_decoder(tmp_path_factory):
    """A tiny GPT-2 that has learned enough for its layers to matter, its tokenizer, and its folder."""
    model, tokenizer = planted.with_head("gpt2", "causal")
    ids = torch.tensor(tokenizer(" ".join(SHORT[:40]))["input_ids"])
    rows = ids[: len(ids) // 32 * 32].view(-1, 32)
    optimiser = torch.optim.Adam(model.parameters(), 1e-2)
    for _ in range(15):
        optimiser.zero_grad()
        model(rows, labels=rows).loss.backward()
        optimiser.step()
    return model, tokenizer, planted.saved((model, tokenizer), tmp_path_factory.mktemp("decoder"))


@pytest.fixture
def decoder_run(trained_decoder, discover):
    settings = {"layers": [LAYER], "k": 12, "tagset": "casing", "store_dtype": "float32", "pooling": "last"}
    return lambda corpus=tiny.SAMPLE[:50], **more: discover(corpus, model=trained_decoder[2], **settings | more)


@pytest.mark.parametrize("normalize", ["none", "standardize", "l2"])
def test_loss_recovered_is_that_of_a_plain_loop(normalize, trained_decoder, decoder_run, score, unseen, tested_texts):
    run = decoder_run(normalize=normalize)
    clustered = run.vectors(LAYER)
    into_space = {
        "none": lambda x: x,
        "standardize": lambda x: x / clustered.std(0),
        "l2": lambda x: x / np.linalg.norm(x, axis=1, keepdims=True),
    }[normalize]
    centroids = pd.DataFrame(into_space(clustered)).groupby(run.concepts(LAYER)).mean()
    means = torch.tensor(concept_means(run, LAYER))
    card = score(run, text=unseen)
    expected = plain_loss_recovered(
        *trained_decoder[:2], tested_texts, lambda x: means[cdist(into_space(x.numpy()), centroids).argmin(1)]
    )
    assert value(card, "loss recovered") == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("has_opening", [False, True])
def test_an_autoencoder_rebuilds_as_its_library_does(
    has_opening, trained_decoder, decoder_run, score, unseen, tested_texts, tmp_path
):
    sae_lens = pytest.importorskip("sae_lens")
    shutil.unpack_archive(Path(__file__).parents[1] / "stored/autoencoders.zip", tmp_path / "saes")
    sae = sae_lens.SAE.load_from_disk(tmp_path / "saes/topk")
    sae.cfg.metadata.prepend_bos = has_opening
    sae.save_model(tmp_path / "sae")
    model, tokenizer, _ = trained_decoder
    labelled = planted.write_csv(tmp_path / "a.csv", [(text, " the " in text) for text in SHORT[20:80]])
    card = score(decoder_run(), text=unseen, sae=tmp_path / "sae", detection=labelled)
    opening = [tokenizer.bos_token_id] * has_opening
    expected = plain_loss_recovered(model, tokenizer, tested_texts, sae, opening)
    assert value(card, "loss recovered", "autoencoder") == pytest.approx(expected, abs=1e-4)
    assert value(card, "loss recovered", "autoencoder", "lead") == pytest.approx(
        value(card, "loss recovered") - expected, abs=1e-4
    )
    assert "autoencoder" in card.tasks["method"].to_pylist()


def test_variance_explained_is_that_of_the_plain_vectors(random_run, score, unseen, tested_texts):
    run, model, tokenizer = random_run("bert", "sequence")
    card = score(run, text=unseen, layer=LAYER)
    sentences = run.features(tested_texts, LAYER).to_pandas().groupby("sentence_id")["word"].agg(list)
    x = np.stack(
        [found[LAYER] for words in sentences for found in tiny.plain_vectors(model, tokenizer, words).values()]
    )
    errors = cdist(x, concept_means(run, LAYER), "sqeuclidean").min(1)
    assert value(card, "variance explained") == pytest.approx(1 - errors.sum() / (x.var(0).sum() * len(x)), abs=1e-4)
    assert "no head that predicts words" in card.summary["left_out"]["loss recovered"]


def test_a_masked_models_loss_is_that_of_its_hidden_words(random_run, score, unseen, tested_texts, monkeypatch):
    monkeypatch.setattr("lc_ray.scoring.rebuilding._ROUNDING", -np.inf)  # A random model's loss may fall with zeros.
    run, model, tokenizer = random_run("bert", "masked")
    masked_rows = []

    def note(module, inputs):
        if isinstance(module, torch.nn.Embedding) and module.num_embeddings == len(tokenizer):
            masked_rows.extend(row.clone() for row in inputs[0] if tokenizer.mask_token_id in row)

    with torch.nn.modules.module.register_module_forward_pre_hook(note):
        card = score(run, text=unseen, layer=LAYER)
    means = torch.tensor(concept_means(run, LAYER))
    totals = np.zeros(3)
    for text in tested_texts:
        ids = torch.tensor(tokenizer(text)["input_ids"])
        of_length = [row for row in masked_rows if len(row) == len(ids)]
        shown = next(row for row in of_length if ((row == ids) | (row == tokenizer.mask_token_id)).all())
        places = [i for i in range(1, len(ids) - 1) if shown[i] == ids[i]]
        for number, change in enumerate([lambda x: x, torch.zeros_like, lambda x: means[cdist(x, means).argmin(1)]]):

            def replace(_, inputs, change=change, places=places):
                inputs[0][0, places] = change(inputs[0][0, places])

            with torch.no_grad(), model.bert.encoder.layer[LAYER].register_forward_pre_hook(replace):
                logits = model(shown[None]).logits[0]
            totals[number] += torch.nn.functional.cross_entropy(
                logits[shown != ids], ids[shown != ids], reduction="sum"
            )
    unchanged, zeroed, rebuilt = totals
    assert value(card, "loss recovered") == pytest.approx((zeroed - rebuilt) / (zeroed - unchanged), rel=1e-3)


def test_a_masked_models_last_layer_has_no_loss_to_recover(random_run, score, unseen):
    card = score(random_run("bert", "masked")[0], text=unseen)
    assert "Give a lower --layer" in card.summary["left_out"]["loss recovered"]


def test_detection_is_that_of_the_features_and_of_a_plain_difference_of_means(random_run, score, tmp_path):
    run, model, tokenizer = random_run("bert", "sequence")
    table = pd.DataFrame({"text": SHORT[:90], "split": ["train", "train", "test"] * 30})
    table["label"] = table.text.str.contains(" the ")
    table.to_csv(tmp_path / "a.csv", index=False)
    card = score(run, detection=tmp_path / "a.csv", layer=LAYER, k=20)
    is_test = (table.split == "test").to_numpy()
    truth = table.label.to_numpy()

    words = run.features(table.text, LAYER, 20)
    text_of_word = words["sentence_id"].to_numpy()
    highest = pd.DataFrame(matrix(words)).groupby(text_of_word).max().to_numpy()
    best = np.argmax([roc_auc_score(truth[~is_test], column[~is_test]) for column in highest.T])
    assert card.tasks["features"][0].as_py() == [best]
    assert value(card, "detection") == pytest.approx(roc_auc_score(truth[is_test], highest[is_test, best]))

    sentences = words.to_pandas().groupby("sentence_id")["word"].agg(list)
    x = np.stack([found[LAYER] for own in sentences for found in tiny.plain_vectors(model, tokenizer, own).values()])
    direction = x[(truth & ~is_test)[text_of_word]].mean(0) - x[(~truth & ~is_test)[text_of_word]].mean(0)
    products = pd.Series(x @ direction).groupby(text_of_word).max().to_numpy()
    expected = roc_auc_score(truth[is_test], products[is_test])
    assert value(card, "detection", "difference of means") == pytest.approx(expected)


def test_planted_concepts_win_and_the_page_keeps_labels_as_text(sentiment_run, cli, tmp_path, monkeypatch):
    for original in AS_SHIPPED:
        monkeypatch.setattr(*original)
    names = {"POSITIVE": "<script>good</script>", "NEGATIVE": "=bad()"}
    table = planted.write_csv(tmp_path / "a.csv", [(text, names[label]) for text, label in planted.reviews(150, 7)])
    out = tmp_path / "card"
    summary = cli(
        "score", sentiment_run.path, "--layer", 1, "--detection", table, "--probing", table, "-o", out, "--json"
    ).json
    scores = pd.DataFrame(summary["scores"]).set_index(["measure", "method"])
    assert scores.loc[("detection", "concepts"), "score"] == 1
    assert scores.loc[("probing with 1", "concepts"), "score"] == 1
    assert scores.loc[("variance explained", "random occurrences"), "lead_low"] > 0
    assert scores.loc[("probing with 1", "random directions"), "lead_low"] > 0
    assert any("test text(s) are in the run" in note for note in summary["notes"])
    assert summary["suggested_k"] <= len(planted.GROUPS)
    chosen = pd.read_parquet(out / "tasks.parquet").query("measure == 'detection' and method == 'concepts'")
    assert [list(features) for features in chosen.features] == [
        [planted.concept_of(sentiment_run, group)] for group in ("positive", "negative")
    ]
    page = (out / "report.html").read_text("utf-8")
    assert "&lt;script&gt;good" in page
    assert "<script>" not in page
    assert page.count("<img") == 2
    assert ",'=bad()," in (out / "tasks.csv").read_text("utf-8")


def test_with_no_flag_the_text_is_what_the_runs_sample_left_out(decoder_run, cli, tmp_path, tested_texts):
    run = decoder_run(SHORT[:40], sample=20)
    outcome = cli("score", run.path, "-o", tmp_path / "card")
    assert outcome.code == 0
    assert len(tested_texts) == 14
    assert set(tested_texts) <= set(SHORT[:40]) - set(run.sentences()["text"].to_pylist())
    for words in ("Loss recovered", "Suggested K", "Left out: detection. It needs labelled texts. Give --detection"):
        assert words in outcome.out


def test_a_run_of_its_whole_corpus_is_clustered_again_without_the_test_texts(decoder_run, score, tested_texts):
    run = decoder_run(keep_all=True)
    # With a concept for each vector, any clustered text would be rebuilt perfectly.
    card = score(run, k=len(np.unique(run.vectors(LAYER), axis=0)) - 20)
    assert set(tested_texts) <= set(run.sentences()["text"].to_pylist())
    assert value(card, "variance explained") < 0.95
    assert "10 sentences are set aside" in " ".join(card.summary["notes"])


def test_the_runs_own_sentences_are_left_out_of_a_given_text(decoder_run, score, tmp_path, tested_texts):
    run = decoder_run()
    path = tmp_path / "mixed.txt"
    path.write_text("\n".join([*UNSEEN, *(line.upper() for line in tiny.SAMPLE[:20])]), "utf-8")
    card = score(run, text=path)
    assert set(tested_texts) <= set(UNSEEN)
    assert f"20 sentence(s) of {path} are in the run, and are left out." in card.summary["notes"]
    path.write_text("\n".join(tiny.SAMPLE[:20]), "utf-8")
    with pytest.raises(lc_ray.InputError, match=r"0 different sentence\(s\) that the run lacks"):
        score(run, text=path)


def test_a_run_of_sentences_by_kmeans_says_what_it_lacks(decoder_run, score, unseen):
    card = score(decoder_run(unit="sentence", method="kmeans"), text=unseen)
    assert set(card.scores["measure"].to_pylist()) == {"variance explained"}
    assert {"loss recovered", "suggested K"} <= set(card.summary["left_out"])
    assert card.summary["suggested_k"] is None


def test_a_run_too_small_for_any_measure_is_refused_before_anything_is_written(discover, score, tmp_path):
    with pytest.raises(lc_ray.InputError, match="nothing can be measured"):
        score(discover(tiny.SAMPLE[:10], layers=[1], k=3, tagset="casing"))
    assert not (tmp_path / "card").exists()


@pytest.mark.slow
def test_ray_gives_the_same_scores(shared_ray, decoder_run, score, unseen, monkeypatch):
    monkeypatch.setattr(methods, "_MULTIPLES_OF_K", [])
    run = decoder_run()
    cards = [score(run, text=unseen, engine=engine, workers=1) for engine in ("local", "ray")]
    assert len(cards[0].scores) == 8
    pd.testing.assert_frame_equal(*(card.scores.to_pandas() for card in cards), atol=1e-3)

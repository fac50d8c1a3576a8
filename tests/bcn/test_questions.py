"""`bcn search` and `bcn diff` with the real classifier, on every kind of BCN, against what `bcn export` gives."""

import pandas as pd
import pytest
import spelled
import tiny
from scipy.special import logit

import lc_ray

LINES = list(dict.fromkeys(line for line in tiny.SAMPLE[500:580] if len(line.split()) < 50))
LABELS = {0: "SEM:a:x", 1: "SEM:a:y", 2: "SEM:a:y:deep;POS:b", 3: "sem:A:x", 4: "POS:b"}


@pytest.fixture
def corpus(tmp_path):
    rows = [{"text": line, "side": "ab"[number % 2]} for number, line in enumerate(LINES)]
    return spelled.write_rows(tmp_path / "rows.jsonl", rows)


def places_in(hits):
    return {(word["sentence_id"], word["position"], word["length"]) for hit in hits for word in hit["words"]}


def places_of(instances):
    lengths = instances.get("length", [1] * len(instances))
    return set(zip(instances["sentence_id"], instances["position"], lengths, strict=True))


@pytest.mark.parametrize("origin", [pytest.param("run", marks=pytest.mark.slow), "pack"])
def test_search_diff_and_export_agree_on_a_label(own_run, corpus, tmp_path, origin):
    spelled.give_labels(own_run, LABELS)
    if origin == "pack":
        lc_ray.pack_concepts(own_run, tmp_path / "p.lcpack")
    bcn = tmp_path / "bcn"
    lc_ray.build_bcn(own_run if origin == "run" else tmp_path / "p.lcpack", corpus, bcn, threshold=0.8, progress=False)
    lc_ray.export_bcn(bcn, tmp_path / "data", label="SEM:a", progress=False)
    exported = pd.read_parquet(tmp_path / "data/data")
    assert exported["concept"].isna().any()
    assert places_in(lc_ray.search_bcn(bcn, label="SEM:a", top=100, progress=False)["hits"]) == places_of(exported)

    lc_ray.diff_bcn(bcn, tmp_path / "out", by="side", progress=False)
    words = pd.read_parquet(bcn / "sentences")["words"].map(len)
    odds = logit(exported["side"].value_counts().sort_index() / [words[::2].sum(), words[1::2].sum()])
    found = pd.read_parquet(tmp_path / "out/label_differences.parquet").set_index(["label", "group"])
    assert found["log_odds"]["SEM:a", "a"] == pytest.approx(odds["a"] - odds["b"])


@pytest.mark.slow
@pytest.mark.parametrize("unit", ["word", "phrase", "sentence"])
def test_one_of_several_layers_is_asked_in_any_unit(discover, corpus, tmp_path, unit):
    run = discover(tiny.SAMPLE[:300], layers=[1, 2], k=4, tagset="casing" if unit == "word" else [], unit=unit)
    lc_ray.train_classifier(run, layers="all", progress=False)
    bcn = tmp_path / "bcn"
    lc_ray.build_bcn(run, corpus, bcn, layers="all", threshold=0.4, progress=False)
    with pytest.raises(lc_ray.InputError, match="Say with --layer"):
        lc_ray.search_bcn(bcn, concept=0)
    instances = pd.read_parquet(bcn / "instances").query("layer == 1")
    concept = int(instances["concept"].mode()[0])
    own = instances[instances["concept"] == concept]
    assert places_in(lc_ray.search_bcn(bcn, concept=concept, layer=1, top=100)["hits"]) == places_of(own)
    hits = lc_ray.search_bcn(bcn, like=LINES[5], layer=1, top=100)["hits"]
    assert LINES[5] in [hit["text"] for hit in hits if hit["score"] == 1]

    lc_ray.diff_bcn(bcn, tmp_path / "out", by="side", layer=1)
    words = pd.read_parquet(bcn / "sentences")["words"].map(lambda words: 1 if unit == "sentence" else len(words))
    odds = [logit((own["sentence_id"] % 2 == side).sum() / words[side::2].sum()) for side in (0, 1)]
    found = pd.read_parquet(tmp_path / "out/differences.parquet").set_index(["concept", "group"])
    assert found["log_odds"][concept, "a"] == pytest.approx(odds[0] - odds[1])

"""Concepts across layers and across models."""

import copy
import csv
import re
from collections import Counter
from xml.etree import ElementTree

import numpy as np
import pyarrow.compute as pc
import pytest
import tiny
import torch
import transformers as hf
from sklearn.metrics import jaccard_score

import lc_ray
from lc_ray import InputError, MissingPartError
from lc_ray.align.overlap import flow
from lc_ray.comparison import figures
from lc_ray.comparison.differences import largest_differences

GROUPS = [["the", "a"], ["of", "in"], ["said", "city"], ["to", "on"]]
TEXT = [[word] * 12 for group in GROUPS for word in group]
OPTIONS = {"keep_all": True, "layers": [0], "k": 4, "tagset": ["casing"]}


def planted(bert, groups):
    """A model whose layer 0 puts these groups of words together."""
    model, random = copy.deepcopy(bert[0]), torch.Generator().manual_seed(0)
    for group in groups:
        centre = 5 * torch.randn(32, generator=random)
        model.embeddings.word_embeddings.weight.data[bert[1].convert_tokens_to_ids(group)] = centre
    return {"model": model, "tokenizer": bert[1]}


def read(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_three_fates():
    table = flow(np.array([0, 0, 0, 1, 1, 2, 2, 3, 3]), np.array([0, 0, 1, 2, 3, 4, 4, 4, 4]))
    assert table["fate"].to_pylist() == ["kept", "kept", "split", "split", "merged", "merged"]
    assert table["share"].to_pylist() == [2 / 3, 1 / 3, 0.5, 0.5, 1, 1]


def test_a_runs_flow_matches_a_naive_count(news_run):
    found = {(row["concept"], row["next_concept"]): row["count"] for row in news_run.flow(1).to_pylist()}
    assert found == Counter(zip(news_run.concepts(1).tolist(), news_run.concepts(2).tolist(), strict=True))
    with pytest.raises(MissingPartError, match="last"):
        news_run.flow(3)


def test_planted_concepts_are_shared_or_particular(discover, bert, tmp_path, request):
    base = discover(TEXT, tmp_path / "base", **planted(bert, GROUPS), **OPTIONS)
    regrouped = [*GROUPS[:2], ["said", "to"], ["city", "on"]]
    tuned = discover(TEXT, tmp_path / "tuned", **planted(bert, regrouped), stability=2, **OPTIONS)
    found = lc_ray.compare([base, tuned.path], tmp_path / "both", progress=False)
    matches = found.tables["matches"].to_pylist()
    assert [row["verdict"] for row in matches] == ["shared", "shared", "particular", "particular"] * 2
    assert [row["overlap"] for row in matches[:4]] == [1, 1, 0.3333, 0.3333]
    for row in found.tables["matching"].to_pylist():
        assert (row["shared"], row["particular"]) == (2, 2)
        assert (row["shared_against_itself"], row["particular_against_itself"]) == (4, 0)
    page = request.getfixturevalue("visit")((tmp_path / "both/report.html").as_uri())
    assert page.locator("dt").all_inner_texts() == ["Overlap", "Shared", "Particular", "Unstable", "Baseline", "Tags"]
    for heading, groups in (("Shared", GROUPS[:2]), ("to base", GROUPS[2:]), ("to tuned", regrouped[2:])):
        names = page.locator(f"h4:has-text('{heading}') + div td:first-child b > bdi").all_inner_texts()
        assert sorted(map(sorted, groups)) == sorted(sorted(name.split(", ")) for name in names)


def test_layers_are_paired_by_their_share_of_the_depth(discover, tmp_path, cli, monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    runs = {}
    for depth, layers in ((2, [0, 1, 2]), (6, [0, 2, 3, 6])):
        monkeypatch.setitem(tiny.SIZES, "num_hidden_layers", depth)
        model, tokenizer = tiny.build("bert")
        options = OPTIONS | {"layers": layers, "tagset": ["ngram", "prefix"], "k": 3 + depth}
        runs[depth] = discover(TEXT, tmp_path / f"d{depth}", model=model, tokenizer=tokenizer, **options)
    found = lc_ray.compare([runs[6], runs[2]], tmp_path / "both", stability=1, progress=False)
    pairs = [(row["run"], row["layer"], row["other_layer"]) for row in found.tables["matching"].to_pylist()]
    assert pairs == [("d2", 0, 0), ("d2", 1, 3), ("d2", 2, 6), ("d6", 0, 0), ("d6", 3, 1), ("d6", 6, 2)]
    assert any("layer(s) 2 of d6 have no partner" in note for note in found.notes)
    ours, theirs = runs[2].concepts(1), runs[6].concepts(3)
    for row in found.tables["matches"].filter((pc.field("run") == "d2") & (pc.field("layer") == 1)).to_pylist():
        best = max(jaccard_score(ours == row["concept"], theirs == other) for other in set(theirs))
        assert row["overlap"] == round(best, 4)

    printed = " ".join(
        cli("compare", runs[6].path, runs[2].path, "-o", tmp_path / "both", "--stability", 1).out.split()
    )
    aligned = [str(sum(map(bool, runs[6].summary(layer)["tags"].to_pylist()))) for layer in runs[6].layers]
    assert re.search("ngram d6 " + " ".join(rf"{count}\*? \(\d+\)" for count in aligned), printed)
    assert "No concept in any layer aligns with prefix." in printed


def test_a_fall_in_one_layer_is_neither_hidden_nor_drawn_to_another_scale():
    counts = {"base": [50, 36], "tuned": [45, 7]}
    rows = [
        {"run": run, "other_run": "x", "layer": 6 * i, "tagset": "pos", "aligned": count, "shared": count}
        | dict.fromkeys(["chance", "particular", "shared_against_itself", "particular_against_itself"], 2)
        | {"concepts": 60, "chance_low": 0, "chance_high": 4, "p_value": 0.01}
        for run, own in counts.items()
        for i, count in enumerate(own)
    ]
    first, _ = largest_differences(rows, [("base", 0, "tuned", 0), ("base", 6, "tuned", 6)])
    assert first == "36 concepts align with pos in base at layer 6, and 7 in tuned at layer 6. Chance gives 2 and 2."
    assert {axes.get_ylim() for axes in figures._matching(rows).axes} == {(0, 52.5)}
    (axes,) = figures._alignment(rows).axes
    assert [list(line.get_ydata()) for line in axes.lines if line.get_linestyle() == "-"] == [[50, 36], [45, 7]]


def test_a_random_lexicon_stays_inside_its_chance_band(discover, bert, tmp_path):
    words = [word for word in bert[1].get_vocab() if word.isalpha() and word.islower()]
    words = sorted(words)[:96]
    groups = [words[first : first + 4] for first in range(0, len(words), 4)]
    dealt = {"real": words, "random": np.random.default_rng(0).permutation(words).tolist()}
    for name, order in dealt.items():
        (tmp_path / f"{name}.tsv").write_text(
            "\n".join("\t".join(row) for row in (["a", *order[:64]], ["b", *order[64:]]))
        )
    options = {"keep_all": True, "layers": [0, 1], "k": len(groups)}
    tagsets = [f"{name}={tmp_path / name}.tsv" for name in dealt]
    run = discover([[word] * 3 for word in words], tagset=tagsets, **planted(bert, groups), **options)
    rows = lc_ray.compare(run, tmp_path / "out", progress=False).tables["alignment"].to_pylist()

    real, random = figures._alignment([row for row in rows if row["tagset"] in dealt]).axes
    assert real.get_ylim() == random.get_ylim()
    for axes, is_by_chance in ((real, False), (random, True)):
        (band,) = axes.collections
        _, counts, *filled = axes.lines
        assert counts.get_ydata()[0] > 0
        at_first_layer = [y for x, y in band.get_paths()[0].vertices if x == 0]
        assert (min(at_first_layer) <= counts.get_ydata()[0] <= max(at_first_layer)) == is_by_chance
        assert (not filled) == is_by_chance
    assert real.lines[1].get_ydata()[0] == len(groups)


def test_every_shared_concept_is_listed_with_its_match_and_both_their_tags(discover, tmp_path, monkeypatch, visit):
    monkeypatch.setattr(figures, "render", lambda *_: {})
    options = {"layers": [0], "stability": 1, "tagset": ["casing", "suffix"]}
    ours, theirs = (discover(tiny.SAMPLE[:100], tmp_path / f"k{k}", k=k, **options) for k in (100, 110))
    lc_ray.compare([ours, theirs], tmp_path / "out", progress=False)
    expected = {}
    for concept in range(100):
        members = set(np.flatnonzero(ours.concepts(0) == concept))
        for match in set(theirs.concepts(0)[list(members)].tolist()):
            others = set(np.flatnonzero(theirs.concepts(0) == match))
            if len(members & others) > len(members | others) / 2:
                expected[concept] = match
    assert len(expected) > 50

    page = visit((tmp_path / "out/report.html").as_uri())
    cells = page.locator("h4:text-is('Shared') + .matches, h4:text-is('Shared') + .matches + details").locator(
        ".concept"
    )
    shown = cells.evaluate_all(
        """(cards) => cards.map((card) => [
            Number(card.querySelector("b small").textContent.match(/\\d+/)),
            [...card.querySelectorAll(".tags bdi")].map((tag) => tag.textContent),
        ])"""
    )
    assert expected.items() <= {(own, match) for (own, _), (match, _) in zip(shown[::2], shown[1::2], strict=True)}
    assert any(tags for _, tags in shown)
    for run, cards in ((ours, shown[::2]), (theirs, shown[1::2])):
        for concept, tags in cards:
            assert tags == (run.concept(0, concept).tags or run.concept(0, concept).unions)
    for row in read(tmp_path / "out/matches.csv")[:100]:
        match = theirs.concept(0, int(row["match"]))
        assert row["match_tags"] == " | ".join(match.tags or match.unions)


def test_an_unstable_concept_is_never_particular(discover, corpus, news_run, tmp_path):
    model, tokenizer = tiny.build("gpt2")
    other = discover(corpus, model=model, tokenizer=tokenizer, layers=[3], k=150, stability=2, drop_first_word=False)
    matches = lc_ray.compare([other, news_run], tmp_path / "both", stability=2, progress=False).tables["matches"]
    ours, theirs = ([set(np.flatnonzero(run.concepts(3) == c)) for c in range(150)] for run in (other, news_run))
    for row, members in zip(matches.to_pylist()[:150], ours, strict=True):
        best = max(len(members & each) / len(members | each) for each in theirs)
        expected = "shared" if best >= 0.5 else "particular" if row["stability"] >= 0.75 else "unstable"
        assert (row["verdict"], row["overlap"]) == (expected, round(best, 4))
    assert {"particular", "unstable"} <= set(matches["verdict"].to_pylist())


def test_figures_and_tables_of_runs_that_cannot_be_matched(cli, discover, news_run, tmp_path):
    odd = discover([["=1+1", "b"]] * 3, tmp_path / "$x_{ <a>", **OPTIONS | {"k": 2})
    summary = cli("compare", news_run.path, odd.path, "-o", tmp_path / "out", "--json").json
    assert "differ in k" in summary["notes"][1]
    assert summary["matching"] == [] and any("same occurrences" in note for note in summary["notes"])
    assert (tmp_path / "out" / "alignment.png").read_bytes().startswith(b"\x89PNG")
    assert "$x_{ <a>" in "".join(ElementTree.parse(tmp_path / "out" / "alignment.svg").getroot().itertext())
    assert "$x_{ &lt;a&gt;" in (tmp_path / "out" / "report.html").read_text("utf-8")
    assert "'=1+1" in [row["name"] for row in read(tmp_path / "out" / "unexplained.csv")]
    aligned = news_run.alignment().to_pylist()
    for row in read(tmp_path / "out" / "alignment.csv")[:-1]:
        own = {p["concept"] for p in aligned if (p["layer"], p["tagset"]) == (int(row["layer"]), row["tagset"])}
        assert int(row["aligned"]) == len(own)
    assert cli("compare", odd.path, "-o", tmp_path / "out").code == 0 and not (tmp_path / "out" / "flow.csv").exists()
    assert cli("compare", odd.path, "-o", odd.path).code == cli("compare", "-o", tmp_path / "new").code == 2


@pytest.mark.parametrize("task", [None, "SEQ_CLS"])
def test_a_peft_adapter_gives_the_adapted_models_vectors(discover, bert, model_dir, tmp_path, task):
    peft = pytest.importorskip("peft")
    kind = hf.AutoModelForSequenceClassification if task else hf.AutoModel
    base = kind.from_pretrained(model_dir, num_labels=5)
    adapted = peft.get_peft_model(base, peft.LoraConfig(task_type=task, init_lora_weights=False)).eval()
    adapted.save_pretrained(tmp_path / "adapter")
    run = discover(TEXT, model=tmp_path / "adapter", **OPTIONS | {"layers": [3], "store_dtype": "float32"})
    expected = tiny.expected_vectors(run, adapted.get_base_model().base_model, bert[1])[3]
    np.testing.assert_allclose(run.vectors(3), expected, atol=1e-4)
    assert np.abs(expected - tiny.expected_vectors(run, *bert)[3]).max() > 0.01

    loaded = {"model": adapted, "tokenizer": bert[1]}
    np.testing.assert_allclose(discover(TEXT, **loaded).vectors(3), expected, atol=1e-4)
    with adapted.disable_adapter():
        np.testing.assert_allclose(discover(TEXT, **loaded).vectors(3), tiny.expected_vectors(run, *bert)[3], atol=1e-4)

    config = tmp_path / "adapter" / "adapter_config.json"
    config.write_text(config.read_text().replace('"query"', '"key"'))
    with pytest.raises(InputError, match="doesn't fit"):
        discover(TEXT, model=tmp_path / "adapter")


def test_the_totals_count_only_the_tag_sets_that_all_runs_have(discover, tmp_path, cli, monkeypatch):
    monkeypatch.setattr(figures, "render", lambda *_: {})
    options = {"layers": [0], "k": 100, "stability": 1}
    narrow = discover(tiny.SAMPLE[:100], tmp_path / "narrow", tagset=["casing", "suffix"], **options)
    broad = discover(tiny.SAMPLE[:100], tmp_path / "broad", tagset=["casing", "suffix", "ngram"], **options)
    alone = lc_ray.status(narrow)["layers"][0]
    assert lc_ray.status(broad)["layers"][0]["aligned"] > alone["aligned"]
    printed = " ".join(cli("compare", narrow.path, broad.path, "-o", tmp_path / "out").out.split())
    for row in read(tmp_path / "out/totals.csv"):
        for name in ("aligned", "chance", "p_value", "by_union", "unexplained"):
            assert float(row[name]) == alone[name]
    assert Counter(row["run"] for row in read(tmp_path / "out/unexplained.csv"))["broad"] == alone["unexplained"]
    assert f"({alone['chance']:.0f})" in printed
    assert "broad has ngram, which another run lacks" in printed

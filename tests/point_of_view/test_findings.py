"""What the study's report tells its reader."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import tiny

import lc_ray
from lc_ray.point_of_view import figures, findings, fitting


def scored(probe, target, score, control):
    return {"layer": 1, "split": "test", "probe": probe, "target": target, "score": score, "control": control}


def test_a_negative_score_is_drawn_below_zero():
    (axes,) = figures._scores([scored("bow", "pc1", -0.52, -0.1), scored("bow", "pc2", -40, 0)]).axes
    assert [bar.get_height() for bar in axes.patches] == [-0.52, figures.LOWEST_SCORE]
    assert axes.get_ylim()[0] < figures.LOWEST_SCORE and list(axes.lines[0].get_xdata()) == [pytest.approx(1)]


@pytest.mark.parametrize(("best_k", "is_the_largest"), [(4, True), (3, False)])
def test_a_best_k_at_the_end_of_the_search_is_said_to_be_so(best_k, is_the_largest):
    silhouettes = {"2": 0.1, "3": 0.2, "4": 0.2} | {str(best_k): 0.3}
    facts = SimpleNamespace(best_k=best_k, silhouettes=silhouettes)
    assert ("largest k that was tried" in findings.about_clusters(facts, 4)) == is_the_largest
    assert ("largest that was tried" in "".join(figures._silhouettes({6: (None, facts)}, 4).notes)) == is_the_largest


def test_a_score_counts_by_how_far_it_is_above_its_control():
    scores = [scored("bow", "k2", 0.9, 0.89), scored("pos", "k2", 0.8, 0.5), scored("pos", "pc1", -0.1, -3)]
    best, neither = findings.about_probes(scores, tested=500)
    assert "parts of speech together with the target’s position, which does so well" in best
    assert neither.startswith("No probe predicts the first component")


@pytest.mark.parametrize(
    ("pos", "position", "bow", "expected"),
    [
        (0.74, 0.72, 0.1, ["is the target’s position, which does so well", "adds nothing clear"]),
        (0.80, 0.60, 0.1, ["is the target’s position", "adds 0.20 to that"]),
        (0.90, 0.10, 0.1, ["is the other words’ parts of speech", "against 0.10 from the target’s position alone"]),
        (0.70, 0.70, 0.68, ["too close to rank", "position (0.70", "other words (0.68"]),
    ],
)
def test_a_probe_is_credited_with_what_it_adds_and_ties_are_named(pos, position, bow, expected):
    scores = [scored(probe, "pc1", score, 0) for probe, score in {"pos": pos, "position": position, "bow": bow}.items()]
    (finding,) = findings.about_probes(scores, tested=500)
    for part in expected:
        assert part in finding


def test_copies_of_a_sentence_give_no_further_instances(model_dir, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "quick_budget", lambda _: fitting.Budget(16, 64, 1e-2, 5, None))
    monkeypatch.setattr(figures, "render", lambda *_: {})
    options = {"model": model_dir, "mask": "word:the", "layers": [1], "max_k": 2, "probes": ["bow"], "progress": False}
    once = lc_ray.pov(tiny.SAMPLE[:80], tmp_path / "once", **options)
    repeated = lc_ray.pov(tiny.SAMPLE[:80] * 8, tmp_path / "repeated", **options)
    assert repeated.instances() == once.instances()
    assert repeated.findings(1) == once.findings(1)
    assert any(f"{7 * len(once.instances())} target(s) stand in a copy" in note for note in repeated.notes)


def test_a_small_study_of_two_targets_is_warned_of_and_says_whether_they_part(model_dir, tmp_path, monkeypatch, visit):
    monkeypatch.setattr(fitting, "quick_budget", lambda _: fitting.Budget(16, 64, 1e-2, 5, None))
    monkeypatch.setattr(figures, "render", lambda *_: {})
    options = {"layers": [0], "max_k": 2, "probes": ["position"], "unmasked": True, "progress": False}
    study = lc_ray.pov(tiny.SAMPLE[:120], tmp_path, model=model_dir, mask=["word:the", "word:in"], **options)
    instances = study.instances().to_pandas()
    table = pd.crosstab(study.features(0)["k2"].to_numpy(), instances["mask"])[["word:the", "word:in"]]
    page = visit((tmp_path / "report.html").as_uri())
    assert f"only {sum(instances['split'] == 'test')} instances" in page.locator(".note").last.inner_text()
    panel = page.locator("details", has_text="2 clusters: purity")
    assert f"purity {table.max(axis=1).sum() / len(instances):.0%}" in panel.inner_text()
    assert np.array(panel.locator("td").all_inner_texts(), int).reshape(2, 3)[:, 1:].tolist() == table.values.tolist()
    assert "separate the targets" in page.locator(".findings").inner_text()
    quoted = [text for text in page.locator(".groups li").all_text_contents() if "…" not in text]
    assert quoted and set(quoted) <= set(tiny.SAMPLE)

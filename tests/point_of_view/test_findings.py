"""What the study's report tells its reader."""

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


def test_a_score_counts_by_how_far_it_is_above_its_control():
    scores = [scored("bow", "k2", 0.9, 0.89), scored("pos", "k2", 0.8, 0.5), scored("pos", "pc1", -0.1, -3)]
    best, neither = findings.about_probes(scores, tested=500)
    assert "parts of speech, which does so well" in best and neither.startswith("No probe predicts the first component")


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

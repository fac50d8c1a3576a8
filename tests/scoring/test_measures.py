"""The measures and their intervals, against scikit-learn, SciPy and planted signals."""

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lc_ray.scoring.card import DETECTION, LOSS, Card
from lc_ray.scoring.intervals import of_ratio, of_tasks, rows_of, weighted_areas
from lc_ray.scoring.measures import Answers, areas_under_curve, cross_validated, detect, probe, score_of
from lc_ray.scoring.tasks import MOST_NEGATIVES, make_task
from lc_ray.scoring.wording import findings, overview

ROWS = np.arange(240)
HAS_LABEL = ROWS % 4 == 0
IS_TEST = ROWS >= 160
TASK = make_task("planted", HAS_LABEL, ~HAS_LABEL, IS_TEST)


def noise(columns, seed=0):
    return np.random.default_rng(seed).normal(size=(len(ROWS), columns)).astype(np.float32)


def test_auroc_is_scikit_learns_with_ties_and_in_blocks(monkeypatch):
    monkeypatch.setattr("lc_ray.scoring.measures._RANKED_AT_ONCE", 3 * len(ROWS))
    values = noise(7).round().clip(0)
    expected = [roc_auc_score(HAS_LABEL, column) for column in values.T]
    assert areas_under_curve(values, HAS_LABEL) == pytest.approx(expected)


def test_a_weighted_auroc_is_scikit_learns():
    values = noise(1)[:, 0].round()
    weights = np.random.default_rng(1).exponential(size=(3, len(ROWS)))
    expected = [roc_auc_score(HAS_LABEL, values, sample_weight=row) for row in weights]
    assert weighted_areas(values, HAS_LABEL, weights) == pytest.approx(expected)


@pytest.mark.parametrize("answer", [detect, lambda *arguments: probe(1, *arguments)])
def test_a_feature_is_chosen_on_the_training_texts_alone(answer):
    features = noise(20)
    features[HAS_LABEL & ~IS_TEST, 3] += 2
    features[HAS_LABEL & IS_TEST, 9] += 100
    answers = answer(features, TASK)
    assert answers.features == [3]
    assert score_of(answers, TASK) < 0.7


def test_choosing_k_never_reads_a_test_text():
    features = noise(20)
    features[HAS_LABEL, 3] += 5
    features[IS_TEST] = np.nan
    assert cross_validated(detect, features, TASK) > 0.99


def test_the_best_of_many_useless_features_is_at_chance_on_the_other_half():
    scores = [cross_validated(detect, noise(500, seed), TASK) for seed in range(10)]
    assert np.mean(scores) == pytest.approx(0.5, abs=0.05)


def test_a_probe_takes_the_largest_differences_of_either_sign_and_is_scikit_learns():
    features = noise(20)
    features[HAS_LABEL, 4] -= 2
    features[HAS_LABEL, 11] += 1
    answers = probe(2, features, TASK)
    assert answers.features == [4, 11]
    plain = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced"))
    predicted = plain.fit(features[~IS_TEST][:, [4, 11]], HAS_LABEL[~IS_TEST]).predict(features[IS_TEST][:, [4, 11]])
    assert score_of(answers, TASK) == pytest.approx(balanced_accuracy_score(HAS_LABEL[IS_TEST], predicted))


def test_a_probe_favours_no_scale():
    features = noise(5)
    features[HAS_LABEL, 2] += 1
    assert probe(2, features / 1024, TASK).values.tolist() == probe(2, features * 1024, TASK).values.tolist()


def test_features_that_never_fire_score_at_chance():
    assert score_of(probe(5, np.zeros((len(ROWS), 3), np.float32), TASK), TASK) == 0.5


def test_only_the_training_negatives_are_capped():
    rows = np.arange(6000)
    task = make_task("rare", rows % 100 == 0, rows % 100 > 0, rows % 3 == 1)
    assert (~task.train.truth).sum() == MOST_NEGATIVES
    assert task.train.truth.sum() == 40
    assert len(task.test.rows) == 2000


def answers_with(strength, tasks, seed):
    return [Answers([], column[IS_TEST] + strength * TASK.test.truth) for column in noise(tasks, seed).T]


def test_the_interval_over_many_labels_is_the_paired_t_interval():
    tasks = [TASK] * 8
    first = of_tasks(answers_with(1, 8, 0), tasks, 0)
    second = of_tasks(answers_with(0.5, 8, 1), tasks, 0)
    row = rows_of("detection", {"first": first, "second": second})[1]
    expected = stats.ttest_rel(first.parts, second.parts).confidence_interval()
    assert [row["lead_low"], row["lead_high"]] == pytest.approx(list(expected))


def test_with_few_labels_a_method_has_no_lead_over_itself_and_a_copied_label_adds_no_evidence():
    answers = answers_with(1, 1, 0)
    once = of_tasks(answers, [TASK], 0)
    twice = of_tasks(answers * 2, [TASK] * 2, 0)
    assert (once - twice).interval() == pytest.approx((0, 0))
    assert np.ptp(once.interval()) > 0.1


def test_the_interval_of_a_share_covers_the_truth_about_as_often_as_it_says():
    random = np.random.default_rng(0)
    covered = []
    for seed in range(200):
        possible = random.uniform(10, 40, 100)
        low, high = of_ratio(possible * random.normal(0.6, 0.2, 100), possible, seed).interval()
        covered.append(low < 0.6 < high)
    assert 0.89 < np.mean(covered) < 0.99


def card_with(**curves):
    measures = {"detection": DETECTION, "loss": LOSS}
    rows = [
        {"measure": measures[name], "k": k, "score": score}
        for name, scores in curves.items()
        for k, score in zip([10, 20, 40, 80], scores, strict=True)
    ]
    return Card(cuts=rows)


def test_the_suggested_k_is_the_smallest_that_keeps_most_of_the_gain_over_chance():
    suggestion = card_with(detection=[0.87, 0.89, 0.9, 0.88], loss=[0.1, 0.2, 0.3, 0.4]).suggestion()
    assert suggestion == {"k": 20, "measures": [DETECTION], "largest_tried": False}


def test_without_labels_the_loss_suggests_k():
    assert card_with(loss=[0.1, 0.2, 0.3, 0.4]).suggestion() == {"k": 80, "measures": [LOSS], "largest_tried": True}


def test_no_k_is_suggested_if_none_beats_chance():
    assert card_with(detection=[0.5, 0.48, 0.49, 0.5], loss=[-0.2] * 4).suggestion() is None


def test_a_loss_is_said_as_plainly_as_a_win():
    rows = [
        {
            "measure": measure,
            "method": "autoencoder",
            "score": 0.5,
            "lead": low + 0.1,
            "lead_low": low,
            "lead_high": high,
        }
        for measure, low, high in [("detection", 0.01, 0.2), ("loss recovered", -0.2, -0.01), ("probing", -0.1, 0.1)]
    ]
    assert findings(rows) == [
        "Against the autoencoder, the concepts are ahead in detection; behind in loss recovered; "
        "not clearly apart in probing."
    ]
    assert overview(rows)[1] == [["Autoencoder", "0.500 <", "0.500 >", "0.500  "]]

"""The statistics of `bcn diff`, against exact tests and seeded simulations."""

import numpy as np
import pytest
from scipy import special, stats
from statsmodels.stats.multitest import multipletests

from lc_ray.bcn.differing.odds import Side, compare_sides, q_values, terms_of_documents, terms_of_instances

RATES = np.geomspace(1e-5, 1e-2, 200)


def side(counts, lengths):
    """Add up the counts of (documents, concepts)."""
    terms = [*terms_of_documents(lengths), *terms_of_instances(counts, lengths[:, None])]
    return Side(*(values.sum(0) for values in terms))


def corpus(random, documents, length, kind, rates=RATES):
    """Draw documents of varying length. Instances fall alone, or by each document's topics, or three together."""
    lengths = np.ceil(random.lognormal(np.log(length), 0.8, documents))
    expected = lengths[:, None] * rates
    if kind == "topics":
        expected *= random.gamma(0.1, 10, expected.shape)
    return (3 * random.poisson(expected / 3) if kind == "threes" else random.poisson(expected)), lengths


def discoveries(odds):
    return q_values(odds.p_value, np.ones(len(odds.p_value), bool)) <= 0.05


@pytest.mark.parametrize(
    "table",
    [(10, 500, 0, 500), (60, 1000, 20, 1000), (2, 5, 3, 1000), (0, 20, 300, 1000), (20, 20, 500, 1000), (4, 6, 1, 9)],
)
def test_documents_of_one_word_give_the_exact_test_and_interval(table):
    first, first_total, second, second_total = table
    sides = [side(np.arange(total)[:, None] < count, np.ones(total)) for count, total in (table[:2], table[2:])]
    odds = compare_sides(*sides)
    cells = [[first, first_total - first], [second, second_total - second]]
    exact = 2 * min(stats.fisher_exact(cells, alternative=way).pvalue for way in ("less", "greater"))
    assert odds.p_value[0] == pytest.approx(exact, rel=0.2)
    for ours, limit in zip(
        (odds.low, odds.high), stats.contingency.odds_ratio(cells).confidence_interval(), strict=True
    ):
        assert np.isfinite(ours[0])
        if 0 < limit < np.inf:
            assert ours[0] == pytest.approx(np.log(limit), abs=0.3, rel=0.1)


def test_many_documents_give_nearly_welchs_test():
    random = np.random.default_rng(0)
    lengths = np.full(3000, 200.0)
    counts = [random.poisson(mean, (3000, 1)) for mean in (10, 10.25)]
    odds = compare_sides(*(side(own, lengths) for own in counts))
    welch = stats.ttest_ind(*counts, equal_var=False).pvalue
    assert 0.9 < stats.norm.isf(odds.p_value / 2) / stats.norm.isf(welch / 2) <= 1
    assert odds.log_odds == pytest.approx(special.logit(counts[0].mean() / 200) - special.logit(counts[1].mean() / 200))


@pytest.mark.parametrize("kind", ["alone", "topics", "threes"])
@pytest.mark.parametrize("sizes", [(200, 20, 200, 20), (2, 300, 200, 300), (10, 20, 300, 20), (300, 15, 50, 1000)])
def test_without_a_difference_small_p_values_are_no_commoner_than_they_say(kind, sizes):
    random = np.random.default_rng(0)
    draws = [[side(*corpus(random, *own, kind)) for own in (sizes[:2], sizes[2:])] for _ in range(10)]
    p_values = np.concatenate([compare_sides(*sides).p_value for sides in draws])
    assert (p_values <= 0.05).mean() <= 0.05
    assert (p_values <= 0.002).mean() <= 0.002


def test_random_halves_of_bursty_documents_differ_in_nothing():
    random = np.random.default_rng(1)
    counts, lengths = corpus(random, 400, 100, "topics", RATES * 5)
    for _ in range(200):
        half = random.permutation(400) < 200
        assert not discoveries(
            compare_sides(side(counts[half], lengths[half]), side(counts[~half], lengths[~half]))
        ).any()


def test_the_same_text_in_longer_documents_has_the_same_odds():
    counts = np.random.default_rng(2).poisson(20 * RATES, (3000, len(RATES)))
    joined = counts.reshape(100, 30, -1).sum(1)
    odds = compare_sides(side(counts, np.full(3000, 20.0)), side(joined, np.full(100, 600.0)))
    assert odds.log_odds == pytest.approx(0, abs=1e-9)
    assert not discoveries(odds).any()


@pytest.mark.parametrize("kind", ["alone", "topics"])
def test_the_intervals_hold_the_truth(kind):
    random = np.random.default_rng(3)
    rates = np.tile(RATES, 5)
    odds = compare_sides(side(*corpus(random, 300, 40, kind, 3 * rates)), side(*corpus(random, 200, 100, kind, rates)))
    truth = special.logit(3 * rates) - special.logit(rates)
    assert ((odds.low <= truth) & (truth <= odds.high)).mean() >= 0.95
    assert ((odds.low <= odds.log_odds) & (odds.log_odds <= odds.high)).all()


@pytest.mark.parametrize("seed", range(10))
def test_a_topic_in_2_percent_of_one_side_comes_first(seed):
    random = np.random.default_rng(seed)
    counts, lengths = corpus(random, 3000, 25, "topics")
    counts[:30, 20] += np.ceil(lengths[:30] / 10).astype(int)
    odds = compare_sides(side(counts[:1500], lengths[:1500]), side(counts[1500:], lengths[1500:]))
    assert odds.low.argmax() == 20
    assert np.flatnonzero(discoveries(odds)).tolist() == [20]


def test_one_document_is_one_observation_however_many_instances_it_has():
    counts = np.zeros((100, 1))
    burst = np.concatenate([[[5000]], counts[1:]])
    assert compare_sides(side(burst, np.full(100, 10_000.0)), side(counts, np.full(100, 10_000.0))).p_value > 0.5


def test_a_small_side_without_instances_is_never_called_richer():
    rare = np.arange(10_000)[:, None] < 3
    assert compare_sides(side(np.zeros((4, 1)), np.full(4, 20.0)), side(rare, np.full(10_000, 20.0))).log_odds < 0


def test_q_values_are_benjamini_and_yekutielis():
    p_values = np.random.default_rng(0).random((3, 20)) ** 4
    is_tested = np.tile(np.arange(20) % 4 > 0, (3, 1))
    adjusted = q_values(p_values, is_tested)
    assert adjusted[is_tested] == pytest.approx(multipletests(p_values[is_tested], method="fdr_by")[1])
    assert (adjusted[~is_tested] == 1).all()


def test_sentences_of_any_length_have_the_odds_of_their_paragraphs():
    lengths = np.random.default_rng(0).integers(2, 40, 5000)
    final_stops = np.ones((5000, 1))
    paragraphs = side(np.full((1000, 1), 5), lengths.reshape(-1, 5).sum(1))
    assert compare_sides(side(final_stops, lengths), paragraphs).log_odds == pytest.approx(0, abs=1e-9)


def test_a_huge_document_on_the_other_side_hides_no_topic():
    planted = side(2 * (np.arange(1000)[:, None] < 20), np.full(1000, 20))
    with_a_book = side(np.zeros((1000, 1)), np.array([100_000, *[20] * 999]))
    assert compare_sides(planted, with_a_book).p_value < 1e-5


def test_a_topic_that_short_documents_show_and_a_few_long_ones_happen_to_lack_is_no_difference():
    short = side(np.arange(1500)[:, None] < 9, np.full(1500, 15))
    assert compare_sides(short, side(np.zeros((100, 1)), np.full(100, 1000))).p_value > 0.001

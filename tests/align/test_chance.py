"""Chance levels keep together what depends on each other, so random tags are seldom called a finding."""

import numpy as np
import planted
import pyarrow as pa
import pytest
import tiny
from scipy.stats import binom, hypergeom

import lc_ray
from lc_ray.align.alignment import BY_ONE_TAG, Concepts, outcomes
from lc_ray.align.chance import against_chance, hardest
from lc_ray.align.counts import Tagged
from lc_ray.align.shuffles import shufflers, units_to_move
from lc_ray.run.shuffling import Shuffling
from lc_ray.run.stored import open_finished

SHUFFLES = 19
TRIALS = 300


class Corpus:
    """Random occurrences, in small concepts of which a third each follow words, sentences and documents."""

    def __init__(self, copies=1):
        random = np.random.default_rng(0)
        sentence = np.sort(random.integers(600, size=2400))
        family = random.integers(500, size=2400)
        spelling = 2 * family + (random.random(2400) < 0.3) * (family % 5 == 0)
        document = sentence // 3
        followed = np.choose(family % 3, [family, sentence // 2, document])
        concept = np.unique(followed * 3 + family % 3, return_inverse=True)[1]
        position = np.arange(2400) - np.searchsorted(sentence, sentence)
        columns = {"spelling": spelling, "family": family, "sentence": sentence, "document": document}
        self.units = {name: np.tile(values, copies) for name, values in columns.items()}
        self.units["occurrence"] = np.tile(np.arange(2400), copies)
        spellings = pa.array([f"{letter}{number}" for number in range(500) for letter in "wW"])
        places = [self.units["sentence"], np.tile(position, copies), self.units["document"]]
        self.shufflers = shufflers(self.units["spelling"], spellings, *places, seed=0)
        self.concepts = Concepts.of(np.tile(concept, copies), np.ones(concept.max() + 1, bool), 0.9)

    def judge(self, tags):
        """Count the concepts that align with these tags, and give that count with its figures of chance."""
        tagged = Tagged.of(tags, ["heads", "tails"])
        counts = {}
        for unit in units_to_move(self.shufflers, tagged):
            donors = np.stack([self.shufflers[unit].donors(number) for number in range(SHUFFLES)])
            aligns = outcomes(self.concepts.in_shuffles(donors), tagged, 1) == BY_ONE_TAG
            counts[unit] = aligns.reshape(SHUFFLES, -1).sum(1)
        count = int((outcomes(self.concepts, tagged, 1) == BY_ONE_TAG).sum())
        return count, against_chance(count, counts[hardest(counts)])


@pytest.mark.parametrize(
    ("unit", "copies"),
    [("spelling", 1), ("family", 1), ("sentence", 1), ("document", 1), ("occurrence", 1), ("occurrence", 3)],
)
def test_random_tags_are_called_significant_about_one_time_in_twenty(unit, copies):
    corpus = Corpus(copies)
    random = np.random.default_rng(1)
    # The shuffles are made once: each trial then takes a moment.
    for shuffler in corpus.shufflers.values():
        shuffler.donors = [shuffler.donors(number) for number in range(SHUFFLES)].__getitem__
    judged = [corpus.judge(random.integers(2, size=2400)[corpus.units[unit]]) for _ in range(TRIALS)]
    significant = sum(figures["p_value"] <= 0.05 for _, figures in judged)
    # Counts can tie, which makes the test a little cautious.
    assert binom.ppf(0.001, TRIALS, 0.03) <= significant <= binom.ppf(0.999, TRIALS, 0.05)
    mean_chance = np.mean([figures["chance"] for _, figures in judged])
    assert mean_chance == pytest.approx(np.mean([count for count, _ in judged]), rel=0.04)


def test_tags_that_follow_the_concepts_are_found():
    corpus = Corpus()
    tags = np.empty(2400, int)
    tags[corpus.concepts.members] = np.repeat(np.arange(len(corpus.concepts.sizes)) % 2, corpus.concepts.sizes)
    count, figures = corpus.judge(tags)
    assert count > figures["chance_high"]
    assert figures["p_value"] == 1 / (1 + SHUFFLES)


@pytest.mark.parametrize(
    ("unit", "moved"), [("spelling", "words"), ("sentence", "sentences"), ("document", "documents")]
)
def test_a_unit_takes_all_its_tags_from_one_other(unit, moved):
    corpus = Corpus(copies=2)
    own = corpus.units[unit]
    donated = own[corpus.shufflers[moved].donors(0)]
    assert len(set(zip(own, donated, strict=True))) == len(set(own))
    assert (own != donated).mean() > 0.9


def test_where_nothing_depends_on_anything_the_chance_level_is_the_hypergeometric_one():
    each = np.arange(9000)
    shuffler = shufflers(each, pa.array(each.astype(str)), each, each * 0, None, seed=0)["words"]
    concepts = Concepts.of(each // 3, np.ones(3000, bool), 0.9).in_shuffles(
        np.stack([*map(shuffler.donors, range(19))])
    )
    aligned = outcomes(concepts, Tagged.of(each // 6000, ["A", "B"]), 1).sum() / 19
    assert aligned == pytest.approx(
        3000 * (hypergeom.pmf(3, 9000, 6000, 3) + hypergeom.pmf(3, 9000, 3000, 3)), rel=0.03
    )


def test_words_of_counts_that_no_other_has_are_still_moved():
    spelling = np.repeat(np.arange(60), np.arange(60) + 1)
    each = np.arange(len(spelling))
    shuffler = shufflers(spelling, pa.array(np.arange(60).astype(str)), each, each * 0, None, seed=0)["words"]
    assert (spelling[shuffler.donors(0)] != spelling).mean() > 0.8


def test_a_lexicon_of_coin_tosses_aligns_as_often_as_its_chance_level_says(discover, tmp_path):
    model, tokenizer = tiny.build("bert")
    model.embeddings.position_embeddings.weight.data.zero_()
    words = sorted({word.lower() for sentence in tiny.SAMPLE for word in sentence.split() if word.isalpha()})
    tosses = np.random.default_rng(0).choice(["heads", "tails"], len(words))
    lexicon = planted.write_csv(tmp_path / "coin.csv", zip(words, tosses, strict=True), ("word", "category"))
    run = discover(
        tiny.SAMPLE, model=model, tokenizer=tokenizer, layers=[0], k=300, tagset=["casing", f"coin={lexicon}"]
    )
    figures = lc_ray.status(run)["layers"][0]["tagsets"]["coin"]
    assert figures["aligned"] > 50
    assert figures["chance_low"] <= figures["aligned"] <= figures["chance_high"]
    assert figures["by_union_chance_low"] <= figures["by_union"] <= figures["by_union_chance_high"]


def test_the_label_of_a_text_moves_with_all_its_sentences(discover, tmp_path):
    rows = [(" ".join(tiny.SAMPLE[5 * row : 5 * row + 5]), "ab"[row % 2]) for row in range(30)]
    corpus = planted.write_csv(tmp_path / "reviews.csv", rows)
    run = discover(corpus, layers=[1], k=20, split_sentences=True, tagset="label")
    shuffling = Shuffling.of(open_finished(run.path), 0)
    available = shuffling.read_shufflers(shuffling.read_words())
    line = run.sentences()["line"].to_numpy()[run.tokens()["sentence_id"].to_numpy()]
    assert list(units_to_move(available, Tagged.of(line % 2, ["a", "b"]))) == ["words", "sentences", "documents"]
    assert len(set(zip(line, line[available["documents"].donors(0)], strict=True))) == 30

"""The first paper's Table 1, and tests of why our counts differ from its."""

from collections.abc import Iterator
from typing import Any

from lc_ray.discovery.discover import discover
from lc_ray.reproduction import definitions
from lc_ray.reproduction.findings import COUNT_SHARE, COUNT_SLACK, NOT_RUN, Section, count_verdict, mean_and_spread
from lc_ray.reproduction.workshop import Workshop, aligned_counts
from lc_ray.run.reading import Run

# Concepts of 1,000 that align, by our name for the tag set. The paper's text gives coarse POS as 50%.
PAPER = {
    "ngram": ("N-gram", 20),
    "suffix": ("Suffix", 5),
    "casing": ("Casing", 229),
    "pos": ("POS", 297),
    "pos_coarse": ("Coarse POS", 500),
    "sem": ("SEM", 96),
    "liwc": ("LIWC, or the lexicon given", 15),
    "wordnet": ("WordNet", 39),
    "ccg": ("CCG", 87),
    "chunk": ("Chunk", 63),
    "first_word": ("First word", 35),
}
_INDEPENDENT = "_independent"
_FINE_TUNED = "_fine_tuned"
# A sample's aligned concepts in 1,000, by tag set.
_Counts = dict[str, float]


def sections(workshop: Workshop) -> Iterator[Section]:
    """Make Table 1 over several samples, and then the tests of causes."""
    settings = workshop.settings
    runs = [sample_run(workshop, seed) for seed in range(settings.samples)]
    ours = [_per_thousand(run) for run in runs]
    by_chance = [_per_thousand(run, "chance") for run in runs]
    theirs = [_by_conceptx_rules(workshop, run) for run in runs]
    rows = []
    for name, (title, paper) in PAPER.items():
        if name in ours[0]:
            counts = [sample[name] for sample in theirs]
            cells = [_cell(ours, name), _cell(by_chance, name), _cell(theirs, name)]
            rows.append([title, str(paper), *cells, count_verdict(counts, paper)])
        else:
            rows.append([title, str(paper), "", "", "", NOT_RUN])
    first = runs[0]
    k = first.summary(first.layers[-1]).num_rows
    yield Section(
        "Dalvi et al., Table 1: aligned concepts",
        f"Concepts in 1,000 that align with a tag at layer {first.layers[-1]}, over {len(runs)} sample(s) of "
        f"{first.sentences().num_rows:,} sentences, as the mean ± the standard deviation. The first sample has "
        f"{first.tokens().num_rows:,} occurrences in {k:,} concepts; the paper has 210,000 from 250,000 sentences. The "
        f"verdict is on the count by ConceptX's rules, which is close within {COUNT_SHARE:.0%} or {COUNT_SLACK}.",
        ["Tag set", "Paper", "By lc-ray's rules", "Of those, by chance", "By ConceptX's rules", "Verdict"],
        rows,
        notes=[note for note in first.notes if "left out for want" in note],
    )
    if settings.causes:
        yield definitions.section(runs, PAPER["ngram"][1], PAPER["wordnet"][1])
        yield _causes(workshop, theirs)


def sample_run(workshop: Workshop, seed: int) -> Run:
    """Make the run of one sample. With --causes, it also has the other kinds of tagger that are tested."""
    settings = workshop.settings
    tagsets = ["default", *workshop.tagsets]
    if settings.causes and settings.second_model:
        tagsets += [f"{name}{_INDEPENDENT}={place}" for name, place in workshop.taggers(settings.second_model).items()]
    if settings.causes and workshop.size.fine_tunes:
        fine_tuned = workshop.taggers(settings.model, fine_tune=True)
        tagsets += [f"{name}{_FINE_TUNED}={place}" for name, place in fine_tuned.items()]
    return workshop.run(f"sample-{seed}", seed=seed, tagset=tagsets)


def _per_thousand(run: Run, figure: str = "aligned") -> _Counts:
    layer = run.layers[-1]
    k = run.summary(layer).num_rows
    return {name: 1000 * count / k for name, count in aligned_counts(run, layer, figure).items()}


def _by_conceptx_rules(workshop: Workshop, run: Run) -> _Counts:
    return _per_thousand(discover(None, run.path, rules="conceptx", **workshop.engine))


def _cell(samples: list[_Counts], name: str) -> str:
    return mean_and_spread([sample[name] for sample in samples]) if samples and name in samples[0] else ""


def _causes(workshop: Workshop, samples: list[_Counts]) -> Section:
    """Change one thing at a time, and count again."""
    settings = workshop.settings

    def changed(name: str, **changes: Any) -> list[_Counts]:
        return [_per_thousand(workshop.run(name, rules="conceptx", **changes))]

    last_piece = changed("last-piece", pooling="last")
    other_news = changed("other-news", corpus=settings.other_news, pretokenized=False) if settings.other_news else []
    rows = []
    for name, (title, paper) in PAPER.items():
        if name in samples[0]:
            variants = [
                _cell(samples, name + _INDEPENDENT),
                _cell(last_piece, name),
                _cell(other_news, name),
                _cell(samples, name + _FINE_TUNED),
            ]
            rows.append([title, str(paper), _cell(samples, name), *variants])
    return Section(
        "What moves Table 1",
        "Each column changes one thing, and counts by ConceptX's rules. Independent taggers read "
        f"{settings.second_model or 'a second model'} and not the model that is clustered. The authors' code takes a "
        "word's last piece, where the paper says the mean. That column and the one of other news are one sample each. "
        "The paper's taggers are fine-tuned, and ours read a frozen model. Only the full size tries fine-tuned ones.",
        ["Tag set", "Paper", "As above", "Independent taggers", "Last piece", "Other news", "Fine-tuned taggers"],
        rows,
    )

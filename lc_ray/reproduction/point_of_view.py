"""The second paper's Tables 4 and 5, and its figures for BERT."""

from collections.abc import Iterator
from typing import Any

from lc_ray.point_of_view.stages import pov
from lc_ray.point_of_view.study import Study
from lc_ray.reproduction.findings import NOT_RUN, SCORE_SLACK, Section, compared, not_run
from lc_ray.reproduction.workshop import Workshop

_TARGETS = ("k2", "k5", "pc1", "pc2")
# The paper's test scores for bert-base-uncased: for layer 6 and then layer 12, by probe, in the order of _TARGETS.
_Scores = tuple[dict[str, tuple[float, ...]], ...]
_PERSON: _Scores = (
    {"bow": (0.70, 0.51, 0.15, 0.08), "pos": (0.91, 0.88, 0.88, 0.89), "position": (0.69, 0.47, 0.48, 0.04)},
    {"bow": (0.70, 0.59, 0.54, 0.55), "pos": (0.80, 0.58, 0.66, 0.36), "position": (0.64, 0.36, 0.29, 0.17)},
)
_RANDOM_IN_TWEETS: _Scores = (
    {"bow": (0.63, 0.37, 0.10, 0.19), "pos": (0.87, 0.68, 0.68, 0.67), "position": (0.61, 0.40, 0.35, 0.40)},
    {"bow": (0.58, 0.48, 0.13, 0.66), "pos": (0.76, 0.58, 0.35, 0.54), "position": (0.71, 0.34, 0.23, 0.07)},
)


def sections(workshop: Workshop) -> Iterator[Section]:
    """Make the study of person.n.01 in SemCor, and that of random words in tweets."""
    settings = workshop.settings
    title = "Schuster and Hegelich, Tables 4 and 5, Figures 1, 2 and 5 to 7: "
    if settings.semcor:
        study = _study(workshop, "person", settings.semcor, mask="synset:person.n.01")
        yield _section(
            workshop, f"{title}person.n.01", "The paper has 7,702, some from OMSTI.", "person", study, _PERSON
        )
    else:
        yield not_run(f"{title}person.n.01", "it needs --semcor.")
    if settings.tweets:
        study = _study(workshop, "tweets", settings.tweets, mask="random", clean="tweets", sample=workshop.size.tweets)
        about = "The paper's tweets are on climate change, and are not public."
        yield _section(workshop, f"{title}random words in tweets", about, "tweets", study, _RANDOM_IN_TWEETS)
    else:
        yield not_run(f"{title}random words in tweets", "it needs --tweets.")


def _study(workshop: Workshop, name: str, corpus: str, **targets: Any) -> Study:
    settings = workshop.settings
    workshop.reporter.say(f"The study {name}")
    options: dict[str, Any] = {"model": settings.pov_model, "dtype": settings.dtype, "budget": settings.size}
    options["encode"] = "words"
    return pov(corpus, workshop.place(name), **options, **targets, **workshop.engine)


def _section(workshop: Workshop, title: str, about: str, name: str, study: Study, paper: _Scores) -> Section:
    tested = [row for row in study.scores().to_pylist() if row["split"] == "test"]
    ours = {(row["layer"], row["probe"], row["target"]): row["score"] for row in tested}
    rows = []
    for layer, by_probe in zip(study.layers, paper, strict=False):
        for probe, scores in by_probe.items():
            for target, score in zip(_TARGETS, scores, strict=True):
                own = ours.get((layer, probe, target))
                found = ["", NOT_RUN] if own is None else [f"{own:z.2f}", compared(round(own, 2), score, SCORE_SLACK)]
                rows.append([str(layer), probe, target, f"{score:.2f}", *found])
    directory = f"work/{name}/figures"
    figures = [f"{directory}/{file}" for file in sorted(workshop.folder.names(directory)) if file.endswith(".png")]
    return Section(
        title,
        f"Test scores for {study.instances().num_rows:,} instances, with the {study.settings['budget']} budget: "
        f"macro-F1 for clusters and R² for components. {about} A score is close within {SCORE_SLACK:.2f}.",
        ["Layer", "Probe", "Predicts", "Paper", "Ours", "Verdict"],
        rows,
        figures,
    )

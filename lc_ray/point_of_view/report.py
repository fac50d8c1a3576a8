"""The study's report, figures and scores.csv."""

import posixpath
from collections.abc import Iterator
from typing import Any

from markupsafe import Markup

from lc_ray.point_of_view import figures, findings
from lc_ray.point_of_view.examples import example_panels, quoted_examples
from lc_ray.point_of_view.features import CLUSTERS, COMPONENTS
from lc_ray.point_of_view.methods import methods_paragraph
from lc_ray.point_of_view.study import (
    SCORES,
    Study,
    StudyResolved,
    count_tested,
    separations,
    settings_of,
    target_numbers,
)
from lc_ray.run.catalogue import INSTANCES, STRUCTURE
from lc_ray.run.manifest import REPORT
from lc_ray.run.stored import StoredPass
from lc_ray.spreadsheet import csv_bytes
from lc_ray.web import citations
from lc_ray.web.document import definitions, figure, folding, joined, note, paragraph, table, tag
from lc_ray.web.page import render_document

_TERMS = {
    "Instance": "One occurrence of a target, in its own copy of the sentence. It gives one vector in each layer.",
    "k": "The number of clusters that k-means is asked to divide the vectors into.",
    "k2, k5": "An instance’s cluster when k is 2, and when k is 5.",
    "pc1, pc2": "An instance’s value on the first and second principal components: the two directions in which the "
    "vectors vary most.",
    "Silhouette": "How much nearer the vectors are to their own cluster than to the next, from -1 to 1. From "
    f"{findings.SILHOUETTES['well separated']} up we call the clusters well separated, and under "
    f"{findings.SILHOUETTES['weakly separated']} hardly separated. The best k has the highest.",
    "Probe": "A small model that sees one part of the text, and learns to predict k2, k5, pc1 or pc2. If it succeeds, "
    "that part of the text shapes the vectors.",
    "Score": "Macro-F1 for clusters, from 0 to 1, and R² for components. 1 is perfect. An R² of 0 is what always "
    "guessing the mean gives, and a negative one is worse than that.",
    "Control": "The same probe’s score after the answers are shuffled among the instances. It shows what luck gives.",
    "A good score": "One far above its control. A probe predicts well if it gets "
    f"{findings.GAINS['well']:.0%} of the way from its control, or from 0 if that is higher, to 1, and partly if it "
    f"gets {findings.GAINS['partly']:.0%} of the way. These are rules of thumb, and no test of significance.",
    "What a probe adds": "The probe pos sees each word’s tag in its place, and so sees the target’s position too. It "
    "is credited only with what it adds to the probe position. Probes whose credit differs by less than chance can "
    "move a score are called too close to rank.",
}


def report_files(stored: StoredPass[StudyResolved]) -> dict[str, bytes]:
    """Make report.html, scores.csv and the figures, and return their contents by path."""
    study = Study(stored)
    folder = stored.folder
    instances = study.instances()
    scores = study.scores().to_pylist()
    layers = {layer: (study.features(layer), STRUCTURE.facts(stored[f"structure/{layer}"])) for layer in study.layers}
    targets = list(INSTANCES.facts(stored["instances"]).by_mask)
    offsets = instances["offset"].to_numpy()
    images = figures.render(layers, offsets, scores, (targets, target_numbers(stored)), settings_of(stored).max_k)
    files = {f"figures/{name}": content for name, content in images.items()}
    # No byte-order mark: nothing here is outside ASCII, and it would end up in the first column's name.
    files["scores.csv"] = csv_bytes(scores, SCORES.names).decode("utf-8-sig").encode()

    title = posixpath.basename(folder.root)
    quoted = quoted_examples(stored, instances)
    parts = [
        _opening(stored, study, title),
        _space(images, len(targets)),
        _targets(stored, study) if len(targets) > 1 else None,
        _probes(images, scores, count_tested(folder, stored["instances"])) if scores else None,
        tag("h2", "What the model is separating"),
        paragraph("The instances nearest to each cluster’s centre, and those at each end of a component."),
        [example_panels(quoted, layer, *layers[layer], unfolded=layer == study.layers[-1]) for layer in layers],
        _methods(stored),
    ]
    return files | {REPORT: render_document(f"{title} · point of view", joined(parts)).encode()}


def _opening(stored: StoredPass[StudyResolved], study: Study, title: str) -> Iterator[Markup]:
    """Yield the title, what was done, what was found, and the terms that those use."""
    about = INSTANCES.facts(stored["instances"])
    counts = ", ".join(f"{count:,} of {name}" for name, count in about.by_mask.items())
    if settings_of(stored).unmasked:
        method = "The model saw each target in its sentence."
    else:
        method = "Each target was hidden behind a mask, so the model’s vector there depends only on the other words."
    yield tag("p", "The model’s point of view", class_="eyebrow")
    yield tag("h1", title)
    yield paragraph(
        f"{settings_of(stored).model} on {about.instances:,} instances: {counts}. {method} "
        "This study looks for structure among those vectors, and asks what in the text predicts it."
    )
    yield from map(note, study.notes)
    yield tag("h2", "What it found")
    for layer in study.layers:
        yield tag("h3", f"Layer {layer}")
        yield tag("ul", (tag("li", sentence) for sentence in study.findings(layer)), class_="panel findings")
    yield tag("h2", "The terms")
    yield definitions(_TERMS)


def _methods(stored: StoredPass[StudyResolved]) -> Iterator[Markup]:
    references = [citations.SCHUSTER, citations.cite_software(stored.state.versions)]
    yield tag("h2", "A methods paragraph")
    yield paragraph(citations.ADVICE)
    yield tag("p", methods_paragraph(stored), class_="prose")
    yield tag("ul", (tag("li", reference) for reference in references), class_="muted prose")


def _space(images: dict[str, bytes], targets: int) -> Iterator[Markup | None]:
    caption = (
        "Each dot is an instance, placed by pc1 and pc2; the percentages are their shares of the variance. The panels "
        f"of a row differ only in their colours: {'the target, ' if targets > 1 else ''}where the target begins in "
        "its sentence, and the clusters at three values of k. Where colours form separate patches, that property "
        "goes with the main structure."
    )
    yield tag("h2", "The space")
    yield figure(images, "components", "Principal components by layer", caption)
    caption = (
        "The silhouette for each number of clusters, with a ring around the best. A clear peak suggests that many "
        "real groups. A low, flat line means that the vectors form one cloud, which k-means merely slices."
    )
    yield figure(images, "silhouettes", "Silhouettes by k", caption)


def _targets(stored: StoredPass[StudyResolved], study: Study) -> Iterator[Markup]:
    """Yield a table for each clustering, of how the targets' instances fall into its clusters."""
    names = list(INSTANCES.facts(stored["instances"]).by_mask)
    yield tag("h2", "Do the clusters separate the targets?")
    yield paragraph(
        "Purity is the share of the instances that have their cluster’s commonest target. It is 100% if no cluster "
        "mixes targets. Chance is the purity with the targets shuffled."
    )
    for layer in study.layers:
        for found in separations(stored, layer).values():
            title = (
                f"Layer {layer}, {len(found.counts)} clusters: purity {found.purity:.0%}, chance {found.by_chance:.0%}"
            )
            rows = ([number, *(f"{count:,}" for count in row)] for number, row in enumerate(found.counts))
            yield folding(title, table(["Cluster", *names], rows), is_open=layer == study.layers[-1])


def _probes(images: dict[str, bytes], scores: list[dict[str, Any]], tested: int) -> Iterator[Markup | None]:
    probes = dict.fromkeys(row["probe"] for row in scores)
    seen = "; ".join(f"{probe} sees {findings.SEES.get(probe, 'its own input')}" for probe in probes)
    caption = (
        f"Each probe’s score on the {tested:,} test instances, which it never trained on. The black line across a bar "
        f"is its control. A value below {figures.LOWEST_SCORE} is drawn there, and marked ▾."
    )
    yield tag("h2", "What predicts it")
    yield paragraph(f"The probe {seen}.")
    yield figure(images, "scores", "Test scores by layer, probe and what is predicted", caption)
    yield _score_table(scores)
    yield paragraph(
        "In brackets is each score’s control. A probe in bold predicts at least partly, and one with a tick well. "
        "For pos, that goes by what it adds to position, which is the number with a sign."
    )


def _score_table(scores: list[dict[str, Any]]) -> Markup:
    predicted = [*CLUSTERS, *COMPONENTS]
    cells: dict[tuple[int, str], dict[str, Markup]] = {}
    for row in scores:
        if row["split"] == "test":
            how = findings.verdict(findings.credit(row, scores))
            score = tag("b" if how else "span", f"{row['score']:z.2f}")
            tick = tag("b", " ✓", class_="well") if how == "well" else None
            included = findings.included_row(row, scores)
            added = tag("small", f" {row['score'] - included['score']:+z.2f}") if included else None
            by_predicted = cells.setdefault((row["layer"], row["probe"]), {})
            by_predicted[row["target"]] = joined([score, " ", tag("small", f"({row['control']:z.2f})"), added, tick])
    rows = ([*key, *(own.get(name, "–") for name in predicted)] for key, own in cells.items())
    return table(["Layer", "Probe", *predicted], rows)

"""The study's report, figures and scores.csv."""

import base64
import posixpath
from collections.abc import Iterator
from html import escape
from typing import Any

import numpy as np
import pyarrow as pa

from lc_ray.point_of_view import figures
from lc_ray.point_of_view.features import CLUSTERS, COMPONENTS
from lc_ray.point_of_view.study import SCORES, Study, StudyResolved
from lc_ray.run.manifest import REPORT
from lc_ray.run.stored import StoredPass
from lc_ray.spreadsheet import csv_bytes
from lc_ray.web.page import render_document

_CONTEXT = 20
_SEES = {
    "bow": "which other words the sentence has",
    "pos": "their parts of speech, in order",
    "position": "how many words come before and after",
    "window": "the three words on each side",
}


def write_report(stored: StoredPass[StudyResolved]) -> None:
    """Write report.html, scores.csv and the figures, and remove figures that only an earlier pass drew."""
    study = Study(stored)
    folder = stored.folder
    instances = study.instances()
    scores = study.scores().to_pylist()
    layers = {layer: (study.features(layer), stored[f"structure/{layer}"].info) for layer in study.layers}
    images = figures.render(layers, instances["offset"].to_numpy(), scores)
    for name in set(folder.names("figures")) - set(images):
        if name.startswith(("components", "scores")):
            folder.remove(f"figures/{name}")
    for name, content in images.items():
        folder.put(f"figures/{name}", content)
    # No byte-order mark: nothing here is outside ASCII, and it would end up in the first column's name.
    folder.put("scores.csv", csv_bytes(scores, SCORES.names).decode("utf-8-sig").encode())

    def image(name: str, size: str, text: str) -> str:
        found = (content for file, content in images.items() if file.startswith(name) and file.endswith(".png"))
        return "".join(
            f'<img class="{size}" alt="{text}" src="data:image/png;base64,{base64.b64encode(c).decode()}">'
            for c in found
        )

    title = posixpath.basename(folder.root)
    counts = stored["instances"].info["by_mask"]
    seen = "; ".join(
        f"{probe} sees {_SEES.get(probe, 'its own input')}" for probe in dict.fromkeys(row["probe"] for row in scores)
    )
    drawn = f" {figures.MOST_POINTS:,} instances are drawn, at random." if len(instances) > figures.MOST_POINTS else ""
    parts = [
        '<p class="eyebrow">The model’s point of view</p>',
        _element("h1", title),
        _text(
            f"{study.settings['model']} on {len(instances):,} {'unmasked' if study.settings['unmasked'] else 'masked'} "
            f"instances: {', '.join(f'{count:,} of {name}' for name, count in counts.items())}."
        ),
        *(f'<p class="note">{escape(note)}</p>' for note in study.notes),
        _element("h2", "The space"),
        _text(
            f"Each instance on the first two principal components. "
            f"Position is where the target begins in its sentence.{drawn}"
        ),
        image("components", "", "Principal components by layer"),
        image("silhouettes", "small", "Silhouettes by k"),
        _element("h2", "What predicts it"),
        _text(
            f"A probe predicts the clusters (macro-F1) or a component (R²) from part of the text: {seen}. "
            "These are test scores; after each is the same probe’s on shuffled targets."
        ),
        image("scores", "wide", "Test scores by layer, probe and target"),
        _score_table(scores),
        _element("h2", "What the model is separating"),
        _text("The instances nearest to each cluster’s centre, and those at each end of a component."),
    ]
    for layer, (features, info) in layers.items():
        parts += _examples(instances, layer, features, info, unfolded=layer == study.layers[-1])
    folder.put(REPORT, render_document(f"{title} · point of view", "\n".join(parts)).encode())


def _score_table(scores: list[dict[str, Any]]) -> str:
    targets = [*CLUSTERS, *COMPONENTS]
    cells: dict[tuple[int, str], dict[str, str]] = {}
    for row in scores:
        if row["split"] == "test":
            by_target = cells.setdefault((row["layer"], row["probe"]), {})
            by_target[row["target"]] = f"<b>{row['score']:.2f}</b> <small>{row['control']:z.2f}</small>"
    lines = ["".join(_element("th", name) for name in ("Layer", "Probe", *targets))]
    for (layer, probe), by_target in cells.items():
        line = [layer, probe, *(by_target.get(target, "–") for target in targets)]
        lines.append("".join(f"<td>{cell}</td>" for cell in line))
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    return f'<div class="panel scroll"><table>{body}</table></div>'


def _examples(
    instances: pa.Table, layer: int, features: pa.Table, info: dict[str, Any], unfolded: bool
) -> Iterator[str]:
    """Yield a folding panel of example sentences for each of a layer's components and clusterings."""
    titles = {name: f"the ends of {name}" for name in COMPONENTS} | {
        name: f"{k} clusters" for name, k in CLUSTERS.items()
    }
    if info["best_k"] not in CLUSTERS.values():
        titles["best"] = f"{info['best_k']} clusters, the best k"
    for name, title in titles.items():
        groups = info["examples"][name]
        if name in COMPONENTS:
            heads = ["Lowest", "Highest"]
        else:
            sizes = np.bincount(features[name].to_numpy())
            colours = figures.cluster_colours(len(groups))
            dot = '<svg viewBox="0 0 2 2" aria-hidden="true"><circle cx="1" cy="1" r="1" fill="{}"/></svg>'
            heads = [f"{dot.format(colours[n])}Cluster {n}: {size:,} instances" for n, size in enumerate(sizes)]
        body = ""
        for head, ids in zip(heads, groups, strict=True):
            rows = instances.select(["words", "position"]).take(ids).to_pylist()
            body += f"<div><h4>{head}</h4><ul>{''.join(map(_marked, rows))}</ul></div>"
        state = " open" if unfolded and name != "best" else ""
        yield f'<details class="panel"{state}><summary>Layer {layer}: {title}</summary>'
        yield f'<div class="groups">{body}</div></details>'


def _marked(row: dict[str, Any]) -> str:
    """Show an instance as a list item, with its target marked and a long sentence cut short."""
    words = row["words"]
    position = row["position"]
    before = words[max(0, position - _CONTEXT) : position]
    after = words[position + 1 : position + 1 + _CONTEXT]
    if len(before) < position:
        before.insert(0, "…")
    if position + 1 + len(after) < len(words):
        after.append("…")
    target = _element("mark", words[position])
    return f'<li dir="auto">{escape(" ".join(before))} {target} {escape(" ".join(after))}</li>'


def _text(text: str) -> str:
    return f'<p class="muted">{escape(text)}</p>'


def _element(name: str, text: str) -> str:
    return f"<{name}>{escape(text)}</{name}>"

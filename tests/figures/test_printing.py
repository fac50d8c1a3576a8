"""Every figure fits a paper's page, with no text that is tiny, cut off or covered, whatever names it is given."""

from functools import partial
from itertools import combinations
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text

from lc_ray import plots
from lc_ray.bcn import figures as bcn
from lc_ray.bench import figures as bench
from lc_ray.comparison import figures as comparison
from lc_ray.explanation import figures as explanation
from lc_ray.hypotheses import figures as hypotheses
from lc_ray.point_of_view import figures as study
from lc_ray.run import drawing
from lc_ray.scoring import figures as scoring
from lc_ray.scoring.wording import METHODS

pytestmark = pytest.mark.filterwarnings("ignore:No font on this machine", "error:Glyph", "error:constrained_layout")
NAMES = [
    "W" * 300,
    "bell\x07\x00",
    "日本語, 한국어, 🔥",
    "שלום, مرحبا",
    "_$x^{$",
    "a/long/path/" * 9,
    "one\ntwo",
    "plain",
]
LAYERS = range(13)
PLACES = np.random.default_rng(1).normal(size=(300, 2))
MEASURES = ["detection", "probing with 1", "probing with 5", "loss recovered", "variance explained"]


def alignment(runs, tagsets, layers):
    chance = {"concepts": 1000, "chance": 20, "chance_low": 9, "chance_high": 31, "p_value": 0.01}
    cells = [(run, tagset, layer) for run in runs for tagset in tagsets for layer in layers]
    rows = [{"run": run, "tagset": tagset, "layer": layer, "aligned": 70 * layer} for run, tagset, layer in cells]
    # The last of several runs lacks the last tag set, and its chance levels are outdated.
    if len(runs) > 1 and len(tagsets) > 1:
        outdated = dict.fromkeys(["chance", "chance_low", "chance_high", "p_value"])
        rows = [row | outdated if row["run"] == runs[-1] else row for row in rows[: -len(layers)]]
    return comparison._alignment([chance | row for row in rows])


def flow(runs, layers):
    fates = {"kept": 900, "split": 700, "merged": 400}
    return comparison._flow([{"run": run, "layer": i, "next_layer": i + 1} | fates for run in runs for i in layers])


def matching(runs):
    counts = dict.fromkeys(["shared", "particular", "shared_against_itself", "particular_against_itself"], 5)
    pairs = [(run, other) for run in runs for other in runs if other != run]
    return comparison._matching([{"run": a, "other_run": b, "layer": i} | counts for a, b in pairs for i in LAYERS])


def effects(count):
    row = {"effect": 0.0012, "high": 0.0015, "control": -0.0001, "control_high": None, "beats_control": True}
    row |= {"p_value": 0.1, "perplexity_ratio": 1.4, "control_perplexity": 30, "unsteered_perplexity": 20}
    return [row | {"name": NAMES[i % len(NAMES)], "concept": 1000 + i, "layer": 10 + i % 2} for i in range(count)]


def of_lists(pairs, layers):
    row = {"score": 3, "recall": 0.5, "precision": 0.2, "accuracy": 1, "chance_low": 0.4, "chance_high": 0.6}
    return [row | {"list": a, "other_list": b, "layer": i, "significant": i > 0} for a, b in pairs for i in layers]


def studied(layers):
    random = np.random.default_rng(0)
    columns = {name: random.normal(size=60) for name in ("pc1", "pc2")}
    columns |= {name: np.arange(60) % k for name, k in (("k2", 2), ("k5", 5), ("best", 30))}
    facts = SimpleNamespace(best_k=30, variance=[0.2, 0.1], silhouettes={str(k): k / 99 for k in range(2, 31)})
    return dict.fromkeys(layers, (pa.table(columns), facts))


def probe_scores(layers):
    cells = [
        (i, probe, target)
        for i in layers
        for probe in ("bow", "pos", "position", "window")
        for target in ("k2", "k5", "pc1", "pc2")
    ]
    row = {"split": "test", "score": 0.5, "control": -3}
    return study._scores([row | {"layer": i, "probe": probe, "target": target} for i, probe, target in cells])


def leads(measures):
    lead = {"lead": 0.0012, "lead_low": -0.0021, "lead_high": 0.0034}
    return scoring._leads([lead | {"measure": name, "method": method} for name in measures for method in METHODS])


def cuts():
    sizes = [625 * 2**power for power in range(7)]
    return scoring._cuts([{"measure": name, "k": k, "score": k / 1e5} for name in MEASURES for k in sizes], 5000)


def neurons(layers):
    curve = [{"neurons": 2**power, "ranked": 0.9, "random": 0.6} for power in range(18)]
    summary = {"curve": curve, "accuracy": 0.95, "control": 0.5, "neurons": 135_168, "fewest": 1024}
    return bcn._neurons(summary | {"target": "".join(NAMES), "layers": list(layers), "chosen": [{"layer": 0}]})


def curves():
    points = pa.table({"recall": [0.1, 0.9], "precision": [1, 0.8]})
    return bcn._curves({"held_out": points, "unseen": points[:0]}, {group: {"kept": 0} for group in bcn._GROUPS}, 0.97)


def timings():
    row = {"peak_bytes": 2**30, "working_bytes": 2**29, "shares_cores": False}
    sizes = [10_000, 16_000, 20_000, 250_000, 1_000_000]
    return [
        row | {"contender": name, "size": size, "seconds": size / 7, "workers": 2**i}
        for i, name in enumerate(NAMES)
        for size in sizes
    ]


def crowded_map(count=300):
    random = np.random.default_rng(0)
    summary = pa.table({"size": random.integers(1, 999, count), "name": np.resize(np.array(NAMES, object), count)})
    tags = [[None, *NAMES][number % 9] for number in range(count)]
    return drawing._map(PLACES[:count], summary, tags, 25, "Layer 1")


FIGURES = {
    "alignment": partial(alignment, NAMES[:2], NAMES, LAYERS),
    "map": crowded_map,
    "components": lambda: study._components(studied([6]), np.zeros(60), (NAMES, np.arange(60) % 8)),
}
MORE_FIGURES = {
    "alignment-of-many-runs": partial(alignment, NAMES, NAMES[:3], range(33)),
    "alignment-of-many-tagsets": partial(alignment, NAMES[:1], [f"{i}{NAMES[0]}" for i in range(24)], [0, 11, 12]),
    "alignment-of-one-tagset": partial(alignment, NAMES[:2], NAMES[:1], [0, 1]),
    "alignment-of-one-layer": partial(alignment, NAMES[:3], NAMES, [12]),
    "flow": partial(flow, NAMES[:5], range(32)),
    "flow-of-one-run": partial(flow, NAMES[:1], range(10, 16)),
    "matching": partial(matching, NAMES[:4]),
    "ablation": lambda: explanation.draw_ablation(effects(30), f"drop in the log-odds of {' against '.join(NAMES)}"),
    "ablation-of-nothing": lambda: explanation.draw_ablation([], "drop"),
    "steering": lambda: explanation.draw_steering(effects(100), 2.5),
    "steering-of-one": lambda: explanation.draw_steering(effects(1), 2.5),
    "fits": lambda: hypotheses._fits(of_lists(zip(NAMES, NAMES, strict=True), LAYERS)),
    "separation": lambda: hypotheses._separation_lines(of_lists(combinations(NAMES[:4], 2), [3])),
    "grid": lambda: hypotheses._separation_grid(of_lists(combinations(NAMES, 2), LAYERS)),
    "grid-of-many-layers": lambda: hypotheses._separation_grid(of_lists(combinations(NAMES[:5], 2), range(33))),
    "components-of-one-target": lambda: study._components(studied(range(4)), np.zeros(60), (["a"], np.zeros(60))),
    "silhouettes": lambda: study._silhouettes(studied(range(25)), 30),
    "scores": partial(probe_scores, LAYERS),
    "scores-of-many-layers": partial(probe_scores, range(25)),
    "scores-of-one-layer": partial(probe_scores, [1]),
    "leads": partial(leads, MEASURES),
    "leads-of-one-measure": partial(leads, MEASURES[1:2]),
    "cuts": cuts,
    "neurons": partial(neurons, range(33)),
    "curves": curves,
    "by-size": lambda: bench.draw_by_size(timings(), "vectors", NAMES),
    "by-size-of-nothing": lambda: bench.draw_by_size([], "vectors", []),
    "by-workers": lambda: bench.draw_by_workers(timings()),
    "map-of-one-concept": partial(crowded_map, 1),
    "words": lambda: drawing._words(SimpleNamespace(words=NAMES, counts=[12_000] * 8, layer=1, concept=2), 7),
}


def printed_texts(figure, monkeypatch):
    """Draw a figure, and give each text that gets drawn with its box."""
    texts = {}
    draw = Text.draw

    def record(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text():
            texts[text] = text.get_window_extent(renderer).frozen()

    with monkeypatch.context() as patch:
        patch.setattr(Text, "draw", record)
        FigureCanvasAgg(figure).draw()
    return texts


@pytest.mark.parametrize("name", [*FIGURES, *(pytest.param(name, marks=pytest.mark.slow) for name in MORE_FIGURES)])
def test_a_figure_is_fit_to_print(name, monkeypatch):
    figure = plots.drawn((FIGURES | MORE_FIGURES)[name])
    assert figure.get_figwidth() <= 6.3
    assert figure.get_figheight() <= 9
    texts = printed_texts(figure, monkeypatch)
    assert min(text.get_fontsize() for text in texts) >= 7
    page = figure.bbox.padded(1)
    assert [text for text, box in texts.items() if not (page.contains(*box.min) and page.contains(*box.max))] == []
    assert [(a, b) for a, b in combinations(texts, 2) if texts[a].padded(-0.5).overlaps(texts[b])] == []
    for axes in figure.axes:
        assert not any(legend.get_window_extent().overlaps(axes.bbox) for legend in figure.legends)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["alignment", "map", "components", "steering-of-one", "separation", "by-size"])
def test_an_svg_is_valid_and_has_the_names(name):
    svg = plots.image_files(name, (FIGURES | MORE_FIGURES)[name])[f"{name}.svg"]
    assert "WWW" in "".join(ElementTree.fromstring(svg).itertext())


def test_a_crowded_map_names_as_many_as_it_is_asked_for_at_their_own_dots():
    (axes,) = plots.drawn(crowded_map).axes
    assert len(axes.texts) == 25
    for text in axes.texts:
        assert list(text.xy) == list(PLACES[int(text.get_text().split(":")[0])])

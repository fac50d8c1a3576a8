"""The first paper's Figure 4 and appendix E: how alignment changes from layer to layer.

The figures give no numbers, so each of the text's claims is a test on our counts.
"""

import posixpath
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from lc_ray.comparison import figures
from lc_ray.reproduction.findings import NOT_RUN, TOO_FEW, Section, claim_verdict
from lc_ray.reproduction.workshop import Workshop, aligned_counts
from lc_ray.run.figures import layer_figures
from lc_ray.run.reading import Run
from lc_ray.run.stored import open_finished

_FEWEST_TO_TELL = 5
# A tag set's aligned concepts, by layer.
_Counts = dict[str, np.ndarray]


def _peak(counts: np.ndarray) -> float:
    """Say where a count is highest, from 0 at the embeddings to 1 at the last layer."""
    return float(np.flatnonzero(counts == counts.max()).mean() / max(len(counts) - 1, 1))


def _slope(counts: np.ndarray) -> float:
    return float(np.polyfit(np.arange(len(counts)), counts, 1)[0])


@dataclass(frozen=True)
class _Claim:
    tagset: str
    text: str
    holds: Callable[[np.ndarray], bool]


_CLAIMS = [
    _Claim("ngram", "N-grams are highest at layer 0, and fall", lambda c: c[0] == c.max() and _slope(c) < 0),
    _Claim("suffix", "Suffixes peak above layer 0, in the lower half", lambda c: 0 < _peak(c) <= 0.5),
    _Claim("casing", "Casing rises", lambda c: _slope(c) > 0 and _peak(c) > 0.5),
    _Claim("pos", "POS peaks in the upper two thirds", lambda c: _peak(c) >= 1 / 3),
    _Claim("sem", "SEM peaks in the upper two thirds", lambda c: _peak(c) >= 1 / 3),
    _Claim("ccg", "CCG peaks in the upper two thirds", lambda c: _peak(c) >= 1 / 3),
    _Claim("chunk", "Chunks peak in the upper two thirds", lambda c: _peak(c) >= 1 / 3),
    _Claim("wordnet", "WordNet peaks in the lower half", lambda c: _peak(c) <= 0.5),
    _Claim("liwc", "LIWC peaks in the lower half", lambda c: _peak(c) <= 0.5),
    _Claim("first_word", "First word peaks in the top quarter", lambda c: _peak(c) >= 0.75),
]
_SUFFIXES_FALL = _Claim("suffix", "Suffixes only fall", lambda c: c[0] == c.max() and _slope(c) < 0)
_HEAD = ["The paper's claim", "First, middle and last layer", "Peak", "Verdict"]


def sections(workshop: Workshop) -> Iterator[Section]:
    """Make Figure 4, and Figure 11 if there is a second model."""
    settings = workshop.settings
    size = workshop.size
    recipe: dict[str, Any] = {"sample": size.layer_sentences, "k": size.layer_k, "layers": "all", "rules": "conceptx"}
    runs = [workshop.run("first-model", **recipe)]
    if settings.second_model:
        runs.append(workshop.run("second-model", model=settings.second_model, **recipe))
    counts = [_by_layer(run) for run in runs]
    _draw(workshop, runs)

    first = counts[0]
    yield Section(
        "Dalvi et al., Figure 4: alignment by layer",
        f"Aligned concepts of {size.layer_k:,} in {settings.model}, on {runs[0].sentences().num_rows:,} sentences, by "
        f"ConceptX's rules. A tag set that never reaches {_FEWEST_TO_TELL} has too few to tell. The claims are about "
        "the counts themselves, as in the paper. The figure's shaded bands show how much of each count is chance.",
        _HEAD,
        [_test(claim, first) for claim in _CLAIMS],
        figures=["work/layers/alignment.png"],
    )
    if settings.second_model:
        second = counts[1]
        rows = [_test(_SUFFIXES_FALL if claim.tagset == "suffix" else claim, second) for claim in _CLAIMS]
        rows.append(_test_peaks("It has more POS concepts than the first", "pos", second, first, is_higher=True))
        rows.append(_test_peaks("It has fewer WordNet concepts", "wordnet", second, first, is_higher=False))
        yield Section("Dalvi et al., Figure 11: RoBERTa", f"The same for {settings.second_model}.", _HEAD, rows)


def _by_layer(run: Run) -> _Counts:
    counts = [aligned_counts(run, layer) for layer in run.layers]
    return {name: np.array([of_layer[name] for of_layer in counts]) for name in counts[0]}


def _draw(workshop: Workshop, runs: list[Run]) -> None:
    """Write the figure of `lc-ray compare`, with a line for each model."""
    rows = []
    for run in runs:
        model = posixpath.basename(run.settings["model"])
        stored = open_finished(run.path)
        for layer in run.layers:
            found = layer_figures(stored, layer)
            by_tagset = found["tagsets"]
            about = {"run": model, "layer": layer, "concepts": found["k"]}
            for tagset in filter(by_tagset.__contains__, (claim.tagset for claim in _CLAIMS)):
                rows.append({**about, "tagset": tagset, **by_tagset[tagset]})
    workshop.write({f"work/layers/{name}": content for name, content in figures.render(rows, [], []).items()})


def _test(claim: _Claim, by_tagset: _Counts) -> list[str]:
    if claim.tagset not in by_tagset:
        return [claim.text, "", "", NOT_RUN]
    counts = by_tagset[claim.tagset]
    verdict = claim_verdict(claim.holds(counts)) if counts.max() >= _FEWEST_TO_TELL else TOO_FEW
    some_layers = f"{counts[0]}, {counts[len(counts) // 2]}, {counts[-1]}"
    return [claim.text, some_layers, f"{counts.max()} at layer {counts.argmax()}", verdict]


def _test_peaks(text: str, tagset: str, second: _Counts, first: _Counts, is_higher: bool) -> list[str]:
    """Test a claim on which model has the higher peak."""
    if tagset not in first:
        return [text, "", "", NOT_RUN]
    own = second[tagset].max()
    other = first[tagset].max()
    return [text, "", f"{own} against {other}", claim_verdict(own > other if is_higher else own < other)]

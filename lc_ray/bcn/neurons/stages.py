"""`lc-ray bcn neurons`: draw a balanced sample, encode it again at every layer, and probe it."""

import os
import posixpath
import re
from dataclasses import dataclass
from typing import Any, TypedDict, Unpack, cast

import numpy as np
import pyarrow.compute as pc

from lc_ray import engine
from lc_ray.bcn.building.ledger import open_bcn
from lc_ray.bcn.figures import neuron_files
from lc_ray.bcn.neurons import probing
from lc_ray.bcn.neurons.sampling import Sample, draw_sample
from lc_ray.bcn.neurons.vectors import encode_neurons
from lc_ray.bcn.settings import NeuronSettings
from lc_ray.corpus.sample import percentiles
from lc_ray.encode.model import recall
from lc_ray.errors import InputError
from lc_ray.progress import Reporter
from lc_ray.run.context import Context
from lc_ray.run.records import digest
from lc_ray.run.resolved import FilesResolved
from lc_ray.settings import checked
from lc_ray.settings.options import Location, NeuronOptions
from lc_ray.spreadsheet import csv_bytes
from lc_ray.stages.model import resolve_layers
from lc_ray.stages.reading import layers_with_site
from lc_ray.store.folder import Folder


@dataclass
class NeuronsResolved(FilesResolved):
    """What a pass of `lc-ray bcn neurons` records."""

    KIND = "neurons"

    found: dict[str, Any] | None = None  # The command's summary.


class NeuronSummary(TypedDict):
    """What `find_neurons` found. The accuracies are on the test split."""

    target: str
    instances: int
    types: int
    layers: list[int]
    neurons: int
    accuracy: float
    control: float
    fewest: int
    fewest_accuracy: float
    fewest_control: float
    random_accuracy: float
    curve: list[dict[str, float]]
    chosen: list[dict[str, float]]
    margin: float
    files: list[str]
    notes: list[str]


def find_neurons(
    bcn: Location, output: Location | None = None, *, progress: bool = True, **settings: Unpack[NeuronOptions]
) -> NeuronSummary:
    """Rank the neurons that carry a label, a concept or a tag, and find the fewest that suffice.

    Args:
        bcn: The folder that `build_bcn` made.
        output: The report's folder. The default is one under `neurons` inside the BCN.
        progress: Whether to show progress on stderr.
        **settings: The flags of `lc-ray bcn neurons` with underscores. One of `label`, `concept` and
            `tag` is needed.

    Returns:
        The summary of `lc-ray bcn neurons --json`, with the `chosen` neurons.

    Raises:
        InputError: The target doesn't exist or has too few occurrences, or a setting can't be used.

    Examples:
        >>> built = lc_ray.build_bcn("runs/bert", "news.txt", "bcn", progress=False)
        >>> lc_ray.find_neurons("bcn", tag="casing:title", layers=0, size=100, progress=False)["instances"]
        100
    """
    return _find(os.fspath(bcn), output, checked(settings, NeuronSettings), Reporter(not progress))


def _find(path: str, output: Location | None, settings: NeuronSettings, reporter: Reporter) -> NeuronSummary:
    target = _name_target(settings)
    bcn = open_bcn(path)
    if settings.layer is not None:
        bcn = bcn.only(settings.layer)
    elif len(bcn.layers) > 1 and not settings.tag:
        raise InputError(
            f"{bcn.folder.url} has instances of several layers. Say with --layer whose concepts are meant."
        )
    spec = bcn.spec
    folder = Folder(output or posixpath.join(path, "neurons", _folder_name(target, settings)))
    context = Context(folder, NeuronsResolved, settings, reporter)
    layers = resolve_layers(settings.layers, spec.model)
    layers = layers_with_site(spec.model, spec.reading.site, layers, settings.layers is not None)

    sample = draw_sample(bcn, target, settings)
    answers = sample.occurrences["positive"].to_numpy().astype(np.int64)
    split = _split_sample(sample, answers, target, settings.seed)

    source = recall(spec.model, settings.model, None, settings.trust_remote_code)
    with engine.start_for(settings, reporter.say) as started:
        dtype = spec.dtype_on(started)
        vectors, notes = encode_neurons(started, source, dtype, spec.reading, sample.words, layers, reporter)

    # The control task gives each word type a random answer.
    control = (percentiles(sample.occurrences["word"], settings.seed + 1) < 50).astype(np.int64)
    options = {name: getattr(settings, name) for name in ("l1", "l2", "margin", "seed")}
    with reporter.task("Probing", None, "probes") as advance:
        figures = probing.analyse(vectors, answers, control, split, **options, advance=advance)
    order = figures.pop("order")
    weights = figures.pop("weights")
    ranking = _ranking_rows(order, weights, layers, spec.reading.width(spec.model))
    dev_size = int((split == probing.DEV).sum())
    if dev_size * settings.margin < 2:
        notes.append(
            f"The margin is under two of the dev split's {dev_size:,} words, so the count is rough. See the curve."
        )

    positive_words = sample.occurrences.filter(pc.field("positive"))["word"]
    summary = {
        "target": target,
        "instances": int(answers.sum()),
        "layers": layers,
        **figures,
        "chosen": ranking[: figures["fewest"]],
        "types": len(positive_words.unique()),
        "margin": settings.margin,
        "notes": bcn.notes + notes,
    }
    with context, context.writing():
        context.state.resolved.found = summary
        context.outputs.put({"neurons.csv": csv_bytes(ranking), "curve.csv": csv_bytes(figures["curve"])})
        context.outputs.put(neuron_files(summary))
    return cast(NeuronSummary, summary | {"files": [folder.shown(name) for name in context.outputs.files]})


def _name_target(settings: NeuronSettings) -> str:
    """Say what the neurons should tell from the rest, such as "concept 12"."""
    choices = {"label": settings.label, "concept": settings.concept, "tag": settings.tag}
    given = [f"{kind} {value}" for kind, value in choices.items() if value is not None]
    if len(given) != 1:
        raise InputError("Give one of --label, --concept and --tag: what the neurons should tell from the rest.")
    return given[0]


def _folder_name(target: str, settings: NeuronSettings) -> str:
    """Name a report's folder by its target and a hash of the settings that affect it."""
    readable = re.sub(r"[^A-Za-z0-9]+", "-", target)[:60].strip("-")
    key = digest(settings.key_inputs("neurons"))
    return f"{readable}-{key[:6]}"


def _split_sample(sample: Sample, answers: np.ndarray, target: str, seed: int) -> np.ndarray:
    """Give each word the split of its sentence: 80% of the sentences are for training, 10% for dev and 10% for test.

    Raises:
        InputError: A split lacks one of the two answers.
    """
    split_of_sentence = np.searchsorted([80, 90], percentiles(sample.texts, seed), "right")
    split = split_of_sentence[sample.words.sentence]
    for part in (probing.TRAIN, probing.DEV, probing.TEST):
        if len(set(answers[split == part])) < 2:
            raise InputError(f"There are too few sentences of {target} to split them in three. Build with more text.")
    return split


def _ranking_rows(order: np.ndarray, weights: np.ndarray, layers: list[int], width: int) -> list[dict[str, Any]]:
    """Describe the neurons from best to worst. `order` holds columns of vectors whose layers lie side by side."""
    rows = []
    for rank, column in enumerate(order.tolist(), 1):
        layer_index, neuron = divmod(column, width)
        rows.append({"rank": rank, "layer": layers[layer_index], "neuron": neuron, "weight": float(weights[column])})
    return rows

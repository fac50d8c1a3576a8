"""The rows of the tables in a data set's card, and of its audit sample.

`word_counts` is always a table with a row for each concept and word type, and their number of instances in `tokens`.
"""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from pathlib import PurePath
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.bcn.building.ledger import Bcn, CorpusFile, PinnedLayer
from lc_ray.bcn.exporting.columns import Columns
from lc_ray.bcn.exporting.layers import Numbering
from lc_ray.bcn.settings import ExportSettings
from lc_ray.labels.consolidated import AUTOMATIC, Naming

_MOST_FILE_NAMES = 20


def facts(bcn: Bcn, settings: ExportSettings, columns: Columns) -> dict[str, Any]:
    """List how the data set was made, as names and values. Files and folders are named without their paths."""
    spec = bcn.spec
    file_names = names_of_files(bcn.files)[:_MOST_FILE_NAMES]
    if len(bcn.files) > _MOST_FILE_NAMES:
        file_names.append("...")
    pack = bcn.pins.pack
    clustered_sentences = "included" if bcn.pins.include_training else "left out"
    found = {
        "Concept pack": f"{PurePath(bcn.pins.run.partition('?')[0]).name}. {pack.about}" if pack else None,
        "Model": spec.model.name if spec.model.origin == "hub" else PurePath(spec.model.name).name,
        "Revision": spec.model.revision,
        **{name: value for layer in bcn.pins.layers for name, value in _layer_facts(bcn, layer).items()},
        "Corpus": ", ".join(file_names),
        "The corpus's columns": ", ".join(columns.names) or None,
        "Sentences": bcn.totals.sentences,
        "Words labelled": bcn.pins.words,
        "The clustered sentences": None if pack else clustered_sentences,
        "Labels asked for": ", ".join(settings.label) or None,
        "Most instances of a word type": settings.max_per_word,
        "Text": None if settings.text else "left out; text_hash is XXH3-64 of the line, with single spaces",
        "A row is": None if settings.rows == "instances" else f"a {settings.rows[:-1]}, with lists of its instances",
        "Seed": str(settings.seed),
    }
    return {name: value for name, value in found.items() if value is not None}


def _layer_facts(bcn: Bcn, layer: PinnedLayer) -> dict[str, Any]:
    spec = layer.spec
    found = {
        "Clustering": f"{spec.clustering}, {spec.k:,} concepts",
        "Threshold": f"{spec.threshold:g}",
        "Held-out precision": layer.figures["held_out"]["precision"],
    }
    if len(bcn.layers) == 1:
        return {"Layer": str(spec.layer), **found}
    return {f"{name}, layer {spec.layer}": value for name, value in found.items()}


def names_of_files(files: list[CorpusFile]) -> list[str]:
    """Name each corpus file by as little of the end of its path as tells it from the others.

    Sentences that were given as a list have no path. If there are several such lists, they are numbered.
    """
    paths = [re.split(r"[/\\]", _path_of(file)) for file in files]
    # How many of the paths have each ending.
    endings = Counter(tuple(path[start:]) for path in paths for start in range(len(path)))
    names = []
    for number, path in enumerate(paths, 1):
        from_shortest = (tuple(path[start:]) for start in reversed(range(len(path))))
        own_ending = next((ending for ending in from_shortest if endings[ending] == 1), None)
        names.append("/".join(own_ending) if own_ending else f"{path[-1]} {number}")
    return names


def _path_of(file: CorpusFile) -> str:
    """Give the absolute URL at which a file was first seen, without any query."""
    return file.locations[0].partition("?")[0] if file.locations else file.source


def concept_rows(bcn: Bcn, namings: list[Naming], wanted: np.ndarray, word_counts: pa.Table) -> list[dict[str, Any]]:
    """Describe each concept that `wanted` marks: its labels, its size, and the classifier's precision on it."""
    k = len(namings)
    concepts = word_counts["concept"].to_numpy()
    tokens = np.bincount(concepts, weights=word_counts["tokens"].to_numpy(), minlength=k)
    types = np.bincount(concepts, minlength=k)
    tables = [bcn.only(layer).concepts() for layer in bcn.layers]
    precision = [value for table in tables for value in table["held_out_precision"].to_pylist()]
    numbering = Numbering.of(bcn)
    rows = []
    for concept in np.flatnonzero(wanted).tolist():
        naming = namings[concept]
        place = bisect_right(numbering.edges, concept) - 1
        rows.append(
            {
                **({"layer": bcn.layers[place]} if len(bcn.layers) > 1 else {}),
                "concept": concept - numbering.edges[place],
                "labels": "; ".join(naming.labels),
                "label_source": naming.source,
                "made_by": naming.made_by,
                "meaningful": naming.meaningful,
                "tokens": int(tokens[concept]),
                "types": int(types[concept]),
                "held_out_precision": precision[concept],
            }
        )
    return rows


def label_rows(namings: list[Naming], word_counts: pa.Table) -> list[dict[str, Any]]:
    """Describe each label that has instances, with the automatic labels last.

    A word that two concepts of a label share counts as one type of that label.
    """
    word_counts = word_counts.sort_by("concept")
    # The rows of concept c start at starts[c], and there are sizes[c] of them.
    starts = np.searchsorted(word_counts["concept"].to_numpy(), np.arange(len(namings) + 1))
    sizes = np.diff(starts)
    concepts_of_label: dict[tuple[bool, str], list[int]] = defaultdict(list)
    for concept in np.flatnonzero(sizes).tolist():
        is_automatic = namings[concept].source == AUTOMATIC
        for label in namings[concept].labels:
            concepts_of_label[is_automatic, label].append(concept)

    rows = []
    for (_, label), concepts in sorted(concepts_of_label.items()):
        label_counts = pa.concat_tables(word_counts.slice(starts[concept], sizes[concept]) for concept in concepts)
        sources = {namings[concept].source for concept in concepts}
        makers = {namings[concept].made_by for concept in concepts}
        rows.append(
            {
                "label": label,
                "label_source": "; ".join(sorted(sources)),
                "made_by": "; ".join(sorted(makers)),
                "concepts": len(concepts),
                "tokens": pc.sum(label_counts["tokens"]).as_py(),
                "types": len(label_counts["word"].unique()),
            }
        )
    return rows


def audit_row(instance: dict[str, Any]) -> dict[str, Any]:
    """Show an instance [[marked]] in its sentence, with an empty column `correct` for a person to fill in."""
    words = instance["words"]
    start = instance["position"] - instance["offset"]
    before = words[:start]
    after = words[start + instance.get("length", 1) :]
    return {
        **({"layer": instance["layer"]} if "layer" in instance else {}),
        "concept": instance["concept"],
        "labels": "; ".join(instance["labels"]),
        "word": instance["word"],
        "sentence": " ".join([*before, f"[[{instance['word']}]]", *after]),
        "correct": "",
        "confidence": round(instance["confidence"], 4),
        "sentence_id": instance["sentence_id"],
        "position": instance["position"],
    }

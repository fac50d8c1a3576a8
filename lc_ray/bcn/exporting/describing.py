"""The rows of the tables in a data set's card, and of its audit sample.

`word_counts` is always a table as `DataWriter.count_words` makes it.
"""

import re
from bisect import bisect_right
from collections import Counter
from pathlib import PurePath
from typing import Any

import numpy as np
import pyarrow as pa

from lc_ray.bcn.building.ledger import Bcn, CorpusFile, PinnedLayer
from lc_ray.bcn.exporting.columns import Columns
from lc_ray.bcn.instances import InstanceReader, Numbering
from lc_ray.bcn.settings import ExportSettings
from lc_ray.labels.consolidated import Naming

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
        **{name: value for layer in bcn.pins.layers for name, value in _layer_facts(bcn, layer, settings).items()},
        "Corpus": ", ".join(file_names),
        "The corpus's columns": ", ".join(columns.names) or None,
        "Sentences": bcn.totals.sentences,
        "Words labelled": bcn.pins.words,
        "The clustered sentences": None if pack else clustered_sentences,
        "Labels asked for": ", ".join(settings.label) or None,
        "Concepts asked for": ", ".join(map(str, settings.concept)) or None,
        "Most instances of a word type": settings.max_per_word,
        "Text": None if settings.text else "left out; text_hash is XXH3-64 of the line, with single spaces",
        "A row is": None if settings.rows == "instances" else f"a {settings.rows[:-1]}, with lists of its instances",
        "Seed": str(settings.seed),
    }
    return {name: value for name, value in found.items() if value is not None}


def _layer_facts(bcn: Bcn, layer: PinnedLayer, settings: ExportSettings) -> dict[str, Any]:
    spec = layer.spec
    threshold = spec.threshold if settings.threshold is None else settings.threshold
    precision, recall = layer.held_out_at(threshold)
    found = {
        "Clustering": f"{spec.clustering}, {spec.k:,} concepts",
        "Threshold": f"{threshold:g}",
        "Held-out precision": precision,
        "Held-out recall": recall,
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


def concept_rows(
    bcn: Bcn, namings: list[Naming], wanted: np.ndarray, word_counts: pa.Table, threshold: float | None
) -> list[dict[str, Any]]:
    """Describe each concept that `wanted` marks: its labels, its size, and the classifier's scores on it."""
    tokens, types = _sizes(word_counts, len(namings))
    scores = [row for layer in bcn.layers for row in _held_out_scores(bcn.only(layer), threshold)]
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
                **scores[concept],
            }
        )
    return rows


def _held_out_scores(bcn: Bcn, threshold: float | None) -> list[dict[str, float | None]]:
    """List the precision and the recall of each of a layer's concepts. They are known at the BCN's own threshold."""
    rows = bcn.concepts().to_pylist() if threshold in (None, bcn.spec.threshold) else [{}] * bcn.spec.k
    return [{name: row.get(name) for name in ("held_out_precision", "held_out_recall")} for row in rows]


def _sizes(word_counts: pa.Table, groups: int) -> tuple[np.ndarray, np.ndarray]:
    """Count the tokens and the types of each group. There are at least so many `groups`."""
    group = word_counts["group"].to_numpy()
    return np.bincount(group, word_counts["tokens"].to_numpy(), groups), np.bincount(group, minlength=groups)


def label_rows(reader: InstanceReader, word_counts: pa.Table) -> list[dict[str, Any]]:
    """Describe each label that instances are listed with, with the automatic labels last.

    `concepts` counts those whose probabilities were added up for it.
    """
    hierarchy = reader.hierarchy
    k = len(reader.namings)
    tokens, types = _sizes(word_counts, k + len(hierarchy.names))
    carriers = hierarchy.members.T.tocsr()
    used = np.flatnonzero(tokens[k:]).tolist()
    rows = []
    for label in sorted(used, key=lambda label: (hierarchy.is_automatic[label], hierarchy.names[label])):
        namings = [reader.namings[concept] for concept in carriers[[label]].indices]
        rows.append(
            {
                "label": hierarchy.names[label],
                "label_source": "; ".join(sorted({naming.source for naming in namings})),
                "made_by": "; ".join(sorted({naming.made_by for naming in namings})),
                "concepts": len(namings),
                "tokens": int(tokens[k + label]),
                "types": int(types[k + label]),
            }
        )
    return rows


def audit_row(instance: dict[str, Any]) -> dict[str, Any]:
    """Show an instance [[marked]] in its sentence, with an empty column `correct` for a person to fill in."""
    words = instance["words"]
    has_concept = instance["concept"] is not None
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
        "confidence": round(instance["confidence"] if has_concept else instance["label_confidences"][0], 4),
        "sentence_id": instance["sentence_id"],
        "position": instance["position"],
    }

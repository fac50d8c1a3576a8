"""The rows of a data set's card, and of its audit sample. `pairs` has the tokens of each concept and word."""

from collections import defaultdict
from pathlib import PurePath
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.bcn.building.ledger import Bcn
from lc_ray.bcn.settings import ExportSettings
from lc_ray.labels.consolidated import AUTOMATIC, Naming


def facts(bcn: Bcn, settings: ExportSettings) -> dict[str, Any]:
    spec = bcn.spec
    held_out = bcn.pins.figures["held_out"]
    found = {
        "Model": spec.model.name if spec.model.origin == "hub" else PurePath(spec.model.name).name,
        "Revision": spec.model.revision,
        "Layer": str(spec.layer),
        "Clustering": f"{spec.clustering}, {spec.k:,} concepts",
        "Threshold": f"{spec.threshold:g}",
        "Held-out precision": held_out["precision"],
        "Corpus": ", ".join(PurePath(entry.source).name for entry in bcn.entries[:20])
        + ", ..." * (len(bcn.entries) > 20),
        "Sentences": sum(shard.sentences.rows for shard in bcn.shards),
        "Words labelled": bcn.pins.words,
        "The clustered sentences": "included" if bcn.pins.include_training else "left out",
        "Labels asked for": ", ".join(settings.label) or None,
        "Most instances of a word type": settings.max_per_word,
        "Text": None if settings.text else "left out; text_hash is XXH3-64 of the line, with single spaces",
        "Seed": str(settings.seed),
    }
    return {name: value for name, value in found.items() if value is not None}


def concept_rows(bcn: Bcn, namings: list[Naming], wanted: np.ndarray, pairs: pa.Table) -> list[dict[str, Any]]:
    concept, k = pairs["concept"].to_numpy(), len(namings)
    tokens, types = np.bincount(concept, pairs["tokens"].to_numpy(), k), np.bincount(concept, minlength=k)
    precision = bcn.table("concepts")["held_out_precision"].to_pylist()
    return [
        {
            "concept": n,
            "labels": "; ".join(namings[n].labels),
            "label_source": namings[n].source,
            "made_by": namings[n].made_by,
            "meaningful": namings[n].meaningful,
            "tokens": int(tokens[n]),
            "types": int(types[n]),
            "held_out_precision": precision[n],
        }
        for n in np.flatnonzero(wanted).tolist()
    ]


def label_rows(namings: list[Naming], pairs: pa.Table) -> list[dict[str, Any]]:
    """A word that two concepts of a label share is one type of that label."""
    pairs = pairs.sort_by("concept")
    edges = np.searchsorted(pairs["concept"].to_numpy(), np.arange(len(namings) + 1))
    holders: dict[tuple[bool, str], list[int]] = defaultdict(list)
    for n in np.flatnonzero(np.diff(edges)).tolist():
        for label in namings[n].labels:
            holders[namings[n].source == AUTOMATIC, label].append(n)
    rows = []
    for (_, label), concepts in sorted(holders.items()):
        own = pa.concat_tables(pairs.slice(edges[n], edges[n + 1] - edges[n]) for n in concepts)
        rows.append(
            {
                "label": label,
                "label_source": "; ".join(sorted({namings[n].source for n in concepts})),
                "made_by": "; ".join(sorted({namings[n].made_by for n in concepts})),
                "concepts": len(concepts),
                "tokens": pc.sum(own["tokens"]).as_py(),
                "types": len(own["word"].unique()),
            }
        )
    return rows


def audit_row(row: dict[str, Any]) -> dict[str, Any]:
    words, at = row["words"], row["position"]
    return {
        "concept": row["concept"],
        "labels": "; ".join(row["labels"]),
        "word": row["word"],
        "sentence": " ".join([*words[max(0, at - 60) : at], f"[[{words[at]}]]", *words[at + 1 : at + 61]]),
        "correct": "",
        "confidence": round(row["confidence"], 4),
        **{name: row[name] for name in ("sentence_id", "position")},
    }

"""What goes into RUN/report.html."""

import posixpath
from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.encode.spec import IMPORTED
from lc_ray.run.concepts import by_concept, ranked_words
from lc_ray.run.manifest import REPORT
from lc_ray.run.reading import Run
from lc_ray.run.status import counts, layer_figures
from lc_ray.run.stored import Stored
from lc_ray.web.page import render

_WORDS, _EXAMPLES, _WAYS = 40, 5, 3


def write_report(stored: Stored) -> None:
    stored.folder.put(REPORT, render(report_data(stored)).encode())


def report_data(stored: Stored) -> dict[str, Any]:
    run, found = Run(stored), overview(stored)
    vocabulary, alignment = stored.table("occurrences", "vocabulary"), run.alignment()
    unions = run.unions()
    layers = [
        row | {"concepts": _concepts(run, row["layer"], vocabulary, alignment, unions)} for row in found["layers"]
    ]
    quoted = [example[0] for layer in layers for concept in layer["concepts"] for example in concept["examples"]]
    sentences = {str(number): words for number, words in stored.sentences_with(np.array(quoted)).items()}
    return found | {"layers": layers, "sentences": sentences}


def overview(stored: Stored) -> dict[str, Any]:
    """All but the concepts and their sentences."""
    state = stored.state
    sources = (stored[f"corpus/{number}"].info["source"] for number in state.under("corpus"))
    return {
        "title": posixpath.basename(stored.folder.root),
        "model": state.settings["model"],
        "corpus": [posixpath.basename(source) for source in sources],
        "threshold": state.settings["threshold"],
        "facts": _facts(stored),
        "counts": counts(stored),
        "notes": state.notes,
        "tagsets": [{"name": name, "description": text} for name, text in stored.tagsets.items()],
        "layers": [layer_figures(stored, layer) for layer in stored.layers],
    }


def _concepts(
    run: Run, layer: int, vocabulary: pa.Table, alignment: pa.Table, unions: pa.Table
) -> list[dict[str, Any]]:
    summary, tokens = run.summary(layer), run.tokens()
    members = tokens.append_column("concept", [run.concepts(layer)])
    # Examples show different words where there are enough, and then a word's later occurrences.
    ranked, ordered = (
        ranked_words(members, vocabulary),
        members.select(["concept", "token_id"]).sort_by("concept"),
    )
    firsts, others = (
        pc.list_slice(by_concept(table, table["token_id"], summary.num_rows), 0, _EXAMPLES).to_pylist()
        for table in (ranked, ordered)
    )
    sentence_id, position = tokens["sentence_id"].to_numpy(), tokens["position"].to_numpy()
    tags, joint, flows = (
        explanations(alignment, layer, "tag"),
        explanations(unions, layer, "tags"),
        _flows(run, layer),
    )
    words, numbers = (pc.list_slice(summary[name], 0, _WORDS).to_pylist() for name in ("words", "counts"))
    return [
        row
        | {
            "stability": row["stability"] and round(row["stability"], 2),
            "words": list(zip(words[c], numbers[c], strict=True)),
            "tags": tags[c],
            "unions": joint[c],
            "flow": flows.get(c),
            "examples": [[int(sentence_id[t]), int(position[t])] for t in dict.fromkeys(firsts[c] + others[c])][
                :_EXAMPLES
            ],
        }
        for c, row in enumerate(summary.drop_columns(["words", "counts"]).to_pylist())
    ]


def explanations(table: pa.Table, layer: int, column: str) -> dict[int, list[list[Any]]]:
    found = defaultdict(list)
    for row in table.filter(pc.field("layer") == layer).to_pylist():
        found[row["concept"]].append([row["tagset"], row[column], round(row["share"], 3)])
    return found


def _flows(run: Run, layer: int) -> dict[int, dict[str, Any]]:
    flows: dict[int, dict[str, Any]] = {}
    for row in run.flow(layer).to_pylist() if layer < run.layers[-1] else []:
        ways = flows.setdefault(row["concept"], {"fate": row["fate"], "to": []})["to"]
        if len(ways) < _WAYS:
            ways.append([row["next_concept"], round(row["share"], 2)])
    return flows


def _facts(stored: Stored) -> list[list[str]]:
    settings, resolved = stored.state.settings, stored.state.resolved
    limits = {
        f"seen at least {settings['min_count']} times": True,
        f"at most {settings['drop_above']}": settings["drop_above"],
        "no function words": settings["drop_closed_class"],
        "and a list of words": settings["words"],
        f"up to {settings['max_occurrences']} occurrences each": settings["max_occurrences"],
    }
    facts = {
        "Model revision": stored.model.revision[:12],
        "Words": "every occurrence" if settings["keep_all"] else ", ".join(text for text, on in limits.items() if on),
        "Pooling": settings["pooling"],
        "Precision": f"{resolved.dtype}, stored as {settings['store_dtype']}",
        "Normalisation": settings["normalize"],
        "Clustering": "exact Ward" if settings["method"] == "ward" else f"{settings['method']} ({resolved.backend})",
        "Stability": settings["stability"] and f"{settings['stability']} subsamples",
        "Fewest word types to align": settings["min_types"] > 1 and settings["min_types"],
        "Seed": str(settings["seed"]),
    }
    if imported := resolved.imported:
        facts["Words"] = "as imported"
        if not imported.own_clusters:
            facts["Clustering"] = f"as imported, or else {facts['Clustering']}"
        if stored.model.origin == IMPORTED:
            facts |= dict.fromkeys(("Model revision", "Pooling", "Precision"))
    return [[name, str(value)] for name, value in facts.items() if value]

"""Gathering what RUN/report.html shows, as JSON values for the page."""

import posixpath
from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.encode.spec import IMPORTED
from lc_ray.run.concepts import by_concept, ranked_words
from lc_ray.run.figures import layer_figures
from lc_ray.run.manifest import REPORT
from lc_ray.run.reading import Run
from lc_ray.run.status import counts
from lc_ray.run.stored import Stored
from lc_ray.web.page import render

# How much the report shows of each concept.
_WORDS = 40
_EXAMPLES = 5
_NEXT_CONCEPTS = 3


def write_report(stored: Stored) -> None:
    """Write a run's report into its folder."""
    stored.folder.put(REPORT, render(report_data(stored)).encode())


def report_data(stored: Stored) -> dict[str, Any]:
    """Gather the overview, every layer's concepts, and the sentences that their examples quote."""
    run = Run(stored)
    data = overview(stored)
    vocabulary = stored.table("occurrences", "vocabulary")
    alignment = run.alignment()
    unions = run.unions()
    quoted_ids = []
    for layer in data["layers"]:
        layer["concepts"] = _concepts(run, layer["layer"], vocabulary, alignment, unions)
        for concept in layer["concepts"]:
            quoted_ids += [sentence_id for sentence_id, _ in concept["examples"]]
    quoted = stored.sentences_with(np.array(quoted_ids))
    data["sentences"] = {str(sentence_id): words for sentence_id, words in quoted.items()}
    return data


def overview(stored: Stored) -> dict[str, Any]:
    """Gather what the report says of the run as a whole: all but the concepts and their sentences."""
    state = stored.state
    sources = [stored[f"corpus/{number}"].info["source"] for number in state.under("corpus")]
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


def explanations(table: pa.Table, layer: int, column: str) -> dict[int, list[list[Any]]]:
    """Group a layer's rows of `Run.alignment` or `Run.unions` by concept, each as [tag set, `column`, share].

    A concept without rows gives an empty list.
    """
    grouped = defaultdict(list)
    for row in table.filter(pc.field("layer") == layer).to_pylist():
        grouped[row["concept"]].append([row["tagset"], row[column], round(row["share"], 3)])
    return grouped


def _concepts(
    run: Run, layer: int, vocabulary: pa.Table, alignment: pa.Table, unions: pa.Table
) -> list[dict[str, Any]]:
    """Describe each of a layer's concepts."""
    summary = run.summary(layer)
    examples = _examples(run, layer, vocabulary, summary.num_rows)
    tags_of = explanations(alignment, layer, "tag")
    unions_of = explanations(unions, layer, "tags")
    flows = _flows(run, layer)
    words = pc.list_slice(summary["words"], 0, _WORDS).to_pylist()
    word_counts = pc.list_slice(summary["counts"], 0, _WORDS).to_pylist()
    rows = summary.drop_columns(["words", "counts"]).to_pylist()
    for concept, row in enumerate(rows):
        if row["stability"] is not None:
            row["stability"] = round(row["stability"], 2)
        row["words"] = list(zip(words[concept], word_counts[concept], strict=True))
        row["tags"] = tags_of[concept]
        row["unions"] = unions_of[concept]
        row["flow"] = flows.get(concept)
        row["examples"] = examples[concept]
    return rows


def _examples(run: Run, layer: int, vocabulary: pa.Table, k: int) -> list[list[list[int]]]:
    """Choose each concept's examples, as [sentence_id, position].

    They show different words where there are enough, and then a word's later occurrences.
    """

    def first_token_ids(table: pa.Table) -> list[list[int]]:
        return pc.list_slice(by_concept(table, table["token_id"], k), 0, _EXAMPLES).to_pylist()

    tokens = run.tokens()
    members = tokens.append_column("concept", [run.concepts(layer)])
    of_different_words = first_token_ids(ranked_words(members, vocabulary))
    in_corpus_order = first_token_ids(members.select(["concept", "token_id"]).sort_by("concept"))
    sentence_id = tokens["sentence_id"].to_numpy()
    position = tokens["position"].to_numpy()
    examples = []
    for preferred, others in zip(of_different_words, in_corpus_order, strict=True):
        chosen = list(dict.fromkeys(preferred + others))[:_EXAMPLES]
        examples.append([[int(sentence_id[token]), int(position[token])] for token in chosen])
    return examples


def _flows(run: Run, layer: int) -> dict[int, dict[str, Any]]:
    """Give each concept's fate in the next layer, and the concepts that take most of it there."""
    flows: dict[int, dict[str, Any]] = {}
    if layer == run.layers[-1]:
        return flows
    for row in run.flow(layer).to_pylist():
        flow = flows.setdefault(row["concept"], {"fate": row["fate"], "to": []})
        if len(flow["to"]) < _NEXT_CONCEPTS:
            flow["to"].append([row["next_concept"], round(row["share"], 2)])
    return flows


def _facts(stored: Stored) -> list[list[str]]:
    """List how the run was made, as [name, value]."""
    settings = stored.state.settings
    resolved = stored.state.resolved
    method = "exact Ward" if settings["method"] == "ward" else f"{settings['method']} ({resolved.backend})"
    facts = {
        "Model revision": stored.model.revision[:12],
        "Words": _selection_in_words(settings),
        "Pooling": settings["pooling"],
        "Precision": f"{resolved.dtype}, stored as {settings['store_dtype']}",
        "Normalisation": settings["normalize"],
        "Clustering": method,
        "Stability": f"{settings['stability']} subsamples" if settings["stability"] else None,
        "Fewest word types to align": str(settings["min_types"]) if settings["min_types"] > 1 else None,
        "Seed": str(settings["seed"]),
    }
    if resolved.imported:
        facts["Words"] = "as imported"
        if not resolved.imported.own_clusters:
            facts["Clustering"] = f"as imported, or else {method}"
    if stored.model.origin == IMPORTED:
        # Without the model, nothing is known of these.
        facts |= dict.fromkeys(("Model revision", "Pooling", "Precision"))
    return [[name, value] for name, value in facts.items() if value]


def _selection_in_words(settings: dict[str, Any]) -> str:
    if settings["keep_all"]:
        return "every occurrence"
    limits = [f"seen at least {settings['min_count']} times"]
    if settings["drop_above"]:
        limits.append(f"at most {settings['drop_above']}")
    if settings["drop_closed_class"]:
        limits.append("no function words")
    if settings["words"]:
        limits.append("and a list of words")
    if settings["max_occurrences"]:
        limits.append(f"up to {settings['max_occurrences']} occurrences each")
    return ", ".join(limits)

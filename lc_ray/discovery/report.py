"""Gathering what RUN/report.html shows, as JSON values for the page."""

import posixpath
from itertools import pairwise
from typing import Any

import numpy as np

from lc_ray.align.overlap import flow
from lc_ray.corpus.units import PHRASE, SENTENCE
from lc_ray.discovery.methods import methods
from lc_ray.discovery.report_size import EVERYWHERE, IN_LAST_LAYER, LARGEST, Detail, details, left_out
from lc_ray.encode.spec import IMPORTED
from lc_ray.run.alignments import aligned_pairs, aligned_unions, explanations
from lc_ray.run.catalogue import CORPUS
from lc_ray.run.excerpts import Excerpts
from lc_ray.run.figures import layer_figures
from lc_ray.run.outdated import outdated_notes
from lc_ray.run.settings import RunSettings
from lc_ray.run.status import counts
from lc_ray.run.stored import Stored
from lc_ray.run.tables import read_concepts
from lc_ray.run.word_index import Members, WordCounts, WordIndex
from lc_ray.web.page import render

Json = dict[str, Any]
_NEXT_CONCEPTS = 3


def report_page(stored: Stored) -> bytes:
    """Make a run's report, as one page of HTML."""
    return _largest_that_fits(stored, LARGEST)[1]


def report_data(stored: Stored, largest: int = LARGEST) -> dict[str, Any]:
    """Gather the overview, the concepts and their sentences, in as much detail as fits a page of `largest` bytes."""
    return _largest_that_fits(stored, largest)[0]


def _largest_that_fits(stored: Stored, largest: int) -> tuple[dict[str, Any], bytes]:
    """Try less and less detail until the page fits, and return its data and its bytes."""
    about = overview(stored)
    types = [stored.table(f"concepts/{layer}", "about", ["types"])["types"].to_numpy() for layer in stored.layers]
    in_sentences = about["counts"]["words"] if stored.unit == SENTENCE else 0
    ladder = details(types, stored["occurrences"].tables["vocabulary"].rows, in_sentences, largest)
    gatherer = _ConceptGatherer(stored, ladder[0])
    for detail in ladder:
        concepts, sentences = gatherer.trimmed(detail)
        layers = [row | {"concepts": concepts[row["layer"]]} for row in about["layers"]]
        data = about | {"layers": layers, "sentences": sentences, "leftOut": left_out(layers, detail, largest)}
        page = render(data).encode()
        if len(page) <= largest:
            break
    return data, page


def overview(stored: Stored) -> dict[str, Any]:
    """Gather what the report says of the run as a whole: all but the concepts and their sentences."""
    state = stored.state
    sources = [CORPUS.facts(stored[f"corpus/{number}"]).source for number in state.under("corpus")]
    return {
        "title": posixpath.basename(stored.folder.root),
        "model": stored.settings.model,
        "corpus": [posixpath.basename(source) for source in sources],
        "threshold": stored.settings.threshold,
        "facts": _facts(stored),
        "methods": methods(stored),
        "counts": counts(stored),
        "notes": state.notes + outdated_notes(stored),
        "tagsets": [{"name": name, "description": text} for name, text in stored.tagsets.items()],
        "layers": [layer_figures(stored, layer) for layer in stored.layers],
    }


def _facts(stored: Stored) -> list[list[str]]:
    """List how the run was made, as [name, value]."""
    settings = stored.settings
    resolved = stored.state.resolved
    ward = "approximate Ward" if settings.approximate else "exact Ward"
    method = ward if settings.method == "ward" else f"{settings.method} ({resolved.backend})"
    facts = {
        "Model revision": stored.model.revision[:12],
        "Words": _selection_in_words(settings, stored.reading.drops_first_word),
        "Phrases": posixpath.basename(settings.phrases or "collocations") if stored.unit == PHRASE else None,
        "The model reads": "the text as it was written" if stored.reading.as_written else None,
        "Site": stored.reading.site.name if stored.reading.site else None,
        "Pooling": stored.reading.pooling.replace("_", ": "),
        "Precision": f"{resolved.dtype}, stored as {settings.store_dtype}",
        "Normalisation": stored.normalising,
        "Clustering": method,
        "Stability": f"{settings.stability} subsamples" if settings.stability else None,
        "Fewest word types to align": str(settings.min_types) if settings.min_types > 1 else None,
        "Seed": str(settings.seed),
    }
    if resolved.imported:
        facts["Words"] = "as imported"
        if not resolved.imported.own_clusters:
            facts["Clustering"] = f"as imported, or else {method}"
    if stored.model.origin == IMPORTED:
        # Without the model, nothing is known of these.
        facts |= dict.fromkeys(("Model revision", "Pooling", "Precision"))
    return [[name, value] for name, value in facts.items() if value]


def _selection_in_words(settings: RunSettings, drops_first_word: bool) -> str:
    if settings.unit == SENTENCE:
        return "whole sentences"
    but_first = ", but no sentence's first word" if drops_first_word else ""
    if settings.keep_all:
        return f"every occurrence{but_first}"
    limits = [f"seen at least {settings.min_count} times"]
    if settings.drop_above:
        limits.append(f"at most {settings.drop_above}")
    if settings.drop_closed_class:
        limits.append("no function words")
    if settings.words:
        limits.append("and a list of words")
    if settings.max_occurrences:
        limits.append(f"up to {settings.max_occurrences} occurrences each")
    return ", ".join(limits) + but_first


def _mark_leading(concepts: list[Json]) -> None:
    """Pair each token_id of `ofWords` with whether no other of a layer's concepts has more of its word."""
    most: dict[str, int] = {}
    for concept in concepts:
        for word, count in concept["words"]:
            most[word] = max(count, most.get(word, 0))
    for concept in concepts:
        of_words = zip(concept["ofWords"], concept["words"], strict=False)
        concept["ofWords"] = [(token_id, count == most[word]) for token_id, (word, count) in of_words]


class _ConceptGatherer:
    """Every layer's concepts in the most detail that the report may have. Less detail is cut from that."""

    def __init__(self, stored: Stored, detail: Detail) -> None:
        self._stored = stored
        self._detail = detail
        self._words = WordIndex(stored)
        # Each layer's concepts are held from the largest down, with the token_ids of their examples.
        self._by_layer = {layer: self._concepts(layer) for layer in stored.layers}
        for layer, following in pairwise(stored.layers):
            self._add_flows(layer, following)
        concepts = [concept for own in self._by_layer.values() for concept in own]
        examples = [token for concept in concepts for token in concept["examples"]]
        examples += [token for concept in concepts for token, _ in concept["ofWords"]]
        token_ids = np.unique(np.array(examples, np.int64))
        quotes = Excerpts(stored, keep=False).quote(token_ids)
        self._excerpts = {token: quote.written for token, quote in zip(token_ids.tolist(), quotes, strict=True)}

    def trimmed(self, detail: Detail) -> tuple[dict[int, list[Json]], list[str]]:
        """Give each layer's concepts in some detail, and the sentences that their examples point into."""
        places: dict[str, int] = {}

        def example(token_id: int) -> list[int]:
            before, marked, after = self._excerpts[token_id]
            return [places.setdefault(before + marked + after, len(places)), len(before), len(before) + len(marked)]

        by_layer: dict[int, list[Json]] = {}
        for layer, largest_first in self._by_layer.items():
            by_layer[layer] = []
            has_quotes = detail.quoted and (detail.quoted != IN_LAST_LAYER or layer == self._stored.layers[-1])
            for concept in sorted(largest_first[: detail.concepts], key=lambda concept: concept["concept"]):
                examples = [example(token_id) for token_id in concept["examples"][: detail.sentences]]
                words = concept["words"][: detail.keywords if self._words.of_sentences else detail.words]
                of_words = [
                    example(token_id) if leads or detail.quoted == EVERYWHERE else 0
                    for token_id, leads in concept["ofWords"][: len(words) if has_quotes else 0]
                ]
                kept = {"words": words, "examples": examples, "ofWords": of_words}
                by_layer[layer].append(concept | kept)
        return by_layer, list(places)

    def _assignment(self, layer: int) -> np.ndarray:
        return read_concepts(self._stored.folder, self._stored[f"concepts/{layer}"].tables["concepts"])

    def _concepts(self, layer: int) -> list[Json]:
        stored = self._stored
        rows = stored.table(f"concepts/{layer}", "about", ["concept", "size", "types", "sibling"]).to_pylist()
        if stored.find(f"stability/{layer}"):
            scores = stored.table(f"stability/{layer}", "stability")["stability"].to_pylist()
            for row, score in zip(rows, scores, strict=True):
                row["stability"] = None if score is None else round(score, 2)
        members = Members(self._assignment(layer))
        tags = explanations(aligned_pairs(stored, layer), "tag")
        unions = explanations(aligned_unions(stored, layer), "tags")
        rows = sorted(rows, key=lambda row: -row["size"])[: self._detail.concepts]
        sentences = self._detail.sentences
        for row in rows:
            concept = row["concept"]
            counted = self._words.count(members[concept])
            keywords = self._words.keywords(counted, self._detail.keywords)
            row["words"] = keywords or self._words.spelled(counted, 0, self._detail.words)
            if self._words.of_sentences:
                row["ofSentences"] = True
            row["name"] = self._words.name(counted, keywords)
            row["tags"] = tags[concept]
            row["unions"] = unions[concept]
            row["examples"] = self._words.in_turns(members[concept], counted.words[:sentences])[:sentences].tolist()
            row["ofWords"] = self._first_occurrences(members[concept], counted, keywords) if self._detail.quoted else []
        _mark_leading(rows)
        return rows

    def _first_occurrences(
        self, members: np.ndarray, counted: WordCounts, keywords: list[tuple[str, int]] | None
    ) -> list[int]:
        """Find a concept's first occurrence of each of its words, or its first sentence with each of its keywords."""
        if keywords is None:
            return self._words.in_turns(members, counted.words)[: len(counted.words)].tolist()
        first: dict[str, int] = {}
        sentences = self._words.spellings.take(self._words.of_occurrence[members]).to_pylist()
        for token_id, sentence in zip(reversed(members.tolist()), reversed(sentences), strict=True):
            first |= dict.fromkeys(sentence.split(" "), token_id)
        return [first[word] for word, _ in keywords]

    def _add_flows(self, layer: int, following: int) -> None:
        """Give each concept its fate in the following layer, and the concepts that take most of it there."""
        table = flow(self._assignment(layer), self._assignment(following))
        concept_of_row = table["concept"].to_numpy()
        ranks = np.arange(len(table)) - np.searchsorted(concept_of_row, concept_of_row)
        flows: dict[int, Json] = {}
        for row in table.filter(ranks < _NEXT_CONCEPTS).to_pylist():
            own = flows.setdefault(row["concept"], {"fate": row["fate"], "to": []})
            own["to"].append([row["next_concept"], round(row["share"], 2)])
        for concept in self._by_layer[layer]:
            concept["flow"] = flows[concept["concept"]]

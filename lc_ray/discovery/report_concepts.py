"""Gathering the concepts of a run's report, with their words, tags, fates and sentences."""

from itertools import pairwise
from typing import Any

import numpy as np

from lc_ray.align.overlap import flow
from lc_ray.discovery.report_size import Detail
from lc_ray.run.alignments import aligned_pairs, aligned_unions, explanations
from lc_ray.run.excerpts import Excerpts
from lc_ray.run.stored import Stored
from lc_ray.run.tables import read_concepts
from lc_ray.run.word_index import Members, WordIndex, name_of

Json = dict[str, Any]
_NEXT_CONCEPTS = 3


class ConceptGatherer:
    """Every layer's concepts in the most detail that the report may have. Less detail is cut from that."""

    def __init__(self, stored: Stored, detail: Detail) -> None:
        self._stored = stored
        self._detail = detail
        self._words = WordIndex(stored)
        # Each layer's concepts are held from the largest down, with the token_ids of their examples.
        self._by_layer = {layer: self._concepts(layer) for layer in stored.layers}
        for layer, following in pairwise(stored.layers):
            self._add_flows(layer, following)
        examples = [token for own in self._by_layer.values() for concept in own for token in concept["examples"]]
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
            for concept in sorted(largest_first[: detail.concepts], key=lambda concept: concept["concept"]):
                examples = [example(token_id) for token_id in concept["examples"][: detail.sentences]]
                by_layer[layer].append(concept | {"words": concept["words"][: detail.words], "examples": examples})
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
            row["words"] = self._words.keywords(counted) or self._words.spelled(counted, 0, self._detail.words)
            if self._words.of_sentences:
                row["ofSentences"] = True
            row["name"] = name_of(row["words"])
            row["tags"] = tags[concept]
            row["unions"] = unions[concept]
            row["examples"] = self._words.in_turns(members[concept], counted.words[:sentences])[:sentences].tolist()
        return rows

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

"""Ranking the concepts behind a corpus's predictions, and above all behind the wrong ones."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import pyarrow as pa

from lc_ray.explanation.explaining.explainer import Record
from lc_ray.explanation.explaining.one_text import drivers

_CONCEPTS = pa.schema(
    {
        "concept": pa.int32(),
        "name": pa.string(),
        "label": pa.string(),
        "speaks_for": pa.string(),
        "share": pa.float64(),
        "texts": pa.int64(),
        "wrong_share": pa.float64(),
        "right_share": pa.float64(),
        "wrong_texts": pa.int64(),
        "wrong_words": pa.list_(pa.string()),
    }
)


@dataclass
class _Tally:
    """One concept's part in the predictions. The first two counters go by `is_wrong`: True, False or None."""

    shares: dict[bool | None, float] = field(default_factory=lambda: defaultdict(float))
    texts: Counter[bool | None] = field(default_factory=Counter)
    by_class: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    words_in_wrong: dict[str, float] = field(default_factory=lambda: defaultdict(float))


def rank_concepts(records: list[Record], titles: list[Record], top: int) -> pa.Table:
    """Rank the concepts by their share of the attribution in wrong predictions, and then in all."""
    tallies: dict[int, _Tally] = defaultdict(_Tally)
    for record in records:
        supporting = drivers(record, len(record["words"]) + len(record["phrases"]))
        total = sum(unit["attribution"] for unit in supporting)
        supporting = [unit for unit in supporting if unit["concept"] is not None]
        for unit in supporting:
            tally = tallies[unit["concept"]]
            share = unit["attribution"] / total
            tally.shares[record["is_wrong"]] += share
            tally.by_class[record["explained"]] += share
            if record["is_wrong"]:
                tally.words_in_wrong[unit["word"]] += share
        for concept in {unit["concept"] for unit in supporting[:top]}:
            tallies[concept].texts[record["is_wrong"]] += 1

    verdicts = Counter(record["is_wrong"] for record in records)
    rows = []
    for concept, tally in sorted(tallies.items()):
        rows.append(
            {
                "concept": concept,
                "name": titles[concept]["name"],
                "label": titles[concept]["label"],
                "speaks_for": _highest_first(tally.by_class)[0],
                "share": sum(tally.shares.values()) / len(records),
                "texts": tally.texts.total(),
                "wrong_share": tally.shares[True] / verdicts[True] if verdicts[True] else None,
                "right_share": tally.shares[False] / verdicts[False] if verdicts[False] else None,
                "wrong_texts": tally.texts[True],
                "wrong_words": _highest_first(tally.words_in_wrong)[:top],
            }
        )
    rows.sort(key=lambda row: (-(row["wrong_share"] or 0), -row["share"]))
    return pa.Table.from_pylist(rows, _CONCEPTS)


def _highest_first(weights: dict[str, float]) -> list[str]:
    return sorted(weights, key=lambda name: -weights[name])

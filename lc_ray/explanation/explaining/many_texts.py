"""Explaining a corpus on the workers, and gathering the texts' records into tables."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from lc_ray.corpus.sample import copy_hashes, first_copies
from lc_ray.corpus.written import WRITTEN
from lc_ray.devices import BUSY
from lc_ray.encode.spec import NOTES
from lc_ray.engine.base import Advance, Engine
from lc_ray.errors import InputError
from lc_ray.explanation.explaining.answers import Answers
from lc_ray.explanation.explaining.attribution import NOT_CONVERGED
from lc_ray.explanation.explaining.explainer import Explainer, Record
from lc_ray.explanation.explaining.one_text import drivers
from lc_ray.explanation.explaining.ranking import rank_concepts
from lc_ray.explanation.intervals import mean_with_interval
from lc_ray.progress import Reporter

_TEXTS_IN_JOB = 16
_TEXTS = pa.schema(
    {
        "text_id": pa.int64(),
        "source": pa.string(),
        "line": pa.int64(),
        "text": pa.string(),
        "position": pa.int32(),
        "prediction": pa.string(),
        "probability": pa.float64(),
        "answer": pa.string(),
        "is_wrong": pa.bool_(),
        "top_words": pa.list_(pa.string()),
        "drop_without_top": pa.float64(),
        "drop_without_random": pa.float64(),
        "explained": pa.string(),
    }
)
_WORDS = pa.schema(
    {
        "text_id": pa.int64(),
        "position": pa.int32(),
        "length": pa.int32(),
        "word": pa.string(),
        "attribution": pa.float64(),
        "concept": pa.int32(),
        "confidence": pa.float64(),
    }
)


@dataclass(frozen=True)
class Explanations:
    """Why a model gave the texts of a corpus their predictions.

    Attributes:
        layer: The layer of the concepts.
        texts: A row for each text: its `prediction` and `probability`, the right `answer`, whether it `is_wrong`, its
            `top_words`, how far the probability falls without the top words and without random ones, and the class
            that is `explained`.
        words: A row for each word and phrase: `text_id`, `position`, `length`, `word`, `attribution`, `concept` and
            `confidence`.
        concepts: A row for each concept that speaks for some prediction, with those behind wrong ones first. `share`
            is its mean share of a text's positive attribution, and `texts` counts those in which it has a top word.
            `wrong_share`, `right_share` and `wrong_texts` are the same over the wrong or the right predictions.
        wrong: How many predictions are wrong, or None if the corpus has no answers.
        faithfulness: The mean fall without the `top` words and without `random` ones, over so many `texts`, and the
            `low` and `high` ends of a 95% interval for their difference. It is None if every text is too short.
        files: The paths of the tables, if they were written.
        notes: Warnings, and counts of whatever was sampled or left out.
    """

    layer: int
    texts: pa.Table = field(repr=False)
    words: pa.Table = field(repr=False)
    concepts: pa.Table = field(repr=False)
    wrong: int | None
    faithfulness: dict[str, Any] | None
    files: list[str] = field(repr=False)
    notes: list[str]


@dataclass(frozen=True)
class _Job:
    first_id: int
    texts: pa.Table
    answers: list[Any]


class _Worker:
    """Holds an explainer, and explains the texts of one job at a time."""

    def __init__(self, make_explainer: Callable[[str], Explainer], device: str) -> None:
        self._explainer = make_explainer(device)
        self._lock = threading.Lock()
        self._threads = torch.get_num_threads()

    def __call__(self, job: _Job, advance: Advance) -> dict[int, Record]:
        records = {}
        with self._lock, BUSY.working():
            torch.set_num_threads(self._threads)
            for row, answer in enumerate(job.answers):
                record = self._explainer.explain(job.texts.slice(row, 1), answer)
                if record:
                    records[job.first_id + row] = record
                advance(1)
        return records

    def close(self) -> None:
        """Abandon the text under way."""
        self._explainer.model.cancelled.set()


def explain_on_workers(
    engine: Engine, make_explainer: Callable[[str], Explainer], texts: pa.Table, answers: Answers, reporter: Reporter
) -> dict[int, Record]:
    """Explain every text, and return the records in order, by the text's row. An unreadable text has none."""
    texts = texts.select([name for name in ("words", *WRITTEN) if name in texts.column_names])
    jobs = []
    for first in range(0, len(texts), _TEXTS_IN_JOB):
        rows = slice(first, first + _TEXTS_IN_JOB)
        jobs.append(_Job(first, texts.take(np.arange(len(texts))[rows]), answers.values[rows]))
    records: dict[int, Record] = {}
    with reporter.task("Explaining", len(texts), "texts") as advance:
        for found in engine.pool(partial(_Worker, make_explainer), jobs, advance):
            records |= found
    if not records:
        raise InputError("The tokenizer erases every word of these texts. Give others.")
    return dict(sorted(records.items()))


def gather(
    layer: int, texts: pa.Table, records: dict[int, Record], titles: list[Record], top: int, notes: list[str]
) -> Explanations:
    """Make the tables of a corpus from its texts' records. `titles` name the concepts, and `notes` are added to."""
    places = texts.select(["source", "line", "text"]).to_pylist()
    text_rows = []
    word_rows = []
    for text_id, record in records.items():
        drops = record["faithfulness"] or {}
        more = {"drop_without_top": drops.get("top"), "drop_without_random": drops.get("random")}
        top_words = [unit["word"] for unit in drivers(record, top)]
        text_rows.append({"text_id": text_id, **places[text_id], **record, "top_words": top_words, **more})
        word_rows += [{"text_id": text_id, "length": 1, **unit} for unit in record["words"] + record["phrases"]]

    is_first = first_copies(copy_hashes(texts["text"]))
    measured = {text_id: record["faithfulness"] for text_id, record in records.items() if record["faithfulness"]}
    distinct = [drops for text_id, drops in measured.items() if is_first[text_id]]
    rough = sum(record["is_rough"] for record in records.values())
    unknown = sum(row["concept"] is None and row["confidence"] is not None for row in word_rows)
    counts = {
        "{:,} text(s) repeat an earlier one, and are left out of the faithfulness.": len(measured) - len(distinct),
        "The tokenizer erases every word of {:,} text(s), which are left out.": len(texts) - len(records),
        "{:,} word(s) are unlike anything clustered, and have no concept. See --words.": unknown,
        NOTES["cut_short"]: sum(record["cut_short"] for record in records.values()),
        "The attributions of {:,} text(s) are far from the sum that they should have. " + NOT_CONVERGED: rough,
    }
    verdicts = [record["is_wrong"] for record in records.values() if record["is_wrong"] is not None]
    return Explanations(
        layer,
        texts=pa.Table.from_pylist(text_rows, _TEXTS),
        words=pa.Table.from_pylist(word_rows, _WORDS),
        concepts=rank_concepts(list(records.values()), titles, top),
        wrong=sum(verdicts) if verdicts else None,
        faithfulness=_faithfulness(distinct),
        files=[],
        notes=notes + [text.format(count) for text, count in counts.items() if count],
    )


def _faithfulness(drops: list[Record]) -> Record | None:
    if not drops:
        return None
    top = np.array([drop["top"] for drop in drops])
    random = np.array([drop["random"] for drop in drops])
    difference = mean_with_interval(top - random)
    interval = {"low": difference["low"], "high": difference["high"]}
    return {"texts": len(drops), "top": float(top.mean()), "random": float(random.mean()), **interval}

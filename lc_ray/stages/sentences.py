"""Stage `sentences`: the sample, split into words and numbered."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow.compute as pc

from lc_ray.corpus.sample import lowest_rows, text_hashes
from lc_ray.corpus.words import ENGLISH, splitting_note, with_words
from lc_ray.run.records import Part, Result, Slot, digest
from lc_ray.stages.context import Context
from lc_ray.store.folder import Folder, StoredFile

VERSION = 1


@dataclass(frozen=True)
class _Job:
    block: StoredFile
    rows: np.ndarray | None  # None keeps them all
    start: int  # its first sentence_id


def split_sentences(context: Context, corpus: list[Result]) -> Result:
    settings = context.settings
    blocks = [part.file for result in corpus for part in result.parts]
    total = sum(block.rows for block in blocks)
    sample = settings.sample if settings.sample and settings.sample < total else None
    inputs: dict[str, Any] = {
        "corpus": [result.digest for result in corpus],
        "pretokenized": settings.pretokenized,
        "sample": sample and [sample, settings.seed],
    }
    if settings.language != ENGLISH and not settings.pretokenized:
        inputs["language"] = settings.language
        if note := splitting_note(settings.language):
            context.note(note)
    # The rows say which file and line they came from, so they are made again when those change. The digest isn't.
    slot = Slot.keyed(context.folder, "sentences", VERSION, read=[result.path for result in corpus], **inputs)

    def make() -> Result:
        parts = {part.start: part for part in slot.parts()}
        jobs = [job for job in _jobs(context, blocks, sample) if job.start not in parts]
        finished = context.engine.map(partial(_split, slot, settings.pretokenized, settings.language), jobs)
        left = (sample or total) - sum(part.file.rows for part in parts.values())
        with context.reporter.task("Splitting", left, "sentences") as advance:
            for part in finished:
                parts[part.start] = part
                advance(part.file.rows)
        info = {"sentences": sample or total, "words": sum(part.info["words"] for part in parts.values())}
        return slot.publish(parts=[parts[s] for s in sorted(parts)], info=info, content=digest(VERSION, inputs))

    if sample:
        context.note(f"The run uses a sample of {sample:,} of the corpus's {total:,} sentences.")
    elif settings.sample and settings.sample > total:
        context.note(f"--sample is {settings.sample:,} and the corpus has {total:,} sentences; all are used.")
    return context.result("sentences", slot, make)


def _jobs(context: Context, blocks: list[StoredFile], sample: int | None) -> list[_Job]:
    edges = np.cumsum([0] + [block.rows for block in blocks])
    if sample is None:
        return [_Job(block, None, int(start)) for block, start in zip(blocks, edges, strict=False)]
    rows = lowest_rows(context.engine.map(partial(_hash, context.folder, context.settings.seed), blocks), sample)
    cuts = np.searchsorted(rows, edges)
    return [
        _Job(block, rows[cuts[i] : cuts[i + 1]] - edges[i], int(cuts[i]))
        for i, block in enumerate(blocks)
        if cuts[i] < cuts[i + 1]
    ]


def _hash(folder: Folder, seed: int, block: StoredFile) -> np.ndarray:
    return text_hashes(folder.get_table(block, ["text"])["text"], seed)


def _split(slot: Slot, pretokenized: bool, language: str, job: _Job) -> Part:
    block = slot.folder.get_table(job.block)
    block = with_words(block if job.rows is None else block.take(job.rows), pretokenized, language)
    stop = job.start + block.num_rows
    block = block.add_column(0, "sentence_id", [np.arange(job.start, stop)])
    return slot.add_part(job.start, stop, block, words=pc.sum(pc.list_value_length(block["words"])).as_py())

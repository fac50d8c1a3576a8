"""Stage `sentences`: the sample of the corpus, split into words and numbered."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow.compute as pc

from lc_ray.corpus.sample import lowest_rows, text_hashes
from lc_ray.corpus.words import ENGLISH, splitting_note, with_words
from lc_ray.run.context import Context
from lc_ray.run.records import Part, Result, Slot, digest
from lc_ray.run.stage import Stage
from lc_ray.store.folder import Folder, StoredFile

SENTENCES = Stage("sentences", version=1)


@dataclass(frozen=True)
class _BlockToSplit:
    """A block of the corpus, and which of its sentences are in the sample."""

    file: StoredFile
    rows: np.ndarray | None  # None keeps them all
    start: int  # the first sentence_id that it is given


def split_sentences(context: Context, corpus: list[Result]) -> Result:
    """Draw the sample from the corpus, and split its sentences into words."""
    settings = context.shared
    blocks = [part.file for result in corpus for part in result.parts]
    total = sum(block.rows for block in blocks)
    sample = settings.sample if settings.sample and settings.sample < total else None
    _add_notes(context, total)
    inputs = context.key_inputs(SENTENCES) | {
        "corpus": [result.digest for result in corpus],
        "sample": [sample, settings.seed] if sample else None,
    }
    # The rows say which file and line they came from, so they are made again when those change. The digest isn't.
    slot = context.slot(SENTENCES, read=[result.path for result in corpus], **inputs)

    def make() -> Result:
        sentence_count = sample or total
        parts = {part.start: part for part in slot.parts()}
        unsplit = [block for block in _sampled_blocks(context, blocks, sample) if block.start not in parts]
        new_parts = context.engine.map(partial(_split, slot, settings.pretokenized, settings.language), unsplit)
        remaining = sentence_count - sum(part.file.rows for part in parts.values())
        with context.reporter.task("Splitting", remaining, "sentences") as advance:
            for part in new_parts:
                parts[part.start] = part
                advance(part.file.rows)
        in_order = [parts[start] for start in sorted(parts)]
        info = {"sentences": sentence_count, "words": sum(part.info["words"] for part in in_order)}
        return slot.publish(parts=in_order, info=info, content=digest(SENTENCES.version, inputs))

    return context.result(SENTENCES.name, slot, make)


def _add_notes(context: Context, total: int) -> None:
    """Tell the user how the language is split, and how many of the corpus's `total` sentences are used."""
    settings = context.shared
    if settings.language != ENGLISH and not settings.pretokenized:
        note = splitting_note(settings.language)
        if note:
            context.note(note)
    if settings.sample and settings.sample < total:
        context.note(f"The run uses a sample of {settings.sample:,} of the corpus's {total:,} sentences.")
    elif settings.sample and settings.sample > total:
        context.note(f"--sample is {settings.sample:,} and the corpus has {total:,} sentences; all are used.")


def _sampled_blocks(context: Context, blocks: list[StoredFile], sample: int | None) -> list[_BlockToSplit]:
    """Choose the `sample` sentences with the lowest hashes, and list the blocks that hold any."""
    first_rows = np.cumsum([0] + [block.rows for block in blocks])
    if sample is None:
        return [_BlockToSplit(block, None, int(first_rows[number])) for number, block in enumerate(blocks)]
    hashes = context.engine.map(partial(_hash_sentences, context.folder, context.shared.seed), blocks)
    chosen_rows = lowest_rows(hashes, sample)
    first_ids = np.searchsorted(chosen_rows, first_rows)
    sampled = []
    for number, block in enumerate(blocks):
        rows = chosen_rows[first_ids[number] : first_ids[number + 1]]
        if len(rows):
            sampled.append(_BlockToSplit(block, rows - first_rows[number], int(first_ids[number])))
    return sampled


def _hash_sentences(folder: Folder, seed: int, block: StoredFile) -> np.ndarray:
    return text_hashes(folder.get_table(block, ["text"])["text"], seed)


def _split(slot: Slot, pretokenized: bool, language: str, block: _BlockToSplit) -> Part:
    """Split one block's sampled sentences into words, and store them as a part of the slot."""
    table = slot.folder.get_table(block.file)
    if block.rows is not None:
        table = table.take(block.rows)
    table = with_words(table, pretokenized, language)
    stop = block.start + table.num_rows
    table = table.add_column(0, "sentence_id", [np.arange(block.start, stop)])
    word_count = pc.sum(pc.list_value_length(table["words"])).as_py()
    return slot.add_part(block.start, stop, table, words=word_count)

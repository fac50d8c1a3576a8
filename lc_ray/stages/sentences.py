"""Stage `sentences`: the sample of the corpus, split into words and numbered."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.corpus.languages import LANGUAGE_CODE, LANGUAGE_COLUMNS, equal_shares, with_languages
from lc_ray.corpus.sample import lowest_rows, lowest_rows_of_groups, text_hashes
from lc_ray.corpus.words import ENGLISH, UNICODE, UNSPLIT_NOTE, count_unsplit, splitting_note
from lc_ray.encode.reading import Reading
from lc_ray.run.catalogue import SENTENCES
from lc_ray.run.context import Context
from lc_ray.run.facts import SentenceFacts
from lc_ray.run.records import Part, Result, Slot, digest
from lc_ray.stages.languages import Languages
from lc_ray.store.folder import Folder, StoredFile

# Languages count as balanced while the largest has at most so many times the sentences of the smallest.
_BALANCED = 1.5


@dataclass(frozen=True)
class _BlockToSplit:
    """A block of the corpus, and which of its sentences are in the sample."""

    file: StoredFile
    rows: np.ndarray | None  # None keeps them all
    start: int  # the first sentence_id that it is given
    language: str | None  # its file's language, where the corpus has several


def split_sentences(context: Context, corpus: list[Result], languages: Languages | None = None) -> Result:
    """Draw the sample from the corpus, and split its sentences into words. Any `languages` get equal shares of it."""
    settings = context.shared
    reading = context.state.resolved.reading
    blocks = [part.file for result in corpus for part in result.parts]
    total = sum(block.rows for block in blocks)
    sample = settings.sample if settings.sample and settings.sample < total else None
    shares = equal_shares(languages.counts, sample or total) if languages else None
    _add_notes(context, total, shares)
    inputs = context.key_inputs(SENTENCES) | {
        "corpus": [result.digest for result in corpus],
        "sample": [sample, settings.seed] if sample else None,
        **({"languages": languages.of_files} if languages else {}),
        **({"by_language": True} if reading.by_language else {}),
    }
    # The rows say which file and line they came from, so they are made again when those change. The digest isn't.
    slot = context.slot(SENTENCES, read=[result.path for result in corpus], **inputs)

    def make() -> Result:
        sentence_count = sample or total
        parts = {part.start: part for part in slot.parts()}
        sampled = _sampled_blocks(context, corpus, sample, languages)
        unsplit = [block for block in sampled if block.start not in parts]
        new_parts = context.engine.map(partial(_split, slot, reading), unsplit)
        remaining = sentence_count - sum(part.file.rows for part in parts.values())
        with context.reporter.task("Splitting", remaining, "sentences") as advance:
            for part in new_parts:
                parts[part.start] = part
                advance(part.file.rows)
        in_order = [parts[start] for start in sorted(parts)]
        counts = sum((part.counts for part in in_order), Counter[str]())
        info = SentenceFacts(
            sentences=sentence_count,
            words=counts["words"],
            unsplit=counts["unsplit"],
            raw=counts["raw"] if all("raw" in part.counts for part in in_order) else None,
            languages={code: count for code, count in (shares or {}).items() if count},
        )
        return slot.publish(parts=in_order, info=info, content=digest(SENTENCES.version, inputs))

    result = context.result(SENTENCES.name, slot, make)
    unsplit = SENTENCES.facts(result).unsplit
    if unsplit:
        context.note(UNSPLIT_NOTE.format(unsplit))
    return result


def languages_of(sentences: Result, reading: Reading) -> tuple[str, ...]:
    """List the languages of the stage's sentences."""
    return tuple(SENTENCES.facts(sentences).languages or [reading.language])


def _add_notes(context: Context, total: int, shares: dict[str, int] | None) -> None:
    """Tell the user how the language is split, and how many of the corpus's `total` sentences are used."""
    settings = context.shared
    if shares:
        context.note(_languages_note(shares))
    for language in sorted(shares or [settings.language]):
        if language != ENGLISH and not settings.pretokenized:
            note = splitting_note(language, settings.word_splitter)
            if note:
                context.note(note)
    if settings.sample and settings.sample < total:
        context.note(f"The run uses a sample of {settings.sample:,} of the corpus's {total:,} sentences.")
    elif settings.sample and settings.sample > total:
        context.note(f"--sample is {settings.sample:,} and the corpus has {total:,} sentences; all are used.")


def _languages_note(shares: dict[str, int]) -> str:
    listed = ", ".join(f"{code:.20} {count:,}" for code, count in sorted(shares.items()))
    note = f"The sentences by language: {listed}. --languages none would not tell them apart."
    fewest = min(shares.values())
    if fewest and max(shares.values()) > _BALANCED * fewest:
        note += f" They are unbalanced, and --sample {fewest * len(shares)} takes equally many of each."
    return note


def _sampled_blocks(
    context: Context, corpus: list[Result], sample: int | None, languages: Languages | None
) -> list[_BlockToSplit]:
    """Choose the sentences of the sample, and list the blocks that hold any."""
    blocks = []
    start = 0
    for number, result in enumerate(corpus):
        for part in result.parts:
            blocks.append(_BlockToSplit(part.file, None, start, languages.of_files[number] if languages else None))
            start += part.file.rows
    if sample is None:
        return blocks
    chosen_rows = _rows_in_sample(context, blocks, sample, languages)
    sampled = []
    for block in blocks:
        first, stop = np.searchsorted(chosen_rows, [block.start, block.start + block.file.rows])
        if first < stop:
            sampled.append(replace(block, rows=chosen_rows[first:stop] - block.start, start=int(first)))
    return sampled


def _rows_in_sample(
    context: Context, blocks: list[_BlockToSplit], sample: int, languages: Languages | None
) -> np.ndarray:
    """Find the rows of the `sample` sentences with the lowest hashes, or of each language's share of those."""
    seed = context.shared.seed
    if languages is None:
        return lowest_rows(context.engine.map(partial(_hash_sentences, context.folder, seed), blocks), sample)
    shares = equal_shares(languages.counts, sample)
    hashed = context.engine.map(partial(_hash_by_language, context.folder, seed, list(shares)), blocks)
    return lowest_rows_of_groups(hashed, np.array(list(shares.values())))


def _hash_sentences(folder: Folder, seed: int, block: _BlockToSplit) -> np.ndarray:
    return text_hashes(folder.get_table(block.file, ["text"])["text"], seed)


def _hash_by_language(
    folder: Folder, seed: int, codes: list[str], block: _BlockToSplit
) -> tuple[np.ndarray, np.ndarray]:
    """Hash a block's sentences, and find each one's language among `codes`."""
    assert block.language
    table = with_languages(folder.get_table(block.file, ["text", *LANGUAGE_COLUMNS]), block.language)
    return text_hashes(table["text"], seed), pc.index_in(table[LANGUAGE_CODE], pa.array(codes)).to_numpy()


def _split(slot: Slot, reading: Reading, block: _BlockToSplit) -> Part:
    """Split one block's sampled sentences into words, and store them as a part of the slot."""
    table = slot.folder.get_table(block.file)
    if block.rows is not None:
        table = table.take(block.rows)
    if block.language:
        table = with_languages(table, block.language)
    raw = 0 if reading.pretokenized else table["words"].null_count
    unsplit = count_unsplit(table, reading.language) if raw and reading.word_splitter != UNICODE else 0
    table = reading.split(table)
    stop = block.start + table.num_rows
    table = table.add_column(0, "sentence_id", [np.arange(block.start, stop)])
    word_count = pc.sum(pc.list_value_length(table["words"])).as_py()
    return slot.add_part(block.start, stop, table, words=word_count, unsplit=unsplit, raw=raw)

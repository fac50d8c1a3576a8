"""Tags from a file that has a line of labels for each of the corpus's sentences."""

from collections.abc import Iterator
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import pyarrow as pa

from lc_ray.corpus.parallel import split_lines
from lc_ray.corpus.words import WORDS
from lc_ray.discovery.tagging.shard_tags import occurrences_of
from lc_ray.errors import InputError
from lc_ray.run.records import Result, Slot
from lc_ray.stages.shards import Jobs
from lc_ray.store.folder import Folder
from lc_ray.tags.tag_set import TagSet

_SHARD_SENTENCES = 10_000


class _LabelLine(NamedTuple):
    """One line of the label file, and the place in the corpus of the sentence that it is for."""

    sentence_source: str
    sentence_line: int
    number: int
    labels: list[str]


def tag_from_file(
    slot: Slot, tagset: TagSet, url: str, corpus: list[Result], sentences: Result, occurrences: Result, unit: str
) -> None:
    """Store the occurrences' tags from the label file at `url` as the slot's parts, holding one block at a time."""
    folder = slot.folder
    lines = _lines_beside_corpus(folder, corpus, url)
    labelled = _labelled_sentences(folder, sentences, lines, url)
    for job in Jobs(folder, {tagset.name: slot}, sentences, occurrences, _SHARD_SENTENCES):
        # Each search goes on from the sentence that the one before it found.
        rows = [next(row for row in labelled if row["sentence_id"] == wanted) for wanted in job.sentence_ids.tolist()]
        shard = occurrences_of(job, pa.table({"words": pa.array([row["words"] for row in rows], WORDS)}), unit)
        places = zip(shard.sentence, shard.position, strict=True)
        labels = (rows[sentence]["labels"][position] for sentence, position in places)
        slot.add_part(job.start, job.stop, shard.from_labels(labels, tagset))
    # Reading to the end checks the other sentences, and shows whether the file has too many lines.
    for _ in chain(labelled, lines):
        pass


def _labelled_sentences(
    folder: Folder, sentences: Result, lines: Iterator[_LabelLine], url: str
) -> Iterator[dict[str, Any]]:
    """Yield each of the run's sentences, with its `labels`."""
    for part in sentences.parts:
        for sentence in folder.get_table(part.file, ["sentence_id", "source", "line", "words"]).to_pylist():
            yield sentence | {"labels": _labels_for(sentence, lines, url)}


def _lines_beside_corpus(folder: Folder, corpus: list[Result], url: str) -> Iterator[_LabelLine]:
    """Pair the label file's lines with the corpus's sentences. Raises InputError if either ends before the other."""
    blocks = (folder.get_table(part.file, ["source", "line"]) for result in corpus for part in result.parts)
    sentences = (sentence for block in blocks for sentence in block.to_pylist())
    for sentence, line in zip_longest(sentences, split_lines(url)):
        if line is None:
            raise InputError(
                f"{url} ends before {sentence['source']}, line {sentence['line']}. Give a line for every sentence."
            )
        number, labels = line
        if sentence is None:
            raise InputError(f"{url}, line {number} is past the corpus's end. Give one line a sentence.")
        yield _LabelLine(sentence["source"], sentence["line"], number, labels)


def _labels_for(sentence: dict[str, Any], lines: Iterator[_LabelLine], url: str) -> list[str]:
    """Read on to a sentence's labels, past the lines of the sentences that are not in the sample."""
    place = (sentence["source"], sentence["line"])
    line = next(line for line in lines if (line.sentence_source, line.sentence_line) == place)
    if len(line.labels) != len(sentence["words"]):
        raise InputError(
            f"{sentence['source']}, line {sentence['line']} has {len(sentence['words'])} words, and {url}, line "
            f"{line.number} has {len(line.labels)} labels. Give one label a word, and --pretokenized if the text is "
            "split already. For a category table, write the source as table:FILE."
        )
    return line.labels

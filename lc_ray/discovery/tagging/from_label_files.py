"""Tags from a file with a line of labels for each of the corpus's sentences."""

from collections.abc import Iterator
from itertools import zip_longest

import numpy as np

from lc_ray.corpus.parallel import split_lines
from lc_ray.errors import InputError
from lc_ray.run.records import Result, Slot
from lc_ray.stages.shards import places
from lc_ray.store.folder import Folder
from lc_ray.tags.catalogue import TagSet
from lc_ray.tags.tagging import from_labels

_Line = tuple[tuple[str, int], int, list[str]]  # the sentence's file and line, the labels' line, the labels


def tag_from_file(
    slot: Slot, tagset: TagSet, url: str, corpus: list[Result], sentences: Result, occurrences: Result
) -> None:
    """Write the slot's parts, holding one block at a time."""
    folder, lines = slot.folder, _beside_corpus(slot.folder, corpus, url)
    sentence_id, position = places(folder, occurrences)
    for part in sentences.parts:
        block = folder.get_table(part.file, ["source", "line", "words"])
        labels = [_labels_for(row, lines, url) for row in block.to_pylist()]
        start, stop = np.searchsorted(sentence_id, [part.start, part.stop]).tolist()
        own = (labels[s - part.start][p] for s, p in zip(sentence_id[start:stop], position[start:stop], strict=True))
        if start < stop:
            slot.add_part(start, stop, from_labels(own, tagset, start))
    for _ in lines:  # to the end, where a surplus shows
        pass


def _beside_corpus(folder: Folder, corpus: list[Result], url: str) -> Iterator[_Line]:
    blocks = (folder.get_table(part.file, ["source", "line"]) for result in corpus for part in result.parts)
    origins = ((row["source"], row["line"]) for block in blocks for row in block.to_pylist())
    for origin, labelled in zip_longest(origins, split_lines(url)):
        if labelled is None:
            raise InputError(f"{url} ends before {origin[0]}, line {origin[1]}. Give a line for every sentence.")
        if origin is None:
            raise InputError(f"{url}, line {labelled[0]} is past the corpus's end. Give one line a sentence.")
        yield origin, labelled[0], labelled[1]


def _labels_for(sentence: dict, lines: Iterator[_Line], url: str) -> list[str]:
    """Skips the lines of sentences that are not in the sample."""
    number, labels = next(line[1:] for line in lines if line[0] == (sentence["source"], sentence["line"]))
    if len(labels) != len(sentence["words"]):
        raise InputError(
            f"{sentence['source']}, line {sentence['line']} has {len(sentence['words'])} words, and {url}, line "
            f"{number} has {len(labels)} labels. Give one label a word, and --pretokenized if the text is split "
            "already. For a category table, write the source as table:FILE."
        )
    return labels

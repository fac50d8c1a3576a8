"""What the two kinds of `--dry-run` share: a sample of the corpus, and the summary of an estimate."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, NotRequired, TypedDict, cast

import psutil
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.corpus.chat import MESSAGES
from lc_ray.corpus.documents import STRETCH
from lc_ray.corpus.measuring import Length, estimate_length
from lc_ray.corpus.ranges import size_of
from lc_ray.corpus.readers import CorpusFile, Sentence
from lc_ray.corpus.written import WITH_SPACING
from lc_ray.errors import InputError
from lc_ray.run.records import Slot, digest
from lc_ray.stages.sources import Source, Unopened
from lc_ray.stages.streaming import Split
from lc_ray.store.folder import Folder

# Of a corpus with more files, this many stand for the others.
_MOST_FILES = 8
_MOST_SIZES = 200
_USUAL_MACHINES = 8
# A sentence of news seldom has more.
_USUAL_CHARACTERS = 250
_CHARACTERS_SPLIT = 100_000


class CorpusSample:
    """The beginnings of some of a corpus's files. Samples are measured out by their characters, as words would be.

    Args:
        files: The corpus.
        encoding: Its encoding.
        split: Splits its sentences into words.
        max_words: The setting --max-words. The files that are read are then the first ones.

    Attributes:
        length: The length of all that would be read.
        words: About how many words that has.
        available: The sentences that a sample can have at most.
    """

    def __init__(self, files: list[Unopened], encoding: str, split: Split, max_words: int | None) -> None:
        if not files:
            raise InputError("--dry-run measures a sample of the corpus. Name the corpus.")
        step = 1 if max_words else math.ceil(len(files) / _MOST_FILES)
        self._numbers = range(0, len(files), step)[:_MOST_FILES]
        self._sources = [files[number].open() for number in self._numbers]
        self._lengths = [estimate_length(source.file, encoding) for source in self._sources if source.file]
        self.available = sum(length.sentences for length in self._lengths)
        if not self.available:
            raise InputError("The corpus is empty. Give text with a sentence a line, or CoNLL-U.")
        self._characters = sum(length.characters for length in self._lengths)
        self.length = Length(self.available, self._characters, all(length.is_exact for length in self._lengths))
        if len(self._sources) < len(files):
            sampled = [files[number] for number in self._numbers]
            self.length = self.length.times(_bytes_of(files) / _bytes_of(sampled))
        self._words_a_character = self._count_words(split)
        self.words = round(self.length.characters * self._words_a_character)
        if max_words and max_words < self.words:
            self.length = self.length.times(max_words / self.words)
            self.words = max_words

    def _count_words(self, split: Split) -> float:
        """Count the words for each character, in the first few thousand."""
        blocks: list[pa.Table] = []
        for source in self._cut_short(_CHARACTERS_SPLIT / self._characters):
            assert source.file
            blocks += source.file.blocks(Counter())
        words = sum(pc.sum(pc.list_value_length(split(block)["words"])).as_py() for block in blocks)
        return words / sum(pc.sum(pc.utf8_length(block["text"])).as_py() for block in blocks)

    def of_each_file(self, values: list[str]) -> list[str]:
        """Select the values of the sampled files, from a list with one for each of the corpus's first files."""
        return [values[number] for number in self._numbers]

    def as_long_as(self, sentences: int) -> int:
        """Say how many of the corpus's sentences, which may be documents, are no longer than so many usual ones."""
        return max(1, min(sentences, round(sentences * _USUAL_CHARACTERS * self.available / self._characters)))

    def sources(self, folder: Folder, sentences: int) -> list[Source]:
        """Make sources for a scratch folder that hold about so many sentences, from each file by its share."""
        return self._in(folder, sentences / self.available)

    def sources_by_words(self, folder: Folder, words: int) -> list[Source]:
        """Do as `sources` does, for about so many words."""
        return self._in(folder, words / self._words_a_character / self._characters)

    def _in(self, folder: Folder, share: float) -> list[Source]:
        slots = (Slot(folder, f"corpus/{digest(source.slot.path, share)}") for source in self._sources)
        return [replace(source, slot=slot) for source, slot in zip(self._cut_short(share), slots, strict=True)]

    def _cut_short(self, share: float) -> Iterator[Source]:
        """Yield each file's beginning, with about this share of its characters."""
        for source, length in zip(self._sources, self._lengths, strict=True):
            assert source.file
            file = replace(source.file, sentences=partial(_first, source.file, share * length.characters), ranges=None)
            yield replace(source, file=file, location=None)


def _first(file: CorpusFile, characters: float, tally: Counter[str]) -> Iterator[Sentence]:
    """Yield a file's first sentences, until they have so many characters. A document that goes far beyond is cut."""
    for sentence in file.sentences(tally):
        most = round(characters) + _USUAL_CHARACTERS
        is_plain_text = not (sentence.get("words") or sentence.get(MESSAGES))
        if is_plain_text and len(sentence["text"]) > 2 * most:
            text = sentence["text"][:most].rstrip()
            yield sentence | {"text": text, WITH_SPACING: text, STRETCH: None}
        else:
            yield sentence
        characters -= len(sentence["text"])
        if characters <= 0:
            return


def _bytes_of(files: list[Unopened]) -> float:
    """Add up the sizes of some files. Of very many, only some are asked for theirs."""
    asked = files[:: math.ceil(len(files) / _MOST_SIZES)]
    return max(1, sum(size_of(file.name) if file.location else 1 for file in asked)) * len(files) / len(asked)


class Trial(NamedTuple):
    """An amount, such as seconds or bytes, and the units of work that gave it."""

    amount: float
    units: float


def extended(small: Trial, large: Trial, units: float) -> float:
    """Extend the line through two trials to so many units. What doesn't grow with the work is then counted once."""
    if large.units <= small.units:
        return large.amount
    per_unit = max(0, large.amount - small.amount) / (large.units - small.units)
    return max(0, large.amount + per_unit * (units - large.units))


def bytes_under(*paths: Path) -> int:
    """Add up the sizes of the files in some folders."""
    return sum(file.stat().st_size for path in paths for file in path.rglob("*") if file.is_file())


def peak_memory() -> int:
    """Return the most RAM that this process has held, or where the system doesn't say, what it holds now."""
    status = Path("/proc/self/status")
    if not status.exists():
        return psutil.Process().memory_info().rss
    return 1024 * int(status.read_text().partition("VmHWM:")[2].split()[0])


def peak_gpu_memory(device: str) -> int | None:
    """Return the most memory that torch has held on a device, or None if that is no GPU."""
    import torch

    return torch.cuda.max_memory_allocated(device) if device.startswith("cuda") else None


@dataclass(frozen=True)
class StageEstimate:
    """What one stage is expected to take. `is_shared` says whether more workers make it quicker."""

    seconds: float
    bytes: float = 0
    is_shared: bool = True


class Estimate(TypedDict):
    """What a dry run expects. `seconds` and `memory_bytes` are for this machine."""

    dry_run: bool
    device: str
    sentences: int
    sentences_counted: bool
    words: int
    seconds: float
    memory_bytes: int
    storage_bytes: int
    stages: dict[str, dict[str, float]]
    projection: dict[str, Any]
    measured_sentences: int
    gpu_memory_bytes: int | None
    occurrences: NotRequired[int]  # of a run
    instances: NotRequired[int]  # of a BCN
    notes: list[str]


def summarize(
    stages: dict[str, StageEstimate], sample: CorpusSample, device: str, workers: int | None, **facts: Any
) -> Estimate:
    """Make the summary of a dry run. `facts` are its further keys, among them `memory_bytes` and `notes`."""
    seconds = sum(stage.seconds for stage in stages.values())
    shared = sum(stage.seconds for stage in stages.values() if stage.is_shared)
    machines = workers if workers and workers > 1 else _USUAL_MACHINES
    summary = {
        "dry_run": True,
        "device": device,
        "sentences": sample.length.sentences,
        "sentences_counted": sample.length.is_exact,
        "words": sample.words,
        "seconds": round(seconds, 1),
        "storage_bytes": round(sum(stage.bytes for stage in stages.values())),
        "stages": {name: {"seconds": round(one.seconds, 1), "bytes": round(one.bytes)} for name, one in stages.items()},
        "projection": {"machines": machines, "seconds": round(seconds - shared + shared / machines, 1)},
    }
    return cast(Estimate, summary | facts)

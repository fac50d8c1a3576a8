"""What the two kinds of `--dry-run` share: a sample of the corpus, and the summary of an estimate."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, NotRequired, TypedDict, cast

import psutil

from lc_ray.corpus.measuring import Length, estimate_length
from lc_ray.corpus.ranges import size_of
from lc_ray.corpus.readers import CorpusFile, Sentence
from lc_ray.errors import InputError
from lc_ray.run.records import Slot, digest
from lc_ray.stages.sources import Source
from lc_ray.store.folder import Folder

# Of a corpus with more files, this many stand for the others.
_MOST_FILES = 8
_USUAL_MACHINES = 8


class CorpusSample:
    """The beginnings of some of a corpus's files.

    Attributes:
        length: The sentences of the whole corpus.
        available: The sentences that a sample can have at most.
    """

    def __init__(self, sources: list[Source], encoding: str) -> None:
        if not sources or any(source.file is None for source in sources):
            raise InputError("--dry-run measures a sample of the corpus. Name the corpus.")
        self._step = math.ceil(len(sources) / _MOST_FILES)
        self._sources = sources[:: self._step]
        self._lengths = [estimate_length(source.file, encoding) for source in self._sources if source.file]
        self.available = sum(length.sentences for length in self._lengths)
        if not self.available:
            raise InputError("The corpus is empty. Give text with a sentence a line, or CoNLL-U.")
        self.length = Length(self.available, all(length.is_exact for length in self._lengths))
        if len(self._sources) < len(sources):
            self.length = Length(round(self.available * _bytes_of(sources) / _bytes_of(self._sources)), is_exact=False)

    def of_each_file(self, values: list[str]) -> list[str]:
        """Select the values of the sampled files, from a list with one for each file of the corpus."""
        return values[:: self._step]

    def sources(self, folder: Folder, sentences: int) -> list[Source]:
        """Make sources for a scratch folder that hold about so many sentences, from each file by its share."""
        cut_short = []
        for source, length in zip(self._sources, self._lengths, strict=True):
            assert source.file
            count = math.ceil(sentences * length.sentences / self.available)
            file = replace(source.file, sentences=partial(_first, source.file, count), ranges=None)
            slot = Slot(folder, f"corpus/{digest(source.slot.path, count)}")
            cut_short.append(replace(source, slot=slot, file=file, location=None))
        return cut_short


def _first(file: CorpusFile, count: int, tally: Counter[str]) -> Iterator[Sentence]:
    return itertools.islice(file.sentences(tally), count)


def _bytes_of(sources: list[Source]) -> int:
    return max(1, sum(size_of(source.file.name) for source in sources if source.file))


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
        "seconds": round(seconds, 1),
        "storage_bytes": round(sum(stage.bytes for stage in stages.values())),
        "stages": {name: {"seconds": round(one.seconds, 1), "bytes": round(one.bytes)} for name, one in stages.items()},
        "projection": {"machines": machines, "seconds": round(seconds - shared + shared / machines, 1)},
    }
    return cast(Estimate, summary | facts)

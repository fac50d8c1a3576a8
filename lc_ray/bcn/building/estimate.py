"""`lc-ray bcn build --dry-run`: building a few small BCNs in a scratch folder, and scaling what they took."""

import os
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from lc_ray.bcn.building.stages import build_from_sources, check_has_classifier, files_for, open_origin, reading_for
from lc_ray.bcn.packs.pack import Pack
from lc_ray.bcn.settings import BuildSettings
from lc_ray.devices import local_device
from lc_ray.progress import Reporter
from lc_ray.run.reading import Run
from lc_ray.settings import checked
from lc_ray.settings.options import BuildOptions
from lc_ray.stages.estimating import (
    CorpusSample,
    Estimate,
    StageEstimate,
    Trial,
    bytes_under,
    extended,
    peak_gpu_memory,
    peak_memory,
    summarize,
)
from lc_ray.stages.sources import Corpus, Unopened, is_named
from lc_ray.store.folder import Folder

_FEWEST_WORDS = 400
# The sample grows until labelling it takes this much longer than labelling the fewest words.
MEASURED_SECONDS = 8.0
_MOST_GROWTH = 16


class _Build(NamedTuple):
    """What one small build took and gave."""

    sentences: int
    words: int
    seconds: float
    bytes: int
    instances: int


def estimate_bcn(
    run: Run | Pack | str | os.PathLike[str],
    corpus: Corpus,
    *,
    model: Any = None,
    tokenizer: Any = None,
    progress: bool = True,
    **settings: Unpack[BuildOptions],
) -> Estimate:
    """Estimate the time, memory and storage of `build_bcn`, by labelling the corpus's first sentences on this machine.

    Args:
        run: A run that has a classifier, or the path of its folder; or a concept pack.
        corpus: The text to label, in any form that `discover` takes.
        model: As for `build_bcn`.
        tokenizer: As for `build_bcn`.
        progress: Whether to show progress.
        **settings: As for `build_bcn`. No cluster is used. `workers` is the number of machines to project the time for.

    Returns:
        The summary that `--dry-run --json` prints. `seconds` and `memory_bytes` are for this machine, and
            `projection` has the time on several like it. `storage_bytes` and `instances` give the BCN's size.

    Raises:
        InputError: Where `build_bcn` would.

    Examples:
        >>> lc_ray.estimate_bcn("runs/bert", ["Ann left."], progress=False)["sentences"]
        1
    """
    chosen = checked(settings, BuildSettings)
    origin = open_origin(run)
    check_has_classifier(origin, chosen)
    here = {"engine": "local", "address": None, "workers": None, "workers_per_gpu": 1, "include_training": True}
    here["max_words"] = None
    reading = reading_for(origin)
    if chosen.pretokenized is not None:
        reading = replace(reading, pretokenized=chosen.pretokenized)
    with tempfile.TemporaryDirectory(prefix="lc-ray-") as scratch:
        files = files_for(origin, Folder(scratch), corpus, chosen) if is_named(corpus) else []
        sample = CorpusSample(files, chosen.encoding, reading.split, chosen.max_words)

        def build(words: int) -> _Build:
            folder = Folder(tempfile.mkdtemp(dir=scratch))
            began = time.monotonic()
            few = list(map(Unopened.of, sample.sources_by_words(folder, words)))
            summary = build_from_sources(
                origin, few, folder, model, tokenizer, dict(settings) | here, Reporter(quiet=True)
            )
            seconds = time.monotonic() - began
            size = bytes_under(Path(folder.root))
            return _Build(summary["sentences"], summary["words"], seconds, size, summary["instances"])

        with Reporter(not progress).task("Measuring", None, "words") as advance:
            first = build(_FEWEST_WORDS)
            small = build(_FEWEST_WORDS)
            large = small
            while large.words < sample.words and large.seconds - small.seconds < MEASURED_SECONDS:
                # The smallest build's own labelling is in no difference, so it is taken for a fifth of its time.
                labelling = max(0, large.seconds - small.seconds) + small.seconds / 5
                growth = min(_MOST_GROWTH, max(2, 1.5 * MEASURED_SECONDS / labelling))
                larger = build(min(round(large.words * growth), sample.words))
                advance(larger.words - large.words)
                if larger.words <= large.words:
                    break
                large = larger
    return _summary(sample, chosen, first, small, large)


def _summary(sample: CorpusSample, settings: BuildSettings, first: _Build, small: _Build, large: _Build) -> Estimate:
    def scaled(name: str) -> float:
        trials = [Trial(getattr(build, name), build.words) for build in (small, large)]
        return extended(trials[0], trials[1], sample.words)

    # The first build also imported the libraries, as the real one will.
    starting = max(first.seconds, small.seconds)
    stages = {
        "starting": StageEstimate(starting, is_shared=False),
        "labelling": StageEstimate(max(0, scaled("seconds") - small.seconds), scaled("bytes")),
    }
    notes = [] if settings.include_training else ["Any of the run's own sentences are counted, but will be left out."]
    return summarize(
        stages,
        sample,
        local_device(settings.device),
        settings.workers,
        measured_sentences=large.sentences,
        instances=round(scaled("instances")),
        memory_bytes=peak_memory(),
        gpu_memory_bytes=peak_gpu_memory(local_device(settings.device)),
        notes=notes,
    )

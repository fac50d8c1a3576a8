"""`lc-ray bcn build --dry-run`: building a few small BCNs in a scratch folder, and scaling what they took."""

import os
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from lc_ray.bcn.building.stages import build_from_sources, check_has_classifier, open_origin, sources_for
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
from lc_ray.stages.sources import Corpus, is_named
from lc_ray.store.folder import Folder

_FEWEST_SENTENCES = 16
# The sample grows until labelling it takes this much longer than labelling the fewest sentences.
MEASURED_SECONDS = 8.0
_MOST_GROWTH = 16


class _Build(NamedTuple):
    """What one small build took and gave."""

    sentences: int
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
    with tempfile.TemporaryDirectory(prefix="lc-ray-") as scratch:
        sources = sources_for(origin, Folder(scratch), corpus, chosen) if is_named(corpus) else []
        sample = CorpusSample(sources, chosen.encoding)

        def build(sentences: int) -> _Build:
            folder = Folder(tempfile.mkdtemp(dir=scratch))
            began = time.monotonic()
            few = sample.sources(folder, sentences)
            summary = build_from_sources(
                origin, few, folder, model, tokenizer, dict(settings) | here, Reporter(quiet=True)
            )
            seconds = time.monotonic() - began
            return _Build(summary["sentences"], seconds, bytes_under(Path(folder.root)), summary["instances"])

        with Reporter(not progress).task("Measuring", None, "sentences") as advance:
            first = build(_FEWEST_SENTENCES)
            small = build(_FEWEST_SENTENCES)
            large = small
            while large.sentences < sample.available and large.seconds - small.seconds < MEASURED_SECONDS:
                growth = min(_MOST_GROWTH, 1.5 * MEASURED_SECONDS / max(large.seconds - small.seconds, 1e-3))
                larger = build(round(large.sentences * growth))
                advance(larger.sentences - large.sentences)
                if larger.sentences == large.sentences:
                    break
                large = larger
    return _summary(sample, chosen, first, small, large)


def _summary(sample: CorpusSample, settings: BuildSettings, first: _Build, small: _Build, large: _Build) -> Estimate:
    def scaled(name: str) -> float:
        trials = [Trial(getattr(build, name), build.sentences) for build in (small, large)]
        return extended(trials[0], trials[1], sample.length.sentences)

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

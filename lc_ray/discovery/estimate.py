"""`lc-ray run --dry-run`: making a few small runs in a scratch folder, and scaling each stage by its own measure."""

import math
import os
import tempfile
from pathlib import Path
from typing import Any, Unpack

from lc_ray.cluster.stability import SHARE_SAMPLED
from lc_ray.devices import clustering_device, local_device
from lc_ray.discovery.clustering_plan import auto_k
from lc_ray.discovery.discover import check_inputs, word_splitting
from lc_ray.discovery.estimate_trials import SmallRun, SmallRuns, clustering_memory, time_clustering
from lc_ray.discovery.report_size import LARGEST
from lc_ray.engine.base import Advance
from lc_ray.errors import InputError
from lc_ray.progress import Reporter
from lc_ray.run.context import Context, previous_state
from lc_ray.run.manifest import State
from lc_ray.run.resolved import RunResolved
from lc_ray.run.settings import RunSettings, run_settings
from lc_ray.settings import checked
from lc_ray.settings.options import RunOptions
from lc_ray.stages import estimating
from lc_ray.stages.estimating import CorpusSample, Estimate, StageEstimate, Trial, extended
from lc_ray.stages.model import with_model
from lc_ray.stages.sources import Corpus
from lc_ray.store.folder import Folder

# So many sentences are split and counted, to see how the number of occurrences grows.
SELECTED_SENTENCES = 40_000
# So many go through the model, by the kind of device.
ENCODED_SENTENCES = {"cpu": 500, "cuda": 8000}
_FEWEST_SENTENCES = 16
# The stored tree has two nodes, a height and a size for each merge.
_BYTES_A_MERGE = 16
# What the driver holds for each occurrence while it selects them, and cuts a tree.
_DRIVER_BYTES_AN_OCCURRENCE = 200


def estimate(
    corpus: Corpus | None,
    output: str | os.PathLike[str] | None = None,
    *,
    model: Any = None,
    tokenizer: Any = None,
    progress: bool = True,
    **settings: Unpack[RunOptions],
) -> Estimate:
    """Estimate the time, memory and storage of `discover`, by running its stages on a sample on this machine.

    Args:
        corpus: As for `discover`.
        output: An earlier run to inherit settings from. Nothing is written to it, and none of its work is deducted.
        model: As for `discover`.
        tokenizer: As for `discover`.
        progress: Whether to show progress.
        **settings: As for `discover`. No cluster is used. `workers` is the number of machines to project the time for.

    Returns:
        The summary that `--dry-run --json` prints. `seconds` and `memory_bytes` are for this machine, and
            `projection` has the time on several like it. `storage_bytes` is the size of the run folder.

    Raises:
        InputError: Where `discover` would.

    Examples:
        >>> lc_ray.estimate("news.txt", "runs/bert", progress=False)["sentences"]
        100
    """
    checked(settings, RunSettings)
    if corpus is None:
        raise InputError("--dry-run measures a sample of the corpus. Name the corpus.")
    adopted, given = with_model(settings, model, tokenizer)
    previous = previous_state(Folder(output), RunResolved) if output else State({}, RunResolved())
    chosen = run_settings(given, previous.settings)
    here = chosen.model_copy(update={"engine": "local", "address": None, "workers": None, "workers_per_gpu": 1})
    reporter = Reporter(not progress)
    with (
        tempfile.TemporaryDirectory(prefix="lc-ray-") as scratch,
        Context(Folder(scratch), RunResolved, here, reporter, given) as context,
    ):
        context.previous = previous
        inputs = check_inputs(context, corpus, adopted, is_trial=True)
        sample = CorpusSample(inputs.files, chosen.encoding, word_splitting(chosen), chosen.max_words)
        with reporter.task("Measuring", 6, "small runs") as advance:
            runs = SmallRuns(context, inputs, sample, Path(scratch), advance)
            width = context.state.resolved.reading.width(inputs.model.spec)
            return _estimate(runs, sample, chosen, len(inputs.layers), width, advance)


def _estimate(
    runs: SmallRuns, sample: CorpusSample, settings: RunSettings, layers: int, width: int, advance: Advance
) -> Estimate:
    device = local_device(settings.device)
    clusters_on = clustering_device(device)
    total = sample.length.sentences
    used = min(settings.sample or total, total)
    selected = min(used, sample.as_long_as(SELECTED_SENTENCES))
    encoded = min(used, sample.as_long_as(ENCODED_SENTENCES["cpu" if device == "cpu" else "cuda"]))

    # The first small run also imports the libraries and loads the model, as the real one will.
    first = runs.whole(sample.as_long_as(_FEWEST_SENTENCES))
    small = runs.whole(sample.as_long_as(_FEWEST_SENTENCES))
    large = runs.whole(encoded)
    fewer = runs.selection(selected // 4, may_be_empty=True)
    more = runs.selection(selected)
    occurrences = _grown(fewer, more, "occurrences", used)
    to_encode = min(used, occurrences, _grown(fewer, more, "encoded", used))
    k = settings.k or auto_k(occurrences)
    cost = time_clustering(large.vectors(), occurrences, settings, clusters_on)
    advance(1)

    def stage(name: str, runs: tuple[SmallRun, SmallRun], by: str, units: float, times: int = 1) -> StageEstimate:
        """Scale a stage's time by one measure. What it stores grows with the occurrences, once those are chosen."""
        times_taken = [Trial(run.seconds[name], getattr(run, by)) for run in runs]
        seconds = extended(times_taken[0], times_taken[1], units)
        stored_by, stored_units = (by, units) if name in ("corpus", "sentences") else ("occurrences", occurrences)
        sizes = [Trial(run.bytes[name], getattr(run, stored_by)) for run in runs]
        size = extended(sizes[0], sizes[1], stored_units)
        return StageEstimate(seconds * times, size * times)

    extraction = stage("vectors", (small, large), "encoded", to_encode)
    stages = {
        "starting": StageEstimate(max(0, first.seconds.total() - small.seconds.total()), is_shared=False),
        "corpus": stage("corpus", (fewer, more), "sentences", total),
        "sentences": stage("sentences", (fewer, more), "sentences", used),
        "occurrences": stage("occurrences", (fewer, more), "sentences", used),
        # One reading of the sentences gives all the layers.
        "vectors": StageEstimate(extraction.seconds, extraction.bytes * layers),
        "clusters": StageEstimate(layers * cost.seconds(occurrences, k), layers * occurrences * _BYTES_A_MERGE),
        "tags": stage("tags", (small, large), "encoded", to_encode),
        "concepts": stage("concepts", (small, large), "occurrences", occurrences, layers),
        "alignment": stage("alignment", (small, large), "occurrences", occurrences, layers),
    }
    if settings.stability:
        rows = math.ceil(SHARE_SAMPLED * occurrences)
        trees = layers * settings.stability
        stages["stability"] = StageEstimate(trees * cost.seconds(rows, k), trees * rows * _BYTES_A_MERGE)
    report = stage("report", (small, large), "occurrences", occurrences, layers)
    stages["report"] = StageEstimate(report.seconds, min(report.bytes, LARGEST), is_shared=False)

    to_cluster = clustering_memory(settings, occurrences, width, clusters_on)
    on_gpu = clusters_on != "cpu"
    in_ram = occurrences * width * 4 if on_gpu and not settings.approximate else to_cluster
    summary = estimating.summarize(
        stages,
        sample,
        device,
        settings.workers,
        measured_sentences=large.sentences,
        occurrences=occurrences,
        memory_bytes=large.memory + in_ram + occurrences * _DRIVER_BYTES_AN_OCCURRENCE,
        gpu_memory_bytes=max(to_cluster, estimating.peak_gpu_memory(device) or 0) if on_gpu else None,
        notes=_notes(runs, more, used),
    )
    machines = summary["projection"]["machines"]
    summary["projection"]["clustering_bytes"] = clustering_memory(settings, occurrences, width, clusters_on, machines)
    return summary


def _grown(fewer: SmallRun, more: SmallRun, name: str, sentences: int) -> int:
    """Extend a count to so many sentences, as a power of their number. That is how a vocabulary grows."""
    few = getattr(fewer, name)
    many = getattr(more, name)
    power = 1.0
    if few and fewer.sentences < more.sentences:
        power = min(1.0, math.log(many / few) / math.log(more.sentences / fewer.sentences))
    return max(1, round(many * (sentences / more.sentences) ** power))


def _notes(runs: SmallRuns, selection: SmallRun, used: int) -> list[str]:
    notes = []
    if runs.left_out:
        notes.append(f"Label files fit only the whole corpus, so these were not timed: {', '.join(runs.left_out)}.")
    if used > 30 * selection.sentences:
        notes.append(
            f"The occurrences are extrapolated from {selection.sentences:,} sentences. New words grow rarer in a large "
            "corpus, so there may well be fewer."
        )
    return notes

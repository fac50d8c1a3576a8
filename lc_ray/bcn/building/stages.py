"""`lc-ray bcn build`: files are read into blocks, split by CPU workers, and labelled by the workers on the devices."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from lc_ray import engine
from lc_ray.bcn.building.intake import take_in
from lc_ray.bcn.building.ledger import Bcn, BcnPins, remove_shards
from lc_ray.bcn.building.pinning import check_pins, pin, run_location
from lc_ray.bcn.building.shard_labeller import BANDS, ShardLabeller
from lc_ray.bcn.building.shard_splitter import SplitJob, split
from lc_ray.bcn.settings import BuildSettings
from lc_ray.encode.model import ModelSource, recall
from lc_ray.encode.spec import NOTES
from lc_ray.errors import InputError
from lc_ray.progress import Reporter
from lc_ray.run.classifiers import classifier_of
from lc_ray.run.manifest import State, library_versions, manifest_to_continue
from lc_ray.run.passes import start_pass
from lc_ray.run.reading import Run
from lc_ray.run.records import Slot
from lc_ray.run.stored import open_finished
from lc_ray.settings import ReadSettings, checked
from lc_ray.stages.sources import Corpus, named_sources
from lc_ray.store.folder import Folder

_INHERITED = (
    "layer",
    "threshold",
    "words",
    "include_training",
    "dtype",
    "pretokenized",
    "model",
    *ReadSettings.model_fields,
)
_WORTH_PROCESSES = 20_000  # sentences for Moses; it does fewer in less time than processes take to start


def build_bcn(
    run: Run | str | os.PathLike[str],
    corpus: Corpus | None,
    output: str | os.PathLike[str],
    *,
    model: Any = None,
    tokenizer: Any = None,
    progress: bool = True,
    **settings: Any,
) -> dict[str, Any]:
    """Label a corpus with the run's classifier, into the folder `output`, and return the figures.

    `corpus` is as for `discover`, and `settings` are the flags of `lc-ray bcn build`. Calling again resumes, and adds
    the files that are new. `model` is for a run whose model has moved, or was loaded in Python.
    """
    chosen, folder, reporter = checked(settings, BuildSettings), Folder(output), Reporter(not progress)
    stored = open_finished(run.path if isinstance(run, Run) else run)
    if earlier := manifest_to_continue(folder, BcnPins).newest:
        inherited = {name: value for name, value in earlier.settings.items() if name in _INHERITED}
        chosen = checked(inherited | settings, BuildSettings)
    elif classifier_of(stored, chosen.layer) and not corpus:
        raise InputError("Give the corpus to label: lc-ray bcn build RUN CORPUS -o DIR.")
    sources = named_sources(folder, corpus, chosen, stored.language) if corpus else []
    began = time.monotonic()
    with start_pass(folder, BcnPins) as this_pass, ExitStack() as cleanup:
        started = cache(lambda: cleanup.enter_context(engine.start_for(chosen, reporter.say, folder.url)))
        earlier = this_pass.manifest.current if chosen.drop_unfinished else this_pass.manifest.newest
        begun = Bcn(folder, earlier) if earlier else None
        notes = []
        if begun and any(shard.sentences.rows for shard in begun.recorded_shards()):
            notes = check_pins(begun, stored, chosen)
            remove_shards(folder, begun.length)
            pins = replace(begun.pins, run=run_location(stored))
        else:  # with nothing labelled yet, any setting may still change
            this_pass.forget_current()
            this_pass.save()
            remove_shards(folder, 0)
            pins = pin(folder, stored, chosen, started().device, begun.entries if begun else [])
        state = State(chosen.to_record(), pins, notes=notes, versions=library_versions())
        bcn = Bcn(folder, state)
        if isinstance(model, str | os.PathLike):
            state.settings["model"] = model = str(Path(model).resolve() if Path(model).is_dir() else model)
        model = chosen.model if model is None else model
        source = cache(partial(recall, bcn.spec.model, model, tokenizer, chosen.trust_remote_code))
        take_in(bcn, sources, chosen, "pretokenized" in settings, started, reporter)
        done = {shard.start for shard in bcn.finished_shards()}
        if not begun or bcn.length > begun.length:
            source()  # a model that can't be found must not leave new files in the ledger
        this_pass.begin(state)
        this_pass.save()
        bcn.remove_unused_copies()
        labelled = _label(bcn, done, source, started, reporter)
        state.timed("labelling", time.monotonic() - began, labelled, "sentences")
        summary = _summary(bcn, labelled)
        this_pass.commit()
    return summary


def _label(
    bcn: Bcn,
    done: set[int],
    source: Callable[[], ModelSource],
    started: Callable[[], engine.Engine],
    reporter: Reporter,
) -> int:
    """Label the shards that aren't done, and return how many sentences those were."""
    lacking = {
        entry: starts
        for entry in bcn.entries
        if (starts := [at for at in range(0, entry.sentences, entry.shard_size) if entry.start + at not in done])
    }
    if not lacking:
        return 0

    def jobs() -> Iterator[SplitJob]:
        for entry, starts in lacking.items():
            if (corpus := Slot(bcn.folder, entry.corpus).finished()) is None:
                raise InputError(f"The copy of {entry.source} in {bcn.folder.url} is incomplete. Name that file again.")
            for start in starts:
                stop = min(start + entry.shard_size, entry.sentences)
                yield SplitJob(entry.start, start, stop, corpus.covering(start, stop), entry.pretokenized)

    sizes = {e: sum(min(e.shard_size, e.sentences - at) for at in starts) for e, starts in lacking.items()}
    training = None if bcn.pins.include_training else bcn.pins.tables["training"]
    raw = sum(size for entry, size in sizes.items() if not entry.pretokenized)
    in_memory = "memory" in bcn.folder.fs.protocol  # which no other process can see
    spread = started().name == "ray" or (raw >= _WORTH_PROCESSES and not in_memory)
    splits = (started().feed if spread else started().map)(
        partial(split, bcn.folder, training, bcn.spec.language), jobs()
    )
    build, count = partial(ShardLabeller, bcn, source()), sum(map(len, lacking.values()))
    with reporter.task("Labelling", sum(sizes.values()), "sentences") as advance:
        for _ in started().pool(build, splits, advance, count):
            pass
    return sum(sizes.values())


def _summary(bcn: Bcn, labelled: int) -> dict[str, Any]:
    counts, spec, notes = bcn.counts, bcn.spec, bcn.state.notes
    if counts["left_out"]:
        notes.append(f"{counts['left_out']:,} sentence(s) are the run's own and were left out. See --include-training.")
    if counts["erased"]:
        notes.append(f"The tokenizer erases {counts['erased']:,} word(s), which get no concept.")
    notes += [text.format(counts[name]) for name, text in NOTES.items() if counts[name]]
    if bcn.pins.dtype != spec.trained_in:
        notes.append(f"The model ran in {bcn.pins.dtype}; the classifier learned vectors made in {spec.trained_in}.")
    return {
        "folder": bcn.folder.url,
        **{name: getattr(spec, name) for name in ("layer", "clustering", "threshold")},
        "files": len(bcn.entries),
        "sentences": sum(shard.sentences.rows for shard in bcn.shards),
        "left_out": counts["left_out"],
        "words": counts["words"],
        "classified": sum(counts[f"classified {band}"] for band in BANDS),
        "instances": sum(shard.instances.rows for shard in bcn.shards),
        "yield": [
            {"frequency": band, "classified": counts[f"classified {band}"], "kept": counts[f"kept {band}"]}
            for band in BANDS
        ],
        "labelled_now": labelled,
        "seconds": bcn.state.timings["labelling"],
        "notes": notes,
    }

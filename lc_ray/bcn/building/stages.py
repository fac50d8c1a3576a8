"""`lc-ray bcn build`: pin the run's classifier, take in the corpus files, and label their shards."""

import os
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, TypedDict, Unpack

from lc_ray import engine
from lc_ray.bcn.asking.scanning import Scanner
from lc_ray.bcn.building.intake import Intake, Round
from lc_ray.bcn.building.labelling import label_shards, reading_ahead
from lc_ray.bcn.building.ledger import Bcn, BcnPins
from lc_ray.bcn.building.opening import files_left
from lc_ray.bcn.building.pinning import check_fits_pack, check_pins, chosen_classifiers, location_of, pin, pin_pack
from lc_ray.bcn.building.restoring import restore_pins
from lc_ray.bcn.building.shard_labeller import BANDS
from lc_ray.bcn.building.shard_records import remove_shards, set_aside_unrecorded
from lc_ray.bcn.classifier.spec import ClassifierSpec
from lc_ray.bcn.packs.finding import is_pack
from lc_ray.bcn.packs.pack import Pack, labelling_notes, open_pack, reading_of, recall_for_pack
from lc_ray.bcn.searching.index import index_for_search
from lc_ray.bcn.settings import BuildSettings
from lc_ray.encode.model import recall
from lc_ray.encode.reading import Reading
from lc_ray.encode.spec import NOTES
from lc_ray.errors import InputError
from lc_ray.progress import Reporter
from lc_ray.run.context import Context
from lc_ray.run.manifest import State, library_versions, manifest_to_continue
from lc_ray.run.reading import Run
from lc_ray.run.stored import Stored, open_finished
from lc_ray.settings import checked, layered
from lc_ray.settings.options import BuildOptions
from lc_ray.stages.sources import Corpus, Files, Unopened, file_reading, is_named, listed_sources
from lc_ray.store.folder import Folder

# `yield` is a keyword, so a class can't declare it.
_Yield = TypedDict("_Yield", {"yield": list[dict[str, Any]]})


class BcnSummary(_Yield):
    """The size of a BCN, and what one call of `build_bcn` added."""

    folder: str
    layer: int
    clustering: str
    threshold: float
    layers: list[dict[str, Any]]
    files: int
    sentences: int
    left_out: int
    repeated: int
    words: int
    classified: int
    unknown: int
    instances: int
    labelled_now: int
    seconds: float
    notes: list[str]


def build_bcn(
    run: Run | Pack | str | os.PathLike[str],
    corpus: Corpus | None,
    output: str | os.PathLike[str],
    *,
    model: Any = None,
    tokenizer: Any = None,
    progress: bool = True,
    **settings: Unpack[BuildOptions],
) -> BcnSummary:
    """Find a run's concepts in another corpus, and store the occurrences that the classifier is confident of.

    The result is a BCN, and the occurrences that it keeps are its instances. Calling again resumes an interrupted
    build, and adds the files that are new. A BCN keeps to the classifier and the threshold that it was begun with.

    Args:
        run: A run that has a classifier from `train_classifier`, or the path of its folder. Or a concept pack, as a
            `Pack` or as `open_pack` takes it; the instances then have a column `labels`, and `concept` is null
            where only a label is confident.
        corpus: The text to label, in any form that `discover` takes. Give None to resume without adding files.
        output: The BCN's folder, which is new or was made by an earlier call.
        model: Where the run's model is now, if it has moved. If the run was made with a model that was loaded in
            Python, give that model.
        tokenizer: The tokenizer that goes with a loaded model.
        progress: Whether to show progress.
        **settings: The flags of `lc-ray bcn build`, with underscores for hyphens, such as `layers`, `threshold` and
            `max_words`. The run's own sentences are left out unless `include_training` is True.

    Returns:
        The summary that `lc-ray bcn build --json` prints. `files`, `sentences`, `words` and `instances` count the
            whole BCN, and `labelled_now` counts the sentences that this call went through. `repeated` counts those
            that are left out because a file holds the whole of another. `unknown` counts the words that are unlike
            anything clustered. `yield` says how many words were classified and kept, by how frequent they are in the
            run; it is empty with a pack. `layers` has each layer's `clustering`, `threshold` and `instances`; `layer`,
            `unknown` and `yield` are about the last. `notes` holds any warnings.

    Raises:
        InputError: A setting is not valid, the run has no classifier, its model can't be found, or the corpus is
            missing or empty. The folder holds something else, or a BCN that was begun with another run or other
            settings. A file has changed since the BCN took it in.

    Examples:
        >>> summary = lc_ray.build_bcn("runs/bert", "news.txt", "bcn", include_training=True, progress=False)
        >>> summary["files"]
        1

        A second call finds nothing left to do:

        >>> lc_ray.build_bcn("runs/bert", None, "bcn", progress=False)["labelled_now"]
        0
    """
    chosen = checked(settings, BuildSettings)
    if chosen.layer is not None and chosen.layers:
        raise InputError("--layer and --layers say the same thing. Give one of the two.")
    folder = Folder(output)
    reporter = Reporter(not progress)
    origin = open_origin(run)
    manifest = manifest_to_continue(folder, BcnPins)
    last_build = manifest.newest
    if last_build:
        # Either flag takes the place of both.
        saved = last_build.settings | (
            dict.fromkeys(["layer", "layers"]) if {"layer", "layers"} & set(settings) else {}
        )
        chosen = layered(BuildSettings, {}, settings, saved)
    else:
        check_has_classifier(origin, chosen)
        if not is_named(corpus):
            raise InputError("Give the corpus to label: lc-ray bcn build RUN CORPUS -o DIR.")
    earlier_state = manifest.current if chosen.drop_unfinished else last_build
    earlier = Bcn(folder, earlier_state) if earlier_state else None
    if earlier and not is_named(corpus):
        has_same_budget = earlier.state.settings.get("max_words") == chosen.max_words
        corpus = None if earlier_state is manifest.current and has_same_budget else Files(files_left(earlier))
    named = files_for(origin, folder, corpus, chosen, earlier) if is_named(corpus) else None
    if named and not earlier:
        # A corpus that can't be opened leaves no folder.
        named[0].open()
    return build_from_sources(origin, named, folder, model, tokenizer, settings, reporter, chosen)


def build_from_sources(
    origin: Stored | Pack,
    named: list[Unopened] | None,
    folder: Folder,
    model: Any,
    tokenizer: Any,
    given: Mapping[str, Any],
    reporter: Reporter,
    chosen: BuildSettings | None = None,
) -> BcnSummary:
    """Do the work of `build_bcn`. `chosen` has the `given` settings with those that they inherit, if any.

    `named` is None if the BCN is to take in nothing more.
    """
    chosen = chosen or checked(given, BuildSettings)
    began = time.monotonic()
    with Context(folder, BcnPins, chosen, reporter, given) as context, context.writing():

        def get_engine() -> engine.Engine:
            return context.engine

        earlier_state = context.manifest.current if chosen.drop_unfinished else context.manifest.newest
        earlier = Bcn(folder, earlier_state) if earlier_state else None
        bcn = _continue_or_pin(context, earlier, origin)
        if isinstance(model, str | os.PathLike):
            model = _lasting_name(model)
            bcn.state.settings["model"] = model
        elif model is None:
            model = chosen.model
        find_model = recall_for_pack if bcn.pins.pack else recall
        get_model = cache(
            partial(find_model, bcn.spec.model, model, tokenizer, chosen.trust_remote_code, chosen.gpus_per_model)
        )

        def record(taken: Round) -> Round:
            """Make a round part of the ledger, before any of its shards is labelled."""
            if taken.stretches[-1].stop > bcn.length:
                # Look for the model now, so that one that can't be found leaves no new files in the ledger.
                get_model()
            bcn.pins.files = taken.files
            bcn.pins.stretches = taken.stretches
            bcn.pins.unread = bcn.pins.unread if named is None else taken.unread
            context.state = bcn.state
            context.begin()
            return taken

        bcn.state.notes += _notes_on_dropped_files(bcn, named)
        intake = Intake(bcn, named or [], chosen, "pretokenized" in given, get_engine)
        with reading_ahead(intake) as rounds:
            labelled = label_shards(bcn, map(record, rounds), get_model, get_engine, reporter)
        bcn.state.notes += intake.notes
        bcn.remove_unused_copies()
        bcn.state.timed("labelling", time.monotonic() - began, labelled, "sentences")
        bcn.state.notes += _labelling_notes(bcn)
        index_for_search(bcn, Scanner(get_engine, reporter, [folder]))
    return _summary(bcn, labelled)


def open_origin(run: Run | Pack | str | os.PathLike[str]) -> Stored | Pack:
    """Open the run or the pack whose classifier a BCN uses."""
    if isinstance(run, Pack):
        return run
    if isinstance(run, Run):
        return open_finished(run.path)
    return open_pack(run) if is_pack(os.fspath(run)) else open_finished(run)


def check_has_classifier(origin: Stored | Pack, settings: BuildSettings) -> None:
    """Raise an error unless the run or the pack has the classifier that the settings ask for."""
    if isinstance(origin, Pack):
        check_fits_pack(origin, settings)
    else:
        chosen_classifiers(origin, settings)


def files_for(
    origin: Stored | Pack, folder: Folder, corpus: Corpus, settings: BuildSettings, earlier: Bcn | None = None
) -> list[Unopened]:
    """List the corpus's files, to be read as the BCN reads text, or as it will."""
    reading = earlier.spec.reading if earlier and earlier.has_labelled_any() else reading_for(origin)
    how = replace(file_reading(settings, reading), keeps_documents=earlier.pins.keeps_documents if earlier else True)
    return listed_sources(folder, corpus, settings, how)


def reading_for(origin: Stored | Pack) -> Reading:
    """Tell how a run or a pack reads text."""
    return reading_of(origin) if isinstance(origin, Pack) else origin.reading


def _notes_on_dropped_files(bcn: Bcn, named: list[Unopened] | None) -> list[str]:
    """Tell the user of the files that an earlier build was to read, and this one doesn't name."""
    locations = {file.location for file in named or []}
    dropped = [name for name, location in bcn.pins.unread if location not in locations]
    if named is None or not dropped:
        return []
    return [f"{len(dropped):,} file(s) of an earlier build, such as {dropped[0]}, aren't named now, and stay unread."]


def _continue_or_pin(context: Context[BuildSettings, BcnPins], earlier: Bcn | None, origin: Stored | Pack) -> Bcn:
    """Return the BCN that this pass adds to. It keeps the pins of `earlier` if that has labelled any sentence."""
    folder = context.folder
    settings = context.settings
    newest = context.manifest.newest
    ever_taken_in = Bcn(folder, newest).length if newest else 0
    current = context.manifest.current
    # A BCN that was finished and has lost its records must not take on another classifier.
    if earlier and (earlier.has_labelled_any() or (current and not Bcn(folder, current).has_all_records())):
        notes = check_pins(earlier, origin, settings)
        remove_shards(folder, earlier.length, ever_taken_in)
        restored, restoring_notes = restore_pins(earlier, origin)
        notes += restoring_notes
        pins = replace(restored, run=location_of(origin))
    else:
        # Nothing is labelled yet, so any setting may still change.
        notes = []
        context.manifest.current = None
        context.claim()
        remove_shards(folder, 0, ever_taken_in)
        if isinstance(origin, Pack):
            pins = pin_pack(folder, origin, settings, context.engine)
        else:
            pins = pin(folder, origin, chosen_classifiers(origin, settings), settings, context.engine)
        pins.keeps_documents = earlier.pins.keeps_documents if earlier else True
        # The copies have their sentences and words already, so they serve only the same reading.
        if earlier and earlier.spec.reading == pins.layers[-1].spec.reading:
            pins = replace(pins, files=earlier.files, stretches=earlier.pins.stretches, unread=earlier.pins.unread)
        else:
            earlier = None
    set_aside_unrecorded(folder, earlier.length if earlier else 0, ever_taken_in)
    if isinstance(origin, Pack) and pins.pack and pins.pack.checksum == origin.checksum:
        notes += labelling_notes(origin, pins.words)
    return Bcn(folder, State(settings.to_record(), pins, notes=notes, versions=library_versions()))


def _lasting_name(model: str | os.PathLike[str]) -> str:
    """Name a model in a way that holds from any working directory."""
    path = Path(model)
    if path.is_dir():
        return str(path.resolve())
    return str(model)


def _labelling_notes(bcn: Bcn) -> list[str]:
    """List what the user should know about how a finished BCN was labelled."""
    counts = bcn.totals.counts
    notes = []
    repeating = [file for file in bcn.files if file.repeated_count]
    if repeating:
        notes.append(
            f"{bcn.repeated:,} sentence(s) were left out where {len(repeating):,} file(s), such as "
            f"{repeating[0].source}, hold the whole of another file that is here, or are a part of one."
        )
    own = counts["left_out"] - bcn.repeated
    if own:
        notes.append(f"{own:,} sentence(s) are the run's own and were left out. See --include-training.")
    if counts["unfamiliar"]:
        classified = sum(counts[f"classified {band}"] for band in BANDS)
        notes.append(
            f"{counts['unfamiliar']:,} of {classified:,} word(s) are unlike anything that was clustered in layer "
            f"{bcn.spec.layer}, and get no concept. --words all gives each its likeliest."
        )
    if counts["erased"]:
        notes.append(f"The tokenizer erases {counts['erased']:,} word(s), which get no concept.")
    if counts["without_offsets"]:
        notes.append(
            f"{counts['without_offsets']:,} instance(s) have no `start` and `end`, since the corpus gives their "
            "sentences words that aren't the pieces of the text."
        )
    for name, text in NOTES.items():
        if counts[name]:
            notes.append(text.format(counts[name]))
    if bcn.pins.pack:
        notes += _pack_notes(bcn)
    trained_in = bcn.spec.trained_in
    if bcn.pins.dtype != trained_in:
        notes.append(f"The model ran in {bcn.pins.dtype}; the classifier learned vectors made in {trained_in}.")
    return notes


def _pack_notes(bcn: Bcn) -> list[str]:
    """Say who made a pack's labels."""
    makers = {row["made_by"] for row in bcn.concepts().to_pylist() if row["labels"]}
    return [f"The labels are {'; '.join(sorted(makers))}."] if makers else []


def _summary(bcn: Bcn, labelled: int) -> BcnSummary:
    """Gather what `build_bcn` returns. `labelled` is the number of sentences that this pass went through."""
    counts = bcn.totals.counts
    bands = [
        {"frequency": band, "classified": counts[f"classified {band}"], "kept": counts[f"kept {band}"]}
        for band in BANDS
    ]
    return {
        "folder": bcn.folder.url,
        "layer": bcn.spec.layer,
        "clustering": bcn.spec.clustering,
        "threshold": bcn.spec.threshold,
        "layers": [_layer_summary(bcn, layer.spec) for layer in bcn.pins.layers],
        "files": len(bcn.files),
        "sentences": bcn.totals.sentences,
        "left_out": counts["left_out"] - bcn.repeated,
        "repeated": bcn.repeated,
        "words": counts["words"],
        "classified": sum(counts[f"classified {band}"] for band in BANDS),
        "unknown": counts["unfamiliar"],
        "instances": bcn.totals.instances,
        # A pack doesn't know how frequent each word was in its run.
        "yield": [] if bcn.pins.pack else bands,
        "labelled_now": labelled,
        "seconds": bcn.state.timings["labelling"],
        "notes": bcn.state.notes,
    }


def _layer_summary(bcn: Bcn, spec: ClassifierSpec) -> dict[str, Any]:
    instances = bcn.totals.counts[f"layer {spec.layer}"] if len(bcn.layers) > 1 else bcn.totals.instances
    return {"layer": spec.layer, "clustering": spec.clustering, "threshold": spec.threshold, "instances": instances}

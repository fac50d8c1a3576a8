"""Copying what a BCN depends on from a run or a concept pack, which is called pinning.

The first build copies the classifier and fixes the settings that decide which occurrences are kept. Later builds use
the copies. So every file is labelled in the same way, even if the run is clustered or trained again in between.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from lc_ray.bcn.building.ledger import Bcn, BcnPins, PinnedLayer, PinnedPack
from lc_ray.bcn.classifier.assigner import KNOWN
from lc_ray.bcn.classifier.familiarity import Familiarity, familiarity
from lc_ray.bcn.classifier.judging import score_fit
from lc_ray.bcn.classifier.run_words import count_run_words, listed_words
from lc_ray.bcn.classifier.spec import ClassifierSpec
from lc_ray.bcn.instances import with_columns
from lc_ray.bcn.packs.finding import shipped_packs
from lc_ray.bcn.packs.pack import Pack, unpack
from lc_ray.bcn.settings import BuildSettings
from lc_ray.corpus.sample import spaceless_hashes
from lc_ray.engine.base import Engine
from lc_ray.errors import InputError
from lc_ray.run.catalogue import CLASSIFIER
from lc_ray.run.classifiers import classifier_of, classifiers
from lc_ray.run.records import Result, Slot
from lc_ray.run.stored import Stored
from lc_ray.settings import flag
from lc_ray.store.folder import Folder, StoredFile

# An export may choose another threshold, and its card has the classifier's scores at these.
_ROUND_THRESHOLDS = {hundredths / 100 for hundredths in range(50, 100)}


def chosen_classifiers(stored: Stored, settings: BuildSettings) -> list[Result]:
    """Find the classifiers that --layer or --layers asks for, in the order of their layers."""
    if settings.layers is None:
        return [classifier_of(stored, settings.layer)]
    layers = sorted(classifiers(stored)) if settings.layers == "all" else settings.layers
    return [classifier_of(stored, layer) for layer in layers] or [classifier_of(stored, None)]


def pin(folder: Folder, stored: Stored, chosen: list[Result], settings: BuildSettings, engine: Engine) -> BcnPins:
    """Copy a run's classifiers and the tables that go with them into a BCN's folder, and return the record of them.

    Args:
        folder: The BCN's folder.
        stored: The run.
        chosen: Some of the run's classifiers, in the order of their layers.
        settings: The build's settings.
        engine: Where the model will run, which decides what the dtype "auto" means.

    Raises:
        InputError: A classifier is incomplete.
    """
    layers = []
    known = None
    for classifier in chosen:
        if settings.words == KNOWN:
            known = familiarity(stored, CLASSIFIER.facts(classifier).spec["layer"])
        layers.append(pin_layer(folder, stored, classifier, settings.threshold, known))
    return BcnPins(
        layers=layers,
        dtype=layers[-1].spec.dtype_on(engine, settings.dtype),
        words=settings.words,
        listed_are_kept=settings.words == "selected",
        include_training=settings.include_training,
        tables=pin_tables(folder, stored, settings.words, known),
        run=location_of(stored),
        keeps_candidates=True,
    )


def pin_tables(folder: Folder, stored: Stored, words: str, known: Familiarity | None) -> dict[str, StoredFile]:
    """Store the tables of `Bcn.table`. `words` is the setting --words, and `known` is given where that needs it."""
    word_counts = count_run_words(stored)
    listed = pa.array(known.left_out, pa.string()) if known else listed_words(stored, word_counts, words)
    tables = {
        "training": pa.table({"hash": _hash_sentences(stored)}),
        "words": word_counts,
        "listed": pa.table({"word": listed}),
    }
    return {name: folder.put_table(f"pinned/{name}", table) for name, table in tables.items()}


def pin_layer(
    folder: Folder, stored: Stored, classifier: Result, threshold: float | None, known: Familiarity | None
) -> PinnedLayer:
    """Copy one classifier, with what its concepts know if that is given. A `threshold` of None stands for its own."""
    run_folder = stored.folder
    spec = ClassifierSpec.parse(CLASSIFIER.facts(classifier).spec)
    content = run_folder.get_checked(spec.weights)
    if known:
        content = known.added_to(content)
    weights = folder.put_immutable("pinned/weights", "safetensors", memoryview(content), spec.k)
    phrases = folder.put_table("pinned/phrases", run_folder.get_table(spec.phrases)) if spec.phrases else None

    # The classifier is scored again, because the BCN may have a threshold of its own.
    threshold = spec.threshold if threshold is None else threshold
    fit = Slot(run_folder, CLASSIFIER.facts(classifier).fit).finished()
    if fit is None:
        raise InputError(f"The classifier of {run_folder.url} is incomplete. Run `lc-ray bcn train` again.")
    concept_names = run_folder.get_table(classifier.tables["concepts"])["name"]
    scores = score_fit(run_folder, fit, concept_names, threshold)
    pinned = replace(spec, weights=weights, threshold=threshold, phrases=phrases)
    curve = scores.curves["held_out"].to_pylist()
    figures = scores.figures | {"thresholds": [row for row in curve if row["threshold"] in _ROUND_THRESHOLDS]}
    concepts = folder.put_table("pinned/concepts", scores.concepts)
    return PinnedLayer(classifier.path, pinned, figures, concepts, known.place if known else None)


def location_of(origin: Stored | Pack) -> str:
    """Say where a run or a pack is, in a way that holds from any working directory."""
    if isinstance(origin, Pack):
        return origin.location
    return origin.folder.root if origin.folder.on_disk else origin.folder.url


def _hash_sentences(stored: Stored) -> np.ndarray:
    """Return the distinct hashes of a run's sentences, in ascending order."""
    hashes = []
    for part in stored["sentences"].parts:
        texts = stored.folder.get_table(part.file, ["text"])["text"]
        hashes.append(spaceless_hashes(texts))
    return np.unique(np.concatenate(hashes))


def check_pins(bcn: Bcn, origin: Stored | Pack, settings: BuildSettings) -> list[str]:
    """Check that a later build would label as the first did, and return any notes for the user.

    Raises:
        InputError: The run, the pack or a pinned setting differs, which would mix two kinds of instance.
    """
    url = bcn.folder.url
    if isinstance(origin, Pack):
        if bcn.pins.pack is None or (has_other_pack(bcn, origin) and not _is_same_shipped_pack(bcn, origin)):
            raise InputError(f"{url} was not built from {origin.name} as it is now. Give its own source, or a new -o.")
    elif not bcn.made_from(origin):
        raise InputError(f"{url} was built from another run than {origin.folder.url}. Give that run, or a new -o.")
    asked = settings.layers or ([] if settings.layer is None else [settings.layer])
    if asked not in ([], "all", bcn.layers):
        name = "--layers" if settings.layers else "--layer"
        raise InputError(
            f"{url} was begun with {name} {','.join(map(str, bcn.layers))}, and can't go on with "
            f"{','.join(map(str, asked))}. Leave out {name}, or give -o a new folder."
        )
    thresholds = {layer.spec.threshold for layer in bcn.pins.layers}
    pinned_settings = {
        "threshold": bcn.spec.threshold if len(thresholds) == 1 else "for each layer",
        "words": bcn.pins.words,
        "include_training": bcn.pins.include_training,
        "dtype": bcn.pins.dtype,
    }
    if bcn.pins.pack:
        del pinned_settings["include_training"]
    for name, pinned in pinned_settings.items():
        requested = getattr(settings, name)
        if requested not in (pinned, None, "auto"):
            raise InputError(
                f"{url} was begun with {flag(name)} {pinned}, and can't go on with {requested}. Leave out "
                f"{flag(name)}, or give -o a new folder."
            )
    if isinstance(origin, Pack):
        has_changed = has_other_pack(bcn, origin)
        return [f"{origin.name} has been rebuilt. {url} keeps to the one it was begun with."] if has_changed else []
    current = classifiers(origin, None if asked == "all" else [n for n in bcn.layers if n in origin.layers])
    if [result.path for result in current.values()] == [layer.classifier for layer in bcn.pins.layers]:
        return []
    return [f"The run's concepts or classifier have changed. {url} keeps to those it was begun with."]


def has_other_pack(bcn: Bcn, pack: Pack) -> bool:
    """Tell whether a BCN was begun with another file than this pack."""
    return bcn.pins.pack is None or bcn.pins.pack.checksum != pack.checksum


def _is_same_shipped_pack(bcn: Bcn, pack: Pack) -> bool:
    """Tell whether both name one pack that comes with lc-ray. An upgrade replaces that, so its user can't give it."""
    return bcn.pins.run == pack.location and pack.location in shipped_packs()


def check_fits_pack(pack: Pack, settings: BuildSettings) -> None:
    """Raise InputError for a setting that asks for what a pack doesn't hold."""
    layer = pack.card["layer"]
    if settings.layer not in (None, layer):
        raise InputError(f"--layer is {settings.layer}, and {pack.name} is for layer {layer}. Leave out --layer.")
    if settings.layers not in (None, "all", [layer]):
        raise InputError(f"{pack.name} is for layer {layer} alone. Leave out --layers.")
    if settings.words == "selected":
        raise InputError("--words selected needs the run's vocabulary, which a pack lacks. Give known, similar or all.")


def pin_pack(folder: Folder, pack: Pack, settings: BuildSettings, engine: Engine) -> BcnPins:
    """Copy a pack's classifier and labels into a BCN's folder, and return the record of them. See `pin`."""
    check_fits_pack(pack, settings)
    unpacked = unpack(pack, folder, settings.words)
    spec = unpacked.spec
    threshold = spec.threshold if settings.threshold is None else settings.threshold
    concepts = pack.concepts.drop_columns(["words", "counts"])
    if threshold != spec.threshold:
        # The pack scores single concepts only at its own threshold.
        scores = ["held_out_precision", "held_out_recall"]
        concepts = with_columns(concepts, dict.fromkeys(scores, pa.nulls(spec.k, pa.float64())))
    thresholds = [row.model_dump() for row in unpacked.record.thresholds]
    listed = unpacked.left_out
    tables = {
        "words": pa.table({"word": pa.array([], pa.string()), "count": pa.array([], pa.int64())}),
        "listed": pa.table({"word": pa.array(listed, pa.string())}),
    }
    held_out = next((row for row in thresholds if row["threshold"] == threshold), {})
    figures = {"held_out": held_out, "thresholds": thresholds}
    layer = PinnedLayer("", replace(spec, threshold=threshold), figures, folder.put_table("pinned/concepts", concepts))
    return BcnPins(
        layers=[layer],
        dtype=spec.dtype_on(engine, settings.dtype),
        words=settings.words,
        listed_are_kept=False,
        # A pack can't recognise the sentences that it was made from.
        include_training=True,
        tables={name: folder.put_table(f"pinned/{name}", table) for name, table in tables.items()},
        run=pack.location,
        pack=PinnedPack(pack.checksum, unpacked.record.about),
        keeps_candidates=True,
    )

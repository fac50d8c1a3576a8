"""What a BCN copies from its run when it is begun, and keeps to ever after."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.bcn.building.ledger import Bcn, BcnPins, Entry
from lc_ray.bcn.classifier.spec import ClassifierSpec
from lc_ray.bcn.classifier.stages import score
from lc_ray.bcn.settings import BuildSettings
from lc_ray.corpus import select
from lc_ray.corpus.sample import spaceless_hashes
from lc_ray.corpus.text import shipped_list
from lc_ray.errors import InputError
from lc_ray.run.classifiers import classifier_of, classifiers
from lc_ray.run.records import Slot
from lc_ray.run.stored import Stored
from lc_ray.settings import flag
from lc_ray.store.folder import Folder


def pin(folder: Folder, stored: Stored, settings: BuildSettings, device: str, files: list[Entry]) -> BcnPins:
    result = classifier_of(stored, settings.layer)
    spec, run = ClassifierSpec.parse(result.info["spec"]), stored.folder
    weights = folder.put_immutable("pinned/weights", "safetensors", memoryview(run.get_checked(spec.weights)), spec.k)
    threshold = spec.threshold if settings.threshold is None else settings.threshold
    blocks = [part.file for part in stored["sentences"].parts]
    hashes = np.concatenate([spaceless_hashes(run.get_table(file, ["text"])["text"]) for file in blocks])
    counts = select.total_counts(select.count_words(run.get_table(file, ["words"])) for file in blocks)
    if (fit := Slot(run, result.info["fit"]).finished()) is None:
        raise InputError(f"The classifier of {run.url} is incomplete. Run `lc-ray bcn train` again.")
    figures, concepts, _ = score(run, fit, run.get_table(result.tables["concepts"])["name"], threshold)
    tables = {
        "concepts": concepts,
        "training": pa.table({"hash": np.unique(hashes)}),
        "words": counts,
    }
    listed, listed_are_kept = _word_list(stored, counts, settings.words)
    tables["listed"] = pa.table({"word": listed})
    return BcnPins(
        files=files,
        classifier=result.path,
        spec=replace(spec, weights=weights, threshold=threshold),
        figures=figures,
        dtype=spec.dtype_on(device) if settings.dtype == "auto" else settings.dtype,
        words=settings.words,
        listed_are_kept=listed_are_kept,
        include_training=settings.include_training,
        tables={name: folder.put_table(f"pinned/{name}", table) for name, table in tables.items()},
        run=run_location(stored),
    )


def run_location(stored: Stored) -> str:
    """Say where a run is, in a way that holds from any working directory."""
    return stored.folder.root if stored.folder.on_disk else stored.folder.url


def _word_list(stored: Stored, counts: pa.Table, words: str) -> tuple[pa.Array, bool]:
    """Some words, and whether only they are labelled, or all but they."""
    selected = stored.table("occurrences", "vocabulary")["word"].combine_chunks()
    settings = stored.state.settings
    if words == "all" or (words == "similar" and settings["keep_all"]):
        return pa.array([], pa.string()), False
    if words == "selected":
        return selected, True
    frequent = counts.filter(pc.field("count") >= settings["min_count"])["word"].to_pylist()
    closed = set(shipped_list("closed_class") if settings["drop_closed_class"] else [])
    forms = {form for word in closed for form in (word, word.capitalize(), word.upper())}
    return pa.array(sorted({*frequent, *forms} - set(selected.to_pylist())), pa.string()), False


def check_pins(bcn: Bcn, stored: Stored, settings: BuildSettings) -> list[str]:
    """Refuse what would make one data set of two kinds of instance. Returns notes."""
    url, spec = bcn.folder.url, bcn.spec
    if not bcn.made_from(stored):
        raise InputError(f"{url} was built from another run than {stored.folder.url}. Give that run, or a new -o.")
    pinned = {"layer": spec.layer, "threshold": spec.threshold}
    pinned |= {name: getattr(bcn.pins, name) for name in ("words", "include_training", "dtype")}
    for name, value in pinned.items():
        if (asked := getattr(settings, name)) not in (value, None, "auto"):
            raise InputError(
                f"{url} was begun with {flag(name)} {value}, and can't go on with {asked}. Leave out "
                f"{flag(name)}, or give -o a new folder."
            )
    now = classifiers(stored).get(spec.layer)
    if now and now.path == bcn.pins.classifier:
        return []
    return [f"The run's concepts or classifier have changed. {url} keeps to those it was begun with."]

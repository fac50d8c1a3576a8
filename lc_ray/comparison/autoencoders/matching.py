"""`lc-ray sae`: find each concept's best features, and what each side has that the other lacks."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from typing import Any, Unpack

import numpy as np
import pyarrow as pa
from scipy import sparse

from lc_ray import engine
from lc_ray.align.alignment import Concepts
from lc_ray.align.chance import against_chance, hardest
from lc_ray.align.counts import Tagged
from lc_ray.align.features import best_of_each, count_matches, most_firings_of_a_match, scored_pairs
from lc_ray.align.shuffles import units_to_move
from lc_ray.comparison.autoencoders.firing import FiringCounter, FiringJob, Firings
from lc_ray.comparison.autoencoders.page import render_page
from lc_ray.comparison.settings import AutoencoderSettings
from lc_ray.corpus.units import WORD
from lc_ray.encode.autoencoder import Autoencoder
from lc_ray.encode.autoencoder_files import read_autoencoder
from lc_ray.encode.autoencoder_hooks import check_fits, hook_of
from lc_ray.encode.model import ModelSource, recall
from lc_ray.engine.base import Engine
from lc_ray.progress import Reporter
from lc_ray.run.context import Context
from lc_ray.run.manifest import REPORT
from lc_ray.run.reading import Run, RunLike, path_of
from lc_ray.run.resolved import FilesResolved
from lc_ray.run.shuffling import Shuffling
from lc_ray.run.stored import Stored, open_finished
from lc_ray.run.tables import read_concepts
from lc_ray.settings import checked
from lc_ray.settings.options import AutoencoderOptions
from lc_ray.spreadsheet import csv_bytes
from lc_ray.stages import shards
from lc_ray.stages.autoencoder_inputs import AutoencoderInputs, layer_read
from lc_ray.store.folder import Folder, parquet_bytes
from lc_ray.urls import redacted

# An autoencoder that keeps less of the variance than this was probably trained on other vectors.
_LEAST_VARIANCE = 0.5


@dataclass
class AutoencoderResolved(FilesResolved):
    """What a pass of `lc-ray sae` records."""

    KIND = "autoencoder"


@dataclass(frozen=True)
class FeatureMatches:
    """What `compare_sae` found.

    Attributes:
        concepts: A row for each concept and each of its best features: concept, name, size, rank, feature, precision,
            recall, f1 and the feature's words. A concept on which no feature fires has one row, with nulls.
        features: A row for each feature that fires often enough: feature, firings, words, and its best concept with
            that one's name, precision, recall and f1.
        summary: What `lc-ray sae --json` prints. Under `concepts` and `features` are each side's `total`, the number
            `matched`, the number matched `by_chance` with its range and `p_value`, and the `share_unmatched`.
    """

    concepts: pa.Table
    features: pa.Table
    summary: dict[str, Any]


def compare_sae(
    run: RunLike,
    autoencoder: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    model: Any = None,
    tokenizer: Any = None,
    progress: bool = True,
    **settings: Unpack[AutoencoderOptions],
) -> FeatureMatches:
    """Match a layer's concepts with the features of a sparse autoencoder that reads the same layer.

    Args:
        run: A finished run, or the path of its folder. It is only read.
        autoencoder: RELEASE/ID in SAELens's registry, the folder of a checkpoint of SAELens or sparsify, or
            OWNER/REPOSITORY/FOLDER on the hub.
        output: A folder for the page `report.html`, and for both tables as Parquet and CSV.
        model: The run's model, if it has moved or was loaded in Python: a folder, or the loaded model. It is needed
            only for an autoencoder that was trained with an opening piece, or on centred vectors.
        tokenizer: The tokenizer of a loaded model.
        progress: Whether to show progress on stderr.
        **settings: The flags of `lc-ray sae` with underscores, such as `match=0.5`.

    Returns:
        The two tables, and a summary.

    Raises:
        InputError: The checkpoint can't be read, or the run doesn't have the vectors that it reads.

    Examples:
        >>> matches = lc_ray.compare_sae("runs/bert", "saes/layers.2", "matches", progress=False)
        >>> matches.concepts.column_names[:8]
        ['concept', 'name', 'size', 'rank', 'feature', 'precision', 'recall', 'f1']
    """
    chosen = checked(settings, AutoencoderSettings)
    stored = open_finished(path_of(run))
    name = redacted(os.fspath(autoencoder))
    loaded = read_autoencoder(os.fspath(autoencoder))
    check_fits(loaded, stored.model, stored.reading, name)
    layer = layer_read(loaded, name, stored, chosen.layer)
    get_source = cache(partial(_source_of, run, stored, model, tokenizer, chosen))
    dtype = stored.state.resolved.dtype or "float32"
    inputs = AutoencoderInputs.of(loaded, layer, stored.model, stored.reading, dtype, get_source)
    concept = read_concepts(stored.folder, stored[f"concepts/{layer}"].tables["concepts"])
    reporter = Reporter(not progress)
    with Context(Folder(output), AutoencoderResolved, chosen, reporter) as context, context.writing():
        written = context.outputs
        firings, fired = _count_firings(stored, concept, inputs, chosen, reporter)
        by_chance = _matches_by_chance(Shuffling.of(stored, chosen.seed), concept, fired, chosen, reporter)
        sizes = np.bincount(concept)
        concepts, features = _tables(stored, layer, firings, sizes, chosen)
        explained = None if loaded.is_transcoder else firings.variance_explained(len(concept))
        summary = {
            "autoencoder": name,
            "layer": layer,
            "clustering": stored[f"concepts/{layer}"].digest,
            "match": chosen.match,
            **_sides(firings, by_chance, sizes, chosen),
            "all_features": loaded.features,
            "features_a_vector": float(firings.together.sum() / len(concept)),
            "variance_explained": explained,
            "notes": [*inputs.notes, *_notes(stored, loaded, explained, loaded.features - len(features), chosen)],
            "report": written.folder.shown(REPORT),
        }
        for table_name, table in {"concepts": concepts, "features": features}.items():
            written.put(
                {
                    f"{table_name}.parquet": bytes(parquet_bytes(table)),
                    f"{table_name}.csv": csv_bytes(table.to_pylist(), table.column_names),
                }
            )
        written.put({REPORT: render_page(stored.model.name, summary, concepts, features)})
    return FeatureMatches(concepts, features, summary)


def _source_of(run: RunLike, stored: Stored, model: Any, tokenizer: Any, settings: AutoencoderSettings) -> ModelSource:
    """Find the run's model again: the one that is given, the one that `run` holds, or the one that it names."""
    if model is None and isinstance(run, Run) and run._loaded:
        model, tokenizer = run._loaded
    return recall(stored.model, model, tokenizer, settings.trust_remote_code, settings.gpus_per_model)


def _count_firings(
    stored: Stored,
    concept: np.ndarray,
    inputs: AutoencoderInputs,
    settings: AutoencoderSettings,
    reporter: Reporter,
) -> tuple[Firings, Tagged]:
    """Have the workers encode the layer's vectors, and add up what they count.

    Also return the features that fire on each occurrence, as its tags. To save memory, these leave out the features
    that fire too often to match any concept.
    """
    make_worker = partial(FiringCounter, stored.folder, inputs, stored.vectors(inputs.layer), int(concept.max()) + 1)
    most_firings = most_firings_of_a_match(np.bincount(concept), settings.match)
    firings = None
    fired = {}
    with (
        engine.start_for(settings, reporter.say) as started,
        reporter.task("Encoding", len(concept), "vectors") as advance,
    ):
        jobs = _jobs(stored, concept, inputs, started)
        for counted in started.pool(make_worker, jobs, advance):
            firings = counted.firings if firings is None else firings + counted.firings
            could_match = sparse.diags_array(firings.together.sum(0) <= most_firings, dtype=bool)
            fired[counted.start] = counted.fired @ could_match
    assert firings is not None
    # The earlier parts still have the features that proved too common after them.
    holds = sparse.vstack([fired.pop(start) @ could_match for start in sorted(fired)], "csr").astype(np.int32)
    names = [f"f{number}" for number in range(inputs.autoencoder.features)]
    return firings, Tagged(np.arange(len(concept)), holds, names)


def _jobs(stored: Stored, concept: np.ndarray, inputs: AutoencoderInputs, started: Engine) -> list[FiringJob]:
    """Make a job of each stored part of the vectors, or of each shard of sentences if those are read again."""
    if not inputs.rereading:
        parts = stored.vectors(inputs.layer).parts
        return [FiringJob(part.start, concept[part.start : part.stop]) for part in parts]
    occurrences = stored["occurrences"]
    sentence_count = shards.count_used_sentences(stored.folder, occurrences)
    size = shards.shard_size(started.device, started.workers, sentence_count, 4 * stored.width * len(concept))
    every = shards.every_shard(stored.folder, stored["sentences"], occurrences, size)
    return [FiringJob(shard.start, concept[shard.start : shard.stop], shard) for shard in every]


def _matches_by_chance(
    shuffling: Shuffling, concept: np.ndarray, fired: Tagged, settings: AutoencoderSettings, reporter: Reporter
) -> np.ndarray:
    """Count the matched concepts and features in shuffles of the firings, as an array of (shuffles, 2)."""
    shufflers = shuffling.read_shufflers(shuffling.read_words())
    concepts = Concepts.of(concept, np.ones(int(concept.max()) + 1, bool), settings.match)
    counts = {unit: np.zeros((shuffling.count, 2), int) for unit in units_to_move(shufflers, fired)}
    with reporter.task("Shuffling", len(counts) * shuffling.count, "shuffles") as advance:
        for unit, number in product(counts, range(shuffling.count)):
            shuffled = concepts.in_shuffles(shufflers[unit].donors(number)[None])
            together = shuffled.count(fired) @ fired.holds
            counts[unit][number] = count_matches(together, concepts.sizes, settings.match, settings.min_firings)
            advance(1)
    return counts[hardest(counts)]


def _pairs(together: sparse.csr_array, sizes: np.ndarray, settings: AutoencoderSettings) -> pa.Table:
    """Score the concepts against the features that fire often enough."""
    pairs = scored_pairs(together, sizes)
    return pairs.filter(together.sum(0)[pairs["feature"].to_numpy()] >= settings.min_firings)


def _sides(
    firings: Firings, by_chance: np.ndarray, sizes: np.ndarray, settings: AutoencoderSettings
) -> dict[str, dict[str, Any]]:
    """Count the concepts that some feature matches, and the features that some concept does, beside chance."""
    matches = count_matches(firings.together, sizes, settings.match, settings.min_firings)
    totals = {"concepts": len(sizes), "features": int((firings.together.sum(0) >= settings.min_firings).sum())}
    sides = {}
    for (side, total), matched, shuffled in zip(totals.items(), matches, by_chance.T, strict=True):
        chance = against_chance(matched, shuffled)
        sides[side] = {
            "total": total,
            "matched": matched,
            "by_chance": chance.pop("chance"),
            **chance,
            "share_unmatched": 1 - matched / total if total else None,
        }
    return sides


def _tables(
    stored: Stored, layer: int, firings: Firings, sizes: np.ndarray, settings: AutoencoderSettings
) -> tuple[pa.Table, pa.Table]:
    """Make the table of concepts and the table of features, as `FeatureMatches` describes them."""
    pairs = _pairs(firings.together, sizes, settings)
    counts = firings.together.sum(0)
    all_concepts = pa.table(
        {"concept": np.arange(len(sizes), dtype=np.int32), "name": stored.names(layer), "size": sizes}
    )
    words = _words_of_features(stored, firings)

    best_features = best_of_each(pairs, "concept", settings.top)
    best_features = best_features.append_column("words", words.take(best_features["feature"]))
    concepts = all_concepts.join(best_features, "concept").sort_by([("concept", "ascending"), ("rank", "ascending")])
    scores = ["precision", "recall", "f1"]

    best = best_of_each(pairs, "feature", 1)
    features = {
        "feature": best["feature"],
        "firings": counts[best["feature"].to_numpy()],
        "words": words.take(best["feature"]),
        "concept": best["concept"],
        "name": all_concepts["name"].take(best["concept"]),
        **{name: best[name] for name in scores},
    }
    return concepts.select(["concept", "name", "size", "rank", "feature", *scores, "words"]), pa.table(features)


def _words_of_features(stored: Stored, firings: Firings) -> pa.ChunkedArray:
    """List the distinct words of each feature's strongest occurrences, as one text for each feature."""
    words = stored.table("occurrences", "tokens", ["word"])["word"]
    ids = firings.strongest_ids.T
    spellings = np.array(words.take(ids.ravel()).to_pylist(), object).reshape(ids.shape)
    texts = []
    for of_feature, activations in zip(spellings, firings.strongest.T, strict=True):
        texts.append(", ".join(word[:60] for word in dict.fromkeys(of_feature[activations > 0])))
    return pa.chunked_array([texts], pa.string())


def _notes(
    stored: Stored, autoencoder: Autoencoder, explained: float | None, rare: int, settings: AutoencoderSettings
) -> Iterator[str]:
    if rare:
        yield f"{rare:,} feature(s) fire on fewer than {settings.min_firings} of the occurrences, and are left out."
    if hook_of(autoencoder) is None:
        yield "The checkpoint names no place that lc-ray knows. Check the run's layer and its --site."
    if explained is not None and explained < _LEAST_VARIANCE:
        trained_on = f" It was trained on {autoencoder.model}." if autoencoder.model else ""
        yield (
            f"The autoencoder explains only {explained:.0%} of these vectors' variance, so its features mean little "
            f"here. Check the model and the layer.{trained_on}"
        )
    if stored.reading.pooling.endswith("mean"):
        what = "words of several pieces" if stored.unit == WORD else "these occurrences"
        yield f"An autoencoder learns from single pieces, and the vectors of {what} are means. See --pooling last."

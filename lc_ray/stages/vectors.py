"""Stage `vectors`: one result for each layer, all made in one reading of the sentences."""

import shutil
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from lc_ray.encode.spec import NOTES
from lc_ray.errors import BeyondFloat16Error, InputError
from lc_ray.progress import readable_size
from lc_ray.run.catalogue import OCCURRENCES, VECTORS
from lc_ray.run.context import Context
from lc_ray.run.records import Result, Slot, digest
from lc_ray.stages import shards
from lc_ray.stages.model import Model
from lc_ray.stages.precision import resolve_dtype


def extract(
    context: Context,
    sentences: Result,
    occurrences: Result,
    model: Model,
    layers: list[int],
    for_taggers: list[int],
    clustering_memory: Callable[[], int],
    masked: bool = False,
) -> dict[int, Result]:
    """Return the occurrences' vectors by layer, extracting those that no earlier pass stored.

    Args:
        context: The pass.
        sentences: The sentences that hold the occurrences.
        occurrences: The occurrences to encode.
        model: The model that encodes them.
        layers: The layers to study.
        for_taggers: More layers, which taggers read. The manifest lists them as "features", not as "vectors".
        clustering_memory: Gives the bytes needed to cluster a layer. It is called before the work, so that it can
            refuse vectors that couldn't be clustered.
        masked: Whether the model sees its mask token in place of each occurrence.
    """
    settings = context.shared
    dtype = resolve_dtype(context)
    reading = context.state.resolved.reading
    total = OCCURRENCES.facts(occurrences).occurrences

    def make(store_dtype: str, unfinished: dict[int, Slot]) -> list[Result]:
        from lc_ray.stages.vector_worker import Extractor

        row_bytes = reading.width(model.spec) * np.dtype(store_dtype).itemsize
        disk_bytes = total * len(unfinished) * row_bytes
        jobs = _plan_jobs(context, unfinished, sentences, occurrences, disk_bytes)
        weight_bytes = model.spec.parameters * (4 if dtype in ("float32", "int16") else 2)
        context.reporter.say(
            f"Estimate: {total:,} occurrences by {len(unfinished)} layer(s) take {readable_size(disk_bytes)} "
            f"of disk. Memory: about {readable_size(weight_bytes)} a worker for the model's weights, "
            f"then {readable_size(clustering_memory())} to cluster a layer."
        )
        _check_disk(context, jobs.missing_rows * row_bytes)
        if jobs:
            make_worker = partial(
                Extractor,
                context.folder,
                model.source,
                dtype,
                store_dtype,
                reading,
                masked=masked,
                highest=max(unfinished),
            )
            with context.reporter.task("Extracting", jobs.sentence_count, "sentences") as advance:
                for _ in context.engine.pool(make_worker, jobs, advance):
                    pass
        return [_publish(slot, total, store_dtype != settings.store_dtype) for slot in unfinished.values()]

    def name_in_manifest(layer: int) -> str:
        return f"vectors/{layer}" if layer in layers else f"features/{layer}"

    inputs = {
        "occurrences": occurrences.digest,
        "model": model.spec.revision,
        "dtype": dtype,
        "quantised": model.spec.is_quantised or None,
        "masked": True if masked else None,
        **reading.vector_key,
    }
    slots = {layer: context.slot(VECTORS, layer=layer, **inputs) for layer in sorted({*layers, *for_taggers})}
    # The layers that float16 turns out not to hold have slots of their own.
    wide = {layer: context.slot(VECTORS, layer=layer, widened=True, **inputs) for layer in slots}
    slots |= {layer: slot for layer, slot in wide.items() if not slots[layer].finished() and slot.finished()}
    lacking = {layer: wide[layer] for layer, slot in slots.items() if not slot.finished()}
    results = None
    if not any(slot.parts() for slot in lacking.values()):
        with suppress(BeyondFloat16Error):
            results = context.results(VECTORS.name, slots, partial(make, settings.store_dtype), name_in_manifest)
    if results is None:
        results = context.results(VECTORS.name, slots | lacking, partial(make, "float32"), name_in_manifest)
    for name, text in NOTES.items():
        count = max(result.counts[name] for result in results.values())
        if count:
            context.note(text.format(count))
    return results


def _plan_jobs(
    context: Context, slots: dict[int, Slot], sentences: Result, occurrences: Result, disk_bytes: int
) -> shards.Jobs[int]:
    """Plan the shards that the slots lack. `disk_bytes` is the size of all their vectors."""
    size = context.shared.shard_size
    if size is None:
        sentence_count = shards.count_used_sentences(context.folder, occurrences)
        size = shards.shard_size(context.engine.device, context.engine.workers, sentence_count, disk_bytes)
    return shards.Jobs(context.folder, slots, sentences, occurrences, size)


def _check_disk(context: Context, needed: int) -> None:
    if not context.folder.on_disk:
        return
    free = shutil.disk_usage(context.folder.root).free
    if needed > free:
        raise InputError(
            f"The vectors need {readable_size(needed)}, and {context.folder.url} has {readable_size(free)} free. "
            "Ask for fewer --layers or a smaller --sample, or give -o a larger disk."
        )


def _publish(slot: Slot, total: int, is_widened: bool) -> Result:
    """Finish a layer's result from the parts that the workers stored, in float32 for float16 if it `is_widened`."""
    parts = shards.whole_parts(slot, total)
    counts: Counter[str] = Counter(["widened"] if is_widened else [])
    for part in parts:
        counts += part.counts
    # Rounding differs from one device or batch to another, so only the bytes can stand for the vectors.
    content = digest([part.file.checksum for part in parts])
    return slot.publish(parts=parts, info=dict(counts), content=content)

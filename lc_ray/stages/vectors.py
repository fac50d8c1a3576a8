"""Stage `vectors`: one result a layer, all made in one pass over the sentences."""

import shutil
from collections import Counter
from collections.abc import Callable
from functools import partial

import numpy as np

from lc_ray.devices import default_dtype
from lc_ray.encode.spec import NOTES
from lc_ray.errors import InputError
from lc_ray.progress import readable_size
from lc_ray.run.records import Result, Slot, digest
from lc_ray.stages import shards
from lc_ray.stages.context import Context
from lc_ray.stages.model import Model

VERSION = 1


def resolve_dtype(context: Context) -> str:
    dtype: str = context.settings.dtype
    if dtype == "auto":
        dtype = context.kept("dtype", "dtype") or default_dtype(context.engine.device)
    context.state.resolved["dtype"] = dtype
    return dtype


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
    """`clustering_memory` is asked before the work, so that it can refuse vectors that couldn't be clustered."""
    settings, total = context.settings, occurrences.info["occurrences"]
    dtype = context.state.resolved["dtype"]
    inputs = {
        "occurrences": occurrences.digest,
        "model": model.spec.revision,
        "dtype": dtype,
        "store_dtype": settings.store_dtype,
        "pooling": settings.pooling,
        "masked": masked or None,
    }

    def make(todo: dict[int, Slot]) -> list[Result]:
        from lc_ray.stages.vector_worker import Extractor

        row_bytes = model.spec.width * np.dtype(settings.store_dtype).itemsize
        sentence_id, position = shards.places(context.folder, occurrences)
        size = settings.shard_size or shards.shard_size(
            context.engine.device,
            context.engine.workers,
            shards.count_sentences(sentence_id),
            total * len(todo) * row_bytes,
        )
        jobs = shards.plan(todo, sentences, sentence_id, position, size)
        weights = model.spec.parameters * (4 if dtype in ("float32", "int16") else 2)
        context.reporter.say(
            f"Estimate: {total:,} occurrences by {len(todo)} layer(s) "
            f"take {readable_size(total * len(todo) * row_bytes)} "
            f"of disk. Memory: about {readable_size(weights)} a worker for the model's weights, "
            f"then {readable_size(clustering_memory())} to cluster a layer."
        )
        _check_disk(context, sum((job.stop - job.start) * len(job.slots) for job in jobs) * row_bytes)
        if jobs:
            build = partial(
                Extractor, context.folder, model.source, dtype, settings.store_dtype, settings.pooling, masked=masked
            )
            with context.reporter.task("Extracting", sum(len(j.sentence_ids) for j in jobs), "sentences") as advance:
                for _ in context.engine.pool(build, jobs, advance):
                    pass
        return [_publish(slot, total) for slot in todo.values()]

    wanted = sorted({*layers, *for_taggers})
    slots = {layer: Slot.keyed(context.folder, "vectors", VERSION, layer=layer, **inputs) for layer in wanted}
    results = context.results("vectors", slots, make, lambda n: f"{'vectors' if n in layers else 'features'}/{n}")
    for name, text in NOTES.items():
        if count := max(result.info.get(name, 0) for result in results.values()):
            context.note(text.format(count))
    return results


def _check_disk(context: Context, needed: int) -> None:
    if context.folder.on_disk and needed > (free := shutil.disk_usage(context.folder.root).free):
        raise InputError(
            f"The vectors need {readable_size(needed)}, and {context.folder.url} has {readable_size(free)} free. "
            "Ask for fewer --layers or a smaller --sample, or give -o a larger disk."
        )


def _publish(slot: Slot, total: int) -> Result:
    parts = shards.whole_parts(slot, total)
    counts = sum((Counter(part.info) for part in parts), Counter[str]())
    # Rounding differs from one device or batch to another, so only the bytes can stand for the vectors.
    return slot.publish(parts=parts, info=dict(counts), content=digest([part.file.checksum for part in parts]))

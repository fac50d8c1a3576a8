"""Stage `cleaned`: the corpus after the cleaning of tweets."""

from collections import Counter
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.corpus import tweets
from lc_ray.corpus.readers import WORDS
from lc_ray.corpus.sample import text_hashes
from lc_ray.errors import InputError
from lc_ray.point_of_view.context import StudyContext
from lc_ray.run.records import Part, Result, digest
from lc_ray.run.stage import Stage
from lc_ray.store.folder import Folder, StoredFile

CLEANED = Stage("cleaned", version=1)


def clean_tweets(context: StudyContext, corpus: list[Result]) -> Result:
    blocks = [part.file for result in corpus for part in result.parts]
    total, slot = (
        sum(block.rows for block in blocks),
        context.slot(CLEANED, read=[r.path for r in corpus]),
    )

    def make() -> Result:
        steps, seen = Counter[str](), set[int]()
        parts: list[Part] = []
        with context.reporter.task("Cleaning", total, "tweets") as advance:
            for block, (table, counts) in zip(
                blocks, context.engine.map(partial(_clean, context.folder), blocks), strict=True
            ):
                first: dict[int, int] = {}
                for row, value in enumerate(text_hashes(pc.utf8_lower(table["text"]), 0).tolist()):
                    if value not in seen:
                        first.setdefault(value, row)
                seen.update(first)
                steps += counts + Counter(duplicates=len(table) - len(first))
                if first:
                    start = parts[-1].stop if parts else 0
                    parts.append(slot.add_part(start, start + len(first), table.take(list(first.values()))))
                advance(block.rows)
        info = {"steps": {name: steps[name] for name in tweets.STEPS}, "kept": len(seen)}
        return slot.publish(
            parts=parts, info=info, content=digest(CLEANED.version, [result.digest for result in corpus])
        )

    result = context.result("cleaned", slot, make)
    steps = "; ".join(f"{result.info['steps'][name]:,} {text}" for name, text in tweets.STEPS.items())
    if not result.parts:
        raise InputError(f"Cleaning leaves none of the {total:,} tweets: {steps}. Try --clean none.")
    context.note(f"Cleaning keeps {result.info['kept']:,} of {total:,} tweets: {steps}.")
    return result


def _clean(folder: Folder, block: StoredFile) -> tuple[pa.Table, Counter[str]]:
    table, counts = folder.get_table(block, ["source", "line", "text"]), Counter[str]()
    texts = pa.array([tweets.clean(text, counts) for text in table["text"].to_pylist()], pa.string())
    table = table.set_column(2, "text", texts).drop_null()
    return table.append_column("words", pa.nulls(len(table), WORDS)), counts

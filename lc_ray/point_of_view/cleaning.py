"""Stage `cleaned`: the corpus after the cleaning of tweets."""

from collections import Counter
from functools import partial

import pyarrow as pa

from lc_ray.corpus import tweets
from lc_ray.corpus.letter_case import all_loosely_lowered
from lc_ray.corpus.readers import WORDS
from lc_ray.corpus.sample import text_hashes
from lc_ray.errors import InputError
from lc_ray.point_of_view.context import StudyContext
from lc_ray.run.catalogue import CLEANED
from lc_ray.run.facts import CleaningFacts
from lc_ray.run.records import Part, Result, digest
from lc_ray.store.folder import Folder, StoredFile


def clean_tweets(context: StudyContext, corpus: list[Result]) -> Result:
    """Clean each line of the corpus as a tweet, drop duplicates, and tell the user what each step did."""
    blocks = [part.file for result in corpus for part in result.parts]
    total = sum(block.rows for block in blocks)
    slot = context.slot(CLEANED, read=[r.path for r in corpus])

    def make() -> Result:
        steps = Counter[str]()
        seen = set[int]()
        parts: list[Part] = []
        with context.reporter.task("Cleaning", total, "tweets") as advance:
            cleaned = context.engine.map(partial(_clean, context.folder), blocks)
            for block, (table, counts) in zip(blocks, cleaned, strict=True):
                new_rows = _unseen_rows(table, seen)
                steps += counts + Counter(duplicates=len(table) - len(new_rows))
                if new_rows:
                    start = parts[-1].stop if parts else 0
                    parts.append(slot.add_part(start, start + len(new_rows), table.take(new_rows)))
                advance(block.rows)
        info = CleaningFacts(steps={name: steps[name] for name in tweets.STEPS}, kept=len(seen))
        return slot.publish(
            parts=parts, info=info, content=digest(CLEANED.version, [result.digest for result in corpus])
        )

    result = context.result("cleaned", slot, make)
    facts = CLEANED.facts(result)
    steps = "; ".join(f"{facts.steps[name]:,} {text}" for name, text in tweets.STEPS.items())
    if not result.parts:
        raise InputError(f"Cleaning leaves none of the {total:,} tweets: {steps}. Try --clean none.")
    context.note(f"Cleaning keeps {facts.kept:,} of {total:,} tweets: {steps}.")
    return result


def _unseen_rows(table: pa.Table, seen: set[int]) -> list[int]:
    """List the rows whose text, in any letter case, is not among the hashes `seen`, and add theirs."""
    rows = []
    for row, text_hash in enumerate(text_hashes(all_loosely_lowered(table["text"]), 0).tolist()):
        if text_hash not in seen:
            seen.add(text_hash)
            rows.append(row)
    return rows


def _clean(folder: Folder, block: StoredFile) -> tuple[pa.Table, Counter[str]]:
    """Return the tweets of a block that survive cleaning, and how many each step changed or dropped."""
    table = folder.get_table(block, ["source", "line", "text"])
    counts = Counter[str]()
    texts = pa.array([tweets.clean(text, counts) for text in table["text"].to_pylist()], pa.string())
    table = table.set_column(2, "text", texts).drop_null()
    return table.append_column("words", pa.nulls(len(table), WORDS)), counts

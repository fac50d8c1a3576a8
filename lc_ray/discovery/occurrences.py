"""Stage `occurrences`: count the words and choose which occurrences to study."""

from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.corpus import select
from lc_ray.errors import InputError
from lc_ray.run.records import Result, Slot, digest
from lc_ray.settings import flag
from lc_ray.stages.context import Context
from lc_ray.stages.model import Model
from lc_ray.store.folder import Folder, StoredFile

VERSION = 1
RULE_SETTINGS = ("min_count", "max_occurrences", "drop_above", "drop_closed_class")


def selection_rule(context: Context, always: list[str]) -> select.Rule:
    settings = context.settings
    if not settings.keep_all:
        if settings.drop_closed_class and settings.language != "en":
            context.note(f"--drop-closed-class knows English words only, and --language is {settings.language}.")
        return select.Rule(**{name: getattr(settings, name) for name in RULE_SETTINGS}, always=always)
    if moot := [flag(name) for name in (*RULE_SETTINGS, "words") if name in context.given]:
        context.note(f"--keep-all is on and overrides {', '.join(moot)}. --no-keep-all turns it off.")
    return select.Rule()


def choose_occurrences(context: Context, sentences: Result, rule: select.Rule, model: Model) -> Result:
    seed, cap = context.settings.seed, rule.max_occurrences
    inputs = {"sentences": sentences.digest, "model": model.spec.revision, "seed": cap and seed}
    slot = Slot.keyed(context.folder, "occurrences", VERSION, **inputs, **asdict(rule))

    def over_blocks(name: str, columns: list[str], function: Callable[[pa.Table], pa.Table]) -> Iterator[pa.Table]:
        files = [part.file for part in sentences.parts]
        tables = context.engine.map(partial(_on_block, context.folder, columns, function), files)
        with context.reporter.task(name, sentences.info["sentences"], "sentences") as advance:
            for file, table in zip(files, tables, strict=True):
                advance(file.rows)
                yield table

    def make() -> Result:
        counts = select.total_counts(over_blocks("Counting", ["words"], select.count_words))
        vocabulary, erased, unknown = by_tokenizer(select.eligible(counts, rule), model)
        if not vocabulary.num_rows:
            raise InputError(_nothing_left(counts, erased, rule))
        words = vocabulary["word"].combine_chunks()
        find = partial(select.candidates, words=words, cap=cap, seed=seed)
        tokens = select.choose(over_blocks("Selecting", ["sentence_id", "text", "words"], find), words, cap)
        listed = pa.array(rule.always, pa.string())
        info = {
            "occurrences": tokens.num_rows,
            "word_types": len(words),
            "erased": tally(erased, cap),
            "unknown": tally(unknown, cap),
            "absent": listed.filter(pc.invert(pc.is_in(listed, counts["word"].combine_chunks()))).to_pylist(),
        }
        # Two models that erase no word choose the same occurrences, and so share their tags.
        content = digest(sentences.digest, tokens["sentence_id"].to_numpy(), tokens["position"].to_numpy())
        return slot.publish(tables={"tokens": tokens, "vocabulary": vocabulary}, info=info, content=content)

    result = context.result("occurrences", slot, make)
    for kind, fate in (
        ("erased", "erases them, so they are left out"),
        ("unknown", "knows them only as unknown"),
    ):
        if (found := result.info[kind])["occurrences"]:
            examples = ", ".join(map(ascii if kind == "erased" else repr, found["examples"]))
            context.note(f"{found['occurrences']:,} occurrence(s) of words such as {examples}: the tokenizer {fate}.")
    if absent := result.info["absent"]:
        context.note(f"{len(absent):,} of the --words never occur, such as {', '.join(map(repr, absent[:3]))}.")
    return result


def _on_block(
    folder: Folder, columns: list[str], function: Callable[[pa.Table], pa.Table], file: StoredFile
) -> pa.Table:
    return function(folder.get_table(file, columns))


def by_tokenizer(vocabulary: pa.Table, model: Model) -> tuple[pa.Table, pa.Table, pa.Table]:
    """The words that have pieces, those that have none, and those whose every piece is the unknown one."""
    from lc_ray.encode.pieces import Splitter

    splitter = Splitter(model.source.tokenizer())
    pieces, lengths = splitter.split(vocabulary["word"].combine_chunks())
    owner = np.repeat(np.arange(len(lengths)), lengths)
    known = np.bincount(owner[pieces != splitter.unknown_id], minlength=len(lengths))
    return tuple(vocabulary.filter(keep) for keep in (lengths > 0, lengths == 0, (lengths > 0) & (known == 0)))


def tally(vocabulary: pa.Table, cap: int | None) -> dict[str, Any]:
    chosen = np.minimum(vocabulary["count"].to_numpy(), cap or np.inf)
    return {
        "occurrences": int(chosen.sum()),
        "examples": [w[:40] for w in vocabulary["word"][:3].to_pylist()],
    }


def _nothing_left(counts: pa.Table, erased: pa.Table, rule: select.Rule) -> str:
    if erased.num_rows or not counts.num_rows:
        return "Nothing is left after selection: the tokenizer erases every chosen word. Check the corpus."
    limits = [f"seen at least {rule.min_count} times (--min-count)"]
    limits += [f"at most {rule.drop_above} (--drop-above)"] if rule.drop_above else []
    limits += ["outside the closed class (--drop-closed-class)"] if rule.drop_closed_class else []
    return (
        f"Nothing is left after selection: none of the {counts.num_rows:,} word types is {' and '.join(limits)}. "
        "Give more text, loosen those, or use --keep-all."
    )

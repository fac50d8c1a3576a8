"""Stage `tags`: one result a tag set, for the chosen occurrences only."""

from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.corpus.text import shipped_list
from lc_ray.errors import InputError
from lc_ray.pipeline import shards
from lc_ray.pipeline.context import Context
from lc_ray.pipeline.lists import word_list
from lc_ray.store.records import Result, Slot
from lc_ray.tags import tagging
from lc_ray.tags.catalogue import (
    AFFIX_SETS,
    BUILT_IN,
    DEFAULT_COLUMNS,
    NGRAM,
    SETUP_COMMAND,
    TagSet,
    from_column,
)

VERSION = 1
_SHARD_SENTENCES = 4096


def choose_tagsets(context: Context, columns: set[str]) -> list[TagSet]:
    """The tag sets that the settings ask for. `columns` are the corpus's columns with a value a word."""
    known = BUILT_IN | {name: from_column(name) for name in sorted(columns)}
    asked = _asked(context)
    for name, source in asked.items():
        if name not in known and name != "default":
            hint = " It comes with a CoNLL-U corpus." if name in DEFAULT_COLUMNS else ""
            raise InputError(f"--tagset {name}: there is no such tag set here.{hint} Choose from {', '.join(known)}.")
        if source is not None and name not in AFFIX_SETS:
            raise InputError(f"--tagset {name}={source}: only {' and '.join(AFFIX_SETS)} take a file.")
    everything = "default" in asked or None not in asked.values()
    defaults = [*BUILT_IN, *DEFAULT_COLUMNS] if everything else []
    chosen = [tagset for name, tagset in known.items() if name in asked or name in defaults]
    # What the run already holds may serve without NLTK's data; `usable` decides once the occurrences are known.
    _lacking([t for t in chosen if t.name in asked and f"tags/{t.name}" not in context.previous.results], asked)
    return [_with_affixes(context, t, asked.get(t.name)) if t.name in AFFIX_SETS else t for t in chosen]


def usable(context: Context, tagsets: list[TagSet], occurrences: Result) -> list[TagSet]:
    """Without the tag sets that would need NLTK's data where it is missing."""
    unfinished = [t for t in tagsets if t.needs and not _slot(context, t, occurrences).finished()]
    left_out = _lacking(unfinished, _asked(context))
    if left_out:
        context.note(
            f"Tag sets left out for want of NLTK's data: {', '.join(left_out)}. "
            f"Run `{SETUP_COMMAND}`, then this command again."
        )
    kept = [tagset for tagset in tagsets if tagset.name not in left_out]
    context.state.resolved |= {"tagsets": {t.name: t.description for t in kept}, "tagsets_left_out": left_out}
    return kept


def tag_occurrences(
    context: Context, sentences: Result, occurrences: Result, tagsets: list[TagSet]
) -> dict[str, Result]:
    by_name = {tagset.name: tagset for tagset in tagsets if tagset.name != NGRAM}

    def make(todo: dict[str, Slot]) -> list[Result]:
        jobs = shards.plan(todo, sentences, *shards.places(context.folder, occurrences), _SHARD_SENTENCES)
        finished = context.engine.map(partial(_tag, by_name), jobs)
        with context.reporter.task("Tagging", sum(len(job.sentence_ids) for job in jobs), "sentences") as advance:
            for count in finished:
                advance(count)
        return [_publish(slot, occurrences.info["occurrences"]) for slot in todo.values()]

    return context.results("tags", {name: _slot(context, t, occurrences) for name, t in by_name.items()}, make)


def _asked(context: Context) -> dict[str, str | None]:
    """Each name given to --tagset, with its source if it has one."""
    entries = (entry.partition("=") for entry in context.settings.tagset)
    return {name.strip(): source if equals else None for name, equals, source in entries}


def _with_affixes(context: Context, tagset: TagSet, source: str | None) -> TagSet:
    words = shipped_list(tagset.name) if source is None else word_list(context, "tagset", source)
    return replace(tagset, affixes=tuple(sorted({word.strip("-").lower() for word in words})))


def _lacking(tagsets: list[TagSet], asked: dict[str, str | None]) -> list[str]:
    """The names of those whose data is missing. That is an error for one asked for by name."""
    if not any(tagset.needs for tagset in tagsets):
        return []
    from lc_ray.tags.nltk_tags import missing

    lacking = [tagset.name for tagset in tagsets if missing(tagset.needs)]
    if named := [name for name in lacking if name in asked]:
        raise InputError(f"--tagset {named[0]} needs NLTK's data, which is missing. Run `{SETUP_COMMAND}` first.")
    return lacking


def _slot(context: Context, tagset: TagSet, occurrences: Result) -> Slot:
    inputs = {
        "occurrences": occurrences.digest,
        "name": tagset.name,
        "rule": tagset.rule,
        "affixes": tagset.affixes,
    }
    return Slot.keyed(context.folder, "tags", VERSION, **inputs)


def _tag(tagsets: dict[str, TagSet], job: shards.Job[str]) -> int:
    folder = next(iter(job.slots.values())).folder
    shard = tagging.Shard(job.sentences(folder.get_table), job.sentence, job.position)
    for name, slot in job.slots.items():
        slot.add_part(job.start, job.stop, tagging.tag(shard, tagsets[name], job.start))
    return len(job.sentence_ids)


def _publish(slot: Slot, total: int) -> Result:
    parts = shards.whole_parts(slot, total)
    names = {tag for part in parts for tag in pc.unique(slot.folder.get_table(part.file, ["tag"])["tag"]).to_pylist()}
    return slot.publish(parts=parts, tables={"names": pa.table({"tag": pa.array(sorted(names), pa.string())})})

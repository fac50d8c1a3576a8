"""Adding corpus files to a BCN's ledger. A file is known by what it holds, so moving or touching it changes nothing."""

from collections.abc import Callable
from dataclasses import asdict, replace

from lc_ray.config.bcn import BuildSettings
from lc_ray.engine.base import Engine
from lc_ray.errors import InputError
from lc_ray.pipeline import ingest
from lc_ray.pipeline.bcn.ledger import Bcn, Entry
from lc_ray.pipeline.shards import shard_size
from lc_ray.progress import Reporter
from lc_ray.store.records import Result


def take_in(
    bcn: Bcn,
    sources: list[ingest.Source],
    settings: BuildSettings,
    insist: bool,
    started: Callable[[], Engine],
    reporter: Reporter,
) -> None:
    """Add the new files. All are read before any is labelled, so a bad one is found at once.

    `insist` says that --pretokenized was given now, and not inherited.
    """
    results, entries, copies, empty = _read(sources, started, reporter), {e.content: e for e in bcn.entries}, [], 0
    places, start = {place for entry in entries.values() for place in entry.locations}, bcn.length
    pretokenized = bcn.spec.pretokenized if settings.pretokenized is None else settings.pretokenized
    for source in sources:
        result, here = results[source.slot.path], (source.location,) if source.location else ()
        if known := entries.get(result.digest):
            if insist and pretokenized != known.pretokenized:
                raise InputError(
                    f"{bcn.folder.url} has {source.name} split {'at spaces' if known.pretokenized else 'with Moses'}, "
                    "and can't split it anew. With this flag name only the new files, or give -o a new folder."
                )
            copies += [f"{source.name} (as {known.source})"] if set(here) - set(known.locations) else []
            seen = tuple(dict.fromkeys(known.locations + here))
            entries[known.content] = replace(known, corpus=result.path, locations=seen)
        elif source.location in places:
            raise InputError(
                f"{source.name} has changed since {bcn.folder.url} took it in, or has another --encoding. Put the new "
                "sentences in a file of their own, or give -o a new folder."
            )
        elif length := _length(result):
            size = settings.shard_size or shard_size(started().device, started().workers, length, 0)
            entries[result.digest] = Entry(
                source.name, here, result.digest, result.path, start, length, pretokenized, size
            )
            start += length
        else:
            empty += 1
    if not entries:
        raise InputError("The corpus is empty. Give text with a sentence a line, or CoNLL-U.")
    bcn.pins["files"] = [asdict(entry) for entry in entries.values()]
    bcn.state.notes += [f"{len(copies):,} file(s) are already here under another name: {copies[0]}."] if copies else []
    bcn.state.notes += [f"{empty:,} of the corpus files hold no sentence."] if empty else []


def _read(sources: list[ingest.Source], started: Callable[[], Engine], reporter: Reporter) -> dict[str, Result]:
    """Files in an object store are read side by side. Those on a disk may be on this machine alone."""
    results = {source.slot.path: result for source in sources if (result := source.slot.finished())}
    if unread := [source for source in sources if source.slot.path not in results]:
        remote = [s for s in unread if not (s.location or "file:").startswith(("file:", "memory:"))]
        with reporter.task("Reading", None, "sentences") as advance:
            for result in started().map(ingest.read_source, remote):
                results[result.path] = result
                advance(_length(result))
            results |= {s.slot.path: ingest.read_source(s, advance) for s in unread if s.slot.path not in results}
    return results


def _length(result: Result) -> int:
    return result.parts[-1].stop if result.parts else 0

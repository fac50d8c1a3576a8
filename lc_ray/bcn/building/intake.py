"""Adding corpus files to a BCN's ledger. A file is known by what it holds, so moving or touching it changes nothing."""

from collections.abc import Callable
from dataclasses import replace

from lc_ray.bcn.building.ledger import Bcn, Entry
from lc_ray.bcn.settings import BuildSettings
from lc_ray.engine.base import Engine
from lc_ray.errors import InputError
from lc_ray.progress import Reporter
from lc_ray.stages import ingest
from lc_ray.stages.shards import shard_size
from lc_ray.stages.sources import Source


def take_in(
    bcn: Bcn,
    sources: list[Source],
    settings: BuildSettings,
    insist: bool,
    started: Callable[[], Engine],
    reporter: Reporter,
) -> None:
    """Add the new files. All are read before any is labelled, so a bad one is found at once.

    `insist` says that --pretokenized was given now, and not inherited.
    """
    results = {source.slot.path: result for source in sources if (result := source.slot.finished())}
    if unread := [source for source in sources if source.slot.path not in results]:
        results |= {result.path: result for result in ingest.read_sources(unread, started(), reporter)}
    entries, copies = {entry.content: entry for entry in bcn.entries}, []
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
                f"{source.name} has changed since {bcn.folder.url} took it in, or is read with other flags. Put the "
                "new sentences in a file of their own, or give -o a new folder."
            )
        elif length := ingest.length(result):
            size = settings.shard_size or shard_size(started().device, started().workers, length, 0)
            entries[result.digest] = Entry(
                source.name, here, result.digest, result.path, start, length, pretokenized, size
            )
            start += length
    if not entries:
        raise InputError("The corpus is empty. Give text with a sentence a line, or CoNLL-U.")
    bcn.pins.files = list(entries.values())
    bcn.state.notes += [f"{len(copies):,} file(s) are already here under another name: {copies[0]}."] if copies else []
    bcn.state.notes += ingest.reading_notes(list(results.values()))

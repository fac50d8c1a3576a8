"""Adding corpus files to a BCN's ledger. A file is known by what it holds, so moving or touching it changes nothing."""

from collections.abc import Callable
from dataclasses import asdict

from lc_ray.config.bcn import BuildSettings
from lc_ray.engine.base import Engine
from lc_ray.errors import InputError
from lc_ray.pipeline import ingest
from lc_ray.pipeline.bcn.ledger import Bcn, Entry
from lc_ray.pipeline.shards import shard_size
from lc_ray.progress import Reporter
from lc_ray.store.records import Result


def take_in(
    bcn: Bcn, sources: list[ingest.Source], settings: BuildSettings, started: Callable[[], Engine], reporter: Reporter
) -> None:
    """Add the new files to the ledger. All are read before any is labelled, so a bad one is found at once."""
    results = {source.slot.path: result for source in sources if (result := source.slot.finished())}
    if unread := [source for source in sources if source.slot.path not in results]:
        with reporter.task("Reading", None, "sentences") as advance:
            several = len(unread) > 1 and started().name == "ray"
            read = (
                started().map(ingest.read_source, unread)
                if several
                else (ingest.read_source(s, advance) for s in unread)
            )
            for result in read:
                results[result.path] = result
                advance(several * _length(result))
    entries, copies, empty = bcn.entries, [], 0
    by_content, by_place = {entry.content: entry for entry in entries}, {entry.location: entry for entry in entries}
    pretokenized = bcn.spec.pretokenized if settings.pretokenized is None else settings.pretokenized
    for source in sources:
        result = results[source.slot.path]
        if known := by_content.get(result.digest):
            _check_known(bcn, known, source, settings)
            copies += [f"{source.name} (as {known.source})"] if known.location != source.location else []
        elif source.location and source.location in by_place:
            raise InputError(
                f"{source.name} has changed since {bcn.folder.url} took it in. Put the new sentences in a file of "
                "their own, or give -o a new folder."
            )
        elif length := _length(result):
            start = entries[-1].start + entries[-1].sentences if entries else 0
            size = settings.shard_size or shard_size(started().device, started().workers, length, 0)
            entries.append(
                Entry(source.name, source.location, result.digest, result.path, start, length, pretokenized, size)
            )
            by_content[result.digest] = entries[-1]
        else:
            empty += 1
    if not entries:
        raise InputError("The corpus is empty. Give text with a sentence a line, or CoNLL-U.")
    bcn.pins["files"] = [asdict(entry) for entry in entries]
    bcn.state.notes += [f"{len(copies):,} file(s) are already here under another name: {copies[0]}."] if copies else []
    bcn.state.notes += [f"{empty:,} of the corpus files hold no sentence."] if empty else []


def _check_known(bcn: Bcn, entry: Entry, source: ingest.Source, settings: BuildSettings) -> None:
    if settings.pretokenized not in (None, entry.pretokenized):
        how = "at spaces" if entry.pretokenized else "with Moses"
        raise InputError(
            f"{bcn.folder.url} has {source.name} split {how}, and can't split it anew. With this flag name only "
            "the new files, or give -o a new folder."
        )


def _length(result: Result) -> int:
    return result.parts[-1].stop if result.parts else 0

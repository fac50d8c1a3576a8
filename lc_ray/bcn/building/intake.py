"""Adding corpus files to a BCN's ledger. A file is known by its content, so moving or touching it changes nothing."""

from collections.abc import Callable
from dataclasses import replace

from lc_ray.bcn.building.ledger import Bcn, CorpusFile, open_bcn
from lc_ray.bcn.building.repeats import with_repeats
from lc_ray.bcn.settings import BuildSettings
from lc_ray.engine.base import Engine
from lc_ray.errors import InputError
from lc_ray.progress import Reporter
from lc_ray.run.records import Result, Slot
from lc_ray.stages import ingest
from lc_ray.stages.shards import shard_size
from lc_ray.stages.sources import Files, Source
from lc_ray.urls import locate, reaching


def take_in(
    bcn: Bcn,
    sources: list[Source],
    settings: BuildSettings,
    pretokenized_was_given: bool,
    get_engine: Callable[[], Engine],
    reporter: Reporter,
) -> None:
    """Add the files that are new to `bcn.pins.files`. All are read before any is labelled, so a bad one shows at once.

    Args:
        bcn: The BCN, whose pins and notes are changed in memory.
        sources: The files that the command names, whether or not the BCN has them.
        settings: The build's settings.
        pretokenized_was_given: Whether this command gave --pretokenized, as opposed to inheriting it.
        get_engine: Returns the engine, which is started only if it is needed.
        reporter: Shows the progress of the reading.

    Raises:
        InputError: A file that the BCN has is changed or is to be split in another way, or there is no text at all.
    """
    results = _read_sources(sources, get_engine, reporter)
    files = {file.content: file for file in bcn.files}
    known_locations = {location for file in bcn.files for location in file.locations}
    next_sentence_id = bcn.length
    pretokenized = bcn.spec.reading.pretokenized if settings.pretokenized is None else settings.pretokenized
    duplicates = []
    for source in sources:
        result = results[source.slot.path]
        known = files.get(result.digest)
        if known is not None:
            if pretokenized_was_given:
                _check_same_splitting(bcn, source, known, pretokenized)
            locations = known.locations
            if source.location and source.location not in locations:
                duplicates.append(f"{source.name} (as {known.source})")
                locations += (source.location,)
            files[known.content] = replace(known, corpus=result.path, locations=locations)
            continue
        if source.location in known_locations:
            raise InputError(
                f"{source.name} has changed since {bcn.folder.url} took it in, or is read with other flags. Put the "
                "new sentences in a file of their own, or give -o a new folder."
            )
        length = ingest.length(result)
        if length:
            files[result.digest] = CorpusFile(
                source=source.name,
                locations=(source.location,) if source.location else (),
                content=result.digest,
                corpus=result.path,
                start=next_sentence_id,
                sentences=length,
                pretokenized=pretokenized,
                shard_size=_choose_shard_size(settings, get_engine, length),
            )
            next_sentence_id += length

    if not files:
        raise InputError("The corpus is empty. Give text with a sentence a line, or CoNLL-U.")
    known_count = len(bcn.files)
    all_files = list(files.values())
    if len(all_files) > max(known_count, 1):
        all_files = with_repeats(bcn.folder, all_files[:known_count], all_files[known_count:], get_engine())
    bcn.pins.files = all_files
    if duplicates:
        bcn.state.notes.append(f"{len(duplicates):,} file(s) are already here under another name: {duplicates[0]}.")
    bcn.state.notes += ingest.reading_notes(list(results.values()))


def files_to_copy_again(path: str) -> Files:
    """List where a BCN's corpus files still are, of those whose copy it has lost."""
    bcn = open_bcn(path)
    found = Files()
    for file in bcn.files:
        if Slot(bcn.folder, file.corpus).finished() is None:
            # The name that it was given by comes first, since the sentences have that as their `source`.
            found += [name for name in (file.source, *file.locations) if _leads_to(name, file)][:1]
    return found


def _leads_to(name: str, file: CorpusFile) -> bool:
    """Tell whether a path or URL names a file that exists, at a place where the BCN has seen `file`."""
    file_system, path = locate(name)
    with reaching(name):
        return file_system.unstrip_protocol(path) in file.locations and file_system.exists(path)


def _read_sources(sources: list[Source], get_engine: Callable[[], Engine], reporter: Reporter) -> dict[str, Result]:
    """Copy the files that aren't copied yet into blocks, and return every file's result by its path in the folder."""
    results = {}
    for source in sources:
        result = source.slot.finished()
        if result:
            results[source.slot.path] = result
    unread = [source for source in sources if source.slot.path not in results]
    if unread:
        for result in ingest.read_sources(unread, get_engine(), reporter):
            results[result.path] = result
    return results


def _check_same_splitting(bcn: Bcn, source: Source, known: CorpusFile, pretokenized: bool) -> None:
    """Refuse to split a file into words in another way than when it was taken in."""
    if pretokenized != known.pretokenized:
        how = "at spaces" if known.pretokenized else "with Moses"
        raise InputError(
            f"{bcn.folder.url} has {source.name} split {how}, "
            "and can't split it anew. With this flag name only the new files, or give -o a new folder."
        )


def _choose_shard_size(settings: BuildSettings, get_engine: Callable[[], Engine], sentences: int) -> int:
    """Return --shard-size, or else a size that suits the workers and a file of so many sentences."""
    if settings.shard_size:
        return settings.shard_size
    engine = get_engine()
    return shard_size(engine.device, engine.workers, sentences, 0)

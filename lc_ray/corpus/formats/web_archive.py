"""WET, in which Common Crawl publishes the text of web pages: a record for each page, with a paragraph a line."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial

import pyarrow as pa

from lc_ray.corpus import ranges
from lc_ray.corpus.documents import with_stretches
from lc_ray.corpus.formats import Format
from lc_ray.corpus.readers import CorpusFile, FileReading, Parsed, Ranges, Sentence, sentence_per_line, split_if_asked
from lc_ray.corpus.text import lines_in, opened
from lc_ray.errors import InputError

# These headers of a record become columns of its sentences.
_COLUMNS = {"id": "WARC-Record-ID", "url": "WARC-Target-URI", "date": "WARC-Date"}
# A page is its columns and its text.
_Page = tuple[dict[str, str | None], bytes]


def open_wet(url: str, encoding: str, reading: FileReading) -> CorpusFile:
    """Open a WET file. A sentence's `line` is the number of its page."""
    return CorpusFile(
        url,
        reading,
        lambda tally: _sentences(url, encoding, reading, _pages(url), 1, tally),
        dict.fromkeys(_COLUMNS, pa.string()),
        ranges=Ranges(partial(_cut, url), partial(_parse, url, encoding, reading)),
    )


FORMAT = Format("wet", "Common Crawl's text of web pages", open_wet, suffixes=(".wet", ".warc"))


def _sentences(
    url: str, encoding: str, reading: FileReading, pages: Iterable[_Page], first_number: int, tally: Counter[str]
) -> Iterator[Sentence]:
    for number, (columns, content) in enumerate(pages, first_number):
        lines = list(lines_in(content, 1, f"{url}, page {number}", encoding, reading.skipped_lines(tally)))
        found = split_if_asked(sentence_per_line(lines, url), reading)
        sentences = [sentence | columns | {"line": number} for sentence in found]
        yield from (
            with_stretches(sentences, "\n".join(line for _, line in lines)) if reading.keeps_documents else sentences
        )


def _cut(url: str) -> Iterator[list[_Page]]:
    return ranges.grouped(_pages(url), lambda page: len(page[1]))


def _parse(
    url: str, encoding: str, reading: FileReading, pages: list[_Page], first: int, tally: Counter[str]
) -> Parsed:
    return Parsed(_sentences(url, encoding, reading, pages, first, tally), len(pages))


def _pages(url: str) -> Iterator[_Page]:
    """Yield the columns and the text of each page. Raises InputError for a damaged file, or one of HTML."""
    from warcio.archiveiterator import WARCIterator
    from warcio.exceptions import ArchiveLoadFailed

    with opened(url, None) as file:
        try:
            for record in WARCIterator(file):
                if record.rec_type in ("response", "resource"):
                    raise InputError(f"{url} holds pages as they were fetched, and not their text. Give its WET file.")
                if record.rec_type != "conversion":
                    continue
                content = record.content_stream().read()
                if len(content) < record.length:
                    raise InputError(f"{url} ends inside a page. Fetch it again.")
                yield {name: record.rec_headers.get_header(header) for name, header in _COLUMNS.items()}, content
            # The library takes compressed data that breaks off for the end of the file. This read raises then.
            file.read(1)
        except ArchiveLoadFailed as error:
            raise InputError(f"{url} is not a whole WET file: {str(error).strip():.100}.") from None

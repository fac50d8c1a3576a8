"""WET, in which Common Crawl publishes the text of web pages: a record for each page, with a paragraph a line."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

import pyarrow as pa

from lc_ray.corpus.formats import Format
from lc_ray.corpus.readers import CorpusFile, FileReading, Sentence, sentence_per_line, split_if_asked
from lc_ray.corpus.text import lines_in, opened
from lc_ray.errors import InputError

# These headers of a record become columns of its sentences.
_COLUMNS = {"id": "WARC-Record-ID", "url": "WARC-Target-URI", "date": "WARC-Date"}


def open_wet(url: str, encoding: str, reading: FileReading) -> CorpusFile:
    """Open a WET file. A sentence's `line` is the number of its page."""
    return CorpusFile(url, reading, partial(_sentences, url, encoding, reading), dict.fromkeys(_COLUMNS, pa.string()))


FORMAT = Format("wet", "Common Crawl's text of web pages", open_wet, suffixes=(".wet", ".warc"))


def _sentences(url: str, encoding: str, reading: FileReading, tally: Counter[str]) -> Iterator[Sentence]:
    for number, (columns, content) in enumerate(_pages(url), 1):
        lines = lines_in(content, 1, f"{url}, page {number}", encoding, reading.skipped_lines(tally))
        for sentence in split_if_asked(sentence_per_line(lines, url), reading):
            yield sentence | columns | {"line": number}


def _pages(url: str) -> Iterator[tuple[dict[str, str | None], bytes]]:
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

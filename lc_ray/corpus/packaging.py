"""The one check, before any work, that what a reader takes for sentences is text, and not records or markup.

It looks at what the reader gives, so it holds for every format. A look is only evidence, so the file is refused, and
the user settles the matter with --read-as.
"""

import csv
import re
from collections.abc import Callable, Sequence

from lc_ray.errors import InputError

# So many of a file's first sentences are looked at, and so many characters of each.
LOOK_AHEAD = 200
_LOOKED_AT = 2000
_FEWEST_LINES = 3
_JSON = re.compile(r"""[\[{]*\s*(["'])[^"']{1,80}\1\s?:\s*[\[{"'\dtfnTFN-]|[\[\]{}]+,?$""")
_LIST = re.compile(r"""\[\s*(["'].*["']|[-+\d.,e\s]+)\s*\],?$""")
_TAG = re.compile(r"</?[A-Za-z?!][^<>]{0,500}>")
_OPENS_WITH_TAG = re.compile(r"<[?!]|</[\w:-]+>$|<[\w:-]+\s+[\w:-]+=|<(?!s>)([\w:-]+)>(.*</\1>)?$")
_HEADER = re.compile(r"WARC/\d|HTTP/\d|[A-Z]+[a-z]*(-[A-Z][A-Za-z]*)+: \S")
_TIMING = re.compile(r"\d\d:\d\d[:\d]*[.,]\d{3} --> ")
_CODE = re.compile(r"[A-Za-z0-9+/=_-]{32,}$")
_URL = re.compile(r"\w+://\S+$")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")
_NUMBERS = re.compile(r"[-+\d.eE]+([,;\s]+[-+\d.eE]+){3,}$")


def _is_markup(text: str) -> bool:
    return bool(_OPENS_WITH_TAG.match(text)) or 2 * len(_TAG.sub("", text)) < len(text)


# Each kind of packaging has a test of one sentence, the share of the sentences that must pass it, and a remedy.
_KINDS: dict[str, tuple[Callable[[str], object], float, str]] = {
    "JSON": (_JSON.match, 0.5, "If the file is JSON, give --read-as json."),
    "printed lists": (_LIST.match, 0.5, "If each line is a list of words in JSON, give --read-as json."),
    "HTML or XML": (_is_markup, 0.5, "Take the text out of its tags first."),
    "the headers of a web archive or of mail": (_HEADER.match, 0.2, "If the file is WET, give --read-as wet."),
    "subtitles with their times": (_TIMING.match, 0.2, "Take the times out first."),
    "ids or encoded data": (_CODE.match, 0.5, "If they are a table's column, --text-column names another."),
    "addresses": (_URL.match, 0.5, "Give the pages' text; if they are a table's column, --text-column names another."),
    "rows of numbers": (_NUMBERS.match, 0.5, "If they are vectors, give them to `lc-ray cluster`."),
}


def check_is_prose(texts: Sequence[str], source: str, file_format: str) -> None:
    """Refuse a corpus whose first sentences are mostly packaging. `file_format` is what it was read as."""
    starts = [text[:_LOOKED_AT] for text in texts]
    as_it_is = f"To study it as it stands, give --read-as {file_format}."
    for kind, (is_of_kind, share, remedy) in _KINDS.items():
        found = [text for text in starts if is_of_kind(text)]
        # One line of JSON or of a page may be the whole of a file.
        is_enough = len(found) >= _FEWEST_LINES or (len(found) == len(starts) and kind == "JSON")
        if found and is_enough and len(found) > share * len(starts):
            example = max(found[:_FEWEST_LINES], key=len)
            raise InputError(f"{source} holds {kind}, such as {example!r:.80}, and not text. {remedy} {as_it_is}")
    if file_format == "text" and any(_are_delimited(texts, separator) for separator in ",;|"):
        raise InputError(f"{source} seems to be a table: {starts[1]!r:.80}. Give --read-as csv. {as_it_is}")


def _are_delimited(lines: Sequence[str], separator: str) -> bool:
    """Tell whether every line has the same number of cells. Prose has a space after its commas, and CSV has none."""
    if len(lines) < _FEWEST_LINES or max(map(len, lines)) > csv.field_size_limit():
        return False
    rows = list(csv.reader((_THOUSANDS.sub("", line) for line in lines), delimiter=separator))
    is_tight = not any(cell.startswith(" ") for row in rows for cell in row)
    return is_tight and len({len(row) for row in rows}) == 1 and len(rows[0]) > 1 and all(rows[0][1:])

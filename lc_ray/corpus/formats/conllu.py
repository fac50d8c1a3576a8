"""CoNLL-U, the format of Universal Dependencies: a word a line, in ten columns."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

import pyarrow as pa

from lc_ray.corpus.formats import Format
from lc_ray.corpus.readers import BLANK_WORD, CorpusFile, FileReading, Sentence
from lc_ray.corpus.text import read_lines
from lc_ray.corpus.words import WORDS
from lc_ray.errors import InputError

# These are the columns that are kept, with their places in a row, counted from 0.
CONLLU_COLUMNS = {"words": 1, "lemma": 2, "upos": 3, "xpos": 4, "feats": 5, "deprel": 7}
# An id such as 3-4 marks a range of several words, and one such as 3.1 an empty node.
_NOT_A_WORD = re.compile(r"\d+[-.]\d+")
_OPENING_COMMENT = re.compile(r"#\s*(sent_id|text|newdoc|newpar)\b")


def open_conllu(url: str, encoding: str, reading: FileReading) -> CorpusFile:
    """Open a CoNLL-U file. Its sentences keep their ids, and their words keep the tags of `CONLLU_COLUMNS`."""
    columns = {**dict.fromkeys(CONLLU_COLUMNS, WORDS), "sent_id": pa.string()}
    return CorpusFile(url, reading, lambda tally: read_conllu(read_lines(url, encoding), url, tally), columns)


FORMAT = Format("conllu", "A treebank of Universal Dependencies", open_conllu, suffixes=(".conllu",))


def read_conllu(lines: Iterable[tuple[int, str]], source: str, tally: Counter[str]) -> Iterator[Sentence]:
    """Parse numbered lines of CoNLL-U into sentences. `source` names the file in errors.

    spaCy makes a word of extra blank space. Such words are left out, and counted in `tally`.
    """
    rows: list[list[str]] = []
    comments: dict[str, str] = {}
    first_line = 0
    for number, line in lines:
        line = line.strip()
        if not line or line.startswith("#"):
            # A sentence also ends at the next one's comments, as where files were joined without a blank line.
            if rows and (not line or _OPENING_COMMENT.match(line)):
                yield from _sentence(first_line, rows, comments, tally)
                rows = []
                comments = {}
            name, _, value = line[1:].partition("=")
            comments[name.strip()] = " ".join(value.split())
            continue
        row = _cells(line, f"{source}, line {number}")
        if _NOT_A_WORD.fullmatch(row[0]):
            continue
        if row[0] != str(len(rows) + 1):
            raise InputError(
                f"{source}, line {number}: expected word {len(rows) + 1} of the sentence, found {row[0]!r}. "
                "Number each sentence's words from 1, and leave a blank line between sentences only."
            )
        if not rows:
            first_line = number
        rows.append(row)
    if rows:
        yield from _sentence(first_line, rows, comments, tally)


def _cells(line: str, where: str) -> list[str]:
    """Split a word's line into its ten cells. A word that is blank space comes as an empty cell."""
    cells = line.split("\t")
    if len(cells) != 10:
        raise InputError(
            f"{where}: a CoNLL-U word has 10 columns separated by tabs, and this line has {len(cells)}. "
            "Mend the line, or give --read-as the file's real format."
        )
    if not cells[1]:
        raise InputError(f"{where}: the second column, which holds the word, is empty. Mend the line.")
    return [cell.strip() for cell in cells]


def _sentence(line: int, rows: list[list[str]], comments: dict[str, str], tally: Counter[str]) -> Iterator[Sentence]:
    """Yield the sentence that these rows make, unless all their words are blank."""
    tally[BLANK_WORD] += sum(not row[1] for row in rows)
    rows = [row for row in rows if row[1]]
    if not rows:
        return
    words = [row[1] for row in rows]
    sentence: Sentence = {"line": line, "text": comments.get("text") or " ".join(words), "words": words}
    for name, place in CONLLU_COLUMNS.items():
        # An underscore means "no value" in every column but that of the words.
        if name != "words":
            sentence[name] = [None if row[place] in ("_", "") else row[place] for row in rows]
    sentence["sent_id"] = comments.get("sent_id")
    yield sentence

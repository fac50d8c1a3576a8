"""CoNLL-U."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from lc_ray.errors import InputError

CONLLU_COLUMNS = {"words": 1, "lemma": 2, "upos": 3, "xpos": 4, "feats": 5, "deprel": 7}
_NOT_A_WORD = re.compile(r"\d+[-.]\d+")  # a multiword range or an empty node


def read_conllu(lines: Iterable[tuple[int, str]], source: str) -> Iterator[dict[str, Any]]:
    rows: list[list[str]] = []
    comments: dict[str, str] = {}
    first = 0
    for number, line in lines:
        line = line.strip()
        if not line or line.startswith("#"):
            # A sentence also ends at the next one's comments, as where files were joined without a blank line.
            if rows and (not line or re.match(r"#\s*(sent_id|text|newdoc|newpar)\b", line)):
                yield _sentence(first, rows, comments)
                rows, comments = [], {}
            name, _, value = line[1:].partition("=")
            comments[name.strip()] = " ".join(value.split())
            continue
        row = [cell.strip() for cell in line.split("\t")]
        if len(row) != 10 or not row[1]:
            raise InputError(
                f"{source}, line {number}: a CoNLL-U word has 10 columns separated by tabs, none empty, and "
                f"this line has {sum(map(bool, row))}. Mend the line, or rename the file if it is plain text."
            )
        if _NOT_A_WORD.fullmatch(row[0]):
            continue
        if row[0] != str(len(rows) + 1):
            raise InputError(
                f"{source}, line {number}: expected word {len(rows) + 1} of the sentence, found {row[0]!r}. "
                "Number each sentence's words from 1, and leave a blank line between sentences only."
            )
        first = first if rows else number
        rows.append(row)
    if rows:
        yield _sentence(first, rows, comments)


def _sentence(line: int, rows: list[list[str]], comments: dict[str, str]) -> dict[str, Any]:
    # `_` means "no value" in every column but the word's own.
    columns = {
        name: [None if row[i] in ("_", "") and name != "words" else row[i] for row in rows]
        for name, i in CONLLU_COLUMNS.items()
    }
    text = comments.get("text") or " ".join(row[1] for row in rows)
    return {"line": line, "text": text, **columns, "sent_id": comments.get("sent_id")}

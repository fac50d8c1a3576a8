"""Corpus formats. A reader yields sentences; a new format is one more entry in READERS."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any

import pyarrow as pa
from fsspec.utils import infer_compression

from lc_ray.corpus.columns import CONLLU_ROW, sentence_rows
from lc_ray.corpus.senses import read_archive, read_xml
from lc_ray.corpus.text import read_lines
from lc_ray.errors import InputError

# `line` and `text` always; `words` where the format has split them; other columns by sentence or by word.
Sentence = dict[str, Any]
Lines = Iterable[tuple[int, str]]

BLOCK_SENTENCES = 10_000
BLOCK_CHARACTERS = 8_000_000
WORDS = pa.list_(pa.string())

CONLLU_COLUMNS = {"words": 1, "lemma": 2, "upos": 3, "xpos": 4, "feats": 5, "deprel": 7}
_NOT_A_WORD = re.compile(r"\d+[-.]\d+")  # a multiword range or an empty node
_OTHER_FORMATS = {".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx", ".docx", ".pdf"}


def _text(lines: Lines, source: str) -> Iterator[Sentence]:
    for number, line in lines:
        if CONLLU_ROW.match(line):
            raise InputError(
                f"{source}, line {number} looks like CoNLL-U. End the file's name in .conllu to read it so."
            )
        if text := " ".join(line.split()):
            yield {"line": number, "text": text}


def _conllu(lines: Lines, source: str) -> Iterator[Sentence]:
    rows: list[list[str]] = []
    comments: dict[str, str] = {}
    first = 0
    for number, line in lines:
        line = line.strip()
        if not line or line.startswith("#"):
            # A sentence also ends at the next one's comments, as where files were joined without a blank line.
            if rows and (not line or re.match(r"#\s*(sent_id|text|newdoc|newpar)\b", line)):
                yield _conllu_sentence(first, rows, comments)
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
        yield _conllu_sentence(first, rows, comments)


def _conllu_sentence(line: int, rows: list[list[str]], comments: dict[str, str]) -> Sentence:
    # `_` means "no value" in every column but the word's own.
    columns = {
        name: [None if row[i] in ("_", "") and name != "words" else row[i] for row in rows]
        for name, i in CONLLU_COLUMNS.items()
    }
    text = comments.get("text") or " ".join(row[1] for row in rows)
    return {"line": line, "text": text, **columns, "sent_id": comments.get("sent_id")}


def _conll(lines: Lines, source: str) -> Iterator[Sentence]:
    for line, rows in sentence_rows(lines, source):
        words, *tags = map(list, zip(*rows, strict=True))
        yield {"line": line, "text": " ".join(words), "words": words} | {f"column{n}": t for n, t in enumerate(tags, 2)}


READERS: dict[str, Callable[[Lines, str], Iterator[Sentence]]] = {
    "text": _text,
    "conllu": _conllu,
    "conll": _conll,
    "xml": read_xml,
}


def format_of(url: str) -> str:
    path = PurePosixPath(url.lower())
    if path.name == "semcor.zip":
        return "semcor"
    suffix = (path.with_suffix("") if infer_compression(str(path)) else path).suffix
    if suffix in _OTHER_FORMATS:
        raise InputError(f"{url}: {suffix} files can't be read. Give text with a sentence a line, .conllu or .conll.")
    return suffix[1:] if suffix in (".conllu", ".conll", ".xml") else "text"


def columns_of(url: str, encoding: str) -> dict[str, pa.DataType]:
    """The columns that a file brings besides its text."""
    if format_of(url) in ("xml", "semcor"):
        return {"sense": WORDS}
    if format_of(url) == "conll":
        first = next(_conll(read_lines(url, encoding), url), {})
        return {name: WORDS for name in first if name.startswith("column")}
    return {**dict.fromkeys(CONLLU_COLUMNS, WORDS), "sent_id": pa.string()} if format_of(url) == "conllu" else {}


def read_file(url: str, encoding: str) -> Iterator[pa.Table]:
    """A file's sentences, a block at a time."""
    kind = format_of(url)
    sentences = read_archive(url, encoding) if kind == "semcor" else READERS[kind](read_lines(url, encoding), url)
    return _blocks(sentences, url, columns_of(url, encoding))


def read_list(sentences: Sequence[str | Sequence[str]], source: str) -> Iterator[pa.Table]:
    """Sentences given in Python, each a string or a list of words."""

    def parse() -> Iterator[Sentence]:
        for number, item in enumerate(sentences, 1):
            if isinstance(item, str):
                yield from _text([(number, item)], source)
            elif isinstance(item, list | tuple) and all(isinstance(word, str) for word in item):
                if item:
                    yield {"line": number, "text": " ".join(item), "words": list(item)}
            else:
                raise InputError(f"Sentence {number} is {item!r:.60}. Give a string or a list of words.")

    return _blocks(parse(), source, {})


def _blocks(sentences: Iterable[Sentence], source: str, columns: dict[str, pa.DataType]) -> Iterator[pa.Table]:
    schema = pa.schema({"line": pa.int64(), "text": pa.string(), "words": WORDS, **columns})

    def table(rows: list[Sentence]) -> pa.Table:
        return pa.Table.from_pylist(rows, schema).add_column(0, "source", pa.repeat(source, len(rows)))

    rows: list[Sentence] = []
    characters = 0
    for sentence in sentences:
        rows.append(sentence)
        characters += len(sentence["text"])
        if len(rows) == BLOCK_SENTENCES or characters >= BLOCK_CHARACTERS:
            yield table(rows)
            rows, characters = [], 0
    if rows:
        yield table(rows)

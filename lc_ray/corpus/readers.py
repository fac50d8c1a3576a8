"""From a corpus file in any format to blocks of sentences. A new format is one more case in `open_file`."""

import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePosixPath
from typing import Any

import pyarrow as pa
from fsspec.utils import infer_compression

from lc_ray.corpus import prose, tabular
from lc_ray.corpus.columns import CONLLU_ROW, sentence_rows
from lc_ray.corpus.conllu import CONLLU_COLUMNS, read_conllu
from lc_ray.corpus.parallel import label_file, labels_whole_sentences, read_parallel
from lc_ray.corpus.senses import key_file, read_archive, read_xml
from lc_ray.corpus.text import LONGEST_LINE, LONGEST_WORD, SKIP_REMEDY, TOO_LONG, composed, read_lines
from lc_ray.corpus.words import ENGLISH, HAN_OR_KANA, WORDS
from lc_ray.errors import InputError
from lc_ray.urls import locate, redacted

# `line` and `text` always; `words` where the format has split them; other columns by sentence or by word.
Sentence = dict[str, Any]

BLOCK_SENTENCES = 10_000
BLOCK_CHARACTERS = 8_000_000
NOTES = {
    TOO_LONG: f"{{:,}} line(s) were skipped for being over {LONGEST_LINE:,} characters, or having a word of over "
    f"{LONGEST_WORD:,}.",
    tabular.NO_TEXT: "{:,} row(s) have no text, and were skipped.",
    tabular.OTHER_KEYS: "{:,} row(s) have a value in a column that the file's first rows lack. It is left out.",
}
_FORMATS = {".conllu": "conllu", ".conll": "conll", ".xml": "xml", ".parquet": "parquet"}
_FORMATS |= dict.fromkeys((".csv", ".tsv"), "csv") | dict.fromkeys((".json", ".jsonl", ".ndjson"), "json")
_DOCUMENTS = (".xlsx", ".xls", ".ods", ".docx", ".doc", ".odt", ".rtf", ".pdf")


@dataclass(frozen=True)
class Reading:
    """The settings that say how a corpus is read, but for its encoding."""

    text_column: str | None = None
    split_sentences: bool = False
    skip_long_lines: bool = False
    language: str = ENGLISH

    @property
    def key(self) -> dict[str, Any]:
        return {
            "text_column": self.text_column,
            "sentences_in": self.language if self.split_sentences else None,
            "skip_long_lines": self.skip_long_lines or None,
        }


_AS_IT_IS = Reading()


@dataclass(frozen=True)
class CorpusFile:
    name: str
    reading: Reading
    sentences: Callable[[Counter[str]], Iterable[Sentence]]  # it counts what it leaves out
    columns: dict[str, pa.DataType] = field(default_factory=dict)  # besides the text
    companion: str | None = None  # a second file that it needs
    guessed_column: str | None = None

    def blocks(self, tally: Counter[str]) -> Iterator[pa.Table]:
        schema = pa.schema({"line": pa.int64(), "text": pa.string(), "words": WORDS, **self.columns})

        def table(rows: list[Sentence]) -> pa.Table:
            return pa.Table.from_pylist(rows, schema).add_column(0, "source", pa.repeat(redacted(self.name), len(rows)))

        rows: list[Sentence] = []
        characters = 0
        for sentence in self.sentences(tally):
            if len(sentence["text"]) > LONGEST_WORD and self._too_long(sentence):
                tally[TOO_LONG] += 1
                continue
            rows.append(sentence)
            for cell in sentence.values():
                if isinstance(cell, str):
                    characters += len(cell)
            if len(rows) == BLOCK_SENTENCES or characters >= BLOCK_CHARACTERS:
                yield table(rows)
                rows, characters = [], 0
        if rows:
            yield table(rows)

    def _too_long(self, sentence: Sentence) -> bool:
        text = sentence["text"]
        if len(text) > LONGEST_LINE:
            problem = f"is over {LONGEST_LINE:,} characters long"
        elif max(map(len, HAN_OR_KANA.sub(" ", text).split()), default=0) > LONGEST_WORD:
            problem = f"has a word of over {LONGEST_WORD:,} characters"
        else:
            return False
        if not self.reading.skip_long_lines:
            raise InputError(f"{self.name}, line {sentence['line']} {problem}. {SKIP_REMEDY}")
        return True


def format_of(url: str) -> str:
    path = PurePosixPath(url.lower().partition("?")[0] if url.startswith(("http://", "https://")) else url.lower())
    if path.name == "semcor.zip":
        return "semcor"
    suffix = (path.with_suffix("") if infer_compression(str(path)) else path).suffix
    if suffix in _DOCUMENTS:
        raise InputError(f"{url}: {suffix} files can't be read. Save it as text or CSV, in UTF-8.")
    return _FORMATS.get(suffix, "text")


def open_file(url: str, encoding: str, reading: Reading = _AS_IT_IS) -> CorpusFile:
    """Only a file's first lines are read here."""
    kind, opened = format_of(url), partial(CorpusFile, url, reading)
    if kind == "semcor":
        return opened(lambda _: read_archive(url, encoding), {"sense": WORDS})
    _check_compression(url)
    if kind == "xml":
        return opened(lambda _: read_xml(read_lines(url, encoding), url), {"sense": WORDS}, _existing(key_file(url)))
    if kind == "conllu":
        columns = {**dict.fromkeys(CONLLU_COLUMNS, WORDS), "sent_id": pa.string()}
        return opened(lambda _: read_conllu(read_lines(url, encoding), url), columns)
    if kind == "conll":
        names = [name for name in next(_conll(url, encoding), {}) if name.startswith("column")]
        return opened(lambda _: _conll(url, encoding), dict.fromkeys(names, WORDS))
    if kind != "text":
        layout = tabular.lay_out(url, kind, encoding, reading.text_column, reading.skip_long_lines)
        columns = {name: WORDS if by_word else pa.string() for name, by_word in layout.columns.items()}
        guessed = layout.text if layout.guessed else None
        return opened(lambda tally: _each_split(layout.sentences(tally), reading), columns, None, guessed)
    if (labels := _existing(label_file(url))) and not labels_whole_sentences(url, labels, encoding):
        return opened(lambda _: _labelled(url, labels, encoding), {"label": WORDS}, labels)
    return opened(partial(_text, url, encoding, reading))


def open_list(sentences: Sequence[str | Sequence[str]], source: str, reading: Reading = _AS_IT_IS) -> CorpusFile:
    """Sentences given in Python, each a string or a list of words."""

    def parse() -> Iterator[Sentence]:
        for number, item in enumerate(sentences, 1):
            if isinstance(item, str):
                yield from _lines([(number, composed(item))], source)
            elif isinstance(item, list | tuple) and all(isinstance(word, str) for word in item):
                if words := [composed(word) for word in item]:
                    yield {"line": number, "text": " ".join(words), "words": words}
            else:
                raise InputError(f"Sentence {number} is {item!r:.60}. Give a string or a list of words.")

    return CorpusFile(source, reading, lambda _: _each_split(parse(), reading))


def read_file(url: str, encoding: str) -> Iterator[pa.Table]:
    return open_file(url, encoding).blocks(Counter())


def read_list(sentences: Sequence[str | Sequence[str]], source: str) -> Iterator[pa.Table]:
    return open_list(sentences, source).blocks(Counter())


def _text(url: str, encoding: str, reading: Reading, tally: Counter[str]) -> Iterator[Sentence]:
    lines = read_lines(url, encoding, tally if reading.skip_long_lines else None)
    return prose.from_paragraphs(lines, reading.language) if reading.split_sentences else _lines(lines, url)


def _lines(lines: Iterable[tuple[int, str]], source: str) -> Iterator[Sentence]:
    for number, line in lines:
        if "\t" in line and CONLLU_ROW.match(line):
            raise InputError(
                f"{source}, line {number} looks like CoNLL-U. End the file's name in .conllu to read it so."
            )
        if text := " ".join(line.split()):
            yield {"line": number, "text": text}


def _each_split(rows: Iterable[Sentence], reading: Reading) -> Iterator[Sentence]:
    for row in rows:
        if reading.split_sentences and row.get("words") is None:
            yield from (row | {"text": text} for _, text in prose.sentences_in(row["text"], reading.language))
        else:
            yield row


def _conll(url: str, encoding: str) -> Iterator[Sentence]:
    for line, rows in sentence_rows(read_lines(url, encoding), url):
        words, *tags = map(list, zip(*rows, strict=True))
        yield {"line": line, "text": " ".join(words), "words": words} | {f"column{n}": t for n, t in enumerate(tags, 2)}


def _labelled(url: str, labels: str, encoding: str) -> Iterator[Sentence]:
    for line, words, own in read_parallel(url, labels, encoding):
        yield {"line": line, "text": " ".join(words), "words": words, "label": own}


def _check_compression(url: str) -> None:
    if url.lower().endswith((".zst", ".lz4", ".7z", ".rar", ".tar", ".tgz", ".tar.gz")) and infer_compression(url) in (
        None,
        "gzip",
    ):
        raise InputError(f"{url} is packed in a way that can't be read. Unpack it, or use gzip, bzip2 or xz.")
    if url.lower().endswith(".zip"):
        fs, path = locate(url)
        with fs.open(path) as file, suppress(zipfile.BadZipFile):  # reading it says so
            names = zipfile.ZipFile(file).namelist()
            if len(names) != 1 or format_of(names[0]) != format_of(url):
                raise InputError(f"{url} holds {', '.join(names[:3]):.200}. Unpack it, and name those files.")


def _existing(url: str | None) -> str | None:
    return url if url and (found := locate(url))[0].isfile(found[1]) else None

"""Lexicons: LIWC-format dictionaries and category tables, with `*` wildcards and phrases."""

import csv
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from lc_ray.corpus.text import read_lines
from lc_ray.errors import InputError

_Entry = tuple[str, list[str]]  # a word or phrase, and its categories
_WORD_HEADERS = {"word", "words", "term", "terms", "entry", "token", "phrase", "dicterm"}
_CATEGORY_HEADERS = {"category", "categories", "tag", "label", "class"}
# LIWC's rules that look at a word's neighbours: `like (02 134)125/464`, `kind <of>131/125`, `(to) like`.
_CONDITIONAL = re.compile(r"\s.*\d/\d[\d\s]*$|^([^\t]* )?\(\w[\w ]*\)(\s|$)")
_TITLE_ROWS = 5


class Lexicon:
    """Case is ignored. As in LIWC, a word takes its most specific entry: exact, or else the longest stem."""

    def __init__(self, entries: Iterable[_Entry], skipped: int = 0) -> None:
        self.skipped = skipped
        self.entries: dict[tuple[str, ...], set[str]] = defaultdict(set)
        for text, categories in entries:
            if (parts := tuple(re.sub(r"(?<=\w)_(?=\w)", " ", _folded(text)).split())) and categories:
                self.entries[parts].update(" ".join(name.split()) for name in categories)
        self._phrases: dict[str, list[tuple[str, ...]]] = defaultdict(list)
        for parts in self.entries:
            if len(parts) > 1:
                self._phrases[parts[0]].append(parts)
        self._longest = max((len(part) for parts in self.entries for part in parts), default=0)
        self._reach = max(map(len, self.entries), default=1)

    @property
    def categories(self) -> list[str]:
        return sorted(set().union(*self.entries.values()))

    def tags(self, words: Sequence[str], position: int) -> list[str]:
        """The word's own categories, and those of each phrase that it is part of."""
        own = (self.entries.get((pattern,)) for pattern in self._patterns(words[position]))
        found = set(next(filter(None, own), ()))
        for start in range(max(0, position - self._reach + 1), position + 1) if self._phrases else ():
            for phrase in (p for pattern in self._patterns(words[start]) for p in self._phrases.get(pattern, ())):
                span = words[start : start + len(phrase)]
                if position - start < len(phrase) == len(span) and all(
                    part in self._patterns(word) for part, word in zip(phrase, span, strict=True)
                ):
                    found |= self.entries[phrase]
        return sorted(found)

    def _patterns(self, word: str) -> list[str]:
        """The entries that would match the word, most specific first."""
        word = _folded(word)
        return [word, *(word[:n] + "*" for n in range(min(len(word), self._longest), 0, -1))]


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text.casefold()).replace("’", "'")


def read_lexicon(url: str, kind: str) -> Lexicon:
    """`kind` is `dic` or `table`."""
    lexicon = _read_dic(url) if kind == "dic" else Lexicon(_table_entries(url))
    if not lexicon.entries:
        raise InputError(f"{url} holds no word with a category. Check that it is the right file.")
    return lexicon


def _read_dic(url: str) -> Lexicon:
    names: dict[str, str] = {}
    entries: list[_Entry] = []
    marks = skipped = 0
    for number, line in read_lines(url):
        if (line := line.strip()) == "%":
            marks += 1
        elif line and marks == 1:
            if not (found := re.fullmatch(r"0*(\d+)\s+(.+?)(\s+\(.*\))?", line)):
                raise InputError(f"{url}, line {number}: expected a category's number and name, or the closing %.")
            names[found[1]] = found[2]
        elif line and marks > 1 and _CONDITIONAL.search(line):
            skipped += 1
        elif line and marks > 1:
            text, numbers = _dic_entry(line)
            if unknown := [code for code in numbers or ["none"] if code not in names]:
                raise InputError(
                    f"{url}, line {number}: {text[:60]!r} has category {unknown[0][:20]}, which isn't between the "
                    "two % lines. Give the word, a tab, and numbers from there."
                )
            entries.append((text, [names[code] for code in numbers]))
    if marks < 2:
        raise InputError(f"{url} is not in LIWC's format, which starts with its categories between two % lines.")
    return Lexicon(entries, skipped)


def _dic_entry(line: str) -> _Entry:
    text, tab, rest = line.partition("\t")
    codes = rest.split()
    if not tab:  # typed with spaces: the numbers at the end are the categories
        parts = line.split()
        first = max([i for i, part in enumerate(parts) if not part.isdecimal()], default=0) + 1
        text, codes = " ".join(parts[:first]), parts[first:]
    return text, [code.lstrip("0") or "0" for code in codes]


def _table_entries(url: str) -> Iterator[_Entry]:
    """A row a category followed by its words; or, under a header, a word and its category or its marks."""
    lines = [line for _, line in read_lines(url)]
    delimiter = max("\t;,", key=lambda mark: sum(mark in line for line in lines))
    try:
        table = csv.reader((line + "\n" for line in lines), delimiter=delimiter, skipinitialspace=True, strict=True)
        rows = [cells for row in table if any(cells := [cell.strip() for cell in row])]
    except csv.Error as error:
        raise InputError(f"{url}, line {table.line_num}: {error}. Check the quotation marks.") from None
    for top, row in enumerate(rows[:_TITLE_ROWS]):
        word, category = (
            [i for i, cell in enumerate(row) if cell.lower() in names] for names in (_WORD_HEADERS, _CATEGORY_HEADERS)
        )
        body = [cells + [""] * (len(row) - len(cells)) for cells in rows[top + 1 :]]
        if word and category and (category[0] == 0 or word[0] == 0) and sum(map(bool, row)) <= 6:
            return _pairs(row, body, word[0], category[0], url)
        if word[:1] == [0] and any(row[1:]):
            return _marks(row, body, url)
    words = [word for row in rows for word in row[1:] if word]
    if max((sum(map(bool, row)) for row in rows), default=0) == 2 or 4 * sum(map(_is_number, words)) > len(words):
        raise InputError(f"{url}: it isn't clear which column is which. Give a header row with `word` and `category`.")
    return (entry for name, *listed in rows for entry in _under(name, listed, url))


def _pairs(header: list[str], rows: list[list[str]], word: int, category: int, url: str) -> Iterator[_Entry]:
    last = max(i for i, name in enumerate(header) if name)
    for other in set(range(last + 1)) - {word, category}:
        if {row[other] for row in rows} == {"0", "1"}:
            raise InputError(f"{url}: the column {header[other]!r:.60} holds 0 and 1. Keep only the rows that apply.")
    for row in rows:
        if word != last and any(row[last + 1 :]):
            raise InputError(f"{url}: the row with {row[word]!r:.60} is longer than the header. Give one pair a row.")
        yield from _under(row[category], row[word:] if word == last else [row[word]], url)


def _marks(header: list[str], rows: list[list[str]], url: str) -> Iterator[_Entry]:
    """A column a category, with X or 1 where the word is in it."""
    for word, *cells in rows:
        if odd := {cell.lower() for cell in cells} - {"", "0", "1", "x"}:
            raise InputError(
                f"{url}: the row with {word!r:.60} holds {min(odd)!r:.60}. Head the column of categories with "
                "`category`; or give a column for each, with X or 1 where it applies."
            )
        yield word, [name for name, cell in zip(header[1:], cells, strict=False) if name and cell not in ("", "0")]


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?[\d.,]+", text))


def _under(category: str, words: list[str], url: str) -> Iterator[_Entry]:
    if not category and any(words):
        raise InputError(f"{url}: the row with {max(words)[:60]!r} has no category. Fill it in on every row.")
    return ((text, [category]) for text in words)

"""Noticing that a file which is named as plain text has columns, so that its tags aren't taken for words.

A shape is only evidence. So the file is refused, and the user settles the matter with --read-as.
"""

import re
from collections.abc import Sequence
from itertools import groupby, pairwise

from lc_ray.errors import InputError

DOCUMENT_MARK = "-DOCSTART-"
# A sentence of CoNLL columns is a row of cells for each word.
Rows = list[list[str]]

_SPAN_TAG = re.compile(r"O|[BIESLU][-_]\S+")
# This matches tags such as NNP, PRP$ and -LRB-.
_CAPITAL_TAG = re.compile(r"-?[A-Z]{2}[^a-z\s]*")
_PUNCTUATION = re.compile(r"\W+")
_FEWEST_ROWS = 3
# A few lines may differ from the rest, such as a heading or a word with a space in it.
_USUAL_SHARE = 0.9


def check_is_text(lines: Sequence[str], source: str) -> None:
    """Refuse a file whose first lines are shaped like CoNLL columns, or like a table with tabs."""
    sentences = _split_into_cells(lines)
    if not sentences:
        return
    if _is_word_per_line(sentences):
        example = " ".join(sentences[0][0])
        raise InputError(
            f"{source} seems to have a word a line, as CoNLL columns do: {example!r:.60}. Give --read-as conll to "
            "read it so, or --read-as text if each line is a sentence."
        )
    if _is_table(lines):
        raise InputError(
            f"{source} seems to be a table, with ids or labels beside its text. Give it a header row and --read-as "
            "csv, or give --read-as text if all of each line is the sentence."
        )


def are_span_tags(cells: Sequence[str]) -> bool:
    """Tell whether a column holds tags such as B-PER, I-PER and O."""
    matching = [cell for cell in cells if _SPAN_TAG.fullmatch(cell)]
    is_usual = len(matching) >= _USUAL_SHARE * len(cells)
    return is_usual and (len(matching) >= _FEWEST_ROWS or any(cell != "O" for cell in matching))


def counts_words(sentences: Sequence[Rows]) -> bool:
    """Tell whether the first column goes up by one from each word to the next, in every sentence."""
    steps = []
    for rows in sentences:
        cells = [row[0] for row in rows if not is_beside_count(row[0])]
        if not all(re.fullmatch(r"[0-9]{1,12}", cell) for cell in cells):
            return False
        steps += [int(later) - int(earlier) for earlier, later in pairwise(cells)]
    return set(steps) == {1}


def is_beside_count(cell: str) -> bool:
    """Tell whether a cell in a column that counts words marks no word: a comment, a range or an empty node."""
    return re.fullmatch(r"#.*|\d+[-.]\d+", cell) is not None


def _split_into_cells(lines: Sequence[str]) -> list[Rows]:
    """Split lines at their spaces, and group those between blank lines. Comments and document marks are left out."""
    rows = [line.split() for line in lines if not line.startswith(("#", DOCUMENT_MARK))]
    return [list(group) for has_cells, group in groupby(rows, key=bool) if has_cells]


def _is_word_per_line(sentences: list[Rows]) -> bool:
    """Tell whether the lines have one width, and a column of tags or of word numbers."""
    rows = [row for sentence in sentences for row in sentence]
    widths = sorted(map(len, rows))
    width = widths[len(widths) // 2]
    full_rows = [row for row in rows if len(row) == width]
    if len(rows) < 2 or len(full_rows) < _USUAL_SHARE * len(rows):
        return False
    has_sentence_breaks = 1 < len(sentences) <= len(rows) / 2
    if width == 1:
        ending_in_marks = sum(bool(_PUNCTUATION.fullmatch(sentence[-1][0])) for sentence in sentences)
        return has_sentence_breaks and 2 * ending_in_marks > len(sentences)

    first_column, *other_columns = zip(*full_rows, strict=True)
    if any(map(are_span_tags, other_columns)):
        return True
    # In a text that is all in capitals, every column would pass for tags.
    if any(map(_are_capital_tags, other_columns)) and not _are_capital_tags(first_column):
        return True
    return has_sentence_breaks and (counts_words(sentences) or _has_few_values(other_columns[-1]))


def _are_capital_tags(cells: Sequence[str]) -> bool:
    # Punctuation is often its own tag.
    with_letters = [cell for cell in cells if not _PUNCTUATION.fullmatch(cell)]
    matching = sum(bool(_CAPITAL_TAG.fullmatch(cell)) for cell in with_letters)
    return matching >= max(_FEWEST_ROWS, _USUAL_SHARE * len(with_letters))


def _has_few_values(cells: Sequence[str]) -> bool:
    """Tell whether a column repeats a few values, as tags and labels do. Closing punctuation doesn't count."""
    values = {cell for cell in cells if not _PUNCTUATION.fullmatch(cell)}
    return 1 < len(values) <= len(cells) / 2


def _is_table(lines: Sequence[str]) -> bool:
    """Tell whether every line has the same tabs, which set a column of prose apart from one of ids or labels."""
    rows = [line.strip().split("\t") for line in lines if line.strip()]
    if len(rows) < _FEWEST_ROWS or len({len(row) for row in rows}) > 1:
        return False
    has_prose = False
    has_labels = False
    for cells in zip(*rows, strict=True):
        with_spaces = sum(" " in cell for cell in cells)
        has_prose |= 2 * with_spaces > len(cells)
        # The first cell may be a heading.
        are_numbers = all(cell.isdigit() for cell in cells[1:])
        has_labels |= with_spaces == 0 and (are_numbers or _has_few_values(cells))
    return has_prose and has_labels

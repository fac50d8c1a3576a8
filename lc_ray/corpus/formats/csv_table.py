"""CSV and TSV: a table with a header row and a column of text."""

from collections import Counter
from collections.abc import Iterator

from lc_ray.corpus.delimited import rows_under
from lc_ray.corpus.formats import Format
from lc_ray.corpus.headers import find_header
from lc_ray.corpus.readers import CorpusFile, FileReading
from lc_ray.corpus.tabular import Row, open_table, text_column_names
from lc_ray.corpus.text import read_lines


def open_csv(url: str, encoding: str, reading: FileReading) -> CorpusFile:
    """Open a delimited file. Its separator and its header are found from the first lines."""
    header = find_header(url, encoding, text_column_names(reading), reading.skip_long_lines)

    def rows(tally: Counter[str]) -> Iterator[Row]:
        lines = read_lines(url, encoding, reading.skipped_lines(tally), quoted=reading.quoting != "none")
        return rows_under(header, url, lines, reading.quoting, tally)

    return open_table(url, reading, rows, header_is_guessed=True)


FORMAT = Format("csv", "A table with a header row and a column of text", open_csv, (".csv", ".tsv"), is_table=True)

"""Finding the language of each sentence, from a column of its table or from the name of its file."""

import posixpath
import re
from functools import cache

import pyarrow as pa

# A table's column of languages has one of these names.
LANGUAGE_COLUMNS = ("language", "lang")
# The sentences of a corpus with languages get this column, in which "German", "deu" and "de-AT" are all "de".
LANGUAGE_CODE = "language code"


@cache
def code_of(name: str) -> str | None:
    """Reduce a language's English name, or any of its ISO 639 codes, to its shortest code. Return None for others."""
    import iso639

    without_region = re.split("[-_]", name)[0]
    for spelling in (name.lower(), without_region.lower(), name.title()):
        try:
            language = iso639.Language.match(spelling)
        except iso639.LanguageNotFoundError:
            continue
        # Mandarin has no short code of its own, but belongs to Chinese, which has.
        macro = language.macrolanguage if language.part3 in ("cmn", "arb") else None
        return language.part1 or (code_of(macro) if macro else language.part3)
    return None


def language_in_name(url: str) -> str | None:
    """Find the one language that a file's name gives, as in `de.txt`, `news.de.gz` or `German_news.txt`."""
    # Codes of three letters are left out, since many are also words such as `dev` and `new`.
    parts = [part for part in re.split("[^a-z]+", posixpath.basename(url).lower()) if len(part) == 2 or len(part) > 3]
    codes = {code_of(part) for part in parts}
    common = {code for code in codes if code and len(code) == 2}
    return common.pop() if len(common) == 1 else None


def with_languages(block: pa.Table, fallback: str) -> pa.Table:
    """Add the column `LANGUAGE_CODE`. A sentence without a cell in a column of languages gets `fallback`.

    A cell that names no known language stands for itself, in lower case.
    """
    columns = [name for name in LANGUAGE_COLUMNS if name in block.column_names and block[name].type == pa.string()]
    if not columns:
        return block.append_column(LANGUAGE_CODE, pa.repeat(fallback, len(block)))
    cells = block[columns[0]].fill_null("").combine_chunks().dictionary_encode()
    spellings = [cell.strip() for cell in cells.dictionary.to_pylist()]
    codes = [(code_of(spelling) or spelling.lower()) if spelling else fallback for spelling in spellings]
    return block.append_column(LANGUAGE_CODE, pa.array(codes, pa.string()).take(cells.indices))


def equal_shares(counts: dict[str, int], total: int) -> dict[str, int]:
    """Share out `total` sentences equally among languages. What a small language can't fill goes to the others."""
    shares: dict[str, int] = {}
    for language in sorted(counts, key=lambda code: (counts[code], code)):
        left = total - sum(shares.values())
        shares[language] = min(counts[language], left // (len(counts) - len(shares)))
    return shares

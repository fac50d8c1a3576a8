"""Stage `languages`: how many sentences each language of a corpus has."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow.compute as pc

from lc_ray.corpus.languages import LANGUAGE_CODE, LANGUAGE_COLUMNS, code_of, language_in_name, with_languages
from lc_ray.errors import InputError
from lc_ray.run.catalogue import LANGUAGES
from lc_ray.run.context import Context
from lc_ray.run.facts import LanguageFacts
from lc_ray.run.records import Result
from lc_ray.settings.fields import listed
from lc_ray.stages.sources import Source, Unopened
from lc_ray.store.folder import Folder, StoredFile

MOST_LANGUAGES = 250


@dataclass(frozen=True)
class Languages:
    """The languages of a corpus.

    Attributes:
        of_files: Each file's language, for the sentences that don't name their own.
        counts: The number of sentences in each language, by its code.
    """

    of_files: list[str]
    counts: dict[str, int]


def languages_of_files(
    context: Context[Any, Any], sources: Sequence[Source | Unopened], has_column: bool
) -> list[str] | None:
    """Settle each file's language by --languages. Return None if the whole corpus is simply in --language."""
    settings = context.settings
    if settings.languages not in ("auto", "none"):
        return _named_languages(settings.languages, len(sources))
    from_names = [language_in_name(source.name) for source in sources] if len(sources) > 1 else []
    is_file_a_language = all(from_names) and len(set(from_names)) > 1
    if settings.languages == "none":
        if (has_column or is_file_a_language) and "languages" not in context.given:
            context.note(
                f"All of the corpus counts as {settings.language}. To tell its languages apart, give --languages auto."
            )
        return None
    if is_file_a_language:
        return [str(code) for code in from_names]
    return [settings.language] * len(sources) if has_column else None


def _named_languages(setting: str, files: int) -> list[str]:
    codes = [code_of(name) for name in listed(setting)]
    if None in codes or len(codes) != files:
        raise InputError(
            f"--languages is {setting!r:.80}, and the corpus has {files} file(s). Give auto, none, or a language for "
            "each file in their order, such as en,de."
        )
    return [str(code) for code in codes]


def count_languages(context: Context, corpus: list[Result], of_files: list[str] | None) -> Languages | None:
    """Count each language's sentences. Return None if all of them turn out to be in --language."""
    if of_files is None:
        return None
    slot = context.slot(LANGUAGES, corpus=[result.digest for result in corpus], of_files=of_files)

    def make() -> Result:
        blocks = [(part.file, code) for result, code in zip(corpus, of_files, strict=True) for part in result.parts]
        counts: Counter[str] = Counter()
        for of_block in context.engine.map(partial(_count_block, context.folder), blocks):
            counts += of_block
            if len(counts) > MOST_LANGUAGES:
                raise InputError(
                    f"The corpus's column of languages has over {MOST_LANGUAGES} values. Give --languages none."
                )
        return slot.publish(info=LanguageFacts(dict(sorted(counts.items()))))

    counts = LANGUAGES.facts(context.result(LANGUAGES.name, slot, make)).counts
    return None if list(counts) == [context.shared.language] else Languages(of_files, counts)


def _count_block(folder: Folder, block: tuple[StoredFile, str]) -> Counter[str]:
    file, fallback = block
    codes = with_languages(folder.get_table(file, ["line", *LANGUAGE_COLUMNS]), fallback)[LANGUAGE_CODE]
    return Counter({row["values"]: row["counts"] for row in pc.value_counts(codes).to_pylist()})

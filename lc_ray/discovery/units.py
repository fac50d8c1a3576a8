"""What --unit asks for: where a run's phrases come from, and which pieces give a sentence's vector."""

from dataclasses import dataclass

from lc_ray.corpus.delimited import column_key
from lc_ray.corpus.phrases import read_phrases
from lc_ray.corpus.units import PHRASE, SENTENCE
from lc_ray.discovery.context import RunContext
from lc_ray.discovery.word_lists import word_list
from lc_ray.encode.spec import OF_SENTENCE
from lc_ray.errors import InputError
from lc_ray.settings import flag
from lc_ray.stages.model import Model

_POOLED_PIECES = {"first": "that of its first piece", "last": "that of its last piece", "mean": "its pieces' mean"}
# Each of these settings has a meaning for only one unit.
_UNIT_OF_SETTING = {"phrases": PHRASE, "sentence_pooling": SENTENCE}


@dataclass(frozen=True)
class PhraseSource:
    """Where the phrases come from. With neither a list nor a column, they are found by collocation."""

    listed: list[str] | None = None
    column: str | None = None


def choose_phrase_source(context: RunContext, word_columns: set[str]) -> PhraseSource | None:
    """Check the settings of the unit, and read --phrases. Returns None unless the run has phrases."""
    settings = context.settings
    for name, unit in _UNIT_OF_SETTING.items():
        is_set = name in context.given and getattr(settings, name) not in (None, "auto")
        if is_set and settings.unit != unit:
            raise InputError(f"{flag(name)} is for --unit {unit}, and the unit is {settings.unit}. Change one.")
    if settings.unit != PHRASE:
        return None
    if settings.phrases is None:
        return PhraseSource()
    name = settings.phrases.removeprefix("column:")
    column = f"column{name}" if name.isdigit() else column_key(name)
    if column in word_columns:
        return PhraseSource(column=column)
    if name != settings.phrases:
        hint = f"It has {', '.join(sorted(word_columns))}." if word_columns else "Give a CoNLL corpus, or a file."
        raise InputError(
            f"--phrases {settings.phrases}: the corpus has no such column with a tag for each word. {hint}"
        )
    return PhraseSource(listed=word_list(context, "phrases", settings.phrases, read_phrases))


def resolve_pooling(context: RunContext, model: Model) -> str:
    """Settle which pieces give an occurrence's vector. For a sentence, `auto` means those that the head reads."""
    settings = context.settings
    if settings.unit != SENTENCE:
        return settings.pooling
    previous = context.previous.resolved
    if settings.sentence_pooling != "auto":
        pieces: str = settings.sentence_pooling
    elif previous.reading.unit == SENTENCE and previous.model == model.spec and context.unchanged("sentence_pooling"):
        pieces = previous.reading.pooling.removeprefix(OF_SENTENCE)
    else:
        from lc_ray.encode.sentence_pooling import read_by_head

        pieces = read_by_head(model.source)
    context.note(f"A sentence's vector is {_POOLED_PIECES[pieces]}. --sentence-pooling chooses another.")
    return OF_SENTENCE + pieces

"""What --unit asks for: where a run's phrases come from, and which pieces give a sentence's vector."""

from dataclasses import dataclass, replace

from lc_ray.corpus.delimited import column_key
from lc_ray.corpus.phrases import read_phrases
from lc_ray.corpus.units import PHRASE, SENTENCE
from lc_ray.corpus.words import ENGLISH
from lc_ray.discovery.context import RunContext
from lc_ray.discovery.word_lists import word_list
from lc_ray.encode.reading import Reading
from lc_ray.encode.spec import BY_MODULES, OF_SENTENCE
from lc_ray.errors import InputError
from lc_ray.settings import flag
from lc_ray.stages.model import Model
from lc_ray.stages.reading import known_reading

_POOLED_PIECES = {
    "first": "that of its first piece",
    "last": "that of its last piece",
    "mean": "its pieces' mean",
    "modules": "what the model's Sentence Transformers modules make of the layer",
}
# Each of these settings has a meaning for only one unit.
_UNIT_OF_SETTING = {"phrases": PHRASE, "sentence_pooling": SENTENCE}


@dataclass(frozen=True)
class PhraseSource:
    """Where the phrases come from. With neither a list nor a column, they are found by collocation."""

    listed: list[str] | None = None
    column: str | None = None
    languages: tuple[str, ...] = (ENGLISH,)  # those of the sentences, whose capitals a list must match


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


def with_pooling(context: RunContext, reading: Reading, model: Model) -> Reading:
    """Settle which pieces give an occurrence's vector, and what a Sentence Transformers model adds to the text."""
    settings = context.settings
    is_automatic = settings.unit == SENTENCE and settings.sentence_pooling == "auto"
    known = known_reading(context, model)
    is_as_before = context.unchanged("unit", "sentence_pooling", "encode", "site")
    # A folder that is named again may have other modules, which its revision doesn't cover.
    if known and is_as_before and not (known.embedder and model.verified):
        reading = replace(reading, embedder=known.embedder, pooling=known.pooling if is_automatic else reading.pooling)
    else:
        reading = _looked_up(reading, model, is_automatic)
    if settings.unit != SENTENCE:
        return reading
    if not is_automatic:
        reading = replace(reading, pooling=OF_SENTENCE + settings.sentence_pooling)
    pieces = _POOLED_PIECES[reading.pooling.removeprefix(OF_SENTENCE)]
    context.note(f"A sentence's vector is {pieces}. --sentence-pooling chooses another.")
    return reading


def _looked_up(reading: Reading, model: Model, wants_own_pooling: bool) -> Reading:
    """Add a model's embedder, if it is one and reads text as written, and its own pooling of a sentence if wanted."""
    if not reading.as_written and not wants_own_pooling:
        return reading
    from lc_ray.encode.embedders import find_embedder
    from lc_ray.encode.sentence_pooling import read_by_head

    if reading.as_written and reading.chat_template is None:
        reading = replace(reading, embedder=find_embedder(model.source, wants_own_pooling and reading.site is None))
    if not wants_own_pooling:
        return reading
    has_modules = reading.embedder is not None and reading.embedder.width is not None
    return replace(reading, pooling=BY_MODULES if has_modules else OF_SENTENCE + read_by_head(model.source))

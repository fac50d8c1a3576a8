"""Choosing the tag sets of a pass, which are checked before any work."""

from collections.abc import Callable
from dataclasses import replace

from lc_ray.corpus.chat import ROLE
from lc_ray.corpus.letter_case import lowered
from lc_ray.corpus.text import shipped_list
from lc_ray.corpus.units import SENTENCE
from lc_ray.corpus.words import ENGLISH
from lc_ray.discovery.context import RunContext
from lc_ray.discovery.tagging.classifiers import own_predictions
from lc_ray.discovery.tagging.corpus_labels import CorpusLabels
from lc_ray.discovery.tagging.flags import TagSource, parse_source, requested_tagsets
from lc_ray.discovery.tagging.sources import identify
from lc_ray.discovery.word_lists import word_list
from lc_ray.errors import InputError
from lc_ray.run.outdated import outdated_feature_tags
from lc_ray.run.stored import Stored
from lc_ray.stages.model import Model
from lc_ray.tags.catalogue import (
    AFFIX_SETS,
    BUILT_IN,
    DEFAULT_COLUMNS,
    LABEL,
    PREDICTION,
    SOURCE,
    coarsened,
    from_column,
)
from lc_ray.tags.sentence_label import CASED_COLUMN, COLUMN
from lc_ray.tags.tag_set import COARSE_POS, NGRAM, SETUP_COMMAND, TagSet

# Each name that was given to --tagset, with its source if it has one.
_Requested = dict[str, str | None]


def choose_tagsets(
    context: RunContext, labels: CorpusLabels, more_defaults: list[str], get_model: Callable[[], Model]
) -> list[TagSet]:
    """List the tag sets that the settings ask for.

    Args:
        context: The pass.
        labels: What the corpus offers as tag sets.
        more_defaults: Those of its columns that are used without being named, beyond the usual ones.
        get_model: Gives the run's model. It is called only for a tag set of that model's predictions.
    """
    requested = requested_tagsets(context.settings.tagset)
    wanted = set(requested)
    has_bare_name = None in requested.values()
    if "default" in requested or not has_bare_name:
        wanted.update(_default_names(context, labels), more_defaults)
    available = _available_tagsets(context, requested, labels, get_model)
    for name in requested:
        if name not in available and name != "default":
            hint = " It comes with a CoNLL-U corpus." if name in DEFAULT_COLUMNS else ""
            choices = dict.fromkeys([*available, *labels.columns, SOURCE, PREDICTION])
            raise InputError(
                f"--tagset {name}: there is no such tag set here.{hint} Choose from {', '.join(choices)}, "
                f"or give its source as {name}=SOURCE."
            )
    if context.settings.unit == SENTENCE and not wanted & set(available):
        context.note("The run has no tag set. Add a sentence's label with --tagset COLUMN, or --tagset prediction.")
    chosen = [tagset for name, tagset in available.items() if name in wanted]
    chosen = _fitting_the_language(context, chosen, requested)
    # What the run already holds may serve without NLTK's data. That is decided once the occurrences are known.
    named = [tagset for tagset in chosen if tagset.name in requested]
    lacking_data(context, [tagset for tagset in named if f"tags/{tagset.name}" not in context.previous.results])
    return chosen


def lacking_data(context: RunContext, tagsets: list[TagSet]) -> list[str]:
    """Name the tag sets whose NLTK data is missing. Raises InputError if one of them was asked for by name."""
    if not any(tagset.needs for tagset in tagsets):
        return []
    from lc_ray.tags.nltk_tags import missing

    lacking = [tagset.name for tagset in tagsets if missing(tagset.needs)]
    requested = requested_tagsets(context.settings.tagset)
    for name in lacking:
        if name in requested:
            raise InputError(f"--tagset {name} needs NLTK's data, which is missing. Run `{SETUP_COMMAND}` first.")
    return lacking


def _default_names(context: RunContext, labels: CorpusLabels) -> list[str]:
    """Name the tag sets that a run has unasked, as far as they are available. Those for words don't suit sentences."""
    if context.settings.unit != SENTENCE:
        return [*BUILT_IN, *DEFAULT_COLUMNS, *({LABEL} & labels.word_columns), *([ROLE] if labels.is_chat else [])]
    return [*({LABEL} & labels.sentence_columns), *([SOURCE] if labels.has_several_files else [])]


def _available_tagsets(
    context: RunContext, requested: _Requested, labels: CorpusLabels, get_model: Callable[[], Model]
) -> dict[str, TagSet]:
    """Gather all that can be chosen, by name: the built-in tag sets, the corpus's columns, and the user's sources."""
    available = BUILT_IN | {name: from_column(name, name) for name in sorted(labels.word_columns)}
    for name in AFFIX_SETS:
        available[name] = replace(available[name], affixes=_affixes(context, name, requested.get(name)))
    # The others take time to find, so only those that may be used are looked for.
    for name in [*requested, *_default_names(context, labels)]:
        if name not in available and name not in DEFAULT_COLUMNS and requested.get(name) is None:
            available |= _by_bare_name(context, name, labels, get_model)

    finer_of = {}
    for name, text in requested.items():
        if text is None or name in AFFIX_SETS:
            continue
        source = parse_source(text, labels)
        if source.kind == "coarse":
            finer_of[name] = source.place
        else:
            available[name] = _from_source(context, name, source, labels, get_model)
    if requested.get(COARSE_POS) is None:
        finer_of[COARSE_POS] = "pos"

    # The coarse tag sets come last, since each is made from another.
    for name, finer in finer_of.items():
        if finer not in available or finer == NGRAM:
            raise InputError(f"--tagset {name}=coarse:{finer}: there is no tag set {finer} to make coarser.")
        available[name] = coarsened(name, available[finer])
    return available


def _affixes(context: RunContext, name: str, url: str | None) -> tuple[str, ...]:
    """Read the prefixes or suffixes from the user's file, or else from the list that comes with lc-ray."""
    words = shipped_list(name) if url is None else word_list(context, "tagset", url)
    return tuple(sorted({lowered(word.strip("-"), context.settings.language) for word in words}))


def _by_bare_name(
    context: RunContext, name: str, labels: CorpusLabels, get_model: Callable[[], Model]
) -> dict[str, TagSet]:
    """Find the tag set of the predictions, of the files or of a column by its name alone. It may not exist."""
    if name == PREDICTION:
        return {name: _from_source(context, name, TagSource(PREDICTION, ""), labels, get_model)}
    tagset = labels.of_files(name) if name == SOURCE else labels.of_column(name, name)
    return {name: tagset} if tagset and name != "default" else {}


def _from_source(
    context: RunContext, name: str, source: TagSource, labels: CorpusLabels, get_model: Callable[[], Model]
) -> TagSet:
    if source.kind == "nltk":
        return replace(BUILT_IN["pos"], name=name)
    if source.kind in ("column", "cased"):
        of_column = labels.of_column(name, source.place)
        if of_column is None:
            hint = f"It has {', '.join(labels.columns)}." if labels.columns else "Tables and CoNLL files have them."
            raise InputError(f"--tagset {name}={source.place}: the corpus has no such column. {hint}")
        # A column of words' tags always keeps their case.
        keeps_case = source.kind == "cased" and of_column.rule == COLUMN
        return replace(of_column, rule=CASED_COLUMN) if keeps_case else of_column
    if source.kind == PREDICTION and not source.place:
        context.state.resolved.sources[name] = own_predictions(context, name, get_model())
        return context.state.resolved.sources[name]
    # Unless it is named again, a source is what it was, so a rerun elsewhere needs neither the file nor the model.
    kept = None if "tagset" in context.given else context.previous.resolved.sources.get(name)
    earlier = Stored(context.folder, context.previous)
    if kept and name in outdated_feature_tags(earlier):
        kept = identify(context, name, TagSource(kept.rule, kept.source))
    tagset = kept or identify(context, name, source)
    context.state.resolved.sources[name] = tagset
    return tagset


def _fitting_the_language(context: RunContext, tagsets: list[TagSet], requested: _Requested) -> list[TagSet]:
    """Leave out the tag sets that know only English. Raises InputError if this pass asks for one by name."""
    language = context.settings.language
    english = for_english(context, tagsets)
    if language == ENGLISH or not english:
        return tagsets
    for name in english:
        if "tagset" in context.given and name in requested:
            raise InputError(
                f"--tagset {name} is for English, and --language is {language}. Give it a source of your own."
            )
    context.note(f"Tag sets for English are left out, since --language is {language}: {', '.join(english)}.")
    return [tagset for tagset in tagsets if tagset.name not in english]


def for_english(context: RunContext, tagsets: list[TagSet]) -> list[str]:
    """Name those of the tag sets that know only English."""
    requested = requested_tagsets(context.settings.tagset)
    return [tagset.name for tagset in tagsets if _knows_only_english(tagset, requested)]


def _knows_only_english(tagset: TagSet, requested: _Requested) -> bool:
    has_shipped_affixes = tagset.name in AFFIX_SETS and requested.get(tagset.name) is None
    return bool(tagset.needs) or has_shipped_affixes

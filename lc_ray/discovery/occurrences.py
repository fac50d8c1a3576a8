"""Stage `occurrences`: count the words, and choose which occurrences to study."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.corpus import select
from lc_ray.corpus.letter_case import has_dotless_i
from lc_ray.corpus.units import PHRASE, SENTENCE
from lc_ray.discovery import span_occurrences
from lc_ray.discovery.blocks import HIDDEN, OverBlocks, map_shown_blocks
from lc_ray.discovery.context import RunContext
from lc_ray.discovery.units import PhraseSource
from lc_ray.encode.spec import NOTES
from lc_ray.errors import InputError
from lc_ray.run.catalogue import OCCURRENCES, SENTENCES
from lc_ray.run.facts import OccurrenceFacts, PhraseCount, Tally
from lc_ray.run.records import Result, Slot, digest
from lc_ray.run.settings import RunSettings
from lc_ray.settings import flag
from lc_ray.stages.model import Model
from lc_ray.stages.sentences import languages_of

# The settings that make up the rule of selection, with the values that --keep-all gives them.
_KEEP_ALL = {"min_count": 1, "max_occurrences": None, "drop_above": None, "drop_closed_class": False}
RULE_SETTINGS = tuple(_KEEP_ALL)


@dataclass(frozen=True)
class Listed:
    """What is kept whatever its count."""

    words: list[str] = field(default_factory=list)  # those of --words
    phrases: PhraseSource | None = None  # None unless the unit is the phrase


def choose_occurrences(context: RunContext, sentences: Result, listed: Listed, model: Model) -> Result:
    """Choose the occurrences by the settings' unit and rule."""
    if context.settings.unit == SENTENCE:
        return _choose_sentences(context, sentences)
    settings = _settings_in_force(context)
    always = [] if settings.keep_all else listed.words
    rule = select.Rule(**settings.model_dump(include=set(RULE_SETTINGS)), always=always)
    reading = context.state.resolved.reading
    source = listed.phrases and replace(listed.phrases, languages=languages_of(sentences, reading))
    phrases = source and {"listed": source.listed, "column": source.column}
    inputs: dict[str, Any] = {
        "sentences": sentences.digest,
        "model": model.spec.revision,
        "always": always,
        "phrases": phrases,
    }
    inputs["dotless_i"] = True if source and source.listed and has_dotless_i(source.languages) else None
    of_reading = {"drop_first_word": reading.drops_first_word or None, **reading.template_key}
    slot = OCCURRENCES.slot(context.folder, settings, **inputs, **of_reading)
    make = partial(_select, context, slot, sentences, rule, source, model)
    result = context.result(OCCURRENCES.name, slot, make)
    facts = OCCURRENCES.facts(result)
    _add_notes(context, facts)
    if reading.drops_first_word:
        context.note(f"The first words of the {SENTENCES.facts(sentences).sentences:,} sentence(s) are left out.")
    if facts.phrases and facts.absent_phrases:
        _note_phrases(context, facts.phrases, facts.absent_phrases)
    return result


def _choose_sentences(context: RunContext, sentences: Result) -> Result:
    """Make an occurrence of every sentence."""
    unused = [flag(name) for name in (*RULE_SETTINGS, "words") if name in context.given]
    if unused:
        context.note(f"--unit sentence keeps every sentence, and so ignores {', '.join(unused)}. See --sample.")
    slot = OCCURRENCES.slot(context.folder, None, sentences=sentences.digest, unit=SENTENCE)

    def make() -> Result:
        chosen = span_occurrences.every_sentence(context, sentences)
        tokens = span_occurrences.numbered(chosen.tokens)
        info = OccurrenceFacts(occurrences=len(tokens), word_types=len(chosen.vocabulary), unit=SENTENCE)
        tables = {"tokens": tokens, "vocabulary": chosen.vocabulary}
        return slot.publish(tables=tables, info=info, content=digest(sentences.digest, SENTENCE))

    return context.result(OCCURRENCES.name, slot, make)


def _settings_in_force(context: RunContext) -> RunSettings:
    """Apply --keep-all to the settings, and tell the user of any that have no effect."""
    settings = context.settings
    if not settings.keep_all:
        if settings.drop_closed_class and settings.language != "en":
            context.note(f"--drop-closed-class knows English words only, and --language is {settings.language}.")
        return settings
    overridden = [flag(name) for name in (*RULE_SETTINGS, "words") if name in context.given]
    if overridden:
        context.note(f"--keep-all is on and overrides {', '.join(overridden)}. --no-keep-all turns it off.")
    return settings.model_copy(update=_KEEP_ALL)


def _select(
    context: RunContext, slot: Slot, sentences: Result, rule: select.Rule, phrases: PhraseSource | None, model: Model
) -> Result:
    """Read the sentences twice: to count the words, and then to choose among the occurrences of those kept."""
    cap = rule.max_occurrences
    over_blocks = _over_shown_blocks(context, sentences, model)
    with_hidden = select.total_counts(over_blocks("Counting", ["words"], select.count_words))
    counts = with_hidden.filter(pc.field("word") != HIDDEN)
    vocabulary = sort_by_pieces(select.eligible(counts, rule), model)
    if not vocabulary.kept.num_rows:
        raise InputError(_explain_nothing_left(counts, vocabulary.erased, rule))
    words = vocabulary.kept["word"].combine_chunks()
    first_position = int(context.state.resolved.reading.drops_first_word)
    find_candidates = partial(
        select.candidates, words=words, cap=cap, seed=context.settings.seed, first_position=first_position
    )
    candidates = over_blocks("Selecting", ["sentence_id", "text", "words"], find_candidates)
    tokens = select.choose(candidates, words, cap)
    kept = vocabulary.kept
    if first_position:
        if not tokens.num_rows:
            raise InputError(
                "Every chosen word begins a sentence, so none is left. Give more text, or --no-drop-first-word."
            )
        kept = kept.filter(pc.is_in(words, tokens["word"].combine_chunks()))
    listed = pa.array(rule.always, pa.string())
    occurs = pc.is_in(listed, counts["word"].combine_chunks())
    info = OccurrenceFacts(
        occurrences=tokens.num_rows,
        word_types=len(kept),
        erased=tally(vocabulary.erased, cap),
        unknown=tally(vocabulary.unknown, cap),
        hidden=int(with_hidden["count"].to_numpy().sum() - counts["count"].to_numpy().sum()),
        absent=listed.filter(pc.invert(occurs)).to_pylist(),
    )
    tables = {"tokens": tokens, "vocabulary": kept}
    if phrases is None:
        return slot.publish(tables=tables, info=info, content=occurrences_digest(sentences, tokens))
    chosen = span_occurrences.choose_phrases(context, over_blocks, phrases, counts, cap)
    tables, info = _with_phrases(tables, info, chosen, phrases, model)
    content = digest(occurrences_digest(sentences, tables["tokens"]), tables["tokens"]["length"].to_numpy())
    return slot.publish(tables=tables, info=info, content=content)


def _over_shown_blocks(context: RunContext, sentences: Result, model: Model) -> OverBlocks:
    """Prepare to read the sentences without the words that the run's chat template doesn't show, if it has one."""
    reading = context.state.resolved.reading
    if reading.chat_template is None:
        return partial(map_shown_blocks, context, sentences, None)
    from lc_ray.encode.chat_templates import ChatTemplate

    return partial(map_shown_blocks, context, sentences, ChatTemplate.of_reading(reading, model.source.tokenizer()))


def _with_phrases(
    of_words: dict[str, pa.Table],
    facts: OccurrenceFacts,
    chosen: span_occurrences.Chosen,
    source: PhraseSource,
    model: Model,
) -> tuple[dict[str, pa.Table], OccurrenceFacts]:
    """Add the chosen phrases to the words' tables. Returns the new tables, and the new facts."""
    phrase_types = sort_by_pieces(chosen.vocabulary, model).kept
    phrase_tokens = chosen.tokens.filter(pc.is_in(chosen.tokens["word"], phrase_types["word"].combine_chunks()))
    word_tokens = of_words["tokens"].append_column("length", [np.ones(len(of_words["tokens"]), np.int32)])
    tables = {
        "tokens": span_occurrences.numbered(word_tokens, phrase_tokens),
        "vocabulary": select.total_counts([of_words["vocabulary"], phrase_types]),
        "phrases": phrase_types,
    }
    absent = span_occurrences.absent_phrases(source, phrase_types)
    info = replace(
        facts,
        unit=PHRASE,
        occurrences=len(tables["tokens"]),
        word_types=len(tables["vocabulary"]),
        phrases={"types": len(phrase_types), "occurrences": len(phrase_tokens)},
        absent_phrases={"types": len(absent), "examples": absent[:3]},
    )
    return tables, info


def occurrences_digest(sentences: Result, tokens: pa.Table) -> str:
    """Hash the occurrences' places. Two models that erase no word choose the same ones, and so share their tags."""
    return digest(sentences.digest, tokens["sentence_id"].to_numpy(), tokens["position"].to_numpy())


@dataclass(frozen=True)
class WordsByPieces:
    """A vocabulary, sorted by what a tokenizer makes of each word."""

    kept: pa.Table  # the words that have pieces
    erased: pa.Table  # those that have none
    unknown: pa.Table  # those of `kept` whose every piece is the unknown one


def sort_by_pieces(vocabulary: pa.Table, model: Model) -> WordsByPieces:
    """Find which words of a vocabulary the model's tokenizer erases, and which it doesn't know."""
    from lc_ray.encode.pieces import Splitter

    splitter = Splitter(model.source.tokenizer())
    pieces, piece_counts = splitter.split(vocabulary["word"].combine_chunks())
    word_of_piece = np.repeat(np.arange(len(piece_counts)), piece_counts)
    known_counts = np.bincount(word_of_piece[pieces != splitter.unknown_id], minlength=len(piece_counts))
    has_pieces = piece_counts > 0
    return WordsByPieces(
        kept=vocabulary.filter(has_pieces),
        erased=vocabulary.filter(~has_pieces),
        unknown=vocabulary.filter(has_pieces & (known_counts == 0)),
    )


def tally(vocabulary: pa.Table, cap: int | None) -> Tally:
    """Count the occurrences of some words, at most `cap` of each, and give three of the words as examples."""
    capped_counts = np.minimum(vocabulary["count"].to_numpy(), cap or np.inf)
    examples = [word[:40] for word in vocabulary["word"][:3].to_pylist()]
    return {"occurrences": int(capped_counts.sum()), "examples": examples}


def _add_notes(context: RunContext, facts: OccurrenceFacts) -> None:
    """Tell the user of the words that the tokenizer erases or doesn't know, and of listed words that never occur."""

    def note_words(words: Tally | None, spell: Callable[[str], str], fate: str) -> None:
        if words and words["occurrences"]:
            examples = ", ".join(map(spell, words["examples"]))
            context.note(f"{words['occurrences']:,} occurrence(s) of words such as {examples}: the tokenizer {fate}.")

    # Erased words are mostly invisible characters, so they are shown by their codes.
    note_words(facts.erased, ascii, "erases them, so they are left out")
    note_words(facts.unknown, repr, "knows them only as unknown")
    if facts.hidden:
        context.note(NOTES["hidden"].format(facts.hidden))
    absent = facts.absent
    if absent:
        context.note(f"{len(absent):,} of the --words never occur, such as {', '.join(map(repr, absent[:3]))}.")


def _note_phrases(context: RunContext, found: PhraseCount, absent: PhraseCount) -> None:
    """Tell the user how many phrases were found, and which listed ones were not."""
    if found["types"]:
        context.note(f"The occurrences include {found['occurrences']:,} of {found['types']:,} phrase(s).")
    else:
        context.note("No phrase was found, so the run has only words. --phrases takes a list, or a column of BIO tags.")
    if absent["types"]:
        examples = ", ".join(map(repr, absent["examples"]))
        context.note(f"{absent['types']:,} of the --phrases never occur as several words, such as {examples}.")


def _explain_nothing_left(counts: pa.Table, erased: pa.Table, rule: select.Rule) -> str:
    if erased.num_rows or not counts.num_rows:
        return "Nothing is left after selection: the tokenizer erases every chosen word. Check the corpus."
    limits = [f"seen at least {rule.min_count} times (--min-count)"]
    if rule.drop_above:
        limits.append(f"at most {rule.drop_above} (--drop-above)")
    if rule.drop_closed_class:
        limits.append("outside the closed class (--drop-closed-class)")
    return (
        f"Nothing is left after selection: none of the {counts.num_rows:,} word types is {' and '.join(limits)}. "
        "Give more text, loosen those, or use --keep-all."
    )

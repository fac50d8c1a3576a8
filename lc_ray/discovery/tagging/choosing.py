"""From --tagset to the tag sets of a pass, checked before any work."""

import re
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import xxhash

from lc_ray.corpus.parallel import split_lines
from lc_ray.corpus.text import shipped_list
from lc_ray.corpus.words import ENGLISH
from lc_ray.discovery.word_lists import word_list
from lc_ray.errors import InputError
from lc_ray.run.records import digest
from lc_ray.stages.context import Context
from lc_ray.tags.catalogue import (
    AFFIX_SETS,
    BUILT_IN,
    COARSE_POS,
    DEFAULT_COLUMNS,
    LABEL,
    NGRAM,
    SETUP_COMMAND,
    TagSet,
    coarsened,
    from_column,
)
from lc_ray.tags.lexicon import Lexicon, read_lexicon
from lc_ray.urls import locate

if TYPE_CHECKING:
    from lc_ray.tagger.spec import TaggerSpec

_NAME = re.compile(r"[\w.-]{1,40}")
_KINDS = ("tagger", "dic", "table", "labels", "column", "coarse")
_BY_ENDING = {".dic": "dic", ".tsv": "table", ".csv": "table"}


def choose_tagsets(context: Context, columns: set[str]) -> list[TagSet]:
    """The tag sets that the settings ask for. `columns` are the corpus's columns with a value a word."""
    asked = _asked(context)
    known = BUILT_IN | {name: from_column(name, name) for name in sorted(columns)}
    for name in AFFIX_SETS:
        words = shipped_list(name) if asked.get(name) is None else word_list(context, "tagset", str(asked[name]))
        known[name] = replace(known[name], affixes=tuple(sorted({word.strip("-").lower() for word in words})))
    sources = {n: _kind_of(n, s, columns) for n, s in asked.items() if s is not None and n not in AFFIX_SETS}
    known |= {n: _from_source(context, n, *source, columns) for n, source in sources.items() if source[0] != "coarse"}
    derived = {} if COARSE_POS in sources else {COARSE_POS: "pos"}
    for name, fine in ({n: place for n, (kind, place) in sources.items() if kind == "coarse"} | derived).items():
        if fine not in known or fine == NGRAM:
            raise InputError(f"--tagset {name}=coarse:{fine}: there is no tag set {fine} to make coarser.")
        known[name] = coarsened(name, known[fine])
    for name in asked.keys() - known.keys() - {"default"}:
        hint = " It comes with a CoNLL-U corpus." if name in DEFAULT_COLUMNS else ""
        raise InputError(
            f"--tagset {name}: there is no such tag set here.{hint} Choose from {', '.join(known)}, "
            f"or give its source as {name}=SOURCE."
        )
    everything = "default" in asked or None not in asked.values()
    defaults = (
        [*BUILT_IN, *DEFAULT_COLUMNS, LABEL, *context.state.resolved.get("imported", {}).get("tagsets", [])]
        if everything
        else []
    )
    chosen = [tagset for name, tagset in known.items() if name in asked or name in defaults]
    chosen = _in_language(context, chosen, asked)
    # What the run already holds may serve without NLTK's data; that is decided once the occurrences are known.
    lacking_data(context, [t for t in chosen if t.name in asked and f"tags/{t.name}" not in context.previous.results])
    return chosen


def _in_language(context: Context, tagsets: list[TagSet], asked: dict[str, str | None]) -> list[TagSet]:
    """Without those that know only English. That is an error for one that this pass asks for by name."""
    language = context.settings.language
    english = [t.name for t in tagsets if t.needs or (t.name in AFFIX_SETS and asked.get(t.name) is None)]
    if language == ENGLISH or not english:
        return tagsets
    if "tagset" in context.given and (named := [name for name in english if name in asked]):
        raise InputError(
            f"--tagset {named[0]} is for English, and --language is {language}. Give it a source of your own."
        )
    context.note(f"Tag sets for English are left out, since --language is {language}: {', '.join(english)}.")
    return [tagset for tagset in tagsets if tagset.name not in english]


def lacking_data(context: Context, tagsets: list[TagSet]) -> list[str]:
    """The names of those whose NLTK data is missing. That is an error for one asked for by name."""
    if not any(tagset.needs for tagset in tagsets):
        return []
    from lc_ray.tags.nltk_tags import missing

    lacking = [tagset.name for tagset in tagsets if missing(tagset.needs)]
    if named := [name for name in lacking if name in _asked(context)]:
        raise InputError(f"--tagset {named[0]} needs NLTK's data, which is missing. Run `{SETUP_COMMAND}` first.")
    return lacking


def lexicon_of(tagset: TagSet) -> Lexicon:
    lexicon = read_lexicon(tagset.source, tagset.rule)
    return _unchanged(tagset, _lexicon_digest(lexicon), lexicon)


def tagger_of(context: Context, tagset: TagSet) -> "TaggerSpec":
    from lc_ray.tagger.loading import find_tagger

    tagger = find_tagger(tagset.source, context.settings.trust_remote_code)
    return _unchanged(tagset, tagger.content, tagger)


def labels_of(tagset: TagSet) -> str:
    return _unchanged(tagset, _labels_digest(tagset.source), tagset.source)


def _unchanged(tagset: TagSet, content: str, value: Any) -> Any:
    if content != tagset.content:
        raise InputError(
            f"{tagset.source} has changed since this run took the tag set {tagset.name} from it. "
            "Give the --tagset flags again to use it as it is now."
        )
    return value


def _asked(context: Context) -> dict[str, str | None]:
    """Each name given to --tagset, with its source if it has one."""
    asked: dict[str, str | None] = {}
    for entry in context.settings.tagset:
        name, equals, source = (part.strip() for part in entry.partition("="))
        if not _NAME.fullmatch(name) or (equals and not source):
            raise InputError(f"--tagset {entry:.200}: give NAME or NAME=SOURCE, with a short name such as sem.")
        if equals and (name in (NGRAM, "default") or asked.get(name) not in (None, source)):
            raise InputError(f"--tagset {entry:.200}: the name {name} is taken. Give this tag set another.")
        asked[name] = source or asked.get(name)
    return asked


def _kind_of(name: str, source: str, columns: set[str]) -> tuple[str, str]:
    """A source's kind and place. `kind:place` says it outright; "file" stands for any that must be looked at."""
    kind, colon, place = source.partition(":")
    if colon and kind in _KINDS:
        return kind, place
    if source in columns or source.isdigit() or source in DEFAULT_COLUMNS:
        return "column", source
    return ("nltk", "") if source == "nltk" else ("file", source)


def _from_source(context: Context, name: str, kind: str, place: str, columns: set[str]) -> TagSet:
    if kind == "nltk":
        return replace(BUILT_IN["pos"], name=name)
    if kind == "column":
        column = f"column{place}" if place.isdigit() else place
        if column not in columns:
            held = f"It has {', '.join(sorted(columns))}." if columns else "Those come with .conllu and .conll files."
            raise InputError(f"--tagset {name}={place}: the corpus has no such column. {held}")
        return from_column(name, column)
    # Unless it is named again, a source is what it was: a rerun elsewhere needs neither the file nor the model.
    kept = None if "tagset" in context.given else context.previous.resolved.get("sources", {}).get(name)
    tagset = TagSet(**kept | {"needs": ()}) if kept else _look_at(context, name, kind, place)
    context.state.resolved.setdefault("sources", {})[name] = asdict(tagset)
    return tagset


def _look_at(context: Context, name: str, kind: str, place: str) -> TagSet:
    fs, path = locate(place)
    url, shown = fs.unstrip_protocol(path) if "://" in place else path, path.rpartition("/")[2]
    if kind == "file":
        ending = "." + shown.lower().removesuffix(".gz").rpartition(".")[2]
        kind = _BY_ENDING.get(ending) or ("labels" if fs.isfile(path) or ending in (".txt", ".label") else "tagger")
    if kind == "labels":
        return TagSet(name, f"The labels in {shown}", kind, source=url, content=_labels_digest(place))
    if kind == "tagger":
        from lc_ray.tagger.loading import find_tagger

        try:
            tagger = find_tagger(place, context.settings.trust_remote_code)
        except InputError as error:
            cause = str(error).partition(" Give --model")[0]
            raise InputError(f"--tagset {name}={place} is no file, column or usable tagger. {cause}") from None
        source, shown = (url, shown) if fs.exists(path) else (place, place)
        return TagSet(name, f"Predicted by the tagger {shown}", kind, source=source, content=tagger.content)
    lexicon = read_lexicon(place, kind)
    categories = lexicon.categories
    text = f"{len(categories):,} categories from {shown}, such as {', '.join(categories[:3]):.100}"
    if lexicon.skipped:
        text += f"; {lexicon.skipped:,} conditional entries left out"
    context.reporter.say(f"Tag set {name}: {text}")
    return TagSet(name, text, kind, source=url, content=_lexicon_digest(lexicon))


def _lexicon_digest(lexicon: Lexicon) -> str:
    return digest(sorted((parts, sorted(categories)) for parts, categories in lexicon.entries.items()))


def _labels_digest(url: str) -> str:
    state = xxhash.xxh3_128()
    for _, labels in split_lines(url):
        state.update(" ".join(labels).encode() + b"\n")
    return state.hexdigest()

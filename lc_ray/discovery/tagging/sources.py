"""Tag sets that come from a lexicon, a label file or a tagger: identifying the source, and opening it again later."""

from typing import TYPE_CHECKING

import xxhash

from lc_ray.corpus.parallel import split_lines
from lc_ray.discovery.context import RunContext
from lc_ray.discovery.tagging.classifiers import is_text_classifier, other_predictions
from lc_ray.discovery.tagging.flags import TagSource
from lc_ray.errors import InputError, UnusableModelError
from lc_ray.run.records import digest
from lc_ray.tags.catalogue import AUTOENCODER, PREDICTION
from lc_ray.tags.lexicon import Lexicon, read_lexicon
from lc_ray.tags.tag_set import TagSet
from lc_ray.urls import locate

if TYPE_CHECKING:
    from lc_ray.discovery.tagging.from_autoencoder import FeatureTags
    from lc_ray.tagger.spec import TaggerSpec

_LEXICON_KINDS = {".dic": "dic", ".tsv": "table", ".csv": "table"}


def identify(context: RunContext, name: str, source: TagSource) -> TagSet:
    """Look at a source, and describe its tag set with a hash of what the source holds."""
    place = source.place
    if source.kind == AUTOENCODER:
        from lc_ray.discovery.tagging.from_autoencoder import identify_autoencoder

        return identify_autoencoder(name, place)
    file_system, path = locate(place)
    url = file_system.unstrip_protocol(path) if "://" in place else path
    file_name = path.rpartition("/")[2]
    kind = source.kind
    if kind == "file":
        ending = "." + file_name.lower().removesuffix(".gz").rpartition(".")[2]
        if ending in _LEXICON_KINDS:
            kind = _LEXICON_KINDS[ending]
        elif file_system.isfile(path) or ending in (".txt", ".label"):
            kind = "labels"
        else:
            kind = "tagger"

    if kind == PREDICTION or (kind == "tagger" and is_text_classifier(context, place)):
        return other_predictions(context, name, place)
    if kind == "labels":
        return TagSet(name, f"The labels in {file_name}", kind, source=url, content=_labels_digest(place))
    if kind == "tagger":
        content = _find_tagger(context, name, place).content
        if file_system.exists(path):
            return TagSet(name, f"Predicted by the tagger {file_name}", kind, source=url, content=content)
        return TagSet(name, f"Predicted by the tagger {place}", kind, source=place, content=content)
    lexicon = read_lexicon(place, kind)
    description = _describe_lexicon(lexicon, file_name)
    context.reporter.say(f"Tag set {name}: {description}")
    return TagSet(name, description, kind, source=url, content=_lexicon_digest(lexicon))


def lexicon_of(tagset: TagSet) -> Lexicon:
    """Read a tag set's lexicon. Raises InputError if it has changed since it was identified."""
    lexicon = read_lexicon(tagset.source, tagset.rule)
    _check_unchanged(tagset, _lexicon_digest(lexicon))
    return lexicon


def tagger_of(context: RunContext, tagset: TagSet) -> "TaggerSpec":
    """Find a tag set's tagger. Raises InputError if it has changed since it was identified."""
    from lc_ray.tagger.loading import find_tagger

    tagger = find_tagger(tagset.source, context.settings.trust_remote_code)
    _check_unchanged(tagset, tagger.content)
    return tagger


def features_of(context: RunContext, tagset: TagSet) -> "FeatureTags":
    """Read a tag set's sparse autoencoder. Raises InputError if it has changed, or doesn't fit the run's model."""
    from lc_ray.discovery.tagging.from_autoencoder import FeatureTags
    from lc_ray.encode.autoencoder_hooks import check_fits

    tags = FeatureTags.read(tagset.name, tagset.source)
    _check_unchanged(tagset, tags.content)
    model = context.state.resolved.model
    assert model
    check_fits(tags.autoencoder, model, context.state.resolved.reading, f"The autoencoder of --tagset {tagset.name}")
    return tags


def label_file_of(tagset: TagSet) -> str:
    """Return the URL of a tag set's label file. Raises InputError if it has changed since it was identified."""
    _check_unchanged(tagset, _labels_digest(tagset.source))
    return tagset.source


def _check_unchanged(tagset: TagSet, content: str) -> None:
    if content != tagset.content:
        raise InputError(
            f"{tagset.source} has changed since this run took the tag set {tagset.name} from it. "
            "Give the --tagset flags again to use it as it is now."
        )


def _find_tagger(context: RunContext, name: str, place: str) -> "TaggerSpec":
    from lc_ray.tagger.loading import find_tagger

    try:
        return find_tagger(place, context.settings.trust_remote_code)
    except InputError as error:
        cause = error.cause if isinstance(error, UnusableModelError) else str(error)
        raise InputError(f"--tagset {name}={place} is no file, column or usable tagger. {cause}") from None


def _describe_lexicon(lexicon: Lexicon, file_name: str) -> str:
    categories = lexicon.categories
    description = f"{len(categories):,} categories from {file_name}, such as {', '.join(categories[:3]):.100}"
    if lexicon.skipped:
        description += f"; {lexicon.skipped:,} conditional entries left out"
    return description


def _lexicon_digest(lexicon: Lexicon) -> str:
    entries = [(pattern, sorted(categories)) for pattern, categories in lexicon.entries.items()]
    return digest(sorted(entries))


def _labels_digest(url: str) -> str:
    state = xxhash.xxh3_128()
    for _, labels in split_lines(url):
        state.update(" ".join(labels).encode() + b"\n")
    return state.hexdigest()

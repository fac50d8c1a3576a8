"""Recognising stored figures that are now known to be wrong. They still open, and a rerun makes them again."""

from contextlib import suppress
from typing import Any

from lc_ray.corpus.letter_case import has_dotless_i
from lc_ray.encode.places import Site
from lc_ray.encode.reading import OWN_TEMPLATE
from lc_ray.errors import InputError
from lc_ray.run import catalogue
from lc_ray.run.catalogue import CLASSIFIER
from lc_ray.run.classifiers import classifiers, trained_with
from lc_ray.run.records import Result
from lc_ray.run.resolved import parse_record
from lc_ray.run.stored import Stored
from lc_ray.tags.catalogue import AFFIX_SETS, AUTOENCODER, LEXICONS, PREDICTION
from lc_ray.tags.sentence_label import respellings

_WITH_CHANCE = ("alignment", "sharing")
# What is wrong in the files that version 0.1 wrote, by the kind of folder.
_WRONG_IN_0_1 = {
    "ablation": "its tests took a repeated sentence for new evidence, and it read half of any pair",
    "autoencoder": "its matches by chance are too few, and the autoencoder may have been given the wrong vectors",
    "comparison": "its chance levels are too low, and its totals may count different tag sets for each run",
    "explanation": "the model may have been given other spaces or half of a pair, and its answers be misjudged",
    "pov": "its report credits parts of speech with what is position, and a repeated sentence counted each time",
}


def has_wrong_chance(result: Result) -> bool:
    """Tell whether the chance levels of an alignment, or of shared languages, are from shuffles that split words."""
    return result.version < 2


def outdated_feature_tags(stored: Stored) -> list[str]:
    """Name a run's tag sets of an autoencoder that are from before its own library read it."""
    sources = stored.state.resolved.sources
    return [name for name in sources if sources[name].rule == AUTOENCODER and _is_first_version(stored, f"tags/{name}")]


def _split_by_case(stored: Stored) -> list[str]:
    """Name a run's tag sets of a sentences' column in which spellings of one label were taken for different tags."""
    resolved = stored.state.resolved
    names = []
    for name in resolved.sentence_tagsets:
        # The names of files and the classes of a model are exact, so their case matters.
        is_column = (resolved.tagsets or {}).get(name, "").endswith(" column")
        if is_column and _is_first_version(stored, f"tags/{name}"):
            # A damaged table is reported as such.
            with suppress(InputError):
                combinations = stored.table(f"tags/{name}", "combinations")["tags"].to_pylist()
                if respellings({tag: 1 for joined in combinations for tag in joined.split("\t")}):
                    names.append(name)
    return names


def outdated_notes(stored: Stored) -> list[str]:
    """Say which of a run's results are outdated, if any, and which command makes them again."""
    run = stored.folder.url
    first_versions = {name for name in stored.state.results if _is_first_version(stored, name)}
    predictions = {
        f"tags/{name}" for name, tagset in stored.state.resolved.sources.items() if tagset.rule == PREDICTION
    }
    is_from_files = not stored.state.resolved.imported and any(
        name.startswith("corpus/") and catalogue.CORPUS.facts(stored[name]).source != "<list>"
        for name in first_versions
    )
    notes = []
    site = stored.state.resolved.reading.site
    if site and site.is_unchecked:
        notes.append(
            f"The --site of {run} is outdated: {_doubt_about(site)}. `lc-ray run -o {run}` checks it, and makes the "
            "vectors and concepts again only if it was wrong."
        )
    if is_from_files:
        notes.append(
            f"The reading of the corpus of {run} is outdated: it may have merged rows of TSV, or taken pieces or tags "
            f"for words. `lc-ray run CORPUS -o {run}` reads it again, and redoes only what then differs."
        )
    if stored.reading.chat_template == OWN_TEMPLATE:
        notes.append(
            f"The reading of the conversations of {run} is outdated: the chat template got only roles and contents, "
            f"and no tools, calls or reasoning. `lc-ray run CORPUS -o {run}` reads them again."
        )
    if _has_wrong_capitals(stored):
        notes.append(
            f"The phrases and the tags from word lists in {run} are outdated: they took I for the capital of i, which "
            f"it isn't in Turkish or Azeri. `lc-ray run -o {run}` makes them again."
        )
    if first_versions & predictions:
        notes.append(
            f"The predictions among the tags of {run} are outdated: the model may have been given other spaces than "
            f"the text has, or half of a pair. `lc-ray run -o {run}` makes them again, and keeps concepts and labels."
        )
    for name in outdated_feature_tags(stored):
        notes.append(
            f"The tag set {name} of {run} is outdated: its autoencoder may have been given vectors without the "
            f"scaling, centring or opening piece of its training. `lc-ray run -o {run}` makes it again."
        )
    for name in _split_by_case(stored):
        notes.append(
            f"The tag set {name} of {run} is outdated: labels that differ only in letter case are different tags. "
            f"`lc-ray run -o {run}` makes them one, and keeps concepts and labels."
        )
    if any(name.split("/")[0] in _WITH_CHANCE for name in first_versions):
        notes.append(
            f"The chance levels of {run} are outdated. They are too low, so they are not shown, and those in its "
            f"report.html should not be quoted. `lc-ray run -o {run}` makes them again, and keeps concepts and labels."
        )
    with_vectors = [int(layer) for layer in stored.state.under("vectors") if stored.find(f"vectors/{layer}")]
    for layer, classifier in classifiers(stored, with_vectors).items() if with_vectors else ():
        if trained_with(stored, layer).get("precision") and not CLASSIFIER.facts(classifier).threshold_from:
            notes.append(
                f"The threshold of layer {layer}'s classifier is outdated: it may fall short of its --precision. "
                f"`lc-ray bcn train {run} --layer {layer}` chooses it again, without a new fit."
            )
    return notes


def _has_wrong_capitals(stored: Stored) -> bool:
    """Tell whether version 0.1 matched a list of phrases, words or affixes against Turkish or Azeri text."""
    sentences = stored.find("sentences")
    if sentences is None or not stored.state.versions.get("lc-ray", "0.1.0").startswith("0.1."):
        return False
    if not has_dotless_i(catalogue.SENTENCES.facts(sentences).languages or [stored.reading.language]):
        return False
    resolved = stored.state.resolved
    has_lexicon = any(tagset.rule in LEXICONS for tagset in resolved.sources.values())
    return has_lexicon or bool(stored.settings.phrases) or not set(resolved.tagsets or ()).isdisjoint(AFFIX_SETS)


def _doubt_about(site: Site) -> str:
    return (
        f"it read the module `{site.module}`, which is not what the block adds to the stream in Gemma 2 and 3, "
        "OLMo 2, MPT, Granite, BLOOM and others"
    )


def _is_first_version(stored: Stored, name: str) -> bool:
    """Tell whether a result is of a stage that has been corrected, and from before that."""
    result = stored.find(name) if name.split("/")[0] in ("corpus", "tags", *_WITH_CHANCE) else None
    return result is not None and result.version == 1


def outdated_files(record: dict[str, Any]) -> list[str]:
    """Say what is outdated in a folder that isn't a run, if anything. `record` is its manifest."""
    if record["kind"] == "bcn" and record["current"]:
        stored_site = record["current"]["resolved"]["layers"][-1]["spec"]["reading"].get("site")
        site = parse_record(Site, stored_site) if stored_site else None
        if site and site.is_unchecked:
            return [f"The --site of this BCN's run was outdated: {_doubt_about(site)}. If so, make both again."]
    wrong = _WRONG_IN_0_1.get(record["kind"])
    if not wrong or not record["current"]:
        return []
    version = record["current"].get("versions", {}).get("lc-ray", "0.1.0")
    if not version.startswith("0.1."):
        return []
    return [f"This folder is outdated: {wrong}. The command that made it makes it again."]

"""The methods paragraph that a report offers for a paper, filled in from what the run did."""

import posixpath
from typing import Any

from lc_ray.align.shuffles import DOCUMENTS, SENTENCES, WORDS
from lc_ray.corpus.units import PHRASE, SENTENCE
from lc_ray.corpus.words import ICU, UNICODE
from lc_ray.encode.spec import IMPORTED, OF_SENTENCE
from lc_ray.run import catalogue
from lc_ray.run.catalogue import ALIGNMENT, CONCEPTS
from lc_ray.run.outdated import has_wrong_chance
from lc_ray.run.settings import RunSettings
from lc_ray.run.status import counts
from lc_ray.run.stored import Stored
from lc_ray.web import citations
from lc_ray.web.citations import in_prose, layers_in_prose

_POOLINGS = {
    "mean": "the mean over its pieces",
    "first": "that of its first piece",
    "last": "that of its last piece",
    "modules": "what the model's Sentence Transformers modules make of the layer",
}
_NORMALISING = {
    "auto": "",
    "none": "",
    "standardize": "standardised each dimension and ",
    "l2": "scaled the vectors to unit length and ",
}
_METHODS = {"ward": "exact Ward linkage", "single": "single linkage", "kmeans": "k-means"}


def methods(stored: Stored) -> dict[str, Any]:
    """Write the paragraph as `text`, with its `references` and a line of `advice`."""
    versions = stored.state.versions
    sentences = [
        f"We found latent concepts by the method of Dalvi et al. (2022), with {citations.named_software(versions)}.",
        _about_corpus(stored),
        _about_selection(stored),
        _about_vectors(stored),
        _about_clustering(stored),
        _about_alignment(stored),
        f"The random seed was {stored.settings.seed}.",
    ]
    return {
        "text": " ".join(sentence for sentence in sentences if sentence),
        "references": [citations.DALVI, citations.cite_software(versions)],
        "advice": citations.ADVICE,
    }


def _about_corpus(stored: Stored) -> str:
    settings = stored.settings
    totals = counts(stored)
    size = f"{totals['sentences']:,} sentences ({totals['words']:,} words)"
    in_corpus = sum(
        part.file.rows for number in stored.state.under("corpus") for part in stored[f"corpus/{number}"].parts
    )
    if settings.sample and totals["sentences"] < in_corpus:
        size += f", drawn at random from {in_corpus:,}"
    raw = catalogue.SENTENCES.facts(stored["sentences"]).raw
    if raw == 0 or stored.reading.pretokenized or stored.state.resolved.imported:
        return f"The corpus had {size}, and was already split into words."
    if raw is None:
        which = "Any text that did not come as words was"
    elif raw < totals["sentences"]:
        which = f"The {raw:,} sentences that came as raw text were"
    else:
        which = "Raw text was"
    additions = {
        UNICODE: ", extended to Unicode's letters, marks, emoji and apostrophes, and with ICU's dictionaries for any "
        "script that has no spaces",
        ICU: ", or with ICU's dictionaries",
    }
    addition = additions.get(stored.reading.word_splitter, "")
    return f"The corpus had {size}. {which} split into words with the Moses tokeniser{addition}."


def _about_selection(stored: Stored) -> str:
    settings = stored.settings
    totals = counts(stored)
    if stored.unit == SENTENCE:
        return f"We studied {totals['occurrences']:,} whole sentences."
    units = "words and phrases" if stored.unit == PHRASE else "words"
    outcome = f"{totals['occurrences']:,} occurrences of {totals['word_types']:,} different {units}"
    if stored.state.resolved.imported:
        return f"We imported {outcome}."
    if settings.keep_all:
        rules = ["kept every occurrence"]
    else:
        rules = [f"kept the {units} seen at least {_times(settings.min_count)}"]
        if settings.drop_above:
            rules[0] += f" and at most {_times(settings.drop_above)}"
        if settings.drop_closed_class:
            rules.append("left out closed-class words")
        if settings.words:
            rules.append("added a list of words whatever their counts")
        if settings.max_occurrences and not _cap_is_idle(settings):
            rules.append(f"drew at most {settings.max_occurrences:,} occurrences of each at random")
    if stored.reading.drops_first_word:
        rules.append("left out each sentence's first word")
    return f"We {in_prose(list(rules))}, which gave {outcome}."


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count:,} times"


def _cap_is_idle(settings: RunSettings) -> bool:
    """Tell whether no word that is kept can have more occurrences than the cap."""
    if settings.words or not settings.drop_above or not settings.max_occurrences:
        return False
    return settings.drop_above <= settings.max_occurrences


def _about_vectors(stored: Stored) -> str:
    model = stored.model
    layers = layers_in_prose(stored.layers)
    if model.origin == IMPORTED:
        return f"What we studied at {layers} was imported from another tool."
    name = model.name if model.origin == "hub" else posixpath.basename(model.name)
    place = f"{stored.reading.site.description} in {layers}" if stored.reading.site else layers
    embeddings = ", where layer 0 is the embeddings" if 0 in stored.layers else ""
    unit = "A sentence's" if stored.unit == SENTENCE else "An occurrence's"
    text = (
        f"We took vectors from {name} (revision {model.revision[:12]}), run in {stored.state.resolved.dtype}, at "
        f"{place}{embeddings}. {unit} vector was {_POOLINGS[stored.reading.pooling.removeprefix(OF_SENTENCE)]}."
    )
    if stored.reading.as_written:
        text += " The model read each text as it was written."
    if stored.reading.embedder and stored.reading.embedder.prompt:
        text += f" Its own prompt, {stored.reading.embedder.prompt!r}, came before each."
    return text


def _about_clustering(stored: Stored) -> str:
    settings = stored.settings
    sizes = sorted({CONCEPTS.facts(stored[f"concepts/{layer}"]).k for layer in stored.layers})
    k = f"{sizes[0]:,}" if len(sizes) == 1 else f"{sizes[0]:,} to {sizes[-1]:,}"
    if any(f"clusters/{layer}" not in stored.state.results for layer in stored.layers):
        return f"We imported a clustering into {k} concepts."
    where = "" if len(stored.layers) == 1 else " in each layer"
    method = "approximate Ward linkage" if settings.approximate else _METHODS[settings.method]
    vectors = "them" if settings.normalize == "l2" else "the vectors"
    text = (
        f"We {_NORMALISING[settings.normalize]}clustered {vectors}{where} into {k} concepts, by "
        f"{method} on Euclidean distances."
    )
    audits = [stored[f"clusters/{layer}"].info.get("audit") for layer in stored.layers]
    if audits[0]:
        cheapest = min(audit["cheapest"] for audit in audits if audit)
        text += (
            f" The tree was made from exact trees within cells of up to about {audits[0]['cell_size']:,.0f} points. "
            f"Of a sample of its merges, {'at least ' if where else ''}{cheapest:.0%} were the cheapest available."
        )
    standardised = stored.state.resolved.standardised
    if standardised:
        text += (
            f" At {layers_in_prose(standardised)}, where a few dimensions held most of the variance, we first "
            "standardised each dimension."
        )
    if settings.stability:
        text += f" We scored each concept's stability by clustering a subsample again, {_times(settings.stability)}."
    return text


def _about_alignment(stored: Stored) -> str:
    settings = stored.settings
    if not stored.tagsets:
        return ""
    follows_conceptx = settings.rules == "conceptx"
    share = f"{'more than' if follows_conceptx else 'at least'} {settings.threshold * 100:g}%"
    varied = f" and it had at least {settings.min_types:,} word types" if settings.min_types > 1 else ""
    text = (
        f"A concept counted as aligned with a tag if {share} of its occurrences carried that tag{varied}. "
        f"The tag sets were {in_prose(list(stored.tagsets))}.{_about_chance(stored)}"
    )
    if follows_conceptx:
        text += " Lexicons and casing were counted by the rules of the authors' ConceptX code."
    return text


def _about_chance(stored: Stored) -> str:
    results = [stored[f"alignment/{layer}/{name}"] for layer in stored.layers for name in stored.tagsets]
    if any(map(has_wrong_chance, results)):
        return ""
    units = {ALIGNMENT.facts(result).shuffled_by for result in results}
    if stored.unit == SENTENCE:
        units = {SENTENCES if unit == WORDS else unit for unit in units}
    moved = " or ".join(unit for unit in (WORDS, SENTENCES, DOCUMENTS) if unit in units)
    shuffles = ALIGNMENT.facts(results[0]).shuffles
    return (
        f" Chance levels and p-values came from {shuffles:,} shuffles, in which whole {moved} of "
        "similar size swapped their tags."
    )

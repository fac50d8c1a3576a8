"""Gathering what RUN/report.html shows, as JSON values for the page."""

import posixpath
from typing import Any

from lc_ray.corpus.units import PHRASE, SENTENCE
from lc_ray.discovery.methods import methods
from lc_ray.discovery.report_concepts import ConceptGatherer
from lc_ray.discovery.report_size import LARGEST, details, left_out
from lc_ray.encode.spec import IMPORTED
from lc_ray.run.figures import layer_figures
from lc_ray.run.outdated import outdated_notes
from lc_ray.run.status import counts
from lc_ray.run.stored import Stored
from lc_ray.web.page import render


def report_page(stored: Stored) -> bytes:
    """Make a run's report, as one page of HTML."""
    return _largest_that_fits(stored, LARGEST)[1]


def report_data(stored: Stored, largest: int = LARGEST) -> dict[str, Any]:
    """Gather the overview, the concepts and their sentences, in as much detail as fits a page of `largest` bytes."""
    return _largest_that_fits(stored, largest)[0]


def _largest_that_fits(stored: Stored, largest: int) -> tuple[dict[str, Any], bytes]:
    """Try less and less detail until the page fits, and return its data and its bytes."""
    about = overview(stored)
    types = [stored.table(f"concepts/{layer}", "about", ["types"])["types"].to_numpy() for layer in stored.layers]
    ladder = details(types, largest)
    gatherer = ConceptGatherer(stored, ladder[0])
    for detail in ladder:
        concepts, sentences = gatherer.trimmed(detail)
        layers = [row | {"concepts": concepts[row["layer"]]} for row in about["layers"]]
        data = about | {"layers": layers, "sentences": sentences, "leftOut": left_out(layers, detail, largest)}
        page = render(data).encode()
        if len(page) <= largest:
            break
    return data, page


def overview(stored: Stored) -> dict[str, Any]:
    """Gather what the report says of the run as a whole: all but the concepts and their sentences."""
    state = stored.state
    sources = [stored[f"corpus/{number}"].info["source"] for number in state.under("corpus")]
    return {
        "title": posixpath.basename(stored.folder.root),
        "model": state.settings["model"],
        "corpus": [posixpath.basename(source) for source in sources],
        "threshold": state.settings["threshold"],
        "facts": _facts(stored),
        "methods": methods(stored),
        "counts": counts(stored),
        "notes": state.notes + outdated_notes(stored),
        "tagsets": [{"name": name, "description": text} for name, text in stored.tagsets.items()],
        "layers": [layer_figures(stored, layer) for layer in stored.layers],
    }


def _facts(stored: Stored) -> list[list[str]]:
    """List how the run was made, as [name, value]."""
    settings = stored.state.settings
    resolved = stored.state.resolved
    method = "exact Ward" if settings["method"] == "ward" else f"{settings['method']} ({resolved.backend})"
    facts = {
        "Model revision": stored.model.revision[:12],
        "Words": _selection_in_words(settings),
        "Phrases": posixpath.basename(settings["phrases"] or "collocations") if stored.unit == PHRASE else None,
        "The model reads": "the text as it was written" if stored.reading.as_written else None,
        "Site": stored.reading.site.name if stored.reading.site else None,
        "Pooling": stored.reading.pooling.replace("_", ": "),
        "Precision": f"{resolved.dtype}, stored as {settings['store_dtype']}",
        "Normalisation": settings["normalize"],
        "Clustering": method,
        "Stability": f"{settings['stability']} subsamples" if settings["stability"] else None,
        "Fewest word types to align": str(settings["min_types"]) if settings["min_types"] > 1 else None,
        "Seed": str(settings["seed"]),
    }
    if resolved.imported:
        facts["Words"] = "as imported"
        if not resolved.imported.own_clusters:
            facts["Clustering"] = f"as imported, or else {method}"
    if stored.model.origin == IMPORTED:
        # Without the model, nothing is known of these.
        facts |= dict.fromkeys(("Model revision", "Pooling", "Precision"))
    return [[name, value] for name, value in facts.items() if value]


def _selection_in_words(settings: dict[str, Any]) -> str:
    if settings.get("unit") == SENTENCE:
        return "whole sentences"
    but_first = ", but no sentence's first word" if settings.get("drop_first_word") else ""
    if settings["keep_all"]:
        return f"every occurrence{but_first}"
    limits = [f"seen at least {settings['min_count']} times"]
    if settings["drop_above"]:
        limits.append(f"at most {settings['drop_above']}")
    if settings["drop_closed_class"]:
        limits.append("no function words")
    if settings["words"]:
        limits.append("and a list of words")
    if settings["max_occurrences"]:
        limits.append(f"up to {settings['max_occurrences']} occurrences each")
    return ", ".join(limits) + but_first

"""The methods paragraph that a study's report offers for a paper, filled in from what the study did."""

import posixpath

from lc_ray.point_of_view.features import STARTS
from lc_ray.point_of_view.findings import SEES
from lc_ray.point_of_view.study import StudyResolved, settings_of
from lc_ray.run.catalogue import INSTANCES, STRUCTURE
from lc_ray.run.stored import StoredPass
from lc_ray.web.citations import in_prose, layers_in_prose, named_software

_BUDGETS = {
    "quick": "The probes were small and stopped early, unlike the paper's.",
    "full": "The probes had the sizes and training steps of the paper's Table 3.",
}


def methods_paragraph(stored: StoredPass[StudyResolved]) -> str:
    """Describe a finished study in a paragraph."""
    sentences = [
        f"We followed Schuster and Hegelich (2022), with {named_software(stored.state.versions)}.",
        _about_vectors(stored),
        _about_structure(stored),
        _about_probes(stored),
        f"The random seed was {settings_of(stored).seed}.",
    ]
    return " ".join(sentence for sentence in sentences if sentence)


def _about_vectors(stored: StoredPass[StudyResolved]) -> str:
    settings = settings_of(stored)
    resolved = stored.state.resolved
    assert resolved.model is not None
    by_mask = INSTANCES.facts(stored["instances"]).by_mask
    instances = in_prose([f"{count:,} instances of {mask}" for mask, count in by_mask.items()])
    cleaned = ", in tweets that were cleaned as in the paper" if settings.clean else ""
    name = resolved.model.name if resolved.model.origin == "hub" else posixpath.basename(resolved.model.name)
    masking = "left each target visible" if settings.unmasked else "replaced each target by one mask token"
    return (
        f"We studied {instances}{cleaned}. We {masking}, and took its vector from {name} (revision "
        f"{resolved.model.revision[:12]}), run in {resolved.dtype}, at {layers_in_prose(stored.layers)}."
        f"{' The model read each text as it was written.' if resolved.reading.as_written else ''}"
    )


def _about_structure(stored: StoredPass[StudyResolved]) -> str:
    sampled = STRUCTURE.facts(stored[f"structure/{stored.layers[0]}"]).sampled
    most_k = settings_of(stored).max_k
    at_the_end = [layer for layer in stored.layers if STRUCTURE.facts(stored[f"structure/{layer}"]).best_k == most_k]
    limit = f" At {layers_in_prose(at_the_end)} that was the largest k that we tried." if at_the_end else ""
    sample = f" on a random {sampled:,} instances" if sampled else ""
    return (
        f"We found the first two principal components, and clustered the vectors by k-means with {STARTS} starts. "
        f"The best k, from 2 to {most_k}, was that with the highest mean silhouette{sample}.{limit}"
    )


def _about_probes(stored: StoredPass[StudyResolved]) -> str:
    settings = settings_of(stored)
    probes = dict.fromkeys(name.split("/")[1] for name in stored.state.under("probes"))
    if not probes:
        return ""
    inputs = "; ".join(SEES.get(probe, probe) for probe in probes)
    budget = _BUDGETS[settings.budget]
    if settings.search:
        budget = f"Their sizes and learning rates came from searches of {settings.trials} trials with Optuna."
    credit = " The parts of speech were credited only with what they added to the position."
    return (
        "Probes then predicted the clusters at k = 2 and k = 5, and the two components, from one of these inputs "
        f"each: {inputs}. {budget} The sentences were split 70/15/15 for training, choosing a checkpoint and testing. "
        "We report macro-F1 for clusters and R² for components, beside a control with shuffled answers."
        f"{credit if {'pos', 'position'} <= probes.keys() else ''}"
    )

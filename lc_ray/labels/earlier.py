"""Finding the answers that are about concepts which a run no longer has, as after a change of K."""

from collections import Counter

from lc_ray.labels.answers import Answer
from lc_ray.run.catalogue import CONCEPTS
from lc_ray.run.clusterings import clusterings
from lc_ray.run.stored import Stored


def earlier_answers(stored: Stored, answers: list[Answer], layer: int) -> list[str]:
    """Write a note for each earlier clustering of a layer that has answers, saying how to get them back."""
    present = stored[f"concepts/{layer}"]
    counts = Counter(answer.clustering for answer in answers if answer.layer == layer)
    del counts[present.digest]
    if not counts:
        return []
    k_of = {clustering.id: clustering.k for clustering in clusterings(stored, layer)}
    run = stored.folder.url
    notes = []
    for clustering, count in counts.most_common():
        k = k_of.get(clustering)
        if k in (None, 0, CONCEPTS.facts(present).k):
            return_to = "The settings that the run had then bring them back"
        else:
            return_to = f"`lc-ray run -o {run} -k {k}` brings them back, if no other setting has changed"
        notes.append(
            f"{count:,} answer(s) are about layer {layer}'s earlier concepts (K={k or '?'}, {clustering}), and don't "
            f"apply to the present ones. {return_to}, and `lc-ray labels export {run}` lists them."
        )
    return notes

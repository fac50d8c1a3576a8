"""Stage `variance`: which layers `--normalize auto` standardises.

Standardising rescues a layer whose variance lies mostly in a few dimensions, and costs the others some of their
concepts. docs/decoders.md has the measurements.
"""

import operator
from functools import partial, reduce

import numpy as np

from lc_ray.cluster.normalize import MOST_VARIANCE, Moments
from lc_ray.discovery.context import RunContext
from lc_ray.run.catalogue import VARIANCE
from lc_ray.run.facts import ClusterFacts
from lc_ray.run.records import Part, Result
from lc_ray.store.folder import Folder
from lc_ray.web.citations import layers_in_prose

# The variance is measured on about so many of a layer's vectors, evenly spaced.
_MEASURED_ROWS = 50_000


def settle_normalising(context: RunContext, vectors: dict[int, Result]) -> None:
    """Record which of these layers are standardised, if the run leaves that to us, and tell the user."""
    resolved = context.state.resolved
    # Imported vectors are clustered as their own tool would cluster them.
    if context.settings.normalize != "auto" or resolved.imported:
        return
    measured = {layer: _concentration(context, result) for layer, result in vectors.items()}
    resolved.standardised = [layer for layer, facts in measured.items() if facts.in_dimensions > MOST_VARIANCE]
    if resolved.standardised:
        shares = ", ".join(f"{measured[layer].in_dimensions:.0%}" for layer in resolved.standardised)
        context.note(
            f"At {layers_in_prose(resolved.standardised)}, {measured[resolved.standardised[0]].dimensions} "
            f"dimension(s) hold most of the variance ({shares}), so each dimension is standardised before clustering. "
            "--normalize none leaves them as they are."
        )


def _concentration(context: RunContext, vectors: Result) -> ClusterFacts:
    """Measure where a layer's variance lies, unless an earlier pass has."""
    slot = VARIANCE.slot(context.folder, None, vectors=vectors.digest)
    result = slot.finished()
    if result is None:
        step = max(1, vectors.parts[-1].stop // _MEASURED_ROWS)
        moments = context.engine.map(partial(_moments_of_part, context.folder, step), vectors.parts)
        result = slot.publish(info=reduce(operator.add, moments).concentration())
    return VARIANCE.facts(result)


def _moments_of_part(folder: Folder, step: int, part: Part) -> Moments:
    """Add up those of a part's vectors whose rows in the whole layer are multiples of `step`."""
    x = folder.get_vectors(part.file)[-part.start % step :: step]
    return Moments.of(x, np.zeros(len(x), bool))

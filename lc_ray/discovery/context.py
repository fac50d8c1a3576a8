"""The type of the context that the stages of `lc-ray run` share."""

from lc_ray.run.context import Context
from lc_ray.run.resolved import RunResolved
from lc_ray.run.settings import RunSettings

RunContext = Context[RunSettings, RunResolved]

"""The type of the context that the stages of `lc-ray pov` share."""

from lc_ray.point_of_view.settings import PovSettings
from lc_ray.point_of_view.study import StudyResolved
from lc_ray.run.context import Context

StudyContext = Context[PovSettings, StudyResolved]

"""The settings that the questions to a BCN have in common."""

from typing import Annotated

import typer

from lc_ray.bcn.settings import ExportSettings
from lc_ray.settings import borrowed
from lc_ray.settings.effects import NO_RESULT, WRITTEN_ANEW
from lc_ray.settings.fields import Base, Count, EngineName, Layer, PathText, setting

BcnArgument = Annotated[str | None, typer.Argument(metavar="BCN", help="The folder that `bcn build` made.")]


class QuestionSettings(Base):
    """Which layer and labels a question is about, and where the work is done."""

    layer: Layer = setting(None, "N", "In a BCN of several layers, the one to ask.", affects=WRITTEN_ANEW)
    run: PathText | None = borrowed("run", ExportSettings)
    suggestions: bool = borrowed("suggestions", ExportSettings)
    engine: EngineName = borrowed("engine", ExportSettings)
    address: str | None = borrowed("address")
    workers: Count | None = setting(None, "N", "In process, how many cores read. Ray uses all.", affects=NO_RESULT)

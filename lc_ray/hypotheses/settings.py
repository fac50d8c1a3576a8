"""The settings of `lc-ray find`."""

from typing import Annotated

from pydantic import Field

from lc_ray.run.settings import RunSettings
from lc_ray.settings import borrowed
from lc_ray.settings.effects import NO_RESULT, WRITTEN_ANEW
from lc_ray.settings.fields import Base, Count, Layers, PathText, setting


class FindSettings(Base):
    """The settings of `lc-ray find`. Nothing is kept from one pass to the next."""

    layers: Layers = setting(None, "all|0,6,12", "The layers to search.", affects=WRITTEN_ANEW)
    ignore_case: bool = setting(False, None, "Count Mark and mark as one word.", affects=WRITTEN_ANEW)
    top: Count = setting(
        20, "N", "How many near misses of each kind are kept for a list and layer.", affects=WRITTEN_ANEW
    )
    shuffles: Annotated[int, Field(ge=19, le=9999)] | None = borrowed("shuffles", RunSettings, WRITTEN_ANEW)
    seed: int = borrowed("seed", affects=WRITTEN_ANEW)
    model: PathText | None = setting(
        None, "DIR", "For --examples, where the run's model is now, if it has moved.", affects=NO_RESULT
    )
    device: str = borrowed("device")
    trust_remote_code: bool = borrowed("trust_remote_code")

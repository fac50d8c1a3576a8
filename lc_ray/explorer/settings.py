"""The settings of `lc-ray serve`."""

from typing import Annotated

from pydantic import Field

from lc_ray.settings import borrowed
from lc_ray.settings.fields import Base, Count, Many, PathText, Whole, setting


class ServeSettings(Base):
    """The settings of `lc-ray serve`."""

    bcn: PathText | None = setting(None, "DIR", "A BCN to search and compare, beside the run.")
    port: Annotated[Whole, Field(le=65535)] = setting(8350, "N", "0 takes any free port.")
    host: str = setting("127.0.0.1", "ADDRESS", "Where to listen. Anything but loopback needs LC_RAY_TOKEN set.")
    allow_host: Many = setting([], "NAME", "A name by which people reach this machine. Repeat the flag.")
    sample: Count = setting(300, "N", "The concepts of a layer that annotators are asked about.")
    seed: int = borrowed("seed")
    model: PathText | None = setting(None, "DIR", "Where the run's model is now, if it has moved.")
    trust_remote_code: bool = borrowed("trust_remote_code")
    device: str = borrowed("device")

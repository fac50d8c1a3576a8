"""The settings of `lc-ray doctor`."""

from lc_ray.settings import borrowed
from lc_ray.settings.effects import NO_RESULT
from lc_ray.settings.fields import Base, Count, setting


class DoctorSettings(Base):
    """The settings of `lc-ray doctor`."""

    address: str | None = borrowed("address")
    workers: Count | None = setting(
        None, "N", "Try so many workers together, and wait for them. By default, all that are up.", affects=NO_RESULT
    )
    device: str = borrowed("device")

"""The settings of `lc-ray doctor`."""

from lc_ray.settings import borrowed
from lc_ray.settings.fields import Base


class DoctorSettings(Base):
    """The settings of `lc-ray doctor`."""

    address: str | None = borrowed("address")

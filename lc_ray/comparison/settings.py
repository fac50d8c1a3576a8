"""The settings of `lc-ray compare`."""

from lc_ray.settings import borrowed
from lc_ray.settings.effects import WRITTEN_ANEW, Indirect
from lc_ray.settings.fields import Base, Count, setting


class CompareSettings(Base):
    """The settings of `lc-ray compare`. Only the scores from resampling are kept from one pass to the next."""

    overlap: float = setting(
        0.5, "JACCARD", "Concepts of two models that overlap this much are shared.", affects=WRITTEN_ANEW, gt=0, le=1
    )
    stable: float = setting(
        0.75, "SCORE", "A concept needs this stability to be called particular.", affects=WRITTEN_ANEW, ge=0, le=1
    )
    stability: Count = setting(
        5, "N", "Subsamples, for a run that has no stability scores of its own.", affects=Indirect("stability")
    )
    seed: int = borrowed("seed", affects=Indirect("stability"))
    device: str = borrowed("device")

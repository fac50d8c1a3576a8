"""The settings of `lc-ray compare` and `lc-ray sae`."""

from lc_ray.settings import borrowed
from lc_ray.settings.effects import NO_RESULT, WRITTEN_ANEW, Indirect
from lc_ray.settings.fields import Base, Count, PathText, Whole, setting
from lc_ray.settings.shared import OnEngine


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


class AutoencoderSettings(OnEngine):
    """The settings of `lc-ray sae`. Nothing is kept from one pass to the next."""

    layer: Whole | None = setting(None, "N", "The layer, if the checkpoint doesn't name it.", affects=WRITTEN_ANEW)
    top: Count = setting(3, "N", "How many features are listed for a concept.", affects=WRITTEN_ANEW)
    match: float = setting(
        0.5, "F1", "A concept and a feature match if their F1 is this high.", affects=WRITTEN_ANEW, gt=0, le=1
    )
    min_firings: Count = setting(5, "N", "Leave out features that fire on fewer occurrences.", affects=WRITTEN_ANEW)
    seed: int = borrowed("seed", affects=WRITTEN_ANEW)
    model: PathText | None = setting(
        None, "DIR", "Where the run's model is now, if it has moved. It must be unchanged.", affects=NO_RESULT
    )
    trust_remote_code: bool = borrowed("trust_remote_code")
    gpus_per_model: int = borrowed("gpus_per_model")

"""The settings of the `tagger` commands."""

from typing import Annotated

from pydantic import BeforeValidator

from lc_ray.settings import borrowed
from lc_ray.settings.effects import NO_RESULT, Indirect, always
from lc_ray.settings.fields import Base, Count, EngineName, Layers, PathText, number_as_text, setting

# Such a setting is not in a training's key itself. The key holds the data, model or value that it leads to.
_TRAINING = Indirect("training")


class TaggerUse(Base):
    """The settings of `lc-ray tagger eval`."""

    column: Annotated[str | None, BeforeValidator(number_as_text)] = setting(
        None, "NAME|N", "The tags: a CoNLL-U column such as upos, or a CoNLL column counted from 1.", affects=_TRAINING
    )
    labels: PathText | None = setting(None, "FILE", "The tags, parallel to a FILE of split text.", affects=_TRAINING)
    encoding: str = borrowed("encoding", affects=_TRAINING)
    trust_remote_code: bool = borrowed("trust_remote_code")
    device: str = borrowed("device")


class TaggerSettings(TaggerUse):
    """The settings of `lc-ray tagger train`."""

    dev: PathText | None = setting(
        None, "FILE", "Picks the best epoch. Without it, a tenth of FILE is held out.", affects=_TRAINING
    )
    dev_labels: PathText | None = setting(None, "FILE", "As --labels, for --dev.", affects=_TRAINING)
    model: str = borrowed("model", affects=_TRAINING)
    revision: str | None = borrowed("revision", affects=_TRAINING)
    fine_tune: bool = setting(
        False, None, "Train the whole model, not only a head on it. Slow without a GPU.", affects=always("training")
    )
    layers: Layers = setting(
        None,
        "4,8",
        "The layers that the head reads; by default those at 1/3 and 2/3, or the last if fine-tuning.",
        affects=_TRAINING,
    )
    epochs: Count | None = setting(None, "N", "By default 8, or 3 if fine-tuning.", affects=_TRAINING)
    learning_rate: float | None = setting(
        None, "RATE", "The peak; by default 1e-3, or 5e-5 if fine-tuning.", affects=_TRAINING, gt=0, le=1
    )
    seed: int = borrowed("seed", affects=always("training"))
    engine: EngineName = borrowed("engine")
    address: str | None = borrowed("address")
    workers: Count | None = setting(None, "N", "Ray Train's workers.", affects=NO_RESULT)

"""The settings of `lc-ray score`. Nothing is kept from one pass to the next."""

import os
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from lc_ray.explanation.settings import Name, SubjectSettings
from lc_ray.settings import OnEngine, borrowed
from lc_ray.settings.effects import WRITTEN_ANEW
from lc_ray.settings.fields import Count, Layer, PathText, setting, word_for_none


def _one_as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | os.PathLike) else value or []


_Files = Annotated[list[PathText], BeforeValidator(_one_as_list)]


class ScoreSettings(OnEngine, SubjectSettings):
    """The settings of `lc-ray score`."""

    detection: _Files = setting(
        [], "FILE", "Labelled texts or a set of AxBench, for detection. Repeat the flag.", affects=WRITTEN_ANEW
    )
    probing: _Files = setting([], "FILE", "Labelled texts, for sparse probing. Repeat the flag.", affects=WRITTEN_ANEW)
    sae: PathText | None = setting(
        None, "CHECKPOINT", "A sparse autoencoder to score too, named as for `lc-ray sae`.", affects=WRITTEN_ANEW
    )
    layer: Layer = setting(
        None, "N|last", "The layer; by default the autoencoder's, or else the run's last.", affects=WRITTEN_ANEW
    )
    k: Count | None = setting(None, "N", "Score the tree's cut into so many concepts.", affects=WRITTEN_ANEW)
    text: PathText | None = setting(
        None,
        "FILE",
        "Text that the run didn't cluster, for the loss and the variance. By default some is found.",
        affects=WRITTEN_ANEW,
    )
    sentences: Annotated[Count, Field(ge=9)] = setting(
        300, "N", "How many sentences of the --text are read. A third are for choosing K.", affects=WRITTEN_ANEW
    )
    sample: Annotated[Count | None, word_for_none("all")] = setting(
        20_000, "N|all", "Use at most so many rows of each labelled table.", affects=WRITTEN_ANEW
    )
    text_column: Name = setting(
        None, "NAME", "A table's column of texts. Default: the one that fits.", affects=WRITTEN_ANEW
    )
    label_column: Name = setting(
        None, "NAME", "A table's column of labels. Default: the one that fits.", affects=WRITTEN_ANEW
    )
    encoding: str = borrowed("encoding", affects=WRITTEN_ANEW)
    seed: int = borrowed("seed", affects=WRITTEN_ANEW)

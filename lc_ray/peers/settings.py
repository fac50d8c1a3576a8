"""The settings of `lc-ray import` and `lc-ray export`."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from lc_ray.settings import borrowed
from lc_ray.settings.effects import WRITTEN_ANEW, Indirect, always
from lc_ray.settings.fields import Auto, Base, Layers, PathText, listed, setting

Format = Literal["conceptx", "tcn", "parallel", "neurox", "neurox-json", "atlas"]


class RunImportSettings(Base):
    """The settings of `lc-ray import`. `model`, `k`, `language` and `device` are passed on to the run."""

    layers: Layers = setting(
        None, "12|0,6,12", "The layer or layers of a file whose name doesn't say.", affects="imported"
    )
    model: PathText | None = setting(
        None, "NAME|DIR", "Extract the vectors afresh with this model.", affects=Indirect("vectors")
    )
    labelled_by: str | None = setting(
        None, "MODEL", "The language model that wrote the annotations, if one did.", affects="imported"
    )
    k: Auto = setting(
        None,
        "auto|N",
        "Concepts a layer, for activations alone; or which of several clusters-N.txt.",
        affects=Indirect("concepts"),
    )
    language: str = borrowed("language", affects=Indirect("tags"))
    encoding: str = borrowed("encoding", affects=always("imported"))
    device: str = borrowed("device")


class RunExportSettings(Base):
    """The settings of `lc-ray export`."""

    format: Annotated[list[Format], Field(min_length=1), BeforeValidator(listed)] = setting(
        ["conceptx", "tcn"], "F,F", "Of conceptx, tcn, parallel, neurox, neurox-json and atlas.", affects=WRITTEN_ANEW
    )
    layers: Layers = setting(None, "all|0,6,12", "By default all that the run has.", affects=WRITTEN_ANEW)

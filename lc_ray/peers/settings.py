"""The settings of `lc-ray import` and `lc-ray export`."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from lc_ray.settings import borrowed
from lc_ray.settings.fields import Auto, Base, Layers, PathText, listed, setting

Format = Literal["conceptx", "tcn", "parallel", "neurox", "neurox-json", "atlas"]


class RunImportSettings(Base):
    layers: Layers = setting(None, "12|0,6,12", "The layer or layers of a file whose name doesn't say.")
    model: PathText | None = setting(None, "NAME|DIR", "Extract the vectors afresh with this model.")
    labelled_by: str | None = setting(None, "MODEL", "The language model that wrote the annotations, if one did.")
    k: Auto = setting(None, "auto|N", "Concepts a layer, for activations that come without clusters.")
    language: str = borrowed("language")
    encoding: str = borrowed("encoding")
    device: str = borrowed("device")


class RunExportSettings(Base):
    format: Annotated[list[Format], Field(min_length=1), BeforeValidator(listed)] = setting(
        ["conceptx", "tcn"], "F,F", "Of conceptx, tcn, parallel, neurox, neurox-json and atlas."
    )
    layers: Layers = setting(None, "all|0,6,12", "By default all that the run has.")

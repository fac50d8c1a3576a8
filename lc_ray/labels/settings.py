"""The settings of the `labels` commands."""

from typing import Annotated, Literal

from pydantic import Field

from lc_ray.settings import borrowed
from lc_ray.settings.fields import Base, Count, Layer, PathText, Real, Whole, setting


class ImportSettings(Base):
    """The settings of `lc-ray labels import`."""

    clustering: str | None = setting(None, "ID|current", "For rows that name none, where a layer has had several.")
    model: str | None = setting(None, "NAME", "Store the rows as this language model's answers, not as people's.")
    encoding: str = borrowed("encoding")
    conflicts: Literal["stop", "run", "sheet"] = setting(
        "stop", "stop|run|sheet", "Where the sheet and the run have both changed an answer: whose stands."
    )


class RenameSettings(Base):
    """The settings of `lc-ray labels rename`."""

    annotator: bool = setting(False, None, "Rename an annotator, and not a label.")


class AgreementSettings(Base):
    """The settings of `lc-ray labels agreement`."""

    layer: Whole | None = setting(None, "N", "Only this layer's answers; by default all.")
    clustering: str | None = setting(None, "ID|current", "Only the answers about this clustering.")


class SuggestSettings(Base):
    """The settings of `lc-ray labels suggest`."""

    model: PathText | None = setting(None, "NAME|DIR", "The endpoint's model, or else a Hugging Face chat model.")
    endpoint: str | None = setting(
        None, "URL", "An OpenAI-compatible API, such as https://api.openai.com/v1. Words and sentences are sent to it."
    )
    prompt: Literal["auto", "chat", "list"] = setting(
        "auto",
        None,
        "chat asks for a path such as SEM:plant:tree. list has a local model go on with a list of categories, which "
        "suits a small one. auto is list for a local model of under a billion parameters.",
    )
    key_variable: str = setting("OPENAI_API_KEY", "NAME", "The environment variable that holds the endpoint's key.")
    concurrency: Annotated[Count, Field(le=64)] = setting(4, "N", "The most requests in flight.")
    timeout: Real = setting(120, "SECONDS", "The time allowed for one request.", gt=0, le=3600)
    layer: Layer = setting(None, "N|last", "By default the run's last.")
    sample: Count | None = setting(None, "N", "Only this many concepts: the ones that annotators get with this seed.")
    seed: int = borrowed("seed")
    device: str = borrowed("device")

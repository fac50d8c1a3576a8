"""The settings of `lc-ray bcn search`."""

from typing import Annotated, Literal

from pydantic import Field

from lc_ray.bcn.asking.settings import QuestionSettings
from lc_ray.bcn.settings import ExportSettings
from lc_ray.settings import borrowed
from lc_ray.settings.effects import WRITTEN_ANEW
from lc_ray.settings.fields import Count, PathText, Whole, setting


class SearchSettings(QuestionSettings):
    """The settings of `lc-ray bcn search`."""

    label: str | None = setting(None, "PREFIX", "Look for this label and those below it.", affects=WRITTEN_ANEW)
    concept: Whole | None = setting(None, "N", "Look for this concept.", affects=WRITTEN_ANEW)
    like: str | None = setting(
        None,
        "TEXT",
        "Look for words like the one [[marked]] in a sentence, or like all its words.",
        affects=WRITTEN_ANEW,
    )
    top: Annotated[Count, Field(le=100_000)] = setting(10, "N", "How many to show.", affects=WRITTEN_ANEW)
    rows: Literal["sentences", "documents"] = setting("sentences", None, "What to rank.", affects=WRITTEN_ANEW)
    model: PathText | None = borrowed("model", ExportSettings)
    trust_remote_code: bool = borrowed("trust_remote_code")

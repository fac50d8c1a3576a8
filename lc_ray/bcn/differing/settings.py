"""The settings of `lc-ray bcn diff`."""

from typing import Annotated, Any

from pydantic import BeforeValidator

from lc_ray.bcn.asking.settings import QuestionSettings
from lc_ray.settings.effects import WRITTEN_ANEW
from lc_ray.settings.fields import Real, setting


def _as_texts(value: Any) -> Any:
    """Read one value or several as a list of texts, since Python may give a year as a number."""
    values = value if isinstance(value, list | tuple) else [value]
    return [str(item) if isinstance(item, int | float) else item for item in values]


class DiffSettings(QuestionSettings):
    """The settings of `lc-ray bcn diff`."""

    by: str | None = setting(
        None, "COLUMN", "The corpus's column that gives the groups, or source for its files.", affects=WRITTEN_ANEW
    )
    group: Annotated[list[str], BeforeValidator(_as_texts)] = setting(
        [], "VALUE", "Compare only the documents with these values. Repeat the flag.", affects=WRITTEN_ANEW
    )
    fdr: Real = setting(0.05, "SHARE", "The false discovery rate to allow.", affects=WRITTEN_ANEW, gt=0, lt=1)

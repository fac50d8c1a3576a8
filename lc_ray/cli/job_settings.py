"""The settings of the jobs that are more than one command, and of `lc-ray submit`."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from lc_ray.bcn.settings import BuildSettings
from lc_ray.run.settings import RunSettings
from lc_ray.settings.fields import Base, Many, PathText, Real, listed, setting

JOBS = ("discover", "paper", "bcn", "pov", "bench", "doctor")


class PaperJob(RunSettings):
    """The settings of the job `paper`: those of a run, for several models."""

    models: Annotated[list[PathText], Field(min_length=1), BeforeValidator(listed)] = setting(
        ["google-bert/bert-base-cased", "FacebookAI/roberta-base", "xlnet/xlnet-base-cased"], "M,M", "The models."
    )


class BcnJob(BuildSettings):
    """The settings of the job `bcn`: those of `bcn build`, and the precision to train for."""

    precision: Real | None = setting(None, "SHARE", "Pick the threshold that gives this precision.", gt=0, lt=1)


class SubmitSettings(Base):
    """The settings of `lc-ray submit` itself."""

    address: str = setting("http://127.0.0.1:8265", "URL", "The cluster's dashboard.")
    ship: Many = setting(
        [], "PATH", "A file or folder to send along, which the job finds under its last name. Repeat the flag."
    )
    env: Many = setting(
        [], "NAME", "An environment variable to pass on. A Hugging Face token always is. Repeat the flag."
    )
    wait: bool = setting(True, None, "--no-wait returns once the job is submitted.")

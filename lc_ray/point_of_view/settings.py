"""The settings of `lc-ray pov`."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from lc_ray.settings import ReadSettings, borrowed
from lc_ray.settings.effects import Indirect, always
from lc_ray.settings.fields import Count, Dtype, EngineName, Many, listed, parse_layers, setting, word_for_none

POV_PRESETS: dict[str, dict[str, Any]] = {
    "schuster2022": {"model": "google-bert/bert-base-uncased", "layers": [6, 12], "budget": "full", "max_k": 30}
}


def _middle_and_last(value: Any) -> Any:
    """Read --layers, in which "auto" becomes None and stands for the middle layer and the last."""
    if value is None or value == "auto":
        return None
    return value if value == "all" else parse_layers(value)


class PovSettings(ReadSettings):
    """The settings of `lc-ray pov`."""

    mask: Many = setting(
        [],
        "TARGET",
        "word:WORD, regex:PATTERN, pos:TAG, synset:NAME or random. Repeat the flag for several.",
        affects=Indirect("instances"),
    )
    balance: bool = setting(False, None, "Keep equally many instances of each target.", affects=always("instances"))
    unmasked: bool = setting(
        False, None, "Let the model see the targets.", affects=[Indirect("instances"), Indirect("vectors")]
    )
    clean: Annotated[Literal["tweets"] | None, word_for_none("none")] = setting(
        None,
        "tweets|none",
        "Clean each line as the paper cleans tweets, and keep its first target's sentence.",
        affects=Indirect("instances"),
    )
    preset: Annotated[Literal["schuster2022"] | None, word_for_none("none")] = setting(
        None,
        "schuster2022",
        "The paper's model, layers and full budgets.",
        affects=Indirect("probes"),
    )
    pretokenized: bool = borrowed("pretokenized")
    language: str = borrowed("language")
    word_splitter: Literal["unicode", "simple", "icu"] = borrowed("word_splitter")
    sample: Count | None = borrowed("sample")
    seed: int = borrowed(
        "seed",
        affects=[Indirect("sentences"), always("instances"), always("structure"), always("search"), always("probes")],
    )

    model: str = borrowed("model")
    revision: str | None = borrowed("revision")
    layers: Annotated[list[int] | Literal["all"] | None, BeforeValidator(_middle_and_last)] = setting(
        None, "auto|all|6,12", "auto is the middle layer and the last.", affects=Indirect("vectors")
    )
    encode: Literal["auto", "words", "text"] = setting(
        "auto",
        None,
        "Tokenise each word alone, or the text as it was written. auto is text, but for models such as BERT.",
        affects=[Indirect("instances"), Indirect("vectors")],
        absent="words",
    )
    dtype: Dtype = borrowed("dtype")
    store_dtype: Literal["float16", "float32"] = borrowed("store_dtype")
    trust_remote_code: bool = borrowed("trust_remote_code")

    max_k: Annotated[Count, Field(ge=2, le=100)] = setting(
        30, "N", "The best k is sought from 2 to this.", affects=always("structure", name="most_k")
    )
    probes: Annotated[list[str], Field(min_length=1), BeforeValidator(listed)] = setting(
        ["bow", "pos", "position"],
        "P,P",
        "Of bow, pos, position and window, a bag of the three words on each side.",
        affects=Indirect("probes"),
    )
    budget: Literal["quick", "full"] = setting(
        "quick",
        None,
        "quick is small probes that stop early; full is the paper's, which take hours on a CPU.",
        affects=Indirect("probes"),
    )
    search: bool = setting(
        False,
        None,
        "Search for the probes' sizes and rates with Optuna, as the paper does.",
        affects=Indirect("search"),
    )
    trials: Count = setting(50, "N", "How many trials each --search makes.", affects=Indirect("search"))

    engine: EngineName = borrowed("engine")
    address: str | None = borrowed("address")
    workers: Count | None = borrowed("workers")
    workers_per_gpu: int = borrowed("workers_per_gpu")
    shard_size: Count | None = borrowed("shard_size")
    device: str = borrowed("device")

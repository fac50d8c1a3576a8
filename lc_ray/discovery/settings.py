"""The settings of `lc-ray cluster`. Those of `lc-ray run` are in `run/settings.py`."""

from lc_ray.run.settings import RunSettings, backend_matters, has_no_tree, is_kmeans
from lc_ray.settings import borrowed
from lc_ray.settings.effects import NO_RESULT, WRITTEN_ANEW, Indirect, always
from lc_ray.settings.fields import (
    Auto,
    Backend,
    Base,
    Count,
    EngineName,
    Method,
    Normalize,
    setting,
)


class VectorSettings(Base):
    """The settings of `lc-ray cluster`. Only the clustering is kept from one pass to the next."""

    k: Auto = borrowed("k", RunSettings, affects=always("clusters", when=has_no_tree))
    column: str | None = setting(
        None,
        "NAME",
        "The column or array of vectors, or the dimensions' columns with commas between.",
        affects=Indirect("clusters"),
    )
    normalize: Normalize = setting(
        "none", None, "Rescale each dimension, or each vector, before clustering.", affects=always("clusters")
    )
    method: Method = borrowed("method", RunSettings, affects=always("clusters"))
    approximate: bool = borrowed("approximate", RunSettings, affects="clusters")
    backend: Backend = setting(
        "auto", None, "The library that clusters.", affects=always("clusters", when=backend_matters)
    )
    stability: int = borrowed("stability", RunSettings, affects=WRITTEN_ANEW)
    seed: int = borrowed("seed", affects=always("clusters", when=is_kmeans))
    engine: EngineName = setting(
        "auto",
        None,
        "ray spreads one Ward tree over workers; auto does so with --workers or --address.",
        affects=NO_RESULT,
    )
    address: str | None = borrowed("address")
    workers: Count | None = setting(None, "N", "How many Ray workers share the tree.", affects=NO_RESULT)
    device: str = borrowed("device")

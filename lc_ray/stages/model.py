"""Which model a pass uses. It is resolved once; a rerun that needs no new vectors never loads it."""

import os
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lc_ray.encode.spec import ModelSpec
from lc_ray.errors import InputError
from lc_ray.stages.context import Context

if TYPE_CHECKING:
    from lc_ray.encode.model import ModelSource


@dataclass
class Model:
    spec: ModelSpec
    trust_remote_code: bool
    verified: bool  # whether this pass has seen that the folder or object still is what `spec` says
    loaded: tuple[Any, Any] | None = None

    @cached_property
    def source(self) -> "ModelSource":
        from lc_ray.encode.model import ModelSource, find

        spec = self.spec
        if spec.origin == "memory" and not self.verified:
            raise InputError(
                f"This run was made from a model loaded in Python ({spec.name}), which is needed again. "
                "Pass it to lc_ray.discover, or name a model with --model."
            )
        if spec.origin == "folder" and not self.verified and find(spec.name, None, self.trust_remote_code) != spec:
            raise InputError(
                f"The model in {spec.name} has changed since this run was made. "
                "Name it with --model to redo the run with it."
            )
        return ModelSource(spec, self.trust_remote_code, self.loaded)


def with_model(settings: dict[str, Any], model: Any, tokenizer: Any) -> tuple["ModelSource | None", dict[str, Any]]:
    """A loaded model once it is identified, and the settings with the model's name among them."""
    if model is not None and not isinstance(model, str | os.PathLike):
        from lc_ray.encode.model import adopt

        adopted = adopt(model, tokenizer)
        return adopted, settings | {"model": adopted.spec.name}
    if tokenizer is not None:
        raise InputError("tokenizer= goes with a loaded model. A name or folder brings its own.")
    return None, settings if model is None else settings | {"model": model}


def resolve_model(context: Context, adopted: "ModelSource | None") -> Model:
    settings = context.settings
    kept = context.kept("model", "model", "revision")
    # A hub name keeps its commit. A folder that is named again is hashed again: it may have been retrained.
    named = "model" in context.given and (not kept or kept["origin"] != "hub" or Path(settings.model).is_dir())
    if adopted:
        model = Model(adopted.spec, False, True, adopted.loaded)
    elif kept and not named:
        model = Model(ModelSpec(**kept), settings.trust_remote_code, False)
    else:
        from lc_ray.encode.model import find

        spec = find(settings.model, settings.revision, settings.trust_remote_code)
        model = Model(spec, settings.trust_remote_code, True)
    context.state.resolved["model"] = asdict(model.spec)
    return model


def resolve_layers(asked: list[int] | None, spec: ModelSpec) -> list[int]:
    if asked and asked[-1] > spec.depth:
        raise InputError(
            f"--layers asks for layer {asked[-1]}, and {spec.name} has layers 0 to {spec.depth}. "
            "Give some of those, or `all`."
        )
    return asked or list(range(spec.depth + 1))

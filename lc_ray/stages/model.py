"""Which model a pass uses. It is resolved once, and a rerun that needs no new vectors never loads it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lc_ray.encode.spec import ModelSpec
from lc_ray.errors import InputError
from lc_ray.run.context import Context, R

if TYPE_CHECKING:
    from lc_ray.encode.model import ModelSource


@dataclass
class Model:
    """A pass's model: what is known of it, and how to load it if a stage needs to."""

    spec: ModelSpec
    trust_remote_code: bool
    verified: bool  # whether this pass has seen that the folder or object still is what `spec` says
    loaded: tuple[Any, Any] | None = None  # the model and its tokenizer, if they were passed in from Python
    gpus: int = 1  # how many GPUs each copy is spread over

    @cached_property
    def source(self) -> "ModelSource":
        """Where to load the model from. Raises InputError if the run's model is gone or has changed."""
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
        return ModelSource(spec, self.trust_remote_code, self.loaded, self.gpus)


def with_model(settings: Mapping[str, Any], model: Any, tokenizer: Any) -> tuple["ModelSource | None", dict[str, Any]]:
    """Take in a public function's `model` and `tokenizer` arguments.

    Returns:
        The model's source if `model` is a loaded model, or else None; and the settings with the model's name added.
    """
    is_loaded = model is not None and not isinstance(model, str | os.PathLike)
    if is_loaded:
        from lc_ray.encode.model import adopt

        adopted = adopt(model, tokenizer)
        return adopted, {**settings, "model": adopted.spec.name}
    if tokenizer is not None:
        raise InputError("tokenizer= goes with a loaded model. A name or folder brings its own.")
    if model is None:
        return None, dict(settings)
    return None, {**settings, "model": model}


def resolve_model(context: Context[Any, R], adopted: "ModelSource | None") -> Model:
    """Settle a pass's model: the loaded one that `with_model` adopted, the previous pass's, or the one named now."""
    settings = context.shared
    kept = _kept_model(context)
    if adopted:
        model = Model(adopted.spec, trust_remote_code=False, verified=True, loaded=adopted.loaded)
    elif kept:
        model = Model(kept, settings.trust_remote_code, verified=False)
    else:
        from lc_ray.encode.model import find

        spec = find(settings.model, settings.revision, settings.trust_remote_code)
        model = Model(spec, settings.trust_remote_code, verified=True)
    model.gpus = settings.gpus_per_model
    context.state.resolved.model = model.spec
    return model


def _kept_model(context: Context[Any, R]) -> ModelSpec | None:
    """Return the previous pass's model, unless it must be looked up again."""
    previous = context.previous.resolved.model
    if previous is None or not context.unchanged("model", "revision"):
        return None
    if "model" not in context.given:
        return previous
    # A hub name keeps its commit. A folder that is named again is hashed again, since it may have been retrained.
    is_on_hub = previous.origin == "hub" and not Path(context.shared.model).is_dir()
    return previous if is_on_hub else None


def resolve_layers(layers: list[int] | None, spec: ModelSpec) -> list[int]:
    """Check that a model has these layers, which are in ascending order. None stands for all that it has."""
    if not layers:
        return list(range(spec.depth + 1))
    if layers[-1] > spec.depth:
        raise InputError(
            f"--layers asks for layer {layers[-1]}, and {spec.name} has layers 0 to {spec.depth}. "
            "Give some of those, or `all`."
        )
    return layers

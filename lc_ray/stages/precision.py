"""Settling the precision of a model that runs on an engine's workers, whose GPUs the driver may not see."""

from typing import Any

from lc_ray.devices import has_bfloat16
from lc_ray.encode.precision import choose_dtype
from lc_ray.encode.spec import ModelSpec
from lc_ray.engine.base import Advance, Engine
from lc_ray.run.context import Context, R


def dtype_on_workers(setting: str, model: ModelSpec, engine: Engine, for_outputs: bool = False) -> str:
    """Do as `choose_dtype` does, and ask a worker whatever must be known about its device."""

    def ask_a_worker(_device: str) -> bool:
        (answer,) = engine.map_on_devices(_has_bfloat16, [None], lambda _: None)
        return answer

    return choose_dtype(setting, model, engine.device, for_outputs, ask_a_worker)


def _has_bfloat16(_item: None, device: str, _advance: Advance) -> bool:
    return has_bfloat16(device)


def resolve_dtype(context: Context[Any, R], for_outputs: bool = False) -> str:
    """Settle and record the precision of a pass's model. `auto` keeps the meaning that it had for the same model."""
    resolved = context.state.resolved
    assert resolved.model
    setting = context.shared.dtype
    if setting != "auto" or resolved.model.has_fixed_precision:
        # The device doesn't matter then, and a rerun with nothing to compute starts no engine.
        resolved.dtype = choose_dtype(setting, resolved.model, "cpu")
    elif resolved.dtype is None:
        resolved.dtype = dtype_on_workers(setting, resolved.model, context.engine, for_outputs)
    return resolved.dtype

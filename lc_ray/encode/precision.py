"""The precision that a model runs in. Every command asks here what `--dtype` means. Importing this needs no torch."""

from collections.abc import Callable

from lc_ray import devices
from lc_ray.encode.spec import ModelSpec
from lc_ray.errors import InputError


def choose_dtype(
    setting: str,
    model: ModelSpec,
    device: str,
    for_outputs: bool = False,
    has_bfloat16: Callable[[str], bool] = devices.has_bfloat16,
) -> str:
    """Say which precision a value of --dtype means for a model on a device.

    Args:
        setting: The value, which may be "auto".
        model: The model.
        device: Where it will run.
        for_outputs: Whether the model's outputs or gradients are measured. Small differences then matter, so a float32
            checkpoint stays float32 on a GPU too.
        has_bfloat16: Tells whether the device computes in bfloat16. It is called only if that decides.

    Raises:
        InputError: The model was loaded with quantised weights, in another precision than the setting names.
    """
    if model.has_fixed_precision:
        if setting not in ("auto", model.saved_in):
            raise InputError(
                f"{model.name} was loaded with quantised weights and {model.saved_in} arithmetic, and can't be cast to "
                f"{setting}. Leave out dtype, or load the model again with from_pretrained(..., dtype={setting!r})."
            )
        return model.saved_in or "float32"
    if setting != "auto":
        return setting
    if device == "cpu" or (for_outputs and model.saved_in in (None, "float32")):
        return "float32"
    if model.saved_in != "bfloat16" and not model.overflows_float16:
        return "float16"
    # Only float32 has the range of bfloat16, which such a model's values may need.
    return "bfloat16" if has_bfloat16(device) else "float32"


def setting_for_new_text(of_run: str, device: str) -> str:
    """Give the value of --dtype with which to read new text for a run. Only a CPU has int16."""
    return "auto" if of_run == "int16" and device != "cpu" else of_run

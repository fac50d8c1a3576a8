"""Reading the checkpoints of SAELens and sparsify. Each is a folder with `cfg.json` and a file of weights."""

import json
import posixpath
from dataclasses import replace
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import xxhash
from safetensors import SafetensorError

from lc_ray.encode.autoencoder import Autoencoder
from lc_ray.errors import InputError
from lc_ray.urls import is_url, locate, reaching, redacted

_CONFIG = "cfg.json"
_SAELENS = "sae_weights.safetensors"
_SPARSIFY = "sae.safetensors"
_ARCHITECTURES = ("standard", "gated", "jumprelu", "topk")
# SAELens works this one into the weights when training ends.
_RESCALED_IN_WEIGHTS = "expected_average_only_in"
_RESCALINGS = ("none", "constant_norm_rescale", "layer_norm")
_WANTED = f"Give the folder in which SAELens or sparsify saved {_CONFIG}, beside {_SAELENS} or {_SPARSIFY}."
Weights = dict[str, torch.Tensor]


def read_autoencoder(place: str) -> Autoencoder:
    """Read a checkpoint from a folder, a URL, or the hub as OWNER/REPOSITORY/FOLDER.

    Raises:
        InputError: There is no checkpoint, it is damaged, or it is of a kind that isn't read.
    """
    name = redacted(place)
    folder = _folder_of(place.rstrip("/").removesuffix(f"/{_CONFIG}"))
    file_system, path = locate(folder)
    with reaching(folder):
        present = [file for file in (_SAELENS, _SPARSIFY) if file_system.isfile(f"{path}/{file}")]
        if not present or not file_system.isfile(f"{path}/{_CONFIG}"):
            inside = sorted(
                posixpath.dirname(file).removeprefix(f"{path}/") for file in file_system.glob(f"{path}/*/{_CONFIG}")
            )
            hint = f" Its folders {', '.join(inside):.300} may." if inside else ""
            raise InputError(f"{name} holds no sparse autoencoder.{hint} {_WANTED}")
        content = file_system.cat_file(f"{path}/{present[0]}")
        config_bytes = file_system.cat_file(f"{path}/{_CONFIG}")
    try:
        config = json.loads(config_bytes)
        weights = {key: tensor.float() for key, tensor in safetensors.torch.load(content).items()}
        if present[0] == _SAELENS:
            autoencoder = _from_saelens(name, config, weights)
        else:
            autoencoder = _from_sparsify(name, config, weights, hook=posixpath.basename(path))
        _check_shapes(autoencoder)
    except (SafetensorError, KeyError, TypeError, AttributeError, RuntimeError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).splitlines()[0]
        raise InputError(f"The sparse autoencoder in {name} can't be read: {cause:.200}. Save it again.") from None
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise InputError(f"The sparse autoencoder in {name} has weights that are not finite.")
    state = xxhash.xxh3_128(content)
    state.update(json.dumps([config, autoencoder.hook], sort_keys=True).encode())
    return replace(autoencoder, checksum=state.hexdigest())


def _folder_of(place: str) -> str:
    """Return a folder's path or URL as it is. Anything else is looked for on the hub, and downloaded."""
    parts = place.split("/")
    if is_url(place) or len(parts) < 2 or not parts[0] or Path(parts[0]).expanduser().exists():
        return place
    from huggingface_hub import snapshot_download

    inside = "/".join(parts[2:])
    patterns = [posixpath.join(inside, file) for file in (_CONFIG, _SAELENS, _SPARSIFY)]
    try:
        return posixpath.join(snapshot_download("/".join(parts[:2]), allow_patterns=patterns), inside).rstrip("/")
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(f"{place} is no folder here, and the hub doesn't give it ({cause:.200}). {_WANTED}") from None


def _from_saelens(name: str, config: dict[str, Any], weights: Weights) -> Autoencoder:
    # Before version 6, the facts about the model stood beside the others, and some had other names.
    facts = config | (config.get("metadata") or {})
    activation = config.get("activation_fn_str") or config.get("activation_fn") or "relu"
    options = config.get("activation_fn_kwargs") or {}
    architecture = "topk" if activation == "topk" else config.get("architecture", "standard")
    rescaling = config.get("normalize_activations") or "none"
    rescaling = "none" if rescaling in (True, _RESCALED_IN_WEIGHTS) else rescaling
    unsupported = [
        *([architecture] if architecture not in _ARCHITECTURES else []),
        *([activation] if activation not in ("relu", "topk") else []),
        *([rescaling] if rescaling not in _RESCALINGS else []),
        *(["signed top-k"] if options.get("signed") else []),
    ]
    if unsupported:
        raise InputError(
            f"The sparse autoencoder in {name} uses {unsupported[0]!s:.60}, which isn't read. The kinds that are read "
            f"are {', '.join(_ARCHITECTURES)}. SAELens's save_inference_model turns batchtopk into jumprelu."
        )
    encoder = weights["W_enc"]
    bias = weights["b_gate" if architecture == "gated" else "b_enc"]
    decoder = weights["W_dec"]
    if config.get("rescale_acts_by_decoder_norm"):
        lengths = decoder.norm(dim=1)
        encoder = encoder * lengths
        bias = bias * lengths
        decoder = decoder / lengths[:, None]
    threshold = None
    if architecture == "jumprelu":
        threshold = weights["log_threshold"].exp() if "log_threshold" in weights else weights["threshold"]
    hook = facts.get("hook_name") or facts.get("hook_point")
    centres = (facts.get("model_from_pretrained_kwargs") or {}).get("center_writing_weights", False)
    return Autoencoder(
        encoder,
        bias,
        decoder,
        weights["b_dec"],
        subtracts_bias=bool(config.get("apply_b_dec_to_input", True)),
        rescaling=rescaling,
        is_centred=bool(centres),
        top_k=(config.get("k") or options["k"]) if architecture == "topk" else None,
        threshold=threshold,
        magnitude=torch.stack([weights["r_mag"].exp(), weights["b_mag"]]) if architecture == "gated" else None,
        hook=str(hook) if hook else None,
        model=str(facts["model_name"]) if facts.get("model_name") else None,
    )


def _from_sparsify(name: str, config: dict[str, Any], weights: Weights, hook: str) -> Autoencoder:
    """Read sparsify's checkpoint, whose folder is named after the module that it reads."""
    activation = config.get("activation", "topk")
    if config.get("transcode") or config.get("skip_connection") or config.get("signed"):
        raise InputError(f"{name} is a transcoder, or has a skip connection or signs. Give a plain sparse autoencoder.")
    if activation not in ("topk", "groupmax"):
        raise InputError(f"The sparse autoencoder in {name} uses {activation!s:.60}. Give one with topk or groupmax.")
    return Autoencoder(
        weights["encoder.weight"].T.contiguous(),
        weights["encoder.bias"],
        weights["W_dec"],
        weights["b_dec"],
        top_k=config["k"],
        by_groups=activation == "groupmax",
        hook=hook,
    )


def _check_shapes(autoencoder: Autoencoder) -> None:
    """Raise RuntimeError unless the weights fit together."""
    if autoencoder.encoder.ndim != 2 or autoencoder.decoder.shape != autoencoder.encoder.T.shape:
        raise RuntimeError("its encoder and its decoder differ in shape")
    autoencoder.encode(torch.ones(2, autoencoder.width))

"""Loading an autoencoder with the library that knows its format: SAELens or sparsify. Both come with an extra."""

import importlib
import io
import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from lc_ray.encode.autoencoder import Autoencoder
from lc_ray.errors import InputError

# This is where SAELens keeps the scaling factor of a checkpoint that it wrote during training.
SCALER = "activation_scaler.json"
# SAELens sets a checkpoint's `normalize_activations` to "none" when it has worked one of these into the weights.
_SCALED = "expected_average_only_in"
_WHITENED = "covariance_whitening"
_WEIGHT_CHANGES = ("center_writing_weights", "fold_ln", "fold_value_biases")


class Published(NamedTuple):
    """An autoencoder in SAELens's registry, by the two names that SAELens gives it."""

    release: str
    id: str


def library(name: str) -> Any:
    """Import SAELens, sparsify or one of their modules. Raises InputError if the extra isn't installed."""
    try:
        # sparsify prints which of its decoders it chose, which would spoil --json.
        with redirect_stdout(io.StringIO()):
            return importlib.import_module(name)
    except ImportError as error:
        raise InputError(
            f"Sparse autoencoders are read with SAELens and sparsify ({error!s:.100}). "
            "Run `pip install 'lc-ray[sae]'`, on every node if there are several."
        ) from None


def registry() -> dict[str, Any]:
    """Read SAELens's list of published autoencoders, by release. It comes with the library."""
    return library("sae_lens.loading.pretrained_saes_directory").get_pretrained_saes_directory()


def load_published(name: str, published: Published) -> Autoencoder:
    """Have SAELens download an autoencoder of its registry, and apply what the registry says of it."""
    sae_lens = library("sae_lens")
    with _loading(name):
        sae = sae_lens.SAE.from_pretrained(published.release, published.id, dtype="float32")
        return _checked(name, _from_saelens(name, sae, is_published=True))


def load_saelens(name: str, folder: Path, published: Published | None) -> Autoencoder:
    """Load a folder of SAELens. If it is a copy of a `published` one, the registry adds what its `cfg.json` lacks."""
    sae_lens = library("sae_lens")
    loaders = library("sae_lens.loading.pretrained_sae_loaders")
    release = registry()[published.release] if published else None
    overrides = (release.config_overrides if release else None) or {}

    def read(path: Path, device: str, cfg_overrides: dict[str, Any]) -> Any:
        config, weights = loaders.sae_lens_disk_loader(path, device, overrides | cfg_overrides)
        # Without a version, SAELens would take this for an older config, and drop its metadata.
        config.get("metadata", {}).setdefault("sae_lens_version", sae_lens.__version__)
        return config, weights

    with _loading(name):
        sae = sae_lens.SAE.load_from_disk(folder, dtype="float32", converter=read)
        factor = release.norm_scaling_factor.get(published.id) if published and release else _stored_factor(folder)
        if sae.cfg.normalize_activations == _SCALED and factor:
            sae.fold_activation_norm_scaling_factor(factor)
        autoencoder = _checked(name, _from_saelens(name, sae, is_published=published is not None))
        is_old = "metadata" not in loaders.get_sae_lens_config_from_disk(folder)
    if published or not is_old or "model_from_pretrained_kwargs" in sae.cfg.metadata:
        return autoencoder
    note = (
        "This checkpoint is too old to say whether its model's weights were centred, and is read as if they weren't. "
        "If it is a copy of a published one, name that as RELEASE/ID, so that SAELens's registry can tell."
    )
    return replace(autoencoder, notes=(note,))


def load_sparsify(name: str, folder: Path, hook: str) -> Autoencoder:
    """Load a folder of sparsify, which was trained on the module `hook`."""
    sparsify = library("sparsify")
    with _loading(name):
        if json.loads((folder / "cfg.json").read_bytes()).get("signed"):
            raise InputError(f"{name} keeps the signs of its features, which sparsify no longer reads.")
        coder = sparsify.SparseCoder.load_from_disk(folder).float()
        autoencoder = Autoencoder(
            _Dense(coder),
            coder.d_in,
            coder.num_latents,
            coder.cfg.to_dict(),
            is_transcoder=coder.cfg.transcode or coder.cfg.skip_connection,
            # A transcoder reads what goes into its module.
            hook=f"{hook}.input" if coder.cfg.transcode else hook,
        )
        return _checked(name, autoencoder)


class _Dense(torch.nn.Module):
    """An autoencoder of sparsify, with an activation for every feature where sparsify lists only the active ones."""

    def __init__(self, coder: Any) -> None:
        super().__init__()
        self.coder = coder

    def encode(self, vectors: torch.Tensor) -> torch.Tensor:
        """Compute the activations, as (rows, features)."""
        values, features, inputs = self.coder.encode(vectors)
        return torch.zeros_like(inputs).scatter_(1, features, values)

    def decode(self, activations: torch.Tensor) -> torch.Tensor:
        """Rebuild the vectors. sparsify's own way is a Triton kernel, which needs a GPU."""
        return activations @ self.coder.W_dec + self.coder.b_dec


def _stored_factor(folder: Path) -> float | None:
    file = folder / SCALER
    return json.loads(file.read_bytes())["scaling_factor"] if file.is_file() else None


def _from_saelens(name: str, sae: Any, is_published: bool) -> Autoencoder:
    """Describe an autoencoder that SAELens has loaded. Raises InputError if stored vectors can't serve it."""
    config = sae.cfg
    facts = config.metadata
    if config.architecture() == "temporal":
        raise InputError(f"{name} reads a whole text's vectors in order, and a run has single ones. Give another.")
    if facts.hook_head_index is not None:
        raise InputError(f"{name} reads a single head of attention, and no --site does. Give another.")
    notes = []
    if config.normalize_activations == _SCALED and is_published:
        notes.append("SAELens's registry has no scaling factor for this autoencoder, so its vectors aren't scaled.")
    elif config.normalize_activations in (_SCALED, _WHITENED):
        raise InputError(
            f"{name} was trained on rescaled vectors ({config.normalize_activations}), and doesn't say by how much. "
            "If it is published, name it as RELEASE/ID, so that SAELens's registry can tell. Otherwise give the "
            "checkpoint that SAELens saves when training ends, or fold the factor in and save it again."
        )
    # The vectors of --site heads have the heads side by side already.
    sae.turn_off_forward_pass_hook_z_reshaping()
    changes = facts.model_from_pretrained_kwargs or {}
    return Autoencoder(
        sae,
        config.d_in,
        config.d_sae,
        {key: value for key, value in config.to_dict().items() if key not in ("metadata", "device")},
        is_transcoder=isinstance(sae, library("sae_lens").Transcoder),
        hook=str(facts.hook_name) if facts.hook_name else None,
        model=str(facts.model_name) if facts.model_name else None,
        weight_changes=tuple(change for change in _WEIGHT_CHANGES if changes.get(change)),
        has_opening_piece=bool(facts.prepend_bos),
        notes=tuple(notes),
    )


def _checked(name: str, autoencoder: Autoencoder) -> Autoencoder:
    """Return an autoencoder, once its weights are seen to be finite and to fit together."""
    if not all(tensor.isfinite().all() for tensor in autoencoder.module.state_dict().values()):
        raise InputError(f"The sparse autoencoder in {name} has weights that are not finite.")
    autoencoder.encode(torch.ones(2, autoencoder.width))
    return autoencoder


@contextmanager
def _loading(name: str) -> Iterator[None]:
    """Turn a library's failures into one message, and silence its advice on what lc-ray does for the user."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", category=UserWarning, module="sae_lens|lc_ray")
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # The hub, safetensors, NumPy and torch each raise different classes.
        raise InputError(f"The sparse autoencoder {name} can't be read: {_explained(error)}") from error


def _explained(error: Exception) -> str:
    """Say in a sentence or two why a library failed, and what to do."""
    text = " ".join(str(error).split()) or type(error).__name__
    if "Weights only load failed" in text:
        return "its file holds more than tensors, and opening it could run code. Give another."
    if isinstance(error, KeyError):
        return f"{text:.100} is missing or unknown. SAELens's save_inference_model converts a kind that it only trains."
    if isinstance(error, OSError):
        return f"{text.partition('. ')[0]:.200}. Check the connection. A private or gated one needs HF_TOKEN."
    return f"{text.rstrip('.'):.200}. Fetch or save it again."

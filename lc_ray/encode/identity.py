"""The hashes that tell whether a model is still the one that a run was made with."""

import json
from pathlib import Path
from typing import Any

import torch

from lc_ray.encode.quantised import plain_tensors

# A model's behaviour can depend on these files. Optimizer states and the like lie beside them, and are large.
MODEL_FILES = ("*.safetensors", "pytorch_model*.bin", "adapter_model.bin", "*.json", "*.txt", "*.model", "*.py")
# These matter to some runs only, whose `Reading` stands for them: chat templates, and Sentence Transformers' modules.
READING_FILES = ("*.jinja", "additional_chat_templates/*.jinja", *(f"[0-9]*_*/{pattern}" for pattern in MODEL_FILES))
_NOT_THE_MODEL = ("trainer_state.json", "all_results.json", "train_results.json", "eval_results.json")
_CHUNK_BYTES = 1 << 24


def new_hash(start: bytes = b"") -> Any:
    """Start an XXH3-128 hash."""
    # The import is here so that a machine that only checks its GPU needs no xxhash.
    import xxhash

    return xxhash.xxh3_128(start)


def hash_folder(folder: Path) -> str:
    """Hash the names, sizes and contents of a saved model's files."""
    state = new_hash()
    paths = {path for pattern in MODEL_FILES for path in folder.glob(pattern)}
    for path in sorted(paths):
        if path.name in _NOT_THE_MODEL:
            continue
        state.update(f"{path.name}:{path.stat().st_size}:".encode())
        with path.open("rb") as file:
            chunk = file.read(_CHUNK_BYTES)
            while chunk:
                state.update(chunk)
                chunk = file.read(_CHUNK_BYTES)
    return state.hexdigest()


def hash_loaded(model: Any, tokenizer: Any) -> str:
    """Hash a loaded model's config and weights, together with its tokenizer's rules."""
    # A call to the tokenizer leaves its padding and truncation behind, and a config says where it was saved.
    rules = json.loads(tokenizer.backend_tokenizer.to_str()) | {"padding": 0, "truncation": 0}
    config = model.config.to_dict() | {"_name_or_path": "", "transformers_version": ""}
    state = new_hash(json.dumps([rules, config], sort_keys=True, default=str).encode())
    # Neither the weights nor the config say which adapters are switched on.
    for module in model.modules():
        if hasattr(module, "base_layer"):
            switches = [getattr(module, name, None) for name in ("active_adapters", "disable_adapters", "scaling")]
            state.update(repr(switches).encode())
    return _with_weights(state, model)


def hash_modules(modules: list[Any]) -> str:
    """Hash the settings and the weights of some loaded modules of Sentence Transformers."""
    settings = [[type(module).__name__, module.get_config_dict()] for module in modules]
    state = new_hash(json.dumps(settings, sort_keys=True, default=str).encode())
    return _with_weights(state, torch.nn.ModuleList(modules))


def _with_weights(state: Any, model: Any) -> str:
    """Add a model's weights to a hash, and return the digest."""
    for key, value in model.state_dict().items():
        state.update(key.encode())
        for tensor in plain_tensors(value):
            flat = tensor.detach().cpu().contiguous().reshape(-1)
            state.update(flat.view(torch.uint8).numpy().data)
    return state.hexdigest()

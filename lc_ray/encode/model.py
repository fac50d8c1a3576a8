"""Finding, identifying and loading a Hugging Face model."""

import copy
import json
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.utils import cached_file

from lc_ray.encode import adapters
from lc_ray.encode.fetching import fetched
from lc_ray.encode.spec import IMPORTED, NEEDS_MODEL, ModelSpec
from lc_ray.errors import FaultError, InputError
from lc_ray.urls import is_url

# What a model's behaviour can depend on. Optimizer states and the like lie beside these, and are large.
_MODEL_FILES = ("*.safetensors", "pytorch_model*.bin", "adapter_model.bin", "*.json", "*.txt", "*.model", "*.py")
_NOT_THE_MODEL = ("trainer_state.json", "all_results.json", "train_results.json", "eval_results.json")


@dataclass(frozen=True)
class ModelSource:
    """All that a worker needs to load the model: its spec, or the objects themselves."""

    spec: ModelSpec
    trust_remote_code: bool = False
    loaded: tuple[Any, Any] | None = None  # model, tokenizer

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Transformers learns where a class's hidden states are when one is first made, which unpickling skips."""
        self.__dict__.update({name: value for name, value in state.items() if name != "place"})  # another node's
        if self.loaded:
            with torch.device("meta"), suppress(TypeError):  # a class of the user's own may take other arguments
                type(encoder := _encoder_of(self.loaded[0]))(copy.deepcopy(encoder.config))

    @cached_property
    def place(self) -> str:
        """What Transformers loads on this node."""
        spec = self.spec
        if spec.origin == "folder" and is_url(spec.name):
            if _hash_folder(local := fetched(spec.name, _MODEL_FILES)) != (
                spec.base[3] if spec.base else spec.revision
            ):
                raise InputError(f"The model in {spec.name} has changed meanwhile. Name it with --model to start anew.")
            return str(local)
        if spec.origin == "folder" and not Path(spec.name).is_dir():
            raise InputError(
                f"The node {socket.gethostname()} can't see the model {spec.name}. Give --model a Hugging Face name, "
                "an s3:// or gs:// URL, or a folder that every node mounts."
            )
        return spec.name

    def config(self) -> Any:
        if self.spec.base:
            return self._base().config()
        with loading(self.spec.name):
            return transformers.AutoConfig.from_pretrained(self.place, **self.options())

    def tokenizer(self) -> Any:
        if self.loaded:
            return self.loaded[1]
        if self.spec.base and not adapters.has_file(self.place, "tokenizer_config.json", self.options()["revision"]):
            return self._base().tokenizer()
        with loading(self.spec.name):
            tokenizer = transformers.AutoTokenizer.from_pretrained(self.place, **self.options())
        return _usable(tokenizer, self.spec.name)

    def model(self, dtype: torch.dtype, device: str) -> torch.nn.Module:
        """The stack of layers without any task head, ready for inference, and ours to change."""
        if self.loaded:
            return _encoder_of(_sharing_weights(self.loaded[0])).to(device, dtype).eval()
        if self.spec.base:
            base = self._base()
            with loading(self.spec.name):
                model = adapters.merged(self.place, self.options()["revision"], base.place, base.options())
            return _encoder_of(model).to(device, dtype).eval()
        with loading(self.spec.name):
            model, info = transformers.AutoModel.from_pretrained(
                self.place, dtype=dtype, output_loading_info=True, **self.options()
            )
        # Transformers fills in absent weights at random. Hidden states pass through neither of these.
        absent = sorted(key for key in info["missing_keys"] if not key.startswith(("pooler.", "decoder.")))
        if absent:
            raise InputError(
                f"The checkpoint {self.spec.name} lacks {len(absent)} of its model's weights, such as "
                f"{absent[0]}. Save the whole model with save_pretrained."
            )
        return _encoder_of(model).to(device).eval()

    def options(self) -> dict[str, Any]:
        own = self.spec.base[3] if self.spec.base else self.spec.revision
        return {"revision": own if self.spec.origin == "hub" else None, "trust_remote_code": self.trust_remote_code}

    def _base(self) -> "ModelSource":
        name, origin, revision, _ = self.spec.base or []
        return replace(self, spec=replace(self.spec, name=name, origin=origin, revision=revision, base=None))


def find(name: str, revision: str | None = None, trust_remote_code: bool = False) -> ModelSpec:
    """Identify a hub model, a folder or its URL, without loading its weights."""
    if is_url(name):
        local = str(fetched(name, _MODEL_FILES))
        try:
            return replace(find(local, None, trust_remote_code), name=name.rstrip("/"))
        except InputError as error:
            raise InputError(str(error).replace(local, name)) from None
    folder = Path(name).expanduser()
    if folder.is_dir():
        name = str(folder.resolve())
    with loading(name):
        adapter = adapters.adapter_config(name, revision)
    if adapter:
        return _find_adapter(name, revision, adapter, trust_remote_code)
    if folder.is_dir() and not (folder / "config.json").is_file():
        raise InputError(f"{name} has no config.json. Give --model a folder made by save_pretrained.")
    with loading(name):
        config = transformers.AutoConfig.from_pretrained(name, revision=revision, trust_remote_code=trust_remote_code)
        identity = _identify(name, "config.json", revision)
    return _spec(name, *identity, config)


def recall(spec: ModelSpec, model: Any, tokenizer: Any, trust_remote_code: bool) -> ModelSource:
    """The model that `spec` describes: from where it was, or from the name, folder or loaded `model` given."""
    if spec.origin == IMPORTED:
        raise InputError(f"{NEEDS_MODEL} A classifier must then be trained again.")
    if model is None and spec.origin == "memory":
        raise InputError(
            f"The run was made from a model loaded in Python ({spec.name}), which is needed again. Pass it as model= "
            "in Python, or save it and make the run with --model DIR."
        )
    if model is None and spec.origin == "hub":
        return ModelSource(spec, trust_remote_code)
    if model is None or isinstance(model, str | os.PathLike):
        source = ModelSource(find(os.fspath(model or spec.name), None, trust_remote_code), trust_remote_code)
    else:
        source = adopt(model, tokenizer)
    if source.spec.revision != spec.revision:
        raise InputError(
            f"The model {source.spec.name} is not the one that the run was made with: its revision is "
            f"{source.spec.revision[:12]}, not {spec.revision[:12]}. Give --model an unchanged copy of {spec.name}."
        )
    return source


def _identify(name: str, file: str, revision: str | None) -> tuple[str, str]:
    """A model's origin and revision."""
    if Path(name).is_dir():
        return "folder", _hash_folder(Path(name))
    # The cache keeps each file under the commit that it came from.
    return "hub", Path(str(cached_file(name, file, revision=revision))).parent.name


def _find_adapter(name: str, revision: str | None, config: dict[str, Any], trust_remote_code: bool) -> ModelSpec:
    stated = config.get("base_model_name_or_path")
    if not stated or adapters.adapter_config(stated, config.get("revision")):
        raise InputError(f"The adapter {name} names no whole model as base_model_name_or_path in {adapters.CONFIG}.")
    base, (origin, own) = (
        find(stated, config.get("revision"), trust_remote_code),
        _identify(name, adapters.CONFIG, revision),
    )
    both = _new_hash(f"{base.revision} {own}".encode()).hexdigest()
    return replace(base, name=name, origin=origin, revision=both, base=[base.name, base.origin, base.revision, own])


def adopt(model: Any, tokenizer: Any = None) -> ModelSource:
    """Identify a model that the caller has loaded, by its weights and tokenizer."""
    if not hasattr(model, "state_dict") or not hasattr(model, "config"):
        raise InputError(f"model is a {type(model).__name__}. Give a name, a folder or a transformers model.")
    name = getattr(model, "name_or_path", "")
    for adapter in getattr(model, "peft_config", {}).values():
        adapters.refuse_prompts(adapter, "This PEFT model")
    if tokenizer is None:
        if not name:
            raise InputError("This model doesn't say where it came from. Pass its tokenizer as tokenizer=.")
        with loading(name):
            tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    name = name or type(model).__name__
    # A call to the tokenizer leaves its padding and truncation behind, and a config says where it was saved.
    rules = json.loads(_usable(tokenizer, name).backend_tokenizer.to_str()) | {"padding": 0, "truncation": 0}
    config = model.config.to_dict() | {"_name_or_path": "", "transformers_version": ""}
    state = _new_hash(json.dumps([rules, config], sort_keys=True, default=str).encode())
    for module in model.modules():  # which adapters are on is in neither the weights nor the config
        if hasattr(module, "base_layer"):
            state.update(
                repr([getattr(module, a, None) for a in ("active_adapters", "disable_adapters", "scaling")]).encode()
            )
    for key, tensor in model.state_dict().items():
        state.update(key.encode())
        state.update(tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return ModelSource(_spec(name, "memory", state.hexdigest(), model.config), loaded=(model, tokenizer))


def _spec(name: str, origin: str, revision: str, config: Any) -> ModelSpec:
    text = config.get_text_config()
    depth, width = getattr(text, "num_hidden_layers", None), getattr(text, "hidden_size", None)
    if not isinstance(depth, int) or not isinstance(width, int):
        raise InputError(f"{name} is a {config.model_type} model, not a transformer for text. Give another.")
    parameters = (12 * depth * width + getattr(text, "vocab_size", 0)) * width
    return ModelSpec(name, origin, revision, depth, width, parameters)


def _new_hash(start: bytes = b"") -> Any:
    import xxhash  # here, so that a machine that only checks its GPU needs none

    return xxhash.xxh3_128(start)


def _hash_folder(folder: Path) -> str:
    state = _new_hash()
    for path in sorted({path for pattern in _MODEL_FILES for path in folder.glob(pattern)}):
        if path.name not in _NOT_THE_MODEL:
            state.update(f"{path.name}:{path.stat().st_size}:".encode())
            with path.open("rb") as file:
                while chunk := file.read(1 << 24):
                    state.update(chunk)
    return state.hexdigest()


def _usable(tokenizer: Any, name: str) -> Any:
    if not getattr(tokenizer, "is_fast", False):
        raise InputError(f"{name} has no fast tokenizer (tokenizer.json), which lc-ray needs. Give another.")
    # Given no tokenizer files, Transformers builds a tokenizer of special tokens alone.
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise InputError(f"{name} has no tokenizer files. Save the tokenizer there with save_pretrained.")
    return tokenizer


def _encoder_of(model: Any) -> Any:
    model = model.get_base_model() if hasattr(model, "get_base_model") else model  # a PEFT wrapper
    return model.get_encoder() if model.config.is_encoder_decoder else getattr(model, "base_model", model)


def _sharing_weights(model: torch.nn.Module) -> torch.nn.Module:
    """A copy whose mode, device, dtype and modules can change without touching the original."""
    memo: dict[int, Any] = {
        id(t): torch.nn.Parameter(t.detach(), False) if isinstance(t, torch.nn.Parameter) else t.detach()
        for t in chain(model.parameters(), model.buffers())
    }
    return copy.deepcopy(model, memo)


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Turn Transformers' failures into one message, and silence its reports on unused task heads."""
    log = transformers.logging
    verbosity, bars = log.get_verbosity(), log.is_progress_bar_enabled()
    log.set_verbosity_error()
    log.disable_progress_bar()
    try:
        yield
    except (InputError, FaultError):
        raise
    except Exception as error:  # the hub, tokenizers and safetensors each raise their own kinds
        if "trust_remote_code" in str(error):
            raise InputError(
                f"{name} comes with its own Python code. Read it, then pass --trust-remote-code to run it."
            ) from error
        cause = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
        raise InputError(
            f"Can't load the model {name}: {cause}. Give --model a Hugging Face name such as "
            "google-bert/bert-base-cased, or a folder made by save_pretrained; a private model needs HF_TOKEN."
        ) from error
    finally:
        log.set_verbosity(verbosity)
        if bars:
            log.enable_progress_bar()

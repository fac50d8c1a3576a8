"""Finding, identifying and loading a Hugging Face model."""

import copy
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import safetensors
import torch
import transformers
from torch.overrides import TorchFunctionMode
from transformers.utils import cached_file

from lc_ray.devices import raise_if_gpu_failed
from lc_ray.encode import adapters, embedders, placing, quantised
from lc_ray.encode.architectures import cast, encoder_of, how_to_load, is_decoder, overflows_float16, text_config
from lc_ray.encode.fetching import fetched
from lc_ray.encode.identity import MODEL_FILES, READING_FILES, hash_folder, hash_loaded, new_hash
from lc_ray.encode.spec import IMPORTED, NEEDS_MODEL, ModelSpec
from lc_ray.errors import FaultError, InputError, UnusableModelError
from lc_ray.urls import is_url

# Transformers patches its classes while it loads a model. Two threads that load at once leave them patched for good.
_ONE_LOAD_AT_A_TIME = threading.RLock()
# The precisions that a model can run in, by their names in a safetensors file.
_PRECISIONS = {"F32": "float32", "F16": "float16", "BF16": "bfloat16"}


@dataclass(frozen=True)
class ModelSource:
    """All that a worker needs to load a model.

    Attributes:
        spec: Says which model it is, and where.
        trust_remote_code: Whether Python code that comes with the model may be run.
        loaded: The model and its tokenizer, if the caller loaded them.
        gpus: How many GPUs the weights are spread over.
    """

    spec: ModelSpec
    trust_remote_code: bool = False
    loaded: tuple[Any, Any] | None = None
    gpus: int = 1

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore a pickled source, perhaps on another node."""
        # The cached `place` is a path on the node that pickled it.
        self.__dict__.update({name: value for name, value in state.items() if name != "place"})
        if self.loaded:
            # Transformers learns where a class's hidden states are when an instance is first made, which unpickling
            # skips. So an empty one is made. That fails harmlessly for a user's class that takes other arguments.
            with torch.device("meta"), suppress(TypeError):
                encoder = encoder_of(self.loaded[0])
                type(encoder)(copy.deepcopy(encoder.config))

    @cached_property
    def place(self) -> str:
        """The hub name or the local folder that Transformers loads on this node."""
        spec = self.spec
        if spec.origin == "folder" and is_url(spec.name):
            local = fetched(spec.name, MODEL_FILES + READING_FILES)
            if hash_folder(local) != self._revision_of_files():
                raise InputError(f"The model in {spec.name} has changed meanwhile. Name it with --model to start anew.")
            return str(local)
        if spec.origin == "folder" and not Path(spec.name).is_dir():
            raise InputError(
                f"The node {socket.gethostname()} can't see the model {spec.name}. Give --model a Hugging Face name, "
                "an s3:// or gs:// URL, or a folder that every node mounts."
            )
        return spec.name

    def config(self) -> Any:
        """Load the model's config. An adapter has that of its base model."""
        if self.spec.base:
            return self._base().config()
        with loading(self.spec.name):
            return transformers.AutoConfig.from_pretrained(self.place, **self.options())

    def tokenizer(self) -> Any:
        """Load the model's tokenizer. An adapter that was saved without one has that of its base model."""
        if self.loaded:
            return self.loaded[1]
        if self.spec.base and not adapters.has_file(self.place, "tokenizer_config.json", self.options()["revision"]):
            return self._base().tokenizer()
        with loading(self.spec.name):
            tokenizer = transformers.AutoTokenizer.from_pretrained(self.place, **self.options())
        return _usable(tokenizer, self.spec.name)

    def loaded_depth(self, highest: int | None) -> int:
        """Count the blocks that `model` loads, if no layer above `highest` is needed."""
        if highest is None or self.loaded or self.spec.base:
            return self.spec.depth
        return text_config(placing.cut_short(self.config(), highest)).num_hidden_layers

    def model(self, dtype: torch.dtype, device: str, highest: int | None = None) -> torch.nn.Module:
        """Load the stack of layers without any task head, ready for inference.

        The caller may replace its modules without affecting a model that the user has loaded. Given the `highest`
        layer that is needed, the blocks above it are left out where the architecture allows.
        """
        if self.loaded:
            return self.placed(encoder_of(cast(sharing_weights(self.loaded[0]), dtype)), device).eval()
        if self.spec.base:
            return self.placed(encoder_of(self.merged(dtype, device)), device).eval()
        kind, options = how_to_load(placing.cut_short(self.config(), highest))
        model, missing = self.from_pretrained(kind, dtype, device, **options)
        # Transformers fills in absent weights at random. Hidden states pass through neither of these.
        absent = sorted(key for key in missing if not key.startswith(("pooler.", "decoder.")))
        if absent:
            raise InputError(
                f"The checkpoint {self.spec.name} lacks {len(absent)} of its model's weights, such as "
                f"{absent[0]}. Save the whole model with save_pretrained."
            )
        return encoder_of(model).eval()

    def from_pretrained(self, kind: Any, dtype: torch.dtype, device: str, **options: Any) -> tuple[Any, set[str]]:
        """Load the checkpoint as the class `kind`, straight onto its GPUs. Also name the weights that it lacks."""
        placement = placing.placement(device, self.gpus)
        if self.spec.is_quantised:
            options["config"] = self._without_downloads(options.get("config") or self.config())
        with loading(self.spec.name), placing.explaining_lack_of_room(self.spec.name, self.gpus):
            model, info = kind.from_pretrained(
                self.place, dtype=dtype, output_loading_info=True, **placement, **options, **self.weight_options()
            )
            placing.check_on_gpus(model, self.spec.name, self.gpus)
            return model if placement else model.to(device), set(info["missing_keys"])

    def placed(self, model: torch.nn.Module, device: str) -> torch.nn.Module:
        """Move a model that is already in memory to its device, or spread it over its GPUs."""
        with placing.explaining_lack_of_room(self.spec.name, self.gpus):
            if quantised.is_quantised(model):
                return quantised.on_device(model, device)
            return model.to(device) if self.gpus == 1 else placing.spread(model, self.spec.name, device, self.gpus)

    def merged(self, dtype: torch.dtype, device: str) -> torch.nn.Module:
        """Load an adapter's base model with the adapter, in `dtype`. `device` is where it will run."""
        base = self._base()
        options = base.weight_options() | {"dtype": torch.float32}
        if quantised.is_quantised_checkpoint(base.config()):
            options |= {"dtype": dtype, "config": base._without_downloads(base.config())}
            options |= placing.placement(device, self.gpus)
        with loading(self.spec.name):
            return cast(adapters.merged(self.place, self.options()["revision"], base.place, options), dtype)

    def options(self) -> dict[str, Any]:
        """Return the keyword arguments with which `from_pretrained` loads exactly this model from `place`."""
        revision = self._revision_of_files() if self.spec.origin == "hub" else None
        return {"revision": revision, "trust_remote_code": self.trust_remote_code}

    def weight_options(self) -> dict[str, Any]:
        """Return `options` for loading the weights. Transformers would otherwise run kernels from the hub unasked."""
        return self.options() | {"use_kernels": False}

    def _without_downloads(self, config: Any) -> Any:
        return quantised.without_downloads(config, self.spec.name, self.trust_remote_code)

    def _revision_of_files(self) -> str:
        """Return the revision of the files at `spec.name`. An adapter's `spec.revision` covers its base model too."""
        return self.spec.base[3] if self.spec.base else self.spec.revision

    def _base(self) -> "ModelSource":
        """Return the source of an adapter's base model."""
        name, origin, revision, _ = self.spec.base or []
        return replace(self, spec=replace(self.spec, name=name, origin=origin, revision=revision, base=None))


def find(name: str, revision: str | None = None, trust_remote_code: bool = False) -> ModelSpec:
    """Identify a hub model, a folder or its URL, without loading its weights."""
    if is_url(name):
        local = str(fetched(name, MODEL_FILES + READING_FILES))
        try:
            return replace(find(local, None, trust_remote_code), name=name.rstrip("/"))
        except UnusableModelError as error:
            raise UnusableModelError(error.cause.replace(local, name), error.advice) from None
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
        raise UnusableModelError(f"{name} has no config.json.", "Give --model a folder made by save_pretrained.")
    with loading(name):
        config = transformers.AutoConfig.from_pretrained(name, revision=revision, trust_remote_code=trust_remote_code)
        identity = _identify(name, "config.json", revision)
        saved_in = _stated_dtype(config) or _dtype_of_files(folder)
    return _spec(name, *identity, config, saved_in, quantised.is_quantised_checkpoint(config))


def _stated_dtype(config: Any) -> str | None:
    """Read a checkpoint's precision from its config, which for a model with towers may state it only for those."""
    dtype = config.dtype or text_config(config).dtype
    return str(dtype).removeprefix("torch.") if dtype else None


def _dtype_of_files(folder: Path) -> str | None:
    """Read the precision of the first weights in a folder, as Transformers does where the config states none."""
    for path in sorted(folder.glob("*.safetensors"))[:1]:
        with safetensors.safe_open(path, "pt") as file:
            types = (file.get_slice(key).get_dtype() for key in file.keys())  # noqa: SIM118
            return next((_PRECISIONS[name] for name in types if name in _PRECISIONS), None)
    return None


def recall(spec: ModelSpec, model: Any, tokenizer: Any, trust_remote_code: bool, gpus: int = 1) -> ModelSource:
    """Find again the model that `spec` describes: where it was, or at the name, folder or loaded `model` given.

    Raises:
        InputError: If the model can't be found, or is not the same one.
    """
    if spec.origin == IMPORTED:
        raise InputError(f"{NEEDS_MODEL} A classifier must then be trained again.")
    if model is None and spec.origin == "memory":
        raise InputError(
            f"The run was made from a model loaded in Python ({spec.name}), which is needed again. Pass it as model= "
            "in Python, or save it and make the run with --model DIR."
        )
    if model is None and spec.origin == "hub":
        return ModelSource(spec, trust_remote_code, gpus=gpus)
    if model is None or isinstance(model, str | os.PathLike):
        source = ModelSource(find(os.fspath(model or spec.name), None, trust_remote_code), trust_remote_code)
    else:
        source = adopt(model, tokenizer)
    if source.spec.revision != spec.revision:
        raise InputError(
            f"The model {source.spec.name} is not the one that the run was made with: its revision is "
            f"{source.spec.revision[:12]}, not {spec.revision[:12]}. Give --model an unchanged copy of {spec.name}."
        )
    return replace(source, gpus=gpus)


def _identify(name: str, file: str, revision: str | None) -> tuple[str, str]:
    """Return a model's origin and its revision. `file` is one that the model has on the hub."""
    if Path(name).is_dir():
        return "folder", hash_folder(Path(name))
    # The cache keeps each file under the commit that it came from.
    return "hub", Path(str(cached_file(name, file, revision=revision))).parent.name


def _find_adapter(name: str, revision: str | None, config: dict[str, Any], trust_remote_code: bool) -> ModelSpec:
    """Identify a PEFT adapter, given its config, together with the base model that the config names."""
    stated = config.get("base_model_name_or_path")
    if not stated or adapters.adapter_config(stated, config.get("revision")):
        raise InputError(f"The adapter {name} names no whole model as base_model_name_or_path in {adapters.CONFIG}.")
    base = find(stated, config.get("revision"), trust_remote_code)
    origin, adapter_revision = _identify(name, adapters.CONFIG, revision)
    joint_revision = new_hash(f"{base.revision} {adapter_revision}".encode()).hexdigest()
    lineage = [base.name, base.origin, base.revision, adapter_revision]
    return replace(base, name=name, origin=origin, revision=joint_revision, base=lineage)


def adopt(model: Any, tokenizer: Any = None) -> ModelSource:
    """Identify a model that the caller has loaded, by its weights and tokenizer."""
    if embedders.is_sentence_transformer(model):
        return adopt(embedders.take_transformer(sharing_weights(model)), tokenizer or model.tokenizer)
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
    revision = hash_loaded(model, _usable(tokenizer, name))
    # Some weights stay in float32 whatever the model's precision, so a 16-bit one decides.
    precisions = {str(weight.dtype).removeprefix("torch.") for weight in model.parameters()}
    loaded_in = next((dtype for dtype in ("bfloat16", "float16") if dtype in precisions), "float32")
    spec = _spec(name, "memory", revision, model.config, loaded_in, quantised.is_quantised(model))
    return ModelSource(spec, loaded=(model, tokenizer))


def _spec(name: str, origin: str, revision: str, config: Any, saved_in: Any, is_quantised: bool) -> ModelSpec:
    text = text_config(config)
    depth = getattr(text, "num_hidden_layers", None)
    width = getattr(text, "hidden_size", None)
    if not isinstance(depth, int) or not isinstance(width, int):
        raise InputError(f"{name} is a {config.model_type} model, not a transformer for text. Give another.")
    parameters = (12 * depth * width + getattr(text, "vocab_size", 0)) * width
    return ModelSpec(
        name,
        origin,
        revision,
        depth,
        width,
        parameters,
        is_decoder=is_decoder(config),
        saved_in=saved_in if saved_in in _PRECISIONS.values() else None,
        overflows_float16=overflows_float16(config),
        is_quantised=is_quantised,
    )


def _usable(tokenizer: Any, name: str) -> Any:
    """Return the tokenizer, or raise InputError if it is a slow one or has no vocabulary."""
    if not getattr(tokenizer, "is_fast", False):
        raise InputError(f"{name} has no fast tokenizer (tokenizer.json), which lc-ray needs. Give another.")
    # Given no tokenizer files, Transformers builds a tokenizer of special tokens alone.
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise InputError(f"{name} has no tokenizer files. Save the tokenizer there with save_pretrained.")
    return tokenizer


def sharing_weights(model: torch.nn.Module) -> torch.nn.Module:
    """Copy a model without copying its weights. The copy's mode, device, dtype and modules can change freely."""
    # deepcopy takes an object that is in its memo as copied already.
    memo: dict[int, Any] = {}
    for parameter in model.parameters():
        memo[id(parameter)] = _sharing_values(parameter)
    with _SharingTensors():
        return copy.deepcopy(model, memo)


def _sharing_values(parameter: torch.nn.Parameter) -> torch.Tensor:
    """Make another parameter with the same values. A quantised one keeps its class, and the scales that it holds."""
    if not issubclass(type(parameter), torch.nn.Parameter):
        return torch.nn.Parameter(parameter.detach(), requires_grad=False)
    twin = parameter.data.as_subclass(type(parameter))
    vars(twin).update(vars(parameter))
    return twin


class _SharingTensors(TorchFunctionMode):
    """Makes deepcopy share the values of buffers, and of tensors that a module holds in any other way."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return args[0].detach() if func is torch.Tensor.__deepcopy__ else func(*args, **(kwargs or {}))


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Turn Transformers' failures into one message, and silence its reports on unused task heads.

    A model that needs its own code is recognised by the error's text, since Transformers raises a plain ValueError.
    A GPU's own failure is a FaultError, which doesn't blame the model.
    """
    log = transformers.logging
    verbosity = log.get_verbosity()
    had_bars = log.is_progress_bar_enabled()
    log.set_verbosity_error()
    log.disable_progress_bar()
    try:
        with _ONE_LOAD_AT_A_TIME:
            yield
    except (InputError, FaultError):
        raise
    except Exception as error:  # The hub, tokenizers and safetensors each raise different classes.
        raise_if_gpu_failed(error)
        if "trust_remote_code" in str(error):
            raise InputError(
                f"{name} comes with its own Python code. Read it, then pass --trust-remote-code to run it."
            ) from error
        cause = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
        raise UnusableModelError(
            f"Can't load the model {name}: {cause}.",
            "Give --model a Hugging Face name such as "
            "google-bert/bert-base-cased, or a folder made by save_pretrained; a private model needs HF_TOKEN.",
        ) from error
    finally:
        log.set_verbosity(verbosity)
        if had_bars:
            log.enable_progress_bar()

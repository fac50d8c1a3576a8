"""Sentence Transformers models: what their `encode` does to a text, and the modules that follow their transformer.

The transformer is run as any other is. The modules after it, such as pooling, dense layers and normalising, are that
library's own, and are loaded only for a run of sentences.
"""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from lc_ray.encode.adapters import has_file
from lc_ray.encode.identity import hash_folder, hash_modules
from lc_ray.encode.reading import Embedder
from lc_ray.errors import InputError

if TYPE_CHECKING:
    from lc_ray.encode.model import ModelSource

_LIBRARY = "sentence_transformers"
# A transformer that was taken out of a loaded SentenceTransformer holds the `_Stated` of that as this attribute.
_ATTRIBUTE = "lc_ray_embedder"
# The settings of the transformer are in the first of these files that a model has.
_TRANSFORMER_FILES = [
    f"sentence_{family}_config.json"
    for family in ("bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet")
]
# With any of these, the library runs the transformer in a way of its own.
_OTHER_WAYS = ("processing_kwargs", "config_kwargs", "config_args", "processor_kwargs", "tokenizer_args")
_FIRST_OR_LAST = {"cls": "first", "cls_token": "first", "lasttoken": "last"}


@dataclass(frozen=True)
class _Stated:
    """What a Sentence Transformers model says of itself.

    Attributes:
        embedder: How it reads a text.
        modules: Those after the transformer: loaded, or as entries of the file modules.json.
        most_dimensions: How many of a sentence vector's numbers it keeps, if not all.
        obstacle: Why its `encode` can't be followed here, if it can't.
    """

    embedder: Embedder
    modules: list[Any]
    most_dimensions: int | None
    obstacle: str | None


class SentenceModules:
    """Turns a batch's hidden states into the sentence vectors that `encode` gives.

    Attributes:
        digest: Stands for the modules' settings and weights, where the model's revision doesn't cover those.
    """

    def __init__(self, source: "ModelSource", device: str, prompt_length: int = 0) -> None:
        """Load the modules. `prompt_length` counts the pieces that come before a sentence's own, if it has a prompt."""
        stated = _stated(source)
        if stated is None:
            raise InputError(f"{source.spec.name} lacks the Sentence Transformers modules that the run was made with.")
        if stated.obstacle:
            raise InputError(
                f"lc-ray can't give the vectors that Sentence Transformers gives for {source.spec.name}, which "
                f"{stated.obstacle}. Cluster that library's vectors with `lc-ray cluster`, or give --sentence-pooling."
            )
        self._most_dimensions = stated.most_dimensions
        self._prompt = {"prompt_length": prompt_length} if prompt_length else {}
        self._device = device
        self._modules = _loaded_modules(source, stated).to(device, torch.float32).eval()
        self.digest = _digest(source, stated)

    def __call__(self, state: torch.Tensor, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
        """Give float32 vectors of (sentences, width), from states of (sentences, length, width) and their inputs."""
        features = {**inputs, **self._prompt, "token_embeddings": state.to(self._device).float()}
        with torch.inference_mode():
            return self._modules(features)["sentence_embedding"][:, : self._most_dimensions]


def find_embedder(source: "ModelSource", with_modules: bool) -> Embedder | None:
    """Describe how a Sentence Transformers model reads, or return None for any other model.

    `with_modules` says that a sentence's vector is to come from its modules.
    """
    stated = _stated(source)
    if stated is None:
        return None
    if not with_modules:
        return stated.embedder
    modules = SentenceModules(source, "cpu")
    pieces = torch.ones(1, 2, dtype=torch.int64)
    vectors = modules(torch.ones(1, 2, source.spec.width), {"input_ids": pieces, "attention_mask": pieces})
    return replace(stated.embedder, width=vectors.shape[1], digest=modules.digest)


def stated_pooling(source: "ModelSource") -> str | None:
    """Name whichever of "first", "last" and "mean" is nearest to a Sentence Transformers model's pooling."""
    if source.loaded:
        stated = _stated(source)
        configs = [module.get_config_dict() for module in stated.modules[:1]] if stated else []
    else:
        configs = [_json(source, "1_Pooling/config.json")]
    if not any(configs):
        return None
    for config in configs:
        for mode, pooling in _FIRST_OR_LAST.items():
            if config.get(f"pooling_mode_{mode}") or config.get("pooling_mode") == mode:
                return pooling
    return "mean"


def is_sentence_transformer(model: Any) -> bool:
    """Tell whether an object is a loaded SentenceTransformer, without importing its library."""
    return any(kind.__name__ == "SentenceTransformer" for kind in type(model).__mro__)


def take_transformer(model: Any) -> Any:
    """Return the transformer of a loaded SentenceTransformer, with all else that the model says attached to it."""
    first, *modules = model
    if not hasattr(first, "auto_model"):
        raise InputError(f"This SentenceTransformer begins with a {type(first).__name__}, and not with a transformer.")
    prompt = model.prompts.get(model.default_prompt_name) or ""
    classes = [f"{type(module).__module__}.{type(module).__name__}" for module in model]
    obstacle = _obstacle(classes, json.loads(json.dumps(first.get_config_dict(), default=str)))
    embedder = Embedder(prompt, model.max_seq_length, bool(first.do_lower_case))
    setattr(first.auto_model, _ATTRIBUTE, _Stated(embedder, modules, model.truncate_dim, obstacle))
    return first.auto_model


def _stated(source: "ModelSource") -> _Stated | None:
    """Read what a model says in the files of Sentence Transformers. Return None if it has no such files."""
    if source.loaded:
        return getattr(source.loaded[0], _ATTRIBUTE, None)
    entries = _json(source, "modules.json")
    of_model = _json(source, "config_sentence_transformers.json") if entries else {}
    if not entries or of_model.get("model_type", "SentenceTransformer") != "SentenceTransformer":
        return None
    of_transformer: dict[str, Any] = next(filter(None, (_json(source, name) for name in _TRANSFORMER_FILES)), {})
    prompt = (of_model.get("prompts") or {}).get(of_model.get("default_prompt_name")) or ""
    embedder = Embedder(prompt, of_transformer.get("max_seq_length"), bool(of_transformer.get("do_lower_case")))
    obstacle = _obstacle([entry["type"] for entry in entries], of_transformer)
    return _Stated(embedder, entries[1:], of_model.get("truncate_dim"), obstacle)


def _obstacle(classes: list[str], of_transformer: dict[str, Any]) -> str | None:
    """Say what keeps a model's `encode` from being one plain pass of its transformer, and then its other modules."""
    names = [path.rpartition(".")[2] for path in classes]
    foreign = [path for path in classes if not path.startswith(f"{_LIBRARY}.")]
    if foreign:
        return f"has a module of its own, {foreign[0]:.80}"
    # These two read every layer, or choose among several transformers.
    unusable = {"WeightedLayerPooling", "Router", "Asym"} & set(names)
    if unusable or names[0] != "Transformer" or "Pooling" not in names:
        return f"consists of {', '.join(names)}"
    modalities = of_transformer.get("modality_config") or {}
    output = modalities.get("text", {}).get("method_output_name", "last_hidden_state")
    if "message" in modalities or output != "last_hidden_state":
        return "reads a text as a conversation, or pools something else than its last layer"
    return next((f"sets {name}" for name in _OTHER_WAYS if of_transformer.get(name)), None)


def _json(source: "ModelSource", name: str) -> Any:
    """Read one of a model's files. An absent one counts as empty."""
    path = has_file(source.place, name, source.options()["revision"])
    try:
        return json.loads(Path(path).read_bytes()) if path else {}
    except ValueError as error:
        raise InputError(f"{name} of {source.spec.name} is not JSON: {error}.") from None


def _loaded_modules(source: "ModelSource", stated: _Stated) -> torch.nn.Sequential:
    from sentence_transformers.util import import_from_string

    from lc_ray.encode.model import loading, sharing_weights

    if source.loaded:
        return torch.nn.Sequential(*map(sharing_weights, stated.modules))
    with loading(source.spec.name):
        modules = []
        for entry in stated.modules:
            kind: Any = import_from_string(entry["type"])
            modules.append(kind.load(source.place, subfolder=entry["path"], **source.options()))
    return torch.nn.Sequential(*modules)


def _digest(source: "ModelSource", stated: _Stated) -> str | None:
    if source.loaded:
        return hash_modules(stated.modules)
    if source.spec.origin == "hub":
        return None
    return " ".join(hash_folder(Path(source.place, entry["path"]))[:12] for entry in stated.modules)

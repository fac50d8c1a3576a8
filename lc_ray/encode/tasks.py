"""What a model's head does, and loading the model with that head."""

from enum import Enum
from typing import Any

import torch
import transformers
from transformers.models.auto import modeling_auto

from lc_ray.encode import adapters
from lc_ray.encode.architectures import cast, is_decoder
from lc_ray.encode.model import ModelSource, sharing_weights
from lc_ray.errors import InputError


class Task(Enum):
    """The kinds of head whose output lc-ray can read. Each value names the kind in messages."""

    SEQUENCE = "text classifier"
    TOKEN = "token classifier"
    CAUSAL = "decoder"
    MASKED = "masked language model"


CLASSIFIERS = (Task.SEQUENCE, Task.TOKEN)
_AUTO_CLASSES = {
    Task.SEQUENCE: "AutoModelForSequenceClassification",
    Task.TOKEN: "AutoModelForTokenClassification",
    Task.CAUSAL: "AutoModelForCausalLM",
    Task.MASKED: "AutoModelForMaskedLM",
}
_CLASS_ENDINGS = {
    "ForSequenceClassification": Task.SEQUENCE,
    "ForTokenClassification": Task.TOKEN,
    "ForCausalLM": Task.CAUSAL,
    "ForMaskedLM": Task.MASKED,
}


def task_of(source: ModelSource) -> Task | None:
    """Tell what a model's head does, without loading its weights. None means that it has no head of these kinds."""
    if source.loaded:
        model = _without_peft(source.loaded[0])
        config = model.config
        class_names = [kind.__name__ for kind in type(model).__mro__]
    elif source.spec.base:
        config = source.config()
        class_names = [adapters.trained_class(source.place, source.options()["revision"])]
    else:
        config = source.config()
        class_names = config.architectures or []
    for name in class_names:
        task = _task_of_class(name, config)
        if task:
            return task
    return None


def _task_of_class(name: str, config: Any) -> Task | None:
    for ending, task in _CLASS_ENDINGS.items():
        if name.endswith(ending):
            return task
    # Older classes have names of their own, such as GPT2LMHeadModel and BertForPreTraining.
    if name in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.values():
        return Task.CAUSAL
    # A decoder that reads images or sound too is named like an encoder-decoder.
    if name.endswith("ForConditionalGeneration") and is_decoder(config):
        return Task.CAUSAL
    is_masked = config.model_type in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
    return Task.MASKED if is_masked and name.endswith("ForPreTraining") else None


def require_task(source: ModelSource, purpose: str) -> Task:
    """Tell what a model's head does, or raise InputError if it has none. `purpose` ends "it has no output to"."""
    task = task_of(source)
    if task is None:
        raise InputError(
            f"{source.spec.name} has no head for classifying or for predicting words, so it has no output to "
            f"{purpose}. Make the run with a --model that was saved with its head, such as a fine-tuned classifier."
        )
    return task


def class_names(source: ModelSource) -> list[str]:
    """List a classifier's classes, without loading its weights."""
    config = source.loaded[0].config if source.loaded else source.config()
    return [str(config.id2label[number]) for number in range(config.num_labels)]


def is_multi_label(config: Any) -> bool:
    """Tell whether a classifier decides on each class apart, and not on one of them all."""
    return getattr(config, "problem_type", None) == "multi_label_classification"


def load_with_head(source: ModelSource, task: Task, dtype: torch.dtype, device: str) -> Any:
    """Load the whole model, ready for inference. Changing it doesn't affect a model that the user has loaded.

    Raises:
        InputError: The checkpoint lacks some of the weights, which Transformers would fill in at random.
    """
    name = source.spec.name
    if source.loaded:
        model: Any = source.placed(cast(_without_peft(sharing_weights(source.loaded[0])), dtype), device)
    elif source.spec.base:
        model = source.placed(source.merged(dtype, device), device)
    else:
        model, missing = source.from_pretrained(_class_with_head(source.config(), task), dtype, device)
        if missing:
            raise InputError(
                f"The checkpoint {name} lacks weights of its head, such as {min(missing)}. "
                "Save the whole model with save_pretrained."
            )
    return model.requires_grad_(False).eval()


def _class_with_head(config: Any, task: Task) -> Any:
    """Choose the class that loads a checkpoint with its head."""
    if task is Task.CAUSAL and config.model_type in modeling_auto.MODEL_FOR_MULTIMODAL_LM_MAPPING_NAMES:
        return transformers.AutoModelForMultimodalLM
    return getattr(transformers, _AUTO_CLASSES[task])


def _without_peft(model: Any) -> Any:
    return model.get_base_model() if hasattr(model, "get_base_model") else model

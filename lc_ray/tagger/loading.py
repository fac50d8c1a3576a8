"""Finding and loading a tagger: one of ours, or any Hugging Face model for token classification."""

from dataclasses import replace
from typing import Any

import safetensors.torch
import torch
import transformers

from lc_ray.encode.model import ModelSource, find, loading
from lc_ray.errors import InputError
from lc_ray.run.manifest import MANIFEST, MANIFEST_COPY
from lc_ray.store.folder import Folder
from lc_ray.tagger.head import Head
from lc_ray.tagger.spec import ENCODER, TaggerSpec, read_tagger


def find_tagger(name: str, trust_remote_code: bool = False) -> TaggerSpec:
    """Identify a tagger, given a folder from `lc-ray tagger train` or a Hugging Face token-classification model.

    Raises:
        InputError: The tagger can't be found, is unfinished, or is another kind of model.
    """
    if {MANIFEST, MANIFEST_COPY} & set(Folder(name).sizes()):
        return read_tagger(name)
    encoder = find(name, None, trust_remote_code)
    if encoder.base:
        raise InputError(f"{name} is an adapter. To tag with it, merge it into its model and save that.")
    config = ModelSource(encoder, trust_remote_code).config()
    if not any(kind.endswith("ForTokenClassification") for kind in config.architectures or []):
        raise InputError(
            f"{name} is not a token-classification model. Give one such as dslim/bert-base-NER, "
            f"or train a tagger on it with `lc-ray tagger train --model {name}`."
        )
    tags = [config.id2label[number] for number in range(config.num_labels)]
    # Such models learn each word's tag at its first piece.
    return TaggerSpec(name, encoder.revision, encoder, [encoder.depth], "first", tags, None)


def find_encoder(tagger: TaggerSpec, trust_remote_code: bool) -> ModelSource:
    """Locate the encoder whose vectors a tagger reads. A fine-tuned one lies inside the tagger's folder.

    Raises:
        InputError: The encoder is in a folder, and has changed since the tagger was trained.
    """
    spec = tagger.encoder
    if tagger.head and tagger.head.fine_tuned:
        folder = Folder(tagger.url)
        spec = replace(spec, name=folder.full(ENCODER) if folder.on_disk else folder.shown(ENCODER))
    if spec.origin == "folder" and find(spec.name, None, trust_remote_code).revision != spec.revision:
        raise InputError(f"The model in {spec.name} has changed since {tagger.url} was trained. Train it again.")
    return ModelSource(spec, trust_remote_code)


def load_head(tagger: TaggerSpec, trust_remote_code: bool) -> torch.nn.Module:
    """Load the part of a tagger that turns vectors into a logit for each tag."""
    if tagger.head is None:
        return _hugging_face_head(tagger, trust_remote_code)
    head = Head(len(tagger.layers) * tagger.encoder.width, tagger.head.hidden, len(tagger.tags))
    weights = Folder(tagger.url).get_checked(tagger.head.file)
    head.load_state_dict(safetensors.torch.load(weights))
    return head.eval()


def _hugging_face_head(tagger: TaggerSpec, trust_remote_code: bool) -> torch.nn.Module:
    """Cut the head from a Hugging Face tagger, and check that it alone gives the whole model's answer."""
    source = ModelSource(tagger.encoder, trust_remote_code)
    with loading(tagger.url):
        model, info = transformers.AutoModelForTokenClassification.from_pretrained(
            source.place, dtype=torch.float32, output_loading_info=True, **source.weight_options()
        )
    if info["missing_keys"]:
        raise InputError(f"{tagger.url} lacks weights, such as {min(info['missing_keys'])}. Save the whole model.")
    after_encoder = [child for child in model.children() if child is not model.base_model]
    head = torch.nn.Sequential(*after_encoder).eval()
    if not _gives_same_logits(head, model.eval(), source.tokenizer()):
        raise InputError(
            f"{tagger.url} doesn't tag each word from its last layer alone, as lc-ray needs. Give another."
        )
    return head


def _gives_same_logits(head: torch.nn.Module, model: Any, tokenizer: Any) -> bool:
    """Tell whether `head`, applied to the last layer of a short text, gives the logits of the whole model."""
    inputs = tokenizer("the a the", return_tensors="pt")
    with torch.inference_mode():
        expected = model(**inputs).logits
        last_layer = model.base_model(**inputs)[0]
        try:
            return torch.allclose(head(last_layer), expected, atol=1e-4)
        except (RuntimeError, TypeError):
            return False

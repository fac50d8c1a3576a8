"""The releases of SAELens's registry, with small random weights in each one's own layout of files.

This tries the first autoencoder of every release, and prints which of them lc-ray takes, without any download:

    python tests/published_autoencoders.py

The weights' sizes are overridden. Where a real repository names the hook in a file, it is taken from the ID.
"""

import json
import re
import tempfile
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import torch
import yaml
from huggingface_hub.errors import LocalEntryNotFoundError
from sae_lens.loading import pretrained_sae_loaders as loaders
from safetensors.torch import load_file, save_file

from lc_ray import InputError
from lc_ray.encode.autoencoder_files import read_autoencoder
from lc_ray.encode.autoencoder_hooks import check_fits, hook_of
from lc_ray.encode.autoencoder_libraries import registry
from lc_ray.encode.places import ROLES, Place, Site
from lc_ray.encode.reading import Reading
from lc_ray.encode.spec import ModelSpec

WIDTH = 32
FEATURES = 64
SIZES = {"d_in": WIDTH, "d_sae": FEATURES, "d_out": WIDTH}


def files_of(release, sae_id):
    """Make the files of one autoencoder, by their paths in its repository."""
    lookup = registry()[release]
    folder = lookup.saes_map[sae_id]
    generator = torch.Generator().manual_seed(0)
    encoder, decoder = 0.2 * torch.randn(2, FEATURES, WIDTH, generator=generator)
    bias = -1 - torch.rand(FEATURES, generator=generator)
    offset = 0.1 * torch.randn(WIDTH, generator=generator)
    threshold = torch.full((FEATURES,), 0.1)
    biases = {"b_enc": bias, "b_dec": offset}
    usual = {"W_enc": encoder.T, "W_dec": decoder, **biases}
    linear = {"encoder.weight": encoder, "encoder.bias": bias, "decoder.weight": decoder.T, "decoder.bias": offset}
    layer = re.search(r"\d+", sae_id + " 0")[0]
    hook = re.search(r"blocks\.\d+\.(mlp\.|attn\.)?hook_[a-z_]*[a-z]|$", sae_id)[0] or f"blocks.{layer}.hook_resid_post"

    match lookup.conversion_func:
        case None:
            config = {**SIZES, "dtype": "torch.float32", "hook_point": hook, "model_name": lookup.model}
            config["normalize_activations"] = sae_id in lookup.norm_scaling_factor
            return {f"{folder}/cfg.json": config, f"{folder}/sae_weights.safetensors": usual}
        case "gemma_2" | "gemma_2_transcoder":
            return {f"{folder}/params.npz": usual | {"threshold": threshold}}
        case "gemma_3":
            weights = {"w_enc": encoder.T, "w_dec": decoder, "threshold": threshold, **biases}
            skip = {"affine_skip_connection": torch.eye(WIDTH)} if "affine" in folder else {}
            return {f"{folder}/params.safetensors": weights | skip}
        case "llama_scope":
            place = {"r": "resid_post", "a": "attn_out", "m": "mlp_out"}[sae_id.split("_")[0][-1]]
            config = {"d_model": WIDTH, "d_sae": FEATURES, "hook_point_in": f"blocks.{layer}.hook_{place}"}
            config |= {"jump_relu_threshold": 0.1, "dataset_average_activation_norm": {"in": 3.0}}
            return {f"{folder}/hyperparams.json": config, f"{folder}/checkpoints/final.safetensors": linear}
        case "llama_scope_r1_distill":
            config = {"d_model": WIDTH, "expansion_factor": 2, "hook_point_in": hook}
            weights = linear | {"log_jumprelu_threshold": threshold.log()}
            return {f"{folder}/config.json": config, f"{folder}/sae_weights.safetensors": weights}
        case "dictionary_learning_1":
            trainer = {"layer": layer, "dict_class": "AutoEncoderTopK", "k": 4, "lm_name": lookup.model}
            config = {"trainer": trainer | {"activation_dim": WIDTH, "dict_size": FEATURES}, "buffer": {"ctx_len": 8}}
            return {f"{folder}/config.json": config, f"{folder}/ae.pt": linear | {"b_dec": offset}}
        case "connor_rob_hook_z":
            config = {"act_size": WIDTH, "dict_size": FEATURES, "act_name": f"blocks.{layer}.attn.hook_z"}
            return {folder.split(".pt")[0] + "_cfg.json": config, folder: usual}
        case "qwen_scope":
            return {folder: {"W_enc": encoder, "W_dec": decoder.T, **biases}}
        case "deepseek_r1":
            return {folder: linear}
        case "goodfire":
            return {folder: {name.replace(".", "_linear."): tensor for name, tensor in linear.items()}}
        case "mwhanna_transcoder":
            config = {"d_model": {"value": WIDTH}, "d_feature": {"value": FEATURES}, "batch_size": {"value": 8}}
            return {"wandb-config.yaml": config, folder: usual | {"W_enc": encoder}}
        case "mntss_clt_layer_transcoder":
            config = {"model_name": "", "feature_input_hook": "hook_resid_mid", "feature_output_hook": "hook_mlp_out"}
            reading = {f"{name}_{folder}": tensor for name, tensor in {"W_enc": encoder, **biases}.items()}
            writing = {f"W_dec_{folder}": decoder[:, None]}
            return {
                "config.yaml": config,
                f"W_enc_{folder}.safetensors": reading,
                f"W_dec_{folder}.safetensors": writing,
            }
        case "befond":
            run = folder.rsplit("/checkpoints/", 1)[0]
            model = {"input_dim": WIDTH, "num_latents": FEATURES, "inference_integrator": "etd1"}
            weights = {"decoder": decoder.T, "prior_logits": bias, "bias": offset, "log_variance": offset.clone()}
            arrays = {"mean": offset, "whitener": torch.eye(WIDTH), "dewhitener": torch.eye(WIDTH)}
            files = {f"{run}/normalization/{name}.npy": array for name, array in arrays.items()}
            return files | {f"{run}/config.json": {"model": model, "evaluation": {"steps": 3}}, folder: weights}
        case "temporal":
            from sae_lens import TemporalSAE, TemporalSAEConfig

            shape = {"n_heads": 2, "n_attn_layers": 1, "bottleneck_factor": 2, "sae_diff_type": "topk", "kval_topk": 4}
            shape["tied_weights"] = True
            weights = TemporalSAE(TemporalSAEConfig(WIDTH, FEATURES, **shape)).state_dict()
            config = {"llm": {"dimin": WIDTH}, "data": {"dtype": "float32"}}
            config["sae"] = shape | {"exp_factor": 2, "scaling_factor": 1.0}
            weights |= {"D": decoder, "b": offset}
            return {f"{folder}/conf.yaml": config, f"{folder}/latest_ckpt.safetensors": weights}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix in (".json", ".yaml"):
        path.write_text((json.dumps if path.suffix == ".json" else yaml.safe_dump)(content))
    elif path.suffix == ".safetensors":
        save_file({name: tensor.contiguous().clone() for name, tensor in content.items()}, path)
    elif path.suffix == ".npz":
        np.savez(path, **{name: tensor.numpy() for name, tensor in content.items()})
    elif path.suffix == ".npy":
        np.save(path, content.numpy())
    else:
        torch.save(content, path)


@contextmanager
def published(release, sae_id, hub):
    """Have SAELens find one autoencoder's files under the folder `hub`, in place of downloading them."""
    lookup = registry()[release]
    for name, content in files_of(release, sae_id).items():
        write(hub / lookup.repo_id / name, content)

    def download(repo_id, filename, subfolder="", **_):
        path = hub / repo_id / subfolder / filename
        if not path.is_file():
            raise LocalEntryNotFoundError(f"{filename} is not in {repo_id}")
        return str(path)

    def shapes(repo_id, filename):
        return {name: list(tensor.shape) for name, tensor in load_file(download(repo_id, filename)).items()}

    fewer_active = {"activation_fn_kwargs": {"k": 4}} if lookup.conversion_func == "qwen_scope" else {}
    with ExitStack() as patches:
        overrides = (lookup.config_overrides or {}) | SIZES | fewer_active
        patches.enter_context(mock.patch.object(lookup, "config_overrides", overrides))
        patches.enter_context(mock.patch.object(loaders, "hf_hub_download", download))
        patches.enter_context(mock.patch.object(loaders, "get_safetensors_tensor_shapes", shapes))
        yield


def first_of(release):
    """Choose a release's first autoencoder that reads inside or between blocks."""
    return next(sae_id for sae_id in registry()[release].saes_map if "embedding" not in sae_id)


def site_needed(autoencoder):
    """Name the --site of a run that an autoencoder fits. Raises InputError if lc-ray knows none."""
    hook = hook_of(autoencoder)
    if hook is None:
        raise InputError(f"lc-ray doesn't know the place {autoencoder.hook}.")
    site = Site(hook.site, "module", WIDTH, places=(Place("module"),) * 100) if hook.site in ROLES else None
    check_fits(autoencoder, ModelSpec("model", "hub", "", 100, WIDTH, 0), Reading(site=site), "It")
    return site.name if site else "residual"


def main():
    taken = Counter()
    for release in registry():
        sae_id = first_of(release)
        with tempfile.TemporaryDirectory() as hub, published(release, sae_id, Path(hub)):
            try:
                autoencoder = read_autoencoder(f"{release}/{sae_id}")
                taken[site_needed(autoencoder), "transcoder" if autoencoder.is_transcoder else "autoencoder"] += 1
            except InputError as error:
                print(f"Refused {release}: {error}")
    print(*(f"{count} of kind {kind} at --site {site}" for (site, kind), count in taken.most_common()), sep="\n")
    print(f"lc-ray takes {taken.total()} of {len(registry())} releases.")


if __name__ == "__main__":
    main()

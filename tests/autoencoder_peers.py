"""Train tiny sparse autoencoders with SAELens and sparsify, and store them with those libraries' own results.

This writes tests/stored/autoencoders.zip. Run it as:

    python tests/autoencoder_peers.py

The stored ones are from SAELens 6.60 and sparsify 1.3.
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

os.environ["SPARSIFY_DISABLE_TRITON"] = "1"

import datasets
import sae_lens
import safetensors.torch
import sparsify
import tiny
import torch
from sae_lens.config import SAETrainerConfig
from sae_lens.saes.sae import SAEMetadata
from sae_lens.training.sae_trainer import SAETrainer

SAELENS_KINDS = {
    "standard": ("Standard", {}),
    "gated": ("Gated", {}),
    "jumprelu": ("JumpReLU", {"jumprelu_init_threshold": 0.05, "l0_coefficient": 0.05}),
    "topk": ("TopK", {"k": 4}),
    "batchtopk": ("BatchTopK", {"k": 4}),
    "layer_norm": ("Standard", {"normalize_activations": "layer_norm", "apply_b_dec_to_input": False}),
    "constant_norm": ("Standard", {"normalize_activations": "constant_norm_rescale"}),
    "average_norm": ("Standard", {"normalize_activations": "expected_average_only_in"}),
}


def train_saelens(kind, options, vectors, folder, features=64, steps=300, hook="blocks.2.hook_resid_pre", batch=128):
    settings = {"d_in": vectors.shape[1], "d_sae": features, "metadata": SAEMetadata(hook_name=hook), **options}
    sae = getattr(sae_lens, f"{kind}TrainingSAE")(getattr(sae_lens, f"{kind}TrainingSAEConfig")(**settings))
    batches = iter(lambda: vectors[torch.randint(len(vectors), (batch,))], None)
    schedule = SAETrainerConfig(steps * batch, batch, lr=3e-3, lr_end=3e-4, n_batches_for_norm_estimate=10)
    SAETrainer(schedule, sae, batches).fit().save_inference_model(folder)


def train_sparsify(model, pieces, hook, folder, **options):
    config = sparsify.TrainConfig(
        sparsify.SaeConfig(**options),
        batch_size=8,
        hookpoints=[hook],
        optimizer="adam",
        lr_warmup_steps=5,
        log_to_wandb=False,
        save_dir=str(folder.parent),
        run_name=folder.name,
    )
    sparsify.Trainer(config, datasets.Dataset.from_dict({"input_ids": pieces}).with_format("torch"), model).fit()


def main(folder):
    model, tokenizer = tiny.build("gpt2")
    ids = torch.tensor(tokenizer(" ".join(tiny.SAMPLE))["input_ids"])
    pieces = ids[: len(ids) // 32 * 32].view(-1, 32)
    with torch.no_grad():
        vectors = model(pieces, output_hidden_states=True).hidden_states[2].flatten(0, 1)
    probe = vectors[::500][:40].clone()
    results = {"vectors": probe}

    for name, (kind, options) in SAELENS_KINDS.items():
        train_saelens(kind, options, vectors, folder / name)
    # This is the shape of a config from before version 6.
    shutil.copytree(folder / "standard", folder / "older")
    older = {"d_in": 32, "d_sae": 64, "dtype": "torch.float32", "hook_point": "blocks.1.hook_resid_post"}
    (folder / "older/cfg.json").write_text(json.dumps(older))
    for name in [*SAELENS_KINDS, "older"]:
        sae = sae_lens.SAE.load_from_disk(folder / name)
        results[f"{name} features"] = sae.encode(probe)
        results[f"{name} reconstruction"] = sae(probe)

    for activation in ("topk", "groupmax"):
        run = folder / f"sparsify_{activation}"
        train_sparsify(model, pieces, "h.1", run, activation=activation, num_latents=64, k=4)
        for state in run.glob("*.*"):
            if state.is_file():
                state.unlink()
        output = sparsify.Sae.load_from_disk(run / "h.1")(probe)
        features = torch.zeros(len(probe), 64).scatter(1, output.latent_indices, output.latent_acts)
        results[f"{run.name}/h.1 features"] = features
        results[f"{run.name}/h.1 reconstruction"] = output.sae_out
    results = {name: tensor.detach().contiguous() for name, tensor in results.items()}
    safetensors.torch.save_file(results, folder / "results.safetensors")
    shutil.make_archive(Path(__file__).parent / "stored/autoencoders", "zip", folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))

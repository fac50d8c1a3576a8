"""A training's state after an epoch, in one safetensors file that each epoch replaces."""

from dataclasses import dataclass
from typing import Any

import safetensors.torch
import torch

from lc_ray.store.folder import Folder

Weights = dict[str, torch.Tensor]


@dataclass
class Checkpoint:
    """The file at `path` in `folder`, and the network and optimizer whose state it holds.

    A tensor in the file is named GROUP/NAME. The groups are `now` and `best` for the network's weights, `history` for
    the accuracies, and a number for the optimizer's state of each parameter.
    """

    folder: Folder
    path: str
    network: torch.nn.Module
    optimizer: torch.optim.Optimizer

    def save(self, best: Weights, history: list[float]) -> None:
        """Write the checkpoint, with the best epoch's weights and each epoch's accuracy on the dev set."""
        groups: dict[str, Any] = {
            "now": self.network.state_dict(),
            "best": best,
            **self.optimizer.state_dict()["state"],
        }
        flat = {}
        for group, tensors in groups.items():
            for name, tensor in tensors.items():
                flat[f"{group}/{name}"] = tensor.cpu().clone().contiguous()
        flat["history/dev"] = torch.tensor(history, dtype=torch.float64)
        self.folder.put(self.path, safetensors.torch.save(flat))

    def restore(self) -> tuple[Weights, list[float]]:
        """Put the network and the optimizer back as they were saved, and return the two arguments of that `save`.

        If there is no checkpoint, nothing is changed and both results are empty.
        """
        full_path = self.folder.full(self.path)
        self.folder.fs.invalidate_cache()
        if not self.folder.fs.exists(full_path):
            return {}, []
        flat = safetensors.torch.load(self.folder.fs.cat_file(full_path))
        groups: dict[str, Weights] = {}
        for key, tensor in flat.items():
            group, name = key.split("/", 1)
            groups.setdefault(group, {})[name] = tensor
        self.network.load_state_dict(groups["now"])
        optimizer_state = {int(group): tensors for group, tensors in groups.items() if group.isdigit()}
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": optimizer_state})
        return groups["best"], groups["history"]["dev"].tolist()

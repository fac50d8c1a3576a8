"""A training run's state after an epoch, in one safetensors file that each epoch replaces."""

from dataclasses import dataclass
from typing import Any

import safetensors.torch
import torch

from lc_ray.store.folder import Folder

Weights = dict[str, torch.Tensor]


@dataclass
class Checkpoint:
    folder: Folder
    path: str
    network: torch.nn.Module
    optimizer: torch.optim.Optimizer

    def save(self, best: Weights, history: list[float]) -> None:
        """`history` is each epoch's accuracy on the dev set."""
        groups: dict[str, Any] = {
            "now": self.network.state_dict(),
            "best": best,
            **self.optimizer.state_dict()["state"],
        }
        flat = {f"{group}/{name}": t.cpu().clone() for group, own in groups.items() for name, t in own.items()}
        flat["history/dev"] = torch.tensor(history, dtype=torch.float64)
        self.folder.put(self.path, safetensors.torch.save({name: t.contiguous() for name, t in flat.items()}))

    def restore(self) -> tuple[Weights, list[float]]:
        """Put the network and the optimizer back as they were, and return the rest; nothing for a new run."""
        self.folder.fs.invalidate_cache()
        if not self.folder.fs.exists(self.folder.full(self.path)):
            return {}, []
        groups: dict[str, Weights] = {}
        for key, tensor in safetensors.torch.load(self.folder.fs.cat_file(self.folder.full(self.path))).items():
            group, name = key.split("/", 1)
            groups.setdefault(group, {})[name] = tensor
        self.network.load_state_dict(groups["now"])
        state = {int(group): own for group, own in groups.items() if group.isdigit()}
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state})
        return groups["best"], groups["history"]["dev"].tolist()

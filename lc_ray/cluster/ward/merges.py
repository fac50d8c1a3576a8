"""The record of the merges, and the SciPy linkage matrix that is made of it."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from lc_ray.cluster.ward.clusters import Linkage
from lc_ray.errors import InputError

Progress = Callable[[int], None]
# One round's merges: the kept clusters, the absorbed ones, the costs and the new sizes.
Round = tuple[Tensor, Tensor, Tensor, Tensor]


class MergeLog:
    """Merges in the order they were made. A round only appends, and `linkage` does all the numbering at the end.

    Attributes:
        rounds: The arguments of each call to `add`. The first round joins the equal rows.
    """

    def __init__(self, n: int, progress: Progress | None, linkage: Linkage = "ward") -> None:
        self._linkage = linkage
        self._n = n
        self._progress = progress
        self._duplicates = 0
        self.rounds: list[Round] = []

    def add_duplicates(self, first: Tensor) -> None:
        """Join each row to the first row equal to it, one after another. Call this before `add`."""
        copies = (first != torch.arange(self._n, device=first.device)).nonzero()[:, 0]
        leaders, order = first[copies].sort(stable=True)
        earlier_copies = torch.arange(len(copies), device=first.device) - torch.searchsorted(leaders, leaders)
        sizes = (earlier_copies + 2).double()
        self.add(leaders, copies[order], torch.zeros_like(sizes), sizes)
        self._duplicates = len(copies)

    def add(self, kept: Tensor, absorbed: Tensor, cost: Tensor, size: Tensor) -> None:
        """Record that kept[i] took in absorbed[i] at cost[i], and then had size[i] rows."""
        self.rounds.append((kept, absorbed, cost, size))
        if self._progress and len(kept):
            self._progress(len(kept))

    def count_rows(self) -> None:
        """Replace the sizes that were recorded after `add_duplicates`, which may be weights, by numbers of rows."""
        leaders = self.rounds[0][0]
        rows = torch.bincount(leaders, minlength=self._n).double() + 1
        for kept, absorbed, _, size in self.rounds[1:]:
            torch.add(rows.take(kept), rows.take(absorbed), out=size)
            rows.index_copy_(0, kept, size)

    def linkage(self, exponent: int, is_zero_exact: bool = False) -> np.ndarray:
        """Sort the merges by cost and renumber the nodes. Heights are multiplied by 2**exponent.

        `is_zero_exact` says that a cost of 0 means equal rows, although `add_duplicates` didn't record those.
        """
        n = self._n
        kept, absorbed, costs, sizes = (torch.cat(column) for column in zip(*self.rounds, strict=True))
        children = merged_nodes(kept, absorbed, n)
        costs, order = _raised_to_children(costs, children, n).sort(stable=True)
        renamed = torch.arange(2 * n - 1, device=order.device)
        renamed[n + order] = renamed[n:].clone()
        children = torch.stack(renamed[children[order]].aminmax(dim=1), 1)
        heights = costs.cpu().numpy()
        with np.errstate(over="ignore", under="ignore"):
            heights = np.ldexp(np.sqrt(2 * heights) if self._linkage == "ward" else heights, exponent)
        if np.isinf(heights).any():
            raise InputError("The vectors or weights are so large that the tree's heights overflow. Scale them down.")
        # Height 0 means equal rows, even where a cost underflows.
        distinct = heights[int((costs == 0).sum()) if is_zero_exact else self._duplicates :]
        np.maximum(distinct, np.finfo(np.float64).smallest_subnormal, out=distinct)
        return np.column_stack([children.cpu().numpy(), heights, sizes[order].cpu().numpy()])


def merged_nodes(kept: Tensor, absorbed: Tensor, n: int) -> Tensor:
    """Return the two nodes that each merge joins, (merges, 2). Row i is node i, and merge i makes node n + i."""
    # Sorting lines up each cluster's merges. The first joins the cluster's own row, and each other the one before.
    names, merges = kept.sort(stable=True)
    nodes = merges + n
    left = kept.clone()
    left[merges[1:]] = torch.where(names[1:] == names[:-1], nodes[:-1], names[1:])
    # A cluster is absorbed only after its last merge.
    last_node = torch.arange(n, device=kept.device).scatter_reduce_(0, names, nodes, "amax")
    return torch.stack([left, last_node[absorbed]], 1)


def _raised_to_children(costs: Tensor, children: Tensor, n: int) -> Tensor:
    """Raise each merge's cost to its children's. Rounding may leave it just below, and so out of order."""
    while True:
        by_node = torch.cat([costs.new_zeros(n), costs])
        raised = torch.maximum(costs, by_node[children].amax(1))
        if torch.equal(raised, costs):
            return costs
        costs = raised

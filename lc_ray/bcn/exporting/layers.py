"""The concepts of all a BCN's layers, numbered in one row, so that the rest of an export needn't know of layers."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lc_ray.bcn.building.ledger import Bcn


@dataclass(frozen=True)
class Numbering:
    """Gives each layer's concepts numbers of their own, after those of the layers below.

    Attributes:
        layers: The layers, in ascending order.
        edges: The number of each layer's first concept, and last the number of them all.
    """

    layers: list[int]
    edges: list[int]

    @classmethod
    def of(cls, bcn: Bcn) -> "Numbering":
        """Number the concepts of a BCN's layers."""
        return cls(bcn.layers, np.cumsum([0, *(layer.spec.k for layer in bcn.pins.layers)]).tolist())

    def of_layer(self, layer: int) -> slice:
        """Give the numbers of one layer's concepts."""
        place = self.layers.index(layer)
        return slice(self.edges[place], self.edges[place + 1])

    def in_one_row(self, instances: pa.Table) -> pa.Table:
        """Keep the stored instances of these layers, and give them their concepts' numbers in the one row."""
        if "layer" not in instances.column_names:
            return instances
        return self._shifted(instances.filter(np.isin(instances["layer"].to_numpy(), self.layers)), 1)

    def by_layer(self, instances: pa.Table) -> pa.Table:
        """Give instances their concepts' numbers within their own layers again."""
        return self._shifted(instances, -1) if "layer" in instances.column_names else instances

    def _shifted(self, instances: pa.Table, sign: int) -> pa.Table:
        first = np.array(self.edges, np.int32)[np.searchsorted(self.layers, instances["layer"].to_numpy())]
        concepts = instances["concept"].to_numpy() + sign * first
        return instances.set_column(instances.column_names.index("concept"), "concept", [concepts])

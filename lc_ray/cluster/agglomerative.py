"""The tree as a scikit-learn estimator."""

import heapq
from numbers import Real
from typing import Any, Self

import numpy as np
import scipy.sparse
import torch
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.metrics import pairwise_distances_argmin
from sklearn.utils.validation import check_is_fitted, check_memory, validate_data

from lc_ray.cluster.checks import whole_number
from lc_ray.cluster.tree import cut
from lc_ray.cluster.ward.blocks import blocks
from lc_ray.cluster.ward.directions import unit_rows
from lc_ray.cluster.ward.inputs import as_matrix, stacked, to_device
from lc_ray.cluster.ward.linkage import audited_tree, exact_tree
from lc_ray.cluster.ward.weights import as_weights
from lc_ray.errors import InputError

_METRICS = {"ward": ("euclidean", "l2"), "average": ("cosine",)}
_CPU = torch.device("cpu")


class AgglomerativeClustering(ClusterMixin, BaseEstimator):
    """Hierarchical clustering in linear memory, with the interface and the labels of scikit-learn's class of this name.

    Args:
        n_clusters: The number of clusters, or None if `distance_threshold` is given.
        metric: "euclidean" for Ward's linkage, or "cosine" for average linkage.
        linkage: "ward" or "average".
        distance_threshold: The height at or above which clusters are not merged.
        exact: With False, Ward's tree is approximate, and takes nearly linear time.
        device: "cpu", "cuda" or "cuda:N". By default a GPU if there is one.
        memory: A folder or a `joblib.Memory` that keeps trees, so that another `n_clusters` only cuts again.
        connectivity: Must be None, since any two clusters may merge.
        compute_full_tree: Has no effect, since the whole tree is always built.
        compute_distances: Has no effect, since `distances_` is always there.

    Attributes:
        labels_: The cluster of each row.
        n_clusters_: The number of clusters.
        children_: (n - 1, 2), the nodes that each merge joins. Row i is node i, and merge i makes node n + i.
        distances_: The height of each merge.
        linkage_matrix_: The same tree as SciPy's `dendrogram` and `lc_ray.cut` take it.
        cluster_centers_: The weighted mean of each cluster's rows. For "cosine", the rows have length 1 first.
        audit_: With `exact=False`, how far a sample of the merges is from the cheapest. Otherwise None.
        n_leaves_: The number of rows.
        n_connected_components_: Always 1.

    Examples:
        >>> model = lc_ray.AgglomerativeClustering(n_clusters=2).fit([[0], [1], [10], [12]])
        >>> model.labels_.tolist()
        [1, 1, 0, 0]
    """

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: str = "euclidean",
        linkage: str = "ward",
        distance_threshold: float | None = None,
        exact: bool = True,
        device: str | None = None,
        memory: Any = None,
        connectivity: None = None,
        compute_full_tree: bool | str = "auto",
        compute_distances: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.linkage = linkage
        self.distance_threshold = distance_threshold
        self.exact = exact
        self.device = device
        self.memory = memory
        self.connectivity = connectivity
        self.compute_full_tree = compute_full_tree
        self.compute_distances = compute_distances

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Build the tree of some vectors, and cut it. `fit_predict` takes the same arguments, and returns `labels_`.

        Args:
            X: An (n, d) array, table or tensor, with at least two rows.
            y: Ignored.
            sample_weight: A number for each row, which then counts as so many equal rows.

        Returns:
            This estimator.

        Raises:
            ValueError: For a setting that isn't offered, unusable vectors or weights, or a job that won't fit.

        Examples:
            >>> model = lc_ray.AgglomerativeClustering(n_clusters=None, distance_threshold=20)
            >>> model.fit([[0, 0], [3, 4]], sample_weight=[4, 4]).distances_.tolist()
            [10.0]
        """
        self._check_settings()
        x = self._vectors(X, reset=True)
        weights = as_weights(sample_weight, len(x))
        if self.n_clusters is not None:
            whole_number("n_clusters", self.n_clusters, 1, len(x), "the number of samples")

        remembered = check_memory(self.memory).cache
        if self.exact:
            tree = remembered(exact_tree)(x, weights, self.linkage, self.device)
            self.audit_ = None
        else:
            tree, self.audit_ = remembered(audited_tree)(x, weights, self.device)
        self.linkage_matrix_ = tree
        self.children_ = tree[:, :2].astype(np.intp)
        self.distances_ = tree[:, 2].copy()
        self.n_leaves_ = len(x)
        self.n_connected_components_ = 1
        self.n_clusters_ = self.n_clusters or int(np.count_nonzero(self.distances_ >= self.distance_threshold)) + 1
        self.labels_ = _labels(tree, self.n_clusters_)
        self.cluster_centers_ = self._means(x, np.ones(len(x)) if weights is None else weights)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Assign vectors to the nearest centre or, for "cosine", to the cluster at the least mean distance.

        Merges are never undone, so a row that was clustered may be nearer to another cluster than to its own.

        Args:
            X: An (m, d) array, table or tensor.

        Returns:
            The cluster of each row, numbered as in `labels_`.

        Raises:
            ValueError: Before `fit`, and for vectors that are unusable or of another width.

        Examples:
            >>> lc_ray.AgglomerativeClustering().fit([[0], [1], [10], [12]]).predict([[2], [9]]).tolist()
            [1, 0]
        """
        check_is_fitted(self)
        x = self._vectors(X, reset=False)
        centres = self.cluster_centers_
        if self.metric == "cosine":
            directions = unit_rows(to_device(x, _CPU)).numpy()
            return np.concatenate([(directions[part] @ centres.T).argmax(1) for part in self._blocks(x)])
        # Distances come from products, which lose their digits far from the origin.
        origin = np.median(centres, axis=0)
        centres = centres - origin
        return np.concatenate([pairwise_distances_argmin(x[part] - origin, centres) for part in self._blocks(x)])

    def _check_settings(self) -> None:
        if self.metric == "precomputed":
            raise InputError("metric='precomputed' isn't offered: pass the vectors, and not their distances.")
        if self.metric not in _METRICS.get(str(self.linkage), ()):
            raise InputError(
                f"linkage={self.linkage!r} with metric={self.metric!r} isn't offered. Use linkage='ward' with "
                "metric='euclidean', linkage='average' with metric='cosine', or scikit-learn's own class."
            )
        if self.connectivity is not None:
            raise InputError("connectivity isn't offered, since any two clusters may merge. Use scikit-learn's class.")
        if not isinstance(self.exact, bool | np.bool_):
            raise InputError(f"exact must be True or False, not {self.exact!r}.")
        if not self.exact and self.linkage != "ward":
            raise InputError("exact=False is only for linkage='ward'.")
        threshold = self.distance_threshold
        if (self.n_clusters is None) == (threshold is None):
            raise InputError("Set exactly one of n_clusters and distance_threshold. A threshold needs n_clusters=None.")
        if threshold is not None and not (isinstance(threshold, Real) and threshold >= 0):
            raise InputError(f"distance_threshold must be a number, 0 or more; got {threshold!r}.")

    def _vectors(self, given: Any, reset: bool) -> np.ndarray:
        """Check vectors as scikit-learn does, which also notes or compares their width and their columns' names."""
        given = stacked(given)
        if isinstance(given, torch.Tensor):
            given = to_device(as_matrix(given), _CPU).numpy()
        if reset and isinstance(given, np.ndarray) and given.ndim == 1:
            as_matrix(given)  # scikit-learn's message would advise reshaping condensed distances
        floats = [np.float64, np.float32, np.float16]
        return validate_data(self, given, reset=reset, dtype=floats, ensure_min_samples=2 if reset else 1)

    def _means(self, x: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Average each cluster's rows in float64. In a cluster without any weight, the rows count alike."""
        labels = self.labels_
        weights = weights / weights.max()
        weights[np.bincount(labels, weights)[labels] == 0] = 1
        shares = weights / np.bincount(labels, weights)[labels]
        means = np.zeros((self.n_clusters_, x.shape[1]))
        for part in blocks(len(x), x.shape[1], _CPU):
            rows = unit_rows(to_device(x[part], _CPU)).numpy() if self.metric == "cosine" else x[part].astype(float)
            present, place = np.unique(labels[part], return_inverse=True)
            means[present] += scipy.sparse.csr_array((shares[part], (place, np.arange(len(rows))))) @ rows
        return means

    def _blocks(self, x: np.ndarray) -> list[slice]:
        """Cut rows into blocks of at most about 32 MiB, in float64 or as products with the centres."""
        return list(blocks(len(x), max(x.shape[1], self.n_clusters_) // 16 + 1, _CPU))


def _labels(tree: np.ndarray, k: int) -> np.ndarray:
    """Cut a tree, and give the clusters the numbers that scikit-learn gives them.

    It undoes merges from the top, keeps the clusters' nodes in a heap, and numbers them by their places in the heap.
    """
    n = len(tree) + 1
    children = tree[:, :2].astype(np.intp)
    heap = [-(2 * n - 2)]
    for left, right in children[n - k :][::-1].tolist():
        heapq.heappush(heap, -left)
        heapq.heappushpop(heap, -right)

    # Going down from each cluster's node ends at one of its rows.
    members = -np.array(heap)
    while (members >= n).any():
        members[members >= n] = children[members[members >= n] - n, 0]
    clusters = cut(tree, k)
    number = np.empty(k, np.intp)
    number[clusters[members]] = np.arange(k)
    return number[clusters]

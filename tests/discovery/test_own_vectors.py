"""`lc-ray cluster`."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.metrics import adjusted_rand_score

X = np.random.default_rng(0).normal(size=(90, 5)).astype(np.float32)
LISTS = pa.table({"word": ["w"] * 90, "embedding": X.tolist()})


def stream(path):
    with pa.ipc.new_stream(path, LISTS.schema) as writer:
        writer.write_table(LISTS, 40)


SAVERS = {
    "a.npy": lambda path: np.save(path, X),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(X.astype(">f8"))),
    "lists.parquet": lambda path: pq.write_table(LISTS, path, row_group_size=40),
    "wide.parquet": lambda path: (
        pd.DataFrame(X, np.arange(90) ** 2, list("abcde")).assign(id=range(90)).to_parquet(path)
    ),
    "fixed.arrow": lambda path: feather.write_feather(
        pa.table({"v": pa.FixedSizeListArray.from_arrays(X.ravel(), 5)}), path
    ),
    "stream.arrow": stream,
}


def concepts(folder):
    return pd.read_parquet(folder / "concepts.parquet")


@pytest.mark.parametrize("name", SAVERS)
def test_every_format_gives_scipys_clusters_in_the_inputs_order(cli, tmp_path, name):
    SAVERS[name](str(tmp_path / name))
    summary = cli("cluster", tmp_path / name, "-k", 7, "-o", tmp_path / "out", "--json").json
    expected = linkage(X.astype(float), "ward")
    assert adjusted_rand_score(concepts(tmp_path / "out")["concept"], fcluster(expected, 7, "maxclust")) == 1
    np.testing.assert_allclose(pd.read_parquet(summary["tree"]), expected)
    assert len(summary["notes"]) == (not name.endswith(".npy"))
    assert name != "wide.parquet" or "left out: id" in summary["notes"][0]


def test_another_k_reuses_the_tree_and_other_vectors_or_methods_do_not(cli, tmp_path):
    def run(*flags):
        return cli("cluster", tmp_path / "a.npy", "-o", tmp_path / "out", "--json", *flags).json["computed"]

    np.save(tmp_path / "a.npy", [[0], [1], [10], [11], [30], [31]])
    assert run("-k", 3) == ["clusters"] and run("-k", 4) == []
    assert concepts(tmp_path / "out")["concept"].tolist() == [0, 0, 1, 1, 2, 3]
    np.save(tmp_path / "a.npy", X)
    assert run() == run("--method", "kmeans", "--stability", 2) == ["clusters"]
    assert concepts(tmp_path / "out")["stability"].between(0, 1).all() and not (tmp_path / "out/tree.parquet").exists()
    status = cli("status", tmp_path / "out")
    assert status.code == 0 and "`lc-ray cluster`" in status.out


def test_too_few_distinct_points(cli, tmp_path):
    np.save(tmp_path / "a.npy", np.tile([[0.0, 1], [2, 3]], (50, 1)))
    done = cli("cluster", tmp_path / "a.npy", "-k", 3, "-o", tmp_path / "out")
    assert "only 2 distinct points" in done.err and concepts(tmp_path / "out")["concept"].tolist() == [0, 1] * 50


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.npy", np.where(np.arange(90)[:, None] == 4, np.nan, X), "row 4 holds nan"),
        ("a.npy", X[0], "shape (n, d)"),
        ("a.npy", X[:2], "has 2 vectors"),
        ("a.npy", np.array([{}]), "Object arrays"),
        ("a.npy", b"1,2\n3,4\n", "Can't read"),
        ("a.npy", None, "No such file"),
        ("a.txt", b"1,2\n", ".arrow or .csv"),
        ("a.parquet", b"PAR1", "Can't read"),
        ("a.parquet", {"v": [[1.0, 2], [3.0], [4.0, 5]]}, "row 1: the vector has 1 values"),
        ("a.parquet", {"v": [[1.0], [2.0], None]}, "row 2"),
        ("a.parquet", {"v": [[1.0], [None], [2.0]]}, "row 1 holds nan"),
        ("a.parquet", {"v": [[1.0]], "w": [[1.0]]}, "--column"),
        ("a.parquet", {"word": ["a"]}, "holds no numbers"),
    ],
)
def test_bad_vectors_exit_2_and_write_nothing(cli, tmp_path, name, content, message):
    path = tmp_path / name
    if isinstance(content, np.ndarray):
        np.save(path, content)
    elif isinstance(content, dict):
        pq.write_table(pa.table(content), path)
    elif content:
        path.write_bytes(content)
    done = cli("cluster", path, "-k", 3, "-o", tmp_path / "out")
    assert done.code == 2 and message in done.err and name in done.err and not (tmp_path / "out").exists()

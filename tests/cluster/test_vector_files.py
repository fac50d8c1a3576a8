"""Vectors in the files that people have: each gives the same array, and says which columns it used."""

import os
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch

from lc_ray import InputError
from lc_ray.cluster.file_ranges import VectorFile
from lc_ray.cluster.files import read_vector_file

# These values are exact in bfloat16.
X = torch.randn(12, 4, generator=torch.Generator().manual_seed(0)).bfloat16().double().numpy()
YEARS = np.arange(2000.0, 2012.0)
IDS = np.ones((12, 4), np.int64)
WIDE = pd.DataFrame(X).add_prefix("dim_")
NAMED = pd.DataFrame(X, columns=list("wxyz"))
WRITERS = {
    "a.npz": lambda path: np.savez(path, ids=IDS, vectors=X, years=YEARS),
    "a.safetensors": lambda path: safetensors.torch.save_file(
        {"input_ids": torch.tensor(IDS), "vectors": torch.tensor(X).bfloat16()}, path
    ),
    "bare.csv": lambda path: np.savetxt(path, X, delimiter=","),
    "spaces.csv": lambda path: np.savetxt(path, X),
    "pandas.csv": lambda path: pd.DataFrame(X).to_csv(path),
    "no index.csv": lambda path: pd.DataFrame(X).to_csv(path, index=False, encoding="utf-8-sig"),
    "excel.csv": lambda path: WIDE.assign(year=YEARS).to_csv(path, sep=";", decimal=",", lineterminator="\r\n"),
    "a.tsv": lambda path: NAMED.assign(word="NA").to_csv(path, sep="\t"),
    "lists.csv": lambda path: pd.DataFrame({"text": "a, b", "embedding": X.tolist()}).to_csv(path),
    "year.parquet": lambda path: WIDE.assign(year=YEARS, score=X[:, 0]).to_parquet(path),
    "index.parquet": lambda path: NAMED.set_index(pd.Index(YEARS + 0.5, name="time")).to_parquet(path),
    "ids.parquet": lambda path: NAMED.assign(input_ids=list(IDS)).to_parquet(path),
    "both.parquet": lambda path: pd.DataFrame({"input_ids": list(IDS), "vector": list(X)}).to_parquet(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_file_gives_the_vectors_alone(name, tmp_path):
    url = str(tmp_path / name)
    WRITERS[name](url)
    notes = []
    assert np.array_equal(read_vector_file(url, None, notes.append), X)
    assert len(notes) == 1
    assert np.array_equal(np.vstack(list(VectorFile.survey(url, None, notes.append).read(3, 9))), X[3:9])


@pytest.mark.parametrize(
    ("name", "write", "cause", "column"),
    [
        ("a.parquet", NAMED.assign(year=YEARS).to_parquet, "year holds only whole numbers", "w,x,y,z"),
        ("b.parquet", pd.DataFrame({"input_ids": list(IDS), "n": 1}).to_parquet, "a model's inputs", None),
        ("a.npz", lambda path: np.savez(path, one=X, other=-X), "has the arrays one, other", "one"),
    ],
)
def test_a_doubtful_file_is_refused_until_its_vectors_are_named(name, write, cause, column, tmp_path):
    url = str(tmp_path / name)
    write(url)
    with pytest.raises(InputError, match=cause):
        read_vector_file(url, None, print)
    assert np.array_equal(read_vector_file(url, column or "input_ids", print), X if column else IDS)


def test_a_dimension_with_a_spoilt_cell_is_not_dropped(tmp_path):
    (tmp_path / "a.csv").write_text("x,y,z\n0.5,1.5,2.5\n0.25,#VALUE!,0.5\n")
    with pytest.raises(InputError, match="row 1: y has '#VALUE!'"):
        read_vector_file(str(tmp_path / "a.csv"), None, print)


@pytest.mark.parametrize("name", ["a.npz", "a.safetensors", "a.csv"])
def test_a_damaged_file_is_refused(name, tmp_path):
    (tmp_path / name).write_bytes(b"1,2\n3\xff")
    with pytest.raises(InputError, match="Can't read"):
        read_vector_file(str(tmp_path / name), None, print)


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.safetensors", "bare.csv", "both.parquet"])
def test_a_file_that_does_not_fit_in_memory_is_refused_as_that(name, tmp_path, monkeypatch):
    url = str(tmp_path / name)
    WRITERS.get(name, lambda path: np.save(path, X))(url)
    monkeypatch.setattr("lc_ray.cluster.ward.memory._headroom", lambda _: [(100, "in RAM")])
    with pytest.raises(InputError, match=r"too large to read at once.*is free in RAM.*--approximate"):
        read_vector_file(url, None, print)


def test_a_file_of_terabytes_is_refused_unread_and_a_cut_one_is_called_cut(tmp_path):
    url = str(tmp_path / "a.npy")
    with (tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (10**9, 768)})
        header_bytes = file.tell()
    with pytest.raises(InputError, match="ends 3,072,000,000,000 bytes too early"):
        read_vector_file(url, None, print)
    # The file is sparse, so it takes no room.
    os.truncate(url, header_bytes + 3072 * 10**9)
    try:
        with pytest.raises(InputError, match=r"at least 2,861\.02 GiB"):
            read_vector_file(url, None, print)
    finally:
        os.truncate(url, 0)


def test_only_a_damaged_file_is_told_to_be_whole(tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"No such file or directory\.$"):
        read_vector_file(str(tmp_path / "a.npy"), None, print)
    np.save(tmp_path / "a.npy", X)
    monkeypatch.setattr(np.lib.format, "read_array", Mock(side_effect=MemoryError))
    with pytest.raises(InputError, match=r"^Memory ran out while .* float16\.$"):
        read_vector_file(str(tmp_path / "a.npy"), None, print)

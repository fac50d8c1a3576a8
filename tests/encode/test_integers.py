"""--dtype int16."""

import numpy as np
import pytest
import tiny
import torch

integers = pytest.importorskip("lc_ray.encode.integers")
pytestmark = pytest.mark.skipif(not integers.widest_lanes(), reason="needs AVX2")


@pytest.mark.parametrize(("rows", "inputs"), [(1, 8), (7, 40), (200, 3072)])
def test_a_product_is_float32s_within_rounding_and_cannot_overflow(rows, inputs):
    random = torch.Generator().manual_seed(0)
    x, weight, bias = (torch.randn(*shape, generator=random) for shape in ((rows + 3, inputs), (64, inputs), (64,)))
    # These are the extremes: the largest sum, a row of zeros, one huge value, and weights of zero.
    x[0] = weight[0] * 1e6
    x[1] = 0
    x[2, 0] = 1e5
    weight[1] = 0
    found = integers.IntegerLinear(weight, bias)(x)
    expected = x @ weight.T + bias
    assert ((found - expected).norm(dim=1) <= 2e-3 * expected.norm(dim=1)).all()
    x[0, 3] = torch.inf
    assert integers.IntegerLinear(weight, None)(x).isfinite().all(1).tolist() == [False] + [True] * (rows + 2)


@pytest.mark.parametrize("kind", ["bert", "gpt2"])
def test_a_runs_vectors_are_near_the_float32_models(discover, kind):
    model, tokenizer = tiny.build(kind)
    settings = {"layers": [3], "tagset": "casing", "store_dtype": "float32", "device": "cpu", "sample": 10}
    settings["encode"] = "words"
    run = discover(tiny.SAMPLE, model=model, tokenizer=tokenizer, dtype="int16", keep_all=True, **settings)
    expected = tiny.expected_vectors(run, model, tokenizer)[3]
    assert 1e-5 < np.linalg.norm(run.vectors(3) - expected) / np.linalg.norm(expected) < 1e-3

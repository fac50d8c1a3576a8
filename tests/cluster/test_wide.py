"""Ward and the classifier at the widths of large models."""

import numpy as np
import pytest
import tiny
import transformers as hf
from scipy.cluster.hierarchy import linkage
from sklearn.linear_model import LogisticRegression

import lc_ray


@pytest.mark.parametrize(
    ("width", "device"), [(4096, "cpu"), (8192, "cpu"), pytest.param(8192, "cuda", marks=pytest.mark.slow)]
)
def test_wards_tree_is_scipys_even_with_a_decoders_huge_dimensions(width, device, request):
    if device == "cuda":
        request.getfixturevalue("cuda")
    x = np.random.default_rng(width).standard_normal((150 if device == "cpu" else 24, width)).astype(np.float16)
    x[:, :2] *= 300
    np.testing.assert_allclose(lc_ray.ward(x, device=device), linkage(x.astype(float), "ward"), rtol=1e-9)


@pytest.mark.parametrize("width", [4096, pytest.param(8192, marks=pytest.mark.slow)])
def test_the_classifier_gives_scikit_learns_concepts(width, bert, discover):
    config = hf.BertConfig(**bert[0].config.to_dict() | {"intermediate_size": width, "num_hidden_layers": 1})
    model = {"model": hf.BertModel(config).eval(), "tokenizer": bert[1]}
    run = discover(tiny.SAMPLE[:100:2], site="intermediate", k=4, tagset="casing", keep_all=True, **model)
    assert lc_ray.train_classifier(run, progress=False)["converged"] and run.vectors(1).shape[1] == width
    peer = LogisticRegression().fit(run.vectors(1).astype(np.float32), run.concepts(1))
    assert (run.assign(tiny.SAMPLE[:100:2])["concept"].to_numpy() == peer.predict(run.vectors(1))).mean() > 0.93

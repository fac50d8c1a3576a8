"""Replacing a layer's states inside a whole model, against the model's own forward pass."""

from collections import Counter

import planted
import pytest
import torch

from lc_ray.encode.intervening import Intervention
from lc_ray.encode.model import adopt
from lc_ray.encode.reading import Reading
from lc_ray.encode.sentence_pooling import read_by_head
from lc_ray.encode.tasks import Task, task_of
from lc_ray.encode.whole import WholeModel

KINDS = ["bert", "roberta", "modernbert", "gpt2", "llama", "xlnet", "deberta-v2", "albert"]


def whole(kind, task):
    source = adopt(*planted.with_head(kind, task))
    assert task_of(source) is Task[task.upper()]
    return WholeModel(source, Task[task.upper()], "float32", "cpu", Reading())


@pytest.mark.parametrize("kind", KINDS)
def test_resuming_from_another_texts_states_gives_that_texts_output(kind):
    model = whole(kind, "sequence")
    others = {name: values.flip(0) for name, values in model.probe.items()}
    with torch.inference_mode():
        expected = model.run(others, output_hidden_states=True)
        assert not torch.allclose(expected.logits[0], expected.logits[1], atol=1e-3)
        # This DeBERTa's convolution reads the embeddings beside its first block.
        for layer in range(kind == "deberta-v2", 4):
            intervention = Intervention(model, layer, None)
            state, _ = intervention.read(others)
            torch.testing.assert_close(state, expected.hidden_states[layer])
            torch.testing.assert_close(intervention.resume(model.probe, state), expected.logits)
            assert intervention.skips_layers_below == (kind != "albert")


def test_the_layers_below_are_not_run_again():
    model = whole("bert", "sequence")
    intervention = Intervention(model, 2, None)
    state, _ = intervention.read(model.probe)
    calls = Counter()
    for number, block in enumerate(model.module.bert.encoder.layer):
        block.attention.register_forward_hook(lambda *_, number=number: calls.update([number]))
    intervention.resume(model.probe, state)
    assert calls == {2: 1}
    model.logits(model.probe)
    assert calls == {0: 1, 1: 1, 2: 2}


def test_a_vector_goes_through_the_final_norm_and_the_head_alone():
    reference, _ = planted.with_head("gpt2", "causal")
    vectors = torch.randn(2, 32)
    with torch.inference_mode():
        found = Intervention(whole("gpt2", "causal"), 1, None).through_head(vectors)
        torch.testing.assert_close(found, reference.lm_head(reference.transformer.ln_f(vectors)), atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", KINDS)
def test_a_sentences_vector_is_the_one_on_which_the_heads_output_depends(kind):
    model, tokenizer = planted.with_head(kind, "sequence")
    output = model(**tokenizer("the city of the day", return_tensors="pt"), output_hidden_states=True)
    source = adopt(model, tokenizer)
    whole_model = WholeModel(source, Task.SEQUENCE, "float32", "cpu", Reading(), for_gradients=True)
    state = output.hidden_states[-1].detach().requires_grad_()
    logits = Intervention(whole_model, 3, None).resume(
        dict(tokenizer("the city of the day", return_tensors="pt")), state
    )
    (gradient,) = torch.autograd.grad(logits[0, 0], state)
    read = gradient[0].abs().sum(1).nonzero().flatten().tolist()
    assert read_by_head(source) == {(0,): "first", (state.shape[1] - 1,): "last"}.get(tuple(read), "mean")

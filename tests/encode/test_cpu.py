"""The user is told when a CPU can't use its faster layers."""

import platform

import pytest

from lc_ray.encode import cpu
from lc_ray.encode.spec import NOTES

pytestmark = pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="needs x86")
SMALL = {"keep_all": True, "layers": [1], "k": 2, "device": "cpu", "tagset": ["casing"]}
SENTENCES = ["The cat sat down .", "A dog ran off ."]


def raise_as_another_torch_would(self, x):
    """Stand in for a packed layer whose operator is missing."""
    raise AttributeError("no such operator")


def give_wrong_values(self, x):
    """Stand in for a packed layer that runs, and computes something else."""
    return x.new_zeros(*x.shape[:-1], len(self.bias))


@pytest.mark.parametrize("forward", [raise_as_another_torch_would, give_wrong_values])
def test_packed_layers_that_fail_are_undone_with_a_note(discover, tmp_path, monkeypatch, forward):
    packed = discover(SENTENCES, tmp_path / "packed", **SMALL)
    assert NOTES["unpacked"] not in packed.notes
    monkeypatch.setattr(cpu._PackedLinear, "forward", forward)
    plain = discover(SENTENCES, tmp_path / "plain", **SMALL)
    assert NOTES["unpacked"] in plain.notes
    assert plain.vectors(1) == pytest.approx(packed.vectors(1), abs=1e-2)


def test_layers_that_stay_float32_under_int16_get_a_note(discover, monkeypatch):
    integers = pytest.importorskip("lc_ray.encode.integers")
    if not integers.widest_lanes():
        pytest.skip("needs AVX2")
    monkeypatch.setattr(integers.IntegerLinear, "takes", lambda weight: weight.shape[0] == weight.shape[1])
    assert NOTES["partly_float"] in discover(SENTENCES, dtype="int16", **SMALL).notes

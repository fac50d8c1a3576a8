"""Ward's trees against SciPy and a float64 replay, with every set of CPU kernels."""

import sys
from collections import Counter
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch
from cluster.ward.test_ward_cases import (
    CASES,
    UNTIED,
    assert_bounds_hold,
    assert_is_scipys,
    assert_is_ward,
    half_merged,
    normal,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from lc_ray.cluster.tree import distinct_points
from lc_ray.cluster.ward import coarse, duplicates, neighbours, precise, threads, ward
from lc_ray.cluster.ward.coarse import blocked_search
from lc_ray.cluster.ward.kernels import PORTABLE, kernels_for_next_tree, x86_kernels
from lc_ray.cluster.ward.linkage import build_tree
from lc_ray.cluster.ward.lists import Lists
from lc_ray.cluster.ward.precise import precise_search
from lc_ray.cluster.ward.selection import empty_lists, keep_lowest


@pytest.fixture(autouse=True)
def one_thread():
    """Tensors this small only lose by threads, and lose badly on a busy machine."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


X86 = {"avx2": (8, False), "avx2-vnni": (8, True), "avx512": (16, False), "avx512-vnni": (16, True)}


def compiled(name):
    tiles = pytest.importorskip("lc_ray.simd.tiles")
    lanes, vnni = X86[name]
    if tiles.widest_lanes() < lanes or (vnni and not tiles.has_vnni(lanes)):
        pytest.skip(f"needs {name}")
    return x86_kernels(lanes, vnni)


@pytest.fixture(params=X86, scope="module")
def x86(request):
    return compiled(request.param)


@pytest.fixture(params=["portable", *X86], scope="module")
def kernels(request):
    return PORTABLE if request.param == "portable" else compiled(request.param)


def tree_by(kernels, x, **changes):
    return build_tree(torch.from_numpy(x), replace(kernels, **changes))


@pytest.mark.parametrize("case", CASES)
def test_each_merge_is_the_cheapest(case):
    tree = tree_by(PORTABLE, CASES[case])
    assert_is_ward(CASES[case], tree)
    if case in UNTIED:
        assert_is_scipys(CASES[case], tree)


@pytest.mark.parametrize("case", CASES)
def test_other_kernels_and_shorter_lists_give_the_same_bits(case, x86):
    expected = tree_by(PORTABLE, CASES[case])
    np.testing.assert_array_equal(tree_by(x86, CASES[case], candidates=3), expected)
    np.testing.assert_array_equal(tree_by(x86, CASES[case], candidates=3, small_rounds=None), expected)


@pytest.mark.parametrize("x", [normal(0, 3000, 2), np.arange(400.0)[:, None] ** 2.1], ids=["plane", "chain"])
def test_a_small_trees_rounds_seldom_return_to_python(x86, x, monkeypatch):
    monkeypatch.delattr(neighbours.Neighbours, "pairs")
    assert_is_scipys(x, tree_by(x86, x, candidates=2))


@st.composite
def awkward_vectors(draw):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, d = draw(st.integers(1, 70)), draw(st.sampled_from([1, 2, 3, 17, 32, 33, 65]))
    centres = random.standard_normal((draw(st.integers(1, 12)), d))
    spread = draw(st.sampled_from([0, 1e-12, 1e-7, 1e-3, 0.3, 3]))
    x = centres[random.integers(len(centres), size=n)] + random.standard_normal((n, d)) * spread
    if draw(st.booleans()):
        x = np.round(x * 2)
    x[:, 0] *= draw(st.sampled_from([1, 300]))
    x[0] *= draw(st.sampled_from([1, 1e5]))
    x = (x + draw(st.sampled_from([0, 1e4]))) * draw(st.sampled_from([1, 1e-20, 1e20]))
    dtype = np.finfo(draw(st.sampled_from(["f2", "f4", "f8"])))
    return x.clip(dtype.min, dtype.max).astype(dtype.dtype)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(x=awkward_vectors(), candidates=st.sampled_from([1, 2, 5, 16]))
def test_awkward_vectors(kernels, x, candidates):
    tree = tree_by(kernels, x, candidates=candidates)
    assert_is_ward(x.astype(float), tree)
    assert distinct_points(tree) == len(np.unique(x + 0.0, axis=0))
    np.testing.assert_array_equal(tree, tree_by(PORTABLE, x))


@pytest.mark.parametrize("case", CASES)
def test_coarse_bounds_hold(case, kernels):
    clusters, copy = half_merged(CASES[case], kernels)
    rows = clusters.alive
    assert_bounds_hold(clusters, rows, *kernels.search(copy, rows, rows, len(rows)), copy.unit)


@pytest.mark.parametrize("case", CASES)
def test_precise_bounds_hold(case):
    clusters, _ = half_merged(CASES[case])
    assert_bounds_hold(clusters, clusters.alive, *precise_search(clusters, clusters.alive, len(CASES[case])), 1)


@pytest.mark.parametrize("every", [1, 7])
def test_searches_of_many_blocks_are_tight(kernels, every):
    clusters, copy = half_merged(normal(0, 4900 if every > 1 else 2500, 10), kernels)
    rows = clusters.alive[::every]
    ids, bounds = kernels.search(copy, rows, clusters.alive, 4)
    assert_bounds_hold(clusters, rows, ids, bounds, copy.unit, tight=0.99)


@pytest.mark.parametrize("case", CASES)
def test_bounds_on_listed_pairs_hold(case):
    clusters, copy = half_merged(CASES[case])
    rows = clusters.alive
    everyone = rows.expand(len(rows), -1)
    bounds = copy.lower_bounds(rows, everyone)
    costs = clusters.costs(everyone.T.flatten(), everyone.flatten()).view_as(bounds)
    assert (bounds <= costs).all()
    assert case != "plain" or (bounds >= 0.99 * costs).all()


@pytest.mark.parametrize("width", [3, 80, 88, 203])
@pytest.mark.parametrize("transposed", [False, True])
def test_selection_keeps_what_a_sort_would(width, transposed):
    values = torch.from_numpy(normal(width, 20, 2 * width)).round(decimals=1)
    ids, bounds = empty_lists(torch.arange(20), 4, torch.float64)
    for columns in torch.arange(2 * width).split(width):
        block = values[:, columns]
        keep_lowest(ids, bounds, columns, block.T.contiguous().T if transposed else block)
    assert torch.equal(bounds, values.sort().values[:, :5])
    assert torch.equal(values.gather(1, ids.long()), bounds)
    assert all(len(set(row)) == 5 for row in ids.tolist())


def test_the_portable_first_pass_multiplies_each_pair_about_once(monkeypatch):
    pairs = []

    def product(left, right):
        pairs.append(len(left) * len(right))
        return left @ right.T

    monkeypatch.setattr(coarse, "_product", product)
    monkeypatch.setattr(coarse, "block_size", lambda device: 2**8)
    clusters, copy = half_merged(normal(0, 800, 10))
    rows = clusters.alive
    assert_bounds_hold(clusters, rows, *blocked_search(copy, rows, rows, 2), copy.unit, tight=0.99)
    assert 0.5 < sum(pairs) / len(rows) ** 2 < 0.56


@pytest.mark.parametrize("case", CASES)
def test_bytes_bound_every_product_from_above(case):
    clusters, copy = half_merged(CASES[case], compiled("avx2-vnni"))
    rows = clusters.alive.numpy()
    exact = copy.values.numpy()[rows].astype(np.int64)
    narrow = copy.bytes.values[rows].astype(np.int64)
    multiplier = copy.bytes.multiplier[rows]
    margin = copy.bytes.margin[rows]
    ceiling = (narrow @ narrow.T).astype(np.float32) * np.outer(multiplier, multiplier) + np.add.outer(margin, margin)
    assert (ceiling >= exact @ exact.T).all()
    assert margin.max() < 0.03 * coarse.NORM**2
    np.testing.assert_array_equal(copy.bytes.excess[rows], 128 * narrow.sum(1))


@pytest.mark.parametrize(("spread", "kept"), [(1, True), (0.03, False)])
def test_bytes_are_dropped_where_they_rule_out_too_little(spread, kept):
    kernels = compiled("avx2-vnni")
    x = np.tile(normal(0, 2, 64), (1600, 1)) + normal(1, 3200, 64) * spread
    clusters, copy = half_merged(x, kernels)
    rows = clusters.alive
    ids, bounds = kernels.search(copy, rows, rows, 4)
    assert (copy.bytes is not None) == kept
    assert_bounds_hold(clusters, rows[::20], ids[::20], bounds[::20], copy.unit, tight=0.9)


def decaying(n, d=300):
    """Like word vectors: groups, and most of the variance along a few directions that are no coordinates."""
    x = (normal(0, n // 10, d).repeat(10, 0) + normal(1, n, d)) * np.arange(1, d + 1) ** -0.6
    return x @ np.linalg.qr(normal(2, d, d))[0]


@pytest.mark.parametrize("head", [64, 128, 256])
@pytest.mark.parametrize("shift", [0, 1e6])
def test_bounds_hold_wherever_the_products_stop(x86, head, shift):
    clusters, copy = half_merged(decaying(600) + shift, x86, turned=True)
    assert copy.least_head == 64
    copy.head = head
    rows = clusters.alive
    assert_bounds_hold(clusters, rows, *x86.search(copy, rows, rows, 4), copy.unit, tight=0.99)


def test_stopping_early_gives_scipys_tree(x86):
    heads = []

    def search(copy, *arguments):
        heads.append(copy.head)
        return x86.search(copy, *arguments)

    x = decaying(2000)
    assert_is_scipys(x, tree_by(x86, x, search=search, candidates=4, turned=True))
    assert min(heads) < 256


@pytest.mark.parametrize("case", CASES)
def test_principal_axes_change_no_tree(case):
    kernels = compiled("avx2")
    np.testing.assert_array_equal(tree_by(kernels, CASES[case], turned=True), tree_by(kernels, CASES[case]))


def test_the_bound_survives_sums_that_truncate(monkeypatch):
    """Tensor cores round towards zero. With every term of one sign, those errors all add up."""

    def truncating(left, right):
        total = np.zeros((len(left), len(right)))
        for a, b in zip(left.numpy().T.astype(float), right.numpy().T.astype(float), strict=True):
            mantissa, exponent = np.frexp(total + np.outer(a, b))
            total = np.ldexp(np.trunc(mantissa * 2**24), exponent - 24)
        return torch.from_numpy(total).float()

    monkeypatch.setattr("lc_ray.cluster.ward.coarse._product", truncating)
    x = np.repeat([[1.0], [-1.0], [0.0]], 12, axis=0) * (1 + normal(0, 2048) / 4) + normal(1, 36, 2048) * 1e-3
    clusters, copy = half_merged(x)
    rows = clusters.alive
    assert_bounds_hold(clusters, rows, *blocked_search(copy, rows, rows, len(rows)), copy.unit)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("d", [1, 31, 32, 100, 768])
def test_compiled_distances_match_torch_bit_for_bit(x86, d, dtype):
    x = normal(d, 300, d).astype(dtype)
    clusters, _ = half_merged(x, x86)
    plain, _ = half_merged(x)
    a, b = clusters.alive[1:], clusters.alive[:-1]
    assert torch.equal(clusters.costs(a, b), plain.costs(a, b))


def test_wide_vectors_give_scipys_tree_with_any_number_of_threads():
    x = (normal(0, 100, 300).repeat(15, 0) + normal(1, 1500, 300)).astype(np.float16)
    tree = ward(x, device="cpu")
    assert_is_scipys(x, tree)
    torch.set_num_threads(3)
    np.testing.assert_array_equal(ward(x, device="cpu"), tree)


def test_threads_return_results_in_order_and_pass_errors_on():
    torch.set_num_threads(3)
    assert threads.run_all(str, range(50)) == [str(i) for i in range(50)]
    with pytest.raises(ValueError, match="three"):
        threads.run_all(int, ["1", "three", "2"])


def test_torch_settings_change_nothing():
    x = CASES["outlier dimensions"].astype(np.float32)
    expected, precision = ward(x), torch.get_float32_matmul_precision()
    try:
        torch.set_float32_matmul_precision("medium")
        torch.set_default_dtype(torch.float16)
        with torch.autocast("cpu", torch.bfloat16), torch.device("meta"):
            tree = ward(x)
    finally:
        torch.set_float32_matmul_precision(precision)
        torch.set_default_dtype(torch.float32)
    np.testing.assert_array_equal(tree, expected)


def test_the_tie_rule():
    # Row 2 is as near to row 1 as to row 3, and 2 XOR 3 is less than 2 XOR 1.
    assert ward([[-9], [0], [1], [2]])[0].tolist() == [2, 3, 1, 2]
    assert ward([[30], [31], [10], [11], [0], [1]])[:3, :2].tolist() == [[0, 1], [2, 3], [4, 5]]


def test_a_cycle_of_tied_choices_still_merges():
    clusters, copy = half_merged(np.eye(3))
    lists = Lists(clusters, 2)
    choices = neighbours.Neighbours(lists, copy, blocked_search)
    lists.nearest = torch.tensor([2, 0, 1])
    assert [part.tolist() for part in choices.pairs()] == [[0], [2], [1.0]]


@pytest.mark.parametrize("x", [np.eye(128), np.arange(512.0)[:, None]], ids=["simplex", "line"])
def test_ties_take_few_rounds(x):
    rounds = []
    ward(x, progress=rounds.append)
    assert sum(rounds) == len(x) - 1
    assert len(rounds) <= 10


def test_a_chain_takes_no_full_pass_a_round():
    x, searched = np.arange(400.0)[:, None] ** 2.1, []

    def search(copy, rows, columns, k):
        searched.append(len(rows))
        return blocked_search(copy, rows, columns, k)

    assert_is_scipys(x, tree_by(PORTABLE, x, search=search))
    assert sum(searched) < 2 * len(x)


def test_ordinary_vectors_need_no_float64_search(kernels):
    tree_by(kernels, CASES["plain"] + 1000, float64_search=None)


@pytest.mark.parametrize("case", CASES)
def test_a_float64_search_begins_each_list_with_the_nearest(case, kernels):
    clusters, copy = half_merged(CASES[case], kernels)
    rows = clusters.alive
    everyone = rows.expand(len(rows), -1)
    costs = clusters.costs(everyone.T.flatten(), everyone.flatten()).view_as(everyone).fill_diagonal_(np.inf)
    least = costs.amin(1)
    nearest = [
        min(rows[tied].tolist(), key=row.__xor__)
        for row, tied in zip(rows.tolist(), costs == least[:, None], strict=True)
    ]
    for some in (slice(None), slice(20)):
        ids, bounds = kernels.float64_search(copy, rows[some], 3, least[some] * 1.5, None)
        assert ids[:, 0].tolist() == nearest[some]
        assert torch.equal(bounds[:, 0], least[some])
        assert_bounds_hold(clusters, rows[some], ids, bounds, 1 - 1e-12)


@pytest.mark.parametrize(
    "x",
    [(normal(0, 600, 200) > 2.3) * 1.0, normal(1, 20, 40).repeat(30, 0) + normal(2, 600, 40) * 1e-5],
    ids=["sparse bits", "near copies"],
)
def test_ties_and_near_copies_need_no_float64_products_on_x86(x86, x, monkeypatch):
    monkeypatch.delattr(precise, "precise_search")
    assert_is_ward(x, tree_by(x86, x))


@pytest.mark.parametrize("has_room", [True, False])
def test_large_groups_of_near_copies_get_a_copy_of_their_own_or_else_products(x86, has_room, monkeypatch):
    from lc_ray.cluster.ward.x86 import measuring

    used = mock.Mock(wraps=measuring._copy_around if has_room else measuring.search_by_products)
    monkeypatch.setattr(measuring, "_copy_around" if has_room else "search_by_products", used)
    monkeypatch.setattr(measuring, "_MOST_BYTES", 2**30 if has_room else 0)
    x = normal(0, 3, 20).repeat(400, 0) + normal(1, 1200, 20) * 1e-6
    assert_is_scipys(x, tree_by(x86, x))
    assert used.called


def test_a_tree_leaves_torchs_threads_idle_and_their_number_as_it_was(x86):
    torch.set_num_threads(3)
    counts = set()
    build_tree(
        torch.from_numpy(CASES["plain"]), x86, lambda _: counts.add((torch.get_num_threads(), threads.thread_count()))
    )
    assert counts == {(1, 3)} or sys.platform != "linux"
    assert torch.get_num_threads() == 3


def test_many_small_trees_come_to_use_compiled_kernels(monkeypatch):
    compiled("avx2")
    monkeypatch.setattr("lc_ray.cluster.ward.kernels._CLUSTERED", Counter())
    assert [kernels_for_next_tree(torch.zeros(400, 2)) is PORTABLE for _ in range(4)] == [True, True, False, False]


def test_copies_merge_at_once_and_at_height_zero():
    x = np.repeat([[0.0, 1], [-0.0, 1], [3, 5]], [2500, 2500, 5000], axis=0)
    rounds = []
    tree = ward(x, progress=rounds.append)
    assert rounds == [9998, 1]
    assert not tree[:-1, 2].any()
    assert tree[-1, 2] == pytest.approx(5 * 5000**0.5)


def test_colliding_hashes_merge_no_different_rows(monkeypatch):
    monkeypatch.setattr(duplicates, "row_hashes", lambda x: torch.arange(len(x)) * 0)
    assert_is_ward(CASES["copies"], ward(CASES["copies"], device="cpu"))


@pytest.mark.parametrize("exponent", [-1000, 1000])
def test_values_whose_squares_leave_float64(exponent):
    x = CASES["plain"][:50]
    expected = ward(x)
    expected[:, 2] = np.ldexp(expected[:, 2], exponent)
    np.testing.assert_array_equal(ward(np.ldexp(x, exponent)), expected)


def test_different_rows_stay_distinct_when_their_cost_underflows():
    assert distinct_points(ward([[0.0], [1e-300], [1e-300], [1.0]])) == 3

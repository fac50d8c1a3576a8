"""The search's inner loop, which multiplies a tile of pairs and sifts their bounds while they are in registers.

A tile computes only a *sketch* of each product: the leading values of the two rows, or their 8-bit copies. The
sketch gives a ceiling on the product. The few pairs that a list may still want are then *finished* one by one.
"""

import functools
import math
from typing import NamedTuple

from llvmlite import ir

from lc_ray.cluster.ward.x86.centroids import centroid_arguments, merge_cost
from lc_ray.cluster.ward.x86.coarse import COPY_ARGUMENTS, Terms, bound_fraction, row_product, terms_of
from lc_ray.simd.jit import F32, I1, I32, I64, Array, Function, Kernel, Value
from lc_ray.simd.tiles import GROUP, Instruction, multiply, prefetch

_ARGUMENTS = {
    **COPY_ARGUMENTS,
    # Tiles multiply the first `head` words of rows of `sketches`, which are `stride` words apart.
    "sketches": "i4",
    "stride": "int",
    "head": "int",
    # Finishing a pair multiplies the coarse rows from this word on.
    "rest": "int",
    # What a sketch leaves out: the norm of a row's tail, or the margin of its bytes.
    "margin": "f4",
    # Only bytes have these two.
    "multiplier": "f4",
    "excess": "i4",
    # A list has `places` ids, by ascending bound. The columns have lists only if `both` is 1.
    "rows": "i8",
    "row_count": "int",
    "row_ids": "i4",
    "row_bounds": "f4",
    "columns": "i8",
    "column_count": "int",
    "column_ids": "i4",
    "column_bounds": "f4",
    "both": "int",
    # The columns are gone through in this many passes, each of which takes every so-manyth group.
    "passes": "int",
    "places": "int",
    # Scratch for `height` rows, which is a multiple of 2 * lanes.
    "panels": "i4",
    "row_facts": "f4",
    "height": "int",
    # The count of finished pairs is added to this.
    "finished": "i8",
}
# A scan that measures has lists of float64 costs. Its `row_bounds` has one number a row: the bound to measure below.
_MEASURING_ARGUMENTS = {"row_costs": "f8", "nearest": "i8", "names": "i8", "unit": "float"}
# Flipping the top bit of each byte in a word adds 128 to it, and makes it unsigned.
_TOP_BITS = 0x80808080 - 2**32
_WORDS_IN_A_CACHE_LINE = 16


class _Facts(NamedTuple):
    """What a tile needs to know of a cluster, or of a vector of clusters."""

    step: Value
    base: Value
    inverse_size: Value
    margin: Value
    multiplier: Value
    wanted: Value  # the cluster's list takes any bound below this

    @property
    def terms(self) -> Terms:
        """The three facts that a bound is computed from."""
        return Terms(self.step, self.base, self.inverse_size)


class _Side(NamedTuple):
    """One cluster of a pair that is being finished."""

    number: Value  # of its list
    cluster: Value
    wanted: Array  # its `wanted` fact, which tracks the list's last bound


FACTS = len(_Facts._fields)
_WANTED = _Facts._fields.index("wanted")


@functools.cache
def scan(lanes: int, instruction: Instruction) -> Kernel:
    """Compile the loop that offers every column to every row's list and, if `both`, every row to every column's."""
    f = Function(**_ARGUMENTS)
    _Scan(f, lanes, instruction).emit()
    return f.compile()


@functools.cache
def measuring_scan(lanes: int, instruction: Instruction, type_code: str) -> Kernel:
    """Compile the loop that measures every column whose bound is low enough, and offers its cost to the row's list."""
    f = Function(**_ARGUMENTS, **_MEASURING_ARGUMENTS, **centroid_arguments(type_code))
    _MeasuringScan(f, lanes, instruction).emit()
    return f.compile()


class _Scan:
    """The writer of the loop. A tile is a *panel* of 2 * lanes rows by a *group* of columns."""

    def __init__(self, f: Function, lanes: int, instruction: Instruction) -> None:
        self.f = f
        self.given = f.named
        self.lanes = lanes
        self.tall = 2 * lanes
        self.instruction = instruction
        self.in_bytes = instruction == "vpdpbusd"
        self.group = f.local(I64, GROUP)
        self.column_facts = f.local(F32, GROUP * FACTS)
        self.products = f.local(I32, GROUP * self.tall)
        # For each column of the group, a bit for each row of the panel whose pair must be finished.
        self.hits = f.local(I64, GROUP)

    def emit(self) -> None:
        """Emit the whole search: for each block of rows, pack it and then stream the columns past it."""
        f = self.f
        given = self.given
        with f.loop(0, given.row_count, given.height) as top:
            count = (given.row_count - top).at_most(given.height)
            self._pack_rows(top, count)
            leap = given.passes * GROUP
            with f.loop(0, leap, GROUP) as start, f.loop(start, given.column_count, leap) as left:
                self._load_group(left)
                with f.loop(0, count, self.tall) as first:
                    facts = given.row_facts + first * FACTS
                    any_hits = self._sift(self._multiply(first, left), facts)
                    with f.when(any_hits > 0):
                        self._finish_hits(top + first, count - first, left, facts)

    def _pack_rows(self, top: Value, count: Value) -> None:
        """Transpose `count` rows into panels, (head, tall) each. A ragged panel repeats its last row."""
        f = self.f
        given = self.given
        with f.loop(0, count, self.tall) as first, f.loop(0, self.tall) as lane:
            i = top + (first + lane).at_most(count - 1)
            sketch = given.sketches + given.rows[i] * given.stride
            panel = given.panels + (first * given.head + lane)
            with f.loop(0, given.head) as word:
                panel[word * self.tall] = sketch[word] ^ _TOP_BITS if self.in_bytes else sketch[word]
            facts = given.row_facts + (first * FACTS + lane)
            self._copy_facts(given.rows[i], facts, self.tall)
            facts[_WANTED * self.tall] = self._wanted_by_row(i)

    def _wanted_by_row(self, i: Value) -> Value:
        return self.given.row_bounds[(i + 1) * self.given.places - 1]

    def _load_group(self, left: Value) -> None:
        """Note the names and facts of the next columns. A ragged group repeats its last column."""
        given = self.given
        with self.f.loop(0, GROUP) as place:
            j = (left + place).at_most(given.column_count - 1)
            self.group[place] = given.columns[j]
            facts = self.column_facts + place * FACTS
            self._copy_facts(given.columns[j], facts, 1)
            facts[_WANTED] = -math.inf
            with self.f.when(given.both > 0):
                facts[_WANTED] = given.column_bounds[(j + 1) * given.places - 1]

    def _copy_facts(self, cluster: Value, facts: Array, spacing: int) -> None:
        multiplier = self.given.multiplier[cluster] if self.in_bytes else 1.0
        for number, fact in enumerate([*terms_of(self.f, cluster), self.given.margin[cluster], multiplier]):
            facts[number * spacing] = fact

    def _multiply(self, first: Value, left: Value) -> list[Value]:
        """Multiply a tile. Meanwhile, each panel fetches one of the columns that come next."""
        f = self.f
        given = self.given
        ahead = (left + given.passes * GROUP + first // self.tall).at_most(given.column_count - 1)
        upcoming = given.sketches + given.columns[ahead] * given.stride
        # Finishing a pair reads the part of the coarse row that the tile does not.
        coarse_row = given.words + given.columns[ahead] * given.depth
        with f.loop(given.rest, given.depth, _WORDS_IN_A_CACHE_LINE) as word:
            prefetch(f, coarse_row + word)
        panel = given.panels + first * given.head
        columns = [given.sketches + self.group[place] * given.stride for place in range(GROUP)]
        return multiply(f, panel, columns, given.head, upcoming, self.lanes, self.instruction)

    def _sift(self, products: list[Value], row_facts: Array) -> Value:
        """Mark the pairs that either list may want. Return a number that is 0 if there are none."""
        f = self.f
        lanes = self.lanes
        for number, product in enumerate(products):
            self.products[number * lanes] = product
        any_hits = f.variable(I64, 0)
        with f.loop(0, GROUP) as place:
            theirs = _Facts(*(self.column_facts[place * FACTS + fact].splat(lanes) for fact in range(FACTS)))
            masks = []
            for half in range(2):
                ours = _Facts(*(row_facts.vector(fact * self.tall + half * lanes, lanes) for fact in range(FACTS)))
                product = self.products.vector(place * self.tall + half * lanes, lanes)
                ceiling = self._ceiling(product, self.group[place], ours, theirs)
                square, weight = bound_fraction(ceiling, ours.terms, theirs.terms)
                is_wanted = square < ours.wanted.at_least(theirs.wanted) * weight
                masks.append(is_wanted.cast("bitcast", ir.IntType(lanes)).cast("zext", I64))
            self.hits[place] = masks[0] | masks[1] * 2**lanes
            any_hits.value |= self.hits[place]
        return any_hits.value

    def _ceiling(self, product: Value, column: Value, ours: _Facts, theirs: _Facts) -> Value:
        """Bound the whole product of two rows from above, given the product of their sketches."""
        if not self.in_bytes:
            # By Cauchy and Schwarz, the rest of the product is at most the product of the tails' norms.
            return product.cast("sitofp", F32, self.lanes) + ours.margin * theirs.margin
        signed = product - self.given.excess[column].splat(self.lanes)
        scaled = signed.cast("sitofp", F32, self.lanes) * (ours.multiplier * theirs.multiplier)
        return scaled + (ours.margin + theirs.margin)

    def _finish_hits(self, top: Value, rows_left: Value, left: Value, row_facts: Array) -> None:
        """Compute the bound of each marked pair, and offer it to both lists. The panel starts at row `top`."""
        f = self.f
        given = self.given
        columns_left = (given.column_count - left).at_most(GROUP)
        with f.loop(0, columns_left) as place, f.repeat(lambda: self.hits[place] > 0):
            lane = f.call("llvm.cttz.i64", I64, self.hits[place], I1(1))
            self.hits[place] &= self.hits[place] - 1
            i = top + lane.at_most(rows_left - 1)
            row = given.rows[i]
            column = self.group[place]
            with f.when((lane < rows_left) & row.differs(column)):
                given.finished[0] += 1
                product = row_product(f, row, column, given.rest, self.lanes)
                if not self.in_bytes:
                    product += self.products[place * self.tall + lane]
                ours = Terms(*(row_facts[fact * self.tall + lane] for fact in range(3)))
                theirs = Terms(*(self.column_facts[place * FACTS + fact] for fact in range(3)))
                square, weight = bound_fraction(product.cast("sitofp", F32), ours, theirs)
                row_wanted = row_facts + (_WANTED * self.tall + lane)
                column_wanted = self.column_facts + (place * FACTS + _WANTED)
                self._offer(_Side(i, row, row_wanted), _Side(left + place, column, column_wanted), square / weight)

    def _offer(self, row: _Side, column: _Side, bound: Value) -> None:
        """Put each of a pair into the other's list, if that wants the bound."""
        given = self.given
        for side, other, ids, bounds in [
            (row, column, given.row_ids, given.row_bounds),
            (column, row, given.column_ids, given.column_bounds),
        ]:
            with self.f.when(bound < side.wanted[0]):
                start = side.number * given.places
                side.wanted[0] = _insert(self.f, ids + start, bounds + start, other.cluster, bound)


class _MeasuringScan(_Scan):
    """The writer of a loop that also keeps each row's nearest cluster, by float64 costs and the tie rule."""

    def _wanted_by_row(self, i: Value) -> Value:
        return self.given.row_bounds[i]

    def _offer(self, row: _Side, column: _Side, bound: Value) -> None:
        f = self.f
        given = self.given
        with f.when(bound < row.wanted[0]):
            start = row.number * given.places
            costs = given.row_costs + start
            cost = merge_cost(f, row.cluster, column.cluster)
            name = given.names[row.cluster]
            ranks_lower = (given.names[column.cluster] ^ name) < (given.names[given.nearest[row.number]] ^ name)
            with f.when((cost < costs[0]) | (cost.equals(costs[0]) & ranks_lower)):
                given.nearest[row.number] = column.cluster
            with f.when(cost < costs[given.places - 1]):
                last = _insert(f, given.row_ids + start, costs, column.cluster, cost)
                # This stays above the last cost however it is rounded, so that a tie with that is still measured.
                above_last = (last / given.unit * (1 + 2.0**-10) + 2.0**-100).cast("fptrunc", F32)
                row.wanted[0] = row.wanted[0].at_most(above_last)


def _insert(f: Function, ids: Array, bounds: Array, cluster: Value, bound: Value) -> Value:
    """Put a cluster into an ascending list whose last bound is higher, and return the new last bound.

    Every place is rewritten, from the last to the first, since a branch on the bounds would be mispredicted.
    """
    name = cluster.cast("trunc", I32)
    places = f.named.places
    last = bounds[places - 2].at_least(bound)
    end = f.variable(I64, places)
    for lanes in (8, 1):
        with f.repeat(functools.partial(lambda least: end.value > least, lanes)):
            start = end.value - lanes
            stays = bounds.vector(start, lanes) <= bound.splat(lanes)
            moves_up = bounds.vector(start - 1, lanes) > bound.splat(lanes)
            for array, new in ((ids, name), (bounds, bound)):
                changed = moves_up.choose(array.vector(start - 1, lanes), new.splat(lanes))
                array[start] = stays.choose(array.vector(start, lanes), changed)
            end.value = start
    stays = bounds[0] <= bound
    ids[0] = stays.choose(ids[0], name)
    bounds[0] = stays.choose(bounds[0], bound)
    return last

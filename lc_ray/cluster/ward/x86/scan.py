"""The search's inner loop, which multiplies a tile of pairs and sifts their bounds while they are in registers.

A tile computes only a *sketch* of each product: the leading values of the two rows, or their 8-bit copies. The
sketch gives a ceiling on the product. The few pairs that a list may still want are then *finished* one by one.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from llvmlite import ir

from lc_ray.cluster.ward.x86.coarse import COPY_ARGUMENTS, Terms, bound_fraction, row_product, terms_of
from lc_ray.simd.jit import F32, I1, I32, I64, Array, Function, Value
from lc_ray.simd.tiles import GROUP, Instruction, multiply, prefetch

_ARGUMENTS = {
    **COPY_ARGUMENTS,
    # Tiles multiply the first `head` words of rows of `sketches`, which are `stride` words apart.
    "sketches": "i4",
    "stride": "int",
    "head": "int",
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
    "places": "int",
    # Scratch for `height` rows, which is a multiple of 2 * lanes.
    "panels": "i4",
    "row_facts": "f4",
    "height": "int",
    # The count of finished pairs is added to this.
    "finished": "i8",
}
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


FACTS = len(_Facts._fields)
_WANTED = _Facts._fields.index("wanted")


@functools.cache
def scan(lanes: int, instruction: Instruction) -> Callable[..., None]:
    """Compile the loop that offers every column to every row's list and, if `both`, every row to every column's."""
    f = Function(**_ARGUMENTS)
    _Scan(f, lanes, instruction).emit()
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
            with f.loop(0, given.column_count, GROUP) as left:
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
            facts[_WANTED * self.tall] = given.row_bounds[(i + 1) * given.places - 1]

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
        ahead = (left + GROUP + first // self.tall).at_most(given.column_count - 1)
        upcoming = given.sketches + given.columns[ahead] * given.stride
        # Finishing a pair reads the part of the coarse row that the tile does not.
        coarse_row = given.words + given.columns[ahead] * given.depth
        with f.loop(0 if self.in_bytes else given.head, given.depth, _WORDS_IN_A_CACHE_LINE) as word:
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
                if self.in_bytes:
                    product = row_product(f, row, column, 0, self.lanes)
                else:
                    rest = row_product(f, row, column, given.head, self.lanes)
                    product = self.products[place * self.tall + lane] + rest
                ours = Terms(*(row_facts[fact * self.tall + lane] for fact in range(3)))
                theirs = Terms(*(self.column_facts[place * FACTS + fact] for fact in range(3)))
                square, weight = bound_fraction(product.cast("sitofp", F32), ours, theirs)
                bound = square / weight

                row_wanted = row_facts + (_WANTED * self.tall + lane)
                self._offer(given.row_ids, given.row_bounds, i, row_wanted, column, bound)
                column_wanted = self.column_facts + (place * FACTS + _WANTED)
                self._offer(given.column_ids, given.column_bounds, left + place, column_wanted, row, bound)

    def _offer(
        self, all_ids: Array, all_bounds: Array, number: Value, wanted: Array, cluster: Value, bound: Value
    ) -> None:
        """Put a cluster into list `number` if its bound is below `wanted`, which tracks the list's last bound."""
        f = self.f
        places = self.given.places
        with f.when(bound < wanted[0]):
            ids = all_ids + number * places
            bounds = all_bounds + number * places
            at = f.variable(I64, places - 1)
            with f.repeat(lambda: (at.value > 0) & (bounds[(at.value - 1).at_least(0)] > bound)):
                ids[at.value] = ids[at.value - 1]
                bounds[at.value] = bounds[at.value - 1]
                at.value -= 1
            ids[at.value] = cluster.cast("trunc", I32)
            bounds[at.value] = bound
            wanted[0] = bounds[places - 1]

"""Matrix products for small layers, as vector instructions that keep their sums in registers.

BLAS first copies its operands into blocks, which costs as much as a small product itself; and a
compiler left to itself keeps one sum at a time. So the Python loops here emit unrolled code. Every
sum has a fixed order, so the results repeat bit for bit.

All matrices but the weights are ``[units, rows]``, with the rows contiguous and in whole vectors.
"""

from collections.abc import Iterator
from functools import reduce
from operator import add
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from .vectors import Array, Code, Vector, instruction, lane_sums

# A block of 4 × 3 vectors and its operands just fill 16 registers. Smaller ones take the rest.
_LONG_SIDES = (4, 3, 2, 1)
_SHORT_SIDES = (3, 2, 1)
_FEW_TERMS = max(_LONG_SIDES)  # so few that a block can hold all of a unit's weights


@instruction
def write_product(code: Code, weights: Array, signal: Array, out: Array) -> None:
    """Set out = weights @ signal."""
    for unit, row, total in _product(code, weights, signal):
        out[unit, row] = total


@instruction
def scale_by_product(code: Code, weights: Array, signal: Array, out: Array) -> None:
    """Set out *= weights @ signal."""
    for unit, row, total in _product(code, weights, signal):
        out[unit, row] = total * out.load(unit, row)


@instruction
def add_row_sums(code: Code, delta: Array, signal: Array, out: Array) -> None:
    """Set out += delta @ signal.T."""
    for units in code.blocks(delta.shape[0], _SHORT_SIDES):
        for inputs in code.blocks(signal.shape[0], _LONG_SIDES):
            sums = _Sums(code, len(inputs), len(units))
            for row in code.loop(delta.shape[1], step=code.lanes):
                deltas = [delta.load(j, row) for j in units]
                for place, i in enumerate(inputs):
                    sums.add(place, signal.load(i, row), deltas)
            for j, totals in zip(units, zip(*sums.totals(), strict=True), strict=True):
                out[j, inputs[0]] = out.load(j, inputs[0], lanes=len(inputs)) + lane_sums(totals)


def _product(code: Code, weights: Array, signal: Array) -> Iterator[tuple]:
    """Yield each vector of the product, after its unit and its first row."""
    terms = weights.shape[1]
    for few in range(1, _FEW_TERMS + 1):
        for _ in code.only_if(terms, "==", few):
            yield from _short_sums(code, weights, signal, [terms.type(i) for i in range(few)])
    for _ in code.only_if(terms, ">", _FEW_TERMS):
        yield from _long_sums(code, weights, signal)


def _short_sums(code: Code, weights: Array, signal: Array, inputs: list) -> Iterator[tuple]:
    """Yield a product of few terms with the weights in registers, where a loop would cost more."""
    for units in code.blocks(weights.shape[0], _SHORT_SIDES):
        held = [[code.in_every_lane(weights.scalar(j, i)) for i in inputs] for j in units]
        for row in code.loop(signal.shape[1], step=code.lanes):
            signals = [signal.load(i, row) for i in inputs]
            for j, factors in zip(units, held, strict=True):
                yield j, row, reduce(add, (w * s for w, s in zip(factors, signals, strict=True)))


def _long_sums(code: Code, weights: Array, signal: Array) -> Iterator[tuple]:
    for units in code.blocks(weights.shape[0], _LONG_SIDES):
        for rows in code.blocks(signal.shape[1], _SHORT_SIDES, step=code.lanes):
            sums = _Sums(code, len(units), len(rows))
            for i in code.loop(weights.shape[1]):
                signals = [signal.load(i, row) for row in rows]
                for place, j in enumerate(units):
                    sums.add(place, code.in_every_lane(weights.scalar(j, i)), signals)
            for j, totals in zip(units, sums.totals(), strict=True):
                for row, total in zip(rows, totals, strict=True):
                    yield j, row, total


class _Sums:
    """A block of running sums, each a vector that starts at 0."""

    def __init__(self, code: Code, height: int, width: int) -> None:
        self.code = code
        self.kind = ir.VectorType(code.real, code.lanes)
        self.cells = [
            [cgutils.alloca_once_value(code.builder, self.kind(None)) for _ in range(width)]
            for _ in range(height)
        ]

    def add(self, place: int, factor: Vector, vectors: list[Vector]) -> None:
        for cell, vector in zip(self.cells[place], vectors, strict=True):
            total = self._read(cell) + factor * vector
            self.code.builder.store(total.value, cell)

    def totals(self) -> list[list[Vector]]:
        return [[self._read(cell) for cell in line] for line in self.cells]

    def _read(self, cell: Any) -> Vector:
        return Vector(self.code, self.code.builder.load(cell, typ=self.kind))

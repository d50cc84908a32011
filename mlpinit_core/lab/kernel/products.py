"""Matrix products for small layers, as vector instructions that keep their sums in registers.

BLAS first copies its operands into blocks, which costs as much as a small product itself; and a
compiler left to itself keeps one sum at a time. So the Python loops here run once, at compile time,
and emit unrolled code. Every sum has a fixed order, so the results repeat bit for bit.

All matrices but the weights are ``[units, rows]``, with the rows contiguous and in whole vectors.
"""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

#: Rows come in multiples of this: the float32 values in the widest vector.
LANES = 16
# A block of 4 × 3 sums and its operands just fill 16 registers.
_HEIGHT = 4
_WIDTH = 3
_VECTOR_BYTES = {"+avx512f": 64, "+avx": 32}
_LEAST_VECTOR_BYTES = 16
_FUSED = ("contract",)  # a multiplication and an addition may round once


def _instruction(emit: Callable[..., None]) -> Any:
    """Make `emit` callable from compiled code, on three matrices."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        code = _Code(context, builder, signature.args[0].dtype)
        emit(code, *(_Matrix(code, *each) for each in zip(signature.args, values, strict=True)))

    return intrinsic(lambda typing, a, b, c: (types.void(a, b, c), generate))


@_instruction
def write_product(code: "_Code", weights: "_Matrix", signal: "_Matrix", out: "_Matrix") -> None:
    """out = weights @ signal"""
    for unit, row, total in _product(code, weights, signal):
        out.set_vector(unit, row, total)


@_instruction
def scale_by_product(code: "_Code", weights: "_Matrix", signal: "_Matrix", out: "_Matrix") -> None:
    """out *= weights @ signal"""
    for unit, row, total in _product(code, weights, signal):
        out.set_vector(unit, row, code.builder.fmul(total, out.vector(unit, row)))


@_instruction
def add_row_sums(code: "_Code", delta: "_Matrix", signal: "_Matrix", out: "_Matrix") -> None:
    """out += delta @ signal.T"""
    for units in code.blocks(delta.height, _HEIGHT):
        for inputs in code.blocks(signal.height, _WIDTH):
            sums = _Sums(code, len(units), len(inputs))
            for row in code.loop(delta.width, step=code.lanes):
                signals = [signal.vector(i, row) for i in inputs]
                for place, j in enumerate(units):
                    sums.add(place, delta.vector(j, row), signals)
            for (j, i), total in zip(product(units, inputs), sums.totals(), strict=True):
                out.add(j, i, code.sum_of_lanes(total))


def _product(code: "_Code", weights: "_Matrix", signal: "_Matrix") -> Iterator[tuple]:
    """Each vector of the product, after its unit and its first row."""
    for units in code.blocks(weights.height, _HEIGHT):
        for rows in code.blocks(signal.width, _WIDTH, step=code.lanes):
            sums = _Sums(code, len(units), len(rows))
            for i in code.loop(weights.width):
                signals = [signal.vector(i, row) for row in rows]
                for place, j in enumerate(units):
                    sums.add(place, code.in_every_lane(weights.scalar(j, i)), signals)
            for (j, row), total in zip(product(units, rows), sums.totals(), strict=True):
                yield j, row, total


class _Code:
    """Emits loops, and operations on this processor's vectors."""

    def __init__(self, context: Any, builder: Any, dtype: Any) -> None:
        self.context = context
        self.builder = builder
        features = context.codegen().magic_tuple()[2].split(",")
        sizes = [size for feature, size in _VECTOR_BYTES.items() if feature in features]
        self.lanes = 8 * max(sizes, default=_LEAST_VECTOR_BYTES) // dtype.bitwidth
        self.vector_type = ir.VectorType(context.get_value_type(dtype), self.lanes)

    def loop(self, stop: Any, step: int = 1, start: Any = None) -> Iterator[Any]:
        """Yields once. What is emitted meanwhile becomes the loop's body."""
        bounds = (start or stop.type(0), stop, stop.type(step))
        with cgutils.for_range_slice(self.builder, *bounds) as (index, _):
            yield index

    def blocks(self, count: Any, largest: int, step: int = 1) -> Iterator[list]:
        """A loop over blocks of `largest` indices, then loops over smaller ones for the rest."""
        start = count.type(0)
        for size in range(largest, 0, -1):
            left_over = self.builder.urem(self.builder.sub(count, start), count.type(size * step))
            stop = self.builder.sub(count, left_over)
            for first in self.loop(stop, size * step, start):
                yield [self.builder.add(first, count.type(k * step)) for k in range(size)]
            start = stop

    def in_every_lane(self, scalar: Any) -> Any:
        first = self.builder.insert_element(self.vector_type(None), scalar, cgutils.int32_t(0))
        return self._shuffled(first, [0] * self.lanes)

    def sum_of_lanes(self, vector: Any) -> Any:
        while half := vector.type.count // 2:
            low = self._shuffled(vector, list(range(half)))
            high = self._shuffled(vector, list(range(half, 2 * half)))
            vector = self.builder.fadd(low, high)
        return self.builder.extract_element(vector, cgutils.int32_t(0))

    def _shuffled(self, vector: Any, lanes: list[int]) -> Any:
        mask = ir.VectorType(cgutils.int32_t, len(lanes))(lanes)
        return self.builder.shuffle_vector(vector, vector, mask)


class _Sums:
    """A block of running sums, each a vector that starts at 0."""

    def __init__(self, code: _Code, height: int, width: int) -> None:
        self.builder = code.builder
        zero = code.vector_type(None)
        self.cells = [
            [cgutils.alloca_once_value(self.builder, zero) for _ in range(width)]
            for _ in range(height)
        ]

    def add(self, place: int, factor: Any, vectors: list) -> None:
        for cell, vector in zip(self.cells[place], vectors, strict=True):
            term = self.builder.fmul(factor, vector, flags=_FUSED)
            self.builder.store(self.builder.fadd(self.builder.load(cell), term, flags=_FUSED), cell)

    def totals(self) -> list:
        return [self.builder.load(cell) for line in self.cells for cell in line]


class _Matrix:
    def __init__(self, code: _Code, kind: Any, value: Any) -> None:
        self.code = code
        self.kind = kind
        self.array = code.context.make_array(kind)(code.context, code.builder, value)
        self.height, self.width = cgutils.unpack_tuple(code.builder, self.array.shape)

    def scalar(self, *index: Any) -> Any:
        return self.code.builder.load(self._address(index))

    def add(self, line: Any, column: Any, value: Any) -> None:
        total = self.code.builder.fadd(self.scalar(line, column), value)
        self.code.builder.store(total, self._address((line, column)))

    def vector(self, *index: Any) -> Any:
        return self.code.builder.load(self._vector_address(index), align=1)

    def set_vector(self, line: Any, column: Any, value: Any) -> None:
        self.code.builder.store(value, self._vector_address((line, column)), align=1)

    def _address(self, index: tuple) -> Any:
        code = self.code
        return cgutils.get_item_pointer(code.context, code.builder, self.kind, self.array, index)

    def _vector_address(self, index: tuple) -> Any:
        return self.code.builder.bitcast(self._address(index), self.code.vector_type.as_pointer())

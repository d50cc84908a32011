"""Write vector instructions in Python: the code here runs once, at compile time, and emits them."""

from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, islice
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

#: Rows come in multiples of this: the float32 values in the widest vector.
LANES = 16
#: The fewest lanes. A processor moves floats cheaply only within a group of this many.
QUAD = 4
_VECTOR_BYTES = {"+avx512f": 64, "+avx": 32}
_MIN_VECTOR_BYTES = 16
_FUSED = ("contract",)  # a multiplication and an addition may round once


def instruction(emit: Callable[..., None]) -> Any:
    """Make `emit` callable from compiled code. Its first argument sets the precision."""

    def generate(context: Any, builder: Any, signature: Any, packed: Any) -> None:
        (kinds,) = signature.args
        code = Code(context, builder, kinds[0].dtype)
        arguments = zip(kinds, cgutils.unpack_tuple(builder, *packed), strict=True)
        emit(code, *(Array(code, k, v) if isinstance(k, types.Array) else v for k, v in arguments))

    return intrinsic(lambda typing, *kinds: (types.void(types.StarArgTuple(kinds)), generate))


class Code:
    """Emits loops and branches. Each yields once, and what is emitted meanwhile is its body."""

    def __init__(self, context: Any, builder: Any, dtype: Any) -> None:
        self.context = context
        self.builder = builder
        self.real = context.get_value_type(dtype)
        self.precision = np.finfo(dtype.name)
        features = context.codegen().magic_tuple()[2].split(",")
        sizes = [size for feature, size in _VECTOR_BYTES.items() if feature in features]
        self.lanes = max(QUAD, 8 * max(sizes, default=_MIN_VECTOR_BYTES) // dtype.bitwidth)

    def loop(self, stop: Any, step: int = 1, start: Any = None) -> Iterator[Any]:
        bounds = (start or stop.type(0), stop, stop.type(step))
        with cgutils.for_range_slice(self.builder, *bounds) as (index, _):
            yield index

    def only_if(self, count: Any, comparison: str, number: int) -> Iterator[None]:
        with self.builder.if_then(self.builder.icmp_signed(comparison, count, count.type(number))):
            yield

    def blocks(self, count: Any, sizes: Sequence[int], step: int = 1) -> Iterator[list]:
        """Loop, for each size, over as many blocks of that many indices as still fit."""
        start = count.type(0)
        for size in sizes:
            left_over = self.builder.urem(self.builder.sub(count, start), count.type(size * step))
            stop = self.builder.sub(count, left_over)
            for first in self.loop(stop, size * step, start):
                yield [self.builder.add(first, count.type(k * step)) for k in range(size)]
            start = stop

    def in_every_lane(self, scalar: Any, lanes: int | None = None) -> "Vector":
        empty = ir.VectorType(self.real, 1)(None)
        one = self.builder.insert_element(empty, scalar, cgutils.int32_t(0))
        return Vector(self, one).pick([0] * (lanes or self.lanes))


def _operator(name: str, swapped: bool = False) -> Callable[["Vector", Any], "Vector"]:
    def operate(self: "Vector", other: Any) -> "Vector":
        left, right = (self.like(other), self) if swapped else (self, self.like(other))
        emit = getattr(self.builder, name)
        return Vector(self.code, emit(left.value, right.value, flags=_FUSED))

    return operate


class Vector:
    """Floats side by side. Arithmetic on it, with numbers or with its like, emits instructions."""

    def __init__(self, code: Code, value: Any) -> None:
        self.code = code
        self.builder = code.builder
        self.value = value

    __add__ = __radd__ = _operator("fadd")
    __mul__ = __rmul__ = _operator("fmul")
    __sub__ = _operator("fsub")
    __rsub__ = _operator("fsub", swapped=True)
    __truediv__ = _operator("fdiv")
    __rtruediv__ = _operator("fdiv", swapped=True)

    def __len__(self) -> int:
        return self.value.type.count

    def __abs__(self) -> "Vector":
        name = f"llvm.fabs.v{len(self)}f{self.code.precision.bits}"
        return Vector(self.code, self._call(name, self.value))

    def like(self, other: "Vector | float") -> "Vector":
        """Return a vector as it is, or a number in every lane."""
        if isinstance(other, Vector):
            return other
        return Vector(self.code, self.value.type([float(other)] * len(self)))

    def where(self, comparison: str, bound: float, then: Any, otherwise: Any) -> "Vector":
        """Choose lane by lane. NaN fails every comparison."""
        holds = self.builder.fcmp_ordered(comparison, self.value, self.like(bound).value)
        choices = (self.like(then).value, self.like(otherwise).value)
        return Vector(self.code, self.builder.select(holds, *choices))

    def shifted_left(self, bits: int) -> "Vector":
        """Shift each float's bits as those of a whole number."""
        whole = ir.VectorType(ir.IntType(self.code.precision.bits), len(self))
        pattern = self.builder.bitcast(self.value, whole)
        shifted = self.builder.shl(pattern, whole([bits] * len(self)))
        return Vector(self.code, self.builder.bitcast(shifted, self.value.type))

    def lane_by_lane(self, c_function: str) -> "Vector":
        value = self.value
        for lane in map(cgutils.int32_t, range(len(self))):
            result = self._call(c_function, self.builder.extract_element(value, lane))
            value = self.builder.insert_element(value, result, lane)
        return Vector(self.code, value)

    def pick(self, lanes: Sequence[int], then_from: "Vector | None" = None) -> "Vector":
        """Pick lanes by number. Those past this vector's last go on into the other."""
        mask = ir.VectorType(cgutils.int32_t, len(lanes))(list(lanes))
        other = then_from or self
        return Vector(self.code, self.builder.shuffle_vector(self.value, other.value, mask))

    def _call(self, name: str, argument: Any) -> Any:
        kind = ir.FunctionType(argument.type, [argument.type])
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.builder.call(function, [argument])


def lane_sums(vectors: Sequence[Vector]) -> Vector:
    """Sum each of up to four vectors, side by side, which takes half the steps."""
    a, b, c, d = islice(cycle(vectors), QUAD)
    sums = _neighbours_added(_neighbours_added(a, b), _neighbours_added(c, d))
    while (half := len(sums) // 2) >= QUAD:
        sums = sums.pick(range(half)) + sums.pick(range(half, 2 * half))
    return sums.pick(range(len(vectors)))


def _neighbours_added(a: Vector, b: Vector) -> Vector:
    """Turn each group of four lanes into a₀ + a₁, a₂ + a₃, b₀ + b₁, b₂ + b₃."""
    groups = range(0, len(a), QUAD)
    evens = [start + group + lane for group in groups for start in (0, len(a)) for lane in (0, 2)]
    odds = [lane + 1 for lane in evens]
    return a.pick(evens, then_from=b) + a.pick(odds, then_from=b)


class Array:
    """An argument. A vector's lanes lie side by side along its last axis."""

    def __init__(self, code: Code, kind: Any, value: Any) -> None:
        self.code = code
        self.kind = kind
        self.array = code.context.make_array(kind)(code.context, code.builder, value)
        self.shape = cgutils.unpack_tuple(code.builder, self.array.shape)

    def load(self, *index: Any, lanes: int | None = None) -> Vector:
        kind = ir.VectorType(self.code.real, lanes or self.code.lanes)
        address = self._address(index, kind)
        return Vector(self.code, self.code.builder.load(address, align=1, typ=kind))

    def scalar(self, *index: Any) -> Any:
        return self.code.builder.load(self._address(index, self.code.real), typ=self.code.real)

    def __setitem__(self, index: tuple, vector: Vector) -> None:
        self.code.builder.store(vector.value, self._address(index, vector.value.type), align=1)

    def _address(self, index: tuple, kind: Any) -> Any:
        """Return a pointer to a value of this kind. The LLVM of numba 0.61 needs a typed one."""
        code = self.code
        item = cgutils.get_item_pointer(code.context, code.builder, self.kind, self.array, index)
        return code.builder.bitcast(item, kind.as_pointer())

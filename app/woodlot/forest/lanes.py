"""Four floats that kernels treat as one value, so that four features cost the instructions of one.

Arithmetic and comparisons work lane by lane, and accept a float on either side. Each function's Python body is its
definition; kernels get the code that its emitter writes.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from woodlot.forest.arrays import Bytes, Floats, Ints
from woodlot.forest.vectors import Emitter, Memory, Spread, VectorType, define, define_arithmetic, define_comparison

LANE_BITS = 2  # hot loops shift by it, since Python's division must allow for a negative number
N_LANES = 1 << LANE_BITS  # one AVX2 register; with two, the search for a cut runs out of registers
Lanes = NDArray[np.float64]
Pair = NDArray[np.float64]  # two floats as one value, which can be added to another

LANES, MASK, WORDS = (VectorType(element, N_LANES) for element in (ir.DoubleType(), ir.IntType(1), ir.IntType(64)))
_INTS, _PAIR = ir.VectorType(ir.IntType(32), N_LANES), VectorType(ir.DoubleType(), 2)


def load(array: NDArray[Any], row: int = 0) -> Lanes:
    """A row of the array, seen as (n, 4) floats."""
    return np.array(array.view(np.float64).reshape(-1, N_LANES)[row])


def store(array: NDArray[Any], lanes: NDArray[Any], row: int = 0) -> None:
    array.view(lanes.dtype).reshape(-1, N_LANES)[row] = lanes


def load_bytes(array: Bytes, row: int) -> Lanes:
    return np.array(array.reshape(-1, N_LANES)[row], np.float64)


def load_pairs(array: Floats, row: int) -> tuple[Lanes, Lanes]:
    """The firsts and the seconds of a row of the array, seen as (n, 4, 2)."""
    pairs = array.reshape(-1, N_LANES, 2)[row]
    return pairs[:, 0].copy(), pairs[:, 1].copy()


def store_pairs(array: Floats, firsts: Lanes, seconds: Lanes, row: int) -> None:
    array.reshape(-1, N_LANES, 2)[row] = np.column_stack([firsts, seconds])


def gather(array: NDArray[np.floating], start: int, offsets: Ints, row: int) -> Lanes:
    """The elements that lie in memory at four offsets from `start`: a row of `offsets`, seen as (n, 4)."""
    return np.array(array.ravel("K")[start + offsets.reshape(-1, N_LANES)[row]], np.float64)


def load_pair(array: Floats, at: int) -> Pair:
    return np.array(array[at : at + 2])


def store_pair(array: Floats, at: int, pair: Pair) -> None:
    array[at : at + 2] = pair


def make_pair(first: float, second: float) -> Pair:
    return np.array([first, second])


def add_in_order(number: float, lanes: Lanes) -> float:
    return float(number + lanes[0] + lanes[1] + lanes[2] + lanes[3])


def total(lanes: Lanes) -> float:
    return float((lanes[0] + lanes[2]) + (lanes[1] + lanes[3]))


def spread(value: float) -> Lanes:
    return np.full(N_LANES, value)


def where(mask: NDArray[np.bool_], chosen: NDArray[Any] | float, otherwise: NDArray[Any] | float) -> NDArray[Any]:
    return np.where(mask, chosen, otherwise)


def largest(lanes: Lanes) -> float:
    return float(lanes.max())


def split_exponent(lanes: Lanes) -> tuple[Lanes, Lanes]:
    """For positive normal numbers: the largest power of two that is no greater, and its logarithm."""
    exponent = np.frexp(lanes)[1] - 1
    return np.ldexp(1.0, exponent), exponent.astype(np.float64)


def row_start(builder: Any, row: Any, length: int = N_LANES) -> Any:
    return builder.mul(row, row.type(length))


def _emit_load_bytes(builder: Any, array: Memory, row: Any) -> Any:
    return builder.sitofp(builder.zext(array.load(builder, row_start(builder, row), N_LANES), _INTS), LANES.layout)


def _emit_load_pairs(builder: Any, array: Memory, row: Any) -> tuple[Any, Any]:
    pairs = array.load(builder, row_start(builder, row, 2 * N_LANES), 2 * N_LANES)
    firsts = LANES.shuffle(builder, pairs, pairs, lambda lane: 2 * lane)
    return firsts, LANES.shuffle(builder, pairs, pairs, lambda lane: 2 * lane + 1)


def _emit_store_pairs(builder: Any, array: Memory, firsts: Any, seconds: Any, row: Any) -> None:
    pairs = VectorType(ir.DoubleType(), 2 * N_LANES).shuffle(
        builder, firsts, seconds, lambda i: i // 2 + i % 2 * N_LANES
    )
    array.store(builder, row_start(builder, row, 2 * N_LANES), pairs)


def load_offsets(builder: Any, offsets: Memory, row: Any) -> list[Any]:
    first = builder.gep(offsets.data, [row_start(builder, row)])
    return [builder.load(builder.gep(first, [row.type(lane)])) for lane in range(N_LANES)]


def load_lanes(builder: Any, array: Memory, start: Any, offsets: list[Any]) -> Any:
    lanes, first = ir.VectorType(array.element, N_LANES)(None), builder.gep(array.data, [start])
    for lane, offset in enumerate(offsets):
        lanes = builder.insert_element(lanes, builder.load(builder.gep(first, [offset])), ir.IntType(32)(lane))
    return builder.fpext(lanes, LANES.layout)


def _emit_gather(builder: Any, array: Memory, start: Any, offsets: Memory, row: Any) -> Any:
    return load_lanes(builder, array, start, load_offsets(builder, offsets, row))


def _emit_make_pair(builder: Any, *numbers: Any) -> Any:
    pair = _PAIR.layout(None)
    for place, number in enumerate(numbers):
        pair = builder.insert_element(pair, number, ir.IntType(32)(place))
    return pair


def _emit_add_in_order(builder: Any, number: Any, lanes: Any) -> Any:
    for lane in range(N_LANES):
        number = builder.fadd(number, builder.extract_element(lanes, ir.IntType(32)(lane)))
    return number


def _fold(builder: Any, lanes: Any, combine: Emitter) -> Any:
    """Combine the halves, and then the two results."""
    for distance in (2, 1):
        lanes = combine(lanes, LANES.shuffle(builder, lanes, lanes, distance.__xor__))
    return builder.extract_element(lanes, ir.IntType(32)(0))


def _emit_largest(builder: Any, lanes: Any) -> Any:
    return _fold(builder, lanes, lambda one, other: builder.select(builder.fcmp_ordered(">", one, other), one, other))


def _emit_split_exponent(builder: Any, lanes: Any) -> tuple[Any, Any]:
    bits = builder.and_(builder.bitcast(lanes, WORDS.layout), WORDS.layout([0x7FF << 52] * N_LANES))
    biased = builder.trunc(builder.lshr(bits, WORDS.layout([52] * N_LANES)), _INTS)
    exponent = builder.sitofp(builder.sub(biased, _INTS([1023] * N_LANES)), LANES.layout)
    return builder.bitcast(bits, LANES.layout), exponent


_NUMBER, _ROW, _TWO_LANES = Spread(types.Float, LANES), (types.Array, types.Integer), types.UniTuple(LANES, 2)
_PAIRS = [(LANES, LANES), (LANES, _NUMBER), (_NUMBER, LANES)]
define(load, LANES, [_ROW], lambda b, array, row: b.bitcast(array.load(b, row_start(b, row), N_LANES), LANES.layout))
define(load, LANES, [(types.Array,)], lambda b, array: array.load(b, ir.IntType(64)(0), N_LANES))
define(store, types.none, [(types.Array, LANES)], lambda b, array, lanes: array.store(b, ir.IntType(64)(0), lanes))
_STORES = [(types.Array, vector, types.Integer) for vector in (LANES, WORDS)]
define(store, types.none, _STORES, lambda b, array, lanes, row: array.store(b, row_start(b, row), lanes))
define(load_bytes, LANES, [_ROW], _emit_load_bytes)
define(load_pairs, _TWO_LANES, [_ROW], _emit_load_pairs)
define(store_pairs, types.none, [(types.Array, LANES, LANES, types.Integer)], _emit_store_pairs)
define(gather, LANES, [(*_ROW, *_ROW)], _emit_gather)
define(load_pair, _PAIR, [_ROW], lambda b, array, at: array.load(b, at, 2))
define(store_pair, types.none, [(*_ROW, _PAIR)], lambda b, array, at, pair: array.store(b, at, pair))
define(make_pair, _PAIR, [(types.Float, types.Float)], _emit_make_pair)
define_arithmetic(_PAIR, [(_PAIR, _PAIR)], add="fadd")
define(spread, LANES, [(_NUMBER,)], lambda _, lanes: lanes)
define(where, LANES, [(MASK, *pair) for pair in (*_PAIRS, (_NUMBER, _NUMBER))], ir.IRBuilder.select)
define(add_in_order, types.float64, [(types.Float, LANES)], _emit_add_in_order)
define(total, types.float64, [(LANES,)], lambda b, lanes: _fold(b, lanes, b.fadd))
define(largest, types.float64, [(LANES,)], _emit_largest)
define(split_exponent, _TWO_LANES, [(LANES,)], _emit_split_exponent)
define_arithmetic(LANES, _PAIRS, add="fadd", sub="fsub", mul="fmul", truediv="fdiv")
define_arithmetic(MASK, [(MASK, MASK)], and_="and_", or_="or_")
define(operator.ne, MASK, _PAIRS, lambda b, left, right: b.fcmp_unordered("!=", left, right))  # true for NaN
for _symbol in ("<", "<=", ">", ">="):
    define_comparison(_symbol, MASK, _PAIRS, ir.IRBuilder.fcmp_ordered)

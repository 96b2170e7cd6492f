"""Eight floats that kernels treat as one value, so that eight features cost the instructions of one.

Arithmetic and comparisons work lane by lane, and accept a float on either side. Each function's Python body is its
definition; kernels get the code that its emitter writes.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from woodlot.forest.arrays import Floats
from woodlot.forest.vectors import Emitter, Memory, Spread, VectorType, define

N_LANES = 8
Lanes = NDArray[np.float64]

LANES, MASK = VectorType(ir.DoubleType(), N_LANES), VectorType(ir.IntType(1), N_LANES)
_WORDS, _INTS = ir.VectorType(ir.IntType(64), N_LANES), ir.VectorType(ir.IntType(32), N_LANES)


def load(array: NDArray[np.float64], row: int) -> Lanes:
    """A row of the array, seen as (n, 8)."""
    return np.array(array.reshape(-1, N_LANES)[row])


def store(array: NDArray[np.float64], row: int, lanes: Lanes) -> None:
    array.reshape(-1, N_LANES)[row] = lanes


def load_pairs(array: Floats, row: int) -> tuple[Lanes, Lanes]:
    """The firsts and the seconds of a row of the array, seen as (n, 8, 2)."""
    pairs = array.reshape(-1, N_LANES, 2)[row]
    return pairs[:, 0].copy(), pairs[:, 1].copy()


def add_pair(array: Floats, at: int, first: float, second: float) -> None:
    """Add to two neighbours with a single write."""
    array[at : at + 2] += first, second


def spread(value: float) -> Lanes:
    return np.full(N_LANES, value)


def where(mask: NDArray[np.bool_], chosen: NDArray[Any] | float, otherwise: NDArray[Any] | float) -> NDArray[Any]:
    return np.where(mask, chosen, otherwise)


def largest(lanes: Lanes) -> float:
    return float(lanes.max())


def first_lane(mask: NDArray[np.bool_]) -> int:
    """The first lane that is set, or 8."""
    return int(np.append(mask, True).argmax())


def split_exponent(lanes: Lanes) -> tuple[Lanes, Lanes]:
    """For positive normal numbers: the largest power of two that is no greater, and its logarithm."""
    exponent = np.frexp(lanes)[1] - 1
    return np.ldexp(1.0, exponent), exponent.astype(np.float64)


def row_start(builder: Any, row: Any, length: int = N_LANES) -> Any:
    return builder.mul(row, row.type(length))


def _emit_load_pairs(builder: Any, array: Memory, row: Any) -> tuple[Any, Any]:
    pairs = array.load(builder, row_start(builder, row, 2 * N_LANES), 2 * N_LANES)
    firsts = LANES.shuffle(builder, pairs, pairs, lambda lane: 2 * lane)
    return firsts, LANES.shuffle(builder, pairs, pairs, lambda lane: 2 * lane + 1)


def _emit_add_pair(builder: Any, array: Memory, at: Any, *amounts: Any) -> None:
    pair = ir.VectorType(ir.DoubleType(), 2)(None)
    for place, amount in enumerate(amounts):
        pair = builder.insert_element(pair, amount, ir.IntType(32)(place))
    array.store(builder, at, builder.fadd(array.load(builder, at, 2), pair))


def _emit_largest(builder: Any, lanes: Any) -> Any:
    for distance in (4, 2, 1):
        other = LANES.shuffle(builder, lanes, lanes, distance.__xor__)
        lanes = builder.select(builder.fcmp_ordered(">", lanes, other), lanes, other)
    return builder.extract_element(lanes, ir.IntType(32)(0))


def _emit_first_lane(builder: Any, mask: Any) -> Any:
    bits = builder.zext(builder.bitcast(mask, ir.IntType(N_LANES)), ir.IntType(64))
    return builder.cttz(builder.or_(bits, bits.type(1 << N_LANES)), ir.IntType(1)(True))


def _emit_split_exponent(builder: Any, lanes: Any) -> tuple[Any, Any]:
    bits = builder.and_(builder.bitcast(lanes, _WORDS), _WORDS([0x7FF << 52] * N_LANES))
    biased = builder.trunc(builder.lshr(bits, _WORDS([52] * N_LANES)), _INTS)
    exponent = builder.sitofp(builder.sub(biased, _INTS([1023] * N_LANES)), LANES.layout)
    return builder.bitcast(bits, LANES.layout), exponent


def _comparison(symbol: str) -> Emitter:
    return lambda builder, left, right: builder.fcmp_ordered(symbol, left, right)


_NUMBER, _ROW, _TWO_LANES = Spread(types.Float, LANES), (types.Array, types.Integer), types.UniTuple(LANES, 2)
_PAIRS = [(LANES, LANES), (LANES, _NUMBER), (_NUMBER, LANES)]
define(load, LANES, [_ROW], lambda b, array, row: array.load(b, row_start(b, row), N_LANES))
define(store, types.none, [(*_ROW, LANES)], lambda b, array, row, lanes: array.store(b, row_start(b, row), lanes))
define(load_pairs, _TWO_LANES, [_ROW], _emit_load_pairs)
define(add_pair, types.none, [(*_ROW, types.Float, types.Float)], _emit_add_pair)
define(spread, LANES, [(_NUMBER,)], lambda _, lanes: lanes)
define(where, LANES, [(MASK, *pair) for pair in (*_PAIRS, (_NUMBER, _NUMBER))], ir.IRBuilder.select)
define(largest, types.float64, [(LANES,)], _emit_largest)
define(first_lane, types.int64, [(MASK,)], _emit_first_lane)
define(split_exponent, _TWO_LANES, [(LANES,)], _emit_split_exponent)
define(operator.add, LANES, _PAIRS, ir.IRBuilder.fadd)
define(operator.sub, LANES, _PAIRS, ir.IRBuilder.fsub)
define(operator.mul, LANES, _PAIRS, ir.IRBuilder.fmul)
define(operator.truediv, LANES, _PAIRS, ir.IRBuilder.fdiv)
define(operator.lt, MASK, _PAIRS, _comparison("<"))
define(operator.le, MASK, _PAIRS, _comparison("<="))
define(operator.gt, MASK, _PAIRS, _comparison(">"))
define(operator.ge, MASK, _PAIRS, _comparison(">="))
define(operator.and_, MASK, [(MASK, MASK)], ir.IRBuilder.and_)
define(operator.ne, MASK, _PAIRS, lambda b, left, right: b.fcmp_unordered("!=", left, right))
define(operator.or_, MASK, [(MASK, MASK)], ir.IRBuilder.or_)
define(operator.xor, MASK, [(MASK, MASK)], ir.IRBuilder.xor)

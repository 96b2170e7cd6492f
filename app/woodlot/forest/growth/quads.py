"""A quad is the codes of four rows in four lanes, as one value of unsigned 16-bit integers that wrap around.

As in `forest.lanes`, each function's Python body is its definition. `where` and the operators work on quads too.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from woodlot.forest.arrays import Bytes
from woodlot.forest.lanes import LANES, N_LANES, Lanes, row_start, where
from woodlot.forest.vectors import Memory, Spread, VectorType, define, define_arithmetic, define_comparison

QUAD_ROWS = 4
Quad = NDArray[np.uint16]

_SIZE = QUAD_ROWS * N_LANES
_QUAD, _MASK = VectorType(ir.IntType(16), _SIZE), VectorType(ir.IntType(1), _SIZE)
_BYTES, _ROW_OF_INTS = ir.VectorType(ir.IntType(8), _SIZE), ir.VectorType(ir.IntType(32), N_LANES)


def load_quad(array: Bytes, row: int) -> Quad:
    """Four rows of the array, seen as (n, 4)."""
    return array.reshape(-1, N_LANES)[row : row + QUAD_ROWS].astype(np.uint16)


def store_quad(array: Bytes, row: int, quad: Quad) -> None:
    array.reshape(-1, N_LANES)[row : row + QUAD_ROWS] = quad


def repeat_row(array: Bytes, row: int) -> Quad:
    return np.tile(array.reshape(-1, N_LANES)[row].astype(np.uint16), (QUAD_ROWS, 1))


def full_quad(value: int) -> Quad:
    return np.full((QUAD_ROWS, N_LANES), value, np.uint16)


def lane_maxima(quad: Quad) -> Lanes:
    return np.asarray(quad.max(axis=0), np.float64)


def lane_bits(mask: NDArray[np.bool_], lane: int) -> int:
    """One lane of a comparison, with row k as bit k."""
    return int(np.packbits(mask[:, lane], bitorder="little")[0])


def repeat_lanes(lanes: Lanes) -> Quad:
    """Rounded down, in each of the rows."""
    return np.tile(lanes.astype(np.uint16), (QUAD_ROWS, 1))


def _repeat(builder: Any, row: Any) -> Any:
    return _QUAD.shuffle(builder, row, row, lambda at: at % N_LANES)


def _emit_load(builder: Any, array: Memory, row: Any) -> Any:
    return builder.zext(array.load(builder, row_start(builder, row), _SIZE), _QUAD.layout)


def _emit_store(builder: Any, array: Memory, row: Any, quad: Any) -> None:
    array.store(builder, row_start(builder, row), builder.trunc(quad, _BYTES))


def _emit_repeat_row(builder: Any, array: Memory, row: Any) -> Any:
    return builder.zext(_repeat(builder, array.load(builder, row_start(builder, row), N_LANES)), _QUAD.layout)


def _emit_lane_maxima(builder: Any, quad: Any) -> Any:
    for distance in (2 * N_LANES, N_LANES):
        other = _QUAD.shuffle(builder, quad, quad, distance.__xor__)
        quad = builder.select(builder.icmp_unsigned(">", quad, other), quad, other)
    return builder.sitofp(builder.zext(LANES.shuffle(builder, quad, quad, int), _ROW_OF_INTS), LANES.layout)


def _emit_lane_bits(builder: Any, mask: Any, lane: Any) -> Any:
    word = lane.type
    bits = builder.and_(builder.lshr(builder.zext(builder.bitcast(mask, ir.IntType(_SIZE)), word), lane), word(0x1111))
    # The product has the four bits side by side at 12, and no carry reaches them.
    return builder.and_(builder.lshr(builder.mul(bits, word(0x1248)), word(12)), word(15))


def _emit_repeat_lanes(builder: Any, lanes: Any) -> Any:
    return _repeat(builder, builder.trunc(builder.fptosi(lanes, _ROW_OF_INTS), ir.VectorType(ir.IntType(16), N_LANES)))


_NUMBER, _ROW = Spread(types.Integer, _QUAD), (types.Array, types.Integer)
_PAIRS = [(_QUAD, _QUAD), (_QUAD, _NUMBER), (_NUMBER, _QUAD)]
define(load_quad, _QUAD, [_ROW], _emit_load)
define(store_quad, types.none, [(*_ROW, _QUAD)], _emit_store)
define(repeat_row, _QUAD, [_ROW], _emit_repeat_row)
define(full_quad, _QUAD, [(_NUMBER,)], lambda _, quad: quad)
define(lane_maxima, LANES, [(_QUAD,)], _emit_lane_maxima)
define(lane_bits, types.int64, [(_MASK, types.Integer)], _emit_lane_bits)
define(repeat_lanes, _QUAD, [(LANES,)], _emit_repeat_lanes)
define(where, _QUAD, [(_MASK, *pair) for pair in _PAIRS], ir.IRBuilder.select)
define_arithmetic(_QUAD, _PAIRS, add="add", sub="sub", mul="mul", rshift="lshr")
define_comparison(">", _MASK, _PAIRS, ir.IRBuilder.icmp_unsigned)

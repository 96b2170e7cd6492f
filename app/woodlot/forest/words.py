"""Eight 64-bit integers as one value, beside `woodlot.forest.lanes`, with what it takes to route eight rows at once."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from woodlot.forest.arrays import Floats2, Ints
from woodlot.forest.lanes import LANES, MASK, N_LANES, WORDS, Lanes, row_start, where
from woodlot.forest.vectors import Memory, Spread, VectorType, define, define_arithmetic, define_comparison

WordLanes = NDArray[np.int64]

_WORD = ir.IntType(64)
_FEATURE_AT = 6  # in 16-bit steps from the start of a node


def load_words(array: Ints, row: int) -> WordLanes:
    """A row of the array, seen as (n, 8)."""
    return np.array(array.reshape(-1, N_LANES)[row])


def fetch(nodes: NDArray[np.void], x: Floats2, walkers: Ints, row: int) -> tuple[Lanes, WordLanes, Lanes]:
    """The two halves of eight nodes, and the cells that they test.

    Seen as (n, 8), `walkers` has the nodes' numbers in the given row, and where their rows start in `x` in the next.
    """
    at, row_starts = walkers.reshape(-1, N_LANES)[row : row + 2]
    return nodes["value"][at], nodes[at].view(np.int64)[1::2], x.ravel()[row_starts + nodes["feature"][at]]


def has_bit(bits: Any, number: Any) -> Any:
    """Whether a float's bit with that number is set, for one float or for lanes. NaN, and numbers past 63, mean 63."""
    shift = np.where((number >= 0) & (number < 63), number, 63).astype(np.int64)
    return np.asarray(bits).view(np.int64) >> shift & 1 != 0


def mask_bits(mask: NDArray[np.bool_]) -> int:
    """Lane k as bit k."""
    return int(np.packbits(mask, bitorder="little")[0])


def lowest_bit(bits: int) -> int:
    """The number of the lowest bit that is set."""
    return (bits & -bits).bit_length() - 1


def prefetch(array: NDArray[Any], at: int) -> None:
    """Ask the CPU to start loading an element of the flattened array into its cache. `at` may be out of bounds."""


def _emit_prefetch(builder: Any, array: Memory, at: Any) -> None:
    address, flag = builder.bitcast(builder.gep(array.data, [at]), ir.IntType(8).as_pointer()), ir.IntType(32)
    signature = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
    reading, to_l2_cache, data = flag(0), flag(2), flag(1)
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    builder.call(function, [address, reading, to_l2_cache, data])


def _emit_fetch(builder: Any, nodes: Memory, x: Memory, walkers: Memory, row: Any) -> tuple[Any, Any, Any]:
    pairs, cells = [], LANES.layout(None)
    for lane in range(N_LANES):
        at, start = (
            builder.load(builder.gep(walkers.data, [builder.add(row_start(builder, row), _WORD(offset))]))
            for offset in (lane, N_LANES + lane)
        )
        node = builder.gep(nodes.data, [at])
        pairs.append(builder.load(builder.bitcast(node, ir.VectorType(_WORD, 2).as_pointer()), align=1))
        feature = builder.load(builder.gep(builder.bitcast(node, ir.IntType(16).as_pointer()), [_WORD(_FEATURE_AT)]))
        cell = builder.load(builder.gep(x.data, [builder.add(start, builder.zext(feature, _WORD))]))
        cells = builder.insert_element(cells, cell, ir.IntType(32)(lane))
    while len(pairs) > 2:
        joined = VectorType(_WORD, 2 * pairs[0].type.count)
        pairs = [joined.shuffle(builder, pairs[at], pairs[at + 1], int) for at in range(0, len(pairs), 2)]
    values = WORDS.shuffle(builder, pairs[0], pairs[1], lambda lane: 2 * lane)
    words = WORDS.shuffle(builder, pairs[0], pairs[1], lambda lane: 2 * lane + 1)
    return builder.bitcast(values, LANES.layout), words, cells


def _emit_has_bit(builder: Any, bits: Any, number: Any) -> Any:
    is_vector = isinstance(bits.type, ir.VectorType)
    word, narrow = (ir.VectorType(t, N_LANES) if is_vector else t for t in (_WORD, ir.IntType(32)))
    for symbol, bound in (("<", 63.0), (">=", 0.0)):
        number = builder.select(builder.fcmp_ordered(symbol, number, number.type(bound)), number, number.type(63.0))
    shifted = builder.lshr(builder.bitcast(bits, word), builder.zext(builder.fptosi(number, narrow), word))
    return builder.icmp_unsigned("!=", builder.and_(shifted, word(1)), word(0))


_NUMBER, _ROW = Spread(types.Integer, WORDS), (types.Array, types.Integer)
_PAIRS = [(WORDS, WORDS), (WORDS, _NUMBER)]
define(load_words, WORDS, [_ROW], lambda b, array, row: array.load(b, row_start(b, row), N_LANES))
define(fetch, types.Tuple((LANES, WORDS, LANES)), [(types.Array, types.Array, *_ROW)], _emit_fetch)
define(prefetch, types.none, [_ROW], _emit_prefetch)
define(has_bit, MASK, [(LANES, LANES)], _emit_has_bit)
define(has_bit, types.boolean, [(types.Float, types.Float)], _emit_has_bit)
define(mask_bits, types.int64, [(MASK,)], lambda b, mask: b.zext(b.bitcast(mask, ir.IntType(N_LANES)), _WORD))
define(lowest_bit, types.int64, [(types.Integer,)], lambda b, bits: b.cttz(bits, ir.IntType(1)(True)))
define(where, WORDS, [(MASK, WORDS, WORDS)], ir.IRBuilder.select)
define_arithmetic(WORDS, _PAIRS, add="add", and_="and_", rshift="lshr")
define_comparison("==", MASK, _PAIRS, ir.IRBuilder.icmp_signed)

"""Four 64-bit integers as one value, beside `woodlot.forest.lanes`, with what it takes to route four rows at once."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from woodlot.forest.arrays import Ints
from woodlot.forest.lanes import LANES, MASK, N_LANES, WORDS, Lanes, load_offsets, row_start
from woodlot.forest.vectors import Memory, Spread, VectorType, define, define_arithmetic, define_comparison

WordLanes = NDArray[np.int64]

_WORD = ir.IntType(64)


def load_words(array: Ints, row: int) -> WordLanes:
    """A row of the array, seen as (n, 4)."""
    return np.array(array.reshape(-1, N_LANES)[row])


def gather_nodes(nodes: NDArray[np.void], numbers: Ints, row: int) -> tuple[Lanes, WordLanes]:
    """The two halves of the nodes whose numbers are in a row of `numbers`, seen as (n, 4)."""
    found = nodes[load_words(numbers, row)]
    return found["value"], found.view(np.int64)[1::2]


def shifted_bits(bits: Any, number: Any) -> Any:
    """A float's bits, shifted right by a whole number from 0 up, for one float or for lanes. NaN, or over 63, is 63."""
    shift = np.where(number < 63, number, 63).astype(np.uint64)
    return (np.asarray(bits).view(np.uint64) >> shift).view(np.int64)


def all_ones_if(mask: Any) -> Any:
    """-1 where it is true and 0 where not, for one truth or for lanes."""
    return -np.asarray(mask, np.int64)


def mask_bits(mask: NDArray[np.bool_]) -> int:
    """Lane k as bit k."""
    return int(np.packbits(mask, bitorder="little")[0])


def lowest_bit(bits: int) -> int:
    """The number of the lowest bit that is set."""
    return (bits & -bits).bit_length() - 1


def prefetch(array: NDArray[Any], at: int) -> None:
    """Ask the CPU to start loading an element of the flattened array into its cache. `at` may be out of bounds."""


def touch(array: NDArray[Any], at: int) -> None:
    """Load an element into the cache. A CPU drops prefetches that come too fast, but it can't drop this."""


def _emit_touch(builder: Any, array: Memory, at: Any) -> None:
    address = builder.bitcast(builder.gep(array.data, [at]), ir.IntType(8).as_pointer())
    builder.load_atomic(address, "monotonic", 1)  # the compiler would remove a plain load


def _emit_prefetch(builder: Any, array: Memory, at: Any) -> None:
    address, flag = builder.bitcast(builder.gep(array.data, [at]), ir.IntType(8).as_pointer()), ir.IntType(32)
    signature = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
    reading, to_l2_cache, data = flag(0), flag(2), flag(1)
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    builder.call(function, [address, reading, to_l2_cache, data])


def _emit_gather_nodes(builder: Any, nodes: Memory, numbers: Memory, row: Any) -> tuple[Any, Any]:
    words = Memory(builder.bitcast(nodes.data, _WORD.as_pointer()), _WORD)
    pairs = [words.load(builder, row_start(builder, at, 2), 2) for at in load_offsets(builder, numbers, row)]
    # With the even lanes' nodes in one vector and the odd lanes' in another, no word has to move far.
    pairs = pairs[::2] + pairs[1::2]
    while len(pairs) > 2:
        joined = VectorType(_WORD, 2 * pairs[0].type.count)
        pairs = [joined.shuffle(builder, pairs[at], pairs[at + 1], int) for at in range(0, len(pairs), 2)]
    firsts = WORDS.shuffle(builder, pairs[0], pairs[1], lambda lane: lane + lane % 2 * (N_LANES - 1))
    seconds = WORDS.shuffle(builder, pairs[0], pairs[1], lambda lane: lane + lane % 2 * (N_LANES - 1) + 1)
    return builder.bitcast(firsts, LANES.layout), seconds


def _emit_shifted_bits(builder: Any, bits: Any, number: Any) -> Any:
    word, top = WORDS.layout if isinstance(bits.type, ir.VectorType) else _WORD, number.type(63.0)
    number = builder.select(builder.fcmp_ordered("<", number, top), number, top)
    # Adding 2**52 leaves a small whole number in a float's lowest bits.
    shift = builder.and_(builder.bitcast(builder.fadd(number, number.type(2.0**52)), word), word(63))
    return builder.lshr(builder.bitcast(bits, word), shift)


_NUMBER, _ROW = Spread(types.Integer, WORDS), (types.Array, types.Integer)
_PAIRS = [(WORDS, WORDS), (WORDS, _NUMBER)]
define(load_words, WORDS, [_ROW], lambda b, array, row: array.load(b, row_start(b, row), N_LANES))
define(gather_nodes, types.Tuple((LANES, WORDS)), [(types.Array, *_ROW)], _emit_gather_nodes)
define(prefetch, types.none, [_ROW], _emit_prefetch)
define(touch, types.none, [_ROW], _emit_touch)
define(shifted_bits, WORDS, [(LANES, LANES)], _emit_shifted_bits)
define(shifted_bits, types.int64, [(types.Float, types.Float)], _emit_shifted_bits)
define(all_ones_if, WORDS, [(MASK,)], lambda b, mask: b.sext(mask, WORDS.layout))
define(all_ones_if, types.int64, [(types.Boolean,)], lambda b, truth: b.sext(truth, _WORD))
define(mask_bits, types.int64, [(MASK,)], lambda b, mask: b.zext(b.bitcast(mask, ir.IntType(N_LANES)), _WORD))
define(lowest_bit, types.int64, [(types.Integer,)], lambda b, bits: b.cttz(bits, ir.IntType(1)(True)))
define_arithmetic(WORDS, _PAIRS, add="add", mul="mul", and_="and_", or_="or_", xor="xor", rshift="lshr")
define_comparison("==", MASK, _PAIRS, ir.IRBuilder.icmp_signed)

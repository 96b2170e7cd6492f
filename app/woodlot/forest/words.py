"""Four 64-bit integers as one value, beside `woodlot.forest.lanes`, with what it takes to route four rows at once."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from woodlot.forest.arrays import Bytes2, Floats, Ints
from woodlot.forest.lanes import LANES, MASK, N_LANES, WORDS, Lanes, load_lanes, load_offsets, row_start
from woodlot.forest.vectors import Memory, Spread, VectorType, define, define_arithmetic, define_comparison

WordLanes = NDArray[np.int64]

_WORD, _HALVES = ir.IntType(64), ir.VectorType(ir.IntType(32), 2 * N_LANES)


def load_words(array: Ints, row: int) -> WordLanes:
    """A row of the array, seen as (n, 4)."""
    return np.array(array.reshape(-1, N_LANES)[row])


def words_to_floats(words: WordLanes) -> Lanes:
    """For numbers from 0 to 2**52."""
    return words.astype(np.float64)


def load_words_at(array: Ints, at: int) -> WordLanes:
    return np.array(array[at : at + N_LANES])


def store_words_at(array: Ints, words: WordLanes, at: int) -> None:
    array[at : at + N_LANES] = words


def gather_by_low_halves(array: Floats, words: Ints, at: int) -> Lanes:
    """The elements whose numbers are in the low 32 bits of `words[at : at + 4]`."""
    return np.array(array[load_words_at(words, at) & 0xFFFFFFFF])


def permute_halves(words: WordLanes, orders: Bytes2, row: int) -> WordLanes:
    """The words' eight halves, in the order that a row of `orders` gives."""
    return np.array(words.view(np.uint32)[orders[row]].view(np.int64))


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


def count_bits(bits: int) -> int:
    return int(bits).bit_count()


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


def _emit_gather_by_low_halves(builder: Any, array: Memory, words: Memory, at: Any) -> Any:
    first = builder.gep(words.data, [at])
    found = [builder.load(builder.gep(first, [_WORD(lane)])) for lane in range(N_LANES)]
    return load_lanes(builder, array, _WORD(0), [builder.and_(word, _WORD(0xFFFFFFFF)) for word in found])


def _emit_permute_halves(builder: Any, words: Any, orders: Memory, row: Any) -> Any:
    # Widened from bytes: LLVM would read 32-bit entries one by one, and miss that this is a single instruction.
    order = builder.zext(orders.load(builder, row_start(builder, row, 2 * N_LANES), 2 * N_LANES), _HALVES)
    halves, permuted = builder.bitcast(words, order.type), order.type(None)
    for place in map(order.type.element, range(2 * N_LANES)):
        half = builder.extract_element(halves, builder.extract_element(order, place))
        permuted = builder.insert_element(permuted, half, place)
    return builder.bitcast(permuted, WORDS.layout)


def _emit_words_to_floats(builder: Any, words: Any) -> Any:
    # Few CPUs convert 64-bit lanes. Under the exponent of 2**52, a float's lowest bits count in ones.
    shifted = builder.bitcast(builder.or_(words, WORDS.layout([0x433 << 52] * N_LANES)), LANES.layout)
    return builder.fsub(shifted, LANES.layout([2.0**52] * N_LANES))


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
define(words_to_floats, LANES, [(WORDS,)], _emit_words_to_floats)
define(load_words_at, WORDS, [_ROW], lambda b, array, at: array.load(b, at, N_LANES))
define(store_words_at, types.none, [(types.Array, WORDS, types.Integer)], lambda b, array, w, at: array.store(b, at, w))
define(gather_by_low_halves, LANES, [(types.Array, *_ROW)], _emit_gather_by_low_halves)
define(permute_halves, WORDS, [(WORDS, *_ROW)], _emit_permute_halves)
define(count_bits, types.int64, [(types.Integer,)], ir.IRBuilder.ctpop)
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

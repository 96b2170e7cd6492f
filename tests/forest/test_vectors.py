"""Each vector function's compiled code against its Python body."""

import numba
import numpy as np

from woodlot.forest.growth.quads import (
    full_quad,
    lane_bits,
    lane_maxima,
    load_quad,
    repeat_lanes,
    repeat_row,
    store_quad,
)
from woodlot.forest.growth.scoring import times_log2
from woodlot.forest.lanes import (
    N_LANES,
    add_in_order,
    gather,
    largest,
    load,
    load_bytes,
    load_pair,
    load_pairs,
    make_pair,
    split_exponent,
    spread,
    store,
    store_pair,
    store_pairs,
    total,
    where,
)
from woodlot.forest.nodes import NODE
from woodlot.forest.words import (
    all_ones_if,
    count_bits,
    gather_by_low_halves,
    gather_nodes,
    load_words,
    load_words_at,
    lowest_bit,
    mask_bits,
    permute_halves,
    shifted_bits,
    store_words_at,
    words_to_floats,
)

ORDERS = np.random.default_rng(0).integers(8, size=(4, 8), dtype=np.uint8)


def use_everything(floats, codes, nodes, x, walkers):
    store_pair(floats, 3, load_pair(floats, 5) + make_pair(0.5, 0.25))
    first, second = load_pairs(floats, 0)
    power, exponent = split_exponent(first * second / (1.0 + first) + spread(3.0))
    store(floats, where((first > second) & (first <= 200.0) | (second < 30.0), power, exponent - 1.0), 2)
    store(floats, spread(largest(second) + mask_bits(first >= 150.0) + lowest_bit(mask_bits(first != 0.0) * 4)), 3)
    store_pairs(floats, gather(floats, 2, walkers, 0), second, 0)
    quad = load_quad(codes, 1) * repeat_lanes(first) - repeat_row(codes, 5)
    store_quad(codes, 0, where(quad > 30000, quad >> 9, full_quad(3) + 1))
    store(floats, lane_maxima(quad) + load_bytes(codes, 7), 4)
    some = load_words_at(walkers, 3)
    store_words_at(walkers, some | 5 << 32, 8)
    store(
        floats, gather_by_low_halves(floats, walkers, 7) * words_to_floats(some) + add_in_order(total(second), first), 6
    )
    store_words_at(walkers, permute_halves(some | 6 << 32, ORDERS, codes[40] & 3), 8)
    walkers[12] = lane_bits(quad > 30000, codes[41] & 3) + 16 * count_bits(walkers[0])
    values, words = gather_nodes(nodes, walkers, 0)
    cells = gather(x, 1, walkers, 1)
    store(floats, where(cells != cells, values, load(floats)), 5)
    bits = shifted_bits(values, cells) ^ all_ones_if(cells > 7.0) | shifted_bits(floats[0], np.float64(x[0, 0]))
    store(walkers, (words >> 48 & 0xFF) * 3 + load_words(walkers, 1) + mask_bits(words >> 48 == 0), 0)
    store(walkers, bits, 1)


def test_compiled_vector_functions_equal_their_definitions():
    compiled = numba.njit(use_everything)
    for seed in range(20):
        random = np.random.default_rng(seed)
        nodes = np.zeros(9, NODE)
        nodes["value"] = random.normal(size=9)
        nodes["step"], nodes["feature"], nodes["kind"] = random.integers(3, size=(3, 9))
        x = random.choice([np.nan, 0, 7, 40, 62, 63, 1e30], (4, 3)).astype(np.float32)
        walkers = np.concatenate([random.integers(9, size=N_LANES), 3 * random.integers(4, size=3 * N_LANES)])
        expected = [random.uniform(0, 255, 48), random.integers(256, size=48, dtype=np.uint8), nodes, x, walkers]
        found = [array.copy() for array in expected]
        use_everything(*expected)
        compiled(*found)
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_array_equal(ours, theirs)


def test_the_logarithm_is_as_precise_as_the_librarys():
    @numba.njit
    def apply(values):
        for row in range(len(values) // N_LANES):
            store(values, times_log2(load(values, row)), row)

    x = np.concatenate([10 ** np.random.default_rng(0).uniform(-200, 200, 400), np.linspace(0.5, 2, 398)])
    found = np.append(x, [0, -1e-17])
    apply(found)
    np.testing.assert_allclose(found, np.append(x * np.log2(x), [0, 0]), rtol=1e-14)

"""`/grow` adds to stored forests, so a seed must grow the same trees for as long as ENGINE_VERSION stays."""

from dataclasses import replace

import numpy as np
from xxhash import xxh3_64

from tests.forest.growing import grow
from woodlot.forest.archive import ENGINE_VERSION
from woodlot.forest.examples import Examples

DIGESTS = {3: "484b0cfc957acd29"}  # never change one: raise ENGINE_VERSION, and add its own
EXACT_SUMS = "3b8109e848f568c5"  # the same in versions 2 and 3, which differ only in rounding
BEST_CUTS = "ea4796b8a21de5d4"  # the same in every version, since these cases' sums are exact


def sparse_case(random):
    """Features with few values, which are soon constant in a node, beside numbers, categories and gaps."""
    n_rows, n_features, n_classes = random.choice([30, 400, 900]), random.choice([3, 9, 21]), random.choice([0, 2, 5])
    n_levels = random.choice([0, 0, 0, 2, 5, 70], n_features)
    x = np.where(n_levels, random.integers(n_levels.clip(1), size=(n_rows, n_features)), random.random((n_rows, 1)))
    x *= random.random(x.shape) < random.choice([0.05, 0.3, 1], n_features)
    x[random.random(x.shape) < random.choice([0, 0, 0.1], n_features)] = np.nan
    y = random.integers(n_classes or 9, size=n_rows).astype(float)
    options = {
        "max_features": int(random.integers(1, n_features + 1)),
        "criterion": random.choice(["gini", "entropy", "gain_ratio"]) if n_classes else "squared_error",
        "split_search": random.choice(["histogram", "histogram", "exact"]),
        "splitter": random.choice(["best", "best", "random"]),
        "min_samples_leaf": int(random.choice([1, 1, 3])),
        "max_leaf_nodes": random.choice([None, None, 25]),
    }
    return Examples(x, y, int(n_classes), n_levels, random.choice([0.5, 1, 2], n_rows)), options


def digest_of_shapes(n_cases, is_rounded=False, **fixed):
    random, digest = np.random.default_rng(0), xxh3_64()
    for _ in range(n_cases):
        examples, options = sparse_case(random)
        examples = replace(examples, weights=examples.weights + is_rounded * examples.y / 10)
        nodes = grow(examples, n_estimators=3, **options | fixed).trees.nodes
        digest.update(b"".join(nodes[field].tobytes() for field in ("step", "feature", "kind", "missing_right")))
    return digest.hexdigest()


def test_seeds_grow_the_trees_that_this_engine_version_always_has():
    assert digest_of_shapes(200, is_rounded=True) == DIGESTS[ENGINE_VERSION]


def test_where_sums_are_exact_seeds_grow_the_trees_of_version_2():
    assert digest_of_shapes(200) == EXACT_SUMS


def test_the_classic_search_grows_the_trees_of_the_first_release():
    assert digest_of_shapes(200, splitter="best") == BEST_CUTS

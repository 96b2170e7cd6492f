import numpy as np
import pytest
from xxhash import xxh3_64

from tests.support.examples import make_examples
from woodlot.forest.examples import Examples
from woodlot.search.folds import make_folds


def folds_of(examples, n_folds=5, seed=0):
    return make_folds(examples, np.arange(examples.n_rows), n_folds, seed)


@pytest.mark.parametrize("n_classes", [0, 2, 7])
@pytest.mark.parametrize("seed", range(5))
def test_groups_never_straddle_folds(n_classes, seed):
    groups = np.unique(np.random.default_rng(seed).geometric(0.1, 200), return_inverse=True)[1]
    folds = folds_of(make_examples(200, n_classes=n_classes, groups=groups), seed=seed)
    assert sorted(np.concatenate([fold.held_out for fold in folds])) == list(range(200))
    for training, held_out in folds:
        assert len(held_out) > 0 and len(training) + len(held_out) == 200
        assert not set(groups[training]) & set(groups[held_out])


def test_each_fold_gets_its_share_of_every_class():
    y = np.repeat([0.0, 1, 2, 3], [83, 11, 5, 1])
    counts = np.array(
        [
            np.bincount(y[fold.held_out].astype(int), minlength=4)
            for fold in folds_of(make_examples(100, n_classes=4, y=y))
        ]
    )
    assert np.ptp(counts, axis=0).max() == 1
    assert counts.sum(axis=1).tolist() == [20] * 5


def test_each_fold_gets_its_share_of_a_number_target():
    for fold in folds_of(make_examples(100, n_classes=0, y=np.arange(100.0))):
        assert (fold.held_out // 5).tolist() == list(range(20))


def test_few_groups_give_fewer_folds():
    assert [len(fold.held_out) for fold in folds_of(make_examples(30, groups=np.arange(30) % 3))] == [10] * 3


def test_only_the_given_rows_that_have_weight_are_split():
    examples = make_examples(40, weights=np.arange(40.0) % 2)
    for fold in make_folds(examples, np.arange(10, 40), 3, 0):
        assert sorted([*fold.training, *fold.held_out]) == list(range(11, 40, 2))


def test_a_seed_deals_the_folds_that_stored_models_were_calibrated_on():
    random, digest = np.random.default_rng(0), xxh3_64()
    for seed in range(100):
        n_rows, n_classes = random.choice([3, 50, 900]), int(random.choice([0, 2, 5]))
        y = random.integers(n_classes or random.choice([3, 10**6]), size=n_rows).astype(float)
        weights = np.r_[1.0, random.integers(3, size=n_rows - 1)] if seed % 2 else None
        groups = random.integers(n_rows // 2 + 1, size=n_rows) if seed % 3 else None
        examples = Examples(np.zeros((n_rows, 1)), y, n_classes, np.zeros(1, int), weights, groups)
        digest.update(repr([fold.held_out.tolist() for fold in folds_of(examples, seed=seed)]).encode())
    assert digest.hexdigest() == "0570216723931be4"

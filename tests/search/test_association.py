from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import chi2_contingency
from sklearn.feature_selection import f_classif, r_regression

from tests.support.examples import make_examples
from woodlot.search.association import association


def scores(examples):
    return association(examples, np.arange(examples.n_rows), np.arange(examples.n_features))


def test_numbers_against_classes_follow_the_analysis_of_variance():
    examples = make_examples(90, n_classes=3)
    between = 2 * f_classif(examples.x, examples.y)[0]
    assert scores(examples) == pytest.approx(between / (between + 87) - 2 / 90)


def test_numbers_against_a_number_follow_the_correlation():
    examples = make_examples(90, n_classes=0)
    assert scores(examples) == pytest.approx(r_regression(examples.x, examples.y) ** 2 - 1 / 90)


def test_a_category_against_classes_follows_chi_squared():
    examples = make_examples(300, n_classes=3, n_levels=[5])
    counts = np.histogram2d(examples.x[:, -1], examples.y, (5, 3))[0]
    assert scores(examples)[-1] == pytest.approx((chi2_contingency(counts).statistic - 8) / 300 / 2)


@pytest.mark.parametrize("n_classes", [0, 2])
def test_many_levels_of_noise_do_not_beat_a_signal(n_classes):
    examples = make_examples(300, 2, n_classes, missing=0.1)
    x = np.column_stack([examples.x, np.random.default_rng(1).integers(150, size=300)])
    _, weak, noise = scores(replace(examples, x=x, n_levels=np.array([0, 0, 150])))
    assert noise < weak


def test_huge_constant_and_empty_columns():
    examples = make_examples(50, 3)
    x = examples.x * [1e307, 0, np.nan] + [0, 0.1, 0]
    assert scores(replace(examples, x=x)) == pytest.approx([scores(examples)[0], -1 / 50, -1 / 50])

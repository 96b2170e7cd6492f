"""scikit-learn's random forests, with their arguments and defaults, on Woodlot's engine."""

import functools
import math
import operator
import os
import warnings
from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn import ensemble
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import check_random_state
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from woodlot.container import available_threads
from woodlot.diagnostics.out_of_bag import oob_outputs
from woodlot.forest.arrays import Floats, Floats2, Ints, read_only
from woodlot.forest.examples import Examples
from woodlot.forest.forest import Forest
from woodlot.forest.joining import join
from woodlot.forest.params import Criterion, ForestParams
from woodlot.forest.ranking import rank
from woodlot.forest.training import grow_trees
from woodlot.forest.workers import SERIAL, Workers

__all__ = ["RandomForestClassifier", "RandomForestRegressor"]

_CRITERIA: dict[str, Criterion] = {
    "gini": "gini",
    "entropy": "entropy",
    "log_loss": "entropy",
    "squared_error": "squared_error",
    "friedman_mse": "squared_error",
}
_MOST_FEATURES = _MOST_CLASSES = 65_535  # the engine numbers both in two bytes
_MOST_SPARSE_CELLS = 1 << 28  # 2 GB, once they are dense
_TICKETS_PER_DRAW = 8
_MOST_DRAWS = 64  # of one row by one tree, on average; the engine counts them in a byte
_CELLS_WORTH_A_THREAD = 100_000
_FLOATS = (np.float64, np.float32)
_CHECKS = {"accept_sparse": "csr", "ensure_all_finite": "allow-nan"}


class _Forest(ensemble._forest.BaseForest):  # type: ignore[misc]
    """The parent classes give the arguments, their checks and their documentation."""

    _forest: Forest

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:  # noqa: N803
        self._validate_params()
        self._check_supported(y)
        earlier = self._forest if self.warm_start and hasattr(self, "_forest") else None
        x, y = validate_data(self, X, y, reset=earlier is None, dtype=np.float64, order="C", **_CHECKS)
        x = _dense(x)
        if x.shape[1] > _MOST_FEATURES:
            _lacks(f"more than {_MOST_FEATURES:,} features")
        if sample_weight is not None:
            sample_weight = _check_sample_weight(sample_weight, x, dtype=np.float64, ensure_non_negative=True)
        y, n_classes, weights = self._encode(y, sample_weight, earlier is not None)
        if weights is not None and not weights.any():
            raise ValueError("The sample and class weights leave every row with a weight of zero.")
        examples = Examples(x, y, n_classes, np.zeros(x.shape[1], np.int64), weights)
        chances = sample_weight if self.class_weight == "balanced_subsample" else weights
        if self.bootstrap and weights is not None and chances is not None:
            tickets = _tickets(chances)
            examples = replace(examples, weights=weights / tickets, tickets=tickets)
        forest = self._grow(examples, earlier)
        self.n_outputs_ = 1
        if self.oob_score:
            self._score_out_of_bag(examples, forest)
        self._forest = forest if self.oob_score or self.warm_start else forest.without_bags()
        return self

    def apply(self, X: Any) -> NDArray[np.intp]:  # noqa: N803
        """(n_samples, n_estimators): the leaf that each row reaches in each tree."""
        return self._walk(Forest.leaves, X).T.astype(np.intp)

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of the decrease in impurity."""
        check_is_fitted(self)
        gains = self._forest.gains
        return np.asarray(gains / max(gains.sum(dtype=np.float64), 1.0))

    def decision_path(self, X: Any) -> NoReturn:  # noqa: N803
        _lacks("decision_path")

    def __getattr__(self, name: str) -> NoReturn:
        if name in ("estimators_", "estimators_samples_"):
            raise AttributeError(f"Woodlot's trees are not scikit-learn estimators, so there is no {name}.")
        object.__getattribute__(self, name)  # it fails again, with the cause
        raise AttributeError(name)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if forest := state.get("_forest"):  # kernels take read-only arrays, which pickle makes writable
            self._forest = replace(forest, trees=forest.trees._make(map(read_only, forest.trees)))

    def __len__(self) -> int:
        return self._forest.n_trees

    def __sklearn_is_fitted__(self) -> bool:
        return "_forest" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.target_tags.multi_output = True, False
        if tags.classifier_tags:
            tags.classifier_tags.multi_label = False
        return tags

    def _check_supported(self, y: Any) -> None:
        if self.criterion not in _CRITERIA:
            _lacks(f"criterion={self.criterion!r}")
        if self.ccp_alpha:
            _lacks("pruning by ccp_alpha; min_impurity_decrease and max_leaf_nodes also make trees smaller")
        if len(shape := getattr(y, "shape", ())) > 1 and shape[1] > 1:
            _lacks("several outputs; wrap the forest in MultiOutputClassifier or MultiOutputRegressor")
        if not self.bootstrap and (self.oob_score or self.max_samples is not None):
            raise ValueError("oob_score and max_samples need bootstrap=True.")

    def _grow(self, examples: Examples, earlier: Forest | None) -> Forest:
        first, workers = earlier.n_trees if earlier else 0, _workers(self.n_jobs)
        if self.n_estimators < first:
            raise ValueError(f"With warm_start, n_estimators={self.n_estimators} must be at least the {first} grown.")
        if earlier is None:
            self._seed = int(check_random_state(self.random_state).randint(1 << 31))
        elif self.n_estimators == first:
            warnings.warn("Warm-start fitting without increasing n_estimators does not fit new trees.", stacklevel=3)
            return earlier
        forest = grow_trees(rank(examples, workers), self._params(examples), range(first, self.n_estimators), workers)
        if earlier is None:
            return forest
        same_rows = earlier.in_bag.shape[1] == examples.n_rows
        return join([earlier, forest] if same_rows else [earlier.without_bags(), forest.without_bags()])

    def _params(self, examples: Examples) -> ForestParams:
        n_rows, n_features = examples.x.shape
        rules = {"sqrt": math.sqrt(n_features), "log2": math.log2(n_features), None: n_features}
        amount: Any = self.max_features
        max_features = rules[amount] if amount in rules else _count(amount, n_features, math.floor)
        share_drawn = _count(self.max_samples or 1.0, n_rows, math.floor) / n_rows
        if share_drawn > 1:
            _lacks("a max_samples above the number of rows")
        return ForestParams(
            n_estimators=int(self.n_estimators),
            criterion=_CRITERIA[self.criterion],
            max_features=min(max(1, int(max_features)), n_features),
            aggregation="mean",
            random_state=self._seed,
            min_samples_split=max(2, _count(self.min_samples_split, n_rows, math.ceil)),
            min_samples_leaf=_count(self.min_samples_leaf, n_rows, math.ceil),
            max_depth=self.max_depth and int(self.max_depth),
            max_leaf_nodes=self.max_leaf_nodes and int(self.max_leaf_nodes),
            min_impurity_decrease=float(self.min_impurity_decrease),
            min_weight_fraction_leaf=float(self.min_weight_fraction_leaf),
            bootstrap=bool(self.bootstrap),
            max_samples=share_drawn if examples.tickets is None else share_drawn / _TICKETS_PER_DRAW,
            monotonic=self._monotonic(examples),
        )

    def _monotonic(self, examples: Examples) -> tuple[int, ...] | None:
        if self.monotonic_cst is None:
            return None
        signs = np.asarray(self.monotonic_cst)
        if signs.shape != (examples.n_features,) or not np.isin(signs, (-1, 0, 1)).all():
            raise ValueError(f"monotonic_cst must hold -1, 0 or 1 for each of the {examples.n_features} features.")
        if examples.n_classes > 2:
            raise ValueError("Monotonicity constraints are not supported with multiclass classification.")
        return tuple(map(int, signs)) if signs.any() else None

    def _score_out_of_bag(self, examples: Examples, forest: Forest) -> None:
        if forest.in_bag.shape[1] != examples.n_rows:
            raise ValueError("oob_score needs the same rows in every fit, and warm_start=True from the first.")
        outputs = oob_outputs(examples, forest, _workers(self.n_jobs))
        covered = ~np.isnan(outputs[:, 0])
        if not covered.all():
            warnings.warn("Some inputs do not have OOB scores, and oob_score_ leaves them out.", stacklevel=3)
        actual: NDArray[Any]
        predicted: NDArray[Any]
        if examples.n_classes:
            self.oob_decision_function_ = outputs[:, : self.n_classes_]
            score, actual, predicted = accuracy_score, examples.y.astype(np.int64), outputs.argmax(axis=1)
        else:
            self.oob_prediction_ = outputs[:, 0]
            score, actual, predicted = r2_score, examples.y, outputs[:, 0]
        score = self.oob_score if callable(self.oob_score) else score
        self.oob_score_ = score(actual[covered], predicted[covered]) if covered.any() else math.nan

    def _walk(self, walk: Callable[..., NDArray[Any]], x: Any) -> NDArray[Any]:
        """A plain matrix skips scikit-learn's checks, which take longer than predicting a few rows does."""
        workers = _workers(self.n_jobs)
        if _is_plain(x) and self._takes_plain(x):
            # Only the search for infinity reads every cell, so on a wide matrix it takes as long as the walk.
            steps = [lambda: walk(self._forest, x, workers), lambda: np.isinf(x).any()]
            found, has_infinity = (workers if x.size > _CELLS_WORTH_A_THREAD else SERIAL).map(operator.call, steps)
            if not has_infinity:
                return np.asarray(found)
        check_is_fitted(self)
        x = _dense(validate_data(self, x, reset=False, dtype=_FLOATS, **_CHECKS))
        return walk(self._forest, x if _is_plain(x) else x.copy(), workers)

    def _takes_plain(self, x: NDArray[Any]) -> bool:
        is_fitted_without_names = "_forest" in vars(self) and "feature_names_in_" not in vars(self)
        return is_fitted_without_names and x.shape[1:] == (self.n_features_in_,) and len(x) > 0


class RandomForestClassifier(_Forest, ensemble.RandomForestClassifier):  # type: ignore[misc]
    """See `sklearn.ensemble.RandomForestClassifier`. `n_jobs=None` uses every core."""

    def predict(self, X: Any) -> NDArray[Any]:  # noqa: N803
        numbers = self._walk(Forest.predict, X).argmax(axis=1)
        return np.asarray(self.classes_[numbers])

    def predict_proba(self, X: Any) -> Floats2:  # noqa: N803
        return self._walk(Forest.predict, X)[:, : self.n_classes_]

    def _encode(self, y: NDArray[Any], weights: Floats | None, is_warm: bool) -> tuple[Floats, int, Floats | None]:
        if y.dtype.kind not in "biu":
            check_classification_targets(y)
        classes, numbers = np.unique(y, return_inverse=True)
        if len(classes) > _MOST_CLASSES:
            _lacks(f"more than {_MOST_CLASSES:,} classes")
        if is_warm and not np.array_equal(classes, self.classes_):
            raise ValueError("With warm_start, y must have the same classes in every fit.")
        self.classes_: NDArray[Any] = classes
        self.n_classes_ = len(classes)
        if self.class_weight is not None:
            rule = "balanced" if isinstance(self.class_weight, str) else self.class_weight
            by_class = compute_class_weight(rule, classes=classes, y=y, sample_weight=weights)
            if (by_class < 0).any():
                raise ValueError("class_weight can't be negative.")
            weights = np.nan_to_num(by_class, posinf=0)[numbers] * (1.0 if weights is None else weights)
        return numbers.astype(np.float64), max(2, len(classes)), weights  # to the engine, one output is a regression


class RandomForestRegressor(_Forest, ensemble.RandomForestRegressor):  # type: ignore[misc]
    """See `sklearn.ensemble.RandomForestRegressor`. `n_jobs=None` uses every core."""

    def predict(self, X: Any) -> Floats:  # noqa: N803
        return self._walk(Forest.predict, X)[:, 0]

    def _encode(self, y: NDArray[Any], weights: Floats | None, is_warm: bool) -> tuple[Floats, int, Floats | None]:
        targets = np.ascontiguousarray(y, np.float64)
        if not np.isfinite(targets).all():
            raise ValueError("Input y contains NaN or infinity.")
        return targets, 0, weights


def _lacks(feature: str) -> NoReturn:
    raise ValueError(f"Woodlot's forests do not support {feature}.")


def _count(amount: float, total: int, rounding: Any) -> int:
    """An integer is a count, and a float a share."""
    return int(amount) if isinstance(amount, Integral) else max(1, int(rounding(amount * total)))


def _tickets(weights: Floats) -> Ints:
    """scikit-learn draws rows by weight. What a whole number of tickets can't express has to stay a weight."""
    weights = weights / weights.max()
    draws = np.clip(weights / weights.mean(), 1 / _TICKETS_PER_DRAW, _MOST_DRAWS)
    return np.asarray(np.rint(draws * _TICKETS_PER_DRAW), np.int64)


def _is_plain(x: Any) -> bool:
    return type(x) is np.ndarray and x.dtype in _FLOATS and x.flags.forc and x.flags.aligned


def _dense(x: Any) -> Floats2:
    if issparse(x) and math.prod(x.shape) > _MOST_SPARSE_CELLS:
        _lacks(f"a sparse matrix of more than {_MOST_SPARSE_CELLS:,} cells, zeros included")
    return np.asarray(x.toarray(order="C") if issparse(x) else x)


@functools.cache
def _workers(n_jobs: int | None) -> Workers:
    """joblib sets OMP_NUM_THREADS in its processes, so that a parallel search doesn't crowd the cores."""
    if n_jobs is None:
        allowed = os.environ.get("WOODLOT_THREADS") or os.environ.get("OMP_NUM_THREADS", "")
        return Workers(max(1, int(allowed)) if allowed.isdecimal() else available_threads())
    return Workers(max(1, n_jobs if n_jobs >= 0 else available_threads() + 1 + n_jobs))

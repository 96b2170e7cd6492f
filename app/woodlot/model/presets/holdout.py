"""The rows that a preset chooses and calibrates by. No forest is judged on a row that it has seen."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from woodlot.diagnostics.sums import target_unit
from woodlot.ensemble.calibrating import SoftmaxFitter, fit_line
from woodlot.ensemble.calibration import Calibration
from woodlot.ensemble.ensemble import Ensemble, mean_out_of_bag
from woodlot.forest.arrays import Bools, Bytes, Floats, Floats2, Ints
from woodlot.forest.examples import Examples
from woodlot.forest.forest import Forest
from woodlot.forest.params import ForestParams
from woodlot.forest.ranking import Ranked
from woodlot.forest.sampling import fitting_weights
from woodlot.forest.workers import Workers
from woodlot.search.folds import Fold, deal_rows
from woodlot.tables.dataset import Dataset

N_FOLDS = 5

_MOST_ROWS, _MOST_CELLS = 20_000, 400_000  # more would not change a choice, or a calibration
_N_PERIODS = 20  # later rows that are close in time err alike, so they count as this many groups
_SAMPLE_STREAM = 0x686F6C64  # keeps the sample apart from the trees' streams, which have the same seed
_FEWEST_ROWS, _FEWEST_GROUPS = 20, 10
_FEWEST_DEVIATIONS = 8  # the effective number of rows that the target's variance comes from


@dataclass(frozen=True, eq=False)
class Holdout:
    ranked: Ranked  # what the forests grow on
    examples: Examples  # what judges them
    rows: Ints | None  # the positions of `examples` in `ranked`, if they judge out of bag; None for later rows
    weights: Floats  # (n_rows,) they add up to as many rows as would give the same evidence unweighted
    folds: Bytes  # (n_rows,)
    workers: Workers
    all_later: tuple[Floats2, Bytes] | None = None  # the features and folds of all later rows, not only a sample

    @functools.cached_property
    def unit(self) -> float:
        """Divide targets and outputs by it, and their squares stay in range."""
        return 1.0 if self.examples.n_classes else target_unit(self.ranked.examples.y)

    @functools.cached_property
    def targets(self) -> Floats2:
        return as_outputs(self.examples)

    def outputs(self, forest: Forest) -> Floats2:
        """(n_rows, n_outputs), NaN for a row that every tree drew."""
        if self.rows is None:
            return forest.predict(self.examples.x, self.workers)
        if len(self.rows) < self.ranked.examples.n_rows:
            forest = replace(forest, in_bag=forest.in_bag.take(self.rows, axis=1))
        return mean_out_of_bag(forest, self.examples.x, self.workers)

    def later_outputs(self, earlier: Ensemble) -> Floats2:
        """For all later rows, each through the blend that did not see its fold."""
        assert self.all_later is not None
        x, folds = self.all_later
        return earlier.combine([member.forest.predict(x, self.workers) for member in earlier.members], x, folds)

    def oob_outputs(self, ensemble: Ensemble, by_member: list[Floats2]) -> Floats2 | None:
        """The whole model's, if every training row is here. That saves walking the trees again to measure it."""
        is_whole = self.examples.n_rows == self.ranked.examples.n_rows
        return ensemble.combine(by_member, self.examples.x, self.folds) if is_whole else None

    def can_judge(self) -> bool:
        """Not if the rows are too few, or if a handful of huge targets would decide everything."""
        examples = self.examples
        if examples.n_rows < _FEWEST_ROWS or examples.y.min() == examples.y.max():
            return False
        if examples.groups is not None and examples.groups.max() + 1 < _FEWEST_GROUPS:
            return False
        if examples.n_classes:
            return True
        squares = (examples.y / self.unit - np.mean(examples.y / self.unit)) ** 2
        return bool(squares.sum() ** 2 >= (squares**2).sum() * min(_FEWEST_DEVIATIONS, examples.n_rows / 20))

    def std_error(self, losses: Floats) -> float:
        """Of `losses @ weights`, where the rows of a group may all err alike."""
        deviations = (losses - np.average(losses, weights=self.weights)) * self.weights
        groups = self.examples.groups
        return float(np.sqrt(np.square(deviations if groups is None else np.bincount(groups, deviations)).sum()))

    def loss(self, squares: Floats) -> float | None:
        """As a trial shows it: the Brier score, or the RMSE. It takes each row's squared error in `unit`s, or NaN."""
        covered, n_classes = ~np.isnan(squares), self.examples.n_classes
        if not covered.any():
            return None
        mean = max(float(np.average(squares[covered], weights=self.weights[covered])), 0.0)
        return mean / (2 if n_classes == 2 else 1) if n_classes else float(np.sqrt(mean) * self.unit)

    def fold_weights(self) -> list[Floats]:
        """The weights of all the rows, then with each fold's set to 0."""
        return [self.weights, *(self.weights * (self.folds != fold) for fold in range(N_FOLDS))]

    def calibrations(self, raw: list[Floats2], limits: tuple[float, float]) -> list[Calibration]:
        """One for each of `fold_weights`, from the raw outputs that go with it. `limits` bound a regression."""
        covered = ~np.isnan(raw[0][:, 0])
        pairs = [(own[covered], weights[covered]) for own, weights in zip(raw, self.fold_weights(), strict=True)]
        y, n_classes = self.examples.y, self.examples.n_classes
        if not n_classes:
            # A line through later rows would carry that period's shift over to every row, so they only set limits.
            evidence = float(self.rows is not None)
            return [fit_line(own[:, 0], y[covered], weights * evidence, *limits) for own, weights in pairs]
        fitter = self.softmax_fitter(covered)
        return [fitter.fit(own, weights) for own, weights in pairs]

    def softmax_fitter(self, covered: Bools) -> SoftmaxFitter:
        classes = self.examples.y.astype(np.int64)
        sizes = np.bincount(classes, self.weights, self.examples.n_classes) + 0.5
        return SoftmaxFitter(classes[covered], np.log(sizes / sizes.sum()), self.workers)


def choose(dataset: Dataset, ranked: Ranked, params: ForestParams, split: Fold | None, workers: Workers) -> Holdout:
    """The later rows of `split`, or without one, the training rows out of bag."""
    examples = ranked.examples
    if split is None or dataset.times is None:
        rows, weights = sample_rows(examples, params)
        folds = deal_folds(examples, params.random_state)[rows]
        return Holdout(ranked, examples.take_rows(rows), rows, weights, folds, workers)
    later, n_later = examples.take_rows(split.held_out), len(split.held_out)
    periods = dataset.times[split.held_out].argsort(kind="stable").argsort() * _N_PERIODS // n_later
    folds = (periods * N_FOLDS // _N_PERIODS).astype(np.uint8)
    rows, weights = sample_rows(later, params)
    judges = replace(later, groups=periods).take_rows(rows)
    return Holdout(ranked.take_rows(split.training), judges, None, weights, folds[rows], workers, (later.x, folds))


def deal_folds(examples: Examples, seed: int) -> Bytes:
    """(n_rows,) each row's fold."""
    folds = np.zeros(examples.n_rows, np.uint8)
    rows, numbers = deal_rows(examples, np.arange(examples.n_rows), N_FOLDS, seed)
    folds[rows] = numbers
    return folds


def sample_rows(examples: Examples, params: ForestParams) -> tuple[Ints, Floats]:
    """Rows that stand for them all, with their weights as evidence. Rare classes are sampled more densely.

    Class weights and balanced draws count, or a calibration would undo them.
    """
    weights, n_classes = fitting_weights(examples, params), examples.n_classes
    size = min(_MOST_ROWS, max(_MOST_CELLS // max(n_classes, 1), _MOST_ROWS // 40))
    chances = np.full(examples.n_rows, size / max(int(np.count_nonzero(weights)), 1))
    if n_classes:
        classes = examples.y.astype(np.int64)
        class_sizes = np.bincount(classes, weights > 0).clip(1)[classes]
        chances = np.maximum(chances, size / (4 * n_classes) / class_sizes)
        weights = weights / class_sizes if params.sampling == "balanced" else weights
    draws = np.random.default_rng([params.random_state, _SAMPLE_STREAM]).random(examples.n_rows)
    rows = np.flatnonzero((draws < chances) & (weights > 0))
    weights = weights[rows] / chances[rows].clip(max=1)
    weights /= weights.max(initial=0) or 1
    return rows, weights * (weights.sum() / (np.square(weights).sum() or 1))


def as_outputs(examples: Examples) -> Floats2:
    """(n_rows, n_outputs) what a perfect model would give."""
    if not examples.n_classes:
        return examples.y[:, None]
    return np.asarray(examples.y[:, None] == np.arange(examples.n_classes), np.float64)

"""Out-of-bag error with default settings, beside R's ranger and randomForest, on real tables.

    python -m benchmarks.accuracy [TABLE ...]

Needs R with both packages. They get gaps filled with medians and modes, and Woodlot's number of features per node.
randomForest refuses categories of more than 53 levels and is slow on large tables, so it sits some out.
"""

import sys
from collections.abc import Iterator
from statistics import fmean, geometric_mean

from benchmarks import tables
from benchmarks.engine import N_THREADS, fit
from benchmarks.harness import print_table
from benchmarks.r import r_session
from woodlot.diagnostics.out_of_bag import oob_metrics
from woodlot.forest.workers import Workers

N_TREES = 300
_MOST_ROWS = 6_000
_CLASSES, _NUMBER = "classification", "regression"
_PUBLIC = {
    "ames": ("modeldata", "ames", "Sale_Price", _NUMBER),
    "attrition": ("modeldata", "attrition", "Attrition", _CLASSES),
    "boston": ("MASS", "Boston", "medv", _NUMBER),
    "cells": ("modeldata", "cells", "class", _CLASSES, ("case",)),
    "churn": ("modeldata", "mlc_churn", "churn", _CLASSES),
    "computers": ("Ecdat", "Computers", "price", _NUMBER),
    "concrete": ("modeldata", "concrete", "compressive_strength", _NUMBER),
    "credit": ("modeldata", "credit_data", "Status", _CLASSES),
    "email": ("openintro", "email", "spam", _CLASSES, ("time",)),
    "gapminder": ("dslabs", "gapminder", "life_expectancy", _NUMBER),
    "hotels": ("modeldata", "hotel_rates", "avg_price_per_room", _NUMBER, ("arrival_date",)),
    "hpc": ("modeldata", "hpc_data", "class", _CLASSES),
    "juice": ("ISLR", "OJ", "Purchase", _CLASSES),
    "lending": ("modeldata", "lending_club", "funded_amnt", _NUMBER),
    "marriage": ("stevedata", "gss_wages", "maritalcat", _CLASSES),
    "movielens": ("dslabs", "movielens", "rating", _NUMBER, ("title",)),
    "mpg": ("ggplot2", "mpg", "hwy", _NUMBER, ("cty",)),
    "planes": ("nycflights13", "planes", "year", _NUMBER, ("tailnum",)),
    "sacramento": ("modeldata", "Sacramento", "price", _NUMBER),
    "salaries": ("modeldata", "stackoverflow", "Salary", _NUMBER),
    "storms": ("dplyr", "storms", "status", _CLASSES, ("category",)),
    "taxi": ("modeldata", "taxi", "tip", _CLASSES),
    "texas": ("ggplot2", "txhousing", "median", _NUMBER, ("volume",)),
    "wage": ("ISLR", "Wage", "wage", _NUMBER, ("logwage",)),
}


def _errors(name: str) -> tuple[float, float, float, float | None]:
    """Ours, ours with classical category splits, ranger's and randomForest's, as means over seeds."""
    table = tables.public(*_PUBLIC[name]) if name in _PUBLIC else tables.load(name)
    frame = table.frame.sample(min(len(table.frame), _MOST_ROWS), random_state=0)
    table, seeds, workers = table._replace(frame=frame), range(5 if len(frame) < 1500 else 1), Workers(N_THREADS)
    ours = []
    for options in ({}, {"level_penalty": 0}):
        models = [fit(table, workers, n_estimators=N_TREES, random_state=seed, **options) for seed in seeds]
        ours.append(fmean(oob_metrics(model.dataset.examples, model.forest, workers).error for model in models))
    examples, mtry = models[0].dataset.examples, models[0].params.max_features
    with r_session(table) as run:
        run("x[] <- lapply(x, function(v) if (is.numeric(v)) v else droplevels(factor(v), c('', NA)))")
        run("x <- na.roughfix(x)" + ("; y <- factor(y)" if examples.n_classes else ""))
        ranger = f"ranger(x=x, y=y, num.trees={N_TREES}, mtry={mtry})$prediction.error"
        classic = f"{{p <- randomForest(x, y, ntree={N_TREES}, mtry={mtry})$predicted; "
        classic += "mean(p != y)}" if examples.n_classes else "mean((p - y)^2)}"

        def mean_error(code: str) -> float:
            return fmean(float(run(f"set.seed({seed}); cat({code})")[0]) for seed in seeds)

        takes_part = examples.n_levels.max() <= 53 and (examples.n_classes or examples.n_rows <= 3000)
        return *ours, mean_error(ranger), mean_error(classic) if takes_part else None


def _rows(names: list[str]) -> Iterator[list[object]]:
    ratios = []
    for name in names:
        ours, classical, ranger, classic = _errors(name)
        better = min(ranger, classic or ranger)
        ratios.append((ours / better, classical / better))
        yield [name, ours, ranger, classic or "-", *(f"{ratio:.3f}" for ratio in ratios[-1])]
    yield ["Geometric mean", "", "", "", *(f"{geometric_mean(column):.3f}" for column in zip(*ratios, strict=True))]


if __name__ == "__main__":
    header = ["Table", "Ours", "ranger", "randomForest", "Ours over the better", "With level_penalty=0"]
    print_table(header, _rows(sys.argv[1:] or list(_PUBLIC)))

"""CatBoost and LightGBM with their defaults, on one thread, and how any model's test outputs are scored."""

import json
import time
from pathlib import Path
from typing import NamedTuple

import catboost
import lightgbm
import numpy as np
import pandas as pd

from benchmarks.accuracy_tables import splits
from benchmarks.tables import Table

CACHE = Path.home() / ".cache" / "woodlot-benchmarks"
_LEAST_PROBABILITY = 1e-4  # so that one vote share of 0 does not decide a log loss


class Score(NamedTuple):
    error: float  # the share wrong, or the RMSE
    log_loss: float  # NaN for regression
    seconds: float  # of CPU, to train


def score(test: Table, outputs: np.ndarray, classes: list, seconds: float) -> Score:
    actual = test.frame[test.target].to_numpy()
    if test.task == "regression":
        return Score(float(np.sqrt(np.mean((outputs - actual) ** 2))), np.nan, seconds)
    actual, classes = (np.array([str(label).removesuffix(".0") for label in labels]) for labels in (actual, classes))
    is_actual = actual[:, None] == classes
    assert is_actual.any(), "the model spells its classes in another way"
    error = 1 - is_actual[np.arange(len(actual)), outputs.argmax(axis=1)].mean()
    return Score(error, -np.log((outputs * is_actual).sum(axis=1).clip(_LEAST_PROBABILITY)).mean(), seconds)


def peer_score(peer: str, name: str) -> Score:
    """The mean over a table's splits. It is kept on disk, since CatBoost takes most of the benchmark's time."""
    path = CACHE / f"{peer}-{name}.json"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(np.mean([_score_split(peer, *split) for split in splits(name)], axis=0).tolist()))
    return Score(*json.loads(path.read_text()))


def fit_peer(peer: str, training: Table, n_threads: int):
    x, y, classifies = _features(peer, training), training.frame[training.target], training.task == "classification"
    y = y.astype(str) if classifies else y
    if peer == "LightGBM":
        model = lightgbm.LGBMClassifier if classifies else lightgbm.LGBMRegressor
        return model(n_jobs=n_threads, verbose=-1).fit(x, y)
    model = catboost.CatBoostClassifier if classifies else catboost.CatBoostRegressor
    categories = list(x.select_dtypes(exclude=["number", "bool"]))
    return model(thread_count=n_threads, verbose=False, allow_writing_files=False).fit(x, y, cat_features=categories)


def _score_split(peer: str, training: Table, test: Table) -> Score:
    start = time.process_time()
    model = fit_peer(peer, training, 1)
    seconds, x = time.process_time() - start, _features(peer, test)
    if test.task == "regression":
        return score(test, model.predict(x), [], seconds)
    return score(test, model.predict_proba(x), list(model.classes_), seconds)


def _features(peer: str, table: Table) -> pd.DataFrame:
    x = table.frame.drop(columns=table.target)
    x = x.set_axis([f"x{number}" for number in range(x.shape[1])], axis=1)  # LightGBM refuses some names
    if peer == "CatBoost":  # it takes no gaps in a category
        x = x.apply(lambda column: column.cat.codes.astype(str) if column.dtype == "category" else column)
    return x

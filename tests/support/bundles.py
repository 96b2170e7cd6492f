"""Bundles that are damaged at random but pass their checksums, and a round of every method to run on them."""

import contextlib
import copy
import functools
import json
from unittest import mock

import numpy as np
import pyarrow as pa

from woodlot import Model
from woodlot.errors import InvalidInputError, WoodlotError
from woodlot.limits import Limits
from woodlot.model.array_file import read_arrays, serialize
from woodlot.tables.formats.writing import write_parquet

_ODD_FACTS = [None, True, 0, -1, 1, 2, 70_000, 1 << 40, 1 << 70, 0.5, -0.5, 1e308, "", "x", "\ud800", [], {}, [[]]]
_ODD_FLOATS = [0.0, -1.0, 0.5, 1.0, 2.0, 63.0, 64.0, 1e9, 1e308, np.inf, -np.inf, np.nan]
_DTYPES = ["u1", "u2", "u4", "u8", "i8", "f4", "f8"]


@functools.cache
def table():
    """With gaps, a date, a category that fits a mask and one that needs lists."""
    random = np.random.default_rng(0)
    x, small, large = random.normal(size=120), random.integers(3, size=120), np.arange(120) % 70
    y = x + small + np.sin(large) + random.normal(size=120) / 3
    columns = {
        "x": pa.array(x, mask=random.random(120) < 0.1),
        "day": pa.array(random.integers(18_000, 19_000, 120).astype(np.int32), pa.date32()),
        "small": [f"s{level}" for level in small],
        "large": [f"l{level}" for level in large],
        "tag": [f"row-{row}" for row in range(120)],
        "weight": random.choice([0.5, 1.0, 2.0], 120),
        "amount": y,
        "grade": [f"g{rank // 40}" for rank in y.argsort().argsort()],
    }
    return write_parquet(pa.table(columns))


@functools.cache
def sound_bundles():
    common = {"n_estimators": 4, "random_state": 0, "features": ["x", "day", "small", "large"]}
    votes = Model.train(table(), target="grade", bootstrap=True, id_column="tag", **common)
    models = [
        votes,
        votes.select_features(validation_folds=2),
        votes.tune(grid={"max_depth": [2, 3]}, validation_folds=2),
        Model.train(table(), target="grade", aggregation="mean", max_depth=3, weight_column="weight", **common),
        Model.train(table(), target="amount", bootstrap=True, group_column="large", **common),
    ]
    models += [
        Model.train(table(), target=y, preset=p, **common) for y in ("grade", "amount") for p in ("tuned", "best")
    ]
    models.append(Model.train(table(), task="unsupervised", **common))
    models.append(Model.train(table(), target="amount", time_column="day", monotonic={"x": 1}, **common))
    return [model.export(format="woodlot", include_table=keeps) for model in models for keeps in (False, True)]


def damaged_bundle(seed):
    random = np.random.default_rng(seed)
    bundles = sound_bundles()
    content = bundles[random.integers(len(bundles))]
    if random.random() < 0.05:
        cut = random.integers(len(content))
        return content[:cut] + random.bytes(random.integers(3)) + content[cut + random.choice([1, len(content)]) :]
    facts, arrays = read_arrays(content)
    for _ in range(random.choice([1, 1, 1, 2, 5])):
        if random.random() < 0.45:
            _damage_fact(facts, random)
        else:
            _damage_array(arrays, random)
    # Unlike our own writer, this one lets half a surrogate pair through.
    with mock.patch("woodlot.model.array_file.to_json", lambda header, **_: json.dumps(header).encode()):
        return b"".join(serialize(facts, arrays))


def _damage_fact(facts, random):
    """Walks down to a random place, and there removes, repeats or replaces a value."""
    holder = facts
    while True:
        keys = list(holder) if isinstance(holder, dict) else range(len(holder))
        key = keys[random.integers(len(keys))]
        if not (isinstance(holder[key], dict | list) and holder[key] and random.random() < 0.9):
            break
        holder = holder[key]
    chance = random.random()
    if chance < 0.15:
        del holder[key]
    elif chance < 0.3:
        holder[key] = copy.deepcopy(holder[keys[random.integers(len(keys))]])
    else:
        holder[key] = copy.deepcopy(_ODD_FACTS[random.integers(len(_ODD_FACTS))])


def _damage_array(arrays, random):
    name = random.choice(sorted(arrays))
    array, chance = arrays[name], random.random()
    if chance < 0.03:
        del arrays[name]
    elif chance < 0.08:
        with np.errstate(all="ignore"):
            arrays[name] = array.astype(random.choice(_DTYPES))
    elif chance < 0.15 or not array.size:
        arrays[name] = np.resize(array, random.integers(2 * array.size + 2))
    else:
        cells, at = array.reshape(-1), random.integers(array.size)
        if chance < 0.35:
            cells[at] = cells[random.integers(array.size)]
        elif chance < 0.7 and array.dtype.kind == "f":
            with np.errstate(over="ignore"):
                cells[at] = random.choice(_ODD_FLOATS)
        else:
            cells.view(np.uint8)[random.integers(array.nbytes)] ^= 1 << random.integers(8)


def is_accepted(content):
    """False if the bundle is refused. If it is not, every method must answer or refuse; anything else is raised."""
    try:
        model = Model.load(content, limits=Limits())
    except InvalidInputError as error:
        assert error.code == "invalid_bundle"
        return False
    for call in _calls(model):
        with contextlib.suppress(WoodlotError), np.errstate(all="ignore"):
            result = call()
            getattr(result, "to_json", str)()
    return True


def _calls(model):
    on_rows = ("predict", "explain", "evaluate", "neighbors", "outliers", "impute", "drift")
    alone = ("oob", "oob_predictions", "oob_thresholds", "importance", "proximity", "outliers", "imputed", "report")
    return [
        *(functools.partial(getattr(model, name), table()) for name in on_rows),
        *(getattr(model, name) for name in alone),
        lambda: model.predict(table(), quantiles=[0.1, 0.9]),
        lambda: model.importance(method="impurity"),
        lambda: model.predict(table(), interval=0.9),
        lambda: model.compare(table(), model),
        lambda: model.retrain(table(), append=True, n_estimators=2),
        lambda: model.partial_dependence(feature="x"),
        lambda: model.tree(0),
        lambda: model.grow(n_estimators=model.forest.n_trees + 1),
        lambda: model.export(format="woodlot"),
        model.export,
    ]

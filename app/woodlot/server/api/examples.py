"""The API reference's examples. They suit the model that the first one trains, or one of examples/penguins.csv."""

from typing import Any

_COLUMNS = ["species", "island", "bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g", "sex", "year"]
_ROWS = [
    ["Adelie", "Torgersen", 39.1, 18.7, 181, 3750, "male", 2007],
    ["Adelie", "Torgersen", 39.5, 17.4, 186, 3800, "female", 2007],
    ["Adelie", "Torgersen", 40.3, 18.0, 195, 3250, "female", 2007],
    ["Chinstrap", "Dream", 46.5, 17.9, 192, 3500, "female", 2007],
    ["Chinstrap", "Dream", 50.0, 19.5, 196, 3900, "male", 2007],
    ["Chinstrap", "Dream", 51.3, 19.2, 193, 3650, "male", 2007],
    ["Gentoo", "Biscoe", 46.1, 13.2, 211, 4500, "female", 2007],
    ["Gentoo", "Biscoe", 50.0, 16.3, 230, 5700, "male", 2007],
    ["Gentoo", "Biscoe", 48.7, 14.1, 210, 4450, "female", 2007],
]
_TABLE = {"rows": [dict(zip(_COLUMNS, row, strict=True)) for row in _ROWS]}
_NEW_ROW = dict(zip(_COLUMNS[1:], _ROWS[0][1:], strict=True))
_TENSORS = [
    {"name": name, "datatype": "BYTES" if isinstance(cell, str) else "FP64", "shape": [1], "data": [cell]}
    for name, cell in _NEW_ROW.items()
]

# By the last part of the route's path.
_BODIES: dict[str, dict[str, Any]] = {
    "models": {"target": "species", **_TABLE},
    "predict": {"rows": [_NEW_ROW]},
    "explain": {"rows": [_NEW_ROW]},
    "infer": {"inputs": _TENSORS},
    "tune": {"grid": {"min_samples_leaf": [1, 2]}, "validation_folds": 0},
    "select-features": {"validation_folds": 0},
    "grow": {"n_estimators": 1000},
    "{alias}": {"model_id": "ID"},
}
PARAMETERS = {"feature": "bill_length_mm", "n": 0, "alias": "penguins"}  # of those that are required


def example_body(path: str, takes_table: bool) -> dict[str, Any]:
    return _BODIES.get(path.rpartition("/")[2], _TABLE if takes_table else {})

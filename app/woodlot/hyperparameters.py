"""Training options as a user gives them, and how they are resolved against a table."""

import math
import secrets
from dataclasses import asdict, replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, WithJsonSchema, field_validator

from woodlot.errors import InvalidInputError
from woodlot.forest.params import Aggregation, Criterion, ForestParams, Sampling, SplitSearch, Splitter
from woodlot.forest.sampling import count_units, fitting_weights
from woodlot.limits import Limits, setting_name
from woodlot.options import nearest_name, quote
from woodlot.tables.cells import label_text
from woodlot.tables.dataset import Dataset
from woodlot.tables.labels import class_number

Preset = Literal["classic", "tuned", "best"]

_FEATURE_RULES = {"sqrt": math.sqrt, "log2": math.log2, "third": lambda n: n / 3, "all": float}
_LARGEST_COUNT = 1 << 31


def _count_or_fraction(value: Any, words: tuple[str, ...] = ()) -> Any:
    """`1` is a count and `1.0` a fraction, in JSON and in text alike."""
    if isinstance(value, str) and value not in words:
        try:
            value = int(value) if value.strip().isdigit() else float(value)
        except ValueError:
            value = math.nan
    is_count = type(value) is int and 1 <= value <= _LARGEST_COUNT
    if value in words or is_count or (type(value) is float and 0 < value <= 1):
        return value
    choices = "".join(f"'{word}', " for word in words)
    raise ValueError(f"must be {choices}a whole count from 1, or a fraction above 0 and up to 1.0")


def _class_weights(value: Any) -> Any:
    if value == "balanced":
        return value
    weights = list(value.values()) if isinstance(value, dict) else value
    if not isinstance(weights, list) or not all(type(w) in (int, float) and 0 <= w < 1e308 for w in weights):
        raise ValueError("""must be 'balanced', or a weight of 0 or more per class, as in {"fault": 10}""")
    return {label_text(label): weight for label, weight in value.items()} if isinstance(value, dict) else value


_AMOUNT = [{"type": "integer", "minimum": 1}, {"type": "number", "exclusiveMinimum": 0, "maximum": 1}]
Count = Annotated[int, Field(ge=1, le=_LARGEST_COUNT)]
Amount = Annotated[
    int | float, BeforeValidator(lambda value: _count_or_fraction(value)), WithJsonSchema({"anyOf": _AMOUNT})
]
FeatureAmount = Annotated[
    Literal["sqrt", "log2", "third", "all"] | int | float,
    BeforeValidator(lambda value: _count_or_fraction(value, tuple(_FEATURE_RULES))),
    WithJsonSchema({"anyOf": [{"type": "string", "enum": list(_FEATURE_RULES)}, *_AMOUNT]}),
]
ClassWeight = Annotated[Literal["balanced"] | dict[str, float] | list[float], BeforeValidator(_class_weights)]


class ForestOptions(BaseModel):
    """The defaults are Breiman's. A preset may choose others."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    n_estimators: Count = Field(300, description="Number of trees.")
    criterion: Criterion | None = Field(None, description="Default: gini, or squared_error for regression.")
    max_features: FeatureAmount | None = Field(
        None, description="Features drawn at each node. Default: sqrt, or third for regression."
    )
    min_samples_split: int | None = Field(
        None, ge=2, le=_LARGEST_COUNT, description="Fewest rows in a node that splits. Default: 2, or 5 for regression."
    )
    min_samples_leaf: Count | None = Field(None, description="Fewest rows in a leaf. Default: 1.")
    max_depth: Count | None = Field(None, description="Most splits between the root and a leaf.")
    max_leaf_nodes: int | None = Field(None, ge=2, le=_LARGEST_COUNT, description="Most leaves; grows best first.")
    min_impurity_decrease: float = Field(0.0, ge=0, description="Least gain of a split, per unit of the tree's weight.")
    min_weight_fraction_leaf: float = Field(0.0, ge=0, le=0.5, description="Least share of the weight in a leaf.")
    min_impurity_split: float | None = Field(None, ge=0, description="A node with no more impurity is a leaf.")
    split_search: SplitSearch = Field("histogram", description="exact tries every cut point.")
    splitter: Splitter | None = Field(None, description="Default: best. random tries one random cut for each feature.")
    monotonic: dict[str, Literal[-1, 0, 1]] | None = Field(
        None,
        description="By feature: 1 if the prediction, or the last of two classes, may only rise with it; -1 if fall.",
    )
    level_penalty: float = Field(
        1.0, ge=0, le=100, description="How much of a many-level category's chance gain to discount. 0 is classical."
    )
    bootstrap: bool = Field(True, description="Draw rows with replacement.")
    max_samples: Amount | None = Field(None, description="Rows (or groups) drawn for each tree. Default: all.")
    class_weight: ClassWeight | None = Field(None, description="balanced, or a weight per class.")
    sampling: Sampling = Field("uniform", description="How the draws are shared among the classes.")
    aggregation: Aggregation | None = Field(None, description="Default: vote, or mean for regression.")
    random_state: int | None = Field(None, ge=0, lt=1 << 63, description="The seed. Default: drawn, and recorded.")

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_booleans_as_numbers(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, bool) and info.field_name != "bootstrap" and info.field_name in ForestOptions.model_fields:
            raise ValueError("can't be true or false")
        return value


def resolve(options: ForestOptions, dataset: Dataset, limits: Limits) -> ForestParams:
    """Fill in the defaults, and refuse options that don't suit the table."""
    classifies = dataset.examples.n_classes > 0
    _check_task(options, classifies)
    if options.n_estimators > limits.max_trees:
        raise InvalidInputError(
            "limit_exceeded",
            f"n_estimators is {options.n_estimators:,}, past the limit of {limits.max_trees:,} trees. "
            f"Ask for fewer, or raise {setting_name('max_trees')}.",
        )
    given = {name: getattr(options, name) for name in ForestOptions.model_fields}
    given |= {
        "criterion": options.criterion or ("gini" if classifies else "squared_error"),
        "max_features": _max_features(options.max_features or ("sqrt" if classifies else "third"), dataset),
        "min_samples_split": options.min_samples_split or (2 if classifies else 5),
        "min_samples_leaf": options.min_samples_leaf or 1,
        "splitter": options.splitter or "best",
        "aggregation": options.aggregation or ("vote" if classifies else "mean"),
        "class_weight": _class_weight(options, dataset),
        "monotonic": _monotonic(options, dataset),
        "random_state": secrets.randbits(32) if options.random_state is None else options.random_state,
        "max_samples": 1.0,
    }
    params = ForestParams(**given)
    weights = fitting_weights(dataset.examples, params)
    if not weights.any():
        raise _invalid("class_weight leaves no row with any weight. Give some class a weight above 0.")
    return replace(params, max_samples=_max_samples(options, dataset, count_units(dataset.examples, weights)))


def describe(params: ForestParams, dataset: Dataset) -> dict[str, Any]:
    """The parameters as options that would resolve to them."""
    described = asdict(params)
    if params.class_weight is not None:
        described["class_weight"] = dict(zip(map(label_text, dataset.spec.classes), params.class_weight, strict=True))
    if params.monotonic is not None:
        signs = zip(dataset.spec.features, params.monotonic, strict=True)
        described["monotonic"] = {feature.name: sign for feature, sign in signs if sign}
    return described


def _invalid(detail: str) -> InvalidInputError:
    return InvalidInputError("invalid_option", detail)


def _check_task(options: ForestOptions, classifies: bool) -> None:
    if classifies:
        if options.criterion == "squared_error":
            raise _invalid(
                "criterion=squared_error is for regression, but the target has classes. Set task=regression."
            )
        return
    suitable = {"criterion": "squared_error", "class_weight": None, "sampling": "uniform", "aggregation": "mean"}
    for name, value in suitable.items():
        if getattr(options, name) not in (None, value):
            raise _invalid(
                f"{name}={getattr(options, name)} is for classification, but the target is a number. "
                "Leave it out, or set task=classification."
            )


def _max_features(amount: str | float, dataset: Dataset) -> int:
    n_features = dataset.examples.n_features
    if isinstance(amount, str):
        return max(1, int(_FEATURE_RULES[amount](n_features)))
    if isinstance(amount, float):
        return max(1, int(round(amount * n_features, 9)))  # 0.29 * 100 falls just short of 29
    if amount > n_features:
        raise _invalid(f"max_features is {amount}, but there are only {n_features} features. Use 'all' or fewer.")
    return amount


def _monotonic(options: ForestOptions, dataset: Dataset) -> tuple[int, ...] | None:
    signs, types = options.monotonic or {}, {feature.name: feature.type for feature in dataset.spec.features}
    for name, sign in signs.items():
        if name not in types:
            hint = f" Did you mean {quote(nearest)}?" if (nearest := nearest_name(name, types)) else ""
            raise _invalid(f"monotonic names {quote(name)}, which is not one of the model's features.{hint}")
        if sign and types[name] == "category":
            raise _invalid(
                f"monotonic names {quote(name)}, a category, whose levels have no order. Give it as a number."
            )
    if not any(signs.values()):
        return None
    if dataset.spec.target is None or dataset.examples.n_classes > 2:
        raise _invalid("monotonic needs a target that is a number, or has two classes.")
    return tuple(signs.get(name, 0) for name in types)


def _max_samples(options: ForestOptions, dataset: Dataset, n_units: int) -> float:
    if not isinstance(options.max_samples, int):
        return options.max_samples or 1.0
    if options.max_samples > n_units:
        units = "rows" if dataset.examples.groups is None else "groups"
        raise _invalid(f"max_samples is {options.max_samples:,}, but there are only {n_units:,} {units} to draw.")
    return options.max_samples / n_units


def _class_weight(options: ForestOptions, dataset: Dataset) -> tuple[float, ...] | None:
    examples, classes, given = dataset.examples, dataset.spec.classes, options.class_weight
    if given is None:
        return None
    if isinstance(given, str):
        row_weights = None if examples.weights is None else examples.weights / examples.weights.max()
        sizes = np.bincount(examples.y.astype(np.int64), row_weights, len(classes))
        return tuple(float(sizes.sum() / len(classes) / size) if size else 0.0 for size in sizes)
    if isinstance(given, list):
        if len(given) != len(classes):
            raise _invalid(f"class_weight lists {len(given)} weights, but there are {len(classes)} classes.")
        return tuple(given)
    by_number = {class_number(classes, label, "class_weight"): weight for label, weight in given.items()}
    return tuple(by_number.get(number, 1.0) for number in range(len(classes)))

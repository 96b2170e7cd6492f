"""From class shares to a class."""

import numpy as np

from woodlot.errors import InvalidInputError
from woodlot.forest.arrays import Floats2, Ints
from woodlot.model.model import Model
from woodlot.tables.labels import class_number
from woodlot.tables.spec import Label


def decide(shares: Floats2, positive: int | None = None, threshold: float | None = None) -> Ints:
    """The largest share's class, the first on a tie. Or, of two, `positive` once its share reaches `threshold`."""
    if threshold is None or positive is None:
        return np.asarray(shares.argmax(axis=1))
    return np.where(shares[:, positive] >= threshold, positive, 1 - positive)


def positive_class(model: Model, label: Label | None) -> int:
    """The class that `label` names, or else the rarest, the last on a tie."""
    classes = model.spec.classes
    if not classes:
        raise InvalidInputError(
            "invalid_option", "positive and threshold are for classes, but this model is a regression."
        )
    if label is not None:
        return class_number(classes, label, "positive")
    sizes = np.bincount(model.dataset.examples.y.astype(np.int64), minlength=len(classes))
    return len(classes) - 1 - int(sizes[::-1].argmin())

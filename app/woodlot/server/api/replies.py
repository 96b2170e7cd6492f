"""JSON replies. A route's response model documents its reply; the reply itself is written straight from arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import orjson
from fastapi import Response
from pydantic import BaseModel, ConfigDict, Field

from woodlot.errors import InvalidInputError
from woodlot.forest.arrays import Ints
from woodlot.limits import Limits, setting_name
from woodlot.tables.dataset import Dataset
from woodlot.tables.spec import Label, TableSpec

_JSON_STYLE = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS | orjson.OPT_NAIVE_UTC | orjson.OPT_UTC_Z


class Reply(BaseModel):
    model_config = ConfigDict(protected_namespaces=())


class RowLabels(Reply):
    rows: list[int] = Field(description="Each row's 0-based position among the training upload's data rows.")
    ids: list[Label | None] | None = Field(None, description="Each row's `id_column` value, if the model has one.")


def to_json(content: Any) -> bytes:
    """Strict JSON: NaN and the infinities become null."""
    return orjson.dumps(content, _plain, _JSON_STYLE)


def json_reply(content: Any, status_code: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(to_json(content), status_code, headers, "application/json")


def labels(spec: TableSpec, class_numbers: Ints) -> list[Label | None]:
    """Each class in the type that it came in. The number -1 stands for no class."""
    choices = (*spec.classes, None)
    return [choices[number] for number in class_numbers.tolist()]


def row_labels(dataset: Dataset, positions: Ints | slice) -> dict[str, Any]:
    """`rows` and, if the table has them, `ids`, for the examples at these positions."""
    rows = dataset.row_numbers[positions]
    if dataset.ids is None:
        return {"rows": rows}
    ids = dataset.ids[positions] if isinstance(positions, slice) else dataset.ids.take(positions)
    return {"rows": rows, "ids": ids.to_pylist()}


def row_positions(dataset: Dataset, row_numbers: Sequence[int]) -> Ints:
    """The positions of the examples that have these row numbers."""
    known = dataset.row_numbers
    last = int(known[-1])
    wanted = np.array([row if 0 <= row <= last else -1 for row in row_numbers], np.int64)
    positions = np.searchsorted(known, wanted)
    if len(absent := np.flatnonzero(known[positions] != wanted)):
        raise InvalidInputError(
            "unknown_row",
            f"The model has no row {row_numbers[absent[0]]}. Its rows run from {known[0]} to {last}, "
            "less those that were left out of training.",
        )
    return positions


def check_reply_cells(n_cells: int, limits: Limits, advice: str = "Ask for fewer rows at a time.") -> None:
    if n_cells > limits.max_reply_cells:
        raise InvalidInputError(
            "reply_too_large",
            f"The reply would have {n_cells:,} cells, and {setting_name('max_reply_cells')} "
            f"allows {limits.max_reply_cells:,}. {advice}",
        )


def _plain(value: Any) -> Any:
    """What orjson can't write itself, in a form that it can."""
    if isinstance(value, np.ndarray):
        if type(value) is np.ndarray and value.flags.c_contiguous:
            return value.tolist()  # its dtype was the obstacle
        return np.ascontiguousarray(value)
    if isinstance(value, BaseModel):
        return value.model_dump()
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError(type(value))

"""What a model's methods give: the fields of the HTTP reply, as attributes, as JSON or as a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel

from woodlot.tables.cells import label_text

_JSON_STYLE = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS | orjson.OPT_NAIVE_UTC | orjson.OPT_UTC_Z


class Labels:
    """Classes by their numbers, spelled out only when they are read. The number -1 stands for no class."""

    def __init__(self, classes: Sequence[Any], numbers: NDArray[np.int64]) -> None:
        self._classes, self._numbers = classes, numbers

    def tolist(self) -> list[Any]:
        choices = (*self._classes, None)
        return [choices[number] for number in self._numbers.tolist()]

    def __arrow_array__(self, type: object = None) -> pa.Array:
        return pa.array(self._classes).take(pa.array(self._numbers, mask=self._numbers < 0))


@dataclass
class Result:
    fields: dict[str, Any]  # arrays stay arrays, and `rows` may be an Arrow table
    id_column: str | None = None  # these two only name the columns of `to_arrow`
    quantile_levels: Sequence[float] = ()

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("fields", ()):
            raise AttributeError(name)
        return orjson.loads(to_json(self.fields[name]))

    def to_json(self) -> bytes:
        return to_json(self.fields)

    def to_arrow(self) -> pa.Table:
        fields = self.fields
        if isinstance(fields.get("rows"), pa.Table):
            return fields["rows"]
        columns = {"prediction": pa.array(fields["predictions"])}
        for at, label in enumerate(fields.get("classes", ())):
            columns[f"probability_{label_text(label)}"] = fields["probabilities"][:, at]
        columns |= {f"quantile_{level}": fields["quantiles"][:, at] for at, level in enumerate(self.quantile_levels)}
        if "ids" in fields:
            columns = {"id" if self.id_column in columns else self.id_column or "id": fields["ids"]} | columns
        return pa.table(columns)


def to_json(content: Any) -> bytes:
    """Strict JSON: NaN and the infinities become null."""
    return orjson.dumps(content, _plain, _JSON_STYLE)


def _plain(value: Any) -> Any:
    """What orjson can't write itself, in a form that it can."""
    if isinstance(value, np.ndarray) and not (type(value) is np.ndarray and value.flags.c_contiguous):
        return np.ascontiguousarray(value)
    if isinstance(value, Labels | np.ndarray | np.generic | pa.Array):
        return value.tolist()
    if isinstance(value, BaseModel):
        return value.model_dump()
    if isinstance(value, pa.Table):
        return list(zip(*(column.to_pylist() for column in value.columns), strict=True))
    raise TypeError(type(value))

"""What a model's methods give: the fields of the HTTP reply, as attributes, as JSON or as a table.

NumPy and Arrow are imported where they are needed, since they take longer to load than most commands take to run.
"""

import reprlib
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import orjson

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa
    from numpy.typing import NDArray

PACKED = "application/vnd.woodlot.result"  # the media type of `packing`

_JSON_STYLE = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS | orjson.OPT_NAIVE_UTC | orjson.OPT_UTC_Z
_FEW_LABELS = 100
_BRIEF = reprlib.Repr()
_BRIEF.maxlist, _BRIEF.maxlevel, _BRIEF.maxstring, _BRIEF.maxother = 4, 3, 200, 200


class Labels:
    """Classes by their numbers, spelled out only when they are read. The number -1 stands for no class."""

    def __init__(self, classes: Sequence[Any], numbers: "NDArray[np.int64]") -> None:
        self.classes, self.numbers = classes, numbers

    def tolist(self) -> list[Any]:
        self._claim_memory()
        choices = (*self.classes, None)
        return [choices[number] for number in self.numbers.tolist()]

    def __arrow_array__(self, type: object = None) -> "pa.Array":
        import pyarrow as pa

        self._claim_memory()
        return pa.array(self.classes).take(pa.array(self.numbers, mask=self.numbers < 0))

    def _claim_memory(self) -> None:
        if len(self.numbers) > _FEW_LABELS:
            import numpy as np

            from woodlot.limits import claim_memory

            sizes = np.array([len(str(label).encode()) for label in (*self.classes, "")])
            claim_memory("labels", 4 * int(sizes[self.numbers].sum()))


class Record(dict[str, Any]):
    """A JSON object whose keys are also attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise _no_field(name, self)
        return self[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]


class Result:
    """A reply. Each field is an attribute and a key, and holds plain JSON values."""

    def __init__(
        self, fields: dict[str, Any], id_column: str | None = None, quantile_levels: Sequence[float] = ()
    ) -> None:
        self.fields = fields  # as they were made: arrays stay arrays, and `rows` may be an Arrow table
        self.naming = id_column, quantile_levels  # what only the names of a table's columns need
        self._read: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._read:
            self._read[name] = _json_value(self.fields[name])
        return self._read[name]

    def __getattr__(self, name: str) -> Any:
        if name not in (fields := vars(self).get("fields", ())):
            raise _no_field(name, fields)
        return self[name]

    def __contains__(self, name: object) -> bool:
        return name in self.fields

    def __iter__(self) -> Any:
        return iter(self.fields)

    def keys(self) -> Iterable[str]:
        return self.fields.keys()

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.fields]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Result) and self.to_dict() == other.to_dict()

    def __repr__(self) -> str:
        return "".join(["Result(\n", *(f"    {name}={_BRIEF.repr(self[name])},\n" for name in self.fields), ")"])

    def to_dict(self) -> dict[str, Any]:
        return dict(self)

    def to_json(self) -> bytes:
        return to_json(self.fields)

    def to_arrow(self, field: str | None = None) -> "pa.Table":
        """The result's rows, or those of a `field` that lists objects. A result of single figures has one row."""
        from woodlot.results.rows import as_table

        return as_table(self, field)

    def to_pandas(self, field: str | None = None) -> Any:
        """`to_arrow`, as a pandas frame."""
        return self.to_arrow(field).to_pandas()

    def to_polars(self, field: str | None = None) -> Any:
        """`to_arrow`, as a Polars frame."""
        import polars

        return polars.DataFrame(self.to_arrow(field))


def to_json(content: Any) -> bytes:
    """Strict JSON: NaN and the infinities become null."""
    return orjson.dumps(content, _plain, _JSON_STYLE)


def from_json(text: bytes) -> Any:
    """Objects become records."""
    value = orjson.loads(text)
    return _with_records(value) if b"{" in text else value


def _with_records(value: Any) -> Any:
    if type(value) is dict:
        return Record({name: _with_records(item) for name, item in value.items()})
    return list(map(_with_records, value)) if type(value) is list else value


def _json_value(value: Any) -> Any:
    if isinstance(value, Labels) or (getattr(value, "dtype", None) == "float64" and (abs(value) < 1e308).all()):
        return value.tolist()  # as JSON would give it back
    return from_json(to_json(value))


def _plain(value: Any) -> Any:
    """What orjson can't write itself, in a form that it can."""
    if isinstance(value, Labels):
        return value.tolist()
    import numpy as np
    import pyarrow as pa

    if isinstance(value, np.ndarray) and not (type(value) is np.ndarray and value.flags.c_contiguous):
        return np.ascontiguousarray(value)
    if isinstance(value, np.ndarray | np.generic | pa.Array):
        return value.tolist()
    if isinstance(value, pa.Table):
        return list(zip(*(column.to_pylist() for column in value.columns), strict=True))
    return value.model_dump()


def _no_field(name: str, fields: Iterable[str]) -> AttributeError:
    return AttributeError(f"There is no field {name!r}. The fields are: {', '.join(fields)}.")

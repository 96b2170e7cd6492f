"""What a client may say about a table: how to read it, and what its columns are for."""

import codecs
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, field_validator
from pydantic_core import PydanticKnownError

from woodlot.tables.cells import clean_text, label_text
from woodlot.tables.dates import check_date_format
from woodlot.tables.spec import ColumnType, DecimalMark, Task

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}
# Python counts these as text encodings, but no file is saved in them, and some take quadratic time.
_NOT_FILE_ENCODINGS = {"idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined"}


def _as_text(value: Any) -> Any:
    return label_text(value) if isinstance(value, int | float) else value


_Text = Annotated[str, BeforeValidator(_as_text), AfterValidator(clean_text)]


class ReadOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    sheet: _Text | None = Field(None, description="A workbook's sheet: its name, or its position counted from 1.")
    header_row: int | None = Field(
        None, ge=0, le=1_000_000, description="The line or sheet row with the names, from 1. 0 for none."
    )
    delimiter: str | None = Field(None, description="One character, or tab, comma, semicolon, pipe or space.")
    decimal: DecimalMark | None = Field(None, description="The decimal mark of numbers written as text.")
    encoding: str | None = Field(None, description="The text encoding, such as utf-8, cp1252 or gb18030.")
    missing_values: list[_Text] | None = Field(
        None, max_length=1000, description="Cells that mean a missing value, in every column."
    )
    date_format: Annotated[str, Field(max_length=100), AfterValidator(check_date_format)] | None = Field(
        None, description="dmy, mdy, ymd, a strptime pattern such as %d/%m/%Y, or unix, unix_ms or excel for numbers."
    )

    @field_validator("delimiter")
    @classmethod
    def _check_delimiter(cls, given: str | None) -> str | None:
        if given is None:
            return None
        delimiter = _DELIMITER_NAMES.get(given.lower(), given)
        if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0':
            raise ValueError("must be one ASCII character, or tab, comma, semicolon, pipe or space")
        return delimiter

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, given: str | None) -> str | None:
        if given is None:
            return None
        try:
            if (name := codecs.lookup(given).name) not in _NOT_FILE_ENCODINGS:
                "".encode(name)
                return name
        except (LookupError, ValueError):
            pass
        raise ValueError("is not a known text encoding; try utf-8, utf-16 or cp1252")


class ColumnOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    task: Literal["auto", Task] = Field("auto", description="What kind of model to train.")
    target: _Text | None = Field(
        None, validate_default=True, description="The column to predict. Required, unless the task is unsupervised."
    )
    features: list[_Text] | None = Field(None, min_length=1, description="Learn from these columns only.")
    ignore: list[_Text] | None = Field(None, description="Leave these columns out.")
    column_types: dict[_Text, ColumnType] | None = Field(None, description="Types to use instead of the inferred ones.")
    id_column: _Text | None = Field(None, description="A column that labels the rows in replies.")
    weight_column: _Text | None = Field(None, description="A column of row weights.")
    group_column: _Text | None = Field(
        None, description="Rows with the same value here are resampled together. By default `id_column`; or `none`."
    )
    time_column: _Text = Field(
        "auto", description="Dates or numbers that put the rows in time order: a column, `auto` or `none`."
    )

    @field_validator("target")
    @classmethod
    def _check_target(cls, given: str | None, info: ValidationInfo) -> str | None:
        is_unsupervised = info.data.get("task") == "unsupervised"
        if given is None and not is_unsupervised:
            raise PydanticKnownError("missing")
        if given is not None and is_unsupervised:
            raise ValueError("task=unsupervised takes no target. To leave that column out, list it in `ignore`")
        return given

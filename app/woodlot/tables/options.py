"""What a client may say about a table: how to read it, and what its columns are for."""

import codecs
import contextlib
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, field_validator
from pydantic_core import PydanticKnownError

from woodlot.tables.cells import clean_text, label_text
from woodlot.tables.dates import check_date_format
from woodlot.tables.spec import ColumnType, DecimalMark, Task

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}
# Python counts these as text encodings, but no file is saved in them, and some take quadratic time.
_NOT_FILE_ENCODINGS = {"idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined"}


def _check_delimiter(given: str) -> str:
    delimiter = _DELIMITER_NAMES.get(given.lower(), given)
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0':
        raise ValueError("must be one ASCII character, or tab, comma, semicolon, pipe or space")
    return delimiter


def _check_encoding(given: str) -> str:
    with contextlib.suppress(LookupError, ValueError):
        if (name := codecs.lookup(given).name) not in _NOT_FILE_ENCODINGS and "a".encode(name):
            return name
    raise ValueError("is not a known text encoding; try utf-8, utf-16 or cp1252")


_Delimiter = Annotated[str, AfterValidator(_check_delimiter)]
_Encoding = Annotated[str, AfterValidator(_check_encoding)]
_FROM_NUMBER = BeforeValidator(lambda given: label_text(given) if isinstance(given, int | float) else given)
_Text = Annotated[str, _FROM_NUMBER, AfterValidator(clean_text)]


class ReadOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    sheet: _Text | None = Field(None, description="A workbook's sheet: its name, or its position counted from 1.")
    header_row: int | None = Field(None, ge=0, le=1_000_000, description="The row of names, from 1, or 0 for none.")
    delimiter: _Delimiter | None = Field(None, description="One character, or tab, comma, semicolon, pipe or space.")
    decimal: DecimalMark | None = Field(None, description="The decimal mark of numbers written as text.")
    encoding: _Encoding | None = Field(None, description="The text encoding, such as utf-8, cp1252 or gb18030.")
    missing_values: list[_Text] | None = Field(None, max_length=1000, description="Cells that are gaps, in any column.")
    date_format: Annotated[str, Field(max_length=100), AfterValidator(check_date_format)] | None = Field(
        None, description="dmy, mdy, ymd, a strptime pattern such as %d/%m/%Y, or unix, unix_ms or excel for numbers."
    )


class ColumnOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    task: Literal["auto", Task] = Field("auto", description="What kind of model to train.")
    target: _Text | None = Field(None, validate_default=True, description="What to predict, unless unsupervised.")
    features: list[_Text] | None = Field(None, min_length=1, description="Learn from these columns only.")
    ignore: list[_Text] | None = Field(None, description="Leave these columns out.")
    column_types: dict[_Text, ColumnType] | None = Field(None, description="Types to use instead of the inferred ones.")
    id_column: _Text | None = Field(None, description="A column that labels the rows in replies.")
    weight_column: _Text | None = Field(None, description="A column of row weights.")
    group_column: _Text | None = Field(None, description="Rows with one value are resampled together; or `none`.")
    time_column: _Text = Field("auto", description="The column that orders the rows in time, `auto` or `none`.")

    @field_validator("target")
    @classmethod
    def _check_target(cls, given: str | None, info: ValidationInfo) -> str | None:
        is_unsupervised = info.data.get("task") == "unsupervised"
        if given is None and not is_unsupervised:
            raise PydanticKnownError("missing")
        if given is not None and is_unsupervised:
            raise ValueError("task=unsupervised takes no target. To leave that column out, list it in `ignore`")
        return given

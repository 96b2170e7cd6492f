"""One cell as a number."""

import math
import re
import sys

from woodlot.tables.cells import LARGEST_EXACT_INTEGER, Cell

MARKS = (".", ",")
EITHER_MARK = ".,"  # both are decimal marks, and neither separates thousands

_LONGEST_NUMBER = 400
_SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
_FULL_WIDTH = {chr(ord(sign) + 0xFEE0): sign for sign in "0123456789.,+-%$"}
_SAME_SIGNS = str.maketrans(
    {"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "\N{RIGHT SINGLE QUOTATION MARK}": "'"}
    | dict.fromkeys(_SPACES, " ")
    | _FULL_WIDTH
)
CURRENCY = re.compile(r"(?:US|CA|AU|NZ|HK|[ACR])?\$|[€£¥￥₹₩₽₺₪₫฿]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|kr\.?|zł|Kč")
_MONEY = rf"(?:{CURRENCY.pattern})"
_SIGNED = re.compile(
    rf"(?P<before>[-+]? ?{_MONEY}? ?[-+(]? ?{_MONEY}? ?)(?P<digits>[\d.,](?:[\d.,' ]*\d)?[.,]?)"
    rf"(?:[eE](?P<exponent>[-+]?\d{{1,4}}))?(?P<after> ?(?:%|{_MONEY})? ?[-)]? ?(?:%|{_MONEY})?)",
    re.ASCII,
)
# With no space before it, a capital is more likely the end of a code, as in 12B.
_MEASUREMENT = re.compile(r"-?\d[\d.,]*(?: ([^\W\d][\w/]{0,9}|°[CF]?)|([a-zµ][a-z/²³]{0,5}|°[CF]?))")
_CLOCK = re.compile(r"([01]?\d|2[0-4]):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?", re.ASCII)
_INFINITY = re.compile(r"([-+]?)(?:inf|infinity|∞)", re.IGNORECASE)
_CODE = re.compile(r"0\d+|\d{16,}", re.ASCII)


def _digits_pattern(mark: str, separator: str) -> re.Pattern[str]:
    """Thousands come in threes, or in twos and a last three as in India."""
    grouped = (
        rf"[1-9]\d{{0,2}}(?P<s>[{separator}' ])\d{{3}}(?:(?P=s)\d{{3}})*|[1-9]\d?(?:{separator}\d\d)+{separator}\d{{3}}"
    )
    return re.compile(rf"(?P<whole>\d*|{grouped})(?:[{mark}](?P<fraction>\d*))?")


_DIGITS = {".": _digits_pattern(".", ","), ",": _digits_pattern(",", r"\.")}


def parse_number(cell: Cell, mark: str) -> float | None:
    """None if the cell is no number under that decimal mark. 12% is 0.12, and a time of day is in seconds."""
    if cell is None:
        return None
    if not isinstance(cell, str):
        return float(cell) if abs(cell) <= sys.float_info.max else math.inf
    if len(cell) > _LONGEST_NUMBER:
        return None
    text = cell if cell.isascii() else cell.translate(_SAME_SIGNS)
    if mark == EITHER_MARK:
        text, mark = text.replace(",", "."), "."
    if signed := _SIGNED.fullmatch(" ".join(text.split())):
        return _signed_value(signed, mark)
    if clock := _CLOCK.fullmatch(text):
        return int(clock[1]) * 3600 + int(clock[2]) * 60 + float(clock[3] or 0)
    if infinity := _INFINITY.fullmatch(text):
        return float(infinity[1] + "inf")
    return None


def _signed_value(signed: re.Match[str], mark: str) -> float | None:
    before, written, exponent, after = signed.groups("0")
    digits = _DIGITS[mark].fullmatch(written)
    signs = "".join(sign for sign in before + after if sign in "+-()")
    if digits is None or not written.strip(".,") or signs not in ("", "+", "-", "()"):
        return None
    whole = digits["whole"] if digits["whole"].isdigit() else re.sub(r"\D", "", digits["whole"])
    # Shifting the exponent gives the double nearest to the true value, which dividing by 100 may not.
    number = float(f"0{whole}.{digits['fraction'] or 0}e{int(exponent) - 2 * ('%' in after)}")
    return -number if signs in ("-", "()") else number


def unit_of(cell: Cell) -> str | None:
    """The word after a number, as in 70 kg."""
    measurement = _MEASUREMENT.fullmatch(str(cell))
    return measurement[1] or measurement[2] if measurement else None


def is_code(cell: Cell) -> bool:
    """Whether the cell has digits that a number would lose: leading zeros, or more than a double holds."""
    if isinstance(cell, str):
        return bool(_CODE.fullmatch(cell)) and (cell[0] == "0" or float(cell) >= LARGEST_EXACT_INTEGER)
    return isinstance(cell, int) and abs(cell) >= LARGEST_EXACT_INTEGER

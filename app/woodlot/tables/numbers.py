"""One cell as a number."""

import math
import re
import sys

from woodlot.tables.cells import LARGEST_EXACT_INTEGER, Cell

MARKS = (".", ",")
EITHER_MARK = ".,"  # both are decimal marks, and neither separates thousands

MINUTES = "minutes:seconds"  # the unit of a column in which 3:14 is no time of day
IN_MINUTES = re.compile(r"^(\d{1,4}:[0-5]\d(?:\.\d+)?)$")

_LONGEST_NUMBER = 400
_SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
_FULL_WIDTH = {chr(ord(sign) + 0xFEE0): sign for sign in "0123456789.,+-%$"}
_SAME_SIGNS = str.maketrans(
    {"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "\N{RIGHT SINGLE QUOTATION MARK}": "'"}
    | dict.fromkeys(_SPACES, " ")
    | _FULL_WIDTH
)
_CURRENCY = re.compile(r"(?:US|CA|AU|NZ|HK|[ACR])?\$|[€£¥￥₹₩₽₺₪₫฿]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|kr\.?|zł|Kč")
_MONEY = rf"(?:{_CURRENCY.pattern})"
_SIGN = re.compile(rf"{_MONEY}|[%\N{{FULLWIDTH PERCENT SIGN}}]|:\d+:|:")
_SIGN_NAMES = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "\N{FULLWIDTH PERCENT SIGN}": "%", ":": "h:mm"}
_SIGNED = re.compile(
    rf"(?P<before>[-+]? ?{_MONEY}? ?[-+(]? ?{_MONEY}? ?)(?P<digits>[\d.,](?:[\d.,' ]*\d)?[.,]?)"
    rf"(?:[eE](?P<exponent>[-+]?\d{{1,4}}))?(?P<after> ?(?:%|{_MONEY})? ?[-)]? ?(?:%|{_MONEY})?)",
    re.ASCII,
)
# With no space before it, a capital is more likely the end of a code, as in 12B.
_MEASUREMENT = re.compile(
    r"-?\d[\d.,]*(?<=\d)(?: ?(?!(?:st|nd|rd|th)$)([^\W\dA-Z_][^\W\d]{0,9}(?:/\w+|[23])?|°[CF]?)| ([A-Z][\w/]{0,9}))"
)
_CLOCK = re.compile(
    r"(?:(?P<hours>[01]?\d|2[0-4]|\d{1,4}(?=:..:)):(?P<minutes>[0-5]\d)|0:(?P<many_minutes>\d{1,4})(?=:))"
    r"(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?(?: ?(?P<half>[AP])M)?",
    re.ASCII | re.IGNORECASE,
)
_INFINITY = re.compile(r"([-+]?)(?:inf|infinity|∞)", re.IGNORECASE)
_CODE = re.compile(r"0\d+(?:\.\d+)?|\d{16,}", re.ASCII)


def _digits_pattern(mark: str, separator: str) -> re.Pattern[str]:
    """Thousands come in threes, or in twos and a last three as in India."""
    threes = rf"[1-9]\d{{0,2}}(?P<s>[{separator}' ])\d{{3}}(?:(?P=s)\d{{3}})*"
    indian = rf"[1-9]\d?(?:{separator}\d\d)+{separator}\d{{3}}"
    return re.compile(rf"(?P<whole>\d*|{threes}|{indian})(?:[{mark}](?P<fraction>\d*))?")


_DIGITS = {".": _digits_pattern(".", ","), ",": _digits_pattern(",", r"\.")}


def parse_number(cell: Cell, mark: str) -> float | None:
    """None if the cell is no number under that decimal mark. 12% is 0.12, and a time of day is in seconds."""
    if cell is None or (isinstance(cell, str) and len(cell) > _LONGEST_NUMBER):
        return None
    if not isinstance(cell, str):
        return float(cell) if abs(cell) <= sys.float_info.max else math.inf
    text = cell if cell.isascii() else cell.translate(_SAME_SIGNS)
    if mark == EITHER_MARK:
        text, mark = text.replace(",", "."), "."
    if signed := _SIGNED.fullmatch(" ".join(text.split())):
        return _signed_value(signed, mark)
    if clock := _CLOCK.fullmatch(text):
        hours, minutes, many_minutes, seconds, half = clock.groups("0")
        hour = int(hours) % 12 + 12 * (half in "Pp") if clock["half"] else int(hours)
        return hour * 3600 + (int(minutes) + int(many_minutes)) * 60 + float(seconds)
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


def sign_of(cell: Cell) -> str | None:
    """What a number is written in, if `parse_number` knows it: a currency, %, h:mm or h:mm:ss."""
    sign = _SIGN.search(cell) if isinstance(cell, str) else None
    return _SIGN_NAMES.get(sign[0], "h:mm:ss" if sign[0][0] == ":" else sign[0]) if sign else None


def unit_of(cell: Cell) -> str | None:
    """What a number is written in, if `parse_number` does not know it: 70 kg, or 58:30."""
    if measurement := _MEASUREMENT.fullmatch(str(cell)):
        return measurement[1] or measurement[2]
    return MINUTES if IN_MINUTES.match(str(cell)) else None


def is_code(cell: Cell) -> bool:
    """Whether the cell has digits that a number would lose: leading zeros, or more than a double holds."""
    if isinstance(cell, str):
        return bool(_CODE.fullmatch(cell)) and (cell[0] == "0" or float(cell) >= LARGEST_EXACT_INTEGER)
    return isinstance(cell, int) and abs(cell) >= LARGEST_EXACT_INTEGER

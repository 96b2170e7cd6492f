"""One cell as an instant, in seconds since 1970 UTC. A time with no zone is taken as UTC."""

import functools
import re
from collections.abc import Iterable
from datetime import UTC, date, datetime

from woodlot.tables.cells import EPOCH, Cell, label_text
from woodlot.tables.numbers import MARKS, parse_number
from woodlot.tables.spec import ColumnType

# "ymd" differs from the others only where the year has two digits.
DATE_ORDERS = ("dmy", "mdy", "ymd")
NO_ORDER = ""  # reads only the spellings that need none
EPOCH_UNITS = {"unix": 1.0, "unix_ms": 1e3, "unix_us": 1e6, "unix_ns": 1e9}
CENTURY = 36_525 * 86_400  # in seconds, from a day of 1901 to 1999

_DAY = 86_400
_EXCEL_EPOCH_DAYS = 25_569
_LONGEST_DATE = 64

_MONTH_NAMES = (
    "january jan januar janvier janv enero ene gennaio gen janeiro januari",
    "february feb februar février févr febrero febbraio fevereiro fev februari",
    "march mar märz mär mrz mars marzo março maart mrt",
    "april apr avril avr abril abr aprile",
    "may mai mayo maggio mag maio mei",
    "june jun juni juin junio giugno giu junho",
    "july jul juli juillet juil julio luglio lug julho",
    "august aug août agosto ago augustus",
    "september sep sept septembre septiembre settembre set setembro",
    "october oct oktober okt octobre octubre ottobre ott outubro out",
    "november nov novembre noviembre novembro",
    "december dec dezember dez décembre déc diciembre dic dicembre dezembro",
)
_MONTHS = {name: number for number, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
_FILLER = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th)\b|\b(?:of|de)\b")
_TIME = re.compile(
    r"(?:t|,? +|_)(?:at )?(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?\s*(?:([ap])\.?m\.?)?"
    r" *(?:z|utc|gmt)?(?:([+-])(\d\d?):?(\d\d)?)?$"
)
_YEAR_FIRST = re.compile(r"(\d{4})(?:[-/.]|年) ?(\d\d?)(?:[-/.]|月) ?(\d\d?)[.日]?")
_YEAR_AND_MONTH = re.compile(r"((?:19|20)\d\d)(?:[-/](\d\d)|[- ]?q([1-4]))")
_YEAR_LAST = re.compile(r"(\d\d?)([-/]|\. ?)(\d\d?)\2(\d{4}|\d\d)")
_COMPACT = re.compile(r"((?:1[89]|2[01])\d\d)(\d\d)(\d\d)")
_NAMED_MONTH = re.compile(r"[\w\s,./-]+")


def check_date_format(given: str) -> str:
    """The `date_format` option in the form that `parse_date` takes."""
    if "%" in given:
        try:
            datetime.strptime(datetime(2001, 2, 3, tzinfo=UTC).strftime(given), given)
        except (ValueError, re.error) as error:
            raise ValueError(f"is not a usable strptime pattern ({error})") from None
        return given
    name = {"dayfirst": "dmy", "monthfirst": "mdy", "iso": "ymd"}.get(given.lower(), given.lower())
    if name in (*EPOCH_UNITS, "excel"):
        return name
    # Spellings such as DD/MM/YYYY give the order.
    order = "".join(dict.fromkeys(re.sub(r"[-/. ]", "", name)))[:3]
    if order not in DATE_ORDERS:
        raise ValueError("must be dmy, mdy, ymd, unix, unix_ms, excel or a strptime pattern such as %d/%m/%Y")
    return order


def parse_date(cell: Cell, date_format: str) -> float | None:
    """None if the cell is no date. Spellings that need no format, such as ISO 8601, are read under every format."""
    if not isinstance(cell, str) or len(cell) > _LONGEST_DATE:
        return None
    if "%" in date_format:
        try:
            moment = datetime.strptime(cell, date_format)
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        except ValueError, re.error:  # other spellings are read in the pattern's order
            date_format = "".join(re.findall(r"%([dmy])", date_format.lower()))[:3]
    text = cell.lower()
    time = _TIME.search(text)
    days = _parse_day(text[: time.start()] if time else text, date_format)
    microseconds = _microseconds(time) if time else 0
    if days is None or microseconds is None:
        return None
    return float(days * _DAY * 1_000_000 + microseconds) / 1e6


def parse_known_date(cell: Cell, date_format: str) -> float | None:
    """Like `parse_date`, in a column that is known to hold dates: there a number is a date too."""
    text = "" if cell is None else label_text(cell)
    if not re.fullmatch(r"-?\d{1,19}(\.\d+)?", text):
        return parse_date(text, date_format)
    if "%" in date_format and (seconds := parse_date(text, date_format)) is not None:
        return seconds
    number = float(text)
    if date_format == "excel":
        return round((number - _EXCEL_EPOCH_DAYS) * _DAY, 3)
    if date_format not in EPOCH_UNITS and (compact := _COMPACT.fullmatch(text)):
        return parse_date("-".join(compact.groups()), "ymd")
    unit = EPOCH_UNITS.get(date_format) or EPOCH_UNITS.get(epoch_format(number))
    return number / unit if unit else None


def has_short_year(cell: Cell) -> bool:
    return isinstance(cell, str) and not re.search(r"(?<![\d.+])\d{4}|\.\d{4}\b|^-?\d+$", cell)


def epoch_format(count: float) -> str:
    """From 1973 to 2286, the size of a count since 1970 tells its unit."""
    return next((name for name, unit in EPOCH_UNITS.items() if 1e8 <= abs(count) / unit < 1e10), NO_ORDER)


def cell_type(cell: Cell, date_format: str = NO_ORDER) -> ColumnType:
    """What a cell that is no gap spells, in any notation. A strptime pattern can claim digits too."""
    if isinstance(cell, bool) or (isinstance(cell, str) and cell.isalpha() and parse_number(cell, ".") is None):
        return "category"
    if "%" in date_format and parse_date(cell, date_format) is not None:
        return "datetime"
    if any(parse_number(cell, mark) is not None for mark in MARKS):
        return "number"
    return "datetime" if any(parse_date(cell, order) is not None for order in DATE_ORDERS) else "category"


def _microseconds(time: re.Match[str]) -> int | None:
    """From midnight UTC."""
    hour, minute, second, fraction, half, sign, zone_hours, zone_minutes = time.groups("")
    hours = int(hour) % 12 + 12 * (half == "p") if half else int(hour)
    if int(hour) > (12 if half else 24) or int(minute) > 59 or int(second or 0) > 60:
        return None
    zone = (int(zone_hours or 0) * 60 + int(zone_minutes or 0)) * (-1 if sign == "-" else 1)
    return ((hours * 60 + int(minute) - zone) * 60 + int(second or 0)) * 1_000_000 + int(fraction[:6].ljust(6, "0"))


@functools.lru_cache(maxsize=1 << 14)
def _parse_day(text: str, order: str) -> int | None:
    """Days since 1970."""
    if not (parts := _numeric_parts(text, order) or _named_month_parts(text, order)):
        return None
    year, month, day = map(int, parts)
    if len(parts[0]) == 2:
        year += 2000 if year < 50 else 1900
    try:
        return (date(year, month, day) - EPOCH.date()).days
    except ValueError:
        return None


def _numeric_parts(text: str, order: str) -> tuple[str, str, str] | None:
    if match := _YEAR_FIRST.fullmatch(text):
        return match[1], match[2], match[3]
    if match := _YEAR_AND_MONTH.fullmatch(text):
        return match[1], match[2] or str(3 * int(match[3]) - 2), "1"
    if not (match := _YEAR_LAST.fullmatch(text)):
        return None
    first, separator, second, third = match.groups()
    if separator == "." and len(first + second + third) < 6:
        return None  # a version number
    if order == "ymd":
        return (first, second, third) if len(first) == len(third) == 2 else None
    return {"dmy": (third, second, first), "mdy": (third, first, second)}.get(order)


def _named_month_parts(text: str, order: str) -> tuple[str, str, str] | None:
    bare = _FILLER.sub("", text) if _NAMED_MONTH.fullmatch(text) else ""
    words, numbers = re.findall(r"[^\W\d]+", bare), re.findall(r"\d+", bare)
    if len(words) != 1 or words[0] not in _MONTHS:
        return None
    month = str(_MONTHS[words[0]])
    match [len(number) for number in numbers], order:
        case [4], _:
            return numbers[0], month, "1"
        case ([4, 1 | 2], _) | ([2, 2], "ymd"):
            return numbers[0], month, numbers[1]
        case [1 | 2, 2 | 4], _:
            return numbers[1], month, numbers[0]
    return None


def likely_orders(cells: Iterable[Cell]) -> tuple[str, ...]:
    """The orders in which people write dates of these shapes: 01.02.2024 is day first wherever it is used."""
    matches = (_YEAR_LAST.match(cell) for cell in cells if isinstance(cell, str))
    separators = {match[2].strip() for match in matches if match}
    if "." in separators:
        return ("dmy",)
    return DATE_ORDERS if "-" in separators else ("dmy", "mdy")

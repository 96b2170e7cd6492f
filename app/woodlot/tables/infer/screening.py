"""Columns that a forest should not learn from, and things about the data that its user should know."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from woodlot.forest.arrays import Floats
from woodlot.tables.cells import is_missing_number, quote, quote_some
from woodlot.tables.column import Column
from woodlot.tables.infer.features import NEARLY_ALL, Feature, count_distinct, is_whole, likely_type
from woodlot.tables.spec import Label
from woodlot.tables.table import UNNAMED

EMPTY = "empty: it has no values"
ROW_NUMBER = "row number: it only counts the rows"
IDENTIFIER = "identifier: nearly every row has its own value"

_FEWEST_ROWS_TO_JUDGE = 20
_MOST_LEVELS_COMPARED = 10_000

_INDEX_NAME = re.compile(rf"{UNNAMED}0(\.\d+)*|__index_level_\d+__|\.\.\.1|row\.?names?", re.IGNORECASE)
_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uid|uuid|guid)|id[\W_].*|(row|record|case|user|customer|patient|subject)id)|.*[a-z](Id|ID)"
)
_KEY_NAME = re.compile(
    r"index|idx|level_0|key|pk|row[\W_]?(no\.?|nr|num|number|index)?|"
    r"(record|obs|observation|case|sample|serial|order|invoice|ticket|account|customer|patient|subject)"
    r"[\W_]?(no\.?|nr|num|number|#)",
    re.IGNORECASE,
)
_COUNTER_NAME = re.compile(
    r"#|n|i|rn|seq|seqno|subject|patient|participant|num|number|nr\.?|no\.?|s[lr]?\W{0,2}no?\.?|record|obs|observation|case|sample|serial|line",
    re.IGNORECASE,
)
_DEFAULT_NAMES = ("X", "X1", "V1", "Column1")  # what R and Excel call a saved index when they read it back


def is_free_text(column: Column) -> bool:
    """Spot a long column of names or ids before the work of listing its levels."""
    sample = column.sample()
    if sample is column or sample.kind != "text" or isinstance(column.values, list):
        return False
    if pc.count_distinct(sample.values).as_py() < NEARLY_ALL * len(sample) or likely_type(sample)[0] != "category":
        return False
    return int(pc.count_distinct(column.spelled_out().values).as_py()) >= NEARLY_ALL * len(column)


def is_empty(feature: Feature) -> bool:
    levels = feature.spec.levels
    return feature.spec.n_missing == len(feature.values) or (len(levels) == 1 and is_missing_number(levels[0]))


def reason_to_ignore(feature: Feature, *, is_first: bool, is_alone: bool) -> str | None:
    """Numbers are left out only if their name says so too: timestamps and doses can be distinct and in order."""
    name, values = feature.spec.name, feature.values
    n_present = len(values) - feature.spec.n_missing
    if feature.spec.type == "category":
        n_levels = len(feature.spec.levels)
        all_named = n_levels == len(values) and (_ID_NAME.fullmatch(name) or _INDEX_NAME.fullmatch(name))
        nearly_distinct = n_present >= _FEWEST_ROWS_TO_JUDGE and n_levels >= NEARLY_ALL * n_present
        return IDENTIFIER if all_named or nearly_distinct else None
    if feature.spec.type != "number":
        return None
    if _INDEX_NAME.fullmatch(name):
        return ROW_NUMBER if is_whole(values) else None
    if _ID_NAME.fullmatch(name) and is_whole(values) and count_distinct(values) >= NEARLY_ALL * n_present:
        return ROW_NUMBER if _counts_rows(values) else IDENTIFIER
    if _KEY_NAME.fullmatch(name) and not is_alone and is_whole(values) and count_distinct(values) == len(values):
        return ROW_NUMBER if _counts_rows(values) else IDENTIFIER if len(values) >= _FEWEST_ROWS_TO_JUDGE else None
    named_as_counter = _COUNTER_NAME.fullmatch(name) or (is_first and name in _DEFAULT_NAMES)
    return ROW_NUMBER if named_as_counter and not is_alone and _counts_rows(np.sort(values)) else None


def _counts_rows(values: Floats) -> bool:
    """Whether the values run up from 0 or 1, with a few skipped at most."""
    if not (0 <= values[0] <= 1 + 0.1 * len(values) and values[-1] <= len(values) / NEARLY_ALL):
        return False
    return bool((values[1:] > values[:-1]).all()) and is_whole(values)


def feature_warnings(feature: Feature, *, is_alone: bool) -> list[str]:
    name, levels = quote(feature.spec.name), feature.spec.levels
    warnings = list(feature.warnings)
    values = feature.values
    if feature.spec.type == "number" and not is_alone and len(values) >= _FEWEST_ROWS_TO_JUDGE and _counts_rows(values):
        warnings.append(f"Column {name} counts up with the rows. If it is only a row number, list it in ignore.")
    if "NA" in levels:
        warnings.append(f"'NA' in column {name} is read as a value. If it marks a gap, list it in missing_values.")
    if alike := _look_alikes(levels):
        warnings.append(
            f"Column {name} has values that look alike but are kept apart: {quote_some(alike)}. "
            "If they mean the same, spell them the same."
        )
    return warnings


def _look_alikes(levels: Sequence[Label]) -> list[str]:
    """Words that differ only in case, width, spacing or a full stop."""
    spellings = defaultdict(list)
    for level in levels[:_MOST_LEVELS_COMPARED]:
        if isinstance(level, str):
            spellings[" ".join(unicodedata.normalize("NFKC", level).casefold().split()).rstrip(".")].append(level)
    return [level for word, alike in spellings.items() if len(alike) > 1 and len(word) > 1 for level in alike]

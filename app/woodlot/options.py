"""Checking a caller's options, with messages that name the one at fault."""

import difflib
import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from woodlot.errors import InvalidInputError

_LONGEST_QUOTE = 80
_MOST_FAULTS = 5
_MOST_NAMES_COMPARED = 10_000
_SCIKIT_LEARN_HINTS = {
    "n_jobs": "Every core is used; the WOODLOT_THREADS setting changes that.",
    "oob_score": "The out-of-bag score is always computed: see the model's `oob`.",
    "warm_start": "`grow()` adds trees to a finished model.",
    "verbose": "A model that is training shows its `progress`.",
    "sample_weight": "Put the weights in a column, and name it in `weight_column`.",
}


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)


def check_options[Parsed: BaseModel](model: type[Parsed], given: Mapping[str, Any]) -> Parsed:
    check_names(given, model.model_fields)
    try:
        return model.model_validate(given)
    except ValidationError as error:
        raise invalid_options(error.errors()) from None


def check_names(names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise InvalidInputError("unknown_option", f"Unknown option {quote(name)}. {_advice(name, known)}")


def invalid_options(faults: Sequence[Mapping[str, Any]]) -> InvalidInputError:
    """One message for pydantic's faults. A union has a fault for each of its members, and these are merged."""
    by_option: dict[str, list[Mapping[str, Any]]] = {}
    for fault in faults:
        by_option.setdefault(str(fault["loc"][0]) if fault["loc"] else "", []).append(fault)
    sentences = [_sentence(name, own) for name, own in list(by_option.items())[:_MOST_FAULTS]]
    all_missing = all(fault["type"] == "missing" for fault in faults)
    return InvalidInputError("missing_option" if all_missing else "invalid_option", " ".join(sentences))


def nearest_name(name: str, known: Iterable[str], cutoff: float = 0.7) -> str | None:
    """The known name that `name` is probably a slip for. `cutoff` is the least similarity, from 0 to 1."""
    by_folded = {each.casefold()[:_LONGEST_QUOTE]: each for each in itertools.islice(known, _MOST_NAMES_COMPARED)}
    nearest = difflib.get_close_matches(name.casefold()[:_LONGEST_QUOTE], by_folded, n=1, cutoff=cutoff)
    return by_folded[nearest[0]] if nearest else None


def quote(value: Any) -> str:
    """A user's value, short enough for a message."""
    text = repr(value)
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."


def _sentence(name: str, faults: list[Mapping[str, Any]]) -> str:
    first = faults[0]
    if first["type"] == "missing":
        return f"`{name}` is required."
    reasons = dict.fromkeys(fault["msg"].removeprefix("Value error, ").rstrip(".") for fault in faults[:_MOST_FAULTS])
    reason = ", or ".join(reasons).replace("or Input should be ", "or ").replace("Input should", "it should")
    return f"`{name}` has the value {quote(first['input'])}: {reason}." if name else f"{reason}."


def _advice(name: str, known: Collection[str]) -> str:
    if name in _SCIKIT_LEARN_HINTS:
        return _SCIKIT_LEARN_HINTS[name]
    if nearest := nearest_name(name, known, cutoff=0.6):
        return f"Did you mean `{nearest}`?"
    return f"The options are: {', '.join(sorted(known))}." if known else "This takes no options."

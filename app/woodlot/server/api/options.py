"""A route's options, gathered from the query string, form fields and a JSON body, and checked in one place."""

import difflib
import functools
import types
import typing
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import orjson
from pydantic import BaseModel, ConfigDict, ValidationError

from woodlot.errors import InvalidInputError

OptionsT = TypeVar("OptionsT", bound=BaseModel)
Given = tuple[str, Any]  # an option's name, and its value as text or as parsed JSON

_LONGEST_QUOTE = 80
_MOST_FAULTS = 5
_DEEPEST_NESTING = 8
_LIST_TYPES = (list, tuple, set, frozenset, Sequence)
_OBJECT_TYPES = (dict, Mapping)
_SCIKIT_LEARN_HINTS = {
    "n_jobs": "Every core is used; the server's WOODLOT_THREADS setting changes that.",
    "oob_score": "The out-of-bag score is always computed: see the model's `oob`, or GET /models/{id}/oob.",
    "warm_start": "POST /models/{id}/grow adds trees to a finished model.",
    "verbose": "GET /models/{id} shows a training's `progress`.",
    "sample_weight": "Put the weights in a column, and name it in `weight_column`.",
}


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)


def parse_options(model: type[OptionsT], given: Sequence[Given]) -> OptionsT:
    check_names((name for name, _ in given), model.model_fields)
    values: dict[str, Any] = {}
    for name, raw in given:
        if raw == "":  # a form's field that was left blank
            continue
        value = _from_text(name, raw, _field_types(model, name)) if isinstance(raw, str) else raw
        _check_depth(name, value)
        if name in values and repr(values[name]) != repr(value):  # not ==, to which a count of 1 equals a share of 1.0
            raise conflicting_option(name, values[name], value)
        values[name] = value
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise invalid_options(error.errors()) from None


def check_names(names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise InvalidInputError("unknown_option", f"Unknown option {quote(name)}. {_advice(name, known)}")


def conflicting_option(name: str, first: Any, second: Any) -> InvalidInputError:
    return InvalidInputError(
        "conflicting_option",
        f"`{name}` is given twice, as {quote(first)} and as {quote(second)}. Give it once; write a list as a,b.",
    )


def invalid_options(faults: Sequence[Mapping[str, Any]]) -> InvalidInputError:
    """One message for pydantic's faults. A union has a fault for each of its members, and these are merged."""
    by_option: dict[str, list[Mapping[str, Any]]] = {}
    for fault in faults:
        by_option.setdefault(str(fault["loc"][0]) if fault["loc"] else "", []).append(fault)
    sentences = [_sentence(name, own) for name, own in list(by_option.items())[:_MOST_FAULTS]]
    all_missing = all(fault["type"] == "missing" for fault in faults)
    return InvalidInputError("missing_option" if all_missing else "invalid_option", " ".join(sentences))


def parse_json(text: str, subject: str) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise InvalidInputError("invalid_json", f"{subject} is not valid JSON: {error}.") from None


def quote(value: Any) -> str:
    """A user's value, short enough for a message."""
    text = repr(value)
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."


def _check_depth(name: str, value: Any) -> None:
    """Checking, quoting and storing a value all recurse."""
    level = [value]
    for _ in range(_DEEPEST_NESTING):
        nested = [item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list)]
        if not (level := [item for items in nested for item in items]):
            return
    raise InvalidInputError("invalid_option", f"`{name}` is nested too deeply.")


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
    if nearest := difflib.get_close_matches(name[:_LONGEST_QUOTE].lower(), known, n=1):
        return f"Did you mean `{nearest[0]}`?"
    return f"This route takes: {', '.join(sorted(known))}." if known else "This route takes no options."


def _from_text(name: str, text: str, accepted: Mapping[Any, Any]) -> Any:
    """The value that text stands for. Numbers are read as JSON, which keeps a count of 1 apart from a share of 1.0."""
    if text in typing.get_args(accepted.get(typing.Literal)):
        return text
    list_type = next((accepted[kind] for kind in _LIST_TYPES if kind in accepted), None)
    takes_object = any(kind in accepted for kind in _OBJECT_TYPES)
    opening = text.lstrip()[:1]
    if (opening == "[" and list_type) or (opening == "{" and takes_object):
        return parse_json(text, f"`{name}`")
    if list_type:
        item_types = dict(_members(next(iter(typing.get_args(list_type)), str)))
        items = [_from_text(name, item.strip(), item_types) for item in text.split(",")]
        return None if items == [None] else items
    if str in accepted:
        return text
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return text


@functools.cache
def _field_types(model: type[BaseModel], name: str) -> dict[Any, Any]:
    return dict(_members(model.model_fields[name].annotation))


def _members(annotation: Any) -> Iterator[tuple[Any, Any]]:
    """Each member of a union, bare and in full: (list, list[int])."""
    origin = typing.get_origin(annotation)
    if origin is typing.Annotated:
        yield from _members(typing.get_args(annotation)[0])
    elif origin in (typing.Union, types.UnionType):
        for member in typing.get_args(annotation):
            yield from _members(member)
    else:
        yield origin or annotation, annotation

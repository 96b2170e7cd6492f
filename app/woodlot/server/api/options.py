"""A route's options, gathered from the query string, form fields and a JSON body."""

import functools
import types
import typing
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import orjson
from pydantic import BaseModel

from woodlot.errors import InvalidInputError
from woodlot.options import check_names, check_options, quote

Given = tuple[str, Any]  # an option's name, and its value as text or as parsed JSON

_DEEPEST_NESTING = 8
_LIST_TYPES = (list, tuple, set, frozenset, Sequence)
_OBJECT_TYPES = (dict, Mapping)


def parse_options[Parsed: BaseModel](model: type[Parsed], given: Sequence[Given]) -> Parsed:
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
    return check_options(model, values)


def conflicting_option(name: str, first: Any, second: Any) -> InvalidInputError:
    return InvalidInputError(
        "conflicting_option",
        f"`{name}` is given twice, as {quote(first)} and as {quote(second)}. Give it once; write a list as a,b.",
    )


def parse_json(text: str, subject: str) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise InvalidInputError("invalid_json", f"{subject} is not valid JSON: {error}.") from None


def _check_depth(name: str, value: Any) -> None:
    """Checking, quoting and storing a value all recurse."""
    level = [value]
    for _ in range(_DEEPEST_NESTING):
        nested = [item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list)]
        if not (level := [item for items in nested for item in items]):
            return
    raise InvalidInputError("invalid_option", f"`{name}` is nested too deeply.")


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

from typing import Literal

import pytest

from woodlot.errors import InvalidInputError
from woodlot.options import Options
from woodlot.server.api.formats import negotiate
from woodlot.server.api.options import parse_options


class Example(Options):
    name: str | None = None
    amount: Literal["all"] | int | float | None = None
    flag: bool = True
    names: list[str] | None = None
    levels: list[float] | None = None
    weights: Literal["balanced"] | dict[str, float] | list[float] | None = None


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("name", "007", "007"),
        ("name", "null", "null"),
        ("name", "[a], b", "[a], b"),
        ("name", "", None),
        ("amount", "1", 1),
        ("amount", "1.0", 1.0),
        ("amount", "all", "all"),
        ("amount", "null", None),
        ("flag", "false", False),
        ("flag", "False", False),
        ("names", "a, 1", ["a", "1"]),
        ("names", '["a,b", "c"]', ["a,b", "c"]),
        ("levels", "0.05,.95", [0.05, 0.95]),
        ("levels", "[0.5]", [0.5]),
        ("weights", "balanced", "balanced"),
        ("weights", "1,10", [1.0, 10.0]),
        ("weights", "null", None),
        ("weights", '{"a": 2}', {"a": 2.0}),
    ],
)
def test_text_is_read_by_the_options_type(name, text, value):
    parsed = getattr(parse_options(Example, [(name, text)]), name)
    assert (parsed, type(parsed)) == (value, type(value))


def test_one_value_may_be_given_twice_in_two_spellings():
    assert parse_options(Example, [("names", "a,b"), ("names", ["a", "b"])]).names == ["a", "b"]


@pytest.mark.parametrize(
    ("given", "code", "words"),
    [
        ([("nmaes", "a")], "unknown_option", "Did you mean `names`?"),
        ([("zzz", "a")], "unknown_option", "amount, flag, levels"),
        ([("flag", "true"), ("flag", False)], "conflicting_option", "`flag` is given twice"),
        ([("amount", "1"), ("amount", 1.0)], "conflicting_option", "as 1 and as 1.0"),
        ([("levels", "0.5,nan")], "invalid_option", "`levels` has the value 'nan'"),
        ([("weights", "{'a': 2}")], "invalid_json", "`weights`"),
        ([("names", "[" * 1020 + "]" * 1020)], "invalid_option", "too deeply"),
        ([("flag", "x" * 10_000)], "invalid_option", "xxx..."),
    ],
)
def test_a_refusal_names_its_cause(given, code, words):
    with pytest.raises(InvalidInputError) as refusal:
        parse_options(Example, given)
    assert refusal.value.code == code
    assert words in refusal.value.detail


@pytest.mark.parametrize(
    ("accept", "expected"),
    [
        ("", "json"),
        ("text/html", "json"),
        ("Text/CSV; charset=utf-8", "csv"),
        ("*/*, text/csv", "csv"),
        ("application/json, text/csv", "json"),
        ("application/json;q=0.5, application/vnd.apache.parquet", "parquet"),
        ("text/csv;q=0", "json"),
        ("text/csv;q=high", "json"),
    ],
)
def test_accept_header(accept, expected):
    assert negotiate(accept) == expected

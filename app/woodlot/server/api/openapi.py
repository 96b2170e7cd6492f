"""What FastAPI can't see for itself: the routes' options and bodies, the error replies and the key."""

import functools
from typing import Any

from fastapi import FastAPI
from fastapi.routing import APIRoute, iter_route_contexts
from pydantic import BaseModel

from woodlot.server.api.body import FILE_FIELD
from woodlot.server.api.examples import PARAMETERS, example_body
from woodlot.server.api.intake import InputKind, input_of
from woodlot.server.api.problems import PROBLEM_JSON, InferenceError, Problem, speaks_inference_protocol

Schema = dict[str, Any]

_SCHEMAS = "#/components/schemas/"
_FILE = {"type": "string", "format": "binary"}
_TABLE_FORMATS = "CSV, TSV, Parquet, Arrow, xlsx, JSON or JSON Lines. Text may be gzipped."
_PROBLEM, _INFERENCE_ERROR = (
    {"description": "What went wrong.", "content": {media_type: {"schema": {"$ref": _SCHEMAS + error.__name__}}}}
    for media_type, error in ((PROBLEM_JSON, Problem), ("application/json", InferenceError))
)
_CELL = {"anyOf": [{"type": kind} for kind in ("number", "string", "boolean", "null")]}
_JSON_TABLE = {
    "rows": {
        "type": "array",
        "items": {"anyOf": [{"$ref": f"{_SCHEMAS}Row"}, {"type": "array", "items": _CELL}]},
        "description": "An object for each row or, with `columns`, a list of cells.",
    },
    "columns": {"type": "array", "items": {"type": "string"}, "description": "The names, if rows are lists."},
}


def complete_openapi(app: FastAPI) -> None:
    """The document is built when it is first asked for, which keeps it out of start-up."""
    app.openapi = functools.cache(lambda: _complete(FastAPI.openapi(app), app))  # type: ignore[method-assign]


def _complete(document: Schema, app: FastAPI) -> Schema:
    schemas = document["components"]["schemas"]
    del schemas["HTTPValidationError"], schemas["ValidationError"]
    schemas |= {error.__name__: error.model_json_schema() for error in (Problem, InferenceError)}
    schemas["Row"] = {"type": "object", "additionalProperties": _CELL, "title": "Row"}
    for context in iter_route_contexts(app.routes):
        route, path = context.original_route, context.path_format or ""
        if isinstance(route, APIRoute) and context.include_in_schema:
            for method in context.methods or ():
                operation = document["paths"][path][method.lower()]
                operation["responses"].pop("422", None)
                operation["responses"]["default"] = _INFERENCE_ERROR if speaks_inference_protocol(path) else _PROBLEM
                if taken := input_of(route):
                    _describe_input(operation, *taken, schemas)
                _add_examples(operation, path, takes_table=bool(taken and taken[0] == "table"))
    document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    return document | {"security": [{"key": []}, {}]}  # a server may run without a key


def _describe_input(operation: Schema, kind: InputKind, model: type[BaseModel], schemas: Schema) -> None:
    def named(name: str, schema: Schema) -> Schema:
        schemas[name] = schema | {"title": name}
        return {"schema": {"$ref": _SCHEMAS + name}}

    def body(suffix: str, properties: Schema, *required: str) -> Schema:
        form = {"type": "object", "properties": properties, "additionalProperties": False}
        return named(
            model.__name__.removesuffix("Options") + suffix, form | ({"required": required} if required else {})
        )

    schema = _schema(model, schemas)
    options = schema.get("properties", {})
    if kind == "document":
        operation["requestBody"] = {"required": True, "content": {"application/json": named(model.__name__, schema)}}
        return
    required = schema.get("required", []) if kind == "query" else []  # else it may be in either place
    operation.setdefault("parameters", []).extend(
        _query_parameter(name, option, name in required) for name, option in options.items()
    )
    if kind == "body":
        operation["requestBody"] = {"content": {"application/json": body("Json", options)}}
    elif kind != "query":
        names = sorted(options, key=lambda name: name not in ("target", *schema.get("required", ())))
        fields = {name: _as_text(options[name], ("object", "array")) | {"examples": [""]} for name in names}  # blank
        file = _FILE | {"description": _TABLE_FORMATS} if kind == "table" else _FILE
        content = {
            "multipart/form-data": body("Form", {FILE_FIELD: file} | fields, FILE_FIELD),
            "application/octet-stream": {"schema": file},
        }
        if kind == "table":
            content["application/json"] = body("Json", _JSON_TABLE | options, "rows")
        operation["requestBody"] = {"required": True, "content": content}


def _add_examples(operation: Schema, path: str, takes_table: bool) -> None:
    """Without one, Swagger UI makes up a value for every field, and sends it."""
    for parameter in operation.get("parameters", ()):
        if parameter["required"] and parameter["name"] in PARAMETERS:
            parameter["example"] = PARAMETERS[parameter["name"]]
    if body := operation.get("requestBody", {}).get("content", {}).get("application/json"):
        body["example"] = example_body(path, takes_table)


def _schema(model: type[BaseModel], schemas: Schema) -> Schema:
    schema = model.model_json_schema(ref_template=_SCHEMAS + "{model}")
    schemas.update(schema.pop("$defs", {}))
    # A generated client sends every default it knows of, and would send it twice: in the query and in the body.
    for option in schema.get("properties", {}).values():
        option.pop("title", None)
        if (default := option.pop("default", None)) not in (None, []):
            option["description"] = f"{option.get('description', '')} Default: `{default}`.".lstrip()
    return schema


def _query_parameter(name: str, option: Schema, required: bool) -> Schema:
    schema = _as_text(option, ("object",))
    parameter = {"name": name, "in": "query", "required": required, "description": schema.pop("description", "")}
    return parameter | {"schema": schema} | ({"explode": False} if schema.get("type") == "array" else {})


def _as_text(option: Schema, written_as_json: tuple[str, ...]) -> Schema:
    """An option as it is sent outside JSON: there is no null, and some types are JSON text."""
    rest = {key: value for key, value in option.items() if key != "anyOf"}
    members = [member for member in option.get("anyOf", [rest]) if member.get("type") != "null"]
    if any(member.get("type") in written_as_json for member in members):
        return {"type": "string", "description": f"{option.get('description', '')} As JSON text.".lstrip()}
    return rest | (members[0] if len(members) == 1 else {"anyOf": members})

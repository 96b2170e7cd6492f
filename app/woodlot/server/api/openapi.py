"""What FastAPI can't see for itself: the intakes' options and bodies, the error replies and the key."""

from collections.abc import Iterator
from typing import Any

from fastapi import FastAPI
from fastapi.routing import APIRoute, iter_route_contexts
from pydantic import BaseModel

from woodlot.server.api.body import FILE_FIELD
from woodlot.server.api.intake import DocumentIntake, Intake, QueryIntake, TableIntake, intakes
from woodlot.server.api.problems import PROBLEM_JSON, InferenceError, Problem, speaks_inference_protocol

Schema = dict[str, Any]

_SCHEMAS = "#/components/schemas/"
_FILE = {
    "type": "string",
    "format": "binary",
    "description": "CSV, TSV, Parquet, Arrow, xlsx, JSON or JSON Lines. Text may be gzipped.",
}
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
    generate = app.openapi

    def openapi() -> Schema:
        document = generate()  # FastAPI keeps it, so the changes below last
        if "security" not in document:
            _complete(document, app)
        return document

    app.openapi = openapi  # type: ignore[method-assign]


def _complete(document: Schema, app: FastAPI) -> None:
    schemas = document["components"]["schemas"]
    for name in ("HTTPValidationError", "ValidationError"):
        schemas.pop(name, None)
    schemas["Row"] = {"type": "object", "additionalProperties": _CELL, "title": "Row"}
    for path, route, operation in _operations(document, app):
        _describe_errors(operation, path, schemas)
        for intake in intakes(route.dependant):
            _describe_intake(operation, intake, schemas)
    document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    document["security"] = [{"key": []}, {}]  # a server may run without a key


def _operations(document: Schema, app: FastAPI) -> Iterator[tuple[str, APIRoute, Schema]]:
    for context in iter_route_contexts(app.routes):
        if isinstance(context.original_route, APIRoute) and context.include_in_schema:
            for method in context.methods or ():
                path = context.path_format or ""
                yield path, context.original_route, document["paths"][path][method.lower()]


def _describe_errors(operation: Schema, path: str, schemas: Schema) -> None:
    media_type, model = (PROBLEM_JSON, Problem)
    if speaks_inference_protocol(path):
        media_type, model = "application/json", InferenceError  # type: ignore[assignment]
    schemas[model.__name__] = _schema(model, schemas)
    content = {media_type: {"schema": {"$ref": _SCHEMAS + model.__name__}}}
    operation["responses"].pop("422", None)
    operation["responses"]["default"] = {"description": "What went wrong.", "content": content}


def _describe_intake(operation: Schema, intake: Intake[Any], schemas: Schema) -> None:
    schema = _schema(intake.model, schemas)
    if isinstance(intake, DocumentIntake):
        schemas[schema["title"]] = schema
        document = {"application/json": {"schema": {"$ref": _SCHEMAS + schema["title"]}}}
        operation["requestBody"] = {"required": True, "content": document}
        return
    options = schema.get("properties", {})
    required = schema.get("required", []) if isinstance(intake, QueryIntake) else []  # else it may be in either place
    operation.setdefault("parameters", []).extend(
        _query_parameter(name, option, name in required) for name, option in options.items()
    )
    if isinstance(intake, QueryIntake):
        return

    def body(suffix: str, properties: Schema, required: list[str]) -> Schema:
        name = intake.model.__name__.removesuffix("Options") + suffix
        schemas[name] = {"title": name, "type": "object", "properties": properties, "additionalProperties": False}
        schemas[name] |= {"required": required} if required else {}
        return {"schema": {"$ref": _SCHEMAS + name}}

    if isinstance(intake, TableIntake):
        fields = {name: _as_form_field(option) for name, option in options.items()}
        content = {
            "application/json": body("Json", _JSON_TABLE | options, ["rows"]),
            "multipart/form-data": body("Form", {FILE_FIELD: _FILE} | fields, [FILE_FIELD]),
            "application/octet-stream": {"schema": _FILE},
        }
        operation["requestBody"] = {"required": True, "content": content}
    else:
        operation["requestBody"] = {"content": {"application/json": body("Json", options, [])}}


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


def _as_form_field(option: Schema) -> Schema:
    return _as_text(option, ("object", "array"))


def _as_text(option: Schema, written_as_json: tuple[str, ...]) -> Schema:
    """An option as it is sent outside JSON: there is no null, and some types are JSON text."""
    rest = {key: value for key, value in option.items() if key != "anyOf"}
    members = [member for member in option.get("anyOf", [rest]) if member.get("type") != "null"]
    if any(member.get("type") in written_as_json for member in members):
        return {"type": "string", "description": f"{option.get('description', '')} As JSON text.".lstrip()}
    return rest | (members[0] if len(members) == 1 else {"anyOf": members})

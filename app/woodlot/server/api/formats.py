"""Replies that can also be had as a CSV or Parquet file."""

import json
import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from fastapi import Depends, Request, Response

from woodlot.results import PACKED, Result
from woodlot.results.packing import pack
from woodlot.server.api.replies import json_reply
from woodlot.tables.formats.writing import write_csv, write_parquet

Format = Literal["json", "csv", "parquet", "packed"]

CSV = "text/csv"
PARQUET = "application/vnd.apache.parquet"
TABLE_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {
        "description": "JSON, or the file that the Accept header asks for.",
        "content": {CSV: {"schema": {"type": "string"}}, PARQUET: {"schema": {"type": "string", "format": "binary"}}},
    }
}

_FORMATS: dict[str, Format] = {
    "application/json": "json",
    CSV: "csv",
    PARQUET: "parquet",
    "application/x-parquet": "parquet",
    PACKED: "packed",  # for the Python client
    "*/*": "json",
}
_WARNINGS_HEADER_BYTES = 3000  # proxies refuse replies whose headers pass 4 KiB


def negotiate(accept: str) -> Format:
    """The format with the highest quality; among equals, the first that is named outright. JSON failing all."""
    offers: list[tuple[float, bool, Format]] = [(0.0, True, "json")]
    for offer in accept.lower().replace(" ", "").split(","):
        media_type, quality = offer.partition(";")[0], re.search(r";q=(\d*\.?\d+|)", offer)
        if media_type in _FORMATS:
            offers.append((float(quality[1] or 0) if quality else 1.0, media_type != "*/*", _FORMATS[media_type]))
    return max(offers, key=lambda offer: offer[:2])[2]


async def _reply_format(request: Request) -> Format:
    return negotiate(request.headers.get("accept", ""))


ReplyFormat = Annotated[Format, Depends(_reply_format)]


def result_reply(result: Result, reply_format: Format) -> Response:
    """A file has no place for the model's id or for warnings, so they go in headers."""
    if reply_format == "json":
        return json_reply(result.fields)
    if reply_format == "packed":
        return Response(pack(result), media_type=PACKED)
    headers = {"Vary": "Accept"}
    if "model_id" in result.fields:
        headers["Woodlot-Model-ID"] = result.fields["model_id"]
    if result.fields.get("warnings"):
        headers["Woodlot-Warnings"] = _warnings_header(result.fields["warnings"])
    if reply_format == "csv":
        return Response(write_csv(result.to_arrow()), headers=headers, media_type=CSV)
    return Response(write_parquet(result.to_arrow()), headers=headers, media_type=PARQUET)


def _warnings_header(warnings: Sequence[str]) -> str:
    """A JSON list in ASCII, of as many as fit."""
    shown: list[str] = []
    for warning in warnings:
        if len(json.dumps([*shown, warning])) > _WARNINGS_HEADER_BYTES:
            shown.append(f"{len(warnings) - len(shown)} more: ask for JSON to see them.")
            break
        shown.append(warning)
    return json.dumps(shown)

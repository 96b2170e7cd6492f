"""Aliases in the database, with every change that each has seen."""

import json
import logging
import time
from collections.abc import Collection, Mapping
from typing import Any

from woodlot.errors import InvalidInputError, NotFoundError, PreconditionFailedError
from woodlot.server.store.catalog import RAISE_REVISION, check_ready, find
from woodlot.server.store.database import Database
from woodlot.server.store.records import ALIAS_PATTERN, ID_PATTERN, Alias, AliasChange, AliasWithHistory
from woodlot.server.store.schema import alias_history, aliases

logger = logging.getLogger(__name__)

_CHANGES_SHOWN = 100


def check_alias(alias: str) -> None:
    if not ALIAS_PATTERN.fullmatch(alias) or ID_PATTERN.fullmatch(alias):
        raise InvalidInputError(
            "invalid_alias",
            "An alias is up to 128 letters, digits, dots, dashes and underscores. "
            "It starts with a letter or a digit, and must not look like a model's id.",
        )


class Aliases:
    """A change is made only if the alias is at one of the `expected` versions. "*" is any, and None asks nothing."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[Alias]:
        with self._database.reading() as connection:
            found = [Alias(**_fields(row._asdict())) for row in connection.execute(aliases.select())]
        return sorted(found, key=lambda alias: alias.alias)

    def get(self, alias: str) -> AliasWithHistory:
        newest_first = alias_history.select().order_by(alias_history.c.version.desc()).limit(_CHANGES_SHOWN)
        with self._database.reading() as connection:
            rows = connection.execute(newest_first.where(alias_history.c.alias == _checked(alias)))
            changes = [_fields(row._asdict()) for row in rows]
        if not changes or changes[0]["model_id"] is None:
            raise _not_found(alias)
        return AliasWithHistory(**changes[0], history=[AliasChange(**change) for change in changes])

    def set(
        self, alias: str, model_id: str, decision: Mapping[str, Any], caller: str, expected: Collection[str] | None
    ) -> Alias:
        return Alias(**_fields(self._change(alias, model_id, decision, caller, expected)))

    def delete(self, alias: str, caller: str, expected: Collection[str] | None) -> None:
        self._change(_checked(alias), None, {}, caller, expected)

    def _change(
        self,
        alias: str,
        model_id: str | None,
        decision: Mapping[str, Any],
        caller: str,
        expected: Collection[str] | None,
    ) -> dict[str, Any]:
        with self._database.writing() as connection:
            version = connection.execute(RAISE_REVISION).scalar_one()
            removal = aliases.delete().where(aliases.c.alias == alias).returning(aliases.c.model_id, aliases.c.version)
            before = connection.execute(removal).first()
            if before is None and model_id is None:
                raise _not_found(alias)
            _check_version(alias, before, expected)
            row = {"alias": alias, "model_id": model_id, "decision": json.dumps(decision)}
            values = row | {"version": version, "updated_at": time.time()}
            if model_id is not None:
                check_ready(find(connection, model_id))
                connection.execute(aliases.insert(), values)
            connection.execute(alias_history.insert(), values | {"updated_by": caller})
        moved = {"alias": alias, "caller": caller, "from": before and before.model_id, "to": model_id}
        logger.info("An alias changed", extra=moved | {"threshold": decision.get("threshold")})
        return values


def _check_version(alias: str, current: Any, expected: Collection[str] | None) -> None:
    if expected is not None and (current is None or {"*", str(current.version)}.isdisjoint(expected)):
        state = "does not exist" if current is None else f"now names model {current.model_id}"
        raise PreconditionFailedError(
            "precondition_failed",
            f"If-Match does not hold the ETag of alias {alias}, which {state}. GET /aliases/{alias} gives the latest.",
        )


def _fields(row: dict[str, Any]) -> dict[str, Any]:
    return {**row, **json.loads(row["decision"])}


def _checked(alias: str) -> str:
    if not ALIAS_PATTERN.fullmatch(alias):
        raise _not_found(alias)
    return alias


def _not_found(alias: str) -> NotFoundError:
    return NotFoundError("alias_not_found", f"There is no alias {alias[:128]!r}. GET /aliases lists them.")

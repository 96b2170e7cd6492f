"""A server's models and aliases."""

from collections.abc import Iterator
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import httpx

from woodlot.client.connection import Connection
from woodlot.client.remote_model import RemoteModel, default_name, model_id
from woodlot.errors import DeniedError
from woodlot.results import Record, from_json

if TYPE_CHECKING:
    from woodlot.tables.formats.reading import Source

_PAGE_SIZE = 1000


class Client:
    """Calls the server at `url`. Threads may share one.

    A busy server (429 or 503) is asked again for up to `patience` seconds. `timeout` bounds each wait for an answer.
    """

    def __init__(self, url: str, key: str | None = None, *, patience: float = 60, timeout: float | None = None) -> None:
        self.connection = Connection(url, key, patience, timeout)

    def __repr__(self) -> str:
        return f"<Client of {self.connection.url}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.connection.close()

    def train(self, table: "Source", **options: Any) -> RemoteModel:
        """Train on a table, and wait for the model."""
        return self.submit(table, **options).wait()

    def submit(self, table: "Source", **options: Any) -> RemoteModel:
        """Start training. The model's `wait` sees it through, and its `delete` cancels it."""
        options["name"] = options.get("name") or default_name(table)
        return RemoteModel.start(self.connection, ("models",), options, table)

    def import_model(self, bundle: str | PathLike[str] | bytes, **options: Any) -> RemoteModel:
        """Add a model from a bundle's path or bytes."""
        return RemoteModel.start(self.connection, ("models", "import"), options, bundle).wait()

    def model(self, id_or_alias: str) -> RemoteModel:
        model = RemoteModel(self.connection, id_or_alias)
        try:
            return model.refresh()
        except DeniedError as error:
            if error.code != "role_too_low":  # a key that may only predict can't read a model's fields
                raise
            return model

    def models(self, **filters: Any) -> list[RemoteModel]:
        """All of them, newest first, or those with a `status` or a `name`."""
        return [RemoteModel(self.connection, info.id, info) for info in self._all("models", filters)]

    def delete(self, model: RemoteModel | str) -> None:
        """Remove a model, or cancel its training."""
        self.request("DELETE", "models", model_id(model))

    def aliases(self) -> list[Record]:
        return list(self._all("aliases", {}))

    def alias(self, alias: str) -> Record:
        """Where an alias points, its `history`, and its `etag`."""
        return _with_etag(self.request("GET", "aliases", alias))

    def set_alias(self, alias: str, model: RemoteModel | str, *, if_match: str | None = None, **options: Any) -> Record:
        """Point an alias at a model. Given an `etag` as `if_match`, it refuses if the alias has moved since."""
        options["model_id"] = model_id(model)
        return _with_etag(self.request("PUT", "aliases", alias, options=options, headers=_if_match(if_match)))

    def delete_alias(self, alias: str, *, if_match: str | None = None) -> None:
        """Its model stays."""
        self.request("DELETE", "aliases", alias, headers=_if_match(if_match))

    def columns(self, table: "Source", **options: Any) -> Record:
        """A table's columns, as the server reads them."""
        return self._fetch("POST", "columns", options=options, table=table)

    def health(self) -> Record:
        return self._fetch("GET", "health")

    def ready(self) -> Record:
        """It waits for a server that is starting up."""
        return self._fetch("GET", "ready")

    def metrics(self) -> str:
        """In Prometheus's text format."""
        return self.request("GET", "metrics").text

    def request(self, method: str, *segments: str, **arguments: Any) -> httpx.Response:
        """Any route, with the arguments of `Connection.request`."""
        return self.connection.request(method, *segments, **arguments)

    def _fetch(self, method: str, route: str, **arguments: Any) -> Record:
        return Record(from_json(self.request(method, route, **arguments).content))

    def _all(self, route: str, filters: dict[str, Any]) -> Iterator[Record]:
        offset = 0
        while offset is not None:
            page = self._fetch("GET", route, options=filters | {"offset": offset, "limit": _PAGE_SIZE})
            yield from page["items"]
            offset = page.next_offset


def _if_match(etag: str | None) -> dict[str, str]:
    return {} if etag is None else {"If-Match": etag}


def _with_etag(reply: httpx.Response) -> Record:
    return Record(from_json(reply.content), etag=reply.headers.get("etag"))

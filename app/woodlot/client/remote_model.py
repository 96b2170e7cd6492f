"""A model on a server. `woodlot.Model` documents the methods, which are the same."""

import html
import secrets
import time
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import httpx
import orjson

from woodlot.client.connection import JSON, NO_TABLE, Connection
from woodlot.errors import BusyError, JobFailedError, UnavailableError
from woodlot.progress import ProgressBar
from woodlot.results import PACKED, Record, Result, from_json
from woodlot.results.packing import unpack

if TYPE_CHECKING:
    from woodlot.tables.formats.reading import Source

_FIRST_WAIT_SECONDS = 0.5  # on the server. Until it answers there is no progress to show, and no id to cancel by
_SHORTEST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.03, 1.0
_RESTART_SECONDS = 60  # a job outlives a restart of the server, so its watcher should too
_LONGEST_NAME = 500


class RemoteModel:
    """Calls go by `reference`, so those of an alias follow it. The fields of `info` are attributes."""

    def __init__(self, connection: Connection, reference: str, info: Record | None = None) -> None:
        self.reference = reference
        self._connection = connection
        self._info = info

    @classmethod
    def start(
        cls, connection: Connection, route: tuple[str, ...], options: Mapping[str, Any], table: Any = NO_TABLE
    ) -> Self:
        """Post a job, and don't wait for it."""
        headers = {"Idempotency-Key": secrets.token_hex(16)}
        options = {"wait": _FIRST_WAIT_SECONDS, **options}
        with ProgressBar() as bar:
            reply = connection.request("POST", *route, options=options, table=table, headers=headers, bar=bar)
        info = from_json(reply.content)
        return cls(connection, info.id, info)

    @property
    def info(self) -> Record:
        """The reply of `GET /models/{id}`, as it was when last fetched."""
        return self._info or self.refresh().info

    def refresh(self) -> Self:
        self._info = from_json(self.request("GET").content)
        return self

    def wait(self) -> Self:
        """Until the model is ready."""
        try:
            self._poll()
        except (KeyboardInterrupt, UnavailableError, BusyError) as error:
            error.add_note(f"The job goes on, as model {self.id}.")
            raise
        if self.info.status == "failed":
            raise JobFailedError(self.info.error_code, f"Training failed: {self.info.error}")
        return self

    def _poll(self) -> None:
        started = answered = time.monotonic()
        with ProgressBar() as bar:
            while self.info.status in ("queued", "training"):
                bar.show(self.info.status.capitalize(), self.info.progress)
                time.sleep(min(_SHORTEST_POLL_SECONDS + (time.monotonic() - started) / 30, _LONGEST_POLL_SECONDS))
                try:
                    self.refresh()
                    answered = time.monotonic()
                except UnavailableError, BusyError:
                    if time.monotonic() - answered > max(_RESTART_SECONDS, self._connection.patience):
                        raise

    def delete(self) -> None:
        """Remove the model, or cancel its training."""
        self.request("DELETE")

    def request(self, method: str, *segments: str, **arguments: Any) -> httpx.Response:
        """Any route under `/models/{id}`, with the arguments of `Connection.request`."""
        return self._connection.request(method, "models", self.reference, *segments, **arguments)

    def __repr__(self) -> str:
        facts = f": {self.status}, {self.task} of {self.target!r} from {self.n_rows:,} rows" if self._info else ""
        return f"<RemoteModel {self.reference} at {self._connection.url}{facts}>"

    def _repr_html_(self) -> str | None:
        if not self._info or self._info.status != "ready":
            return None
        # A frame keeps the report's style and the notebook's apart.
        style = "width: 100%; height: 40rem; border: 0"
        return f'<iframe sandbox srcdoc="{html.escape(self.report())}" style="{style}"></iframe>'

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.info, name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *(self._info or ())]

    def save(self, path: str | PathLike[str], include_table: bool = False) -> None:
        Path(path).write_bytes(self.export(format="woodlot", include_table=include_table))

    def export(self, **options: Any) -> bytes:
        return self.request("GET", "export", options=options).content

    def report(self) -> str:
        return self.request("GET", "report").text

    def select_features(self, name: str | None = None, **options: Any) -> Self:
        return self._derive("select-features", {"name": name, **options})

    def tune(self, name: str | None = None, **options: Any) -> Self:
        return self._derive("tune", {"name": name, **options})

    def grow(self, name: str | None = None, **options: Any) -> Self:
        return self._derive("grow", {"name": name, **options})

    def retrain(self, table: "Source", **options: Any) -> Self:
        return self._derive("retrain", options, table)

    def compare(self, table: "Source", against: "RemoteModel | str", **options: Any) -> Result:
        return self._call("compare", {"against": model_id(against), **options}, table)

    def drift(self, table: "Source", **options: Any) -> Result:
        return self._call("drift", options, table)

    def predict(self, table: "Source", **options: Any) -> Result:
        return self._call("predict", options, table)

    def oob(self, **options: Any) -> Result:
        return self._call("oob", options)

    def oob_predictions(self, **options: Any) -> Result:
        return self._call("oob/predictions", options)

    def oob_thresholds(self, **options: Any) -> Result:
        return self._call("oob/thresholds", options)

    def evaluate(self, table: "Source", **options: Any) -> Result:
        return self._call("evaluate", options, table)

    def importance(self, **options: Any) -> Result:
        return self._call("importance", options)

    def partial_dependence(self, **options: Any) -> Result:
        return self._call("partial-dependence", options)

    def explain(self, table: "Source", **options: Any) -> Result:
        return self._call("explain", options, table)

    def proximity(self, **options: Any) -> Result:
        return self._call("proximity", options)

    def embedding(self, **options: Any) -> Result:
        return self._call("proximity/embedding", options)

    def clusters(self, **options: Any) -> Result:
        return self._call("proximity/clusters", options)

    def prototypes(self, **options: Any) -> Result:
        return self._call("proximity/prototypes", options)

    def impute(self, table: "Source", **options: Any) -> Result:
        return self._call("impute", options, table)

    def imputed(self, **options: Any) -> Result:
        return self._call("imputed", options)

    def neighbors(self, table: "Source | None" = None, **options: Any) -> Result:
        return self._call("proximity/neighbors", options, NO_TABLE if table is None else table)

    def outliers(self, table: "Source | None" = None, **options: Any) -> Result:
        return self._call("proximity/outliers", options, NO_TABLE if table is None else table)

    def tree(self, n: int, **options: Any) -> Result:
        return self._call(f"trees/{n}", options)

    def _derive(self, route: str, options: Mapping[str, Any], table: Any = NO_TABLE) -> Self:
        return self.start(self._connection, ("models", self.reference, route), options, table).wait()

    def _call(self, route: str, options: Mapping[str, Any], table: Any = NO_TABLE) -> Result:
        # The server has a quick way to predict a few rows, with JSON in and out.
        accept = JSON if route == "predict" and isinstance(table, list) else f"{PACKED}, {JSON}"
        method = "GET" if table is NO_TABLE else "POST"
        reply = self.request(method, *route.split("/"), options=options, table=table, headers={"Accept": accept})
        if reply.headers["content-type"] == PACKED:
            return unpack(reply.content)
        levels = options.get("quantiles")
        id_column = self._info.id_column if self._info else None
        return Result(orjson.loads(reply.content), id_column, () if levels is None else levels)


def model_id(model: RemoteModel | str) -> str:
    return model if isinstance(model, str) else str(model.id)


def default_name(table: object) -> str | None:
    """A model is named after its file, which the server can't see in a raw body."""
    if not isinstance(table, str | PathLike):
        return None
    return Path(table).name.encode(errors="backslashreplace").decode()[:_LONGEST_NAME]

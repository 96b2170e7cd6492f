"""What the client commands do. Results go to standard output; progress and warnings go to standard error."""

import json
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import httpx

from woodlot.cli import display, findings
from woodlot.cli.failure import printable
from woodlot.client.client import Client
from woodlot.client.connection import JSON
from woodlot.client.remote_model import RemoteModel, default_name
from woodlot.errors import UnavailableError, WoodlotError
from woodlot.progress import ProgressBar
from woodlot.results import Record, from_json

Options = dict[str, str]

_PATIENCE_SECONDS = 10  # with a busy server; after that, the exit code says to try again
_MEDIA_TYPES = {".json": JSON, ".parquet": "application/vnd.apache.parquet"}
_FINDINGS = {"evaluate": findings.print_evaluation, "drift": findings.print_drift, "compare": findings.print_comparison}
_WALKS_FOR_A_SUMMARY = 3_000_000  # rows times trees; permuting in every tree can take as long as training did
_FEWEST_TREES = 10


class Commands:
    def __init__(self, url: str, key: str | None, as_json: bool) -> None:
        self._client = Client(url, key, patience=_PATIENCE_SECONDS)
        self._as_json = as_json

    def train(self, file: BinaryIO, options: Options, alias: str | None) -> None:
        name = default_name(file.name) if file.seekable() else None
        self.start(("models",), file, {"name": printable(name), **options} if name else options, alias)

    def start(self, route: tuple[str, ...], file: BinaryIO, options: Options, alias: str | None) -> None:
        """A job that makes a model."""
        model = _awaited(RemoteModel.start(self._client.connection, route, options, file))
        if alias:
            try:
                self._point(alias, model, None, {})
            except WoodlotError as error:
                error.add_note(f"The model is trained all the same, and its id is {model.id}.")
                raise
            model.refresh()
        self._summarize(model)
        if not self._as_json:
            display.print_next_steps(alias or model.id)

    def write_rows(self, model: str, route: str, file: BinaryIO, options: Options, output: Path | None) -> None:
        media_type = JSON if self._as_json else _MEDIA_TYPES.get(output.suffix.lower() if output else "", "text/csv")
        if output and output.exists() and os.path.samestat(output.stat(), os.fstat(file.fileno())):
            raise WoodlotError("invalid_argument", "--output would overwrite the table. Name another file.")
        reply = self._post(model, route, file, options, media_type)
        # A CSV or Parquet reply carries its warnings in a header.
        warnings = (
            reply.json()["warnings"] if media_type == JSON else json.loads(reply.headers.get("woodlot-warnings", "[]"))
        )
        _warn(warnings)
        if output:
            self._save(reply.content, output)
        elif self._as_json:
            print(json.dumps(reply.json()))
        elif sys.stdout.isatty():
            print(*map(printable, re.split(r"\r?\n", reply.text.rstrip("\r\n"))), sep="\n")
        else:
            sys.stdout.buffer.write(reply.content)

    def judge(self, model: str, route: str, file: BinaryIO, options: Options) -> None:
        found = from_json(self._post(model, route, file, options, JSON).content)
        _warn(found.warnings)
        self._print(found, lambda: _FINDINGS[route](found))

    def list_models(self, filters: Options) -> None:
        models = [model.info for model in self._client.models(**filters)]
        self._print({"items": models, "total": len(models)}, lambda: display.print_models(models))

    def show(self, model: str) -> None:
        self._summarize(self._client.model(model))

    def delete(self, model: str) -> None:
        self._client.delete(model)
        self._print({"deleted": model}, lambda: print(f"Deleted {printable(model)}"))

    def show_aliases(self, name: str | None) -> None:
        if name is None:
            aliases = self._client.aliases()
            self._print({"items": aliases, "total": len(aliases)}, lambda: display.print_aliases(aliases))
        else:
            alias = self._client.alias(name)
            self._print(alias, lambda: display.print_history(alias))

    def move_alias(self, name: str, model: str, if_match: str | None, options: Options) -> None:
        alias = self._point(name, self._client.model(model), if_match, options)
        self._print(alias, lambda: display.print_aliases([alias]))

    def delete_alias(self, name: str, if_match: str | None) -> None:
        self._client.delete_alias(name, if_match=if_match)
        self._print({"deleted": name}, lambda: print(f"Deleted the alias {printable(name)}"))

    def download(self, model: str, route: str, options: Options, output: Path | None, default_ending: str) -> None:
        with ProgressBar() as bar:
            bar.show(f"Making the {route}")
            reply = self._client.request("GET", "models", model, route, options=options)
        self._save(reply.content, output or Path(re.sub(r"[^\w.-]", "_", model) + default_ending))

    def _point(self, name: str, model: RemoteModel, if_match: str | None, options: Options) -> Record:
        alias = self._client.set_alias(name, model, if_match=if_match, **options)
        if alias.threshold is None:
            dropped = [one.threshold for one in self._client.alias(name).history[1:2] if one.threshold is not None]
            _warn([f"The alias had the threshold {threshold}, and now has none." for threshold in dropped])
        return alias

    def _post(self, model: str, route: str, file: BinaryIO, options: Options, accept: str) -> httpx.Response:
        with ProgressBar() as bar:
            return self._client.request(
                "POST", "models", model, route, options=options, table=file, headers={"Accept": accept}, bar=bar
            )

    def _summarize(self, model: RemoteModel) -> None:
        self._print(model.info, lambda: display.print_summary(model.info, _importances(model)))

    def _save(self, content: bytes, path: Path) -> None:
        if str(path) == "-":
            sys.stdout.buffer.write(content)
            return
        try:
            path.write_bytes(content)
        except OSError as error:
            raise WoodlotError("cannot_write", f"Can't write {path}: {error.strerror}.") from None
        self._print({"path": str(path), "bytes": len(content)}, lambda: print(f"Saved {printable(path)}"))

    def _print(self, document: Any, print_text: Callable[[], None]) -> None:
        if self._as_json:
            print(json.dumps(document))
        else:
            print_text()


def _awaited(model: RemoteModel) -> RemoteModel:
    hint = f"See how it goes with `woodlot models {model.id}`, or cancel it with `woodlot delete {model.id}`."
    try:
        return model.wait()
    except KeyboardInterrupt:
        stopped = WoodlotError("interrupted", "Stopped waiting. Training goes on.")
    except UnavailableError as error:
        stopped = UnavailableError(error.code, error.detail)
    stopped.add_note(hint)
    raise stopped


def _importances(model: RemoteModel) -> list[Record]:
    most_trees = max(_FEWEST_TREES, _WALKS_FOR_A_SUMMARY // model.n_rows)
    is_large = most_trees < model.params["n_estimators"]
    try:
        with ProgressBar() as bar:
            bar.show("Testing the features")
            return list(model.importance(max_trees=most_trees if is_large else None).features)
    except WoodlotError:  # the model isn't ready or has no out-of-bag rows, or the server is busy
        return []


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        print(f"Warning: {printable(warning)}", file=sys.stderr)

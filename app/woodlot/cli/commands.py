"""What the client commands do. Results go to standard output; progress and warnings go to standard error."""

import json
import os
import re
import stat
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import httpx

from woodlot.cli import display
from woodlot.cli.client import Client
from woodlot.cli.failure import CommandError, Exit, printable
from woodlot.progress import ProgressBar

Options = list[tuple[str, str]]

_CHUNK_BYTES = 1 << 20
_FIRST_WAIT_SECONDS = 0.5
_POLL_SECONDS = 0.2
_PATIENCE_SECONDS = 60  # a job outlives a restart of the server, so its watcher should too
_JSON = "application/json"
_MEDIA_TYPES = {".json": _JSON, ".parquet": "application/vnd.apache.parquet"}


class Commands:
    def __init__(self, client: Client, as_json: bool) -> None:
        self._client = client
        self._as_json = as_json

    def train(self, file: BinaryIO, options: Options, alias: str | None) -> None:
        defaults = {"wait": str(_FIRST_WAIT_SECONDS)}
        if _size(file) is not None:
            defaults["name"] = printable(Path(file.name).name)
        options = [*options, *((name, value) for name, value in defaults.items() if name not in dict(options))]
        with ProgressBar() as bar:
            model = self._await_training(self._send(file, ("models",), options, _JSON, bar).json(), bar)
        if model["status"] == "failed":
            raise CommandError(Exit.FAILED, model["error_code"], f"Training failed: {model['error']}")
        if alias:
            self._set_alias(alias, model["id"])
        self._show(model)
        if not self._as_json:
            display.print_next_steps(alias or model["id"])

    def predict(self, model: str, file: BinaryIO, options: Options, output: Path | None) -> None:
        media_type = _JSON if self._as_json else _MEDIA_TYPES.get(output.suffix.lower() if output else "", "text/csv")
        if output and output.exists() and os.path.samestat(output.stat(), os.fstat(file.fileno())):
            raise CommandError(Exit.USAGE, "invalid_argument", "--output would overwrite the table. Name another file.")
        with ProgressBar() as bar:
            reply = self._send(file, ("models", model, "predict"), options, media_type, bar)
        for warning in _warnings(reply, media_type):
            print(f"Warning: {printable(warning)}", file=sys.stderr)
        if output:
            self._save(reply.content, output)
        elif self._as_json:
            print(json.dumps(reply.json()))
        elif sys.stdout.isatty():
            print(*map(printable, re.split(r"\r?\n", reply.text.rstrip("\r\n"))), sep="\n")
        else:
            sys.stdout.buffer.write(reply.content)

    def list_models(self) -> None:
        models = self._client.get_all("models")
        if self._as_json:
            print(json.dumps({"items": models, "total": len(models)}))
        else:
            display.print_models(models)

    def show(self, model: str) -> None:
        self._show(self._client.get("models", model))

    def download(self, model: str, route: str, output: Path | None, default_ending: str) -> None:
        with ProgressBar() as bar:
            bar.show(f"Making the {route}")
            reply = self._client.request("GET", "models", model, route, accept="*/*")
        self._save(reply.content, output or Path(re.sub(r"[^\w.-]", "_", model) + default_ending))

    def delete(self, model: str) -> None:
        self._client.request("DELETE", "models", model)
        print(json.dumps({"deleted": model}) if self._as_json else f"Deleted {printable(model)}")

    def _send(
        self, file: BinaryIO, route: tuple[str, ...], options: Options, accept: str, bar: ProgressBar
    ) -> httpx.Response:
        size = _size(file)

        def chunks() -> Iterator[bytes]:
            n_sent = 0
            while chunk := file.read(_CHUNK_BYTES):
                n_sent += len(chunk)
                bar.show("Uploading", n_sent / size if size else None)
                yield chunk
            bar.show("Reading the table")

        return self._client.request("POST", *route, options=options, accept=accept, upload=chunks(), size=size)

    def _await_training(self, model: dict[str, Any], bar: ProgressBar) -> dict[str, Any]:
        last_answer = time.monotonic()
        hint = f"See how it goes with `woodlot models {model['id']}`, or cancel it with `woodlot delete {model['id']}`."
        try:
            while model["status"] in ("queued", "training"):
                bar.show(model["status"].capitalize(), model["progress"])
                time.sleep(_POLL_SECONDS)
                try:
                    model, last_answer = self._client.get("models", model["id"]), time.monotonic()
                except CommandError as error:
                    if error.exit_code != Exit.UNAVAILABLE:
                        raise
                    if time.monotonic() - last_answer > _PATIENCE_SECONDS:
                        raise CommandError(error.exit_code, error.code, error.detail, hint) from None
        except KeyboardInterrupt:
            raise CommandError(Exit.INTERRUPTED, "interrupted", "Stopped waiting. Training goes on.", hint) from None
        return model

    def _set_alias(self, alias: str, model_id: str) -> None:
        try:
            self._client.request("PUT", "aliases", alias, json={"model_id": model_id})
        except CommandError as error:
            error.hint = f"The model is trained all the same, and its id is {model_id}."
            raise

    def _show(self, model: dict[str, Any]) -> None:
        if self._as_json:
            print(json.dumps(model))
        else:
            display.print_summary(model, self._top_features(model))

    def _top_features(self, model: dict[str, Any]) -> list[dict[str, Any]]:
        """By impurity, which is free. Permutation importance can take as long as the training did."""
        try:
            return list(self._client.get("models", model["id"], "importance", method="impurity")["features"])
        except CommandError:  # the model isn't ready, or the server is busy: the summary can do without
            return []

    def _save(self, content: bytes, path: Path) -> None:
        if str(path) == "-":
            sys.stdout.buffer.write(content)
            return
        try:
            path.write_bytes(content)
        except OSError as error:
            raise CommandError(Exit.FAILED, "cannot_write", f"Can't write {path}: {error.strerror}.") from None
        print(json.dumps({"path": str(path), "bytes": len(content)}) if self._as_json else f"Saved {printable(path)}")


def _size(file: BinaryIO) -> int | None:
    """The bytes left in a file. None for a pipe."""
    status = os.fstat(file.fileno())
    return status.st_size - file.tell() if stat.S_ISREG(status.st_mode) else None


def _warnings(reply: httpx.Response, media_type: str) -> list[str]:
    """A CSV or Parquet reply carries them in a header."""
    if media_type == _JSON:
        return list(reply.json()["warnings"])
    return list(json.loads(reply.headers.get("woodlot-warnings", "[]")))

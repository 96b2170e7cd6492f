"""Woodlot: random forests, in this process (`train`, `load`) or on a server (`Client`)."""

import importlib
from typing import TYPE_CHECKING, Any

from woodlot import errors
from woodlot.errors import WoodlotError

if TYPE_CHECKING:
    from woodlot.client.client import Client
    from woodlot.client.remote_model import RemoteModel
    from woodlot.model.model import Model
    from woodlot.results import Result

    train, load = Model.train, Model.load

__version__ = "0.2.0"
__all__ = ["Client", "Model", "RemoteModel", "Result", "WoodlotError", "errors", "load", "train"]

_MODULES = {
    "Client": "client.client",
    "Model": "model.model",
    "RemoteModel": "client.remote_model",
    "Result": "results",
}


def __getattr__(name: str) -> Any:
    """Each part is imported when it is first used, so that the client never loads Numba."""
    if name in ("train", "load"):
        return getattr(__getattr__("Model"), name)
    if name == "sklearn":
        return importlib.import_module("woodlot.sklearn")
    if name not in _MODULES:
        raise AttributeError(f"module 'woodlot' has no attribute {name!r}")
    return getattr(importlib.import_module(f"woodlot.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]

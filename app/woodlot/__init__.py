"""Woodlot: a REST service for random forests."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from woodlot.model.model import Model

    train, load = Model.train, Model.load

__version__ = "0.2.0"
__all__ = ["Model", "load", "train"]


def __getattr__(name: str) -> Any:
    """The engine is imported when it is first used, since that loads Numba."""
    if name not in __all__:
        raise AttributeError(f"module 'woodlot' has no attribute {name!r}")
    from woodlot.model.model import Model

    return Model if name == "Model" else getattr(Model, name)

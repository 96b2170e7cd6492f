"""A model as a file: a bundle for Woodlot, or ONNX for other runtimes."""

import importlib.util
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from woodlot.errors import ConflictError, InvalidInputError
from woodlot.model.bundle import bundle_pieces
from woodlot.options import Options

if TYPE_CHECKING:
    from woodlot.model.model import Model


class ExportOptions(Options):
    format: Literal["onnx", "woodlot"] = Field(
        "onnx", description="`woodlot` is a bundle, to import or to load in Python."
    )
    include_table: bool = Field(
        False, description="For a bundle: add the training rows, which proximities and searches need."
    )
    inputs: Literal["auto", "columns", "matrix"] = Field(
        "auto",
        description="For ONNX: an input for each column, or one matrix in feature order. `auto` is a matrix when "
        "there are no category columns.",
    )


def export(model: Model, options: ExportOptions, max_bytes: int = 1 << 62) -> Sequence[bytes | memoryview]:
    """The file, in pieces."""
    if options.format == "woodlot":
        return bundle_pieces(model, options.include_table)
    if options.include_table:
        raise InvalidInputError("invalid_option", "`include_table` is for format=woodlot.")
    if importlib.util.find_spec("onnx") is None:
        raise ConflictError(
            "onnx_not_installed",
            "Woodlot was installed without ONNX export. Run `pip install onnx` in its environment.",
        )
    from woodlot.model.export.graph import export_onnx

    inputs = options.inputs
    if inputs == "auto":
        inputs = "columns" if any(feature.type == "category" for feature in model.spec.features) else "matrix"
    return export_onnx(model.supervised.spec, model.ensemble, inputs, max_bytes)

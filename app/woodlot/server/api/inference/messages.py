"""The protocol's JSON objects. Tensors are typed dictionaries, which are checked far faster than models are."""

from typing import Annotated, Any, Literal, NotRequired

from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from woodlot.server.api.replies import Reply

Datatype = Literal[
    "BOOL", "UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16", "INT32", "INT64", "FP16", "FP32", "FP64", "BYTES"
]
Parameters = dict[str, Any]


class InputTensor(TypedDict):
    name: str
    shape: Annotated[list[Annotated[int, Field(ge=0)]], Field(max_length=2)]
    datatype: Datatype
    data: NotRequired[list[Any]]  # absent when the tensor follows the JSON as bytes
    parameters: NotRequired[Parameters | None]


class RequestedOutput(TypedDict):
    name: str
    parameters: NotRequired[Parameters | None]


class InferenceRequest(BaseModel):
    inputs: list[InputTensor] = Field(min_length=1, description="One tensor per column, or one matrix.")
    outputs: list[RequestedOutput] | None = Field(None, description="By default, all.")
    parameters: Parameters | None = Field(None, description="`threshold`, `positive`, `quantiles` and `interval`.")
    id: str | None = Field(None, description="Given back in the reply.")


class TensorMetadata(Reply):
    name: str
    datatype: Datatype
    shape: list[int]
    parameters: Parameters | None = None


class OutputTensor(TensorMetadata):
    data: list[bool | int | float | str]


class InferenceReply(Reply):
    model_name: str
    model_version: str = Field(description="The model's id.")
    id: str | None = None
    parameters: Parameters | None = Field(None, description="`warnings`, if there are any.")
    outputs: list[OutputTensor]


class ModelMetadata(Reply):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class ModelReadiness(Reply):
    name: str
    ready: bool


class ServerMetadata(Reply):
    name: str
    version: str
    extensions: list[str]


class ServerLiveness(Reply):
    live: bool


class ServerReadiness(ServerLiveness):
    ready: bool

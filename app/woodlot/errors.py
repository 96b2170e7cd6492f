"""Failures that a client can act on. The class is the kind of failure, and `code` is its stable name."""


class WoodlotError(Exception):
    """`detail` is shown to the client: it names the cause (option, column, line) and the way out."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(code, detail)
        self.code = code
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


class InvalidInputError(WoodlotError):
    """The data or the options are wrong, or ask for more than a limit allows."""


class TooLargeError(WoodlotError):
    """The body has more bytes than a limit allows."""


class NotFoundError(WoodlotError):
    """Nothing has that name."""


class ConflictError(WoodlotError):
    """The request is well formed, but the model's state rules it out."""


class PreconditionFailedError(ConflictError):
    """What was to be changed has changed since the caller read it."""


class DeniedError(WoodlotError):
    """The key is missing or wrong, or its role is too low."""


class BusyError(WoodlotError):
    """The queue of jobs is full. The same request can succeed later."""


class UnavailableError(WoodlotError):
    """The server, or something that it needs, is out of reach or in use. The same request can succeed later."""


class ServerError(WoodlotError):
    """The fault is the server's."""


class DiskFullError(ServerError):
    """There is no room to store anything more."""


class JobFailedError(ServerError):
    """A job that had been accepted did not finish."""

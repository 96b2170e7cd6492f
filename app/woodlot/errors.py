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

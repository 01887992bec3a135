"""The devnet's one failure."""


class DevnetError(Exception):
    """A devnet that cannot start, or has refused a request. `data` is a revert's payload."""

    def __init__(self, message: str, data: bytes = b"") -> None:
        super().__init__(message)
        self.data = data

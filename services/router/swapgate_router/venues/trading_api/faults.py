"""The ways in which a Trading API's answer fails, and the reading that they have in common."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from swapgate.core.errors import Code, SwapgateError
from swapgate.protocols.abi import MalformedData
from swapgate_router.venues.trading_api.http import ServiceError


class AlteredAnswer(SwapgateError):
    """An answer that contradicts the request. Unlike an outage, it stops the trade."""

    def __init__(self, what: str) -> None:
        super().__init__(
            Code.SAFETY_PAYLOAD_NOT_ALLOWED,
            f"The Trading API's answer differs from the request: {what}. Nothing was signed. "
            "The routing preferences V2, V3 and V4 trade without it.",
        )


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise AlteredAnswer(otherwise)


def unusable(why: str) -> SwapgateError:
    """For an honest answer that does not serve."""
    return SwapgateError(Code.ROUTING_ERROR, f"The Trading API's answer cannot be used: {why}.")


@contextmanager
def reading() -> Iterator[None]:
    try:
        yield
    except MalformedData as error:
        raise ServiceError("Trading API", f"gave a malformed reply: {error}") from None


def table(value: object, field: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise MalformedData(f"{field} is not an object")
    return value


def items(value: object, field: str, most: int) -> list[Any]:
    if not isinstance(value, list) or len(value) > most:
        raise MalformedData(f"{field} is not a list of at most {most} items")
    return value

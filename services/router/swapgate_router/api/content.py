"""Which writes are identical. The journal keeps these hashes, so they must be the same in every release."""

import hashlib
import json
from contextlib import suppress
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from swapgate.core.errors import SwapgateError
from swapgate_router.router import Router


def identify(router: Router, request: Any, holder: str) -> tuple[str, str]:
    """A write's fingerprint and its likeness.

    A token's name is part of both, so no other caller's request can be a replay of this one. A program that
    is run again asks for a new quote, so the likeness holds the quoted trade in place of the quote's id.
    """

    def digest(content: dict[str, Any]) -> str:
        text = json.dumps([request.DESCRIPTOR.name, content, *filter(None, [holder])], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()

    content = _content(request)
    fingerprint = likeness = digest(content)
    if quote_id := content.get("quote_id"):
        with suppress(SwapgateError):  # planning says that the quote has lapsed, unless this is a repeat
            trade = router.quoter.recall(quote_id).trade
            pair = trade.chain.name, trade.token_in.address, trade.token_out.address
            terms = trade.amount, trade.exact_in, trade.slippage_bps, sorted(trade.versions), trade.gasless
            likeness = digest(content | {"quote_id": [*pair, *terms]})
    return fingerprint, likeness


def _content(message: Message) -> dict[str, Any]:
    def plain(field: FieldDescriptor, value: Any) -> Any:
        if field.message_type:
            return [_content(item) for item in value] if field.is_repeated else _content(value)
        return value.strip().lower() if isinstance(value, str) else value

    return {
        field.name: plain(field, value) for field, value in message.ListFields() if field.name != "request_id"
    }

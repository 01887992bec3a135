"""Replies as Gotts Safe's trading tools give them: camel case, units in text, prices input per output."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal
from fractions import Fraction
from typing import Any

from swapgate.core.amounts import format_price, format_units
from swapgate_cli.mcp.replies import TIME, Body, as_json, filled

_PERCENT = {"price_impact", "slippage", "sale_tax", "purchase_tax"}
_OUTPUT_PER_INPUT = {"execution_price", "mid_price", "fill_price"}
_NUMBERS = {"block_number", "nonce"}
_GWEI_DECIMALS = 9


def reply(message: Any) -> Body:
    """A figure that is not known is left out, since JavaScript would compare a blank as 0."""
    body = _converted(message.DESCRIPTOR, as_json(message))
    own = _OWN_KEYS.get(message.DESCRIPTOR.name)
    for name, value in (own(message, body) if own else {}).items():
        if value is None:
            body.pop(name, None)
        else:
            body[name] = value
    return body


def camel_case(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            re.sub(r"_([a-z])", lambda part: part[1].upper(), name): camel_case(inner)
            for name, inner in value.items()
        }
    return [camel_case(each) for each in value] if isinstance(value, list) else value


def _percent(value: Decimal) -> str:
    """With two decimals, or more where it has more."""
    whole, _, fraction = f"{value.normalize():f}".partition(".")
    return f"{whole}.{fraction:0<2}%"


def _of_bps(bps: int) -> str:
    return _percent(Decimal(bps) / 100)


def _converted(descriptor: Any, body: Body) -> Body:
    if descriptor.name == "TypedData":
        return body
    fields = descriptor.fields_by_name
    return {name: _value(fields[name], value) for name, value in body.items()}


def _value(field: Any, value: Any) -> Any:
    if field.name == "route":
        return [_hop(pool, leg) for leg in value for pool in leg.get("pools", ())]
    if inner := field.message_type:
        return [_converted(inner, each) for each in value] if field.is_repeated else _converted(inner, value)
    if enum := field.enum_type:
        word = value.removeprefix(enum.values_by_number[0].name.removesuffix("UNSPECIFIED"))
        return word if field.name == "routing" else word.lower()
    if field.name in _OUTPUT_PER_INPUT:
        return format_price(1 / Fraction(value)) if Fraction(value) else None
    if field.name in _PERCENT:
        return _percent(Decimal(value))
    if TIME.fullmatch(field.name):
        return datetime.fromtimestamp(int(value), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    return int(value) if field.name in _NUMBERS else value


def _hop(pool: Body, leg: Body) -> Body:
    pair = "/".join(pool[side].get("symbol", "?") for side in ("token_in", "token_out"))
    share = float(leg["percentage"])
    return {
        "pool": f"{pair} {_percent(Decimal(pool['fee']) / 10_000)}",
        "version": pool["version"].lower(),
        "percentage": int(share) if share.is_integer() else share,
    }


def _price(paid: Any, received: Any) -> str | None:
    """From the amounts, since the inverse of a rounded price is off in its last digit."""
    bought = Fraction(received.amount or 0)
    return format_price(Fraction(paid.amount) / bought) if bought else None


def _quote(quote: Any, body: Body) -> Body:
    return {
        "execution_price": _price(quote.token_in, quote.token_out),
        "route": body.get("route", []),
        "minimum_received": quote.minimum_received or quote.token_out.amount,
        "slippage_tolerance": _of_bps(quote.slippage_bps),
        "valid_for": f"{quote.expires_at - quote.timestamp}s",
        "memory_hints": _hints(quote.memory_hints) if quote.HasField("memory_hints") else None,
    }


def _hints(hints: Any) -> list[str]:
    sentences = [insight.summary for insight in hints.insights]
    if hints.HasField("suggested_slippage_bps"):
        sentences.append(f"A slippage of {_of_bps(hints.suggested_slippage_bps)} should do.")
    if hints.wait_advised:
        sentences.append("Recent swaps in these pools were one-sided, so waiting may give a better price.")
    return sentences


def _swap(swap: Any, body: Body) -> Body:
    on_hedera = bool(swap.transaction_id)
    price = (
        f"{swap.gas_price} tinybars" if on_hedera else f"{format_units(swap.gas_price, _GWEI_DECIMALS)} gwei"
    )
    return {
        "execution_price": _price(swap.token_in, swap.token_out),
        "route": body.get("route", []),
        "gas_used": str(swap.gas_used) if swap.tx_hash else None,
        "gas_price": price if swap.tx_hash else None,
        "explorer_url": swap.explorer_url,
        "memory_context": _memory(swap) if swap.HasField("memory_context") else None,
    }


def _memory(swap: Any) -> Body:
    context = swap.memory_context
    changes = [
        f"Slippage was lowered from {_of_bps(each.before)} to {_of_bps(each.after)}."
        for each in context.adjustments
    ]
    return {
        "episodes_retrieved": context.episodes_retrieved,
        "insights_applied": len(context.insights_applied),
        "adjustments": changes,
    } | ({"episode_stored": swap.operation_id} if context.episode_stored else {})


def _submitted(body: Body) -> str:
    """Also for one that was filled at once: the agent learns of a fill from the status tool."""
    return "submitted" if body["status"] == "success" else str(body["status"])


def _auction(body: Body) -> str | None:
    return body.get("order_type", "").partition("_")[0] or None


def _order(order: Any, body: Body) -> Body:
    return {"status": _submitted(body), "order_type": _auction(body), "status_url": order.status_url}


def _order_status(order: Any, body: Body) -> Body:
    return {
        "order_type": _auction(body),
        "amount_in": order.amount_in.amount or None,
        "amount_out": order.amount_out.amount or None,
        "fill_price": _price(order.amount_in, order.amount_out),
        "explorer_url": order.explorer_url,
    }


def _intent(intent: Any, body: Body) -> Body:
    return {
        "status": _submitted(body),
        "token_in": body.get("token_in", {}) | {"chain": intent.source_chain},
        "token_out": body.get("token_out", {}) | {"chain": intent.destination_chain},
        "tracking_url": intent.tracking_url,
    }


def _token(token: Any, key: str = "token") -> Body:
    return filled({key: token.symbol, "token_address": token.address, "lookalike": token.lookalike or None})


def _allowance(allowance: Any, _body: Body) -> Body:
    return _token(allowance.token) | {"spender_label": allowance.spender_label or allowance.spender}


def _approval(approval: Any, _body: Body) -> Body:
    spender = {"spender": approval.spender_label or approval.spender, "spender_address": approval.spender}
    return _token(approval.token) | spender | {"explorer_url": approval.explorer_url}


def _permit(permit: Any, _body: Body) -> Body:
    label = permit.spender_label or permit.spender
    return _token(permit.token) | {"spender_label": label, "deadline": permit.deadline or None}


def _batch(batch: Any, _body: Body) -> Body:
    """Permit2 counts a nonce for each token. The one `nonce` is the first token's."""
    tokens = [
        _token(each.token, "symbol") | {"amount": each.amount, "nonce": each.nonce} for each in batch.tokens
    ]
    return {
        "tokens": tokens,
        "spender": batch.spender_label or batch.spender,
        "spender_address": batch.spender,
        "nonce": tokens[0]["nonce"] if tokens else None,
        "deadline": batch.deadline or None,
    }


_OWN_KEYS: dict[str, Callable[[Any, Body], Body]] = {
    "GetQuoteResponse": _quote,
    "ExecuteSwapResponse": _swap,
    "SubmitUniswapXOrderResponse": _order,
    "GetUniswapXOrderStatusResponse": _order_status,
    "SubmitCrossChainIntentResponse": _intent,
    "CheckAllowanceResponse": _allowance,
    "ApproveTokenResponse": _approval,
    "SignPermit2Response": _permit,
    "BatchPermit2Response": _batch,
}
"""What each reply has beyond the conventions. None takes a key out."""

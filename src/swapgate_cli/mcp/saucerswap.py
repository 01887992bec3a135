"""Replies in the manner of the Hedera Agent Kit's SaucerSwap plugin: short enough to be read out in chat."""

from collections.abc import Callable
from typing import Any

from swapgate.core.amounts import format_units
from swapgate.v1.discovery_pb2 import MATCHED_BY_SUBSTRING
from swapgate.v1.operation_pb2 import OPERATION_STATUS_SUCCESS, OperationStatus
from swapgate_cli.mcp.replies import Body, as_json, filled

_OF_A_TOKEN = ("symbol", "name", "hedera_id", "decimals", "price_usd", "liquidity_usd", "pool_count")
_MARKS = ("lookalike", "unlisted")
_OF_ANY_REPLY = ("next_page_token", "progress", "stale", "warnings", "simulation_note")


def reply(message: Any) -> Body:
    return filled(_REPLIES[message.DESCRIPTOR.name](message)) | _picked(message, *_OF_ANY_REPLY)


def token(message: Any) -> Body:
    return _picked(message, *_OF_A_TOKEN, *_MARKS)


def _picked(message: Any, *names: str) -> Body:
    whole = as_json(message)
    return {name: whole[name] for name in names if name in whole}


def _brief(message: Any) -> Body:
    return _picked(message, "symbol", "hedera_id", *_MARKS)


def _named(message: Any) -> str:
    mark = ", a look-alike" if message.lookalike else ""
    return f"{message.symbol} ({message.hedera_id or 'native'}{mark})"


def _fee(millionths: int) -> str:
    return f"{format_units(millionths, 4)}%"


def _fee_tier(route: Any) -> str:
    """Such as `0.3%`, `0.15% then 0.3%` for two hops, and `0.15% and 0.3%` for a split."""
    paths = (" then ".join(_fee(pool.fee) for pool in leg.pools) for leg in route)
    return " and ".join(dict.fromkeys(paths))


def _tokens(listed: Any) -> Body:
    return {"total": listed.total, "tokens": [token(each) for each in listed.tokens]}


def _found(found: Any) -> Body:
    body: Body = {
        "token": token(found.token) if found.HasField("token") else None,
        "counterparts": [_brief(each) for each in found.counterparts],
        "candidates": [token(each) for each in found.candidates],
        "suggestions": [token(each) for each in found.suggestions],
    }
    if found.matched_by == MATCHED_BY_SUBSTRING:
        body["note"] = "Only a part of the symbol or name matches. To trade, send the id."
    return body if filled(body) else {"note": "No token matches."}


def _pools(listed: Any) -> Body:
    def figures(pool: Any) -> Body:
        return filled(
            {"fee_tier": _fee(pool.fee), "liquidity_usd": pool.liquidity_usd, "version": f"v{pool.version}"}
        )

    # The token that was asked about is in every pool, and is not among its own counterparts.
    sides = [{each.address for each in pool.tokens} for pool in listed.pools]
    asked = set.intersection(*sides) - {each.address for each in listed.counterparts} if sides else set()
    if listed.counterparts and len(asked) == 1:
        rows = [
            _brief(each) | figures(pool)
            for pool in listed.pools
            for each in pool.tokens
            if each.address not in asked
        ]
        return {"total": listed.total, "counterparts": rows}
    rows = [{"pair": " / ".join(map(_named, pool.tokens))} | figures(pool) for pool in listed.pools]
    return {"total": listed.total, "pools": rows}


def _trade(trade: Any, verb: str) -> Body:
    paid, received, tier = trade.token_in, trade.token_out, _fee_tier(trade.route)
    sentence = f"{verb} {paid.amount} {_named(paid)} for {received.amount} {_named(received)}"
    return {
        "summary": sentence + (f" at the {tier} fee tier." if tier else "."),
        "amount_out": received.amount,
        "rate": trade.execution_price,
        "fee_tier": tier,
    }


def _quote(quote: Any) -> Body:
    return _trade(quote, "Would swap") | _picked(quote, "minimum_received", "price_impact", "quote_id")


def _swap(swap: Any) -> Body:
    verb = "Swapped" if swap.status == OPERATION_STATUS_SUCCESS else "Has not yet swapped"
    status = OperationStatus.Name(swap.status).removeprefix("OPERATION_STATUS_").lower()
    ids = _picked(swap, "transaction_id", "explorer_url", "operation_id", "approval_id")
    return {"status": status} | _trade(swap, verb) | ids | {"replayed": swap.replayed or None}


_REPLIES: dict[str, Callable[[Any], Body]] = {
    "ListTokensResponse": _tokens,
    "FindTokenResponse": _found,
    "ListPoolsResponse": _pools,
    "GetQuoteResponse": _quote,
    "ExecuteSwapResponse": _swap,
}

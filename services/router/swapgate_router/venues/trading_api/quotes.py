"""The Trading API's /quote reply as a `Quote`, once it is found to be the trade that was asked for."""

import json
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from typing import Any

from swapgate.core.addresses import checksummed
from swapgate.core.amounts import MAX_AMOUNT
from swapgate.core.text import printable
from swapgate.core.tokens import Token
from swapgate.protocols.abi import MalformedData, to_hex
from swapgate.protocols.pools import NO_HOOKS, V2_FEE, Pool, Version
from swapgate.protocols.uniswapx import decode_order, order_hash
from swapgate.protocols.uniswapx_json import from_permit_data, read_address, read_bytes, read_number
from swapgate.protocols.uniswapx_orders import NOBODY, Order, worst_case
from swapgate_router.routing.route import ApiOffer, Quote, RouteHop, RouteLeg, RouteType, Trade
from swapgate_router.venues.trading_api.clients import API_ROUTER, ApiTrade
from swapgate_router.venues.trading_api.http import AlteredAnswer, items, reading, require, table, unusable

_UNLIMITED_PERMIT = 2**160 - 1
_MAX_OUTPUTS = 8
_MAX_ORDER_SECONDS = 24 * 3600
_MAX_GAS = 30_000_000
_LEAST_SWAP_GAS = 80_000
"""No swap through the router costs less, so a lower estimate would only skew the choice."""
_VERSIONS: Mapping[str, Version] = {"v2-pool": 2, "v3-pool": 3, "v4-pool": 4}
_MAX_LEGS = 16
_MAX_HOPS = 8
_MAX_SYMBOL = 32
_MAX_DECIMALS = 77
_FEE_LIMIT = 2**24
_SPACING_LIMIT = 2**15


def read_quote(ask: ApiTrade, reply: Mapping[str, Any]) -> Quote:
    """Raises AlteredAnswer, ROUTING_ERROR for a kind of trade that was not asked for, or ServiceError."""
    with reading():
        body, routing = table(reply.get("quote"), "quote"), _routing(ask, reply.get("routing"))
        _require_as_asked(ask, body)
        if routing.is_order:
            return _order_quote(ask, routing, body, reply.get("permitData"))
        if permit := reply.get("permitData"):
            _require_own_permit(ask.trade, table(permit, "permitData"))
        quote = _swap_quote(ask, routing, body)
        assert quote.offer is not None
        pulls = not (ask.trade.is_wrap or ask.trade.token_in.is_native)
        return replace(quote, offer=replace(quote.offer, wants_permit=bool(permit) and pulls))


def _routing(ask: ApiTrade, name: object) -> RouteType:
    wanted = [RouteType.DUTCH_V2, RouteType.DUTCH_V3, RouteType.PRIORITY] * ask.orders
    if ask.trade.is_wrap:
        wanted = [RouteType.WRAP if ask.trade.token_in.is_native else RouteType.UNWRAP]
    elif ask.pools:
        wanted.append(RouteType.CLASSIC)
    if name not in wanted:
        raise unusable(f"its routing is not {' or '.join(wanted)}")
    return RouteType(str(name))


def _require_as_asked(ask: ApiTrade, body: Mapping[str, Any]) -> None:
    """An order's quote may lack any of these. What counts in the end is the calldata or the order."""
    trade = ask.trade
    sold, bought, info = (table(body.get(key) or {}, key) for key in ("input", "output", "orderInfo"))
    for part in (body, info):
        if "chainId" in part:
            require(read_number(part["chainId"], "chainId") == trade.chain.chain_id, "it names another chain")
    for part, key, wanted, what in (
        (body, "swapper", ask.wallet, "swapper"),
        (info, "swapper", ask.wallet, "swapper"),
        (sold, "token", trade.token_in.address, "input token"),
        (bought, "token", trade.token_out.address, "output token"),
        (bought, "recipient", ask.recipient, "recipient"),
    ):
        if part.get(key) is not None:
            require(read_address(part[key], key) == wanted, f"it names another {what}")
    if trade.exact_in and "amount" in sold:
        require(read_number(sold["amount"], "input.amount") == trade.amount, "it sells another amount")


def _require_own_permit(trade: Trade, permit: Mapping[str, Any]) -> None:
    """It lasts a month, so ours is signed in its place. One for something else is an altered answer."""
    chain, domain = trade.chain, table(permit.get("domain"), "permitData.domain")
    values = table(permit.get("values"), "permitData.values")
    details = table(values.get("details"), "values.details")
    chain_id = read_number(domain.get("chainId"), "domain.chainId")
    require(chain_id == chain.chain_id, "its permit is for another chain")
    for part, key, wanted in (
        (domain, "verifyingContract", chain.contracts.permit2),
        (values, "spender", chain.contracts.routers.get(API_ROUTER)),
        (details, "token", trade.token_in.address),
    ):
        require(read_address(part.get(key), key) == wanted, f"its permit names another {key}")
    amount = read_number(details.get("amount"), "details.amount")
    fits = amount in (trade.amount, _UNLIMITED_PERMIT) or not trade.exact_in
    require(fits, "its permit is for another amount")


def _swap_quote(ask: ApiTrade, routing: RouteType, body: Mapping[str, Any]) -> Quote:
    trade = ask.trade
    paid = read_number(table(body.get("input"), "input").get("amount"), "input.amount")
    quote = _quote(ask, routing, body, paid, _stated_output(ask, body), None)
    gas = read_number(body.get("gasUseEstimate", 0), "gasUseEstimate")
    quote = replace(quote, gas=min(gas, _MAX_GAS), gas_cost=read_number(body.get("gasFee", 0), "gasFee"))
    if trade.is_wrap:
        require(quote.amount_in == quote.amount_out, "it does not wrap one for one")
        return replace(quote, limit=trade.amount)
    legs = _read_route(trade, body.get("route"))
    if any(hop.pool.hooks not in (NOBODY, *ask.hooks) for leg in legs for hop in leg.hops):
        raise unusable("its route has a hook that the policy does not list")
    percent = body.get("priceImpact")
    impact = Fraction(min(max(percent, 0), 99)) / 100 if isinstance(percent, int | float) else Fraction()
    return replace(
        quote,
        gas=max(quote.gas, _LEAST_SWAP_GAS) if gas else 0,
        legs=legs,
        price_impact=impact,
        mid_price=quote.mid_price / (1 - impact),
    )


def _order_quote(ask: ApiTrade, routing: RouteType, body: Mapping[str, Any], permit: object) -> Quote:
    trade, chain = ask.trade, ask.trade.chain
    if not permit:
        raise MalformedData("an order comes without permitData")
    try:
        order = from_permit_data(routing.order_type, permit, chain.chain_id, chain.contracts.permit2)
    except MalformedData as error:
        raise AlteredAnswer(f"in its order, {error}") from None
    _require_own_order(ask, order)
    require(str(body.get("orderId")).lower() == to_hex(order_hash(order)), "its orderId is another order's")
    worst = worst_case(order)
    with suppress(MalformedData):  # only the service reads it, and the signature does not cover it
        sent = decode_order(order.type, read_bytes(body.get("encodedOrder"), "encodedOrder"))
        require((sent.info, worst_case(sent)) == (order.info, worst), "its encodedOrder is another order")

    least = worst.least_out.get((trade.token_out.address, ask.recipient), 0)
    if trade.exact_in:
        require(worst.most_in == trade.amount, "its order sells another amount")
        start = sum(output.start_amount for output in order.outputs if output.recipient == ask.recipient)
        stated = body.get("expectedAmountOut") or _stated_output(ask, body) or start
        quote = _quote(ask, routing, body, trade.amount, read_number(stated, "expectedAmountOut"), order)
    else:
        stated = body.get("expectedAmountIn") or (body.get("input") or {}).get("amount")
        paid = read_number(stated or order.input.start_amount, "expectedAmountIn")
        quote = _quote(ask, routing, body, paid, least, order)
    require(least > 0, "its order has no minimum")
    require(least <= quote.amount_out, "its order asks for more than it quotes")
    return replace(quote, limit=least if trade.exact_in else worst.most_in)


def _require_own_order(ask: ApiTrade, order: Order) -> None:
    trade, info = ask.trade, order.info
    require(info.reactor == trade.chain.reactors.get(order.type), "its order names another reactor")
    require(info.swapper == ask.wallet, "its order names another swapper")
    require(info.validation_contract == NOBODY, "its order names a validation contract")
    require(order.input.token == trade.token_in.address, "its order sells another token")
    for output in order.outputs:
        require(output.token == trade.token_out.address, "its order buys another token")
    payees = {output.recipient for output in order.outputs}
    require(ask.recipient in payees, "its order pays another recipient")
    # An honest service may change its cosigner, or take a fee, without the owner's knowing.
    if order.cosigner not in trade.chain.cosigners:
        raise unusable(f"its cosigner {checksummed(order.cosigner)} is not among the chain's `cosigners`")
    if unlisted := payees - {ask.recipient, *ask.fee_recipients}:
        payee = checksummed(min(unlisted))
        raise unusable(f"its order pays a fee to {payee}, who is not among the policy's `fee_recipients`")
    if not 0 < info.deadline - time.time() <= _MAX_ORDER_SECONDS:
        raise unusable("its order has expired, or lasts more than a day")


def _stated_output(ask: ApiTrade, body: Mapping[str, Any]) -> int:
    """With a fee on the key, `output.amount` is before the fee."""
    listed = items(body.get("aggregatedOutputs") or [], "aggregatedOutputs", _MAX_OUTPUTS)
    shares, field = [table(each, "aggregatedOutputs[]") for each in listed], "aggregatedOutputs[].recipient"
    own = [each for each in shares if read_address(each.get("recipient"), field) == ask.recipient]
    require(own or not shares, "it pays another recipient")
    return sum(read_number(each.get("amount", 0), "amount") for each in own or [body.get("output") or {}])


def _quote(
    ask: ApiTrade, routing: RouteType, body: Mapping[str, Any], paid: int, received: int, order: Order | None
) -> Quote:
    trade = ask.trade
    if not (0 < paid <= MAX_AMOUNT and 0 < received <= MAX_AMOUNT):
        raise MalformedData("an amount is out of range")
    require((paid if trade.exact_in else received) == trade.amount, "it trades another amount")
    return Quote(
        trade=trade,
        routing=routing,
        legs=(),
        amount_in=paid,
        amount_out=received,
        limit=trade.limit(paid, received),
        mid_price=Fraction(received, paid),
        price_impact=Fraction(),
        gas=0,
        gas_cost=0,
        usd_prices={},
        block_number=read_number(body.get("blockNumber") or 0, "blockNumber") % 2**64,
        offer=ApiOffer(ask.wallet, ask.recipient, json.dumps(body), order, trade.slippage_bps),
        impact_measured=False,
    )


def _read_route(trade: Trade, route: object) -> tuple[RouteLeg, ...]:
    """Largest first. It is shown and recorded, and no bound rests on it. Raises MalformedData."""
    legs = [_leg(trade, path) for path in items(route, "route", _MAX_LEGS)]
    if not legs:
        raise MalformedData("route is empty")
    return tuple(sorted(legs, key=lambda leg: -leg.amount_in))


def _leg(trade: Trade, path: object) -> RouteLeg:
    pools = [table(pool, "route[][]") for pool in items(path, "route[]", _MAX_HOPS)]
    if not pools:
        raise MalformedData("route has an empty path")
    paid = read_number(pools[0].get("amountIn") or 0, "amountIn")
    received = read_number(pools[-1].get("amountOut") or 0, "amountOut")
    return RouteLeg(tuple(_hop(trade, pool) for pool in pools), max(paid, 1), max(received, 1))


def _hop(trade: Trade, pool: Mapping[str, Any]) -> RouteHop:
    version = _VERSIONS.get(str(pool.get("type")))
    fee = V2_FEE if version == 2 else read_number(pool.get("fee"), "fee")
    pool_id = read_bytes(pool.get("address"), "a pool's address")
    if version is None or fee >= _FEE_LIMIT or len(pool_id) != (32 if version == 4 else 20):
        raise MalformedData("route has an unknown kind of pool")
    sold, bought = (_token(trade, table(pool.get(key), key)) for key in ("tokenIn", "tokenOut"))
    token0, token1 = sorted((sold.address, bought.address))
    hooks = read_address(pool.get("hooks") or NO_HOOKS, "hooks")
    spacing = 0
    with suppress(MalformedData):  # it serves only to find the pool again
        spacing = min(read_number(pool.get("tickSpacing"), "tickSpacing"), _SPACING_LIMIT)
    return RouteHop(Pool(to_hex(pool_id), version, token0, token1, fee, spacing, hooks), sold, bought)


def _token(trade: Trade, token: Mapping[str, Any]) -> Token:
    address, chain = read_address(token.get("address"), "a token's address"), trade.chain
    for known in (trade.token_in, trade.token_out, chain.native, *(base.token for base in chain.base_tokens)):
        if known.address == address:
            return known
    decimals = min(read_number(token.get("decimals") or 0, "decimals"), _MAX_DECIMALS)
    return Token(address, printable(str(token.get("symbol") or ""), _MAX_SYMBOL), decimals, listed=False)

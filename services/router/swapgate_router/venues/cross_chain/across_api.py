"""Across's fee endpoint. Only amounts and a time are taken from it: the deposit is built here."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from swapgate.core.addresses import Address, checksummed
from swapgate.core.amounts import format_amount, format_units
from swapgate.core.chains import Chain
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.settings import RouterSettings
from swapgate.core.tokens import Token
from swapgate.protocols.abi import MalformedData
from swapgate.protocols.across import QUOTE_SECONDS
from swapgate.protocols.uniswapx_json import read_address, read_number
from swapgate_router.venues.trading_api.http import JsonService, ServiceError, items, table

_PER_SECOND = 10
_MAX_ROUTES = 500
_QUOTE_LIFE_SECONDS = 600
"""What must be left of a quote's hour, for the deposit to be mined in."""
_CLOCK_SLACK_SECONDS = 30


@dataclass(frozen=True, slots=True)
class BridgeRoute:
    """One token's way over the bridge. Neither token is the native coin."""

    source: Chain
    destination: Chain
    sold: Token
    bought: Token


@dataclass(frozen=True, slots=True)
class BridgeQuote:
    """What Across would pay out, and the time of that quote."""

    output: int
    timestamp: int


class AcrossClient(JsonService):
    """The client of Across's fee endpoint."""

    key_header, key_prefix, key_setting = "authorization", "Bearer ", "router.across_api_key"
    code_field = "code"

    def __init__(self, settings: RouterSettings) -> None:
        super().__init__(
            "Across fee endpoint", _PER_SECOND, settings.hosted_timeout_seconds, settings.across_api_key
        )
        self.integrator_id, self._url = settings.across_integrator_id, settings.across_api_url

    async def routes(self, source: Chain, destination: Chain) -> list[tuple[Address, Address]]:
        """Each token that can be deposited, with the one that it becomes."""
        try:
            reply = await self._get("/available-routes", source, destination, {})
            rows = [table(row, "a route") for row in items(reply.get("rows"), "the reply", _MAX_ROUTES)]
            return [
                (
                    read_address(row.get("originToken"), "a token"),
                    read_address(row.get("destinationToken"), "a token"),
                )
                for row in rows
                if read_number(row.get("originChainId"), "originChainId") == source.chain_id
                and read_number(row.get("destinationChainId"), "destinationChainId") == destination.chain_id
            ]
        except MalformedData as error:
            raise _unavailable(self.malformed(str(error))) from None
        except ServiceError as error:
            raise _unavailable(error) from None

    async def bridge_quote(self, route: BridgeRoute, amount: int, recipient: Address) -> BridgeQuote:
        query = {
            "inputToken": checksummed(route.sold.address),
            "outputToken": checksummed(route.bought.address),
            "amount": str(amount),
            "recipient": checksummed(recipient),
        }
        try:
            reply = await self._get("/suggested-fees", route.source, route.destination, query)
            return _read_quote(route, amount, reply)
        except MalformedData as error:
            raise _unavailable(self.malformed(str(error))) from None
        except ServiceError as error:
            if error.reason == "AMOUNT_TOO_LOW":
                raise _too_small(route, amount, 0) from None
            if error.reason == "AMOUNT_TOO_HIGH":
                raise _too_large(route, amount) from None
            if error.reason == "ROUTE_NOT_ENABLED":
                message = f"Across does not carry {route.sold.symbol} to {route.destination.name} at present."
                raise SwapgateError(Code.CROSS_CHAIN_NOT_SUPPORTED, message) from None
            raise _unavailable(error) from None

    async def _get(
        self, path: str, source: Chain, destination: Chain, query: dict[str, str]
    ) -> dict[str, Any]:
        chains = {"originChainId": str(source.chain_id), "destinationChainId": str(destination.chain_id)}
        integrator = {"integratorId": self.integrator_id} if self.integrator_id else {}
        return await self.ask(self._url, path, query=query | chains | integrator)

    def _as_object(self, reply: object) -> dict[str, Any]:
        return {"rows": reply} if isinstance(reply, list) else super()._as_object(reply)


def at_par(amount: int, sold: Token, bought: Token) -> int:
    """What a bridge with no fee would pay out."""
    return int(amount * 10**bought.decimals // 10**sold.decimals)


def _read_quote(route: BridgeRoute, amount: int, reply: Mapping[str, Any]) -> BridgeQuote:
    for key, wanted in (
        ("spokePoolAddress", route.source.spoke_pool),
        ("destinationSpokePoolAddress", route.destination.spoke_pool),
    ):
        _require(key not in reply or read_address(reply[key], key) == wanted, "it names another SpokePool")
    for key, chain, token in (
        ("inputToken", route.source, route.sold),
        ("outputToken", route.destination, route.bought),
    ):
        if key in reply:
            named = table(reply[key], key)
            _require(read_address(named.get("address"), key) == token.address, "it names another token")
            _require(read_number(named.get("chainId"), key) == chain.chain_id, "it names another chain")
    limits = table(reply.get("limits") or {}, "limits")
    least = read_number(limits.get("minDeposit", 0), "minDeposit")
    fee = read_number(table(reply.get("totalRelayFee"), "totalRelayFee").get("total"), "the fee")
    if reply.get("isAmountTooLow") or amount < least or amount <= fee:
        raise _too_small(route, amount, least)
    if amount > read_number(limits.get("maxDeposit", amount), "maxDeposit"):
        raise _too_large(route, amount)
    net = at_par(amount - fee, route.sold, route.bought)
    output = read_number(reply.get("outputAmount", net), "outputAmount")
    rounding = at_par(1, route.sold, route.bought) + 1
    _require(0 < output <= at_par(amount, route.sold, route.bought), "its output amount is out of range")
    _require(abs(output - net) <= rounding, "its output amount is not the input less its fee")
    timestamp = read_number(reply.get("timestamp"), "timestamp")
    if not -_CLOCK_SLACK_SECONDS <= time.time() - timestamp <= QUOTE_SECONDS - _QUOTE_LIFE_SECONDS:
        raise MalformedData("its timestamp is stale or in the future, by this machine's clock")
    return BridgeQuote(output, timestamp)


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        message = f"The Across fee endpoint's answer differs from the request: {otherwise}."
        raise SwapgateError(Code.SAFETY_PAYLOAD_NOT_ALLOWED, message)


def _unavailable(error: ServiceError) -> SwapgateError:
    wants = "It wants a valid router.across_api_key and router.across_integrator_id."
    advice = wants if error.status in (401, 403) else "Try again later."
    return SwapgateError(Code.FILLER_NETWORK_UNAVAILABLE, f"{error.message} {advice}")


def _too_small(route: BridgeRoute, amount: int, least: int) -> SwapgateError:
    message = f"{format_amount(amount, route.sold)} is too little to pay for the bridge."
    if least <= amount:
        return SwapgateError(Code.AMOUNT_TOO_SMALL, f"{message} Send more.")
    facts = {"minimum": format_units(least, route.sold.decimals), "token": route.sold.symbol}
    return SwapgateError(
        Code.AMOUNT_TOO_SMALL, f"{message} The least is {format_amount(least, route.sold)}.", facts
    )


def _too_large(route: BridgeRoute, amount: int) -> SwapgateError:
    message = f"No filler can take {format_amount(amount, route.sold)} now. Send less, or try again later."
    return SwapgateError(Code.FILLER_NETWORK_UNAVAILABLE, message)

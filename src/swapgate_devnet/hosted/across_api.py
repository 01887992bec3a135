"""Stands in for the fee endpoint of Across's legacy API.

With `needs_credentials` it wants `key` as a bearer token and `integrator_id`, as Across does in production.
A wrong key or id is always refused. Across's spec gives no answer to either, so the 401 and 403 are guesses.
"""

import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from swapgate.core.addresses import Address, checksummed
from swapgate.core.tokens import Token
from swapgate_devnet.contracts import SPOKE_POOL, WETH
from swapgate_devnet.devnet import Devnet
from swapgate_devnet.hosted import schemas
from swapgate_devnet.hosted.relayer import RELAYER
from swapgate_devnet.hosted.service import ALWAYS, HostedService, Refused, query_of
from swapgate_devnet.hosted.spoke_pool import NO_RELAYER
from swapgate_devnet.hosted.terms import FEE_LIES, STRANGER, Lie, other_chain, other_token
from swapgate_devnet.web import Reply, WebRequest

_USD = {"WETH": 3000, "USDC": 1, "USDT": 1, "DAI": 1, "WBTC": 60_000}
_CODES = {400: "INVALID_PARAM", 401: "UNAUTHORIZED", 403: "FORBIDDEN", 404: "NOT_FOUND", 429: "RATE_LIMITED"}
_FILL_SECONDS = 7200


@dataclass(frozen=True, slots=True)
class FeeQuote:
    """What Across charges to bridge an amount, and on what terms. `exclusivity` is 0 or a time."""

    token: Token
    amount: int
    fee: int
    block: int
    timestamp: int
    fill_deadline: int
    exclusive_relayer: Address
    exclusivity: int


class AcrossApiStandIn(HostedService):
    """A stand-in for Across's API. Each public attribute may be changed at any time."""

    prefix = "/api"

    def __init__(self, chains: Sequence[Devnet]) -> None:
        handlers = {("GET", "/suggested-fees"): self._fees, ("GET", "/available-routes"): self._routes}
        super().__init__(handlers, requests_per_second=None)
        self.key = f"devnet-{secrets.token_hex(16)}"
        self.integrator_id = "0x00de"
        self.needs_credentials = False
        self.symbols = ["WETH", "USDC", "USDT", "WBTC"]
        self.fee_bps = 5
        self.minimum_usd = 1
        self.maximum_usd = 250_000
        self.exclusivity_seconds = 0
        self._chains = {chain.chain_id: chain for chain in chains}

    def alter(self, lie: Lie, times: float = ALWAYS, path: str = "") -> None:
        """A fee quote names no recipient and no message, so it cannot misstate them."""
        if lie not in FEE_LIES:
            raise ValueError(f"{lie} is none of {', '.join(FEE_LIES)}")
        self.intercept(lambda _, answer: answer(lie), times, path)

    def admit(self, request: WebRequest) -> None:
        bearer = request.headers.get("authorization")
        if bearer != f"Bearer {self.key}" and (bearer or self.needs_credentials):
            raise Refused(401, "The API key is missing or unknown")
        super().admit(request)
        if "integratorId" not in request.query and not self.needs_credentials:
            return
        if not re.fullmatch(r"0x[0-9a-f]{4}", given := request.parameter("integratorId").lower()):
            raise Refused(400, '"integratorId": must be two bytes in hex')
        if given != self.integrator_id:
            raise Refused(403, "The integrator id is not this key's")

    def refusal(self, refused: Refused) -> Reply:
        code = refused.own_code or _CODES.get(refused.status, "INTERNAL_SERVER_ERROR")
        body = {"type": "AcrossApiError", "code": code, "status": refused.status, "message": str(refused)}
        param = re.match(r'"(\w+)"', str(refused))
        return Reply(refused.status, body | ({"param": param[1]} if param else {}))

    def bridged(self, chain_id: int) -> dict[Address, Token]:
        tokens = self._chains[chain_id].tokens if chain_id in self._chains else {}
        return {tokens[symbol].address: tokens[symbol] for symbol in self.symbols if symbol in tokens}

    def offer(self, origin: int, destination: int, address: Address, amount: int) -> FeeQuote:
        """A token has the same address on every devnet."""
        token = self.bridged(origin).get(address)
        if token is None or origin == destination or address not in self.bridged(destination):
            raise Refused(400, "Route is not enabled.", "ROUTE_NOT_ENABLED")
        if amount < _units(token, self.minimum_usd):
            raise Refused(400, "Sent amount is too low relative to fees", "AMOUNT_TOO_LOW")
        if amount > _units(token, self.maximum_usd):
            raise Refused(400, "Amount exceeds max. deposit limit", "AMOUNT_TOO_HIGH")
        head = self._chains[origin].rpc("eth_getBlockByNumber", "latest", False)
        block, now = int(head["number"], 16), int(head["timestamp"], 16)
        exclusive = (RELAYER, now + self.exclusivity_seconds) if self.exclusivity_seconds else (NO_RELAYER, 0)
        return FeeQuote(
            token, amount, -(-amount * self.fee_bps // 10_000), block, now, now + _FILL_SECONDS, *exclusive
        )

    def _fees(self, request: WebRequest, lie: Lie | None) -> Reply:
        asked = query_of(request, schemas.FeesQuery)
        origin, destination = asked.origin_chain_id, asked.destination_chain_id
        if asked.output_token != asked.input_token:
            raise Refused(400, "Route is not enabled.", "ROUTE_NOT_ENABLED")
        offer = self.offer(origin, destination, asked.input_token, asked.amount)
        if asked.message not in ("", "0x"):
            raise Refused(400, '"message": the stand-in prices no message')
        token, owed = offer.token, offer.amount - offer.fee
        fee = {"pct": str(offer.fee * 10**18 // offer.amount), "total": str(offer.fee)}
        nothing, most = {"pct": "0", "total": "0"}, str(_units(token, self.maximum_usd))
        side = {"symbol": token.symbol, "decimals": token.decimals}
        maxima = ("maxDeposit", "maxDepositInstant", "maxDepositShortDelay", "recommendedDepositInstant")
        body = {
            "id": secrets.token_hex(12),
            "estimatedFillTimeSec": 2,
            "timestamp": str(offer.timestamp),
            "quoteBlock": str(offer.block),
            "fillDeadline": str(offer.fill_deadline),
            "isAmountTooLow": False,
            "exclusiveRelayer": checksummed(offer.exclusive_relayer),
            "exclusivityDeadline": offer.exclusivity,
            "spokePoolAddress": checksummed(STRANGER if lie == "router" else SPOKE_POOL),
            "destinationSpokePoolAddress": checksummed(SPOKE_POOL),
            "totalRelayFee": fee,
            "relayerCapitalFee": fee,
            "relayerGasFee": nothing,
            "lpFee": nothing,
            "limits": {"minDeposit": str(_units(token, self.minimum_usd))} | dict.fromkeys(maxima, most),
            "outputAmount": str(owed * 98 // 100 if lie == "amount" else owed),
            "inputToken": side | {"address": checksummed(token.address), "chainId": origin},
            "outputToken": side
            | {
                "address": checksummed(other_token(token.address) if lie == "token" else token.address),
                "chainId": other_chain(destination) if lie == "destination" else destination,
            },
        }
        return Reply(200, body)

    def _routes(self, request: WebRequest, _: Lie | None) -> Reply:
        asked = query_of(request, schemas.RoutesQuery)
        routes: list[dict[str, Any]] = [
            {
                "originChainId": origin,
                "originToken": checksummed(address),
                "destinationChainId": destination,
                "destinationToken": checksummed(address),
                "originTokenSymbol": symbol,
                "destinationTokenSymbol": symbol,
                "isNative": symbol == "ETH",
            }
            for origin in self._chains
            for destination in self._chains.keys() - {origin}
            if asked.origin_chain_id in (None, origin) and asked.destination_chain_id in (None, destination)
            for address, token in self.bridged(origin).items()
            if {asked.origin_token, asked.destination_token} <= {None, address}
            for symbol in ((token.symbol, "ETH") if address == WETH.address else (token.symbol,))
        ]
        return Reply(200, routes)


def _units(token: Token, usd: int) -> int:
    return int(usd * 10**token.decimals // _USD.get(token.symbol, 1))

"""The Open Intents order server. Its order is held to the request and the pinned contracts, word by word."""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from swapgate.core.addresses import Address, checksummed
from swapgate.core.amounts import MAX_AMOUNT
from swapgate.core.chains import Chain, OpenIntents
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.settings import RouterSettings
from swapgate.core.tokens import Token
from swapgate.protocols import open_intents
from swapgate.protocols.abi import MalformedData, to_hex
from swapgate.protocols.across import FILL_SECONDS, as_word
from swapgate.protocols.open_intents import Order
from swapgate.protocols.uniswapx_json import read_address, read_bytes, read_number
from swapgate_router.venues.trading_api.http import JsonService, ServiceError, items, table

LEAST_FILL_SECONDS = 60
"""What must be left of an order's time when it is opened, for a solver to see it and fill it."""

_PER_SECOND = 10
_MAX_ITEMS = 100
_HINT_SECONDS = 3
_MAX_EXCLUSIVE_SECONDS = 310
"""As at the signer, whose refusal would come too late for another path to be taken."""
_TX_HASH = re.compile(r"0x[0-9a-f]{64}")


@dataclass(frozen=True, slots=True)
class OrderRequest:
    """An exact input on one chain, for as much as possible of a token on another."""

    source: Chain
    destination: Chain
    sold: Token
    bought: Token
    amount: int
    wallet: Address
    recipient: Address


@dataclass(frozen=True, slots=True)
class OrderQuote:
    """An order that has passed the checks, and the time until which its solver stands by the price."""

    order: Order
    valid_until: int

    @property
    def output(self) -> int:
        return self.order.outputs[0].amount


def contracts_on(chain: Chain) -> OpenIntents:
    if chain.open_intents is None:
        message = f"{chain.name} has no Open Intents contracts (chains.{chain.name}.open_intents)."
        raise SwapgateError(Code.CROSS_CHAIN_NOT_SUPPORTED, message)
    return chain.open_intents


class OrderServer(JsonService):
    """The client of the order server, which takes no key."""

    def __init__(self, settings: RouterSettings) -> None:
        super().__init__("Open Intents order server", _PER_SECOND, settings.hosted_timeout_seconds)
        self._url = settings.open_intents_url

    async def quote(self, asked: OrderRequest) -> OrderQuote | None:
        """The best quote, or None where no solver makes one."""
        try:
            reply = await self.ask(self._url, "/api/v1/integrator/quote/request", body=_body(asked))
            quotes = items(reply.get("quotes"), "quotes", _MAX_ITEMS)
            return _read_quote(asked, table(quotes[0], "a quote")) if quotes else None
        except MalformedData as error:
            raise _unavailable(self.malformed(str(error))) from None
        except ServiceError as error:
            raise _unavailable(error) from None

    async def hint(self, order_id: bytes, field: str) -> str:
        """The transaction that the server names, if any. It tells where to look, and proves nothing."""
        try:
            async with self.in_time(_HINT_SECONDS):
                query = {"onChainOrderId": to_hex(order_id)}
                reply = await self.send(self._url, "/orders/status", query=query, urgent=False)
            tx_hash = str(table(reply.get("meta"), "meta").get(field)).lower()
        except (MalformedData, ServiceError):
            return ""
        return tx_hash if _TX_HASH.fullmatch(tx_hash) else ""


def _caip(chain: Chain) -> str:
    return f"eip155:{chain.chain_id}"


def _body(asked: OrderRequest) -> dict[str, Any]:
    near, far, user = _caip(asked.source), _caip(asked.destination), checksummed(asked.wallet)
    sold = {"chain": near, "user": user, "asset": checksummed(asked.sold.address)}
    bought = {
        "chain": far,
        "receiver": checksummed(asked.recipient),
        "asset": checksummed(asked.bought.address),
    }
    return {
        "user": {"chain": near, "address": user},
        "intent": {
            "intentType": "oif-swap",
            "swapType": "exact-input",
            "inputs": [sold | {"amount": str(asked.amount)}],
            "outputs": [bought | {"amount": None}],
        },
        "supportedTypes": ["oif-user-open-v0"],
    }


def _read_quote(asked: OrderRequest, quote: Mapping[str, Any]) -> OrderQuote:
    wrapper, escrow = table(quote.get("order"), "order"), contracts_on(asked.source).escrow
    tx = table(wrapper.get("openIntentTx"), "openIntentTx")
    _require(tx.get("chain") == _caip(asked.source), "its transaction is for another chain")
    _require(read_address(tx.get("to"), "to") == escrow, "its transaction does not go to the escrow")
    # The approval is our own. One for something else shows what the service is up to.
    for each in items(
        table(wrapper.get("checks") or {}, "checks").get("allowances") or [], "allowances", _MAX_ITEMS
    ):
        allowance = table(each, "an allowance")
        _require(
            read_address(allowance.get("spender"), "spender") == escrow, "it wants another spender approved"
        )
        _require(
            read_address(allowance.get("token"), "token") == asked.sold.address,
            "it wants another token approved",
        )
        required = read_number(allowance.get("required"), "required")
        _require(required <= asked.amount, "it wants more approved than the input")
    calldata = read_bytes(tx.get("data"), "data")
    try:
        order = open_intents.decode_open(calldata)
        _check_terms(asked, order)
    except MalformedData as error:
        raise _altered(f"its calldata is no plain order ({error})") from None
    previews = items(table(quote.get("preview"), "preview").get("outputs"), "outputs", _MAX_ITEMS)
    shown = sum(read_number(table(each, "an output").get("amount"), "amount") for each in previews)
    _require(order.outputs[0].amount >= shown, "its order pays out less than it quotes")
    now, latest = int(time.time()), order.fill_deadline - LEAST_FILL_SECONDS
    _require(order.fill_deadline <= order.expires, "its order expires before its fill deadline")
    _require(
        order.expires <= now + open_intents.MAX_EXPIRY_SECONDS, "its order would lock the input for too long"
    )
    if order.fill_deadline > now + FILL_SECONDS and asked.sold.symbol != asked.bought.symbol:
        raise SwapgateError(
            Code.FILLER_NETWORK_UNAVAILABLE,
            "The Open Intents order would give a solver an option on the price for over "
            f"{FILL_SECONDS // 3600} hours. Swap first, and send the same token across.",
        )
    alone = open_intents.exclusive_until(order.outputs[0]) - now
    _require(alone <= _MAX_EXCLUSIVE_SECONDS, "its order shuts out other solvers for long")
    valid_until = min(read_number(quote.get("validUntil") or latest, "validUntil"), latest)
    if valid_until < now:
        raise MalformedData("its quote has lapsed, by this machine's clock")
    return OrderQuote(order, valid_until)


def _check_terms(asked: OrderRequest, order: Order) -> None:
    _require(len(order.inputs) == len(order.outputs) == 1, "its order has not one input and one output")
    (token, amount), output, oracle = order.inputs[0], order.outputs[0], contracts_on(asked.source).oracle
    for found, wanted, what in (
        (order.user, asked.wallet, "user"),
        (order.origin_chain_id, asked.source.chain_id, "source chain"),
        (order.input_oracle, oracle, "input oracle"),
        (token, int(asked.sold.address, 16), "input token"),
        (amount, asked.amount, "amount"),
        (output.oracle, as_word(oracle), "output oracle"),
        (output.settler, as_word(contracts_on(asked.destination).output_settler), "output settler"),
        (output.chain_id, asked.destination.chain_id, "destination chain"),
        (output.token, as_word(asked.bought.address), "output token"),
        (output.recipient, as_word(asked.recipient), "recipient"),
    ):
        _require(found == wanted, f"its order has another {what}")
    _require(0 < output.amount <= MAX_AMOUNT, "its output amount is out of range")
    _require(not output.callback_data, "its order carries a callback")
    open_intents.exclusive_until(output)  # raises for a context that is no fixed price


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise _altered(otherwise)


def _altered(what: str) -> SwapgateError:
    message = f"The Open Intents order server's answer differs from the request: {what}."
    return SwapgateError(Code.SAFETY_PAYLOAD_NOT_ALLOWED, message)


def _unavailable(error: ServiceError) -> SwapgateError:
    return SwapgateError(Code.FILLER_NETWORK_UNAVAILABLE, f"{error.message} Try again later.")

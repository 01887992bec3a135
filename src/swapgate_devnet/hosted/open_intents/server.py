"""Stands in for LI.FI's order server, which needs no key.

The errors of the quote endpoint, a quote's lifetime and the fields of a route are guesses.
"""

import itertools
from http import HTTPStatus
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field
from pydantic.alias_generators import to_camel

from swapgate.core.addresses import NATIVE, Address, checksummed
from swapgate.core.tokens import Token
from swapgate.protocols.abi import to_hex
from swapgate_devnet.contracts import ESCROW, ORACLE, OUTPUT_SETTLER
from swapgate_devnet.hosted.open_intents import orders
from swapgate_devnet.hosted.open_intents.lies import QUOTE_LIES, OrderChange, misstate
from swapgate_devnet.hosted.open_intents.orders import EscrowOrder, WantedOutput, word
from swapgate_devnet.hosted.open_intents.prices import USD, priced_tokens, unit_worth
from swapgate_devnet.hosted.open_intents.solver import SOLVER
from swapgate_devnet.hosted.open_intents.watch import OrderWatch, clock
from swapgate_devnet.hosted.service import ALWAYS, HostedService, Refused, body_of
from swapgate_devnet.web import Reply, WebRequest

QUOTE_PATH = "/api/v1/integrator/quote/request"
ROUTES_PATH = "/api/v1/integrator/routes"
STATUS_PATH = "/orders/status"

_ORDER_TYPE = "oif-user-open-v0"
_BPS = 10_000

_ChainText = Annotated[str, Field(pattern=r"^eip155:[1-9][0-9]{0,18}$")]
_AddressText = Annotated[str, Field(pattern=r"^0x[0-9a-fA-F]{40}$")]


class _Json(BaseModel, alias_generator=to_camel):
    pass


class _User(_Json):
    chain: _ChainText
    address: _AddressText


class _Side(_Json):
    chain: _ChainText
    asset: _AddressText
    amount: Annotated[str, Field(pattern=r"^[0-9]{1,77}$")] | None = None

    @property
    def chain_id(self) -> int:
        return int(self.chain.removeprefix("eip155:"))


class _Input(_Side):
    user: _AddressText


class _Output(_Side):
    receiver: _AddressText


class _Intent(_Json):
    intent_type: Literal["oif-swap"]
    swap_type: Literal["exact-input", "exact-output"]
    inputs: list[_Input] = Field(min_length=1, max_length=1)
    outputs: list[_Output] = Field(min_length=1, max_length=1)


class _QuoteRequest(_Json):
    user: _User
    intent: _Intent
    supported_types: list[str]


class OrderServerStandIn(HostedService):
    """A stand-in for the Open Intents order server. Each public attribute may be changed at any time.

    A quote's times count from the origin chain's clock.
    """

    def __init__(self, watch: OrderWatch) -> None:
        handlers = {
            ("POST", QUOTE_PATH): self._quotes,
            ("GET", ROUTES_PATH): self._routes,
            ("GET", STATUS_PATH): self._status,
        }
        super().__init__(handlers, requests_per_second=None)
        self.symbols = ["USDC", "USDT", "ETH"]
        self.fee_bps = 10
        self.minimum_usd = 1
        self.maximum_usd = 240_000
        self.quote_seconds = 60
        self.exclusivity_seconds = 300
        self.fill_seconds = 600
        self.expiry_seconds = 48 * 3600
        self._watch = watch
        self._nonces = itertools.count(1)

    def alter(self, lie: str | OrderChange, times: float = ALWAYS) -> None:
        """Misstate the next quotes, by one of QUOTE_LIES or by a function of the order."""
        if not callable(lie) and lie not in QUOTE_LIES:
            raise ValueError(f"{lie} is none of {', '.join(QUOTE_LIES)}")

        def change(body: Any) -> Any:
            for quote in body.get("quotes", ()):
                misstate(quote, lie)
            return body

        self.rewrite(change, times, QUOTE_PATH)

    def refusal(self, refused: Refused) -> Reply:
        status = refused.status
        message = [str(refused)] if status == 400 else str(refused)
        return Reply(status, {"statusCode": status, "message": message, "error": HTTPStatus(status).phrase})

    def _dealt(self, chain_id: int) -> dict[Address, Token]:
        chain = self._watch.chains.get(chain_id)
        tokens = priced_tokens(chain) if chain else {}
        return {address: token for address, token in tokens.items() if token.symbol in self.symbols}

    def _quotes(self, request: WebRequest, _: object) -> Reply:
        asked = body_of(request, _QuoteRequest)
        (given,), (wanted,) = asked.intent.inputs, asked.intent.outputs
        exact_in = asked.intent.swap_type == "exact-input"
        fixed, free = (given, wanted) if exact_in else (wanted, given)
        if fixed.amount is None or free.amount is not None:
            raise Refused(400, f"{asked.intent.swap_type} takes that side's amount, and no other")
        token_in, token_out = (self._dealt(s.chain_id).get(Address(s.asset.lower())) for s in (given, wanted))
        if not (
            token_in and token_out and given.chain != wanted.chain and _ORDER_TYPE in asked.supported_types
        ):
            return Reply(200, {"quotes": []})
        gives, costs = unit_worth(token_in) * (_BPS - self.fee_bps), unit_worth(token_out) * _BPS
        amount = int(fixed.amount)
        amount_in = amount if exact_in else -(-amount * costs // gives)
        amount_out = amount * gives // costs if exact_in else amount
        if not self.minimum_usd * USD <= amount_in * unit_worth(token_in) <= self.maximum_usd * USD:
            return Reply(200, {"quotes": []})
        return Reply(200, {"quotes": [self._quote(given, amount_in, wanted, amount_out)]})

    def _quote(self, given: _Input, amount_in: int, wanted: _Output, amount_out: int) -> dict[str, Any]:
        now, nonce = clock(self._watch.chains[given.chain_id]), next(self._nonces)
        exclusive = min(self.exclusivity_seconds, self.fill_seconds)
        output = WantedOutput(
            *(word(ORACLE), word(OUTPUT_SETTLER), wanted.chain_id),
            *(word(wanted.asset), amount_out, word(wanted.receiver)),
            context=b"\xe0" + word(SOLVER) + (now + exclusive).to_bytes(4) if exclusive else b"",
        )
        order = EscrowOrder(
            *(Address(given.user.lower()), nonce, given.chain_id),
            *(now + self.expiry_seconds, now + self.fill_seconds, ORACLE),
            inputs=((int(given.asset, 16), amount_in),),
            outputs=(output,),
        )
        escrow, data = checksummed(ESCROW), to_hex(orders.OPEN.encode(order))
        allowance = {"chain": given.chain, "token": given.asset, "user": given.user, "spender": escrow}
        allowances = [] if given.asset == NATIVE else [allowance | {"required": str(amount_in)}]
        return {
            "quoteId": f"quote_{nonce:030}",
            "validUntil": now + self.quote_seconds,
            "provider": "LI.FI Intent",
            "partialFill": False,
            "failureHandling": "refund-automatic",
            "metadata": {"exclusiveFor": SOLVER if exclusive else None},
            "preview": {
                "inputs": [given.model_dump() | {"amount": str(amount_in)}],
                "outputs": [wanted.model_dump() | {"amount": str(amount_out)}],
            },
            "order": {
                "type": _ORDER_TYPE,
                "openIntentTx": {"chain": given.chain, "to": escrow, "data": data, "gasRequired": "250000"},
                "checks": {"allowances": allowances},
            },
        }

    def _routes(self, _request: WebRequest, _: object) -> Reply:
        def described(token: Token) -> dict[str, Any]:
            return {"address": token.address, "symbol": token.symbol, "decimals": token.decimals}

        routes = [
            {
                "fromChain": f"eip155:{origin}",
                "toChain": f"eip155:{destination}",
                "fromToken": described(token_in),
                "toToken": described(token_out),
                "minAmount": str(-(-self.minimum_usd * USD // unit_worth(token_in))),
                "maxAmount": str(self.maximum_usd * USD // unit_worth(token_in)),
            }
            for origin, destination in itertools.permutations(self._watch.chains, 2)
            for token_in in self._dealt(origin).values()
            for token_out in self._dealt(destination).values()
        ]
        return Reply(200, {"routes": routes})

    def _status(self, request: WebRequest, _: object) -> Reply:
        order_id = request.parameter("onChainOrderId").lower()
        if not order_id:
            raise Refused(400, "onChainOrderId is missing")
        opened = next((each for each in self._watch.opened() if to_hex(each.id) == order_id), None)
        if opened is None:
            raise Refused(404, "Order not found")
        fill = self._watch.fill(opened)
        claim, refund = (self._watch.ending(opened, status) for status in (orders.CLAIMED, orders.REFUNDED))
        meta = {
            "orderStatus": "Refunded"
            if refund
            else "Settled"
            if claim
            else "Delivered"
            if fill
            else "Signed",
            "onChainOrderId": order_id,
            "solverAddress": orders.address_in(fill.solver) if fill else None,
            "orderInitiatedTxHash": opened.tx_hash,
            "orderDeliveredTxHash": fill.tx_hash if fill else None,
            "orderSettledTxHash": claim,
            "refundTxHash": refund,
        }
        return Reply(200, {"inputSettler": ESCROW, "meta": meta})

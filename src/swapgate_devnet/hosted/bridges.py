"""The Trading API's BRIDGE and CHAINED quotes, and the transaction of a BRIDGE quote.

The same asset on both chains gets a BRIDGE quote, whose `/swap` is a `depositV3`. Anything else gets a
CHAINED quote, which needs the header `x-chained-actions-enabled: true`.
"""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from swapgate.core.addresses import NATIVE, Address, checksummed
from swapgate_devnet.contracts import WETH
from swapgate_devnet.hosted import transactions
from swapgate_devnet.hosted.across_api import AcrossApiStandIn
from swapgate_devnet.hosted.book import next_block
from swapgate_devnet.hosted.legs import (
    BRIDGE_GAS,
    BridgeLeg,
    CrossChainLeg,
    SwapLeg,
    priced_bridge,
    priced_swap,
)
from swapgate_devnet.hosted.pricing import pool_token
from swapgate_devnet.hosted.quotes import Quotes
from swapgate_devnet.hosted.schemas import QuoteRequest, SwapQuote
from swapgate_devnet.hosted.service import Refused
from swapgate_devnet.hosted.spoke_pool import Deposit
from swapgate_devnet.hosted.terms import STRANGER, Lie, other_chain, other_token

GAS_STRATEGIES = [
    {"limitInflationFactor": 1.15, "priceInflationFactor": 1.5, "percentileThresholdFor1559Fee": 75}
]
_FILL_MS = 2000


@dataclass(frozen=True, slots=True)
class ChainedQuote:
    """A CHAINED quote that was given, kept so that a plan can be made of it."""

    asked: QuoteRequest
    legs: tuple[CrossChainLeg, ...]
    quote: dict[str, Any]


class Bridges:
    """The part of the Trading API's stand-in that quotes across chains.

    With `via`, a symbol, every CHAINED quote bridges that token.

    Otherwise it bridges the output if it can, else the input, else USDC.
    """

    def __init__(self, quotes: Sequence[Quotes], fees: AcrossApiStandIn) -> None:
        self.via: str | None = None
        self.quotes = {each.devnet.chain_id: each for each in quotes}
        self.chained: dict[str, ChainedQuote] = {}
        self._fees = fees

    def answer(self, asked: QuoteRequest, chaining: bool, lie: Lie | None) -> dict[str, Any]:
        for chain_id, token in (
            (asked.token_in_chain_id, asked.token_in),
            (asked.token_out_chain_id, asked.token_out),
        ):
            if chain_id not in self.quotes:
                raise Refused(404, "The chain is not supported", "UnsupportedChainError")
            if token != NATIVE and self.quotes[chain_id].devnet.rpc("eth_getCode", token, "latest") == "0x":
                raise Refused(404, "The token is not supported", "UnsupportedTokenError")
        legs = self._legs(asked)
        if asked.type != "EXACT_INPUT" or (len(legs) > 1 and not chaining):
            raise Refused(404, "No quotes available", "NoRouteFoundError")
        if len(legs) > 1:
            return {"routing": "CHAINED", "quote": self._chained(asked, legs, lie), "permitData": None}
        return {"routing": "BRIDGE", "quote": self._bridge(asked, legs[0], lie), "permitData": None}

    def swap(self, quote: SwapQuote, lie: Lie | None) -> dict[str, Any]:
        destination, quoted, deadline = quote.destination_chain_id, quote.quote_timestamp, quote.fill_deadline
        if destination is None or quoted is None or deadline is None:
            raise Refused(400, '"quote" is not a bridge quote')
        sold, bought = quote.input, quote.output
        deposit = Deposit(
            *(quote.swapper, bought.recipient, pool_token(sold.token, 3), pool_token(bought.token, 3)),
            *(sold.amount, bought.amount, destination, quote.exclusive_relayer),
            *(quoted, deadline, quote.exclusivity_deadline),
        )
        call = BridgeLeg(deposit, native=sold.token == NATIVE).told(lie).call()
        block = next_block(self.quotes[quote.chain_id].devnet)
        swap = transactions.as_json(call, quote.swapper, quote.chain_id, BRIDGE_GAS, block)
        return {"swap": swap, "gasFee": str(transactions.fee(BRIDGE_GAS, block))}

    def price(self, leg: CrossChainLeg, amount: int, slippage_bps: int) -> SwapLeg | BridgeLeg:
        if leg.bridges:
            return priced_bridge(self._fees, leg, amount)
        return priced_swap(self.quotes[leg.chain_in], leg, amount, slippage_bps)

    def _legs(self, asked: QuoteRequest) -> tuple[CrossChainLeg, ...]:
        origin, destination, swapper = asked.token_in_chain_id, asked.token_out_chain_id, asked.swapper
        tokens, recipient = self.quotes[origin].devnet.tokens, asked.recipient or swapper
        sold, bought, bridged = asked.token_in, asked.token_out, self._fees.bridged(origin)
        middle = next((t for t in (bought, sold) if pool_token(t, 3) in bridged), tokens["USDC"].address)
        if self.via and not _same(sold, bought):
            middle = tokens[self.via].address
        legs = [] if _same(sold, middle) else [CrossChainLeg(origin, sold, origin, middle, swapper, swapper)]
        sent = middle if legs else sold
        if _same(middle, bought):
            return (*legs, CrossChainLeg(origin, sent, destination, bought, swapper, recipient))
        arrived = NATIVE if middle == WETH.address else middle  # the SpokePool unwraps it
        bridge = CrossChainLeg(origin, sent, destination, arrived, swapper, swapper)
        return (*legs, bridge, CrossChainLeg(destination, arrived, destination, bought, swapper, recipient))

    def _bridge(self, asked: QuoteRequest, leg: CrossChainLeg, lie: Lie | None) -> dict[str, Any]:
        deposit = priced_bridge(self._fees, leg, asked.amount).deposit
        return self._common(asked, deposit.output_amount, deposit.output_amount, BRIDGE_GAS, lie) | {
            "chainId": leg.chain_in,
            "destinationChainId": other_chain(leg.chain_out) if lie == "destination" else leg.chain_out,
            "quoteTimestamp": deposit.quote_timestamp,
            "fillDeadline": deposit.fill_deadline,
            "exclusiveRelayer": checksummed(deposit.exclusive_relayer),
            "exclusivityDeadline": deposit.exclusivity,
            "estimatedFillTimeMs": _FILL_MS,
        }

    def _chained(
        self, asked: QuoteRequest, legs: tuple[CrossChainLeg, ...], lie: Lie | None
    ) -> dict[str, Any]:
        amount, share, gas = asked.amount, (10_000 - asked.slippage_bps), 0
        for leg in legs:
            priced = self.price(leg, amount, asked.slippage_bps)
            amount = priced.amount_out
            gas += transactions.swap_gas(priced.path) if isinstance(priced, SwapLeg) else BRIDGE_GAS
        swaps, destination = len(legs) - 1, asked.token_out_chain_id
        quote = self._common(asked, amount, amount * share**swaps // 10_000**swaps, gas, lie) | {
            "tokenInChainId": asked.token_in_chain_id,
            "tokenOutChainId": other_chain(destination) if lie == "destination" else destination,
            "gasStrategies": GAS_STRATEGIES,
            "timeEstimateMs": _FILL_MS * len(legs),
            "slippageTolerance": asked.slippage_bps / 100,
            "steps": [outline(leg) for leg in legs],
        }
        self.chained[str(quote["quoteId"])] = ChainedQuote(asked, legs, quote)
        return quote

    def _common(self, asked: QuoteRequest, out: int, least: int, gas: int, lie: Lie | None) -> dict[str, Any]:
        block = next_block(self.quotes[asked.token_in_chain_id].devnet)
        sold = str(asked.amount * 101 // 100 + 1 if lie == "amount" else asked.amount)
        if lie == "minimum":
            least = least * 98 // 100
        return transactions.prices(block) | {
            "quoteId": str(uuid.uuid4()),
            "swapper": checksummed(STRANGER if lie == "depositor" else asked.swapper),
            "tradeType": "EXACT_INPUT",
            "input": {"token": checksummed(asked.token_in), "amount": sold, "maximumAmount": sold},
            "output": {
                "token": checksummed(other_token(asked.token_out) if lie == "token" else asked.token_out),
                "amount": str(out),
                "minimumAmount": str(least),
                "recipient": checksummed(
                    STRANGER if lie == "recipient" else asked.recipient or asked.swapper
                ),
            },
            "gasUseEstimate": str(gas),
            "gasFee": str(transactions.fee(gas, block)),
        }


def outline(leg: CrossChainLeg) -> dict[str, Any]:
    return {
        "stepType": "BRIDGE" if leg.bridges else "CLASSIC",
        "tokenIn": checksummed(leg.token_in),
        "tokenInChainId": leg.chain_in,
        "tokenOut": checksummed(leg.token_out),
        "tokenOutChainId": leg.chain_out,
    }


def _same(one: Address, other: Address) -> bool:
    return pool_token(one, 3) == pool_token(other, 3)

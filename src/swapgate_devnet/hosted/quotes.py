"""The Trading API's answers to /quote.

A quote is the best single path of up to three pools of one version, priced by the on-chain quoters and V2's
reserves. There are no splits and no fees.
"""

import uuid
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise
from typing import Any

from swapgate.core.addresses import NATIVE, Address, checksummed
from swapgate.core.chains import OrderType
from swapgate.protocols.abi import to_hex
from swapgate.protocols.pools import NO_HOOKS, Pool
from swapgate_devnet.contracts import ETHEREUM, REACTORS, WETH
from swapgate_devnet.devnet import Devnet
from swapgate_devnet.hosted import classic, orders, permits, pricing, transactions
from swapgate_devnet.hosted.book import NextBlock, next_block
from swapgate_devnet.hosted.schemas import QuoteRequest
from swapgate_devnet.hosted.service import Refused
from swapgate_devnet.hosted.terms import Lie, StatedTerms

_USDC = next(token.address for token in ETHEREUM.base_tokens if token.symbol == "USDC")
_PROTOCOLS = {"dutch_v2": "UNISWAPX_V2", "dutch_v3": "UNISWAPX_V3", "priority": "UNISWAPX_V2"}


@dataclass(frozen=True, slots=True)
class ClassicQuote:
    """What `/swap` must know of a classic quote that its JSON does not say."""

    hop_prices: tuple[int, ...]
    has_permit_data: bool


class Quotes:
    """The part of the Trading API's stand-in that quotes on one chain.

    Each public attribute may be changed at any time.
    """

    def __init__(self, devnet: Devnet, order_type: OrderType | None) -> None:
        self.pools: list[Pool] = list(devnet.pools)
        self.order_type = order_type
        self.prefer_orders = False
        self.order_bonus_bps = 5
        self.order_gas: int | None = None
        self.order_seconds = 300
        self.minimum_order_usd = 300
        self.hop_limits = False
        self.floor_shortfall = 0
        self.classic: dict[str, ClassicQuote] = {}
        self.devnet = devnet

    def encoded(self, terms: StatedTerms, quote_id: str) -> StatedTerms:
        """A classic quote's terms as its calldata has them."""
        given = self.classic.get(quote_id)
        shortfall = min(self.floor_shortfall, terms.limit) if terms.exact_in else -self.floor_shortfall
        hop_prices = given.hop_prices if given and self.hop_limits else ()
        return replace(terms, limit=terms.limit - shortfall, hop_prices=hop_prices)

    def answer(self, asked: QuoteRequest, lie: Lie | None) -> dict[str, Any]:
        devnet = self.devnet
        if {asked.token_in_chain_id, asked.token_out_chain_id} != {devnet.chain_id}:
            raise Refused(404, "The chain is not supported", "UnsupportedChainError")
        for token in {asked.token_in, asked.token_out} - {NATIVE}:
            if devnet.rpc("eth_getCode", token, "latest") == "0x":
                raise Refused(404, "The token is not supported", "UnsupportedTokenError")
        block = next_block(devnet)
        if {asked.token_in, asked.token_out} == {NATIVE, WETH.address}:
            terms = self._terms(asked, asked.amount, asked.amount, WETH.address)
            quote = _sides(replace(terms, limit=asked.amount).told(lie), asked)
            quote |= self._gas(transactions.WRAP_GAS, terms, block)
            return {
                "routing": "WRAP" if asked.token_in == NATIVE else "UNWRAP",
                "quote": quote,
                "permitData": None,
            }
        versions = [int(name[1]) for name in asked.protocols or ("V2", "V3", "V4") if name[0] == "V"]
        if self.prefer_orders or not versions:
            try:
                return self._order(asked, block, lie)
            except Refused:
                if not versions:
                    raise
        hooked = {"V4_NO_HOOKS": [False], "V4_HOOKS_ONLY": [True]}.get(asked.hooks_options, [False, True])
        pools = [pool for pool in self.pools if pool.version in versions]
        pools = [pool for pool in pools if pool.version != 4 or (pool.hooks != NO_HOOKS) in hooked]
        return self._classic(asked, self._route(asked, pools), block, lie)

    def _classic(
        self, asked: QuoteRequest, route: pricing.PricedPath, block: NextBlock, lie: Lie | None
    ) -> dict[str, Any]:
        devnet, amount_in, amount_out = self.devnet, route.amounts[0], route.amounts[-1]
        terms = self._terms(asked, amount_in, amount_out, transactions.ROUTER).told(lie)
        impact = 1 - Fraction(amount_out, amount_in) / pricing.mid_price(devnet, route.path)
        pools, gas = classic.route_json(devnet, route), transactions.swap_gas(route.path)
        funded = devnet.balance(terms.token_in, terms.swapper) >= terms.amount_in
        quote = _sides(terms, asked) | self._gas(gas, terms, block) | _aggregated(terms)
        quote |= {
            "slippage": asked.slippage_bps / 100,
            "route": [pools],
            "routeString": f"[V{route.path.pools[0].version}] 100.00% = "
            + " --> ".join(pool["address"] for pool in pools),
            "priceImpact": round(float(impact) * 100, 2),
            "blockNumber": str(block.number - 1),
            "txFailureReasons": [] if funded else ["SIMULATION_ERROR"],
        }
        answer: dict[str, Any] = {"routing": "CLASSIC", "quote": quote, "permitData": None}
        permit = permits.needed_permit(devnet, terms, asked.permit_amount == "EXACT", block.time)
        self.classic[quote["quoteId"]] = ClassicQuote(
            _hop_prices(route, asked.slippage_bps), bool(permit) and not asked.generate_permit_as_transaction
        )
        if permit is None:
            terms = self.encoded(terms, quote["quoteId"])
            call = transactions.swap_call(terms, route.path, None, block.time + transactions.DEADLINE_SECONDS)
            swap = transactions.as_json(call, terms.swapper, terms.chain_id, gas, block)
            answer |= {"swapTransaction": swap, "swapGasFee": quote["gasFee"]}
        elif asked.generate_permit_as_transaction:
            call = permit.as_call()
            gas = transactions.APPROVAL_GAS
            answer["permitTransaction"] = transactions.as_json(
                call, terms.swapper, terms.chain_id, gas, block
            )
            answer["permitGasFee"] = str(transactions.fee(gas, block))
        else:
            answer["permitData"] = permit.permit_data(terms.chain_id)
        return answer

    def _order(self, asked: QuoteRequest, block: NextBlock, lie: Lie | None) -> dict[str, Any]:
        order_type = self.order_type
        wanted = {name for name in asked.protocols or ["UNISWAPX_LATEST"] if name.startswith("UNISWAPX")}
        if order_type is None or not wanted & {"UNISWAPX_LATEST", _PROTOCOLS[order_type]}:
            raise Refused(404, "UniswapX is not supported on this chain", "UniswapXNotSupportedOnChainError")
        if asked.token_in == NATIVE or asked.routing_preference == "FASTEST":
            raise Refused(404, "No quotes available", "NoRouteFoundError")
        route = self._route(asked, self.pools)
        if self._worth(route.amounts[0], asked.token_in, _USDC) < self.minimum_order_usd * 10**6:
            raise Refused(404, "The amount is too low for UniswapX", "QuoteAmountTooLowError")
        classic_gas = transactions.swap_gas(route.path) if self.order_gas is None else self.order_gas
        gas_wei = transactions.fee(classic_gas, block)
        terms = self._order_terms(asked, route, gas_wei, REACTORS[order_type]).told(lie)
        deadline = block.time + self.order_seconds
        order = orders.new_order(order_type, terms, deadline, block.number, block.base_fee)
        sides, gas = _sides(terms, asked), self._gas(classic_gas, terms, block)
        quote = _aggregated(terms) | {
            "encodedOrder": to_hex(order.encoded),
            "orderId": to_hex(order.hash),
            "orderInfo": orders.order_info(order, terms.chain_id),
            "input": sides["input"],
            "output": sides["output"],
            "slippageTolerance": asked.slippage_bps / 100,
            "deadlineBufferSecs": self.order_seconds,
            "classicGasUseEstimateUSD": gas["gasFeeUSD"],
        }
        if order_type != "dutch_v2":
            quote |= {"expectedAmountIn": str(terms.amount_in), "expectedAmountOut": str(terms.amount_out)}
        data = order.permit_data(terms.chain_id, terms.spender)
        return {"routing": order_type.upper(), "quote": quote, "permitData": data}

    def _order_terms(
        self, asked: QuoteRequest, route: pricing.PricedPath, gas_wei: int, reactor: Address
    ) -> StatedTerms:
        """It starts at the filler's price. Its limit is the pools' price, less the gas, less the slippage."""
        sold, bought = route.amounts[0], route.amounts[-1]
        if asked.type == "EXACT_INPUT":
            start = bought + bought * self.order_bonus_bps // 10_000
            net = bought - self._worth(gas_wei, NATIVE, asked.token_out)
            if net <= 0:
                raise Refused(404, "The amount is too low for UniswapX", "QuoteAmountTooLowError")
            return replace(self._terms(asked, sold, min(net, start), reactor), amount_out=start)
        start = sold - sold * self.order_bonus_bps // 10_000
        gross = sold + self._worth(gas_wei, NATIVE, asked.token_in)
        return replace(self._terms(asked, max(gross, start), bought, reactor), amount_in=start)

    def _route(self, asked: QuoteRequest, pools: list[Pool]) -> pricing.PricedPath:
        exact_in = asked.type == "EXACT_INPUT"
        if route := pricing.best_route(
            self.devnet, pools, asked.token_in, asked.token_out, exact_in, asked.amount
        ):
            return route
        raise Refused(404, "No quotes available", "NoRouteFoundError")

    def _terms(self, asked: QuoteRequest, amount_in: int, amount_out: int, router: Address) -> StatedTerms:
        exact_in, bps = asked.type == "EXACT_INPUT", asked.slippage_bps
        limit = amount_out * (10_000 - bps) // 10_000 if exact_in else amount_in * (10_000 + bps) // 10_000
        parties = (self.devnet.chain_id, asked.swapper, asked.recipient or asked.swapper)
        tokens = (asked.token_in, asked.token_out)
        return StatedTerms(*parties, *tokens, exact_in, amount_in, amount_out, limit, router, router)

    def _gas(self, gas: int, terms: StatedTerms, block: NextBlock) -> dict[str, Any]:
        wei, quoted = transactions.fee(gas, block), terms.token_out if terms.exact_in else terms.token_in
        return transactions.prices(block) | {
            "gasUseEstimate": str(gas),
            "gasFee": str(wei),
            "gasFeeUSD": str(self._worth(wei, NATIVE, _USDC) / 10**6),
            "gasFeeQuote": str(self._worth(wei, NATIVE, quoted)),
        }

    def _worth(self, units: int, token: Address, unit: Address) -> int:
        return pricing.worth(self.devnet, [*self.devnet.pools, *self.pools], units, token, unit) or 0


def _hop_prices(route: pricing.PricedPath, slippage_bps: int) -> tuple[int, ...]:
    """Each hop may use up the whole slippage. How the real API sets them is not public."""
    share = 10**32 * (10_000 - slippage_bps)
    return tuple(bought * share // sold for sold, bought in pairwise(route.amounts))


def _sides(terms: StatedTerms, asked: QuoteRequest) -> dict[str, Any]:
    sold = {"token": checksummed(terms.token_in), "amount": str(terms.amount_in)}
    bought = {"token": checksummed(terms.token_out), "amount": str(terms.amount_out)}
    return {
        "chainId": terms.chain_id,
        "swapper": checksummed(terms.swapper),
        "tradeType": asked.type,
        "input": sold | {"maximumAmount": str(terms.most_in)},
        "output": bought | {"minimumAmount": str(terms.least_out), "recipient": checksummed(terms.recipient)},
    }


def _aggregated(terms: StatedTerms) -> dict[str, Any]:
    output = {"token": checksummed(terms.token_out), "recipient": checksummed(terms.recipient), "bps": 10_000}
    amounts = {"amount": str(terms.amount_out), "minAmount": str(terms.least_out)}
    return {"quoteId": str(uuid.uuid4()), "aggregatedOutputs": [output | amounts]}

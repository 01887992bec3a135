"""Plans for Hedera: a swap on SaucerSwap V2, and an allowance that a caller asks for by name."""

import time
from collections.abc import Mapping
from dataclasses import replace

from swapgate.core.addresses import Address
from swapgate.core.amounts import format_amount
from swapgate.core.hedera import entity_at
from swapgate.core.hedera_chains import HederaChain
from swapgate.protocols import saucerswap
from swapgate.protocols.abi import Call
from swapgate_router.model.plan import DEFAULT_SECONDS, ApprovalTerms, Plan
from swapgate_router.routing.quoter import Quoter
from swapgate_router.routing.route import Quote
from swapgate_router.venues.pools.venue import PoolVenue, SwapSpec
from swapgate_router.venues.saucerswap.paths import in_calldata

HEDERA = "hedera"


class SaucerSwapVenue(PoolVenue):
    def __init__(self, quoter: Quoter, chains: Mapping[str, HederaChain]) -> None:
        super().__init__(quoter)
        self._chains = chains

    async def plan(self, order: SwapSpec) -> tuple[Quote, Plan]:
        quote, plan = await super().plan(order)
        return quote, replace(plan, executor=HEDERA)

    def _call(self, order: SwapSpec, quote: Quote, limit: int, deadline: int) -> Call:
        trade, (leg,) = order.trade, quote.legs
        chain = self._chains[trade.chain.name]
        swap = saucerswap.Swap(
            path=in_calldata(chain, leg.hops),
            exact_in=trade.exact_in,
            amount=trade.amount,
            limit=limit,
            recipient=order.recipient,
            deadline=deadline,
            hbar_in=trade.token_in.is_native,
            hbar_out=trade.token_out.is_native,
        )
        return saucerswap.swap_call(chain.router, swap)


def approval_plan(chain: HederaChain, terms: ApprovalTerms) -> Plan:
    """The terms name the spender by its id's own address, never by an alias."""
    token, spender = terms.token, spender_label(chain, terms.spender) or entity_at(terms.spender)
    approve = f"Let {spender} spend {format_amount(terms.amount, token)}"
    return Plan(
        terms=terms,
        identity=f"approve {token.address} {terms.spender} {terms.amount}",
        summary=approve if terms.amount else f"Revoke the {token.symbol} allowance of {spender}",
        seconds=DEFAULT_SECONDS,
        deadline=int(time.time()) + DEFAULT_SECONDS,
        executor=HEDERA,
    )


def spender_label(chain: HederaChain, spender: Address) -> str:
    return "SaucerSwap V2 router" if spender == chain.router else ""

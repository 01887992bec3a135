"""The two kinds of leg in the Trading API's cross-chain trades: a swap on one chain, and a bridge."""

from dataclasses import dataclass, replace

from swapgate.core.addresses import NATIVE, Address
from swapgate.protocols.abi import Call
from swapgate_devnet.contracts import SPOKE_POOL
from swapgate_devnet.hosted.across_api import AcrossApiStandIn
from swapgate_devnet.hosted.pricing import PoolPath, best_route, pool_token
from swapgate_devnet.hosted.quotes import Quotes
from swapgate_devnet.hosted.service import Refused
from swapgate_devnet.hosted.spoke_pool import Deposit, word
from swapgate_devnet.hosted.terms import STRANGER, Lie, StatedTerms, other_chain, other_token
from swapgate_devnet.hosted.transactions import ROUTER

BRIDGE_GAS = 120_000

_TAG = bytes.fromhex("1dc0de") + bytes(6)  # Uniswap's tag is reported to have nine bytes in all


@dataclass(frozen=True, slots=True)
class CrossChainLeg:
    """One part of a cross-chain trade, before it is priced: a swap or a bridge."""

    chain_in: int
    token_in: Address
    chain_out: int
    token_out: Address
    swapper: Address
    recipient: Address

    @property
    def bridges(self) -> bool:
        return self.chain_in != self.chain_out


@dataclass(frozen=True, slots=True)
class SwapLeg:
    """A priced swap on one chain, within a cross-chain trade."""

    terms: StatedTerms
    path: PoolPath

    @property
    def amount_out(self) -> int:
        return self.terms.amount_out


@dataclass(frozen=True, slots=True)
class BridgeLeg:
    """A priced Across deposit, within a cross-chain trade."""

    deposit: Deposit
    native: bool
    spoke_pool: Address = SPOKE_POOL

    @property
    def amount_out(self) -> int:
        return self.deposit.output_amount

    def call(self) -> Call:
        value = self.deposit.input_amount if self.native else 0
        return Call(self.spoke_pool, self.deposit.calldata() + _TAG, value)

    def told(self, lie: Lie | None) -> "BridgeLeg":
        d = self.deposit
        match lie:
            case "router":
                return replace(self, spoke_pool=STRANGER)
            case "recipient":
                d = replace(d, recipient=STRANGER)
            case "depositor":
                d = replace(d, depositor=STRANGER)
            case "destination":
                d = replace(d, destination_chain_id=other_chain(d.destination_chain_id))
            case "token":
                d = replace(d, output_token=other_token(d.output_token))
            case "amount":
                d = replace(d, input_amount=d.input_amount * 101 // 100 + 1)
            case "minimum":
                d = replace(d, output_amount=d.output_amount * 98 // 100)
            case "message":
                d = replace(d, message=word(STRANGER))
        return replace(self, deposit=d)


def priced_swap(quotes: Quotes, leg: CrossChainLeg, amount: int, slippage_bps: int) -> SwapLeg:
    route = best_route(quotes.devnet, quotes.pools, leg.token_in, leg.token_out, True, amount)
    if route is None:
        raise Refused(404, "No quotes available", "NoRouteFoundError")
    bought = route.amounts[-1]
    sides = (leg.chain_in, leg.swapper, leg.recipient, leg.token_in, leg.token_out)
    limit = bought * (10_000 - slippage_bps) // 10_000
    return SwapLeg(StatedTerms(*sides, True, amount, bought, limit, ROUTER, ROUTER), route.path)


def priced_bridge(fees: AcrossApiStandIn, leg: CrossChainLeg, amount: int) -> BridgeLeg:
    token = pool_token(leg.token_in, 3)
    try:
        offer = fees.offer(leg.chain_in, leg.chain_out, token, amount)
    except Refused as refused:
        code = "QuoteAmountTooLowError" if refused.code == "AMOUNT_TOO_LOW" else "NoRouteFoundError"
        raise Refused(404, "No quotes available", code) from None
    deposit = Deposit(
        *(leg.swapper, leg.recipient, token, token, amount, amount - offer.fee, leg.chain_out),
        *(offer.exclusive_relayer, offer.timestamp, offer.fill_deadline, offer.exclusivity),
    )
    return BridgeLeg(deposit, native=leg.token_in == NATIVE)

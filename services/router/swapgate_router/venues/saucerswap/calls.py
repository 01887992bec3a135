"""A route as a call to one of SaucerSwap's routers, and that call's result as amounts."""

from collections.abc import Sequence

from swapgate.core.addresses import Address
from swapgate.core.hedera_chains import HederaChain
from swapgate.protocols import saucerswap, saucerswap_v1
from swapgate.protocols.abi import Call, Log
from swapgate_router.model.plan import SwapTerms
from swapgate_router.routing.portions import apportion
from swapgate_router.routing.route import NamedVersion, Quote, RouteLeg
from swapgate_router.venues.saucerswap.rules import V1, V2
from swapgate_router.venues.swaps import SwapSpec


def version_of(legs: Sequence[RouteLeg]) -> NamedVersion:
    """A stored route that names no version is on V2."""
    return legs[0].hops[0].named_version or V2


def swap_call(spec: SwapSpec[HederaChain], quote: Quote[HederaChain], limit: int, deadline: int) -> Call:
    trade, chain = spec.trade, spec.trade.chain
    swaps = _swaps(chain, quote.legs, trade.exact_in, limit, spec.recipient, deadline)
    if version_of(quote.legs) != V1:
        return saucerswap.swap_call(chain.router, *swaps)
    (only,) = swaps
    assert chain.v1_router
    terms = only.exact_in, only.amount, only.limit, only.recipient, only.deadline, only.hbar_in, only.hbar_out
    return saucerswap_v1.swap_call(chain.v1_router, saucerswap_v1.Swap(only.path.tokens, *terms))


def paying_the_router(chain: HederaChain, terms: SwapTerms, planned: Call, deadline: int) -> Call:
    """The same swap on V2, for a wallet that cannot receive its output yet. It is never signed."""
    swaps = _swaps(chain, terms.legs, terms.exact_in, terms.limit, chain.router, deadline)
    calls = [swap.encode(chain.router) for swap in swaps]
    if len(calls) == 1:  # a multicall would erase a short reason
        return Call(chain.router, calls[0], planned.value)
    return saucerswap.MULTICALL.call(chain.router, calls, value=planned.value)


def swap_amounts(terms: SwapTerms, call_result: bytes, logs: Sequence[Log] = ()) -> tuple[int, int]:
    """What went in and what came out."""
    if version_of(terms.legs) == V1:
        return saucerswap_v1.swap_amounts(call_result)
    hops = [len(leg.hops) for leg in terms.legs]
    return saucerswap.swap_amounts(terms.exact_in, terms.exact, call_result, logs, hops)


def _swaps(
    chain: HederaChain,
    legs: Sequence[RouteLeg],
    exact_in: bool,
    limit: int,
    recipient: Address,
    deadline: int,
) -> list[saucerswap.Swap]:
    """The legs share the slippage in proportion, so that their limits add up to the trade's."""
    loose = [leg.amount_out if exact_in else leg.amount_in for leg in legs]
    slack = apportion(abs(limit - sum(loose)), loose)
    sign, swaps = 1 if limit > sum(loose) else -1, []
    for leg, quoted, own in zip(legs, loose, slack, strict=True):
        tokens = (leg.hops[0].token_in, *(hop.token_out for hop in leg.hops))
        pooled = tuple((chain.wrapped_native if token.is_native else token).address for token in tokens)
        swaps.append(
            saucerswap.Swap(
                path=saucerswap.Path(pooled, tuple(hop.pool.fee for hop in leg.hops)),
                exact_in=exact_in,
                amount=leg.amount_in if exact_in else leg.amount_out,
                limit=max(quoted + sign * own, 1),
                recipient=recipient,
                deadline=deadline,
                hbar_in=tokens[0].is_native,
                hbar_out=tokens[-1].is_native,
            )
        )
    return swaps

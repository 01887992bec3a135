"""Why a trade has no route, or not the best one, in the catalogue's words."""

from collections import Counter
from collections.abc import Mapping, Sequence
from fractions import Fraction

from swapgate.core.addresses import NATIVE, Address, checksummed
from swapgate.core.amounts import format_amount, format_fixed
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.tokens import Token
from swapgate.protocols.pools import Concentrated
from swapgate_router.routing.messages import SearchResult
from swapgate_router.routing.mirror import PoolMirror
from swapgate_router.routing.route import ALL_VERSIONS, AnyChain, Quote, Trade
from swapgate_router.routing.taxes import EndTaxes

_MAX_NAMED = 5


class TaxRefusal(SwapgateError):
    """There is no route for a trade with a taxed end, and no other source's may take its place."""


class TooHeavy(SwapgateError):
    """No route fits one transaction. The `best` of all still tells what the trade is worth."""

    def __init__(self, best: Quote) -> None:
        message = (
            f"No route on {best.trade.chain.name} was found that fits one transaction. The best would take "
            f"about {best.gas:,} gas. Trade the amount in smaller parts."
        )
        super().__init__(Code.INSUFFICIENT_LIQUIDITY, message)
        self.best = best


def no_route(
    trade: Trade[AnyChain],
    found: SearchResult,
    counterparts: Mapping[Token, Sequence[Token]],
    skipped_hooks: Sequence[str],
    notes: Sequence[str],
) -> SwapgateError:
    sold, bought = trade.token_in, trade.token_out
    amount = format_amount(trade.amount, sold if trade.exact_in else bought)
    versions = " or ".join(f"V{v}" for v in sorted(trade.versions))
    pools = "pools" if trade.versions == ALL_VERSIONS else f"{versions} pools"
    if found.too_small:
        return SwapgateError(Code.AMOUNT_TOO_SMALL, f"{amount} buys no {bought.label} at all. Trade more.")
    if found.connected:
        deed = f"take all of {amount} for {bought.label}" if trade.exact_in else f"deliver {amount}"
        message = f"The {pools} on {trade.chain.name} cannot {deed}. Trade less."
        return SwapgateError(Code.INSUFFICIENT_LIQUIDITY, " ".join((message, *notes)))

    sentences = [f"No path of {pools} joins {sold.label} and {bought.label} on {trade.chain.name}."]
    for token, others in counterparts.items():
        names = ", ".join(other.label for other in others[:_MAX_NAMED])
        sentences.append(
            f"{token.label} swaps for {names}." if others else f"{token.label} has no usable pool."
        )
    if skipped_hooks and 4 in trade.versions:
        sentences.append(unlisted_hooks(skipped_hooks))
    return SwapgateError(Code.POOL_NOT_FOUND, " ".join((*sentences, *notes)), counterparts=counterparts)


def unlisted_hooks(skipped: Sequence[str]) -> str:
    hooks = ", ".join(checksummed(Address(hook.lower())) for hook in skipped[:_MAX_NAMED])
    return f"V4 pools were skipped for their hook, which the owner has not listed: {hooks}."


def partly_searched(trade: Trade[AnyChain], tokens: Sequence[str]) -> str:
    names = " and ".join(
        token.label for token in (trade.token_in, trade.token_out) if token.address in tokens
    )
    return (
        f"Pools of {names} may have been missed, because not all of the chain's logs have been searched. "
        "The owner can name a V4 pool in the chain's `v4_pools`, or use a node with long log ranges."
    )


def unread_pools(pools: Sequence[str]) -> str:
    named = ", ".join(checksummed(Address(pool)) for pool in pools[:_MAX_NAMED])
    return f"Pools that could not be read were left out, and may pay more: {named}."


def impeded_middle(token: Address) -> str:
    return f"Routes through {checksummed(token)} were left out, because it taxes or blocks transfers."


def doubted_middle(token: Address, has_failed: bool) -> str:
    doubt = (
        f"A swap through {checksummed(token)} has failed within the last hour."
        if has_failed
        else f"The node could not test whether {checksummed(token)} taxes or blocks transfers."
    )
    return f"{doubt} A route passes through it only if there is no other."


def tax_percent(rate: Fraction) -> str:
    return format_fixed(rate * 100, 2)


def unfit_for_sale(token: Token, rate: Fraction) -> str:
    return f"V3 pools were left out, because {token.symbol} taxes a sale to them by {tax_percent(rate)}%."


def unfit_for_purchase(token: Token, rate: Fraction | None) -> str:
    return (
        f"{_taxing(token, 'purchase', rate)}, so V3 and V4 pools were left out. Only a V2 pair's minimum "
        "holds for what arrives."
    )


def taxed_resale(token: Token, rate: Fraction) -> str:
    return f"{_taxing(token, 'sale', rate)}, which selling it again will cost."


def taxed_exact_output(trade: Trade, taxes: EndTaxes) -> SwapgateError:
    token, deed = (trade.token_in, "sale") if taxes.sales else (trade.token_out, "purchase")
    rate = max((tax.rate for _, tax in taxes.sales or taxes.purchases), default=None)
    return TaxRefusal(
        Code.INVALID_ARGUMENT,
        f"trade_type: {_taxing(token, deed, rate)}, so no exact output can be assured. Give an exact input.",
        {} if rate is None else {"transfer_tax_percent": tax_percent(rate)},
    )


def own_route_only(token: Token) -> SwapgateError:
    message = (
        f"{token.symbol} has a transfer tax, so only Swapgate's own route on one chain trades it: no "
        "order, cross-chain swap or route of the Trading API does."
    )
    return SwapgateError(Code.ROUTING_ERROR, message)


def _taxing(token: Token, deed: str, rate: Fraction | None) -> str:
    if rate is None:
        return f"{token.symbol} has a tax_bps in the policy"
    return f"{token.symbol} taxes a {deed} by {tax_percent(rate)}%"


def held_counterparts(token: Token, mirror: PoolMirror) -> list[Token]:
    """Deepest first, by how much of the token stands behind each pool's price."""
    wrapped = mirror.chain.wrapped_native.address
    forms = (NATIVE, wrapped) if token.address in (NATIVE, wrapped) else (token.address,)
    depths: Counter[Address] = Counter()
    for state in mirror.states.values():
        pool = state.pool
        if isinstance(state, Concentrated):
            price = max(state.sqrt_price_x96, 1)
            reserves = ((state.liquidity << 96) // price, state.liquidity * price >> 96)
        else:
            reserves = (state.reserve0, state.reserve1)
        for own, other, reserve in zip(
            (pool.token0, pool.token1), (pool.token1, pool.token0), reserves, strict=True
        ):
            if own in forms and reserve:
                depths[other] += reserve
    return [
        mirror.tokens[other]
        for other, _ in depths.most_common()
        if other in mirror.tokens and other not in forms
    ]

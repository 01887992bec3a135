"""GetBalances and GetLimits."""

import asyncio
from collections.abc import Mapping, Sequence
from fractions import Fraction

from swapgate.core.addresses import checksummed
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.substring_match import warnings_of
from swapgate.core.tokens import Token
from swapgate.runtime.messages import amount_message, read_token
from swapgate.v1 import wallet_pb2 as pb
from swapgate_router.api.quotes import usd_text, whole_seconds
from swapgate_router.chains.adapter import ChainAdapter
from swapgate_router.router import Router
from swapgate_router.routing.route import AnyChain
from swapgate_router.routing.token_names import lookalike_warnings

_MAX_TOKENS = 50
_PRICE_PATIENCE_SECONDS = 10
# The account is none of the signer's wallets, or the policy does not have the chain.
_NO_POLICY = (Code.INVALID_ARGUMENT, Code.CHAIN_NOT_SUPPORTED)


async def get_balances(router: Router, request: pb.GetBalancesRequest) -> pb.GetBalancesResponse:
    adapter = router.chain(request.chain)
    if len(request.tokens) > _MAX_TOKENS:
        raise SwapgateError(Code.INVALID_ARGUMENT, f"tokens: give at most {_MAX_TOKENS}.")
    chain, owner = adapter.chain, await adapter.owner(router.signer, request.wallet)
    asked = await router.quoter.names.look_up_all(chain, request.tokens)
    named, gaps = [token for token, _ in asked], list[str]()
    if not named:
        named, gaps = await usual_tokens(router, chain, owner.id or owner.address)
    tokens = list({token.address: token for token in named}.values())
    holdings = await adapter.balances(owner, tokens)
    read = dict(zip(tokens, holdings.units, strict=True))
    if unread := [token for token, units in read.items() if units is None]:
        gaps.append(f"The balance of {_names(unread)} could not be read, so the rows and the total lack it.")
    held = {token: units for token, units in read.items() if units}
    (values, unpriced), (flagged, unchecked) = await asyncio.gather(
        _values(adapter, held), router.quoter.names.flag(chain, [] if asked else list(held))
    )
    rows = held | {token: 0 for token, units in read.items() if units == 0 and (asked or token.is_native)}
    values |= {token: Fraction() for token in rows.keys() - held.keys()}
    marked = {token.address: token for token in flagged}
    shown = {token: marked.get(token.address, token) for token in rows}
    return pb.GetBalancesResponse(
        wallet=checksummed(owner.address),
        account_id=owner.id,
        chain=chain.name,
        balances=[
            pb.Balance(token=amount_message(shown[token], rows[token]), value_usd=usd_text(values.get(token)))
            for token in sorted((t for t in tokens if t in rows), key=lambda token: -values.get(token, 0))
        ],
        total_usd=usd_text(sum(values.values(), Fraction())),
        total_is_partial=bool(gaps or unpriced),
        block_number=holdings.block_number,
        block_age_seconds=whole_seconds(holdings.block_age),
        warnings=[
            *warnings_of(*(match for _, match in asked)),
            *gaps,
            *unpriced,
            *lookalike_warnings(list(shown.values())),
            *unchecked,
            *holdings.warnings,
        ],
    )


async def get_limits(router: Router, request: pb.GetLimitsRequest) -> pb.GetLimitsResponse:
    warnings: list[str] = []
    if request.chain.strip():
        adapter = router.chain(request.chain)
        party = await adapter.wallet(router.signer, request.wallet)
        budget = await router.signer.budget(party.id or party.address, adapter.chain.chain_id, settle=True)
        flagged, unchecked = await router.quoter.names.flag(adapter.chain, [*map(read_token, budget.tokens)])
        for message, token in zip(budget.tokens, flagged, strict=True):
            message.unlisted, message.lookalike = not token.listed, token.lookalike
        warnings = [*lookalike_warnings(flagged), *unchecked]
    else:
        budget = await router.signer.budget(await router.signer.name(request.wallet), 0, settle=True)
    return pb.GetLimitsResponse(
        wallet=budget.wallet,
        limits=budget.limits,
        budgets=budget.budgets,
        paused=budget.paused,
        tokens=budget.tokens,
        payees=budget.payees,
        recipients=budget.recipients,
        warnings=warnings,
    )


async def usual_tokens(router: Router, chain: AnyChain, owner: str) -> tuple[list[Token], list[str]]:
    """With a warning if the policy's tokens are missing."""
    usual = [chain.native, *(base.token for base in chain.base_tokens)]
    try:
        budget = await router.signer.budget(owner, chain.chain_id, prices=False)
    except SwapgateError as error:
        if error.code in _NO_POLICY:
            return usual, []
        return usual, [f"Only the base tokens were read, and not the policy's. {error.message}"]
    return [*map(read_token, budget.tokens), *usual], []


async def _values(
    adapter: ChainAdapter[AnyChain], held: Mapping[Token, int]
) -> tuple[dict[Token, Fraction], list[str]]:
    """In USD, for those that have a price, with a warning that names the others."""
    prices: list[Fraction | None] = [None] * len(held)
    reason = "No pool with enough liquidity leads to a stablecoin."
    try:
        async with asyncio.timeout(_PRICE_PATIENCE_SECONDS):
            prices = await adapter.usd_prices(list(held)) if held else []
    except SwapgateError as error:
        reason = error.message
    except TimeoutError:
        reason = f"Discovery gave no prices in {_PRICE_PATIENCE_SECONDS} s."
    values = {
        token: price * Fraction(units, 10**token.decimals)
        for (token, units), price in zip(held.items(), prices, strict=True)
        if price is not None
    }
    if unpriced := [token for token in held if token not in values]:
        return values, [f"There is no price for {_names(unpriced)}, so the total lacks that. {reason}"]
    return values, []


def _names(tokens: Sequence[Token]) -> str:
    return ", ".join(token.label for token in tokens)

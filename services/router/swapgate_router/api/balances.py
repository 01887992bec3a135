"""GetBalances and GetLimits."""

import asyncio
import contextlib
from fractions import Fraction

from swapgate.core.addresses import checksummed
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.substring_match import warnings_of
from swapgate.core.tokens import Token
from swapgate.runtime.messages import amount_message, read_token
from swapgate.v1 import wallet_pb2 as pb
from swapgate_router.api.quotes import usd_text
from swapgate_router.chains.adapter import ChainAdapter
from swapgate_router.router import Router
from swapgate_router.routing.route import AnyChain

_MAX_TOKENS = 50


async def get_balances(router: Router, request: pb.GetBalancesRequest) -> pb.GetBalancesResponse:
    adapter = router.chain(request.chain)
    if len(request.tokens) > _MAX_TOKENS:
        raise SwapgateError(Code.INVALID_ARGUMENT, f"tokens: give at most {_MAX_TOKENS}.")
    chain, owner = adapter.chain, await adapter.owner(router.signer, request.wallet)
    asked = await asyncio.gather(*(router.quoter.look_up(chain, query) for query in request.tokens))
    usual = [token for token, _ in asked] or await _usual_tokens(router, chain, owner.id or owner.address)
    tokens = list({token.address: token for token in usual}.values())
    held = [
        (token, units)
        for token, units in zip(tokens, await adapter.balances(owner, tokens), strict=True)
        if units or (units == 0 and (asked or token.is_native))
    ]
    values = await asyncio.gather(*(_value(adapter, token, units) for token, units in held))
    rows = sorted(zip(held, values, strict=True), key=lambda row: -(row[1] or 0))
    return pb.GetBalancesResponse(
        wallet=checksummed(owner.address),
        account_id=owner.id,
        chain=chain.name,
        balances=[
            pb.Balance(token=amount_message(*holding), value_usd=usd_text(value)) for holding, value in rows
        ],
        total_usd=usd_text(sum(filter(None, values), Fraction())),
        warnings=warnings_of(*(match for _, match in asked)),
    )


async def get_limits(router: Router, request: pb.GetLimitsRequest) -> pb.GetLimitsResponse:
    if request.chain.strip():
        adapter = router.chain(request.chain)
        party = await adapter.wallet(router.signer, request.wallet)
        budget = await router.signer.budget(party.id or party.address, adapter.chain.chain_id, settle=True)
    else:
        budget = await router.signer.budget(await router.signer.name(request.wallet), 0, settle=True)
    return pb.GetLimitsResponse(
        wallet=budget.wallet,
        limits=budget.limits,
        budgets=budget.budgets,
        paused=budget.paused,
        tokens=budget.tokens,
    )


async def _usual_tokens(router: Router, chain: AnyChain, owner: str) -> list[Token]:
    allowed = []
    with contextlib.suppress(SwapgateError):  # the owner need not be one of the signer's wallets
        allowed = [read_token(token) for token in (await router.signer.budget(owner, chain.chain_id)).tokens]
    return [*allowed, chain.native, *(base.token for base in chain.base_tokens)]


async def _value(adapter: ChainAdapter[AnyChain], token: Token, units: int) -> Fraction | None:
    price = await adapter.usd_price(token) if units else Fraction()
    return None if price is None else price * Fraction(units, 10**token.decimals)

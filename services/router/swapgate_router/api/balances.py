"""GetBalances and GetLimits."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Sequence
from fractions import Fraction
from functools import partial

from swapgate.core.addresses import Address, checksummed
from swapgate.core.chains import Chain
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.hedera_chains import HederaChain
from swapgate.core.substring_match import warnings_of
from swapgate.core.tokens import Token
from swapgate.protocols import multicall
from swapgate.runtime.messages import amount_message, read_token
from swapgate.v1 import wallet_pb2 as pb
from swapgate_router.api.records import usd_text
from swapgate_router.api.writes import usd_price
from swapgate_router.hedera import accounts
from swapgate_router.hedera.account_state import read_balances
from swapgate_router.router import Router

_MAX_TOKENS = 50


async def get_balances(router: Router, request: pb.GetBalancesRequest) -> pb.GetBalancesResponse:
    chain = router.settings.any_chain(request.chain)
    if len(request.tokens) > _MAX_TOKENS:
        raise SwapgateError(Code.INVALID_ARGUMENT, f"tokens: give at most {_MAX_TOKENS}.")
    read: Callable[[Sequence[Token]], Awaitable[list[int]]]
    if isinstance(chain, HederaChain):
        network = router.hedera[chain.name]
        account = await accounts.owner(router.signer, network, request.wallet, "wallet")
        owner, account_id, read = (
            account.address,
            str(account.id),
            partial(read_balances, network, account.id),
        )
    else:
        owner, account_id = await router.signer.owner(request.wallet, "wallet"), ""
        read = partial(_evm_balances, router, chain, owner)
    asked = await asyncio.gather(*(router.quoter.look_up(chain, query) for query in request.tokens))
    usual = [token for token, _ in asked] or await _usual_tokens(router, chain, account_id or owner)
    tokens = list({token.address: token for token in usual}.values())
    held = [
        (token, units)
        for token, units in zip(tokens, await read(tokens), strict=True)
        if units or (units == 0 and (asked or token.is_native))
    ]
    values = await asyncio.gather(*(_value(router, chain, token, units) for token, units in held))
    rows = sorted(zip(held, values, strict=True), key=lambda row: -(row[1] or 0))
    return pb.GetBalancesResponse(
        wallet=checksummed(owner),
        account_id=account_id,
        chain=chain.name,
        balances=[
            pb.Balance(token=amount_message(*holding), value_usd=usd_text(value)) for holding, value in rows
        ],
        total_usd=usd_text(sum(filter(None, values), Fraction())),
        warnings=warnings_of(*(match for _, match in asked)),
    )


async def get_limits(router: Router, request: pb.GetLimitsRequest) -> pb.GetLimitsResponse:
    chain = router.settings.any_chain(request.chain) if request.chain.strip() else None
    if isinstance(chain, HederaChain):
        wallet: str = (await accounts.wallet(router.signer, chain, request.wallet)).id
    elif chain:
        wallet = await router.signer.wallet(request.wallet)
    else:
        wallet = await router.signer.name(request.wallet)
    budget = await router.signer.budget(wallet, chain.chain_id if chain else 0, settle=True)
    return pb.GetLimitsResponse(
        wallet=budget.wallet,
        limits=budget.limits,
        budgets=budget.budgets,
        paused=budget.paused,
        tokens=budget.tokens,
    )


async def _evm_balances(router: Router, chain: Chain, owner: Address, tokens: Sequence[Token]) -> list[int]:
    reads = [multicall.balance(chain.contracts.multicall3, token.address, owner) for token in tokens]
    return await router.networks.node(chain).read_many(reads)


async def _usual_tokens(router: Router, chain: Chain | HederaChain, owner: str) -> list[Token]:
    allowed = []
    with contextlib.suppress(SwapgateError):  # the owner need not be one of the signer's wallets
        allowed = [read_token(token) for token in (await router.signer.budget(owner, chain.chain_id)).tokens]
    return [*allowed, chain.native, *(base.token for base in chain.base_tokens)]


async def _value(router: Router, chain: Chain | HederaChain, token: Token, units: int) -> Fraction | None:
    price = await usd_price(router, chain, token) if units else Fraction()
    return None if price is None else price * Fraction(units, 10**token.decimals)

"""Where the RPCs differ on Hedera: accounts by id, one layer of allowance, and what it lacks."""

import asyncio
from dataclasses import replace

from swapgate.core.addresses import NATIVE, Address, checksummed, is_address, parse_address
from swapgate.core.amounts import format_amount, format_units, is_max, parse_amount
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.hedera import MAX_INT64, EntityId, entity_at, is_entity_id, long_zero, require_int64
from swapgate.core.hedera_chains import HederaChain
from swapgate.core.settings import Settings
from swapgate.core.substring_match import warnings_of
from swapgate.core.tokens import Token
from swapgate.nodes.mirror_node import MirrorNode
from swapgate.nodes.mirror_records import Head
from swapgate.runtime.messages import token_message
from swapgate.v1 import wallet_pb2 as pb
from swapgate_router.api.records import transaction_fields
from swapgate_router.api.writes import submit
from swapgate_router.hedera import accounts
from swapgate_router.hedera.account_state import read_account
from swapgate_router.hedera.network import HederaClient, HederaLane
from swapgate_router.model.plan import ApprovalTerms, Plan
from swapgate_router.pipeline.balance import spendable
from swapgate_router.pipeline.driver import PASSING
from swapgate_router.pipeline.pipeline import WriteCall
from swapgate_router.router import Router
from swapgate_router.routing.discovery_link import Resolved
from swapgate_router.venues.saucerswap.venue import approval_plan, spender_label

NO_PERMIT2 = (
    "Hedera has no Permit2. A swap sets the allowance that it needs, and ApproveToken sets one by hand."
)
NO_POSITIONS = "On Hedera Swapgate only swaps: it does not collect the fees of SaucerSwap's positions."
NO_UNSIGNED = (
    "BuildSwap gives EVM transactions. On Hedera Swapgate sends native ones, which expire within "
    "minutes, so it builds none for other wallets. Use GetQuote or ExecuteSwap."
)


def lacks(reason: str) -> SwapgateError:
    return SwapgateError(Code.CHAIN_NOT_SUPPORTED, reason)


def is_hedera(settings: Settings, chain: str) -> bool:
    try:
        return isinstance(settings.any_chain(chain), HederaChain)
    except SwapgateError:
        return False  # a write's first outcome is returned even once its chain is gone


async def parties(
    router: Router, network: HederaClient, wallet: str, recipient: str
) -> tuple[Address, Address]:
    """Who pays for a swap and who receives it, as its call must name them."""
    payer = await accounts.wallet(router.signer, network.chain, wallet)
    payee = await accounts.recipient(network, recipient) if recipient.strip() else payer
    return payer.address, (payer if payee.id == payer.id else payee).address


async def whole_balance(router: Router, network: HederaClient, token: Token, wallet: str) -> int:
    party = await accounts.owner(router.signer, network, wallet, "wallet")
    standing = await read_account(network, party, token)
    return spendable(token, standing.purse(token, network.operations(party.address, standing.read_at)))


async def check_allowance(router: Router, request: pb.CheckAllowanceRequest) -> pb.CheckAllowanceResponse:
    network = router.hedera[router.settings.any_chain(request.chain).name]
    chain, spender = network.chain, await _spender(network, request.spender)
    token, match = await _token(router, network, request.token, to_show=True)
    needed = require_int64(parse_amount(request.amount, token), "The amount") if request.amount.strip() else 1
    owner = await accounts.owner(router.signer, network, request.owner, "owner")

    async def read(mirror: MirrorNode, _: Head) -> tuple[int, bool]:
        if spender != chain.contracts.router:
            await accounts.existing(mirror, spender, "spender")
        token_id = EntityId(token.hedera_id)
        allowance, holding = await asyncio.gather(
            mirror.allowance(owner.id, token_id, spender), mirror.holding(owner.id, token_id)
        )
        return allowance, holding is not None

    allowance, associated = (MAX_INT64, True) if token.is_native else await network.read_current(read)
    return pb.CheckAllowanceResponse(
        token=token_message(token),
        chain=chain.name,
        owner=checksummed(owner.address),
        spender=checksummed(long_zero(spender)),
        spender_label=spender_label(chain, long_zero(spender)),
        allowance=str(allowance),
        allowance_human="unlimited" if allowance == MAX_INT64 else format_units(allowance, token.decimals),
        is_approved=allowance >= needed,
        approval_needed=allowance < needed,
        associated=associated,
        warnings=warnings_of(match),
    )


async def approve_token(
    router: Router, request: pb.ApproveTokenRequest, call: WriteCall
) -> pb.ApproveTokenResponse:
    async def prepare() -> tuple[HederaLane, Plan]:
        network = router.hedera[router.settings.any_chain(request.chain).name]
        spender = await _spender(network, request.spender)
        token, _ = await _token(router, network, request.token, to_show=False)
        if token.is_native:
            message = "token: HBAR is the native coin, and needs no allowance."
            raise SwapgateError(Code.INVALID_ARGUMENT, message)
        terms = ApprovalTerms(token, long_zero(spender), await _allowance(network, token, request.amount))
        wallet, tariff = (
            await accounts.wallet(router.signer, network.chain, request.wallet),
            await network.tariff(),
        )
        plan = replace(approval_plan(network.chain, terms), usd_prices={NATIVE: tariff.usd_per_hbar})
        return network.lane(wallet.address), plan

    operation = await submit(router, request, call, prepare)
    terms = operation.plan.terms
    assert isinstance(terms, ApprovalTerms)
    return pb.ApproveTokenResponse(
        **transaction_fields(operation, router.settings),
        token=token_message(terms.token),
        spender=checksummed(terms.spender),
        amount=format_units(terms.amount, terms.token.decimals),
        amount_raw=str(terms.amount),
    )


async def _token(router: Router, network: HederaClient, text: str, *, to_show: bool) -> Resolved:
    """Discovery takes the WHBAR token for the coin, yet the token's allowance is one that anyone can drain.

    A token's id or address needs nothing of discovery, so an allowance can be revoked while that is down.
    """
    chain, named = network.chain, None
    if is_entity_id(text):
        named = chain.parse_id(text, "token")
    elif is_address(text.strip()):
        named = entity_at(parse_address(text, "token"))
    if named == chain.wrapped_native.hedera_id:
        return chain.wrapped_native, None
    try:
        if to_show:
            return await router.quoter.look_up(chain, text)
        return await router.quoter.resolve(chain, text), None
    except SwapgateError as error:
        if error.code not in PASSING or not named or (info := await network.mirror.token(named)) is None:
            raise
        return info.token, None


async def _allowance(network: HederaClient, token: Token, text: str) -> int:
    if is_max(text) or text.strip().lower() in ("", "unlimited"):
        message = "On Hedera an allowance is never unlimited. Give an amount, or 0 to revoke."
        raise SwapgateError(Code.INVALID_AMOUNT, message)
    amount = require_int64(parse_amount(text, token, allow_zero=True), "The allowance")
    rules = await network.rules(token) if amount else None
    if rules and (most := rules.max_supply) is not None and amount > most:
        message = f"Hedera refuses an allowance above the token's whole supply, {format_amount(most, token)}."
        raise SwapgateError(Code.INVALID_AMOUNT, message, {"limit": format_units(most, token.decimals)})
    return amount


async def _spender(network: HederaClient, text: str) -> EntityId:
    name = text.strip().lower()
    if name == "permit2":
        raise lacks(NO_PERMIT2)
    if name in ("", "router"):
        return network.chain.contracts.router
    if not name.startswith("0x"):
        return network.chain.parse_id(text, "spender")
    return entity_at(parse_address(text, "spender")) or (await accounts.anyone(network, text, "spender")).id

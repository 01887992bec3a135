"""Allowances on Hedera: one layer, spenders by id, and none that is unlimited."""

import asyncio
from dataclasses import dataclass

from swapgate.core.addresses import NATIVE, Address, is_address, parse_address
from swapgate.core.amounts import format_amount, format_units, parse_amount
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.hedera import MAX_INT64, EntityId, entity_at, is_entity_id, long_zero, require_int64
from swapgate.core.tokens import Token
from swapgate.nodes.mirror_node import MirrorNode
from swapgate.nodes.mirror_records import Head
from swapgate_router.hedera import accounts
from swapgate_router.hedera.network import HederaClient
from swapgate_router.hedera.records import HEDERA
from swapgate_router.model.plan import ApprovalTerms, Plan
from swapgate_router.pipeline.signing import PASSING
from swapgate_router.routing.quoter import Quoter
from swapgate_router.routing.token_names import Resolved
from swapgate_router.signer_client import SignerClient
from swapgate_router.venues.allowances.allowances import (
    AllowanceReport,
    Allowances,
    approval_plan,
    asks_unlimited,
    require_token,
)

NO_PERMIT2 = (
    "Hedera has no Permit2. A swap sets the allowance that it needs, and ApproveToken sets one by hand."
)


@dataclass(frozen=True)
class HederaAllowances(Allowances):
    """The allowances that Hedera itself keeps."""

    network: HederaClient
    quoter: Quoter

    async def read(
        self, signer: SignerClient, owner: str, token: str, spender: str, needed: str
    ) -> AllowanceReport:
        network, to = self.network, await _spender(self.network, spender)
        found, _ = resolved = await _token(self.quoter, network, token, to_show=True)
        least = require_int64(parse_amount(needed, found), "The amount") if needed.strip() else 1
        holder, token_id = await accounts.owner(signer, network, owner, "owner"), EntityId(found.hedera_id)

        async def read(mirror: MirrorNode, _: Head) -> tuple[int, bool]:
            if not self._label(to):
                await accounts.existing(mirror, to, "spender")
            allowance, holding = await asyncio.gather(
                mirror.allowance(holder.id, token_id, to), mirror.holding(holder.id, token_id)
            )
            return allowance, holding is not None

        amount, associated = (MAX_INT64, True) if found.is_native else await network.read_current(read)
        named = holder.address, long_zero(to), self._label(to)
        return AllowanceReport(resolved, *named, amount, amount == MAX_INT64, least, associated=associated)

    async def plan(self, wallet: Address, token: str, spender: str, amount: str) -> Plan:
        """The terms name the spender by its id's own address, never by an alias."""
        network, to = self.network, await _spender(self.network, spender)
        found, _ = await _token(self.quoter, network, token, to_show=False)
        require_token(found)
        terms = ApprovalTerms(found, long_zero(to), await _allowance(network, found, amount))
        prices = {NATIVE: (await network.fees()).usd_per_hbar}
        return approval_plan(terms, self._label(to) or to, usd_prices=prices, executor=HEDERA)

    def label(self, spender: Address) -> str:
        entity = entity_at(spender)
        return self._label(entity) if entity else ""

    def _label(self, spender: EntityId) -> str:
        contracts = self.network.chain.contracts
        return {contracts.v1_router: "SaucerSwap V1 router", contracts.router: "SaucerSwap V2 router"}.get(
            spender, ""
        )


async def _token(quoter: Quoter, network: HederaClient, text: str, *, to_show: bool) -> Resolved:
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
            return await quoter.look_up(chain, text)
        return await quoter.resolve(chain, text), None
    except SwapgateError as error:
        if error.code not in PASSING or not named or (info := await network.mirror.token(named)) is None:
            raise
        return info.token, None


async def _allowance(network: HederaClient, token: Token, text: str) -> int:
    if asks_unlimited(text):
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
        raise SwapgateError(Code.CHAIN_NOT_SUPPORTED, NO_PERMIT2)
    if name in ("", "router"):
        return network.chain.contracts.router
    if name == "v1-router":
        if router := network.chain.contracts.v1_router:
            return router
        message = f"spender: the settings of {network.chain.name} have no contracts.v1_router."
        raise SwapgateError(Code.INVALID_ARGUMENT, message)
    if not name.startswith("0x"):
        return network.chain.parse_id(text, "spender")
    return entity_at(parse_address(text, "spender")) or (await accounts.anyone(network, text, "spender")).id

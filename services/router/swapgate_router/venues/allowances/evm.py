"""Approvals and Permit2 permits on an EVM chain."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from swapgate.core.addresses import Address, checksummed, is_address, parse_address
from swapgate.core.amounts import format_amount, parse_amount
from swapgate.core.chains import Chain
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.tokens import Token
from swapgate.nodes.evm import EvmNode
from swapgate.protocols import erc20, permit2
from swapgate.protocols.abi import MAX_UINT256
from swapgate_router.evm.allowances import approval_calls
from swapgate_router.evm.venue import PermitTerms
from swapgate_router.model.plan import ApprovalTerms, Plan
from swapgate_router.routing.quoter import Quoter
from swapgate_router.signer_client import SignerClient
from swapgate_router.venues.allowances.allowances import (
    AllowanceReport,
    Allowances,
    approval_plan,
    asks_unlimited,
    require_token,
)


@dataclass(frozen=True)
class EvmAllowances(Allowances):
    """A token's own allowances, with Permit2's on top."""

    node: EvmNode
    quoter: Quoter

    async def read(
        self, signer: SignerClient, owner: str, token: str, spender: str, needed: str
    ) -> AllowanceReport:
        node, chain, contract = self.node, self.node.chain, self.node.chain.contracts.permit2
        to = read_spender(chain, spender, contract)
        found, _ = resolved = await self.quoter.look_up(chain, token)
        least = parse_amount(needed, found) if needed.strip() else 1
        holder, amount, permit = await signer.owner(owner, "owner"), MAX_UINT256, None
        if not found.is_native:
            # The owner's revocations and other programs' approvals do not pass through this router.
            outer = erc20.ALLOWANCE.read(found.address, holder, to)
            inner = permit2.allowance(contract, holder, found.address, chain.router)
            (amount, permit), block = await node.read_latest([outer, inner], newest=True)
            if stale := node.view.staleness(block):
                raise stale
            if amount is None or permit is None:
                message = f"The allowance of {found.symbol} cannot be read: the contract reverts."
                raise SwapgateError(Code.UPSTREAM_UNAVAILABLE, message)
        is_unlimited = amount >= erc20.UNLIMITED_FROM
        return AllowanceReport(
            resolved, holder, to, spender_label(chain, to), amount, is_unlimited, least, permit
        )

    async def plan(self, wallet: Address, token: str, spender: str, amount: str) -> Plan:
        node, chain = self.node, self.node.chain
        to, found = read_spender(chain, spender, chain.contracts.permit2), await self._token(token, amount)
        units = MAX_UINT256 if asks_unlimited(amount) else parse_amount(amount, found, allow_zero=True)
        require_token(found)
        calls = await approval_calls(node, wallet, found.address, to, units)
        return approval_plan(ApprovalTerms(found, to, units), _named(chain, to), calls=tuple(calls))

    def label(self, spender: Address) -> str:
        return spender_label(self.node.chain, spender)

    async def _token(self, text: str, amount: str) -> Token:
        """A revocation by address needs nothing of discovery, so it works while that is down."""
        try:
            return await self.quoter.resolve(self.node.chain, text)
        except SwapgateError as error:
            if error.code is not Code.UPSTREAM_UNAVAILABLE or amount.strip() != "0" or not is_address(text):
                raise
            address = parse_address(text, "token")
            return Token(address, checksummed(address), decimals=0, listed=False)


def read_spender(chain: Chain, text: str, default: Address) -> Address:
    names = {"": default, "permit2": chain.contracts.permit2, "router": chain.router}
    return names.get(text.strip().lower()) or parse_address(text, "spender")


def spender_label(chain: Chain, spender: Address) -> str:
    routers = {address: f"Universal Router {version}" for version, address in chain.contracts.routers.items()}
    return {chain.contracts.permit2: "Permit2", **routers}.get(spender, "")


async def permit_plan(
    node: EvmNode,
    wallet: Address,
    amounts: Sequence[tuple[Token, int]],
    spender: Address,
    seconds: int,
    batch: bool,
) -> Plan:
    tokens, address = tuple(token for token, _ in amounts), node.chain.contracts.permit2
    for token in tokens:
        require_token(token)
        if tokens.count(token) > 1:
            raise SwapgateError(
                Code.INVALID_ARGUMENT, f"tokens: {token.symbol} stands twice. Give one amount."
            )
    # A stranger may just have used the permit before this one, and with it the nonce.
    reads = [permit2.allowance(address, wallet, token.address, spender) for token in tokens]
    current, block = await node.read_latest(reads, newest=True)
    if stale := node.view.staleness(block):
        raise stale
    if None in current:
        raise SwapgateError(Code.UPSTREAM_UNAVAILABLE, "Permit2 did not answer. Run `swapgate doctor`.")
    expiry = int(time.time()) + seconds
    details = tuple(
        permit2.PermitDetails(token.address, amount, expiry, allowance.nonce)
        for (token, amount), allowance in zip(amounts, current, strict=True)
    )
    what = ", ".join(format_amount(amount, token) for token, amount in amounts)
    return Plan(
        terms=PermitTerms(tokens, permit2.Permit(details, spender, expiry, batch)),
        identity=f"permit {spender} {[(entry.token, entry.amount) for entry in details]}",
        summary=f"Permit {_named(node.chain, spender)} to spend {what}",
        seconds=seconds,
        deadline=expiry,
    )


def _named(chain: Chain, spender: Address) -> str:
    return spender_label(chain, spender) or checksummed(spender)

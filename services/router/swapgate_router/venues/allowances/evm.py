"""Allowances that a caller asks for by name: approvals and permits."""

import time
from collections.abc import Sequence

from swapgate.core.addresses import Address, checksummed, parse_address
from swapgate.core.amounts import format_amount, format_units
from swapgate.core.chains import Chain
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.tokens import Token
from swapgate.nodes.evm import EvmNode
from swapgate.protocols import erc20, permit2
from swapgate_router.evm.allowances import approval_calls
from swapgate_router.model.plan import DEFAULT_SECONDS, ApprovalTerms, PermitTerms, Plan


def read_spender(chain: Chain, text: str, default: Address) -> Address:
    names = {"": default, "permit2": chain.contracts.permit2, "router": chain.router}
    return names.get(text.strip().lower()) or parse_address(text, "spender")


def spender_label(chain: Chain, spender: Address) -> str:
    routers = {address: f"Universal Router {version}" for version, address in chain.contracts.routers.items()}
    return {chain.contracts.permit2: "Permit2", **routers}.get(spender, "")


def allowance_text(units: int, token: Token) -> str:
    return "unlimited" if units >= erc20.UNLIMITED_FROM else format_units(units, token.decimals)


async def approval_plan(node: EvmNode, wallet: Address, terms: ApprovalTerms) -> Plan:
    token, spender = terms.token, _named(node.chain, terms.spender)
    _require_erc20(token)
    current = await node.read(erc20.ALLOWANCE.read(token.address, wallet, terms.spender))
    approve = f"Let {spender} spend {allowance_text(terms.amount, token)} {token.symbol}"
    return Plan(
        terms=terms,
        identity=f"approve {token.address} {terms.spender} {terms.amount}",
        summary=approve if terms.amount else f"Revoke the {token.symbol} allowance of {spender}",
        seconds=DEFAULT_SECONDS,
        deadline=int(time.time()) + DEFAULT_SECONDS,
        calls=tuple(await approval_calls(node, wallet, token.address, terms.spender, terms.amount, current)),
    )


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
        _require_erc20(token)
        if tokens.count(token) > 1:
            raise SwapgateError(
                Code.INVALID_ARGUMENT, f"tokens: {token.symbol} stands twice. Give one amount."
            )
    standing = await node.read_many([permit2.allowance(address, wallet, t.address, spender) for t in tokens])
    if None in standing:
        raise SwapgateError(Code.UPSTREAM_UNAVAILABLE, "Permit2 did not answer. Run `swapgate doctor`.")
    expiry = int(time.time()) + seconds
    details = tuple(
        permit2.PermitDetails(token.address, amount, expiry, allowance.nonce)
        for (token, amount), allowance in zip(amounts, standing, strict=True)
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


def _require_erc20(token: Token) -> None:
    if token.is_native:
        raise SwapgateError(
            Code.INVALID_ARGUMENT, f"token: {token.symbol} is the native coin, and needs no allowance."
        )

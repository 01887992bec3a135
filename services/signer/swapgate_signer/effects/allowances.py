"""Allowances on both layers: a token's `approve`, Permit2's `approve`, and permits."""

from swapgate.core.addresses import NATIVE, Address, checksummed
from swapgate.core.chains import Chain
from swapgate.protocols import canonical, erc20, permit2
from swapgate.protocols.permit2 import Permit
from swapgate.protocols.transactions import Transaction
from swapgate_signer.effects.limits import MAX_PERMIT_ENTRIES, require_at_most
from swapgate_signer.effects.model import AllowanceGrant, Effects, Kind, Layer, not_allowed


def read_token_approval(tx: Transaction, chain: Chain) -> Effects:
    spender, amount = canonical.arguments(erc20.APPROVE, tx.data)
    return _approval(AllowanceGrant(Layer.TOKEN, tx.to, spender, amount), chain)


def read_permit2_approval(tx: Transaction, chain: Chain) -> Effects:
    token, spender, amount, expiration = canonical.arguments(permit2.APPROVE, tx.data)
    return _approval(AllowanceGrant(Layer.PERMIT2, token, spender, amount, expiration), chain)


def permit_grants(permit: Permit, embedded: bool) -> tuple[AllowanceGrant, ...]:
    require_at_most(MAX_PERMIT_ENTRIES if permit.batch else 1, permit.details, "tokens in one permit")
    tokens = {entry.token for entry in permit.details}
    if not tokens:
        raise not_allowed("a permit names no token")
    if len(tokens) < len(permit.details):
        raise not_allowed("a permit names a token twice")
    if NATIVE in tokens:
        raise not_allowed("a permit names the native coin, which has no allowances")
    _require_fits(permit.sig_deadline, 256, "deadline")
    for entry in permit.details:
        _require_fits(entry.amount, 160, "amount")
        _require_fits(entry.expiration, 48, "expiration")
        _require_fits(entry.nonce, 48, "nonce")
    return tuple(
        AllowanceGrant(Layer.PERMIT2, entry.token, permit.spender, entry.amount, entry.expiration, embedded)
        for entry in permit.details
    )


def _approval(grant: AllowanceGrant, chain: Chain) -> Effects:
    if grant.token == NATIVE or _is_pinned(grant.token, chain):
        raise not_allowed(f"it sets an allowance on {checksummed(grant.token)}, which is not an ERC-20 token")
    return Effects(Kind.APPROVAL if grant.amount else Kind.RECOVERY, allowances=(grant,))


def _is_pinned(address: Address, chain: Chain) -> bool:
    return any(address == pinned for _, pinned in chain.contracts)


def _require_fits(value: int, bits: int, name: str) -> None:
    if not 0 <= value < 2**bits:
        raise not_allowed(f"a permit's {name} does not fit {bits} bits")

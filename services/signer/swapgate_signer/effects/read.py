"""The way in. Both readers are pure: they know no policy and no clock.

They raise SAFETY_PAYLOAD_NOT_ALLOWED for whatever is not understood or cannot be bounded.
"""

from swapgate.core.addresses import NATIVE, Address, checksummed
from swapgate.core.chains import Chain
from swapgate.protocols import canonical, erc20, uniswapx
from swapgate.protocols.abi import MalformedData, to_hex
from swapgate.protocols.permit2 import Permit
from swapgate.protocols.transactions import Transaction
from swapgate_signer.effects.allowances import permit_grants, read_permit2_approval, read_token_approval
from swapgate_signer.effects.cross_chain import read_deposit, read_opening
from swapgate_signer.effects.limits import MAX_CALLDATA_BYTES, require_at_most
from swapgate_signer.effects.model import Effects, Inflow, Kind, Outflow, not_allowed, payment
from swapgate_signer.effects.open_intents import read_escrow_call
from swapgate_signer.effects.orders import read_invalidation
from swapgate_signer.effects.positions import read_v3_collection, read_v4_collection
from swapgate_signer.effects.router_call import read_router_call


def read_transaction(tx: Transaction, wallet: Address, chain: Chain) -> Effects:
    require_at_most(MAX_CALLDATA_BYTES, tx.data, "bytes of calldata")
    if tx.chain_id != chain.chain_id:
        raise not_allowed(f"it is for chain {tx.chain_id}, not {chain.name}")
    if not 0 <= tx.value < 2**256:
        raise not_allowed("its value does not fit 256 bits")
    for version, router in chain.contracts.routers.items():
        if tx.to == router:
            try:
                return read_router_call(tx, wallet, chain, version)
            except MalformedData as error:
                raise not_allowed(f"read as a call to Universal Router {version}, {error}") from None
    try:
        return _read_simple_call(tx, wallet, chain)
    except MalformedData as error:
        raise not_allowed(f"read as a call to {checksummed(tx.to)}, {error}") from None


def read_permit(permit: Permit, wallet: Address, chain: Chain) -> Effects:
    """The signer supplies the domain, so a permit means the same for every wallet and chain."""
    return Effects(Kind.PERMIT, allowances=permit_grants(permit, embedded=False), expiry=permit.sig_deadline)


def _read_simple_call(tx: Transaction, wallet: Address, chain: Chain) -> Effects:
    selector, wrapped = tx.data[:4], chain.wrapped_native.address
    if not tx.data:
        if tx.to != wallet or tx.value:
            return payment(NATIVE, tx.value, tx.to, wallet)
        return Effects(Kind.RECOVERY)
    if tx.to == wrapped and selector == erc20.DEPOSIT.selector:
        canonical.arguments(erc20.DEPOSIT, tx.data)
        return _wrap(NATIVE, wrapped, tx.value, wallet)
    if tx.to == chain.spoke_pool:
        return read_deposit(tx, wallet, chain)
    if chain.open_intents and tx.to == chain.open_intents.escrow:
        return read_escrow_call(tx, wallet, chain, chain.open_intents)
    if tx.value:
        raise not_allowed("it sends value with a call that is neither a swap nor a wrap")
    if tx.to == chain.origin_settler:
        return read_opening(tx.data, wallet, chain)
    if tx.to == wrapped and selector == erc20.WITHDRAW.selector:
        (amount,) = canonical.arguments(erc20.WITHDRAW, tx.data)
        return _wrap(wrapped, NATIVE, amount, wallet)
    if tx.to == chain.contracts.permit2 and selector == uniswapx.INVALIDATE_NONCES.selector:
        return read_invalidation(tx.data)
    if tx.to == chain.contracts.permit2:
        return read_permit2_approval(tx, chain)
    # These two come before `approve`, which on a position manager would give the position away.
    if tx.to == chain.contracts.v3_position_manager:
        return read_v3_collection(tx.data, wallet)
    if tx.to == chain.contracts.v4_position_manager:
        return read_v4_collection(tx.data, wallet)
    if selector == erc20.APPROVE.selector:
        return read_token_approval(tx, chain)
    if selector == erc20.TRANSFER.selector and tx.to != NATIVE:
        recipient, amount = canonical.arguments(erc20.TRANSFER, tx.data)
        return payment(tx.to, amount, recipient, wallet)
    raise not_allowed(f"function {to_hex(selector)} of {checksummed(tx.to)} is not one that it knows")


def _wrap(given: Address, received: Address, amount: int, wallet: Address) -> Effects:
    if not amount:
        raise not_allowed("it wraps or unwraps nothing")
    return Effects(
        Kind.WRAP,
        most_out=(Outflow(given, amount),),
        least_in=(Inflow(wallet, received, amount),),
        recipients=frozenset({wallet}),
    )

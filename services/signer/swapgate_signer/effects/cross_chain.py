"""Across deposits, ERC-7683 orders, and the call that opens such an order.

A filler is repaid only for a fill with the deposit's own recipient, token and amount. Only the depositor's
signature could change those, and the signer has no way to give one.
"""

from dataclasses import replace

from swapgate.core.addresses import NATIVE, Address, checksummed
from swapgate.core.chains import Chain
from swapgate.protocols import across, erc7683
from swapgate.protocols.abi import MalformedData, to_hex
from swapgate.protocols.across import Deposit
from swapgate.protocols.erc7683 import GaslessCrossChainOrder
from swapgate.protocols.transactions import Transaction
from swapgate_signer.effects.limits import MAX_ORDER_BYTES, require_at_most
from swapgate_signer.effects.model import (
    CrossChainTerms,
    Effects,
    Inflow,
    Kind,
    OrderOpening,
    Outflow,
    not_allowed,
)


def read_deposit(tx: Transaction, wallet: Address, chain: Chain) -> Effects:
    if tx.data[:4] not in across.DEPOSIT_SELECTORS:
        raise not_allowed(f"function {to_hex(tx.data[:4])} of Across's SpokePool is not one that it knows")
    deposit = across.decode_deposit(tx.data)
    effects = _trade(deposit, wallet, chain, deposit.quote_timestamp)
    if tx.value:
        if (deposit.input_token, deposit.input_amount) != (chain.wrapped_native.address, tx.value):
            raise not_allowed("its value is not the deposit's input")
        effects = replace(effects, most_out=(Outflow(NATIVE, tx.value),))
    return replace(effects, expiry=deposit.quote_timestamp + across.QUOTE_SECONDS)


def decode_cross_chain_order(data: bytes) -> GaslessCrossChainOrder:
    require_at_most(MAX_ORDER_BYTES, data, "bytes in an order")
    try:
        return erc7683.decode_order(data)
    except MalformedData as error:
        raise not_allowed(f"read as an ERC-7683 order, {error}") from None


def read_cross_chain_order(order: GaslessCrossChainOrder, wallet: Address, chain: Chain) -> Effects:
    if chain.origin_settler is None:
        raise not_allowed(f"{chain.name} has no `origin_settler` for ERC-7683 orders")
    if order.origin_settler != chain.origin_settler:
        named, pinned = checksummed(order.origin_settler), checksummed(chain.origin_settler)
        raise not_allowed(f"its settler is {named}, and the chain's is {pinned}")
    if order.origin_chain_id != chain.chain_id:
        raise not_allowed(f"its origin is chain {order.origin_chain_id}, not {chain.name}")
    effects = _trade(erc7683.as_deposit(order), wallet, chain, deposit_nonce=order.data.deposit_nonce)
    return replace(effects, expiry=order.open_deadline, is_order=True)


def read_opening(data: bytes, wallet: Address, chain: Chain) -> Effects:
    """The settler takes nothing from the sender as such: all that moves, the order's signature lets move.

    It takes the input through Permit2 alone, whoever sends the call, and each nonce works once.
    """
    order, signature = erc7683.decode_open_for(data)
    expiry = read_cross_chain_order(order, wallet, chain).expiry
    return Effects(Kind.OPENING, expiry=expiry, opening=OrderOpening(erc7683.encode_order(order), signature))


def _trade(
    deposit: Deposit, wallet: Address, chain: Chain, quoted_at: int | None = None, deposit_nonce: int = 0
) -> Effects:
    if deposit.depositor != wallet:
        raise not_allowed(
            f"its depositor, who gets any refund, is {checksummed(deposit.depositor)}, not the wallet"
        )
    if deposit.message:
        raise not_allowed("it has a message attached")
    # Older SpokePools read an output token of zero as "whichever is the input's equivalent".
    if NATIVE in (deposit.input_token, deposit.output_token):
        raise not_allowed(
            "it names the zero address as a token, where the native coin goes by its wrapped form"
        )
    terms = CrossChainTerms(
        "across",
        deposit.destination_chain_id,
        deposit.fill_deadline,
        deposit.exclusivity,
        quoted_at,
        deposit_nonce,
    )
    paid = Inflow(deposit.recipient, deposit.output_token, deposit.output_amount)
    return crossing_trade(Outflow(deposit.input_token, deposit.input_amount), paid, terms, chain)


def crossing_trade(spent: Outflow, paid: Inflow, terms: CrossChainTerms, chain: Chain) -> Effects:
    """A trade by any bridge."""
    if terms.chain_id == chain.chain_id:
        raise not_allowed("its destination is its origin")
    if not spent.amount:
        raise not_allowed("it deposits nothing")
    return Effects(
        Kind.TRADE,
        most_out=(spent,),
        least_in=(paid,) if paid.amount else (),
        recipients=frozenset({paid.recipient}),
        crossing=terms,
    )

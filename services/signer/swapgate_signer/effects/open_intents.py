"""The two calls to the Open Intents escrow: `open` and `refund`.

The escrow releases an input when the order's own oracle attests a log of the order's own settler, so both
must be the pinned ones. The settler is the destination's, which `land` compares.
"""

from dataclasses import replace

from swapgate.core.addresses import Address, checksummed
from swapgate.core.chains import Chain, OpenIntents
from swapgate.protocols import open_intents
from swapgate.protocols.across import as_address, as_word
from swapgate.protocols.transactions import Transaction
from swapgate_signer.effects.cross_chain import crossing_trade
from swapgate_signer.effects.model import (
    CrossChainTerms,
    Effects,
    Inflow,
    Kind,
    OrderRefund,
    Outflow,
    not_allowed,
)


def read_escrow_call(tx: Transaction, wallet: Address, chain: Chain, pinned: OpenIntents) -> Effects:
    is_refund = tx.data[:4] == open_intents.REFUND.selector
    order = open_intents.decode_refund(tx.data) if is_refund else open_intents.decode_open(tx.data)
    if order.user != wallet:
        raise not_allowed(f"its user, who gets any refund, is {checksummed(order.user)}, not the wallet")
    if order.origin_chain_id != chain.chain_id:
        raise not_allowed(f"its origin is chain {order.origin_chain_id}, not {chain.name}")
    call = (open_intents.refund_call if is_refund else open_intents.open_call)(pinned.escrow, order)
    if tx.value != call.value:
        raise not_allowed("its value is not the native coin that the escrow takes")
    if is_refund:  # whatever the other terms are, it only brings the inputs back
        return Effects(Kind.RECOVERY, refund=OrderRefund(open_intents.order_id(pinned.escrow, order), call))
    return _read_open(order, chain, pinned)


def _read_open(order: open_intents.Order, chain: Chain, pinned: OpenIntents) -> Effects:
    if len(order.inputs) != 1 or len(order.outputs) != 1:
        raise not_allowed("it must have one input and one output")
    ((token, amount),), (output,) = order.inputs, order.outputs
    # The origin's oracle files each proof under its own address, so the output names it too.
    if (order.input_oracle, output.oracle) != (pinned.oracle, as_word(pinned.oracle)):
        raise not_allowed(f"it names another oracle than the chain's, {checksummed(pinned.oracle)}")
    if output.callback_data:
        raise not_allowed("it has a callback attached")
    if order.expires < order.fill_deadline:
        raise not_allowed("it expires before its fill deadline")
    terms = CrossChainTerms(
        "open-intents",
        output.chain_id,
        order.fill_deadline,
        open_intents.exclusive_until(output),
        settler=as_address(output.settler),
        refund_after=order.expires,
    )
    spent = Outflow(as_address(token.to_bytes(32)), amount)
    paid = Inflow(as_address(output.recipient), as_address(output.token), output.amount)
    return replace(crossing_trade(spent, paid, terms, chain), expiry=order.fill_deadline)

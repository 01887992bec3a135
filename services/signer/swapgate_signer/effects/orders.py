"""UniswapX orders, and the call that cancels them.

The signer derives the permit from the order, so Permit2 caps the input at the order's own most. Each reactor
holds an output to its signed floor, whatever the cosigner, the filler, the base fee and the tip do:

Exclusive Dutch  The filler picks the moment. Overriding exclusivity only raises the output.
Dutch V2         The cosigner sets the times, and may only improve the start amounts.
Dutch V3         The cosigner sets the start block. The reactor clamps what the curve and the base fee give.
Priority         A tip only lowers the input or raises the output.
"""

from swapgate.core.addresses import NATIVE, Address, checksummed
from swapgate.core.chains import Chain, OrderType
from swapgate.protocols import canonical, uniswapx
from swapgate.protocols.abi import MalformedData
from swapgate.protocols.uniswapx_orders import NOBODY, Order, worst_case
from swapgate_signer.effects.limits import MAX_ORDER_BYTES, MAX_ORDER_OUTPUTS, require_at_most
from swapgate_signer.effects.model import Effects, FeePayment, Inflow, Kind, Outflow, not_allowed

_NEED_NO_COSIGNER = ("dutch", "priority")


def decode_order(order_type: OrderType, data: bytes) -> Order:
    require_at_most(MAX_ORDER_BYTES, data, "bytes in an order")
    try:
        return uniswapx.decode_order(order_type, data)
    except MalformedData as error:
        raise not_allowed(f"read as a {order_type} order, {error}") from None


def read_order(order: Order, wallet: Address, chain: Chain) -> Effects:
    """The trade pays the wallet or, if no output does, the first output's recipient. The rest are fees."""
    _require_known_parties(order, wallet, chain)
    _require_one_pair(order)
    worst, bought = worst_case(order), order.outputs[0].token
    payee = wallet if (bought, wallet) in worst.least_out else order.outputs[0].recipient
    least = worst.least_out[bought, payee]
    return Effects(
        Kind.TRADE,
        most_out=(Outflow(worst.token_in, worst.most_in),),
        least_in=(Inflow(payee, bought, least),) if least else (),
        recipients=frozenset({payee}),
        fees=tuple(
            FeePayment(output.recipient, bought, max(output.start_amount, output.least))
            for output in order.outputs
            if output.recipient != payee
        ),
        expiry=order.info.deadline,
        is_order=True,
    )


def read_invalidation(data: bytes) -> Effects:
    _, mask = canonical.arguments(uniswapx.INVALIDATE_NONCES, data)
    if not mask:
        raise not_allowed("it invalidates no nonce")
    return Effects(Kind.RECOVERY, voided_nonces=mask.bit_count())


def _require_known_parties(order: Order, wallet: Address, chain: Chain) -> None:
    info = order.info
    if (reactor := chain.reactors.get(order.type)) is None:
        raise not_allowed(f"{chain.name} has no reactor for {order.type} orders")
    if info.reactor != reactor:
        named = checksummed(info.reactor)
        raise not_allowed(f"its spender is {named}, and the {order.type} reactor is {checksummed(reactor)}")
    if info.swapper != wallet:
        raise not_allowed(f"its swapper is {checksummed(info.swapper)}, not the wallet")
    if info.validation_contract != NOBODY or info.validation_data:
        raise not_allowed("it has a validation contract, or data for one")
    # On V2 and V3 the zero address is no absent cosigner: it is what a bad signature recovers to.
    if order.cosigner not in ((NOBODY,) if order.type in _NEED_NO_COSIGNER else ()) + chain.cosigners:
        raise not_allowed(f"its cosigner {checksummed(order.cosigner)} is not among the chain's `cosigners`")


def _require_one_pair(order: Order) -> None:
    require_at_most(MAX_ORDER_OUTPUTS, order.outputs, "outputs")
    sold, bought = order.input, {output.token for output in order.outputs}
    if sold.token == NATIVE:
        raise not_allowed("it sells the native coin, which Permit2 cannot move")
    if not sold.most:
        raise not_allowed("it sells nothing")
    if sold.start_amount > sold.most:
        raise not_allowed("its input starts above what its permit allows")
    if len(bought) != 1 or sold.token in bought:
        raise not_allowed("its outputs must all be one token, other than the one that it sells")

"""UniswapX orders of each type, by their worst amounts, and the requests that ask the signer for them."""

import uuid
from dataclasses import replace

from swapgate.protocols import uniswapx
from swapgate.protocols import uniswapx_orders as x
from swapgate.protocols.abi import to_hex
from swapgate.v1 import order_pb2
from swapgate.v1 import signer_pb2 as pb

TYPES = ("dutch", "dutch_v2", "dutch_v3", "priority")


def make_order(kind, chain, swapper, sold, most, outputs, deadline, nonce=1, rising_input=False):
    """`outputs` are (token, least, recipient). They start a tenth higher, or the input a tenth lower."""
    info, cosigner = x.OrderInfo(chain.reactors[kind], swapper, nonce, deadline), chain.cosigners[0]
    first = most - most // 10 if rising_input else most
    paid = [
        (token, least if rising_input else least + least // 10, least, to) for token, least, to in outputs
    ]
    if kind == "priority":
        bought = tuple(
            x.PriorityOutput(token, least, int(not rising_input), to) for token, _, least, to in paid
        )
        return x.PriorityOrder(info, cosigner, 0, 0, x.PriorityInput(sold, most, int(rising_input)), bought)
    if kind == "dutch_v3":
        # Each curve runs past its bound, which the reactor must hold.
        bought = tuple(
            x.V3Output(t, start, x.DecayCurve.of([1], [start]), to, least) for t, start, least, to in paid
        )
        given = x.V3Input(sold, first, x.DecayCurve.of([1], [-most]), most)
        return x.V3DutchOrder(info, cosigner, 0, given, bought)
    given, bought = x.DutchInput(sold, first, most), tuple(x.DutchOutput(*output) for output in paid)
    if kind == "dutch_v2":
        return x.V2DutchOrder(info, cosigner, given, bought)
    return x.ExclusiveDutchOrder(info, 1, 2, x.NOBODY, 0, given, bought)


def with_info(order, **changes):
    return replace(order, info=replace(order.info, **changes))


def order_request(order, chain_id, **fields):
    message = pb.UniswapXOrder(
        order_type=order_pb2.OrderType.Value(f"ORDER_TYPE_{order.type.upper()}"),
        encoded_order=to_hex(uniswapx.encode_order(order)),
    )
    usual = {"request_id": uuid.uuid4().hex, "chain_id": chain_id, "uniswapx_order": message}
    return pb.SignTypedDataRequest(**(usual | fields))

"""UniswapX orders as the hosted services make, cosign and show them."""

import secrets
from dataclasses import replace
from typing import Any

from coincurve import PrivateKey, PublicKey
from eth_hash.auto import keccak

from swapgate.core.addresses import checksummed
from swapgate.core.chains import OrderType
from swapgate.protocols import uniswapx, uniswapx_json
from swapgate.protocols.abi import to_hex
from swapgate.protocols.uniswapx_orders import (
    CosignedOrder,
    DecayCurve,
    DutchInput,
    DutchOutput,
    ExclusiveDutchOrder,
    Order,
    OrderInfo,
    PriorityCosignerData,
    PriorityInput,
    PriorityOrder,
    PriorityOutput,
    V2CosignerData,
    V2DutchOrder,
    V3CosignerData,
    V3DutchOrder,
    V3Input,
    V3Output,
)
from swapgate_devnet.accounts import COSIGNER, COSIGNER_KEY
from swapgate_devnet.hosted.terms import StatedTerms

_V2_DELAY_SECONDS, _V2_DECAY_SECONDS = 24, 60  # as on Ethereum
_V3_DELAY_BLOCKS, _V3_DECAY_BLOCKS = 5, 4
_AUCTION_BLOCKS = 20


def sign(key: bytes, digest: bytes) -> bytes:
    signature = PrivateKey(key).sign_recoverable(digest, hasher=None)
    return signature[:64] + bytes([signature[64] + 27])


def signer_of(digest: bytes, signature: bytes) -> str | None:
    if len(signature) != 65 or signature[64] not in (27, 28):
        return None
    try:
        key = PublicKey.from_signature_and_message(signature[:64] + bytes([signature[64] - 27]), digest, None)
    except ValueError:
        return None
    return to_hex(keccak(key.format(compressed=False)[1:])[-20:])


def new_order(
    order_type: OrderType, terms: StatedTerms, deadline: int, block: int, base_fee: int
) -> CosignedOrder:
    """Not yet cosigned. It starts at the quoted amounts and ends at the limit."""
    info = OrderInfo(terms.router, terms.swapper, secrets.randbits(256), deadline)
    sold, bought, recipient = terms.token_in, terms.token_out, terms.recipient
    if order_type == "priority":
        bid_in = PriorityInput(sold, terms.most_in, int(not terms.exact_in))
        bid_out = PriorityOutput(bought, terms.least_out, int(terms.exact_in), recipient)
        return PriorityOrder(info, COSIGNER, block + _AUCTION_BLOCKS, 0, bid_in, (bid_out,))
    if order_type == "dutch_v2":
        linear_in = DutchInput(sold, terms.amount_in, terms.most_in)
        linear_out = DutchOutput(bought, terms.amount_out, terms.least_out, recipient)
        return V2DutchOrder(info, COSIGNER, linear_in, (linear_out,), V2CosignerData(output_overrides=(0,)))
    rise = DecayCurve.of([_V3_DECAY_BLOCKS], [terms.amount_in - terms.most_in])
    fall = DecayCurve.of([_V3_DECAY_BLOCKS], [terms.amount_out - terms.least_out])
    curved_in = V3Input(sold, terms.amount_in, rise, terms.most_in)
    curved_out = V3Output(bought, terms.amount_out, fall, recipient, terms.least_out)
    return V3DutchOrder(
        info, COSIGNER, base_fee, curved_in, (curved_out,), V3CosignerData(output_overrides=(0,))
    )


def cosigned(order: CosignedOrder, chain_id: int, now: int, block: int) -> CosignedOrder:
    """With the timing set from `now` and the next `block`. V2's window shrinks to fit a near deadline."""
    unchanged = (0,) * len(order.outputs)
    if isinstance(order, V2DutchOrder):
        end = min(now + _V2_DELAY_SECONDS + _V2_DECAY_SECONDS, order.info.deadline)
        start = min(now + _V2_DELAY_SECONDS, end - 1)
        order = replace(order, cosigner_data=V2CosignerData(start, end, output_overrides=unchanged))
    elif isinstance(order, V3DutchOrder):
        order = replace(
            order, cosigner_data=V3CosignerData(block + _V3_DELAY_BLOCKS, output_overrides=unchanged)
        )
    else:
        order = replace(order, cosigner_data=PriorityCosignerData(block))
    return replace(order, cosignature=sign(COSIGNER_KEY, uniswapx.cosigning_hash(order, chain_id)))


def order_info(order: Order, chain_id: int) -> dict[str, Any]:
    """A quote's `orderInfo`: the signed fields, flatter and under other names."""
    witness = uniswapx_json.to_values(order)["witness"]
    fields = witness["info"] | {"chainId": chain_id, "deadline": order.info.deadline} | legs(order)
    wanted = ("cosigner", "startingBaseFee", "auctionStartBlock", "baselinePriorityFeeWei")
    return {**fields, **{name: witness[name] for name in wanted if name in witness}}


def legs(order: Order) -> dict[str, Any]:
    witness = uniswapx_json.to_values(order)["witness"]
    outputs = witness.get("outputs", witness.get("baseOutputs"))
    if isinstance(order.input, DutchInput):
        amounts = {"startAmount": str(order.input.start_amount), "endAmount": str(order.input.end_amount)}
        return {"input": {"token": checksummed(order.input.token), **amounts}, "outputs": outputs}
    sold = witness.get("input", witness.get("baseInput"))
    if isinstance(order, V3DutchOrder):
        curves = (order.input.curve, *(output.curve for output in order.outputs))
        for shown, curve in zip((sold, *outputs), curves, strict=True):
            shown["curve"]["relativeBlocks"] = list(curve.blocks)
    return {"input": sold, "outputs": outputs}


def timing(order: Order) -> dict[str, Any]:
    """What a listed order says of its decay or auction."""
    if isinstance(order, ExclusiveDutchOrder):
        return {"decayStartTime": order.decay_start_time, "decayEndTime": order.decay_end_time}
    data = order.cosigner_data
    shown: dict[str, Any]
    if isinstance(data, PriorityCosignerData):
        shown = {"auctionTargetBlock": data.auction_target_block}
    else:
        shown = {
            "exclusiveFiller": checksummed(data.exclusive_filler),
            "inputOverride": str(data.input_override),
            "outputOverrides": [str(amount) for amount in data.output_overrides],
        }
        if isinstance(data, V2CosignerData):
            shown |= {"decayStartTime": data.decay_start_time, "decayEndTime": data.decay_end_time}
        else:
            shown["decayStartBlock"] = data.decay_start_block
    return {"cosignerData": shown, "cosignature": to_hex(order.cosignature)}

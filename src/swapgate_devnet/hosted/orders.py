"""UniswapX orders as the reactors define them, and as the hosted services make, cosign and show them."""

import secrets
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from eth_hash.auto import keccak

from swapgate.core.addresses import NATIVE, Address
from swapgate.core.chains import OrderType
from swapgate.protocols.abi import decode, encode, to_hex
from swapgate_devnet.accounts import COSIGNER, COSIGNER_KEY
from swapgate_devnet.hosted import permits
from swapgate_devnet.hosted.structs import Struct, Structs, shown, sign
from swapgate_devnet.hosted.terms import StatedTerms

SERVICE_NAMES: dict[OrderType, str] = {
    "dutch": "Dutch",
    "dutch_v2": "Dutch_V2",
    "dutch_v3": "Dutch_V3",
    "priority": "Priority",
}

_STRUCTS = Structs("""
    TokenPermissions(address token,uint256 amount)
    OrderInfo(address reactor,address swapper,uint256 nonce,uint256 deadline,
        address additionalValidationContract,bytes additionalValidationData)
    DutchOutput(address token,uint256 startAmount,uint256 endAmount,address recipient)
    ExclusiveDutchOrder(OrderInfo info,uint256 decayStartTime,uint256 decayEndTime,address exclusiveFiller,
        uint256 exclusivityOverrideBps,address inputToken,uint256 inputStartAmount,uint256 inputEndAmount,
        DutchOutput[] outputs)
    V2DutchOrder(OrderInfo info,address cosigner,address baseInputToken,uint256 baseInputStartAmount,
        uint256 baseInputEndAmount,DutchOutput[] baseOutputs)
    V2DutchOrderCosignerData(uint256 decayStartTime,uint256 decayEndTime,address exclusiveFiller,
        uint256 exclusivityOverrideBps,uint256 inputOverride,uint256[] outputOverrides)
    V3DutchOrder(OrderInfo info,address cosigner,uint256 startingBaseFee,V3DutchInput baseInput,
        V3DutchOutput[] baseOutputs)
    V3DutchInput(address token,uint256 startAmount,NonlinearDutchDecay curve,uint256 maxAmount,
        uint256 adjustmentPerGweiBaseFee)
    V3DutchOutput(address token,uint256 startAmount,NonlinearDutchDecay curve,address recipient,
        uint256 minAmount,uint256 adjustmentPerGweiBaseFee)
    NonlinearDutchDecay(uint256 relativeBlocks,int256[] relativeAmounts)
    V3DutchOrderCosignerData(uint256 decayStartBlock,address exclusiveFiller,uint256 exclusivityOverrideBps,
        uint256 inputOverride,uint256[] outputOverrides)
    PriorityOrder(OrderInfo info,address cosigner,uint256 auctionStartBlock,uint256 baselinePriorityFeeWei,
        PriorityInput input,PriorityOutput[] outputs)
    PriorityInput(address token,uint256 amount,uint256 mpsPerPriorityFeeWei)
    PriorityOutput(address token,uint256 amount,uint256 mpsPerPriorityFeeWei,address recipient)
    PriorityOrderCosignerData(uint256 auctionTargetBlock)
""")
_WITNESSES: dict[OrderType, str] = {
    "dutch": "ExclusiveDutchOrder",
    "dutch_v2": "V2DutchOrder",
    "dutch_v3": "V3DutchOrder",
    "priority": "PriorityOrder",
}
_PERMIT = "PermitWitnessTransferFrom"
_V2_DELAY_SECONDS, _V2_DECAY_SECONDS = 24, 60  # as on Ethereum
_V3_DELAY_BLOCKS, _V3_DECAY_BLOCKS = 5, 4
_AUCTION_BLOCKS = 20


@dataclass(frozen=True)
class Order:
    """A UniswapX order: the witness that the swapper signs, and what the cosigner adds to it."""

    type: OrderType
    witness: Struct
    cosigner_data: Struct = field(default_factory=dict)
    cosignature: bytes = b""

    @cached_property
    def hash(self) -> bytes:
        return _STRUCTS.hash(_WITNESSES[self.type], self.witness)

    @cached_property
    def encoded(self) -> bytes:
        """What a reactor executes, and the services call `encodedOrder`."""
        kind = _WITNESSES[self.type]
        fields = _STRUCTS.packed(kind, self.witness)
        if self.type != "dutch":
            fields += (_STRUCTS.packed(f"{kind}CosignerData", self.cosigner_data), self.cosignature)
        return encode([_wire_type(self.type)], [fields])

    @property
    def reactor(self) -> Address:
        return Address(self.witness["info"]["reactor"])

    @property
    def swapper(self) -> Address:
        return Address(self.witness["info"]["swapper"])

    @property
    def nonce(self) -> int:
        return int(self.witness["info"]["nonce"])

    @property
    def deadline(self) -> int:
        return int(self.witness["info"]["deadline"])

    @property
    def input(self) -> Struct:
        """The two linear kinds sign it as three loose fields."""
        if prefix := {"dutch": "input", "dutch_v2": "baseInput"}.get(self.type):
            names = {"token": "Token", "startAmount": "StartAmount", "endAmount": "EndAmount"}
            return {name: self.witness[prefix + suffix] for name, suffix in names.items()}
        return dict(self.witness["input" if self.type == "priority" else "baseInput"])

    @property
    def outputs(self) -> list[Struct]:
        return list(self.witness["outputs" if "outputs" in self.witness else "baseOutputs"])

    @property
    def start_in(self) -> int:
        return int(self.input["amount" if self.type == "priority" else "startAmount"])

    @property
    def most_in(self) -> int:
        return int(self.input[{"dutch_v3": "maxAmount", "priority": "amount"}.get(self.type, "endAmount")])

    def permit_data(self, chain_id: int, spender: Address | None = None) -> dict[str, Any]:
        """The spender is the reactor, unless the service lies."""
        kind = _WITNESSES[self.type]
        outer = Structs(
            f"{_PERMIT}(TokenPermissions permitted,address spender,uint256 nonce,uint256 deadline,"
            f"{kind} witness)"
        )
        types = outer.types(_PERMIT) | _STRUCTS.types("TokenPermissions") | _STRUCTS.types(kind)
        permitted = {"token": self.input["token"], "amount": self.most_in}
        signed = (permitted, spender or self.reactor, self.nonce, self.deadline, self.witness)
        data = permits.permit_data(chain_id, types, outer.named(_PERMIT, signed))
        values = data["values"]
        values["deadline"] = values["witness"]["info"]["deadline"] = self.deadline  # a number in the SDK
        return data


def decode_order(order_type: OrderType, encoded: bytes) -> Order:
    """Raises MalformedData."""
    kind, (fields,) = _WITNESSES[order_type], decode([_wire_type(order_type)], encoded)
    if order_type == "dutch":
        return Order(order_type, _STRUCTS.named(kind, fields))
    *witness, data, cosignature = fields
    return Order(
        order_type, _STRUCTS.named(kind, witness), _STRUCTS.named(f"{kind}CosignerData", data), cosignature
    )


def new_order(order_type: OrderType, terms: StatedTerms, deadline: int, block: int, base_fee: int) -> Order:
    """Not yet cosigned. It starts at the quoted amounts and ends at the limit."""
    info = (terms.router, terms.swapper, secrets.randbits(256), deadline, NATIVE, b"")
    sold, bought, recipient = terms.token_in, terms.token_out, terms.recipient
    rest: tuple[Any, ...]
    if order_type == "priority":
        bid_out = (bought, terms.least_out, int(terms.exact_in), recipient)
        rest = (block + _AUCTION_BLOCKS, 0, (sold, terms.most_in, int(not terms.exact_in)), [bid_out])
    elif order_type == "dutch_v2":
        linear_out = (bought, terms.amount_out, terms.least_out, recipient)
        rest = (sold, terms.amount_in, terms.most_in, [linear_out])
    else:
        rise = (_V3_DECAY_BLOCKS, [terms.amount_in - terms.most_in])
        fall = (_V3_DECAY_BLOCKS, [terms.amount_out - terms.least_out])
        curved_out = (bought, terms.amount_out, fall, recipient, terms.least_out, 0)
        rest = (base_fee, (sold, terms.amount_in, rise, terms.most_in, 0), [curved_out])
    order = Order(order_type, _STRUCTS.named(_WITNESSES[order_type], (info, COSIGNER, *rest)))
    return _timed(order, *(0, 0) if order_type == "dutch_v2" else (0,))


def cosigned(order: Order, chain_id: int, now: int, block: int) -> Order:
    """With the timing set from `now` and the next `block`. V2's window shrinks to fit a near deadline."""
    chain = chain_id.to_bytes(32)
    if order.type == "dutch_v2":
        end = min(now + _V2_DELAY_SECONDS + _V2_DECAY_SECONDS, order.deadline)
        order, chain = _timed(order, min(now + _V2_DELAY_SECONDS, end - 1), end), b""  # V2 names no chain
    else:
        order = _timed(order, block + (_V3_DELAY_BLOCKS if order.type == "dutch_v3" else 0))
    kind = f"{_WITNESSES[order.type]}CosignerData"
    data = encode([_STRUCTS.abi(kind)], [_STRUCTS.packed(kind, order.cosigner_data)])
    return replace(order, cosignature=sign(COSIGNER_KEY, keccak(order.hash + chain + data)))


def order_info(order: Order, chain_id: int) -> dict[str, Any]:
    """A quote's `orderInfo`: the signed fields, flatter and under other names."""
    wanted = ("cosigner", "startingBaseFee", "auctionStartBlock", "baselinePriorityFeeWei")
    fields = order.witness["info"] | {name: order.witness[name] for name in wanted if name in order.witness}
    return {**shown(fields), "chainId": chain_id, "deadline": order.deadline, **legs(order)}


def legs(order: Order) -> dict[str, Any]:
    """A curve's blocks are signed as one number, with 16 bits for each, and shown as a list."""
    sold, *outputs = sides = shown([order.input, *order.outputs])
    for curve in (side["curve"] for side in sides if "curve" in side):
        blocks = int(curve["relativeBlocks"])
        curve["relativeBlocks"] = [blocks >> 16 * i & 0xFFFF for i in range(len(curve["relativeAmounts"]))]
    return {"input": sold, "outputs": outputs}


def timing(order: Order) -> dict[str, Any]:
    """What a listed order says of its decay or auction."""
    if order.type == "dutch":
        return {name: order.witness[name] for name in ("decayStartTime", "decayEndTime")}
    data = {
        name: value if name.endswith(("Time", "Block")) else shown(value)
        for name, value in order.cosigner_data.items()
        if name != "exclusivityOverrideBps"
    }
    return {"cosignerData": data, "cosignature": to_hex(order.cosignature)}


def _timed(order: Order, *moments: int) -> Order:
    """Open to every filler, at the amounts that were signed."""
    rest = () if order.type == "priority" else (NATIVE, 0, 0, [0] * len(order.outputs))
    data = _STRUCTS.named(f"{_WITNESSES[order.type]}CosignerData", (*moments, *rest))
    return replace(order, cosigner_data=data)


def _wire_type(order_type: OrderType) -> str:
    """The reactors nest a linear input in a struct, which the ABI lays out as the loose fields."""
    kind = _WITNESSES[order_type]
    if order_type == "dutch":
        return _STRUCTS.abi(kind)
    return f"{_STRUCTS.abi(kind)[:-1]},{_STRUCTS.abi(f'{kind}CosignerData')},bytes)"

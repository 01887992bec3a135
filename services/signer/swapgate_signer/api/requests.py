"""Reads the router's requests into payloads."""

import re
from collections.abc import Mapping, Sequence

from swapgate.core.addresses import parse_address
from swapgate.core.chains import OrderType
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.hedera_chains import HederaChain
from swapgate.protocols.permit2 import Permit, PermitDetails
from swapgate.protocols.transactions import Transaction
from swapgate.v1 import order_pb2, signer_pb2
from swapgate_signer.keys.wallet import Wallet
from swapgate_signer.payloads.model import (
    CrossChainPayload,
    HederaPayload,
    OrderPayload,
    Payload,
    PermitPayload,
    TransactionPayload,
)

MAX_ID_LENGTH = 200

_WHOLE = re.compile(r"[0-9]{1,78}")
_ORDER_TYPES: Mapping[int, OrderType] = {
    order_pb2.ORDER_TYPE_DUTCH: "dutch",
    order_pb2.ORDER_TYPE_DUTCH_V2: "dutch_v2",
    order_pb2.ORDER_TYPE_DUTCH_V3: "dutch_v3",
    order_pb2.ORDER_TYPE_PRIORITY: "priority",
}


def read_id(text: str, field: str, required: bool = True) -> str:
    if required and not text:
        raise invalid(f"{field} is required.")
    if len(text) > MAX_ID_LENGTH or not text.isprintable():
        raise invalid(f"{field}: write at most {MAX_ID_LENGTH} printable characters.")
    return text


def read_transaction(
    request: signer_pb2.SignTransactionRequest, wallet: Wallet, to_sign: bool
) -> TransactionPayload:
    """One that is only to be checked may lack its nonce and its fees."""
    missing = [] if request.chain_id else ["chain_id"]
    if to_sign:
        missing += [name for name in ("gas_limit", "max_fee_per_gas") if not getattr(request, name)]
        missing += [name for name in ("nonce", "max_priority_fee_per_gas") if not request.HasField(name)]
    if missing:
        raise invalid(f"{missing[0]} is required.")
    if request.max_priority_fee_per_gas > request.max_fee_per_gas:
        raise invalid("max_priority_fee_per_gas is more than max_fee_per_gas, so no node would take it.")
    if not request.to.strip():
        raise invalid("to is required: the signer creates no contracts.")
    transaction = Transaction(
        chain_id=request.chain_id,
        nonce=request.nonce,
        to=parse_address(request.to, "to"),
        value=_whole(request.value or "0", 256, "value"),
        data=_bytes(request.data, "data"),
        gas_limit=request.gas_limit,
        max_fee_per_gas=request.max_fee_per_gas,
        max_priority_fee_per_gas=request.max_priority_fee_per_gas,
    )
    return TransactionPayload(wallet, transaction, request.HasField("nonce"))


def read_typed_data(request: signer_pb2.SignTypedDataRequest, wallet: Wallet) -> Payload:
    if not request.chain_id:
        raise invalid("chain_id is required.")
    if request.HasField("uniswapx_order"):
        return _order(request.uniswapx_order, wallet, request.chain_id)
    if request.HasField("cross_chain_order"):
        field = "cross_chain_order.encoded_order"
        if not (encoded := _bytes(request.cross_chain_order.encoded_order, field)):
            raise invalid(f"{field} is required.")
        return CrossChainPayload(wallet, request.chain_id, encoded)
    message: signer_pb2.PermitSingle | signer_pb2.PermitBatch
    entries: Sequence[signer_pb2.PermitDetails]
    if batch := request.HasField("permit_batch"):
        message, entries = request.permit_batch, request.permit_batch.details
    elif request.HasField("permit_single"):
        message, entries = request.permit_single, [request.permit_single.details]
    else:
        raise invalid(
            "Set permit_single, permit_batch, uniswapx_order or cross_chain_order: nothing else is signed."
        )
    spender = parse_address(message.spender, "spender")
    permit = Permit(tuple(map(_details, entries)), spender, message.sig_deadline, batch)
    return PermitPayload(wallet, request.chain_id, permit)


def read_hedera_transaction(
    request: signer_pb2.SignHederaTransactionRequest, wallet: Wallet, chain: HederaChain
) -> HederaPayload:
    if not request.bodies:
        raise invalid("bodies is required.")
    return HederaPayload(wallet, wallet.accounts[chain.name], chain.chain_id, tuple(request.bodies))


def invalid(message: str) -> SwapgateError:
    return SwapgateError(Code.INVALID_ARGUMENT, message)


def _order(message: signer_pb2.UniswapXOrder, wallet: Wallet, chain_id: int) -> OrderPayload:
    if message.order_type not in _ORDER_TYPES:
        raise invalid("uniswapx_order.order_type: name one of the four types.")
    if not (encoded := _bytes(message.encoded_order, "uniswapx_order.encoded_order")):
        raise invalid("uniswapx_order.encoded_order is required.")
    return OrderPayload(wallet, chain_id, _ORDER_TYPES[message.order_type], encoded)


def _details(entry: signer_pb2.PermitDetails) -> PermitDetails:
    return PermitDetails(
        token=parse_address(entry.token, "details.token"),
        amount=_whole(entry.amount, 160, "details.amount"),
        expiration=_whole(str(entry.expiration), 48, "details.expiration"),
        nonce=_whole(str(entry.nonce), 48, "details.nonce"),
    )


def _whole(text: str, bits: int, field: str) -> int:
    if not _WHOLE.fullmatch(text := text.strip()) or int(text) >= 2**bits:
        raise invalid(f"{field}: write a whole number in decimal digits, below 2^{bits}.")
    return int(text)


def _bytes(text: str, field: str) -> bytes:
    try:
        return bytes.fromhex(text.strip().lower().removeprefix("0x"))
    except ValueError:
        raise invalid(f"{field}: write 0x and an even number of hex digits.") from None

"""The mirror node's `contracts/call`."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from swapgate.protocols.abi import Function, MalformedData, from_hex, to_hex
from swapgate_devnet.errors import DevnetError
from swapgate_devnet.hedera.history import SECOND, Block
from swapgate_devnet.hedera.ledger import MAX_GAS, SERVICE, HederaState
from swapgate_devnet.hedera.traces import retold
from swapgate_devnet.hedera.transactions import intrinsic_gas
from swapgate_devnet.web import WebRequest

_ERROR = Function("Error(string)")
_ADDRESS = "(0x)?[0-9a-fA-F]{40}"
_TEXTS = {
    "to": _ADDRESS,
    "from": _ADDRESS,
    "data": "(0x)?([0-9a-fA-F]{2}){0,131072}",
    "block": "0x[0-9a-fA-F]+|[0-9]+|earliest|pending|latest",
}
_NUMBERS = {"gas": range(21_000, MAX_GAS + 1), "gasPrice": range(2**63), "value": range(2**63)}
# With this slot set, the token service overlooks allowances, as Hedera's simulation does.
_SIMULATING = {SERVICE: {"stateDiff": {to_hex(bytes(32)): to_hex((1).to_bytes(32))}}}


class MirrorError(Exception):
    """An error reply, with the entries of its `_status.messages`."""

    def __init__(self, status: int, message: str, *more: dict[str, str], **fields: str) -> None:
        super().__init__(message)
        self.status = status
        self.messages = [{"message": message, **fields}, *more]


@dataclass(frozen=True)
class CallFilter:
    """An operator's rule that rejects calls. Each field is hex that the call's field must contain."""

    to: str = ""
    sender: str = ""
    data: str = ""

    def matches(self, terms: dict[str, Any]) -> bool:
        wanted = {"to": self.to, "from": self.sender, "data": self.data}
        return all(
            part.lower().removeprefix("0x") in terms.get(key, "").lower() for key, part in wanted.items()
        )


def contract_call(
    ledger: HederaState, request: WebRequest, head: Block, filters: Sequence[CallFilter]
) -> dict[str, str]:
    terms = _terms(request)
    if any(each.matches(terms) for each in filters):
        raise MirrorError(429, "Too Many Requests", detail="Invalid request", data="")
    block = _block(ledger, terms, head)
    call, tag = _call(ledger, terms, block), hex(block.evm_block)
    mined_at = int(ledger.rpc("eth_getBlockByNumber", tag, False)["timestamp"], 16)
    clock = {"time": hex(max(block.at // SECOND, mined_at))}
    try:
        result = ledger.rpc("eth_call", call, tag, _SIMULATING, clock)
    except DevnetError:
        options = {"tracer": "callTracer", "stateOverrides": _SIMULATING, "blockOverrides": clock}
        raise _failure(ledger, ledger.rpc("debug_traceCall", call, tag, options)) from None
    return {
        "result": ledger.rpc("eth_estimateGas", call, tag, _SIMULATING) if terms.get("estimate") else result
    }


def _terms(request: WebRequest) -> dict[str, Any]:
    if not request.headers.get("content-type", "").startswith("application/json"):
        raise MirrorError(415, "Unsupported Media Type")
    try:
        terms = {"to": ""} | {
            key: value for key, value in json.loads(request.body).items() if value is not None
        }
    except (ValueError, AttributeError):
        raise MirrorError(400, "Bad Request", detail="Unable to parse JSON") from None
    for key, value in terms.items():
        bad_text = key in _TEXTS and not (isinstance(value, str) and re.fullmatch(_TEXTS[key], value))
        if bad_text or (key in _NUMBERS and not (isinstance(value, int) and value in _NUMBERS[key])):
            raise MirrorError(400, "Bad Request", detail=f"{key} field is invalid")
    return terms


def _block(ledger: HederaState, terms: dict[str, Any], head: Block) -> Block:
    name = terms.get("block", "latest")
    if name in ("latest", "pending"):
        return head
    if terms.get("estimate"):
        raise MirrorError(400, "Bad Request", detail="Gas is estimated only at the latest block")
    wanted = 1 if name == "earliest" else int(name, 16 if name.startswith("0x") else 10)
    if not 1 <= wanted <= head.number:
        raise MirrorError(400, "Unknown block number")
    return ledger.history.blocks[wanted - 1]


def _call(ledger: HederaState, terms: dict[str, Any], block: Block) -> dict[str, str]:
    data, gas, value = from_hex(terms.get("data", "")), terms.get("gas", MAX_GAS), terms.get("value", 0)
    to, sender = (to_hex(from_hex(terms.get(key, "00" * 20))) for key in ("to", "from"))
    target, payer = ledger.find_account(to), ledger.find_account(sender)
    if target and target.address != to:  # `from` may be in either form
        raise MirrorError(400, "INVALID_ALIAS_KEY")
    if gas < intrinsic_gas(data):
        raise MirrorError(400, "INSUFFICIENT_GAS")
    if value and not payer:
        raise MirrorError(400, "PAYER_ACCOUNT_NOT_FOUND")
    if value and payer and ledger.tinybars(payer.address, block.evm_block) < value:
        raise MirrorError(400, "INSUFFICIENT_PAYER_BALANCE")
    return {
        "to": to,
        "from": payer.address if payer else sender,
        "data": to_hex(data),
        "gas": hex(gas),
        "gasPrice": "0x0",
        "value": hex(value),
    }


def _failure(ledger: HederaState, trace: dict[str, Any]) -> MirrorError:
    frame = retold(trace, {token.address for token in list(ledger.tokens.values())})
    try:
        detail = _ERROR.arguments(frame.output)[0]
    except MalformedData:
        detail = ""
    children = [{"message": frame.refusal, "detail": "", "data": ""}] if frame.refusal else []
    return MirrorError(400, frame.status, *children, detail=detail, data=to_hex(frame.output))

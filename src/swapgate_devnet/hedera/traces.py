# mypy: disable-error-code="import-untyped"
"""Retells anvil's call traces as Hedera would, where SaucerSwap's contracts differ from Uniswap's.

A token's refusal leaves the router as RespCode and a pool as TransferFail. `multicall` erases both, and the
mirror node's `actions` keep them. V1 gives one text for every refusal.
"""

from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import Any

from hiero_sdk_python.hapi.services.response_code_pb2 import ResponseCodeEnum

from swapgate.core.addresses import Address
from swapgate.protocols.abi import Function, from_hex
from swapgate.protocols.saucerswap_v1 import TRANSFER_FAILED
from swapgate_devnet.hedera.entities import ROUTER, TREASURY, V1_ROUTER, long_zero

STOCK_ROUTER = Address("0x" + "5a" * 20)
"""Uniswap's SwapRouter, to which the contract at SaucerSwap's id delegates."""
STOCK_V1_ROUTER = Address("0x" + "5b" * 20)
"""Uniswap's Router02, likewise."""

_ERROR = Function("Error(string)")
_STATUS = Function("Status(int32)")
_RESP_CODE = Function("RespCode(int32)")
_TRANSFER_FAIL = Function("TransferFail(int256)")
_MULTICALL = Function("multicall(bytes[])")


@dataclass
class Frame:
    """One call in the trace of a contract call.

    `code` is the token service's refusal, in the call that it refused.
    """

    operation: str
    sender: Address
    to: Address
    value: int
    gas: int
    gas_used: int
    input: bytes
    output: bytes
    error: str | None
    code: int | None = None
    calls: list["Frame"] = field(default_factory=list)

    def walk(self, depth: int = 0) -> Iterator[tuple[int, "Frame"]]:
        yield depth, self
        for call in self.calls:
            yield from call.walk(depth + 1)

    @property
    def refusal(self) -> str | None:
        """The status with which the token service made this call fail."""
        if self.code is not None:
            return str(ResponseCodeEnum.Name(self.code))
        return self.calls[-1].refusal if self.error and self.calls else None

    @property
    def status(self) -> str:
        if not self.error:
            return "SUCCESS"
        starved = any("outofgas" in (f.error or "").lower().replace(" ", "") for _, f in self.walk())
        return "INSUFFICIENT_GAS" if starved else "CONTRACT_REVERT_EXECUTED"


def status_in(revert: bytes) -> str | None:
    return str(ResponseCodeEnum.Name(_STATUS.arguments(revert)[0])) if _is_status(revert) else None


def retold(trace: dict[str, Any], tokens: Container[Address], in_v1: bool = False) -> Frame:
    frame = Frame(
        trace["type"],
        trace["from"],
        trace["to"],
        value=int(trace.get("value") or "0x0", 16),
        gas=int(trace["gas"], 16),
        gas_used=int(trace["gasUsed"], 16),
        input=from_hex(trace["input"]),
        output=from_hex(trace.get("output") or ""),
        error=trace.get("error"),
    )
    if frame.error and _is_status(frame.output) and (frame.to in tokens or frame.to == long_zero(TREASURY)):
        frame.code, frame.output = _STATUS.arguments(frame.output)[0], b""
        return frame
    in_v1 = in_v1 or frame.to == long_zero(V1_ROUTER)
    for call in (retold(call, tokens, in_v1) for call in trace.get("calls", ())):
        if stock := call.to in (STOCK_ROUTER, STOCK_V1_ROUTER):
            frame.calls += call.calls
        elif call.to != long_zero(TREASURY) or call.error:
            frame.calls.append(call)
        if stock and call.status == "INSUFFICIENT_GAS":
            frame.error = call.error
    if frame.refusal and in_v1:
        if frame.to != long_zero(V1_ROUTER):  # which has its own texts
            frame.output = _ERROR.encode(TRANSFER_FAILED)
    elif frame.refusal:
        cause = frame.calls[-1]
        if cause.code is not None:
            by_router = frame.to in (long_zero(ROUTER), STOCK_ROUTER)
            frame.output = (_RESP_CODE if by_router else _TRANSFER_FAIL).encode(cause.code)
        else:  # multicall erases any revert of under 68 bytes, as these two are
            frame.output = b"" if frame.input[:4] == _MULTICALL.selector else cause.output
    return frame


def _is_status(data: bytes) -> bool:
    return data[:4] == _STATUS.selector

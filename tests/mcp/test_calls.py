"""What the model is told, in races that a real router cannot be made to run on cue."""

import pytest

from swapgate.core.errors import Code, SwapgateError
from swapgate.v1 import operation_pb2, swap_pb2
from swapgate_cli.mcp.calls import Calls
from swapgate_cli.mcp.tools import DEFAULT, SAUCERSWAP

TOOLS = {tool.name: tool for tool in DEFAULT + SAUCERSWAP}
TRADE = {"token_in": "USDC", "token_out": "WETH", "amount": 5}
SILENT = SwapgateError(Code.UPSTREAM_UNAVAILABLE, "No answer.")
ADVICE = "Follow it with WatchOperation, or end it with CancelOperation."
SIGNED = SwapgateError(Code.ROUTING_ERROR, ADVICE, {"operation_id": "op_1"})
SWAPPED = swap_pb2.ExecuteSwapResponse(operation_id="op_1", status="OPERATION_STATUS_SUCCESS")


class Script:
    """Services that give these answers in turn. A status stands for GetOperation's."""

    def __init__(self, *answers, tools=DEFAULT):
        self.answers, self.calls = list(answers), Calls(self, tools, read_only=False, network="")
        self.for_the_model = []

    async def default_chain(self, *_):
        return "devnet"

    async def hedera_network(self, *_):
        return "hedera"

    async def call(self, _service, _rpc, request, *_, for_the_model=True):
        self.for_the_model.append(for_the_model)
        if isinstance(answer := self.answers.pop(0), Exception):
            raise answer
        if isinstance(answer, str):
            found = {"operation_id": "op_1", "request_id": request.request_id}
            return operation_pb2.GetOperationResponse(
                operation=found | {"status": f"OPERATION_STATUS_{answer}"}
            )
        return answer

    async def ask(self, tool, **arguments):
        return (await self.calls.call(TOOLS[tool], arguments, "test")).body


@pytest.mark.parametrize(
    ("status", "is_open"), [("SUBMITTED", True), ("SUCCESS", True), ("PARTIAL", True), ("EXPIRED", False)]
)
async def test_an_error_is_not_the_last_word_on_an_operation_that_goes_on_or_has_succeeded(status, is_open):
    script = Script(SIGNED, status)
    assert ("outcome" in await script.ask("execute_swap", **TRADE)) == is_open
    assert script.for_the_model == [True, False]


async def test_a_replayed_error_says_so():
    reverted = SwapgateError(Code.TX_REVERTED, "Too little.", {"operation_id": "op_1", "replayed": "true"})
    error = await Script(reverted, "REVERTED").ask("execute_swap", **TRADE)
    assert (error["replayed"], "Nothing was done twice" in error["note"]) == (True, True)


async def test_a_reply_stands_if_it_cannot_be_acknowledged():
    script = Script(SWAPPED, SILENT)
    assert ((await script.ask("execute_swap", **TRADE))["operation_id"], script.answers) == ("op_1", [])


@pytest.mark.parametrize(
    ("tools", "tool", "follow"),
    [
        (DEFAULT, "execute_swap", "get_operation"),
        (SAUCERSWAP, "swap_v2_tool", "the owner's `swapgate ops watch`"),
    ],
)
async def test_advice_names_only_what_can_be_called(tools, tool, follow):
    error = await Script(SIGNED, "SUBMITTED", tools=tools).ask(tool, **TRADE)
    assert error["message"] == f"Follow it with {follow}, or end it with the owner's `swapgate ops cancel`."

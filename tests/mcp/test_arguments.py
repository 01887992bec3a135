"""Arguments as hosts and models really send them. Each means one thing, or is refused."""

import json

import pytest
from google.protobuf.json_format import MessageToDict

from swapgate.core.errors import SwapgateError
from swapgate_cli.mcp.arguments import read_request
from swapgate_cli.mcp.numbers import with_exact_numbers
from swapgate_cli.mcp.schemas import input_schema
from swapgate_cli.mcp.tools import DEFAULT, SAUCERSWAP, TOOL_SETS

TOOLS = {tool.name: tool for tool in DEFAULT + SAUCERSWAP}
EXACT_OUT = {"trade_type": "TRADE_TYPE_EXACT_OUT"}


def read(tool, arguments):
    return MessageToDict(read_request(TOOLS[tool], arguments), preserving_proto_field_name=True)


@pytest.mark.parametrize(
    ("tool", "arguments", "meant"),
    [
        ("get_quote", {"tokenIn": "A", "token_out": "B"}, {"token_in": "A", "token_out": "B"}),
        ("get_quote", {"chain": 8453}, {"chain": "8453"}),
        ("get_quote", {"amount": 500.0}, {"amount": "500"}),
        ("get_quote", {"amount": 0.1}, {"amount": "0.1"}),
        ("get_quote", {"amount": 1e-7}, {"amount": "0.0000001"}),
        ("get_quote", {"amount": 123456789.012345}, {"amount": "123456789.012345"}),
        ("get_quote", {"amountIn": "1.000000000000000001"}, {"amount": "1.000000000000000001"}),
        ("get_quote", {"amount": 5, "amountIn": "5.0"}, {"amount": "5.0"}),
        ("get_quote", {"type": "exactOut"}, EXACT_OUT),
        ("get_quote", {"tradeType": "EXACT_OUTPUT"}, EXACT_OUT),
        ("get_quote", {"trade_type": "TRADE_TYPE_EXACT_OUT", "type": "exact_out"}, EXACT_OUT),
        ("get_quote", {"routing_preference": "v3"}, {"routing_preference": "ROUTING_PREFERENCE_V3"}),
        ("get_quote", {"slippage_bps": 0}, {"slippage_bps": 0}),
        ("get_quote", {"slippageBps": 1}, {"slippage_bps": 1}),
        ("get_quote", {"slippageBps": None}, {}),
        ("get_quote", {"slippageTolerance": 6}, {"slippage_bps": 6}),
        ("get_quote", {"slippageTolerance": "0.5%", "slippage_bps": 50}, {"slippage_bps": 50}),
        ("get_quote", {"slippageTolerance": "3 bps"}, {"slippage_bps": 3}),
        ("execute_swap", {"deadline": "120"}, {"deadline_seconds": 120}),
        ("execute_swap", {"recipientAddress": "0.0.7"}, {"recipient": "0.0.7"}),
        ("execute_swap", {"skipSimulation": "false"}, {}),
        (
            "execute_swap",
            {"quoteId": "q", "amountIn": 1},
            {"quote_id": "q", "amount": "1", "trade_type": "TRADE_TYPE_EXACT_IN"},
        ),
        (
            "submit_uniswapx_order",
            {"decayStartTime": 0, "decayEndTime": 60, "orderType": "Priority"},
            {"decay_end_seconds": 60, "order_type": "ORDER_TYPE_PRIORITY"},
        ),
        ("submit_cross_chain_intent", {"fillDeadline": 900}, {"fill_deadline_seconds": 900}),
        (
            "batch_permit2",
            {"tokens": [{"token": "A", "amount": 2.5}], "expiration": 60},
            {"tokens": [{"token": "A", "amount": "2.5"}], "expiration_seconds": 60},
        ),
        ("approve_token", {"token": "A", "amount": 0}, {"token": "A", "amount": "0"}),
        ("approve_token", {"token": "A", "amount": "unlimited"}, {"token": "A", "amount": "unlimited"}),
        ("execute_swap", {"quote_id": "q", "amount": 0, "token_in": "null"}, {"quote_id": "q"}),
        ("execute_swap", {"token_in": "NULL", "amount": 0}, {"token_in": "NULL", "amount": "0"}),
        ("execute_swap", {"recipient": "0x" + "0" * 40, "skip_simulation": 0, "deadline": "0"}, {}),
        (
            "execute_swap",
            {"request_id": 12, "slippage_bps": "30.0"},
            {"request_id": "12", "slippage_bps": 30},
        ),
        ("find_token", {"query": "none"}, {"query": "none"}),
        ("get_balances", {"tokens": "USDC"}, {"tokens": ["USDC"]}),
        ("get_balances", {"tokens": '["USDC", "", null]'}, {"tokens": ["USDC"]}),
        (
            "batch_permit2",
            {"tokens": '[{"token": "A", "amount": 1.000000000000000001}]'},
            {"tokens": [{"token": "A", "amount": "1.000000000000000001"}]},
        ),
        ("list_chains", {"random_string": "dummy"}, {}),
        ("list_operations", {"since": "2027-01-02", "status": "any"}, {"since": "1798848000"}),
        ("list_operations", {"until": "2027-01-02T01:00:00+01:00"}, {"until": "1798848000"}),
        ("list_operations", {"until": 1798848000}, {"until": "1798848000"}),
        ("approve_token", {"token": "A", "spender": ""}, {"token": "A"}),
        ("claim_lp_rewards", {"position_id": 7, "dryRun": True}, {"position_id": "7", "dry_run": True}),
        ("swap_v2_tool", {"token_in": "A", "amountIn": 100}, {"token_in": "A", "amount": "100"}),
    ],
)
def test_a_spelling_is_read(tool, arguments, meant):
    assert read(tool, arguments) == meant


@pytest.mark.parametrize(
    ("tool", "arguments", "said"),
    [
        ("get_quote", {"amount": 0.1 + 0.2}, "INVALID_AMOUNT: amount: a JSON number keeps only 15 digits"),
        ("get_quote", {"amount": 1e21}, "Send it as a string"),
        ("get_quote", {"amount": 2**53 + 1}, "Send it as a string"),
        ("get_quote", {"amount": float("nan")}, "INVALID_AMOUNT"),
        ("get_quote", {"amount": True}, "INVALID_AMOUNT: amount: give a number"),
        ("get_quote", {"amount": [1]}, "INVALID_AMOUNT"),
        ("get_quote", {"amount": 1, "amountIn": 2}, "amount and amountIn are one argument"),
        ("get_quote", {"token_in": "A", "tokenIn": "B"}, "their values differ"),
        ("get_quote", {"slippage_bps": 30, "slippageTolerance": 50}, "their values differ"),
        ("get_quote", {"amountIn": 1, "type": "exactOut"}, "amountIn fixes the input"),
        ("get_quote", {"slippageTolerance": 0.5}, "0.5 can be read two ways"),
        ("get_quote", {"slippageTolerance": 5}, "5 can be read two ways"),
        ("get_quote", {"slippageTolerance": "0.005%"}, "finer than one basis point"),
        ("get_quote", {"slippageTolerance": "auto"}, "is no slippage"),
        ("get_quote", {"slippage_bps": 0.5}, "not a whole number"),
        ("get_quote", {"slippage_bps": -1}, "not a whole number"),
        ("get_quote", {"slippage_bps": True}, "not a whole number"),
        ("get_quote", {"slippage_bps": 2**32}, "too large"),
        ("get_quote", {"routingPreference": 3}, "not one of auto, v2, v3, v4, uniswapx"),
        ("get_quote", {"slippage": 1}, "'slippage' is not an argument. Did you mean slippage_bps?"),
        ("get_quote", {"chainId": 1}, "Did you mean chain?"),
        ("get_quote", {"amountOut": 1}, "send `amount` with type exact_out"),
        ("get_quote", {"colour": None}, "'colour' is not an argument. The arguments are token_in, "),
        ("execute_swap", {"deadline": 1_800_000_000}, "looks like a Unix time"),
        ("execute_swap", {"skip_simulation": "no"}, "true or false"),
        ("submit_uniswapx_order", {"decayEndTime": 1_800_000_000_000}, "looks like a Unix time"),
        ("approve_token", {"amountIn": 1}, "Did you mean amount?"),
        ("approve_token", {"amount": ""}, "INVALID_AMOUNT: amount: a blank could mean none or no limit"),
        ("approve_token", {"Amount": " "}, "INVALID_AMOUNT: amount: a blank"),
        ("approve_token", {"amount": None}, "INVALID_AMOUNT: amount: a blank"),
        ("batch_permit2", {"tokens": [{"token": "A", "amuont": 1}]}, "'tokens[0].amuont' is not"),
        ("batch_permit2", {"tokens": ["A"]}, "give an object with token and amount"),
        ("list_operations", {"since": "yesterday"}, "is no time"),
        ("list_operations", {"since": 1_800_000_000_000}, "is no time"),
        ("approve_token", {"amount": "null"}, "INVALID_AMOUNT: amount: a blank"),
        ("approve_token", {"amount": False}, "INVALID_AMOUNT: amount: a blank"),
        ("swap_v2_tool", {"amountOutMinimum": "6.6"}, "comes from slippageBps"),
        ("swap_v2_tool", {"chain": "devnet"}, "'chain' is not an argument"),
    ],
)
def test_what_is_wrong_or_has_two_readings_is_refused(tool, arguments, said):
    with pytest.raises(SwapgateError) as raised:
        read(tool, arguments)
    assert said in str(raised.value)


def test_a_blank_argument_is_left_out():
    blanks = dict.fromkeys(TOOLS["execute_swap"].fields, "") | {"amountIn": " ", "deadline": ""}
    meant = {"recipient": "0.0.7"} | EXACT_OUT
    assert read("execute_swap", blanks | {"recipientAddress": " 0.0.7", "type": "exactOut"}) == meant
    assert read("get_balances", {"tokens": ""}) == {}


@pytest.mark.parametrize(
    "filler", [None, "", " ", "null", "None", "undefined", "N/A", 0, 0.0, "0", False, [], {}]
)
def test_a_filler_leaves_out_every_optional_argument_of_every_tool(filler):
    for tools in TOOL_SETS.values():
        for tool in tools:
            required = input_schema(tool, tools).get("required", ())
            for name, field in tool.fields.items():
                is_zero = filler is not False and filler in (0, "0")
                is_meant = (is_zero and field.name == "slippage_bps") or (filler, name) == ("0", "search")
                if name not in required and not is_meant and (tool.name, name) != ("approve_token", "amount"):
                    assert not read_request(tool, {name: filler}).ListFields(), (tool.name, name)


def test_every_choice_in_a_schema_is_read():
    for tools in TOOL_SETS.values():
        for tool in tools:
            for name, schema in input_schema(tool, tools)["properties"].items():
                choices = schema.get("enum", ())
                assert len({str(read_request(tool, {name: each})) for each in choices}) == len(choices)


@pytest.mark.parametrize(
    ("given", "is_kept"),
    [
        ("00000000-0000-0000-0000-000000000000", False),
        ("00000000-0000-4000-8000-000000000000", False),
        ("FFFFFFFF-FFFF-FFFF-FFFF-FFFFFFFFFFFF", False),
        ("123e4567-e89b-12d3-a456-426614174000", False),
        ("3fa85f64-5717-4562-b3fc-2c963f66afa6", False),
        ("auto-" + "0" * 32, False),
        *((each, False) for each in ("string", "request_id", "<id>", "{{uuid}}", "your-request-id", "NULL")),
        ("9b2f1c1e-7a53-4c0b-9d57-0e5f6a1b2c3d", True),
        ("00000000-0000-0000-0000-000000000001", True),
        *((each, True) for each in ("1", "req-1", "rebalance-2027-01-02", "auto-" + "5e" * 16)),
    ],
)
def test_a_placeholder_is_no_request_id(given, is_kept):
    for tool in (each for tools in TOOL_SETS.values() for each in tools):
        if {"request_id", "requestId"} & tool.fields.keys():
            assert read_request(tool, {"request_id": given}).request_id == (given if is_kept else "")


def test_a_number_that_a_double_would_round_keeps_its_digits():
    line = '{"a": 1.000000000000000001, "b": 0.10, "c": "0.30000000000000000001"}\n'
    exact = {"a": "1.000000000000000001", "b": 0.1, "c": "0.30000000000000000001"}
    assert json.loads(with_exact_numbers(line)) == exact
    for untouched in ("", "{", '{"b": 0.10}\n', "[" * 5000):
        assert with_exact_numbers(untouched) == untouched

"""The tools, each of which is one RPC. No other RPC can be reached."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from google.protobuf.descriptor import FieldDescriptor, MethodDescriptor

from swapgate.v1 import discovery_pb2, router_pb2

_METHODS = {
    **discovery_pb2.DESCRIPTOR.services_by_name["DiscoveryService"].methods_by_name,
    **router_pb2.DESCRIPTOR.services_by_name["RouterService"].methods_by_name,
}


@dataclass(frozen=True, slots=True)
class Tool:
    """`only` offers those fields of the request alone, under the names that it gives them."""

    name: str
    rpc: str
    writes: bool = False
    only: Mapping[str, str] = field(default_factory=dict)

    @property
    def method(self) -> MethodDescriptor:
        return _METHODS[self.rpc]

    @property
    def service(self) -> Literal["router", "discovery"]:
        return "router" if self.method.containing_service.name == "RouterService" else "discovery"

    @property
    def fields(self) -> dict[str, FieldDescriptor]:
        """By the name that the schema shows."""
        request = self.method.input_type
        if self.only:
            return {shown: request.fields_by_name[name] for name, shown in self.only.items()}
        return {each.name: each for each in request.fields}


def in_tool_names(text: str, offered: Sequence[Tool]) -> str:
    """The services' words name RPCs, and a model can call only tools."""
    tools = {tool.rpc: tool.name for tool in offered}
    tools["WatchOperation"] = tools.get("GetOperation", "the owner's `swapgate ops watch`")
    tools["CancelOperation"] = "the owner's `swapgate ops cancel`"
    return re.sub(r"\w+", lambda word: tools.get(word[0], word[0]), text)


DEFAULT = (
    Tool("get_quote", "GetQuote"),
    Tool("execute_swap", "ExecuteSwap", writes=True),
    Tool("submit_uniswapx_order", "SubmitUniswapXOrder", writes=True),
    Tool("get_uniswapx_order_status", "GetUniswapXOrderStatus"),
    Tool("submit_cross_chain_intent", "SubmitCrossChainIntent", writes=True),
    Tool("get_cross_chain_intent_status", "GetCrossChainIntentStatus"),
    Tool("create_trigger", "CreateTrigger", writes=True),
    Tool("list_triggers", "ListTriggers"),
    Tool("cancel_trigger", "CancelTrigger", writes=True),
    Tool("claim_lp_rewards", "ClaimLpRewards", writes=True),
    Tool("check_allowance", "CheckAllowance"),
    Tool("approve_token", "ApproveToken", writes=True),
    Tool("sign_permit2", "SignPermit2", writes=True),
    Tool("batch_permit2", "BatchPermit2", writes=True),
    Tool("list_tokens", "ListTokens"),
    Tool("find_token", "FindToken"),
    Tool("list_pools", "ListPools"),
    Tool("get_balances", "GetBalances"),
    Tool("get_limits", "GetLimits"),
    Tool("get_operation", "GetOperation"),
)

_PAGE = {"limit": "limit", "page_token": "pageToken"}
_TRADE = {
    "token_in": "tokenIn",
    "token_out": "tokenOut",
    "amount": "amountIn",
    "slippage_bps": "slippageBps",
    "wallet": "wallet",
}
_SWAP = {
    "quote_id": "quoteId",
    "recipient": "recipientAddress",
    "deadline_seconds": "deadlineSeconds",
    "request_id": "requestId",
}

SAUCERSWAP = (
    Tool("list_saucerswap_tokens_tool", "ListTokens", only={"search": "search", **_PAGE}),
    Tool("find_saucerswap_token_tool", "FindToken", only={"query": "query"}),
    Tool("list_saucerswap_pools_tool", "ListPools", only={"token": "token", **_PAGE}),
    Tool("get_swap_quote_v2_tool", "GetQuote", only=_TRADE),
    Tool("swap_v2_tool", "ExecuteSwap", writes=True, only=_TRADE | _SWAP),
)
"""The names of the Hedera Agent Kit's SaucerSwap plugin. The server supplies the chain."""

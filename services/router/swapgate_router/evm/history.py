"""Questions about what a chain has already mined."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from swapgate.core.addresses import Address
from swapgate.nodes.evm import EvmNode, Header, Receipt, call_object, quantity
from swapgate.nodes.jsonrpc import NodeError
from swapgate.protocols import erc20
from swapgate.protocols.abi import Call, Log, from_hex, to_hex
from swapgate.protocols.reverts import describe_revert


@dataclass(frozen=True, slots=True)
class NonceUse:
    """The mined transaction that used a nonce."""

    tx_hash: str
    block_number: int
    call: Call


async def find_nonce_use(node: EvmNode, wallet: Address, nonce: int, head: int) -> NonceUse | None:
    """The mined transaction with this nonce, or None where the node cannot show it.

    A count of transactions alone proves nothing: behind one URL there may be several nodes, and the one
    that counts can be ahead of the one that has the receipts.
    """

    def pick(block: Any) -> NonceUse | None:
        for tx in block["transactions"]:
            if tx["from"].lower() == wallet and quantity(tx["nonce"]) == nonce:
                call = Call(Address((tx["to"] or "").lower()), from_hex(tx["input"]), quantity(tx["value"]))
                return NonceUse(tx["hash"].lower(), used, call)
        return None

    used, unused, stride = head, head - 1, 1
    try:
        while unused > 0 and await node.nonce(wallet, unused) > nonce:
            used, unused, stride = unused, max(unused - stride, 0), stride * 2
        while used - unused > 1:
            middle = (used + unused) // 2
            used, unused = (middle, unused) if await node.nonce(wallet, middle) > nonce else (used, middle)
    except NodeError:
        return None  # the node has pruned that state
    return await node.ask(pick, "eth_getBlockByNumber", hex(used), True)


async def revert_reason(node: EvmNode, wallet: Address, call: Call, gas_limit: int, receipt: Receipt) -> str:
    """A receipt holds no reason, so run the call again on the state after its block, and before it."""
    for block in (receipt.block_number, receipt.block_number - 1):
        try:
            await node.rpc.request("eth_call", call_object(wallet, call), hex(block))
        except NodeError as error:
            if error.reverted:
                return describe_revert(error.data).text
    # A call that runs out of gas leaves each of its callers a 64th.
    if receipt.gas_used * 10 >= gas_limit * 9:
        return "it ran out of gas"
    return "the node cannot tell why"


async def confirmed_head(node: EvmNode) -> Header:
    head, depth = await node.header(), node.chain.confirmations - 1
    return await node.header(max(head.number - depth, 0)) if depth else head


def token_gain(token: Address, owner: Address, logs: Sequence[Log]) -> int:
    return sum(
        amount * ((receiver == owner) - (sender == owner))
        for sender, receiver, amount in transfers(token, logs)
    )


def transfers(token: Address, logs: Sequence[Log]) -> list[tuple[Address, Address, int]]:
    # A token's maker chooses its logs, so read the words without trusting their padding.
    return [
        (
            Address(to_hex(log.topics[1][12:])),
            Address(to_hex(log.topics[2][12:])),
            int.from_bytes(log.data[:32]),
        )
        for log in logs
        if log.address == token and erc20.TRANSFERRED.matches(log)
    ]

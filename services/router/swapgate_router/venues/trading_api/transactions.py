"""The transactions that the Trading API returns, held to the quote before anything is signed."""

from collections.abc import Mapping
from typing import Any

from swapgate.core.addresses import Address
from swapgate.core.chains import Chain
from swapgate.protocols import erc20
from swapgate.protocols.abi import Call, MalformedData
from swapgate.protocols.uniswapx_json import read_address, read_bytes, read_number
from swapgate.protocols.universal_router import (
    ROUTER,
    Command,
    Unwrap,
    UsePermit,
    V3Swap,
    decode_execute,
    encode_execute,
)
from swapgate_router.evm.fees import GasFees
from swapgate_router.evm.sender import new_transaction
from swapgate_router.routing.route import Trade
from swapgate_router.signer_client import SignerClient
from swapgate_router.venues.swaps import SwapSpec
from swapgate_router.venues.trading_api.clients import API_ROUTER
from swapgate_router.venues.trading_api.http import AlteredAnswer, reading, require, table

_MAX_TAG_BYTES = 64
_ANY_FEE = 3000


def require_own_approval(trade: Trade, wallet: Address, reply: Mapping[str, Any]) -> None:
    """The router makes its own approval, to Permit2. An answer that wants any other is not for this trade."""
    for key in ("cancel", "approval"):
        if reply.get(key):
            call = read_call(trade.chain, wallet, reply, key)
            require(call.to == trade.token_in.address and not call.value, "its approval is for another token")
            try:
                spender, _ = erc20.APPROVE.arguments(call.data)
            except MalformedData:
                raise AlteredAnswer("its approval is some other call") from None
            require(spender == trade.chain.contracts.permit2, "its approval names another spender")


def read_swap(chain: Chain, wallet: Address, reply: Mapping[str, Any]) -> Call:
    call = read_call(chain, wallet, reply, "swap")
    require(call.data, "its calldata is empty")
    return call


def draft_call(spec: SwapSpec, limit: int, deadline: int) -> Call:
    """A call with the offer's bounds, for the signer to judge before the API can be asked for its own."""
    trade, chain = spec.trade, spec.trade.chain
    unwraps = trade.token_out.is_native
    tokens = trade.token_in.address, (chain.wrapped_native if unwraps else trade.token_out).address
    payee = ROUTER if unwraps else spec.recipient
    commands: list[Command] = [V3Swap(trade.exact_in, payee, trade.amount, limit, tokens, (_ANY_FEE,), True)]
    if unwraps:
        commands.append(Unwrap(spec.recipient, limit if trade.exact_in else trade.amount))
    return Call(chain.contracts.routers[API_ROUTER], encode_execute(commands, deadline, API_ROUTER))


def require_router_call(chain: Chain, call: Call, deadline: int, permit: UsePermit | None) -> None:
    require(call.to == chain.contracts.routers.get(API_ROUTER), "its transaction goes to another router")
    try:
        commands, ends = decode_execute(call.data, API_ROUTER, _MAX_TAG_BYTES)
    except MalformedData as error:
        raise AlteredAnswer(f"its calldata is not in the layout of router {API_ROUTER} ({error})") from None
    require(ends is not None and ends <= deadline, "its calldata has a later deadline, or none")
    permits = [command for command in commands if isinstance(command, UsePermit)]
    require(
        permits == ([permit] if permit else []), "its calldata does not hold just the permit that was sent"
    )


async def enforced_limit(signer: SignerClient, spec: SwapSpec, call: Call, gas: int, limit: int) -> int:
    """The least output or the most input that the calldata enforces, as the signer reads it.

    Raises AlteredAnswer if that is looser than `limit`.
    """
    trade, wallet, recipient = spec.trade, spec.wallet, spec.recipient
    tx = new_transaction(trade.chain.chain_id, 0, call, gas, GasFees(0, 0, 0))
    judgement = await signer.judge("", wallet, tx.chain_id, [tx])
    effects = judgement.effects
    if not effects.max_out:
        why = f" ({judgement.refusals[0].message.rstrip('.')})" if judgement.refusals else ""
        raise AlteredAnswer(f"its calldata is no swap that the signer can bound{why}")
    paid = {flow.token.address.lower(): int(flow.token.amount_raw) for flow in effects.max_out}
    received = {
        (flow.recipient.lower(), flow.token.address.lower()): int(flow.token.amount_raw)
        for flow in effects.min_in
    }
    require(paid.keys() == {trade.token_in.address}, "its calldata spends another token")
    require(all(payee == recipient for payee, _ in received), "its calldata pays another recipient")
    most_in, least_out = paid[trade.token_in.address], received.get((recipient, trade.token_out.address), 0)
    max_in, min_out = (trade.amount, limit) if trade.exact_in else (limit, trade.amount)
    require(most_in <= max_in, "its calldata may take a larger amount than was quoted")
    require(
        least_out >= min_out, "its calldata enforces a lower minimum than the quote and the slippage allow"
    )
    return least_out if trade.exact_in else most_in


def read_call(chain: Chain, wallet: Address, reply: Mapping[str, Any], key: str) -> Call:
    with reading():
        tx = table(reply.get(key), key)
        require(read_number(tx.get("chainId"), "chainId") == chain.chain_id, f"its {key} names another chain")
        require(read_address(tx.get("from"), "from") == wallet, f"its {key} names another sender")
        data = read_bytes(tx.get("data") or "0x", "data")
        return Call(read_address(tx.get("to"), "to"), data, read_number(tx.get("value") or 0, "value"))

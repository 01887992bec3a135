"""What a cross-chain payload needs beyond its bytes: its destination's policy, or its order's record."""

import asyncio
from dataclasses import replace

from swapgate.core.addresses import NATIVE, Address, checksummed
from swapgate.core.chains import Chain
from swapgate.core.errors import Code, SwapgateError
from swapgate.nodes.evm import EvmNode
from swapgate.protocols.abi import Read
from swapgate_signer.effects.model import Effects, not_allowed
from swapgate_signer.ledger.ledger import Ledger
from swapgate_signer.payloads.model import CrossChainPayload
from swapgate_signer.policy.model import Policy
from swapgate_signer.prices.sources import Node
from swapgate_signer.signing.evaluation import DecodedPayload

_WAIT_SECONDS = 8


def land(effects: Effects, wallet: Address, policy: Policy) -> Effects:
    """Refuse a destination or a settler that is not listed, and name what arrives: a SpokePool unwraps."""
    if effects.crossing is None:
        return effects
    if (destination := policy.chains.get(effects.crossing.chain_id)) is None:
        raise not_allowed(f"its destination, chain {effects.crossing.chain_id}, is not in the policy")
    chain = destination.chain
    if effects.crossing.bridge == "open-intents":
        if not isinstance(chain, Chain) or chain.open_intents is None:
            raise not_allowed(
                f"its destination, {chain.name}, has no `open_intents`, so nobody could fill it"
            )
        if effects.crossing.settler != (pinned := chain.open_intents.output_settler):
            raise not_allowed(f"it names another settler than {chain.name}'s, {checksummed(pinned)}")
        return effects
    if not isinstance(chain, Chain) or chain.spoke_pool is None:
        raise not_allowed(f"its destination, {chain.name}, has no `spoke_pool`, so nobody could fill it")
    unwrapped = (wallet, chain.wrapped_native.address)
    arriving = (
        replace(flow, token=NATIVE) if (flow.recipient, flow.token) == unwrapped else flow
        for flow in effects.least_in
    )
    return replace(effects, least_in=tuple(arriving))


async def screen_opening(decoded: DecodedPayload, ledger: Ledger) -> DecodedPayload:
    """An opening goes uncharged only because its order was charged, so the ledger must hold that order."""
    payload, effects = decoded.payload, decoded.effects
    if not isinstance(effects, Effects) or effects.opening is None:
        return decoded
    order = CrossChainPayload(payload.wallet, payload.chain_id, effects.opening.order)
    signature = (order.wallet.address, order.slot, order.fingerprint(), effects.opening.signature)
    if await ledger.read(lambda each: each.was_given(*signature)):
        return decoded
    return DecodedPayload(
        payload, not_allowed("it opens an order with a signature that this signer did not give it")
    )


async def screen_refund(decoded: DecodedPayload, node: Node) -> DecodedPayload:
    """A refund that the escrow would turn down only burns gas, so the signer's node tries it first."""
    effects = decoded.effects
    if not isinstance(effects, Effects) or effects.refund is None:
        return decoded
    assert isinstance(node, EvmNode)
    call = effects.refund.call
    try:
        async with asyncio.timeout(_WAIT_SECONDS):
            (is_due,) = await node.read_many([Read(call.to, call.data, lambda _: True)])
    except (TimeoutError, SwapgateError):
        message = f"The signer's {node.chain.name} node does not say whether the refund is due. Try again."
        return DecodedPayload(decoded.payload, SwapgateError(Code.UPSTREAM_UNAVAILABLE, message))
    problem = "the refund would fail, as it does until the order expires and once it is claimed or refunded"
    return decoded if is_due else DecodedPayload(decoded.payload, not_allowed(problem))

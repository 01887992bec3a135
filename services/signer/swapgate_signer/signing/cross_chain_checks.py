"""What a cross-chain payload needs beyond its bytes: its destination's policy, and its order's record."""

from dataclasses import replace

from swapgate.core.addresses import NATIVE, Address
from swapgate.core.chains import Chain
from swapgate_signer.effects.model import Effects, not_allowed
from swapgate_signer.ledger.ledger import Ledger
from swapgate_signer.payloads.model import CrossChainPayload
from swapgate_signer.policy.model import Policy
from swapgate_signer.signing.evaluation import DecodedPayload


def land(effects: Effects, wallet: Address, policy: Policy) -> Effects:
    """Refuse an unlisted destination, and name what really arrives: the SpokePool unwraps for a wallet."""
    if effects.crossing is None:
        return effects
    if (destination := policy.chains.get(effects.crossing.chain_id)) is None:
        raise not_allowed(f"its destination, chain {effects.crossing.chain_id}, is not in the policy")
    chain = destination.chain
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

"""Works out what `swapgate policy upgrade` would write: the price sources that `init` gives a new home."""

from dataclasses import dataclass

from swapgate.core.addresses import Address, checksummed
from swapgate.core.chains import Chain
from swapgate.core.settings import Settings
from swapgate.nodes.evm import EvmNode
from swapgate.runtime.files import read_text
from swapgate_cli import policy_edits
from swapgate_cli.price_proposals import known_heartbeat, price_table, propose_feed
from swapgate_signer.keys.keystore import Keystore
from swapgate_signer.policy.file import Feed, Fixed, Twap
from swapgate_signer.policy.model import load_policy, policy_path

_Source = Feed | Twap | Fixed


@dataclass(frozen=True, slots=True)
class Upgrade:
    """A proposed policy. `text` is the new file, or None if nothing changes; `reasons` tell each change."""

    text: str | None
    reasons: list[str]


async def plan_upgrade(settings: Settings) -> Upgrade:
    """Writes nothing. Raises where the policy is wrong, or a node that must try a feed does not answer."""
    wallets = Keystore(settings.home).addresses()
    policies = load_policy(settings, wallets).chains.values()
    text, reasons = read_text(policy_path(settings)), []
    for policy in policies:
        if not isinstance(chain := policy.chain, Chain):
            continue
        prices, following = {}, []
        async with EvmNode(chain, policy.rpc_urls) as node:
            for address, listing in policy.listings.items():
                old, symbol = listing.source, listing.token.symbol
                if policy.priced_as(address) != address or not isinstance(old, _Source):
                    continue
                new, reason = await _better_source(node, address, old)
                if reason:
                    reasons.append(f"{symbol} on {chain.name}: {reason}")
                # An owner who wrote follow_market = false has decided.
                follows = old.follow_market or "follow_market" not in old.model_fields_set
                if follows != old.follow_market:
                    following.append(symbol)
                if reason or follows != old.follow_market:
                    prices[address] = price_table(new) | {"follow_market": follows}
        if following:
            reasons.append(
                f"{', '.join(following)} on {chain.name}: follow_market lets a move that deep pools confirm "
                "replace the source's price, so that the wallet can trade after it. This loosens the policy."
            )
        text = policy_edits.with_prices(text, settings, chain, prices)
    if not reasons:
        return Upgrade(None, [])
    policy_edits.load_draft(settings, wallets, text)
    return Upgrade(text, reasons)


async def _better_source(node: EvmNode, token: Address, old: _Source) -> tuple[_Source, str]:
    """With the reason, which is empty where the old source stays. A feed of the owner's choice stays."""
    if isinstance(old, Feed):
        real = known_heartbeat(node.chain, old.feed)
        if real is None or real >= old.heartbeat_seconds:
            return old, ""
        reason = f"heartbeat_seconds goes from {old.heartbeat_seconds} to the feed's own, {real}."
        return old.model_copy(update={"heartbeat_seconds": real}), reason
    proposal = await propose_feed(node, token)
    if proposal is None or not isinstance(proposal.source, Feed):
        return old, ""
    return (
        proposal.source,
        f"Chainlink's feed {checksummed(proposal.source.feed)} replaces the {old.source} price.",
    )

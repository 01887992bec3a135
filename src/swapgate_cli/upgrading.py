"""Works out what `swapgate policy upgrade` would write: the price sources that `init` gives a new home."""

from dataclasses import dataclass

from swapgate.core.addresses import Address, checksummed
from swapgate.core.settings import Settings
from swapgate.nodes.evm import EvmNode
from swapgate.runtime.files import read_text
from swapgate_cli import policy_edits
from swapgate_cli.price_proposals import (
    can_follow,
    known_heartbeat,
    price_table,
    propose_feed,
    propose_for_test_market,
)
from swapgate_signer.keys.keystore import Keystore
from swapgate_signer.policy.file import ExchangeRateSource, Feed, Fixed, Source, Twap
from swapgate_signer.policy.model import ChainPolicy, load_policy, policy_path
from swapgate_signer.prices.sources import Node, open_node

_Source = Feed | Twap | Fixed | ExchangeRateSource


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
        chain, following = policy.chain, []
        prices = {}
        async with open_node(policy) as node:
            for address, (new, reason) in (await _for_test_market(node, policy)).items():
                prices[address] = price_table(new)
                reasons.append(f"{policy.token(address).symbol} on {chain.name}: {reason}")
            for address, listing in policy.listings.items():
                old, symbol = listing.source, listing.token.symbol
                if policy.priced_as(address) != address or not isinstance(old, _Source):
                    continue
                if not can_follow(chain, address):
                    continue
                new, reason = await _better_source(node, address, old)
                if reason:
                    reasons.append(f"{symbol} on {chain.name}: {reason}")
                # An owner who wrote follow_market = false has decided.
                follows = old.follow_market or "follow_market" not in old.model_fields_set
                if follows != old.follow_market:
                    following.append(symbol)
                if reason or follows != old.follow_market:
                    prices[address] = price_table(new, chain) | {"follow_market": follows}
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


async def _for_test_market(node: Node, policy: ChainPolicy) -> dict[Address, tuple[Source, str]]:
    """A stablecoin's fixed price goes where no pool bears it out, unless another price rests on it."""
    quotes = {listing.quote for listing in policy.listings.values()}
    stables = {base.address for base in policy.chain.base_tokens if base.stable} - quotes
    fixed = [
        a for a, listing in policy.listings.items() if a in stables and isinstance(listing.source, Fixed)
    ]
    proposal = await propose_for_test_market(node) if fixed else None
    return (
        dict.fromkeys(fixed, (proposal.source, f"{proposal.reason} This loosens the policy."))
        if proposal
        else {}
    )


async def _better_source(node: Node, token: Address, old: _Source) -> tuple[_Source, str]:
    """With the reason, which is empty where the old source stays. A feed of the owner's choice stays."""
    if not isinstance(node, EvmNode):
        return old, ""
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

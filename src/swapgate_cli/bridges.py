"""The bridges as an owner meets them: whom each trusts, and which of them a new policy allows."""

import sys
from collections.abc import Sequence

import typer

from swapgate.core.chains import Bridge
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.settings import Settings
from swapgate.core.text import quoted
from swapgate_cli.output import note
from swapgate_signer.policy.file import PolicyFile

TRUST: dict[Bridge, str] = {
    "open-intents": "needs no API key, and trusts LI.FI's contracts and Polymer's oracle, "
    "where one key could take funds on their way",
    "across": "needs an API key, and trusts Across's settlement and its admin, "
    "who could take funds on their way",
}


def read_bridge(text: str) -> Bridge:
    for bridge in TRUST:
        if bridge == text.strip().lower().replace("_", "-"):
            return bridge
    raise SwapgateError(Code.INVALID_ARGUMENT, f"{quoted(text)} is no bridge. Bridges: {', '.join(TRUST)}.")


def lack_of(bridge: Bridge, settings: Settings) -> str:
    """Why no trade could use it, or nothing."""
    served = sum(bridge in chain.bridge_contracts.values() for chain in settings.chains.values())
    return "" if served > 1 else f"{bridge} does not serve two of the configured chains."


def choose_bridges(settings: Settings, named: Sequence[str]) -> list[Bridge]:
    """Only a flag or a yes at a terminal adds to what a policy allows when it names no bridge."""
    usual = list(PolicyFile().bridges)
    if named:
        names = [name for each in named for name in each.split(",")]
        return (
            []
            if [name.strip().lower() for name in names] == ["none"]
            else sorted(set(map(read_bridge, names)))
        )
    if len(settings.chains) < 2:
        return usual
    if not sys.stdin.isatty():
        note("The policy allows the bridge across alone. `swapgate policy allow-bridge` adds another.")
        return usual
    note("Which bridges may the agent use between your chains? docs/security.md says more of each.")
    chosen = []
    for bridge, trust in TRUST.items():
        lack = lack_of(bridge, settings)
        note(lack or f"{bridge} {trust}.")
        if not lack and typer.confirm(f"Allow {bridge}?", default=bridge in usual, err=True):
            chosen.append(bridge)
    return sorted(chosen)

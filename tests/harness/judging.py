"""The effects readers and the policy's rules together, with no ledger and no node.

Unless a test says otherwise, the four sound tokens of `router_calls` are allowed, at 1 USD each.
"""

from fractions import Fraction

from swapgate.core.errors import SwapgateError
from swapgate.core.tokens import Token
from swapgate_signer.effects.read import read_transaction
from swapgate_signer.policy.context import RuleContext
from swapgate_signer.policy.file import Limits
from swapgate_signer.policy.model import AllowedToken, ChainPolicy
from swapgate_signer.policy.prices import Prices
from swapgate_signer.policy.rules import judge
from tests.harness.router_calls import CHAIN, DEADLINE, SOUND, WALLET

_TOKENS = {Token(address, "TOKEN", 18): 1 for address in SOUND}
_LISTS = ("recipients", "hooks", "spenders", "fee_recipients")


class _Unused:
    def used(self, _):
        return 0

    in_slot = bought = signatures = used

    def is_held(self):
        return False


def read(tx):
    return read_transaction(tx, WALLET, CHAIN)


def bounds(tx):
    """The most that the wallet pays and the least that it gets, by token."""
    effects = read(tx)
    return (
        {flow.token: flow.amount for flow in effects.most_out},
        {flow.token: flow.amount for flow in effects.least_in if flow.recipient == WALLET},
    )


def context(
    effects, chain=CHAIN, wallet=WALLET, now=DEADLINE - 1800, tokens=_TOKENS, limits=None, taxes=None, **lists
):
    """`tokens` maps each to its USD price, and `taxes` an address to its `tax_bps`."""
    policy = ChainPolicy(
        chain=chain,
        listings={t.address: AllowedToken(t, None, tax_bps=(taxes or {}).get(t.address, 0)) for t in tokens},
        rpc_urls=(),
        recovery_reserve=10**18,
        **{name: frozenset(lists.pop(name, ())) for name in _LISTS},
        **lists,
    )
    prices = Prices({token.address: Fraction(usd) for token, usd in tokens.items()})
    return RuleContext(wallet, effects, 1, policy, limits or Limits(), prices, _Unused(), now, pause=None)


def refusal(tx, chain=CHAIN, wallet=WALLET, **policy):
    """The first refusal as `CODE: message`, or "" if there is none. Takes the options of `context`."""
    try:
        effects = read_transaction(tx, wallet, chain)
    except SwapgateError as error:
        return str(error)
    breaches = judge(context(effects, chain, wallet, **policy)).breaches
    return next((str(breach.error) for found in breaches.values() for breach in found), "")


def accepted(tx, **policy):
    assert refusal(tx, **policy) == ""
    return True

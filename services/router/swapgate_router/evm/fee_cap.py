"""Fits a fee cap to what is left of its budget. The signer is asked off the record, so it files nothing."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction

from swapgate.core.errors import SwapgateError
from swapgate_router.signer_client import GAS_BUDGET, Judgement

_RECOVERY_BUDGET = "recovery_reserve"
_WEI = 10**18
_USABLE = Fraction(998, 1000)  # the coin's price may move between the question and the signature


@dataclass(frozen=True, slots=True)
class FeeBid:
    """Transactions that would share one fee cap, from the `least` that can be mined up to the `usual`.

    `charged` is the gas limit times the cap of the transaction that they replace, which is not charged again.
    `later_gas` is that of the operation's later transactions, for which room is left if it can be.
    `usd_per_coin` serves where the signer's answer shows no price, as for an order.
    """

    gas_limits: Sequence[int]
    least: int
    usual: int
    charged: int = 0
    later_gas: int = 0
    usd_per_coin: Fraction | None = None


def is_fee_refusal(error: SwapgateError) -> bool:
    return error.facts.get("budget") in (GAS_BUDGET, _RECOVERY_BUDGET)


def in_wei(usd: Fraction, judgement: Judgement, usd_per_coin: Fraction | None) -> int | None:
    """At the signer's price if it shows one. None where there is no price."""
    fee = judgement.effects.max_fee
    if value := Fraction(fee.value_usd or 0):
        return int(usd * int(fee.token.amount_raw) / value)
    return int(usd * _WEI / usd_per_coin) if usd_per_coin else None


async def fit(bid: FeeBid, ask: Callable[[int], Awaitable[Judgement]]) -> tuple[int, Judgement]:
    """The highest cap that fits, or else the usual one, and the signer's judgement of it."""
    first = await ask(bid.usual)
    for cap in _lower_caps(bid, first):
        judgement = await ask(cap)
        if not any(map(is_fee_refusal, judgement.refusals)):
            return cap, judgement
    return bid.usual, first


def _lower_caps(bid: FeeBid, judgement: Judgement) -> list[int]:
    """The first comes from sums. The others make up for what those cannot know, such as an older price."""
    if not bid.gas_limits or not (judgement.refusals or bid.later_gas):
        return []
    room, gas = _room(bid, judgement), sum(bid.gas_limits)
    best = bid.usual if room is None else min(room // (gas + bid.later_gas), bid.usual)
    # A rule reports only its first breach, so the sums count even where the refusal names another limit.
    if not any(map(is_fee_refusal, judgement.refusals)) and (
        room is None or best == bid.usual or room // gas < bid.least
    ):
        return []
    caps = dict.fromkeys((best, (best + bid.least) // 2, bid.least))
    return [cap for cap in caps if bid.least <= cap < bid.usual]


def _room(bid: FeeBid, judgement: Judgement) -> int | None:
    """The most that the gas limits times the cap may come to."""
    reserve = (each.facts for each in judgement.refusals if each.facts.get("budget") == _RECOVERY_BUDGET)
    if facts := next(reserve, None):
        left: int | None = int(Fraction(facts["remaining"]) * _WEI)
    else:
        left = in_wei(judgement.gas_usd_left, judgement, bid.usd_per_coin)
    if left is None:
        return None
    rollup_fee = max(int(judgement.effects.max_fee.token.amount_raw or 0) - bid.gas_limits[-1] * bid.usual, 0)
    rollup_fees = rollup_fee * (len(bid.gas_limits) + bool(bid.later_gas) - bool(bid.charged))
    return int((left + bid.charged) * _USABLE) - rollup_fees

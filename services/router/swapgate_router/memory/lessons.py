"""What episodes teach: evidence for and against insights, and the slippage that would have cost least."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import NamedTuple

from swapgate_router.memory.model import Belief, Episode, Kind, weight
from swapgate_router.routing.defaults import DEFAULT_SLIPPAGE_BPS

_KEPT = 0.95  # of the earlier evidence at each episode, so that a long record cannot outweigh a change
_OWN_MISS = 3.0  # two in a row take any confidence below 0.7
_MEAN_STEP = 0.2
_AGREES = {"impact": 5.0, "gas": 0.1}

_LEAST_EVIDENCE = 4.5
_MOST_MISSES = 0.1
_LEAST_SQUEEZE_RISK = 0.1
_NUISANCE_BPS = 25  # what a failed swap costs its caller beyond the gas


class _Observation(NamedTuple):
    """`strength` is below 0 for evidence against."""

    kind: Kind
    strength: float
    value: float | None = None


def updated(beliefs: Mapping[Kind, Belief], episode: Episode, half_life_days: float) -> list[Belief]:
    """The beliefs of the episode's cell that it changes."""
    changed = []
    for kind, strength, value in _evidence(beliefs, episode):
        first = Belief(kind=kind, at=episode.at, mean=value or 0)
        belief = beliefs.get(kind, first).faded(episode.at, half_life_days)
        pro, contra = belief.pro * _KEPT + max(strength, 0), belief.contra * _KEPT + max(-strength, 0)
        mean = belief.mean if value is None else belief.mean + _MEAN_STEP * (value - belief.mean)
        route = (belief.route or episode.route) if kind == "route" else ""
        if kind == "route" and contra > pro and episode.outcome == "filled":
            pro, contra, route = 1, 0, episode.route
        changed.append(Belief(kind=kind, at=episode.at, pro=pro, contra=contra, mean=mean, route=route))
    return changed


def _evidence(beliefs: Mapping[Kind, Belief], episode: Episode) -> Iterator[_Observation]:
    def measured(kind: Kind, value: float) -> _Observation:
        agrees = kind not in beliefs or abs(value - beliefs[kind].mean) <= _AGREES[kind]
        return _Observation(kind, 1 if agrees else -1, value)

    if episode.outcome == "other":
        return
    half = DEFAULT_SLIPPAGE_BPS / 2
    if episode.outcome == "missed":
        if episode.tightened or episode.room_bps >= half:
            yield _Observation("slippage", -_OWN_MISS if episode.tightened else -1)
    elif episode.slippage_bps is not None:
        needed_little = episode.tightened or episode.was_squeezed or episode.slippage_bps <= half
        yield _Observation("slippage", 1 if needed_little else -1, episode.slippage_bps)
    if episode.impact_bps is not None:
        yield measured("impact", episode.impact_bps - episode.quoted_impact_bps)
    if episode.gas and episode.quoted_gas >= 1:
        yield measured("gas", episode.gas / episode.quoted_gas)
    if episode.route:
        usual = "route" not in beliefs or beliefs["route"].route == episode.route
        yield _Observation("route", 1 if usual and episode.outcome == "filled" else -1)


def cheapest_slippage(episodes: Sequence[Episode], now: float, half_life_days: float) -> int | None:
    """The slippage that best trades what a sandwich takes against what a miss costs, if below the default.

    A percentile of past slippage would not do: a sandwich takes whatever room there is, so the record
    would always seem to need the slippage that it was given.
    """
    # An owner takes minutes, and the limit that they approve cannot be widened afterwards.
    if any(episode.waited for episode in episodes):
        return None
    record = [(e, weight(e.at, now, half_life_days)) for e in episodes if e.outcome != "other"]
    if (total := sum(w for _, w in record)) < _LEAST_EVIDENCE:
        return None
    squeeze_risk = max(sum(w for e, w in record if e.was_squeezed) / total, _LEAST_SQUEEZE_RISK)
    gas_bps = [e.gas_bps for e, _ in record if e.gas_bps is not None]
    miss_bps = _NUISANCE_BPS + (median(gas_bps) if gas_bps else DEFAULT_SLIPPAGE_BPS)
    may_miss = [(_need(e), w) for e, w in record if not e.was_squeezed]
    fills = [(_need(e), w) for e, w in record if e.outcome == "filled"]
    costs = {}
    for bps in range(1, DEFAULT_SLIPPAGE_BPS + 1):
        missed = sum(w for need, w in may_miss if need > bps)
        known = missed + sum(w for need, w in fills if need <= bps)
        if bps == DEFAULT_SLIPPAGE_BPS or (known >= _LEAST_EVIDENCE and missed <= _MOST_MISSES * known):
            unseen = (1 - bps / DEFAULT_SLIPPAGE_BPS) / 2  # a short record proves little
            costs[bps] = squeeze_risk * bps + miss_bps * (missed + unseen) / (known + 1)
    best = min(costs, key=costs.__getitem__)
    return best if best < DEFAULT_SLIPPAGE_BPS else None


def _need(episode: Episode) -> float:
    """The least slippage that it speaks for. A squeezed swap hides the noise, so it vouches for half."""
    if episode.was_squeezed:
        return episode.room_bps / 2
    if episode.slippage_bps is None:
        # A caller's own narrow limit keeps only the calm swaps, so its misses must count against them.
        return max(episode.room_bps * 1.5, 0 if episode.tightened else DEFAULT_SLIPPAGE_BPS / 2)
    return episode.slippage_bps * 1.25 + 1

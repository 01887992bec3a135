"""The one way from memory to a swap. Whatever the stores say, it yields a slippage within fixed bounds."""

from swapgate.core.learning_settings import LearningSettings
from swapgate_router.memory.model import Recall
from swapgate_router.model.plan import Advice, Insight

_SAME_SIZE = 0.01  # in octaves


def covers(recall: Recall, size: float) -> bool:
    """A swap beyond the record may be the first to need the owner, and a tight limit would not last."""
    return recall.largest is not None and size <= recall.largest + _SAME_SIZE


def advise(recall: Recall, asked_bps: int, is_default: bool, settings: LearningSettings) -> Advice:
    """The advice is `asked_bps` itself, or lies between the floor and that.

    It differs only where the caller chose no slippage and the insight on slippage is confident.
    """
    grounds = tuple(insight for insight in insights(recall, settings) if insight.kind == "slippage")[:1]
    bps = asked_bps
    if is_default and grounds and recall.slippage_bps is not None:
        bps = min(asked_bps, max(recall.slippage_bps, settings.min_slippage_bps))
    return Advice(recall.episodes, grounds, asked_bps, bps)


def insights(recall: Recall, settings: LearningSettings) -> tuple[Insight, ...]:
    return tuple(
        Insight(belief.kind, belief.summary, belief.confidence)
        for belief in recall.beliefs
        if belief.confidence >= settings.confidence_threshold
    )

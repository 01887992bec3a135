"""Memory's part of a quote and of a swap, as the messages of memory.proto."""

from swapgate.v1 import memory_pb2
from swapgate_router.memory.memory import Hints
from swapgate_router.model.plan import Insight, Plan


def hints_message(hints: Hints, vpin: float | None, vpin_threshold: float) -> memory_pb2.MemoryHints:
    return memory_pb2.MemoryHints(
        similar_episodes=hints.episodes,
        insights=map(_insight_message, hints.insights),
        suggested_slippage_bps=hints.slippage_bps,
        vpin="" if vpin is None else f"{vpin:.2f}",
        wait_advised=vpin is not None and vpin >= vpin_threshold,
    )


def context_message(plan: Plan, episode_stored: bool) -> memory_pb2.MemoryContext:
    advice = plan.advice
    assert advice is not None
    context = memory_pb2.MemoryContext(episodes_retrieved=advice.episodes, episode_stored=episode_stored)
    if plan.is_tightened:
        context.insights_applied.extend(map(_insight_message, advice.grounds))
        context.adjustments.add(field="slippage_bps", before=advice.asked_bps, after=advice.slippage_bps)
    return context


def _insight_message(insight: Insight) -> memory_pb2.Insight:
    confidence = f"{insight.confidence:.2f}"
    return memory_pb2.Insight(kind=insight.kind, summary=insight.summary, confidence=confidence)

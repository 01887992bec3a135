"""The `[learning]` table of swapgate.toml."""

from pydantic import Field

from swapgate.core.fields import Section


class LearningSettings(Section):
    """The `[learning]` table: how the router's memory of past swaps affects new ones."""

    confidence_threshold: float = Field(0.7, ge=0, le=1)
    min_slippage_bps: int = Field(10, ge=1, lt=10_000)
    vpin_threshold: float = Field(0.7, ge=0, le=1)
    half_life_days: float = Field(7, ge=0.001, le=3650)
    max_episodes: int = Field(100_000, ge=100, le=10_000_000)
    patience_seconds: float = Field(0.05, gt=0, le=10)

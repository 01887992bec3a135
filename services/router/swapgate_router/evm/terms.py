"""The terms of the plans that only an EVM chain has."""

from dataclasses import dataclass

from swapgate.core.tokens import Token
from swapgate.protocols.permit2 import Permit
from swapgate_router.model.plan import PlanTerms

GAP_FILL = "gap_fill"


@dataclass(frozen=True)
class PermitTerms(PlanTerms):
    """A Permit2 permit that a caller asks for. `tokens` match its entries."""

    tokens: tuple[Token, ...]
    permit: Permit
    kind: str = "permit"


@dataclass(frozen=True)
class GapTerms(PlanTerms):
    """An unused nonce, to be filled with an empty transaction."""

    nonce: int
    kind: str = GAP_FILL

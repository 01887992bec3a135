"""How large a payload may be. The largest route that the router builds is well inside these."""

from collections.abc import Sized

from swapgate_signer.effects.model import not_allowed

MAX_CALLDATA_BYTES = 64 * 1024
MAX_TAG_BYTES = 64
MAX_COMMANDS = 96
MAX_V4_ACTIONS = 64
MAX_HOPS = 8
MAX_LEGS = 4  # of a split on Hedera
MAX_PERMIT_ENTRIES = 32
MAX_SIGNATURE_BYTES = 65
MAX_POSITIONS = 64
MAX_ORDER_BYTES = 8 * 1024
MAX_ORDER_OUTPUTS = 4


def require_at_most(limit: int, items: Sized, name: str) -> None:
    if len(items) > limit:
        raise not_allowed(f"it has {len(items)} {name}, and the limit is {limit}")

"""What callers and the router agree on, so that the router can tell a retry from a new write."""

import re
import secrets

PROGRAM_KEY = "swapgate-program"
"""Metadata that names the kind of caller, so that an owner's look-up does not pass for the agent's."""

BESIDE_KEY = "swapgate-beside"
"""Metadata that lists, with commas, the ids of the program's other writes, which this is no retry of."""

_MADE_UP = re.compile(r"auto-[0-9a-f]{32}")


def make_up_id() -> str:
    """Its form marks it, so it is still known for made up when someone copies it from an error."""
    return f"auto-{secrets.token_hex(16)}"


def is_made_up(request_id: str) -> bool:
    """Any other id was chosen by its caller, to say which writes are one and which are two."""
    return bool(_MADE_UP.fullmatch(request_id.strip()))

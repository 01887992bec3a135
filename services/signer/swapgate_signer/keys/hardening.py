"""Closes a process that is to hold secrets. It needs only the standard library, so it can run first."""

import ctypes
import resource
import sys

_PR_SET_DUMPABLE = 4
_OPTIONAL_PACKAGES = (
    *("rich", "colorama", "better_exceptions"),  # structlog's console output
    *("click", "pygments"),  # httpx's command line, and Mako's error pages
    "grpc_tools",  # grpc's compiler
)


def forbid_core_dumps() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        # A core that is piped to a crash reporter ignores the limit. This also bars the user's debuggers.
        ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)


def bar_optional_packages() -> None:
    """Libraries import these wherever they are installed, and do without them where the import fails."""
    for name in _OPTIONAL_PACKAGES:
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]

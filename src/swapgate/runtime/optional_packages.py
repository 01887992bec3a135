"""Keeps out of a process the packages that its libraries load only because they are installed."""

import sys
from collections.abc import Iterable

NEEDED_BY_NONE = (
    "grpc_tools",  # grpc's compiler
    "cffi",  # with a C parser, for pycryptodome, which is as fast over ctypes
)
_NEEDED_BY_NO_SERVICE = (
    *NEEDED_BY_NONE,
    *("rich", "colorama", "better_exceptions"),  # structlog's console output
    *("click", "pygments"),  # httpx's command line, and Mako's error pages
    "greenlet",  # SQLAlchemy's asyncio layer, and structlog's locals for greenlets
)


def bar_optional_packages(names: Iterable[str] = _NEEDED_BY_NO_SERVICE) -> None:
    """Libraries do without these where the import fails. Call it before any of them is imported."""
    for name in names:
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]

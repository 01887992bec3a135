"""Runs discovery or the router in this process. Each imports its own service and no other."""

from pathlib import Path

from swapgate.runtime.loading import loading


def discovery(home: Path | None) -> None:
    with loading():
        from swapgate.runtime.serving import service_settings
        from swapgate_discovery.main import run

    run(service_settings("discovery", home))


def router(home: Path | None) -> None:
    from swapgate_router.routing import compiled

    compiled.use()

    with loading():
        from swapgate.runtime.serving import service_settings
        from swapgate_router.main import run

    run(service_settings("router", home))

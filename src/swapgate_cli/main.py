"""The `swapgate` command's entry point. It imports nothing before it knows whether it is to hold keys."""

import os
import sys
from pathlib import Path

_INTERRUPTED = 130


def main() -> None:
    # pydantic would search every installed package for plugins, and show them all that it validates.
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "__all__"
    match sys.argv[1:]:
        case ["signer"]:
            _run_signer(None)
        case ["signer", "--home", home]:
            _run_signer(Path(home))
        case ["discovery" | "router" as name]:
            _run_bare(name, None)
        case ["discovery" | "router" as name, "--home", home]:
            _run_bare(name, Path(home))
        case _:
            from swapgate.runtime.loading import loading
            from swapgate.runtime.optional_packages import NEEDED_BY_NONE, bar_optional_packages

            bar_optional_packages(NEEDED_BY_NONE)
            with loading():
                from swapgate_cli.app import run
            run()


def _run_bare(name: str, home: Path | None) -> None:
    """Without typer, or anything else that only a terminal needs."""
    from swapgate.runtime.optional_packages import bar_optional_packages
    from swapgate_cli import launching

    bar_optional_packages()
    try:
        (launching.router if name == "router" else launching.discovery)(home)
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)


def _run_signer(home: Path | None) -> None:
    """Without typer. `commands.services` brings any other spelling of the command here."""
    from swapgate_signer.launch import launch

    launch(home)

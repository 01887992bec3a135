"""The table of commands. Only the module of the command that was asked for is imported."""

import io
import json
import sys
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from swapgate.core.errors import Code, SwapgateError
from swapgate.core.text import printable
from swapgate.runtime.loading import loading

DEV_HOME = "~/.swapgate-dev"

COMMANDS = {
    "demo": "demo",
    "dev": "dev",
    "init": "init",
    "doctor": "doctor",
    "up": "up",
    "health": "health",
    "console": "console",
    "mcp": "mcp",
    "quote": "trade",
    "quotes": "trade",
    "swap": "trade",
    "order": "orders",
    "order-status": "orders",
    "intent": "intents",
    "intent-status": "intents",
    "trigger": "triggers",
    "build": "build",
    "tokens": "market",
    "find": "market",
    "pools": "market",
    "chains": "market",
    "balances": "wallet",
    "limits": "wallet",
    "allowance": "wallet",
    "approve": "wallet",
    "permit": "wallet",
    "batch-permit": "wallet",
    "claim": "wallet",
    "pay": "pay",
    "portfolio": "portfolio",
    "prices": "portfolio",
    "ops": "operations",
    "report": "report",
    "memory": "memory",
    "keys": "keys",
    "policy": "policy",
    "payee": "payees",
    "approvals": "approvals",
    "pause": "approvals",
    "resume": "approvals",
    "withdraw": "withdraw",
    "revoke": "withdraw",
    "audit": "audit",
    "notify": "notify",
    "auth": "auth",
    "certs": "certs",
    "migrate": "migrate",
    "backup": "backup",
    "restore": "backup",
    "discovery": "services",
    "router": "services",
    "signer": "services",
}
"""Each command's module in `swapgate_cli.commands`."""

SUMMARIES = Path(__file__).with_name("summaries.json")
"""The first paragraph of each command's help, which tools/command_list.py writes."""


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"swapgate {version('swapgate')}")
        raise typer.Exit


def _root(
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Lets an AI agent trade without holding a key. Start with `swapgate demo`."""


def build_app(modules: Iterable[str] = COMMANDS.values()) -> typer.Typer:
    app = typer.Typer(
        name="swapgate",
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
    for module in dict.fromkeys(modules):
        import_module(f"swapgate_cli.commands.{module}").register(app)
    return app


def _app_for(arguments: list[str]) -> typer.Typer:
    """Where no command is named, typer only lists them or suggests one, so their summaries are enough."""
    if arguments and arguments[0] in COMMANDS:
        return build_app([COMMANDS[arguments[0]]])
    if COMMANDS.keys() & arguments:  # as in `swapgate -- quote`
        return build_app()
    app = build_app([])
    for name, summary in json.loads(SUMMARIES.read_bytes()).items():
        app.command(name, help=summary)(lambda: None)
    return app


def run() -> None:
    """Exits with 1 after a failure and 2 after a usage error, having printed why on standard error."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a token's name may not fit the locale
    try:
        with loading():
            app = _app_for(sys.argv[1:])
        app(prog_name="swapgate")
    except SwapgateError as error:
        _fail(str(error) + _dev_hint(error))
    except UnicodeEncodeError:
        _fail("An argument is not UTF-8 text.")
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))


def _dev_hint(error: SwapgateError) -> str:
    """A forgotten --home is otherwise met with advice to set up a real chain."""
    no_home = error.code is Code.INVALID_CONFIG and "`swapgate init`" in error.message
    if no_home and Path(DEV_HOME, "dev.json").expanduser().exists():
        return f" For `swapgate dev`, add --home {DEV_HOME}"
    return ""


def _fail(message: str) -> NoReturn:
    print(f"error: {printable(message, 2000)}", file=sys.stderr)
    sys.exit(1)

"""`swapgate memory`. It works on the router's files, whether that runs or not."""

import sqlite3
import time
from contextlib import closing
from decimal import Decimal
from pathlib import Path
from typing import Any

import typer

from swapgate.core.addresses import Address, checksummed, is_address
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.learning_settings import LearningSettings
from swapgate.runtime.config import load_settings
from swapgate_cli.options import AsJson, Home, hand_down
from swapgate_cli.output import print_fields, print_json, print_table, say
from swapgate_router.memory import folder as files
from swapgate_router.memory.notes import FILE, CellNotes, Notes

memory = typer.Typer()


@memory.callback(invoke_without_command=True)
def by_default(context: typer.Context, home: Home = None, as_json: AsJson = False) -> None:
    """Show or clear what the `learning` profile has learned."""
    hand_down(context)
    if context.invoked_subcommand is None:
        show(home, as_json)


@memory.command()
def show(home: Home = None, as_json: AsJson = False) -> None:
    """List the insights, latest first. Those at or above the confidence threshold are in use."""
    settings = load_settings(home)
    episodes, pages = _read(settings.path(files.FOLDER))
    insights = [insight for page in pages for insight in _insights(page, settings.learning)]
    is_on, threshold = "learning" in settings.profiles, settings.learning.confidence_threshold
    if as_json:
        print_json(
            {"enabled": is_on, "confidence_threshold": threshold, "episodes": episodes, "insights": insights}
        )
        return
    state = "on" if is_on else 'off: add "learning" to `profiles` in swapgate.toml'
    print_fields([("Learning", state), ("Episodes", episodes), ("Confidence threshold", threshold)])
    for wallet in dict.fromkeys(insight["wallet"] for insight in insights):
        say()
        print_fields([("Wallet", wallet)])
        rows = (_row(insight) for insight in insights if insight["wallet"] == wallet)
        print_table(("Chain", "Swap", "Size", "Confidence", "In use", "Insight"), rows)


@memory.command()
def clear(home: Home = None, as_json: AsJson = False) -> None:
    """Forget every episode and insight. A running router notices. The journal is not touched."""
    folder = load_settings(home).path(files.FOLDER)
    try:
        cleared = files.clear(folder)
    except OSError as error:
        raise SwapgateError(Code.STORAGE_UNAVAILABLE, f"{folder}: {error.strerror}.") from None
    if as_json:
        print_json({"cleared": cleared})
    else:
        say("Memory is cleared." if cleared else "There was nothing to clear.")


def _read(folder: Path) -> tuple[int, list[CellNotes]]:
    try:
        if not (folder / FILE).exists():
            return 0, []
        with files.held(folder), closing(Notes(folder)) as notes:
            return notes.count(), notes.pages()
    except files.NewerFormat as error:
        raise SwapgateError(Code.STORAGE_UNAVAILABLE, str(error)) from None
    except (sqlite3.Error, OSError) as error:
        message = f"{folder / FILE}: {error}. If this lasts, `swapgate memory clear` starts afresh."
        raise SwapgateError(Code.STORAGE_UNAVAILABLE, message) from None


def _insights(page: CellNotes, settings: LearningSettings) -> list[dict[str, Any]]:
    def shown(address: str) -> str:
        return checksummed(Address(address)) if is_address(address) else ""

    def token(symbol: str, address: str) -> dict[str, str]:
        return {"symbol": symbol, "address": shown(address)}

    market = page.cell.market
    low, high = (f"{Decimal(f'{amount:.6g}'):f}" for amount in page.cell.amounts)
    return [
        {
            "wallet": shown(market.wallet),
            "chain": page.chain,
            "token_in": token(page.symbol_in, market.token_in),
            "token_out": token(page.symbol_out, market.token_out),
            "trade_type": "TRADE_TYPE_EXACT_IN" if market.exact_in else "TRADE_TYPE_EXACT_OUT",
            "amount_from": low,
            "amount_to": high,
            "kind": belief.kind,
            "summary": belief.summary,
            "confidence": f"{belief.confidence:.2f}",
            "in_use": belief.confidence >= settings.confidence_threshold,
        }
        for belief in (stored.faded(time.time(), settings.half_life_days) for stored in page.beliefs)
    ]


def _row(insight: dict[str, Any]) -> tuple[str, ...]:
    sold, bought = insight["token_in"]["symbol"], insight["token_out"]["symbol"]
    exact = sold if insight["trade_type"] == "TRADE_TYPE_EXACT_IN" else bought
    size = f"{insight['amount_from']} to {insight['amount_to']} {exact}"
    in_use = "yes" if insight["in_use"] else "no"
    return insight["chain"], f"{sold} > {bought}", size, insight["confidence"], in_use, insight["summary"]


def register(app: typer.Typer) -> None:
    app.add_typer(memory, name="memory")

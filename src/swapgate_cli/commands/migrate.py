"""`swapgate migrate`."""

from contextlib import ExitStack
from enum import StrEnum
from typing import Annotated

import typer
from pydantic import SecretStr

from swapgate.core.errors import Code, SwapgateError
from swapgate.core.settings import Settings
from swapgate.runtime.config import SETTINGS_FILE, load_settings
from swapgate.runtime.files import config_error
from swapgate.runtime.locks import exclusive, service_lock
from swapgate.runtime.store_moves import Store
from swapgate_cli.options import AsJson, Home
from swapgate_cli.output import print_json, say
from swapgate_cli.store_copy import move
from swapgate_router.pipeline.journal import journal_store
from swapgate_signer.ledger.audit import BrokenChain
from swapgate_signer.ledger.ledger import ledger_store


class Part(StrEnum):
    LEDGER = "ledger"
    JOURNAL = "journal"


def migrate(
    only: Annotated[
        Part | None,
        typer.Argument(
            metavar="[ledger|journal]", case_sensitive=False, help="Default: each that has a database_url."
        ),
    ] = None,
    home: Home = None,
    as_json: AsJson = False,
) -> None:
    """Copy the signer's ledger and the router's journal from their SQLite files to PostgreSQL."""
    settings = load_settings(home)
    chosen, results = _chosen(settings, only), {}
    with ExitStack() as stopped:
        for store, _ in chosen.values():
            if store.file.exists():
                problem = f"the {store.service} is running here. Stop it first."
                stopped.enter_context(exclusive(settings.home, service_lock(store.service), problem))
        for part, (store, url) in chosen.items():
            outcome, rows, sentence = _move(store, url)
            results[part.value] = {"outcome": outcome, "rows": rows}
            if not as_json:
                say(f"The {part}: {sentence}")
    if as_json:
        print_json(results)


def _chosen(settings: Settings, only: Part | None) -> dict[Part, tuple[Store, SecretStr]]:
    known = {
        Part.LEDGER: (ledger_store(settings.home), settings.signer.database_url),
        Part.JOURNAL: (journal_store(settings.home), settings.router.database_url),
    }
    wanted = {part: pair for part, pair in known.items() if only in (None, part)}
    if not (chosen := {part: (store, url) for part, (store, url) in wanted.items() if url}):
        keys = " or ".join(f"{store.service}.database_url" for store, _ in wanted.values())
        raise config_error(SETTINGS_FILE, f"set {keys} to the PostgreSQL database first.")
    return chosen


def _move(store: Store, url: SecretStr) -> tuple[str, dict[str, int], str]:
    if not store.file.exists():
        return "no_file", {}, f"there is no {store.file}, so nothing to move."
    try:
        rows = move(store, url)
    except BrokenChain as error:
        message = f"The ledger was not moved, since its audit log is broken: {error}."
        raise SwapgateError(Code.INVALID_CONFIG, message) from None
    if rows is None:
        return "moved_before", {}, "it is in PostgreSQL already."
    return "moved", rows, f"copied and checked {sum(rows.values())} rows. {store.file} is no longer used."


def register(app: typer.Typer) -> None:
    app.command()(migrate)

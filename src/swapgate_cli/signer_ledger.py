"""The signer's ledger, which commands read for themselves, with or without a running signer."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from swapgate.core.errors import Code, SwapgateError
from swapgate.runtime.config import SETTINGS_FILE, find_home, load_settings
from swapgate.runtime.database import Database
from swapgate.runtime.files import config_error
from swapgate.runtime.store_moves import choose_place
from swapgate_signer.ledger.ledger import NAME, has_tables, ledger_store


@contextmanager
def open_ledger(home: Path | None) -> Iterator[Database]:
    store = ledger_store(home := find_home(home))
    is_bare_copy = store.file.exists() and not (home / SETTINGS_FILE).exists() and not store.moved.exists()
    place = choose_place(store, None if is_bare_copy else load_settings(home).signer.database_url)
    if isinstance(place, Path) and not place.exists():
        raise config_error(place, "does not exist. The signer makes it when it first starts.")
    with closing(Database(place, NAME)) as database:
        if not database.read_now(has_tables):
            raise SwapgateError(
                Code.INVALID_CONFIG, "The database has no ledger. The signer makes it when it first starts."
            )
        yield database

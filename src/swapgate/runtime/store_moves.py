"""Keeps a service from using the wrong copy of a store that `swapgate migrate` moves to PostgreSQL.

A file beside the SQLite one, NAME.moved, says that it is out of date. NAME.moving stands there while the
copy is committed, since after a crash or a lost reply only PostgreSQL knows whether it was. Both hold the
move's random id, which is committed with the copy, as the comment on its table of revisions.
"""

from collections.abc import Callable, Collection
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa
from pydantic import SecretStr

from swapgate.runtime.database import Database, Place, version_table
from swapgate.runtime.files import config_error


@dataclass(frozen=True, slots=True)
class Store:
    """The journal or the ledger: a database that can move from SQLite to PostgreSQL.

    `name` and `migrations` are those of `Database.open`. `transient` tables matter only while the service
    runs. `verify` raises if a copy is unsound.
    """

    name: str
    service: str
    file: Path
    migrations: Path
    transient: Collection[str] = ()
    verify: Callable[[sa.Connection], object] | None = None

    @property
    def moving(self) -> Path:
        return self.file.with_name(f"{self.file.name}.moving")

    @property
    def moved(self) -> Path:
        return self.file.with_name(f"{self.file.name}.moved")


def choose_place(store: Store, url: SecretStr | None) -> Place:
    """Where the store is. Raises INVALID_CONFIG if the setting would leave its data behind."""
    setting = f"{store.service}.database_url"
    if store.moved.exists():
        if url:
            return url
        problem = f"was moved to PostgreSQL, and lacks all that happened since. Set {setting} again."
    elif store.moving.exists() and (store.file.exists() or not url):
        problem = f"its move to PostgreSQL was cut short. With {setting} set, run `swapgate migrate` again."
    elif url and _holds_data(store):
        problem = f"holds data that PostgreSQL lacks. Run `swapgate migrate`, or remove {setting}."
    else:
        return url or store.file
    raise config_error(store.file, problem)


def _holds_data(store: Store) -> bool:
    def has_rows(connection: sa.Connection) -> bool:
        return any(
            connection.execute(each.select().limit(1)).first() for each in data_tables(store, connection)
        )

    if not store.file.exists():
        return False
    with closing(Database(store.file, store.name)) as database:
        return database.read_now(has_rows)


def data_tables(store: Store, connection: sa.Connection) -> list[sa.Table]:
    """Each after those that it refers to."""
    schema, skipped = sa.MetaData(), {version_table(store.name), *store.transient}
    schema.reflect(connection)
    return [table for table in schema.sorted_tables if table.name not in skipped]

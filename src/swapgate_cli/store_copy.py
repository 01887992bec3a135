"""Copies a store from its SQLite file to PostgreSQL. `runtime.store_moves` explains its marker files."""

import secrets
from contextlib import closing

import sqlalchemy as sa
from pydantic import SecretStr

from swapgate.runtime import postgres
from swapgate.runtime.database import Database, version_table
from swapgate.runtime.files import config_error
from swapgate.runtime.store_moves import Store, data_tables

_BATCH = 1000


def move(store: Store, url: SecretStr) -> dict[str, int] | None:
    """Return the rows copied of each table, or None if an earlier run did it. The service must be stopped."""
    with (
        closing(Database.open(store.file, store.migrations, store.name)) as source,
        closing(Database.open(url, store.migrations, store.name)) as target,
    ):
        copied = target.write_now(lambda new: source.read_now(lambda old: _copy(store, old, new)))
    if store.moving.exists():
        store.moving.replace(store.moved)
    return copied


def _copy(store: Store, old: sa.Connection, new: sa.Connection) -> dict[str, int] | None:
    new.exec_driver_sql(postgres.ALLOW_PAUSES)
    ids = [mark.read_text() for mark in (store.moving, store.moved) if mark.exists()]
    if postgres.comment(new, version_table(store.name)) in ids:
        return None
    tables = data_tables(store, old)
    if any(_counts(new, tables).values()):
        problem = (
            f"cannot be moved: PostgreSQL holds another {store.name} store, and two cannot be merged. "
            f"Name an empty database in {store.service}.database_url or, to give this one up, rename it."
        )
        raise config_error(store.file, problem)
    if store.moved.exists():
        problem = (
            f"was moved to another database, and lacks all that happened there. Check "
            f"{store.service}.database_url or, to copy it all the same, delete {store.moved.name}."
        )
        raise config_error(store.file, problem)
    for table in tables:
        copy = sa.Table(table.name, sa.MetaData(), autoload_with=new)
        for rows in old.execute(table.select()).mappings().partitions(_BATCH):
            new.execute(copy.insert(), [dict(row) for row in rows])
        postgres.continue_numbering(new, copy)
    if (copied := _counts(new, tables)) != _counts(old, tables):
        raise config_error(store.file, "was not moved: the copy has another number of rows.")
    if store.verify:
        store.verify(new)
    postgres.set_comment(new, version_table(store.name), move_id := f"v1-{secrets.token_hex(16)}")
    store.moving.write_text(move_id)
    return copied


def _counts(connection: sa.Connection, tables: list[sa.Table]) -> dict[str, int]:
    count = sa.select(sa.func.count())
    return {table.name: connection.execute(count.select_from(table)).scalar_one() for table in tables}

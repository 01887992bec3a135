"""A home and its databases as files for the repository, and back.

home/        the home. NAME.db is kept as NAME.db.sql, and ${name} stands for an endpoint
STORE.sql    the dump of the ledger or the journal, where that was on PostgreSQL
"""

import sqlite3
import subprocess
from contextlib import closing
from string import Template

from tests.harness.postgres import session

_PASSING = ("*lock", "*.log", "*.db-wal", "*.db-shm", "*.pid")
_WITH_ENDPOINTS = (".toml", ".sql")


def store(home, database_urls, endpoints, folder):
    files = {f"{name}.sql": _postgres_dump(url).encode() for name, url in database_urls.items()}
    for path in sorted(home.rglob("*")):
        if path.is_file() and not any(map(path.match, _PASSING)):
            name = f"home/{path.relative_to(home)}"
            if path.suffix == ".db":
                files[f"{name}.sql"] = _sqlite_dump(path).encode()
            else:
                files[name] = path.read_bytes()
    for name, content in files.items():
        if name.endswith(_WITH_ENDPOINTS):
            for key, value in endpoints.items():
                content = content.replace(value.encode(), b"${%b}" % key.encode())
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def restore(folder, home, database_urls, endpoints):
    def content(path):
        if path.suffix not in _WITH_ENDPOINTS:
            return path.read_bytes()
        return Template(path.read_text(encoding="utf-8")).safe_substitute(endpoints).encode()

    for name, url in database_urls.items():
        with session(url) as database:
            database.execute(content(folder / f"{name}.sql"))
    for path in sorted((folder / "home").rglob("*")):
        target = home / path.relative_to(folder / "home")
        if path.is_dir():
            target.mkdir(mode=0o700)
        elif path.name.endswith(".db.sql"):
            target.with_suffix("").touch(mode=0o600)
            with closing(sqlite3.connect(target.with_suffix(""))) as database:
                database.executescript(content(path).decode())
        else:
            target.touch(mode=0o600)
            target.write_bytes(content(path))


def _sqlite_dump(path):
    with closing(sqlite3.connect(path)) as database:
        settings = [
            f"PRAGMA {name} = {database.execute(f'PRAGMA {name}').fetchone()[0]};"
            for name in ("auto_vacuum", "journal_mode", "user_version")
        ]
        return "\n".join([*settings, *database.iterdump(), ""])


def _postgres_dump(url):
    """Without comments and psql's own commands, so that any client can run it."""
    options = ("--inserts", "--no-owner", "--no-privileges", "--exclude-schema=test_clock")
    lines = subprocess.check_output(["pg_dump", *options, url], encoding="utf-8").splitlines(keepends=True)
    return "".join(line for line in lines if line.strip() and not line.startswith(("--", "\\")))

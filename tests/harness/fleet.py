"""Two hosts, each with a router and a signer, on one journal, one ledger and one discovery."""

import os
import signal
import tempfile
from contextlib import ExitStack, contextmanager

import psycopg

from tests.harness.postgres import postgres_database, session

# The trigger is never dropped, since that would wait for a frozen router's read.
_TRIGGER = """
CREATE OR REPLACE FUNCTION postpone() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN NEW.expires_at := NEW.expires_at + 3600; RETURN NEW; END';
CREATE TRIGGER postpone BEFORE INSERT OR UPDATE OF expires_at ON {table}
    FOR EACH ROW WHEN (NEW.expires_at > 0) EXECUTE FUNCTION postpone();
ALTER TABLE {table} DISABLE TRIGGER postpone
"""
_POSTPONE = "ALTER TABLE {table} ENABLE TRIGGER postpone; UPDATE {table} SET expires_at = expires_at"
_RESUME = """
ALTER TABLE {table} DISABLE TRIGGER postpone;
UPDATE {table} SET expires_at = expires_at - 3600 WHERE expires_at > 0
"""


class Fleet:
    """`make(services, settings=...)` returns a Stack. Each router prefers the signer of its own host."""

    def __init__(self, make, lease_seconds=2):
        self._make, self._lease_seconds = make, lease_seconds

    def __enter__(self):
        with ExitStack() as cleanup:
            self.journal_url = cleanup.enter_context(postgres_database())
            self.ledger_url = cleanup.enter_context(postgres_database())
            sockets = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="sg-"))
            signers = [f"unix:{sockets}/signer-{n}" for n in range(2)]
            self.hosts = []
            for services in (("discovery", "signer", "router"), ("signer", "router")):
                settings = {
                    "discovery": {"listen": f"unix:{sockets}/discovery"},
                    "router": {"database_url": self.journal_url, "lease_seconds": self._lease_seconds},
                    "signer": {"database_url": self.ledger_url, "listen": signers[0], "address": signers},
                }
                self.hosts.append(cleanup.enter_context(self._make(services, settings=settings)))
                signers = signers[::-1]
            for table in ("leases", "claims", "waits"):
                self._alter(_TRIGGER.format(table=table))
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception):
        self._cleanup.__exit__(*exception)

    def journal(self, query, *values):
        with psycopg.connect(self.journal_url) as connection:
            return connection.execute(query, values).fetchall()

    def postpone_expiry(self, table):
        """The "leases", "claims" or "waits" get an hour more, so that a stalled router keeps them."""
        self._alter(_POSTPONE.format(table=table))

    def resume_expiry(self, table):
        self._alter(_RESUME.format(table=table))

    @contextmanager
    def expiring(self, table):
        self.resume_expiry(table)
        try:
            yield
        finally:
            self.postpone_expiry(table)

    def holder(self, chain_id=31337):
        """The host whose router has the wallet's lease, or None."""
        query = "SELECT holder FROM leases WHERE chain_id = %s AND expires_at > extract(epoch FROM now())"
        names = [f'"holder": "{name}"' for (name,) in self.journal(query, chain_id)]
        return next((host for host in self.hosts for name in names if name in host.log("router")), None)

    def other(self, host):
        return self.hosts[host is self.hosts[0]]

    def _alter(self, statements):
        with session(self.journal_url) as connection:
            connection.execute(statements)


@contextmanager
def frozen(host, service):
    pid = host.pids[service]
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)

"""Writes homes with a release's own code, for tests/released/ to open with every later one.

    tools/with_postgres.sh CHECKOUT/.venv/bin/python tools/store_release.py

CHECKOUT is a clean checkout of the release, installed in its own .venv. The homes go to
tests/released/homes/COMMIT/, one on SQLite and one on PostgreSQL.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import grpc
import tomlkit

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

import swapgate  # noqa: E402
from swapgate_cli import dev_home  # noqa: E402
from swapgate_devnet import WALLET_KEY  # noqa: E402
from tests.harness.postgres import DATABASES, postgres_database  # noqa: E402
from tests.harness.stack import wait_for  # noqa: E402
from tests.released import stored_files, world  # noqa: E402
from tests.released.clock import WRITING_STARTS, Clock, clock_at  # noqa: E402
from tests.released.running_home import RunningHome, command, running_home  # noqa: E402

CHECKOUT = Path(swapgate.__file__).resolve().parents[2]

_MEME = world.UNPRICED.address
_ARCHIVING_SECONDS = 61  # how long memory keeps an episode before it moves to LanceDB


def _swap(amount: str, sold: str, bought: str, chain: str = "devnet") -> tuple[str, dict[str, Any]]:
    return "ExecuteSwap", {"chain": chain, "amount": amount, "token_in": sold, "token_out": bought}


_ORDER = _swap("300", "USDC", "WETH")[1] | {"decay_start_seconds": 10, "decay_end_seconds": 1700}
_INTENT = {"source_chain": "devnet", "destination_chain": "devnet-b", "amount": "400"}
_WRITES = {
    "swap": _swap("500", "USDC", "WETH"),
    "swap-by-token": _swap("0.1", "ETH", "USDC"),
    "hedera-swap": _swap("100", "HBAR", "USDC", "hedera-devnet"),
    # The sale makes the signer count the first purchase. The second stays a receipt that it has yet to read.
    "first-purchase": _swap("100", "USDC", _MEME),
    "sale": _swap("40", _MEME, "USDC"),
    "second-purchase": _swap("50", "USDC", _MEME),
    "intent": ("SubmitCrossChainIntent", _INTENT | {"token_in": "USDC", "token_out": "USDC"}),
    "waiting": _swap("1500", "DAI", "USDC"),
    "too-large": _swap("3000", "USDT", "USDC"),
    "order": ("SubmitUniswapXOrder", _ORDER),
}


def _set_up(home: Path, chains: world.Chains, hedera: Any, database_urls: dict[str, str]) -> None:
    cross = chains.cross
    settings = dev_home.dev_settings(cross.devnet) | {"profiles": ["trader", "learning"]}
    settings["chains"] = cross.chain_tables() | {hedera.name: hedera.settings_table()}
    settings["router"] |= cross.router_table()
    for service, store in (("signer", "ledger"), ("router", "journal")):
        if store in database_urls:
            settings[service]["database_url"] = database_urls[store]
    tables = dev_home.dev_policy(cross.devnet)["chains"] | dev_home.dev_policy(cross.devnet_b)["chains"]
    tables["devnet"]["tokens"] |= dev_home.allowed(world.UNPRICED, {"source": "unpriced"})
    tables[hedera.name] = dev_home.hedera_policy(hedera)
    policy = {"version": 1, "limits": {"approval_above_usd": 1000}, "chains": tables}
    (home / "signer").mkdir(mode=0o700)
    for name, text in {
        "swapgate.toml": tomlkit.dumps(settings),
        "policy.toml": tomlkit.dumps(policy),
        "signer/passphrase": dev_home.PASSPHRASE,
    }.items():
        (home / name).touch(mode=0o600)
        (home / name).write_text(text, encoding="utf-8")
    command(home, "keys", "import", "evm", input=WALLET_KEY.hex())
    linked = ("--type", "ed25519", "--account", world.HEDERA_ACCOUNT)
    command(home, "keys", "import", "hedera", *linked, input=world.HEDERA_KEY.hex())


def _trade(running: RunningHome) -> dict[str, Any]:
    """Returns each write, with its reply unless it was refused."""
    token = command(running.home, "auth", "issue", "alice", "--scope", "trade", "--wallet", "evm").strip()
    writes: dict[str, Any] = {}
    for request_id, (rpc, fields) in _WRITES.items():
        request = fields | {"request_id": request_id} | ({"token": token} if "token" in request_id else {})
        writes[request_id] = {"rpc": rpc, "request": request}
        with suppress(grpc.RpcError):
            writes[request_id]["reply"] = running.call(rpc, **request)
        assert ("reply" in writes[request_id]) == (request_id != "too-large"), running.operation(request_id)
    refused = running.operation("too-large")["operation_id"]
    (filed,) = (a for a in running.report("approvals")["approvals"] if a["operation_id"] == refused)
    command(running.home, "approvals", "approve", filed["id"])
    command(running.home, "pause", "--reason", "Away until Monday")
    return writes


def _observe(running: RunningHome) -> dict[str, Any]:
    wallets = {"evm": "devnet", "hedera": "hedera-devnet"}
    return {
        "operations": running.call("ListOperations")["operations"],
        "limits": {name: running.call("GetLimits", wallet=name, chain=on) for name, on in wallets.items()},
        "approvals": running.report("approvals")["approvals"],
        "audit": running.report("audit", "verify"),
        "keys": running.report("keys", "list"),
        "tokens": running.report("auth", "list"),
        "episodes": running.report("memory", "show")["episodes"],
    }


def _write(database: str, clock: Clock, folder: Path) -> None:
    with ExitStack() as cleanup:
        chains, hedera = (
            cleanup.enter_context(world.start_chains()),
            cleanup.enter_context(world.start_hedera()),
        )
        stores = ("ledger", "journal") if database == "postgres" else ()
        urls = {store: cleanup.enter_context(postgres_database()) for store in stores}
        for url in urls.values():
            clock.share_with(url)
        home = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="sg-")))
        _set_up(home, chains, hedera, urls)
        with running_home(home) as running:
            writes = _trade(running)
            archive = home / "router/memory/episodes.lance/data"
            wait_for(lambda: any(archive.glob("*")), "memory's archive", 3 * _ARCHIVING_SECONDS)
            seen = _observe(running)
        record = {"stopped_at": int(time.time()), "writes": writes, **seen, "history": chains.history()}
        stored_files.store(home, urls, world.endpoints(chains, hedera, urls), folder)
        (folder / "record.json").write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")
    for path in filter(Path.is_file, folder.rglob("*")):
        for local in (home.name, tempfile.gettempdir() + "/", str(CHECKOUT), "127.0.0.1"):
            assert local.encode() not in path.read_bytes(), f"{path} holds {local}"


def _git(*arguments: str) -> str:
    return subprocess.check_output(["git", "-C", CHECKOUT, *arguments], text=True).strip()


def main() -> None:
    if _git("status", "--porcelain"):
        sys.exit(f"{CHECKOUT} has changes that its commit lacks.")
    release = ROOT / "tests/released/homes" / _git("rev-parse", "--short=7", "HEAD")
    shutil.rmtree(release, ignore_errors=True)
    for database in DATABASES:
        with clock_at(WRITING_STARTS) as clock:
            _write(database, clock, release / database)
        print(f"Wrote {release / database}")


if __name__ == "__main__":
    main()

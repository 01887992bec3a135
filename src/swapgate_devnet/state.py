"""Builds the chain once, and keeps its state in the cache."""

import gzip
import json
import tempfile
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path

from swapgate.core.tokens import Token
from swapgate.protocols.abi import from_hex
from swapgate.protocols.pools import Pool
from swapgate_devnet import packages
from swapgate_devnet.anvil import running_anvil
from swapgate_devnet.cache import entry_path, filled
from swapgate_devnet.compiler import SOURCES
from swapgate_devnet.contracts import deploy_contracts
from swapgate_devnet.exchange import Exchange
from swapgate_devnet.market import DevnetMarket, open_market

# The history lies in the past, so that a new chain's V3 oracles already reach back far enough.
_BUILT_AT = 1_750_000_000
_BUILDERS = ("accounts", "assets", "compiler", "contracts", "exchange", "market", "node", "packages", "state")


def built_state(with_market: bool) -> tuple[Path, DevnetMarket]:
    """The file that anvil loads, and what it holds."""
    packages.download(packages.all_packages())
    sources = [
        *(Path(__file__).with_name(f"{name}.py") for name in _BUILDERS),
        *sorted(SOURCES.glob("*.sol")),
    ]
    inputs = [path.read_bytes() for path in (*sources, files("swapgate.core") / "registry.toml")]
    entry = entry_path("market" if with_market else "contracts", inputs)
    folder = filled(entry, lambda draft: _build(draft, with_market))
    saved = json.loads((folder / "market.json").read_bytes())
    tokens = {key: Token(**token) for key, token in saved["tokens"].items()}
    return folder / "state.json", DevnetMarket(tokens, [Pool(**pool) for pool in saved["pools"]])


def _build(folder: Path, with_market: bool) -> None:
    options = (f"--timestamp={_BUILT_AT}", "--prune-history")
    with tempfile.TemporaryDirectory() as scratch, running_anvil(Path(scratch), *options) as url:
        chain = Exchange(url)
        chain.rpc("anvil_setLoggingEnabled", False)
        chain.rpc("anvil_setBlockTimestampInterval", 1)
        deploy_contracts(chain)
        market = open_market(chain) if with_market else DevnetMarket()
        state = json.loads(gzip.decompress(from_hex(chain.rpc("anvil_dumpState"))))
    for transaction in state["transactions"]:
        transaction["info"].update(traces=[], out=None)  # most of the file, and of the time to load it
    (folder / "state.json").write_text(json.dumps(state), encoding="utf-8")
    (folder / "market.json").write_text(json.dumps(asdict(market)), encoding="utf-8")

"""The simulator's tokens and pools. They are built once, and their state is kept in the cache."""

import gzip
import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from math import isqrt
from pathlib import Path
from typing import Any

from swapgate.protocols.abi import from_hex
from swapgate_devnet import packages
from swapgate_devnet.anvil import running_anvil
from swapgate_devnet.cache import entry_path, filled
from swapgate_devnet.hedera.entities import WHBAR, Account, SimulatedPool, SimulatedToken
from swapgate_devnet.hedera.history import SECOND, ContractLog
from swapgate_devnet.hedera.ledger import SOURCE, HederaState

CHAIN_ID = 298
"""Hedera's own number for a local network."""

_PACKAGES = (packages.V2_CORE, packages.V2_PERIPHERY, packages.V3_CORE, packages.V3_PERIPHERY, packages.SOLC)
_OPTIONS = (
    "--hardfork=cancun",
    "--base-fee=0",
    "--gas-price=0",
    "--auto-impersonate",
    "--accounts=0",
    "--no-mining",  # the ledger mines, while nothing reads
)
# The history lies in the past, so that a new network's oracles already reach back far enough.
_BUILT_AT = 1_750_000_000

_TOKENS = (
    SimulatedToken(WHBAR, "WHBAR", "Wrapped Hbar", 8, 0.1),
    SimulatedToken("0.0.456858", "USDC", "USD Coin", 6, 1),
    SimulatedToken("0.0.731861", "SAUCE", "SAUCE", 6, 0.02, max_supply=10**15),
    SimulatedToken("0.0.1055459", "USDC[hts]", "USD Coin", 6, 1),
    SimulatedToken("0.0.834116", "HBARX", "HBARX", 8, 0.125),
    SimulatedToken("0.0.1460200", "XSAUCE", "xSAUCE", 6, 0.025),
    SimulatedToken("0.0.8000001", "FEE", "Custom Fee", 8, 1, fee_bps=200),
    SimulatedToken("0.0.8000002", "THIN", "Thin Market", 8, 1),
    SimulatedToken("0.0.8000003", "LONE", "Lone Token", 8, 1),
    SimulatedToken("0.0.8000004", "ISLE", "Island Token", 0),
    SimulatedToken("0.0.8000005", "VONE", "V1 Only", 8, 1),
    SimulatedToken("0.0.8000006", "SAUCE", "SAUCE", 6, 0.02),
    SimulatedToken("0.0.8000007", "HBAR", "HBAR", 8, 0.1),
)
# Id, tokens, fee, and the USD on each side of the full-range position.
_POOLS = (
    ("0.0.3948521", "USDC", "USDC[hts]", 500, 200_000),
    ("0.0.3951117", "SAUCE", "HBAR", 3000, 800_000),
    ("0.0.3961531", "HBARX", "HBAR", 1500, 400_000),
    ("0.0.3964804", "USDC", "HBAR", 1500, 4_000_000),
    ("0.0.8000105", "SAUCE", "XSAUCE", 500, 100_000),
    ("0.0.8000106", "USDC", "HBAR", 3000, 300_000),
    ("0.0.8000107", "USDC", "HBAR", 500, 20_000),
    ("0.0.8000108", "FEE", "HBAR", 3000, 50_000),
    ("0.0.8000109", "LONE", "ISLE", 3000, 10_000),
    ("0.0.8000110", "HBARX", "HBAR", 10000, 0),
    ("0.0.8000111", "THIN", "HBAR", 3000, 0),
)
# V1's pairs with HBAR: id, the other token, and the USD on each side.
_PAIRS = (
    ("0.0.8000201", "HBARX", 5_000_000),
    ("0.0.8000202", "VONE", 100_000),
    ("0.0.8000203", "USDC", 2_000),
    ("0.0.8000204", "0.0.8000006", 5),
    ("0.0.8000205", "0.0.8000007", 5),
)
# Ticks on each side of the price, and liquidity as a multiple of the full-range position's.
_RANGES = ((600, 4), (6000, 1))
_THIN_TICKS, _THIN_USD = 120, 10_000


@contextmanager
def running_market(with_tokens: bool) -> Iterator[tuple[str, Path]]:
    """A new anvil's URL, and the file for `load_entities`. Without tokens it has only the contracts."""
    packages.download((packages.anvil(), *_PACKAGES))
    here = Path(__file__)
    sources = (
        here,
        SOURCE,
        *(here.with_name(f"{name}.py") for name in ("entities", "history", "ledger", "traces")),
    )
    inputs = [*(path.read_bytes() for path in sources), *(package.sha256.encode() for package in _PACKAGES)]
    folder = filled(
        entry_path("hedera" if with_tokens else "hedera-contracts", inputs), partial(_build, with_tokens)
    )
    with _anvil(f"--load-state={folder / 'state.json'}") as url:
        yield url, folder / "entities.json"


def load_entities(ledger: HederaState, file: Path) -> None:
    saved = json.loads(file.read_bytes())
    ledger.accounts = {each: Account(each, address) for each, address in saved["contracts"].items()}
    ledger.tokens = {key: SimulatedToken(**token) for key, token in saved["tokens"].items()}
    for pool in saved["pools"]:
        sides: dict[str, Any] = {side: SimulatedToken(**pool[side]) for side in ("token0", "token1")}
        ledger.pools.append(SimulatedPool(**pool | sides))
    ledger.history.logs = [ContractLog(**log) for log in saved["logs"]]


@contextmanager
def _anvil(*options: str) -> Iterator[str]:
    with (
        tempfile.TemporaryDirectory(prefix="hedera-devnet-") as name,
        running_anvil(Path(name), f"--chain-id={CHAIN_ID}", *_OPTIONS, *options) as url,
    ):
        yield url


def _build(with_tokens: bool, folder: Path) -> None:
    with _anvil(f"--timestamp={_BUILT_AT}", "--prune-history") as url:
        ledger = HederaState(url)
        ledger.rpc("anvil_setBlockTimestampInterval", 1)
        with ledger.block():
            ledger.deploy_exchange()
        if with_tokens:
            _open_market(ledger)
        state = json.loads(gzip.decompress(from_hex(ledger.rpc("anvil_dumpState"))))
    state["transactions"] = []  # most of the file, and of the time to load it
    for block in state["blocks"]:
        block["transactions"] = []
    saved = {
        "contracts": {each.id: each.address for each in ledger.accounts.values()},
        "tokens": {key: asdict(token) for key, token in ledger.tokens.items()},
        "pools": [asdict(pool) for pool in ledger.pools],
        "logs": [
            asdict(replace(log, block=1, at=(_BUILT_AT + log.block) * SECOND)) for log in ledger.history.logs
        ],
    }
    (folder / "state.json").write_text(json.dumps(state), encoding="utf-8")
    (folder / "entities.json").write_text(json.dumps(saved), encoding="utf-8")


def _open_market(ledger: HederaState) -> None:
    def worth(key: str, usd: int) -> int:
        token = ledger.token(key)
        units: int = round(usd / (token.price_usd or 1)) * 10**token.decimals
        return units

    with ledger.block():
        for token in _TOKENS:
            terms = asdict(token)
            ledger.create_token(token_id=terms.pop("id"), **terms)
    for pool_id, a, b, fee, usd in _POOLS:
        units_a, units_b = worth(a, usd or _THIN_USD), worth(b, usd or _THIN_USD)
        pool = ledger.create_pool(a, units_a, b, units_b, fee=fee, empty=not usd, pool_id=pool_id)
        tick, liquidity = ledger.slot0(pool)[1], isqrt(units_a * units_b)
        for width, multiple in _RANGES if usd else [(_THIN_TICKS, 1)] if a == "THIN" else []:
            ledger.add_liquidity(pool, liquidity * multiple, tick - width, tick + width)
    for pool_id, a, usd in _PAIRS:
        ledger.create_pool(a, worth(a, usd), "HBAR", worth("HBAR", usd), pool_id=pool_id, version=1)

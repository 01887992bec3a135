"""A running devnet, and the settings that make it a chain like any other."""

import json
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from swapgate.core.addresses import checksummed
from swapgate.core.chains import Chain, registry
from swapgate.core.settings import Settings
from swapgate.protocols.pools import Pool, Version
from swapgate_devnet.accounts import COSIGNER, WALLET
from swapgate_devnet.anvil import gated_anvil
from swapgate_devnet.contracts import CHAIN_NAMES, ESCROW, ORACLE, ORIGIN_SETTLER, OUTPUT_SETTLER, REACTORS
from swapgate_devnet.errors import DevnetError
from swapgate_devnet.exchange import Exchange
from swapgate_devnet.market import MAIN_TOKENS, DevnetMarket
from swapgate_devnet.state import built_state

_FRESH_BLOCKS = 12  # anvil can neither read nor reorg into the blocks that it loaded
_IDLE_SECONDS = 300
_IDLE_SECONDS_AS_A_REAL_CHAIN = 24  # under a real chain's settings, a longer silence is a stuck node's
CLOSED_PORT = "http://127.0.0.1:1"  # so that no key is ever sent to the public host


class Devnet(Exchange):
    """A running local chain with Uniswap's contracts and a market.

    `tokens` has the market's tokens by symbol, with `ETH` for the native coin and `TWIN2` for a twin.
    """

    wallet = WALLET

    def __init__(
        self, url: str, chain_id: int, block_time: float | None, market: DevnetMarket, folder: Path
    ) -> None:
        super().__init__(url)
        self.chain_id = chain_id
        self.name = CHAIN_NAMES.get(chain_id, "devnet")
        self.block_time = block_time
        self.tokens = market.tokens
        self.pools = market.pools
        self.token_list = folder / "tokens.json"
        self.token_list.write_text(json.dumps(self._token_list(), indent=1), encoding="utf-8")

    @cached_property
    def chain(self) -> Chain:
        values = {"home": self.token_list.parent, "chains": {self.name: self.settings_table()}}
        return Settings.model_validate(values).chains[self.name]

    def settings_table(self) -> dict[str, Any]:
        """The `[chains.devnet]` table of swapgate.toml, or for chain 31338 `[chains.devnet-b]`."""
        present = set(MAIN_TOKENS) & set(self.tokens)
        return {
            "extends": "ethereum",
            "chain_id": self.chain_id,
            "testnet": True,
            "rpc_urls": [self.rpc_url],
            "token_lists": [str(self.token_list)],
            "block_seconds": self.block_time or 0.1,
            "poll_seconds": 0.1,
            "max_block_age_seconds": 0,
            "v4_start_block": 0,
            "reactors": dict(REACTORS),
            "cosigners": [COSIGNER],
            "origin_settler": ORIGIN_SETTLER,
            "open_intents": {"escrow": ESCROW, "output_settler": OUTPUT_SETTLER, "oracle": ORACLE},
            "trading_api_url": CLOSED_PORT,
            "base_tokens": [dict(t) for t in registry()["ethereum"]["base_tokens"] if t["symbol"] in present],
        }

    def pool(self, version: Version, symbol_a: str, symbol_b: str, fee: int | None = None) -> Pool:
        """A pool of the market. Without `fee`, the pair's cheapest."""
        pair = sorted(self.tokens[symbol].address for symbol in (symbol_a, symbol_b))
        for pool in self.pools:
            if pool.version == version and [pool.token0, pool.token1] == pair and fee in (None, pool.fee):
                return pool
        raise DevnetError(f"The market has no such V{version} pool of {symbol_a} and {symbol_b}.")

    def _token_list(self) -> dict[str, Any]:
        entries = [
            {"chainId": self.chain_id, "address": checksummed(token.address), "decimals": token.decimals}
            | {"symbol": token.symbol, "name": token.name}
            for token in self.tokens.values()
            if token.listed and not token.is_native
        ]
        version = {"major": 1, "minor": 0, "patch": 0}
        return {"name": "Devnet", "timestamp": "2025-06-15T00:00:00Z", "version": version, "tokens": entries}

    def _keep_time(self, stopped: threading.Event) -> None:
        """A view call sees the latest block's time, so with no blocks the feeds would go stale."""
        idle = _IDLE_SECONDS if self.chain_id in CHAIN_NAMES else _IDLE_SECONDS_AS_A_REAL_CHAIN
        while not stopped.wait(idle / 12):
            with suppress(DevnetError):
                head = self.rpc("eth_getBlockByNumber", "latest", False)
                if time.time() - int(head["timestamp"], 16) > idle and self.rpc("anvil_getAutomine"):
                    self.mine()


@contextmanager
def start_devnet(
    chain_id: int = 31337, block_time: float | None = None, *, market: bool = True
) -> Iterator[Devnet]:
    """A new chain. With no `block_time` it mines each transaction at once.

    Without `market` it has Uniswap's contracts and WETH, and no other token, feed or pool.
    """
    state, contents = built_state(market)
    options = (f"--load-state={state}", f"--chain-id={chain_id}")
    with (
        tempfile.TemporaryDirectory(prefix="devnet-") as name,
        gated_anvil(Path(name), *options, block_time=block_time) as url,
    ):
        devnet = Devnet(url, chain_id, block_time, contents, Path(name))
        devnet.rpc("anvil_setLoggingEnabled", False)
        devnet.follow_wall_clock()
        devnet.mine(_FRESH_BLOCKS)
        stopped = threading.Event()
        threading.Thread(target=devnet._keep_time, args=(stopped,), daemon=True).start()
        try:
            yield devnet
        finally:
            stopped.set()

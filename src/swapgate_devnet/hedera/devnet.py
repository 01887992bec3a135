"""A running simulator, and the settings that make it a Hedera network like any other."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from swapgate.core.hedera_chains import HederaChain
from swapgate.core.settings import Settings
from swapgate_devnet.accounts import WALLET_KEY
from swapgate_devnet.hedera.consensus import RECEIPT_SECONDS, ConsensusStandIn
from swapgate_devnet.hedera.entities import TICK_LENS, WALLET_ID
from swapgate_devnet.hedera.history import SECOND, TransactionRecord
from swapgate_devnet.hedera.ledger import HBAR, HederaState
from swapgate_devnet.hedera.market import CHAIN_ID, load_entities, running_market
from swapgate_devnet.hedera.mirror import MAX_PAGE, MirrorNodeStandIn
from swapgate_devnet.hedera.pools_api import PoolsApiStandIn

_WALLET_USD = 1_000_000
_PAST_SECONDS = 3600

Market = Callable[[HederaState], None]
"""Creates a network's tokens, among them WHBAR and USDC, and its pools."""


class HederaDevnet(HederaState):
    """A running Hedera simulator: its state, consensus nodes, mirror node and pools API."""

    name = "hedera-devnet"
    chain_id = CHAIN_ID

    def __init__(self, url: str, entities: Path, tick_lens: bool, market: Market | None) -> None:
        super().__init__(url)
        load_entities(self, entities)
        self.has_default_market = market is None
        with self.block():
            self.follow_wall_clock()
            if market:
                market(self)
            if not tick_lens:
                self.rpc("anvil_setCode", self.accounts.pop(TICK_LENS).address, "0x")
            tinybars = round(_WALLET_USD * 100 / self.cents_per_hbar) * HBAR
            self.wallet = self.create_account(
                "ecdsa", alias=True, hbar=tinybars, private_key=WALLET_KEY, account_id=WALLET_ID
            )
            self.mint("USDC", self.wallet, _WALLET_USD * 10 ** self.token("USDC").decimals)
        # The market is older than this run, and the signer asks how its pools stood a while ago.
        first = self.history.blocks[0]
        self.history.blocks[0] = replace(first, at=first.at - _PAST_SECONDS * SECOND)
        self.consensus = ConsensusStandIn(self)
        self.mirror = MirrorNodeStandIn(self, self.consensus.book)
        self.api = PoolsApiStandIn(self)

    @property
    def records(self) -> list[TransactionRecord]:
        """The transactions that reached consensus, oldest first."""
        return self.history.records

    @cached_property
    def chain(self) -> HederaChain:
        values = {"home": Path(), "chains": {self.name: self.settings_table()}}
        return Settings.model_validate(values).hedera[self.name]

    def settings_table(self) -> dict[str, Any]:
        """The `[chains.hedera-devnet]` table of swapgate.toml."""
        return {
            "extends": "hedera",
            "chain_id": self.chain_id,
            "testnet": True,
            "ledger_id": "03",
            "mirror_urls": [self.mirror.url],
            "consensus_nodes": {node: listed.setting for node, listed in self.consensus.book.items()},
            "saucerswap_api_url": self.api.url,
            "saucerswap_api_key": self.api.key,
            "poll_seconds": 0.1,
        } | ({} if TICK_LENS in self.accounts else {"contracts": {"tick_lens": ""}})

    def recover(self) -> None:
        """End every fault and lag, and forget the requests. Balances and prices stay as they are."""
        self.mirror.lag, self.api.rows, self.api.remaining = 0, None, self.api.quota
        self.mirror.max_page, self.consensus.receipt_seconds = MAX_PAGE, RECEIPT_SECONDS
        self.api.v1_rows = None
        self.mirror.recover()
        self.consensus.down.clear()
        for part in (self.consensus, self.mirror, self.api):
            part.hooks.clear()
            part.requests.clear()


@contextmanager
def start_hedera_devnet(*, tick_lens: bool = True, market: Market | None = None) -> Iterator[HederaDevnet]:
    """A new network: three consensus nodes, a mirror node and a pools API, all on loopback.

    Without `tick_lens` it lacks that contract, as the testnet does. `market` replaces the default one.
    """
    with running_market(market is None) as (url, entities):
        hedera = HederaDevnet(url, entities, tick_lens, market)
        with hedera.consensus.serving(), hedera.mirror.serving(), hedera.api.serving():
            hedera.mirror.lag = 0  # however it is slowed later, it has the wallet
            yield hedera

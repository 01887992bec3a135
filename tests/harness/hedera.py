"""The Hedera simulator as a fixture, and Swapgate's services on it.

from tests.harness.hedera import HederaStack, hedera  # noqa: F401

def test_swap(hedera):
    with HederaStack(hedera, limits={"trade_usd": 100}) as stack:
        stack.router.ExecuteSwap(request)
"""

import sys
from dataclasses import replace

import pytest

from swapgate_cli import dev_home
from swapgate_cli.supervisor import SERVICES
from swapgate_devnet.hedera import start_hedera_devnet
from tests.harness.stack import Stack, _edit


@pytest.fixture(scope="module")
def hedera():
    """A fresh network for each test file. `hedera.recover()` ends the faults that a test has set."""
    with start_hedera_devnet() as network:
        yield network


def pass_time(hedera, seconds):
    """Move the network's clock and its mirror node's on. They do not come back."""
    hedera.rpc("evm_increaseTime", seconds)
    with hedera.block():
        pass
    last, mined_at = (
        hedera.history.blocks[-1],
        hedera.rpc("eth_getBlockByNumber", "latest", False)["timestamp"],
    )
    hedera.history.blocks[-1] = replace(last, at=max(int(mined_at, 16) * 10**9, last.at))


class HederaStack(Stack):
    """A Stack whose only chain is `hedera-devnet`. The dev policy allows all but LONE, ISLE and V1's dust.

    account   the Account whose key the signer holds as `dev`; by default `hedera.wallet`
    more_keys other Accounts for the signer, by name
    allow     more tokens for the policy: {HederaToken: its fixed USD price, or a `price` table}
    chain     values for [chains.hedera-devnet] in swapgate.toml
    """

    def __init__(
        self,
        hedera,
        services=SERVICES,
        *,
        account=None,
        more_keys=None,
        limits=None,
        allow=None,
        chain=None,
        policy=None,
        settings=None,
        key=True,
    ):
        self.hedera = hedera
        self.account = account or hedera.wallet
        self.wallet = self.account.address
        self._wanted = tuple(services)
        self._accounts = {"dev": self.account, **(more_keys or {})} if key else {}
        self._key, self._rpc_urls, self._channels = False, {}, {}
        signer = {"passphrase_file": "signer/passphrase"} if key else {}
        self._settings = {"version": 1, "signer": signer, "chains": {hedera.name: hedera.settings_table()}}
        self._settings["router"] = dict(dev_home.NO_BRIDGES)
        _edit(self._settings, {"chains": {hedera.name: chain or {}}})
        _edit(self._settings, settings)
        table = dev_home.hedera_policy(hedera) if hedera.has_default_market else {"tokens": {}}
        for token, price in (allow or {}).items():
            source = price if isinstance(price, dict) else {"source": "fixed", "usd": price}
            table["tokens"][token.id] = {"symbol": token.symbol, "decimals": token.decimals, "price": source}
        self._policy = {"version": 1, "limits": dev_home.dev_limits(), "chains": {hedera.name: table}}
        _edit(self._policy, {"limits": limits or {}})
        _edit(self._policy, policy)

    def __enter__(self):
        self._services = ()  # they start once the home has its keys
        super().__enter__()
        try:
            for name, account in self._accounts.items():
                dev_home.write_key(self.home, account, name)
            self.start(*self._wanted)
        except BaseException:
            self.__exit__(*sys.exc_info())
            raise
        self._services = self._wanted
        return self

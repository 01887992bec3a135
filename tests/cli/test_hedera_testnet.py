"""From `init` to a swap and back: on Hedera's testnet for whoever gives it an account, and on the simulator.

The run on the simulator keeps the steps in order. It says nothing about the real network.
"""

import importlib.util
import json
import os
import tempfile
from pathlib import Path

import pytest
import tomlkit

from swapgate_devnet.hedera import start_hedera_devnet
from tests.harness.processes import running
from tests.harness.stack import run_cli

ACCOUNT, KEY = os.environ.get("HEDERA_TESTNET_ACCOUNT"), os.environ.get("HEDERA_TESTNET_KEY")
PASSPHRASE = "for a test network\n"


@pytest.fixture
def home():
    with tempfile.TemporaryDirectory(prefix="sg-") as folder:  # short enough for sockets
        yield Path(folder) / "home"


def round_trip(home, chain, sauce, account, key, variables):
    def swapgate(*arguments, input=""):
        done = run_cli(*arguments, "--home", home, input=input, env=variables, timeout=240)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    swapgate("init", "--chain", chain, "--account", account, input=f"{key}\n{PASSPHRASE}")
    # A test network's pools do not follow the exchange rate, so a priced token would look like a loss.
    policy = tomlkit.parse((home / "policy.toml").read_text())
    policy["chains"][chain]["tokens"][sauce] = {"symbol": "SAUCE", "decimals": 6, "price": "unpriced"}
    (home / "policy.toml").write_text(tomlkit.dumps(policy))
    swapgate("doctor")
    with running(home.parent / "up.txt", "up", "--home", home, input=PASSPHRASE, env=variables):
        there = json.loads(swapgate("swap", 1, "HBAR", sauce, "--json"))
        back = json.loads(swapgate("swap", there["token_out"]["amount"], sauce, "HBAR", "--json"))
    assert there["token_in"]["amount_raw"] == str(10**8)
    assert there["token_out"]["hedera_id"] == sauce
    assert back["token_in"]["amount_raw"] == there["token_out"]["amount_raw"]
    assert 0.95 * 10**8 < int(back["token_out"]["amount_raw"]) < 10**8
    for swap in (there, back):
        assert swap["transaction_id"].startswith(f"{account}@")
        assert swap["explorer_url"].startswith("https://hashscan.io/")


@pytest.mark.skipif(not (ACCOUNT and KEY), reason="set HEDERA_TESTNET_ACCOUNT and HEDERA_TESTNET_KEY")
@pytest.mark.timeout(900)
@pytest.mark.parametrize("sdk", ["hiero", "jvm"])
def test_on_the_testnet(home, sdk):
    if sdk == "jvm" and not importlib.util.find_spec("hedera"):
        pytest.skip("the extra hedera-jvm is not installed")
    round_trip(home, "hedera-testnet", "0.0.1183558", ACCOUNT, KEY, {"SWAPGATE_CHAINS__296__SDK": sdk})


@pytest.mark.long
def test_the_same_steps_on_the_simulator(home):
    with start_hedera_devnet() as hedera:
        account, prefix = hedera.create_account("ecdsa", alias=True), "SWAPGATE_CHAINS__HEDERA__"
        variables = {
            f"{prefix}MIRROR_URLS": hedera.mirror.url,
            f"{prefix}CONSENSUS_NODES": ",".join(map("=".join, hedera.consensus.addresses.items())),
            f"{prefix}SAUCERSWAP_API_URL": hedera.api.url,
            f"{prefix}POLL_SECONDS": "0.1",
            "SAUCERSWAP_API_KEY": hedera.api.key,
        }
        key = "3030020100300706052b8104000a04220420" + account.private_key.hex()
        round_trip(home, "hedera", "0.0.731861", account.id, key, variables)
        assert hedera.balance("SAUCE", account) == hedera.allowance("SAUCE", account) == 0

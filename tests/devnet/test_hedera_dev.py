"""The Hedera simulator as a part of `swapgate dev`."""

import json

from swapgate.client import Client
from swapgate.v1.discovery_pb2 import ListTokensRequest
from swapgate_signer.keys.keystore import Keystore
from tests.harness.hedera_client import fetch
from tests.harness.processes import running
from tests.harness.stack import wait_for


def test_dev_runs_the_simulator_and_links_the_key_to_its_account(tmp_path):
    home = tmp_path / "home"
    with running(tmp_path / "output.txt", "dev", "--home", home) as dev:
        wait_for(lambda: (home / "dev.json").exists() or dev.poll() is not None, "dev.json", 120)
        facts = json.loads((home / "dev.json").read_bytes())
        hedera = facts["chains"]["hedera-devnet"]
        account = fetch(f"{hedera['mirror_url']}/api/v1/accounts/{hedera['account_id']}")[1]
        assert account["evm_address"] == facts["wallet"].lower()
        with Client(facts["router"], facts["discovery"]) as client:
            tokens = client.discovery.ListTokens(ListTokensRequest(chain="hedera-devnet"), timeout=60).tokens
        assert "0.0.456858" in [token.hedera_id for token in tokens]
        assert Keystore(home).files()["dev"].accounts["hedera-devnet"].id == hedera["account_id"]
        dev.terminate()
        assert dev.wait(60) == 0

"""What the owner confirmed before the registry had SaucerSwap V1, and what needs the owner now."""

import json
from pathlib import Path

import pytest

from swapgate.core.settings import Settings
from swapgate_signer.policy.confirmed import ConfirmedFiles, changes, in_force, signer_tables

STORED = json.loads(Path(__file__).with_name("hedera_tables_before_v1.json").read_text())
"""What `signer_tables` gave then, for the settings below."""
OTHER_FACTORY = {"contracts": {"factory": "0.0.5000"}}
CHAINS = {
    "mainnet": ("hedera", {}, "0.0.3045981"),
    "mainnet with another factory": ("hedera", OTHER_FACTORY, None),
    "a copy of mainnet": ("own", {"extends": "hedera", "chain_id": 298}, "0.0.3045981"),
    "a copy of the testnet": ("own", {"extends": "hedera-testnet", "chain_id": 298}, "0.0.19264"),
    "a network of its own": ("own", {"extends": "hedera", "chain_id": 298, **OTHER_FACTORY}, None),
}


def settings(name, table):
    chains = {name: {"mirror_urls": ["http://127.0.0.1:9"], **table}}
    return Settings.model_validate({"home": Path(), "chains": chains})


def confirmed(tables, more=""):
    policy = f"version = 1\n[chains.{next(iter(tables))}]\n{more}"
    return ConfirmedFiles(policy=policy, policy_sha256="00", chains=tables, wallets={})


def pinned(files, own):
    (policy,) = in_force("id", files, own).policy.chains.values()
    return policy.chain.contracts


@pytest.mark.parametrize("case", CHAINS)
def test_a_confirmation_stands_and_pins_the_v1_router_of_its_own_network(case):
    name, table, v1_router = CHAINS[case]
    own = settings(name, table)
    assert signer_tables(own) == STORED[case]
    assert pinned(confirmed(STORED[case]), own).v1_router == own.hedera[name].contracts.v1_router == v1_router


@pytest.mark.parametrize("key", ["v1_router", "v1_factory"])
@pytest.mark.parametrize("case", CHAINS)
def test_another_contract_counts_only_once_the_owner_confirms_it(case, key):
    name, table, _ = CHAINS[case]
    edited = settings(name, table | {"contracts": table.get("contracts", {}) | {key: "0.0.6666"}})
    old, new = confirmed(STORED[case]), confirmed(signer_tables(edited))
    assert getattr(pinned(old, edited), key) != "0.0.6666"
    assert changes(old, new) == [f'+ swapgate.toml: chains.{name}.contracts.{key} = "0.0.6666"']
    assert getattr(pinned(new, edited), key) == "0.0.6666"


def test_a_policy_that_lists_the_v1_router_as_a_spender_still_loads():
    files = confirmed(STORED["mainnet"], 'spenders = ["0.0.3045981"]')
    assert pinned(files, settings("hedera", {})).v1_router == "0.0.3045981"

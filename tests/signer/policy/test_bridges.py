"""The policy's `bridges`, and the Open Intents addresses as a part of what the owner confirms."""

from pathlib import Path

import pytest

from swapgate.core.chains import registry
from swapgate.core.errors import SwapgateError
from swapgate.core.settings import Settings
from swapgate_signer.api.messages import limits_message
from swapgate_signer.policy.confirmed import ConfirmedFiles, changes, in_force, signer_tables

URL = {"rpc_urls": "http://127.0.0.1:1"}
FORK = {"extends": "base", "chain_id": 31338, **URL}
OTHER = "0x" + "72" * 20


def settings(**chains):
    return Settings.model_validate({"home": Path("/nowhere"), "chains": chains})


def confirmed(own, policy="version = 1\n"):
    return ConfirmedFiles(policy=policy, policy_sha256="", chains=signer_tables(own), wallets={})


@pytest.mark.parametrize(
    ("line", "told"),
    [
        ("", ["across"]),
        ("bridges = []", []),
        ('bridges = "Open-Intents"', ["open-intents"]),
        ('bridges = ["open-intents", "across"]', ["across", "open-intents"]),
    ],
)
def test_the_router_is_told_the_bridges(line, told):
    policy = in_force("id", confirmed(settings(), f"version = 1\n{line}"), settings()).policy
    assert limits_message(policy, OTHER).bridges == told


def test_an_unknown_bridge_is_an_error():
    with pytest.raises(SwapgateError, match="bridges"):
        in_force("id", confirmed(settings(), 'bridges = ["oif"]'), settings())


def test_settings_that_do_not_name_the_contracts_confirm_as_before_the_key_existed():
    tables = signer_tables(settings(base=URL, fork=FORK))
    assert not any("open_intents" in table for table in tables.values())


@pytest.mark.parametrize("key", ["escrow", "output_settler", "oracle"])
@pytest.mark.parametrize(("name", "table"), [("base", URL), ("fork", FORK)])
def test_an_address_changes_only_with_a_confirmation(name, table, key):
    before = settings(**{name: table})
    edited = settings(**{name: table | {"open_intents": registry()["base"]["open_intents"] | {key: OTHER}}})
    old, new = confirmed(before), confirmed(edited)
    assert f'+ swapgate.toml: chains.{name}.open_intents.{key} = "{OTHER}"' in changes(old, new)
    assert in_force("id", old, edited).settings.chains[name].open_intents == before.chains[name].open_intents
    assert getattr(in_force("id", new, before).settings.chains[name].open_intents, key) == OTHER

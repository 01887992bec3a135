"""`intent`, `intent-status` and the second chain, against one `swapgate dev` with no flags."""

import asyncio
import csv
import json
import re
import tomllib
from decimal import Decimal

import pytest

from swapgate.core.settings import Settings
from swapgate.v1 import operation_pb2 as pb
from swapgate_cli.checkup.across import check_across
from swapgate_cli.report import Totals, is_astray, report_row
from swapgate_devnet.node import Node
from tests.harness.dev import fields, running_dev
from tests.harness.stack import wait_for

TRADE = ("1000", "USDC", "WETH", "--to-chain", "devnet-b")


@pytest.fixture(scope="module")
def dev():
    with running_dev(env={"SWAPGATE_ROUTER__ACROSS_API_KEY": "not-the-stand-in-s"}) as facts:
        yield facts


def test_the_dev_home_has_both_chains_and_names_no_public_host(dev):
    assert dev.chains["devnet-b"]["chain_id"] == 31338
    text = (dev.home / "swapgate.toml").read_text()
    assert set(re.findall(r"://([^:/\"]+)", text)) == {"127.0.0.1"}
    settings = tomllib.loads(text)
    assert settings["router"]["across_api_url"] == dev.chains["devnet"]["across_api_url"]
    assert all("trading_api_url" in settings["chains"][name] for name in ("devnet", "devnet-b"))


def test_a_thousand_usdc_cross_by_open_intents(dev, cli):
    placed = fields(cli("intent", 1000, "USDC", "USDC", *TRADE[3:], "--path", "open-intents"))
    assert placed["Through"] == "an Open Intents order"
    wait_for(lambda: fields(cli("intent-status", placed["Intent"]))["Status"] == "filled", "the fill")
    assert fields(cli("intent-status", placed["Intent"]))["Received"] == "999 USDC on devnet-b"


@pytest.mark.parametrize(
    ("options", "through"),
    [(("--path", "erc-7683"), "an ERC-7683 order"), (("--path", "Across"), "an Across deposit")],
)
def test_an_intent_is_placed_once_filled_and_reported(dev, cli, options, through):
    def ether():
        return int(Node(dev.chains["devnet-b"]["rpc_url"]).rpc("eth_getBalance", dev.wallet, "latest"), 16)

    def total():
        return json.loads(cli("report", "--json"))["total"]

    held, before, command = ether(), total(), ("intent", *TRADE, *options, "--request-id", through)
    placed = fields(cli(*command))
    assert (placed["Pay"], placed["Through"]) == ("1000 USDC on devnet", through)
    wait_for(lambda: fields(cli("intent-status", through))["Status"] == "filled", "the fill")
    assert json.loads(cli(*command, "--json"))["intent_id"] == placed["Intent"]

    status = fields(cli("intent-status", placed["Intent"]))
    amount, arrived = status["Received"].split(" ", 1)
    assert (Decimal(amount) * 10**18, arrived) == (ether() - held, "ETH on devnet-b")
    assert Decimal(amount) >= Decimal(placed["At least"].removesuffix(" ETH"))
    assert "on devnet-b" in status["Fill"]
    assert fields(cli("ops", "show", through))["Funds"] == status["Funds"]
    assert "devnet > devnet-b" in cli("ops")

    after = total()
    assert [after[key] - before[key] for key in ("swaps", "intents", "orders")] == [1, 1, 0]
    assert Decimal(after["volume_usd"]) - Decimal(before["volume_usd"]) == pytest.approx(1000, abs=2)
    row = next(csv.DictReader(cli("report", "--csv").splitlines()))
    assert (row["kind"], row["destination_chain"], row["amount_out"]) == ("intent", "devnet-b", amount)


def test_money_that_stopped_half_way_is_no_volume_and_is_pointed_out():
    token = {"amount": "0.3", "symbol": "WETH"}
    funds = pb.IntentFunds(chain="devnet", token=token, place=pb.FUNDS_PLACE_WALLET, holder="0xA")
    operation = pb.Operation(
        status=pb.OPERATION_STATUS_PARTIAL, intent={"funds": funds}, swap={"value_usd": "900"}
    )
    totals = Totals()
    totals.add(operation)
    assert (is_astray(operation), totals.intents, totals.volume_usd) == (True, 0, 0)
    assert report_row(operation)["funds"] == "0.3 WETH on devnet, in the wallet 0xA"
    operation.status = pb.OPERATION_STATUS_EXPIRED
    assert not is_astray(operation)
    for place in (pb.FUNDS_PLACE_BRIDGE, pb.FUNDS_PLACE_UNSPECIFIED):
        operation.intent.funds.place = place
        assert is_astray(operation)
    assert "at an unknown place" in report_row(operation)["funds"]


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (("intent", *TRADE[:3]), 2, "--to-chain"),
        (("intent", *TRADE, "--path", "ferry"), 2, "erc7683"),
        (("intent", *TRADE[:4], "hedera-devnet"), 1, "CROSS_CHAIN_NOT_SUPPORTED"),
        (("intent", *TRADE, "--recipient", "0x" + "12" * 20), 1, "SAFETY_RECIPIENT_NOT_ALLOWED"),
        (("intent-status", "op_" + "0" * 20), 1, "NOT_FOUND"),
    ],
)
def test_a_mistake_is_named(cli, arguments, status, cause):
    assert cause in cli(*arguments, status=status)


def test_doctor_tries_across_s_contracts_key_and_integrator_id(cli, monkeypatch):
    def findings(**variables):
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(f"SWAPGATE_{name.upper()}", value)
            text = cli("doctor", "--json", status=1)  # for FEE, in the dev policy on Hedera
        assert "wrong-key" not in text
        wanted = {("devnet", "spoke_pool"), ("devnet", "origin_settler"), ("home", "Across")}
        return {f["check"]: f for f in json.loads(text)["findings"] if (f["section"], f["check"]) in wanted}

    monkeypatch.setattr("swapgate_cli.commands.doctor.configure_logs", lambda *_: None)  # they are pytest's
    assert [each["level"] for each in findings().values()] == ["ok"] * 3
    nowhere = "0x" + "12" * 20
    found = findings(
        router__across_api_key="wrong-key",
        chains__devnet__spoke_pool=nowhere,
        chains__devnet__origin_settler=nowhere,
    )
    levels = {check: each["level"] for check, each in found.items()}
    assert levels == {"Across": "warning", "spoke_pool": "problem", "origin_settler": "warning"}
    assert "across_api_key" in found["Across"]["fix"]
    assert "another SpokePool" in findings(chains__devnet__spoke_pool=nowhere)["Across"]["detail"]
    assert "across_integrator_id" in findings(router__across_integrator_id="0x0001")["Across"]["fix"]


@pytest.mark.parametrize(
    ("router", "causes"),
    [
        ({}, []),
        ({"across_api_key": "key"}, ["only one is set"]),
        ({"across_api_key": "key", "across_integrator_id": "0x00ab"}, ["no two chains"]),
    ],
)
def test_doctor_says_why_it_does_not_ask_across(tmp_path, router, causes):
    values = {"home": tmp_path, "router": router | {"across_api_url": "http://127.0.0.1:1"}}
    findings = asyncio.run(check_across(Settings.model_validate(values)))
    assert all(cause in each.detail for each, cause in zip(findings, causes, strict=True))

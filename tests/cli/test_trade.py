"""`quote`, `swap`, `tokens`, `find`, `pools` and `chains`, against the three services."""

import json
import re
import signal
import subprocess

import pytest

from swapgate.client import Client
from swapgate.core.addresses import checksummed
from swapgate.core.errors import Code, SwapgateError
from swapgate.v1.swap_pb2 import ExecuteSwapResponse, WatchQuoteRequest
from swapgate.v1.trade_pb2 import GetQuoteResponse
from swapgate_cli.dev_home import dev_environment
from swapgate_cli.trades import print_quote, print_swap
from tests.harness.commands import invoke
from tests.harness.dev import fields
from tests.harness.stack import SWAPGATE, Stack, wait_for
from tests.harness.trading import no_mining, settled_quote


def output(done):
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_swap_moves_what_was_quoted_and_can_be_repeated(stack):
    devnet, dai = stack.devnet, stack.devnet.tokens["DAI"]
    trade = ("1,000.50", "wbtc", "dai")
    quote = json.loads(output(stack.cli("quote", "0.1", *trade[1:], "--slippage-bps", 0, "--json")))
    assert (quote["slippage_bps"], quote["minimum_received"]) == (0, quote["token_out"]["amount"])

    before = devnet.balance(dai, stack.wallet)
    command = ("swap", *trade, "--exact-out", "--routing", "V3", "--request-id", "once", "--chain", "31337")
    swap = json.loads(output(stack.cli(*command, "--json")))
    assert (swap["status"], swap["token_out"]["amount"]) == ("OPERATION_STATUS_SUCCESS", "1000.5")
    assert {pool["version"] for leg in swap["route"] for pool in leg["pools"]} == {"V3"}

    again = output(stack.cli(*command))
    assert re.search(rf"(?m)^Transaction +{swap['tx_hash']}$", again)
    assert (swap["replayed"], "Replayed" in fields(again)) == (False, True)
    assert re.search(r"(?m)^Route +WBTC > V3 0\.3% > WETH > .* > DAI$", again)
    assert devnet.balance(dai, stack.wallet) - before == 10005 * 10**17


def test_a_price_limit_and_dollars_and_what_a_shell_leaves_of_them(stack):
    missed = stack.cli("swap", "100USD", "USDC", "WETH", "--min-amount-out", "1")
    assert "PRICE_LIMIT_NOT_MET: 100 USDC now buys" in missed.stderr
    assert "100USD" in stack.cli("swap", "05", "USDC", "WETH").stderr


def test_a_wrap_has_no_pools(stack):
    assert re.search(
        r"(?m)^Receive +1\.5 WETH\n(.*\n)*Route +wrap$", output(stack.cli("quote", 1.5, "ETH", "WETH"))
    )


def test_tokens_come_in_pages(stack):
    first = stack.cli("tokens", "--limit", 2)
    usdc = checksummed(stack.devnet.tokens["USDC"].address)
    assert re.search(rf"(?m)^USDC +USD Coin +\$1\.00 +\$[\d,]+ +\d+ +\d+ s +{usdc}$", output(first))
    rest = json.loads(output(stack.cli("tokens", first.stderr.split()[-1], "--json")))
    assert len(rest["tokens"]) == rest["total"] - 2
    assert usdc not in [token["address"] for token in rest["tokens"]]


def test_find_tells_one_token_from_several_and_from_none(stack):
    usdc = checksummed(stack.devnet.tokens["USDC"].address)
    found = fields(invoke(stack.home, "find", "usd coin"))
    assert (found["Address"], found["Matched by"]) == (usdc, "name")
    assert "WETH" in found["Swaps for"]
    assert len(re.findall(r"(?m)^TWIN .* 0x\w{40}$", invoke(stack.home, "find", "twin"))) == 2
    assert re.match(rf"No token matches(.*\n)+USDC .* {usdc}", invoke(stack.home, "find", "USDCC"))
    assert invoke(stack.home, "find", "usdc", "--resolve") == f"{usdc}\n"
    with pytest.raises(SwapgateError, match="AMBIGUOUS_TOKEN"):
        invoke(stack.home, "find", "twin", "--resolve")


def test_a_watched_quote_follows_the_pools_until_it_is_interrupted(stack):
    command = [*SWAPGATE, "quote", "500", "USDC", "WETH", "--watch", "--home", str(stack.home)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=dev_environment()) as process:
        try:
            amounts = (float(line.split()[1]) for line in process.stdout if line.startswith("Receive"))
            first = next(amounts)
            invoke(stack.home, "swap", 40_000, "USDC", "WETH")
            assert any(amount < first for amount in amounts)
        finally:
            process.send_signal(signal.SIGINT)
        process.stdout.read()  # a pipe that closed in the middle of a quote would give another status
    assert process.returncode == 130


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_write_says_how_to_go_on(stack, stop):
    devnet, trade = stack.devnet, ("swap", "1", "ETH", "WETH")
    nonce, command = devnet.nonce(stack.wallet), [*SWAPGATE, *trade, "--home", str(stack.home)]
    with (
        no_mining(devnet),
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=dev_environment()) as process,
    ):
        wait_for(lambda: int(devnet.rpc("txpool_status")["pending"], 16), "the transaction")
        process.send_signal(stop)
        advice = process.stderr.read().split()[-2:]
    devnet.mine()
    assert fields(invoke(stack.home, *trade, *advice))["Status"] == "success"
    assert (advice[0], devnet.nonce(stack.wallet)) == ("--request-id", nonce + 1)
    assert process.returncode == 128 + stop


def test_an_agent_needs_only_the_addresses(stack, tmp_path, monkeypatch):
    monkeypatch.setenv("SWAPGATE_ROUTER__ADDRESS", stack.address("router"))
    monkeypatch.setenv("SWAPGATE_DISCOVERY__ADDRESS", stack.address("discovery"))
    assert fields(invoke(tmp_path, "swap", 5, "USDC", "WETH"))["Status"] == "success"
    assert " on devnet" in invoke(tmp_path, "balances", "--chain", "31337")
    assert re.search(r"(?m)^Tokens .*USDC", invoke(tmp_path, "limits"))
    with pytest.raises(SwapgateError, match="Configured chains: devnet"):
        invoke(tmp_path, "tokens", "--chain", "base")


def test_what_memory_says_is_shown_only_where_there_is_some(capsys):
    hints = {"similar_episodes": 9, "suggested_slippage_bps": 12, "vpin": "0.9", "wait_advised": True}
    print_quote(GetQuoteResponse(memory_hints=hints))
    shown = fields(capsys.readouterr().out)
    assert (shown["Similar swaps"], shown["Slippage advised"]) == ("9", "0.12%")
    assert "waiting" in shown["Order flow"]
    changed = {"field": "slippage_bps", "before": 50, "after": 12}
    print_swap(ExecuteSwapResponse(memory_context={"adjustments": [changed], "episode_stored": True}))
    assert fields(capsys.readouterr().out)["Adjusted"] == "slippage_bps from 50 to 12"
    print_quote(GetQuoteResponse())
    print_swap(ExecuteSwapResponse())
    assert not {"Memory", "Similar swaps", "Slippage advised"} & set(fields(capsys.readouterr().out))


def test_pools_and_chains(stack):
    pool = checksummed(stack.devnet.pool(3, "WBTC", "WETH").id)
    assert re.search(rf"(?mi)^WBTC/WETH +V3 +0\.3% +\$[\d,]+ +{pool}$", output(stack.cli("pools", "WBTC")))
    assert re.search(r"(?m)^devnet +31337 +\d+ .* ok$", output(stack.cli("chains")))


def test_a_token_makers_text_stays_text(stack):
    devnet = stack.devnet
    token = devnet.deploy_token("[red]:x:[/b]\x1b[2J\u202e")
    devnet.create_pool(2, token, 10**24, devnet.tokens["USDC"], 10**12)
    settled_quote(stack)
    shown = output(stack.cli("quote", 5, "USDC", token.address))
    assert "> [red]:x:[/b][2J (unlisted)\n" in shown
    assert not {"\x1b", "\u202e"} & set(shown)


@pytest.mark.parametrize(
    ("arguments", "start"),
    [
        (("quote", "-5", "USDC", "WETH"), "INVALID_AMOUNT: '-5' is negative"),
        (("quote", 5, "TWIN", "USDC"), "AMBIGUOUS_TOKEN: "),
        (("quote", 5, "[/b]\x1b[2J\nx", "USDC"), "TOKEN_NOT_FOUND: "),
        (("quote", 5, "\udcff", "USDC"), "An argument is not UTF-8"),
        (("tokens", "--chain", "base"), "CHAIN_NOT_SUPPORTED: base has no endpoint"),
        (("swap", 5, "USDC", "NORET"), "SAFETY_TOKEN_NOT_ALLOWED: "),
    ],
)
def test_a_failure_is_one_line(stack, arguments, start):
    done = stack.cli(*arguments)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith(f"error: {start}")
    assert done.stderr[:-1].isprintable()


def test_a_swap_with_an_unknown_outcome_says_how_to_retry(devnet):
    with Stack(devnet, []) as stopped:
        done = stopped.cli("swap", 5, "USDC", "WETH")
    assert done.returncode == 1
    assert re.fullmatch(
        r"error: UPSTREAM_UNAVAILABLE: The router did not .* --request-id auto-\w+\n", done.stderr
    )


def test_with_two_chains_one_must_be_named(devnet):
    with Stack(devnet, [], settings={"chains": {"base": {"rpc_urls": devnet.rpc_url}}}) as stopped:
        assert (
            "Name a chain. Configured chains: devnet, base." in stopped.cli("swap", 5, "USDC", "WETH").stderr
        )


def test_the_clients_streams_raise_catalogue_errors(stack):
    with Client.from_home(stack.home) as client:
        request = WatchQuoteRequest(chain="devnet", token_in="USDC", token_out="WETH", amount="5")
        assert next(client.router.WatchQuote(request)).token_in.amount == "5"
        request.token_out = "TWIN"
        with pytest.raises(SwapgateError) as raised:
            next(client.router.WatchQuote(request))
    assert raised.value.code is Code.AMBIGUOUS_TOKEN
    assert [token.symbol for token in raised.value.candidates] == ["TWIN", "TWIN"]

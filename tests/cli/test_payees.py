"""`swapgate payee`, with ENS names that a mock Ethereum node of the test's own resolves."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from ens.utils import raw_name_to_hash
from eth_abi import decode, encode

from swapgate.core.addresses import Address, checksummed
from swapgate.core.errors import SwapgateError
from swapgate.protocols.abi import from_hex, to_hex
from tests.harness.commands import invoke
from tests.harness.signer_desk import Desk

ALICE, SAFE, ABROAD = (checksummed(Address("0x" + digits * 20)) for digits in ("a1", "5c", "ab"))
RECORDS = {("alice.eth", 60): ALICE, ("safe.eth", 60): SAFE, ("both.eth", 60): SAFE}
RECORDS["both.eth", 0x80000000 | 31337] = ABROAD


class Ethereum(BaseHTTPRequestHandler):
    """Answers as ENS's Universal Resolver does. It is also the web server that `web.eth` names."""

    def do_GET(self):
        self.server.fetched.append(self.path)
        self.send_error(404)

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        answer = self.answer(request["method"], request["params"])
        body = json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def answer(self, method, params):
        if method == "eth_call":
            return self.resolve(decode(["bytes", "bytes"], from_hex(params[0]["data"])[4:])[1])
        if method == "eth_getCode":
            return {"result": "0x6000" if params[0].lower() == SAFE.lower() else "0x"}
        hashes = dict.fromkeys(("hash", "parentHash"), "0x" + "11" * 32)
        numbers = dict.fromkeys(("number", "gasLimit", "gasUsed", "baseFeePerGas"), "0x1")
        block = hashes | numbers | {"timestamp": hex(int(time.time()))}
        return {"result": block if method == "eth_getBlockByNumber" else "0x1"}

    def resolve(self, call):
        node, coin = call[4:36], int.from_bytes(call[36:]) or 60
        if node == raw_name_to_hash("web.eth"):
            url = f"http://127.0.0.1:{self.server.server_port}/{{sender}}/{{data}}"
            terms = (ALICE, [url], b"", bytes(4), b"")
            data = "0x556f1830" + encode(["address", "string[]", "bytes", "bytes4", "bytes"], terms).hex()
            return {"error": {"code": 3, "message": "execution reverted", "data": data}}
        found = {(raw_name_to_hash(name), kind): value for (name, kind), value in RECORDS.items()}
        if (node, 60) not in found:
            return {"error": {"code": 3, "message": "execution reverted", "data": "0x77209fe8"}}
        address = found.get((node, coin), "0x")
        result = encode(["bytes"], [from_hex(address)]) if call[36:] else encode(["address"], [address])
        return {"result": to_hex(encode(["bytes", "address"], [result, SAFE]))}

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def ethereum():
    with ThreadingHTTPServer(("127.0.0.1", 0), Ethereum) as server:
        server.fetched = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def desk(devnet, ethereum):
    chains = {"ethereum": {"rpc_urls": [f"http://127.0.0.1:{ethereum.server_port}"], "token_lists": []}}
    with Desk(devnet, settings={"chains": chains}) as desk:
        yield desk


def add(desk, name, address, day_usd=25, *options):
    return invoke(
        desk.home, "payee", "add", name, address, "--day-usd", day_usd, "--chain", "devnet", *options
    )


def in_force(desk):
    return {each.name: (each.address, each.day_usd) for each in desk.budget().payees}


def test_a_payee_is_added_changed_listed_and_removed(desk):
    add(desk, "Alice", ALICE.lower(), 25, "--dry-run")
    assert in_force(desk) == {}
    add(desk, "Alice", ALICE.lower())
    desk.sign(desk.pay(ALICE.lower(), 25))
    assert "(was 25)" in add(desk, "alice", ALICE, "30.5")
    assert in_force(desk) == {"alice": (ALICE, "30.5")}
    listed = {"name": "alice", "chain": "devnet", "address": ALICE, "day_usd": "30.5"}
    assert json.loads(invoke(desk.home, "payee", "list", "--json")) == {"payees": [listed], "in_force": True}
    assert ALICE in invoke(desk.home, "policy", "show")
    invoke(desk.home, "payee", "remove", "alice")
    assert in_force(desk) == {}
    with pytest.raises(SwapgateError, match="no payee"):
        invoke(desk.home, "payee", "remove", "alice")


@pytest.mark.parametrize(("name", "address"), [("Alice.ETH", ALICE), ("both.eth", ABROAD)])
def test_an_ens_name_is_stored_as_its_address(desk, name, address):
    assert address in add(desk, "friend", name)
    assert in_force(desk) == {"friend": (address, "25")}
    assert ".eth" not in (desk.home / "policy.toml").read_text().lower()
    invoke(desk.home, "payee", "remove", "friend")


@pytest.mark.parametrize(
    ("terms", "problem"),
    [
        (("bob", ALICE[:2] + ALICE[2:].swapcase()), "bad checksum"),
        (("bob", "0.0.5005"), "no Hedera ids"),
        (("bob", "0x" + "00" * 20), "lost or free"),
        (("bob smith", ALICE), "a name is up to 32"),
        (("bob", ALICE, "lots"), "day_usd"),
        (("bob", "nobody.eth"), "has no address"),
        (("bob", "a b.eth"), "cannot be resolved"),
        (("bob", "safe.eth"), "names a contract"),
        (("bob", "web.eth"), "kept on a web server"),
    ],
)
def test_a_refusal_changes_nothing_and_fetches_nothing(desk, ethereum, terms, problem):
    before = (desk.home / "policy.toml").read_text()
    with pytest.raises(SwapgateError, match=problem):
        add(desk, *terms)
    assert ((desk.home / "policy.toml").read_text(), ethereum.fetched) == (before, [])

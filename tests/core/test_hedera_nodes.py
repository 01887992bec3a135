"""Which of a consensus node's addresses are used. Nothing here connects."""

import pytest

from swapgate.core.hedera_nodes import NodeAddress, address_book, node_addresses

HASH = "34244d50" * 12


def row(account, *endpoints, pin=f"0x{HASH}"):
    listed = [{"domain_name": host, "ip_address_v4": "", "port": port} for host, port in endpoints]
    return {"node_account_id": account, "node_cert_hash": pin, "service_endpoints": listed}


@pytest.mark.parametrize("pin", [f"0x{HASH}", f"0x{HASH.encode().hex()}"], ids=["bytes", "characters"])
def test_every_tls_address_is_kept_and_no_plain_one(pin):
    rows = [
        row("0.0.3", ("a", 50211), ("a", 50212), ("not a host", 50212), ("b", 443), ("b", 50212), pin=pin),
        row("0.0.4", ("c", 50211)),
        row("0.0.5"),
        row("0.0.6", ("d", 50211), ("d", 50212), pin="0x"),
        row(None, ("e", 50212)),
    ]
    assert address_book(rows) == {"0.0.3": tuple(NodeAddress(host, 50212, True, HASH) for host in "ab")}


@pytest.mark.parametrize("pin", [None, "0x", "0xabcd", "0x" + "ff" * 96, "nonsense"])
def test_tls_that_cannot_be_checked_does_not_fall_to_plain_text(pin):
    assert address_book([row("0.0.3", ("a", 50211), ("a", 50212), pin=pin), row("0.0.4", ("b", 50211))]) == {}


def test_a_network_with_no_tls_is_reached_in_plain_text():
    book = address_book([row("0.0.3", ("a", 50211), ("b", 50211)), row("0.0.4", ("c", 80), pin=None)])
    assert book == {"0.0.3": (NodeAddress("a", 50211), NodeAddress("b", 50211))}


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("a:50211", NodeAddress("a", 50211)),
        ("a:50212", NodeAddress("a", 50212, True)),
        ("tls://a:443", NodeAddress("a", 443, True)),
        (f"a:443#0x{HASH.upper()}", NodeAddress("a", 443, True, HASH)),
    ],
)
def test_an_address_in_the_settings(text, address):
    assert node_addresses(text) == (address,)

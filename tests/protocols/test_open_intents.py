"""The Open Intents codec against calls and logs that were recorded from the contracts."""

import pytest

from swapgate.protocols import open_intents as oi
from swapgate.protocols.abi import Call, Log, MalformedData, from_hex, to_hex
from tests.harness.open_intents_vectors import load_vectors, order_of, probed

VECTORS = load_vectors()
ESCROW, SETTLER = (VECTORS["addresses"][name].lower() for name in ("escrow", "outputSettler"))
CALLS = {"open": (oi.open_call, oi.decode_open), "refund": (oi.refund_call, oi.decode_refund)}


def steps(*names):
    return [
        (order_of(vector["order"]), step)
        for vector in VECTORS["orders"]
        for step in vector["steps"]
        if step["step"] in names and "calldata" in step
    ]


def test_ids_and_output_hashes():
    for vector in (*VECTORS["orders"], VECTORS["publicOrder"]):
        order = order_of(vector["order"])
        assert to_hex(oi.order_id(ESCROW, order)) == vector["orderId"]
        assert to_hex(oi.output_hash(order.outputs[0])) == vector["outputHash"]
    odd = [probe for probe in VECTORS["probes"] if "orderId" in probe]
    assert odd
    for probe in odd:
        assert to_hex(oi.order_id(ESCROW, probed(VECTORS, probe))) == probe["orderId"]


@pytest.mark.parametrize("name", CALLS)
def test_calldata_and_value(name):
    build, decode = CALLS[name]
    assert steps(name)
    for order, step in steps(name):
        data = from_hex(step["calldata"])
        assert build(ESCROW, order) == Call(ESCROW, data, int(step.get("value", 0)))
        assert decode(data) == order
        for other in (data + b"\0", data[:-1], bytes(4) + data[4:]):
            with pytest.raises(MalformedData):
                decode(other)


def test_reads():
    for order, step in steps("orderStatus"):
        read = oi.order_status(ESCROW, order)
        assert to_hex(read.data) == step["calldata"]
        assert read.parse(from_hex(step["result"])) == int(step["result"], 16)
    with pytest.raises(MalformedData):
        read.parse((4).to_bytes(32))
    by_hash = [each for each in steps("getFillRecord") if each[1]["calldata"].startswith("0xe3815b64")]
    for order, step in by_hash:
        read = oi.fill_record(SETTLER, oi.order_id(ESCROW, order), order.outputs[0])
        assert to_hex(read.data) == step["calldata"]
        assert to_hex(read.parse(from_hex(step["result"])) or bytes(32)) == step["result"]
    assert read.parse(bytes(32)) is None


def test_events_and_a_real_fill():
    events = (oi.OPENED, oi.REFUNDED, oi.FINALISED, oi.OUTPUT_FILLED)
    assert {to_hex(event.topic) for event in events} <= set(VECTORS["topics"].values())
    public = VECTORS["publicOrder"]
    log = Log(SETTLER, tuple(map(from_hex, public["fillLog"]["topics"])), from_hex(public["fillLog"]["data"]))
    _, solver, time, output, _ = oi.OUTPUT_FILLED.values(log)
    assert oi.Output(*output) == order_of(public["order"]).outputs[0]
    assert oi.exclusive_until(oi.Output(*output)) == 0x6ABAAD41
    assert to_hex(oi.fill_hash(solver, time)) == public["fillRecord"]

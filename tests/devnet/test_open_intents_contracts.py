"""The stand-in contracts, against the vectors that were recorded from a build of the real ones' source."""

from pathlib import Path

import pytest
from eth_hash.auto import keccak

from swapgate.core.addresses import NATIVE
from swapgate.protocols import multicall
from swapgate.protocols.abi import Function, from_hex, to_hex
from swapgate_devnet import DevnetError, start_devnet
from swapgate_devnet.compiler import compile_solidity
from swapgate_devnet.contracts import CONTRACTS, ESCROW, ORACLE, OUTPUT_SETTLER
from swapgate_devnet.hosted.open_intents import orders
from swapgate_devnet.hosted.open_intents.orders import ORDER, OUTPUT, EscrowOrder, WantedOutput, word
from tests.harness.shared_data import load_json

VECTORS = load_json("open-intents-vectors.json")
NAMED = {name: address.lower() for name, address in VECTORS["addresses"].items()} | {"zero": NATIVE}
TOKENS = {"native": NATIVE} | {symbol: NAMED[symbol] for symbol in ("USDC", "DAI", "TAX")}
HOLDINGS = [
    (owner, token) for owner in ("user", "solver", "other", "owner", "escrow", "zero") for token in TOKENS
]
EVENTS = {topic: signature.partition("(")[0] for signature, topic in VECTORS["topics"].items()}
EVENTS[to_hex(keccak(b"Transfer(address,address,uint256)"))] = "Transfer"

ORDER_ID = Function(f"orderIdentifier({ORDER})", "bytes32")
FILL_ALL = Function(f"fillOrderOutputs(bytes32,{OUTPUT}[],uint48,bytes)")
RECORD_BY_HASH = Function("getFillRecord(bytes32,bytes32)", "bytes32")
AGGREGATE = Function("aggregate((address,bytes)[])", "uint256,bytes[]")


@pytest.fixture(scope="module")
def both():
    props = compile_solidity(Path(__file__).with_name("open_intents_props.sol").read_text())
    with start_devnet(31337, market=False) as origin, start_devnet(31338, market=False) as destination:
        for chain in (origin, destination):
            chain.rpc("anvil_setCoinbase", "0x" + "c0" * 20)  # or tips would go to the zero address
            chain.deploy(props["FalseOracle"], at=NAMED["falseContract"])
            chain.deploy(props["Forwarder"], at=NAMED["forwarder"])
            for symbol in ("USDC", "DAI", "TAX"):
                chain.deploy(props["StrictToken"], at=NAMED[symbol])
                for owner in ("user", "solver", "other"):
                    chain.mint(NAMED[symbol], NAMED[owner], 10**24)
        yield origin, destination


@pytest.fixture
def chains(both):
    snapshots = [chain.snapshot() for chain in both]
    yield both
    for chain, snapshot in zip(both, snapshots, strict=True):
        chain.revert(snapshot)


def order_of(case):
    fields = case.get("order") or VECTORS["orders"][0]["order"] | case["changes"]
    outputs = [
        WantedOutput(*(from_hex(text) if text[:2] == "0x" else int(text) for text in changed.values()))
        for changed in (each | fields.get("outputs[0]", {}) for each in fields["outputs"])
    ]
    return EscrowOrder(
        *(fields["user"].lower(), int(fields["nonce"]), int(fields["originChainId"])),
        *(fields["expires"], fields["fillDeadline"], fields["inputOracle"].lower()),
        tuple((int(token, 16), int(amount)) for token, amount in fields["inputs"]),
        tuple(outputs),
    )


def balances(chain):
    reads = [
        multicall.balance(CONTRACTS.multicall3, TOKENS[token], NAMED[owner]) for owner, token in HOLDINGS
    ]
    _, words = chain.read(AGGREGATE.read(CONTRACTS.multicall3, [(read.to, read.data) for read in reads]))
    return {".".join(holding): int.from_bytes(each) for holding, each in zip(HOLDINGS, words, strict=True)}


def check_transaction(chain, call, step):
    """Mines the call at the step's time, and compares all that the step records."""
    assert (call.to, to_hex(call.data)) == (
        step.get("to", call.to).lower(),
        step.get("calldata", to_hex(call.data)),
    )
    fields = {"from": NAMED[step["sender"]], "to": call.to, "data": to_hex(call.data)}
    fields |= {"value": hex(int(step.get("value", 0))), "gas": hex(10**6)}
    chain.rpc("evm_setNextBlockTimestamp", step["time"])
    if "revert" in step:
        with pytest.raises(DevnetError) as refusal:
            chain.rpc("eth_call", fields, "pending")
        assert to_hex(refusal.value.data) == step["revert"]
        return
    returned, before = chain.rpc("eth_call", fields, "pending"), balances(chain)
    receipt = chain._mined(fields)
    assert returned == step.get("returned", returned)

    before[f"{step['sender']}.native"] -= int(receipt["gasUsed"], 16) * int(receipt["effectiveGasPrice"], 16)
    changes = {
        key: str(units - before[key]) for key, units in balances(chain).items() if units != before[key]
    }
    assert changes == step["balanceChanges"]
    logs = [
        {"event": EVENTS[log["topics"][0]]} | {key: log[key] for key in ("address", "topics", "data")}
        for log in receipt["logs"]
    ]
    assert logs == step.get("logs", logs)
    events = [log["event"] for log in logs]
    assert events == step.get("events", events)


class Replay:
    """One case of the vectors, played step by step. A step's name says how it departs from the order."""

    def __init__(self, chains, case):
        self.origin, self.destination = chains
        self.case, self.order = case, order_of(case)
        self.filled_at = 2_000_000_010

    def id_of(self, order):
        return self.origin.read(ORDER_ID.read(ESCROW, order))

    def play(self, step):
        action, _, note = step["step"].partition("(")
        order = self.order
        if "nonce 2" in note:
            order = order._replace(nonce=2)
        elif "expires + 1" in note:
            order = order._replace(expires=order.expires + 1)
        if "sender" in step:
            call = self.call(action.strip(), note, order, step)
            check_transaction(self.destination if call.to == OUTPUT_SETTLER else self.origin, call, step)
        else:
            self.check_read(action.strip(), order, step)

    def check_read(self, action, order, step):
        if action == "orderStatus":
            chain, read = self.origin, orders.ORDER_STATUS.read(ESCROW, self.id_of(order))
        else:
            read = orders.FILL_RECORD.read(OUTPUT_SETTLER, self.id_of(order), order.outputs[0])
            chain = self.destination
        expected = step.get("result") or to_hex(step["value"].to_bytes(32))
        for data in {to_hex(read.data), step.get("calldata")} - {None}:
            assert chain.rpc("eth_call", {"to": read.to, "data": data}, "latest") == expected

    def call(self, action, note, order, step):
        order_id, output = self.id_of(order), order.outputs[0] if order.outputs else None
        solver = word(NAMED["solver" if "naming solver" in note else step["sender"]])
        deadline = 2**48 - 1 if "false deadline" in note else order.fill_deadline
        if action.startswith("fill") and step.get("balanceChanges"):
            self.filled_at = step["time"]
        match action:
            case "open":
                return orders.OPEN.call(ESCROW, order)
            case "refund":
                return orders.REFUND.call(ESCROW, order)
            case "fill":
                paid = output._replace(amount=1) if "amount 1" in note else output
                return orders.FILL.call(OUTPUT_SETTLER, order_id, paid, deadline, solver)
            case "fillOrderOutputs":
                return FILL_ALL.call(OUTPUT_SETTLER, order_id, order.outputs, deadline, solver)
            case "emitNotFilled":
                return orders.EMIT_NOT_FILLED.call(OUTPUT_SETTLER, order_id, output, deadline)
            case "refundOnNonFill":
                self.attest(note, step, orders.ATTEST_NON_FILL, order_id, output, deadline)
                return orders.REFUND_ON_NON_FILL.call(ESCROW, order, 0)
            case "finalise":
                self.attest(note, step, orders.ATTEST_FILL, order_id, output, solver, self.filled_at)
                fills = [(self.filled_at, solver)] * len(order.outputs)
                return orders.FINALISE.call(ESCROW, order, fills, solver, b"")
            case "setGovernanceFee":
                return Function("setGovernanceFee(uint64)").call(ESCROW, int(note.rstrip(")")))
        return Function(f"{action}()").call(ESCROW)

    def attest(self, note, step, function, order_id, output, *more):
        if output and "proof" not in note:
            self.origin.rpc("evm_setNextBlockTimestamp", step["time"])
            self.origin.send(NAMED["owner"], function.call(ORACLE, order_id, output, *more))


@pytest.mark.parametrize("case", VECTORS["orders"] + VECTORS["probes"], ids=lambda case: case["name"])
def test_the_stand_ins_do_what_was_recorded(chains, case):
    replay = Replay(chains, case)
    if "orderId" in case:
        assert to_hex(replay.id_of(replay.order)) == case["orderId"]
    for step in case["steps"]:
        replay.play(step)


def test_they_are_at_the_real_addresses():
    assert [NAMED[name] for name in ("escrow", "outputSettler", "oracle")] == [ESCROW, OUTPUT_SETTLER, ORACLE]


def test_a_real_order_gets_its_real_id_and_fill_log(chains):
    real, (origin, destination) = VECTORS["publicOrder"], chains
    order, order_id = order_of(real), from_hex(real["orderId"])
    (output,) = order.outputs
    origin.rpc("anvil_setChainId", order.origin_chain_id)
    destination.rpc("anvil_setChainId", output.chain_id)
    try:
        assert origin.read(ORDER_ID.read(ESCROW, order)) == order_id
        token = orders.address_in(output.token)
        destination.rpc("anvil_setCode", token, destination.rpc("eth_getCode", NAMED["USDC"], "latest"))
        destination.mint(token, real["solver"], output.amount)
        destination.rpc("evm_setTime", real["filledAt"] - 100)
        destination.rpc("evm_setNextBlockTimestamp", real["filledAt"])
        fill = orders.FILL.call(OUTPUT_SETTLER, order_id, output, order.fill_deadline, word(real["solver"]))
        log = destination.send(real["solver"], fill)["logs"][-1]
        assert all(log[key] == real["fillLog"][key] for key in ("address", "topics", "data"))
        record = RECORD_BY_HASH.read(OUTPUT_SETTLER, order_id, from_hex(real["outputHash"]))
        assert to_hex(destination.read(record)) == real["fillRecord"]
    finally:
        for chain in chains:
            chain.rpc("anvil_setChainId", chain.chain_id)

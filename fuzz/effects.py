"""Coverage-guided fuzzing of the signer's decoders and effects readers.

    python -m fuzz.effects -max_total_time=600

It starts from generated calls, and mutates bytes, decoded commands, Hedera bodies and their multicalls. It
fails on any exception but the refusal, on an input that takes over 5 s, and on an accepted input that eth-abi
or the SDK's protobuf classes read or encode differently.

Arguments go to libFuzzer. An input that fails is saved under build/fuzz/; name its file to run it again.
An input is one byte that picks the contract, twelve for the value, and the calldata. Where the first
byte is 0x80 or more it is for Hedera: the calldata of a call to SaucerSwap or, from 0xc0, a whole body.
From 0x70 to 0x7f it picks a type of UniswapX order, and the order stands in the calldata's place;
from 0x68 to 0x6f an ERC-7683 order does.
"""

import sys
from contextlib import suppress
from pathlib import Path
from random import Random

import atheris
from eth_abi.exceptions import EncodingError
from hiero_sdk_python.hapi.services.transaction_pb2 import TransactionBody

with atheris.instrument_imports(include=["swapgate.protocols", "swapgate_signer.effects"]):
    from swapgate.protocols import (
        across,
        erc20,
        erc7683,
        open_intents,
        permit2,
        positions,
        saucerswap,
        uniswapx,
    )
    from swapgate.protocols.universal_router import decode_execute, encode_execute
    from swapgate_signer.effects.cross_chain import decode_cross_chain_order, read_cross_chain_order
    from swapgate_signer.effects.hedera_bodies import read_effects, read_shared_body
    from swapgate_signer.effects.limits import MAX_CALLDATA_BYTES, MAX_TAG_BYTES
    from swapgate_signer.effects.orders import decode_order, read_order
    from swapgate_signer.effects.read import read_transaction
    from swapgate_signer.effects.saucerswap_call import EXACT_INPUT_SINGLE, EXACT_OUTPUT_SINGLE, SWEEP

from swapgate.core.addresses import NATIVE
from swapgate.core.chains import OpenIntents, registry
from swapgate.core.errors import Code, SwapgateError
from swapgate_devnet.contracts import ORIGIN_SETTLER, REACTORS, SPOKE_POOL
from tests.harness import hedera_bodies as hedera
from tests.harness.router_calls import CHAIN, HIGH, LOW, WALLET, WETH, Mutator, make_case, transaction
from tests.harness.signer_orders import TYPES, make_order

CONTRACTS = CHAIN.contracts
VERSIONS = {address: version for version, address in CONTRACTS.routers.items()}
V3, V4 = CONTRACTS.v3_position_manager, CONTRACTS.v4_position_manager
PINNED = OpenIntents(**registry()["ethereum"]["open_intents"])
TARGETS = (*VERSIONS, CONTRACTS.permit2, V3, V4, WETH, LOW, WALLET, SPOKE_POOL, ORIGIN_SETTLER, PINNED.escrow)
HEAD = 1 + 12
FINDINGS = Path("build/fuzz")
INTENT, ORDER, SAUCERSWAP, BODY = 0x68, 0x70, 0x80, 0xC0
WITH_REACTORS = CHAIN.model_copy(update={"reactors": REACTORS})
WITH_BRIDGES = CHAIN.model_copy(
    update={"spoke_pool": SPOKE_POOL, "origin_settler": ORIGIN_SETTLER, "open_intents": PINNED}
)
PAYER = hedera.Bodies()


def check(data):
    if data and data[0] >= SAUCERSWAP:
        check_hedera(data)
    elif data and data[0] >= ORDER:
        check_order(TYPES[data[0] % len(TYPES)], data[HEAD:])
    elif data and data[0] >= INTENT:
        check_intent(data[HEAD:])
    else:
        check_evm(data)


def check_evm(data):
    to = TARGETS[data[0] % len(TARGETS)] if data else WALLET
    tx = transaction(data[HEAD:], int.from_bytes(data[1:HEAD]), to)
    try:
        effects = read_transaction(tx, WALLET, WITH_BRIDGES)
    except SwapgateError as error:
        check_refusal(error)
        return
    check_flows(effects)
    if to in VERSIONS and effects.expiry is not None:  # eth-abi's encoder is the second opinion
        again = encode_execute(*decode_execute(tx.data, VERSIONS[to], MAX_TAG_BYTES), VERSIONS[to])
        assert tx.data.startswith(again) and len(tx.data) - len(again) <= MAX_TAG_BYTES
    if to == SPOKE_POOL:
        function = across.DEPOSIT if tx.data[:4] == across.DEPOSIT.selector else across.DEPOSIT_V3
        deposit = across.decode_deposit(tx.data)
        again = across.deposit_call(to, deposit, native=bool(tx.value), function=function)
        assert tx.data.startswith(again.data) and len(tx.data) - len(again.data) <= MAX_TAG_BYTES
        assert again.value == tx.value
        check_crossing(effects, deposit, NATIVE if tx.value else deposit.input_token)
    if to == ORIGIN_SETTLER:
        order = decode_cross_chain_order(effects.opening.order)
        assert erc7683.open_for(order, effects.opening.signature).data == tx.data and not tx.value
    if to == PINNED.escrow:
        check_escrow_call(tx, effects)


def check_escrow_call(tx, effects):
    function = open_intents.REFUND if effects.refund else open_intents.OPEN
    (fields,) = function.arguments(tx.data)  # by eth-abi
    user, _, origin, expires, deadline, oracle, inputs, outputs = fields
    assert (function.encode(fields), user, origin) == (tx.data, WALLET, CHAIN.chain_id)
    if effects.refund:
        assert effects.refund.call.data == tx.data and not (tx.value or effects.most_out or effects.least_in)
        return
    (spent,), terms = effects.most_out, effects.crossing
    assert inputs == ((int(spent.token, 16), spent.amount),)
    assert tx.value == (spent.amount if spent.token == NATIVE else 0)
    ((far_oracle, settler, chain_id, token, amount, recipient, callback, context),) = outputs
    assert (oracle, far_oracle, callback) == (PINNED.oracle, across.as_word(PINNED.oracle), b"")
    assert context in (b"", b"\0") or (context[0], len(context)) == (0xE0, 37)
    assert (settler, chain_id) == (across.as_word(terms.settler), terms.chain_id)
    assert (expires, deadline, deadline) == (terms.refund_after, terms.fill_deadline, effects.expiry)
    assert [across.as_word(each) for each in effects.recipients] == [recipient]
    paid = [(across.as_word(flow.token), flow.amount) for flow in effects.least_in]
    assert paid == ([(token, amount)] if amount else [])


def escrow_calls():
    oracle, settler, token, wallet = map(across.as_word, (PINNED.oracle, PINNED.output_settler, HIGH, WALLET))
    for sold, context in ((0, b""), (int(LOW, 16), b"\xe0" + bytes(36))):
        output = open_intents.Output(oracle, settler, 8453, token, 990, wallet, context=context)
        order = open_intents.Order(WALLET, 1, CHAIN.chain_id, 3, 2, PINNED.oracle, ((sold, 1000),), (output,))
        yield open_intents.open_call(PINNED.escrow, order)
        yield open_intents.refund_call(PINNED.escrow, order)


def check_intent(encoded):
    try:
        order = decode_cross_chain_order(encoded)
        effects = read_cross_chain_order(order, WALLET, WITH_BRIDGES)
    except SwapgateError as error:
        check_refusal(error)
        return
    check_flows(effects)
    assert erc7683.encode_order(order) == encoded  # by eth-abi
    assert len(erc7683.signing_hash(order, CONTRACTS.permit2)) == 32
    assert (order.origin_settler, order.open_deadline) == (ORIGIN_SETTLER, effects.expiry)
    check_crossing(effects, erc7683.as_deposit(order), order.data.input_token)


def check_crossing(effects, deposit, paid_in):
    assert (deposit.depositor, deposit.message) == (WALLET, b"")
    assert [(flow.token, flow.amount) for flow in effects.most_out] == [(paid_in, deposit.input_amount)]
    assert effects.recipients == {deposit.recipient}
    assert effects.crossing.chain_id == deposit.destination_chain_id != CHAIN.chain_id


def cross_chain_seeds():
    data = erc7683.AcrossOrderData(WETH, 1000, HIGH, 990, 8453, WALLET, deposit_nonce=1)
    order = erc7683.GaslessCrossChainOrder(ORIGIN_SETTLER, WALLET, 1, CHAIN.chain_id, 2, 3, data)
    yield bytes([INTENT]).ljust(HEAD, b"\0") + erc7683.encode_order(order)
    deposit = erc7683.as_deposit(order)
    for call in (
        erc7683.open_for(order, bytes(65)),
        across.deposit_call(SPOKE_POOL, deposit, native=True),
        across.deposit_call(SPOKE_POOL, deposit, integrator_id="0x00ab", function=across.DEPOSIT),
        *escrow_calls(),
    ):
        yield bytes([TARGETS.index(call.to)]) + call.value.to_bytes(HEAD - 1) + call.data


def check_order(kind, encoded):
    try:
        order = decode_order(kind, encoded)
        effects = read_order(order, WALLET, WITH_REACTORS)
    except SwapgateError as error:
        check_refusal(error)
        return
    check_flows(effects)
    assert uniswapx.encode_order(order) == encoded  # by eth-abi
    assert len(uniswapx.signing_hash(order, CHAIN.chain_id, CONTRACTS.permit2)) == 32
    permitted, spender, _, deadline, _ = uniswapx.permit_fields(order)
    assert [(flow.token, flow.amount) for flow in effects.most_out] == [permitted]
    assert (spender, deadline) == (REACTORS[kind], effects.expiry)
    named = effects.recipients | {fee.recipient for fee in effects.fees}
    assert {output.recipient for output in order.outputs} == named


def order_seeds():
    for number, kind in enumerate(TYPES):
        for outputs in ([(HIGH, 990, WALLET)], [(NATIVE, 980, WALLET), (NATIVE, 10, LOW)]):
            order = make_order(kind, WITH_REACTORS, WALLET, LOW, 1000, outputs, deadline=1)
            yield bytes([ORDER + number]).ljust(HEAD, b"\0") + uniswapx.encode_order(order)


def check_refusal(error):
    assert error.code is Code.SAFETY_PAYLOAD_NOT_ALLOWED
    assert len(error.message) < 400 and error.message.isprintable()


def check_flows(effects):
    assert all(flow.amount > 0 for flow in (*effects.most_out, *effects.least_in))
    assert {flow.recipient for flow in effects.least_in} <= effects.recipients
    assert effects.measured <= {flow.token for flow in effects.least_in}


def check_hedera(data):
    body = data[HEAD:]
    if data[0] < BODY:
        (body,) = PAYER.call(body, int.from_bytes(data[1:HEAD]) % 2**63, start=1, nanos=1)
    try:
        envelope = read_shared_body([body])
        effects = read_effects(envelope, PAYER.id, PAYER.address, hedera.CHAIN)
    except SwapgateError as error:
        check_refusal(error)
        return
    check_flows(effects)
    parsed = TransactionBody.FromString(body)  # the SDK's protobuf classes are the second opinion
    parsed.DiscardUnknownFields()
    assert parsed.SerializeToString() == body
    assert (parsed.WhichOneof("data"), parsed.transactionFee) == (envelope.kind, envelope.fee_caps)
    assert f"0.0.{parsed.transactionID.accountID.accountNum}" == PAYER.id
    assert parsed.contractCall.amount == sum(flow.amount for flow in effects.most_out if flow.token == NATIVE)
    assert [
        (each.tokenId.tokenNum, each.amount) for each in parsed.cryptoApproveAllowance.tokenAllowances
    ] == [(int(grant.token, 16), grant.amount) for grant in effects.allowances]


def hedera_seeds():
    whbar, usdc, sauce, me = hedera.WHBAR, hedera.USDC, hedera.SAUCE, PAYER.address
    paths = ((whbar, usdc), (usdc, whbar), (usdc, whbar, sauce))
    single = (usdc, sauce, 500, me, 1, 100, 90, 0)
    for (body,) in (
        *(PAYER.swap(path, 100, 90, exact_in=exact_in) for path in paths for exact_in in (True, False)),
        *(PAYER.call(function.encode(single)) for function in (EXACT_INPUT_SINGLE, EXACT_OUTPUT_SINGLE)),
        PAYER.multicall(hedera.leg((usdc, sauce), hedera.ROUTER, 100, 90), SWEEP.encode(sauce, 90, me)),
        PAYER.associate(usdc, sauce, memo="memo"),
        PAYER.approve(usdc, 0, also=[PAYER.allowance(sauce, 5)]),
    ):
        yield bytes([BODY]).ljust(HEAD, b"\0") + body
        if (call := TransactionBody.FromString(body).contractCall).functionParameters:
            yield bytes([SAUCERSWAP]) + call.amount.to_bytes(HEAD - 1) + call.functionParameters


def mutate_leaves(calldata, random):
    leaves = list(saucerswap.MULTICALL.arguments(calldata)[0])
    leaf = random.choice(leaves or [b""])
    changed = random.choice([[], [leaf], [atheris.Mutate(leaf, len(leaf) + 32)]])
    at = random.randint(0, len(leaves))
    leaves[at : at + random.randint(0, 1)] = changed
    return saucerswap.MULTICALL.encode(leaves)


def mutate(data, max_size, seed):
    """Random bytes seldom keep the offsets right, so half of the changes go to the decoded commands."""
    random = Random(seed)
    if data and SAUCERSWAP <= data[0] < BODY and random.random() < 0.5:
        with suppress(ValueError):
            return (data[:HEAD] + mutate_leaves(data[HEAD:], random))[:max_size]
    version = VERSIONS.get(TARGETS[data[0] % len(TARGETS)]) if data and data[0] < INTENT else None
    if version and random.random() < 0.5:
        try:
            commands = list(decode_execute(data[HEAD:], version, MAX_TAG_BYTES)[0])
            Mutator(random).mutate_commands(commands)
            return (data[:HEAD] + encode_execute(commands, 1, version))[:max_size]
        except (ValueError, EncodingError):
            pass
    return atheris.Mutate(data, max_size)


def seeds():
    for number in range(200):
        yield make_case(number, ("2.0", "2.1.2")[number % 2]).tx
    for call in (
        erc20.APPROVE.call(LOW, CONTRACTS.permit2, 1),
        erc20.DEPOSIT.call(WETH, value=1),
        erc20.WITHDRAW.call(WETH, 1),
        permit2.APPROVE.call(CONTRACTS.permit2, LOW, CHAIN.router, 1, 1),
        uniswapx.invalidate_nonce(CONTRACTS.permit2, 300),
        positions.collect_v3(V3, [1], WALLET),
        positions.collect_v3(V3, [1, 2, 3], WALLET),
        positions.collect_v4(V4, 1, LOW, HIGH, WALLET, 1),
    ):
        yield transaction(call.data, call.value, call.to)
    yield transaction(b"", to=WALLET)


def main():
    FINDINGS.mkdir(parents=True, exist_ok=True)
    options = [f"-max_len={HEAD + MAX_CALLDATA_BYTES + 32}", "-timeout=5", f"-artifact_prefix={FINDINGS}/"]
    inputs = [argument for argument in sys.argv[1:] if not argument.startswith("-")]
    corpus = FINDINGS / "corpus"
    corpus.mkdir(exist_ok=True)
    for number, tx in enumerate(seeds()):
        head = bytes([TARGETS.index(tx.to)]) + tx.value.to_bytes(HEAD - 1)
        (corpus / f"seed-{number}").write_bytes(head + tx.data)
    for number, seed in enumerate(hedera_seeds()):
        (corpus / f"hedera-seed-{number}").write_bytes(seed)
    for number, seed in enumerate(order_seeds()):
        (corpus / f"order-seed-{number}").write_bytes(seed)
    for number, seed in enumerate(cross_chain_seeds()):
        (corpus / f"cross-chain-seed-{number}").write_bytes(seed)
    arguments = [
        sys.argv[0],
        *options,
        "-print_final_stats=1",
        *sys.argv[1:],
        *([] if inputs else [str(corpus)]),
    ]
    atheris.Setup(arguments, check, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()

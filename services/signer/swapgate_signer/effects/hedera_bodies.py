"""Reads the bodies of one Hedera transaction, one for each node. Pure, like the EVM readers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from swapgate.core.addresses import NATIVE, Address
from swapgate.core.hedera import MAX_INT64, NANOS, EntityId, TransactionId, entity_id, long_zero
from swapgate.core.hedera_chains import HederaChain
from swapgate.protocols.abi import MalformedData
from swapgate_signer.effects import hedera_wire
from swapgate_signer.effects.hedera_wire import Message
from swapgate_signer.effects.limits import require_at_most
from swapgate_signer.effects.model import AllowanceGrant, Effects, Kind, Layer, not_allowed, payment
from swapgate_signer.effects.saucerswap_call import read_v1_call, read_v2_call

MAX_BODIES = 10
MAX_BODY_BYTES = 6144
MAX_MEMO_BYTES = 100
MAX_TOKENS = 20
MAX_GAS = 15_000_000
VALID_SECONDS = range(15, 181)

_KINDS = ("contractCall", "cryptoTransfer", "tokenAssociate", "cryptoApproveAllowance")


@dataclass(frozen=True, slots=True)
class SharedBody:
    """What the bodies of one transaction have in common. `fee_caps` is the sum of theirs, in tinybars."""

    id: TransactionId
    valid_until: int
    fee_caps: int
    gas: int
    kind: str
    content: Message


def read_shared_body(bodies: Sequence[bytes]) -> SharedBody:
    require_at_most(MAX_BODIES, bodies, "bodies")
    messages = [_decode(body) for body in bodies]
    nodes = {_id(message, "nodeAccountID") for message in messages}
    if not messages or len(nodes) < len(messages):
        raise not_allowed("it needs one body for each node, and no node twice")
    body = messages[0]
    if any(other | {"nodeAccountID": body["nodeAccountID"]} != body for other in messages):
        raise not_allowed("its bodies differ in more than the node")
    if len(kinds := [kind for kind in _KINDS if kind in body]) != 1:
        raise not_allowed("a body must be one contract call, transfer, association or token allowance")
    memo = body.get("memo", b"")
    require_at_most(MAX_MEMO_BYTES, memo, "bytes of memo")
    if memo.decode(errors="ignore").encode() != memo:
        raise not_allowed("its memo is not UTF-8")
    start = body.get("transactionID", {}).get("validStart", {})
    if "seconds" not in start or start.get("nanos", 0) >= NANOS:
        raise not_allowed("its transaction id has no sound valid start")
    duration = body.get("transactionValidDuration", {}).get("seconds", 0)
    if duration not in VALID_SECONDS:
        raise not_allowed(f"it is valid for {duration} s, and Hedera takes 15 to 180")
    if "transactionFee" not in body:
        raise not_allowed("it has no fee cap")
    content = body[kinds[0]]
    if content.get("gas", 0) > MAX_GAS:
        raise not_allowed(f"it offers more than Hedera's limit of {MAX_GAS} gas")
    payer = _id(body["transactionID"], "payer")
    return SharedBody(
        id=TransactionId(payer, start["seconds"] * NANOS + start.get("nanos", 0)),
        valid_until=start["seconds"] + duration + ("nanos" in start),
        fee_caps=body["transactionFee"] * len(messages),
        gas=content.get("gas", 0),
        kind=kinds[0],
        content=content,
    )


def read_effects(envelope: SharedBody, account: EntityId, wallet: Address, chain: HederaChain) -> Effects:
    """`wallet` is the address by which calls name `account`.

    A signature speaks for every account that has its key, so each account named must be the wallet's.
    """
    if envelope.id.payer != account:
        raise not_allowed(f"its payer is {envelope.id.payer}, and the wallet's account is {account}")
    if envelope.kind == "contractCall":
        effects = _read_call(envelope.content, wallet, chain)
    elif envelope.kind == "cryptoTransfer":
        effects = _read_transfer(envelope.content, account)
    elif envelope.kind == "tokenAssociate":
        effects = _read_association(envelope.content, account)
    else:
        effects = _read_allowances(envelope.content, account, chain)
    expiry = envelope.valid_until if effects.expiry is None else min(effects.expiry, envelope.valid_until)
    return replace(effects, valid_from=envelope.id.seconds, expiry=expiry)


def _decode(body: bytes) -> Message:
    require_at_most(MAX_BODY_BYTES, body, "bytes in a body")
    try:
        return hedera_wire.decode(hedera_wire.BODY, body)
    except MalformedData as error:
        raise not_allowed(f"read as a call, a transfer, an association or an allowance, {error}") from None


def _read_call(call: Message, wallet: Address, chain: HederaChain) -> Effects:
    readers = {chain.contracts.router: read_v2_call, chain.contracts.v1_router: read_v1_call}
    if (contract := _id(call, "contractID")) not in readers:
        routers = " or ".join(filter(None, readers))
        raise not_allowed(f"it calls {contract}, and SaucerSwap's router is {routers}")
    try:
        return readers[contract](call.get("functionParameters", b""), call.get("amount", 0), wallet, chain)
    except MalformedData as error:
        raise not_allowed(f"read as a call to SaucerSwap's router, {error}") from None


def _read_transfer(transfer: Message, account: EntityId) -> Effects:
    """A sint64 is written as 2n for n, and as 2n - 1 for -n, so the debit sorts just before its credit."""
    coins, token = transfer.get("hbar", {}), transfer.get("token")
    moved = coins if token is None else token
    changes = sorted((each.get("zigzag", 0), _id(each, "account")) for each in moved.get("changes", ()))
    if len(changes) != 2 or (coins and token is not None):
        raise not_allowed("a transfer must move HBAR or one token, between two accounts")
    (debit, sender), (credit, recipient) = changes
    if sender != account or credit % 2 or debit != credit - 1:
        raise not_allowed(f"a transfer must take from {account} just what it gives to the other account")
    address = NATIVE if token is None else long_zero(_id(token, "id"))
    return payment(address, credit // 2, long_zero(recipient), long_zero(account))


def _read_association(association: Message, account: EntityId) -> Effects:
    if (other := _id(association, "account")) != account:
        raise not_allowed(f"it associates {other}, and the wallet's account is {account}")
    tokens = tuple(long_zero(_id({"token": token}, "token")) for token in association.get("tokens", ()))
    _require_distinct(tokens, "tokens")
    return Effects(Kind.ASSOCIATION, associations=tokens)


def _read_allowances(approval: Message, account: EntityId, chain: HederaChain) -> Effects:
    grants = tuple(_grant(entry, account, chain) for entry in approval.get("tokenAllowances", ()))
    _require_distinct([(grant.token, grant.spender) for grant in grants], "allowances")
    return Effects(
        Kind.APPROVAL if any(grant.amount for grant in grants) else Kind.RECOVERY, allowances=grants
    )


def _grant(entry: Message, account: EntityId, chain: HederaChain) -> AllowanceGrant:
    if "owner" in entry and (owner := _id(entry, "owner")) != account:
        raise not_allowed(f"the allowance's owner is {owner}, and the wallet's account is {account}")
    token, spender, amount = long_zero(_id(entry, "tokenId")), _id(entry, "spender"), entry.get("amount", 0)
    if amount and spender == chain.contracts.whbar:
        raise not_allowed("anyone can spend an allowance to the WHBAR contract")
    if amount and token == chain.wrapped_native.address:
        # Were the attached HBAR taken from the router in mid-swap, it would draw the input a second time.
        raise not_allowed("it gives an allowance of WHBAR, and swaps pay in HBAR itself")
    if amount == MAX_INT64:
        raise not_allowed("the allowance is unlimited, so name an amount")
    return AllowanceGrant(Layer.TOKEN, token, long_zero(spender), amount)


def _require_distinct(items: Sequence[object], name: str) -> None:
    require_at_most(MAX_TOKENS, items, name)
    if not items or len(set(items)) < len(items):
        raise not_allowed(f"it must name one or more {name}, and none twice")


def _id(message: Message, name: str) -> EntityId:
    if "number" not in message.get(name, {}):
        raise not_allowed(f"its {name} is missing")
    return entity_id(message[name]["number"])

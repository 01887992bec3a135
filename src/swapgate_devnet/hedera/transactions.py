# mypy: disable-error-code="import-untyped"
"""What Hedera checks of a transaction when a node receives it, and what it does with it at consensus.

A node checks size, node id, time window, duplicates, signature, fee cap and the payer's balance. An ECDSA
signature passes with either a high or a low S.
"""

import hashlib
import time
from collections import Counter
from dataclasses import dataclass
from typing import Any

from google.protobuf.message import DecodeError
from hiero_sdk_python.hapi.services import transaction_contents_pb2, transaction_pb2

from swapgate.core.addresses import Address
from swapgate.protocols.abi import Function, to_hex
from swapgate_devnet.accounts import MAKER
from swapgate_devnet.errors import DevnetError
from swapgate_devnet.hedera import keys
from swapgate_devnet.hedera.entities import (
    FEE_COLLECTOR,
    Account,
    HederaRefusal,
    SimulatedToken,
    long_zero,
    require,
)
from swapgate_devnet.hedera.history import SECOND, TransactionRecord
from swapgate_devnet.hedera.ledger import APPROVE, ASSOCIATE, HBAR, MAX_GAS, SERVICE, HederaState
from swapgate_devnet.hedera.traces import retold, status_in

_MAX_BYTES = 6144
_MAX_MEMO_BYTES = 100
_VALID_SECONDS = range(15, 181)
_MAX_APPROVALS = 20
_CENTS = {"tokenAssociate": 5, "cryptoApproveAllowance": 5, "cryptoTransfer": 0.01, "contractCall": 0.01}
_TOKEN_TRANSFER_CENTS = 0.1
_ADJUST = Function("adjust(address[],address[],int256[])")


@dataclass(frozen=True)
class ReceivedTransaction:
    """A signed transaction as a consensus node receives it."""

    signed_bytes: bytes
    signed: Any
    body: Any

    @property
    def kind(self) -> str:
        return str(self.body.WhichOneof("data"))

    def is_signed_by(self, account: Account) -> bool:
        field = {"ed25519": "ed25519", "ecdsa": "ECDSA_secp256k1", None: None}[account.key_type]
        return any(
            field
            and account.public_key.startswith(pair.pubKeyPrefix)
            and keys.verifies(account, self.signed.bodyBytes, getattr(pair, field))
            for pair in self.signed.sigMap.sigPair
        )


def parse(wire: bytes) -> ReceivedTransaction:
    require(len(wire) <= _MAX_BYTES, "TRANSACTION_OVERSIZE")
    try:
        signed_bytes = transaction_pb2.Transaction.FromString(wire).signedTransactionBytes
        signed = transaction_contents_pb2.SignedTransaction.FromString(signed_bytes)
        body = transaction_pb2.TransactionBody.FromString(signed.bodyBytes)
    except DecodeError:
        raise HederaRefusal("INVALID_TRANSACTION") from None
    require(signed.bodyBytes, "INVALID_TRANSACTION_BODY")
    size = body.ByteSize()
    body.DiscardUnknownFields()
    require(body.ByteSize() == size, "TRANSACTION_HAS_UNKNOWN_FIELDS")
    return ReceivedTransaction(signed_bytes, signed, body)


def id_text(transaction_id: Any) -> str:
    start = transaction_id.transactionValidStart
    return f"{account_name(transaction_id.accountID)}@{start.seconds}.{start.nanos:09d}"


def account_name(account: Any) -> str:
    if account.alias:
        return to_hex(account.alias)
    return f"{account.shardNum}.{account.realmNum}.{account.accountNum}"


def check_envelope(body: Any, node: str) -> None:
    require(body.HasField("transactionID"), "INVALID_TRANSACTION_ID")
    require(
        not (body.transactionID.scheduled or body.transactionID.nonce), "TRANSACTION_ID_FIELD_NOT_ALLOWED"
    )
    require(len(body.memo.encode()) <= _MAX_MEMO_BYTES, "MEMO_TOO_LONG")
    require("\0" not in body.memo, "INVALID_ZERO_BYTE_IN_STRING")
    require(account_name(body.nodeAccountID) == node, "INVALID_NODE_ACCOUNT")
    require(not body.HasField("batch_key"), "BATCH_KEY_SET_ON_NON_INNER_TRANSACTION")
    require(body.transactionValidDuration.seconds in _VALID_SECONDS, "INVALID_TRANSACTION_DURATION")
    _check_time(body)


def check_payer(ledger: HederaState, submission: ReceivedTransaction) -> None:
    body = submission.body
    payer = _payer(ledger, body)
    require(submission.is_signed_by(payer), "INVALID_SIGNATURE")
    needed = _fee(ledger, submission)
    require(body.transactionFee >= needed, "INSUFFICIENT_TX_FEE")
    if submission.kind == "contractCall":
        call = body.contractCall
        require(call.gas >= 0, "CONTRACT_NEGATIVE_GAS")
        require(call.amount >= 0, "CONTRACT_NEGATIVE_VALUE")
        require(call.gas <= MAX_GAS, "MAX_GAS_LIMIT_EXCEEDED")
        require(call.gas >= intrinsic_gas(call.functionParameters), "INSUFFICIENT_GAS")
        needed = call.amount + call.gas * ledger.gas_price
    require(ledger.tinybars(payer.address) >= needed, "INSUFFICIENT_PAYER_BALANCE")


def intrinsic_gas(data: bytes) -> int:
    return 21_000 + 16 * len(data) - 12 * data.count(0)


def reach_consensus(
    ledger: HederaState, submission: ReceivedTransaction, node: str, throttled: bool = False
) -> TransactionRecord:
    """A transaction that fails here still pays its fee."""
    body, payer = submission.body, _payer(ledger, submission.body)
    digest = hashlib.sha384(submission.signed_bytes).digest()
    record = TransactionRecord(id_text(body.transactionID), payer.id, node, submission.kind, body, digest)
    with ledger.block(record):
        record.fee = _fee(ledger, submission)
        try:
            _check_time(body)
            check_payer(ledger, submission)
            if throttled and submission.kind == "contractCall":
                record.gas_used = intrinsic_gas(body.contractCall.functionParameters)
                record.gas_price, record.fee = ledger.gas_price, record.gas_used * ledger.gas_price
            require(not throttled, "THROTTLED_AT_CONSENSUS")
            _HANDLERS[submission.kind](ledger, submission, record)
        except HederaRefusal as refusal:
            record.status = refusal.status
        record.fee = min(record.fee, ledger.tinybars(payer.address))
        ledger.add_tinybars(payer.address, -record.fee)
        record.transfers += [(payer.id, -record.fee), (FEE_COLLECTOR, record.fee)]
    return record


def _check_time(body: Any) -> None:
    start = body.transactionID.transactionValidStart
    age = time.time_ns() - start.seconds * SECOND - start.nanos
    require(age <= body.transactionValidDuration.seconds * SECOND, "TRANSACTION_EXPIRED")
    require(age >= 0, "INVALID_TRANSACTION_START")


def _payer(ledger: HederaState, body: Any) -> Account:
    if payer := ledger.accounts.get(account_name(body.transactionID.accountID)):
        return payer
    raise HederaRefusal("PAYER_ACCOUNT_NOT_FOUND")


def _fee(ledger: HederaState, submission: ReceivedTransaction) -> int:
    body, cents = submission.body, _CENTS[submission.kind]
    if body.cryptoTransfer.tokenTransfers:
        cents = _TOKEN_TRANSFER_CENTS
    count = len(body.tokenAssociate.tokens) + len(body.cryptoApproveAllowance.tokenAllowances)
    return round(cents * max(count, 1) * HBAR / ledger.cents_per_hbar)


def _account(ledger: HederaState, account: Any, status: str = "INVALID_ACCOUNT_ID") -> Account:
    if found := ledger.find_account(account_name(account)):
        return found
    raise HederaRefusal(status)


def _token(ledger: HederaState, token: Any) -> SimulatedToken:
    if found := ledger.token_with_id(f"{token.shardNum}.{token.realmNum}.{token.tokenNum}"):
        return found
    raise HederaRefusal("INVALID_TOKEN_ID")


def _ask_service(ledger: HederaState, function: Function, *arguments: Any) -> None:
    try:
        ledger.send(MAKER, function.call(SERVICE, *arguments))
    except DevnetError as error:
        raise HederaRefusal(status_in(error.data) or "FAIL_INVALID") from None


def _associate(ledger: HederaState, submission: ReceivedTransaction, _record: TransactionRecord) -> None:
    terms = submission.body.tokenAssociate
    account = _account(ledger, terms.account)
    require(submission.is_signed_by(account), "INVALID_SIGNATURE")
    tokens = [_token(ledger, token).address for token in terms.tokens]
    require(len(set(tokens)) == len(tokens), "TOKEN_ID_REPEATED_IN_TOKEN_LIST")
    _ask_service(ledger, ASSOCIATE, account.address, tokens)


def _approve(ledger: HederaState, submission: ReceivedTransaction, record: TransactionRecord) -> None:
    terms = submission.body.cryptoApproveAllowance
    require(not (terms.cryptoAllowances or terms.nftAllowances), "NOT_SUPPORTED")
    require(terms.tokenAllowances, "EMPTY_ALLOWANCES")
    require(len(terms.tokenAllowances) <= _MAX_APPROVALS, "MAX_ALLOWANCES_EXCEEDED")
    payer, wanted = ledger.accounts[record.payer], []
    for each in terms.tokenAllowances:
        owner = (
            _account(ledger, each.owner, "INVALID_ALLOWANCE_OWNER_ID") if each.HasField("owner") else payer
        )
        require(submission.is_signed_by(owner), "INVALID_SIGNATURE")
        require(owner == payer, "NOT_SUPPORTED")
        spender = _account(ledger, each.spender, "INVALID_ALLOWANCE_SPENDER_ID")
        require(each.amount >= 0, "NEGATIVE_ALLOWANCE_AMOUNT")
        require(spender != owner, "SPENDER_ACCOUNT_SAME_AS_OWNER")
        wanted.append((_token(ledger, each.tokenId).address, spender.address, each.amount, each.amount))
    _ask_service(ledger, APPROVE, payer.address, wanted)


def _transfer(ledger: HederaState, submission: ReceivedTransaction, record: TransactionRecord) -> None:
    def legs(amounts: Any, unbalanced: str) -> list[tuple[Account, int]]:
        found = [(_account(ledger, leg.accountID), leg.amount) for leg in amounts]
        require(not any(leg.is_approval for leg in amounts), "NOT_SUPPORTED")
        require(len(dict(found)) == len(found), "ACCOUNT_REPEATED_IN_ACCOUNT_AMOUNTS")
        require(sum(amount for _, amount in found) == 0, unbalanced)
        for account, amount in found:
            if amount < 0 or account.receiver_sig_required:
                require(submission.is_signed_by(account), "INVALID_SIGNATURE")
        return found

    terms = submission.body.cryptoTransfer
    coins = legs(terms.transfers.accountAmounts, "INVALID_ACCOUNT_AMOUNTS")
    for account, amount in coins:
        fee = record.fee if account.id == record.payer else 0
        require(ledger.tinybars(account.address) - fee + amount >= 0, "INSUFFICIENT_ACCOUNT_BALANCE")
    moves: list[tuple[SimulatedToken, Account, int]] = []
    for each in terms.tokenTransfers:
        token = _token(ledger, each.token)
        require(not each.nftTransfers, "NOT_SUPPORTED")
        require(each.transfers, "EMPTY_TOKEN_TRANSFER_ACCOUNT_AMOUNTS")
        stated = each.expected_decimals.value if each.HasField("expected_decimals") else token.decimals
        require(stated == token.decimals, "UNEXPECTED_TOKEN_DECIMALS")
        for account, amount in legs(each.transfers, "TRANSFERS_NOT_ZERO_SUM_FOR_TOKEN"):
            moves.append((token, account, amount - max(amount, 0) * token.fee_bps // 10_000))
    if moves:
        columns = zip(*((t.address, account.address, amount) for t, account, amount in moves), strict=True)
        _ask_service(ledger, _ADJUST, *columns)
    for account, amount in coins:
        ledger.add_tinybars(account.address, amount)
    record.transfers = [(account.id, amount) for account, amount in coins]
    record.token_transfers = [(token.id, account.id, amount) for token, account, amount in moves]


def _call(ledger: HederaState, submission: ReceivedTransaction, record: TransactionRecord) -> None:
    terms, named = submission.body.contractCall, submission.body.contractCall.contractID
    name = (
        to_hex(named.evm_address)
        if named.evm_address
        else f"{named.shardNum}.{named.realmNum}.{named.contractNum}"
    )
    contract = ledger.find_account(name)
    record.contract = contract.id if contract else ledger.id_at(name) if named.evm_address else name
    require(
        (contract and not contract.key_type) or ledger.token_with_id(record.contract), "INVALID_CONTRACT_ID"
    )
    to: Address = contract.address if contract else long_zero(str(record.contract))
    receipt = ledger.execute(
        {"from": ledger.accounts[record.payer].address, "to": to, "gas": hex(terms.gas)}
        | {"data": to_hex(terms.functionParameters), "value": hex(terms.amount)}
    )
    trace = ledger.rpc("debug_traceTransaction", receipt["transactionHash"], {"tracer": "callTracer"})
    record.call = retold(trace, {token.address for token in ledger.tokens.values()})
    record.status, record.logs = record.call.status, receipt["logs"]
    record.gas_used, record.gas_price = int(receipt["gasUsed"], 16), ledger.gas_price
    record.fee = record.gas_used * record.gas_price
    if record.status == "SUCCESS":
        moved: Counter[Address] = Counter()
        for _, frame in record.call.walk():
            if frame.operation == "CALL" and not frame.error:
                moved[frame.sender] -= frame.value
                moved[frame.to] += frame.value
        record.transfers = [
            (str(ledger.id_at(address)), amount) for address, amount in moved.items() if amount
        ]


_HANDLERS = {
    "tokenAssociate": _associate,
    "cryptoApproveAllowance": _approve,
    "cryptoTransfer": _transfer,
    "contractCall": _call,
}

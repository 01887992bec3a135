"""What a Hedera mirror node knows, in the project's own types. Times are Unix nanoseconds."""

from base64 import b64decode
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from swapgate.core.addresses import NATIVE, Address, is_address
from swapgate.core.hedera import NANOS, NOT_THE_OUTCOME, EntityId, long_zero, read_entity_id
from swapgate.core.hedera_chains import hts_token
from swapgate.core.text import printable
from swapgate.core.tokens import Token
from swapgate.protocols.abi import Log, from_hex, to_hex

Row = Mapping[str, Any]

_NOT_THE_OUTCOME = {status.name for status in NOT_THE_OUTCOME}


@dataclass(frozen=True, slots=True)
class Account:
    """A Hedera account, as the mirror node reports it.

    `address` is what a contract must call it: its alias, or failing that its long-zero address.

    `key_type` is ED25519, ECDSA_SECP256K1, ProtobufEncoded (several keys, or a contract), or empty for an
    account that has never signed. `automatic_associations` is -1 for any number.
    """

    id: EntityId
    address: Address
    balance: int
    key_type: str
    public_key: bytes
    automatic_associations: int
    receiver_must_sign: bool
    deleted: bool


@dataclass(frozen=True, slots=True)
class Holding:
    """An account's association with a token."""

    token_id: EntityId
    balance: int
    automatic: bool
    frozen: bool
    kyc_missing: bool


@dataclass(frozen=True, slots=True)
class HtsAllowance:
    """What a spender may take of an account's HTS token. `amount` is what is left of `granted`."""

    token_id: EntityId
    spender: EntityId
    amount: int
    granted: int


@dataclass(frozen=True, slots=True)
class TokenInfo:
    """An HTS token, with the rules that can stop a transfer of it.

    `token` is marked unlisted. `max_supply` is None where the supply has no cap.

    `needs_kyc` and `frozen_by_default` say how an account starts out once it has associated the token.
    """

    token: Token
    fungible: bool
    has_custom_fees: bool
    paused: bool
    deleted: bool
    max_supply: int | None
    needs_kyc: bool
    frozen_by_default: bool


@dataclass(frozen=True, slots=True)
class Contract:
    """A Hedera contract's id and its EVM address."""

    id: EntityId
    address: Address


@dataclass(frozen=True, slots=True)
class ContractResult:
    """The result of a contract call that reached consensus.

    `result` is a status name. `revert_data` is empty where multicall erased the reason.
    """

    result: str
    tx_hash: str
    block_number: int
    consensus_ns: int
    gas_used: int
    call_result: bytes
    revert_data: bytes
    logs: tuple[Log, ...]

    @property
    def succeeded(self) -> bool:
        return self.result == "SUCCESS"


@dataclass(frozen=True, slots=True)
class TimedLog:
    """A contract's event, with the consensus time of its transaction."""

    log: Log
    consensus_ns: int

    @property
    def place(self) -> tuple[int, int]:
        """Orders all of a network's logs."""
        return self.consensus_ns, self.log.index


@dataclass(frozen=True, slots=True)
class ContractAction:
    """One call within a contract call. `data` is its output or its reason for failing."""

    depth: int
    to: Address
    failed: bool
    data: bytes


@dataclass(frozen=True, slots=True)
class Transaction:
    """A transaction that reached consensus. `fee` is in tinybars, and `tx_hash` its 48-byte hash.

    `changes` sums it and its children by (account, token's address). HBAR's includes the fee.
    `fees_of_copies` is what the payer was charged for the copies that other nodes submitted.
    `child_failures` has the status of each child that did not succeed.
    """

    result: str
    tx_hash: str
    consensus_ns: int
    fee: int
    changes: Mapping[tuple[EntityId, Address], int]
    fees_of_copies: int = 0
    child_failures: tuple[str, ...] = ()

    @property
    def succeeded(self) -> bool:
        return self.result == "SUCCESS"


@dataclass(frozen=True, slots=True)
class Head:
    """The last block that the mirror node has ingested, and the time up to which it knows everything."""

    number: int
    consensus_ns: int

    @property
    def timestamp(self) -> int:
        return self.consensus_ns // NANOS


@dataclass(frozen=True, slots=True)
class TransactionLookup:
    """A mirror node's answer about a transaction id, with how far it had got when it answered.

    With no `transaction`, the mirror node knows of none with that id up to `head`.
    """

    transaction: Transaction | None
    head: Head


@dataclass(frozen=True, slots=True)
class HbarRate:
    """HBAR's price as the network sets it for fees. `expires` is in Unix seconds."""

    usd_per_hbar: Fraction
    expires: int


@dataclass(frozen=True, slots=True)
class ExchangeRate:
    """The network's current HBAR rate, and the one that follows it."""

    current: HbarRate
    next: HbarRate

    def at(self, now: float) -> HbarRate:
        """The rate that applies. Whether even that has expired is the caller's to judge."""
        return self.current if now < self.current.expires else self.next


def account(row: Row) -> Account:
    number, key = read_entity_id(row["account"]), row.get("key") or {}
    return Account(
        id=number,
        address=_address(row["evm_address"]) if row.get("evm_address") else long_zero(number),
        balance=int((row.get("balance") or {}).get("balance") or 0),
        key_type=printable(key.get("_type") or "", 20),
        public_key=from_hex(key.get("key") or ""),
        automatic_associations=int(row.get("max_automatic_token_associations") or 0),
        receiver_must_sign=bool(row.get("receiver_sig_required")),
        deleted=bool(row.get("deleted")),
    )


def holding(row: Row) -> Holding:
    return Holding(
        token_id=read_entity_id(row["token_id"]),
        balance=int(row["balance"]),
        automatic=bool(row.get("automatic_association")),
        frozen=row.get("freeze_status") == "FROZEN",
        kyc_missing=row.get("kyc_status") == "REVOKED",
    )


def allowance(row: Row) -> HtsAllowance:
    token, spender = read_entity_id(row["token_id"]), read_entity_id(row["spender"])
    return HtsAllowance(token, spender, int(row["amount"]), int(row["amount_granted"]))


def token_info(row: Row) -> TokenInfo:
    number, fees = read_entity_id(row["token_id"]), row.get("custom_fees") or {}
    symbol, name = printable(row["symbol"], 20) or number, printable(row["name"], 60)
    return TokenInfo(
        token=hts_token(number, symbol, int(row["decimals"]), name, listed=False),
        fungible=row["type"] == "FUNGIBLE_COMMON",
        has_custom_fees=any(fees.get(kind) for kind in ("fixed_fees", "fractional_fees", "royalty_fees")),
        paused=row.get("pause_status") == "PAUSED",
        deleted=bool(row.get("deleted")),
        max_supply=int(row["max_supply"]) if row.get("supply_type") == "FINITE" else None,
        needs_kyc=bool(row.get("kyc_key")),
        frozen_by_default=bool(row.get("freeze_key") and row.get("freeze_default")),
    )


def contract(row: Row) -> Contract:
    return Contract(read_entity_id(row["contract_id"]), _address(row["evm_address"]))


def contract_result(row: Row) -> ContractResult:
    block, error = int(row.get("block_number") or 0), row.get("error_message") or ""
    return ContractResult(
        result=printable(row["result"], 60),
        tx_hash=to_hex(from_hex(row["hash"])),
        block_number=block,
        consensus_ns=_nanoseconds(row["timestamp"]),
        gas_used=int(row.get("gas_used") or 0),
        call_result=from_hex(row.get("call_result") or ""),
        revert_data=from_hex(error) if error.startswith("0x") else b"",
        logs=tuple(_log(entry, block) for entry in row.get("logs") or ()),
    )


def timed_log(row: Row) -> TimedLog:
    return TimedLog(_log(row, int(row["block_number"])), _nanoseconds(row["timestamp"]))


def storage_slot(row: Row) -> tuple[int, int]:
    """The slot and its value. `0x` means that none was written."""
    return int.from_bytes(from_hex(row["slot"])), int.from_bytes(from_hex(row["value"] or ""))


def timestamp(nanoseconds: int) -> str:
    return f"{nanoseconds // NANOS}.{nanoseconds % NANOS:09d}"


def action(row: Row) -> ContractAction:
    to = _address(row["to"]) if row.get("to") else NATIVE
    failed = row["result_data_type"] != "OUTPUT"
    return ContractAction(int(row["call_depth"]), to, failed, from_hex(row.get("result_data") or ""))


def transaction(rows: Sequence[Row]) -> Transaction | None:
    """One id's rows are the transaction, its children, and any copies that other nodes submitted."""
    outcomes = [row for row in rows if not row.get("nonce") and row["result"] not in _NOT_THE_OUTCOME]
    if not outcomes:
        return None
    main = next((row for row in outcomes if row["result"] == "SUCCESS"), outcomes[0])
    changes: Counter[tuple[EntityId, Address]] = Counter()
    for row in (main, *(row for row in rows if row.get("nonce"))):
        for move in (*(row.get("transfers") or ()), *(row.get("token_transfers") or ())):
            token = long_zero(read_entity_id(move["token_id"])) if "token_id" in move else NATIVE
            changes[read_entity_id(move["account"]), token] += int(move["amount"])
    return Transaction(
        result=printable(main["result"], 60),
        tx_hash=to_hex(b64decode(main["transaction_hash"])),
        consensus_ns=_nanoseconds(main["consensus_timestamp"]),
        fee=int(main["charged_tx_fee"]),
        changes=dict(changes),
        fees_of_copies=sum(int(r["charged_tx_fee"]) for r in rows if r is not main and not r.get("nonce")),
        child_failures=tuple(
            printable(r["result"], 60) for r in rows if r.get("nonce") and r["result"] != "SUCCESS"
        ),
    )


def head(reply: Row) -> Head:
    block = reply["blocks"][0]
    return Head(int(block["number"]), _nanoseconds(block["timestamp"]["to"]))


def exchange_rate(reply: Row) -> ExchangeRate:
    return ExchangeRate(_rate(reply["current_rate"]), _rate(reply["next_rate"]))


def _rate(row: Row) -> HbarRate:
    price = Fraction(int(row["cent_equivalent"]), 100 * int(row["hbar_equivalent"]))
    if price <= 0:
        raise ValueError("the rate is not positive")
    return HbarRate(price, int(row["expiration_time"]))


def _log(row: Row, block: int) -> Log:
    topics = tuple(from_hex(topic).rjust(32, b"\0") for topic in row["topics"])
    return Log(_address(row["address"]), topics, from_hex(row.get("data") or ""), block, index=row["index"])


def _address(text: str) -> Address:
    if not is_address(address := "0x" + text.lower().removeprefix("0x")):
        raise ValueError("not an address")
    return Address(address)


def _nanoseconds(timestamp: str) -> int:
    seconds, _, fraction = timestamp.partition(".")
    return int(seconds) * NANOS + int(fraction.ljust(9, "0"))

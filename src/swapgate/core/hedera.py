"""Hedera's names for things: entity ids, their EVM addresses, transaction ids and status codes."""

import re
from dataclasses import dataclass
from enum import IntEnum
from typing import Annotated, NewType, Self

from pydantic import BeforeValidator, ValidationInfo

from swapgate.core.addresses import Address
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.text import quoted

EntityId = NewType("EntityId", str)
"""An account, token or contract as `0.0.N`, with no checksum and no leading zero."""

MAX_INT64 = 2**63 - 1
"""The largest amount, balance or allowance that Hedera can hold."""

HBAR_DECIMALS = 8
NANOS = 10**9

_ID = re.compile(r"([0-9]{1,19})\.([0-9]{1,19})\.([0-9]{1,19})(?:-([a-zA-Z]{5}))?")
_TRANSACTION_ID = re.compile(r"([0-9.]{5,25})(?:@([0-9]{1,12})\.|-([0-9]{1,12})-)([0-9]{1,9})")


def is_entity_id(text: str) -> bool:
    """Whether the text has an id's shape, whatever its checksum."""
    return _ID.fullmatch(text.strip()) is not None


def entity_id(number: int) -> EntityId:
    return EntityId(f"0.0.{number}")


def entity_number(entity: EntityId) -> int:
    return int(entity.rpartition(".")[2])


def checksum(entity: EntityId, ledger_id: bytes) -> str:
    """HIP-15's five letters, which differ from one network to the next."""
    digits = [10 if character == "." else int(character) for character in entity]
    weighted = ledger = 0
    for digit in digits:
        weighted = (weighted * 31 + digit) % 26**3
    for byte in ledger_id + bytes(6):
        ledger = (ledger * 31 + byte) % 26**5
    head = (len(digits) % 5 * 11 + sum(digits[::2]) % 11) * 11 + sum(digits[1::2]) % 11
    code = (head * 26**3 + weighted + ledger) * 1_000_003 % 26**5
    return "".join(chr(ord("a") + code // 26**place % 26) for place in (4, 3, 2, 1, 0))


def read_entity_id(value: object, ledger_id: bytes | None = None) -> EntityId:
    """Raises ValueError. With no network named, a checksum may be that of any Hedera network."""
    if not isinstance(value, str):
        raise ValueError("a Hedera id must be in quotes")
    if not (match := _ID.fullmatch(value.strip())):
        # A key pasted where an id belongs must not come back in an error or a log.
        shown = quoted(value) if len(value.strip()) < 64 else "this"
        raise ValueError(f"{shown} is not a Hedera id: write 0.0. and its number")
    if int(match[1]) or int(match[2]) or not 0 < int(match[3]) <= MAX_INT64:
        raise ValueError(f"{match[0]} cannot exist: Hedera's ids are 0.0. and a number from 1 to 2^63 - 1")
    entity = entity_id(int(match[3]))
    ledgers = (b"\0", b"\1", b"\2", b"\3") if ledger_id is None else (ledger_id,)
    if match[4] and all(match[4].lower() != checksum(entity, ledger) for ledger in ledgers):
        raise ValueError(f"{match[0]} has a bad checksum, so it is mistyped or of another network")
    return entity


def parse_entity_id(text: str, field: str, ledger_id: bytes | None = None) -> EntityId:
    """Read the id in a request's `field`. `HederaChain.parse_id` supplies the network."""
    try:
        return read_entity_id(text, ledger_id)
    except ValueError as error:
        raise SwapgateError(Code.INVALID_ARGUMENT, f"{field}: {error}.") from None


def _id_field(value: object, info: ValidationInfo) -> EntityId:
    return read_entity_id(value, (info.context or {}).get("ledger_id"))


EntityIdField = Annotated[EntityId, BeforeValidator(_id_field)]
"""An id in a file that people write. A validation context's `ledger_id` ties checksums to one network."""


def long_zero(entity: EntityId) -> Address:
    """A token's or contract's EVM address. An account that has an alias must go by the alias instead."""
    return Address(f"0x{entity_number(entity):040x}")


def entity_at(address: Address) -> EntityId | None:
    """The id within a long-zero address. None for an alias, and for the zero address."""
    number = int(address, 16)
    return entity_id(number) if 0 < number <= MAX_INT64 else None


def require_int64(units: int, what: str) -> int:
    if not 0 <= units <= MAX_INT64:
        message = f"{what} does not fit Hedera, where amounts run from 0 to {MAX_INT64} base units."
        raise SwapgateError(Code.INVALID_AMOUNT, message)
    return units


@dataclass(frozen=True, slots=True)
class TransactionId:
    """A Hedera transaction's id: its payer, and the Unix time in nanoseconds from which it is valid."""

    payer: EntityId
    valid_start_ns: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """Either spelling. The last part counts nanoseconds, which some SDKs print without leading zeros."""
        if not (match := _TRANSACTION_ID.fullmatch(text.strip())):
            raise ValueError("a Hedera transaction id looks like 0.0.1234@1790023599.459077954")
        return cls(read_entity_id(match[1]), int(match[2] or match[3]) * NANOS + int(match[4]))

    @property
    def seconds(self) -> int:
        return self.valid_start_ns // NANOS

    @property
    def nanos(self) -> int:
        return self.valid_start_ns % NANOS

    @property
    def in_url(self) -> str:
        """As the mirror node and HashScan spell it."""
        return f"{self.payer}-{self.seconds}-{self.nanos:09d}"

    def __str__(self) -> str:
        return f"{self.payer}@{self.seconds}.{self.nanos:09d}"


class Status(IntEnum):
    """The response codes that a swap, an association, an allowance or a transfer can meet."""

    OK = 0
    INVALID_TRANSACTION = 1
    PAYER_ACCOUNT_NOT_FOUND = 2
    INVALID_NODE_ACCOUNT = 3
    TRANSACTION_EXPIRED = 4
    INVALID_TRANSACTION_START = 5
    INVALID_TRANSACTION_DURATION = 6
    INVALID_SIGNATURE = 7
    MEMO_TOO_LONG = 8
    INSUFFICIENT_TX_FEE = 9
    INSUFFICIENT_PAYER_BALANCE = 10
    DUPLICATE_TRANSACTION = 11
    BUSY = 12
    NOT_SUPPORTED = 13
    INVALID_ACCOUNT_ID = 15
    INVALID_CONTRACT_ID = 16
    INVALID_TRANSACTION_ID = 17
    RECEIPT_NOT_FOUND = 18
    UNKNOWN = 21
    SUCCESS = 22
    FAIL_INVALID = 23
    INSUFFICIENT_ACCOUNT_BALANCE = 28
    INVALID_SOLIDITY_ADDRESS = 29
    INSUFFICIENT_GAS = 30
    CONTRACT_REVERT_EXECUTED = 33
    CONTRACT_EXECUTION_EXCEPTION = 34
    INVALID_PAYER_SIGNATURE = 43
    INVALID_ACCOUNT_AMOUNTS = 48
    INVALID_TRANSACTION_BODY = 50
    TRANSACTION_OVERSIZE = 64
    CONTRACT_DELETED = 66
    PLATFORM_NOT_ACTIVE = 67
    PLATFORM_TRANSACTION_NOT_CREATED = 69
    ACCOUNT_DELETED = 72
    ACCOUNT_FROZEN_FOR_TOKEN = 165
    INVALID_TOKEN_ID = 167
    ACCOUNT_KYC_NOT_GRANTED_FOR_TOKEN = 176
    INSUFFICIENT_TOKEN_BALANCE = 178
    TOKEN_WAS_DELETED = 179
    TOKEN_NOT_ASSOCIATED_TO_ACCOUNT = 184
    TOKEN_ALREADY_ASSOCIATED_TO_ACCOUNT = 194
    NO_REMAINING_AUTOMATIC_ASSOCIATIONS = 262
    TOKEN_IS_PAUSED = 265
    INVALID_ALIAS_KEY = 282
    AMOUNT_EXCEEDS_TOKEN_MAX_SUPPLY = 289
    SPENDER_DOES_NOT_HAVE_ALLOWANCE = 292
    AMOUNT_EXCEEDS_ALLOWANCE = 293
    MAX_ALLOWANCES_EXCEEDED = 294
    MAX_CHILD_RECORDS_EXCEEDED = 328
    THROTTLED_AT_CONSENSUS = 366


NOT_THE_OUTCOME = (Status.DUPLICATE_TRANSACTION, Status.INVALID_NODE_ACCOUNT, Status.INVALID_PAYER_SIGNATURE)
"""Consensus records these of one copy of a transaction, while another copy may still succeed."""
NODE_IS_BUSY = (
    Status.BUSY,
    Status.INVALID_NODE_ACCOUNT,
    Status.PLATFORM_NOT_ACTIVE,
    Status.PLATFORM_TRANSACTION_NOT_CREATED,
)
"""This node did not take the transaction. Another may, or this one later."""
NOT_FINAL = (Status.OK, Status.UNKNOWN, Status.BUSY, Status.RECEIPT_NOT_FOUND, *NOT_THE_OUTCOME)
"""A receipt's statuses that do not yet tell how the transaction ended."""


def status_name(code: int) -> str:
    try:
        return Status(code).name
    except ValueError:
        return f"STATUS_{code}"

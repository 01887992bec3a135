"""Across's SpokePool: deposits on the origin chain, fills on the destination, and refunds."""

from dataclasses import astuple, dataclass, replace
from enum import IntEnum
from typing import Any

from eth_hash.auto import keccak

from swapgate.core.addresses import Address
from swapgate.protocols import canonical
from swapgate.protocols.abi import (
    Call,
    Event,
    Function,
    Log,
    MalformedData,
    Read,
    encode,
    from_hex,
    to_hex,
)

NO_RELAYER = Address("0x" + "00" * 20)

QUOTE_SECONDS = 3600
"""How old `quote_timestamp` may be. It may not be ahead of the block."""
FILL_SECONDS = 21_600
"""How far ahead of the block `fill_deadline` may be."""
MAX_EXCLUSIVITY_OFFSET = 31_536_000

_TERMS = "{0},{0},{0},{0},uint256,uint256,uint256,{0},uint32,uint32,uint32,bytes"
_RELAY = "(bytes32,bytes32,bytes32,bytes32,bytes32,uint256,uint256,uint256,uint256,uint32,uint32,bytes)"
_TAG_MARK = bytes.fromhex("1dc0de")


DEPOSIT_V3 = Function(f"depositV3({_TERMS.format('address')})")
DEPOSIT = Function(f"deposit({_TERMS.format('bytes32')})")
DEPOSIT_SELECTORS = (DEPOSIT_V3.selector, DEPOSIT.selector)
FILL_RELAY = Function(f"fillRelay({_RELAY},uint256,bytes32)")
_FILL_STATUSES = Function("fillStatuses(bytes32)", "uint256")

FUNDS_DEPOSITED = Event(
    "FundsDeposited(bytes32,bytes32,uint256,uint256,uint256,uint256,uint32,uint32,uint32,"
    "bytes32,bytes32,bytes32,bytes)",
    indexed=(4, 5, 9),
)
"""Indexed: the destination's chain id, the deposit's id and the depositor."""
FILLED_RELAY = Event(
    "FilledRelay(bytes32,bytes32,uint256,uint256,uint256,uint256,uint256,uint32,uint32,"
    "bytes32,bytes32,bytes32,bytes32,bytes32,(bytes32,bytes32,uint256,uint8))",
    indexed=(5, 6, 10),
)
"""Indexed: the origin's chain id, the deposit's id and the relayer."""
REFUNDED = Event(
    "ExecutedRelayerRefundRoot(uint256,uint256,uint256[],uint32,uint32,address,address[],bool,address)",
    indexed=(1, 3, 4),
)
"""Indexed: the chain id, the bundle and the leaf. Who is paid is not."""


class FillStatus(IntEnum):
    """How far the destination's SpokePool has got with a deposit."""

    UNFILLED = 0
    SLOW_FILL_REQUESTED = 1
    FILLED = 2


@dataclass(frozen=True, slots=True)
class Deposit:
    """A deposit's terms, in the call's order. A refund goes to `depositor`, whoever paid.

    `exclusivity` is 0 for none, seconds from the deposit up to MAX_EXCLUSIVITY_OFFSET, and above that a time.
    """

    depositor: Address
    recipient: Address
    input_token: Address
    output_token: Address
    input_amount: int
    output_amount: int
    destination_chain_id: int
    exclusive_relayer: Address
    quote_timestamp: int
    fill_deadline: int
    exclusivity: int = 0
    message: bytes = b""


@dataclass(frozen=True, slots=True)
class Relay:
    """A deposit that was made. Its `exclusivity` is 0 or a time."""

    origin_chain_id: int
    deposit_id: int
    deposit: Deposit

    def stems_from(self, asked: Deposit) -> bool:
        """Whether every term is the one asked for. The SpokePool turns an offset into a time."""
        if 0 < asked.exclusivity <= MAX_EXCLUSIVITY_OFFSET < self.deposit.exclusivity:
            asked = replace(asked, exclusivity=self.deposit.exclusivity)
        return asked == self.deposit


@dataclass(frozen=True, slots=True)
class Fill:
    """The payment of a deposit on its destination chain, as it was really made.

    A slow fill, or an update that the depositor signed, changes the terms.
    """

    relayer: Address
    recipient: Address
    amount: int
    slow: bool


@dataclass(frozen=True, slots=True)
class Refund:
    """A payment from a settlement bundle. It names no deposit, and sums all that the bundle owes the account.

    It is in the token itself, so deposited ETH comes back as WETH. With `deferred`, some transfer of the leaf
    failed and waits for `claimRelayerRefund`: only the token's Transfer logs tell whether it was this one.
    """

    token: Address
    amount: int
    deferred: bool


def as_word(address: Address) -> bytes:
    return from_hex(address).rjust(32, b"\0")


def as_address(word: bytes) -> Address:
    if any(word[:12]):
        raise MalformedData("a 32-byte account is not an EVM address")
    return Address(to_hex(word[12:]))


def integrator_tag(integrator_id: str | None) -> bytes:
    """What follows a deposit's calldata, for an id such as `0x00ab`."""
    return _TAG_MARK + from_hex(integrator_id) if integrator_id else b""


def deposit_call(
    spoke_pool: Address,
    deposit: Deposit,
    *,
    native: bool = False,
    integrator_id: str | None = None,
    function: Function = DEPOSIT_V3,
) -> Call:
    """With `native` the coin itself pays, and `input_token` must be its wrapped form."""
    data = function.selector + encode(DEPOSIT_V3.inputs, astuple(deposit))
    return Call(spoke_pool, data + integrator_tag(integrator_id), deposit.input_amount if native else 0)


def decode_deposit(calldata: bytes) -> Deposit:
    """Raises MalformedData unless it is the one encoding of its terms, with at most a tag after it.

    A tag is shorter than a word. Its size is not fixed: Uniswap's is reported to be longer than Across's.
    """
    if calldata[:4] not in DEPOSIT_SELECTORS:
        raise MalformedData("the call is not a deposit")
    if (size := (len(calldata) - 4) % 32) and calldata[-size:].startswith(_TAG_MARK):
        calldata = calldata[:-size]
    # Where its accounts are EVM addresses, `deposit` has the same bytes.
    return Deposit(*canonical.decode(DEPOSIT_V3.inputs, calldata[4:]))


def read_relay(log: Log, spoke_pool: Address, origin_chain_id: int) -> Relay | None:
    """None for any other log, and for a deposit to a chain whose accounts are not addresses."""
    if log.address != spoke_pool or not FUNDS_DEPOSITED.matches(log):
        return None
    sold, bought, paid, owed, destination, deposit_id, quoted, deadline, until, *rest = (
        FUNDS_DEPOSITED.values(log)
    )
    *accounts, message = rest
    try:
        sold, bought, depositor, recipient, relayer = map(as_address, (sold, bought, *accounts))
    except MalformedData:
        return None
    deposit = Deposit(
        depositor, recipient, sold, bought, paid, owed, destination, relayer, quoted, deadline, until, message
    )
    return Relay(origin_chain_id, deposit_id, deposit)


def relay_data(relay: Relay) -> tuple[Any, ...]:
    """The contract's V3RelayData."""
    d = relay.deposit
    accounts = _words((d.depositor, d.recipient, d.exclusive_relayer, d.input_token, d.output_token))
    numbers = (d.input_amount, d.output_amount, relay.origin_chain_id, relay.deposit_id)
    return (*accounts, *numbers, d.fill_deadline, d.exclusivity, d.message)


def encode_relay(relay: Relay) -> bytes:
    """What ERC-7683 calls `originData`."""
    return encode([_RELAY], [relay_data(relay)])


def relay_hash(relay: Relay) -> bytes:
    return keccak(encode([_RELAY, "uint256"], [relay_data(relay), relay.deposit.destination_chain_id]))


def fill_status(spoke_pool: Address, relay: Relay) -> Read[FillStatus]:
    """To ask on the destination chain."""

    def parse(answer: bytes) -> FillStatus:
        if (status := _FILL_STATUSES.result(answer)) > FillStatus.FILLED:
            raise MalformedData("the answer is not a fill status")
        return FillStatus(status)

    return Read(spoke_pool, _FILL_STATUSES.encode(relay_hash(relay)), parse)


def fill_topics(relay: Relay) -> tuple[bytes, ...]:
    """The filter for its fill. Anybody can make a fill with the same ids, so pass each log to `read_fill`."""
    return (FILLED_RELAY.topic, relay.origin_chain_id.to_bytes(32), relay.deposit_id.to_bytes(32))


def read_fill(log: Log, spoke_pool: Address, relay: Relay) -> Fill | None:
    """None unless the log is a fill of this relay, in every field."""
    if log.address != spoke_pool or not FILLED_RELAY.matches(log):
        return None
    values, d = FILLED_RELAY.values(log), relay.deposit
    expected = (
        *(d.input_token, d.output_token, d.input_amount, d.output_amount),
        *(relay.origin_chain_id, relay.deposit_id, d.fill_deadline, d.exclusivity, d.exclusive_relayer),
        *(d.depositor, d.recipient, keccak(d.message) if d.message else bytes(32)),
    )
    if (*values[:4], *values[5:10], *values[11:14]) != _words(expected):
        return None
    recipient, _, amount, fill_type = values[14]
    # The relayer's word is where it wants repayment, which may be no EVM address.
    return Fill(Address(to_hex(values[10][12:])), as_address(recipient), amount, slow=fill_type == 2)


def read_refund(log: Log, spoke_pool: Address, depositor: Address) -> Refund | None:
    """None unless the log, of the origin chain, is of a bundle that pays the depositor."""
    if log.address != spoke_pool or not REFUNDED.matches(log):
        return None
    _, _, amounts, _, _, token, accounts, deferred, _ = REFUNDED.values(log)
    paid = sum(amount for account, amount in zip(accounts, amounts, strict=False) if account == depositor)
    return Refund(token, paid, deferred) if paid else None


def _words(values: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(as_word(Address(value)) if isinstance(value, str) else value for value in values)

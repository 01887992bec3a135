"""Across's SpokePool, as its fillers and the Trading API call and read it."""

from dataclasses import astuple, dataclass
from typing import Any

from eth_hash.auto import keccak

from swapgate.core.addresses import Address
from swapgate.protocols.abi import Call, Function, Read, decode, encode, from_hex, split_types, to_hex
from swapgate_devnet.contracts import SPOKE_POOL

NO_RELAYER = Address("0x" + "00" * 20)

# inputToken, outputToken, inputAmount, outputAmount, destinationChainId*, depositId*, quoteTimestamp,
# fillDeadline, exclusivityDeadline, depositor*, recipient, exclusiveRelayer, message. * is indexed.
FUNDS_DEPOSITED = to_hex(
    keccak(
        b"FundsDeposited(bytes32,bytes32,uint256,uint256,uint256,uint256,uint32,uint32,uint32,bytes32,"
        b"bytes32,bytes32,bytes)"
    )
)
_UNINDEXED = split_types("bytes32,bytes32,uint256,uint256,uint32,uint32,uint32,bytes32,bytes32,bytes")
_RELAY_DATA = "(bytes32,bytes32,bytes32,bytes32,bytes32,uint256,uint256,uint256,uint256,uint32,uint32,bytes)"
_DEPOSIT_V3 = Function(
    "depositV3(address,address,address,address,uint256,uint256,uint256,address,uint32,uint32,uint32,bytes)"
)
_FILL_RELAY = Function(f"fillRelay({_RELAY_DATA},uint256,bytes32)")
_FILL_ORDER = Function("fill(bytes32,bytes,bytes)")
_FILL_STATUSES = Function("fillStatuses(bytes32)", "uint256")
_FILLED = 2


@dataclass(frozen=True, slots=True)
class Deposit:
    """The arguments of `depositV3`."""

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
    exclusivity: int
    message: bytes = b""

    def calldata(self) -> bytes:
        return _DEPOSIT_V3.encode(*astuple(self))


@dataclass(frozen=True, slots=True)
class Relay:
    """A deposit as the origin's SpokePool logged it."""

    origin_chain_id: int
    deposit_id: int
    deposit: Deposit

    def filled(self) -> Read[bool]:
        """To ask on the destination chain."""
        key = keccak(encode([_RELAY_DATA, "uint256"], [self._data(), self.deposit.destination_chain_id]))
        return Read(SPOKE_POOL, _FILL_STATUSES.encode(key), lambda got: int.from_bytes(got) == _FILLED)

    def fill(self, relayer: Address) -> Call:
        """The relayer asks for repayment on the origin chain."""
        if self.deposit_id < 2**32:
            return _FILL_RELAY.call(SPOKE_POOL, self._data(), self.origin_chain_id, word(relayer))
        # A settler's deposit has no number from the pool's counter, and is filled as an ERC-7683 order.
        origin_data = encode([_RELAY_DATA], [self._data()])
        order_id = keccak(encode(["bytes", "uint256"], [origin_data, self.deposit.destination_chain_id]))
        return _FILL_ORDER.call(SPOKE_POOL, order_id, origin_data, self.origin_chain_id.to_bytes(32))

    def _data(self) -> tuple[Any, ...]:
        d = self.deposit
        return (
            *map(word, (d.depositor, d.recipient, d.exclusive_relayer, d.input_token, d.output_token)),
            *(d.input_amount, d.output_amount, self.origin_chain_id, self.deposit_id),
            *(d.fill_deadline, d.exclusivity, d.message),
        )


def word(address: Address) -> bytes:
    return bytes(12) + from_hex(address)


def relays_in(entries: list[dict[str, Any]], chain_id: int) -> list[Relay]:
    """The deposits between EVM accounts, among logs as the node gives them."""
    relays = []
    for entry in entries:
        if (entry["address"].lower(), entry["topics"][:1]) != (SPOKE_POOL, [FUNDS_DEPOSITED]):
            continue
        destination, deposit_id, payer = map(from_hex, entry["topics"][1:])
        sold, bought, paid, owed, quoted, deadline, until, payee, exclusive, message = decode(
            _UNINDEXED, from_hex(entry["data"])
        )
        words = (payer, payee, sold, bought, exclusive)
        if not any(any(each[:12]) for each in words):
            depositor, recipient, sold, bought, relayer = (Address(to_hex(each[12:])) for each in words)
            deposit = Deposit(
                *(depositor, recipient, sold, bought, paid, owed, int.from_bytes(destination), relayer),
                *(quoted, deadline, until, message),
            )
            relays.append(Relay(chain_id, int.from_bytes(deposit_id), deposit))
    return relays

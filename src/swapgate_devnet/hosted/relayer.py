"""Stands in for Across's fillers, and for the settlement that refunds what none of them filled.

A refund goes through the real SpokePool and leaves its real logs. There is no HubPool, so the pool's owner
relays a bundle with that one refund in it.
"""

import threading
from collections.abc import Sequence
from contextlib import suppress

from eth_hash.auto import keccak

from swapgate.core.addresses import NATIVE, Address
from swapgate.protocols import erc20
from swapgate.protocols.abi import MAX_UINT256, Function, encode
from swapgate_devnet.accounts import MAKER
from swapgate_devnet.contracts import SPOKE_POOL, WETH
from swapgate_devnet.devnet import Devnet
from swapgate_devnet.errors import DevnetError
from swapgate_devnet.hosted import transactions
from swapgate_devnet.hosted.book import next_block
from swapgate_devnet.hosted.spoke_pool import FUNDS_DEPOSITED, Relay, relays_in
from swapgate_devnet.node import Receipt

RELAYER = Address("0x9965507d1a55bcc2695c58ba16fb37d819b0a4dc")
"""anvil's account 5."""

_POLL_SECONDS = 0.1
_LEAF = "(uint256,uint256,uint256[],uint32,address,address[])"
_RELAY_BUNDLE = Function("relayRootBundle(bytes32,bytes32)")
_EXECUTE_LEAF = Function(f"executeRelayerRefundLeaf(uint32,{_LEAF},bytes32[])")
_MINT = Function("mint(address,uint256)")


class Relayer:
    """A stand-in for Across's fillers and its refunds.

    It fills at once each deposit that asks for no more than it gave, of the same token.

    It refunds any other `refund_seconds` after its deadline, by the destination's clock.
    """

    address = RELAYER

    def __init__(self, chains: Sequence[Devnet]) -> None:
        self.refund_seconds = 10
        self._chains = {chain.chain_id: chain for chain in chains}
        self._first_blocks = {chain.chain_id: chain.block_number() for chain in chains}
        self._refunded: set[Relay] = set()
        self._working = True
        self._lock = threading.RLock()

    def stop(self) -> None:
        """Once this returns, nothing is filled or refunded until `start`, `fill` or `refund`."""
        with self._lock:
            self._working = False

    def start(self) -> None:
        self._working = True

    def deposits(self) -> list[Relay]:
        """All that were made, chain by chain and oldest first."""
        return [relay for origin in self._chains.values() for relay in self._deposits(origin)]

    def is_filled(self, relay: Relay) -> bool:
        destination = self._chains.get(relay.deposit.destination_chain_id)
        return destination is not None and destination.read(relay.filled())

    def is_expired(self, relay: Relay) -> bool:
        return next_block(self._clock(relay)).time > relay.deposit.fill_deadline and not self.is_filled(relay)

    def fill(self, relay: Relay) -> Receipt:
        """Fill it now, stopped or not. Raises DevnetError where the SpokePool refuses."""
        deposit, call = relay.deposit, relay.fill(RELAYER)
        destination = self._chains[deposit.destination_chain_id]
        with self._lock:
            _stock_up(destination, deposit.output_token, deposit.output_amount)
            if transactions.estimate(destination, RELAYER, call) is None:
                raise DevnetError(f"The SpokePool refuses to fill deposit {relay.deposit_id}.")
            return destination.send(RELAYER, call)

    def refund(self, relay: Relay) -> Receipt:
        """Refund it now, by a bundle of one leaf that the pool's owner relays in place of the HubPool."""
        deposit, origin = relay.deposit, self._chains[relay.origin_chain_id]
        leaf = (0, origin.chain_id, [deposit.input_amount], 0, deposit.input_token, [deposit.depositor])
        with self._lock:
            if relay in self._refunded or not self.is_expired(relay):
                raise DevnetError(f"Deposit {relay.deposit_id} is filled, refunded or still open.")
            root = keccak(encode([_LEAF], [leaf]))
            (relayed,) = origin.send(MAKER, _RELAY_BUNDLE.call(SPOKE_POOL, root, bytes(32)))["logs"]
            bundle = int(relayed["topics"][1], 16)
            receipt = origin.send(RELAYER, _EXECUTE_LEAF.call(SPOKE_POOL, bundle, leaf, []))
            self._refunded.add(relay)
            return receipt

    def run(self, ended: threading.Event) -> None:
        heads: dict[int, str] = {}
        waiting: dict[int, list[Relay]] = {}
        while not ended.wait(_POLL_SECONDS):
            for chain_id, origin in self._chains.items():
                with suppress(DevnetError):  # a test may stop or rewind the chain
                    head = origin.rpc("eth_getBlockByNumber", "latest", False)["hash"]
                    if heads.get(chain_id) != head:
                        waiting[chain_id], heads[chain_id] = self._deposits(origin), head
                    waiting[chain_id] = [relay for relay in waiting[chain_id] if self._attend(relay)]

    def _attend(self, relay: Relay) -> bool:
        """Whether it still needs attention."""
        deposit, clock = relay.deposit, self._clock(relay)
        if relay in self._refunded or self.is_filled(relay):
            return False
        late = next_block(clock).time - deposit.fill_deadline
        head = clock.rpc("eth_getBlockByNumber", "latest", False)
        if (
            late > 0
            and int(head["timestamp"], 16) <= deposit.fill_deadline
            and clock.rpc("anvil_getAutomine")
        ):
            clock.mine()  # only a later block shows that it has expired
        pays = deposit.output_token == deposit.input_token and deposit.output_amount <= deposit.input_amount
        with self._lock, suppress(DevnetError):
            if self._working and late > self.refund_seconds:
                self.refund(relay)
            elif self._working and late <= 0 and pays and deposit.destination_chain_id in self._chains:
                self.fill(relay)
        return True

    def _clock(self, relay: Relay) -> Devnet:
        return self._chains.get(relay.deposit.destination_chain_id, self._chains[relay.origin_chain_id])

    def _deposits(self, origin: Devnet) -> list[Relay]:
        query = {"address": SPOKE_POOL, "topics": [FUNDS_DEPOSITED]}
        entries = origin.rpc("eth_getLogs", query | {"fromBlock": hex(self._first_blocks[origin.chain_id])})
        return relays_in(entries, origin.chain_id)


def _stock_up(devnet: Devnet, token: Address, units: int) -> None:
    """From its own account, so that it never races a test for the maker's nonce."""
    if devnet.balance(token, RELAYER) < units:
        if token == WETH.address:
            devnet.rpc("anvil_setBalance", RELAYER, hex(devnet.balance(NATIVE, RELAYER) + 10 * units))
            devnet.send(RELAYER, erc20.DEPOSIT.call(token, value=10 * units))
        else:
            devnet.send(RELAYER, _MINT.call(token, RELAYER, 10 * units))
    if not devnet.read(erc20.ALLOWANCE.read(token, RELAYER, SPOKE_POOL)):
        devnet.send(RELAYER, erc20.APPROVE.call(token, SPOKE_POOL, MAX_UINT256))

"""Finds out whether the chain has transactions that this ledger signed and has forgotten.

Each signature's nonce is drawn with a salt of the ledger's, as RFC 6979 allows. So the signer can tell its
own transactions from those that the owner sent from another wallet, which are no cause for a pause.
"""

import asyncio
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from swapgate.core.addresses import Address
from swapgate.core.errors import SwapgateError
from swapgate.nodes.evm import EvmNode, quantity
from swapgate.protocols.abi import from_hex
from swapgate.protocols.transactions import Transaction
from swapgate_signer.clock import Clock
from swapgate_signer.keys import KeyType, Wallet
from swapgate_signer.ledger.ledger import Ledger
from swapgate_signer.ledger.records import Record
from swapgate_signer.ledger.writer import Writer
from swapgate_signer.payloads import transaction_slot
from swapgate_signer.prices.book import PriceBook
from swapgate_signer.raw_transactions import sign_transaction, transaction_hash
from swapgate_signer.settling.outcomes import nonce_user

_LOOKED_BACK = 5
_WAIT_SECONDS = 8
_RETRY_SECONDS = 1


class History:
    """Compares the ledger with each EVM chain, once for each start."""

    def __init__(self, wallets: Sequence[Wallet], ledger: Ledger, clock: Clock) -> None:
        self._wallets = [each for each in wallets if ledger.has_past and each.key.type is KeyType.ECDSA]
        self._ledger = ledger
        self._clock = clock
        self.salt = ledger.key.mac("signature")
        self._runs: dict[int, asyncio.Task[None]] = {}
        self._began_at: dict[int, float] = {}
        self._compared: set[int] = set()

    def begin(self, books: Mapping[int, PriceBook]) -> None:
        """Also tries again where a node did not answer."""
        now = self._clock.steady()
        for chain_id in books.keys() - self._compared:
            node, run = books[chain_id].node, self._runs.get(chain_id)
            if not (self._wallets and isinstance(node, EvmNode)):
                self._compared.add(chain_id)
            elif (not run or run.done()) and now - self._began_at.get(chain_id, -math.inf) > _RETRY_SECONDS:
                self._runs[chain_id], self._began_at[chain_id] = asyncio.create_task(self._compare(node)), now

    async def is_compared(self, books: Mapping[int, PriceBook], chain_id: int) -> bool:
        self.begin(books)
        if chain_id not in self._compared and chain_id in self._runs:
            await asyncio.wait([self._runs[chain_id]], timeout=_WAIT_SECONDS)
        return chain_id in self._compared

    def close(self) -> None:
        for run in self._runs.values():
            run.cancel()

    async def _compare(self, node: EvmNode) -> None:
        with suppress(SwapgateError):
            for wallet in self._wallets:
                await self._compare_wallet(node, wallet)
            self._compared.add(node.chain.chain_id)

    async def _compare_wallet(self, node: EvmNode, wallet: Wallet) -> None:
        """From the latest transaction back, to one that the ledger has or that an earlier start has seen."""
        owner, chain = wallet.address, node.chain
        record = await self._ledger.read(lambda ledger: ledger.recall("compared", owner, chain.chain_id))
        seen, count, is_behind = int(record.value) if record else 0, await node.nonce(owner), False
        for nonce in range(count - 1, max(seen, count - _LOOKED_BACK) - 1, -1):
            known = await self._hashes(owner, transaction_slot(chain.chain_id, nonce))
            if len(known) == 1 and await node.receipt(known[0]):
                break
            if (sent := await nonce_user(node, owner, nonce, await node.header())) is None:
                break
            if sent.get("hash") in known or (is_behind := self._is_own(wallet, chain.chain_id, sent)):
                break
        if count > seen:
            await self._ledger.write(partial(_record, owner, node, count, is_behind))

    async def _hashes(self, owner: Address, slot: str) -> list[str]:
        return [*map(transaction_hash, await self._ledger.read(lambda ledger: ledger.signed_in(owner, slot)))]

    def _is_own(self, wallet: Wallet, chain_id: int, sent: Mapping[str, Any]) -> bool:
        try:
            fees = (quantity(sent[name]) for name in ("gas", "maxFeePerGas", "maxPriorityFeePerGas"))
            nonce, value = quantity(sent["nonce"]), quantity(sent["value"])
            tx = Transaction(chain_id, nonce, sent["to"].lower(), value, from_hex(sent["input"]), *fees)
        except (KeyError, TypeError, ValueError, AttributeError):
            return False  # of a kind that the signer never signs
        return bool(transaction_hash(sign_transaction(tx, wallet.key, self.salt)) == sent["hash"])


def _record(owner: Address, node: EvmNode, count: int, is_behind: bool, ledger: Writer) -> None:
    ledger.remember("compared", owner, node.chain.chain_id, record=Record(str(count)))
    if is_behind and not ledger.doubt:
        ledger.record_doubt(
            f"its ledger is an earlier copy, which lacks a transaction that it signed on {node.chain.name}"
        )

"""Notices a subscription to logs that may have died while the heads go on.

A head's bloom can rule a log out, and never proves one: on a busy chain it matches nearly anything. So a
silence is only a reason to compare some pools with the chain, and that is done sparingly.
"""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

from eth_hash.auto import keccak

from swapgate.nodes.evm_records import Header
from swapgate.protocols.abi import Log, from_hex
from swapgate_discovery.mirror.events import TOPICS

_BLOOM_BITS = 2048
FULL_BLOOM = 2**_BLOOM_BITS - 1

_LATE_SECONDS = 3
"""How long after its head a log may come."""
_PAUSE_SECONDS = 30
_MOST_HEADS = 256


@dataclass(frozen=True, slots=True)
class PushedHead:
    """A head, with its `logsBloom` as a big-endian number."""

    header: Header
    bloom: int


@dataclass(frozen=True, slots=True)
class Silence:
    """Contracts that may have had logs up to `head`, and whose subscriptions have brought none since."""

    head: Header
    addresses: frozenset[str]


@dataclass(slots=True)
class _Subscription:
    """`heard` is the block of its last log, and `due` the last whose bloom suggests one."""

    bits: dict[str, int]
    heard: int = 0
    due: int = 0


class SilenceWatch:
    """Compares what one socket's subscriptions bring with what its heads' blooms announce."""

    def __init__(self) -> None:
        self._subscriptions: list[_Subscription] = []
        self._by_address: dict[str, _Subscription] = {}
        self._heads: deque[tuple[float, PushedHead]] = deque(maxlen=_MOST_HEADS)
        self._told_at = -math.inf

    def subscribed(self, addresses: Iterable[str]) -> None:
        subscription = _Subscription({address: _bloom_bits(address) for address in addresses})
        self._subscriptions.append(subscription)
        self._by_address |= dict.fromkeys(subscription.bits, subscription)

    def saw_log(self, log: Log) -> None:
        if subscription := self._by_address.get(log.address):
            subscription.heard = log.block_number

    def saw_head(self, head: PushedHead, now: float) -> None:
        self._heads.append((now, head))

    def take(self, now: float) -> Silence | None:
        """The silence to look into, if one is due. It is told once."""
        last = None
        while self._heads and now - self._heads[0][0] >= _LATE_SECONDS:
            _, head = self._heads.popleft()
            last = head.header
            if _has_any(head.bloom, _TOPIC_BITS):
                for each in self._subscriptions:
                    if each.heard < last.number and _has_any(head.bloom, each.bits.values()):
                        each.due = last.number
        silent = [each for each in self._subscriptions if each.due > each.heard]
        if last is None or not silent or now - self._told_at < _PAUSE_SECONDS:
            return None
        self._told_at = now
        for each in silent:
            each.due = 0
        return Silence(last, frozenset(address for each in silent for address in each.bits))


def _bloom_bits(entry: str) -> int:
    """The three that a log's address or topic sets, by the first three pairs of bytes of its hash."""
    digest = keccak(from_hex(entry))
    return sum({1 << int.from_bytes(digest[at : at + 2]) % _BLOOM_BITS for at in (0, 2, 4)})


def _has_any(bloom: int, entries: Iterable[int]) -> bool:
    return any(bloom & bits == bits for bits in entries)


_TOPIC_BITS = [*map(_bloom_bits, TOPICS)]

"""What each price source of a chain's policy says, before the market checks it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any, TypeAlias

from swapgate.core.addresses import NATIVE, Address, checksummed
from swapgate.core.chains import Chain
from swapgate.core.hedera_chains import HederaChain
from swapgate.nodes.evm import EvmNode
from swapgate.protocols import chainlink, rollups, twap
from swapgate.protocols.abi import Read
from swapgate.protocols.multicall import BLOCK_TIME
from swapgate_signer.clock import HOUR
from swapgate_signer.policy.file import Feed, Fixed, Twap
from swapgate_signer.policy.model import ChainPolicy
from swapgate_signer.policy.prices import SAMPLE_BYTES, SAMPLE_GAS, RollupFees
from swapgate_signer.prices.probes import Answers

if TYPE_CHECKING:
    from swapgate.nodes.mirror_node import MirrorNode

_LEAST_MARGIN_SECONDS = 300
_SEQUENCER_GRACE_SECONDS = HOUR

Node: TypeAlias = "EvmNode | MirrorNode"


class NoPrice(Exception):
    """A source gives no price. The argument completes "X has no price: "."""


@dataclass(frozen=True, slots=True)
class SourcePrice:
    """A source's price, in its quote token or else in USD. A feed's has an `age`, and may be `late`."""

    price: Fraction
    age: int | None = None
    late: str = ""


def open_node(policy: ChainPolicy) -> Node:
    """At the signer's own endpoints. The caller closes it."""
    chain = policy.chain
    if not isinstance(chain, HederaChain):
        return EvmNode(chain, policy.rpc_urls)
    from swapgate.nodes.mirror_node import MirrorNode  # a signer with no Hedera chain never loads its client

    return MirrorNode(chain, policy.rpc_urls)


def is_late(source: Feed, age: float) -> bool:
    return age > source.heartbeat_seconds + max(source.heartbeat_seconds // 10, _LEAST_MARGIN_SECONDS)


def source_reads(policy: ChainPolicy) -> Iterator[Read[Any]]:
    if isinstance(chain := policy.chain, Chain):
        yield BLOCK_TIME.read(chain.contracts.multicall3)
        if chain.sequencer_feed:
            yield chainlink.latest_round(chain.sequencer_feed)
    if policy.is_rollup:
        yield from rollups.op_stack_fee_reads(SAMPLE_BYTES, SAMPLE_GAS)
    for listing in policy.listings.values():
        yield from reads_of(listing.source)


def reads_of(source: object) -> list[Read[Any]]:
    match source:
        case Feed(feed=feed):
            return [chainlink.latest_round(feed), chainlink.DECIMALS.read(feed)]
        case Twap(pool=pool, seconds=seconds):
            return [twap.mean_tick(pool, seconds), twap.TOKEN0.read(pool), twap.TOKEN1.read(pool)]
    return []


class SourceReadings:
    """The answers to `source_reads`. `stated` has the sources that gave a price, `problems` the rest.

    `fetched` has what was found for a token in another way: its price, or as text why it has none.
    """

    def __init__(
        self,
        policy: ChainPolicy,
        answers: Answers,
        now: float,
        block_time: int,
        fetched: Mapping[Address, Fraction | str | None] | None = None,
    ) -> None:
        self._policy = policy
        self._chain = policy.chain
        self._answers = answers
        self._block_time = block_time
        self._fetched = fetched or {}
        # Neither a clock set back nor a node that has stopped can make an old answer look new.
        self._now = max(int(now), self._block_time)
        self.stated: dict[Address, SourcePrice] = {}
        self.problems: dict[Address, str] = {}
        for address, listing in policy.listings.items():
            try:
                if policy.priced_as(address) == address and (stated := self._read(address, listing.source)):
                    self.stated[address] = stated
            except NoPrice as problem:
                self.problems[address] = str(problem)

    def rollup_fees(self) -> RollupFees | None:
        data, operator = map(self._answer, rollups.op_stack_fee_reads(SAMPLE_BYTES, SAMPLE_GAS))
        return None if data is None else RollupFees(data, operator or 0)

    def usd(self, address: Address) -> Fraction | None:
        """By the sources alone, late ones too."""
        address = self._policy.priced_as(address)
        if address not in self.stated:
            return None
        quote = self._policy.listings[address].quote
        unit = self.usd(quote) if quote else Fraction(1)
        return unit and unit * self.stated[address].price

    def _answer(self, read: Read[Any]) -> Any:
        return self._answers.get((read.to, read.data))

    def _read(self, address: Address, source: object) -> SourcePrice | None:
        if isinstance(found := self._fetched.get(address), str):
            raise NoPrice(found)
        if found:
            return SourcePrice(found)
        match source:
            case Fixed(usd=usd):
                return SourcePrice(Fraction(usd))
            case Feed():
                return self._from_feed(source)
            case Twap():
                return SourcePrice(self._from_pool(address, source))
        return None

    def chain_problem(self) -> str:
        """Why nothing that the chain says can be believed now, if that is so."""
        chain, age = self._chain, self._now - self._block_time
        most = chain.max_block_age_seconds if isinstance(chain, Chain) else chain.max_mirror_lag_seconds
        if most and age > most:
            return f"the node's latest block is {age} s old"
        if isinstance(chain, HederaChain) or not chain.sequencer_feed:
            return ""
        status: chainlink.Round | None = self._answer(chainlink.latest_round(chain.sequencer_feed))
        if status is None or not status.started_at:
            return "the sequencer's uptime feed does not answer"
        if status.answer != 0:
            return "the sequencer is down"
        if self._now - status.started_at <= _SEQUENCER_GRACE_SECONDS:
            return "the sequencer came back less than an hour ago"
        return ""

    def _from_feed(self, source: Feed) -> SourcePrice:
        latest, decimals = map(self._answer, reads_of(source))
        feed = f"the feed {checksummed(source.feed)}"
        if latest is None or decimals is None:
            raise NoPrice(f"{feed} does not answer")
        if latest.answer <= 0:
            raise NoPrice(f"{feed} answers {latest.answer}")
        age, heartbeat = self._now - latest.updated_at, source.heartbeat_seconds
        late = f"{feed} was last updated {age} s ago, and its heartbeat is {heartbeat} s"
        return SourcePrice(Fraction(latest.answer, 10**decimals), age, late if is_late(source, age) else "")

    def _from_pool(self, address: Address, source: Twap) -> Fraction:
        tick, *pair = map(self._answer, reads_of(source))
        token, quote = (self._policy.token(self._policy.priced_as(a)) for a in (address, source.quote))
        wrapped = self._chain.wrapped_native.address
        ours = [wrapped if each.address == NATIVE else each.address for each in (token, quote)]
        pool = checksummed(source.pool)
        if pair != sorted(ours):
            raise NoPrice(f"{pool} is not a V3 pool of {token.symbol} and {quote.symbol}")
        if tick is None:
            raise NoPrice(f"the pool {pool} remembers less than {source.seconds} s of prices")
        return twap.price_at_tick(tick, *ours) * Fraction(10) ** (token.decimals - quote.decimals)

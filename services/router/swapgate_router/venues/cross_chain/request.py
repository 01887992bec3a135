"""What a caller asks of a cross-chain swap, and the one minimum that follows from its quote."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from math import ceil

from swapgate.core.addresses import Address
from swapgate.core.amounts import BPS
from swapgate.core.chains import Chain
from swapgate.core.tokens import Token
from swapgate.nodes.evm import EvmNode
from swapgate_router.routing.quoter import Quoter
from swapgate_router.routing.route import Trade
from swapgate_router.venues.cross_chain.records import ChainAmount, Intent, IntentPath, Move

DEFAULT_FILL_SECONDS = 3600

_DELEGATION = bytes.fromhex("ef0100")


@dataclass(frozen=True, slots=True)
class IntentRequest:
    """A cross-chain swap as a caller asks for it, with its chains and tokens resolved.

    `bridges` are those that the policy allows, and `listed` its tokens on the source chain.
    `usd_prices` are by chain, for those of the input and the native coins that have one.
    """

    source: Chain
    destination: Chain
    token_in: Token
    token_out: Token
    amount: int
    wallet: Address
    recipient: Address
    slippage_bps: int
    fill_seconds: int | None
    path: IntentPath | None
    bridges: frozenset[str]
    listed: Sequence[Token]
    usd_prices: Mapping[str, Mapping[Address, Fraction]] = field(default_factory=dict)

    @property
    def paid(self) -> ChainAmount:
        return ChainAmount(self.source.name, self.token_in, self.amount)

    def lists(self, token: Token) -> bool:
        return any(each.address == token.address for each in self.listed)


async def first_swap(quoter: Quoter, request: IntentRequest, bought: Token) -> Move:
    """On the source chain, into a token that the bridge takes."""
    trade = Trade(request.source, request.token_in, bought, request.amount, True, request.slippage_bps)
    quote = await quoter.quote(trade, urgent=True)
    return Move(request.paid, ChainAmount(request.source.name, bought, quote.amount_out))


def new_intent(request: IntentRequest, path: IntentPath, moves: Sequence[Move]) -> Intent:
    """All moves share the slippage: each may lose what the ones before it have left."""
    expected = moves[-1].bought.amount
    minimum = max(expected * (BPS - request.slippage_bps) // BPS, 1)
    slack, floored = Fraction(expected - minimum, expected), list[Move]()
    for move in reversed(moves):
        floored.insert(0, replace(move, floor=ceil(move.bought.amount * (1 - slack))))
        if move.is_bridge:  # at worst its fee is fixed, and takes a larger share of a smaller amount
            sold, bought = (Fraction(h.amount, 10**h.token.decimals) for h in (move.sold, move.bought))
            slack *= min(bought / sold, Fraction(1))
    return Intent(
        path=path,
        recipient=request.recipient,
        slippage_bps=request.slippage_bps,
        fill_seconds=request.fill_seconds or DEFAULT_FILL_SECONDS,
        fill_seconds_asked=request.fill_seconds is not None,
        minimum=minimum,
        moves=tuple(floored),
        held=moves[0].sold,
        natives={chain.name: chain.native for chain in (request.source, request.destination)},
        usd_prices={chain: dict(prices) for chain, prices in request.usd_prices.items()},
    )


async def as_delivered(node: EvmNode, token: Token, recipient: Address) -> Token:
    """A SpokePool unwraps for every account that is not a contract, and for no other."""
    chain = node.chain
    if token.address not in (chain.native.address, chain.wrapped_native.address):
        return token
    code = await node.code(recipient)
    return chain.native if not code or code.startswith(_DELEGATION) else chain.wrapped_native

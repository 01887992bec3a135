"""What signing a payload can do to the wallet, at worst. The native coin is the token `NATIVE`."""

from dataclasses import dataclass
from enum import StrEnum

from swapgate.core.addresses import Address
from swapgate.core.chains import Bridge
from swapgate.core.errors import Code, SwapgateError
from swapgate.protocols.abi import Call

WHOLE_PORTION = 10**18


class Kind(StrEnum):
    """What a payload is for, which decides the rules and budgets that apply to it."""

    TRADE = "trade"
    PAYMENT = "payment"
    """A transfer of one token to one account: `most_out` and `least_in` each have that one entry."""
    WRAP = "wrap"
    """A deposit to the wrapped native coin or a withdrawal from it: one for one, to the wallet."""
    APPROVAL = "approval"
    PERMIT = "permit"
    ASSOCIATION = "association"
    """Lets a Hedera account hold tokens. It costs only its fee."""
    FEE_COLLECTION = "fee_collection"
    OPENING = "opening"
    """Carries an ERC-7683 order to its settler. The order was charged, so this costs only gas."""
    RECOVERY = "recovery"
    """An empty self-send, an allowance of zero, or an order's cancellation or refund. It costs only gas."""


class Layer(StrEnum):
    """Where an allowance is kept: in the token, or in Permit2."""

    TOKEN = "token"
    """The token's own allowance."""
    PERMIT2 = "permit2"
    """Permit2's allowance, which spends the token's allowance to Permit2."""


@dataclass(frozen=True, slots=True)
class Outflow:
    """An amount of a token that can leave the wallet."""

    token: Address
    amount: int


@dataclass(frozen=True, slots=True)
class Inflow:
    """An amount of a token that is certain to reach a recipient."""

    recipient: Address
    token: Address
    amount: int


@dataclass(frozen=True, slots=True)
class FeePayment:
    """A payment to a third party out of a trade.

    A fixed `amount`, or a `portion` (of WHOLE_PORTION) of what the router holds; the other is 0. A fee comes
    out of the trade: it is within `most_out`, and `least_in` is what is left after it.
    """

    recipient: Address
    token: Address
    amount: int = 0
    portion: int = 0


@dataclass(frozen=True, slots=True)
class AllowanceGrant:
    """An allowance set to `amount`. It outlives the payload, and is no part of `most_out`."""

    layer: Layer
    token: Address
    spender: Address
    amount: int
    expiry: int | None = None
    """Unix time. None on the token layer, which has none. 0 means the block that sets it."""
    embedded: bool = False
    """A permit inside a router call. Its spender is always the router being called."""


@dataclass(frozen=True, slots=True)
class CrossChainTerms:
    """The terms on which a filler pays a trade's `least_in` to its `recipients` on another chain."""

    bridge: Bridge
    chain_id: int
    fill_deadline: int
    exclusivity: int
    """How long one filler alone may fill: seconds or, as the SpokePool reads a large number, a Unix time."""
    quoted_at: int | None = None
    """A deposit's quote time, for an hour from which the SpokePool takes it."""
    deposit_nonce: int = 0
    """An order's own choice of its deposit's id. With 0 the SpokePool's counter makes a unique one."""
    settler: Address | None = None
    """The contract on the destination whose log of a fill releases an escrow's input."""
    refund_after: int = 0
    """Until when an escrow may keep the input of an order that nobody fills."""


@dataclass(frozen=True, slots=True)
class OrderRefund:
    """The order whose input a transaction takes back from the escrow, and the call that does it."""

    order_id: bytes
    call: Call


@dataclass(frozen=True, slots=True)
class OrderOpening:
    """The order that a transaction opens, encoded as in a request, and its signature."""

    order: bytes
    signature: bytes


@dataclass(frozen=True, slots=True)
class Effects:
    """The worst that one payload can do to the wallet, by the limits that the contracts enforce."""

    kind: Kind
    most_out: tuple[Outflow, ...] = ()
    """The most that can leave the wallet, before refunds and gas: one entry a token, none of them 0."""
    least_in: tuple[Inflow, ...] = ()
    """The least that is certain to arrive: one entry a recipient and token, none of them 0."""
    measured: frozenset[Address] = frozenset()
    """The tokens whose `least_in` is all checked on its recipients' own balances, and so after any tax."""
    recipients: frozenset[Address] = frozenset()
    """Everyone who may be paid output, a refund or a leftover, the wallet included. Not fee recipients."""
    fees: tuple[FeePayment, ...] = ()
    allowances: tuple[AllowanceGrant, ...] = ()
    hooks: frozenset[Address] = frozenset()
    """The hooks of the V4 pools used."""
    expiry: int | None = None
    """The Unix time after which the payload does nothing. None where it has no deadline."""
    valid_from: int | None = None
    """The Unix time before which it does nothing: a Hedera transaction's valid start."""
    associations: tuple[Address, ...] = ()
    """The tokens that it associates with the wallet's Hedera account."""
    is_order: bool = False
    """A trade that someone else's transaction carries out."""
    voided_nonces: int = 0
    """How many of Permit2's order nonces it uses up."""
    crossing: CrossChainTerms | None = None
    opening: OrderOpening | None = None
    refund: OrderRefund | None = None


def payment(token: Address, amount: int, recipient: Address, wallet: Address) -> Effects:
    if not amount or recipient == wallet:
        raise not_allowed("it is a transfer of nothing, or to the wallet itself")
    return Effects(
        Kind.PAYMENT,
        most_out=(Outflow(token, amount),),
        least_in=(Inflow(recipient, token, amount),),
        recipients=frozenset({recipient}),
    )


def not_allowed(problem: str) -> SwapgateError:
    """The refusal of a payload that is not understood or cannot be bounded."""
    return SwapgateError(Code.SAFETY_PAYLOAD_NOT_ALLOWED, f"The signer does not sign this: {problem}.")

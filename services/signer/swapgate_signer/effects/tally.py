"""The running account of one Universal Router call."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from swapgate.core.addresses import NATIVE, Address, checksummed
from swapgate.core.chains import Chain
from swapgate.protocols.pool_ids import v2_pair
from swapgate.protocols.universal_router import ROUTER, SENDER, WHOLE_BALANCE, Command, V2Swap
from swapgate_signer.effects.limits import MAX_HOPS, require_at_most
from swapgate_signer.effects.model import (
    AllowanceGrant,
    Effects,
    FeePayment,
    Inflow,
    Kind,
    Outflow,
    not_allowed,
)


@dataclass(slots=True)
class RouterBalance:
    """What the Universal Router holds of a token in mid-call, if every exact input is spent in full.

    That is `amount`, give or take something if `uncertain`. Holdings only serve to find what a call would
    leave behind. No bound rests on one.
    """

    amount: int = 0
    uncertain: bool = False

    def add(self, other: "RouterBalance") -> None:
        self.amount += other.amount
        self.uncertain |= other.uncertain

    @property
    def is_empty(self) -> bool:
        return self.amount <= 0 and not self.uncertain


class Tally:
    """The running account of what one Universal Router call takes from the wallet and pays out.

    Outflows are counted where they leave the wallet, and inflows where they reach a recipient. Nothing in
    between is trusted, so the bounds hold whatever the pools and the middle tokens do.
    """

    def __init__(self, wallet: Address, router: Address, chain: Chain) -> None:
        self.wallet = wallet
        self.router = router
        self.chain = chain
        self.next_command: Command | None = None
        self.held: defaultdict[Address, RouterBalance] = defaultdict(RouterBalance)
        self.most_out: Counter[Address] = Counter()
        self.least_in: Counter[tuple[Address, Address]] = Counter()
        self.unmeasured: set[Address] = set()
        self.recipients: set[Address] = set()
        self.fees: list[FeePayment] = []
        self.allowances: list[AllowanceGrant] = []
        self.hooks: set[Address] = set()
        self.has_exact_output = False
        self.has_unchecked_output = False

    def resolve(self, recipient: Address) -> Address:
        return self.wallet if recipient == SENDER else self.router if recipient == ROUTER else recipient

    def wallet_pays(self, token: Address, most: int) -> None:
        if most == WHOLE_BALANCE:
            raise not_allowed("the wallet pays an amount that stands for the router's balance")
        self.most_out[token] += most

    def router_pays(self, token: Address, amount: int, exact: bool = True) -> RouterBalance:
        """Takes `amount` from the router, or if not `exact` up to that much, and returns what it took."""
        if amount == WHOLE_BALANCE:
            return self.held.pop(token, RouterBalance())
        holding = self.held[token]
        holding.amount = max(0, holding.amount - amount)
        holding.uncertain |= not exact
        return RouterBalance(amount, not exact)

    def deliver(
        self, token: Address, recipient: Address, paid: RouterBalance, least: int, is_measured: bool = False
    ) -> None:
        """Records a payment, of which the contracts enforce that `least` is sent or, if measured, arrives."""
        if self.resolve(recipient) == self.router:
            self.held[token].add(paid)
        elif self.leaves_the_route(token, recipient):
            self.recipients.add(self.resolve(recipient))
            self.least_in[self.resolve(recipient), token] += least
            if least and not is_measured:
                self.unmeasured.add(token)

    def leaves_the_route(self, token: Address, recipient: Address) -> bool:
        """False for the router, and for the V2 pair that the next command sells this token to."""
        if self.resolve(recipient) == self.router:
            return False
        match self.next_command:
            case V2Swap(exact_in=True, tokens=(sold, bought, *_)) if sold == token:
                return recipient != v2_pair(self.chain.contracts.v2_factory, sold, bought)
        return True

    def effects(self, deadline: int | None) -> Effects:
        for token, holding in self.held.items():
            if not holding.is_empty:
                name = self.chain.native_symbol if token == NATIVE else checksummed(token)
                raise not_allowed(f"it can leave {name} in the router, where anyone can take it")
        if self.has_unchecked_output and not any(self.least_in.values()):
            raise not_allowed(
                "nothing enforces its exact output: V2 and V4 swaps can deliver less than asked"
            )
        return Effects(
            Kind.TRADE,
            most_out=tuple(Outflow(token, amount) for token, amount in self.most_out.items() if amount),
            least_in=tuple(Inflow(*key, amount) for key, amount in self.least_in.items() if amount),
            measured=frozenset(token for _, token in +self.least_in) - self.unmeasured,
            recipients=frozenset(self.recipients),
            fees=tuple(self.fees),
            allowances=tuple(self.allowances),
            hooks=frozenset(self.hooks),
            expiry=deadline,
        )


def require_simple_path(tokens: Sequence[Address]) -> None:
    require_at_most(MAX_HOPS, tokens[1:], "hops in one path")
    if len(tokens) < 2:
        raise not_allowed("a swap's path has no pool")
    if len(set(tokens)) < len(tokens):
        raise not_allowed("a swap's path repeats a token")

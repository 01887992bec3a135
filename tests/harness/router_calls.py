"""Makes Universal Router calls for the rigged market: sound routes, and mutations of them.

Every token has 18 decimals and a fair price of 1, so that a random amount or limit is near a real one.
"""

from dataclasses import dataclass, fields, replace
from itertools import pairwise
from random import Random

from eth_abi.exceptions import EncodingError

from swapgate.core.addresses import NATIVE
from swapgate.core.chains import BaseToken, Chain, registry
from swapgate.protocols.permit2 import Permit, PermitDetails
from swapgate.protocols.pool_ids import TICK_SPACINGS, v2_pair
from swapgate.protocols.transactions import Transaction
from swapgate.protocols.universal_router import (
    ROUTER,
    SENDER,
    WHOLE_BALANCE,
    PayPortion,
    Pull,
    Sweep,
    Transfer,
    Unwrap,
    UsePermit,
    V2Swap,
    V3Swap,
    V4Swap,
    Wrap,
    encode_execute,
)
from swapgate.protocols.v4_actions import (
    PathKey,
    PoolKey,
    Settle,
    SettleAll,
    SwapPath,
    SwapSingle,
    Take,
    TakeAll,
)

UNIT = 10**18
DEADLINE = 2**40
WALLET, FRIEND, COLLECTOR = ("0x" + digits * 20 for digits in ("a1", "f2", "c3"))
LOW, HIGH, ROGUE = ("0x" + digits * 20 for digits in ("1a", "eb", "66"))
HOOK = "0x" + "40" * 18 + "0044"

ETHEREUM = Chain.model_validate(
    {**registry()["ethereum"], "name": "rigged", "rpc_urls": "http://127.0.0.1:1"}
)
_BASES = [BaseToken(symbol=name, address=at, decimals=18) for name, at in (("LOW", LOW), ("HIGH", HIGH))]
CHAIN = ETHEREUM.model_copy(update={"chain_id": 31337, "base_tokens": (ETHEREUM.base_tokens[0], *_BASES)})
WETH = CHAIN.wrapped_native.address
SOUND = (NATIVE, WETH, LOW, HIGH)
"""The tokens that a policy could allow. ROGUE is not one."""

# A pool's fee tier says how it is rigged.
DEEP, SHALLOW, MISPRICED, HOOKED = 100, 500, 3000, 10000

_NEWER_FIELDS = ("hop_limit", "hop_limits", "precise")  # router 2.0 has none of these


@dataclass(frozen=True)
class Case:
    tx: Transaction
    stray_tokens: bool
    """Whether somebody left tokens in the router beforehand."""
    tax_bps: tuple[int, int] = (0, 0)
    """What HIGH keeps of a purchase, and of a sale."""


def transaction(data, value=0, to=None, version="2.0"):
    return Transaction(CHAIN.chain_id, 0, to or CHAIN.contracts.routers[version], value, data, 10**6, 1, 1)


def router_call(*commands, value=0, version="2.0", deadline=DEADLINE):
    return transaction(encode_execute(commands, deadline, version), value, version=version)


def v4_swap(exact_in, tokens, fees, amount, limit, single=False):
    pools = [(fee, TICK_SPACINGS[fee], HOOK if fee == HOOKED else NATIVE) for fee in fees]
    if single:
        return SwapSingle(exact_in, PoolKey(*sorted(tokens), *pools[0]), tokens[0] < tokens[1], amount, limit)
    others = tokens[1:] if exact_in else tokens[:-1]
    path = tuple(PathKey(token, *pool) for token, pool in zip(others, pools, strict=True))
    return SwapPath(exact_in, tokens[0] if exact_in else tokens[-1], path, amount, limit)


def make_case(seed, version="2.0", taxed=False):
    random = Random(seed)
    commands, value = (TaxedRoutes if taxed else Routes)(random).route()
    mutator = Mutator(random)
    while True:
        mutated = list(commands)
        for _ in range(random.choice((0, 0, 1, 1, 1, 1, 2, 3))):
            mutator.mutate_commands(mutated)
        try:
            data = encode_execute(mutated, DEADLINE if random.random() < 0.99 else 1, version)
            break
        except EncodingError:  # a sentinel went into a narrower field
            continue
    if random.random() < 0.12:
        data = mutator.mutate_bytes(data)
    if random.random() < 0.03:
        value = random.choice((0, value + 1, value + UNIT))
    stray_tokens, bps = random.random() < 0.25, random.choice((30, 200, 1000, 1000, 5000))
    tax_bps = random.choice(((bps, bps), (bps, bps), (bps, 0), (0, bps))) if taxed else (0, 0)
    return Case(transaction(data, value, version=version), stray_tokens, tax_bps)


class Routes:
    """Split and mixed routes, in each of the ways that the router's commands can express one."""

    def __init__(self, random):
        self.random = random
        self.exact_in = random.random() < 0.55
        self.rigged = random.random() < 0.6
        self.sold, self.bought = random.sample(SOUND, 2)
        while {self.sold, self.bought} == {NATIVE, WETH}:
            self.sold, self.bought = random.sample(SOUND, 2)
        self.recipient = random.choice((SENDER, SENDER, WALLET, WALLET, FRIEND))
        self.prefunded = self.sold == NATIVE or random.random() < 0.3
        self.pooled = random.random() < 0.45
        self.touched = {self.sold}

    def route(self):
        random, swaps, spent, promised = self.random, [], 0, 0
        for _ in range(random.choice((1, 1, 1, 2, 2, 3))):
            amount = random.randrange(UNIT // 10, 4 * UNIT)
            if self.exact_in:
                least = int(amount * random.choice((0.02, 0.05, 0.2, 0.2, 0.5, 0.9, 0.97)))
                swaps += self.exact_in_leg(amount, least)
                spent, promised = spent + amount, promised + least
            else:
                most = int(amount * random.choice((1.05, 1.5, 3, 8, 8, 20)))
                swaps += self.exact_out_leg(amount, most)
                spent, promised = spent + most, promised + amount
        opening, closing = [], []
        if self.sold != NATIVE and random.random() < 0.2:
            details = (PermitDetails(self.sold, 100 * spent, DEADLINE, 0),)
            opening.append(
                UsePermit(Permit(details, CHAIN.router, DEADLINE, random.random() < 0.3), bytes(65))
            )
        if self.prefunded and self.sold != NATIVE:
            opening.append(Pull(self.sold, ROUTER, spent))
        if self.pooled:
            if random.random() < 0.25:
                flat = Transfer(self.bought, COLLECTOR, promised // 200)
                closing.append(random.choice((flat, PayPortion(self.bought, COLLECTOR, 25))))
                promised = promised * 99 // 100
            closing.append(Sweep(self.bought, self.recipient, promised))
        if not self.exact_in or random.random() < 0.4:
            closing += [Sweep(token, SENDER, 0) for token in sorted(self.touched)]
        return [*opening, *swaps, *closing], spent if self.sold == NATIVE else 0

    def sections(self):
        """One leg as (protocol, tokens). Protocol 0 is a wrap or an unwrap."""
        random = self.random
        others = [token for token in (*SOUND, ROGUE) if token not in (self.sold, self.bought)]
        path = [self.sold, *random.sample(others, random.choice((0, 0, 1, 1, 1, 2))), self.bought]
        if random.random() < 0.04:
            path[1:1] = [random.choice([token for token in others if token != path[1]]), self.sold]
        sections, protocol = [], random.choice((2, 3, 4, 4))
        for hop in pairwise(path):
            protocol = protocol if random.random() < 0.7 else random.choice((2, 3, 4))
            used = 0 if set(hop) == {NATIVE, WETH} else 4 if NATIVE in hop else protocol
            if used and sections and sections[-1][0] == used and random.random() < 0.85:
                sections[-1] = used, (*sections[-1][1], hop[1])
            else:
                sections.append((used, hop))
        self.touched.update(tokens[0] for _, tokens in sections)
        return sections

    def exact_in_leg(self, amount, least):
        commands, sections, from_wallet = [], self.sections(), not self.prefunded
        for (protocol, tokens), following in pairwise([*sections, None]):
            to, limit = (self.recipient, least) if following is None and not self.pooled else (ROUTER, 0)
            if following and following[0] == 2 and self.random.random() < 0.5:
                to = v2_pair(CHAIN.contracts.v2_factory, *following[1][:2])
            commands += self.section(protocol, tokens, to, amount, limit, from_wallet)
            amount, from_wallet = WHOLE_BALANCE, False
        return commands

    def exact_out_leg(self, amount, most):
        commands, sections, from_wallet = [], self.sections(), not self.prefunded
        step = (most - amount) // len(sections)
        for number, (protocol, tokens) in enumerate(sections, 1):
            last = number == len(sections)
            to = self.recipient if last and not self.pooled else ROUTER
            wanted = amount if last else most - step
            commands += self.section(protocol, tokens, to, wanted, most if protocol else 0, from_wallet)
            most, from_wallet = wanted, False
        return commands

    def section(self, protocol, tokens, to, amount, limit, from_wallet):
        random, exact_in = self.random, self.exact_in
        tiers = (DEEP, SHALLOW, MISPRICED, HOOKED)[:protocol] if self.rigged else (DEEP,)
        if protocol == 0:
            pull = [Pull(WETH, ROUTER, amount)] if from_wallet else []
            return [Wrap(to, amount)] if tokens[0] == NATIVE else [*pull, Unwrap(to, limit)]
        if protocol == 2:
            return [V2Swap(exact_in, to, amount, limit, tokens, from_wallet)]
        fees = tuple(random.choice((DEEP, *tiers)) for _ in tokens[1:])
        if protocol == 3:
            return [V3Swap(exact_in, to, amount, limit, tokens, fees, from_wallet)]
        sold, bought, single = tokens[0], tokens[-1], len(tokens) == 2 and random.random() < 0.5
        take = Take(bought, to, amount if not exact_in and random.random() < 0.7 else 0)
        if to in (SENDER, WALLET) and random.random() < 0.3:
            take = TakeAll(bought, random.choice((0, limit if exact_in else amount)))
        if amount == WHOLE_BALANCE or (exact_in and random.random() < 0.2):
            swap = v4_swap(True, tokens, fees, 0, limit, single)
            return [V4Swap((Settle(sold, amount, from_wallet), swap, take))]
        settle = Settle(sold, 0, from_wallet)
        if from_wallet and random.random() < 0.3:
            settle = SettleAll(sold, random.choice((amount if exact_in else limit, 100 * UNIT)))
        closing = []
        if len(tokens) > 2 and random.random() < 0.4:
            # A hop that fills short reverts the call, unless something clears the currency next to it.
            middle = tokens[1]
            if exact_in:
                fees, closing = (fees[0], SHALLOW, *fees[2:]), [Take(middle, SENDER, 0)]
            else:
                fees = (SHALLOW, *fees[1:])
                pay = random.choice((Settle(middle, 0, True), SettleAll(middle, 2 * amount)))
                closing = [v4_swap(True, (middle, sold), (DEEP,), 1000, 0), pay, Take(sold, SENDER, 0)]
        return [V4Swap((v4_swap(exact_in, tokens, fees, amount, limit, single), settle, take, *closing))]


class TaxedRoutes(Routes):
    """Routes that buy or sell HIGH, mostly in the shapes that can carry a tax."""

    def __init__(self, random):
        super().__init__(random)
        self.sold, self.bought = random.sample((HIGH, random.choice((NATIVE, WETH, LOW))), 2)
        self.exact_in = random.random() < 0.85
        self.prefunded = self.sold == NATIVE or random.random() < 0.15
        self.pooled = random.random() < 0.2
        self.touched = {self.sold}

    def sections(self):
        *earlier, (protocol, tokens) = super().sections()
        if self.bought != HIGH or self.random.random() < 0.25:
            return [*earlier, (protocol, tokens)]
        if tokens == (NATIVE, HIGH):
            self.touched.add(WETH)
            return [*earlier, (0, (NATIVE, WETH)), (2, (WETH, HIGH))]
        return [*earlier, (protocol if NATIVE in tokens else 2, tokens)]

    def section(self, protocol, tokens, to, amount, limit, from_wallet):
        random = self.random
        if protocol != 4 or tokens[0] != HIGH or not (from_wallet and self.exact_in) or random.random() < 0.2:
            return super().section(protocol, tokens, to, amount, limit, from_wallet)
        fees, take = [DEEP for _ in tokens[1:]], Take(tokens[-1], to, 0)
        if random.random() < 0.7:
            return [V4Swap((Settle(HIGH, amount, True), v4_swap(True, tokens, fees, 0, limit), take))]
        # Each payment leaves its tax owing. The last one pays too much, and the rest is taken back.
        payments = [Settle(HIGH, 0, True)] * random.choice((1, 2, 3)) + [Settle(HIGH, amount // 50, True)]
        return [V4Swap((v4_swap(True, tokens, fees, amount, limit), *payments, Take(HIGH, SENDER, 0), take))]


class Mutator:
    def __init__(self, random):
        self.random = random

    def token(self):
        return self.random.choice((*SOUND, *SOUND, ROGUE))

    def recipient(self):
        pair = v2_pair(CHAIN.contracts.v2_factory, *self.random.sample((WETH, LOW, HIGH), 2))
        return self.random.choice((SENDER, WALLET, ROUTER, CHAIN.router, FRIEND, COLLECTOR, pair))

    def amount(self, old=UNIT):
        near = (old + 1, max(0, old - 1), old // 2, old * 2, old * 10, self.random.randrange(5 * UNIT))
        return self.random.choice((*near, *near, 0, 0, 0, 1, WHOLE_BALANCE, WHOLE_BALANCE, 2**128 - 1))

    def flag(self):
        return self.random.random() < 0.5

    def new_action(self):
        token, amount = self.token(), self.random.choice((0, self.amount()))
        match self.random.randrange(6):
            case 0 | 1:
                return Settle(token, amount, self.random.random() < 0.8)
            case 2:
                return SettleAll(token, self.amount())
            case 3:
                return Take(token, self.recipient(), amount)
            case 4:
                return TakeAll(token, amount)
        tokens = self.random.sample((*SOUND, ROGUE), self.random.choice((2, 3)))
        fees = [self.random.choice((DEEP, SHALLOW)) for _ in tokens[1:]]
        return v4_swap(self.flag(), tokens, fees, amount, self.amount())

    def new_commands(self):
        token, to, amount = self.token(), self.recipient(), self.amount()
        if self.random.random() < 0.2:
            return Routes(self.random).route()[0]
        return self.random.choice(
            (
                [Pull(token, to, amount)],
                [Pull(token, ROUTER, amount), Sweep(token, to, self.amount(amount))],
                [Sweep(token, to, 0)],
                [Sweep(token, to, amount)],
                [Transfer(token, to, amount)],
                [PayPortion(token, to, self.random.choice((0, 25, 5000, 10_000, 10_001)))],
                [Wrap(to, amount)],
                [V3Swap(True, to, WHOLE_BALANCE, 0, (LOW, HIGH), (DEEP,), self.flag())],
                [Unwrap(to, self.random.choice((0, amount)))],
            )
        )

    def mutate_commands(self, commands):
        self.mutate_list(commands, self.new_commands)

    def mutate_list(self, items, make_new):
        random, roll = self.random, self.random.random()
        if not items or roll < 0.14:
            at = random.randint(0, len(items))
            items[at:at] = make_new()
            return
        at, other = random.randrange(len(items)), random.randrange(len(items))
        if roll < 0.21:
            items.insert(other, items[at])
        elif roll < 0.27:
            del items[at]
        elif roll < 0.33:
            items[at], items[other] = items[other], items[at]
        else:
            items[at] = self.mutate_field(items[at])

    def mutate_field(self, item):
        name = self.random.choice([field.name for field in fields(item) if field.name not in _NEWER_FIELDS])
        old = getattr(item, name)
        match name:
            case "actions":
                actions = list(old)
                self.mutate_list(actions, lambda: [self.new_action()])
                new = tuple(actions)
            case "recipient":
                new = self.recipient()
            case "token" | "currency":
                new = self.token()
            case "tokens":
                at = self.random.randrange(len(old))
                new = (*old[:at], self.token(), *old[at + 1 :])
            case "fees":
                new = tuple(self.random.choice((DEEP, SHALLOW, MISPRICED)) for _ in old)
            case "path":
                new = tuple(step._replace(fee=SHALLOW, tick_spacing=10, hooks=NATIVE) for step in old)
            case "key":
                new = old._replace(fee=SHALLOW, tick_spacing=10, hooks=NATIVE)
            case "permit":
                new = replace(old, spender=self.recipient())
            case "signature" | "hook_data":
                new = self.random.randbytes(self.random.randrange(70))
            case _:
                new = not old if isinstance(old, bool) else self.amount(old)
        return replace(item, **{name: new})

    def mutate_bytes(self, data):
        random = self.random
        at = random.randrange(len(data))
        word = 4 + 32 * random.randrange(len(data) // 32)
        match random.randrange(6):
            case 0:
                return data[:at]
            case 1:
                return data + random.randbytes(random.choice((1, 8, 32, 64, 65)))
            case 2:
                return data[:at] + bytes([data[at] ^ 1 << random.randrange(8)]) + data[at + 1 :]
            case 3:  # the first command's byte
                return (
                    data[:132]
                    + bytes([random.choice((data[132] | 0x80, random.randrange(0x22)))])
                    + data[133:]
                )
        old = int.from_bytes(data[word : word + 32])
        new = random.choice((0, 1, 2, old + 32, old | 1 << 160, old | 1 << 128, WHOLE_BALANCE, -1)) % 2**256
        return data[:word] + new.to_bytes(32) + data[word + 32 :]

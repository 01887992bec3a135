"""A call to one of SaucerSwap's two routers: one trade, which leaves nothing in the router."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from swapgate.core.addresses import NATIVE, Address
from swapgate.core.hedera import MAX_INT64
from swapgate.core.hedera_chains import HederaChain
from swapgate.protocols import canonical, saucerswap_v1
from swapgate.protocols.abi import Function, to_hex
from swapgate.protocols.saucerswap import EXACT_INPUT, EXACT_OUTPUT, MULTICALL, REFUND, UNWRAP, Path
from swapgate_signer.effects.limits import MAX_LEGS, require_at_most
from swapgate_signer.effects.model import Effects, Inflow, Kind, Outflow, not_allowed
from swapgate_signer.effects.tally import require_simple_path

_SINGLE = "((address,address,uint24,address,uint256,uint256,uint256,uint160))"
EXACT_INPUT_SINGLE = Function(f"exactInputSingle{_SINGLE}")
EXACT_OUTPUT_SINGLE = Function(f"exactOutputSingle{_SINGLE}")
SWEEP = Function("sweepToken(address,uint256,address)")

_SWAPS = {f.selector: f for f in (EXACT_INPUT, EXACT_OUTPUT, EXACT_INPUT_SINGLE, EXACT_OUTPUT_SINGLE)}
_V1_SWAPS = {function.selector: (function, *shape) for shape, function in saucerswap_v1.SWAPS.items()}


@dataclass(frozen=True, slots=True)
class _Swap:
    """One decoded swap, or the sum of several: the most that it sells, and the least that it pays."""

    sold: Address
    most: int
    paid: Inflow
    deadline: int


def read_v1_call(data: bytes, tinybars: int, wallet: Address, chain: HederaChain) -> Effects:
    """V1's router refunds and unwraps HBAR by itself. Raises MalformedData too."""
    if data[:4] not in _V1_SWAPS:
        raise not_allowed(f"function {to_hex(data[:4])} of SaucerSwap V1's router is none of its six swaps")
    function, exact_in, hbar_in, hbar_out = _V1_SWAPS[data[:4]]
    *amounts, path, recipient, deadline = canonical.arguments(function, data)
    most, least = (tinybars, *amounts) if hbar_in else amounts if exact_in else amounts[::-1]
    swap, whbar = _swap(path, recipient, most, least, deadline), chain.wrapped_native.address
    if (path[0] == whbar, path[-1] == whbar) != (hbar_in, hbar_out):
        raise not_allowed(f"{function.name} must have WHBAR at an end of its path just where it moves HBAR")
    if hbar_out:
        swap = replace(swap, paid=replace(swap.paid, token=NATIVE))
    return _trade(swap, tinybars, wallet, chain)


def read_v2_call(data: bytes, tinybars: int, wallet: Address, chain: HederaChain) -> Effects:
    """The legs of one trade, then its payout and its refund. Raises MalformedData too."""
    calls = list(canonical.arguments(MULTICALL, data)[0]) if data[:4] == MULTICALL.selector else [data]
    if not calls:
        raise not_allowed("its multicall is empty")
    legs, rest = [_read_swap(calls[0])], calls[1:]
    while rest and rest[0][:4] in _SWAPS:
        legs.append(_read_swap(rest.pop(0)))
    swap = _sum(legs)
    if swap.sold == chain.wrapped_native.address and (not rest or rest.pop() != REFUND.selector):
        raise not_allowed("it sends HBAR and does not end in refundETH, so anyone could take what is left")
    if swap.paid.recipient in (NATIVE, chain.router):
        swap, rest = replace(swap, paid=_read_payout(rest, swap.paid, chain)), rest[1:]
    if rest:
        raise not_allowed(f"function {to_hex(rest[0][:4])} follows a swap that is complete without it")
    return _trade(swap, tinybars, wallet, chain)


def _trade(swap: _Swap, tinybars: int, wallet: Address, chain: HederaChain) -> Effects:
    pays_hbar, paid = swap.sold == chain.wrapped_native.address, swap.paid
    # Given too little HBAR, V2's router would draw WHBAR tokens from the wallet instead. With the sum of the
    # legs' limits attached, each leg finds its own limit left, and one that takes more reverts the call.
    if tinybars != (due := swap.most if pays_hbar else 0):
        raise not_allowed(f"it attaches {tinybars} tinybars, and the swap's input is {due}")
    if max(swap.most, paid.amount) > MAX_INT64:
        raise not_allowed("an amount is above 2^63 - 1, the most that Hedera can move")
    return Effects(
        Kind.TRADE,
        most_out=(Outflow(NATIVE if pays_hbar else swap.sold, swap.most),),
        least_in=(paid,) if paid.amount else (),
        recipients=frozenset({paid.recipient, wallet} if pays_hbar else {paid.recipient}),
        expiry=swap.deadline,
    )


def _sum(legs: Sequence[_Swap]) -> _Swap:
    """The router checks each leg's own limit and deadline, and one that fails undoes them all."""
    require_at_most(MAX_LEGS, legs, "swaps")
    if len({(leg.sold, leg.paid.token, leg.paid.recipient) for leg in legs}) > 1:
        raise not_allowed("its swaps differ in the token sold, the token bought or the recipient")
    paid = replace(legs[0].paid, amount=sum(leg.paid.amount for leg in legs))
    return _Swap(legs[0].sold, sum(leg.most for leg in legs), paid, min(leg.deadline for leg in legs))


def _read_swap(call: bytes) -> _Swap:
    if not (function := _SWAPS.get(call[:4])):
        raise not_allowed(f"function {to_hex(call[:4])} of SaucerSwap's router stands where a swap must")
    (terms,) = canonical.arguments(function, call)
    exact_in = function in (EXACT_INPUT, EXACT_INPUT_SINGLE)
    if function in (EXACT_INPUT, EXACT_OUTPUT):
        path, recipient, deadline, amount, limit = terms
        tokens = Path.decode(path, exact_in).tokens
    else:
        sold, bought, _, recipient, deadline, amount, limit, price_limit = terms
        tokens = (sold, bought)
        if price_limit:
            raise not_allowed("it has a price limit, under which the router does not check an exact output")
    most, least = (amount, limit) if exact_in else (limit, amount)
    return _swap(tokens, recipient, most, least, deadline)


def _swap(tokens: Sequence[Address], recipient: Address, most: int, least: int, deadline: int) -> _Swap:
    require_simple_path(tokens)
    if NATIVE in tokens:
        raise not_allowed("its path has the zero address, and HBAR goes by the WHBAR token there")
    if not most:
        raise not_allowed("it swaps nothing")
    return _Swap(tokens[0], most, Inflow(recipient, tokens[-1], least), deadline)


def _read_payout(calls: Sequence[bytes], held: Inflow, chain: HederaChain) -> Inflow:
    """Only the payout's own minimum holds: a token in the path can empty the router in mid-swap."""
    call = calls[0] if calls else b""
    if call[:4] == UNWRAP.selector and held.token == chain.wrapped_native.address:
        least, recipient = canonical.arguments(UNWRAP, call)
        return Inflow(recipient, NATIVE, least)
    if call[:4] == SWEEP.selector:
        token, least, recipient = canonical.arguments(SWEEP, call)
        if token == held.token:
            return Inflow(recipient, token, least)
    raise not_allowed("it can leave the output in the router, where anyone can take it")

"""A call to SaucerSwap's router: one swap, and the one step that leaves the router empty after it."""

from collections.abc import Sequence
from dataclasses import dataclass

from swapgate.core.addresses import NATIVE, Address
from swapgate.core.hedera import MAX_INT64
from swapgate.core.hedera_chains import HederaChain
from swapgate.protocols import canonical
from swapgate.protocols.abi import Function, to_hex
from swapgate.protocols.saucerswap import EXACT_INPUT, EXACT_OUTPUT, MULTICALL, REFUND, UNWRAP, Path
from swapgate_signer.effects.model import Effects, Inflow, Kind, Outflow, not_allowed
from swapgate_signer.effects.tally import require_simple_path

_SINGLE = "((address,address,uint24,address,uint256,uint256,uint256,uint160))"
EXACT_INPUT_SINGLE = Function(f"exactInputSingle{_SINGLE}")
EXACT_OUTPUT_SINGLE = Function(f"exactOutputSingle{_SINGLE}")
SWEEP = Function("sweepToken(address,uint256,address)")

_SWAPS = {f.selector: f for f in (EXACT_INPUT, EXACT_OUTPUT, EXACT_INPUT_SINGLE, EXACT_OUTPUT_SINGLE)}


@dataclass(frozen=True, slots=True)
class _Swap:
    """One decoded swap: the most that it sells, and the least that it pays."""

    sold: Address
    most: int
    paid: Inflow
    deadline: int


def read_saucerswap_call(data: bytes, tinybars: int, wallet: Address, chain: HederaChain) -> Effects:
    """Raises MalformedData too."""
    calls = list(canonical.arguments(MULTICALL, data)[0]) if data[:4] == MULTICALL.selector else [data]
    if not calls:
        raise not_allowed("its multicall is empty")
    swap, rest = _read_swap(calls[0]), calls[1:]
    pays_hbar = swap.sold == chain.wrapped_native.address
    # Given too little HBAR, the router would draw WHBAR tokens from the wallet instead.
    if tinybars != (due := swap.most if pays_hbar else 0):
        raise not_allowed(f"it attaches {tinybars} tinybars, and the swap's input is {due}")
    if pays_hbar and (not rest or rest.pop() != REFUND.selector):
        raise not_allowed("it sends HBAR and does not end in refundETH, so anyone could take what is left")
    paid = swap.paid
    if paid.recipient in (NATIVE, chain.router):
        paid, rest = _read_payout(rest, paid, chain), rest[1:]
    if rest:
        raise not_allowed(f"function {to_hex(rest[0][:4])} follows a swap that is complete without it")
    if max(swap.most, paid.amount) > MAX_INT64:
        raise not_allowed("an amount is above 2^63 - 1, the most that Hedera can move")
    return Effects(
        Kind.TRADE,
        most_out=(Outflow(NATIVE if pays_hbar else swap.sold, swap.most),),
        least_in=(paid,) if paid.amount else (),
        recipients=frozenset({paid.recipient, wallet} if pays_hbar else {paid.recipient}),
        expiry=swap.deadline,
    )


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
    require_simple_path(tokens)
    if NATIVE in tokens:
        raise not_allowed("its path has the zero address, and HBAR goes by the WHBAR token there")
    most, least = (amount, limit) if exact_in else (limit, amount)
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

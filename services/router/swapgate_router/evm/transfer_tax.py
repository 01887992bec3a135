"""Finds out whether a failed simulation is down to a token that keeps part of every transfer."""

import contextlib
from collections.abc import AsyncIterator
from fractions import Fraction

from swapgate.core.addresses import Address
from swapgate.core.amounts import format_fixed
from swapgate.core.chains import Chain
from swapgate.core.errors import Code, SwapgateError
from swapgate.protocols import erc20
from swapgate.protocols.pools import Pool
from swapgate_router.evm.simulator import Simulator
from swapgate_router.model.plan import Plan, SwapTerms

_ROUNDING_UNITS = 2


@contextlib.asynccontextmanager
async def explain_by_tax(
    simulator: Simulator, chain: Chain, wallet: Address, plan: Plan
) -> AsyncIterator[None]:
    """Put a tax, where there is one, in place of a simulation's refusal. Awaits nothing otherwise."""
    try:
        yield
    except SwapgateError as error:
        if error.code.name.startswith("SAFETY_SIMULATION") and isinstance(plan.terms, SwapTerms):
            raise await _find_tax(simulator, chain, wallet, plan.terms) or error from None
        raise


async def _find_tax(
    simulator: Simulator, chain: Chain, wallet: Address, terms: SwapTerms
) -> SwapgateError | None:
    """Tries the route's own transfers, since many tokens tax only those to or from their pools."""
    if not terms.legs:
        return None
    leg = terms.legs[0]
    transfers = (
        (terms.token_in, wallet, _vault(chain, leg.hops[0].pool), leg.amount_in),
        (terms.token_out, _vault(chain, leg.hops[-1].pool), terms.recipient, leg.amount_out),
    )
    for token, sender, receiver, amount in transfers:
        if token.is_native:
            continue
        with contextlib.suppress(SwapgateError):
            transfer = erc20.TRANSFER.call(token.address, receiver, amount)
            watch = [(token.address, sender), (token.address, receiver)]
            result = await simulator.run(sender, [transfer], watch)
            if result.failed is None and (lost := -sum(result.changes)) > _ROUNDING_UNITS:
                percent = format_fixed(Fraction(lost * 100, amount), 2)
                return SwapgateError(
                    Code.SAFETY_SIMULATION_DIVERGED,
                    f"{token.symbol} has a transfer tax of {percent}%, so the swap would not deliver what "
                    "was quoted. Swapgate does not trade through a tax larger than the slippage.",
                    {"transfer_tax_percent": percent},
                )
    return None


def _vault(chain: Chain, pool: Pool) -> Address:
    return chain.contracts.v4_pool_manager if pool.version == 4 else Address(pool.id)

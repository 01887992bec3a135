"""A venue that is added by CONTRIBUTING's recipe, from outside the router's package. It wraps the coin."""

from dataclasses import dataclass

from swapgate.protocols import erc20
from swapgate_router.api.writes import submit_on_chain
from swapgate_router.evm.venue import EvmVenue
from swapgate_router.model.plan import Plan, PlannedCall, PlanTerms, Spend


@dataclass(frozen=True)
class ToyTerms(PlanTerms):
    wei: int
    memo: bytes
    kind: str = "toy"


class ToyVenue(EvmVenue):
    async def moved(self, operation, node, receipt):
        return tuple(erc20.DEPOSITED.values(log)[1] for log in receipt.logs if erc20.DEPOSITED.matches(log))


def toy_plan(chain, wei):
    call = erc20.DEPOSIT.call(chain.wrapped_native.address, value=wei)
    return Plan(
        ToyTerms(wei, b"\xff"),
        identity=f"toy {wei}",
        summary="Play",
        calls=(PlannedCall("play", call, 50_000),),
        spend=Spend(chain.native, wei),
    )


async def play(router, request, call):
    async def make_plan(wallet):
        return toy_plan(router.settings.chain(request.chain), int(request.amount))

    return await submit_on_chain(router, request, call, make_plan)

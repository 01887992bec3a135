"""ClaimLpRewards."""

from collections.abc import Sequence

from swapgate.core.addresses import Address
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.text import quoted
from swapgate.protocols.pools import Version
from swapgate.runtime.messages import amount_message
from swapgate.v1 import wallet_pb2 as pb
from swapgate_router.api.records import transaction_fields
from swapgate_router.api.writes import submit_on_chain
from swapgate_router.model.plan import Plan
from swapgate_router.pipeline.pipeline import WriteCall
from swapgate_router.router import Router
from swapgate_router.venues.lp_fees.venue import ClaimTerms, LpPosition, claim_plan

_VERSIONS: dict[str, Version] = {"": 3, "3": 3, "4": 4}
_MAX_ID_DIGITS = 76


async def claim_lp_rewards(
    router: Router, request: pb.ClaimLpRewardsRequest, call: WriteCall
) -> pb.ClaimLpRewardsResponse:
    version = _VERSIONS.get(request.version.strip().lower().removeprefix("v"))
    if version is None:
        raise SwapgateError(
            Code.INVALID_ARGUMENT, f"version: {quoted(request.version)} is neither V3 nor V4."
        )
    text = request.position_id.strip().removeprefix("#")
    if request.position_id.strip() and not (text.isdecimal() and len(text) <= _MAX_ID_DIGITS):
        raise SwapgateError(Code.INVALID_ARGUMENT, f"position_id: {quoted(text)} is not an NFT's number.")
    token_id = int(text) if text else None

    async def accrued(wallet: Address) -> list[LpPosition]:
        return await router.lp_fees.accrued(router.networks.named(request.chain), wallet, version, token_id)

    async def make_plan(wallet: Address) -> Plan:
        return claim_plan(router.settings.chain(request.chain), wallet, await accrued(wallet))

    if request.dry_run:
        owner = await router.chain(request.chain).owner(router.signer, request.wallet)
        found = await accrued(owner.address)
        return pb.ClaimLpRewardsResponse(positions=[_fees(position, position.accrued) for position in found])
    operation = await submit_on_chain(router, request, call, make_plan)
    terms, moved = operation.plan.terms, operation.moved
    assert isinstance(terms, ClaimTerms)
    return pb.ClaimLpRewardsResponse(
        **transaction_fields(operation, router.settings),
        positions=[
            _fees(each, moved[2 * i : 2 * i + 2] or each.accrued) for i, each in enumerate(terms.positions)
        ],
    )


def _fees(position: LpPosition, amounts: Sequence[int]) -> pb.PositionFees:
    return pb.PositionFees(
        position_id=str(position.id),
        version=f"V{position.version}",
        token0=amount_message(position.token0, amounts[0]),
        token1=amount_message(position.token1, amounts[1]),
    )

"""The gas that a plan's calls really take, by the node's estimate and by their simulation."""

from collections.abc import Sequence
from dataclasses import replace

from swapgate.core.addresses import Address
from swapgate.core.errors import Code, SwapgateError
from swapgate.nodes.evm import EvmNode
from swapgate.nodes.evm_records import BlockId
from swapgate.nodes.jsonrpc import NodeError
from swapgate.protocols.abi import Call
from swapgate.protocols.transactions import MAX_GAS, TRANSFER_GAS
from swapgate_router.evm.fees import GasFees, with_buffer, without_buffer
from swapgate_router.model.plan import Plan, PlannedCall, StepName, SwapTerms

_UNSEEN_PERCENT = 10
"""A call needs more than it ends up using: its refunds, and what each caller keeps back."""
_ORACLE_GAS = {2: 50_000, 3: 12_000}
"""The most that a pool's first swap of a second adds, by version. A new V2 pair fills two empty slots."""
_MOST_BUFFERED = without_buffer(MAX_GAS + 1) - 1
"""The most gas that one transaction can have with its buffer."""


async def estimate(
    node: EvmNode, sender: Address, call: Call, fees: GasFees, block: BlockId = "latest"
) -> int:
    """With fees, since a token or a hook may behave otherwise where gas costs nothing."""
    try:
        return await node.estimate_gas(sender, call, block, (fees.least_fee(fees.tip), fees.tip))
    except NodeError as error:
        if error.reverted:
            raise
    # The base fee may have risen past the offer, which says nothing of the call.
    return await node.estimate_gas(sender, call, block)


def for_later_block(plan: Plan, planned: PlannedCall, gas: int) -> int:
    """The measured gas, or more where its buffer would not pay for the pools' price records.

    A pool writes its record once a second, and a node estimates at its last block's time. So the estimate
    lacks that write for each pool that was made or used in that second.

    For a swap that `check_gas_cap` lets through, the margins end at what one transaction may have.
    """
    if planned.name != StepName.SWAP or not isinstance(plan.terms, SwapTerms):
        return gas
    pools = {hop.pool for leg in plan.terms.legs for hop in leg.hops}
    needed = max(gas, without_buffer(gas + sum(_ORACLE_GAS.get(pool.version, 0) for pool in pools)))
    return min(needed, _MOST_BUFFERED) if gas <= _with_unseen(_MOST_BUFFERED) else needed


def _with_unseen(used: int) -> int:
    return used * (100 + _UNSEEN_PERCENT) // 100


def as_measured(
    plan: Plan, calls: Sequence[PlannedCall], used: Sequence[int], first: int | None
) -> list[PlannedCall]:
    """The calls with the gas that they `used` in simulation, or that the node estimates for the `first`.

    A permit travels inside the call that follows it, so its gas moves there.
    """
    needed = [_with_unseen(gas) for gas in used] or [0] * len(calls)
    if first:
        needed[0] = first
    measured, carried = [], 0
    for planned, gas in zip(calls, needed, strict=True):
        if planned.name == StepName.PERMIT and gas:
            measured.append(replace(planned, gas=0))
            carried = gas - TRANSFER_GAS
        else:
            whole = gas + carried and for_later_block(plan, planned, gas + carried)
            measured.append(replace(planned, gas=whole or planned.gas))
            carried = 0
    return measured


def check_gas_cap(calls: Sequence[PlannedCall], used: Sequence[int]) -> None:
    """A simulation may use a whole block's gas, and a transaction may not."""
    for planned, gas in zip(calls, used, strict=False):
        if with_buffer(gas) > MAX_GAS:
            message = (
                f"The {planned.name} took {gas:,} gas in simulation. With a margin, that is above the "
                f"{MAX_GAS:,} that one transaction may have."
            )
            if planned.name == StepName.SWAP:
                message += " Trade the amount in smaller parts."
            raise SwapgateError(Code.SAFETY_SIMULATION_FAILED, message, {"step": planned.name})

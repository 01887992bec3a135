"""Fills an unused nonce with an empty transaction, so that the ones after it can be mined."""

import time

from swapgate.core.addresses import Address
from swapgate.protocols.abi import Call
from swapgate_router.evm.sender import TRANSFER_GAS
from swapgate_router.model.plan import DEFAULT_SECONDS, GapTerms, Plan, PlannedCall, StepName


def gap_plan(wallet: Address, nonce: int) -> Plan:
    return Plan(
        terms=GapTerms(nonce),
        identity=f"gap {nonce}",
        summary=f"Fill unused nonce {nonce}",
        seconds=DEFAULT_SECONDS,
        deadline=int(time.time()) + DEFAULT_SECONDS,
        calls=(PlannedCall(StepName.GAP_FILL, Call(wallet), TRANSFER_GAS),),
    )

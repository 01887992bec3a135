"""The evidence for the seven checks on Hedera."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from swapgate.v1 import signer_pb2
from swapgate_router.hedera import accounts
from swapgate_router.hedera.account_state import AccountState, read_account
from swapgate_router.hedera.network import HederaLane
from swapgate_router.hedera.transactions import (
    RequiredTransaction,
    build,
    main_transaction,
    required_transactions,
    signing_request,
)
from swapgate_router.hedera.venue import HederaVenue, Simulation
from swapgate_router.model.operation import Operation
from swapgate_router.model.plan import Plan
from swapgate_router.pipeline.balance import check_balances
from swapgate_router.pipeline.checks import Checks, Evidence
from swapgate_router.signer_client import Judgement, OperatorApproval, SignerClient


@dataclass(frozen=True)
class HederaEvidence(Evidence):
    """What the checks found on Hedera."""

    state: AccountState
    required: Sequence[RequiredTransaction]
    simulation: Simulation

    def check_balance(self, operation: Operation, in_flight: Sequence[Operation]) -> None:
        plan, state = operation.plan, self.state
        if not state.current:
            return  # a node turns down, free of charge, a revocation that the wallet cannot pay for
        balances = state.balances(plan.spend.token if plan.spend else operation.native, in_flight)
        check_balances(
            plan, operation.native, balances, sum(state.fees.fee_cap(n.gas) for n in self.required)
        )

    def check_simulation(self, plan: Plan, tolerance_bps: int) -> bool:
        return self.simulation.check(plan, tolerance_bps)

    @property
    def simulation_note(self) -> str:
        return self.simulation.note


class HederaChecks(Checks[HederaLane, HederaEvidence]):
    """Gathers the evidence for a plan on Hedera."""

    def __init__(self, signer: SignerClient, venues: Mapping[str, HederaVenue]) -> None:
        self._signer, self._venues = signer, venues

    async def approval_of(self, operation: Operation, lane: HederaLane) -> OperatorApproval | None:
        plan = operation.plan
        return (await self._ask_signer(plan, lane, [main_transaction(plan)], operation.id)).approval

    async def renew(self, operation: Operation, lane: HederaLane, approval: OperatorApproval) -> Plan:
        return await self._venues[operation.plan.terms.kind].renew(operation, lane.chain, approval)

    async def _gather(self, operation: Operation, lane: HederaLane) -> HederaEvidence:
        plan = operation.plan
        state = await account_for(self._signer, lane, plan)
        wanted = required_transactions(plan, state)
        judgement, simulation = await asyncio.gather(
            self._ask_signer(plan, lane, wanted),
            self._venues[plan.terms.kind].simulate(lane, plan, state),
        )
        return HederaEvidence(judgement, state.read_at, state, wanted, simulation)

    async def _put_on_record(
        self, operation: Operation, lane: HederaLane, evidence: HederaEvidence
    ) -> Judgement:
        return await self._ask_signer(operation.plan, lane, evidence.required, operation.id)

    async def _ask_signer(
        self, plan: Plan, lane: HederaLane, wanted: Sequence[RequiredTransaction], record_as: str = ""
    ) -> Judgement:
        wallet, fees = await accounts.wallet(self._signer, lane.chain, lane.wallet), await lane.network.fees()
        *preceding, last = [
            signing_request(lane.chain, await build(lane.network, wallet.id, required, fees, plan.deadline))
            for required in wanted
        ]
        request = signer_pb2.CheckPolicyRequest(
            operation_id=record_as, preceding_hedera=preceding, hedera_transaction=last
        )
        return await self._signer.check_policy(request)


async def account_for(signer: SignerClient, lane: HederaLane, plan: Plan) -> AccountState:
    wallet = await accounts.wallet(signer, lane.chain, lane.wallet)
    return await read_account(
        lane.network, wallet, plan.spend.token if plan.spend else lane.chain.native, plan
    )

"""The native transactions that a plan still needs, and their bodies."""

import time
from dataclasses import dataclass

from swapgate.core.hedera import NANOS, EntityId, entity_at
from swapgate.core.hedera_chains import HederaChain
from swapgate.nodes.hedera.port import Approval, Association, ContractCall
from swapgate.v1 import signer_pb2
from swapgate_router.hedera import costs
from swapgate_router.hedera.account_state import AccountState
from swapgate_router.hedera.network import BACKDATE_SECONDS, HederaClient
from swapgate_router.hedera.records import ASSOCIATION, HederaTransaction
from swapgate_router.model.plan import ApprovalTerms, Plan, Spend, StepName

VALID_SECONDS = 60
"""Half the usual time: a transaction that is lost can be made again only once it has expired."""

_MIN_VALID_SECONDS = 15


@dataclass(frozen=True, slots=True)
class RequiredTransaction:
    """A transaction that a plan still needs: its own if `planned`, or else one that prepares for that."""

    name: str
    payload: ContractCall | Association | Approval
    planned: bool = False

    @property
    def gas(self) -> int:
        return self.payload.gas if isinstance(self.payload, ContractCall) else 0

    @property
    def token(self) -> str:
        if isinstance(self.payload, Association):
            return self.payload.tokens[0]
        return self.payload.token if isinstance(self.payload, Approval) else ""


def required_transactions(chain: HederaChain, plan: Plan, state: AccountState) -> list[RequiredTransaction]:
    """In order, were this the wallet's only operation."""
    found, spend = [], plan.spend
    if token := state.association.associate:
        found.append(RequiredTransaction(ASSOCIATION, Association((EntityId(token.hedera_id),))))
    if spend and spend.spender and state.allowance < spend.amount:
        found.append(allowance(chain, spend, spend.amount))
    return [*found, main_transaction(plan, state.association.automatic)]


def allowance(chain: HederaChain, spend: Spend, amount: int) -> RequiredTransaction:
    return RequiredTransaction(
        StepName.APPROVAL, Approval(EntityId(spend.token.hedera_id), chain.contracts.router, amount)
    )


def main_transaction(plan: Plan, associates: bool = False) -> RequiredTransaction:
    if isinstance(terms := plan.terms, ApprovalTerms):
        spender = entity_at(terms.spender)
        assert spender is not None
        return RequiredTransaction(
            StepName.APPROVAL, Approval(EntityId(terms.token.hedera_id), spender, terms.amount), True
        )
    (swap,) = plan.calls
    router = entity_at(swap.call.to)
    assert router is not None
    gas = costs.gas_limit(swap.gas + costs.AUTOMATIC_ASSOCIATION_GAS * associates)
    return RequiredTransaction(swap.name, ContractCall(router, swap.call.data, gas, swap.call.value), True)


async def build(
    network: HederaClient,
    payer: EntityId,
    required: RequiredTransaction,
    fees: costs.HederaFees,
    deadline: int,
) -> HederaTransaction:
    nodes = await network.consensus.choose_nodes()
    await network.consensus.load()  # it can take seconds, which must not come out of the id's life
    seconds = max(_MIN_VALID_SECONDS, min(VALID_SECONDS, deadline - int(time.time()) + BACKDATE_SECONDS))
    own = network.new_id(payer)
    bodies = await network.consensus.build(required.payload, own, fees.fee_cap(required.gas), seconds, nodes)
    return HederaTransaction(str(own), own.valid_start_ns + seconds * NANOS, nodes, bodies, required.token)


def signing_request(
    chain: HederaChain, transaction: HederaTransaction, request_id: str = ""
) -> signer_pb2.SignHederaTransactionRequest:
    payer = transaction.id.partition("@")[0]
    return signer_pb2.SignHederaTransactionRequest(
        request_id=request_id, wallet=payer, network=chain.name, bodies=transaction.bodies
    )

"""All that the checks and the next step need to know of a wallet, as the mirror node shows it."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass

from swapgate.core.errors import Code, SwapgateError
from swapgate.core.hedera import EntityId, entity_at
from swapgate.core.tokens import Token
from swapgate.nodes.mirror_node import MirrorNode
from swapgate.nodes.mirror_records import Account, Head, Holding
from swapgate_router.hedera import accounts, costs
from swapgate_router.hedera.network import HederaClient
from swapgate_router.hedera.records import consensus_ns
from swapgate_router.hedera.token_rules import holding_fault, named, newcomer_fault, token_fault
from swapgate_router.model.operation import Operation
from swapgate_router.model.plan import ApprovalTerms, Plan, SwapTerms, TransferTerms
from swapgate_router.pipeline.balance import Balances, committed
from swapgate_router.signer_client import Party


@dataclass(frozen=True, slots=True)
class AssociationCheck:
    """What stands between a token and the account that is to hold it.

    `associate` is for the wallet to do. An `automatic` association is made by the swap itself.
    """

    fault: SwapgateError | None = None
    associate: Token | None = None
    automatic: bool = False


@dataclass(frozen=True, slots=True)
class AccountState:
    """A reading of a Hedera account: its balances, allowance and associations, and the fees of the moment.

    It shows every transaction up to `head_ns`, and perhaps later ones.
    `read_at` is the monotonic time before the first request. `held` and `allowance` are of the token
    that is sold, and of the plan's router.
    Only a revocation makes do with a reading that is not `current`.
    """

    read_at: float
    head_ns: int
    current: bool
    fees: costs.HederaFees
    account: Account
    held: Holding | None
    allowance: int
    association: AssociationCheck

    def balances(self, token: Token, in_flight: Sequence[Operation]) -> Balances:
        """An operation stays open until the mirror node has it, so a lagging one hides nothing."""
        hbar = self.account.balance
        unseen = [each for each in in_flight if not 0 < consensus_ns(each.main_step) <= self.head_ns]
        units = hbar if token.is_native else self.held.balance if self.held else 0
        return Balances(hbar, units, self.fees.way_out, lambda address: committed(address, unseen, self._fee))

    def _fee(self, plan: Plan) -> int:
        return self.fees.fee_cap(sum(costs.gas_limit(planned.gas) for planned in plan.calls))


async def read_account(
    network: HederaClient, wallet: Party, sold: Token, plan: Plan | None = None
) -> AccountState:
    read_at, token, terms = time.monotonic(), EntityId(sold.hedera_id), plan.terms if plan else None
    revokes = isinstance(terms, ApprovalTerms) and not terms.amount
    spender = plan.spend.spender if plan and plan.spend else None
    router = (spender and entity_at(spender)) or network.chain.contracts.router

    async def holding_and_allowance(mirror: MirrorNode) -> tuple[Holding | None, int]:
        if sold.is_native:
            return None, 0
        return await asyncio.gather(
            mirror.holding(wallet.id, token), mirror.allowance(wallet.id, token, router)
        )

    async def read(mirror: MirrorNode, head: Head) -> AccountState:
        current = not revokes or network.is_current(head)
        fees, account, (held, allowance), association = await asyncio.gather(
            network.fees(),
            accounts.existing(mirror, wallet.id, "wallet"),
            holding_and_allowance(mirror),
            # What a lagging mirror node lacks may exist by now.
            _association(network, mirror, wallet, plan if current else None),
        )
        return AccountState(read_at, head.consensus_ns, current, fees, account, held, allowance, association)

    return await (network.mirror.from_head(lambda _: "", read) if revokes else network.read_current(read))


async def read_balances(
    network: HederaClient, owner: EntityId, tokens: Sequence[Token]
) -> tuple[list[int], Head]:
    """With the block that the mirror node had reached just before."""

    async def read(mirror: MirrorNode, head: Head) -> tuple[list[int], Head]:
        account, holdings = await asyncio.gather(
            accounts.existing(mirror, owner, "wallet"), mirror.holdings(owner)
        )
        held: dict[str, int] = {each.token_id: each.balance for each in holdings}
        return [account.balance if t.is_native else held.get(t.hedera_id, 0) for t in tokens], head

    return await network.read_current(read)


async def _association(
    network: HederaClient, mirror: MirrorNode, wallet: Party, plan: Plan | None
) -> AssociationCheck:
    terms = plan.terms if plan else None
    if isinstance(terms, ApprovalTerms):
        return await _association_for_allowance(network, mirror, wallet, terms)
    if not isinstance(terms, SwapTerms | TransferTerms):
        return AssociationCheck()
    token, what = (terms.token_out, "swap") if isinstance(terms, SwapTerms) else (terms.token, "payment")
    other = None
    if terms.recipient != wallet.address:
        other = await accounts.existing(mirror, terms.recipient, "recipient")
        if other.receiver_must_sign:
            message = f"The recipient {other.id} takes only transfers that it signs, and a {what} is not one."
            return AssociationCheck(SwapgateError(Code.SAFETY_SIMULATION_FAILED, message))
    if token.is_native:
        return AssociationCheck()
    account = other.id if other else wallet.id
    holding, rules = await asyncio.gather(
        mirror.holding(account, EntityId(token.hedera_id)), network.rules(token)
    )
    if holding:
        return AssociationCheck(holding_fault(token, account, holding))
    if other and not await _has_free_slot(mirror, other):
        message = (
            f"The recipient {other.id} has not associated {named(token)}, and has no free slot to do so "
            "automatically. Its owner must associate the token first."
        )
        return AssociationCheck(SwapgateError(Code.TOKEN_NOT_ASSOCIATED, message))
    return AssociationCheck(
        newcomer_fault(token, account, rules), None if other else token, automatic=bool(other)
    )


async def _association_for_allowance(
    network: HederaClient, mirror: MirrorNode, wallet: Party, terms: ApprovalTerms
) -> AssociationCheck:
    """Hedera takes an allowance, even of zero, only from an account that has associated the token."""
    token = terms.token
    if terms.spender not in (network.chain.router, network.chain.v1_router):
        await accounts.existing(mirror, entity_at(terms.spender) or terms.spender, "spender")
    associated = await mirror.holding(wallet.id, EntityId(token.hedera_id))
    if terms.amount:
        return AssociationCheck(token_fault(token, await network.rules(token)), None if associated else token)
    message = f"{wallet.id} has not associated {named(token)}, so nobody can spend any of it."
    return AssociationCheck(None if associated else SwapgateError(Code.TOKEN_NOT_ASSOCIATED, message))


async def _has_free_slot(mirror: MirrorNode, account: Account) -> bool:
    if (slots := account.automatic_associations) <= 0:
        return slots < 0
    return sum(each.automatic for each in await mirror.holdings(account.id)) < slots

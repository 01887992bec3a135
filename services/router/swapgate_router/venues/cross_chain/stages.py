"""The plans of an intent's stages: a deposit, an ERC-7683 order, and the rest between two stages."""

import secrets
import time
from collections.abc import Iterable
from dataclasses import replace
from fractions import Fraction

from swapgate.core.addresses import Address
from swapgate.core.amounts import format_amount
from swapgate.core.chains import Chain
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.tokens import Token
from swapgate.nodes.evm import EvmNode
from swapgate.protocols import across, erc20, erc7683
from swapgate.protocols.abi import Call
from swapgate.protocols.across import Deposit
from swapgate_router.evm import allowances
from swapgate_router.model.plan import DEFAULT_SECONDS, PlannedCall, Spend, StepName, SwapTerms
from swapgate_router.routing.gas_scale import gas_scale
from swapgate_router.routing.route import RouteType, Source
from swapgate_router.signer_client import OperatorApproval
from swapgate_router.venues.cross_chain.records import DEPOSIT, Intent, IntentPath, StagePlan

DEPOSIT_GAS = 130_000
OPEN_GAS = 260_000

_FAR_COIN = Address("0x" + "ee" * 20)
_FEE_DRIFT_PERCENT = 10
_BLOCK_LAG_SECONDS = 60
"""The SpokePool counts its six hours from the block's time, which is behind the clock."""


def wrapped(chain: Chain, token: Token) -> Token:
    return chain.wrapped_native if token.is_native else token


def spoke_pool(chain: Chain) -> Address:
    if chain.spoke_pool is None:
        message = f"{chain.name} has no Across SpokePool (chains.{chain.name}.spoke_pool)."
        raise SwapgateError(Code.CROSS_CHAIN_NOT_SUPPORTED, message)
    return chain.spoke_pool


def require_spoke_pools(*chains: Chain) -> None:
    for chain in chains:
        spoke_pool(chain)


def stage_seconds(intent: Intent) -> int:
    return min(DEFAULT_SECONDS, intent.fill_seconds)


def fill_deadline(intent: Intent) -> int:
    return int(time.time()) + min(intent.fill_seconds, across.FILL_SECONDS - _BLOCK_LAG_SECONDS)


def whole_terms(intent: Intent) -> SwapTerms:
    """The intent as one swap, from end to end."""
    return SwapTerms(
        token_in=intent.paid.token,
        token_out=intent.wanted.token,
        exact_in=True,
        amount_in=intent.paid.amount,
        amount_out=intent.wanted.amount,
        limit=intent.minimum,
        slippage_bps=intent.slippage_bps,
        price_impact=Fraction(),
        versions=frozenset(),
        routing=RouteType.BRIDGE if len(intent.moves) == 1 else RouteType.CHAINED,
        legs=(),
        recipient=intent.recipient,
        source=Source.TRADING_API if intent.path is IntentPath.TRADING_API else Source.SWAPGATE,
    )


def resting(intent: Intent, deadline: int) -> StagePlan:
    """Sends nothing and holds no funds."""
    paid, wanted = intent.paid, intent.wanted
    tokens = f"{paid.token.address} {wanted.token.address}"
    return StagePlan(
        terms=whole_terms(intent),
        identity=f"intent {tokens} {paid.amount} {wanted.chain} {intent.recipient}",
        summary=f"Swap {format_amount(paid.amount, paid.token)} for {wanted.token.label} on {wanted.chain}",
        seconds=0,
        deadline=deadline,
        usd_prices=intent.usd_prices.get(paid.chain, {}),
    )


def as_approved(output: int, at_par: int, approval: OperatorApproval | None) -> int:
    """The owner is not asked again when the fee merely drifts. A real rise would go unfilled."""
    approved = max(approval.min_in.values(), default=0) if approval else 0
    return approved if 0 < (approved - output) * 100 <= (at_par - output) * _FEE_DRIFT_PERCENT else output


def scaled(chain: str, calls: Iterable[PlannedCall]) -> tuple[PlannedCall, ...]:
    """For calls that the checks cannot run, and so cannot measure."""
    return tuple(replace(each, gas=gas_scale(chain).of(each.gas)) for each in calls)


def approved(call: Call, token: Address, amount: int, gas: int) -> tuple[PlannedCall, ...]:
    """A deposit, after an approval of just its amount."""
    approval = erc20.APPROVE.call(token, call.to, amount)
    approvals = [] if call.value else [PlannedCall(StepName.APPROVAL, approval, allowances.APPROVAL_GAS)]
    return *approvals, PlannedCall(DEPOSIT, call, gas)


def deposit_calls(call: Call, deposit: Deposit, gas: int = DEPOSIT_GAS) -> tuple[PlannedCall, ...]:
    return approved(call, deposit.input_token, deposit.input_amount, gas)


async def deposit_stage(node: EvmNode, intent: Intent, call: Call, deposit: Deposit) -> StagePlan:
    calls = *await pool_approvals(node, intent, deposit), PlannedCall(DEPOSIT, call, DEPOSIT_GAS)
    return _bridging(intent, deposit, calls, Spend(intent.held.token, deposit.input_amount))


async def pool_approvals(node: EvmNode, intent: Intent, deposit: Deposit) -> list[PlannedCall]:
    """An allowance that stands may be another deposit's, so it is set anew, unless a plan has granted it."""
    if intent.held.token.is_native:
        return []
    wallet, token, pool = deposit.depositor, deposit.input_token, spoke_pool(node.chain)
    current = await node.read(erc20.ALLOWANCE.read(token, wallet, pool))
    if intent.grants and current >= deposit.input_amount:
        return []
    return await allowances.approval_calls(node, wallet, token, pool, deposit.input_amount, current)


def order_stage(settler: Address, chain_id: int, intent: Intent, deposit: Deposit) -> StagePlan:
    """The call lacks the order's signature until that is made."""
    data = erc7683.AcrossOrderData(
        deposit.input_token,
        deposit.input_amount,
        deposit.output_token,
        deposit.output_amount,
        deposit.destination_chain_id,
        deposit.recipient,
        deposit_nonce=secrets.randbits(128) + 1,
    )
    spend = Spend(intent.held.token, deposit.input_amount, settler, needs_allowance=False)
    plan = _bridging(intent, deposit, (), spend)
    order = erc7683.GaslessCrossChainOrder(
        settler,
        deposit.depositor,
        secrets.randbits(256),
        chain_id,
        plan.deadline,
        deposit.fill_deadline,
        data,
    )
    opening = PlannedCall(DEPOSIT, erc7683.open_for(order, bytes(65)), OPEN_GAS)
    return replace(plan, cross_order=erc7683.encode_order(order), calls=scaled(intent.held.chain, [opening]))


def with_signature(plan: StagePlan, signature: bytes) -> StagePlan:
    call = erc7683.open_for(erc7683.decode_order(plan.cross_order), signature)
    return replace(plan, calls=(replace(plan.calls[-1], call=call),))


def planned_deposit(plan: StagePlan) -> Deposit:
    """Of a plan that deposits in a SpokePool. An order's has its open deadline for a quote time."""
    if plan.cross_order:
        return erc7683.as_deposit(erc7683.decode_order(plan.cross_order))
    return across.decode_deposit(plan.calls[-1].call.data)


def require_floor(intent: Intent, amount: int) -> None:
    move = intent.move
    if amount < move.floor:
        token = move.bought.token
        raise SwapgateError(
            Code.SAFETY_SIMULATION_DIVERGED,
            f"The price has moved: the {'bridge' if move.is_bridge else 'swap'} now gives "
            f"{format_amount(amount, token)}, and the minimum needs {format_amount(move.floor, token)}.",
        )


def bridging(
    intent: Intent, payee: Address, output: int, fill_by: int, calls: tuple[PlannedCall, ...], spend: Spend
) -> StagePlan:
    """The stage of a deposit, in any bridge."""
    move, seconds = intent.move, stage_seconds(intent)
    terms = replace(
        whole_terms(intent),
        token_in=spend.token,
        # Whatever arrives far away pays no gas here, so the gas reserve is kept.
        token_out=replace(move.bought.token, address=_FAR_COIN)
        if move.bought.token.is_native
        else move.bought.token,
        amount_in=spend.amount,
        amount_out=output,
        limit=move.floor,
        routing=RouteType.BRIDGE,
        recipient=payee,
    )
    rest = resting(intent, min(int(time.time()) + seconds, fill_by))
    return replace(rest, terms=terms, seconds=seconds, calls=calls, spend=spend, fill_deadline=fill_by)


def _bridging(intent: Intent, deposit: Deposit, calls: tuple[PlannedCall, ...], spend: Spend) -> StagePlan:
    return bridging(intent, deposit.recipient, deposit.output_amount, deposit.fill_deadline, calls, spend)

"""The Trading API's plans. Each request first brings the plan up to date with the chains.

A plan's steps are the approvals that the wallet lacks, which are unlimited, then each swap or deposit. Only
active and finished steps have a payload. After each step the rest are quoted again from what really
arrived, so their number may change.

A proof that is not the active step's gets 400, `api.other_key` gets 403, and a change to a finished plan
gets 422. A reverted step stays as STEP_ERROR until `forceRefresh` adds a new one. An expired deposit makes
the plan FAILED.
"""

import threading
import uuid
from dataclasses import dataclass, field
from typing import Any

from swapgate.core.addresses import NATIVE, checksummed
from swapgate.protocols import erc20
from swapgate.protocols.abi import Call, from_hex
from swapgate_devnet.devnet import Devnet
from swapgate_devnet.hosted.book import next_block
from swapgate_devnet.hosted.bridges import GAS_STRATEGIES, Bridges, ChainedQuote
from swapgate_devnet.hosted.legs import CrossChainLeg
from swapgate_devnet.hosted.plan_steps import ChainedStep, steps_of
from swapgate_devnet.hosted.relayer import Relayer
from swapgate_devnet.hosted.schemas import Proof, StepUpdate
from swapgate_devnet.hosted.service import Refused
from swapgate_devnet.hosted.spoke_pool import relays_in
from swapgate_devnet.hosted.structs import digest, signer_of
from swapgate_devnet.hosted.terms import Lie
from swapgate_devnet.node import Receipt


@dataclass
class ChainedPlan:
    """A cross-chain trade that the Trading API leads a wallet through, step by step.

    `leg` counts the finished legs, and `amount` is what the last of them delivered.
    """

    id: str
    key: str
    chained: ChainedQuote
    amount: int
    leg: int = 0
    index: int = 0
    steps: list[ChainedStep] = field(default_factory=list)
    ended: str = ""

    @property
    def step(self) -> ChainedStep:
        return self.steps[self.index]

    @property
    def status(self) -> str:
        return self.ended or ("ACTIVE" if self.step.status == "STEP_ERROR" else self.step.status)


class ChainedPlans:
    """The part of the Trading API's stand-in that serves `/plan`."""

    def __init__(self, bridges: Bridges, relayer: Relayer) -> None:
        self.plans: dict[str, ChainedPlan] = {}
        self.bridges, self._relayer = bridges, relayer
        self._lock = threading.Lock()

    def create(self, quote: dict[str, Any], key: str, lie: Lie | None) -> dict[str, Any]:
        chained = self.bridges.chained.get(str(quote.get("quoteId")))
        if chained is None or chained.quote != quote:
            raise Refused(400, '"quote" is not a quote that was given')
        plan = ChainedPlan(str(uuid.uuid4()), key, chained, chained.asked.amount)
        self._requote(plan)
        self.plans[plan.id] = plan
        return _as_json(plan, lie)

    def get(self, plan_id: str, key: str, refresh: bool, lie: Lie | None) -> dict[str, Any]:
        with self._lock:
            plan = self._current(plan_id, key, changing=refresh)
            if refresh and plan.step.status != "IN_PROGRESS":
                self._requote(plan, keep=plan.step.status == "STEP_ERROR")
            return _as_json(plan, lie)

    def update(self, plan_id: str, key: str, updates: list[StepUpdate], lie: Lie | None) -> dict[str, Any]:
        with self._lock:
            for update in updates:
                plan = self._current(plan_id, key, changing=True)
                if update.step_index != plan.index or plan.step.status != "AWAITING_ACTION":
                    raise Refused(400, f"Step {update.step_index} is not awaiting action")
                self._accept(plan.step, update.proof)
                self._follow(plan)
            return _as_json(plan, lie)

    def _current(self, plan_id: str, key: str, changing: bool) -> ChainedPlan:
        if (plan := self.plans.get(plan_id)) is None:
            raise Refused(404, "Plan not found")
        if plan.key != key:
            raise Refused(403, "The plan is another API key's", "Forbidden")
        self._follow(plan)
        if changing and plan.ended:
            raise Refused(422, "The plan has ended")
        return plan

    def _accept(self, step: ChainedStep, proof: Proof) -> None:
        leg = step.leg
        if step.kind == "APPROVAL_PERMIT" and step.permit:
            signed = digest(step.permit.permit_data(leg.chain_in))
            if not proof.signature or signer_of(signed, from_hex(proof.signature)) != leg.swapper:
                raise Refused(400, "The proof is not the swapper's signature of this step")
            step.proof, step.signature = {"signature": proof.signature}, from_hex(proof.signature)
        else:
            sent = proof.tx_hash and self._chain(leg.chain_in).rpc("eth_getTransactionByHash", proof.tx_hash)
            if not (proof.tx_hash and sent):
                raise Refused(400, "The proof names no transaction of this step's chain")
            call = Call(sent["to"], from_hex(sent["input"]), int(sent["value"], 16))
            if sent["from"] != leg.swapper or call not in step.shown:
                raise Refused(400, "The transaction's sender or calldata is not this step's")
            step.proof = {"txHash": proof.tx_hash}
        step.status = "IN_PROGRESS"

    def _follow(self, plan: ChainedPlan) -> None:
        step = plan.step
        if step.status != "IN_PROGRESS":
            return
        if tx_hash := step.proof.get("txHash"):
            devnet = self._chain(step.leg.chain_in)
            if (receipt := devnet.rpc("eth_getTransactionReceipt", tx_hash)) is None:
                return
            if receipt["status"] != "0x1":
                step.status = "STEP_ERROR"
                return
            if step.kind == "CLASSIC":
                plan.amount = _received(devnet, step, receipt)
            for relay in relays_in(receipt["logs"], devnet.chain_id):
                if self._relayer.is_expired(relay):
                    step.status, plan.ended = "STEP_ERROR", "FAILED"
                if not self._relayer.is_filled(relay):
                    return
                plan.amount = relay.deposit.output_amount
        step.status = "COMPLETE"
        plan.leg += step.trades
        if plan.leg == len(plan.chained.legs):
            plan.ended = "COMPLETED"
            return
        try:
            self._requote(plan, keep=True)
        except Refused:
            plan.index += 1
            plan.step.status = "STEP_ERROR"

    def _requote(self, plan: ChainedPlan, keep: bool = False) -> None:
        """Replace the steps that are left, and activate the first. With `keep` the current one stays."""
        asked, amount = plan.chained.asked, plan.amount
        done, fresh = plan.steps[: plan.index + keep], []
        for leg in plan.chained.legs[plan.leg :]:
            priced = self.bridges.price(leg, amount, asked.slippage_bps)
            fresh += steps_of(self._chain(leg.chain_in), leg, amount, priced, asked.permit_amount == "EXACT")
            amount = priced.amount_out
        signed = next((step for step in reversed(done) if step.signature and step.leg == fresh[0].leg), None)
        if signed and fresh[0].kind == "APPROVAL_PERMIT":
            del fresh[0]
            fresh[0].permit, fresh[0].signature = signed.permit, signed.signature
        plan.steps, plan.index = done + fresh, len(done)
        plan.step.status, plan.step.block = "AWAITING_ACTION", next_block(self._chain(plan.step.leg.chain_in))

    def _chain(self, chain_id: int) -> Devnet:
        return self.bridges.quotes[chain_id].devnet


def _as_json(plan: ChainedPlan, lie: Lie | None) -> dict[str, Any]:
    asked = plan.chained.asked
    return {
        "planId": plan.id,
        "quoteId": plan.chained.quote["quoteId"],
        "swapper": checksummed(asked.swapper),
        "recipient": checksummed(asked.recipient or asked.swapper),
        "status": plan.status,
        "currentStepIndex": plan.index,
        "expectedOutput": str(plan.amount if plan.ended == "COMPLETED" else plan.steps[-1].priced.amount_out),
        "slippageTolerance": asked.slippage_bps / 100,
        "gasStrategies": GAS_STRATEGIES,
        "steps": [step.as_json(i, lie if i == plan.index else None) for i, step in enumerate(plan.steps)],
    }


def _received(devnet: Devnet, step: ChainedStep, receipt: Receipt) -> int:
    """By the balance, since the native coin leaves no log."""
    leg, block = step.leg, int(receipt["blockNumber"], 16)
    gained = _balance(devnet, leg, block) - _balance(devnet, leg, block - 1)
    if leg.token_out == NATIVE and leg.recipient == leg.swapper:
        gained += int(receipt["gasUsed"], 16) * int(receipt["effectiveGasPrice"], 16)
    return gained


def _balance(devnet: Devnet, leg: CrossChainLeg, block: int) -> int:
    if leg.token_out == NATIVE:
        return int(devnet.rpc("eth_getBalance", leg.recipient, hex(block)), 16)
    return int(devnet.read(erc20.BALANCE_OF.read(leg.token_out, leg.recipient), block))
